//! Loads, stores and atomics: a check, a fast path, and the service for everything else.
//!
//! A store or an atomic branches on its check. A load does not, so that it needs no second copy of
//! the code after it: when its check fails, the service reads into a spare slot, and the fast
//! path's pointers are redirected to that slot.

use super::Lowering;
use super::address::Sum;
use super::check::{Checked, ExactAddress, Needs};
use super::values::{LoweredValue, Reload};
use super::wide::{Wide, has_32_bit_address};
use crate::analysis::index::Def;
use crate::context;
use crate::options::Optimisation;
use crate::plan::builder::Builder;
use crate::plan::*;
use crate::program::AccessShape;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Access, AccessKind, AtomicOp, Cell, Inst, InstKind, Loc, Op, Space, Type::*};
use wavejit_routines::Memory;

/// What each lane does to its element.
#[derive(Clone)]
struct Operation<'a> {
    access: &'a Access,
    kind: AccessKind,
    op: Option<AtomicOp>,
    /// The value to store or apply, and then the one that a compare-and-swap expects. For a wide
    /// store, its qwords.
    values: Vec<Lanes>,
    /// Where each cell's access comes from. Only a wide access has several.
    locs: SmallVec<[Loc; 4]>,
}

impl Operation<'_> {
    /// The bytes that each lane touches.
    fn size(&self) -> u32 {
        self.access.cell.size() * self.locs.len() as u32
    }

    /// What the lanes move them as.
    fn cell(&self) -> Cell {
        match self.locs.len() {
            1 => self.access.cell,
            _ => Cell::U64,
        }
    }

    /// A slot for each such cell.
    fn new_slots(&self, b: &mut Builder) -> Vec<Slot> {
        let cells = 0..self.size() / self.cell().size();
        cells
            .map(|_| b.new_slot(self.cell().value_type()))
            .collect()
    }

    /// Whether other threads may touch the same bytes atomically. One thread runs a whole
    /// workgroup, so in its arrays an atomic is an ordinary load and store.
    fn is_atomic(&self) -> bool {
        self.access.sync.is_some() && self.access.space == Space::Global
    }

    /// Whether each lane must finish before the next starts.
    fn is_sequential(&self) -> bool {
        self.is_atomic() || self.kind == AccessKind::Update
    }
}

fn in_slots(slots: impl IntoIterator<Item = Slot>) -> Vec<LoweredValue> {
    slots
        .into_iter()
        .map(|slot| Lanes::Slot(slot).into())
        .collect()
}

