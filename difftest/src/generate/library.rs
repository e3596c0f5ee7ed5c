//! The device library's float sequences, whole or with one step that only looks right, and its
//! work on the halves of doubles.

use super::Generator;
use super::values::Known;
use crate::{Emit, Sequence};
use wavejit_ir::math::Arithmetic;
use wavejit_ir::{Op, Type, Value};

/// About twice the steps of a sequence, so that half have no slip.
const SLIP_POSITIONS: u32 = 30;

/// Makes the steps of a sequence, but doubles the result of one.
struct Slipping<'a> {
    emit: Emit<'a>,
    steps_before_slip: u32,
}

impl Arithmetic for Slipping<'_> {
    type Value = Value;

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.emit.constant(ty, bits)
    }

    fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let (result, result_type) = (self.emit.op(op, ty, args), op.result_type(ty));
        let slips = self.steps_before_slip == 0 && result_type != Type::Bool;
        self.steps_before_slip = self.steps_before_slip.wrapping_sub(1);
        if slips {
            self.emit.op(Op::Add, result_type, &[result, result])
        } else {
            result
        }
    }
}

impl Generator {
    /// A double whose halves are selected, and whose high half then meets a bitwise operation.
    pub fn double_in_halves(&mut self) {
        let spread = self.some_spread();
        let cond = self.condition(spread);
        let integers = [(); 3].map(|()| self.operand(Type::U32, spread));
        let [first, second] = [integers[0], integers[1]].map(|integer| {
            let double = self.b.op(Op::ToF64, Type::U32, &[integer.value]);
            let double = self.b.op(Op::Sqrt, Type::F64, &[double]);
            [Op::ToU32, Op::High].map(|half| self.b.op(half, Type::U64, &[double]))
        });

        let select = |half: usize| [cond.value, first[half], second[half]];
        let [low, high] = [0, 1].map(|half| self.b.op(Op::Select, Type::U32, &select(half)));
        let op = self.pick(&[Op::And, Op::Or, Op::Xor]);
        let high = if self.rng.bool() {
            self.b.op(op, Type::U32, &[high, integers[2].value])
        } else {
            let mask = self.pick(&[0x8000_0000, 0x7fff_ffff]);
            self.with_constant(op, Type::U32, high, mask)
        };

        let whole = self.b.op(Op::Pack, Type::U32, &[low, high]);
        let spread = integers
            .iter()
            .fold(cond.spread, |widest, x| widest.max(x.spread));
        self.produce(Known::exact(whole, Type::U64, spread));
    }

    pub fn library_sequence(&mut self) {
        let sequence = self.pick(Sequence::ALL);
        let spread = self.some_spread();
        let [a, b] = [(); 2].map(|()| self.operand(sequence.ty(), spread));

        let mut steps = Slipping {
            steps_before_slip: self.rng.u32(..SLIP_POSITIONS),
            emit: Emit(&mut self.b),
        };
        let result = sequence.apply(&mut steps, [a.value, b.value]);
        let spread = a.spread.max(b.spread);
        self.produce(Known::computed(result, sequence.ty(), spread));
    }
}
