//! Checked launches, seeded schedules and traces, through the library and the command line.

use crate::sandbox::Sandbox;
use crate::{devices, kernel};
use serde_json::json;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use wavejit::{Arg, Checks, ErrorKind, FaultKind, Finding, Grid, Kernel};

const REVERSE: &str = "i = global_id x; other = sub 63, i; v = load x[other]; store x[i], v";
const READ: &str = "i = global_id x; v = load x[i]";

fn counts(findings: wavejit::Result<Vec<Finding>>) -> Vec<(FaultKind, u64)> {
    findings
        .unwrap()
        .iter()
        .map(|finding| (finding.kind(), finding.count()))
        .collect()
}

#[test]
fn writes_are_remembered_from_the_host_and_from_earlier_launches() {
    for device in devices(2) {
        let (read, write) = (
            kernel(&device, "x: *u16", READ),
            kernel(&device, "x: *u16", "i = global_id x; store x[i], 0"),
        );
        let x = device.empty::<u16>(5000).unwrap();
        let unwritten = || {
            counts(
                read.configure(Grid::items(5000), (&x,))
                    .check(&Checks::new()),
            )
        };
        assert_eq!(unwritten(), [(FaultKind::UninitializedRead, 5000)]);
        x.write_at(4001, &[0; 99]).unwrap();
        assert_eq!(unwritten(), [(FaultKind::UninitializedRead, 4901)]);
        assert_eq!(
            counts(
                write
                    .configure(Grid::items(3001), (&x,))
                    .check(&Checks::new())
            ),
            []
        );
        assert_eq!(unwritten(), [(FaultKind::UninitializedRead, 1900)]);
        write.launch(Grid::items(5000), (&x,)).unwrap();
        assert_eq!(unwritten(), []);
        let later = device.empty::<u16>(1).unwrap();
        assert_eq!(
            counts(
                read.configure(Grid::items(1), (&later,))
                    .check(&Checks::new())
            )
            .len(),
            1
        );
    }
}

#[test]
fn threads_change_neither_the_findings_nor_the_results() {
    // The first and the last work-item race. Whatever tried the launch first must leave no count behind.
    let body = "i = global_id x; bin = and i, 63; atomic_add counts[bin], 1; at = rem i, last; store x[at], i";
    const ITEMS: u32 = 1 << 18;
    let outcomes = [1, 2, 5].map(|threads| {
        let device = devices(threads).next().unwrap();
        let kernel = kernel(&device, "x: *u32, counts: *u32, last: u32", body);
        let x = device.empty::<u32>(ITEMS as usize).unwrap();
        let bins = device.zeros::<u32>(64).unwrap();
        let check = |last: u32| {
            let mut launch = kernel.configure(Grid::items(ITEMS), (&x, &bins, last));
            launch.check(&Checks::new()).unwrap()
        };

        // The first launch teaches the device that sharing this kernel pays.
        assert_eq!(check(ITEMS), []);
        let findings = check(ITEMS - 1);
        assert_eq!(bins.read().unwrap(), [2 * ITEMS / 64; 64]);
        (findings, x.read().unwrap()[0])
    });

    let (findings, first) = &outcomes[0];
    assert_eq!((findings.len(), *first), (1, ITEMS - 1));
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
}

#[test]
fn a_launch_is_not_judged_by_what_held_for_the_last() {
    let copy = "i = global_id x; other = sub 63, i; v = load from[other]; store to[i], v";
    let flags = "i = global_id x; store from[i], 1; other = sub 63, i; store to[other], 2";
    for device in devices(2) {
        let [a, b] = [0, 1].map(|_| device.upload(&Vec::from_iter(0..64u32)).unwrap());
        let fresh = device.empty::<u32>(64).unwrap();
        let [copy, flags] = [copy, flags].map(|body| kernel(&device, "from: *u32, to: *u32", body));
        let kinds = |kernel: &Kernel, from, to| {
            let mut launch = kernel.configure(Grid::items(64), (from, to));
            Vec::from_iter(
                launch
                    .check(&Checks::new())
                    .unwrap()
                    .iter()
                    .map(Finding::kind),
            )
        };

        assert_eq!(kinds(&copy, &a, &b), []);
        assert_eq!(kinds(&copy, &a, &a), [FaultKind::DataRace]);
        assert_eq!(kinds(&copy, &fresh, &b), [FaultKind::UninitializedRead]);
        assert_eq!(kinds(&flags, &a, &b), []);
        assert_eq!(kinds(&flags, &a, &a), [FaultKind::DataRace]);
    }
}

