//! Calls the units that `crate::wide` has emitted.

use super::function::{Address, CHECKED, Emitter};
use super::link;
use crate::plan::Reg;
use crate::wide::Unit;
use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature, types::*};
use cranelift_codegen::isa::CallConv;
use wavejit_ir::Type;

impl Emitter<'_, '_> {
    /// `code_offset` is where the units' code starts among their bytes.
    pub fn call_unit(&mut self, unit: &Unit, code_offset: u32) {
        for input in &unit.inputs {
            let mut value = self.read(input.reg);
            if self.plan.reg(input.reg).ty == Type::Bool {
                value = self.ops.b.ins().bmask(I32, value);
            }
            let field = Address::new(self.context, input.offset);
            self.ops.store(CHECKED, value, field);
        }

        let mut args = vec![self.context, self.read(Reg::FRAME)];
        args.extend(unit.pointers.iter().map(|&pointer| self.read(pointer)));

        let function = &mut *self.ops.b.func;
        let signature = *self.unit_signatures.entry(args.len()).or_insert_with(|| {
            let mut signature = Signature::new(CallConv::SystemV);
            signature.params = vec![AbiParam::new(I64); args.len()];
            function.import_signature(signature)
        });
        let callee = link::import_unit(function, code_offset + unit.offset, signature);
        self.ops.b.ins().call(callee, &args);

        for output in &unit.outputs {
            let field = Address::new(self.context, output.offset);
            let value = self.ops.load(self.type_of(output.reg), CHECKED, field);
            self.write(output.reg, value);
        }
    }
}