impl Lowering<'_> {
    /// Lowers an instruction that accesses memory, and gives what it reads.
    pub fn memory(&mut self, inst: &Inst) -> Option<LoweredValue> {
        let (access, kind) = inst.kind.access()?;
        if let Some(wide) = self.wide.take() {
            self.next_part(wide);
            return None;
        }
        if let Some(argument) = self.argument(inst, access.cell) {
            return Some(argument.into());
        }

        let (op, value, expected) = match inst.kind {
            InstKind::Store(_, value) => (None, Some(value), None),
            InstKind::Atomic {
                op,
                value,
                expected,
                ..
            } => (Some(op), Some(value), expected),
            _ => (None, None, None),
        };
        let values = value.into_iter().chain(expected);
        let operation = Operation {
            access,
            kind,
            op,
            values: values
                .map(|each| self.lowered(each).lanes.clone())
                .collect(),
            locs: smallvec![inst.loc],
        };
        self.access(operation).pop()
    }

    /// Lowers a wide access that stores `values`, or gives what it loads: see [`Self::load`].
    pub fn wide_access(&mut self, wide: &Wide, values: Vec<Lanes>) -> Vec<LoweredValue> {
        self.access(Operation {
            access: &wide.first,
            kind: wide.kind,
            op: None,
            values,
            locs: wide.parts.iter().map(|part| part.loc).collect(),
        })
    }

    fn access(&mut self, operation: Operation) -> Vec<LoweredValue> {
        let Operation { access, kind, .. } = operation;
        let needs = Needs {
            writes: kind != AccessKind::Read,
            one_by_one: operation.is_sequential(),
            aligned: operation.is_atomic() || access.aligned,
        };
        let sum = Sum {
            size: operation.size(),
            ..self.sum_of(access)
        };
        let is_plain_load = !needs.writes && !needs.one_by_one;

        let goes_to_routine = !needs.one_by_one
            && self.has_routine_for(access)
            && self.stride_of(access, &sum, needs).is_none()
            && !(is_plain_load && self.as_lookup(access, &sum).is_some());
        let (shape, read) = if goes_to_routine {
            (
                AccessShape::Scattered,
                self.by_routine(operation.clone(), &sum),
            )
        } else {
            let checked = self.check(access, &sum, needs);
            let read = if is_plain_load {
                self.load(&operation, &sum, &checked)
            } else {
                self.b.epoch += 1;
                in_slots(self.update(&operation, &checked))
            };
            (checked.shape(sum.size), read)
        };

        let reported = operation.locs.iter().map(|&loc| (loc, kind, shape));
        self.accesses.extend(reported);
        read
    }

    /// A gather or a scatter: see `scattered`.
    fn by_routine(&mut self, mut operation: Operation, sum: &Sum) -> Vec<LoweredValue> {
        self.switches.take(Optimisation::Gather);
        let address = self.routine_address(operation.access, sum);

        let mut outputs = Vec::new();
        if operation.kind == AccessKind::Read {
            outputs = operation.new_slots(&mut self.b);
        } else {
            self.b.epoch += 1;
        }
        let ty = operation.cell().value_type();
        for value in &mut operation.values {
            *value = Lanes::Slot(self.b.stored(ty, value.clone()));
        }

        let memory = self.routine_memory(operation.access.space, sum);
        let mut call = self.exact_call(&operation, &address, OutputLayout::Values, Some(memory));
        call.second_output = outputs.get(1).copied();
        self.push_call(call, outputs.first().copied());
        in_slots(outputs)
    }

    /// A load from a known place inside the argument block is a field of the context.
    fn argument(&mut self, inst: &Inst, cell: Cell) -> Option<Reg> {
        let Def::Kernarg(offset) = self.index.def(*inst.results.first()?) else {
            return None;
        };
        if offset.saturating_add(cell.size().into()) > self.variant.kernarg_bytes.into() {
            return None;
        }

        let at = context::KERNARG + offset as u32;
        let needs_widening = cell.size() < 4;
        Some(if needs_widening {
            self.b.load_fixed(cell, Reg::CONTEXT, at as i32)
        } else {
            self.b.field(at, cell.value_type(), Level::Launch)
        })
    }

    /// The call that has the service make an access.
    fn exact_call(
        &self,
        operation: &Operation,
        address: &ExactAddress,
        layout: OutputLayout,
        by_routine: Option<Memory>,
    ) -> Call {
        let service = Service::Access(ExactAccess {
            location: operation.access.into(),
            by_wave: operation.access.by_wave,
            kind: operation.kind,
            op: operation.op,
            address: address.form,
            layout,
            later_parts: operation.locs[1..].into(),
            has_32_bit_address: has_32_bit_address(operation.access),
            by_routine,
        });
        let mut operands = vec![address.base.clone(), address.index.clone()];
        operands.extend_from_slice(&operation.values);
        Call {
            loc: operation.locs[0],
            ..self.call(None, service, operands)
        }
    }

    /// Gives a value for each cell of a broadcast, and otherwise for each qword of a wide access.
    fn load(&mut self, operation: &Operation, sum: &Sum, checked: &Checked) -> Vec<LoweredValue> {
        let cell = operation.cell();
        let is_stream = checked.pattern == Pattern::Strided(sum.size)
            && checked.pointer.runs.len() == 1
            && self.prefetches_run(operation.access.space, sum);
        let prefetch = if is_stream {
            Some(Prefetch::Following)
        } else {
            self.next_tile(checked, sum.size)
        };
        let mut from = LaneAccess {
            cell,
            pointer: checked.pointer.clone(),
            pattern: checked.pattern,
            mask: checked.mask,
            prefetch,
        };

        if let Some(walk) = self.walk {
            self.b.continue_if(checked.passes, walk.give_up);
        } else if !self.b.always_holds(checked.passes) {
            self.redirect_on_failure(operation, checked, &mut from);
        }

        if from.pattern == Pattern::Broadcast {
            from.cell = operation.access.cell;
            let cells = 0..operation.locs.len();
            return cells
                .map(|number| self.load_scalars(from.nth_cell(number)))
                .collect();
        }

        let dsts = operation.new_slots(&mut self.b);
        self.b.push(Step::Lane(match dsts[..] {
            [dst] => LaneOp::Load { dst, from },
            _ => LaneOp::WideLoad {
                dsts: dsts.clone(),
                from,
            },
        }));
        in_slots(dsts)
    }

    /// Has the service read into a spare slot if the check fails, and gives the load pointers that
    /// then lead there.
    fn redirect_on_failure(
        &mut self,
        operation: &Operation,
        checked: &Checked,
        load: &mut LaneAccess,
    ) {
        let size = operation.size();
        let pointer = &mut load.pointer;
        let run_lanes = self.variant.lanes() / pointer.runs.len() as u32;
        let layout = OutputLayout::for_load(load.pattern, run_lanes);
        let mut call = self.exact_call(operation, &checked.exact, layout, None);
        call.unless = Some(checked.passes);

        // The constant offset holds only for the kernel's memory, so it is added beforehand.
        let offset = std::mem::take(&mut pointer.offset) as u64;
        for (run, reg) in pointer.runs.iter_mut().enumerate() {
            let fast = self.b.op_with(Op::Add, U64, *reg, offset);
            *reg = self.b.new_reg(U64, Level::Wave);
            call.redirects.push(Redirect {
                dst: *reg,
                fast,
                output_offset: layout.cell_offset(run as u32 * run_lanes, size),
            });
        }

        // The indices that failed the check must not be followed either.
        if let Pattern::Indexed { table, .. } = &mut load.pattern {
            let table = table.as_mut().expect("tested indices have an address");
            let fast = *table;
            *table = self.b.new_reg(U64, Level::Wave);
            call.redirects.push(Redirect {
                dst: *table,
                fast,
                output_offset: OutputLayout::indices_offset(run_lanes),
            });
        }

        let output = self.b.new_slot_of_size(layout.bytes_per_lane(size));
        if let Origin::Checked { spare, .. } = &mut pointer.origin {
            *spare = Some(output);
        }
        self.push_call(call, Some(output));
    }

    /// Loads one scalar for each of a broadcast's pointers.
    fn load_scalars(&mut self, access: LaneAccess) -> LoweredValue {
        let (cell, pointer) = (access.cell, &access.pointer);
        let mut scalars = Runs::new();
        for &address in &pointer.runs {
            let dst = self.b.new_reg(cell.value_type(), Level::Wave);
            let from = Pointer::new(address, pointer.offset, pointer.origin);
            self.b.push(Step::Load { dst, cell, from });
            scalars.push(dst);
        }

        // Another thread may change global memory, so a second load might not give the same.
        let mut value = LoweredValue::from(Lanes::Runs(scalars, 0));
        if pointer.space() != Some(Space::Global) && cell.size() >= 4 {
            let epoch = self.b.epoch;
            value.reload = Some(Box::new(Reload { access, epoch }));
        }
        value
    }

    /// A store or an atomic access. Gives the slot of the values that it reads.
    fn update(&mut self, operation: &Operation, checked: &Checked) -> Option<Slot> {
        let mut output = None;
        if operation.kind != AccessKind::Write {
            let slot = self.b.new_slot(operation.access.cell.value_type());
            self.b.push(Step::Declare(slot));
            output = Some(slot);
        }

        if self.b.always_holds(checked.passes) {
            self.fast_update(operation, checked, output);
            return output;
        }

        let slow = self.b.new_block();
        let done = self.b.new_block();
        self.b.continue_if(checked.passes, slow);
        self.fast_update(operation, checked, output);
        self.b.end(Exit::Jump(done));

        self.b.start(slow).cold = true;
        let call = self.exact_call(operation, &checked.exact, OutputLayout::Values, None);
        self.push_call(call, output);
        self.b.end(Exit::Jump(done));

        self.b.start(done);
        output
    }

    fn fast_update(&mut self, operation: &Operation, checked: &Checked, output: Option<Slot>) {
        if checked.pattern == Pattern::Broadcast
            && let Some(combinable) = self.combinable(operation.op, operation.access.cell)
        {
            let apply =
                |b: &mut Builder, total| operation.apply(b, checked.pointer.clone(), &[total]);
            return self.update_once(combinable, operation.values[0].clone(), output, apply);
        }
        if operation.is_sequential() {
            return self.update_lane_by_lane(operation, checked, output);
        }

        let cell = operation.cell();
        let pointer = checked.pointer.clone();
        let src = operation.values[0].clone();
        if checked.pattern == Pattern::Broadcast
            && let Some(src) = src.as_splat()
        {
            let to = pointer;
            return self.b.push(Step::Store { cell, to, src });
        }

        let to = LaneAccess {
            cell,
            pointer,
            pattern: checked.pattern,
            mask: checked.mask,
            prefetch: self.next_tile(checked, operation.size()),
        };
        self.b.push(Step::Lane(match operation.values.len() {
            1 => LaneOp::Store { to, src },
            _ => LaneOp::WideStore {
                to,
                srcs: operation.values.clone(),
            },
        }));

        // This may become a loop, and computing a value again is cheaper than keeping it that long.
        if !matches!(checked.pattern, Pattern::Strided(_)) {
            self.b.forget();
        }
    }

    fn update_lane_by_lane(
        &mut self,
        operation: &Operation,
        checked: &Checked,
        output: Option<Slot>,
    ) {
        let ty = operation.access.cell.value_type();
        let mut values = Vec::new();
        for value in &operation.values {
            values.push(self.b.extractable(ty, value.clone()));
        }

        let addresses = self.b.lane_addresses(&checked.pointer, checked.pattern);
        self.b.for_each_lane(self.mask, |b, lane| {
            let at = b.lane_pointer(&addresses, lane);
            let own: Runs = values.iter().map(|all| b.extract(ty, all, lane)).collect();
            let src = operation.apply(b, at, &own);
            if let Some(slot) = output {
                b.push(Step::Insert { slot, lane, src });
            }
        });
    }
}

