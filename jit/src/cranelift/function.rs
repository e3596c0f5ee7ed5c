//! Emits the blocks of one function, and keeps track of where its registers are.

use super::ops::{Ops, scalar_type};
use super::scalar_loops::{self, ScalarLoop};
use super::{DONE, signature};
use crate::options::Switches;
use crate::plan::{BlockId, Exit, Home, Plan, Reg, Slot, Step};
use crate::service::Calls;
use crate::wide::{self, BlockUnits, Units};
use cranelift_codegen::ir::{self, types::*, *};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch, Variable};
use rustc_hash::FxHashMap;

/// For memory that has been checked, and may be unaligned.
pub const CHECKED: MemFlagsData = MemFlagsData::new().with_notrap();

/// A host address, in the form that an instruction takes.
#[derive(Clone, Copy)]
pub struct Address {
    pub base: Value,
    pub offset: i32,
}

impl Address {
    pub fn new(base: Value, offset: i32) -> Self {
        Self { base, offset }
    }

    pub fn plus(self, bytes: u32) -> Self {
        Self::new(self.base, self.offset + bytes as i32)
    }
}

/// Emits the functions of one plan, one after another.
pub struct PlanEmitter<'a> {
    plan: &'a Plan,
    isa: &'a OwnedTargetIsa,
    switches: &'a Switches,
    units: Option<&'a Units>,
    /// Per block, whether a function can be entered there.
    is_entry: Vec<bool>,
    scalar_loops: FxHashMap<BlockId, ScalarLoop>,
    plan_cost: u32,
    pub calls: Calls,
}

/// The scalar loop that is being emitted.
struct OpenLoop {
    head: BlockId,
    last: BlockId,
    /// Where jumps to the head go from outside.
    way_in: Block,
    /// What was loaded or computed there.
    invariants: FxHashMap<Reg, Value>,
}

/// Emits one function.
pub struct Emitter<'a, 'f> {
    pub plan: &'a Plan,
    pub switches: &'a Switches,
    pub ops: Ops<'f>,
    pub calls: &'a mut Calls,
    /// The signature of every routine.
    pub routine_signature: SigRef,
    /// The code of the stretches, unless Cranelift is to make that too.
    units: Option<&'a Units>,
    /// By the number of arguments.
    pub unit_signatures: FxHashMap<usize, SigRef>,
    pub service: FuncRef,
    pub context: Value,
    /// The block that returns `DONE`.
    pub stop: Block,
    /// The plan's blocks that are in this function.
    blocks: FxHashMap<BlockId, Block>,
    variables: FxHashMap<Reg, Variable>,
    /// The registers that the current block of the plan has written, or that its loop has loaded.
    written: FxHashMap<Reg, Value>,
    scalar_loops: &'a FxHashMap<BlockId, ScalarLoop>,
    open_loop: Option<OpenLoop>,
    /// The number of the kernel's loops around the current block.
    pub depth: u32,
    /// See [`super::strip_shape::plan_cost`].
    pub plan_cost: u32,
}

impl<'a> PlanEmitter<'a> {
    pub fn new(
        plan: &'a Plan,
        isa: &'a OwnedTargetIsa,
        switches: &'a Switches,
        units: Option<&'a Units>,
        calls: Calls,
    ) -> Self {
        let mut is_entry = vec![false; plan.blocks.len()];
        is_entry[BlockId::ENTRY.0 as usize] = true;
        for &id in &plan.order {
            let block = plan.block(id);
            for target in block.exit.targets() {
                is_entry[target.0 as usize] |= plan.block(target).part != block.part;
            }
        }

        Self {
            plan,
            isa,
            switches,
            units,
            is_entry,
            scalar_loops: scalar_loops::find(plan, switches),
            plan_cost: super::strip_shape::plan_cost(plan),
            calls,
        }
    }

    fn has_feature(&self, name: &str) -> bool {
        let flags = self.isa.isa_flags();
        let flag = flags.iter().find(|flag| flag.name == name);
        flag.is_some_and(|flag| flag.as_bool() == Some(true))
    }

    /// Emits a function that takes the context and the block to start at, and returns the block
    /// that another function must go on at, or `DONE`.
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

        let entry = b.create_block();
        let stop = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let context = b.block_params(entry)[0];
        let wanted = b.block_params(entry)[1];
        let own: FxHashMap<_, _> = blocks.iter().map(|&id| (id, b.create_block())).collect();

