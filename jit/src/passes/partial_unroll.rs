//! Runs several rounds of a counted loop with no test between them. Its switch is `jam`.
//!
//! A varying value that a loop carries goes through memory between rounds. Rounds with no test
//! between them are one stretch, which keeps it in registers.
//!
//! ```text
//! loop(i, sum) {                        loop(i, sum) {
//!                                         if all(i < n and i + 1 < n) {
//!                                           continue(i + 2, sum + f(i) + f(i + 1))
//!                                         }
//!   if i >= n { break }                   if i >= n { break }
//!   continue(i + 1, sum + f(i))           continue(i + 1, sum + f(i))
//! }                                     }
//! ```
//!
//! The tests of the coming rounds must follow from the loop's parameters by pure operations, so
//! that they can be worked out in advance. The new branch is taken only if every active lane would
//! pass them all, and then does just what those rounds would do, in the same order.

use super::rewrite::{Next, Rewriter, bare_break, rewrite};
use super::{Context, Optimised, flatten, unroll};
use crate::analysis::cost::{self, Cost};
use crate::analysis::index::{Def, Index, Side, goes_to_end};
use crate::analysis::loops::{Loop, Test, is_plain_load};
use crate::analysis::shape::Shapes;
use crate::options::Optimisation;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{Inst, InstKind, Kernel, Label, Op, Region, Type, Value, WaveOp};

/// A loop that gains from partial unrolling.
struct CountedLoop<'k> {
    /// How many rounds to join.
    factor: usize,
    test: Test<'k>,
    test_is_uniform: bool,
    /// The values in the loop that the tests of later rounds depend on.
    counters: FxHashSet<Value>,
}

pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &optimised.kernel;
    let found = context.switches.attempt(Optimisation::PartialUnroll, || {
        Some(counted_loops(kernel, context)).filter(|loops| !loops.is_empty())
    });
    let Some(loops) = found else {
        return false;
    };

    let unroll_partly = |rewriter: &mut Rewriter, inst: &Inst| -> Option<Next> {
        let lp = Loop::of(inst)?;
        let counted = loops.get(&lp.label)?;
        Some(rewriter.copy_loop(lp, |rewriter| {
            add_joined_rounds(rewriter, lp, counted);
            rewriter.inline(lp.body)
        }))
    };
    let copy = rewrite(
        kernel,
        context,
        &[&flatten::rewrite, &unroll::rewrite, &unroll_partly],
    );
    *optimised = copy.optimised;
    true
}

fn counted_loops<'k>(kernel: &'k Kernel, context: Context) -> FxHashMap<Label, CountedLoop<'k>> {
    let index = Index::of(kernel);
    let shapes = Shapes::of(kernel, &index, context.variant, context.switches);

    let mut loops = FxHashMap::default();
    let mut added_insts = 0;
    kernel.body.each_inst(&mut |inst| {
        if let Some(lp) = Loop::of(inst)
            && added_insts < cost::PARTIAL_UNROLL_KERNEL_INSTS
            && let Some(counted) = as_counted(lp, &index, &shapes)
        {
            added_insts += counted.factor * lp.body.insts.len();
            loops.insert(lp.label, counted);
        }
    });
    loops
}

fn as_counted<'k>(lp: Loop<'k>, index: &Index, shapes: &Shapes) -> Option<CountedLoop<'k>> {
    let insts = &lp.body.insts;
    let fits = |factor: &usize| factor * insts.len() <= cost::PARTIAL_UNROLL_INSTS;
    let factor = cost::PARTIAL_UNROLL_FACTORS.into_iter().find(fits)?;

    // One test, which needs no vector work, must be all that breaks the body up.
    let test = lp.test_at(insts.iter().position(|inst| !fits_in_stretch(inst))?)?;
    if !lp.after(&test).iter().all(fits_in_stretch) || shapes.is_varying(test.cond) {
        return None;
    }

    // A loop that waits for the divider gains nothing from saved loads, and loses by the registers
    // that it spills.
    let carries_vectors = lp.params.iter().any(|&param| shapes.is_varying(param));
    let divides_vectors = |inst: &Inst| {
        Cost::of(inst).is_some_and(Cost::occupies_divider) && shapes.is_varying(inst.results[0])
    };
    if !carries_vectors || insts.iter().any(divides_vectors) {
        return None;
    }

    Some(CountedLoop {
        factor,
        test,
        test_is_uniform: shapes.is_uniform(test.cond),
        counters: counters_behind(test.cond, lp, index)?,
    })
}

