//! Operands, operations, conditions and the digest.

use super::{Generator, launch};
use crate::Arg;
use crate::nan::CANONICALISE;
use wavejit_ir::*;

const COMPARISONS: [Op; 6] = [Op::Eq, Op::Ne, Op::Lt, Op::Le, Op::Gt, Op::Ge];

/// How widely a value is the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    /// Certainly in the whole workgroup, so a barrier may depend on it.
    Workgroup,
    /// Probably in a wave, so the JIT may or may not be right to keep it in a scalar.
    Wave,
    Lane,
}

/// A variable of the program. Only values within `spread` are assigned to it.
#[derive(Clone, Copy)]
pub struct Variable {
    pub var: Var,
    pub ty: Type,
    pub spread: Spread,
}

/// A value in scope.
#[derive(Clone, Copy)]
pub struct Known {
    pub value: Value,
    pub ty: Type,
    pub spread: Spread,
    /// Whether its bits are defined even if it is a NaN.
    pub exact: bool,
    /// If not by the end of its scope, it goes into the digest.
    pub used: bool,
}

impl Known {
    pub fn exact(value: Value, ty: Type, spread: Spread) -> Self {
        Self {
            value,
            ty,
            spread,
            exact: true,
            used: false,
        }
    }

    pub fn mark_used(self) -> Self {
        Self { used: true, ..self }
    }

    /// The result of arithmetic, which leaves the bits of a NaN open.
    pub fn computed(value: Value, ty: Type, spread: Spread) -> Self {
        Self {
            exact: !ty.is_float(),
            ..Self::exact(value, ty, spread)
        }
    }
}

impl Generator {
    pub fn some_type(&mut self) -> Type {
        if self.one_in(8) {
            self.pick(&Type::ALL)
        } else {
            super::pick(&mut self.rng, &self.types)
        }
    }

    pub fn some_spread(&mut self) -> Spread {
        self.pick(&[
            Spread::Workgroup,
            Spread::Wave,
            Spread::Lane,
            Spread::Lane,
            Spread::Lane,
        ])
    }

    fn type_in(&mut self, class: Class) -> Type {
        let favourite = self.some_type();
        let all: Vec<_> = class.types().collect();
        if class.contains(favourite) {
            favourite
        } else {
            self.pick(&all)
        }
    }

    /// `op` on `value` and a constant.
    pub fn with_constant(&mut self, op: Op, ty: Type, value: Value, bits: u64) -> Value {
        let constant = self.b.constant(op.info().operands[1].resolve(ty), bits);
        self.b.op(op, ty, &[value, constant])
    }

    /// `bits`, either as a constant or hidden from the JIT in an argument.
    pub fn uniform(&mut self, ty: Type, bits: u64) -> Value {
        if ty == Type::Bool || self.rng.bool() {
            return self.b.constant(ty, bits);
        }
        let cell = if ty.bits() == 64 {
            Cell::U64
        } else {
            Cell::U32
        };
        let position = self.parameter(cell, Arg::Scalar(bits & ty.mask()));
        let value = self.load_parameter(position);
        if ty.is_float() {
            self.b.op(Op::AsFloat, cell.value_type(), &[value])
        } else {
            value
        }
    }

    /// A value of `ty` that is spread no wider than `spread`. Integers serve with either sign.
    pub fn operand(&mut self, ty: Type, spread: Spread) -> Known {
        let fits = |known: &Known| {
            known.ty == ty || (ty.is_int() && known.ty.is_int() && known.ty.bits() == ty.bits())
        };
        let found = match self.rng.u32(..8) {
            0..5 => self.take(|known| fits(known) && known.spread <= spread),
            5 => self.take(|known| known.spread <= spread && !known.used),
            _ => None,
        };
        let known = found.unwrap_or_else(|| self.fresh(ty, spread));
        if fits(&known) {
            Known { ty, ..known }
        } else {
            self.convert(known, ty)
        }
    }

    /// A value in scope that `suits`: the latest unused one, or else any.
    fn take(&mut self, suits: impl Fn(&Known) -> bool) -> Option<Known> {
        let suitable: Vec<_> = (0..self.values.len())
            .filter(|&at| suits(&self.values[at]))
            .collect();
        let unused = suitable.iter().copied().rfind(|&at| !self.values[at].used);
        let at = match unused {
            Some(at) => at,
            None if suitable.is_empty() => return None,
            None => self.pick(&suitable),
        };
        self.values[at].used = true;
        Some(self.values[at])
    }

