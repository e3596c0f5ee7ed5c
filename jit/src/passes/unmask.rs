//! Turns the divergent loops of machine code, which every lane runs until a mask is empty, into loops that lanes leave.
//!
//! ```text
//! loop(mask = first) {                  if first {
//!   ...                                   loop {
//!   if not any(stays) { break }             ...                    with `mask` true
//!   ...                                     if not stays { break }
//!   continue(mask = stays)                  ...
//! }                                     } }
//! ```
//!
//! That is right if a lane whose bit is off only idles: it touches no memory, changes no vote, and keeps the values
//! that the loop ends with. [`Idler`] shows this by following such a lane through one round.

use super::rewrite::empty_region;
use crate::analysis::index::{Def, Index, Side, target};
use crate::options::{Optimisation, Switches};
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::*;

/// Instructions that following one lane may take. Giving up only loses an optimisation.
const BUDGET: u32 = 4096;

/// Says whether a loop was changed. The next round of rewriting then drops its selects.
pub fn unmask_loops(kernel: &mut Kernel, switches: &Switches) -> bool {
    let flags = [(); 2].map(|()| kernel.new_value(Type::Bool));
    let constants =
        [0, 1].map(|bit| inst(InstKind::Const(bit), &[flags[bit as usize]], Loc::default()));
    kernel.body.insts.splice(..0, constants);
    let (index, indexed) = (Index::of(kernel), kernel.types.len());
    let mut body = std::mem::replace(
        &mut kernel.body,
        Region {
            insts: Vec::new(),
            exit: Exit::Return,
        },
    );
    let mut pass = Pass {
        kernel,
        switches,
        index,
        indexed,
        flags,
        changed: false,
    };
    pass.region(&mut body);
    pass.kernel.body = body;
    pass.changed
}

fn inst(kind: InstKind, results: &[Value], loc: Loc) -> Inst {
    Inst {
        kind,
        results: results.into(),
        loc,
    }
}

struct Pass<'a> {
    kernel: &'a mut Kernel,
    switches: &'a Switches,
    index: Index,
    /// The number of values that `index` knows.
    indexed: usize,
    /// The constants false and true.
    flags: [Value; 2],
    changed: bool,
}

/// A loop that can be unmasked.
struct Masked {
    /// The positions of the mask among the parameters, and of the test in the body.
    mask: usize,
    test: usize,
    stays: Value,
    /// The jump out of the loop.
    exit: Exit,
    /// What that jump carries in a lane that is off from the start.
    unchanged: Vec<Value>,
}

