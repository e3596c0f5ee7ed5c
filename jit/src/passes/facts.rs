//! What the branches on the way to a place say of booleans, and so of the selects on them.
//!
//! ```text
//! x = select mask, a, b
//! if mask {                             if mask {
//!   if mask and c { store p, x }          if c { store p, a }
//! }                                     }
//! ```
//!
//! A fact holds in the active lanes, which are the only ones that any instruction looks at.

use super::simplifier::Simplifier;
use crate::analysis::index::Def;
use wavejit_ir::{Op, Type, Value, WaveOp};

/// How many gates behind a condition are given facts of their own.
const MAX_ASSUMED_DEPTH: u32 = 4;
/// How many gates behind a boolean are searched for facts.
const MAX_SEARCHED_DEPTH: u32 = 2;
/// How many selects and gates one use looks through.
const MAX_STEPS: usize = 4;

/// Facts about values of the new kernel.
#[derive(Default)]
pub struct Facts {
    /// By value.
    holds: Vec<Option<bool>>,
    /// The values that have a fact, oldest first.
    assumed: Vec<Value>,
    /// False and true, once there has been a fact.
    constants: Option<[Value; 2]>,
}

impl Facts {
    pub fn len(&self) -> usize {
        self.assumed.len()
    }

    /// Forgets all but the oldest `len` facts.
    pub fn truncate(&mut self, len: usize) {
        for flag in self.assumed.drain(len..) {
            self.holds[flag.index()] = None;
        }
    }

    pub fn assume(&mut self, out: &mut Simplifier, flag: Value, holds: bool) {
        let constants = || [0, 1].map(|bits| out.constant(Type::Bool, bits));
        self.constants.get_or_insert_with(constants);
        self.holds.resize(out.types.len(), None);
        self.assume_with_parts(out, flag, holds, MAX_ASSUMED_DEPTH);
    }

    fn assume_with_parts(&mut self, out: &Simplifier, flag: Value, holds: bool, depth: u32) {
        if self.holds[flag.index()].is_some() || out.bits(flag).is_some() {
            return;
        }
        self.holds[flag.index()] = Some(holds);
        self.assumed.push(flag);

        let Some(depth) = depth.checked_sub(1) else {
            return;
        };
        match (out.def(flag), holds) {
            (Def::Pure(Op::Not, _, [a, ..]), _) => self.assume_with_parts(out, a, !holds, depth),
            (Def::Pure(Op::And, _, [a, b, _]), true) | (Def::Pure(Op::Or, _, [a, b, _]), false) => {
                self.assume_with_parts(out, a, holds, depth);
                self.assume_with_parts(out, b, holds, depth);
            }
            _ => {}
        }
    }

    /// The value of a boolean, if the facts decide it.
    fn decide(&self, out: &Simplifier, flag: Value, depth: u32) -> Option<bool> {
        if let Some(&Some(holds)) = self.holds.get(flag.index()) {
            return Some(holds);
        }
        let depth = depth.checked_sub(1)?;
        match out.def(flag) {
            Def::Pure(Op::Not, _, [a, ..]) => self.decide(out, a, depth).map(|holds| !holds),
            Def::Wave(WaveOp::Any, voted) => self.decide(out, voted, depth).filter(|&holds| holds),
            Def::Pure(op @ (Op::And | Op::Or), _, [a, b, _]) => {
                let decisive = Some(op == Op::Or);
                let (a, b) = (self.decide(out, a, depth), self.decide(out, b, depth));
                if a == decisive || b == decisive {
                    decisive
                } else {
                    a.and(b)
                }
            }
            _ => None,
        }
    }

    /// The earliest value that equals `value`, given the facts.
    pub fn simplest(&self, out: &Simplifier, mut value: Value) -> Value {
        let Some(constants) = self.constants.filter(|_| !self.assumed.is_empty()) else {
            return value;
        };
        let decide = |flag| self.decide(out, flag, MAX_SEARCHED_DEPTH);

        for _ in 0..MAX_STEPS {
            if out.type_of(value) == Type::Bool
                && let Some(holds) = decide(value)
            {
                return constants[usize::from(holds)];
            }
            value = match out.def(value) {
                Def::Pure(Op::Select, _, [cond, yes, no]) => match decide(cond) {
                    Some(true) => yes,
                    Some(false) => no,
                    None => break,
                },
                Def::Pure(op @ (Op::And | Op::Or), Type::Bool, [a, b, _]) => {
                    let neutral = Some(op == Op::And);
                    match (decide(a) == neutral, decide(b) == neutral) {
                        (true, _) => b,
                        (_, true) => a,
                        _ => break,
                    }
                }
                _ => break,
            };
        }
        value
    }
}
