//! The *plan*: the program of one workgroup, with nothing implicit left and nothing particular to a machine.
//!
//! It is a graph of blocks over mutable scalar [`Reg`]s and [`Slot`]s, which hold a value for each lane of a
//! wave. Masks are scalars with one bit per lane. Every [`LaneOp`] works on all lanes, active or not, and cannot
//! fault; the scalar steps before it have checked its addresses.

pub mod builder;
mod homes;
mod lane_loop;
mod lane_ops;
mod schedule;
mod step;

pub use step::*;

use crate::options::Switches;
use crate::variant::Variant;
use std::ops::RangeInclusive;
use wavejit_ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockId(pub u32);

impl Reg {
    /// The address of the context.
    pub const CONTEXT: Reg = Reg(0);
    /// The address of the running wave's frame.
    pub const FRAME: Reg = Reg(1);
}

/// Where a register or a slot is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In machine registers, within one block; for a slot, within one stretch.
    Local,
    /// In machine registers, across the blocks of one function.
    Function,
    Const(u128),
    /// At this offset of the context.
    Context(u32),
    /// At this offset of the running wave's frame.
    Frame(u32),
}

/// How often a register changes.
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
    /// It has 128 bits, as the masks of waves past 64 lanes do. Moves and conversions extend and cut it.
    pub wide: bool,
    pub level: Level,
    pub home: Home,
}

#[derive(Clone, Copy, Debug)]
pub struct SlotInfo {
    /// Bytes per lane: 4 or 8, except where a service lands a load. A boolean is 4 bytes of ones or zeros.
    pub size: u32,
    pub home: Home,
}

#[derive(Clone, Debug)]
pub enum Exit {
    Jump(BlockId),
    /// To the first block if the register is not zero.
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
    /// A wave that enters it has just waited at a barrier.
    pub resumes: bool,
    /// The function that it is compiled into.
    pub part: usize,
}

pub struct Plan {
    pub variant: Variant,
    pub regs: Vec<RegInfo>,
    pub slots: Vec<SlotInfo>,
    pub blocks: Vec<Block>,
    /// The blocks in program order, the entry first. Within a wave, only the jumps of `loops` go backwards.
    pub order: Vec<BlockId>,
    /// Positions in `order`.
    pub loops: Vec<RangeInclusive<usize>>,
    /// The bytes of the context before the frames, and of each frame.
    pub context_bytes: u32,
    pub frame_bytes: u32,
    /// A constant register that holds `frame_bytes`.
    pub frame_stride: Reg,
    /// Constant 32-bit lanes, and the offsets of the context at which they must be.
    pub tables: Vec<(u32, Box<[u32]>)>,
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

    /// Whether a wave can wait at a barrier, so that each frame notes the wave's next segment.
    ///
    /// The code that reads those notes and the runner that clears them for each workgroup must
    /// agree, so both ask here. The kernel cannot tell: a barrier that is only signalled, or that
    /// no lane can reach, ends no segment.
    pub fn has_segments(&self) -> bool {
        self.blocks.iter().any(|block| block.resumes)
    }

    /// Registers and slots, numbered together.
    fn vars(&self) -> usize {
        self.regs.len() + self.slots.len()
    }

    /// Makes a lowered plan ready to emit.
    pub fn finish(&mut self, switches: &Switches) {
        schedule::remove_dead_steps(self);
        schedule::form_stretches(self, switches);
        homes::split(self, switches);
        homes::assign(self);
    }
}
