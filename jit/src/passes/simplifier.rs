//! Builds the instructions of a new kernel, simplifying and sharing pure operations as they are
//! asked for.
//!
//! [`Simplifier::op`] puts an operation in its canonical form, and then gives the first of: an
//! equal value that is already visible, a constant, what a rule makes of it, or a new instruction.
//! Rules build through `op` too, so what they make is simplified in turn.
//!
//! Values here are only bits: the casts between types of one width vanish, and an operation names
//! its own type.

use super::rules::tables::{self, Table};
use super::{Context, rules, specialise, whole_groups};
use crate::analysis::index::{Def, padded};
use crate::analysis::range::ValueRange;
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use rustc_hash::FxHashMap;
use wavejit_ir::{
    Access, Args, Cell, Exit, Inst, InstKind, Kernel, Label, Loc, Op, Query, Region, Space, Type,
    Value, WaveOp,
};

/// Rules call the simplifier again; this bounds how deep.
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

/// A boolean result of a construct.
pub struct Choice {
    pub label: Label,
    /// Values with lower numbers than this were made before the construct.
    pub first_inside: usize,
    /// What each jump gives it.
    pub incoming: Args,
}

pub struct Simplifier<'a> {
    /// The kernel being copied, whose signature the new one shares.
    pub original: &'a Kernel,
    pub variant: &'a Variant,
    pub switches: &'a Switches,

    // By value of the new kernel.
    pub types: Vec<Type>,
    defs: Vec<Def>,
    ranges: Vec<ValueRange>,
    is_in_prologue: Vec<bool>,
    pub tables: FxHashMap<Value, Table>,
    pub choices: FxHashMap<Value, Choice>,

    /// Instructions that depend on nothing. They go at the top of the kernel, so they are visible
    /// everywhere.
    pub prologue: Vec<Inst>,
    /// The region being built.
    insts: Vec<Inst>,
    /// The place that new instructions are said to come from.
    pub loc: Loc,

    /// The values that can be used here.
    visible: FxHashMap<Key, Value>,
    /// The keys of those that belong to an open region, oldest first.
    scoped_keys: Vec<Key>,
    rule_depth: u32,
    /// The first value made since a region last started or ended.
    straight_since: usize,
}

/// What [`Simplifier::leave`] needs to go back to the enclosing region.
pub struct Enclosing {
    insts: Vec<Inst>,
    scoped_keys: usize,
}

impl<'a> Simplifier<'a> {
    pub(super) fn new(original: &'a Kernel, context: Context<'a>) -> Self {
        Self {
            original,
            variant: context.variant,
            switches: context.switches,
            types: Vec::new(),
            defs: Vec::new(),
            ranges: Vec::new(),
            is_in_prologue: Vec::new(),
            tables: FxHashMap::default(),
            choices: FxHashMap::default(),
            prologue: Vec::new(),
            insts: Vec::new(),
            loc: Loc::default(),
            visible: FxHashMap::default(),
            scoped_keys: Vec::new(),
            rule_depth: 0,
            straight_since: 0,
        }
    }

    /// Starts a nested region.
    pub fn enter(&mut self) -> Enclosing {
        self.straight_since = self.types.len();
        Enclosing {
            insts: std::mem::take(&mut self.insts),
            scoped_keys: self.scoped_keys.len(),
        }
    }

    /// Ends the region, and forgets its values.
    pub fn leave(&mut self, enclosing: Enclosing, exit: Exit) -> Box<Region> {
        self.straight_since = self.types.len();
        for key in self.scoped_keys.drain(enclosing.scoped_keys..) {
            self.visible.remove(&key);
        }
        let insts = std::mem::replace(&mut self.insts, enclosing.insts);
        Box::new(Region { insts, exit })
    }

    pub fn def(&self, value: Value) -> Def {
        self.defs[value.index()]
    }

