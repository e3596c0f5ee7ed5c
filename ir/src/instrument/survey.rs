//! Works out, from the whole kernel, what the checker must know of each access.

use super::Touch;
use crate::*;
use std::collections::HashMap;

fn is_private(kernel: &Kernel, access: &Access) -> bool {
    matches!(access.space, Space::Array(array) if kernel.array(array).sharing == Sharing::Private)
}

/// See [`Survey::is_spilled`].
fn spilled(kernel: &Kernel) -> Vec<bool> {
    let mut copy_of = vec![None; kernel.types.len()];
    let mut spilled = vec![false; kernel.types.len()];

    kernel.body.each_inst(&mut |inst| match &inst.kind {
        // Lifted code writes a register in the first arm of a select or of an `if`.
        InstKind::Pure {
            op: Op::Select,
            args,
            ..
        } => {
            copy_of[inst.results[0].index()] = Some(args[1]);
        }
        InstKind::If { label, then, .. } => {
            if let Exit::Break(target, args) = &then.exit
                && target == label
            {
                for (result, &arg) in inst.results.iter().zip(args) {
                    copy_of[result.index()] = Some(arg);
                }
            }
        }
        InstKind::Store(access, stored)
            if kernel.signature.amd_abi && is_private(kernel, access) =>
        {
            let mut next = Some(*stored);
            while let Some(value) = next
                && !spilled[value.index()]
            {
                spilled[value.index()] = true;
                next = copy_of[value.index()];
            }
        }
        _ => {}
    });
    spilled
}

/// One of the loads that a machine instruction was lifted to.
struct LoadPart {
    result: Value,
    /// The constant part of its address.
    offset: i64,
}

/// What the probe of an access needs to know of the rest of the kernel.
pub struct Survey {
    is_machine_code: bool,
    is_used: Vec<bool>,
    constants: Vec<Option<u64>>,
    /// The values that machine code stores in private memory, and those that they are plain copies
    /// of.
    is_spilled: Vec<bool>,
    /// The masks that machine code has forced to all lanes, and what it loads under them. Compilers
    /// do that to reload a register in whose lanes they keep scalars, even before they have first
    /// saved it.
    is_whole_wave: Vec<bool>,
    /// The sum of the constants that were added to make each value.
    added: Vec<i64>,
    /// The loads that each machine instruction was lifted to, in order.
    loads: HashMap<(Loc, Space), Vec<LoadPart>>,
}

impl Survey {
    pub fn of(kernel: &Kernel) -> Self {
        let values = kernel.types.len();
        let mut survey = Self {
            is_machine_code: kernel.signature.amd_abi,
            is_used: vec![false; values],
            constants: vec![None; values],
            is_spilled: spilled(kernel),
            is_whole_wave: vec![false; values],
            added: vec![0; values],
            loads: HashMap::new(),
        };

        kernel.body.each_exit(&mut |exit| {
            for arg in exit.args() {
                survey.is_used[arg.index()] = true;
            }
        });
        kernel
            .body
            .each_inst(&mut |inst| survey.record(kernel, inst));
        survey
    }

