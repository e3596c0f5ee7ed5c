//! A short run of the fuzzer, and what makes it worth running.

use std::sync::Arc;
use wavejit_difftest::*;
use wavejit_ir::*;
use wavejit_jit::Optimisation;

#[test]
fn a_short_run_reaches_everything_and_finds_nothing() {
    let summary = fuzz(0, 1500, &drop);
    let found: Vec<_> = summary
        .shrunk
        .iter()
        .map(|found| (found.seed, &found.difference))
        .collect();
    assert_eq!(
        (summary.programs, summary.mismatches),
        (1500, 0),
        "{found:?}"
    );
    assert!(
        (50..250).contains(&summary.faulting),
        "{} programs fault",
        summary.faulting
    );

    let tables = Op::ALL
        .iter()
        .map(|op| op.info())
        .chain(WaveOp::ALL.iter().map(|op| op.info()));
    let names = (tables.map(|info| info.name.to_owned()))
        .chain(AtomicOp::ALL.map(|op| format!("atomic_{}", op.name())))
        .chain(
            Cell::ALL
                .into_iter()
                .flat_map(|cell| [format!("load {cell}"), format!("store {cell}")]),
        );
    let missed: Vec<_> = names
        .filter(|name| !summary.operations.contains_key(name))
        .collect();
    assert!(missed.is_empty(), "no program has {missed:?}");
    let names = Optimisation::ALL
        .iter()
        .map(|optimisation| optimisation.name());
    let missed: Vec<_> = names
        .filter(|&name| !summary.fast_paths.contains_key(name))
        .collect();
    assert!(missed.is_empty(), "no program is changed by {missed:?}");
}

#[test]
fn programs_end_and_depend_only_on_their_seed() {
    for seed in 0..300 {
        let [first, second] = [(); 2].map(|()| generate(seed).run(Engine::Interpreter));
        assert!(
            matches!(first.ending, Ending::Finished | Ending::Fault(_)),
            "seed {seed}: {:?}",
            first.ending
        );
        assert!(first == second, "seed {seed}");
    }
}

/// Whether `case` shows up an engine that takes `sub` for `add`.
fn shows_wrong_subtraction(case: &Case) -> bool {
    fn spoil(region: &mut Region) {
        for inst in &mut region.insts {
            if let InstKind::Pure {
                op: op @ Op::Sub, ..
            } = &mut inst.kind
            {
                *op = Op::Add;
            }
            inst.kind.regions_mut().for_each(spoil);
        }
    }
    let mut spoilt = case.clone();
    spoil(&mut Arc::make_mut(&mut spoilt.kernel).body);
    let difference = Difference::between(
        &case.run(Engine::Interpreter),
        &spoilt.run(Engine::Interpreter),
    );
    matches!(difference, Some(Difference::Bytes { .. }))
}

#[test]
fn a_wrong_operation_is_found_and_shrunk() {
    let mut sizes = Vec::new();
    for case in (0..200)
        .map(generate)
        .filter(shows_wrong_subtraction)
        .take(9)
    {
        let small = shrink(case, shows_wrong_subtraction);
        assert!(shows_wrong_subtraction(&small));
        let mut size = 0;
        small
            .kernel
            .body
            .each_inst(&mut |inst| size += u32::from(!matches!(inst.kind, InstKind::Const(_))));
        sizes.push(size);
    }
    sizes.sort_unstable();
    assert!(sizes.len() == 9 && sizes[4] <= 8, "{sizes:?}");
}
