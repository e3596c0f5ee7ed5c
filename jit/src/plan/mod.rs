//! The *plan*: the program of one workgroup, with its masks, checks and barriers spelled out.
//!
//! A plan is a graph of [`Block`]s over two kinds of mutable variable. A [`Reg`] holds one scalar,
//! and a [`Slot`] holds a value for each lane of a wave. A mask is a scalar with one bit per lane.
//! A [`LaneOp`] works on all lanes, active or not, and cannot fault: a [`Check`] has vouched for
//! its addresses.
//!
//! A plan goes through these stages:
//!
//! 1. Lowering appends steps through a [`builder::Builder`]. They say what the wave does, whatever
//!    the machine.
//! 2. [`legalise`] expands the steps that the code generator lacks.
//! 3. `dead_steps` drops what nothing needs, and `blocks` merges blocks.
//! 4. `coalesce` drops copies between slots, by their `liveness`, and `sink` moves work to the
//!    branches that need it.
//! 5. `schedule` gathers lane operations into *stretches*, each of which becomes one loop.
//! 6. `split` cuts the plan into functions, and `homes` gives each variable its place.
//!
//! `print` shows a plan at any stage, and [`verify`] checks it.
//!
//! To add a step, give it a variant in `step` and follow the compiler's errors: `touch` says what
//! it reads and writes, `print` how it looks, `verify/types` what it takes, and `legalise` how a
//! code generator does without it. Its slots are never coalesced, unless `coalesce` is told how to
//! rename them.

mod access;
mod blocks;
pub mod builder;
mod call;
mod coalesce;
mod dead_steps;
mod homes;
mod lane_loop;
mod lane_ops;
mod legalise;
mod liveness;
mod matrix;
mod print;
mod scalar_ops;
mod schedule;
mod sink;
mod split;
mod step;
#[cfg(test)]
mod tests;
mod touch;
mod verify;

pub use access::*;
pub use call::*;
pub use legalise::legalise;
pub use matrix::MatrixStep;
pub use step::*;
pub use touch::Touch;
pub use verify::{Stage, verify};

use crate::options::Switches;
use crate::variant::Variant;
use std::ops::RangeInclusive;
use wavejit_ir::Type;

/// A variable that holds one scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);

/// A variable that holds a value for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(pub u32);

impl Reg {
    /// The address of the context.
    pub const CONTEXT: Reg = Reg(0);
    /// The address of the running wave's frame.
    pub const FRAME: Reg = Reg(1);
    /// The size of a frame: a constant, which is known once every variable has its home.
    pub const FRAME_BYTES: Reg = Reg(2);
}

impl BlockId {
    pub const ENTRY: BlockId = BlockId(0);
    /// Computes what a whole launch shares. Only a thread's first workgroup runs it.
    pub const LAUNCH_PREAMBLE: BlockId = BlockId(1);
    /// Computes what the waves of a workgroup share.
    pub const WORKGROUP_PREAMBLE: BlockId = BlockId(2);
}

/// Where a register or a slot is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In machine registers, within one block; for a slot, within one stretch. Until homes are
    /// assigned, it stands for "not decided".
    Local,
    /// In machine registers, across the blocks of one function.
    Function,
    Const(u128),
    /// At this offset of the context.
    Context(u32),
    /// At this offset of the running wave's frame.
    Frame(u32),
}

/// How often a register changes, from the least often to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Launch,
    Workgroup,
    /// It belongs to the loop over the waves.
    Driver,
    Wave,
}

#[derive(Clone, Copy, Debug)]
pub struct RegInfo {
    pub ty: Type,
    /// It has 128 bits, as the masks of waves past 64 lanes do. Moves and conversions extend and
    /// cut it.
    pub wide: bool,
    pub level: Level,
    pub home: Home,
    /// It has a value before the plan starts: it is a constant, or the runner fills it in.
    pub is_input: bool,
}