#[test]
fn a_number_that_looks_like_half_an_address_hides_no_race() {
    let body = "p = load table[0]; i = local_id x; other = xor i, 32; j = add other, shift
        v = load [p + j * 4]:u32; k = add i, shift; store [p + k * 4]:u32, v";
    for device in devices(2) {
        let data = device.upload(&Vec::from_iter(0..4096u32)).unwrap();
        let table = device.upload(&[data.address()]).unwrap();
        let shift = (table.address() >> 32) as u32;
        assert!(shift < 4000);

        let kernel = kernel(&device, "table: *u64, low: u32, shift: u32", body);
        let mut launch = kernel.configure(Grid::items(64), (&table, 0u32, shift));
        let findings = counts(launch.check(&Checks::new()));
        assert_eq!(findings[0].0, FaultKind::DataRace);
    }
}

#[test]
fn what_ends_a_launch_is_a_finding_and_cannot_be_suppressed() {
    let checks = Checks::new().suppress("barrier_divergence").unwrap();
    for device in devices(2) {
        let stale = device.zeros::<u32>(4).unwrap().address();
        let read = kernel(&device, "x: *u32", READ);
        assert_eq!(
            counts(
                read.configure(Grid::items(4), (Arg::address(stale),))
                    .check(&checks)
            ),
            [(FaultKind::UseAfterFree, 1)]
        );
        let diverge = kernel(&device, "", "i = local_id x; c = eq i, 0; if c { barrier }");
        assert_eq!(
            counts(diverge.configure(Grid::items(4), ()).check(&checks)),
            [(FaultKind::BarrierDivergence, 1)]
        );
        let spin = kernel(&device, "", "loop { barrier }");
        let spin = || spin.configure(Grid::items(64), ());
        assert_eq!(
            counts(spin().timeout(Duration::from_millis(5)).check(&checks)),
            [(FaultKind::Timeout, 1)]
        );
        assert_eq!(
            spin()
                .cancel_on(&AtomicBool::new(true))
                .check(&checks)
                .unwrap_err()
                .kind(),
            ErrorKind::Cancelled
        );
    }
}

#[test]
fn shadow_memory_follows_what_is_touched_up_to_the_limit() {
    for device in devices(1) {
        let (write, x) = (
            kernel(&device, "x: *u32", "i = global_id x; store x[i], i"),
            device.zeros::<u32>(1 << 28).unwrap(),
        );
        let check = |limit| {
            write
                .configure(Grid::items(1 << 16), (&x,))
                .check(&Checks::new().shadow_limit(limit))
        };
        assert_eq!(counts(check(530_000)), []);
        for limit in [0, 250_000] {
            assert_eq!(check(limit).unwrap_err().kind(), ErrorKind::Memory);
        }
        // Many reads of little memory fit too, and the first is still there to race with the one write.
        let body = "i = global_id x; at = and i, 63; v = load x[at]; last = eq i, 199999; if last { store x[5], i }";
        let late = kernel(&device, "x: *u32", body);
        let findings = late
            .configure(Grid::items(200_000), (&x,))
            .check(&Checks::new().shadow_limit(60_000))
            .unwrap();
        assert_eq!(findings[0].earlier().unwrap().work_item(), Some([5, 0, 0]));
    }
}

#[test]
fn a_seed_reorders_workgroups_and_waves_alike_on_both_engines() {
    let body =
        "i = global_id x; barrier; turn = atomic_add x[0], 1; turn = add turn, 1; store x[turn], i";
    let orders: Vec<Vec<_>> = devices(2)
        .map(|device| {
            let kernel = kernel(&device, "x: *u32", body);
            let order = |seed: Option<u64>, items: u32| {
                let x = device.zeros::<u32>(items as usize + 1).unwrap();
                let launch = kernel.configure(Grid::new(items, 32), (&x,)).wave_size(4);
                seed.into_iter()
                    .fold(launch, |launch, seed| launch.schedule_seed(seed))
                    .run()
                    .unwrap();
                x.read().unwrap().split_off(1)
            };
            assert!(
                !order(Some(1), 32).is_sorted(),
                "the waves of one workgroup"
            );
            assert!(order(None, 32).is_sorted(), "the same code with no seed");
            [1, 1, 2].map(|seed| order(Some(seed), 310)).into()
        })
        .collect();
    assert_eq!(orders[0], orders[1]);
    let [first, again, other] = &orders[0][..] else {
        unreachable!()
    };
    assert!(first == again && first != other && !first.iter().map(|item| item / 32).is_sorted());
    assert!((0..310).all(|item| first.contains(&item)));
}

