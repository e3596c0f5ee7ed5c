//! Works out, from the whole kernel, what the checker must know of each access.

use super::Touch;
use crate::*;
use std::collections::HashMap;

fn is_private(kernel: &Kernel, access: &Access) -> bool {
    matches!(access.space, Space::Array(array) if kernel.array(array).sharing == Sharing::Private)
}

/// See [`Survey::is_spilled`]. Lifted code writes a register in the first arm of a select or of an `if`.
fn spilled(kernel: &Kernel) -> Vec<bool> {
    let (mut copy_of, mut spilled) = (
        vec![None; kernel.types.len()],
        vec![false; kernel.types.len()],
    );
    kernel.body.each_inst(&mut |inst| match &inst.kind {
        InstKind::Pure { op: Op::Select, args, .. } => copy_of[inst.results[0].index()] = Some(args[1]),
        InstKind::If { label, then, .. } if matches!(then.exit, Exit::Break(to, _) if to == *label) => {
            inst.results
                .iter()
                .zip(then.exit.args())
                .for_each(|(result, &arg)| copy_of[result.index()] = Some(arg));
        }
        InstKind::Store(access, value) if kernel.whole_waves && is_private(kernel, access) => {
            let mut next = Some(*value);
            while let Some(value) = next.filter(|value| !std::mem::replace(&mut spilled[value.index()], true))
            {
                next = copy_of[value.index()];
            }
        }
        _ => {}
    });
    spilled
}

/// What the probe of an access needs to know of the rest of the kernel.
pub struct Survey {
    is_machine_code: bool,
    is_used: Vec<bool>,
    constants: Vec<Option<u64>>,
    /// The values that machine code stores in private memory, and those that they are plain copies of.
    is_spilled: Vec<bool>,
    /// The masks that machine code has forced to all lanes, and what it loads under them. Compilers do that to reload
    /// a register in whose lanes they keep scalars, even before they have first saved it.
    is_whole_wave: Vec<bool>,
    /// The sum of the constants that were added to make each value.
    added: Vec<i64>,
    /// The result and the constant offset of each load that a machine instruction was lifted to.
    loads: HashMap<(Loc, Space), Vec<(Value, i64)>>,
}

impl Survey {
    pub fn of(kernel: &Kernel) -> Self {
        let values = kernel.types.len();
        let (is_used, added) = (vec![false; values], vec![0; values]);
        let mut this = Self {
            is_machine_code: kernel.whole_waves,
            is_used,
            constants: vec![None; values],
            is_spilled: spilled(kernel),
            is_whole_wave: vec![false; values],
            added,
            loads: HashMap::new(),
        };
        kernel.body.each_exit(&mut |exit| {
            exit.args()
                .iter()
                .for_each(|arg| this.is_used[arg.index()] = true)
        });
        kernel.body.each_inst(&mut |inst| {
            inst.kind
                .each_operand(|operand| this.is_used[operand.index()] = true);
            let Some(&result) = inst.results.first() else {
                return;
            };
            this.constants[result.index()] = this.fold(&inst.kind);
            match &inst.kind {
                InstKind::Const(bits) => this.added[result.index()] = *bits as i64,
                InstKind::Pure {
                    op: Op::Add, args, ..
                } => {
                    this.added[result.index()] =
                        this.added[args[0].index()].wrapping_add(this.added[args[1].index()]);
                }
                InstKind::Load(access) if kernel.place(inst.loc).offset.is_some() => {
                    let part = (result, this.offset(access));
                    this.loads
                        .entry((inst.loc, access.space))
                        .or_default()
                        .push(part);
                }
                InstKind::Wave {
                    op: WaveOp::InverseBallot,
                    args,
                    ..
                } => {
                    let lanes = this.constants[args[0].index()].map(u64::count_ones);
                    this.is_whole_wave[result.index()] =
                        lanes.is_some() && lanes == kernel.signature.wave_size;
                }
                InstKind::If { cond, then, .. } if this.is_whole_wave[cond.index()] => {
                    let results = then.insts.iter().flat_map(|inst| &inst.results);
                    results.for_each(|result| this.is_whole_wave[result.index()] = true);
                }
                _ => {}
            }
        });
        this
    }