impl RegInfo {
    /// A register that the plan writes, and that has no home yet.
    fn new(ty: Type, level: Level) -> Self {
        Self {
            ty,
            wide: false,
            level,
            home: Home::Local,
            is_input: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SlotInfo {
    /// Bytes per lane: 4 or 8, except in the spare slot of a load. A boolean is 4 bytes of ones
    /// or of zeros.
    pub size: u32,
    pub home: Home,
    /// The runner fills it in.
    pub is_input: bool,
}

/// The bytes that a slot takes for each lane's value of this type.
pub fn lane_bytes(ty: Type) -> u32 {
    if ty.bits() == 64 { 8 } else { 4 }
}

/// The mask of the first `count` lanes, for a count from 1 to 128.
pub fn first_lanes(count: u32) -> u128 {
    u128::MAX >> (u128::BITS - count)
}

/// How a block ends.
#[derive(Clone, Debug)]
pub enum Exit {
    Jump(BlockId),
    /// To the first block if the register is not zero, and otherwise to the second.
    Branch(Reg, BlockId, BlockId),
    /// To the block at the register's position.
    Switch(Reg, Vec<BlockId>),
    Return,
}

impl Exit {
    pub fn operand(&self) -> Option<Reg> {
        match self {
            Self::Branch(reg, ..) | Self::Switch(reg, _) => Some(*reg),
            Self::Jump(_) | Self::Return => None,
        }
    }

    pub fn targets(&self) -> Vec<BlockId> {
        match self {
            Self::Jump(to) => vec![*to],
            Self::Branch(_, yes, no) => vec![*yes, *no],
            Self::Switch(_, targets) => targets.clone(),
            Self::Return => Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub steps: Vec<Step>,
    pub exit: Exit,
    /// The number of the kernel's loops around it.
    pub depth: u32,
    /// It rarely runs.
    pub cold: bool,
    /// A wave that enters it has just waited at the barrier that ends the block before it.
    pub resumes: bool,
    /// The number of the function that it is compiled into.
    pub part: usize,
}

/// A 32-bit constant for each lane, which the runner writes to the context.
#[derive(Clone, Debug)]
pub struct ConstantLanes {
    pub offset: u32,
    pub lanes: Box<[u32]>,
}

#[derive(Clone)]
pub struct Plan {
    pub variant: Variant,
    pub regs: Vec<RegInfo>,
    pub slots: Vec<SlotInfo>,
    pub blocks: Vec<Block>,
    /// What the accesses rely on, by [`CheckId`].
    pub checks: Vec<Check>,
    /// The blocks in program order, the entry first. Within a wave, only the jumps of `loops` go
    /// backwards.
    pub order: Vec<BlockId>,
    /// The blocks of each loop, as positions in `order`.
    pub loops: Vec<RangeInclusive<usize>>,
    /// The bytes of the context before the frames.
    pub context_bytes: u32,
    pub frame_bytes: u32,
    pub tables: Vec<ConstantLanes>,
}

/// Those of `loops` that hold none of the others, in order. They are given as in [`Plan::loops`].
pub fn innermost_loops(mut loops: Vec<RangeInclusive<usize>>) -> Vec<RangeInclusive<usize>> {
    // In this order, a loop that holds others is followed by one of them.
    loops.sort_by_key(|positions| (*positions.start(), std::cmp::Reverse(*positions.end())));

    let mut innermost = Vec::new();
    for (number, positions) in loops.iter().enumerate() {
        let next = loops.get(number + 1);
        if next.is_none_or(|next| next.start() > positions.end()) {
            innermost.push(positions.clone());
        }
    }
    innermost
}

impl Plan {
    pub fn reg(&self, reg: Reg) -> RegInfo {
        self.regs[reg.0 as usize]
    }

    pub fn slot(&self, slot: Slot) -> SlotInfo {
        self.slots[slot.0 as usize]
    }

    pub fn block(&self, block: BlockId) -> &Block {
        &self.blocks[block.0 as usize]
    }

    pub fn block_mut(&mut self, block: BlockId) -> &mut Block {
        &mut self.blocks[block.0 as usize]
    }

    pub fn check(&self, check: CheckId) -> &Check {
        &self.checks[check.0 as usize]
    }

    /// The value of a register that is a constant.
    pub fn constant(&self, reg: Reg) -> Option<u128> {
        match self.reg(reg).home {
            Home::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The steps of all blocks.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.blocks.iter().flat_map(|block| &block.steps)
    }

    /// Whether a wave can wait at a barrier, so that each frame notes the wave's next segment.
    ///
    /// The code that reads those notes and the runner that clears them for each workgroup must
    /// agree, so both ask here. The kernel cannot tell: a barrier that is only signalled, or that
    /// no lane can reach, ends no segment.
    pub fn has_segments(&self) -> bool {
        self.blocks.iter().any(|block| block.resumes)
    }

    /// Makes a legalised plan ready to emit.
    pub fn finish(&mut self, switches: &Switches) {
        dead_steps::remove(self);
        blocks::tidy(self, switches);
        coalesce::slots(self, switches);
        sink::lane_ops(self, switches);
        // Blocks that only copied are empty by now.
        blocks::tidy(self, switches);
        schedule::form_stretches(self, switches);
        split::into_functions(self, switches);
        homes::assign(self);
    }
}
