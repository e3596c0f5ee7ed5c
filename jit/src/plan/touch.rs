//! What each step reads and writes. The passes over a plan know steps only through this.

use super::*;
use wavejit_ir::{AccessKind, Space};

/// One mention of a register, a slot or memory.
#[derive(Clone, Copy)]
pub enum Touch {
    Read(Reg),
    Write(Reg),
    /// Each lane reads its own part.
    ReadLanes(Slot),
    /// Any part may be read, so the slot must be in memory.
    ReadStored(Slot),
    WriteLanes(Slot),
    ReadMemory(Space),
    WriteMemory(Space),
    /// The step must happen, and in order with all other such steps.
    Effect,
}

impl Plan {
    /// The number of variables. The registers come first, and the slots follow.
    pub(super) fn variables(&self) -> usize {
        self.regs.len() + self.slots.len()
    }
}

impl Touch {
    /// The number of the register or the slot among a plan's variables, `regs` of which are
    /// registers.
    pub(super) fn variable(self, regs: usize) -> Option<usize> {
        match self {
            Self::Read(reg) | Self::Write(reg) => Some(reg.0 as usize),
            Self::ReadLanes(slot) | Self::ReadStored(slot) | Self::WriteLanes(slot) => {
                Some(regs + slot.0 as usize)
            }
            Self::ReadMemory(_) | Self::WriteMemory(_) | Self::Effect => None,
        }
    }

    pub fn slot(self) -> Option<Slot> {
        match self {
            Self::ReadLanes(slot) | Self::ReadStored(slot) | Self::WriteLanes(slot) => Some(slot),
            _ => None,
        }
    }

    pub(super) fn writes(self) -> bool {
        matches!(
            self,
            Self::Write(_) | Self::WriteLanes(_) | Self::WriteMemory(_)
        )
    }
}

impl Lanes {
    fn touches(&self, visit: &mut impl FnMut(Touch)) {
        if let Self::Slot(slot) = self {
            visit(Touch::ReadLanes(*slot));
        }
        for &reg in self.regs() {
            visit(Touch::Read(reg));
        }
    }
}

impl Pointer {
    /// `memory` says what following the pointer does to its space.
    fn touches(&self, memory: fn(Space) -> Touch, visit: &mut impl FnMut(Touch)) {
        if let Some(slot) = self.slot() {
            visit(Touch::ReadStored(slot));
        }
        for &reg in &self.runs {
            visit(Touch::Read(reg));
        }
        if let Some(space) = self.space() {
            visit(memory(space));
        }
    }
}

impl LaneAccess {
    fn touches(&self, memory: fn(Space) -> Touch, visit: &mut impl FnMut(Touch)) {
        if let Some(mask) = self.mask {
            visit(Touch::Read(mask));
        }
        if let Some(Prefetch::Ahead(distance)) = self.prefetch {
            visit(Touch::Read(distance));
        }
        if let Pattern::Indexed { indices, table, .. } = self.pattern {
            visit(Touch::ReadStored(indices));
            if let Some(table) = table {
                visit(Touch::Read(table));
            }
        }
        self.pointer.touches(memory, visit);
    }
}

impl LaneOp {
    /// Visits what the operation reads, and then what it writes.
    pub fn touches(&self, visit: &mut impl FnMut(Touch)) {
        for operand in self.operands() {
            operand.touches(visit);
        }
        match self {
            Self::Pure { dst, .. } | Self::Move { dst, .. } => visit(Touch::WriteLanes(*dst)),
            Self::Load { dst, from } => {
                from.touches(Touch::ReadMemory, visit);
                visit(Touch::WriteLanes(*dst));
            }
            Self::WideLoad { dsts, from } => {
                from.touches(Touch::ReadMemory, visit);
                for &dst in dsts {
                    visit(Touch::WriteLanes(dst));
                }
            }
            Self::Store { to, .. } | Self::WideStore { to, .. } => {
                to.touches(Touch::WriteMemory, visit);
            }
            Self::Ballot { dst, src } => {
                visit(Touch::ReadLanes(*src));
                visit(Touch::Write(*dst));
            }
            Self::Reduce { dst, .. } => visit(Touch::Write(*dst)),
        }
    }
}

impl Step {
    /// Visits what the step reads, and then what it writes. A stretch does so for each of its
    /// operations in turn.
    pub fn touches(&self, visit: &mut impl FnMut(Touch)) {
        use Touch::*;
        let mut all = |touches: &[Touch]| {
            for &touch in touches {
                visit(touch);
            }
        };
        match *self {
            Self::Pure { dst, args, .. } => {
                all(&[Read(args[0]), Read(args[1]), Read(args[2]), Write(dst)]);
            }
            Self::Move { dst, src } => all(&[Read(src), Write(dst)]),
            Self::Extract { dst, slot, lane } => all(&[ReadStored(slot), Read(lane), Write(dst)]),
            Self::Insert { slot, lane, src } => {
                all(&[ReadStored(slot), Read(lane), Read(src), WriteLanes(slot)]);
            }
            Self::Address { dst, slot } => all(&[ReadStored(slot), Write(dst)]),
            Self::Shuffle { dst, src, sources } => {
                all(&[ReadStored(src), ReadStored(sources), WriteLanes(dst)]);
            }
            Self::Permute { dst, src, .. } => all(&[ReadStored(src), WriteLanes(dst)]),
            Self::Matrix(ref matrix) => matrix.touches(visit),
            Self::Declare(slot) => visit(WriteLanes(slot)),
            Self::Fence => visit(Effect),
            Self::Load { dst, ref from, .. } => {
                from.touches(ReadMemory, visit);
                visit(Write(dst));
            }
            Self::Store { ref to, src, .. } => {
                all(&[Read(src), Effect]);
                to.touches(WriteMemory, visit);
            }
            Self::Atomic {
                dst,
                ref at,
                atomic,
                ..
            } => {
                match atomic {
                    Atomic::Load => {}
                    Atomic::Store(value) => visit(Read(value)),
                    Atomic::Update {
                        value, expected, ..
                    } => all(&[Read(value), Read(expected.unwrap_or(value))]),
                }
                // Even a load orders the accesses around it, so it counts as a write.
                at.touches(WriteMemory, visit);
                visit(Effect);
                visit(Write(dst));
            }
            Self::Call(ref call) => call.touches(visit),
            Self::Lane(_) | Self::Stretch(_) => {
                for op in self.lane_ops() {
                    op.touches(visit);
                }
            }
        }
    }
}

