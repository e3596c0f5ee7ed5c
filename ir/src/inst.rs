//! Instructions and the regions that hold them.
//!
//! A value is visible from its definition to the end of its region, nested regions included. Values
//! leave a construct only as the arguments of a jump to its label. Lanes that jump wait at their
//! target until no other lane of the wave is left inside the construct (or, for `Continue`, inside
//! that round).

use crate::matrix::MatrixProduct;
use crate::{Access, AccessKind, AtomicOp, Loc, Mark, Op, Sync, Trap, Type, WaveOp};
use smallvec::SmallVec;
use std::sync::Arc;

/// An SSA value: an index into [`crate::Kernel::types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    /// The index into tables of values.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The name of one `If`, `Block` or `Loop`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

impl Label {
    /// The index into tables of labels.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A short list of values.
pub type Args = SmallVec<[Value; 4]>;

/// A fact about the launch or the work-item's place in it. The field is a dimension, 0 to 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// The global offset, plus the workgroup's id times its size, plus the local id.
    GlobalId(u8),
    /// The position in the workgroup; 0 in a lane that has no work-item.
    LocalId(u8),
    /// The workgroup's position in the grid.
    WorkgroupId(u8),
    /// The launch's workgroup size, in a partial workgroup too.
    WorkgroupSize(u8),
    /// Workgroups in the grid, partial ones included.
    WorkgroupCount(u8),
    /// Work-items in the grid.
    GridSize(u8),
    /// The global id of the first work-item.
    GlobalOffset(u8),
    /// The position in the wave.
    LaneId,
    /// The wave's position in the workgroup.
    WaveId,
    /// Lanes in a wave.
    WaveSize,
    /// The group bytes that the launch asked for.
    GroupBytes,
    /// Whether the lane has a work-item. Always true unless [`crate::Kernel::whole_waves`] is set.
    LaneExists,
    /// What the register of this number holds before anything is written to it. That is 0, but no
    /// pass may assume so. Only a kernel that is lifted for checking asks.
    Undefined(u16),
}

impl Query {
    /// The type of the answer.
    pub fn result_type(self) -> Type {
        if self == Self::LaneExists {
            Type::Bool
        } else {
            Type::U32
        }
    }

    /// The dimension asked about, if any.
    pub fn dimension(self) -> Option<u8> {
        use Query::*;
        match self {
            GlobalId(d) | LocalId(d) | WorkgroupId(d) | WorkgroupSize(d) | WorkgroupCount(d)
            | GridSize(d) | GlobalOffset(d) => Some(d),
            LaneId | WaveId | WaveSize | GroupBytes | LaneExists | Undefined(_) => None,
        }
    }
}

/// A workgroup barrier, one half of it, or another point at which other waves may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// Every lane that has not returned must be active here, and every wave that has not ended must
    /// wait at this same instruction; otherwise the fault is barrier divergence.
    Whole,
    /// Machine code's signal. It never blocks, so the engines pass over it; it tells what the
    /// barrier orders.
    Arrive,
    /// Machine code's wait: blocks until every wave is at some `Wait` or has ended.
    Wait,
    /// Lets the other waves run, and then other workgroups. It meets nobody and orders nothing.
    /// [`crate::waiting`] puts these into loops.
    Yield,
    /// As `Yield`, by a wave that has only waited since it last yielded.
    Idle,
}

/// What an instruction does. Within a wave, one finishes in all active lanes, in lane order, before
/// the next starts; none runs without an active lane.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the variants' comments cover their fields")]
pub enum InstKind {
    /// These bits, in the result's type.
    Const(u64),
    /// A pure operation that works on `ty`.
    Pure { op: Op, ty: Type, args: Args },
    /// An id or a size.
    Query(Query),
    /// An operation across lanes that works on `ty`.
    Wave { op: WaveOp, ty: Type, args: Args },
    /// A matrix product across the wave. It has several results.
    Matrix {
        product: Arc<MatrixProduct>,
        args: Vec<Value>,
    },
    /// Reads memory.
    Load(Access),
    /// Writes memory.
    Store(Access, Value),
    /// Updates memory and gives the old value. `expected` is present exactly for `CompareSwap`.
    Atomic {
        access: Access,
        op: AtomicOp,
        value: Value,
        expected: Option<Value>,
    },
    /// Orders the accesses around it.
    Fence(Sync),
    /// Meets the other waves of the workgroup.
    Barrier(Barrier),
    /// Shows the launch's observer the active lanes, with their addresses of `access` and their
    /// `value`, which is a number. It touches no memory. If it has a result, that is the observer's
    /// answer, a `u64`. Only instrumentation makes these.
    Probe {
        site: u32,
        access: Option<Access>,
        value: Option<Value>,
    },
    /// Tells the checker something, of the value if there is one.
    Mark(Mark, Option<Value>),
    /// Runs `then` for the lanes where `cond` holds, and after that `otherwise` for the rest.
    If {
        label: Label,
        cond: Value,
        then: Box<Region>,
        otherwise: Box<Region>,
    },
    /// Runs `body` once.
    Block { label: Label, body: Box<Region> },
    /// Runs `body` with `params` set to `init`, and again for the lanes that continue.
    Loop {
        label: Label,
        params: Vec<Value>,
        init: Vec<Value>,
        body: Box<Region>,
    },
}

/// An instruction. A construct's results are the arguments of the `Break`s to its label.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Inst {
    pub kind: InstKind,
    pub results: Args,
    pub loc: Loc,
}

