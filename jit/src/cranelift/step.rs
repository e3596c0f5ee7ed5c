//! Emits the steps that are not stretches: scalar work, atomics, and calls of the service.

use super::function::{Address, CHECKED, Emitter};
use super::ops::{cell_type, scalar_type};
use crate::context;
use crate::plan::{Atomic, Call, Home, Lanes, Pointer, Reg, Slot, Step};
use crate::service::Callee;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AtomicRmwOp, BlockArg, InstBuilder, Value, types::*};
use smallvec::SmallVec;
use wavejit_ir::{AtomicOp, Cell, Op, Type};

impl Emitter<'_, '_> {
    pub fn step(&mut self, step: &Step) {
        match *step {
            Step::Pure { dst, op, ty, args } => {
                let value = self.pure(op, ty, args);
                self.write(dst, value);
            }
            Step::Move { dst, src } => {
                let value = self.read_as(src, self.type_of(dst));
                self.write(dst, value);
            }
            Step::Load {
                dst,
                cell,
                ref from,
            } => {
                let address = self.scalar_address(from);
                let value = self.ops.load_cell(cell, address);
                self.write(dst, value);
            }
            Step::Store { cell, ref to, src } => {
                let address = self.scalar_address(to);
                let mut value = self.read(src);
                if cell.size() < 4 {
                    value = self.ops.cast(value, cell_type(cell));
                }
                self.ops.store(CHECKED, value, address);
            }
            Step::Atomic {
                dst,
                cell,
                ref at,
                atomic,
            } => {
                let address = self.scalar_address(at);
                let address = match address.offset {
                    0 => address.base,
                    _ => self.ops.address_value(address),
                };
                let old = self.atomic(cell, address, atomic);
                self.write(dst, old);
            }
            Step::Fence => {
                self.ops.b.ins().fence();
            }
            Step::Extract { dst, slot, lane } => {
                let address = self.locate_lane(slot, lane);
                let value = self.ops.load(self.type_of(dst), CHECKED, address);
                self.write(dst, value);
            }
            Step::Insert { slot, lane, src } => {
                let address = self.locate_lane(slot, lane);
                let value = self.read(src);
                self.ops.store(CHECKED, value, address);
            }
            Step::Address { dst, slot } => {
                let address = self.address_in(slot, 0);
                self.write(dst, address);
            }
            Step::Permute {
                dst,
                src,
                ref sources,
            } => self.permute(dst, src, sources),
            Step::Declare(_) => {}
            Step::Call(ref call) => match self.calls.add(call, self.plan) {
                (_, Some(routine)) => self.call_routine(call, routine),
                (number, None) => self.call(call, number),
            },
            Step::Lane(_) | Step::Stretch(_) => self.stretch(step.lane_ops()),
            Step::Shuffle { .. } => unreachable!("the legaliser expands shuffles"),
            Step::Matrix(_) => unreachable!("the legaliser turns matrix products into calls"),
        }
    }

    fn pure(&mut self, op: Op, ty: Type, args: [Reg; 3]) -> Value {
        let mut values: SmallVec<[Value; 3]> = SmallVec::new();
        for (operand, arg) in op.info().operands.iter().zip(args) {
            let wanted = if self.plan.reg(arg).wide {
                I128
            } else {
                scalar_type(operand.resolve(ty))
            };
            values.push(self.read_as(arg, wanted));
        }
        self.ops.scalar(op, ty, &values)
    }

    fn scalar_address(&mut self, pointer: &Pointer) -> Address {
        Address::new(self.read(pointer.runs[0]), pointer.offset)
    }

    fn locate_lane(&mut self, slot: Slot, lane: Reg) -> Address {
        let start = self.locate_slot(slot);
        let size = self.plan.slot(slot).size;
        if let Some(lane) = self.plan.constant(lane) {
            return start.plus(lane as u32 * size);
        }
        let lane = self.read(lane);
        let base = self.ops.index(start.base, lane, size);
        Address::new(base, start.offset)
    }

    fn address_in(&mut self, slot: Slot, byte: u32) -> Value {
        let start = self.locate_slot(slot);
        self.ops.address_value(start.plus(byte))
    }

    /// Gives the old value, unless it is a store.
    fn atomic(&mut self, cell: Cell, address: Value, atomic: Atomic) -> Value {
        let (ty, int) = (cell.value_type(), cell_type(cell));
        match atomic {
            Atomic::Load => {
                let raw = self.ops.b.ins().atomic_load(int, CHECKED, address);
                if cell.size() < 4 && ty.is_signed() {
                    return self.ops.b.ins().sextend(I32, raw);
                }
                raw
            }
            Atomic::Store(value) => {
                let value = self.read_as(value, int);
                self.ops.b.ins().atomic_store(CHECKED, value, address);
                value
            }
            Atomic::Update {
                op,
                value,
                expected,
            } => {
                let value = self.read_as(value, int);
                if let Some(expected) = expected {
                    let expected = self.read_as(expected, int);
                    let ins = self.ops.b.ins();
                    return ins.atomic_cas(CHECKED, address, expected, value);
                }
                if let AtomicOp::Apply(op) = op
                    && ty.is_float()
                {
                    return self.compare_swap_loop(op, ty, address, value);
                }
                let op = native_atomic(op, ty);
                let ins = self.ops.b.ins();
                ins.atomic_rmw(int, CHECKED, op, address, value)
            }
        }
    }