impl Pass<'_> {
    fn def(&self, value: Value) -> Def {
        if value.index() < self.indexed {
            self.index.def(value)
        } else {
            Def::Opaque
        }
    }

    fn negated(&self, value: Value) -> Option<Value> {
        if let Def::Pure(Op::Not, Type::Bool, [inverse, ..]) = self.def(value) {
            Some(inverse)
        } else {
            None
        }
    }

    fn region(&mut self, region: &mut Region) {
        for inst in &mut region.insts {
            inst.kind.regions_mut().for_each(|inner| self.region(inner));
            if let Some(masked) = self
                .switches
                .attempt(Optimisation::Unmask, || self.judge(&inst.kind))
            {
                self.unmask(inst, masked);
                self.changed = true;
            }
        }
    }

    /// The mask and the jump of an instruction that only jumps when the mask is empty.
    fn as_test<'i>(&self, inst: &'i Inst) -> Option<(Value, &'i Exit)> {
        let InstKind::If {
            label,
            cond,
            then,
            otherwise,
        } = &inst.kind
        else {
            return None;
        };
        let (vote, leaves, stays) = match self.negated(*cond) {
            Some(vote) => (vote, then, otherwise),
            None => (*cond, otherwise, then),
        };
        let Def::Wave(WaveOp::Any, mask) = self.def(vote) else {
            return None;
        };
        let jumps =
            leaves.insts.is_empty() && matches!(leaves.exit, Exit::Break(to, _) if to != *label);
        (jumps && *stays == empty_region(*label)).then_some((mask, &leaves.exit))
    }

    fn judge(&self, kind: &InstKind) -> Option<Masked> {
        let InstKind::Loop {
            label,
            params,
            init,
            body,
        } = kind
        else {
            return None;
        };
        let next =
            Some(body.exit.args()).filter(|_| target(&body.exit) == Some((*label, Side::Head)))?;
        let (test, (stays, exit)) = body
            .insts
            .iter()
            .enumerate()
            .find_map(|(at, inst)| Some((at, self.as_test(inst)?)))?;
        let mask = next.iter().position(|&arg| arg == stays)?;
        let (before, after) = (&body.insts[..test], &body.insts[test + 1..]);
        is_closed(before.iter().chain(after)).then_some(())?;

        // The round in which a lane's bit goes off, from the test on; and any later round.
        let leaving = Idler::follow(self, stays, after)?;
        let idle = Idler::follow(self, params[mask], before.iter().chain(after))?;
        (idle.value(stays) == self.flags[0]).then_some(())?;
        let unchanged = exit.args().iter().map(|&result| {
            if result == stays {
                return Some(self.flags[0]);
            }
            if result.index() < self.indexed && self.index.is_defined_before(result, *label) {
                return Some(result);
            }
            let kept = params
                .iter()
                .position(|&param| param == idle.value(result))?;
            (leaving.value(next[kept]) == result && idle.value(next[kept]) == params[kept])
                .then_some(init[kept])
        });
        Some(Masked {
            mask,
            test,
            stays,
            exit: exit.clone(),
            unchanged: unchanged.collect::<Option<_>>()?,
        })
    }

    fn logic(&mut self, insts: &mut Vec<Inst>, op: Op, args: &[Value], loc: Loc) -> Value {
        let result = self.kernel.new_value(Type::Bool);
        insts.push(inst(
            InstKind::Pure {
                op,
                ty: Type::Bool,
                args: args.into(),
            },
            &[result],
            loc,
        ));
        result
    }

    /// The loop becomes a block with its label and its results.
    fn unmask(
        &mut self,
        whole: &mut Inst,
        Masked {
            mask,
            test,
            stays,
            mut exit,
            unchanged,
        }: Masked,
    ) {
        let (kind, loc, [no, yes]) = (
            std::mem::replace(&mut whole.kind, InstKind::Const(0)),
            whole.loc,
            self.flags,
        );
        let InstKind::Loop {
            label: outer,
            params,
            mut init,
            mut body,
        } = kind
        else {
            unreachable!("only loops are judged")
        };
        // Compilers collect the lanes that have left in a second mask, and restore EXEC from that.
        let has_left = match self.def(stays) {
            Def::Pure(Op::And, _, [a, b, _]) if a == params[mask] => self.negated(b),
            Def::Pure(Op::And, _, [a, b, _]) if b == params[mask] => self.negated(a),
            _ => None,
        };
        let given = |stay: bool, args: &[Value]| -> Vec<Value> {
            let decided = |&arg: &Value| match arg {
                _ if arg == stays => [no, yes][usize::from(stay)],
                _ if Some(arg) == has_left => [yes, no][usize::from(stay)],
                _ => arg,
            };
            args.iter().map(decided).collect()
        };
        let [guard, label, own] = [(); 3].map(|()| self.kernel.new_label());
        let (first, last) = (
            std::mem::replace(&mut init[mask], yes),
            given(false, exit.args()),
        );
        body.exit = Exit::Continue(label, given(true, body.exit.args()));
        let leave = Box::new(Region {
            insts: Vec::new(),
            exit: Exit::Break(label, last.clone()),
        });
        let mut tests = Vec::new();
        let cond = self.logic(&mut tests, Op::Not, &[stays], loc);
        tests.push(inst(
            InstKind::If {
                label: own,
                cond,
                then: leave,
                otherwise: empty_region(own),
            },
            &[],
            loc,
        ));
        body.insts.splice(test..=test, tests);

        let [inner, mut results] = [(); 2].map(|()| -> Vec<Value> {
            last.iter()
                .map(|&value| self.kernel.new_value(self.kernel.type_of(value)))
                .collect()
        });
        let repeat = inst(
            InstKind::Loop {
                label,
                params,
                init,
                body,
            },
            &inner,
            loc,
        );
        let then = Box::new(Region {
            insts: vec![repeat],
            exit: Exit::Break(guard, inner),
        });
        let otherwise = Box::new(Region {
            insts: Vec::new(),
            exit: Exit::Break(guard, unchanged.clone()),
        });
        let mut insts = vec![inst(
            InstKind::If {
                label: guard,
                cond: first,
                then,
                otherwise,
            },
            &results,
            loc,
        )];
        for ((result, last), unchanged) in results.iter_mut().zip(last).zip(unchanged) {
            if last == yes {
                *result = self.logic(&mut insts, Op::Or, &[first, unchanged], loc);
            }
        }
        exit.args_mut().copy_from_slice(&results);
        whole.kind = InstKind::Block {
            label: outer,
            body: Box::new(Region { insts, exit }),
        };
    }
}

/// Whether instructions hold no barrier, and are left only by a trap.
fn is_closed<'i>(mut insts: impl Iterator<Item = &'i Inst>) -> bool {
    insts.all(|outer| {
        let (mut labels, mut is_closed) = (FxHashSet::default(), true);
        let mut note = |inst: &Inst| {
            labels.extend(inst.kind.label());
            is_closed &= !matches!(inst.kind, InstKind::Barrier(_));
        };
        note(outer);
        outer
            .kind
            .regions()
            .for_each(|region| region.each_inst(&mut note));
        for region in outer.kind.regions() {
            region.each_exit(&mut |exit| {
                is_closed &= target(exit)
                    .map_or(matches!(exit, Exit::Trap(..)), |to| labels.contains(&to.0));
            });
        }
        is_closed
    })
}