/// How the lanes leave a region.
#[derive(Clone, Debug, PartialEq)]
pub enum Exit {
    /// To the end of an enclosing construct.
    Break(Label, Vec<Value>),
    /// To the next round of an enclosing loop.
    Continue(Label, Vec<Value>),
    /// Out of the kernel.
    Return,
    /// The first active lane faults, with an entry of [`crate::Kernel::traps`].
    Trap(u32, Loc),
}

/// A list of instructions and the way out of it.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Region {
    pub insts: Vec<Inst>,
    pub exit: Exit,
}

/// The operands of an instruction, through shared or mutable references.
/// `$by` is `&` or `&mut`. An address comes before the data.
macro_rules! each_operand {
    ($kind:expr, $visit:ident, $($by:tt)+) => {{
        let access = match $($by)+ *$kind {
            InstKind::Load(access)
            | InstKind::Store(access, _)
            | InstKind::Atomic { access, .. }
            | InstKind::Probe { access: Some(access), .. } => Some(access),
            _ => None,
        };
        if let Some(access) = access {
            if let Some(base) = $($by)+ access.base {
                $visit(base);
            }
            if let Some((index, _)) = $($by)+ access.index {
                $visit(index);
            }
        }

        match $kind {
            InstKind::Pure { args, .. } | InstKind::Wave { args, .. } => {
                for arg in args {
                    $visit(arg);
                }
            }
            InstKind::Loop { init: values, .. } | InstKind::Matrix { args: values, .. } => {
                for value in values {
                    $visit(value);
                }
            }
            InstKind::If { cond: value, .. }
            | InstKind::Store(_, value)
            | InstKind::Mark(_, Some(value))
            | InstKind::Probe { value: Some(value), .. } => $visit(value),
            InstKind::Atomic { value, expected, .. } => {
                $visit(value);
                if let Some(expected) = expected {
                    $visit(expected);
                }
            }
            _ => {}
        }
    }};
}

impl InstKind {
    /// Visits the operands, not those of nested regions.
    pub fn each_operand(&self, mut visit: impl FnMut(Value)) {
        let mut visit = |value: &Value| visit(*value);
        each_operand!(self, visit, &)
    }

    /// Visits the operands in order to change them.
    pub fn each_operand_mut(&mut self, mut visit: impl FnMut(&mut Value)) {
        each_operand!(self, visit, &mut)
    }

    /// The nested regions, in the order in which they run.
    pub fn regions(&self) -> impl DoubleEndedIterator<Item = &Region> {
        let regions = match self {
            Self::If {
                then, otherwise, ..
            } => [Some(&**then), Some(&**otherwise)],
            Self::Block { body, .. } | Self::Loop { body, .. } => [Some(&**body), None],
            _ => [None, None],
        };
        regions.into_iter().flatten()
    }

    /// The nested regions, in order to change them.
    pub fn regions_mut(&mut self) -> impl Iterator<Item = &mut Region> {
        let regions = match self {
            Self::If {
                then, otherwise, ..
            } => [Some(&mut **then), Some(&mut **otherwise)],
            Self::Block { body, .. } | Self::Loop { body, .. } => [Some(&mut **body), None],
            _ => [None, None],
        };
        regions.into_iter().flatten()
    }

    /// The label of a construct.
    pub fn label(&self) -> Option<Label> {
        match self {
            Self::If { label, .. } | Self::Block { label, .. } | Self::Loop { label, .. } => {
                Some(*label)
            }
            _ => None,
        }
    }

    /// The access of a memory instruction.
    pub fn access(&self) -> Option<(&Access, AccessKind)> {
        match self {
            Self::Load(access) => Some((access, AccessKind::Read)),
            Self::Store(access, _) => Some((access, AccessKind::Write)),
            Self::Atomic { access, .. } => Some((access, AccessKind::Update)),
            _ => None,
        }
    }

    /// Whether the instruction can be dropped when its result is unused. A load cannot: it may
    /// fault. Nor is a matrix product, since those who ask expect a single result.
    pub fn is_removable(&self) -> bool {
        matches!(
            self,
            Self::Const(_) | Self::Pure { .. } | Self::Query(_) | Self::Wave { .. }
        )
    }
}

impl Exit {
    /// The values that the jump carries.
    pub fn args(&self) -> &[Value] {
        match self {
            Self::Break(_, args) | Self::Continue(_, args) => args,
            Self::Return | Self::Trap(..) => &[],
        }
    }

    /// The values that the jump carries, in order to change them.
    pub fn args_mut(&mut self) -> &mut [Value] {
        match self {
            Self::Break(_, args) | Self::Continue(_, args) => args,
            Self::Return | Self::Trap(..) => &mut [],
        }
    }

    /// The trap that this exit raises, if any.
    pub fn trap<'a>(&self, traps: &'a [Trap]) -> Option<&'a Trap> {
        if let Self::Trap(index, _) = self {
            traps.get(*index as usize)
        } else {
            None
        }
    }
}

impl Region {
    /// Visits every instruction in program order, a construct before its contents.
    pub fn each_inst<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        for inst in &self.insts {
            visit(inst);
            for region in inst.kind.regions() {
                region.each_inst(visit);
            }
        }
    }

    /// Visits the exit of this region and of every nested one.
    pub fn each_exit<'a>(&'a self, visit: &mut impl FnMut(&'a Exit)) {
        for inst in &self.insts {
            for region in inst.kind.regions() {
                region.each_exit(visit);
            }
        }
        visit(&self.exit);
    }
}
