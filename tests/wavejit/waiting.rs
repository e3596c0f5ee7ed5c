//! Waves and workgroups that wait for later ones, or for the host.

use crate::{devices, kernel};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use wavejit::{Checks, ErrorKind, FaultKind, Grid};

/// Only a broken test takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Statements that wait until `counter` is at least `wanted`.
fn wait_until(counter: &str, wanted: &str, order: &str) -> String {
    format!(
        "loop {{; seen = atomic_load.{order} {counter}; ready = ge seen, {wanted}; if ready {{; break; }}; }}"
    )
}

/// Each work-item leaves a number in group memory and in `x`, meets all others, and then adds up its neighbour's in
/// the workgroup and its counterpart's in the next workgroup.
fn exchange(order: &str) -> String {
    let wait = wait_until("count[0]", "groups", order);
    format!(
        "group tile: u32[2]; i = global_id x; l = local_id x; n = grid_size x; groups = workgroup_count x; \
         store tile[l], i; store x[i], i; barrier; leads = eq l, 0; \
         if leads {{; old = atomic_add.release count[0], 1; {wait}; }}; barrier; \
         other = xor l, 1; a = load tile[other]; next = add i, 2; j = rem next, n; b = load x[j]; \
         sum = add a, b; store out[i], sum"
    )
}

fn exchanged(items: u32) -> Vec<u32> {
    (0..items).map(|i| (i ^ 1) + (i + 2) % items).collect()
}

const EXCHANGE_PARAMS: &str = "count: *u32, x: *u32, out: *u32";

#[test]
fn the_resident_workgroups_meet_whatever_the_threads_and_the_seed() {
    for device in [1, 3].into_iter().flat_map(devices) {
        let kernel = kernel(&device, EXCHANGE_PARAMS, &exchange("acquire"));
        for (groups, seed) in [(kernel.resident_workgroups(2), None), (9, Some(5))] {
            let items = 2 * groups as usize;
            let [count, x, out] = [1, items, items].map(|len| device.zeros::<u32>(len).unwrap());
            let mut launch = kernel
                .configure(Grid::new(items, 2), (&count, &x, &out))
                .wave_size(1)
                .cooperative()
                .timeout(PATIENCE);
            if let Some(seed) = seed {
                launch = launch.schedule_seed(seed);
            }
            launch.run().unwrap();
            assert_eq!(out.read().unwrap(), exchanged(2 * groups));
        }
    }
}

#[test]
fn a_cooperative_launch_past_the_limit_is_refused() {
    let device = devices(1).next().unwrap();
    let kernel = kernel(&device, "", "barrier");
    assert_eq!(kernel.resident_workgroups(64), 512);

    let launch = kernel.configure(Grid::new(513 * 64, 64), ());
    let error = launch.cooperative().run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(
        error.to_string().contains("at most 512 workgroups"),
        "{error}"
    );
}

#[test]
fn the_checker_follows_workgroups_that_are_set_aside() {
    for device in devices(1) {
        for (order, expected) in [("acquire", vec![]), ("relaxed", vec![FaultKind::DataRace])] {
            let kernel = kernel(&device, EXCHANGE_PARAMS, &exchange(order));
            let [count, x, out] = [1, 10, 10].map(|len| device.zeros::<u32>(len).unwrap());
            let launch = kernel.configure(Grid::new(10, 2), (&count, &x, &out));
            let findings = launch
                .wave_size(1)
                .timeout(PATIENCE)
                .check(&Checks::new())
                .unwrap();

            let kinds: Vec<_> = findings.iter().map(|finding| finding.kind()).collect();
            assert_eq!(kinds, expected, "{findings:#?}");
            assert_eq!(out.read().unwrap(), exchanged(10));
        }
    }
}

#[test]
fn a_race_in_group_memory_is_found_across_a_wait() {
    let wait = wait_until("count[0]", "6", "relaxed");
    let body = format!(
        "group tile: u32[2]; l = local_id x; g = workgroup_id x; store tile[l], l; \
         old = atomic_add.relaxed count[0], 1; looks = eq l, g; \
         if looks {{; {wait}; other = xor l, 1; a = load tile[other]; store out[g], a; }}"
    );
    for device in devices(1) {
        let kernel = kernel(&device, "count: *u32, out: *u32", &body);
        let [count, out] = [1, 3].map(|len| device.zeros::<u32>(len).unwrap());
        let launch = kernel.configure(Grid::new(6, 2), (&count, &out));
        let findings = launch
            .wave_size(1)
            .timeout(PATIENCE)
            .check(&Checks::new())
            .unwrap();

        let found: Vec<_> = findings
            .iter()
            .map(|each| (each.kind(), each.count()))
            .collect();
        assert_eq!(found, [(FaultKind::DataRace, 2)], "{findings:#?}");
    }
}

