//! The steps of a plan, and what each reads and writes.

use super::{Reg, Slot};
use smallvec::SmallVec;
use wavejit_ir::{AccessKind, AtomicOp, Cell, Loc, Op, Space, Type};
use wavejit_memory::Location;

/// One scalar for the whole wave, or one per run.
pub type Runs = SmallVec<[Reg; 4]>;

/// A value in every lane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    Slot(Slot),
    /// Each scalar is the value in the first lane that it stands for; the rest follow at this stride.
    Runs(Runs, u64),
    /// A boolean from the bits of a mask.
    Bits(Reg),
}

impl Lanes {
    pub fn splat(reg: Reg) -> Self {
        Self::Runs(Runs::from_slice(&[reg]), 0)
    }

    pub fn regs(&self) -> &[Reg] {
        match self {
            Self::Slot(_) => &[],
            Self::Runs(runs, _) => runs,
            Self::Bits(mask) => std::slice::from_ref(mask),
        }
    }
}

/// A host address that has been checked.
#[derive(Clone, Debug)]
pub struct Pointer {
    pub runs: Runs,
    pub offset: i32,
    /// The device memory that it may point into.
    pub space: Option<Space>,
    /// The slot that it may point into instead.
    pub via: Option<Slot>,
}

/// Which element after a pointer each lane reads.
#[derive(Clone, Copy, Debug)]
pub enum Pattern {
    /// The one this many bytes after that of the lane before, which it does not overlap.
    Strided(u32),
    /// The first.
    Broadcast,
    /// The one at the lane's `u32` index times `scale` bytes. The indices are at the address `table`, which is that
    /// of the slot unless a service has turned it elsewhere.
    Indexed {
        indices: Slot,
        table: Reg,
        scale: u32,
    },
}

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
        cell: Cell,
        from: Pointer,
        pattern: Pattern,
    },
    /// A strided store. With a mask, the other lanes' elements are read and written back.
    Store {
        cell: Cell,
        to: Pointer,
        stride: u32,
        src: Lanes,
        mask: Option<Reg>,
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

/// Work that generated code hands to the service.
#[derive(Clone, Copy, Debug)]
pub enum Service {
    /// Asks whether to go on, and refuels.
    Poll,
    Access(Transfer),
    /// Computes a function from the math library.
    Library(Op, Type),
    Trap(u32),
    /// The mask holds the lanes that are missing at a barrier.
    MaskedAtBarrier,
    /// The low half of the operand is the `Loc` of the barrier that earlier waves wait at.
    DifferentBarrier,
    /// Tells the observer. With an address (its space, index type and scale) the operands start with a base and an
    /// index. The probe's value comes last.
    Probe {
        site: u32,
        address: Option<(Space, Type, u32)>,
    },
}

/// An access to be made lane by lane. The call's operands are its base, its index, and then its values.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub location: Location,
    pub kind: AccessKind,
    pub op: Option<AtomicOp>,
    pub index_type: Type,
    pub scale: u32,
    pub result: Landing,
}

impl Transfer {
    /// The address, from one lane's operands.
    pub fn address(&self, [base, index, ..]: [u64; 4]) -> u64 {
        base.wrapping_add((self.index_type.int_value(index) as u64).wrapping_mul(self.scale.into()))
    }
}

/// How a service leaves what it read in its output slot, so that the fast path's code can go on from there.
#[derive(Clone, Copy, Debug)]
pub enum Landing {
    /// One cell per lane, this many bytes apart.
    Strided(u32),
    /// Cells side by side, with each value in the first of the this many lanes that share it.
    Shared(u32),
    /// Cells side by side, and after 8 bytes per lane the indices that find them at this scale.
    Indexed(u32),
    /// One value per lane, as in any slot.
    Values,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// The call is skipped when this holds.
    pub unless: Option<Reg>,
    pub service: Service,
    pub loc: Loc,
    pub mask: Reg,
    pub operands: Vec<Lanes>,
    pub output: Option<Slot>,
    /// Pointers that the step defines: each is the second register if the call is skipped, and otherwise the
    /// address of this byte of the output.
    pub redirects: Vec<(Reg, Reg, u32)>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Pure {
        dst: Reg,
        op: Op,
        ty: Type,
        args: [Reg; 3],
    },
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
    Atomic {
        dst: Reg,
        cell: Cell,
        address: Reg,
        atomic: Atomic,
    },
    Fence,
    Extract {
        dst: Reg,
        slot: Slot,
        lane: Reg,
    },
    Insert {
        slot: Slot,
        lane: Reg,
        src: Reg,
    },
    Address {
        dst: Reg,
        slot: Slot,
    },
    /// Each 32-bit lane of `dst` gets the lane of `src` that `sources` names.
    Permute {
        dst: Slot,
        src: Slot,
        sources: Box<[u8]>,
    },
    /// Starts the life of a slot that is then written a few lanes at a time.
    Declare(Slot),
    /// If the service stops the workgroup, the function returns.
    Call(Box<Call>),
    Lane(LaneOp),
    /// Lane operations that one strip of lanes can run from first to last before the next strip starts.
    Stretch(Vec<LaneOp>),
}

/// One mention of a register, a slot or memory.
#[derive(Clone, Copy)]
pub enum Touch {
    Read(Reg),
    Write(Reg),
    /// Each lane reads its own part.
    ReadLanes(Slot),
    /// Any part may be read, from memory.
    ReadStored(Slot),
    WriteLanes(Slot),
    ReadMemory(Space),
    WriteMemory(Space),
    /// It must happen, in order with all other such steps and all accesses.
    Effect,
}