        // Go to the block that the caller asks for.
        let mut entries = blocks.to_vec();
        entries.retain(|id| self.is_entry[id.0 as usize]);
        if let [only] = entries[..] {
            b.ins().jump(own[&only], &[]);
        } else {
            let mut switch = Switch::new();
            for id in entries {
                switch.set_entry(id.0.into(), own[&id]);
            }
            switch.emit(&mut b, wanted, stop);
        }

        // See `wavejit_routines::Entry`.
        let mut routine_signature = Signature::new(self.isa.default_call_conv());
        routine_signature.params = vec![AbiParam::new(I64); 5];
        routine_signature.returns.push(AbiParam::new(I8));
        let routine_signature = b.import_signature(routine_signature);

        let ops = Ops {
            b,
            is_x86: self.has_feature("has_sse41"),
            is_sse: self.has_feature("has_sse3") && !self.has_feature("has_avx"),
        };
        let mut emitter = Emitter {
            plan: self.plan,
            switches: self.switches,
            ops,
            calls: &mut self.calls,
            routine_signature,
            units: self.units,
            unit_signatures: FxHashMap::default(),
            service,
            context,
            stop,
            blocks: own,
            variables: FxHashMap::default(),
            written: FxHashMap::default(),
            scalar_loops: &self.scalar_loops,
            open_loop: None,
            depth: 0,
            plan_cost: self.plan_cost,
        };
        for &id in blocks {
            emitter.block(id);
        }
        emitter.return_from(stop, DONE);

        emitter.ops.b.seal_all_blocks();
        emitter.ops.b.finalize(self.isa.frontend_config());
    }
}

impl Emitter<'_, '_> {
    fn return_from(&mut self, block: Block, next: u32) {
        self.ops.b.switch_to_block(block);
        let next = self.ops.constant(I32, next.into());
        self.ops.b.ins().return_(&[next]);
    }

    fn block(&mut self, id: BlockId) {
        let block = self.plan.block(id);
        let units = self.units.map(|all| (all.of_block(id), all.code_offset));
        if matches!(units, Some((BlockUnits::InLoop, _))) {
            return;
        }

        self.ops.b.switch_to_block(self.blocks[&id]);
        if block.cold {
            self.ops.b.set_cold_block(self.blocks[&id]);
        }
        self.written.clear();
        self.depth = block.depth;

        if let Some(scalar_loop) = self.scalar_loops.get(&id) {
            self.open(id, scalar_loop);
        }
        if let Some(open) = &self.open_loop {
            self.written.extend(&open.invariants);
        }

        match units {
            Some((BlockUnits::Loop(unit), code_offset)) => return self.run_loop(unit, code_offset),
            Some((BlockUnits::Pieces(units), code_offset)) => {
                let mut units = units.iter();
                for piece in wide::pieces(&block.steps) {
                    if wide::needs_code(piece) {
                        let unit = units.next().expect("each such piece has its unit");
                        self.call_unit(unit, code_offset);
                    } else if !wide::is_part_of_unit(&piece[0]) {
                        self.step_unless_hoisted(&piece[0]);
                    }
                }
            }
            _ => block
                .steps
                .iter()
                .for_each(|step| self.step_unless_hoisted(step)),
        }
        self.exit(&block.exit);

        if let Some(open) = self.open_loop.take_if(|open| open.last == id) {
            self.blocks.insert(open.head, open.way_in);
        }
    }

    fn step_unless_hoisted(&mut self, step: &Step) {
        if let (Some(open), Step::Pure { dst, .. }) = (&self.open_loop, step)
            && open.invariants.contains_key(dst)
        {
            return;
        }
        self.step(step);
    }

    /// Gets a loop's invariants, and goes on in a block at which its later rounds start.
    fn open(&mut self, head: BlockId, scalar_loop: &ScalarLoop) {
        for &reg in &scalar_loop.invariants {
            let value = self.read(reg);
            self.written.insert(reg, value);
        }
        for step in &scalar_loop.hoisted {
            self.step(step);
        }

        let round = self.ops.b.create_block();
        self.ops.b.ins().jump(round, &[]);
        self.ops.b.switch_to_block(round);
        if self.plan.block(head).cold {
            self.ops.b.set_cold_block(round);
        }

        self.open_loop = Some(OpenLoop {
            head,
            last: scalar_loop.last,
            way_in: self.blocks[&head],
            invariants: self.written.clone(),
        });
        self.blocks.insert(head, round);
    }

