//! Recognises funnel shifts, of which a rotation is one, and expands them for a code generator
//! that has none.
//!
//! ```text
//! high ((pack low, high) << 3)          funnel high, low, 29
//! (x << 3) | (y >> 29)                  funnel x, y, 29
//! ```
//!
//! The first line saves most: putting the lanes' halves together and taking them apart again costs
//! more than the shift does.

use super::editor::{Editor, has_op, pure};
use super::halves::{HALF, Half, Shift};
use crate::analysis::index::{Def, Index};
use crate::options::Optimisation;
use crate::passes::{Context, Optimised};
use rustc_hash::FxHashMap;
use wavejit_ir::{InstKind, Op, Prune, Type::*, Value, prune};

pub fn recognise(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    let is_native = context.variant.capabilities.funnel_shifts;
    let may_pay = has_op(kernel, |op, _| {
        op == Op::Pack || (op == Op::Or && is_native)
    });
    if !may_pay || !context.switches.allows(Optimisation::Pairs) {
        return false;
    }

    let index = Index::of(kernel);
    let mut editor = Editor::new(kernel);
    let mut changed = false;
    editor.edit_each(&mut kernel.body, &mut |editor, inst| {
        let replacement = match inst.kind {
            InstKind::Pure { op, ty, .. } => match (op, ty) {
                (Op::High | Op::ToU32, U64) | (Op::Or, U32) => {
                    shift_of_words(editor, &index, inst.results[0])
                }
                (Op::Or, U64) => wide_funnel(editor, &index, inst.results[0]),
                _ => None,
            },
            _ => None,
        };
        if let Some(kind) = replacement {
            inst.kind = kind;
            changed = true;
        }
    });
    editor.finish(kernel);

    if changed {
        prune(kernel, Prune::Everything);
    }
    changed && context.switches.take(Optimisation::Pairs)
}

/// A 32-bit value as one shift of values that are already held in 32 bits.
fn shift_of_words(editor: &mut Editor, index: &Index, value: Value) -> Option<InstKind> {
    let word = |half| match half {
        Half::Word(word) => Some(word),
        _ => None,
    };
    let (op, ty, operand, count) = match Half::of(index, value).as_shift(index)? {
        Shift::Left(operand, count) => (Op::Shl, U32, operand, count),
        Shift::Right(operand, count) => (Op::Shr, U32, operand, count),
        Shift::Signed(operand, count) => (Op::Shr, I32, operand, count),
        Shift::Funnel { high, low, count } => {
            let args = [word(high)?, word(low)?, editor.count(count)];
            return Some(pure(Op::Funnel, U32, &args));
        }
    };
    Some(pure(op, ty, &[word(operand)?, editor.count(count)]))
}

/// A 64-bit `or` of two opposite shifts.
fn wide_funnel(editor: &mut Editor, index: &Index, value: Value) -> Option<InstKind> {
    let Def::Pure(_, _, [a, b, _]) = index.def(value) else {
        return None;
    };
    let shifted_by = |op| {
        [a, b].into_iter().find_map(|part| match index.def(part) {
            Def::Pure(own, U64, [operand, count, _]) if own == op => {
                Some((operand, index.constant(count)? as u32 % (2 * HALF)))
            }
            _ => None,
        })
    };

    let (high, left) = shifted_by(Op::Shl)?;
    let (low, right) = shifted_by(Op::Shr)?;
    (left + right == 2 * HALF).then(|| pure(Op::Funnel, U64, &[high, low, editor.count(right)]))
}

/// This has no off switch: such a code generator does not know the operation.
pub fn expand(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    if context.variant.capabilities.funnel_shifts || !has_op(kernel, |op, _| op == Op::Funnel) {
        return false;
    }

    let mut editor = Editor::new(kernel);
    let mut constants = FxHashMap::default();
    editor.edit_each(&mut kernel.body, &mut |editor, inst| match &inst.kind {
        InstKind::Const(bits) => {
            constants.insert(inst.results[0], *bits);
        }
        InstKind::Pure { op, ty, args } if *op == Op::Funnel => {
            let (ty, high, low, count) = (ty.unsigned(), args[0], args[1], args[2]);
            let from_low = editor.op(Op::Shr, ty, &[low, count]);

            let from_high = match constants.get(&count).map(|&bits| bits as u32 % ty.bits()) {
                Some(count) if count != 0 => {
                    let rest = editor.count(ty.bits() - count);
                    editor.op(Op::Shl, ty, &[high, rest])
                }
                // A count of 0 must shift out all of `high`, which takes two steps. Modulo the
                // width, `not count` is `width - 1 - count`.
                _ => {
                    let one = editor.count(1);
                    let doubled = editor.op(Op::Shl, ty, &[high, one]);
                    let rest = editor.op(Op::Not, U32, &[count]);
                    editor.op(Op::Shl, ty, &[doubled, rest])
                }
            };
            inst.kind = pure(Op::Or, ty, &[from_low, from_high]);
        }
        _ => {}
    });
    editor.finish(kernel);
    true
}
