//! Builds the instructions of a new kernel, simplifying and sharing pure operations as they are asked for.

use super::tables::Table;
use crate::analysis::index::{Def, padded};
use crate::analysis::range::ValueRange;
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use rustc_hash::FxHashMap;
use wavejit_ir::*;

/// Rules call the builder again; this bounds how deep.
const MAX_RULE_DEPTH: u32 = 12;

/// What makes two values the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Const(Type, u64),
    Query(Query),
    Kernarg(Cell, u64),
    Pure(Op, Type, [Value; 3]),
    /// Each lane's own bit of an integer.
    LaneBit(Value),
}

pub struct Graph<'a> {
    pub variant: &'a Variant,
    pub switches: &'a Switches,
    pub types: Vec<Type>,
    defs: Vec<Def>,
    facts: Vec<ValueRange>,
    /// Values that depend on nothing. They go at the top of the kernel, so they are visible everywhere.
    pub pool: Vec<Inst>,
    is_pooled: Vec<bool>,
    /// The region being built.
    pub insts: Vec<Inst>,
    pub loc: Loc,
    pub tables: FxHashMap<Value, Table>,
    known: FxHashMap<Key, Value>,
    known_in_scope: Vec<Key>,
    depth: u32,
}

/// What [`Graph::leave`] needs to go back to the enclosing region.
pub struct Scope(Vec<Inst>, usize);

impl<'a> Graph<'a> {
    pub fn new(variant: &'a Variant, switches: &'a Switches) -> Self {
        Self {
            variant,
            switches,
            types: Vec::new(),
            defs: Vec::new(),
            facts: Vec::new(),
            pool: Vec::new(),
            is_pooled: Vec::new(),
            insts: Vec::new(),
            loc: Loc::default(),
            tables: FxHashMap::default(),
            known: FxHashMap::default(),
            known_in_scope: Vec::new(),
            depth: 0,
        }
    }

    pub fn enter(&mut self) -> Scope {
        Scope(std::mem::take(&mut self.insts), self.known_in_scope.len())
    }

    pub fn leave(&mut self, Scope(outer, known): Scope, exit: Exit) -> Box<Region> {
        self.known_in_scope
            .drain(known..)
            .for_each(|key| _ = self.known.remove(&key));
        Box::new(Region {
            insts: std::mem::replace(&mut self.insts, outer),
            exit,
        })
    }

    pub fn def(&self, value: Value) -> Def {
        self.defs[value.index()]
    }

    pub fn range(&self, value: Value) -> ValueRange {
        self.facts[value.index()]
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    pub fn is_pooled(&self, value: Value) -> bool {
        self.is_pooled[value.index()]
    }

    pub fn bits(&self, value: Value) -> Option<u64> {
        if let Def::Const(bits) = self.def(value) {
            Some(bits)
        } else {
            None
        }
    }

    /// The operands of `value`, if `op` on `ty` makes it.
    pub fn made_by(&self, value: Value, op: Op, ty: Type) -> Option<[Value; 3]> {
        match self.def(value) {
            Def::Pure(actual, actual_ty, args) if (actual, actual_ty) == (op, ty) => Some(args),
            _ => None,
        }
    }

    /// The first operand and the constant second one, if `op` on `ty` makes `value`.
    pub fn made_with_constant(&self, value: Value, op: Op, ty: Type) -> Option<(Value, u64)> {
        let [a, b, _] = self.made_by(value, op, ty)?;
        Some((a, self.bits(b)?))
    }

    pub fn new_value(&mut self, ty: Type, def: Def, facts: ValueRange) -> Value {
        self.types.push(ty);
        self.defs.push(def);
        self.facts.push(facts);
        self.is_pooled.push(false);
        Value(self.types.len() as u32 - 1)
    }

    pub fn push(&mut self, kind: InstKind, results: &[Value]) {
        self.insts.push(Inst {
            kind,
            results: results.into(),
            loc: self.loc,
        });
    }

    pub fn define(&mut self, kind: InstKind, ty: Type, def: Def, facts: ValueRange) -> Value {
        let value = self.new_value(ty, def, facts);
        self.push(kind, &[value]);
        value
    }

    pub fn recall(&self, key: Key) -> Option<Value> {
        self.known.get(&key).copied()
    }

    /// Notes a value until the current region ends.
    pub fn remember(&mut self, key: Key, value: Value) -> Value {
        if self.known.insert(key, value).is_none() {
            self.known_in_scope.push(key);
        }
        value
    }

    fn pooled(&mut self, key: Key, kind: InstKind, ty: Type, def: Def, facts: ValueRange) -> Value {
        self.recall(key).unwrap_or_else(|| {
            let value = self.new_value(ty, def, facts);
            self.pool.push(Inst {
                kind,
                results: Args::from_slice(&[value]),
                loc: self.loc,
            });
            self.is_pooled[value.index()] = true;
            self.known.insert(key, value);
            value
        })
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let (ty, bits) = (ty.unsigned(), bits & ty.mask());
        self.pooled(
            Key::Const(ty, bits),
            InstKind::Const(bits),
            ty,
            Def::Const(bits),
            ValueRange::exactly(bits),
        )
    }

    pub fn query(&mut self, query: Query) -> Value {
        let facts = ValueRange::of_query(query, self.variant);
        let value = self.pooled(
            Key::Query(query),
            InstKind::Query(query),
            query.result_type(),
            Def::Opaque,
            facts,
        );
        if query == Query::LaneId {
            self.tables
                .entry(value)
                .or_insert_with(|| (0..self.variant.wave_size.into()).collect());
        }
        value
    }

    /// A load that is known to lie inside the argument block.
    pub fn kernarg(&mut self, cell: Cell, offset: u64) -> Value {
        let load = InstKind::Load(Access::at(
            Space::Kernarg,
            cell,
            self.constant(Type::U64, offset),
        ));
        let def = if cell.size() >= 4 {
            Def::Kernarg(offset)
        } else {
            Def::Opaque
        };
        self.pooled(
            Key::Kernarg(cell, offset),
            load,
            cell.value_type(),
            def,
            ValueRange::of_load(cell),
        )
    }

    /// Runs a rule, unless rules are already too deep.
    pub fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Option<Value>) -> Option<Value> {
        self.depth += 1;
        let result = if self.depth <= MAX_RULE_DEPTH {
            rule(self)
        } else {
            None
        };
        self.depth -= 1;
        result
    }