    /// A new value, of type `ty` if that comes cheaply.
    fn fresh(&mut self, ty: Type, spread: Spread) -> Known {
        // A variable may have been assigned in a branch that only some of the workgroup took.
        let vars: Vec<_> = self
            .vars
            .iter()
            .copied()
            .filter(|var| var.spread.max(Spread::Wave) <= spread)
            .collect();
        let known = match self.rng.u32(..8) {
            0..3 if !vars.is_empty() => {
                let Variable { var, ty, spread } = self.pick(&vars);
                Known::computed(self.b.get(var), ty, spread.max(Spread::Wave))
            }
            3 if spread == Spread::Lane && ty != Type::Bool => self.load_input(ty),
            0..5 if self.one_in(5) => self.launch_fact(),
            0..5 => self.query(spread),
            _ => {
                let bits = launch::bits(&mut self.rng, ty);
                return Known::exact(self.uniform(ty, bits), ty, Spread::Workgroup);
            }
        };
        self.values.push(known.mark_used());
        known
    }

    fn query(&mut self, spread: Spread) -> Known {
        use Query::*;
        let d = if self.one_in(8) {
            self.rng.u8(..3)
        } else {
            self.rng.u8(..self.geometry.dimensions)
        };
        let sizes = [
            WorkgroupSize(d),
            WorkgroupCount(d),
            GridSize(d),
            GlobalOffset(d),
            WaveSize,
            GroupBytes,
        ];
        let query = match spread {
            Spread::Lane if self.one_in(16) => LaneExists,
            Spread::Lane => self.pick(&[GlobalId(0), GlobalId(d), LocalId(0), LocalId(d), LaneId]),
            Spread::Wave if self.rng.bool() => WaveId,
            _ if self.rng.bool() => WorkgroupId(d),
            _ => self.pick(&sizes),
        };
        Known::exact(self.b.query(query), query.result_type(), spread)
    }

    fn convert(&mut self, from: Known, ty: Type) -> Known {
        let op = match ty {
            Type::Bool if from.ty.is_int() => {
                let bit = 1 << self.rng.u32(..3);
                let masked = self.with_constant(Op::And, from.ty, from.value, bit);
                return Known::exact(
                    self.with_constant(Op::Ne, from.ty, masked, 0),
                    ty,
                    from.spread,
                );
            }
            Type::Bool => {
                let above =
                    self.with_constant(Op::Gt, from.ty, from.value, from.ty.float_bits(2.0));
                return Known::exact(above, ty, from.spread);
            }
            Type::I32 => Op::ToI32,
            Type::U32 => Op::ToU32,
            Type::I64 => Op::ToI64,
            Type::U64 => Op::ToU64,
            Type::F32 => Op::ToF32,
            Type::F64 => Op::ToF64,
        };
        Known::computed(self.b.op(op, from.ty, &[from.value]), ty, from.spread)
    }

    /// `known`, made fit to have its bits looked at.
    pub fn canonical(&mut self, known: Known) -> Value {
        if known.exact {
            return known.value;
        }
        self.new_place(CANONICALISE);
        let is_nan = self.b.op(Op::Ne, known.ty, &[known.value; 2]);
        let nan = self.b.constant(known.ty, known.ty.float_bits(f64::NAN));
        let value = self.b.op(Op::Select, known.ty, &[is_nan, nan, known.value]);
        self.new_place("");
        value
    }

    fn operands(&mut self, info: &OpInfo, ty: Type, spread: Spread) -> Vec<Known> {
        let mut operands = Vec::new();
        for operand in info.operands.iter() {
            let spread = if self.one_in(4) {
                Spread::Workgroup
            } else {
                spread
            };
            operands.push(self.operand(operand.resolve(ty), spread));
        }
        operands
    }

    pub fn operation(&mut self) {
        use Op::*;
        // Half are the operations that analyses of shapes and ranges look through.
        let analysed = [
            Add, Add, Sub, Mul, Shl, Shr, And, Or, Select, Min, ToU64, ToI64, ToU32, ToI32,
        ];
        let op = if self.rng.bool() {
            self.pick(&analysed)
        } else {
            self.pick(Op::ALL)
        };
        let spread = self.some_spread();
        let known = self.apply(op, spread);
        self.produce(known);
    }

    fn apply(&mut self, op: Op, spread: Spread) -> Known {
        let ty = self.type_in(op.info().class);
        let operands = self.operands(op.info(), ty, spread);

        // An operation that shows a NaN's bits needs them defined. One that only moves them keeps
        // them so.
        let shows_bits = matches!(
            op,
            Op::CopySign | Op::AsSigned | Op::AsUnsigned | Op::AsFloat
        );
        let moves_bits =
            matches!(op, Op::Neg | Op::Abs | Op::Select) && operands.iter().all(|x| x.exact);
        let mut args = Vec::new();
        for &operand in &operands {
            args.push(if shows_bits {
                self.canonical(operand)
            } else {
                operand.value
            });
        }

        let spread = operands.iter().map(|x| x.spread).max().unwrap_or(spread);
        let known = Known::computed(self.b.op(op, ty, &args), op.result_type(ty), spread);
        Known {
            exact: known.exact || shows_bits || moves_bits,
            ..known
        }
    }