    pub fn range(&self, value: Value) -> ValueRange {
        self.ranges[value.index()]
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    pub fn is_in_prologue(&self, value: Value) -> bool {
        self.is_in_prologue[value.index()]
    }

    /// Whether `value` was made among the very lanes that are active here.
    pub fn is_fresh(&self, value: Value) -> bool {
        value.index() >= self.straight_since
    }

    /// The bits of `value`, if it is a constant.
    pub fn bits(&self, value: Value) -> Option<u64> {
        match self.def(value) {
            Def::Const(bits) => Some(bits),
            _ => None,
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

    pub fn recall(&self, key: Key) -> Option<Value> {
        self.visible.get(&key).copied()
    }

    /// Notes a value until the current region ends.
    pub fn remember(&mut self, key: Key, value: Value) {
        if self.visible.insert(key, value).is_none() {
            self.scoped_keys.push(key);
        }
    }

    /// A value that no instruction defines yet.
    pub fn new_value(&mut self, ty: Type, def: Def, range: ValueRange) -> Value {
        self.types.push(ty);
        self.defs.push(def);
        self.ranges.push(range);
        self.is_in_prologue.push(false);
        Value(self.types.len() as u32 - 1)
    }

    /// The same, for a value about which nothing is known.
    pub fn new_unknown(&mut self, ty: Type) -> Value {
        self.new_value(ty, Def::Opaque, ValueRange::any(ty))
    }

    /// Adds an instruction as it is.
    pub fn push(&mut self, kind: InstKind, results: &[Value]) {
        self.insts.push(Inst {
            kind,
            results: results.into(),
            loc: self.loc,
        });
    }

    fn define(&mut self, kind: InstKind, ty: Type, def: Def, range: ValueRange) -> Value {
        let value = self.new_value(ty, def, range);
        self.push(kind, &[value]);
        value
    }

    fn define_in_prologue(
        &mut self,
        key: Key,
        kind: InstKind,
        ty: Type,
        def: Def,
        range: ValueRange,
    ) -> Value {
        if let Some(value) = self.recall(key) {
            return value;
        }

        let value = self.new_value(ty, def, range);
        self.prologue.push(Inst {
            kind,
            results: Args::from_slice(&[value]),
            loc: self.loc,
        });
        self.is_in_prologue[value.index()] = true;
        self.visible.insert(key, value);
        value
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let (ty, bits) = (ty.unsigned(), bits & ty.mask());
        let (key, range) = (Key::Const(ty, bits), ValueRange::exactly(bits));
        self.define_in_prologue(key, InstKind::Const(bits), ty, Def::Const(bits), range)
    }

    pub fn query(&mut self, query: Query) -> Value {
        let (key, kind) = (Key::Query(query), InstKind::Query(query));
        let range = ValueRange::of_query(query, self.variant);
        let value = self.define_in_prologue(key, kind, query.result_type(), Def::Opaque, range);

        if query == Query::LaneId {
            let lanes = 0..u64::from(self.variant.wave_size);
            self.tables.entry(value).or_insert_with(|| lanes.collect());
        }
        value
    }

    /// A load that is known to lie inside the argument block.
    pub fn kernarg(&mut self, cell: Cell, offset: u64) -> Value {
        let address = self.constant(Type::U64, offset);
        let load = InstKind::Load(Access::at(Space::Kernarg, cell, address));

        // Only whole words can be the halves of a wider argument.
        let def = if cell.size() >= 4 {
            Def::Kernarg(offset)
        } else {
            Def::Opaque
        };
        let (key, range) = (Key::Kernarg(cell, offset), ValueRange::of_load(cell));
        self.define_in_prologue(key, load, cell.value_type(), def, range)
    }

    /// A load. Any round may find its address to be constant, and so that of an argument.
    pub fn load(&mut self, access: Access) -> Value {
        if let Some(value) = specialise::known_load(self, &access) {
            return value;
        }
        let (ty, range) = (access.cell.value_type(), ValueRange::of_load(access.cell));
        self.define(InstKind::Load(access), ty, Def::Opaque, range)
    }

    /// An operation across lanes. It depends on which lanes are active, so it is never shared.
    pub fn wave(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> Value {
        match rules::masks::simplify_wave(self, op, ty, args) {
            Some(simpler) => simpler,
            None => self.wave_as_it_is(op, ty, args),
        }
    }

    pub fn wave_as_it_is(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> Value {
        let (result, def) = (op.result_type(ty), Def::Wave(op, args[0]));
        let kind = InstKind::Wave {
            op,
            ty,
            args: args.into(),
        };
        let value = self.define(kind, result, def, ValueRange::any(result));

        if let (WaveOp::InverseBallot, Some(mask)) = (op, self.bits(args[0])) {
            let bits = (0..self.variant.wave_size).map(|lane| mask >> (lane % u64::BITS) & 1);
            self.tables.insert(value, bits.collect());
        }
        value
    }

    /// Runs a rule, unless rules are already too deep.
    pub fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Option<Value>) -> Option<Value> {
        if self.rule_depth == MAX_RULE_DEPTH {
            return None;
        }
        self.rule_depth += 1;
        let result = rule(self);
        self.rule_depth -= 1;
        result
    }

    /// `op` with a constant second operand.
    pub fn op_with(&mut self, op: Op, ty: Type, a: Value, bits: u64) -> Value {
        let constant = self.constant(op.info().operands[1].resolve(ty), bits);
        self.op(op, ty, &[a, constant])
    }

    /// A value equal to `op(args)`. The operation must be one that `expand` leaves.
    pub fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        // The canonical form has no `gt` or `ge`, and a commutative operation's constant second.
        match op {
            Op::Gt => return self.op(Op::Lt, ty, &[args[1], args[0]]),
            Op::Ge => return self.op(Op::Le, ty, &[args[1], args[0]]),
            _ => {}
        }
        let Some((op, ty)) = canonical(op, ty) else {
            return args[0];
        };
        let args = if op.is_commutative() && self.bits(args[0]).is_some() {
            padded(&[args[1], args[0]])
        } else {
            padded(args)
        };

        let key = Key::Pure(op, ty, args);
        let result_type = op.result_type(ty);
        let range = ValueRange::of_op(op, ty, args.map(|arg| self.range(arg)));
        let mut table = None;
        let simpler = self.switches.attempt(Optimisation::Simplify, || {
            if let Some(same) = self.recall(key) {
                return Some(same);
            }
            if let Some(bits) = self.fold(op, ty, args, range) {
                return Some(self.constant(result_type, bits));
            }
            table = tables::tabulate(self, op, ty, args);
            if let Some(table) = &table
                && let Some(plainer) = tables::plainest_value(self, table, result_type)
            {
                return Some(plainer);
            }
            self.nested(|out| rules::simplify(out, op, ty, args, range))
        });

        let value = simpler.unwrap_or_else(|| {
            let kind = InstKind::Pure {
                op,
                ty,
                args: args[..op.info().operands.len()].into(),
            };
            self.define(kind, result_type, Def::Pure(op, ty, args), range)
        });
        if let Some(table) = table {
            self.tables.insert(value, table);
        }
        self.remember(key, value);
        value
    }

    /// The result of an operation whose operands are constants, whose range is a single number, or
    /// which the launch decides.
    fn fold(&self, op: Op, ty: Type, args: [Value; 3], range: ValueRange) -> Option<u64> {
        match args.map(|arg| self.bits(arg)) {
            [Some(a), Some(b), Some(c)] => Some(op.eval(ty, [a, b, c])),
            _ => range
                .constant()
                .or_else(|| whole_groups::decide(self, op, ty, args[0], args[1]).map(u64::from)),
        }
    }
}

/// One spelling for all the operations that give the same bits, or `None` for one that changes no
/// bit.
fn canonical(op: Op, ty: Type) -> Option<(Op, Type)> {
    use Op::*;
    match op {
        AsSigned | AsUnsigned | AsFloat => None,
        ToF32 | ToF64 if op.result_type(ty) == ty => None,
        ToI32 | ToU32 | ToI64 | ToU64 if !ty.is_float() => match op.result_type(ty).bits() {
            bits if bits == ty.bits() => None,
            32 => Some((ToU32, ty.unsigned())),
            // The operand's type says whether to extend its sign.
            _ => Some((ToU64, ty)),
        },
        Add | Sub | Mul | Neg | And | Or | Xor | Not | Shl | Eq | Ne | Select if ty.is_int() => {
            Some((op, ty.unsigned()))
        }
        _ => Some((op, ty)),
    }
}