    /// `op` with a constant second operand.
    pub fn op_with(&mut self, op: Op, ty: Type, a: Value, bits: u64) -> Value {
        let constant = self.constant(op.info().operands[1].resolve(ty), bits);
        self.op(op, ty, &[a, constant])
    }

    pub fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let mut args = padded(args);
        let (op, ty) = match op {
            Op::AsSigned | Op::AsUnsigned | Op::AsFloat => return args[0],
            Op::ToI32 | Op::ToU32 | Op::ToI64 | Op::ToU64 if !ty.is_float() => {
                match op.result_type(ty).bits() {
                    bits if bits == ty.bits() => return args[0],
                    32 => (Op::ToU32, ty.unsigned()),
                    _ => (Op::ToU64, ty),
                }
            }
            Op::ToF32 | Op::ToF64 if op.result_type(ty) == ty => return args[0],
            Op::Gt | Op::Ge => {
                return self.op(
                    if op == Op::Gt { Op::Lt } else { Op::Le },
                    ty,
                    &[args[1], args[0]],
                );
            }
            Op::Add
            | Op::Sub
            | Op::Mul
            | Op::Neg
            | Op::And
            | Op::Or
            | Op::Xor
            | Op::Not
            | Op::Shl
            | Op::Eq
            | Op::Ne
            | Op::Select
                if ty.is_int() =>
            {
                (op, ty.unsigned())
            }
            _ => (op, ty),
        };
        if op.is_commutative() && self.bits(args[0]).is_some() {
            args = [args[1], args[0], args[1]];
        }
        let key = Key::Pure(op, ty, args);
        let facts = ValueRange::of_op(op, ty, args.map(|arg| self.range(arg)));
        let mut table = None;
        let simpler = self.switches.attempt(Optimisation::Simplify, || {
            self.recall(key).or_else(|| {
                let folded = match args.map(|arg| self.bits(arg)) {
                    [Some(a), Some(b), Some(c)] => Some(op.eval(ty, [a, b, c])),
                    _ => facts.constant(),
                };
                match folded {
                    Some(bits) => Some(self.constant(op.result_type(ty), bits)),
                    None => {
                        table = self.tabulate(op, ty, args);
                        let plain = table
                            .as_ref()
                            .and_then(|table| self.with_table(table, op.result_type(ty)));
                        plain.or_else(|| self.nested(|graph| graph.simplify(op, ty, args, facts)))
                    }
                }
            })
        });
        let value = simpler.unwrap_or_else(|| {
            let kind = InstKind::Pure {
                op,
                ty,
                args: args[..op.info().operands.len()].into(),
            };
            self.define(kind, op.result_type(ty), Def::Pure(op, ty, args), facts)
        });
        self.tables.extend(table.map(|table| (value, table)));
        self.remember(key, value)
    }
}

impl math::Arithmetic for Graph<'_> {
    type Value = Value;

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.constant(ty, bits)
    }

    fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.expanded(op, ty, args)
    }
}
