//! Reads two 32-bit halves as one 64-bit operation on other such pairs.
//!
//! ```text
//! low = a_low + b_low
//! high = (a_high + b_high) + to_u32 (low < a_low)       a + b
//!
//! low = funnel a_high, a_low, 7
//! high = funnel a_low, a_high, 7                        a rotated by 7
//! ```
//!
//! Every reading has exactly the pair's bits. Where there are several, as when the operands of two
//! `xor`s can be matched either way, [`Reader::likeness`] picks the one that was probably meant.

use super::halves::{HALF, Half, Shift};
use crate::analysis::index::{Def, Index, Side};
use rustc_hash::FxHashMap;
use wavejit_ir::{Kernel, Label, Op, Type, Type::*, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pair {
    pub low: Half,
    pub high: Half,
}

impl Pair {
    pub fn new(low: Half, high: Half) -> Self {
        Self { low, high }
    }

    pub fn swapped(self) -> Self {
        Self::new(self.high, self.low)
    }
}

/// How the 64-bit value of a pair is made.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Const(u64),
    /// The kernel has it already.
    Existing(Value),
    /// By extending the low half from this type.
    Extended(Type),
    /// By packing the halves, for want of anything better.
    Packed,
    /// By this operation on its operands.
    Plain(Op),
    Select(Value),
    Shift(Op, Type, u32),
    RotateRight(u32),
    /// By the jumps to a target, each of which gives one operand.
    Phi(Label, Side),
}

impl Form {
    /// Whether the halves are needed no longer, once the 64-bit value is there.
    pub fn replaces_halves(self) -> bool {
        !matches!(
            self,
            Self::Const(_) | Self::Existing(_) | Self::Extended(_) | Self::Packed
        )
    }
}

pub struct Reading {
    pub form: Form,
    pub operands: Vec<Pair>,
}

impl Reading {
    pub fn new(form: Form, operands: &[Pair]) -> Self {
        let operands = operands.to_vec();
        Self { form, operands }
    }
}

/// How many operations [`Reader::likeness`] looks through.
const LIKENESS_DEPTH: u32 = 2;
/// The likeness of two halves that can only be a pair.
const CERTAIN: u32 = 16;
/// That of two halves which are made alike.
const PLAUSIBLE: u32 = 2;

pub struct Reader<'a> {
    index: &'a Index,
    /// The first half that is computed in the same way as each key.
    first_equal: FxHashMap<Half, Half>,
}

impl<'a> Reader<'a> {
    /// The rules compute the low half of a 64-bit operation anew, from the low halves of its
    /// operands. Numbering the values of both widths together shows that the two are equal.
    pub fn new(kernel: &Kernel, index: &'a Index) -> Self {
        let mut reader = Self {
            index,
            first_equal: FxHashMap::default(),
        };
        let mut made = FxHashMap::default();
        let mut arguments = FxHashMap::default();

        kernel.body.each_inst(&mut |inst| {
            let Some(&result) = inst.results.first() else {
                return;
            };
            let low_half = |value| match kernel.type_of(value).bits() {
                HALF => Half::of(index, value),
                _ => Half::low(index, value),
            };

            let access = inst.kind.access();
            let loads_words = access.is_some_and(|(access, _)| access.cell.size() >= 4);

            let first = match index.def(result) {
                Def::Kernarg(offset) if loads_words => {
                    *arguments.entry(offset).or_insert(low_half(result))
                }
                Def::Pure(op, U32 | U64, [a, b, _]) if keeps_low_half(op, index.constant(b)) => {
                    let mut operands = [a, b].map(|operand| reader.name(low_half(operand)));
                    if op.is_commutative() {
                        operands.sort();
                    }
                    *made.entry((op, operands)).or_insert(low_half(result))
                }
                _ => return,
            };
            if first != low_half(result) {
                reader.first_equal.insert(low_half(result), first);
            }
        });
        reader
    }

    fn name(&self, half: Half) -> Half {
        *self.first_equal.get(&half).unwrap_or(&half)
    }

    fn same(&self, a: Half, b: Half) -> bool {
        self.name(a) == self.name(b)
    }

    fn words(&self, low: Value, high: Value) -> Pair {
        Pair::new(Half::of(self.index, low), Half::of(self.index, high))
    }

    pub fn read(&self, pair: Pair) -> Reading {
        if let Some(form) = self.leaf(pair) {
            return Reading::new(form, &[]);
        }
        self.sum(pair)
            .or_else(|| self.difference(pair))
            .or_else(|| self.shift(pair))
            .or_else(|| self.same_operation(pair))
            .unwrap_or(Reading::new(Form::Packed, &[]))
    }

