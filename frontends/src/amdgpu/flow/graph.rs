//! Finds the instructions that a function can reach, and cuts them into blocks.

use super::fragments::Entry;
use super::pointers::Pointers;
use super::structure::{self, Piece};
use super::targets;
use crate::amdgpu::decoded::Decoded;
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
    /// Where a call or a jump through registers goes, if that is known before it runs.
    pub target: Option<u32>,
    /// Present if the instruction ends its block.
    pub(super) end: Option<End>,
}

impl Site {
    /// Decodes the instruction at `offset`, and works out where control goes from it.
    fn read(image: &Image, offset: u32, pointers: &Pointers) -> Result<Self, Refusal> {
        let Some(code) = image.code(offset) else {
            return Err(format!(
                "control reaches offset {offset:#x}, which is not code"
            ));
        };
        let decoded = image
            .isa
            .decode(code)
            .map_err(|why| format!("at offset {offset:#x}, {why}"))?;

        let mut site = Self {
            offset,
            decoded,
            target: None,
            end: None,
        };
        site.follow(pointers);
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
            self.decoded.first.name, self.offset
        )
    }

    /// Works out where control goes from here.
    fn follow(&mut self, pointers: &Pointers) {
        let instruction = &self.decoded.first.instruction;
        let Meaning::Flow(flow) = self.decoded.first.row.meaning else {
            return;
        };

        let distance = instruction.literal.wrapping_mul(BRANCH_UNIT_BYTES);
        let relative = self.next().wrapping_add(distance);
        let pointer = pointers.known_in_sgpr(instruction.src[0]);
        self.end = match flow {
            Flow::Jump => Some(End::Jump(relative)),
            Flow::Branch(..) if relative == self.next() => None,
            Flow::Branch(condition, true) => Some(End::Branch(condition, [relative, self.next()])),
            Flow::Branch(condition, false) => Some(End::Branch(condition, [self.next(), relative])),
            Flow::Trap if instruction.literal == DEBUG_TRAP => None,
            Flow::Trap | Flow::Stop | Flow::Padding => Some(End::Leave),
            Flow::Call => {
                self.target = Some(relative);
                None
            }
            Flow::CallRegister => {
                self.target = pointer;
                None
            }
            Flow::JumpRegister => {
                self.target = pointer;
                Some(pointer.map_or(End::Leave, End::Jump))
            }
        };
    }

    fn flow(&self) -> Option<Flow> {
        match self.decoded.first.row.meaning {
            Meaning::Flow(flow) => Some(flow),
            _ => None,
        }
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow(), Some(Flow::Call | Flow::CallRegister))
    }

    /// Whether it calls or jumps to the address in a pair of SGPRs.
    pub fn goes_through_registers(&self) -> bool {
        matches!(self.flow(), Some(Flow::CallRegister | Flow::JumpRegister))
    }

    pub fn is_return(&self) -> bool {
        matches!(self.flow(), Some(Flow::JumpRegister))
            && self.target.is_none()
            && self.decoded.first.instruction.src[0] == RETURN_ADDRESS
    }

    /// Whether it is a call, or a tail call, of a function that is known only when it runs.
    pub fn is_indirect(&self) -> bool {
        self.goes_through_registers() && self.target.is_none() && !self.is_return()
    }

    pub fn ends_block(&self) -> bool {
        self.end.is_some()
    }
}

/// Instructions that run one after the other.
#[derive(Clone)]
pub struct Block {
    /// Positions in [`Function::sites`].
    pub sites: Range<usize>,
    /// The fragment that control goes on in, if the block leaves its own by a plain jump.
    pub goes_on_at: Option<Entry>,
}

/// Blocks, of which the first is the entry, and their structured form.
pub struct Body {
    pub blocks: Vec<Block>,
    pub ends: Vec<End>,
    pub pieces: Vec<Piece>,
}

impl Body {
    pub(super) fn new(blocks: Vec<Block>, ends: Vec<End>) -> Self {
        let pieces = structure::structure(&ends);
        Self {
            blocks,
            ends,
            pieces,
        }
    }
}

/// The code that one entry reaches without calls. Long branches, and tail calls of known functions,
/// are jumps within it.
pub struct Function {
    /// The first is the entry.
    pub sites: Vec<Site>,
    pub body: Body,
    /// The code whose address it uses for more than calling it.
    pub address_taken: Vec<u32>,
    /// Whether any of its instructions is a 32-bit compare-and-swap.
    pub swaps_words: bool,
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

        let (blocks, mut ends) = cut_into_blocks(&sites, &leaders);
        let address_taken = targets::settle(&mut sites, &blocks, &ends, code_pointers, image)?;

        // A jump whose target turned out to depend on the path leaves the function.
        for (block, end) in blocks.iter().zip(&mut ends) {
            let last = &sites[block.sites.end - 1];
            if last.ends_block() && last.goes_through_registers() && last.target.is_none() {
                *end = End::Leave;
            }
        }

        Ok(Some(Self {
            swaps_words: sites.iter().any(swaps_a_word),
            sites,
            body: Body::new(blocks, ends),
            address_taken,
        }))
    }
}

fn swaps_a_word(site: &Site) -> bool {
    match site.decoded.first.row.meaning {
        Meaning::Memory(transfer) => transfer.swaps_a_word(),
        _ => false,
    }
}

/// Each block's sites, and how it ends, with targets as indices of blocks.
///
/// Every straight run of `sites` starts at a leader, so a block ends only where the next one
/// starts.
fn cut_into_blocks(sites: &[Site], leaders: &FxHashSet<u32>) -> (Vec<Block>, Vec<End>) {
    let mut blocks: Vec<Block> = Vec::new();
    let mut block_at = FxHashMap::default();
    for (index, site) in sites.iter().enumerate() {
        if !leaders.contains(&site.offset) {
            continue;
        }
        if let Some(previous) = blocks.last_mut() {
            previous.sites.end = index;
        }
        block_at.insert(site.offset, blocks.len() as u32);
        blocks.push(Block {
            sites: index..sites.len(),
            goes_on_at: None,
        });
    }

    let mut ends = Vec::with_capacity(blocks.len());
    for block in &blocks {
        let last = &sites[block.sites.end - 1];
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