    pub fn wave_operation(&mut self) {
        use WaveOp::*;
        let op = self.pick(WaveOp::ALL);
        let ty = self.type_in(op.info().class);
        let spread = self.some_spread();
        let operands = self.operands(op.info(), ty, spread);
        let args: Vec<_> = operands.iter().map(|operand| operand.value).collect();
        let value = self.b.wave(op, ty, &args);

        let varies = matches!(op, InverseBallot | Shuffle | PrefixSum | PrefixSumInclusive);
        let spread = if varies { Spread::Lane } else { Spread::Wave };
        self.produce(Known::computed(value, op.result_type(ty), spread));
    }

    /// Brings a result into scope.
    pub fn produce(&mut self, known: Known) {
        let value = if known.spread == Spread::Lane {
            self.under_exec(known.value, known.ty)
        } else {
            known.value
        };
        self.values.push(Known {
            value,
            exact: known.exact && (value == known.value || !known.ty.is_float()),
            ..known
        });
    }

    /// Replaces a variable's value, or combines it with another.
    pub fn assign(&mut self) {
        let Variable { var, ty, spread } = super::pick(&mut self.rng, &self.vars);
        let old = self.b.get(var);
        let mut new = self.operand(ty, spread).value;
        if self.rng.bool() {
            let op = if ty == Type::Bool {
                Op::Xor
            } else {
                self.pick(&[Op::Add, Op::Add, Op::Sub, Op::Mul])
            };
            new = self.b.op(op, ty, &[old, new]);
        }

        if let Some(exec) = self.exec
            && spread == Spread::Lane
        {
            let exec = self.b.get(exec);
            new = self.b.op(Op::Select, ty, &[exec, new, old]);
        }
        self.b.set(var, new);

        // The old value outlives the assignment, and may move to another variable.
        let old = Known::computed(old, ty, spread.max(Spread::Wave));
        self.values.push(old.mark_used());
    }

    pub fn condition(&mut self, spread: Spread) -> Known {
        let comparison = self.pick(&COMPARISONS);
        match self.rng.u32(..8) {
            0..4 => self.compare_index(comparison, spread),
            4 => self.apply(comparison, spread),
            5 => {
                let a = self.condition(spread);
                let b = self.condition(spread);
                let op = self.pick(&[Op::And, Op::Or]);
                let value = self.b.op(op, Type::Bool, &[a.value, b.value]);
                Known::exact(value, Type::Bool, a.spread.max(b.spread))
            }
            _ => self.operand(Type::Bool, spread),
        }
    }

    /// Compares an id or a counter with a uniform value in or just past its range. Both may be
    /// shifted so that the range wraps.
    fn compare_index(&mut self, comparison: Op, spread: Spread) -> Known {
        let index = self.small_index(spread);
        let mut value = index.value;
        let mut bound = self.rng.u32(..=index.max + 1);
        if self.one_in(4) {
            let wraps_at: u32 = self.pick(&[0, 1 << 31]);
            let shift = wraps_at.wrapping_sub(self.rng.u32(..=index.max));
            let by = self.uniform(Type::U32, shift.into());
            value = self.b.op(Op::Add, Type::U32, &[value, by]);
            bound = bound.wrapping_add(shift);
        }

        // With either sign, in either width, and either way round.
        let mut ty = self.pick(&[Type::U32, Type::I32]);
        let bound = ty.int_value(bound.into()) as u64;
        if self.one_in(5) {
            value = self.b.op(Op::ToI64, ty, &[value]);
            ty = self.pick(&[Type::I64, Type::U64]);
        }
        let mut args = [value, self.uniform(ty, bound)];
        self.rng.shuffle(&mut args);
        Known::exact(self.b.op(comparison, ty, &args), Type::Bool, index.spread)
    }

    /// Folds in the values from `first` on that nothing has used.
    pub fn digest_unused(&mut self, first: usize) {
        let unused: Vec<_> = self.values[first..]
            .iter()
            .copied()
            .filter(|known| !known.used)
            .collect();
        for known in unused {
            self.digest(known);
        }
    }

    /// Adds a value to the digest, as 32 bits.
    pub fn digest(&mut self, known: Known) {
        let mut bits = self.canonical(known);
        if known.ty.is_float() {
            bits = self.b.op(Op::AsUnsigned, known.ty, &[bits]);
        }
        if known.ty.bits() == 64 {
            let high = self.b.op(Op::High, Type::U64, &[bits]);
            let low = self.b.op(Op::ToU32, Type::U64, &[bits]);
            // Equal halves, as in -1, must not cancel.
            bits = self.b.op(Op::Add, Type::U32, &[high, low]);
        } else if known.ty == Type::Bool {
            bits = self.b.op(Op::ToU32, Type::Bool, &[bits]);
        }

        let old = self.b.get(self.digest);
        let mut new = self.b.op(Op::Add, Type::U32, &[old, bits]);
        // Machine code mostly ignores what its masked-off lanes compute, and the JIT makes use of
        // that.
        if let Some(exec) = self.exec
            && !self.one_in(8)
        {
            let exec = self.b.get(exec);
            new = self.b.op(Op::Select, Type::U32, &[exec, new, old]);
        }
        self.b.set(self.digest, new);
    }
}