    /// Takes note of one instruction. Those that define its operands have been recorded.
    fn record(&mut self, kernel: &Kernel, inst: &Inst) {
        inst.kind
            .each_operand(|operand| self.is_used[operand.index()] = true);
        let Some(&result) = inst.results.first() else {
            return;
        };
        self.constants[result.index()] = self.fold(&inst.kind);

        match &inst.kind {
            InstKind::Const(bits) => self.added[result.index()] = *bits as i64,
            InstKind::Pure {
                op: Op::Add, args, ..
            } => {
                let left = self.added[args[0].index()];
                let right = self.added[args[1].index()];
                self.added[result.index()] = left.wrapping_add(right);
            }
            InstKind::Load(access) if kernel.place(inst.loc).offset.is_some() => {
                let offset = access.address(|value| self.added[value.index()] as u64) as i64;
                let parts = self.loads.entry((inst.loc, access.space)).or_default();
                parts.push(LoadPart { result, offset });
            }
            InstKind::Wave {
                op: WaveOp::InverseBallot,
                args,
                ..
            } => {
                if let Some(mask) = self.constants[args[0].index()] {
                    self.is_whole_wave[result.index()] =
                        Some(mask.count_ones()) == kernel.signature.wave_size;
                }
            }
            InstKind::If { cond, then, .. } if self.is_whole_wave[cond.index()] => {
                for inner in then.insts.iter().flat_map(|inst| &inst.results) {
                    self.is_whole_wave[inner.index()] = true;
                }
            }
            _ => {}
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

                // Machine code turns all lanes on by an `or` of its mask with all ones.
                let all_ones = Some(ty.mask());
                if *op == Op::Or && (operand(0) == all_ones || operand(1) == all_ones) {
                    return all_ones;
                }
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
        // The windows of the argument block, the packet and the queue are adjacent.
        let launch_windows = address::KERNARG..address::QUEUE + (1 << address::WINDOW_BITS);
        match access.space {
            Space::Kernarg => true,
            Space::Global => self
                .constant_address(access)
                .is_some_and(|at| launch_windows.contains(&at)),
            Space::Array(_) => false,
        }
    }

    /// How `inst` synchronises, if it is an atomic read that can learn of a release.
    fn listening_sync(&self, inst: &Inst) -> Option<Sync> {
        let (access, _) = inst.kind.access()?;
        let result = inst.results.first()?;

        // Machine code does not say which atomics acquire, but a program cannot rely on one whose
        // result it ignores.
        if self.is_machine_code && !self.is_used[result.index()] {
            return None;
        }
        access.sync
    }

    /// Whether the kernel can acquire. That takes an atomic read, and acquire order on such a read
    /// or on a fence.
    pub fn acquires(&self, kernel: &Kernel) -> bool {
        let mut has_atomic_read = false;
        let mut has_acquire_order = false;
        kernel.body.each_inst(&mut |inst| {
            if let InstKind::Fence(sync) = inst.kind {
                has_acquire_order |= sync.order.acquires();
            } else if let Some(sync) = self.listening_sync(inst) {
                has_atomic_read = true;
                has_acquire_order |= sync.order.acquires();
            }
        });
        has_atomic_read && has_acquire_order
    }

    /// Describes the access of `inst` for the checker.
    pub fn touch(&self, kernel: &Kernel, inst: &Inst, access: &Access, kind: AccessKind) -> Touch {
        let needs_old = match inst.kind {
            InstKind::Atomic {
                op: AtomicOp::Swap, ..
            } => self.is_used[inst.results[0].index()],
            // Unoptimised code copies undefined values from one spill slot to another.
            InstKind::Load(_) if is_private(kernel, access) => {
                let value = inst.results[0].index();
                // The lifter probes the stack by reading a byte that nothing uses.
                let is_probe =
                    self.is_machine_code && access.cell == Cell::U8 && !self.is_used[value];
                !self.is_spilled[value] && !self.is_whole_wave[value] && !is_probe
            }
            _ => kind != AccessKind::Write,
        };

        Touch {
            space: access.space,
            cell: access.cell,
            kind,
            sync: access.sync,
            needs_old,
            listens: self.listening_sync(inst).is_some(),
            parts: self.other_parts(inst, access).unwrap_or_default(),
        }
    }

    /// See [`Touch::parts`]. Gives nothing unless `inst` is part of a machine load.
    fn other_parts(&self, inst: &Inst, access: &Access) -> Option<[Vec<i64>; 2]> {
        let parts = self.loads.get(&(inst.loc, access.space))?;
        let result = *inst.results.first()?;
        let own = parts.iter().position(|part| part.result == result)?;

        // The parts are near one another, and a 32-bit index wraps.
        let distance =
            |part: &LoadPart| i64::from(part.offset.wrapping_sub(parts[own].offset) as i32);
        let earlier = parts[..own].iter().map(distance).collect();
        let later = parts[own + 1..].iter().map(distance).collect();
        Some([earlier, later])
    }
}
