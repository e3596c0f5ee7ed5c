//! Shrinks a case by trying small changes and keeping those after which it still fails.
//!
//! No change may expose the bits of a computed NaN, or the engines could disagree without a bug. So
//! the instructions that canonicalise one stay as they are, and a float never stands in for an
//! integer.

use crate::engine::{catching, interpret};
use crate::nan::CANONICALISE;
use crate::{Arg, Case};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use wavejit_ir::*;

/// A change to one instruction.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Edit {
    /// Its results become this constant.
    Constant(u64),
    /// Its result becomes this operand.
    Operand(usize),
    /// This region of a construct runs once, unconditionally.
    Region(usize),
    /// A block's instructions take its place.
    Unwrap,
}

/// In the order in which they are tried.
const EDITS: [Edit; 8] = {
    use Edit::*;
    [
        Constant(0),
        Region(0),
        Region(1),
        Unwrap,
        Operand(0),
        Operand(1),
        Operand(2),
        Constant(1),
    ]
};

/// Stretches of instructions are halved down to this length. After that they are tried singly.
const MIN_STRETCH: usize = 5;

/// One change to a case. Another process that has the case can repeat it, so cases need never be
/// sent.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Step {
    /// This one of the simpler launches.
    Launch(usize),
    /// An edit to each instruction at these positions.
    Code(Range<usize>, Edit),
}

impl Step {
    /// The case after this step, unless the step does not apply.
    pub fn apply(&self, case: &Case) -> Option<Case> {
        match self {
            Self::Launch(position) => simpler_launches(case).into_iter().nth(*position),
            Self::Code(positions, edit) => Some(Case {
                kernel: Arc::new(edited(&case.kernel, positions.clone(), *edit)?),
                ..case.clone()
            }),
        }
    }
}

/// Shrinks `case`, which must end, while `fails` holds; the last call that said so was about the
/// result.
pub fn shrink(case: Case, mut fails: impl FnMut(&Case) -> bool) -> Case {
    shrink_in_steps(case, |_, smaller| fails(smaller))
}

/// As [`shrink`]. `fails` is also told the step that leads to its case from the last one that
/// failed.
pub(crate) fn shrink_in_steps(case: Case, fails: impl FnMut(&Step, &Case) -> bool) -> Case {
    // Many changes make a loop endless, and those are best given up early.
    let Some(original_polls) = polls(&case, u32::MAX) else {
        return case;
    };
    let mut shrinker = Shrinker {
        case,
        poll_budget: 2 * original_polls + 8,
        fails,
    };

    // Every change lowers the kernel's weight or simplifies the launch for good, so this ends.
    loop {
        let launch_changed = shrinker.shrink_launch();
        let code_changed = shrinker.shrink_code();
        if !launch_changed && !code_changed {
            return shrinker.case;
        }
    }
}

/// Each of its methods says whether it changed the case.
struct Shrinker<F> {
    /// The smallest so far that fails.
    case: Case,
    /// A case that needs this many [`polls`] is taken to be endless.
    poll_budget: u32,
    fails: F,
}

impl<F: FnMut(&Step, &Case) -> bool> Shrinker<F> {
    fn try_step(&mut self, step: Step) -> bool {
        let Some(smaller) = step.apply(&self.case) else {
            return false;
        };
        let ends = polls(&smaller, self.poll_budget).is_some_and(|polls| polls < self.poll_budget);
        if !ends || !(self.fails)(&step, &smaller) {
            return false;
        }
        self.case = smaller;
        true
    }

    fn shrink_launch(&mut self) -> bool {
        let mut changed = false;
        // A step changes which simpler launches there are, so the search starts again after it.
        'again: loop {
            for position in 0..simpler_launches(&self.case).len() {
                if self.try_step(Step::Launch(position)) {
                    changed = true;
                    continue 'again;
                }
            }
            return changed;
        }
    }

    fn shrink_code(&mut self) -> bool {
        // Long stretches go first, since each try costs a compilation of all that is left.
        let mut changed = false;
        let mut length = count(&self.case.kernel, |_| 1) / 2;
        while length >= MIN_STRETCH {
            changed |= self.edit_stretches(length, &[Edit::Constant(0)]);
            length /= 2;
        }
        changed |= self.edit_stretches(1, &EDITS);
        changed
    }

    /// Gives each stretch of `length` instructions, last first, the first of `edits` that works.
    fn edit_stretches(&mut self, length: usize, edits: &[Edit]) -> bool {
        let mut changed = false;
        for start in (0..count(&self.case.kernel, |_| 1)).step_by(length).rev() {
            for &edit in edits {
                if self.try_step(Step::Code(start..start + length, edit)) {
                    changed = true;
                    break;
                }
            }
        }
        changed
    }
}

