//! The cost model: what an operation costs, and how much each optimisation may spend.
//!
//! Several optimisations run instructions that the program might not have run, or make copies of
//! them. Each has a [`Budget`] here. Costs decide only speed: every optimisation shows for itself
//! that it is right.

use wavejit_ir::{Inst, InstKind, Op, Type, math};

/// The classes of pure operations, cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// A few pipelined instructions.
    Cheap,
    /// One instruction that occupies the processor's divider.
    SquareRoot,
    /// The same for floats, and a scalar division in each lane for integers.
    Division,
    /// A call of the service. Of the approximate functions, the passes leave only the library's
    /// sine and cosine.
    Call,
}

impl Cost {
    pub fn of_op(op: Op) -> Self {
        match op {
            Op::Sqrt => Self::SquareRoot,
            Op::Div | Op::Rem | Op::FlushedRcp => Self::Division,
            // These expand to dozens of operations.
            Op::DivScale | Op::DivUnscale | Op::DivFixup | Op::TwoOverPi => Self::Division,
            _ if math::is_approximate(op) => Self::Call,
            _ => Self::Cheap,
        }
    }

    /// The cost of an instruction, if it is a pure operation.
    pub fn of(inst: &Inst) -> Option<Self> {
        match inst.kind {
            InstKind::Pure { op, .. } => Some(Self::of_op(op)),
            _ => None,
        }
    }

    pub fn occupies_divider(self) -> bool {
        matches!(self, Self::SquareRoot | Self::Division)
    }
}

/// About how many machine instructions an operation takes for four lanes. This measures the size
/// of code, where [`Cost`] ranks its time.
pub fn instructions_per_quad(op: Op, ty: Type) -> u32 {
    match op {
        // These are done lane by lane, or by a long sequence.
        Op::Div | Op::Rem | Op::Clz | Op::Ctz | Op::Popcount | Op::BitReverse if ty.is_int() => 20,
        // These must mind NaNs and the signs of zeros.
        Op::Min | Op::Max if ty.is_float() => 6,
        _ if ty.bits() == 64 => 2,
        _ => 1,
    }
}

/// How many instructions an optimisation may take on, and how costly each may be.
#[derive(Clone, Copy)]
pub struct Budget {
    pub insts: usize,
    costliest: Cost,
}

impl Budget {
    /// Whether `inst` is a pure operation that is cheap enough.
    pub fn admits(self, inst: &Inst) -> bool {
        Cost::of(inst).is_some_and(|cost| cost <= self.costliest)
    }
}

/// Both arms of an `if` that becomes selects, and those selects.
pub const FLATTEN: Budget = Budget {
    insts: 12,
    costliest: Cost::Cheap,
};

/// The same for a jump over instructions that no lane would run. Those have their selects already,
/// and mostly run.
pub const FLATTEN_SKIP: Budget = Budget {
    insts: 32,
    costliest: Cost::Cheap,
};

/// The smaller of two arms, which all lanes run in front of the `if`.
pub const SPECULATE: Budget = Budget {
    insts: 32,
    costliest: Cost::Cheap,
};

/// An arm that runs under a mask which may be empty.
pub const PREDICATE: Budget = Budget {
    insts: 16,
    costliest: Cost::Division,
};

/// A loop's test, and what runs before it is known that another round is needed.
pub const LATE_TEST: Budget = Budget {
    insts: 24,
    costliest: Cost::SquareRoot,
};

/// The body of a loop that runs one lane at a time.
pub const WALK: Budget = Budget {
    insts: 48,
    costliest: Cost::Division,
};

/// With more instructions than this for each scattered load, vectors beat one lane at a time.
pub const WALK_INSTS_PER_LOAD: usize = 8;

/// The rounds of a loop that is unrolled whole.
pub const UNROLL_ROUNDS: usize = 32;

/// The instructions of all those rounds, not counting those that fold to constants.
pub const UNROLL_INSTS: usize = 256;

/// How many rounds partial unrolling may join, best first.
pub const PARTIAL_UNROLL_FACTORS: [usize; 2] = [4, 2];

/// The instructions of the joined rounds of one loop.
pub const PARTIAL_UNROLL_INSTS: usize = 96;

/// Partial unrolling stops once it has added this many instructions to a kernel.
pub const PARTIAL_UNROLL_KERNEL_INSTS: usize = 1024;
