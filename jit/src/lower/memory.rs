//! Loads, stores and atomics: a check, a fast path, and the service for everything else.
//!
//! A load needs no second copy of the code after it. When its check fails the service reads into a spare slot,
//! and the fast path's pointer is turned to that slot.

use super::Lowering;
use super::check::{Checked, Needs};
use super::values::Held;
use crate::analysis::index::Def;
use crate::context;
use crate::plan::builder::Builder;
use crate::plan::*;
use wavejit_ir::{Access, AccessKind, AtomicOp, Cell, Inst, InstKind, Op, Space, Type::*};

/// What one lane does, when the lanes are served one at a time.
#[derive(Clone, Copy)]
struct Operation {
    cell: Cell,
    kind: AccessKind,
    op: Option<AtomicOp>,
    /// Other threads may touch the same bytes atomically.
    is_atomic: bool,
}

impl Lowering<'_> {
    pub fn memory(&mut self, inst: &Inst) -> Option<Held> {
        let (access, kind) = inst.kind.access()?;
        let cell = access.cell;
        if let Some(Def::Kernarg(offset)) =
            inst.results.first().map(|&result| self.index.def(result))
            && offset.saturating_add(cell.size().into()) <= self.variant.kernarg_bytes.into()
        {
            let at = context::KERNARG + offset as u32;
            return Some(match cell.size() {
                4.. => self.b.field(at, cell.value_type(), Level::Launch).into(),
                _ => self.b.load_fixed(cell, Reg::CONTEXT, at as i32).into(),
            });
        }
        let (op, values) = match inst.kind {
            InstKind::Store(_, value) => (None, vec![value]),
            InstKind::Atomic {
                op,
                value,
                expected,
                ..
            } => (Some(op), [value].into_iter().chain(expected).collect()),
            _ => (None, Vec::new()),
        };
        let values: Vec<_> = values
            .into_iter()
            .map(|value| self.held(value).lanes.clone())
            .collect();
        let is_atomic = access.sync.is_some() && access.space == Space::Global;
        let one_by_one = is_atomic || kind == AccessKind::Update;
        let checked = self.check(
            access,
            Needs {
                writes: kind != AccessKind::Read,
                one_by_one,
                aligned: is_atomic || access.aligned,
            },
        );
        self.accesses.push((inst.loc, kind, checked.shape(cell)));
        let operation = Operation {
            cell,
            kind,
            op,
            is_atomic,
        };
        if kind == AccessKind::Read && !one_by_one {
            return Some(self.load(access, operation, checked));
        }
        self.b.epoch += 1;
        self.update(access, operation, checked, values)
            .map(|slot| Lanes::Slot(slot).into())
    }

    fn access_call(
        &self,
        access: &Access,
        operation: Operation,
        checked: &Checked,
        values: &[Lanes],
        result: Landing,
    ) -> Call {
        let (Operation { kind, op, .. }, scale) = (operation, checked.scale);
        let service = Service::Access(Transfer {
            location: access.into(),
            kind,
            op,
            index_type: checked.index.1,
            scale,
            result,
        });
        self.call(
            None,
            service,
            [&checked.base, &checked.index.0]
                .into_iter()
                .chain(values)
                .cloned()
                .collect(),
        )
    }

    fn load(&mut self, access: &Access, operation: Operation, checked: Checked) -> Held {
        let (cell, ty, mut pattern) = (access.cell, access.cell.value_type(), checked.pattern);
        let mut from = checked.pointer.clone();
        if let Some(walk) = self.walk {
            self.b.continue_if(checked.passes, walk.give_up);
        } else if self.b.bits(checked.passes) != Some(1) {
            let lanes = self.variant.lanes() / from.runs.len() as u32;
            let stride = if let Pattern::Strided(stride) = pattern {
                stride
            } else {
                cell.size()
            };
            let landing = match pattern {
                Pattern::Strided(stride) => Landing::Strided(stride),
                Pattern::Broadcast => Landing::Shared(lanes),
                Pattern::Indexed { scale, .. } => Landing::Indexed(scale),
            };
            let mut call = Call {
                unless: Some(checked.passes),
                ..self.access_call(access, operation, &checked, &[], landing)
            };
            for (run, pointer) in from.runs.iter_mut().enumerate() {
                let fast = self.b.op_with(Op::Add, U64, *pointer, from.offset as u64);
                *pointer = self.b.new_reg(U64, Level::Wave);
                call.redirects
                    .push((*pointer, fast, run as u32 * lanes * stride));
            }
            let spare = self.b.new_slot(ty);
            let mut bytes = stride.next_multiple_of(4);
            if let Pattern::Indexed { table, .. } = &mut pattern {
                let fast = std::mem::replace(table, self.b.new_reg(U64, Level::Wave));
                call.redirects.push((*table, fast, 8 * lanes));
                bytes = 12;
            }
            self.b.plan.slots[spare.0 as usize].size = bytes;
            (from.offset, from.via) = (0, Some(spare));
            self.push_call(call, from.via);
        }
        if let Pattern::Broadcast = pattern {
            let runs = from.runs.iter().map(|&pointer| {
                let dst = self.b.new_reg(ty, Level::Wave);
                self.b.push(Step::Load {
                    dst,
                    cell,
                    from: Pointer {
                        runs: Runs::from_slice(&[pointer]),
                        ..from.clone()
                    },
                });
                dst
            });
            let lanes = Lanes::Runs(runs.collect(), 0);
            let source = (access.space != Space::Global && cell.size() >= 4)
                .then(|| Box::new((from, cell, self.b.epoch)));
            return Held {
                lanes,
                mask: None,
                source,
            };
        }
        let dst = self.b.new_slot(ty);
        self.b.push(Step::Lane(LaneOp::Load {
            dst,
            cell,
            from,
            pattern,
        }));

        Lanes::Slot(dst).into()
    }

    /// A store or an atomic access. Gives the slot of the values read.
    fn update(
        &mut self,
        access: &Access,
        operation: Operation,
        checked: Checked,
        values: Vec<Lanes>,
    ) -> Option<Slot> {
        let ty = operation.cell.value_type();
        let output = (operation.kind != AccessKind::Write).then(|| self.b.new_slot(ty));
        output
            .into_iter()
            .for_each(|slot| self.b.push(Step::Declare(slot)));
        let paths = (self.b.bits(checked.passes) != Some(1))
            .then(|| (self.b.new_block(), self.b.new_block()));
        if let Some((slow, _)) = paths {
            self.b.continue_if(checked.passes, slow);
        }
        match checked.pattern {
            Pattern::Strided(stride) => self.store_strided(
                operation.cell,
                checked.pointer.clone(),
                stride,
                values[0].clone(),
            ),
            _ => self.one_by_one(operation, &checked, &values, output),
        }
        if let Some((slow, done)) = paths {
            self.b.end(Exit::Jump(done));
            self.b.start(slow).cold = true;
            self.push_call(
                self.access_call(access, operation, &checked, &values, Landing::Values),
                output,
            );
            self.b.end(Exit::Jump(done));
            self.b.start(done);
        }
        output
    }

    fn store_strided(&mut self, cell: Cell, to: Pointer, stride: u32, src: Lanes) {
        let all = self.b.all_lanes();
        // No other thread can see a workgroup's array, so writing back what was there does no harm.
        let may_blend = to.space != Some(Space::Global);
        if self.mask == all || may_blend {
            let mask = (self.mask != all).then_some(self.mask);
            return self.b.push(Step::Lane(LaneOp::Store {
                cell,
                to,
                stride,
                src,
                mask,
            }));
        }
        let (partial, done) = (self.b.new_block(), self.b.new_block());
        let is_whole = self.b.op(Op::Eq, U64, &[self.mask, all]);
        self.b.continue_if(is_whole, partial);
        self.b.push(Step::Lane(LaneOp::Store {
            cell,
            to: to.clone(),
            stride,
            src: src.clone(),
            mask: None,
        }));
        self.b.end(Exit::Jump(done));

        self.b.start(partial);
        let src = self.b.extractable(cell.value_type(), src);
        let (lanes, size) = (u64::from(self.variant.run_lanes()), u64::from(stride));
        // Where lane 0 would be, if it were in each run.
        let origins = to
            .runs
            .iter()
            .zip(0..)
            .map(|(&pointer, run)| self.b.op_with(Op::Sub, U64, pointer, run * lanes * size));
        let origins: Runs = origins.collect();
        self.b.for_each_lane(self.mask, |b, lane| {
            let origin =
                origins
                    .iter()
                    .zip(0..)
                    .skip(1)
                    .fold(origins[0], |origin, (&later, run)| {
                        let is_earlier = b.op_with(Op::Lt, U64, lane, run * lanes);
                        b.op(Op::Select, U64, &[is_earlier, origin, later])
                    });
            let (to, src) = (
                element(b, &to, origin, lane, size),
                b.extract(cell.value_type(), &src, lane),
            );
            b.push(Step::Store { cell, to, src });
        });
        self.b.end(Exit::Jump(done));
        self.b.start(done);
    }

    fn one_by_one(
        &mut self,
        operation: Operation,
        checked: &Checked,
        values: &[Lanes],
        output: Option<Slot>,
    ) {
        let ty = operation.cell.value_type();
        let values: Vec<_> = values
            .iter()
            .map(|value| self.b.extractable(ty, value.clone()))
            .collect();
        let pointer = &checked.pointer;
        let serve = |b: &mut Builder, lane| {
            let at = match checked.pattern {
                Pattern::Indexed { indices, scale, .. } => {
                    let index = b.extract(U32, &Lanes::Slot(indices), lane);
                    let index = b.op(Op::ToU64, U32, &[index]);
                    element(b, pointer, pointer.runs[0], index, scale.into())
                }
                _ => pointer.clone(),
            };
            let values: Runs = values
                .iter()
                .map(|value| b.extract(ty, value, lane))
                .collect();
            let src = operation.apply(b, at, &values);
            output
                .into_iter()
                .for_each(|slot| b.push(Step::Insert { slot, lane, src }));
        };
        let is_one_store = matches!(
            (checked.pattern, &values[..]),
            (Pattern::Broadcast, [Lanes::Runs(..)])
        );
        if is_one_store && operation.kind == AccessKind::Write && !operation.is_atomic {
            serve(&mut self.b, self.mask);
        } else {
            self.b.for_each_lane(self.mask, serve);
        }
    }
}

