//! Shrinks a case by trying small changes and keeping those after which it still fails.
//!
//! No change may expose the bits of a computed NaN, or the engines could disagree without a bug. So the
//! instructions that canonicalise one stay as they are, and a float never stands in for an integer.

use crate::engine::catching;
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

/// One change to a case. Another process that has the case can repeat it, so cases need never be sent.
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

/// Shrinks `case`, which must end, while `fails` holds; the last call that said so was about the result.
pub fn shrink(case: Case, mut fails: impl FnMut(&Case) -> bool) -> Case {
    shrink_in_steps(case, |_, smaller| fails(smaller))
}

/// As [`shrink`]. `fails` is also told the step that leads to its case from the last one that failed.
pub(crate) fn shrink_in_steps(mut case: Case, mut fails: impl FnMut(&Step, &Case) -> bool) -> Case {
    // Many changes make a loop endless, and those are best given up early.
    let Some(budget) = polls(&case, u32::MAX).map(|polls| 2 * polls + 8) else {
        return case;
    };
    let mut take = |case: &mut Case, step: Step| {
        let smaller = step.apply(case).filter(|smaller| {
            polls(smaller, budget).is_some_and(|polls| polls < budget) && fails(&step, smaller)
        });
        smaller.map(|smaller| *case = smaller).is_some()
    };

    // Every change lowers the kernel's weight or simplifies the launch for good, so this ends.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        while (0..simpler_launches(&case).len()).any(|at| take(&mut case, Step::Launch(at))) {
            changed = true;
        }

        // Long stretches go first, since each try costs a compilation of all that is left.
        let half = count(&case.kernel, |_| 1) / 2;
        let lengths = std::iter::successors(Some(half), |length| Some(length / 2));
        for length in lengths.take_while(|&length| length > 4).chain([1]) {
            let edits = &EDITS[..if length == 1 { EDITS.len() } else { 1 }];
            for start in (0..count(&case.kernel, |_| 1)).step_by(length).rev() {
                changed |= edits
                    .iter()
                    .any(|&edit| take(&mut case, Step::Code(start..start + length, edit)));
            }
        }
    }
    case
}

/// The interpreter's work on `case`, up to `limit` or a panic. None if the runtime refuses the launch.
fn polls(case: &Case, limit: u32) -> Option<u32> {
    let mut polls = 0;
    let mut poll = |_| {
        polls += 1;
        polls < limit
    };
    let workgroups = 0..case.geometry.workgroup_total();
    let launched = case.try_with_dispatch(|dispatch| {
        let mut runner = wavejit_interp::Runner::new(&case.kernel, dispatch);
        _ = catching(|| Ok(runner.run(workgroups, &mut poll)));
    });
    launched.is_ok().then_some(polls)
}