    fn fold(&self, kind: &InstKind) -> Option<u64> {
        match kind {
            InstKind::Const(bits) => Some(*bits),
            InstKind::Pure { op, ty, args } => {
                let [a, b, c] = [0, 1, 2].map(|n| {
                    args.get(n)
                        .map_or(Some(0), |arg| self.constants[arg.index()])
                });
                if *op == Op::Or && [a, b].contains(&Some(ty.mask())) {
                    return Some(ty.mask());
                }
                Some(op.eval(*ty, [a?, b?, c?]))
            }
            _ => None,
        }
    }

    fn fixed_address(&self, access: &Access) -> Option<u64> {
        let mut parts = access
            .base
            .into_iter()
            .chain(access.index.map(|index| index.0));
        let constant = |value: Value| self.constants[value.index()];
        parts
            .all(|part| constant(part).is_some())
            .then(|| access.address(|part| constant(part).unwrap_or(0)))
    }

    /// Whether an access aims at the launch's own bytes, which are written and cannot change.
    pub fn is_launch_constant(&self, access: &Access) -> bool {
        let is_constant = |at: u64| {
            (address::KERNARG..address::QUEUE + (1 << address::WINDOW_BITS)).contains(&at)
        };
        access.space == Space::Kernarg
            || access.space == Space::Global && self.fixed_address(access).is_some_and(is_constant)
    }

    fn offset(&self, access: &Access) -> i64 {
        access.address(|value| self.added[value.index()] as u64) as i64
    }

    /// Machine code does not say which atomics acquire, but a program cannot rely on one whose result it ignores.
    fn listens(&self, inst: &Inst) -> bool {
        inst.kind
            .access()
            .is_some_and(|(access, _)| access.sync.is_some())
            && inst
                .results
                .first()
                .is_some_and(|result| !self.is_machine_code || self.is_used[result.index()])
    }

    pub fn acquires(&self, kernel: &Kernel) -> bool {
        let (mut listens, mut acquires) = (false, false);
        kernel.body.each_inst(&mut |inst| {
            listens |= self.listens(inst);
            let sync = match inst.kind {
                InstKind::Fence(sync) => Some(sync),
                _ => inst
                    .kind
                    .access()
                    .filter(|_| self.listens(inst))
                    .and_then(|(access, _)| access.sync),
            };
            acquires |= sync.is_some_and(|sync| sync.order.acquires());
        });
        listens && acquires
    }

    pub fn touch(&self, kernel: &Kernel, inst: &Inst, access: &Access, kind: AccessKind) -> Touch {
        let all = self
            .loads
            .get(&(inst.loc, access.space))
            .map_or(&[][..], Vec::as_slice);
        let parts = all
            .iter()
            .position(|part| inst.results.first() == Some(&part.0))
            .map(|own| {
                // The parts are near one another, and a 32-bit index wraps.
                let distance =
                    |part: &(Value, i64)| i64::from(part.1.wrapping_sub(all[own].1) as i32);
                [&all[..own], &all[own + 1..]].map(|parts| parts.iter().map(distance).collect())
            });
        let needs_old = match inst.kind {
            InstKind::Atomic {
                op: AtomicOp::Swap, ..
            } => self.is_used[inst.results[0].index()],
            // Unoptimised code copies undefined values from one spill slot to another.
            InstKind::Load(_) if is_private(kernel, access) => {
                let value = inst.results[0].index();
                !self.is_spilled[value] && !self.is_whole_wave[value]
            }
            _ => kind != AccessKind::Write,
        };
        let Access {
            space, cell, sync, ..
        } = *access;
        Touch {
            space,
            cell,
            kind,
            sync,
            needs_old,
            listens: self.listens(inst),
            parts: parts.unwrap_or_default(),
        }
    }
}
