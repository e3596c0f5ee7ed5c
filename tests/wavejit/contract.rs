//! The runtime's part of the execution contract: order, faults, stopping, and threads.

use crate::{devices, kernel};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;
use wavejit::{Arg, ErrorKind, FaultKind, Grid};

/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);
const AWAIT_FLAG: &str =
    "loop { seen = atomic_load.acquire flag[0]; set = ne seen, 0; if set { break } }";

#[test]
fn every_work_item_runs_once_in_any_shape() {
    for device in devices(3).chain(devices(1)) {
        let count = kernel(
            &device,
            "out: *u32",
            "x = global_id x; y = global_id y; z = global_id z; z = sub z, 4; w = grid_size x; h = grid_size y;
             i = mul z, h; i = add i, y; i = mul i, w; i = add i, x; atomic_add out[i], 1",
        );
        for (grid, workgroup) in [
            ([1, 1, 1], [64, 1, 1]),
            ([37, 21, 5], [8, 4, 3]),
            ([50_001, 1, 1], [7, 1, 1]),
        ] {
            let out = device.zeros::<u32>(grid.iter().product()).unwrap();
            for _ in 0..3 {
                count
                    .launch(Grid::new(grid, workgroup).offset([0, 0, 4]), (&out,))
                    .unwrap();
            }
            assert!(
                out.read().unwrap().iter().all(|&runs| runs == 3),
                "{device:?} {grid:?}"
            );
        }
    }
}

#[test]
fn one_thread_runs_work_items_in_order() {
    for device in devices(1) {
        let ticket = kernel(
            &device,
            "next: *u32, out: *u32",
            "i = global_id x; t = atomic_add next[0], 1; store out[i], t",
        );
        let (next, out) = (
            device.zeros::<u32>(1).unwrap(),
            device.zeros::<u32>(30_000).unwrap(),
        );
        ticket.launch(Grid::new(30_000, 96), (&next, &out)).unwrap();
        assert!(out.read().unwrap().into_iter().eq(0..30_000));
    }
}

#[test]
fn a_workgroup_that_waits_for_an_earlier_one_makes_progress() {
    for device in devices(1).chain(devices(3)) {
        let chain = kernel(
            &device,
            "turn: *u32",
            "g = workgroup_id x; loop { now = atomic_load.acquire turn[0]; mine = eq now, g; if mine { break } };
             g = add g, 1; atomic_store.release turn[0], g",
        );
        let turn = device.zeros::<u32>(1).unwrap();
        chain
            .configure(Grid::new(200, 1), (&turn,))
            .timeout(PATIENCE)
            .run()
            .unwrap();
        assert_eq!(turn.read().unwrap(), [200]);
    }
}

