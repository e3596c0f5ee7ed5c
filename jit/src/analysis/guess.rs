//! Guesses the strides that varying integers have in most waves.
//!
//! `min(x + 1, width - 1)` counts up across every wave but the last of a row, and `i / width` is the
//! same throughout nearly all. Nothing here is a promise: each guess says how to test it, and
//! `passes::speculate` does so. A poor guess only costs time.

use super::index::{Def, Index, padded};
use super::shape::{Shapes, is_library_call};
use crate::variant::Variant;
use rustc_hash::FxHashMap;
use wavejit_ir::{Access, ArrayId, Inst, InstKind, Kernel, Op, Sharing, Space, Type, Value};

/// A value that jumps once in this many lanes, or less often, is worth a guess.
const MIN_PERIOD: u64 = 128;
/// A condition is followed through at most this many Boolean operations.
const MAX_LOGIC_DEPTH: u32 = 3;

/// What must hold for a value to have its stride, given that its operands have theirs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ground {
    /// Nothing more.
    Operands,
    /// A select's condition has this value in every lane.
    Arm(bool),
    /// A select's condition is the same in every lane.
    EitherArm,
    /// A minimum or a maximum gives the operand at this position in every lane.
    Operand(usize),
    /// The operand of a shift to the right, which is known to go up by this step, does not wrap
    /// within the wave. Unlike a test of the lanes, that takes only scalars.
    NoWrap(u16),
    /// Only the value itself can tell, whatever its operands are.
    Lanes,
}

#[derive(Clone, Copy)]
pub struct Guess {
    pub stride: i64,
    pub ground: Ground,
    /// Whether the stride rests on some test. If not, the value is varying only because it is the
    /// extension of one that may wrap, which checks deal with.
    pub needs_test: bool,
}

pub struct Guesses<'a> {
    kernel: &'a Kernel,
    index: &'a Index,
    shapes: &'a Shapes,
    /// [`Ground::Lanes`] and [`Ground::NoWrap`] count from one lane, so they are of no use in a wave
    /// of several runs.
    is_one_run: bool,
    guesses: Vec<Option<Guess>>,
    /// The value that was last stored at each fixed place of a private array. Compilers put ids
    /// there when they run out of registers.
    spilled: FxHashMap<(ArrayId, u64), Value>,
}

impl<'a> Guesses<'a> {
    pub fn of(kernel: &'a Kernel, index: &'a Index, shapes: &'a Shapes, variant: &Variant) -> Self {
        let mut found = Self {
            kernel,
            index,
            shapes,
            is_one_run: variant.runs() == 1,
            guesses: vec![None; kernel.types.len()],
            spilled: FxHashMap::default(),
        };
        kernel.body.insts.iter().for_each(|inst| found.inst(inst));
        found
    }

    /// For a value whose shape has no stride.
    pub fn guess(&self, value: Value) -> Option<Guess> {
        self.guesses[value.index()]
    }

    pub fn needs_test(&self, value: Value) -> bool {
        self.guess(value).is_some_and(|guess| guess.needs_test)
    }

    /// The step from lane to lane, whether it is known or guessed.
    pub fn stride(&self, value: Value) -> Option<i64> {
        match self.shapes.shape(value).stride() {
            Some(0) => Some(0),
            Some(stride) => Some(self.kernel.type_of(value).signed().int_value(stride) as i64),
            None => self.guess(value).map(|guess| guess.stride),
        }
    }

    fn record(&mut self, value: Value, guess: Option<(i64, Ground)>, operands: &[Value]) {
        if self.shapes.shape(value).stride().is_some() {
            return;
        }
        let counts_lanes = |ground| matches!(ground, Ground::Lanes | Ground::NoWrap(_));
        let guess = guess.filter(|&(_, ground)| self.is_one_run || !counts_lanes(ground));
        self.guesses[value.index()] = guess.map(|(stride, ground)| Guess {
            stride,
            ground,
            needs_test: ground != Ground::Operands
                || operands.iter().any(|&operand| self.needs_test(operand)),
        });
    }

