//! A short run of the fuzzer, and what makes it worth running.

use std::sync::Arc;
use wavejit_difftest::*;
use wavejit_ir::*;
use wavejit_jit::{Optimisation, VectorBits};

/// Fuzzes random programs for the test that calls this, which is run again as each worker.
pub fn fuzz(checker: Checker, first_seed: u64, count: u64) -> Summary {
    const IS_WORKER: &str = "WAVEJIT_TEST_WORKER";
    if std::env::var_os(IS_WORKER).is_some() {
        serve(&Subject::Programs, checker).unwrap();
        std::process::exit(0);
    }

    let test = std::thread::current().name().unwrap().to_owned();
    let worker = || {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", &test]).env(IS_WORKER, "1");
        command
    };
    let fuzzer = Fuzzer {
        subject: &Subject::Programs,
        vector_bits: None,
        worker: &worker,
        on_seed: &|_, _| {},
    };
    fuzzer.run(first_seed, count).unwrap()
}

#[test]
fn a_short_run_reaches_everything_and_finds_nothing() {
    let summary = fuzz(Check::run, 0, 1500);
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

    for bits in VectorBits::of_host() {
        let programs = summary.vector_bits[&bits.get()];
        assert!(programs > 300, "{programs} programs have {bits:?}");
    }

    let tables = Op::ALL
        .iter()
        .map(|op| op.info())
        .chain(WaveOp::ALL.iter().map(|op| op.info()));
    let names = (tables.map(|info| info.name.to_owned()))
        .chain(["matrix_product".to_owned()])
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

#[test]
fn programs_have_lone_barrier_halves_hidden_arguments_and_large_buffers() {
    let cases: Vec<_> = (0..500).map(generate).collect();
    let count = |has: &dyn Fn(&Case) -> bool| cases.iter().filter(|case| has(case)).count();
    let has_barrier = |case: &Case, barrier| {
        let mut found = false;
        case.kernel
            .body
            .each_inst(&mut |inst| found |= inst.kind == InstKind::Barrier(barrier));
        found
    };

    let counts = [
        count(&|case| has_barrier(case, Barrier::Arrive) && !has_barrier(case, Barrier::Wait)),
        count(&|case| has_barrier(case, Barrier::Wait) && !has_barrier(case, Barrier::Arrive)),
        count(&|case| !case.kernel.signature.hidden.is_empty()),
        count(&|case| case.args.iter().any(|arg| matches!(arg, Arg::Large { .. }))),
        count(&|case| !case.geometry.grid[0].is_multiple_of(case.geometry.workgroup[0])),
    ];
    assert!(counts.iter().all(|&count| count >= 3), "{counts:?}");
}

#[test]
fn only_computed_nans_are_made_canonical() {
    let text = "sfir 2\nkernel k(x: *f32) {\n a = load x[0]\n b = add a, a\n store x[1], b\n store x[2], a\n c = atomic_add x[3], a\n}";
    let kernel = wavejit_frontends::text::parse(Arc::new(Source::new("k", text)))
        .unwrap()
        .remove(0);
    let kernel = canonicalise_nans(&kernel);
    verify(&kernel).unwrap();

    let (odd, canonical) = (0xffc1_2345_u32, f32::NAN.to_bits());
    let bytes = |words: [u32; 4]| words.map(u32::to_le_bytes).concat();
    let case = Case {
        kernel: Arc::new(kernel),
        geometry: Geometry {
            grid: [1; 3],
            workgroup: [1; 3],
            offset: [0; 3],
            dimensions: 1,
            wave_size: 4,
        },
        group_bytes: 0,
        args: vec![Arg::Buffer(bytes([odd, 0, 0, 0]))],
        options: Default::default(),
    };
    for engine in Engine::ALL {
        assert_eq!(
            case.run(engine).buffers[0],
            bytes([odd, canonical, odd, canonical])
        );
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
