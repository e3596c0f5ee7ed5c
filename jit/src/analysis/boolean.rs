//! Reasoning about per-lane booleans, by truth tables.
//!
//! A formula is opened up to a few *variables*: booleans about which nothing is assumed. Its table
//! then gives its value in every case. Variables may in truth be related, so some cases may never
//! occur; but what holds in all cases holds in those that do. Giving up only loses an optimisation.
//!
//! [`simplest`] finds a formula's equal. [`Prover`] shows that one implies another.

mod implication;

pub use implication::Prover;

use super::index::Def;
use smallvec::SmallVec;
use wavejit_ir::{Op, Type, Value, WaveOp};

/// [`simplest`] opens up this many levels of logic below the operands.
const MAX_DEPTH: u32 = 3;
/// It gives up on a formula with more variables than this.
const MAX_SIMPLIFIED_VARIABLES: usize = 6;

/// A formula's value in each case: bit `case` is its value where variable `n` is bit `n` of `case`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct TruthTable(u128);

impl TruthTable {
    const MAX_VARIABLES: usize = u128::BITS.ilog2() as usize;
    const FALSE: Self = Self(0);
    const TRUE: Self = Self(u128::MAX);

    fn variable(n: usize) -> Self {
        const PATTERNS: [u128; TruthTable::MAX_VARIABLES] = [
            0xaaaa_aaaa_aaaa_aaaa_aaaa_aaaa_aaaa_aaaa,
            0xcccc_cccc_cccc_cccc_cccc_cccc_cccc_cccc,
            0xf0f0_f0f0_f0f0_f0f0_f0f0_f0f0_f0f0_f0f0,
            0xff00_ff00_ff00_ff00_ff00_ff00_ff00_ff00,
            0xffff_0000_ffff_0000_ffff_0000_ffff_0000,
            0xffff_ffff_0000_0000_ffff_ffff_0000_0000,
            0xffff_ffff_ffff_ffff_0000_0000_0000_0000,
        ];
        Self(PATTERNS[n])
    }

    /// The table of a gate's output. `not` ignores `other`.
    fn through(self, gate: Gate, other: Self) -> Self {
        Self(match gate {
            Gate::And => self.0 & other.0,
            Gate::Or => self.0 | other.0,
            Gate::Xor => self.0 ^ other.0,
            Gate::Not => !self.0,
        })
    }

    fn implies(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}

/// An operation from booleans to a boolean. The first pass expands all others into these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    And,
    Or,
    Xor,
    Not,
}

impl Gate {
    pub fn of(op: Op, ty: Type) -> Option<Self> {
        match (op, ty) {
            (Op::And, Type::Bool) => Some(Self::And),
            (Op::Or, Type::Bool) => Some(Self::Or),
            (Op::Xor, Type::Bool) => Some(Self::Xor),
            (Op::Not, Type::Bool) => Some(Self::Not),
            _ => None,
        }
    }

    /// The gate that makes a value, and its inputs. Both inputs of `not` are the same.
    fn behind(def: Def) -> Option<(Self, [Value; 2])> {
        match def {
            Def::Pure(op, ty, [a, b, _]) => Some((Self::of(op, ty)?, [a, b])),
            _ => None,
        }
    }
}

/// What [`simplest`] finds a formula to be.
pub enum Simplest {
    Constant(bool),
    /// One of its own parts.
    Part(Value),
    /// Neither of those.
    Itself,
    /// It has too many variables to tell.
    Unknown,
}

/// The simplest equal of `gate(a, b)`. `def_of` says how values are made.
///
/// For example, `(m and c) or (m and not c)` is its part `m`.
pub fn simplest(gate: Gate, [a, b]: [Value; 2], def_of: impl Fn(Value) -> Def) -> Simplest {
    // Shallow looks come first, since a deep one may meet too many variables.
    for depth in 0..=MAX_DEPTH {
        let mut formula = Formula::default();
        let Some(left) = formula.table_of(a, depth, &def_of) else {
            return Simplest::Unknown;
        };
        let Some(right) = formula.table_of(b, depth, &def_of) else {
            return Simplest::Unknown;
        };

        let table = left.through(gate, right);
        if table == TruthTable::FALSE || table == TruthTable::TRUE {
            return Simplest::Constant(table == TruthTable::TRUE);
        }
        if let Some(part) = formula.parts.iter().find(|part| part.table == table) {
            return Simplest::Part(part.value);
        }
    }
    Simplest::Itself
}

struct Part {
    value: Value,
    table: TruthTable,
}

/// The parts of one formula that have been given tables so far.
#[derive(Default)]
struct Formula {
    parts: SmallVec<[Part; 16]>,
    variables: usize,
}

impl Formula {
    fn new_variable(&mut self) -> Option<TruthTable> {
        if self.variables == MAX_SIMPLIFIED_VARIABLES {
            return None;
        }
        self.variables += 1;
        Some(TruthTable::variable(self.variables - 1))
    }

    /// The table of `value`, in which what lies more than `depth` gates down is a variable.
    fn table_of(
        &mut self,
        value: Value,
        depth: u32,
        def_of: &impl Fn(Value) -> Def,
    ) -> Option<TruthTable> {
        if let Some(part) = self.parts.iter().find(|part| part.value == value) {
            return Some(part.table);
        }

        let def = def_of(value);
        let is_not = |value| matches!(Gate::behind(def_of(value)), Some((Gate::Not, _)));
        let table = match (def, Gate::behind(def)) {
            (Def::Const(0), _) => TruthTable::FALSE,
            (Def::Const(_), _) => TruthTable::TRUE,
            // A single `not` adds no variable, so it is opened even at the greatest depth.
            (_, Some((Gate::Not, [a, _]))) if depth > 0 || !is_not(a) => {
                let input = self.table_of(a, depth.saturating_sub(1), def_of)?;
                input.through(Gate::Not, input)
            }
            (_, Some((gate, [a, b]))) if depth > 0 => {
                let left = self.table_of(a, depth - 1, def_of)?;
                left.through(gate, self.table_of(b, depth - 1, def_of)?)
            }
            // A vote holds wherever its operand does, and perhaps elsewhere.
            (Def::Wave(WaveOp::Any, voted), _) if depth > 0 => {
                let operand = self.table_of(voted, depth - 1, def_of)?;
                operand.through(Gate::Or, self.new_variable()?)
            }
            _ => self.new_variable()?,
        };
        self.parts.push(Part { value, table });
        Some(table)
    }
}