    fn inst(&mut self, inst: &Inst) {
        match &inst.kind {
            InstKind::Pure { op, ty, args } => {
                for &result in &inst.results {
                    self.record(result, self.of_pure(*op, *ty, padded(args)), args);
                }
                return;
            }
            InstKind::Store(access, value) => {
                if let Some(place) = self.fixed_private_place(access) {
                    self.spilled.insert(place, *value);
                }
            }
            InstKind::Load(access) => {
                let place = self.fixed_private_place(access);
                let stored = place.and_then(|place| self.spilled.get(&place));
                let stride = stored.and_then(|&value| self.stride(value));

                // A constant is more likely to be the first value of a variable.
                let is_constant = stored.is_some_and(|&value| self.index.constant(value).is_some());
                let guess = stride
                    .filter(|_| !is_constant)
                    .map(|by| (by, Ground::Lanes));
                for &result in &inst.results {
                    self.record(result, guess, &[]);
                }
            }
            InstKind::Loop { params, init, .. } => {
                for (&param, &first) in params.iter().zip(init) {
                    let stride = self.stride(first).filter(|_| self.only_steps(param));
                    self.record(param, stride.map(|stride| (stride, Ground::Lanes)), &[]);
                }
            }
            _ => {}
        }

        for region in inst.kind.regions() {
            region.insts.iter().for_each(|inner| self.inst(inner));
        }
        if matches!(inst.kind, InstKind::If { .. } | InstKind::Block { .. }) {
            for &result in &inst.results {
                let stride = self.of_join(result);
                self.record(result, stride.map(|stride| (stride, Ground::Lanes)), &[]);
            }
        }
    }

    fn fixed_private_place(&self, access: &Access) -> Option<(ArrayId, u64)> {
        let Space::Array(array) = access.space else {
            return None;
        };
        let index = access.index.map(|(index, _)| index);
        let mut operands = access.base.into_iter().chain(index);
        let is_fixed = self.kernel.array(array).sharing == Sharing::Private
            && operands.all(|operand| self.index.constant(operand).is_some());
        let at = || access.address(|operand| self.index.constant(operand).unwrap_or(0));
        is_fixed.then(|| (array, at()))
    }

    /// Whether each round of a loop adds the same to a parameter in all lanes.
    fn only_steps(&self, param: Value) -> bool {
        let mut later = self.index.incoming(param).skip(1);
        later.all(|next| match self.index.def(next) {
            Def::Pure(Op::Add, ty, [a, b, _]) if ty.is_int() => {
                (a == param && self.shapes.is_uniform(b))
                    || (b == param && self.shapes.is_uniform(a))
            }
            _ => false,
        })
    }

    /// Most waves take one way through a branch. If some ways give a value that steps, or one that
    /// is guessed, the others are taken to be special cases. Otherwise the branch is likely to choose
    /// by data.
    fn of_join(&self, phi: Value) -> Option<i64> {
        let incoming = || self.index.incoming(phi);
        let mut steps = incoming().filter_map(|value| self.stride(value).filter(|&by| by != 0));
        let stride = match steps.next() {
            Some(first) => steps.all(|other| other == first).then_some(first),
            None => incoming().any(|value| self.needs_test(value)).then_some(0),
        };
        stride.filter(|_| self.kernel.type_of(phi).is_int())
    }

    fn of_pure(&self, op: Op, ty: Type, args: [Value; 3]) -> Option<(i64, Ground)> {
        let strides = args.map(|arg| self.stride(arg));
        if strides == [Some(0); 3] && !is_library_call(op) {
            return Some((0, Ground::Operands));
        }
        if !ty.is_int() {
            return None;
        }
        if op == Op::Select {
            return self.of_select(ty, args);
        }
        // The high half of an index seldom changes, whatever is known of it.
        if op == Op::Pack {
            return Some((strides[0].filter(|&by| by != 0)?, Ground::Lanes));
        }

        let (first, second) = (strides[0]?, strides[1]?);
        if let Some(stride) = self.of_linear(op, ty, args, [first, second]) {
            return Some((stride, Ground::Operands));
        }
        let constant = self.index.constant(args[1]);
        match op {
            Op::Min if constant.is_some_and(|bound| bound < MIN_PERIOD / 2) => None,
            Op::Min | Op::Max if first > second => Some((first, Ground::Operand(0))),
            Op::Min | Op::Max if second > first => Some((second, Ground::Operand(1))),
            Op::Xor if self.is_sign(args[1]) && second == 0 => Some((first, Ground::Lanes)),
            Op::Xor if self.is_sign(args[0]) && first == 0 => Some((second, Ground::Lanes)),
            // A sign extension from 24 bits is a shift up and a shift down.
            Op::Shr
                if let Some(count) = constant.map(|count| count as u32 % ty.bits())
                    && first.trailing_zeros() >= count =>
            {
                let is_known = self.shapes.shape(args[0]).stride().is_some();
                let step = u16::try_from(first).ok().filter(|_| is_known);
                Some((first >> count, step.map_or(Ground::Lanes, Ground::NoWrap)))
            }
            Op::MulHigh if first == 0 => Some((0, Ground::Lanes)),
            _ if second == 0 => Some((periodic(op, ty, first, constant)?, Ground::Lanes)),
            _ => None,
        }
    }