/// Follows a lane in which one boolean is false, and fails if the lane might do anything that shows.
struct Idler<'a> {
    pass: &'a Pass<'a>,
    /// Values that equal an earlier one in that lane.
    equal: FxHashMap<Value, Value>,
    /// What the lane may carry to each target, by label and [`Side`].
    jumps: FxHashMap<(Label, usize), Vec<Vec<Value>>>,
    budget: u32,
}

impl<'a> Idler<'a> {
    fn follow<'i>(
        pass: &'a Pass,
        off: Value,
        insts: impl IntoIterator<Item = &'i Inst>,
    ) -> Option<Self> {
        let equal = FxHashMap::from_iter([(off, pass.flags[0])]);
        let mut idler = Self {
            pass,
            equal,
            jumps: FxHashMap::default(),
            budget: BUDGET,
        };
        insts
            .into_iter()
            .try_for_each(|inst| idler.inst(inst))
            .map(|()| idler)
    }

    fn value(&self, value: Value) -> Value {
        match self.pass.def(value) {
            Def::Const(bit) if self.pass.kernel.type_of(value) == Type::Bool => {
                self.pass.flags[bit as usize]
            }
            _ => self.equal.get(&value).copied().unwrap_or(value),
        }
    }

    fn fold(&self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        let [no, yes] = self.pass.flags;
        let [a, b, c] = crate::analysis::index::padded(args).map(|arg| self.value(arg));
        let (decides, neutral) = if op == Op::And { (no, yes) } else { (yes, no) };
        match op {
            Op::Select if a == yes || b == c => Some(b),
            Op::Select if a == no => Some(c),
            _ if ty != Type::Bool => None,
            Op::Not if a == no || a == yes => Some(if a == no { yes } else { no }),
            Op::And | Op::Or if a == decides || b == decides => Some(decides),
            Op::And | Op::Or | Op::Xor if a == neutral => Some(b),
            Op::And | Op::Or | Op::Xor if b == neutral => Some(a),
            _ => None,
        }
    }

    fn region(&mut self, region: &Region) -> Option<()> {
        region.insts.iter().try_for_each(|inst| self.inst(inst))?;
        let (label, side) = target(&region.exit)?;
        let args = region
            .exit
            .args()
            .iter()
            .map(|&arg| self.value(arg))
            .collect();
        self.jumps
            .entry((label, side as usize))
            .or_default()
            .push(args);
        Some(())
    }

    /// Makes each phi equal to what all the jumps so far give it, and says whether that changed any.
    fn merge(&mut self, label: Label, side: Side, phis: &[Value]) -> bool {
        let jumps = self
            .jumps
            .get(&(label, side as usize))
            .map_or(&[][..], Vec::as_slice);
        let changed = phis.iter().enumerate().filter(|&(at, &phi)| {
            let first = jumps.first().map(|args| args[at]);
            let same = first
                .filter(|&first| jumps.iter().all(|args| args[at] == first))
                .unwrap_or(phi);
            self.equal.insert(phi, same) != Some(same)
        });
        changed.count() > 0
    }

    fn inst(&mut self, inst: &Inst) -> Option<()> {
        self.budget = self.budget.checked_sub(1)?;
        let [no, yes] = self.pass.flags;
        match &inst.kind {
            InstKind::Const(_)
            | InstKind::Query(_)
            | InstKind::Wave {
                op: WaveOp::InverseBallot,
                ..
            } => {}
            InstKind::Wave {
                op: WaveOp::Any | WaveOp::Ballot,
                args,
                ..
            } if self.value(args[0]) == no => {}
            InstKind::Pure { op, ty, args } => {
                self.equal.insert(
                    inst.results[0],
                    self.fold(*op, *ty, args).unwrap_or(inst.results[0]),
                );
            }
            InstKind::If {
                cond,
                then,
                otherwise,
                ..
            } => {
                let cond = self.value(*cond);
                let mut entered = [(then, no), (otherwise, yes)]
                    .into_iter()
                    .filter(|arm| arm.1 != cond);
                entered.try_for_each(|(arm, _)| self.region(arm))?;
            }
            InstKind::Block { body, .. } => self.region(body)?,
            InstKind::Loop {
                label,
                params,
                init,
                body,
            } => {
                let entry = init.iter().map(|&value| self.value(value)).collect();
                self.jumps
                    .insert((*label, Side::Head as usize), vec![entry]);
                self.merge(*label, Side::Head, params);
                self.region(body)?;
                while self.merge(*label, Side::Head, params) {
                    self.region(body)?;
                }
            }
            _ => return None,
        }
        if let Some(label) = inst.kind.label() {
            self.merge(label, Side::End, &inst.results);
            self.jumps.remove(&(label, Side::End as usize));
        }
        Some(())
    }
}