#[test]
fn check_shows_both_accesses() {
    let sandbox = Sandbox::new();
    let line = "k.sfir --grid 64 --arg empty:u32:64";
    let done = sandbox
        .kernel("x: *u32", REVERSE)
        .run(&format!("check {line}"));
    assert_eq!(done.status, 1);
    let findings =
        serde_json::to_string_pretty(&sandbox.json(&format!("check {line}"), 1)).unwrap();
    insta::assert_snapshot!(done.stderr + &done.stdout + &findings);
    assert_eq!(
        sandbox.json(&format!("bench {line} --check"), 1)["findings"][1]["kind"],
        "data_race"
    );
    assert_eq!(
        sandbox.json(&format!("bench {line} --suppress data_race"), 2)["error"]["kind"],
        "usage"
    );
    let clean =
        "saxpy.sfir --grid 8 --arg iota:f32:8 --arg same:0 --arg empty:f32:8 --arg 2 --arg 8";
    assert_eq!(
        sandbox.json(&format!("check {clean}"), 0)["findings"],
        json!([])
    );
    assert!(
        sandbox.json(&format!("bench {clean} --check --runs 2"), 0)["min_s"]
            .as_f64()
            .unwrap()
            > 0.
    );
}

#[test]
fn findings_are_suppressed_by_kind_and_place() {
    let sandbox = Sandbox::new();
    sandbox.kernel("x: *u32", REVERSE);
    let check = |rule: &str, status| {
        sandbox.json(
            &format!("check ./k.sfir --grid 64 --arg zeros:u32:64 --suppress {rule}"),
            status,
        )
    };
    for rule in [
        "data_race",
        "data_race@5",
        "data_race@6",
        "data_race@k.sfir:6",
    ] {
        check(rule, 0);
    }
    for rule in [
        "uninitialized_read",
        "data_race@4",
        "data_race@other.sfir:6",
        "data_race@sfir:6",
        "data_race@0x6",
    ] {
        check(rule, 1);
    }
    for rule in [
        "race",
        "out_of_bounds",
        "data_race@",
        "data_race@k.sfir",
        "data_race@0xg",
    ] {
        assert_eq!(
            check(rule, 2)["error"]["message"],
            format!("cannot suppress `{rule}`")
        );
    }
}

#[test]
fn a_trace_follows_one_work_item_up_to_a_fault() {
    let sandbox = Sandbox::new();
    let body = "i = global_id x; j = global_id y; odd = eq i, 7; if odd { j = add j, 1 }; barrier; v = load x[j]; store x[j], v";
    let line = "run k.sfir --grid 9,5 --workgroup 4,2 --offset 0,1 --trace";
    for engine in ["jit", "interp"] {
        let run = |rest: &str, status| {
            sandbox
                .kernel("x: *f32", body)
                .json(&format!("{line} {rest} --engine {engine}"), status)
        };
        let steps = |report: &serde_json::Value| -> Vec<_> {
            let steps = report["trace"].as_array().unwrap()[1..].iter();
            steps
                .map(|step| format!("{} {}", step["operation"].as_str().unwrap(), step["value"]))
                .collect()
        };
        let whole = [
            "global_id 7",
            "global_id 5",
            "eq true",
            "add 6",
            "barrier null",
            "load 6.0",
            "store 6.0",
        ];
        assert_eq!(steps(&run("7,5 --arg iota:f32:7", 0)), whole);
        let faulted = run("7,5 --arg iota:f32:6", 1);
        assert_eq!(steps(&faulted), whole[..5]);
        assert_eq!(faulted["fault"]["kind"], "out_of_bounds");
        assert_eq!(
            steps(&run("8,2 --arg iota:f32:7", 0))[..4],
            ["global_id 8", "global_id 2", "eq false", "barrier null"]
        );
        assert_eq!(run("7,0 --arg iota:f32:7", 2)["error"]["kind"], "usage");
    }
}
