//! Finds the instructions that a function can reach, and cuts them into blocks.

use super::pointers::Pointers;
use super::structure::{self, Piece};
use crate::amdgpu::decoded::Decoded;
use crate::amdgpu::gfx12::decode;
use crate::amdgpu::instruction::Code;
use crate::amdgpu::meanings::{Condition, Flow, Meaning};
use crate::amdgpu::{Image, Refusal};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The SGPR pair that holds the return address, by the calling convention.
const RETURN_ADDRESS: Code = 30;
/// The trap that asks for a debugger, and does nothing without one.
const DEBUG_TRAP: u32 = 3;
/// A branch counts its distance in dwords, from the next instruction.
const BRANCH_UNIT_BYTES: u32 = 4;
/// The most functions that one indirect call may choose among.
const MAX_CALL_TARGETS: usize = 256;

/// How a block ends. Targets are offsets while the function is explored, and then indices of
/// blocks.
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
    /// Present if the instruction ends its block.
    end: Option<End>,
}

impl Site {
    /// Decodes the instruction at `offset`, and works out where control goes from it.
    fn read(image: &Image, offset: u32, pointers: &Pointers) -> Result<Self, Refusal> {
        let Some(code) = image.code(offset) else {
            return Err(format!(
                "control reaches offset {offset:#x}, which is not code"
            ));
        };
        let decoded = decode(code).map_err(|why| format!("at offset {offset:#x}, {why}"))?;

        let mut site = Self {
            offset,
            decoded,
            targets: Vec::new(),
            end: None,
        };
        site.follow(pointers)?;
        Ok(site)
    }

    /// The offset of the instruction after it.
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
        let instruction = &self.decoded.first.instruction;
        let Meaning::Flow(flow) = self.decoded.first.row.meaning else {
            return Ok(());
        };

        let distance = instruction.literal.wrapping_mul(BRANCH_UNIT_BYTES);
        let relative = self.next().wrapping_add(distance);
        let pointer = pointers.in_sgpr(instruction.src[0]);
        self.end = match flow {
            Flow::Jump => Some(End::Jump(relative)),
            Flow::Branch(..) if relative == self.next() => None,
            Flow::Branch(condition, true) => Some(End::Branch(condition, [relative, self.next()])),
            Flow::Branch(condition, false) => Some(End::Branch(condition, [self.next(), relative])),
            Flow::Trap if instruction.literal == DEBUG_TRAP => None,
            Flow::Trap | Flow::Stop | Flow::Padding => Some(End::Leave),
            Flow::Call => {
                self.targets.push(relative);
                None
            }
            // If the pointer is unknown, `guess_callees` finds targets later.
            Flow::CallRegister => {
                self.targets.extend(pointer);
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
        let mut seen = FxHashSet::default();
        // The offsets at which blocks start.
        let mut leaders = FxHashSet::default();
        // The code whose address the function takes.
        let mut code_pointers = Vec::new();

        let mut work = vec![(entry, Pointers::default())];
        while let Some((mut offset, mut pointers)) = work.pop() {
            leaders.insert(offset);

            // Decode in a straight line, up to a jump or to code that has been seen.
            loop {
                if !seen.insert(offset) {
                    leaders.insert(offset);
                    break;
                }
                if sites.len() >= budget {
                    return Ok(None);
                }

                let site = Site::read(image, offset, &pointers)?;
                let computed = pointers
                    .step(&site, image)
                    .map_err(|why| site.refuse(&why))?;
                if let Some(pointer) = computed
                    && image.code(pointer).is_some()
                {
                    code_pointers.push(pointer);
                }

                let end = site.end;
                offset = site.next();
                sites.push(site);
                if let Some(end) = end {
                    for &target in end.targets() {
                        work.push((target, pointers.clone()));
                    }
                    break;
                }
            }
        }

        guess_callees(&mut sites, code_pointers, image)?;
        let (blocks, ends) = cut_into_blocks(&sites, &leaders);
        Ok(Some(Self {
            sites,
            blocks,
            pieces: structure::structure(&ends),
        }))
    }
}

/// Lets each call of an unknown pointer choose among the functions whose address the caller or the
/// data takes.
fn guess_callees(sites: &mut [Site], mut callees: Vec<u32>, image: &Image) -> Result<(), Refusal> {
    let is_unresolved = |site: &Site| {
        site.targets.is_empty()
            && matches!(
                site.decoded.first.row.meaning,
                Meaning::Flow(Flow::CallRegister)
            )
    };
    let Some(first) = sites.iter().find(|site| is_unresolved(site)) else {
        return Ok(());
    };

    // An address within this function was taken for a long branch, and is not a callee.
    let own_code: FxHashSet<_> = sites.iter().map(|site| site.offset).collect();
    callees.extend(image.pointed_to_code());
    callees.retain(|callee| !own_code.contains(callee));
    callees.sort_unstable();
    callees.dedup();
    if callees.is_empty() || callees.len() > MAX_CALL_TARGETS {
        return Err(first.refuse("is an indirect call whose target is not known before it runs"));
    }

    for site in sites {
        if is_unresolved(site) {
            site.targets.clone_from(&callees);
        }
    }
    Ok(())
}

/// Each block's sites, and how it ends, with targets as indices of blocks.
///
/// Every straight run of `sites` starts at a leader, so a block ends only where the next one
/// starts.
fn cut_into_blocks(sites: &[Site], leaders: &FxHashSet<u32>) -> (Vec<Range<usize>>, Vec<End>) {
    let mut blocks: Vec<Range<usize>> = Vec::new();
    let mut block_at = FxHashMap::default();
    for (index, site) in sites.iter().enumerate() {
        if !leaders.contains(&site.offset) {
            continue;
        }
        if let Some(previous) = blocks.last_mut() {
            previous.end = index;
        }
        block_at.insert(site.offset, blocks.len() as u32);
        blocks.push(index..sites.len());
    }

    let mut ends = Vec::with_capacity(blocks.len());
    for block in &blocks {
        let last = &sites[block.end - 1];
        ends.push(match last.end {
            None => End::Jump(block_at[&last.next()]),
            Some(End::Jump(target)) => End::Jump(block_at[&target]),
            Some(End::Branch(condition, targets)) => {
                End::Branch(condition, targets.map(|target| block_at[&target]))
            }
            Some(End::Leave) => End::Leave,
        });
    }
    (blocks, ends)
}
