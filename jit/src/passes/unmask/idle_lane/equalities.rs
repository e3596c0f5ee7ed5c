//! What values equal in a lane that lies outside a mask.
//!
//! The values that the lane defines on its way are entered in order. Those from *outside*, which
//! were defined before it set out, are worked out when they are first asked for.

use crate::analysis::boolean::Gate;
use crate::analysis::index::Def;
use crate::passes::unmask::definitions::Definitions;
use rustc_hash::FxHashMap;
use wavejit_ir::{Op, Type, Value};

/// How many operations behind a value from outside are looked at.
const MAX_DEPTH: u32 = 4;

/// An operation on the earliest equals of its operands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term {
    pub op: Op,
    pub ty: Type,
    pub args: [Value; 3],
}

/// Where a value comes from.
pub enum Origin {
    Outside,
    /// An operation on the lane's way.
    Pure(Term),
    Unknown,
}

pub struct Equalities<'a> {
    definitions: &'a Definitions<'a>,
    mask: Value,
    equals: FxHashMap<Value, Value>,
    /// The values that the lane defines, and how, if by a pure operation.
    inside: FxHashMap<Value, Option<Term>>,
    /// Only values from outside name terms, since those never change.
    names: FxHashMap<Term, Value>,
}

/// Whether an operation may give back a value that a register had before: a select, logic, or one
/// that takes a 64-bit value apart or puts it together.
fn is_followed(op: Op, ty: Type) -> bool {
    matches!(op, Op::Select | Op::Pack | Op::High | Op::ToU32 | Op::ToU64)
        || Gate::of(op, ty).is_some()
}

impl<'a> Equalities<'a> {
    pub fn outside(definitions: &'a Definitions<'a>, mask: Value) -> Self {
        let mut known = Self {
            definitions,
            mask,
            equals: FxHashMap::default(),
            inside: FxHashMap::default(),
            names: FxHashMap::default(),
        };
        known.assume(mask, false, MAX_DEPTH);
        known
    }

    fn assume(&mut self, flag: Value, holds: bool, depth: u32) {
        self.equals.insert(flag, self.definitions.constant(holds));
        let Some(depth) = depth.checked_sub(1) else {
            return;
        };
        match (self.definitions.def(flag), holds) {
            (Def::Pure(Op::Not, _, [a, ..]), _) => self.assume(a, !holds, depth),
            (Def::Pure(Op::And, _, [a, b, _]), true) | (Def::Pure(Op::Or, _, [a, b, _]), false) => {
                self.assume(a, holds, depth);
                self.assume(b, holds, depth);
            }
            _ => {}
        }
    }

    pub fn is_from_outside(&self, value: Value) -> bool {
        !self.inside.contains_key(&value)
    }

    /// Enters a value that the lane defines, and says whether that is news.
    pub fn define(&mut self, value: Value, same: Value) -> bool {
        self.inside.insert(value, None);
        self.equals.insert(value, same) != Some(same)
    }

    /// Enters the result of a pure operation.
    pub fn compute(&mut self, result: Value, op: Op, ty: Type, args: [Value; 3]) {
        let mut same = None;
        if is_followed(op, ty) {
            let args = args.map(|arg| self.value(arg));
            same = self.find(Term { op, ty, args });
        }
        let same = same.or_else(|| self.by_implication(result));
        self.equals.insert(result, same.unwrap_or(result));
        self.inside.insert(result, Some(Term { op, ty, args }));
    }

    /// The earliest value that `value` equals.
    pub fn value(&mut self, value: Value) -> Value {
        self.evaluate(value, MAX_DEPTH)
    }

    fn evaluate(&mut self, value: Value, depth: u32) -> Value {
        let def = self.definitions.def(value);
        if let Def::Const(bits) = def
            && self.definitions.is_boolean(value)
        {
            return self.definitions.constant(bits != 0);
        }
        if let Some(&same) = self.equals.get(&value) {
            return same;
        }

        let Def::Pure(op, ty, args) = def else {
            return value;
        };
        if depth == 0 || !is_followed(op, ty) {
            return value;
        }
        let args = args.map(|arg| self.evaluate(arg, depth - 1));
        let term = Term { op, ty, args };
        let found = self.find(term).or_else(|| self.by_implication(value));
        let same = found.unwrap_or_else(|| {
            self.names.insert(term, value);
            value
        });
        self.equals.insert(value, same);
        same
    }

    /// False, for a boolean that was narrowed from the mask's own parts.
    fn by_implication(&self, value: Value) -> Option<Value> {
        let definitions = self.definitions;
        let is_narrowed = matches!(definitions.def(value), Def::Pure(Op::And, Type::Bool, _));
        (is_narrowed && definitions.implies(value, self.mask)).then_some(definitions.no)
    }

    /// With `is_for_this_lane`, operands are replaced by their earliest equals in this lane.
    pub fn origin(&mut self, value: Value, is_for_this_lane: bool) -> Origin {
        let term = match self.inside.get(&value) {
            None => return Origin::Outside,
            Some(_) if is_for_this_lane => self.term_of(value),
            Some(&as_written) => as_written,
        };
        term.map_or(Origin::Unknown, Origin::Pure)
    }

    /// The operation that makes a value.
    pub fn term_of(&mut self, value: Value) -> Option<Term> {
        let mut term = match (self.inside.get(&value), self.definitions.def(value)) {
            (Some(&term), _) => term?,
            (None, Def::Pure(op, ty, args)) => Term { op, ty, args },
            _ => return None,
        };
        term.args = term.args.map(|arg| self.evaluate(arg, 0));
        Some(term)
    }

    /// An earlier value that a term equals.
    pub fn find(&mut self, term: Term) -> Option<Value> {
        self.fold(term).or_else(|| self.names.get(&term).copied())
    }

    fn fold(&mut self, Term { op, ty, args }: Term) -> Option<Value> {
        let Definitions { no, yes, .. } = *self.definitions;
        let [a, b, c] = args;
        match (op, ty) {
            (Op::Select, _) if a == yes || b == c => Some(b),
            (Op::Select, _) if a == no => Some(c),

            (Op::Not, Type::Bool) if a == yes || a == no => {
                Some(self.definitions.constant(a == no))
            }
            (Op::And, Type::Bool) if a == no || b == yes || a == b => Some(a),
            (Op::And, Type::Bool) if b == no || a == yes => Some(b),
            (Op::Or, Type::Bool) if a == yes || b == no || a == b => Some(a),
            (Op::Or, Type::Bool) if b == yes || a == no => Some(b),
            (Op::Xor, Type::Bool) if a == b => Some(no),
            (Op::Xor, Type::Bool) if a == no => Some(b),
            (Op::Xor, Type::Bool) if b == no => Some(a),

            (Op::Pack, _) => {
                let (low, high) = (self.term_of(a)?, self.term_of(b)?);
                let are_halves = (low.op, low.ty, high.op) == (Op::ToU32, Type::U64, Op::High);
                (are_halves && low.args == high.args).then_some(low.args[0])
            }
            (Op::ToU32 | Op::High, Type::U64) => {
                let whole = self.term_of(a)?;
                match (op, whole.op, whole.ty) {
                    (Op::ToU32, Op::Pack, _) | (Op::ToU32, Op::ToU64, Type::U32 | Type::I32) => {
                        Some(whole.args[0])
                    }
                    (Op::High, Op::Pack, _) => Some(whole.args[1]),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}