impl Lanes {
    fn touches(&self, visit: &mut impl FnMut(Touch)) {
        if let Self::Slot(slot) = self {
            visit(Touch::ReadLanes(*slot));
        }
        self.regs().iter().for_each(|&reg| visit(Touch::Read(reg)));
    }
}

impl Pointer {
    fn touches(&self, access: fn(Space) -> Touch, visit: &mut impl FnMut(Touch)) {
        let parts = self
            .via
            .map(Touch::ReadStored)
            .into_iter()
            .chain(self.space.map(access));
        parts
            .chain(self.runs.iter().copied().map(Touch::Read))
            .for_each(visit);
    }
}

impl LaneOp {
    pub fn operands(&self) -> &[Lanes] {
        match self {
            Self::Pure { args, .. } => args,
            Self::Move { src, .. } | Self::Store { src, .. } | Self::Reduce { src, .. } => {
                std::slice::from_ref(src)
            }
            Self::Load { .. } | Self::Ballot { .. } => &[],
        }
    }

    pub fn pointer(&self) -> Option<&Pointer> {
        match self {
            Self::Load { from: pointer, .. } | Self::Store { to: pointer, .. } => Some(pointer),
            _ => None,
        }
    }

    /// Visits what the operation reads, and then what it writes.
    pub fn touches(&self, visit: &mut impl FnMut(Touch)) {
        match self {
            Self::Pure { dst, args, .. } => {
                args.iter().for_each(|arg| arg.touches(visit));
                visit(Touch::WriteLanes(*dst));
            }
            Self::Move { dst, src } => {
                src.touches(visit);
                visit(Touch::WriteLanes(*dst));
            }
            Self::Load {
                dst, from, pattern, ..
            } => {
                from.touches(Touch::ReadMemory, visit);
                if let Pattern::Indexed { indices, table, .. } = *pattern {
                    [Touch::ReadStored(indices), Touch::Read(table)]
                        .into_iter()
                        .for_each(&mut *visit);
                }
                visit(Touch::WriteLanes(*dst));
            }
            Self::Store { to, src, mask, .. } => {
                src.touches(visit);
                mask.iter().for_each(|&mask| visit(Touch::Read(mask)));
                to.touches(Touch::WriteMemory, visit);
            }
            Self::Ballot { dst, src } => [Touch::ReadLanes(*src), Touch::Write(*dst)]
                .into_iter()
                .for_each(visit),
            Self::Reduce { dst, src, .. } => {
                src.touches(visit);
                visit(Touch::Write(*dst));
            }
        }
    }
}

impl Step {
    /// Visits what the step reads, and then what it writes.
    pub fn touches(&self, visit: &mut impl FnMut(Touch)) {
        use Touch::*;
        let mut all = |touches: &[Touch]| touches.iter().copied().for_each(&mut *visit);
        match self {
            Self::Pure { dst, args, .. } => {
                all(&[Read(args[0]), Read(args[1]), Read(args[2]), Write(*dst)])
            }
            Self::Move { dst, src } => all(&[Read(*src), Write(*dst)]),
            Self::Extract { dst, slot, lane } => {
                all(&[ReadStored(*slot), Read(*lane), Write(*dst)])
            }
            Self::Insert { slot, lane, src } => all(&[
                ReadStored(*slot),
                Read(*lane),
                Read(*src),
                WriteLanes(*slot),
            ]),
            Self::Address { dst, slot } => all(&[ReadStored(*slot), Write(*dst)]),
            Self::Permute { dst, src, .. } => all(&[ReadStored(*src), WriteLanes(*dst)]),
            Self::Declare(slot) => all(&[WriteLanes(*slot)]),
            Self::Fence => all(&[Effect]),
            Self::Load { dst, from, .. } => {
                from.touches(ReadMemory, visit);
                visit(Write(*dst));
            }
            Self::Store { to, src, .. } => {
                all(&[Read(*src), Effect]);
                to.touches(WriteMemory, visit);
            }
            Self::Atomic {
                dst,
                address,
                atomic,
                ..
            } => {
                match *atomic {
                    Atomic::Load => {}
                    Atomic::Store(value) => all(&[Read(value)]),
                    Atomic::Update {
                        value, expected, ..
                    } => all(&[Read(value), Read(expected.unwrap_or(value))]),
                }
                all(&[
                    Read(*address),
                    WriteMemory(Space::Global),
                    Effect,
                    Write(*dst),
                ]);
            }
            Self::Call(call) => call.touches(visit),
            Self::Lane(op) => op.touches(visit),
            Self::Stretch(ops) => ops.iter().for_each(|op| op.touches(visit)),
        }
    }
}

impl Call {
    fn touches(&self, visit: &mut impl FnMut(Touch)) {
        let regs = self
            .unless
            .into_iter()
            .chain([self.mask])
            .chain(self.redirects.iter().map(|redirect| redirect.1));
        regs.for_each(|reg| visit(Touch::Read(reg)));
        self.operands
            .iter()
            .for_each(|operand| operand.touches(visit));
        if let Service::Access(Transfer { location, kind, .. }) = self.service {
            visit(if kind == AccessKind::Read {
                Touch::ReadMemory
            } else {
                Touch::WriteMemory
            }(location.space));
        }
        visit(Touch::Effect);
        self.output
            .into_iter()
            .for_each(|output| visit(Touch::WriteLanes(output)));
        self.redirects
            .iter()
            .for_each(|redirect| visit(Touch::Write(redirect.0)));
    }
}
