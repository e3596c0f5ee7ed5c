//! Lowers small kernels, and shows what the legaliser expands and what the verifier rejects.

use super::*;
use crate::capabilities::Capabilities;
use crate::context::Arrays;
use crate::lower::lower;
use crate::options::Options;
use crate::passes::optimise;
use std::sync::Arc;
use wavejit_ir::{Cell, Op, Source};

/// A code generator with 512-bit vectors that has every step.
const EVERYTHING: Capabilities = Capabilities {
    vector_lanes: 16,
    extension: None,
    masked_loads: true,
    masked_stores: true,
    wide_accesses: true,
    scatters: true,
    shuffles: true,
    matrix_products: true,
    f16_conversions: true,
    float_scaling: true,
    funnel_shifts: true,
};

const MASKED_COPY: &str = "
    inside = lt i, n
    if inside {
      x = load a[i]
      store b[i], x
    }";
const GATHER_AND_SCATTER: &str = "
    j = load a[i]
    x = load a[j]
    store b[j], x";
const LOOKUP: &str = "
    group table: u32[8]
    x = load a[i]
    low = and x, 7
    found = load table[low]
    store b[i], found";
const SHUFFLE: &str = "
    j = load a[i]
    x = shuffle j, j
    store b[i], x";
const PAIRS: &str = "
    group pairs: u64[64]
    l = local_id x
    even = shl l, 1
    odd = add even, 1
    long = to_u64 i
    store pairs[even], long
    store pairs[odd], 7
    barrier
    x = load pairs[even]
    y = load pairs[odd]
    sum = add x, y
    short = to_u32 sum
    store b[i], short";
const HALVES: &str = "
    x = load a[i]
    wide = from_f16 x
    narrow = to_f16 wide
    store b[i], narrow";

struct Plans {
    lowered: Plan,
    finished: Plan,
}

/// The plans of a kernel with this body, which the verifier must accept.
fn plans(body: &str, capabilities: Capabilities) -> Plans {
    let text = format!("sfir 2\nkernel k(a: *u32, b: *u32, n: u32) {{\ni = global_id x{body}\n}}");
    let source = Arc::new(Source::new("k.sfir", text));
    let kernel = wavejit_frontends::text::parse(source).unwrap().remove(0);
    let variant = Variant {
        capabilities,
        workgroup: [32, 1, 1],
        wave_size: 32,
        group_bytes: 0,
        kernarg_bytes: 24,
        full_waves: true,
        divides: [true; 3],
        grid_limit: Some(1 << 30),
        run: Some(32),
    };

    let switches = Switches::new(&Options::default());
    let (optimised, _) = optimise(&kernel, &variant, &[], &switches, true, None).unwrap();
    let arrays = Arrays::of(&kernel, &variant);
    let mut builder = lower(&optimised, &variant, &arrays, &switches).builder;
    let lowered = builder.plan.clone();
    verify(&lowered, Stage::Lowered).unwrap();

    legalise(&mut builder);
    let mut finished = builder.plan;
    finished.finish(&switches);
    verify(&finished, Stage::Finished).unwrap();
    Plans { lowered, finished }
}

#[test]
fn only_what_the_code_generator_lacks_is_expanded() {
    type Finder = fn(&Step) -> bool;
    fn has(step: &Step, is_wanted: fn(&LaneOp) -> bool) -> bool {
        step.lane_ops().iter().any(is_wanted)
    }
    let cases: [(&str, Finder); 6] = [
        (MASKED_COPY, |step| {
            has(
                step,
                |op| matches!(op, LaneOp::Load { from, .. } if from.mask.is_some()),
            )
        }),
        (MASKED_COPY, |step| {
            has(
                step,
                |op| matches!(op, LaneOp::Store { to, .. } if to.mask.is_some()),
            )
        }),
        (GATHER_AND_SCATTER, |step| {
            has(step, |op| match op {
                LaneOp::Store { to, .. } => matches!(to.pattern, Pattern::Indexed { .. }),
                _ => false,
            })
        }),
        (SHUFFLE, |step| matches!(step, Step::Shuffle { .. })),
        (PAIRS, |step| {
            has(step, |op| matches!(op, LaneOp::WideLoad { .. }))
        }),
        (PAIRS, |step| {
            has(step, |op| matches!(op, LaneOp::WideStore { .. }))
        }),
    ];

    for (body, is_intent) in cases {
        let Plans { lowered, finished } = plans(body, Capabilities::CRANELIFT);
        assert!(lowered.steps().any(is_intent), "{lowered}");
        assert!(!finished.steps().any(is_intent), "{finished}");

        let kept = plans(body, EVERYTHING).finished;
        assert!(kept.steps().any(is_intent), "{kept}");
    }
}

