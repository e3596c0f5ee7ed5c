//! Finds the instructions that a function can reach, and cuts them into blocks.

use super::pointers::Pointers;
use super::structure::{self, Piece};
use crate::amdgpu::decode::{Code, Decoded, decode};
use crate::amdgpu::table::{Flow, Meaning};
use crate::amdgpu::{Image, Refusal};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The SGPR pair that holds the return address, by the calling convention.
const RETURN_ADDRESS: Code = 30;
/// The trap that asks for a debugger, and does nothing without one.
const DEBUG_TRAP: u32 = 3;
/// The most functions that one indirect call may choose among.
const MAX_CALL_TARGETS: usize = 256;

/// What a conditional branch tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Scc,
    AnyVcc,
    AnyExec,
}

/// How a block ends. Targets are offsets while the function is explored, and then indices of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Jump(u32),
    /// To the first target if the condition holds, else to the second.
    Branch(Condition, [u32; 2]),
    /// The last instruction leaves the function.
    Leave,
}

impl End {
    pub fn targets(&self) -> &[u32] {
        match self {
            Self::Jump(target) => std::slice::from_ref(target),
            Self::Branch(_, targets) => targets,
            Self::Leave => &[],
        }
    }
}

/// An instruction in its place.
pub struct Site {
    pub offset: u32,
    pub decoded: Decoded,
    /// Where a call or a jump through registers may go. A jump without a target is a return.
    pub targets: Vec<u32>,
    end: Option<End>,
}

impl Site {
    pub fn next(&self) -> u32 {
        self.offset + self.decoded.size
    }

    /// Puts `why` after the instruction's name and place.
    pub fn refuse(&self, why: &str) -> Refusal {
        format!(
            "`{}` at offset {:#x} {why}",
            self.decoded.first.row.name, self.offset
        )
    }

    /// Works out where control goes from here.
    fn follow(&mut self, pointers: &Pointers) -> Result<(), Refusal> {
        let instruction = &self.decoded.first;
        let Meaning::Flow(flow) = instruction.row.meaning else {
            return Ok(());
        };
        let relative = self
            .next()
            .wrapping_add(instruction.literal.wrapping_mul(4));
        let pointer = pointers.in_sgpr(instruction.src[0]);
        self.end = match flow {
            Flow::Jump => Some(End::Jump(relative)),
            Flow::Branch(..) if relative == self.next() => None,
            Flow::Branch(condition, true) => Some(End::Branch(condition, [relative, self.next()])),
            Flow::Branch(condition, false) => Some(End::Branch(condition, [self.next(), relative])),
            Flow::Trap if instruction.literal == DEBUG_TRAP => None,
            Flow::Trap | Flow::Stop | Flow::Padding => Some(End::Leave),
            Flow::Call | Flow::CallRegister => {
                self.targets.extend(if flow == Flow::Call {
                    Some(relative)
                } else {
                    pointer
                });
                None
            }
            Flow::JumpRegister if pointer.is_none() && instruction.src[0] != RETURN_ADDRESS => {
                return Err(
                    self.refuse("is an indirect jump whose target is not known before it runs")
                );
            }
            Flow::JumpRegister => {
                self.targets.extend(pointer);
                Some(pointer.map_or(End::Leave, End::Jump))
            }
        };
        Ok(())
    }

    pub fn ends_block(&self) -> bool {
        self.end.is_some()
    }
}

/// The code that one entry reaches without calls. Long branches and tail calls are jumps within it.
pub struct Function {
    pub sites: Vec<Site>,
    /// Each block's sites. Block 0 is the entry.
    pub blocks: Vec<Range<usize>>,
    pub pieces: Vec<Piece>,
}

impl Function {
    /// Explores from `entry`, and gives nothing if that takes more than `budget` instructions.
    pub fn explore(image: &Image, entry: u32, budget: usize) -> Result<Option<Self>, Refusal> {
        let mut sites = Vec::new();
        let (mut seen, mut leaders) = (FxHashSet::default(), FxHashSet::default());
        let mut code_pointers = Vec::new();
        let mut work = vec![(entry, Pointers::default())];
        while let Some((mut offset, mut pointers)) = work.pop() {
            leaders.insert(offset);
            loop {
                if !seen.insert(offset) {
                    leaders.insert(offset);
                    break;
                }
                if sites.len() >= budget {
                    return Ok(None);
                }
                let code = image.code(offset);
                let code = code.ok_or_else(|| {
                    format!("control reaches offset {offset:#x}, which is not code")
                })?;
                let decoded =
                    decode(code).map_err(|why| format!("at offset {offset:#x}, {why}"))?;
                let mut site = Site {
                    offset,
                    decoded,
                    targets: Vec::new(),
                    end: None,
                };
                site.follow(&pointers)?;
                let made = pointers
                    .step(&site, image)
                    .map_err(|why| site.refuse(&why))?;
                code_pointers.extend(made.filter(|&pointer| image.code(pointer).is_some()));
                let end = site.end;
                offset = site.next();
                sites.push(site);
                if let Some(end) = end {
                    work.extend(
                        end.targets()
                            .iter()
                            .map(|&target| (target, pointers.clone())),
                    );
                    break;
                }
            }
        }
        guess_callees(&mut sites, code_pointers, image)?;
        let (blocks, ends) = cut(&sites, &leaders);
        Ok(Some(Self {
            sites,
            blocks,
            pieces: structure::structure(&ends),
        }))
    }
}

/// Lets each call of an unknown pointer choose among the functions whose address the caller or the data takes.
fn guess_callees(sites: &mut [Site], mut callees: Vec<u32>, image: &Image) -> Result<(), Refusal> {
    let is_open = |site: &Site| {
        site.targets.is_empty()
            && matches!(
                site.decoded.first.row.meaning,
                Meaning::Flow(Flow::CallRegister)
            )
    };
    let Some(first) = sites.iter().find(|site| is_open(site)) else {
        return Ok(());
    };
    let jumped_to: FxHashSet<_> = sites.iter().map(|site| site.offset).collect();
    callees.extend(image.pointed_to_code());
    callees.retain(|callee| !jumped_to.contains(callee));
    callees.sort_unstable();
    callees.dedup();
    if callees.is_empty() || callees.len() > MAX_CALL_TARGETS {
        return Err(first.refuse("is an indirect call whose target is not known before it runs"));
    }
    sites
        .iter_mut()
        .filter(|site| is_open(site))
        .for_each(|site| site.targets.clone_from(&callees));
    Ok(())
}

/// Every straight run of `sites` starts at a leader, so a block ends only where the next one starts.
fn cut(sites: &[Site], leaders: &FxHashSet<u32>) -> (Vec<Range<usize>>, Vec<End>) {
    let starts: Vec<_> = (0..sites.len())
        .filter(|&site| leaders.contains(&sites[site].offset))
        .collect();
    let block_at: FxHashMap<_, _> = starts
        .iter()
        .map(|&site| sites[site].offset)
        .zip(0..)
        .collect();
    let limits = starts.iter().skip(1).copied().chain([sites.len()]);
    let block = |(&start, limit): (&usize, usize)| {
        let last = &sites[limit - 1];
        let end = match last.end.unwrap_or(End::Jump(last.next())) {
            End::Jump(target) => End::Jump(block_at[&target]),
            End::Branch(condition, targets) => {
                End::Branch(condition, targets.map(|target| block_at[&target]))
            }
            End::Leave => End::Leave,
        };
        (start..limit, end)
    };
    starts.iter().zip(limits).map(block).unzip()
}