    /// Ends the current block by `jump`, which is given Cranelift's block for each of `targets`.
    /// `None` ends the workgroup.
    pub fn leave_for(
        &mut self,
        targets: impl IntoIterator<Item = Option<BlockId>>,
        jump: impl FnOnce(&mut Self, Vec<Block>),
    ) {
        // A jump to another function goes to a stub that returns the block's number.
        let mut blocks = Vec::new();
        let mut stubs = Vec::new();
        for target in targets {
            let own = target.map_or(Some(&self.stop), |id| self.blocks.get(&id));
            blocks.push(own.copied().unwrap_or_else(|| {
                let stub = self.ops.b.create_block();
                stubs.extend(target.map(|id| (stub, id)));
                stub
            }));
        }

        jump(self, blocks);
        for (stub, target) in stubs {
            self.return_from(stub, target.0);
        }
    }

    fn exit(&mut self, exit: &Exit) {
        let operand = exit.operand().map(|reg| self.read(reg));
        let targets = exit.targets().into_iter().map(Some);
        self.leave_for(targets, |this, targets| this.jump(exit, operand, targets));
    }

    fn jump(&mut self, exit: &Exit, operand: Option<Value>, targets: Vec<Block>) {
        let b = &mut self.ops.b;
        match (exit, operand) {
            (Exit::Branch(..), Some(cond)) => b.ins().brif(cond, targets[0], &[], targets[1], &[]),
            (Exit::Switch(..), Some(position)) => {
                let mut jump_to = |target| b.func.dfg.block_call(target, &[]);
                let jumps: Vec<_> = targets.into_iter().map(&mut jump_to).collect();
                let table = JumpTableData::new(jump_to(self.stop), &jumps);
                let table = b.create_jump_table(table);
                b.ins().br_table(position, table)
            }
            (Exit::Jump(_), _) => b.ins().jump(targets[0], &[]),
            _ => b.ins().jump(self.stop, &[]),
        };
    }

    pub fn type_of(&self, reg: Reg) -> ir::Type {
        let info = self.plan.reg(reg);
        if info.wide {
            I128
        } else {
            scalar_type(info.ty)
        }
    }

    /// The address of a home that is in memory.
    fn locate(&mut self, home: Home) -> Option<Address> {
        match home {
            Home::Context(offset) => Some(Address::new(self.context, offset as i32)),
            Home::Frame(offset) => Some(Address::new(self.read(Reg::FRAME), offset as i32)),
            Home::Local | Home::Function | Home::Const(_) => None,
        }
    }

    pub fn locate_slot(&mut self, slot: Slot) -> Address {
        self.locate(self.plan.slot(slot).home)
            .expect("a slot that outlives its stretch is in memory")
    }

    fn variable(&mut self, reg: Reg) -> Variable {
        let ty = self.type_of(reg);
        let entry = self.variables.entry(reg);
        *entry.or_insert_with(|| self.ops.b.declare_var(ty))
    }

    pub fn read(&mut self, reg: Reg) -> Value {
        self.read_as(reg, self.type_of(reg))
    }

    /// Reads a register's bits as `ty`.
    pub fn read_as(&mut self, reg: Reg, ty: ir::Type) -> Value {
        let home = self.plan.reg(reg).home;
        let value = if reg == Reg::CONTEXT {
            self.context
        } else if let Some(&value) = self.written.get(&reg) {
            value
        } else if let Home::Const(bits) = home {
            self.ops.constant(ty, bits)
        } else if let Some(address) = self.locate(home) {
            // Loading it as the type that is wanted saves a move between kinds of register.
            let own = self.type_of(reg);
            let loaded = if own.bits() == ty.bits() { ty } else { own };
            self.ops.load(loaded, CHECKED, address)
        } else {
            let variable = self.variable(reg);
            self.ops.b.use_var(variable)
        };
        self.ops.cast(value, ty)
    }

    pub fn write(&mut self, reg: Reg, value: Value) {
        let home = self.plan.reg(reg).home;
        let value = self.ops.cast(value, self.type_of(reg));
        if let Some(address) = self.locate(home) {
            self.ops.store(CHECKED, value, address);
        } else if home == Home::Function {
            let variable = self.variable(reg);
            self.ops.b.def_var(variable, value);
        }
        self.written.insert(reg, value);
    }
}