    fn leaf(&self, Pair { low, high }: Pair) -> Option<Form> {
        match (low, high) {
            (Half::Const(low), Half::Const(high)) => {
                Some(Form::Const(u64::from(high) << HALF | u64::from(low)))
            }
            (_, Half::High(whole)) if self.same(low, Half::low(self.index, whole)) => {
                Some(Form::Existing(whole))
            }
            (_, Half::Const(0)) => Some(Form::Extended(U32)),
            _ => match high.as_shift(self.index)? {
                Shift::Signed(word, 31) if self.same(word, low) => Some(Form::Extended(I32)),
                _ => None,
            },
        }
    }

    /// The two sides of `a < b`, if `flag` is that as a number.
    fn comparison_behind(&self, flag: Half) -> Option<[Half; 2]> {
        let Def::Pure(Op::ToU32, Bool, [test, ..]) = flag.def(self.index) else {
            return None;
        };
        Half::Word(test).operands(self.index, Op::Lt)
    }

    /// The low half of the sum whose carry `high` takes in, and the rest of `high`.
    pub fn carry_into(&self, high: Half) -> Option<(Pair, Half)> {
        let [x, y] = high
            .operands(self.index, Op::Add)
            .unwrap_or([Half::Const(0), high]);

        [(x, y), (y, x)].into_iter().find_map(|(rest, carry)| {
            // A sum carries exactly when it is below either of its terms.
            let [sum, term] = self.comparison_behind(carry)?;
            let terms = sum.operands(self.index, Op::Add)?;
            terms
                .contains(&term)
                .then_some((Pair::new(sum, high), rest))
        })
    }

    fn sum(&self, pair: Pair) -> Option<Reading> {
        let (own, rest) = self.carry_into(pair.high)?;
        if !self.same(own.low, pair.low) {
            return None;
        }

        let lows = own.low.operands(self.index, Op::Add)?;

        // If one term has no high half, the rest is that of the other, even if it is a sum itself.
        let (mut terms, likeness) = self.best_match(lows, [rest, Half::Const(0)], LIKENESS_DEPTH);
        if let Some(highs) = rest.operands(self.index, Op::Add) {
            let (shared_out, own_likeness) = self.best_match(lows, highs, LIKENESS_DEPTH);
            if own_likeness >= likeness || likeness <= PLAUSIBLE {
                terms = shared_out;
            }
        }
        Some(Reading::new(Form::Plain(Op::Add), &terms))
    }

    fn difference(&self, Pair { low, high }: Pair) -> Option<Reading> {
        let [a_low, b_low] = low.operands(self.index, Op::Sub)?;
        let [rest, borrow] = high.operands(self.index, Op::Sub)?;
        if self.comparison_behind(borrow)? != [a_low, b_low] {
            return None;
        }

        // The rest may be the high half of an earlier difference, which ends in a borrow.
        let highs = rest.operands(self.index, Op::Sub);
        let highs = highs.filter(|&[_, subtracted]| self.comparison_behind(subtracted).is_none());
        let [a_high, b_high] = highs.unwrap_or([rest, Half::Const(0)]);
        let terms = [Pair::new(a_low, a_high), Pair::new(b_low, b_high)];
        Some(Reading::new(Form::Plain(Op::Sub), &terms))
    }

    fn shift(&self, pair: Pair) -> Option<Reading> {
        use Shift::*;
        let shifts = (
            pair.low.as_shift(self.index)?,
            pair.high.as_shift(self.index)?,
        );

        let (form, operand) = match shifts {
            (Left(own, left), Funnel { high, low, count })
                if left + count == HALF && self.same(own, low) =>
            {
                (Form::Shift(Op::Shl, U64, left), Pair::new(low, high))
            }
            (Funnel { high, low, count }, Right(own, right))
                if right == count && self.same(own, high) =>
            {
                (Form::Shift(Op::Shr, U64, count), Pair::new(low, high))
            }
            (Funnel { high, low, count }, Signed(own, right))
                if right == count && self.same(own, high) =>
            {
                (Form::Shift(Op::Shr, I64, count), Pair::new(low, high))
            }
            (
                Funnel { high, low, count },
                Funnel {
                    high: other_high,
                    low: other_low,
                    count: other_count,
                },
            ) if count == other_count
                && self.same(high, other_low)
                && self.same(low, other_high) =>
            {
                let operand = Pair::new(low, high);
                if self.is_back_to_front(operand) {
                    (Form::RotateRight(count + HALF), operand.swapped())
                } else {
                    (Form::RotateRight(count), operand)
                }
            }
            _ => return None,
        };
        Some(Reading::new(form, &[operand]))
    }

