//! The shadow of each operation's result.
//!
//! By default one undefined bit makes the whole result undefined. Compilers lean on more than that:
//! they mask lanes with `and`, keep rubbish above a narrow value, and test one byte of a word. So
//! logic, shifts, sums and comparisons with constants are followed bit by bit.

use super::{Follower, Shadow, tag};
use crate::Type::{Bool, U32, U64};
use crate::*;

impl Follower<'_> {
    /// The tag of some value among `args` that is undefined, if any may be.
    pub(super) fn merged_tag(&mut self, args: &[Value]) -> Option<Value> {
        let tags: Args = args
            .iter()
            .filter_map(|&arg| Some(self.shadow(arg)?.tag))
            .collect();
        let merge = |a, b| self.out.op(Op::Max, U32, &[a, b]);
        tags.into_iter().reduce(merge)
    }

    /// As [`Self::merged_tag`], for operands whose bits end up side by side, so that only some may
    /// be used. Then the least tag is the best guess: a register that is half written is common,
    /// and harmless.
    fn likeliest_tag(&mut self, args: &[Value]) -> Option<Value> {
        let [Some(a), Some(b)] = [0, 1].map(|position| self.shadow(*args.get(position)?)) else {
            return self.merged_tag(args);
        };
        // Taking 1 off makes 0 the greatest.
        let lowered = [a, b].map(|shadow| self.out.op_with(Op::Sub, U32, shadow.tag, 1));
        let least = self.out.op(Op::Min, U32, &lowered);
        Some(self.out.op_with(Op::Add, U32, least, 1))
    }

    /// What a tag becomes when the current instruction computes with its value.
    pub(super) fn as_computed(&mut self, tag: Value) -> Value {
        let tag = self.out.op_with(Op::And, U32, tag, (!tag::COPY).into());
        let here = tag::of_computation(self.out.loc);
        self.out.op_with(Op::Min, U32, tag, here.into())
    }

    /// The shadow of a value of type `ty` that is wholly undefined where `tag` is not 0.
    pub(super) fn whole(&mut self, ty: Type, tag: Value) -> Shadow {
        let is_undefined = self.out.op_with(Op::Ne, U32, tag, 0);
        let bits = if ty == Bool {
            is_undefined
        } else {
            let [ones, zeros] = [u64::MAX, 0].map(|bits| self.out.constant(ty, bits));
            self.out.op(Op::Select, ty, &[is_undefined, ones, zeros])
        };
        Shadow { bits, tag }
    }

    /// The default rule, for a result whose shadow has type `ty`.
    pub(super) fn computed(&mut self, ty: Type, args: &[Value]) -> Option<Shadow> {
        let tag = self.merged_tag(args)?;
        let tag = self.as_computed(tag);
        Some(self.whole(ty, tag))
    }

    /// The shadow with these `bits`, which may be zeros although `tag` is not.
    pub(super) fn with_bits(&mut self, bits: Value, tag: Value) -> Shadow {
        let is_undefined = match self.out.kernel.type_of(bits) {
            Bool => bits,
            ty => self.out.op_with(Op::Ne, ty.unsigned(), bits, 0),
        };
        let zero = self.out.constant(U32, 0);
        let tag = self.out.op(Op::Select, U32, &[is_undefined, tag, zero]);
        Shadow { bits, tag }
    }

    /// `shadow`, but wholly undefined where `chooser` is, which said what the result is made of.
    fn chosen_by(&mut self, chooser: Value, ty: Type, shadow: Option<Shadow>) -> Option<Shadow> {
        let Some(choice) = self.computed(ty, &[chooser]) else {
            return shadow;
        };
        let Some(shadow) = shadow else {
            return Some(choice);
        };
        Some(Shadow {
            bits: self.out.op(Op::Or, ty, &[shadow.bits, choice.bits]),
            tag: self.out.op(Op::Max, U32, &[shadow.tag, choice.tag]),
        })
    }

    pub(super) fn pure(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Shadow> {
        use Op::*;
        if args.iter().all(|&arg| self.shadow(arg).is_none()) {
            return None;
        }
        let result = op.result_type(ty).unsigned();
        let is_int = ty.is_int();

        match op {
            Xor | Sub | Eq | Ne if !ty.is_float() && args[0] == args[1] => None,
            AsSigned | AsUnsigned | AsFloat | Not => self.shadow(args[0]),
            Neg | Abs if ty.is_float() => self.shadow(args[0]),
            Select => self.select(result, args),
            And | Or => self.logic(op, result, args),
            Xor => self.exclusive_or(result, args),
            Add | Sub | Neg if is_int => self.carried(result, args),
            Mul | MulHigh | MulWide if is_int => self.product(op, ty, args),
            Add | Mul | Fma if ty == Type::F32 => self.unless_neutral(op, args),
            Shl | Shr | Funnel => self.shift(op, ty, args),
            Pack | High | BitReverse | ToI32 | ToU32 | ToI64 | ToU64 if is_int => {
                self.moved(op, ty, args, args.len())
            }
            ToI8 | ToU8 | ToI16 | ToU16 if is_int => self.moved(op, ty, args, 1),
            FromF16 | FromBf16 => self.computed_from_bits(result, args[0], 0xffff),
            Eq | Ne | Lt | Le | Gt | Ge if is_int => self.comparison(op, ty, args),
            CopySign => {
                let sign = self.computed_from_bits(result, args[1], 1 << (ty.bits() - 1));
                self.chosen_by(args[0], result, sign)
            }
            _ => self.computed(result, args),
        }
    }

    /// The default rule, except that neutral constants only copy the other operand. A compiler that
    /// scales three floats of four in packed instructions multiplies the fourth, the padding, by 1.
    fn unless_neutral(&mut self, op: Op, args: &[Value]) -> Option<Shadow> {
        let computed = self.computed(U32, args)?;
        let neutral = |position: usize| {
            let is_addend = op == Op::Add || position == 2;
            u64::from(if is_addend { -0f32 } else { 1f32 }.to_bits())
        };
        let others = |kept: usize| (0..args.len()).filter(move |&position| position != kept);
        let seems_neutral =
            |position: usize| self.constants[args[position].index()] == Some(neutral(position));
        let Some(kept) = (0..2).find(|&kept| others(kept).all(seems_neutral)) else {
            return Some(computed);
        };

        // What seems a constant may be one arm of a choice, so the run must confirm it.
        let mut shadow = self.shadow_or_zeros(args[kept]);
        for position in others(kept) {
            let bits = self.out.op(Op::AsUnsigned, Type::F32, &[args[position]]);
            let is_neutral = self.out.op_with(Op::Eq, U32, bits, neutral(position));
            shadow = Shadow {
                bits: self
                    .out
                    .op(Op::Select, U32, &[is_neutral, shadow.bits, computed.bits]),
                tag: self
                    .out
                    .op(Op::Select, U32, &[is_neutral, shadow.tag, computed.tag]),
            };
        }
        Some(shadow)
    }

    /// Undefined bits that a constant does not flip are only copied.
    fn exclusive_or(&mut self, ty: Type, args: &[Value]) -> Option<Shadow> {
        let mut shadow = self.side_by_side(ty, args, |_, bits| bits)?;
        let constant = args
            .iter()
            .find(|arg| self.constants[arg.index()].is_some());
        if ty != Bool
            && let Some(&constant) = constant
        {
            let flipped = self.out.op(Op::And, ty, &[constant, shadow.bits]);
            let is_copy = self.out.op_with(Op::Eq, ty, flipped, 0);
            let copied = self.likeliest_tag(args)?;
            shadow.tag = self.out.op(Op::Select, U32, &[is_copy, copied, shadow.tag]);
        }
        Some(shadow)
    }

    /// The default rule, for an operation that looks only at the bits of `field`.
    fn computed_from_bits(&mut self, ty: Type, arg: Value, field: u64) -> Option<Shadow> {
        let shadow = self.shadow(arg)?;
        let bits_type = self.bits_type(arg);
        let seen = self.out.op_with(Op::And, bits_type, shadow.bits, field);
        let Shadow { tag, .. } = self.with_bits(seen, shadow.tag);
        let tag = self.as_computed(tag);
        Some(self.whole(ty, tag))
    }

    fn select(&mut self, ty: Type, args: &[Value]) -> Option<Shadow> {
        let (cond, arms) = (args[0], [args[1], args[2]]);
        let may_be_undefined = arms.iter().any(|&arm| self.shadow(arm).is_some());
        let chosen = may_be_undefined.then(|| {
            let [a, b] = arms.map(|arm| self.shadow_or_zeros(arm));
            Shadow {
                bits: self.out.op(Op::Select, ty, &[cond, a.bits, b.bits]),
                tag: self.out.op(Op::Select, U32, &[cond, a.tag, b.tag]),
            }
        });
        if arms[0] == arms[1] {
            return chosen;
        }
        self.chosen_by(cond, ty, chosen)
    }

    /// A computation in which the operands' undefined bits stay in place, or go where `spread` says.
    fn side_by_side(
        &mut self,
        ty: Type,
        args: &[Value],
        spread: impl FnOnce(&mut Writer, Value) -> Value,
    ) -> Option<Shadow> {
        let bits = self.either_bits(ty, args)?;
        let tag = self.likeliest_tag(args)?;
        Some(Shadow {
            bits: spread(&mut self.out, bits),
            tag: self.as_computed(tag),
        })
    }

    /// A carry takes an undefined bit to all the higher ones, and to no lower one.
    fn carried(&mut self, ty: Type, args: &[Value]) -> Option<Shadow> {
        self.side_by_side(ty, args, |out, bits| {
            let negated = out.op(Op::Neg, ty, &[bits]);
            out.op(Op::Or, ty, &[bits, negated])
        })
    }

    /// A defined 0 settles a product of integers, which is how kernels mask the tail of a tile. It
    /// does not settle one of floats, since the other factor may be a NaN.
    fn product(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Shadow> {
        let (factor_type, result) = (ty.unsigned(), op.result_type(ty).unsigned());
        let Shadow { mut bits, tag } = match op {
            Op::Mul => self.carried(result, args)?,
            _ => self.computed(result, args)?,
        };

        let zeros = self.out.constant(result, 0);
        for (own, other) in [(args[0], args[1]), (args[1], args[0])] {
            if self.shadow(other).is_none() {
                continue;
            }
            let own_bits = self.shadow_or_zeros(own).bits;
            let may_be_set = self.out.op(Op::Or, factor_type, &[own, own_bits]);
            let is_zero = self.out.op_with(Op::Eq, factor_type, may_be_set, 0);
            bits = self.out.op(Op::Select, result, &[is_zero, zeros, bits]);
        }
        Some(self.with_bits(bits, tag))
    }

    /// The bits that are undefined in any of `args`.
    fn either_bits(&mut self, ty: Type, args: &[Value]) -> Option<Value> {
        let bits: Args = args
            .iter()
            .filter_map(|&arg| Some(self.shadow(arg)?.bits))
            .collect();
        let merge = |a, b| self.out.op(Op::Or, ty, &[a, b]);
        bits.into_iter().reduce(merge)
    }

    /// `and` or `or`: a defined 0, or a defined 1, settles its bit whatever the other operand has.
    fn logic(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Shadow> {
        let either = self.either_bits(ty, args)?;
        let mut bits = either;
        for (own, other) in [(args[0], args[1]), (args[1], args[0])] {
            if self.shadow(other).is_none() {
                continue;
            }
            let mut lets_through = match op {
                Op::And => own,
                _ => self.out.op(Op::Not, ty, &[own]),
            };
            if let Some(shadow) = self.shadow(own) {
                lets_through = self.out.op(Op::Or, ty, &[lets_through, shadow.bits]);
            }
            bits = self.out.op(Op::And, ty, &[bits, lets_through]);
        }

        // A constant mask only cuts out or sets a field, and operands that do not overlap are
        // packed. Anything else mixes data into undefined bits, as `flags |= new` does.
        let mut tag = self.likeliest_tag(args)?;
        let has_constant = args.iter().any(|arg| self.constants[arg.index()].is_some());
        if ty != Bool && !has_constant {
            let is_packed = self.out.op(Op::Eq, ty, &[bits, either]);
            let mixed = self.as_computed(tag);
            tag = self.out.op(Op::Select, U32, &[is_packed, tag, mixed]);
        }
        Some(self.with_bits(bits, tag))
    }

    /// An operation that only moves the bits of its first `count` operands, so that it moves their
    /// shadows too.
    fn moved(&mut self, op: Op, ty: Type, args: &[Value], count: usize) -> Option<Shadow> {
        let tag = self.likeliest_tag(&args[..count])?;
        let mut operands = Args::from_slice(args);
        for operand in &mut operands[..count] {
            *operand = self.shadow_or_zeros(*operand).bits;
        }
        let bits = self.out.op(op, ty, &operands);
        Some(self.with_bits(bits, tag))
    }

    fn shift(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Shadow> {
        let (&count, data) = args.split_last()?;
        let mut shadow = self.moved(op, ty, args, data.len());

        // Copies move whole bytes. Any other shift is arithmetic.
        let cuts_bytes = self.constants[count.index()].is_some_and(|count| count % 8 != 0);
        if cuts_bytes && let Some(shadow) = &mut shadow {
            shadow.tag = self.as_computed(shadow.tag);
        }
        self.chosen_by(count, ty.unsigned(), shadow)
    }

    /// A comparison of integers. With a constant, it is defined if it comes out the same for every
    /// value that the undefined bits could have.
    fn comparison(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Shadow> {
        let is_constant = |position: usize| self.constants[args[position].index()].is_some();
        let Some(fixed) = (0..2).find(|&position| is_constant(position)) else {
            return self.computed(Bool, args);
        };
        let (value, plain) = (args[1 - fixed], ty.unsigned());
        let bits = self.either_bits(plain, args)?;
        let defined = self.out.op(Op::Not, plain, &[bits]);

        let is_open = if matches!(op, Op::Eq | Op::Ne) {
            let difference = self.out.op(Op::Xor, plain, args);
            let sure_difference = self.out.op(Op::And, plain, &[difference, defined]);
            self.out.op_with(Op::Eq, plain, sure_difference, 0)
        } else {
            // The least value has its undefined bits clear, but for a sign, and the greatest has
            // them the other way.
            let sign = u64::from(ty.is_signed()) << (ty.bits() - 1);
            let undefined_sign = self.out.op_with(Op::And, plain, bits, sign);
            let cleared = self.out.op(Op::And, plain, &[value, defined]);
            let least = self.out.op(Op::Or, plain, &[cleared, undefined_sign]);
            let greatest = self.out.op(Op::Xor, plain, &[least, bits]);
            let outcomes = [least, greatest].map(|extreme| {
                let mut operands = [args[fixed]; 2];
                operands[1 - fixed] = extreme;
                self.out.op(op, ty, &operands)
            });
            self.out.op(Op::Xor, Bool, &outcomes)
        };

        let tag = self.merged_tag(args)?;
        let Shadow { tag, .. } = self.with_bits(is_open, tag);
        let tag = self.as_computed(tag);
        Some(self.whole(Bool, tag))
    }

    pub(super) fn wave(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> Option<Shadow> {
        use WaveOp::*;
        let result = op.result_type(ty).unsigned();

        let shadow = self.shadow(args[0]).map(|shadow| match op {
            Shuffle | ReadLane | ReadFirst => {
                let mut fetch = |ty, part| {
                    let mut operands = Args::from_slice(args);
                    operands[0] = part;
                    self.out.wave(op, ty, &operands)
                };
                Shadow {
                    bits: fetch(result, shadow.bits),
                    tag: fetch(U32, shadow.tag),
                }
            }
            InverseBallot => {
                let bits = self.out.wave(op, ty, &[shadow.bits]);
                self.with_bits(bits, shadow.tag)
            }
            Ballot => {
                let bits = self.out.wave(op, ty, &[shadow.bits]);
                let tag = self.tag_in_first_of(bits, shadow.tag);
                Shadow { bits, tag }
            }
            _ => {
                let tag = self.tag_in_some_lane(shadow.tag);
                let tag = self.as_computed(tag);
                self.whole(result, tag)
            }
        });
        match args.get(1) {
            Some(&lane) => self.chosen_by(lane, result, shadow),
            None => shadow,
        }
    }

    /// The tag of an active lane in which it is not 0, if there is one.
    pub(super) fn tag_in_some_lane(&mut self, tag: Value) -> Value {
        let is_undefined = self.out.op_with(Op::Ne, U32, tag, 0);
        let lanes = self.out.wave(WaveOp::Ballot, Bool, &[is_undefined]);
        self.tag_in_first_of(lanes, tag)
    }

    /// If `lanes` is empty this reads lane 0, whose tag is then 0 like every other.
    fn tag_in_first_of(&mut self, lanes: Value, tag: Value) -> Value {
        let first = self.out.op(Op::Ctz, U64, &[lanes]);
        let first = self.out.op(Op::ToU32, U64, &[first]);
        self.out.wave(WaveOp::ReadLane, U32, &[tag, first])
    }
}
