//! Finds the loops that gain from running several rounds at once.
//!
//! A value that a loop carries goes through memory between rounds. If the test that ends the loop can be worked
//! out in advance, a few rounds can run with no test between them, as one stretch that keeps it in registers.

use crate::analysis::index::{Def, Index, Side, goes_to_end, only_goes_to_end, target};
use crate::analysis::shape::{Shape, Shapes};
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{Inst, InstKind, Kernel, Label, Op, Region, Value};

/// Rounds are joined up to about this many instructions.
const MAX_JOINED_INSTS: usize = 96;
/// Joining stops in a kernel once it has added this many.
const MAX_ADDED_INSTS: usize = 1024;

pub struct Jam {
    pub rounds: usize,
    /// The position in the body of the `if` that leaves the loop.
    pub test: usize,
    /// Its condition, and the value of that in the lanes that stay.
    pub cond: (Value, bool),
    pub is_uniform: bool,
    /// The values in the loop that the tests of later rounds depend on.
    pub counters: FxHashSet<Value>,
}

pub fn find(kernel: &Kernel, index: &Index, shapes: &Shapes) -> FxHashMap<Label, Jam> {
    let (mut jams, mut added) = (FxHashMap::default(), 0);
    kernel.body.each_inst(&mut |inst| {
        if let InstKind::Loop {
            label,
            params,
            body,
            ..
        } = &inst.kind
            && added < MAX_ADDED_INSTS
            && let Some(jam) = judge(*label, params, body, index, shapes)
        {
            added += jam.rounds * body.insts.len();
            jams.insert(*label, jam);
        }
    });
    jams
}

/// Whether an instruction can lie in the middle of a stretch.
fn is_straight(inst: &Inst) -> bool {
    match &inst.kind {
        InstKind::Pure { .. } => true,
        InstKind::Load(access) => access.sync.is_none(),
        InstKind::If {
            label,
            then,
            otherwise,
            ..
        } => {
            let is_plain = |inst: &Inst| inst.kind.label().is_none() && is_straight(inst);
            [then, otherwise]
                .iter()
                .all(|arm| goes_to_end(arm, *label) && arm.insts.iter().all(is_plain))
        }
        _ => false,
    }
}

fn judge(
    label: Label,
    params: &[Value],
    body: &Region,
    index: &Index,
    shapes: &Shapes,
) -> Option<Jam> {
    let rounds = [4, 2]
        .into_iter()
        .find(|rounds| rounds * body.insts.len() <= MAX_JOINED_INSTS)?;
    let test = body.insts.iter().position(|inst| !is_straight(inst))?;
    let InstKind::If {
        label: own,
        cond,
        then,
        otherwise,
    } = &body.insts[test].kind
    else {
        return None;
    };
    let falls_through = |arm: &Region| only_goes_to_end(arm, *own);
    let stays_if = falls_through(then);
    // A loop that waits for the divider gains nothing from saved loads, and loses by the registers that it spills.
    let divides = |inst: &Inst| {
        matches!(
            inst.kind,
            InstKind::Pure {
                op: Op::Div | Op::Sqrt,
                ..
            }
        ) && shapes.shape(inst.results[0]) == Shape::Varying
    };
    let is_counted = (stays_if || falls_through(otherwise))
        && body.insts[test].results.is_empty()
        && body.insts[test + 1..].iter().all(is_straight)
        && !body.insts.iter().any(divides)
        && target(&body.exit) == Some((label, Side::Head))
        && shapes.shape(*cond) != Shape::Varying
        && params
            .iter()
            .any(|&param| shapes.shape(param) == Shape::Varying);
    let (mut counters, mut pending) = (FxHashSet::default(), vec![is_counted.then_some(*cond)?]);
    while let Some(value) = pending.pop() {
        if !index.is_defined_before(value, label) && counters.insert(value) {
            match index.def(value) {
                Def::Pure(_, _, args) => pending.extend(args),
                Def::Phi(of, Side::Head, position) if of == label => {
                    pending.push(body.exit.args()[position])
                }
                _ => return None,
            }
        }
    }
    Some(Jam {
        rounds,
        test,
        cond: (*cond, stays_if),
        is_uniform: shapes.shape(*cond) == Shape::Uniform,
        counters,
    })
}
