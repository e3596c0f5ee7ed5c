//! Lifts calls, returns, indirect jumps and the ends of a wave.
//!
//! A call is either inlined here, or goes through the loop that `dispatch` makes. `flow` only
//! guesses where an address in registers leads. So the lifted code compares the real address with
//! the guess, and faults if they differ.

use super::{FailedAssertion, Lifter, Within};
use crate::amdgpu::Refusal;
use crate::amdgpu::flow::{Entry, Site};
use crate::amdgpu::meanings::Flow;
use crate::amdgpu::meanings::control::unsupported_if;
use crate::amdgpu::wave::Expr;
use wavejit_ir::calls::Caller;
use wavejit_ir::{TrapKind, Type};

const UNFORESEEN_TARGET: &str =
    "an indirect call, jump or return goes to an address that was not foreseen";
pub(super) const NO_FUNCTION: &str =
    "the call goes through a pointer that is not the address of a function in this code object";
const PAST_THE_END: &str = "control ran past the end of the code";

impl<'a> Lifter<'a> {
    /// What an instruction does besides the jump that the structured form makes for it.
    pub(super) fn flow(&self, site: &Site, flow: Flow, within: Within) -> Result<(), Refusal> {
        let ir = &self.wave.ir;

        match flow {
            Flow::Jump | Flow::Branch(..) => {}
            Flow::Stop => ir.builder().ret(),
            Flow::Trap if site.ends_block() => self.trap(""),
            // The debugger's trap does nothing without one.
            Flow::Trap => {}
            Flow::Padding => ir.builder().trap(TrapKind::Trap, PAST_THE_END),
            Flow::JumpRegister => self.jump_register(site, within),
            Flow::Call | Flow::CallRegister => self.call(site, within)?,
        }
        Ok(())
    }

    /// A long jump, a tail call or a return.
    fn jump_register(&self, site: &Site, within: Within) {
        let ir = &self.wave.ir;

        match (site.target, within) {
            (Some(target), _) => self.expect_target(site, target),
            (None, Within::Inlined { block, returns_to }) => {
                self.expect_target(site, returns_to);
                ir.builder().break_to(block);
            }
            (None, Within::Fragment(dispatch)) => {
                dispatch.record.note(self.wave, site);
                self.go_through(dispatch, site, self.pointer(site))
            }
            (None, Within::Kernel) => ir.builder().trap(TrapKind::Unsupported, UNFORESEEN_TARGET),
        }
    }

    fn call(&self, site: &Site, within: Within) -> Result<(), Refusal> {
        // The return address may go to the registers that held the pointer, so that is read first.
        let pointer = site.is_indirect().then(|| self.pointer(site));
        if let Some(callee) = site.target
            && site.goes_through_registers()
        {
            self.expect_target(site, callee);
        }

        if self.program.fails_assertion(site) {
            FailedAssertion::save(self.wave);
            self.trap("a device assertion failed");
            return Ok(());
        }

        let return_address = self.job.address(site.next());
        let return_address = self.wave.ir.constant(Type::U64, return_address);
        self.wave
            .set(site.decoded.first.instruction.dst, return_address, None);

        // Only fragments hold real calls.
        let dispatch = match within {
            Within::Fragment(dispatch) if self.program.is_real_call(site) => dispatch,
            _ => return self.inline(site, pointer),
        };
        dispatch.record.note(self.wave, site);
        if let Some(pointer) = pointer {
            self.go_through(dispatch, site, pointer);
        } else if let Some(callee) = site.target {
            self.go_to(dispatch, Entry::Function(callee));
        }
        Ok(())
    }

    /// Inlines each function that `site` may call. An indirect call's `pointer` picks among them.
    fn inline(&self, site: &Site, pointer: Option<Expr<'a>>) -> Result<(), Refusal> {
        let ir = &self.wave.ir;
        let program = self.program;

        // Each callee returns by leaving this block.
        let within = Within::Inlined {
            block: ir.builder().begin_block(),
            returns_to: site.next(),
        };
        let outer = self.callers.take();
        self.callers
            .replace([&[Caller::At(site.offset)], &*outer].concat().into());

        for &callee in program.callees(site) {
            let function = program.function(callee);
            if let Some(pointer) = pointer {
                let is_chosen = self.points_at(pointer, callee).value();
                ir.builder().begin_if(is_chosen);
                self.body(function, &function.body, within)?;
                ir.builder().end();
            } else {
                self.body(function, &function.body, within)?;
            }
        }

        self.callers.replace(outer);
        if pointer.is_some() {
            self.blame(site);
            self.trap(NO_FUNCTION);
        }
        ir.builder().end();
        Ok(())
    }

    /// The address that the indirect call or jump at `site` goes to.
    fn pointer(&self, site: &Site) -> Expr<'a> {
        self.wave
            .get(site.decoded.first.instruction.src[0], Type::U64)
    }

    fn points_at(&self, pointer: Expr<'a>, offset: u32) -> Expr<'a> {
        pointer.eq(self.job.address(offset) as i64)
    }

    /// Faults unless the indirect call or jump at `site` goes to `offset`.
    fn expect_target(&self, site: &Site, offset: u32) {
        let is_foreseen = self.points_at(self.pointer(site), offset);
        unsupported_if(!is_foreseen, UNFORESEEN_TARGET);
    }

    /// Stops the wave, and blames its first active lane if it has one.
    pub(super) fn trap(&self, message: &str) {
        let trap = || self.wave.ir.builder().trap(TrapKind::Trap, message);
        self.wave.exec().when(trap);
        trap();
    }
}