    /// Whether a value is another's sign in every bit, as signed division uses. That is seldom set.
    fn is_sign(&self, value: Value) -> bool {
        matches!(self.index.def(value), Def::Pure(Op::Shr, ty, [_, count, _])
            if self.index.constant(count) == Some(u64::from(ty.bits() - 1)))
    }

    fn of_linear(&self, op: Op, ty: Type, args: [Value; 3], strides: [i64; 2]) -> Option<i64> {
        let ([a, b, _], [first, second]) = (args, strides);
        let constant = || self.index.constant(b);
        match op {
            Op::Add => first.checked_add(second),
            Op::Or
                if self
                    .shapes
                    .range(a)
                    .shares_no_bit_with(self.shapes.range(b)) =>
            {
                first.checked_add(second)
            }
            Op::Sub => first.checked_sub(second),
            Op::Neg | Op::Not => first.checked_neg(),
            Op::Mul => first.checked_mul(ty.signed().int_value(constant()?) as i64),
            Op::Shl => first.checked_mul(1 << (constant()? % u64::from(ty.bits()))),
            Op::ToU32 | Op::ToU64 => Some(first),
            _ => None,
        }
    }

    fn of_select(&self, ty: Type, [cond, a, b]: [Value; 3]) -> Option<(i64, Ground)> {
        let (if_true, if_false) = (self.stride(a), self.stride(b));
        if self.stride(cond) == Some(0) && if_true == if_false {
            return Some((if_true?, Ground::Operands));
        }
        if !self.is_about_ids(cond, MAX_LOGIC_DEPTH) {
            // Lanes that choose between whole tables tend to choose alike.
            let is_table = ty.bits() == 64 && [if_true, if_false] == [Some(0); 2];
            return is_table.then_some((0, Ground::Lanes));
        }

        // An id equals a given number in one lane at most.
        let usual = match self.index.def(cond) {
            Def::Pure(op @ (Op::Eq | Op::Ne), ..) if self.stride(cond).is_none() => op == Op::Ne,
            _ if if_true == if_false => return Some((if_true?, Ground::EitherArm)),
            _ => if_true? > if_false?,
        };
        let stride = if usual { if_true } else { if_false };
        Some((stride?, Ground::Arm(usual)))
    }

    /// Whether a condition depends on where a lane is, and not on its data. Few waves straddle the
    /// place where such a one changes.
    fn is_about_ids(&self, cond: Value, depth: u32) -> bool {
        match self.index.def(cond) {
            _ if self.stride(cond).is_some() => true,
            Def::Pure(_, Type::Bool, args) => {
                depth > 0 && args.iter().all(|&arg| self.is_about_ids(arg, depth - 1))
            }
            Def::Pure(_, _, args) => args.iter().all(|&arg| self.stride(arg).is_some()),
            _ => false,
        }
    }
}

/// The stride, between its jumps, of a quotient or a remainder of a value that steps. A divisor that
/// is no constant is taken to be large, as the width of an image is.
fn periodic(op: Op, ty: Type, stride: i64, constant: Option<u64>) -> Option<i64> {
    let power_of_two = |bits: u32| 1u64.checked_shl(bits);
    let (divisor, is_quotient) = match (op, constant) {
        (Op::Div | Op::MulHigh, None) => return Some(0),
        (Op::Rem, None) => return Some(stride),
        (Op::Div, Some(divisor)) => (divisor, true),
        (Op::Rem, Some(divisor)) => (divisor, false),
        (Op::MulHigh, Some(factor)) => (ty.mask().checked_div(factor)?, true),
        (Op::Shr, Some(count)) => (power_of_two(count as u32 % ty.bits())?, true),
        (Op::And, Some(mask)) if mask & 1 == 0 => (power_of_two(mask.trailing_zeros())?, true),
        (Op::And, Some(mask)) => (power_of_two(mask.trailing_ones())?, false),
        _ => return None,
    };
    let is_rare = divisor / MIN_PERIOD >= stride.unsigned_abs();
    is_rare.then_some(if is_quotient { 0 } else { stride })
}
