//! Finds the booleans that need no register, since their one user can work them out in the flags.
//!
//! ```text
//! r1 = lt.u64 r2, r3
//! r4 = not r1                           cmp r2, r3
//! branch r4, ...                        jae ...
//! ```

use super::spans::Spans;
use crate::plan::{Block, Home, Level, Plan, Reg, Step, Touch};
use rustc_hash::FxHashMap;
use wavejit_ir::{Op, Type};

#[derive(Clone, Copy)]
pub enum Condition {
    /// Of integers.
    Compare {
        op: Op,
        ty: Type,
        args: [Reg; 2],
    },
    Not(Reg),
    Copy(Reg),
}

impl Condition {
    /// With the register that the step writes it to.
    pub fn of(plan: &Plan, step: &Step) -> Option<(Reg, Self)> {
        match *step {
            Step::Pure { dst, op, ty, args } => match op {
                Op::Eq | Op::Ne | Op::Lt | Op::Le if !ty.is_float() => {
                    let args = [args[0], args[1]];
                    Some((dst, Self::Compare { op, ty, args }))
                }
                Op::Not if ty == Type::Bool => Some((dst, Self::Not(args[0]))),
                _ => None,
            },
            Step::Move { dst, src } if plan.reg(src).ty == Type::Bool => {
                Some((dst, Self::Copy(src)))
            }
            _ => None,
        }
    }

    fn operands(&self) -> &[Reg] {
        match self {
            Self::Compare { args, .. } => args,
            Self::Not(reg) | Self::Copy(reg) => std::slice::from_ref(reg),
        }
    }
}

/// The conditions whose steps are put off until they are tested.
#[derive(Default)]
pub struct Deferred(FxHashMap<Reg, Condition>);

impl Deferred {
    pub fn add_block(&mut self, plan: &Plan, spans: &Spans, block: &Block) {
        // Going backwards: the step at which each register is next tested, and next written.
        let mut tested_at: FxHashMap<Reg, usize> = FxHashMap::default();
        let mut written_at: FxHashMap<Reg, usize> = FxHashMap::default();
        tested_at.extend(block.exit.operand().map(|reg| (reg, block.steps.len())));

        for (position, step) in block.steps.iter().enumerate().rev() {
            if let Some((dst, condition)) = Condition::of(plan, step)
                && let Some(&test) = tested_at.get(&dst)
                && plan.reg(dst).home == Home::Local
                && spans.has_one_use(dst)
                && condition.operands().iter().all(|&operand| {
                    let is_rewritten = written_at.get(&operand).is_some_and(|&at| at < test);
                    !is_rewritten && !shares_its_home(plan, operand)
                })
            {
                self.0.insert(dst, condition);
                if let Condition::Not(inner) | Condition::Copy(inner) = condition {
                    tested_at.insert(inner, test);
                }
                continue;
            }

            tested_at.extend(tested_by(step).map(|reg| (reg, position)));
            step.touches(&mut |touch| {
                if let Touch::Write(reg) = touch {
                    written_at.insert(reg, position);
                }
            });
        }
    }

    pub fn get(&self, reg: Reg) -> Option<Condition> {
        self.0.get(&reg).copied()
    }

    /// Whether a step is left out where it stands.
    pub fn includes(&self, step: &Step) -> bool {
        matches!(step, Step::Pure { dst, .. } | Step::Move { dst, .. } if self.0.contains_key(dst))
    }

    /// Visits the registers that a use of `reg` really reads.
    pub fn each_source(&self, reg: Reg, visit: &mut impl FnMut(Reg)) {
        let Some(condition) = self.get(reg) else {
            return visit(reg);
        };
        for &operand in condition.operands() {
            self.each_source(operand, visit);
        }
    }
}

/// The register that a step only compares with zero.
fn tested_by(step: &Step) -> Option<Reg> {
    match step {
        Step::Pure {
            op: Op::Select,
            args,
            ..
        } => Some(args[0]),
        Step::Call(call) => call.unless,
        _ => None,
    }
}

/// Whether another register may take this one's place in memory after its last mention.
fn shares_its_home(plan: &Plan, reg: Reg) -> bool {
    let info = plan.reg(reg);
    let is_in_memory = matches!(info.home, Home::Context(_) | Home::Frame(_));
    is_in_memory && info.level == Level::Wave && !info.is_input
}
