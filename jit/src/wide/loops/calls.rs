//! The calls that a loop makes to the service and to routines.
//!
//! Each puts its arguments where no scalar has its place, and goes through a *bridge* that all the
//! calls of its kind share. The bridge saves what the callee may overwrite, and leaves the slots that
//! the loop keeps in registers in their homes, where the callee may read or change them.

use super::LoopEmitter;
use super::general::{OPERAND, RESULT, part};
use crate::context;
use crate::plan::{Call, Home, Lanes, Reg};
use crate::service;
use crate::wide::assembler::{Label, Placed};
use crate::wide::unit::{CONTEXT, FRAME, in_context};
use iced_x86::Code::*;
use iced_x86::Register::{self, *};

/// The registers that hold something and that a callee may overwrite. With the return address they
/// take an odd number of qwords.
const SAVED: [Register; 6] = [CONTEXT, FRAME, RDX, RCX, R8, R9];

/// A call that its check usually skips. Its code comes after the loop's.
pub struct Rare<'a> {
    call: &'a Call,
    start: Label,
    after: Label,
}

/// The bridges that a loop needs.
#[derive(Default)]
pub struct Bridges {
    to_service: Option<Label>,
    to_routine: Option<Label>,
}

fn field(offset: u32) -> Placed {
    Placed::Memory(in_context(offset as i32).into())
}

impl<'a> LoopEmitter<'a, '_> {
    pub fn call(&mut self, call: &'a Call) {
        let Some(unless) = call.unless else {
            return self.make_call(call);
        };
        let [start, after] = [(); 2].map(|()| self.out.assembler.new_label());
        self.rare_calls.push(Rare { call, start, after });

        let skips = self.test(unless);
        self.jump_if(!skips, start);
        for redirect in &call.redirects {
            self.copy(redirect.dst, redirect.fast);
        }
        self.out.assembler.bind(after);
    }

    /// Emits what [`Self::call`] has left for later.
    pub fn finish_calls(&mut self) {
        for Rare { call, start, after } in std::mem::take(&mut self.rare_calls) {
            self.out.assembler.bind(start);
            self.make_call(call);
            self.jump(after);
        }

        if let Some(label) = self.bridges.to_service {
            self.bridge(label, |this| {
                this.load_bytes(RSI, part(RESULT, 4), 4);
                this.load_number(
                    RAX,
                    (service::serve as *const ()).expose_provenance() as u64,
                );
                this.emit(Call_rm64, &[part(RAX, 8)]);
            });
        }
        if let Some(label) = self.bridges.to_routine {
            // See `wavejit_routines::Entry`. Each register is read before it is overwritten.
            self.bridge(label, |this| {
                this.load_bytes(R8, field(context::CALL_MASK), 8);
                for (to, from) in [(RDX, FRAME), (RSI, CONTEXT), (RDI, R10), (RCX, OPERAND)] {
                    this.load_bytes(to, part(from, 8), 8);
                }
                this.emit(Call_rm64, &[part(RAX, 8)]);
            });
        }
    }

    fn make_call(&mut self, call: &Call) {
        let (number, routine) = self.out.calls.add(call, self.plan);
        let assembler = &mut self.out.assembler;

        let must_stop = if let Some(routine) = routine {
            let bridge = *self
                .bridges
                .to_routine
                .get_or_insert_with(|| assembler.new_label());
            self.store(field(context::CALL_MASK), call.mask, 8);
            if let Some(scalar) = call.operands.first().and_then(Lanes::as_splat) {
                self.load(OPERAND, scalar, 8);
            }
            self.load_number(R10, routine.site as u64);
            self.load_number(RAX, routine.entry as u64);
            self.emit(Call_rel32_64, &[Placed::Label(bridge)]);
            self.test_bytes(part(RAX, 1), 1)
        } else {
            let bridge = *self
                .bridges
                .to_service
                .get_or_insert_with(|| assembler.new_label());
            self.pass(Reg::FRAME, context::CALL_FRAME);
            self.pass(call.mask, context::CALL_MASK);
            for (position, &reg) in call.operands.iter().flat_map(Lanes::regs).enumerate() {
                self.pass(reg, context::call_scalar(position));
            }
            self.load_number(RESULT, number.into());
            self.emit(Call_rel32_64, &[Placed::Label(bridge)]);
            self.load_bytes(RESULT, field(context::STOPPED), 4);
            self.test_bytes(part(RESULT, 4), 4)
        };

        let stop = self.way_out(Option::None);
        self.jump_if(must_stop, stop);
        for redirect in &call.redirects {
            let output = call.output.expect("a redirect leads to the call's output");
            self.write_address(redirect.dst, self.home(output).plus(redirect.output_offset));
        }
    }

    /// The service finds constants, and what the plan keeps in memory, by itself.
    fn pass(&mut self, reg: Reg, offset: u32) {
        if matches!(self.plan.reg(reg).home, Home::Local | Home::Function) {
            self.store(field(offset), reg, self.size(reg));
        }
    }

    fn bridge(&mut self, label: Label, call: impl FnOnce(&mut Self)) {
        self.out.assembler.bind(label);
        self.store_pins(|_| true);
        for register in SAVED {
            self.emit(Push_r64, &[part(register, 8)]);
        }

        call(self);

        for register in SAVED.into_iter().rev() {
            self.emit(Pop_r64, &[part(register, 8)]);
        }
        self.load_pins(|_| true);
        self.emit(Retnq, &[]);
    }
}