/// Workgroup 0 ends only after workgroup 1 has begun, so these also show that helpers join a first workgroup.
#[test]
fn the_earliest_workgroups_fault_wins_and_interrupts_later_ones() {
    for later in ["trap \"later\"", "loop { }"] {
        for device in devices(2) {
            let body = format!(
                "g = workgroup_id x; first = eq g, 0; if first {{ {AWAIT_FLAG};
                 n: u32 = 0; loop {{ n = atomic_add flag[1], 1; done = gt n, 20000; if done {{ trap \"first\" }} }} }};
                 atomic_store.release flag[0], 1; {later}"
            );
            let flag = device.zeros::<u32>(2).unwrap();
            let error = kernel(&device, "flag: *u32", &body)
                .launch(Grid::new(8, 1), (&flag,))
                .unwrap_err();
            assert_eq!(error.fault().unwrap().workgroup(), [0; 3]);
            assert!(error.to_string().ends_with(": first"), "{error}");
        }
    }
}

#[test]
fn a_fault_is_the_same_on_any_number_of_threads_and_leaves_the_device_usable() {
    for device in devices(1).chain(devices(4)) {
        let fill = kernel(&device, "out: *u32", "i = global_id x; store out[i], i");
        let (out, neighbour) = (
            device.zeros::<u32>(70_037).unwrap(),
            device.zeros::<u32>(1000).unwrap(),
        );
        for _ in 0..5 {
            let error = fill
                .launch(Grid::new([u32::MAX, u32::MAX], [64, 1]), (&out,))
                .unwrap_err();
            let fault = error.fault().unwrap();
            assert_eq!(
                (fault.work_item(), fault.workgroup()),
                (Some([70_037, 0, 0]), [1094, 0, 0])
            );
        }
        assert_eq!(neighbour.read().unwrap(), [0; 1000]);
        fill.launch(Grid::items(1000), (&neighbour,)).unwrap();
        assert!(neighbour.read().unwrap().into_iter().eq(0..1000));
    }
}

#[test]
fn a_timeout_ends_loops_barriers_and_huge_grids() {
    let forever = [
        ("loop { }", 64),
        ("loop { barrier }", 4096),
        ("i = global_id x", u32::MAX),
    ];
    for device in devices(1).chain(devices(2)) {
        for (body, size) in forever {
            let spin = kernel(&device, "", body);
            let mut launch = spin
                .configure(Grid::new([size; 2], [64, 1]), ())
                .timeout(Duration::from_millis(20));
            assert_eq!(
                launch.run().unwrap_err().fault().unwrap().kind(),
                FaultKind::Timeout,
                "{body}"
            );
        }
    }
}

#[test]
fn a_timeout_ends_a_helper_after_the_caller_has_run_out_of_work() {
    for device in devices(2) {
        let body = format!(
            "g = workgroup_id x; first = eq g, 0; if first {{ {AWAIT_FLAG}; return }}; atomic_store flag[0], 1; loop {{ }}"
        );
        let (stuck, flag) = (
            kernel(&device, "flag: *u32", &body),
            device.zeros::<u32>(1).unwrap(),
        );
        let error = stuck
            .configure(Grid::new(2, 1), (&flag,))
            .timeout(Duration::from_millis(200))
            .run();
        assert_eq!(
            error.unwrap_err().fault().unwrap().kind(),
            FaultKind::Timeout
        );
    }
}

#[test]
fn cancellation_ends_a_launch_and_nothing_runs_afterwards() {
    for device in devices(3) {
        let spin = kernel(&device, "count: *u64", "loop { atomic_add count[0], 1 }");
        let (count, stop) = (device.zeros::<u64>(1).unwrap(), AtomicBool::new(false));
        let mut launch = spin.configure(Grid::new(64, 4), (&count,)).cancel_on(&stop);
        launch = launch.progress(|_, _| stop.store(true, Ordering::Relaxed));
        assert_eq!(launch.run().unwrap_err().kind(), ErrorKind::Cancelled);
        assert_ne!(count.read().unwrap(), [0]);

        count.write(&[0]).unwrap();
        assert_eq!(launch.run().unwrap_err().kind(), ErrorKind::Cancelled);
        thread::sleep(Duration::from_millis(10));
        assert_eq!(count.read().unwrap(), [0]);
    }
}

#[test]
fn progress_never_goes_back_and_ends_at_the_total() {
    for device in devices(2) {
        let (wait, flag) = (
            kernel(&device, "flag: *u32", AWAIT_FLAG),
            device.zeros::<u32>(1).unwrap(),
        );
        let mut reports = Vec::new();
        let report = |done, total| {
            reports.push((done, total));
            flag.write(&[u32::from(reports.len() > 1)]).unwrap();
        };
        wait.configure(Grid::new(1000, 10), (&flag,))
            .progress(report)
            .timeout(PATIENCE)
            .run()
            .unwrap();
        assert!(reports.is_sorted() && reports.len() > 2, "{reports:?}");
        assert_eq!(
            (reports[0], reports[reports.len() - 1]),
            ((0, 100), (100, 100))
        );
    }
}

#[test]
fn host_threads_launch_and_allocate_at_once() {
    for device in devices(2) {
        let add = kernel(
            &device,
            "total: *u64, mine: *u32, k: u32",
            "i = global_id x; store mine[i], k; atomic_add total[0], 1",
        );
        let total = device.zeros::<u64>(1).unwrap();
        thread::scope(|scope| {
            for k in 1..=4u32 {
                let (device, add, total) = (&device, &add, &total);
                scope.spawn(move || {
                    for len in [10, 5000].repeat(20) {
                        let mine = device.zeros::<u32>(len).unwrap();
                        add.launch(Grid::new(len, 16 * k), (total, &mine, k))
                            .unwrap();
                        assert_eq!(mine.read().unwrap(), vec![k; len]);
                    }
                });
            }
        });
        assert_eq!(total.read().unwrap(), [4 * 20 * 5010]);
    }
}

#[test]
fn a_launch_that_holds_every_helper_does_not_hold_up_another() {
    for device in devices(2) {
        let wait = kernel(
            &device,
            "flag: *u32",
            &format!("atomic_add flag[1], 1; {AWAIT_FLAG}"),
        );
        let count = kernel(&device, "total: *u32", "atomic_add total[0], 1");
        let (flag, total) = (
            device.zeros::<u32>(2).unwrap(),
            device.zeros::<u32>(1).unwrap(),
        );
        thread::scope(|scope| {
            let waiter = scope.spawn(|| {
                wait.configure(Grid::new(2, 1), (&flag,))
                    .timeout(PATIENCE)
                    .run()
            });
            while flag.read().unwrap()[1] < 2 && !waiter.is_finished() {
                thread::yield_now();
            }
            count.launch(Grid::items(100_000), (&total,)).unwrap();
            flag.write_at(0, &[1]).unwrap();
            waiter.join().unwrap().unwrap();
        });
        assert_eq!(total.read().unwrap(), [100_000]);
    }
}

#[test]
fn a_dropped_buffer_outlives_running_launches_and_then_faults() {
    for device in devices(1) {
        let late = kernel(
            &device,
            "flag: *u32, p: *u32",
            &format!("{AWAIT_FLAG}; v = load p[1]; store flag[0], v"),
        );
        let (flag, doomed) = (
            device.zeros::<u32>(1).unwrap(),
            device.upload(&[5u32, 6]).unwrap(),
        );
        let (args, mut doomed) = ((&flag, Arg::address(doomed.address())), Some(doomed));
        let release = |_, _| {
            if let Some(buffer) = doomed.take() {
                drop(buffer);
                flag.write(&[1]).unwrap();
            }
        };
        late.configure(Grid::items(1), args)
            .progress(release)
            .timeout(PATIENCE)
            .run()
            .unwrap();
        assert_eq!(flag.read().unwrap(), [6]);

        let _successor = device.zeros::<u32>(2).unwrap();
        let error = late.launch(Grid::items(1), args).unwrap_err();
        let fault = error.fault().unwrap();
        assert_eq!(
            (fault.kind(), fault.buffer(), fault.offset()),
            (FaultKind::UseAfterFree, Some("p"), Some(4))
        );
    }
}

#[test]
fn a_grid_of_more_than_2_to_the_32_work_items_runs_to_its_end() {
    let device = wavejit::Device::new().unwrap();
    let body = "g = workgroup_id y; last = eq g, 65536; if last { x = global_id x; atomic_add seen[x], 1 }";
    let seen = device.zeros::<u32>(65536).unwrap();
    let count = kernel(&device, "seen: *u32", body);
    count
        .configure(Grid::new([65536, 65537], [1024, 1]), (&seen,))
        .wave_size(128)
        .run()
        .unwrap();
    assert!(seen.read().unwrap().iter().all(|&count| count == 1));
}
