//! Lifts calls, returns, indirect jumps and the ends of a wave.
//!
//! `flow` only guesses where an address in registers leads. So the lifted code compares the real
//! address with the guess, and faults if they differ.

use super::{FailedAssertion, Lifter, Return};
use crate::amdgpu::Refusal;
use crate::amdgpu::flow::Site;
use crate::amdgpu::meanings::Flow;
use crate::amdgpu::meanings::control::unsupported_if;
use crate::amdgpu::wave::Expr;
use wavejit_ir::{TrapKind, Type};

const MAX_CALL_DEPTH: usize = 64;
const UNFORESEEN_TARGET: &str =
    "an indirect call, jump or return goes to an address that was not foreseen";
const PAST_THE_END: &str = "control ran past the end of the code";

impl<'a> Lifter<'a> {
    /// What an instruction does besides the jump that the structured form makes for it.
    pub(super) fn flow(
        &mut self,
        site: &Site,
        flow: Flow,
        caller: Option<Return>,
    ) -> Result<(), Refusal> {
        let ir = &self.wave.ir;

        match flow {
            Flow::Jump | Flow::Branch(..) => {}
            Flow::Stop => ir.builder().ret(),
            Flow::Trap if site.ends_block() => self.trap(""),
            // The debugger's trap does nothing without one.
            Flow::Trap => {}
            Flow::Padding => ir.builder().trap(TrapKind::Trap, PAST_THE_END),
            Flow::JumpRegister => self.jump_register(site, caller),
            Flow::Call => self.call(site, None)?,
            Flow::CallRegister => self.call_register(site)?,
        }
        Ok(())
    }

    /// A long jump if its target is known, and otherwise a return.
    fn jump_register(&self, site: &Site, caller: Option<Return>) {
        let ir = &self.wave.ir;

        if let Some(&target) = site.targets.first() {
            self.expect_target(site, target);
        } else if let Some(caller) = caller {
            self.expect_target(site, caller.offset);
            ir.builder().break_to(caller.block);
        } else {
            ir.builder().trap(TrapKind::Unsupported, UNFORESEEN_TARGET);
        }
    }

    fn call_register(&mut self, site: &Site) -> Result<(), Refusal> {
        if let [callee] = site.targets[..]
            && self.job.assert_fail == Some(callee.into())
        {
            self.expect_target(site, callee);
            FailedAssertion::save(self.wave);
            self.trap("a device assertion failed");
            return Ok(());
        }

        self.call(site, Some(self.pointer(site)))
    }

    /// Inlines each function that `site` may call. An indirect call's `pointer` picks among them.
    fn call(&mut self, site: &Site, pointer: Option<Expr<'a>>) -> Result<(), Refusal> {
        let ir = &self.wave.ir;
        let return_address = ir.constant(Type::U64, self.job.address(site.next()));
        self.wave
            .set(site.decoded.first.instruction.dst, return_address, None);

        self.check_nesting(site)?;
        let Some((&last, others)) = site.targets.split_last() else {
            return Ok(());
        };
        if let Some(pointer) = pointer {
            let tests = site
                .targets
                .iter()
                .map(|&callee| self.points_at(pointer, callee));
            if let Some(is_foreseen) = tests.reduce(|any, test| any | test) {
                unsupported_if(!is_foreseen, UNFORESEEN_TARGET);
            }
        }

        // Each callee returns by leaving this block, so the last needs no test of its own.
        let caller = Some(Return {
            block: ir.builder().begin_block(),
            offset: site.next(),
        });
        if let Some(pointer) = pointer {
            for &callee in others {
                let is_chosen = self.points_at(pointer, callee).value();
                ir.builder().begin_if(is_chosen);
                self.function(callee, caller)?;
                ir.builder().end();
            }
        }
        self.function(last, caller)?;
        ir.builder().end();
        Ok(())
    }

    /// Refuses a call that cannot be inlined.
    fn check_nesting(&self, site: &Site) -> Result<(), Refusal> {
        if self.call_stack.len() > MAX_CALL_DEPTH {
            let why = format!("nests calls more than {MAX_CALL_DEPTH} deep, which is the limit");
            return Err(site.refuse(&why));
        }

        let is_being_lifted = |callee| self.call_stack.contains(callee);
        if site.targets.iter().any(is_being_lifted) {
            return Err(site.refuse("may be a recursive call, and recursion is not supported"));
        }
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
    fn trap(&self, message: &str) {
        let trap = || self.wave.ir.builder().trap(TrapKind::Trap, message);
        self.wave.exec().when(trap);
        trap();
    }
}