    /// Both halves are made by one operation that treats each bit alone.
    fn same_operation(&self, Pair { low, high }: Pair) -> Option<Reading> {
        match (low.def(self.index), high.def(self.index)) {
            (Def::Pure(Op::Select, _, [cond, a, b]), Def::Pure(Op::Select, _, [other, c, d]))
                if cond == other =>
            {
                let arms = [self.words(a, c), self.words(b, d)];
                Some(Reading::new(Form::Select(cond), &arms))
            }
            (Def::Pure(Op::Not, U32, [a, ..]), Def::Pure(Op::Not, U32, [b, ..])) => {
                Some(Reading::new(Form::Plain(Op::Not), &[self.words(a, b)]))
            }
            (Def::Pure(op @ (Op::And | Op::Or | Op::Xor), ..), _) => {
                let lows = low.operands(self.index, op)?;
                let highs = high.operands(self.index, op)?;
                let (operands, _) = self.best_match(lows, highs, LIKENESS_DEPTH);
                Some(Reading::new(Form::Plain(op), &operands))
            }
            (Def::Phi(label, side, first), Def::Phi(other, other_side, second))
                if (label, side) == (other, other_side) =>
            {
                let jumps = self.index.join(label, side).jumps.iter();
                Some(Reading {
                    form: Form::Phi(label, side),
                    operands: jumps
                        .map(|args| self.words(args[first], args[second]))
                        .collect(),
                })
            }
            _ => None,
        }
    }

    /// Whether the halves look more like a pair the other way round.
    pub fn is_back_to_front(&self, pair: Pair) -> bool {
        self.likeness(pair.swapped(), LIKENESS_DEPTH) > self.likeness(pair, LIKENESS_DEPTH)
    }

    /// The better way of making two pairs of two low and two high halves, and their mean likeness.
    fn best_match(&self, lows: [Half; 2], highs: [Half; 2], depth: u32) -> ([Pair; 2], u32) {
        let [straight, crossed] = [[0, 1], [1, 0]].map(|order| {
            let pairs = [0, 1].map(|which| Pair::new(lows[which], highs[order[which]]));
            let likeness = self.likeness(pairs[0], depth) + self.likeness(pairs[1], depth);
            (pairs, likeness / 2)
        });
        if crossed.1 > straight.1 {
            crossed
        } else {
            straight
        }
    }

    /// How much two halves look like those of one value. This decides only speed.
    fn likeness(&self, pair: Pair, depth: u32) -> u32 {
        let Pair { low, high } = pair;
        match self.leaf(pair) {
            Some(Form::Extended(U32)) => return PLAUSIBLE,
            Some(_) => return CERTAIN,
            None => {}
        }
        if self.carry_into(high).is_some_and(|(own, _)| own == pair) {
            return CERTAIN;
        }
        if low.as_shift(self.index).is_some() && high.as_shift(self.index).is_some() {
            return PLAUSIBLE;
        }

        let beneath = match (low.def(self.index), high.def(self.index)) {
            (Def::Kernarg(first), Def::Kernarg(second)) if second == first + 4 => return CERTAIN,
            (Def::Phi(label, side, first), Def::Phi(other, other_side, second))
                if (label, side) == (other, other_side) =>
            {
                match self.index.join(label, side).jumps.last() {
                    Some(args) if depth > 0 => {
                        self.likeness(self.words(args[first], args[second]), depth - 1)
                    }
                    _ => 0,
                }
            }
            (Def::Pure(op @ (Op::And | Op::Or | Op::Xor), ..), _) => {
                match (low.operands(self.index, op), high.operands(self.index, op)) {
                    (Some(lows), Some(highs)) if depth > 0 => {
                        self.best_match(lows, highs, depth - 1).1
                    }
                    (Some(_), Some(_)) => 0,
                    _ => return 0,
                }
            }
            _ => return 0,
        };
        PLAUSIBLE + beneath / 2
    }
}

/// Whether the low half of an operation's result is that operation on the operands' low halves.
fn keeps_low_half(op: Op, second: Option<u64>) -> bool {
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => true,
        Op::Shl => second.is_some_and(|count| count < HALF.into()),
        _ => false,
    }
}
