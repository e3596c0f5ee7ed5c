//! Identities of integer arithmetic. Float arithmetic keeps its rounding.

use super::graph::Graph;
use crate::analysis::index::Def;
use crate::analysis::range::ValueRange;
use crate::options::Optimisation;
use wavejit_ir::{Op, Type, Value, WaveOp};

impl Graph<'_> {
    /// A simpler value equal to `op(args)`, whose facts are `facts`. A constant operand of a commutative
    /// operation is the second.
    pub fn simplify(
        &mut self,
        op: Op,
        ty: Type,
        args: [Value; 3],
        facts: ValueRange,
    ) -> Option<Value> {
        let switches = self.switches;
        match op {
            _ if ty == Type::Bool && op.result_type(ty) == Type::Bool => {
                self.simplify_logic(op, args)
            }
            Op::Select => self.simplify_select(ty, args),
            Op::Min | Op::Max if args[0] == args[1] => Some(args[0]),
            _ if let Some(choice) = self.on_two_constants(op, ty, args) => Some(choice),
            Op::Eq | Op::Ne | Op::Lt | Op::Le
                if let Some(test) = self.compare_choice(op, ty, args) =>
            {
                Some(test)
            }
            // Which NaN comes out is not defined.
            Op::Mul if ty.is_float() && self.bits(args[1]) == Some(ty.float_bits(1.0)) => {
                Some(args[0])
            }
            _ if !ty.is_int() => None,
            Op::Pack => switches.attempt(Optimisation::Pairs, || self.rejoin(args[0], args[1])),
            _ => (self.bits(args[1]).filter(|_| op.info().operands.len() == 2))
                .and_then(|constant| self.with_constant(op, ty, args[0], constant))
                .or_else(|| self.without_constant(op, ty, args))
                .or_else(|| {
                    switches.attempt(Optimisation::Narrow, || self.narrow(op, ty, args, facts))
                }),
        }
    }

    /// An operation on constants that one condition chooses between is itself such a choice.
    fn on_two_constants(&mut self, op: Op, ty: Type, args: [Value; 3]) -> Option<Value> {
        let (mut cond, mut cases) = (None, [[0; 3]; 2]);
        for (position, arg) in args.into_iter().enumerate() {
            [cases[0][position], cases[1][position]] = match self.def(arg) {
                Def::Const(bits) => [bits; 2],
                Def::Pure(Op::Select, _, [own, yes, no]) if *cond.get_or_insert(own) == own => {
                    [self.bits(yes)?, self.bits(no)?]
                }
                _ => return None,
            };
        }
        let [yes, no] = cases.map(|bits| self.constant(op.result_type(ty), op.eval(ty, bits)));
        Some(self.expanded(Op::Select, op.result_type(ty), &[cond?, yes, no]))
    }

    /// Takes the condition out of a test that one arm of a select decides, as when a masked lane is given an offset
    /// that is out of range. What the test guards then implies the condition.
    fn compare_choice(&mut self, op: Op, ty: Type, args: [Value; 3]) -> Option<Value> {
        let position = usize::from(self.bits(args[0]).is_some());
        self.bits(args[1 - position])?;

        // A test of a range that does not start at 0 adds a constant first.
        let (choice, addend) = match self.def(args[position]) {
            Def::Pure(Op::Add, _, [a, b, _]) if ty.is_int() && self.bits(b).is_some() => {
                (a, Some(b))
            }
            _ => (args[position], None),
        };
        let Def::Pure(Op::Select, _, [cond, yes, no]) = self.def(choice) else {
            return None;
        };
        self.bits(no).or(self.bits(yes))?;

        let [yes, no] = [yes, no].map(|arm| {
            let mut operands = [args[0], args[1]];
            operands[position] = match addend {
                Some(addend) => self.op(Op::Add, ty.unsigned(), &[arm, addend]),
                None => arm,
            };
            self.op(op, ty, &operands)
        });
        Some(self.expanded(Op::Select, Type::Bool, &[cond, yes, no]))
    }

    fn simplify_select(&mut self, ty: Type, [cond, yes, no]: [Value; 3]) -> Option<Value> {
        if let Some(bits) = self.bits(cond) {
            return Some(if bits != 0 { yes } else { no });
        }
        if let Some([inverse, ..]) = self.made_by(cond, Op::Not, Type::Bool) {
            return Some(self.op(Op::Select, ty, &[inverse, no, yes]));
        }
        // Where no lane of a mask is on, a select under that mask changes nothing anyway.
        if let (Def::Wave(WaveOp::Any, mask), Def::Pure(Op::Select, _, [inner, _, old])) =
            (self.def(cond), self.def(yes))
            && inner == mask
            && old == no
        {
            return Some(yes);
        }
        let arm = |value, which: usize| match self.def(value) {
            Def::Pure(Op::Select, _, args) if args[0] == cond => args[which],
            _ => value,
        };
        let (inner_yes, inner_no) = (arm(yes, 1), arm(no, 2));
        if (inner_yes, inner_no) != (yes, no) {
            return Some(self.op(Op::Select, ty, &[cond, inner_yes, inner_no]));
        }
        if ty == Type::U64
            && let Some((source, [yes, no])) = self
                .narrow_pair(yes, no)
                .filter(|_| self.switches.take(Optimisation::Narrow))
        {
            let narrow = self.op(Op::Select, Type::U32, &[cond, yes, no]);
            return Some(self.op(Op::ToU64, source, &[narrow]));
        }
        (yes == no).then_some(yes)
    }

    fn with_constant(&mut self, op: Op, ty: Type, a: Value, constant: u64) -> Option<Value> {
        let facts = self.range(a);
        let plain = ty.unsigned();
        let is_unsigned =
            !ty.is_signed() || facts.is_non_negative(ty) && constant <= ty.mask() >> 1;
        let log = u64::from(constant.trailing_zeros());
        Some(match op {
            Op::Add | Op::Or | Op::Xor | Op::Shl | Op::Shr if constant == 0 => a,
            Op::Sub => self.op_with(Op::Add, ty, a, constant.wrapping_neg()),
            Op::Xor if constant == ty.mask() => self.op(Op::Not, ty, &[a]),
            Op::Mul if constant.is_power_of_two() => self.op_with(Op::Shl, ty, a, log),
            Op::Div if is_unsigned && constant.is_power_of_two() => {
                self.op_with(Op::Shr, plain, a, log)
            }
            Op::Rem if is_unsigned && constant.is_power_of_two() => {
                self.op_with(Op::And, ty, a, constant - 1)
            }
            Op::Div | Op::Rem if is_unsigned && plain == Type::U32 && constant != 0 => {
                let quotient = self.divide_by_constant(a, constant);
                let product = self.op_with(Op::Mul, ty, quotient, constant);
                if op == Op::Div {
                    quotient
                } else {
                    self.op(Op::Sub, ty, &[a, product])
                }
            }
            Op::Shl | Op::Shr if constant >= ty.bits().into() => {
                self.op_with(op, ty, a, constant % u64::from(ty.bits()))
            }
            Op::Shr if ty.is_signed() && is_unsigned => self.op_with(op, plain, a, constant),
            Op::Shr if !ty.is_signed() => return self.shift_right(ty, a, constant),
            Op::And if facts.bits & !constant == 0 => a,
            Op::And if let Some(bits) = self.bits_of_lane(a, constant) => bits,
            Op::And if let Some([x, y, _]) = self.made_by(a, Op::Or, ty) => {
                let kept = [(x, y), (y, x)]
                    .into_iter()
                    .find(|&(_, dropped)| self.range(dropped).bits & constant == 0)?;
                self.op_with(op, ty, kept.0, constant)
            }
            Op::Add | Op::And | Op::Or | Op::Xor | Op::Mul => {
                let (x, inner) = self.made_with_constant(a, op, ty)?;
                self.op_with(op, ty, x, op.eval(ty, [inner, constant, 0]))
            }
            Op::Shl => {
                let (x, inner) = self
                    .made_with_constant(a, op, ty)
                    .filter(|&(_, inner)| inner + constant < ty.bits().into())?;
                self.op_with(op, ty, x, inner + constant)
            }
            Op::Eq | Op::Ne
                if constant <= 1
                    && let Def::Pure(Op::ToU32 | Op::ToU64, Type::Bool, [flag, ..]) =
                        self.def(a) =>
            {
                if (op == Op::Eq) == (constant == 1) {
                    flag
                } else {
                    self.op(Op::Not, Type::Bool, &[flag])
                }
            }
            _ => return None,
        })
    }

    /// Takes a field out of ids that were packed with shifts and ors.
    fn shift_right(&mut self, ty: Type, a: Value, count: u64) -> Option<Value> {
        if let Some((x, left)) = self.made_with_constant(a, Op::Shl, ty) {
            let loses_nothing = left < ty.bits().into() && self.range(x).max <= ty.mask() >> left;
            let op = if left >= count { Op::Shl } else { Op::Shr };
            return loses_nothing.then(|| self.op_with(op, ty, x, left.abs_diff(count)));
        }
        let [x, y, _] = self
            .made_by(a, Op::Or, ty)
            .filter(|&[x, y, _]| self.range(x).bits & self.range(y).bits == 0)?;
        let is_field = |value| {
            self.made_with_constant(value, Op::Shl, ty)
                .is_some_and(|(_, left)| left >= count)
        };
        let vanishes = |value| self.range(value).max >> count == 0;
        let is_packed = [x, y]
            .into_iter()
            .any(|part| vanishes(part) || is_field(part) && self.range(a).max < 1 << 30);
        is_packed.then(|| {
            let parts = [x, y].map(|part| self.op_with(Op::Shr, ty, part, count));
            self.op(Op::Or, ty, &parts)
        })
    }

    /// Granlund and Montgomery's unsigned division by a constant that is not a power of two.
    fn divide_by_constant(&mut self, a: Value, divisor: u64) -> Value {
        let log = u64::from(divisor.next_power_of_two().trailing_zeros());
        let high = self.op_with(
            Op::MulHigh,
            Type::U32,
            a,
            (((1 << log) - divisor) << 32) / divisor + 1,
        );
        let rest = self.op(Op::Sub, Type::U32, &[a, high]);
        let half = self.op_with(Op::Shr, Type::U32, rest, 1);
        let sum = self.op(Op::Add, Type::U32, &[half, high]);
        self.op_with(Op::Shr, Type::U32, sum, log - 1)
    }

    fn without_constant(&mut self, op: Op, ty: Type, [a, b, _]: [Value; 3]) -> Option<Value> {
        Some(match op {
            Op::And | Op::Or if a == b => a,
            Op::Sub | Op::Xor if a == b => self.constant(ty, 0),
            Op::Eq | Op::Le | Op::Ne | Op::Lt if a == b => {
                self.constant(Type::Bool, matches!(op, Op::Eq | Op::Le).into())
            }
            Op::Not | Op::Neg => self.made_by(a, op, ty)?[0],
            Op::Sub => match self.made_by(a, Op::Add, ty)? {
                [x, y, _] if x == b => y,
                [x, y, _] if y == b => x,
                [x, y, _] => {
                    let (other, inner) = self.made_with_constant(b, Op::Add, ty)?;
                    let outer = self.bits(y).filter(|_| other == x)?;
                    self.constant(ty, outer.wrapping_sub(inner))
                }
            },
            Op::ToU64 if ty.is_signed() && self.range(a).is_non_negative(ty) => {
                self.op(op, Type::U32, &[a])
            }
            Op::Shl | Op::Shr => {
                let (count, mask) = self.made_with_constant(b, Op::And, Type::U32)?;
                let needed = u64::from(ty.bits() - 1);
                (mask & needed == needed).then(|| self.op(op, ty, &[a, count]))?
            }
            _ => return None,
        })
    }
}