/// The interpreter's work on `case`, up to `limit` or a panic. None if the runtime refuses the
/// launch.
fn polls(case: &Case, limit: u32) -> Option<u32> {
    let mut polls = 0;
    let mut poll = |_| {
        polls += 1;
        polls < limit
    };
    let launched = case.try_with_dispatch(|dispatch| {
        _ = catching(|| Ok(interpret(&case.kernel, dispatch, &mut poll)));
    });
    launched.is_ok().then_some(polls)
}

/// The valid cases that differ from `case` by one simplification of anything but the instructions.
fn simpler_launches(case: &Case) -> Vec<Case> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Case)| {
        let mut new = case.clone();
        change(&mut new);
        if launches_differ(&new, case)
            && new.geometry.validate().is_ok()
            && verify(&new.kernel).is_ok()
        {
            all.push(new);
        }
    };

    // The JIT's default options. The width stays, since the run may be pinned to it.
    add(&|case| case.options.target = Default::default());
    add(&|case| case.options.disabled.clear());

    // Fewer declarations.
    add(&|case| {
        Arc::make_mut(&mut case.kernel).arrays.pop();
    });
    add(&drop_last_parameter);
    add(&|case| Arc::make_mut(&mut case.kernel).signature.hidden.clear());
    add(&|case| Arc::make_mut(&mut case.kernel).signature.image = None);

    // A smaller grid.
    add(&|case| case.geometry.offset = [0; 3]);
    for d in 0..3 {
        add(&|case| case.geometry.grid[d] = case.geometry.grid[d].min(case.geometry.workgroup[d]));
        add(&|case| case.geometry.grid[d] /= 2);
        add(&|case| case.geometry.workgroup[d] /= 2);
    }
    add(&|case| case.geometry.wave_size /= 2);

    // One switch or one buffer at a time.
    for position in 0..case.options.disabled.len() {
        add(&|case| {
            case.options.disabled.remove(position);
        });
    }
    for position in 0..case.args.len() {
        add(&|case| {
            if let Arg::Buffer(bytes) | Arg::Large { tail: bytes, .. } = &mut case.args[position] {
                bytes.fill(0);
            }
        });
    }
    all
}

/// Compares all that [`simpler_launches`] can change.
fn launches_differ(a: &Case, b: &Case) -> bool {
    a.geometry != b.geometry
        || a.options.disabled.len() != b.options.disabled.len()
        || a.options.target != b.options.target
        || a.kernel.arrays.len() != b.kernel.arrays.len()
        || a.kernel.signature.hidden.len() != b.kernel.signature.hidden.len()
        || a.kernel.signature.image.is_some() != b.kernel.signature.image.is_some()
        || a.args != b.args
}

fn drop_last_parameter(case: &mut Case) {
    let signature = &mut Arc::make_mut(&mut case.kernel).signature;
    signature.params.pop();
    case.args.pop();

    let explicit_ends = signature
        .params
        .iter()
        .map(|param| param.offset + param.size);
    let hidden_ends = signature
        .hidden
        .iter()
        .map(|hidden| hidden.offset + hidden.size);
    signature.kernarg_bytes = explicit_ends.chain(hidden_ends).max().unwrap_or(0);
}

/// The sum of `weight` over all instructions.
fn count(kernel: &Kernel, weight: impl Fn(&Inst) -> usize) -> usize {
    let mut sum = 0;
    kernel.body.each_inst(&mut |inst| sum += weight(inst));
    sum
}

/// The kernel after `edit` to the instructions at `positions`, if that makes it smaller.
fn edited(original: &Kernel, positions: Range<usize>, edit: Edit) -> Option<Kernel> {
    let mut kernel = original.clone();
    let empty = Region {
        insts: Vec::new(),
        exit: Exit::Return,
    };
    let mut body = std::mem::replace(&mut kernel.body, empty);

    let mut renames = Vec::new();
    let mut next_position = 0;
    let mut applies = false;
    replace(&mut body, &mut |inst| {
        let is_chosen = positions.contains(&next_position);
        next_position += 1;
        if !is_chosen {
            return None;
        }
        let replacement = apply(edit, inst.clone(), &mut kernel, &mut renames);
        applies |= replacement.is_some();
        replacement
    });
    if !applies {
        return None;
    }
    rename_operands(&mut body, &renames);
    kernel.body = body;

    // Edits take no care to keep a kernel valid.
    if verify(&kernel).is_err() {
        return None;
    }
    prune(&mut kernel, Prune::Everything);
    (count(&kernel, weight) < count(original, weight)).then_some(kernel)
}

/// What an instruction adds to a kernel's size. A block weighs less than the construct it replaces.
fn weight(inst: &Inst) -> usize {
    match inst.kind {
        InstKind::Const(_) => 0,
        InstKind::If { .. } | InstKind::Loop { .. } => 2,
        _ => 1,
    }
}

