//! What orders accesses in compiled code, and makes writes visible, on each generation.

use crate::{DEVICES, path};
use wavejit::{Checks, Device, FaultKind, Finding, Grid};

/// The builds of `sources/ordering.cl`. The first two may split a workgroup between caches.
const BUILDS: [&str; 5] = ["gfx1201", "gfx1100", "gfx1201-cu", "gfx90a", "gfx942"];

/// What a finding says of the earlier access. Where the GPU needs nothing more, there is none.
const UNORDERED: &str = "nothing orders it";
const IN_FLIGHT: &str = "may still be in flight";
const HELD: &str = "writes this access back";
const STALE: &str = "no acquire at device scope";
const STALE_WAVE: &str = "no acquire in the reading wave";
const FINE: &str = "";

/// Each kernel, and what is wrong with it in each build unless it is mended.
const KERNELS: [(&str, [&str; 5]); 25] = [
    ("no_acquire", [STALE; 5]),
    ("narrow_acquire", [STALE; 5]),
    (
        "no_release",
        [IN_FLIGHT, IN_FLIGHT, IN_FLIGHT, IN_FLIGHT, HELD],
    ),
    ("narrow_release", [FINE, FINE, FINE, IN_FLIGHT, HELD]),
    ("early_signal", [UNORDERED; 5]),
    ("late_update", [IN_FLIGHT; 5]),
    ("bare_barrier", [IN_FLIGHT; 5]),
    ("fence_for_barrier", [UNORDERED; 5]),
    ("flag_and_bare_barrier", [IN_FLIGHT; 5]),
    (
        "barrier_keeps_global",
        [IN_FLIGHT, IN_FLIGHT, FINE, FINE, FINE],
    ),
    (
        "barrier_leaves_stale",
        [STALE_WAVE, STALE_WAVE, FINE, FINE, FINE],
    ),
    ("clear_then_count", [UNORDERED; 5]),
    ("clear_then_claim", [UNORDERED; 5]),
    ("fill_then_take", [UNORDERED; 5]),
    ("flag_in_group", [UNORDERED; 5]),
    ("flag_awaited", [UNORDERED; 5]),
    ("flag_in_global", [UNORDERED; 5]),
    ("barrier_in_loop", [FINE; 5]),
    ("indexed_flag", [FINE; 5]),
    ("indexed_wait", [FINE; 5]),
    ("lock_in_group", [FINE; 5]),
    ("polled_by_update", [FINE; 5]),
    ("read_with_scope", [FINE; 5]),
    ("racing_atomics", [FINE; 5]),
    ("two_levels", [FINE; 5]),
];

fn assert_found(findings: &[Finding], name: &str, expected: &str) {
    assert_eq!(findings.is_empty(), expected == FINE, "{findings:?}");

    let source: Vec<_> = include_str!("sources/ordering.cl").lines().collect();
    for finding in findings {
        assert_eq!(finding.kind(), FaultKind::DataRace, "{finding:?}");
        assert!(finding.render().contains(expected), "{finding:?}");
        for side in [finding.fault(), finding.earlier().unwrap()] {
            let (_, line) = side.location().unwrap().origin().unwrap();
            let is_marked = source[line - 1].ends_with(&format!("// {name}"));
            assert!(is_marked, "{finding:?}");
        }
    }
}

/// Checks the kernels of `object` that `is_chosen`, which must fare as in this `build`.
fn check_object(device: &Device, object: &str, build: usize, is_chosen: impl Fn(&str) -> bool) {
    let module = device
        .load(path(&format!("ordering-{object}.hsaco")))
        .unwrap();

    for (name, expected) in KERNELS.into_iter().filter(|(name, _)| is_chosen(name)) {
        println!("{object}: {name}");
        let kernel = module.kernel(name).unwrap();
        let check = |mended: i32, seed: Option<u64>| {
            let x = device.zeros::<i32>(1024).unwrap();
            let mut launch = kernel.configure(Grid::groups(4, 128), (&x, mended));
            if let Some(seed) = seed {
                launch = launch.schedule_seed(seed);
            }
            launch.check(&Checks::new()).unwrap()
        };

        for seed in [None, Some(1), Some(2)] {
            assert_eq!(check(1, seed), []);
        }
        assert_found(&check(0, None), name, expected[build]);
    }
}

#[test]
fn each_gpu_gets_the_findings_that_its_caches_would_punish() {
    for (build, object) in BUILDS.into_iter().enumerate() {
        check_object(&DEVICES[0], object, build, |_| true);
    }
}

/// Compiling takes longer than interpreting these, so only a few run on the JIT.
#[test]
fn the_screen_lets_no_barrier_pass_that_hands_nothing_over() {
    check_object(&DEVICES[1], BUILDS[0], 0, |name| {
        name.contains("barrier") || name == "polled_by_update"
    });
}

#[test]
fn the_stack_of_unoptimised_code_hides_no_flag_and_orders_nothing() {
    check_object(&DEVICES[0], "O0", 0, |name| {
        [
            "flag_in_group",
            "flag_awaited",
            "indexed_flag",
            "indexed_wait",
            "early_signal",
        ]
        .contains(&name)
    });
}
