//! Turns a jump that is taken when a mask is empty into one that each lane outside the mask takes.
//!
//! ```text
//! r = if any(mask) {                    r = if mask {
//!   select mask, x + 1, old               x + 1
//! } else { old }                        } else { old }
//!
//! if not any(mask) { break out(old) }   if not mask { break out(old) }
//! ...                                   ...
//! break out(select mask, x, old)        break out(x)
//! ```
//!
//! That is right if a lane outside the mask, which goes the long way, only idles there and then
//! arrives where the jump goes. What it carries must be known without its going there.

use super::idle_lane::Term;
use super::skips::{Outcome, Skip};
use super::{Unmasker, inst};
use crate::analysis::index::goes_to_end;
use rustc_hash::FxHashMap;
use wavejit_ir::{Exit, Inst, InstKind, Loc, Op, Type, Value, WaveOp};

impl Unmasker<'_, '_> {
    /// Makes the `if` test the mask itself. Gives the instructions that must go before it, and
    /// those that must go after it.
    pub(super) fn unmask_branch(&mut self, branch: &mut Inst, skip: &Skip) -> [Vec<Inst>; 2] {
        let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &mut branch.kind
        else {
            unreachable!("only an `if` is recognised")
        };
        if !skip.is_busy_first {
            std::mem::swap(then, otherwise);
        }
        *cond = skip.mask;

        let loc = branch.loc;
        let mut before = std::mem::take(&mut otherwise.insts);
        let mut copies = FxHashMap::default();
        self.copy(&mut before, &skip.copied, &mut copies, loc);
        let copy_of = |value| *copies.get(&value).unwrap_or(&value);

        let mut after = Vec::new();
        let mut late_copies = FxHashMap::default();
        for &value in &skip.afterwards.shared {
            let (Exit::Break(_, busy_args), Exit::Break(_, idle_args)) =
                (&mut then.exit, &mut otherwise.exit)
            else {
                unreachable!("values are shared only if both arms go to the end")
            };
            let phi = self.kernel.new_value(self.kernel.type_of(value));
            let mut idle_arg = value;
            late_copies.insert(value, self.share(&mut after, phi, &mut idle_arg, loc));
            branch.results.push(phi);
            busy_args.push(value);
            idle_args.push(idle_arg);
        }
        self.copy(&mut after, &skip.afterwards.copied, &mut late_copies, loc);

        // A uniform result is defined anew after the `if`, where its shape can be seen.
        let args = otherwise.exit.args_mut().iter_mut();
        for (position, (arg, &outcome)) in args.zip(&skip.outcomes).enumerate() {
            let (if_empty, ty) = (*arg, self.kernel.type_of(*arg));
            let if_busy = match outcome {
                Outcome::Unchanged => continue,
                Outcome::Idle(brought) => {
                    *arg = self.select(&mut before, [skip.vote, copy_of(brought), if_empty], loc);
                    continue;
                }
                Outcome::IdleAfterwards(brought) => {
                    let phi = self.kernel.new_value(ty);
                    let result = std::mem::replace(&mut branch.results[position], phi);
                    let brought = *late_copies.get(&brought).unwrap_or(&brought);
                    let if_idle = self.select(&mut after, [skip.vote, brought, if_empty], loc);
                    self.select(&mut after, [skip.mask, phi, if_idle], loc);
                    after.last_mut().expect("a select was just added").results[0] = result;
                    continue;
                }
                Outcome::Uniform(brought) => Some(copy_of(brought)),
                Outcome::Shared => None,
            };

            let phi = self.kernel.new_value(ty);
            let result = std::mem::replace(&mut branch.results[position], phi);
            let if_busy = if_busy.unwrap_or_else(|| self.share(&mut after, phi, arg, loc));
            self.select(&mut after, [skip.vote, if_busy, if_empty], loc);
            after.last_mut().expect("a select was just added").results[0] = result;
        }

        // An early exit keeps its place as the first arm.
        if !skip.is_busy_first && !goes_to_end(otherwise, *label) {
            std::mem::swap(then, otherwise);
            *cond = self.pure(&mut before, Op::Not, Type::Bool, &[skip.mask], loc);
        }
        [before, after]
    }

    /// Adds copies of operations to `insts`, and enters them in `copies`.
    fn copy(
        &mut self,
        insts: &mut Vec<Inst>,
        terms: &[(Value, Term)],
        copies: &mut FxHashMap<Value, Value>,
        loc: Loc,
    ) {
        for (value, term) in terms {
            let args = term.args.map(|arg| *copies.get(&arg).unwrap_or(&arg));
            let args = &args[..term.op.info().operands.len()];
            copies.insert(*value, self.pure(insts, term.op, term.ty, args, loc));
        }
    }

    /// Gives all lanes the value on which those of the mask agree. The others must bring zero to
    /// `phi`, which `idle_arg` is set to.
    fn share(
        &mut self,
        insts: &mut Vec<Inst>,
        phi: Value,
        idle_arg: &mut Value,
        loc: Loc,
    ) -> Value {
        let ty = self.kernel.type_of(phi).unsigned();
        let op = match ty {
            Type::Bool => WaveOp::Any,
            _ => WaveOp::ReduceOr,
        };
        *idle_arg = self.definitions.zeros[ty as usize];

        let shared = self.kernel.new_value(ty);
        let args = [phi].into_iter().collect();
        insts.push(inst(InstKind::Wave { op, ty, args }, &[shared], loc));
        shared
    }

    /// Adds a select, or for booleans the logic that stands for one.
    fn select(&mut self, insts: &mut Vec<Inst>, [cond, yes, no]: [Value; 3], loc: Loc) -> Value {
        let ty = self.kernel.type_of(no);
        if ty != Type::Bool {
            return self.pure(insts, Op::Select, ty, &[cond, yes, no], loc);
        }
        let inverse = self.pure(insts, Op::Not, ty, &[cond], loc);
        let if_true = self.pure(insts, Op::And, ty, &[cond, yes], loc);
        let if_false = self.pure(insts, Op::And, ty, &[inverse, no], loc);
        self.pure(insts, Op::Or, ty, &[if_true, if_false], loc)
    }
}
