//! Folds selects, and logic on masks, into the AVX-512 instructions that make their operands.
//!
//! ```text
//! t = add a, b                          r = old, and then add a, b under k
//! r = blend old, t under k
//!
//! t = compare a < b                     m = compare not a < b under k
//! m = k and not t
//! ```
//!
//! An instruction is folded only into its sole user, whose place it takes.

use super::code::{Code, Freedom, Inst, Operand, Step, Value};
use super::forms::{self, Form};

/// An instruction moves no further than this, since it keeps its operands alive on the way.
const MAX_DISTANCE: usize = 24;

/// These take so long that they had better not wait for a mask.
const SLOW: [Form; 4] = [
    forms::DIV_F32,
    forms::DIV_F64,
    forms::SQRT_F32,
    forms::SQRT_F64,
];

/// The comparisons that give a bit for every lane of a strip.
const COMPARISONS: [Form; 3] = [
    forms::COMPARE_F32,
    forms::COMPARE_SIGNED_32,
    forms::COMPARE_UNSIGNED_32,
];

/// The bit that turns the predicate in a comparison's immediate into its opposite.
const OPPOSITE: u8 = 4;

struct Folder<'a, 'b> {
    code: &'a mut Code<'b>,
    uses: Vec<u32>,
    /// The position of the instruction that makes each value.
    makers: Vec<Option<usize>>,
    /// The position of the current step.
    now: usize,
    /// No instruction before this position may move.
    start: usize,
}

/// Logic must have been turned into instructions.
pub fn fold(code: &mut Code) {
    let mut folder = Folder {
        uses: code.prune(),
        makers: vec![None; code.values.len()],
        now: 0,
        start: 0,
        code,
    };

    for position in 0..folder.code.steps.len() {
        folder.now = position;
        let step = &folder.code.steps[position];
        match step {
            Step::Inst(inst) => {
                let Some(value) = step.def() else { continue };
                folder.makers[value.index()] = Some(position);
                if let Some(folded) = folder.folded(inst) {
                    folder.code.steps[position] = Step::Inst(folded);
                }
            }
            Step::Fetch(_) | Step::Save(..) => {}
            _ => folder.start = position,
        }
    }
    code.prune();
}

impl Folder<'_, '_> {
    fn folded(&self, inst: &Inst) -> Option<Inst> {
        use Operand::{Def, Last, Use};
        let (result, mut folded) = match inst.operands[..] {
            [Def(new, _), Use(no, _), Last(yes, _)]
                if [forms::BLEND_32, forms::BLEND_64].contains(&inst.form) =>
            {
                return self.merged(inst, new, yes, no);
            }
            [result, Last(a, _)] if inst.form == forms::MASK_NOT => (result, self.opposite(a)?),
            [result, Use(a, _), Last(b, _)] if inst.form == forms::MASK_AND => {
                let under = |tested, mask| Some(masked(self.comparison(tested)?.clone(), mask));
                (result, under(b, a).or_else(|| under(a, b))?)
            }
            [result, Use(a, _), Last(b, _)] if inst.form == forms::MASK_AND_NOT => {
                (result, masked(self.opposite(a)?, b))
            }
            _ => return None,
        };
        folded.operands[0] = result;
        Some(folded)
    }

    /// The instruction that makes `value`, if it can move here and take a mask.
    fn movable(&self, value: Value) -> Option<&Inst> {
        let position = self.makers[value.index()]?;
        let Step::Inst(inst) = &self.code.steps[position] else {
            return None;
        };

        // One that names its memory itself must stay in order with the stores.
        let names_memory =
            |operand: &_| matches!(operand, Operand::Memory(_) | Operand::Indexed(..));
        let can_move = self.uses[value.index()] == 1
            && position >= self.start
            && self.now - position <= MAX_DISTANCE
            && inst.mask.is_none()
            && !inst.operands.iter().any(names_memory);
        can_move.then_some(inst)
    }

    fn comparison(&self, mask: Value) -> Option<&Inst> {
        let inst = self.movable(mask)?;
        COMPARISONS.contains(&inst.form).then_some(inst)
    }

    fn opposite(&self, mask: Value) -> Option<Inst> {
        let mut inst = self.comparison(mask)?.clone();
        let Operand::Immediate(predicate) = inst.operands.last_mut()? else {
            return None;
        };
        *predicate ^= OPPOSITE;
        Some(inst)
    }

    /// The maker of `yes`, writing over `no` in the lanes that `blend` takes from it.
    fn merged(&self, blend: &Inst, new: Value, yes: Value, no: Value) -> Option<Inst> {
        let maker = self.movable(yes)?;
        let has_same_lanes = maker.form.folds == blend.form.folds;
        if !has_same_lanes || SLOW.contains(&maker.form) {
            return None;
        }

        // An instruction that overwrites an operand keeps that one in the other lanes.
        let mut merged = maker.clone();
        match maker.operands[0] {
            Operand::Def(_, bytes) if bytes == self.code.bytes => {}
            Operand::Update { old, .. } if old == no => merged.freedom = Freedom::Plain,
            _ => return None,
        }
        merged.operands[0] = Operand::Update { old: no, new };
        Some(masked(merged, blend.mask?))
    }
}

fn masked(inst: Inst, mask: Value) -> Inst {
    Inst {
        mask: Some(mask),
        ..inst
    }
}
