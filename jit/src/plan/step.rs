//! The steps of a plan.

use super::{Call, LaneAccess, MatrixStep, Pointer, Reg, Slot};
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{AtomicOp, Cell, Op, Type};

/// One scalar for the whole wave, or one for each run.
pub type Runs = SmallVec<[Reg; 4]>;

/// A value in every lane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    Slot(Slot),
    /// Each scalar is the value in the first lane that it stands for. The other lanes follow at
    /// this stride.
    Runs(Runs, u64),
    /// A boolean, from the bits of a mask.
    Bits(Reg),
}

impl Lanes {
    /// The same scalar in every lane.
    pub fn splat(reg: Reg) -> Self {
        Self::Runs(smallvec![reg], 0)
    }

    /// The scalar, if this is a [`Self::splat`].
    pub fn as_splat(&self) -> Option<Reg> {
        match self {
            Self::Runs(runs, 0) if runs.len() == 1 => Some(runs[0]),
            _ => None,
        }
    }

    pub fn regs(&self) -> &[Reg] {
        match self {
            Self::Slot(_) => &[],
            Self::Runs(runs, _) => runs,
            Self::Bits(mask) => std::slice::from_ref(mask),
        }
    }
}

/// Work that each lane does for itself, so that a wave can do it a few lanes at a time.
#[derive(Clone, Debug)]
pub enum LaneOp {
    Pure {
        dst: Slot,
        op: Op,
        ty: Type,
        args: SmallVec<[Lanes; 2]>,
    },
    Move {
        dst: Slot,
        src: Lanes,
    },
    Load {
        dst: Slot,
        from: LaneAccess,
    },
    /// Where lanes share an address, the last of them wins.
    Store {
        to: LaneAccess,
        src: Lanes,
    },
    /// Each lane loads two adjacent qwords.
    WideLoad {
        dsts: Vec<Slot>,
        from: LaneAccess,
    },
    /// Each lane stores two adjacent qwords, which do not overlap those of another lane.
    WideStore {
        to: LaneAccess,
        srcs: Vec<Lanes>,
    },
    /// The mask of the lanes in which a boolean holds.
    Ballot {
        dst: Reg,
        src: Slot,
    },
    /// Combines the 32-bit values of all lanes, in any order.
    Reduce {
        dst: Reg,
        op: Op,
        ty: Type,
        identity: u64,
        src: Lanes,
    },
}

impl LaneOp {
    pub fn operands(&self) -> &[Lanes] {
        match self {
            Self::Pure { args, .. } => args,
            Self::WideStore { srcs, .. } => srcs,
            Self::Move { src, .. } | Self::Store { src, .. } | Self::Reduce { src, .. } => {
                std::slice::from_ref(src)
            }
            Self::Load { .. } | Self::WideLoad { .. } | Self::Ballot { .. } => &[],
        }
    }

    pub fn access(&self) -> Option<&LaneAccess> {
        match self {
            Self::Load { from, .. } | Self::WideLoad { from, .. } => Some(from),
            Self::Store { to, .. } | Self::WideStore { to, .. } => Some(to),
            Self::Pure { .. } | Self::Move { .. } | Self::Ballot { .. } | Self::Reduce { .. } => {
                None
            }
        }
    }
}

/// What an atomic step does.
#[derive(Clone, Copy, Debug)]
pub enum Atomic {
    Load,
    Store(Reg),
    Update {
        op: AtomicOp,
        value: Reg,
        expected: Option<Reg>,
    },
}

#[derive(Clone, Debug)]
pub enum Step {
    /// An operation with fewer than three operands repeats one of them.
    Pure {
        dst: Reg,
        op: Op,
        ty: Type,
        args: [Reg; 3],
    },
    /// Extends or cuts the value to fit.
    Move {
        dst: Reg,
        src: Reg,
    },
    Load {
        dst: Reg,
        cell: Cell,
        from: Pointer,
    },
    Store {
        cell: Cell,
        to: Pointer,
        src: Reg,
    },
    /// An access to global memory that other threads see as one. `dst` gets the old value.
    Atomic {
        dst: Reg,
        cell: Cell,
        at: Pointer,
        atomic: Atomic,
    },
    Fence,
    /// Reads one lane of a slot.
    Extract {
        dst: Reg,
        slot: Slot,
        lane: Reg,
    },
    /// Writes one lane of a slot.
    Insert {
        slot: Slot,
        lane: Reg,
        src: Reg,
    },
    /// The host address of a slot.
    Address {
        dst: Reg,
        slot: Slot,
    },
    /// Each lane of `dst` gets the lane of `src` that it names in `sources`.
    Shuffle {
        dst: Slot,
        src: Slot,
        sources: Slot,
    },
    /// A shuffle of 32-bit values whose sources are known.
    Permute {
        dst: Slot,
        src: Slot,
        sources: Box<[u8]>,
    },
    Matrix(Box<MatrixStep>),
    /// Starts the life of a slot that is then written a few lanes at a time.
    Declare(Slot),
    /// If the service stops the workgroup, the function returns.
    Call(Box<Call>),
    /// A lane operation that has not been put in a stretch yet.
    Lane(LaneOp),
    /// Lane operations that one strip of lanes can run from first to last before the next starts.
    Stretch(Vec<LaneOp>),
}

impl Step {
    /// Its lane operations, in a stretch or not.
    pub fn lane_ops(&self) -> &[LaneOp] {
        match self {
            Self::Lane(op) => std::slice::from_ref(op),
            Self::Stretch(ops) => ops,
            _ => &[],
        }
    }
}
