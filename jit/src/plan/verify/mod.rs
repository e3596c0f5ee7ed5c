//! Checks that a plan is well formed, and above all that it cannot touch memory that it must not.
//!
//! In a plan that passes:
//!
//! - **Every access is covered** (`accesses`). Its pointer, size, pattern and direction are within
//!   what its [`Check`] vouches for, and a store writes only the lanes of the check's mask. Either
//!   every path to the access takes a branch on which the check has passed, or a call redirects the
//!   pointer to a large enough slot whenever it has not, or the check always passes.
//! - **Every such check has its evidence** (`evidence`). Its flag implies its comparisons. For
//!   evenly spaced lanes, these show that the whole run lies inside the bounds; for a gather or a
//!   scatter, that every lane's index is below the count or clamped; and a range ends inside its array.
//! - A shuffle reads only lanes of its slot.
//! - Each variable is written before it is read, on every path that a wave can take (`flow`).
//! - Operands have the sizes that their steps expect (`types`).
//! - No lane of a stretch can see that another has run ahead (`layout`).
//! - Once it is finished, the code generator has each of its steps, and each variable's home is
//!   aligned, lies inside its area and lasts as long as the variable (`layout`).
//!
//! It takes these on trust, and the files named give the reasons:
//!
//! - The bounds themselves, and reads of the runner's data (`lower/window.rs`).
//! - The ranges from the analysis, and that a proven pointer is the sum of the terms that they
//!   describe (`lower/check/runs.rs`).
//! - How the count of valid indices and the pointer to the first follow from the bounds, and the
//!   constants by which tested indices are then scaled and moved (`lower/check/indices.rs`).
//! - How the test of a run's active lanes follows from their mask (`lower/check/active.rs`).
//! - The routines that gather and scatter, which make their own checks (`wavejit-routines`).
//! - Where each wave's and lane's copy of a private array lies (`lower/check/mod.rs`).
//! - That a loop over lanes stays inside the wave (`lane_loop.rs`).
//! - That variables which share a home never live at the same time (`homes.rs`).

mod accesses;
mod evidence;
mod flow;
mod layout;
mod types;

use super::print::Printer;
use super::{Plan, Step, Touch};
use flow::{Flow, Point};

#[cfg(doc)]
use super::Check;

/// How far a plan has come, and so which rules apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Lowered,
    /// It is legal, its stretches are formed, and its variables have homes.
    Finished,
}

/// A broken rule, which is a bug in the compiler.
#[derive(Debug, thiserror::Error)]
#[error("the plan is wrong, please report it: {rule}, at `{step}` in {block} ({stage:?})")]
pub struct PlanError {
    pub rule: &'static str,
    step: String,
    block: super::BlockId,
    stage: Stage,
}

/// Nothing, or the rule that is broken.
type Verdict = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

struct Verifier<'a> {
    plan: &'a Plan,
    flow: Flow<'a>,
    stage: Stage,
}

pub fn verify(plan: &Plan, stage: Stage) -> Result<(), PlanError> {
    let flow = Flow::of(plan);
    let verifier = Verifier { plan, flow, stage };

    for (position, &id) in plan.order.iter().enumerate() {
        if !verifier.flow.is_reachable(position) {
            continue;
        }
        let block = plan.block(id);
        let error = |rule, step| PlanError {
            rule,
            step,
            block: id,
            stage,
        };

        for (number, step) in block.steps.iter().enumerate() {
            verifier
                .step(step, Point::new(position, number))
                .map_err(|rule| error(rule, Printer(plan).step(step)))?;
        }
        if let Some(reg) = block.exit.operand() {
            verifier
                .touch(Touch::Read(reg), Point::new(position, block.steps.len()))
                .map_err(|rule| error(rule, Printer(plan).exit(&block.exit)))?;
        }
    }
    Ok(())
}

impl Verifier<'_> {
    fn step(&self, step: &Step, at: Point) -> Verdict {
        for (op, touch) in flow::touches(step) {
            self.touch(touch, Point { op, ..at })?;
        }
        self.types(step)?;
        self.accesses(step, at)?;
        if self.stage == Stage::Finished {
            self.finished_step(step)?;
        }
        Ok(())
    }

    fn touch(&self, touch: Touch, at: Point) -> Verdict {
        let Some(variable) = touch.variable(self.plan.regs.len()) else {
            return Ok(());
        };
        let is_input = match self.plan.regs.get(variable) {
            Some(reg) => reg.is_input,
            None => self.plan.slots[variable - self.plan.regs.len()].is_input,
        };
        if is_input {
            return Ok(());
        }

        // Lowering writes each variable once before any branch that writes it again.
        let first_write = self.flow.writes(touch).first().copied();
        let first_write = first_write.ok_or("a variable is read but never written")?;
        require(
            touch.writes() || self.flow.dominates(first_write, at),
            "a variable may be read before it is written",
        )?;

        if self.stage == Stage::Finished {
            self.home(touch, first_write, at)?;
        }
        Ok(())
    }
}