    /// Machines have no atomics on floats, so this tries until no other thread has come between.
    fn compare_swap_loop(&mut self, op: Op, ty: Type, address: Value, value: Value) -> Value {
        let ops = &mut self.ops;
        let int = scalar_type(ty.unsigned());
        let retry = ops.b.create_block();
        let done = ops.b.create_block();
        let old = ops.b.append_block_param(retry, int);
        let first = ops.b.ins().atomic_load(int, CHECKED, address);
        ops.b.ins().jump(retry, &[first.into()]);

        ops.b.switch_to_block(retry);
        let args = [old, value].map(|bits| ops.cast(bits, scalar_type(ty)));
        let new = ops.scalar(op, ty, &args);
        let new = ops.cast(new, int);
        let seen = ops.b.ins().atomic_cas(CHECKED, address, old, new);
        let is_stored = ops.b.ins().icmp(IntCC::Equal, seen, old);
        let again = [seen.into()];
        ops.b.ins().brif(is_stored, done, &[], retry, &again);

        ops.b.switch_to_block(done);
        seen
    }

    /// A routine's scalar is the call's first operand, if it has one.
    fn call_routine(&mut self, call: &Call, routine: Callee) {
        let entry = self.ops.constant(I64, routine.entry as u128);
        let site = self.ops.constant(I64, routine.site as u128);
        let frame = self.read(Reg::FRAME);
        let scalar = match call.operands.first().and_then(Lanes::as_splat) {
            Some(reg) => self.read_as(reg, I64),
            None => site,
        };
        let mask = self.read_as(call.mask, I64);

        let b = &mut self.ops.b;
        let args = [site, self.context, frame, scalar, mask];
        let called = b.ins().call_indirect(self.routine_signature, entry, &args);
        let must_stop = b.inst_results(called)[0];
        let after = b.create_block();
        b.ins().brif(must_stop, self.stop, &[], after, &[]);
        b.switch_to_block(after);
    }

    /// Both ways of a call meet in one block, whose parameters are the redirected pointers.
    fn call(&mut self, call: &Call, number: u32) {
        let after = self.ops.b.create_block();
        if let Some(unless) = call.unless {
            let slow = self.ops.b.create_block();
            let mut fast_pointers: Vec<BlockArg> = Vec::new();
            for redirect in &call.redirects {
                fast_pointers.push(self.read(redirect.fast).into());
            }
            let skips = self.read(unless);
            let b = &mut self.ops.b;
            b.ins().brif(skips, after, &fast_pointers, slow, &[]);
            b.switch_to_block(slow);
            b.set_cold_block(slow);
        }

        self.pass_registers(call);
        let number = self.ops.constant(I32, number.into());
        self.ops.b.ins().call(self.service, &[self.context, number]);

        let mut slow_pointers: Vec<BlockArg> = Vec::new();
        for redirect in &call.redirects {
            let output = call.output.expect("a redirect leads to the call's output");
            slow_pointers.push(self.address_in(output, redirect.output_offset).into());
        }

        // Each way out has a block of its own, since those that Cranelift adds to split edges
        // would lie in the hot path.
        let stopped = Address::new(self.context, context::STOPPED as i32);
        let is_stopped = self.ops.load(I32, CHECKED, stopped);
        let b = &mut self.ops.b;
        let stops = b.create_block();
        let goes_on = b.create_block();
        b.ins().brif(is_stopped, stops, &[], goes_on, &[]);

        b.switch_to_block(stops);
        b.set_cold_block(stops);
        b.ins().jump(self.stop, &[]);

        b.switch_to_block(goes_on);
        if call.unless.is_some() {
            b.set_cold_block(goes_on);
        }
        b.ins().jump(after, &slow_pointers);

        let mut pointers = Vec::new();
        for _ in &call.redirects {
            pointers.push(b.append_block_param(after, I64));
        }
        b.switch_to_block(after);
        for (redirect, pointer) in call.redirects.iter().zip(pointers) {
            self.write(redirect.dst, pointer);
        }
    }

    fn pass_registers(&mut self, call: &Call) {
        self.pass(Reg::FRAME, context::CALL_FRAME);
        self.pass(call.mask, context::CALL_MASK);
        for (position, &reg) in call.operands.iter().flat_map(Lanes::regs).enumerate() {
            self.pass(reg, context::call_scalar(position));
        }
    }

    /// The service finds constants, and what is already in memory, by itself.
    fn pass(&mut self, reg: Reg, offset: u32) {
        if matches!(self.plan.reg(reg).home, Home::Local | Home::Function) {
            let value = self.read(reg);
            let field = Address::new(self.context, offset as i32);
            self.ops.store(CHECKED, value, field);
        }
    }
}

/// The machine's form of an atomic update of an integer.
fn native_atomic(op: AtomicOp, ty: Type) -> AtomicRmwOp {
    match (op, ty.is_signed()) {
        (AtomicOp::Apply(Op::Add), _) => AtomicRmwOp::Add,
        (AtomicOp::Apply(Op::Sub), _) => AtomicRmwOp::Sub,
        (AtomicOp::Apply(Op::And), _) => AtomicRmwOp::And,
        (AtomicOp::Apply(Op::Or), _) => AtomicRmwOp::Or,
        (AtomicOp::Apply(Op::Xor), _) => AtomicRmwOp::Xor,
        (AtomicOp::Apply(Op::Min), true) => AtomicRmwOp::Smin,
        (AtomicOp::Apply(Op::Min), false) => AtomicRmwOp::Umin,
        (AtomicOp::Apply(Op::Max), true) => AtomicRmwOp::Smax,
        (AtomicOp::Apply(Op::Max), false) => AtomicRmwOp::Umax,
        (AtomicOp::Swap, _) => AtomicRmwOp::Xchg,
        _ => unreachable!("a verified kernel has no atomic {op:?}"),
    }
}