/// Whether an instruction can lie in the middle of a stretch.
fn fits_in_stretch(inst: &Inst) -> bool {
    let is_simple = |inst: &Inst| matches!(inst.kind, InstKind::Pure { .. }) || is_plain_load(inst);
    match inst.kind {
        // The lowering can run such a branch under its mask.
        InstKind::If { label, .. } => {
            let is_simple_arm =
                |arm: &Region| goes_to_end(arm, label) && arm.insts.iter().all(is_simple);
            inst.kind.regions().all(is_simple_arm)
        }
        _ => is_simple(inst),
    }
}

/// The loop's values that `cond` depends on in any round, if they are all parameters and pure
/// operations.
fn counters_behind(cond: Value, lp: Loop, index: &Index) -> Option<FxHashSet<Value>> {
    let next = lp.next()?;
    let mut counters = FxHashSet::default();
    let mut pending = vec![cond];

    while let Some(value) = pending.pop() {
        if index.is_defined_before(value, lp.label) || !counters.insert(value) {
            continue;
        }
        match index.def(value) {
            Def::Pure(_, _, args) => pending.extend(args),
            _ => pending.push(next[index.position_in(value, lp.label, Side::Head)?]),
        }
    }
    Some(counters)
}

/// Adds the branch that runs several rounds and continues.
fn add_joined_rounds(rewriter: &mut Rewriter, lp: Loop, counted: &CountedLoop) {
    let at_entry = rewriter.values(lp.params);
    let mut cond = passes_coming_tests(rewriter, lp, counted);
    if !counted.test_is_uniform {
        cond = rewriter.out.wave(WaveOp::All, Type::Bool, &[cond]);
    }

    let then = rewriter.new_region(|rewriter| {
        let mut exit = lp.body.exit.clone();
        exit.args_mut().copy_from_slice(&at_entry);
        for _ in 0..counted.factor {
            rewriter.rename(lp.params, exit.args());
            exit = rewriter.inline_without(lp.body, &[counted.test.position]);
        }
        exit
    });
    let label = rewriter.new_label();
    let branch = InstKind::If {
        label,
        cond,
        then,
        otherwise: bare_break(label, Vec::new()),
    };
    rewriter.out.push(branch, &[]);

    // The ordinary round follows, from the same values.
    rewriter.rename(lp.params, &at_entry);
}

/// Steps the counters alone through the rounds to be joined. Gives whether a lane passes the test
/// in all of them.
fn passes_coming_tests(rewriter: &mut Rewriter, lp: Loop, counted: &CountedLoop) -> Value {
    let is_counter = |value: &Value| counted.counters.contains(value);
    let steps = lp.params.iter().zip(lp.body.exit.args());
    let (params, next): (Vec<Value>, Vec<Value>) =
        steps.filter(|(param, _)| is_counter(param)).unzip();

    let mut passes_all = rewriter.out.constant(Type::Bool, 1);
    for _ in 0..counted.factor {
        for inst in &lp.body.insts {
            if inst.results.iter().any(is_counter) {
                rewriter.inst(inst);
            }
        }

        let cond = rewriter.value(counted.test.cond);
        let fails_if = u64::from(!counted.test.passes_if);
        let passes = rewriter.out.op_with(Op::Xor, Type::Bool, cond, fails_if);
        passes_all = rewriter.out.op(Op::And, Type::Bool, &[passes, passes_all]);

        let stepped = rewriter.values(&next);
        rewriter.rename(&params, &stepped);
    }
    passes_all
}
