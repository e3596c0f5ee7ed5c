//! Emits the blocks and scalar steps of one function.

use super::ops::{Ops, scalar_type};
use super::{DONE, signature};
use crate::context;
use crate::options::Switches;
use crate::plan::{self, Atomic, BlockId, Call, Exit, Home, Plan, Reg, Slot, Step};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, types::*, *};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch, Variable};
use rustc_hash::FxHashMap;
use wavejit_ir::{AtomicOp, Cell, Op};

/// For memory that has been checked, and may be unaligned.
pub const CHECKED: MemFlagsData = MemFlagsData::new().with_notrap();

/// What the functions of one plan share.
pub struct Shared<'a> {
    plan: &'a Plan,
    isa: &'a OwnedTargetIsa,
    switches: &'a Switches,
    /// Per block, whether another function jumps to it.
    is_entry: Vec<bool>,
    plan_cost: u32,
    pub calls: Vec<Call>,
}

pub struct Emitter<'a, 'f> {
    pub plan: &'a Plan,
    pub switches: &'a Switches,
    pub ops: Ops<'f>,
    calls: &'a mut Vec<Call>,
    service: FuncRef,
    context: Value,
    /// Returns `DONE`.
    stop: Block,
    blocks: FxHashMap<u32, Block>,
    variables: FxHashMap<Reg, Variable>,
    /// The registers that the current block of the plan has written.
    written: FxHashMap<Reg, Value>,
    /// The number of the kernel's loops around the current block.
    pub depth: u32,
    pub plan_cost: u32,
}

impl<'a> Shared<'a> {
    pub fn new(plan: &'a Plan, isa: &'a OwnedTargetIsa, switches: &'a Switches) -> Self {
        let mut is_entry = vec![false; plan.blocks.len()];
        is_entry[0] = true;
        for block in plan.order.iter().map(|&id| plan.block(id)) {
            for target in block.exit.targets() {
                is_entry[target.0 as usize] |= plan.block(target).part != block.part;
            }
        }
        Self {
            plan,
            isa,
            switches,
            is_entry,
            plan_cost: super::stretch::plan_cost(plan),
            calls: Vec::new(),
        }
    }

    pub fn emit(
        &mut self,
        blocks: &[BlockId],
        function: &mut Function,
        scratch: &mut FunctionBuilderContext,
        service: FuncRef,
    ) {
        function.signature = signature(self.isa.default_call_conv());
        function.signature.returns.push(AbiParam::new(I32));
        let mut b = FunctionBuilder::new(function, scratch);
        let (entry, stop) = (b.create_block(), b.create_block());
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let (context, wanted) = (b.block_params(entry)[0], b.block_params(entry)[1]);
        let own: FxHashMap<_, _> = blocks.iter().map(|id| (id.0, b.create_block())).collect();
        match blocks
            .iter()
            .filter(|id| self.is_entry[id.0 as usize])
            .collect::<Vec<_>>()[..]
        {
            [only] => _ = b.ins().jump(own[&only.0], &[]),
            ref entries => {
                let mut switch = Switch::new();
                entries
                    .iter()
                    .for_each(|id| switch.set_entry(id.0.into(), own[&id.0]));
                switch.emit(&mut b, wanted, stop);
            }
        }
        let has = |feature| {
            self.isa
                .isa_flags()
                .iter()
                .any(|flag| flag.name == feature && flag.as_bool() == Some(true))
        };
        let mut emitter = Emitter {
            plan: self.plan,
            switches: self.switches,
            ops: Ops {
                b,
                is_x86: has("has_sse41"),
                is_sse: has("has_sse3") && !has("has_avx"),
            },
            calls: &mut self.calls,
            service,
            context,
            stop,
            blocks: own,
            variables: FxHashMap::default(),
            written: FxHashMap::default(),
            depth: 0,
            plan_cost: self.plan_cost,
        };
        blocks.iter().for_each(|&id| emitter.block(id));
        emitter.leave_from(stop, DONE);
        emitter.ops.b.seal_all_blocks();
        emitter.ops.b.finalize(self.isa.frontend_config());
    }
}

impl Emitter<'_, '_> {
    fn leave_from(&mut self, block: Block, next: u32) {
        self.ops.b.switch_to_block(block);
        let next = self.ops.constant(I32, next.into());
        self.ops.b.ins().return_(&[next]);
    }