#[test]
fn conversions_are_kept_for_a_code_generator_that_has_them() {
    for name in ["from_f16", "to_f16"] {
        let has_it = |can| plans(HALVES, can).finished.to_string().contains(name);
        assert!(has_it(EVERYTHING));
        assert!(!has_it(Capabilities::CRANELIFT));
    }
}

#[test]
fn a_plan_prints_its_accesses_with_their_checks() {
    let text = plans(GATHER_AND_SCATTER, EVERYTHING).finished.to_string();
    for part in [
        "stretch {",
        "= gather.u32 global[",
        "scatter.u32 global[",
        "call exact_load.u32 global(",
        "write 4 bytes at global[",
    ] {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// The rule that the verifier finds broken once the finished plan of `body` has been corrupted.
fn broken_rule(body: &str, corrupt: impl FnOnce(&mut Plan)) -> &'static str {
    let mut plan = plans(body, Capabilities::CRANELIFT).finished;
    corrupt(&mut plan);
    verify(&plan, Stage::Finished).unwrap_err().rule
}

fn each_step(plan: &mut Plan, mut change: impl FnMut(&mut Step)) {
    for step in plan.blocks.iter_mut().flat_map(|block| &mut block.steps) {
        change(step);
    }
}

fn each_vector_store(plan: &mut Plan, change: impl Fn(&mut LaneAccess)) {
    each_step(plan, |step| {
        let Step::Stretch(ops) = step else { return };
        for op in ops {
            if let LaneOp::Store { to, .. } = op {
                change(to);
            }
        }
    });
}

/// Turns each branch whose condition is wanted into a jump to its first block.
fn remove_branches(plan: &mut Plan, is_wanted: impl Fn(Reg) -> bool) {
    for block in &mut plan.blocks {
        if let Exit::Branch(cond, yes, _) = block.exit
            && is_wanted(cond)
        {
            block.exit = Exit::Jump(yes);
        }
    }
}

/// Gives another operation to each scalar step that has this one.
fn replace_op(plan: &mut Plan, old: Op, new: Op) {
    each_step(plan, |step| match step {
        Step::Pure { op, .. } if *op == old => *op = new,
        _ => {}
    });
}

#[test]
fn a_store_whose_check_is_removed_is_rejected() {
    for body in [MASKED_COPY, GATHER_AND_SCATTER] {
        let rule = broken_rule(body, |plan| {
            let passes = plan.checks.last().unwrap().passes;
            remove_branches(plan, |cond| cond == passes);
        });
        assert_eq!(rule, "a path reaches an access without passing its check");
    }
}

#[test]
fn a_load_whose_check_is_removed_is_rejected() {
    let rule = broken_rule(MASKED_COPY, |plan| {
        each_step(plan, |step| {
            if let Step::Call(call) = step
                && let [Redirect { dst, fast, .. }] = call.redirects[..]
            {
                *step = Step::Move { dst, src: fast };
            }
        });
        // The spare slot has lost its writer, which is not the fault that is wanted.
        for slot in plan
            .slots
            .iter_mut()
            .filter(|slot| slot.home != Home::Local)
        {
            slot.is_input = true;
        }
    });
    assert_eq!(rule, "a load is not redirected when its check fails");
}

#[test]
fn a_weakened_check_is_rejected() {
    let off_by_one = broken_rule(MASKED_COPY, |plan| replace_op(plan, Op::Lt, Op::Le));
    assert_eq!(off_by_one, "a check can pass without its comparison");

    let wrong_limit = broken_rule(MASKED_COPY, |plan| replace_op(plan, Op::Max, Op::Min));
    assert_eq!(wrong_limit, "a check's limit leaves no room for its run");

    let short_array = broken_rule(PAIRS, |plan| {
        for check in &mut plan.checks {
            if let Evidence::Range { len, .. } = &mut check.evidence {
                *len -= 1;
            }
        }
    });
    assert_eq!(short_array, "a range does not prove its access");
}

#[test]
fn an_access_that_differs_from_its_check_is_rejected() {
    let changed = |change: fn(&mut LaneAccess)| {
        broken_rule(MASKED_COPY, |plan| each_vector_store(plan, change))
    };
    assert_eq!(
        changed(|to| to.pointer.offset += 1),
        "an access is wider than its check"
    );
    assert_eq!(
        changed(|to| to.pattern = Pattern::Strided(8)),
        "an access has another pattern than its check"
    );
    assert_eq!(
        changed(|to| to.pointer.runs[0] = Reg::CONTEXT),
        "an access has another pointer than its check"
    );
    assert_eq!(
        changed(|to| to.cell = Cell::U64),
        "an operand or a result has the wrong type"
    );
}

#[test]
fn a_store_by_inactive_lanes_is_rejected() {
    let rule = broken_rule(MASKED_COPY, |plan| replace_op(plan, Op::Eq, Op::Ne));
    assert_eq!(rule, "a store has another mask than its check");
}

#[test]
fn a_scatter_with_the_wrong_scale_is_rejected() {
    let rule = broken_rule(GATHER_AND_SCATTER, |plan| {
        if let Pattern::Indexed { scale, .. } = &mut plan.checks.last_mut().unwrap().pattern {
            *scale = 1;
        }
    });
    assert_eq!(rule, "an access has another pointer than its check");
}

#[test]
fn a_lookup_without_its_clamp_is_rejected() {
    let rule = broken_rule(LOOKUP, |plan| {
        each_step(plan, |step| {
            let Step::Stretch(ops) = step else { return };
            for lane_op in ops {
                if let LaneOp::Pure { op, .. } = lane_op
                    && *op == Op::Min
                {
                    *op = Op::Max;
                }
            }
        });
    });
    assert_eq!(rule, "a look-up may leave its array");
}

#[test]
fn a_use_before_its_definition_is_rejected() {
    let rule = broken_rule(MASKED_COPY, |plan| {
        plan.block_mut(BlockId::LAUNCH_PREAMBLE).steps.reverse();
    });
    assert_eq!(rule, "a variable may be read before it is written");
}

#[test]
fn a_stretch_that_loads_what_another_lane_stores_is_rejected() {
    const NEIGHBOURS: &str = "
        group cells: u32[33]
        l = local_id x
        store cells[l], i
        next = add l, 1
        x = load cells[next]
        store b[i], x";
    let rule = broken_rule(NEIGHBOURS, |plan| {
        for block in &mut plan.blocks {
            if let [.., Step::Stretch(first), Step::Stretch(second)] = &mut block.steps[..] {
                first.append(second);
            }
        }
    });
    assert_eq!(rule, "lanes of a stretch can see each other");
}

#[test]
fn a_home_outside_the_context_is_rejected() {
    let rule = broken_rule(MASKED_COPY, |plan| plan.context_bytes = 0);
    assert_eq!(rule, "a home is misaligned or outside its area");
}

#[test]
fn a_pointer_that_is_not_clamped_is_rejected() {
    const GUARDED: &str = "
        group cells: u32[40]
        inside = lt i, 40
        if inside { store cells[i], n }";
    let rule = broken_rule(GUARDED, |plan| replace_op(plan, Op::Min, Op::Max));
    assert_eq!(rule, "idle lanes may leave the context");
}

#[test]
fn a_neighbour_outside_the_shared_check_is_rejected() {
    const TWO_STORES: &str = "
        further = add i, 64
        store b[i], n
        store b[further], n";
    // The shared check comes first, and ends with the last byte of the second store.
    let rule = broken_rule(TWO_STORES, |plan| plan.checks.last_mut().unwrap().size += 1);
    assert_eq!(rule, "a check is no part of the one that it relies on");
}
