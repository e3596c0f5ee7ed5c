//! Lockstep, barriers and partial waves on both engines, against results worked out from the execution contract.

use std::sync::Arc;
use wavejit_difftest::{Arg, Case, Ending, Engine};
use wavejit_ir::*;
use wavejit_jit::Options;

/// Runs `body` with waves of 4 in one workgroup of `items`, over 8 zeroed words. Gives those, or the fault.
fn run(body: &str, items: u32, whole_waves: bool) -> Result<Vec<u32>, (Ending, Arc<Kernel>)> {
    let text = format!(
        "sfir 2\nkernel test(out: *u32) {{\ni = local_id x\nw = wave_id\n{}\n}}\n",
        body.replace("; ", "\n")
    );
    let kernel = wavejit_frontends::text::parse(Source::new("test", text).into())
        .unwrap()
        .remove(0);
    let (grid, kernel) = (
        [items, 1, 1],
        Arc::new(Kernel {
            whole_waves,
            ..kernel
        }),
    );
    let case = Case {
        kernel: kernel.clone(),
        geometry: Geometry {
            grid,
            workgroup: grid,
            offset: [0; 3],
            dimensions: 1,
            wave_size: 4,
        },
        group_bytes: 0,
        args: vec![Arg::Buffer(vec![0; 32])],
        options: Options {
            verify: true,
            ..Options::default()
        },
    };
    let [interpreter, jit] = Engine::ALL.map(|engine| case.run(engine));
    assert_eq!(
        wavejit_difftest::Difference::between(&interpreter, &jit),
        None
    );
    match interpreter.ending {
        Ending::Finished => Ok(jit.buffers[0]
            .as_chunks()
            .0
            .iter()
            .map(|&word| u32::from_le_bytes(word))
            .collect()),
        ending => Err((ending, kernel)),
    }
}

fn words(body: &str) -> Vec<u32> {
    run(body, 8, false).map_err(|(ending, _)| ending).unwrap()
}

/// The fault's cause, its line counted within `body`, its wave and its lane.
fn fault(body: &str) -> (FaultCause, usize, u32, u32) {
    let Err((Ending::Fault(fault), kernel)) = run(body, 8, false) else {
        panic!("no fault in {body}")
    };
    let start = kernel.place(fault.loc).span.clone().unwrap().start as usize;
    (
        fault.cause,
        kernel.source.text[..start].matches('\n').count() - 3,
        fault.wave,
        fault.lane,
    )
}

#[test]
fn a_wave_is_in_lockstep_and_waves_are_in_order() {
    let exchange = |between| {
        format!(
            "n = add i, 1; store out[i], n; {between}j = xor i, 5; x = load out[j]; barrier; store out[i], x"
        )
    };
    assert_eq!(words(&exchange("")), [0, 0, 0, 0, 2, 1, 4, 3]);
    assert_eq!(words(&exchange("barrier; ")), [6, 5, 8, 7, 2, 1, 4, 3]);
    assert_eq!(words("store out[w], i"), [3, 7, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn the_first_arm_runs_before_the_second() {
    let ticket = "t = atomic_add out[0], 1; store out[j], t";
    let body = format!(
        "j = add i, 1; b = and i, 1; odd = eq b, 1; if odd {{; {ticket}; }} else {{; {ticket}; }}"
    );
    assert_eq!(
        run(&body, 6, false).ok(),
        Some(vec![6, 2, 0, 3, 1, 5, 4, 0])
    );
}

#[test]
fn lanes_that_leave_a_loop_wait_for_the_rest() {
    let body = "k: u32 = 0; loop {; done = ge k, i; if done {; break; }; k = add k, 1; }; s = reduce_add k; store out[i], s";
    assert_eq!(words(body), [6, 6, 6, 6, 22, 22, 22, 22]);
}

#[test]
fn returned_lanes_and_waves_hold_up_no_barrier() {
    assert_eq!(
        words("gone = lt i, 5; if gone {; return; }; barrier; store out[i], i"),
        [0, 0, 0, 0, 0, 5, 6, 7]
    );
}

#[test]
fn barriers_diverge() {
    assert_eq!(
        fault("c = lt i, 6; if c {; barrier; }"),
        (FaultCause::MaskedAtBarrier, 3, 1, 2)
    );
    let (cause, line, wave, lane) = fault("c = eq w, 0; if c {; barrier; } else {; barrier; }");
    assert!(matches!(cause, FaultCause::DifferentBarrier { .. }));
    assert_eq!((line, wave, lane), (5, 1, 0));
}

#[test]
fn the_first_lane_past_the_end_faults() {
    let address = (address::FIRST_WINDOW << address::WINDOW_BITS) as u64 + 32;
    let cause = FaultCause::OutOfBounds {
        kind: AccessKind::Write,
        space: Space::Global,
        address,
        size: 4,
    };
    assert_eq!(fault("j = add i, 2; store out[j], i"), (cause, 2, 1, 2));
}

#[test]
fn lanes_without_a_work_item_run_only_in_whole_waves() {
    let body = "l = lane_id; base = mul w, 4; j = add base, l; n = add i, 1; store out[j], n";
    assert_eq!(run(body, 6, false).ok(), Some(vec![1, 2, 3, 4, 5, 6, 0, 0]));
    assert_eq!(run(body, 6, true).ok(), Some(vec![1, 2, 3, 4, 5, 6, 1, 1]));
}

#[test]
fn an_endless_loop_with_a_barrier_can_be_stopped() {
    assert_eq!(
        run("loop {; barrier; }", 8, false).unwrap_err().0,
        Ending::Endless
    );
}

#[test]
fn the_last_workgroups_of_a_grid_past_2_to_the_32_know_their_ids() {
    let text = "sfir 2\nkernel test(out: *u32) {\nx = global_id x\ny = global_id y\nl = local_id x\n\
                sum = add x, y\nold = atomic_add out[l], sum\n}\n";
    let kernel = wavejit_frontends::text::parse(Source::new("test", text).into());
    let (grid, workgroup) = ([u32::MAX, 1000, 1], [4, 1, 1]);
    let case = Case {
        kernel: Arc::new(kernel.unwrap().remove(0)),
        geometry: Geometry {
            grid,
            workgroup,
            offset: [0; 3],
            dimensions: 2,
            wave_size: 4,
        },
        group_bytes: 0,
        args: vec![Arg::Buffer(vec![0; 16])],
        options: Options::default(),
    };
    let last = (1000 << 30) - 2..1000 << 30;
    let interpreter = case.with_dispatch(|dispatch| {
        wavejit_interp::Runner::new(&case.kernel, dispatch).run(last.clone(), &mut |_| true)
    });
    let jit = case.with_dispatch(|dispatch| {
        let code = wavejit_jit::Program::new(case.kernel.clone(), Options::default())
            .specialise(&dispatch)
            .unwrap();
        wavejit_jit::Runner::new(&code, dispatch).run(last.clone(), &mut |_| true)
    });
    // The ids in x are -8 to -2, as wrapped numbers, and y is 999.
    let expected = [991 + 995, 992 + 996, 993 + 997, 994]
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .collect();
    assert_eq!(interpreter, (Ok(()), vec![expected]));
    assert_eq!(jit, interpreter);
}
