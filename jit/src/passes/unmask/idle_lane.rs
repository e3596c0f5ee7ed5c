//! Follows a lane in which one boolean is false, and fails if the lane might do anything that
//! shows.
//!
//! **Lattice.** In that lane, a value equals an earlier one or a boolean constant; or it is known
//! only as itself.
//!
//! **Invariant.** Each equality holds on every path that the lane can take. An inner loop's
//! parameters start as equal to their first values, and its body is followed again until no jump
//! takes an equality away.

use super::recognise::Definitions;
use crate::analysis::boolean::{Gate, Simplest, simplest};
use crate::analysis::index::{Def, Side, padded, target};
use rustc_hash::FxHashMap;
use wavejit_ir::{Inst, InstKind, Label, Op, Region, Type, Value, WaveOp};

/// Instructions that following one lane may take. Giving up only loses an optimisation.
const MAX_STEPS: u32 = 4096;

pub struct IdleLane<'a> {
    definitions: &'a Definitions,
    equals: FxHashMap<Value, Value>,
    /// What the lane may carry to each target.
    jumps: FxHashMap<(Label, Side), Vec<Vec<Value>>>,
    steps_left: u32,
}

impl<'a> IdleLane<'a> {
    /// What is known after `insts` in a lane where `off` is false, if that lane only idles.
    pub fn follow<'k>(
        definitions: &'a Definitions,
        off: Value,
        insts: impl IntoIterator<Item = &'k Inst>,
    ) -> Option<Self> {
        let mut lane = Self {
            definitions,
            equals: FxHashMap::from_iter([(off, definitions.no)]),
            jumps: FxHashMap::default(),
            steps_left: MAX_STEPS,
        };
        for inst in insts {
            lane.inst(inst)?;
        }
        Some(lane)
    }

    /// The earliest value that `value` equals in this lane.
    pub fn value(&self, value: Value) -> Value {
        match self.definitions.def(value) {
            Def::Const(bits) if self.definitions.types[value.index()] == Type::Bool => {
                self.definitions.constant(bits != 0)
            }
            _ => self.equals.get(&value).copied().unwrap_or(value),
        }
    }

    fn values(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// An earlier value that the result of a pure operation equals.
    fn fold(&self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        let Definitions { no, yes, .. } = *self.definitions;
        let [a, b, c] = padded(args).map(|arg| self.value(arg));
        if op == Op::Select {
            return if a == yes || b == c {
                Some(b)
            } else {
                (a == no).then_some(c)
            };
        }

        // The operands have been folded already, so only the constants among them are looked into.
        let def_of = |value| match self.definitions.def(value) {
            constant @ Def::Const(_) => constant,
            _ => Def::Opaque,
        };
        match simplest(Gate::of(op, ty)?, [a, b], def_of) {
            Simplest::Constant(holds) => Some(self.definitions.constant(holds)),
            Simplest::Part(part) => Some(part),
            Simplest::Itself | Simplest::Unknown => None,
        }
    }

    fn region(&mut self, region: &Region) -> Option<()> {
        for inst in &region.insts {
            self.inst(inst)?;
        }
        // A return or a trap shows.
        let target = target(&region.exit)?;
        let args = self.values(region.exit.args());
        self.jumps.entry(target).or_default().push(args);
        Some(())
    }

    /// Makes each phi equal to what all the jumps so far give it, and says whether that changed
    /// any.
    fn merge(&mut self, label: Label, side: Side, phis: &[Value]) -> bool {
        let jumps = self.jumps.entry((label, side)).or_default();
        let mut changed = false;
        for (position, &phi) in phis.iter().enumerate() {
            let mut incoming = jumps.iter().map(|args| args[position]);
            let same = match incoming.next() {
                Some(first) if incoming.all(|other| other == first) => first,
                _ => phi,
            };
            changed |= self.equals.insert(phi, same) != Some(same);
        }
        changed
    }

    fn inst(&mut self, inst: &Inst) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        let Definitions { no, yes, .. } = *self.definitions;

        match &inst.kind {
            InstKind::Const(_) | InstKind::Query(_) => {}
            InstKind::Pure { op, ty, args } => {
                let result = inst.results[0];
                let same = self.fold(*op, *ty, args).unwrap_or(result);
                self.equals.insert(result, same);
            }
            InstKind::Wave { op, args, .. } => match op {
                WaveOp::InverseBallot => {}
                // To these, a lane that votes no is as good as absent.
                WaveOp::Any | WaveOp::Ballot if self.value(args[0]) == no => {}
                _ => return None,
            },
            InstKind::If {
                cond,
                then,
                otherwise,
                ..
            } => {
                let cond = self.value(*cond);
                if cond != no {
                    self.region(then)?;
                }
                if cond != yes {
                    self.region(otherwise)?;
                }
            }
            InstKind::Block { body, .. } => self.region(body)?,
            InstKind::Loop {
                label,
                params,
                init,
                body,
            } => {
                let entry = self.values(init);
                self.jumps.insert((*label, Side::Head), vec![entry]);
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
            self.jumps.remove(&(label, Side::End));
        }
        Some(())
    }
}