#[test]
fn a_wave_that_has_yielded_holds_up_a_barrier() {
    // Wave 1 sets the flag and goes to the barrier, and must not pass it before wave 0 has stored.
    let wait = wait_until("x[0]", "1", "relaxed");
    let body = format!(
        "w = wave_id; first = eq w, 0; if first {{; {wait}; store x[1], 7; }} else {{; atomic_store x[0], 1; }}; \
         barrier; a = load x[1]; j = add w, 2; store x[j], a"
    );
    for device in devices(1) {
        let x = device.zeros::<u32>(4).unwrap();
        let kernel = kernel(&device, "x: *u32", &body);
        kernel
            .configure(Grid::new(64, 64), (&x,))
            .timeout(PATIENCE)
            .run()
            .unwrap();
        assert_eq!(x.read().unwrap(), [1, 7, 7, 7]);
    }
}

#[test]
fn the_first_workgroup_may_wait_for_the_last_of_many() {
    let wait = wait_until("x[0]", "2000", "acquire");
    let body = format!(
        "g = workgroup_id x; old = atomic_add x[0], 1; first = eq g, 0; if first {{; {wait}; store x[1], 7; }}"
    );
    for device in [1, 2].into_iter().flat_map(devices) {
        let x = device.zeros::<u32>(2).unwrap();
        let kernel = kernel(&device, "x: *u32", &body);
        kernel
            .configure(Grid::new(2000, 1), (&x,))
            .timeout(PATIENCE)
            .run()
            .unwrap();
        assert_eq!(x.read().unwrap(), [2000, 7]);
    }
}

#[test]
fn a_fault_ends_the_workgroups_that_wait_for_it_but_not_those_that_fault_earlier() {
    // Workgroup 5 counts to 10 and faults. The others wait until the count reaches `x[1]`, and then workgroup 2 faults.
    let wait = wait_until("x[0]", "wanted", "acquire");
    let body = format!(
        "g = workgroup_id x; early = eq g, 5; if early {{; old = atomic_add x[0], 10; store x[9], 0; }}; \
         wanted = load x[1]; {wait}; late = eq g, 2; if late {{; store x[9], 0; }}"
    );
    for device in [1, 3].into_iter().flat_map(devices) {
        let kernel = kernel(&device, "x: *u32", &body);
        for (wanted, faulting) in [(10, 2), (11, 5)] {
            let x = device.upload(&[0u32, wanted]).unwrap();
            let error = kernel.launch(Grid::new(8, 1), (&x,)).unwrap_err();
            let fault = error.fault().unwrap();
            assert_eq!(fault.kind(), FaultKind::OutOfBounds);
            assert_eq!(fault.workgroup(), [faulting, 0, 0]);
        }
    }
}

#[test]
fn a_wait_ends_by_the_host_by_a_timeout_or_by_cancellation() {
    let body = wait_until("x[0]", "1", "acquire");
    for device in [1, 2].into_iter().flat_map(devices) {
        let kernel = kernel(&device, "x: *u32", &body);
        let x = device.zeros::<u32>(1).unwrap();
        let launch = || kernel.configure(Grid::new(600, 1), (&x,));

        let error = launch()
            .timeout(Duration::from_millis(20))
            .run()
            .unwrap_err();
        assert_eq!(error.fault().unwrap().kind(), FaultKind::Timeout);

        // Progress is first reported when the launch has run for a while.
        let flag = AtomicBool::new(false);
        let cancelling = launch()
            .cancel_on(&flag)
            .progress(|_, _| flag.store(true, Relaxed));
        assert_eq!(
            cancelling.timeout(PATIENCE).run().unwrap_err().kind(),
            ErrorKind::Cancelled
        );

        let releasing = launch().progress(|_, _| x.write(&[1]).unwrap());
        releasing.timeout(PATIENCE).run().unwrap();
    }
}