/// A value whose uses another takes over.
struct Rename {
    old: Value,
    new: Value,
}

fn add_renames(renames: &mut Vec<Rename>, old: &[Value], new: &[Value]) {
    for (&old, &new) in old.iter().zip(new) {
        renames.push(Rename { old, new });
    }
}

fn rename_operands(body: &mut Region, renames: &[Rename]) {
    let rename = |value: &mut Value| {
        if let Some(rename) = renames.iter().find(|rename| rename.old == *value) {
            *value = rename.new;
        }
    };
    each_region(body, &mut |region| {
        for inst in &mut region.insts {
            inst.kind.each_operand_mut(rename);
        }
        for arg in region.exit.args_mut() {
            rename(arg);
        }
    });
}

/// Offers each instruction for replacement. A construct comes after its contents, so that a walk
/// from the last position tries to drop it whole first.
fn replace(region: &mut Region, with: &mut impl FnMut(&Inst) -> Option<Vec<Inst>>) {
    for mut inst in std::mem::take(&mut region.insts) {
        for inner in inst.kind.regions_mut() {
            replace(inner, with);
        }
        match with(&inst) {
            Some(replacement) => region.insts.extend(replacement),
            None => region.insts.push(inst),
        }
    }
}

fn each_region(region: &mut Region, visit: &mut impl FnMut(&mut Region)) {
    visit(region);
    for inst in &mut region.insts {
        for inner in inst.kind.regions_mut() {
            each_region(inner, visit);
        }
    }
}

fn constant(result: Value, bits: u64) -> Inst {
    Inst {
        kind: InstKind::Const(bits),
        results: Args::from_slice(&[result]),
        loc: Loc::default(),
    }
}

/// The instructions that replace `inst`. Adds to `renames` each value that another replaces.
fn apply(
    edit: Edit,
    inst: Inst,
    kernel: &mut Kernel,
    renames: &mut Vec<Rename>,
) -> Option<Vec<Inst>> {
    if kernel.place(inst.loc).operation == CANONICALISE {
        return None;
    }
    match edit {
        Edit::Constant(bits) if bits == 0 || !inst.results.is_empty() => Some(
            inst.results
                .iter()
                .map(|&result| constant(result, bits))
                .collect(),
        ),
        Edit::Operand(position) if inst.kind.is_removable() => {
            let mut operands = Vec::new();
            inst.kind.each_operand(|operand| operands.push(operand));
            let result = inst.results[0];
            let operand = *operands.get(position)?;
            renames.push(Rename {
                old: result,
                new: operand,
            });

            let old_type = kernel.type_of(result);
            let new_type = kernel.type_of(operand);
            if old_type.bits() != new_type.bits() || old_type.is_float() != new_type.is_float() {
                return None;
            }
            Some(Vec::new())
        }
        Edit::Region(position) => {
            let label = inst.kind.label()?;
            let mut body = Box::new(inst.kind.regions().nth(position)?.clone());
            if let InstKind::Loop { params, init, .. } = &inst.kind {
                add_renames(renames, params, init);
                stop_after_one_round(&mut body, label, params, &inst.results, kernel);
            }
            Some(vec![Inst {
                kind: InstKind::Block { label, body },
                ..inst
            }])
        }
        Edit::Unwrap => {
            // If another jump goes to the block, the verifier refuses the result.
            let InstKind::Block { label, body } = inst.kind else {
                return None;
            };
            add_renames(renames, &inst.results, body.exit.args());
            matches!(body.exit, Exit::Break(target, _) if target == label).then_some(body.insts)
        }
        Edit::Constant(_) | Edit::Operand(_) => None,
    }
}

/// Turns each `continue` into a `break` that yields the variables as the next round would see them,
/// or zeros.
fn stop_after_one_round(
    body: &mut Region,
    label: Label,
    params: &[Value],
    results: &[Value],
    kernel: &mut Kernel,
) {
    // The first `break` shows which variable each result stands for.
    let mut yielded = Vec::new();
    body.each_exit(&mut |exit| match exit {
        Exit::Break(target, args) if *target == label && yielded.is_empty() => {
            yielded.clone_from(args)
        }
        _ => {}
    });

    each_region(body, &mut |region| {
        let next = match &region.exit {
            Exit::Continue(target, next) if *target == label => next,
            _ => return,
        };

        let mut args = Vec::new();
        for (at, &result) in results.iter().enumerate() {
            match params
                .iter()
                .position(|param| yielded.get(at) == Some(param))
            {
                Some(variable) => args.push(next[variable]),
                None => {
                    let zero = kernel.new_value(kernel.type_of(result));
                    region.insts.push(constant(zero, 0));
                    args.push(zero);
                }
            }
        }
        region.exit = Exit::Break(label, args);
    });
}