    fn block(&mut self, id: BlockId) {
        let block = self.plan.block(id);
        self.ops.b.switch_to_block(self.blocks[&id.0]);
        if block.cold {
            self.ops.b.set_cold_block(self.blocks[&id.0]);
        }
        self.written.clear();
        self.depth = block.depth;
        block.steps.iter().for_each(|step| self.step(step));

        let operand = block.exit.operand().map(|reg| self.read(reg));
        let mut elsewhere = Vec::new();
        let mut resolve = |target: BlockId| {
            self.blocks.get(&target.0).copied().unwrap_or_else(|| {
                elsewhere.push((self.ops.b.create_block(), target.0));
                elsewhere[elsewhere.len() - 1].0
            })
        };
        let targets: Vec<_> = block.exit.targets().into_iter().map(&mut resolve).collect();
        let b = &mut self.ops.b;
        match (&block.exit, operand) {
            (Exit::Branch(..), Some(cond)) => b.ins().brif(cond, targets[0], &[], targets[1], &[]),
            (Exit::Switch(..), Some(position)) => {
                let calls: Vec<_> = targets
                    .iter()
                    .map(|&target| b.func.dfg.block_call(target, &[]))
                    .collect();
                let table = JumpTableData::new(b.func.dfg.block_call(self.stop, &[]), &calls);
                let table = b.create_jump_table(table);
                b.ins().br_table(position, table)
            }
            _ => b.ins().jump(*targets.first().unwrap_or(&self.stop), &[]),
        };
        elsewhere
            .into_iter()
            .for_each(|(stub, target)| self.leave_from(stub, target));
    }

    pub fn type_of(&self, reg: Reg) -> ir::Type {
        let info = self.plan.reg(reg);
        if info.wide {
            I128
        } else {
            scalar_type(info.ty)
        }
    }

    /// The base and the offset of a home in memory.
    pub fn locate(&mut self, home: Home) -> Option<(Value, i32)> {
        match home {
            Home::Context(offset) => Some((self.context, offset as i32)),
            Home::Frame(offset) => Some((self.read(Reg::FRAME), offset as i32)),
            _ => None,
        }
    }

    pub fn locate_slot(&mut self, slot: Slot) -> (Value, i32) {
        self.locate(self.plan.slot(slot).home)
            .expect("a slot that outlives its stretch is in memory")
    }

    fn variable(&mut self, reg: Reg) -> Variable {
        let ty = self.type_of(reg);
        *self
            .variables
            .entry(reg)
            .or_insert_with(|| self.ops.b.declare_var(ty))
    }

    pub fn read(&mut self, reg: Reg) -> Value {
        self.read_as(reg, self.type_of(reg))
    }

    /// Reads a register's bits as `ty`.
    pub fn read_as(&mut self, reg: Reg, ty: ir::Type) -> Value {
        let home = self.plan.reg(reg).home;
        let value = match (self.written.get(&reg).copied(), home) {
            _ if reg == Reg::CONTEXT => self.context,
            (Some(value), _) => value,
            (_, Home::Const(bits)) => self.ops.constant(ty, bits),
            _ if let Some((base, offset)) = self.locate(home) => {
                let stored = if self.type_of(reg).bits() == ty.bits() {
                    ty
                } else {
                    self.type_of(reg)
                };
                self.ops.b.ins().load(stored, CHECKED, base, offset)
            }
            _ => {
                let variable = self.variable(reg);
                self.ops.b.use_var(variable)
            }
        };
        self.ops.cast(value, ty)
    }

    pub fn write(&mut self, reg: Reg, value: Value) {
        let home = self.plan.reg(reg).home;
        let value = self.ops.cast(value, self.type_of(reg));
        if let Some((base, offset)) = self.locate(home) {
            self.ops.b.ins().store(CHECKED, value, base, offset);
        } else if home == Home::Function {
            let variable = self.variable(reg);
            self.ops.b.def_var(variable, value);
        }
        self.written.insert(reg, value);
    }

    /// The address and offset of one lane of a slot.
    fn locate_lane(&mut self, slot: Slot, lane: Reg) -> (Value, i32) {
        let (base, offset) = self.locate_slot(slot);
        let lane = self.read(lane);
        (
            self.ops.index(base, lane, self.plan.slot(slot).size),
            offset,
        )
    }

