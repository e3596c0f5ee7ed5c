//! Machine code that waits for later waves and workgroups.

use crate::{each, each_checked, inspect};
use std::time::Duration;
use wavejit::{FaultKind, Grid};

const BUILDS: [&str; 5] = [
    "waiting-O2.bundle",
    "waiting-gfx942.bundle",
    "waiting-gfx90a.bundle",
    "waiting-gfx1100.bundle",
    "waiting-O0.bundle",
];
/// Only these have a grid barrier. That of gfx90a is an instruction.
const OPTIMISED: &[&str] = BUILDS.split_last().unwrap().1;
/// Only a broken test takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn a_cooperative_launch_has_a_grid_barrier() {
    each_checked(OPTIMISED, "rotate", |device, kernel, run| {
        let x = device.upload(&(0..280).collect::<Vec<i32>>()).unwrap();
        let launch = kernel.configure(Grid::new(280, 70), (&x,));
        run(launch.cooperative().timeout(PATIENCE));

        let expected: Vec<i32> = (0..280).map(|i| (i + 3 * 70) % 280 + 3).collect();
        assert_eq!(x.read().unwrap(), expected);
    });
}

#[test]
fn a_grid_barrier_in_another_launch_is_a_fault_that_says_so() {
    each(OPTIMISED, "rotate", |device, kernel| {
        let x = device.zeros::<i32>(2).unwrap();
        let error = kernel.launch(Grid::new(2, 1), (&x,)).unwrap_err();
        assert_eq!(error.fault().unwrap().kind(), FaultKind::Unsupported);
        assert!(error.to_string().contains("cooperative launch"), "{error}");
    });
}

#[test]
fn flags_and_locks_make_progress() {
    for name in ["relay", "shared_flag", "lock"] {
        each(&BUILDS, name, |device, kernel| {
            let x = device.zeros::<i32>(3).unwrap();
            let launch = kernel.configure(Grid::new(4 * 65, 65), (&x,));
            launch.timeout(PATIENCE).run().unwrap();
            assert_eq!(x.read().unwrap()[..2], [4, 4], "{name}");
        });
    }
}

#[test]
fn only_loops_that_wait_yield_and_those_that_do_nothing_else_idle() {
    for object in OPTIMISED {
        let optimised = |name| {
            let flags = ["--entry", name, "--workgroup", "64", "--emit", "optimised"];
            inspect(object, &flags)
        };
        for name in ["rotate", "relay", "shared_flag", "lock"] {
            assert!(
                optimised(name).contains("unstable_idle"),
                "{object}: {name}"
            );
        }
        let never_waits = optimised("never_waits");
        assert!(never_waits.contains("atomic_") && !never_waits.contains("unstable_yield"));
    }
}