impl Call {
    fn touches(&self, visit: &mut impl FnMut(Touch)) {
        if let Some(unless) = self.unless {
            visit(Touch::Read(unless));
        }
        visit(Touch::Read(self.mask));
        for redirect in &self.redirects {
            visit(Touch::Read(redirect.fast));
        }
        for operand in &self.operands {
            operand.touches(visit);
        }

        if let Service::Matrix(matrix) = &self.service {
            matrix.touches(visit);
        }
        if let Service::Probe {
            space: Some(space), ..
        } = self.service
        {
            visit(Touch::ReadMemory(space));
        }
        if let Service::Access(access) = &self.service {
            match access.kind {
                AccessKind::Read => visit(Touch::ReadMemory(access.space())),
                _ => visit(Touch::WriteMemory(access.space())),
            }
        }
        visit(Touch::Effect);

        for output in self.output.into_iter().chain(self.second_output) {
            visit(Touch::WriteLanes(output));
        }
        for redirect in &self.redirects {
            visit(Touch::Write(redirect.dst));
        }
    }
}

/// One use of a pointer, in the same terms whichever step makes it.
pub(super) struct MemoryUse<'a> {
    pub pointer: &'a Pointer,
    /// The bytes that each lane touches.
    pub size: u32,
    pub writes: bool,
    /// How the lanes follow the pointer. A scalar step has none.
    pub lanes: Option<&'a LaneAccess>,
}

impl Step {
    /// Every pointer that the step follows. The verifier demands a check for each.
    pub(super) fn accesses(&self) -> Vec<MemoryUse<'_>> {
        let (pointer, cell, writes) = match self {
            Self::Load { from, cell, .. } => (from, cell, false),
            Self::Store { to, cell, .. } => (to, cell, true),
            Self::Atomic {
                at, cell, atomic, ..
            } => (at, cell, !matches!(atomic, Atomic::Load)),
            Self::Lane(_) | Self::Stretch(_) => {
                return self.lane_ops().iter().filter_map(LaneOp::memory).collect();
            }
            Self::Pure { .. }
            | Self::Move { .. }
            | Self::Fence
            | Self::Extract { .. }
            | Self::Insert { .. }
            | Self::Address { .. }
            | Self::Shuffle { .. }
            | Self::Permute { .. }
            | Self::Matrix(_)
            | Self::Declare(_)
            | Self::Call(_) => return Vec::new(),
        };
        vec![MemoryUse {
            pointer,
            size: cell.size(),
            writes,
            lanes: None,
        }]
    }
}

impl LaneOp {
    /// Whether two accesses are known to meet, if at all, only within a lane.
    pub(super) fn keeps_lanes_apart(&self, other: &Self, lanes: u32) -> bool {
        let (Some(a), Some(b)) = (self.memory(), other.memory()) else {
            return false;
        };
        if a.pointer.is_private() && b.pointer.is_private() {
            return true;
        }

        let pattern = |access: &MemoryUse| access.lanes.map(|lanes| lanes.pattern);
        let Some(Pattern::Strided(stride @ 1..)) = pattern(&a) else {
            return false;
        };
        // Different runs may lie anywhere.
        let share_pointer = a.pointer.runs.len() == 1 && a.pointer.runs == b.pointer.runs;
        if !share_pointer || pattern(&a) != pattern(&b) {
            return false;
        }

        // The bytes of lane `i` in `a` meet those of lane `i + k` in `b` iff
        // `-b.size < distance + k * stride < a.size`.
        let distance = i64::from(b.pointer.offset) - i64::from(a.pointer.offset);
        let (stride, last_lane) = (i64::from(stride), i64::from(lanes) - 1);
        let least = (-i64::from(b.size) - distance).div_euclid(stride) + 1;
        let greatest = (i64::from(a.size) - distance - 1).div_euclid(stride);
        (least.max(-last_lane)..=greatest.min(last_lane)).all(|k| k == 0)
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        let access = self.access()?;
        let cells = match self {
            Self::WideLoad { dsts, .. } => dsts.len(),
            Self::WideStore { srcs, .. } => srcs.len(),
            _ => 1,
        };
        Some(MemoryUse {
            pointer: &access.pointer,
            size: cells as u32 * access.cell.size(),
            writes: matches!(self, Self::Store { .. } | Self::WideStore { .. }),
            lanes: Some(access),
        })
    }
}