    fn step(&mut self, step: &Step) {
        let (dst, value) = match *step {
            Step::Pure { dst, op, ty, args } => {
                let operands = op.info().operands.iter().zip(args).map(|(operand, arg)| {
                    self.read_as(
                        arg,
                        if self.plan.reg(arg).wide {
                            I128
                        } else {
                            scalar_type(operand.resolve(ty))
                        },
                    )
                });
                let args: smallvec::SmallVec<[_; 3]> = operands.collect();
                (dst, self.ops.scalar(op, ty, &args))
            }
            Step::Move { dst, src } => (dst, self.read_as(src, self.type_of(dst))),
            Step::Load {
                dst,
                cell,
                ref from,
            } => {
                let address = self.read(from.runs[0]);
                (dst, self.ops.load(cell, address, from.offset))
            }
            Step::Store { cell, ref to, src } => {
                let (address, value) = (self.read(to.runs[0]), self.read(src));
                let value = if cell.size() < 4 {
                    self.ops.cast(value, cell_type(cell))
                } else {
                    value
                };
                self.ops.b.ins().store(CHECKED, value, address, to.offset);
                return;
            }
            Step::Atomic {
                dst,
                cell,
                ref at,
                atomic,
            } => (dst, self.atomic(cell, at.runs[0], atomic)),
            Step::Fence => {
                self.ops.b.ins().fence();
                return;
            }
            Step::Extract { dst, slot, lane } => {
                let ((address, offset), ty) = (self.locate_lane(slot, lane), self.type_of(dst));
                (dst, self.ops.b.ins().load(ty, CHECKED, address, offset))
            }
            Step::Insert { slot, lane, src } => {
                let ((address, offset), value) = (self.locate_lane(slot, lane), self.read(src));
                self.ops.b.ins().store(CHECKED, value, address, offset);
                return;
            }
            Step::Address { dst, slot } => (dst, self.address_in(slot, 0)),
            Step::Permute {
                dst,
                src,
                ref sources,
            } => return self.permute(dst, src, sources),
            Step::Shuffle { .. } => unreachable!("the legaliser expands shuffles"),
            Step::Declare(_) => return,
            Step::Call(ref call) => return self.call(call),
            Step::Lane(ref op) => return self.stretch(std::slice::from_ref(op)),
            Step::Stretch(ref ops) => return self.stretch(ops),
        };
        self.write(dst, value);
    }

    fn address_in(&mut self, slot: Slot, byte: u32) -> Value {
        let (base, offset) = self.locate_slot(slot);
        self.ops
            .b
            .ins()
            .iadd_imm_s(base, i64::from(offset) + i64::from(byte))
    }

    fn atomic(&mut self, cell: Cell, address: Reg, atomic: Atomic) -> Value {
        let (address, ty, int) = (self.read(address), cell.value_type(), cell_type(cell));
        let (op, value, expected) = match atomic {
            Atomic::Load => {
                let raw = self.ops.b.ins().atomic_load(int, CHECKED, address);
                return if cell.size() < 4 && ty.is_signed() {
                    self.ops.b.ins().sextend(I32, raw)
                } else {
                    raw
                };
            }
            Atomic::Store(value) => {
                let value = self.read_as(value, int);
                self.ops.b.ins().atomic_store(CHECKED, value, address);
                return value;
            }
            Atomic::Update {
                op,
                value,
                expected,
            } => (op, self.read_as(value, int), expected),
        };
        let native = match (op, ty.is_signed()) {
            (AtomicOp::Apply(op), _) if ty.is_float() => {
                return self.compare_swap_loop(op, ty, address, value);
            }
            (AtomicOp::Apply(Op::Add), _) => AtomicRmwOp::Add,
            (AtomicOp::Apply(Op::Sub), _) => AtomicRmwOp::Sub,
            (AtomicOp::Apply(Op::And), _) => AtomicRmwOp::And,
            (AtomicOp::Apply(Op::Or), _) => AtomicRmwOp::Or,
            (AtomicOp::Apply(Op::Xor), _) => AtomicRmwOp::Xor,
            (AtomicOp::Apply(Op::Min), true) => AtomicRmwOp::Smin,
            (AtomicOp::Apply(Op::Min), false) => AtomicRmwOp::Umin,
            (AtomicOp::Apply(_), true) => AtomicRmwOp::Smax,
            (AtomicOp::Apply(_), false) => AtomicRmwOp::Umax,
            (AtomicOp::Swap | AtomicOp::CompareSwap, _) => AtomicRmwOp::Xchg,
        };
        match expected.map(|expected| self.read_as(expected, int)) {
            Some(expected) => self
                .ops
                .b
                .ins()
                .atomic_cas(CHECKED, address, expected, value),
            None => self
                .ops
                .b
                .ins()
                .atomic_rmw(int, CHECKED, native, address, value),
        }
    }