/// A pointer like `like`, to `origin + index * scale`.
fn element(b: &mut Builder, like: &Pointer, origin: Reg, index: Reg, scale: u64) -> Pointer {
    let offset = b.op_with(Op::Mul, U64, index, scale);
    Pointer {
        runs: Runs::from_slice(&[b.op(Op::Add, U64, &[origin, offset])]),
        ..like.clone()
    }
}

impl Operation {
    /// Gives the old value, unless the operation is a store.
    fn apply(self, b: &mut Builder, at: Pointer, values: &[Reg]) -> Reg {
        let (cell, ty) = (self.cell, self.cell.value_type());
        let old = b.new_reg(ty, Level::Wave);
        if self.is_atomic {
            let atomic = match (self.op, values) {
                (_, []) => Atomic::Load,
                (None, _) => Atomic::Store(values[0]),
                (Some(op), _) => Atomic::Update {
                    op,
                    value: values[0],
                    expected: values.get(1).copied(),
                },
            };
            b.push(Step::Atomic {
                dst: old,
                cell,
                address: at.runs[0],
                atomic,
            });
            return old;
        }
        b.push(Step::Load {
            dst: old,
            cell,
            from: at.clone(),
        });
        let src = match self.op {
            Some(AtomicOp::Apply(op)) => b.op(op, ty, &[old, values[0]]),
            Some(AtomicOp::CompareSwap) => {
                let matches = b.op(Op::Eq, ty.unsigned(), &[old, values[1]]);
                b.op(Op::Select, ty, &[matches, values[0], old])
            }
            _ => values[0],
        };
        b.push(Step::Store { cell, to: at, src });
        old
    }
}
