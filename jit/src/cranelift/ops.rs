//! Operations on scalars, and those that are written the same way for scalars and for vectors.

use super::function::{Address, CHECKED};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, Endianness, InstBuilder, MemFlagsData, Value, types::*};
use cranelift_frontend::FunctionBuilder;
use wavejit_ir::{Cell, Op, Type};

pub struct Ops<'f> {
    pub b: FunctionBuilder<'f>,
    /// The target has SSE 4.1, and the instructions that Cranelift offers only there.
    pub is_x86: bool,
    /// It is x86 without AVX, where most instructions need their operands in memory to be aligned.
    pub is_sse: bool,
}

pub fn scalar_type(ty: Type) -> ir::Type {
    match ty {
        Type::Bool => I8,
        Type::I32 | Type::U32 => I32,
        Type::I64 | Type::U64 => I64,
        Type::F32 => F32,
        Type::F64 => F64,
    }
}

/// The integer type with a cell's size.
pub fn cell_type(cell: Cell) -> ir::Type {
    match cell.size() {
        1 => I8,
        2 => I16,
        4 => I32,
        _ => I64,
    }
}

impl Ops<'_> {
    pub fn type_of(&self, value: Value) -> ir::Type {
        self.b.func.dfg.value_type(value)
    }

    /// A scalar with these bits, or a vector with them in each lane.
    pub fn constant(&mut self, ty: ir::Type, bits: u128) -> Value {
        match ty {
            F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            F64 => self.b.ins().f64const(Ieee64::with_bits(bits as u64)),
            I128 => {
                let [low, high] = [bits, bits >> 64].map(|half| self.constant(I64, half));
                self.b.ins().iconcat(low, high)
            }
            _ if ty.is_vector() => self.vector_constant(ty, |_| bits as u64),
            _ => {
                let own_bits = u64::MAX >> (u64::BITS - ty.bits());
                self.b.ins().iconst(ty, (bits as u64 & own_bits) as i64)
            }
        }
    }

    /// A vector with `lane(i)` in its lane `i`.
    pub fn vector_constant(&mut self, ty: ir::Type, lane: impl Fn(u64) -> u64) -> Value {
        let size = ty.lane_type().bytes() as usize;
        let bytes: [u8; 16] =
            std::array::from_fn(|byte| lane((byte / size) as u64).to_le_bytes()[byte % size]);
        let handle = self.b.func.dfg.constants.insert(bytes[..].into());
        self.b.ins().vconst(ty, handle)
    }

    /// The same bits as another type. Scalars of different widths are cut or extended with zeros.
    pub fn cast(&mut self, value: Value, ty: ir::Type) -> Value {
        let from = self.type_of(value);
        if from == ty {
            value
        } else if from.bits() == ty.bits() {
            self.b.ins().bitcast(
                ty,
                MemFlagsData::new().with_endianness(Endianness::Little),
                value,
            )
        } else {
            let int = self.cast(value, from.as_int());
            let resized = if from.bits() < ty.bits() {
                self.b.ins().uextend(ty.as_int(), int)
            } else {
                self.b.ins().ireduce(ty.as_int(), int)
            };
            self.cast(resized, ty)
        }
    }

    /// `base + index * scale`, in a form that Cranelift folds into an address.
    pub fn index(&mut self, base: Value, index: Value, scale: u32) -> Value {
        let offset = match scale {
            1 => index,
            _ if scale.is_power_of_two() => self
                .b
                .ins()
                .ishl_imm_u(index, i64::from(scale.trailing_zeros())),
            _ => self.b.ins().imul_imm_u(index, i64::from(scale)),
        };
        self.b.ins().iadd(base, offset)
    }

    /// An address as one value.
    pub fn address_value(&mut self, address: Address) -> Value {
        let offset = i64::from(address.offset);
        self.b.ins().iadd_imm_s(address.base, offset)
    }

    pub fn load(&mut self, ty: ir::Type, flags: MemFlagsData, from: Address) -> Value {
        self.b.ins().load(ty, flags, from.base, from.offset)
    }

    pub fn store(&mut self, flags: MemFlagsData, value: Value, to: Address) {
        self.b.ins().store(flags, value, to.base, to.offset);
    }

    /// Loads a cell, and widens it to its value's type.
    pub fn load_cell(&mut self, cell: Cell, from: Address) -> Value {
        let ty = scalar_type(cell.value_type());
        if cell.size() >= 4 {
            return self.load(ty, CHECKED, from);
        }
        let narrow = self.load(cell_type(cell), CHECKED, from);
        match cell {
            Cell::I8 | Cell::I16 => self.b.ins().sextend(ty, narrow),
            _ => self.cast(narrow, ty),
        }
    }

    /// `cond` is a scalar boolean, or a vector of masks as wide as the values' lanes.
    pub fn choose(&mut self, cond: Value, yes: Value, no: Value) -> Value {
        let ty = self.type_of(yes);
        if !ty.is_vector() {
            return self.b.ins().select(cond, yes, no);
        }

        let cond = self.cast(cond, ty);
        if !self.is_x86 {
            return self.b.ins().bitselect(cond, yes, no);
        }

        // x86 blends in one instruction, where `bitselect` takes three.
        let [cond, yes, no] = [cond, yes, no].map(|value| self.cast(value, ty.as_int()));
        let blended = self.b.ins().blendv(cond, yes, no);
        self.cast(blended, ty)
    }

    /// The minimum or the maximum, which ignores one NaN and takes -0 to be less than +0.
    fn float_extreme(&mut self, is_min: bool, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);

        // Afterwards either both are numbers, or both are the same NaN.
        let mut unless_nan = |value, other| {
            let is_nan = self.b.ins().fcmp(FloatCC::Unordered, value, value);
            self.choose(is_nan, other, value)
        };
        let a = unless_nan(a, b);
        let b = unless_nan(b, a);
        if !self.is_x86 || !ty.is_vector() {
            return if is_min {
                self.b.ins().fmin(a, b)
            } else {
                self.b.ins().fmax(a, b)
            };
        }

        // Each of these is one instruction. They differ only for zeros of two signs, which the last step orders.
        let [first, second] = [(a, b), (b, a)].map(|(x, y)| {
            let (low, high) = if is_min { (x, y) } else { (y, x) };
            let prefers_x = self.b.ins().fcmp(FloatCC::LessThan, low, high);
            let prefers_x = self.cast(prefers_x, ty);
            self.b.ins().bitselect(prefers_x, x, y)
        });
        if is_min {
            self.b.ins().bor(first, second)
        } else {
            self.b.ins().band(first, second)
        }
    }

    /// An operation that has one form for scalars and vectors. A shift's count is a scalar.
    pub fn common(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        let [a, b, c] = crate::analysis::index::padded(args);
        let (float, signed) = (ty.is_float(), ty.is_signed());
        let order = |signed_order: IntCC| {
            if signed {
                signed_order
            } else {
                signed_order.unsigned()
            }
        };

        let ins = self.b.ins();
        Some(match op {
            Op::Add if float => ins.fadd(a, b),
            Op::Sub if float => ins.fsub(a, b),
            Op::Mul if float => ins.fmul(a, b),
            Op::Div if float => ins.fdiv(a, b),
            Op::Neg if float => ins.fneg(a),
            Op::Abs if float => ins.fabs(a),
            Op::Min | Op::Max if float => self.float_extreme(op == Op::Min, a, b),
            Op::Eq if float => ins.fcmp(FloatCC::Equal, a, b),
            Op::Ne if float => ins.fcmp(FloatCC::NotEqual, a, b),
            Op::Lt if float => ins.fcmp(FloatCC::LessThan, a, b),
            Op::Le if float => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            Op::Fma => ins.fma(a, b, c),
            Op::Sqrt => ins.sqrt(a),
            Op::Floor => ins.floor(a),
            Op::Ceil => ins.ceil(a),
            Op::Trunc => ins.trunc(a),
            Op::Round => ins.nearest(a),

            Op::Add => ins.iadd(a, b),
            Op::Sub => ins.isub(a, b),
            Op::Mul => ins.imul(a, b),
            Op::Neg => ins.ineg(a),
            Op::Abs if signed => ins.iabs(a),
            Op::Abs => a,
            Op::Min if signed => ins.smin(a, b),
            Op::Min => ins.umin(a, b),
            Op::Max if signed => ins.smax(a, b),
            Op::Max => ins.umax(a, b),
            Op::And => ins.band(a, b),
            Op::Or => ins.bor(a, b),
            Op::Xor => ins.bxor(a, b),
            Op::Not => ins.bnot(a),
            Op::Shl => ins.ishl(a, b),
            Op::Shr if signed => ins.sshr(a, b),
            Op::Shr => ins.ushr(a, b),
            Op::Eq => ins.icmp(IntCC::Equal, a, b),
            Op::Ne => ins.icmp(IntCC::NotEqual, a, b),
            Op::Lt => ins.icmp(order(IntCC::SignedLessThan), a, b),
            Op::Le => ins.icmp(order(IntCC::SignedLessThanOrEqual), a, b),
            Op::Select => self.choose(a, b, c),
            _ => return None,
        })
    }

    /// Any operation on scalars. The operands have the types of its row in the table.
    pub fn scalar(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let [a, b, _] = crate::analysis::index::padded(args);
        let (to, signed) = (scalar_type(op.result_type(ty)), ty.is_signed());
        let ins = self.b.ins();
        match op {
            Op::Not if ty == Type::Bool => ins.bxor_imm_u(a, 1),
            Op::Div | Op::Rem if ty.is_int() => self.divide(op, signed, a, b),
            Op::MulHigh if signed => ins.smulhi(a, b),
            Op::MulHigh => ins.umulhi(a, b),
            Op::Clz => ins.clz(a),
            Op::Ctz => ins.ctz(a),
            Op::Popcount => ins.popcnt(a),
            Op::BitReverse => ins.bitrev(a),
            Op::CopySign => ins.fcopysign(a, b),
            Op::ToI32 | Op::ToI64 if ty.is_float() => ins.fcvt_to_sint_sat(to, a),
            Op::ToU32 | Op::ToU64 if ty.is_float() => ins.fcvt_to_uint_sat(to, a),
            Op::ToI64 | Op::ToU64 if ty == Type::I32 => ins.sextend(to, a),
            Op::ToI32 | Op::ToU32 | Op::ToI64 | Op::ToU64 => self.cast(a, to),
            Op::ToF32 if ty.is_float() => ins.fdemote(to, a),
            Op::ToF64 if ty.is_float() => ins.fpromote(to, a),
            Op::ToF32 | Op::ToF64 if signed => ins.fcvt_from_sint(to, a),
            Op::ToF32 | Op::ToF64 => ins.fcvt_from_uint(to, a),
            // The passes leave these only for wide vectors. A value can still end up a scalar, as
            // in a loop that runs one lane at a time.
            Op::Ldexp | Op::Mantissa | Op::Exponent | Op::FromF16 | Op::ToF16 => {
                self.call_definition(op, ty, [a, b])
            }
            Op::Funnel if a == b => ins.rotr(a, args[2]),
            // The high part moves in two steps, so that a count of 0 lets nothing in.
            Op::Funnel => {
                let doubled = ins.iadd(a, a);
                let rest = self.b.ins().bnot(args[2]);
                let incoming = self.b.ins().ishl(doubled, rest);
                let kept = self.b.ins().ushr(b, args[2]);
                self.b.ins().bor(incoming, kept)
            }
            Op::MulWide => {
                let [a, b] = [a, b].map(|factor| self.cast(factor, I64));
                self.b.ins().imul(a, b)
            }
            Op::High => ins.ushr_imm_u(a, 32),
            Op::Pack => {
                let [low, high] = [a, b].map(|half| self.cast(half, I64));
                let high = self.b.ins().ishl_imm_u(high, 32);
                self.b.ins().bor(low, high)
            }
            _ => self
                .common(op, ty, args)
                .unwrap_or_else(|| unreachable!("the first pass expands {op:?}")),
        }
    }

    /// Has Rust do an operation of up to two operands.
    fn call_definition(&mut self, op: Op, ty: Type, operands: [Value; 2]) -> Value {
        extern "C" fn definition(op: usize, ty: usize, a: u64, b: u64) -> u64 {
            Op::ALL[op].eval(Type::ALL[ty], [a, b, 0])
        }

        let mut signature = ir::Signature::new(self.b.func.signature.call_conv);
        signature.params = vec![ir::AbiParam::new(I64); 4];
        signature.returns.push(ir::AbiParam::new(I64));
        let signature = self.b.import_signature(signature);

        let callee = (definition as *const ()).expose_provenance();
        let [callee, op_number, type_number] =
            [callee, op as usize, ty as usize].map(|number| self.constant(I64, number as u128));
        let [a, b] = operands.map(|operand| self.cast(operand, I64));
        let call = self
            .b
            .ins()
            .call_indirect(signature, callee, &[op_number, type_number, a, b]);
        self.cast(
            self.b.inst_results(call)[0],
            scalar_type(op.result_type(ty)),
        )
    }

    /// Divides by 1 where the machine would trap, and then puts the defined result in.
    fn divide(&mut self, op: Op, signed: bool, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let [one, all] = [1, u128::MAX].map(|bits| self.constant(ty, bits));
        let by_zero = self.b.ins().icmp_imm_u(IntCC::Equal, b, 0);
        let mut divisor = self.choose(by_zero, one, b);
        let mut dividend = a;

        // The least value over -1 overflows, so `a / -1` is computed as `-a / 1`.
        if signed {
            let by_minus_one = self.b.ins().icmp(IntCC::Equal, b, all);
            let negated = self.b.ins().ineg(a);
            divisor = self.choose(by_minus_one, one, divisor);
            dividend = self.choose(by_minus_one, negated, a);
        }

        let result = match (op, signed) {
            (Op::Div, true) => self.b.ins().sdiv(dividend, divisor),
            (Op::Div, false) => self.b.ins().udiv(dividend, divisor),
            (_, true) => self.b.ins().srem(dividend, divisor),
            (_, false) => self.b.ins().urem(dividend, divisor),
        };
        self.choose(by_zero, if op == Op::Div { all } else { a }, result)
    }
}