    fn compare_swap_loop(
        &mut self,
        op: Op,
        ty: wavejit_ir::Type,
        address: Value,
        value: Value,
    ) -> Value {
        let ops = &mut self.ops;
        let int = scalar_type(ty.unsigned());
        let (retry, done) = (ops.b.create_block(), ops.b.create_block());
        let old = ops.b.append_block_param(retry, int);
        let first = ops.b.ins().atomic_load(int, CHECKED, address);
        ops.b.ins().jump(retry, &[first.into()]);
        ops.b.switch_to_block(retry);
        let args = [old, value].map(|bits| ops.cast(bits, scalar_type(ty)));
        let new = ops.scalar(op, ty, &args);
        let new = ops.cast(new, int);
        let seen = ops.b.ins().atomic_cas(CHECKED, address, old, new);
        let is_stored = ops.b.ins().icmp(IntCC::Equal, seen, old);
        ops.b
            .ins()
            .brif(is_stored, done, &[], retry, &[seen.into()]);
        ops.b.switch_to_block(done);
        seen
    }

    fn call(&mut self, call: &Call) {
        let after = self.ops.b.create_block();
        if let Some(unless) = call.unless {
            let slow = self.ops.b.create_block();
            let fast: Vec<BlockArg> = call
                .redirects
                .iter()
                .map(|redirect| self.read(redirect.fast).into())
                .collect();
            let skips = self.read(unless);
            self.ops.b.ins().brif(skips, after, &fast, slow, &[]);
            self.ops.b.switch_to_block(slow);
            self.ops.b.set_cold_block(slow);
        }
        let scalars = call
            .operands
            .iter()
            .flat_map(plan::Lanes::regs)
            .copied()
            .zip((0..).map(context::call_scalar));
        for (reg, offset) in [
            (Reg::FRAME, context::CALL_FRAME),
            (call.mask, context::CALL_MASK),
        ]
        .into_iter()
        .chain(scalars)
        {
            // The service finds constants, and what is already in memory, by itself.
            if matches!(self.plan.reg(reg).home, Home::Local | Home::Function) {
                let value = self.read(reg);
                self.ops
                    .b
                    .ins()
                    .store(CHECKED, value, self.context, offset as i32);
            }
        }
        let number = self.ops.constant(I32, self.calls.len() as u128);
        self.calls.push(call.clone());
        self.ops.b.ins().call(self.service, &[self.context, number]);
        let redirected = call
            .redirects
            .iter()
            .zip(std::iter::repeat(call.output).map_while(|output| output));
        let slow: Vec<BlockArg> = redirected
            .map(|(redirect, output)| self.address_in(output, redirect.output_offset).into())
            .collect();
        let is_stopped = self
            .ops
            .b
            .ins()
            .load(I32, CHECKED, self.context, context::STOPPED as i32);
        // Blocks that Cranelift adds to split edges would lie in the hot path.
        let [stops, goes_on] = [(); 2].map(|()| self.ops.b.create_block());
        self.ops.b.ins().brif(is_stopped, stops, &[], goes_on, &[]);
        for (block, target, args) in [(stops, self.stop, &[][..]), (goes_on, after, &slow)] {
            self.ops.b.switch_to_block(block);
            if call.unless.is_some() || block == stops {
                self.ops.b.set_cold_block(block);
            }
            self.ops.b.ins().jump(target, args);
        }
        let pointers: Vec<_> = call
            .redirects
            .iter()
            .map(|_| self.ops.b.append_block_param(after, I64))
            .collect();
        self.ops.b.switch_to_block(after);
        call.redirects
            .iter()
            .zip(pointers)
            .for_each(|(redirect, pointer)| self.write(redirect.dst, pointer));
    }
}

/// The integer type with a cell's size.
pub fn cell_type(cell: Cell) -> ir::Type {
    [I8, I16, I32, I64][cell.size().trailing_zeros() as usize]
}