/// These make one lane's access with its `values`, and give what the element held.
impl Operation<'_> {
    fn apply(&self, b: &mut Builder, at: Pointer, values: &[Reg]) -> Reg {
        if self.is_atomic() {
            self.apply_atomically(b, at, values)
        } else {
            self.apply_plainly(b, at, values)
        }
    }

    fn apply_atomically(&self, b: &mut Builder, at: Pointer, values: &[Reg]) -> Reg {
        let atomic = match (self.op, values.first()) {
            (_, None) => Atomic::Load,
            (None, Some(&value)) => Atomic::Store(value),
            (Some(op), Some(&value)) => Atomic::Update {
                op,
                value,
                expected: values.get(1).copied(),
            },
        };

        let cell = self.access.cell;
        let dst = b.new_reg(cell.value_type(), Level::Wave);
        b.push(Step::Atomic {
            dst,
            cell,
            at,
            atomic,
        });
        dst
    }

    fn apply_plainly(&self, b: &mut Builder, at: Pointer, values: &[Reg]) -> Reg {
        let cell = self.access.cell;
        let ty = cell.value_type();
        let old = b.new_reg(ty, Level::Wave);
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
            Some(AtomicOp::Swap) | None => values[0],
        };
        b.push(Step::Store { cell, to: at, src });
        old
    }
}