fn simpler_launches(case: &Case) -> Vec<Case> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Case)| {
        let mut new = case.clone();
        change(&mut new);
        let key = |case: &Case| {
            (
                case.geometry,
                case.options.disabled.len(),
                case.options.target,
                case.kernel.arrays.len(),
                case.kernel.signature.hidden.len(),
                case.kernel.signature.image.is_some(),
            )
        };
        if (key(&new) != key(case) || new.args != case.args)
            && new.geometry.validate().is_ok()
            && verify(&new.kernel).is_ok()
        {
            all.push(new);
        }
    };
    add(&|case| case.options.target = Default::default());
    add(&|case| case.options.disabled.clear());
    add(&|case| _ = Arc::make_mut(&mut case.kernel).arrays.pop());
    add(&|case| {
        let signature = &mut Arc::make_mut(&mut case.kernel).signature;
        signature.params.pop();
        let explicit = signature
            .params
            .iter()
            .map(|param| param.offset + param.size);
        let hidden = signature
            .hidden
            .iter()
            .map(|hidden| hidden.offset + hidden.size);
        signature.kernarg_bytes = explicit.chain(hidden).max().unwrap_or(0);
        case.args.pop();
    });
    add(&|case| Arc::make_mut(&mut case.kernel).signature.hidden.clear());
    add(&|case| Arc::make_mut(&mut case.kernel).signature.image = None);
    add(&|case| case.geometry.offset = [0; 3]);
    for d in 0..3 {
        add(&|case| case.geometry.grid[d] = case.geometry.grid[d].min(case.geometry.workgroup[d]));
        add(&|case| case.geometry.grid[d] /= 2);
        add(&|case| case.geometry.workgroup[d] /= 2);
    }
    add(&|case| case.geometry.wave_size /= 2);
    for position in 0..case.options.disabled.len() {
        add(&|case| _ = case.options.disabled.remove(position));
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

fn count(kernel: &Kernel, weight: impl Fn(&Inst) -> usize) -> usize {
    let mut sum = 0;
    kernel.body.each_inst(&mut |inst| sum += weight(inst));
    sum
}

/// The kernel after `edit` to the instructions at `positions`, if that makes it smaller.
fn edited(original: &Kernel, positions: Range<usize>, edit: Edit) -> Option<Kernel> {
    let mut kernel = original.clone();
    let mut body = std::mem::replace(
        &mut kernel.body,
        Region {
            insts: Vec::new(),
            exit: Exit::Return,
        },
    );
    let (mut renames, mut next, mut applies) = (Vec::new(), 0.., false);
    replace(&mut body, &mut |inst| {
        next.next()
            .filter(|position| positions.contains(position))?;
        apply(edit, inst.clone(), &mut kernel, &mut renames).inspect(|_| applies = true)
    });
    if !applies {
        return None;
    }
    each_region(&mut body, &mut |region| {
        let rename = |value: &mut Value| {
            *value = renames
                .iter()
                .find(|(old, _)| old == value)
                .map_or(*value, |r| r.1)
        };
        region
            .insts
            .iter_mut()
            .for_each(|inst| inst.kind.each_operand_mut(rename));
        region.exit.args_mut().iter_mut().for_each(rename);
    });
    kernel.body = body;
    verify(&kernel).ok()?;
    prune(&mut kernel, Prune::Everything);
    let weight = |inst: &Inst| match inst.kind {
        InstKind::Const(_) => 0,
        InstKind::If { .. } | InstKind::Loop { .. } => 2,
        _ => 1,
    };
    (count(&kernel, weight) < count(original, weight)).then_some(kernel)
}

/// Offers each instruction for replacement. A construct comes after its contents, so that a walk from the last
/// position tries to drop it whole first.
fn replace(region: &mut Region, with: &mut impl FnMut(&Inst) -> Option<Vec<Inst>>) {
    for mut inst in std::mem::take(&mut region.insts) {
        inst.kind
            .regions_mut()
            .for_each(|region| replace(region, with));
        match with(&inst) {
            Some(replacement) => region.insts.extend(replacement),
            None => region.insts.push(inst),
        }
    }
}

fn each_region(region: &mut Region, visit: &mut impl FnMut(&mut Region)) {
    visit(region);
    region
        .insts
        .iter_mut()
        .flat_map(|inst| inst.kind.regions_mut())
        .for_each(|region| each_region(region, visit));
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
    renames: &mut Vec<(Value, Value)>,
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
            let (result, operand) = (inst.results[0], *operands.get(position)?);
            let [a, b] = [result, operand].map(|value| kernel.type_of(value));
            renames.push((result, operand));
            (a.bits() == b.bits() && a.is_float() == b.is_float()).then(Vec::new)
        }
        Edit::Region(position) => {
            let (label, mut body) = (
                inst.kind.label()?,
                Box::new(inst.kind.regions().nth(position)?.clone()),
            );
            if let InstKind::Loop { params, init, .. } = &inst.kind {
                renames.extend(params.iter().copied().zip(init.iter().copied()));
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
            renames.extend(
                inst.results
                    .iter()
                    .copied()
                    .zip(body.exit.args().iter().copied()),
            );
            matches!(body.exit, Exit::Break(target, _) if target == label).then_some(body.insts)
        }
        Edit::Constant(_) | Edit::Operand(_) => None,
    }
}

/// Turns each `continue` into a `break` that yields the variables as the next round would see them, or zeros.
fn stop_after_one_round(
    body: &mut Region,
    label: Label,
    params: &[Value],
    results: &[Value],
    kernel: &mut Kernel,
) {
    let mut yielded = Vec::new();
    body.each_exit(&mut |exit| match exit {
        Exit::Break(target, args) if *target == label && yielded.is_empty() => {
            yielded.clone_from(args)
        }
        _ => {}
    });
    each_region(body, &mut |region| {
        let Exit::Continue(target, next) = &region.exit else {
            return;
        };
        if *target == label {
            let args = results.iter().enumerate().map(|(at, &result)| {
                let param = params
                    .iter()
                    .position(|param| yielded.get(at) == Some(param));
                param.map(|param| next[param]).unwrap_or_else(|| {
                    let zero = kernel.new_value(kernel.type_of(result));
                    region.insts.push(constant(zero, 0));
                    zero
                })
            });
            region.exit = Exit::Break(label, args.collect());
        }
    });
}
