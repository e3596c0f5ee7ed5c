//! Calls the units that `crate::wide` has emitted.

use super::function::{Address, CHECKED, Emitter};
use super::link;
use crate::plan::Reg;
use crate::wide::{LoopUnit, Unit};
use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature, Value, types::*};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::Switch;
use wavejit_ir::Type;

/// `code_offset` is where the units' code starts among their bytes.
impl Emitter<'_, '_> {
    pub fn call_unit(&mut self, unit: &Unit, code_offset: u32) {
        self.pass_inputs(unit, true);
        self.call_and_take_outputs(unit, code_offset);
    }

    /// Calls a whole loop, and goes on where it says.
    pub fn run_loop(&mut self, lp: &LoopUnit, code_offset: u32) {
        self.pass_inputs(&lp.unit, false);
        let way = self.call_and_take_outputs(&lp.unit, code_offset);

        self.leave_for(lp.ways_out.iter().copied(), |this, mut targets| {
            let last = targets.pop().unwrap_or(this.stop);
            let mut switch = Switch::new();
            for (target, number) in targets.into_iter().zip(0..) {
                switch.set_entry(number, target);
            }
            switch.emit(&mut this.ops.b, way, last);
        });
    }

    fn pass_inputs(&mut self, unit: &Unit, spreads_booleans: bool) {
        for input in &unit.inputs {
            let mut value = self.read(input.reg);
            if spreads_booleans && self.plan.reg(input.reg).ty == Type::Bool {
                value = self.ops.b.ins().bmask(I32, value);
            }
            let field = Address::new(self.context, input.offset);
            self.ops.store(CHECKED, value, field);
        }
    }

    /// Gives what the unit returns, which means something only for a loop.
    fn call_and_take_outputs(&mut self, unit: &Unit, code_offset: u32) -> Value {
        let mut args = vec![self.context, self.read(Reg::FRAME)];
        args.extend(unit.pointers.iter().map(|&pointer| self.read(pointer)));

        let function = &mut *self.ops.b.func;
        let signature = *self.unit_signatures.entry(args.len()).or_insert_with(|| {
            let mut signature = Signature::new(CallConv::SystemV);
            signature.params = vec![AbiParam::new(I64); args.len()];
            signature.returns.push(AbiParam::new(I32));
            function.import_signature(signature)
        });
        let callee = link::import_unit(function, code_offset + unit.offset, signature);
        let call = self.ops.b.ins().call(callee, &args);

        for output in &unit.outputs {
            let field = Address::new(self.context, output.offset);
            let value = self.ops.load(self.type_of(output.reg), CHECKED, field);
            self.write(output.reg, value);
        }
        self.ops.b.inst_results(call)[0]
    }
}
