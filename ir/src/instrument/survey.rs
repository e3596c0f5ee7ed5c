//! Works out, from the whole kernel, what the checker must know of each access.

use super::Touch;
use super::reductions::Reductions;
use super::roles::Roles;
use crate::*;

/// What the probe of an access needs to know of the rest of the kernel.
pub struct Survey {
    pub roles: Roles,
    reductions: Reductions,
    is_used: Vec<bool>,
    constants: Vec<Option<u64>>,
    /// The memories that have accesses of less than a dword.
    with_narrow_accesses: Vec<Space>,
}

impl Survey {
    pub fn of(kernel: &Kernel) -> Self {
        let values = kernel.types.len();
        let mut survey = Self {
            roles: Roles::default(),
            reductions: Reductions::default(),
            is_used: vec![false; values],
            constants: vec![None; values],
            with_narrow_accesses: Vec::new(),
        };

        kernel.body.each_exit(&mut |exit| {
            for arg in exit.args() {
                survey.is_used[arg.index()] = true;
            }
        });
        kernel.body.each_inst(&mut |inst| survey.record(inst));
        survey.roles = Roles::of(kernel, &survey.is_used);
        survey.reductions = Reductions::of(kernel, &survey.constants);
        survey
    }

    /// Takes note of one instruction. Those that define its operands have been recorded.
    fn record(&mut self, inst: &Inst) {
        inst.kind
            .each_operand(|operand| self.is_used[operand.index()] = true);
        if let Some(result) = inst.results.first() {
            self.constants[result.index()] = self.fold(&inst.kind);
        }
        if let Some((access, _)) = inst.kind.access()
            && access.cell.size() < 4
            && !self.is_launch_constant(access)
            && !self.with_narrow_accesses.contains(&access.space)
        {
            self.with_narrow_accesses.push(access.space);
        }
    }

    /// The instruction's result, if it is a constant.
    fn fold(&self, kind: &InstKind) -> Option<u64> {
        match kind {
            InstKind::Const(bits) => Some(*bits),
            InstKind::Pure { op, ty, args } => {
                let operand = |position: usize| match args.get(position) {
                    Some(arg) => self.constants[arg.index()],
                    None => Some(0),
                };
                Some(op.eval(*ty, [operand(0)?, operand(1)?, operand(2)?]))
            }
            _ => None,
        }
    }

    fn constant_address(&self, access: &Access) -> Option<u64> {
        let constant = |value: Value| self.constants[value.index()];
        let base_varies = access.base.is_some_and(|base| constant(base).is_none());
        let index_varies = access
            .index
            .is_some_and(|(index, _)| constant(index).is_none());
        if base_varies || index_varies {
            return None;
        }
        Some(access.address(|part| constant(part).unwrap_or(0)))
    }

    /// Whether an access aims at the launch's own bytes, which are written and cannot change.
    pub fn is_launch_constant(&self, access: &Access) -> bool {
        match access.space {
            Space::Kernarg => true,
            Space::Global => self
                .constant_address(access)
                .is_some_and(|at| address::LAUNCH_WINDOWS.contains(&at)),
            Space::Array(_) => false,
        }
    }

    /// Whether the kernel can acquire. That takes an atomic read, and acquire order on such a read
    /// or on a fence.
    pub fn acquires(&self, kernel: &Kernel) -> bool {
        let mut has_atomic_read = false;
        let mut has_acquire_order = false;
        kernel.body.each_inst(&mut |inst| {
            if let InstKind::Fence(sync) = inst.kind {
                has_acquire_order |= sync.order.acquires();
            } else if let Some((access, _)) = inst.kind.access()
                && self.roles.listens(inst, &self.is_used)
            {
                has_atomic_read = true;
                has_acquire_order |= access.sync.is_none_or(|sync| sync.order.acquires());
            }
        });
        has_atomic_read && has_acquire_order
    }

    /// Describes the access of `inst` for the checker, as if it were all of its instruction.
    pub fn touch(&self, kernel: &Kernel, inst: &Inst, access: &Access, kind: AccessKind) -> Touch {
        let update = match inst.kind {
            InstKind::Atomic { op, .. } => Some(op),
            _ => None,
        };
        let needs_old = match update {
            Some(AtomicOp::Swap) => self.is_used[inst.results[0].index()],
            _ => kind != AccessKind::Write,
        };

        let listens = self.roles.listens(inst, &self.is_used);
        let memory = Shared::of(kernel, access.space);
        let role = memory.map(|memory| self.roles.role(inst, access, memory, listens));

        let can_leave_bytes = matches!(
            update,
            Some(AtomicOp::CompareSwap | AtomicOp::Apply(Op::And | Op::Or | Op::Xor))
        );
        let has_neighbours = self.with_narrow_accesses.contains(&access.space);
        let stores_reduction = kernel.whole_waves
            && memory == Some(Shared::Group)
            && matches!(inst.kind, InstKind::Store(_, value) if self.reductions.contains(value));

        Touch {
            is_masked: can_leave_bytes
                && access.padded
                && access.cell.size() == 4
                && has_neighbours,
            space: access.space,
            cell: access.cell,
            kind,
            sync: access.sync,
            needs_old,
            listens,
            role: role.unwrap_or_default(),
            update,
            may_be_widened: access.padded,
            stores_reduction,
            is_first_part: true,
            is_last_part: true,
        }
    }
}
