//! What the program and the user are told when a kernel goes wrong.

use crate::program::*;
use serde_json::json;
use wavejit_hip::allocate::{hipFree, hipMalloc};
use wavejit_hip::call::hipGetLastError;
use wavejit_hip::device::{hipDeviceReset, hipDeviceSynchronize};
use wavejit_hip::fill::hipMemset;
use wavejit_hip::status::Status;
use wavejit_hip::stream::{DEFAULT, NON_BLOCKING, hipStreamCreateWithFlags};

const CHECK: [(&str, &str); 1] = [("WAVEJIT_CHECK", "1")];

#[test]
fn an_overrun_is_reported_and_halts_the_device_until_it_is_reset() {
    let Some(reported) = in_process(&[], || {
        let append = kernel(c"append_digit");
        let elsewhere = got(|stream| hipStreamCreateWithFlags(stream, NON_BLOCKING));
        ok(launch(
            kernel(c"await_flag"),
            [1, 1],
            elsewhere,
            &[pinned(4)],
        ));
        ok(launch(append, [2, 64], DEFAULT, &[malloc(400), 1]));

        assert_eq!(hipDeviceSynchronize(), Status::IllegalAddress);
        assert_eq!(
            status_of(|pointer| hipMalloc(pointer, 4)),
            Status::IllegalAddress
        );
        assert_eq!(
            [hipGetLastError(), hipGetLastError()],
            [Status::IllegalAddress; 2]
        );

        ok(hipDeviceReset());
        let x = upload(&[4]);
        ok(launch(append, [1, 1], DEFAULT, &[x, 2]));
        assert_eq!(download(x), [42]);
    }) else {
        return;
    };

    let [finding] = &reported.findings[..] else {
        panic!("{:?}", reported.findings)
    };
    assert_eq!(finding["kind"], "out_of_bounds");
    assert_eq!(finding["work_item"], json!([100, 0, 0]));
    assert_eq!(finding["allocation"]["size"], 400);
    assert_eq!(finding["allocation"]["made_by"]["function"], "hipMalloc");
    for part in [
        "`append_digit`",
        "runtime.cl:8",
        "work-item (100, 0, 0)",
        "400 bytes of device memory",
        "from hipMalloc",
    ] {
        assert!(reported.stderr.contains(part), "{}", reported.stderr);
    }
}

#[test]
fn a_use_after_free_tells_of_the_free_even_after_later_allocations() {
    let Some(reported) = in_process(&[], || {
        // Enough for the slot of the freed buffer to be used again.
        let stale = malloc(24);
        ok(hipFree(stale));
        for _ in 0..3000 {
            ok(hipFree(malloc(8)));
        }
        ok(launch(
            kernel(c"append_digit"),
            [1, 1],
            DEFAULT,
            &[stale + 8, 1],
        ));
        assert_eq!(hipDeviceSynchronize(), Status::IllegalAddress);
    }) else {
        return;
    };

    let finding = &reported.findings[0];
    assert_eq!(finding["kind"], "use_after_free");
    assert_eq!(finding["allocation"]["size"], 24);
    assert_eq!(finding["allocation"]["freed_by"]["function"], "hipFree");
    assert!(reported.stderr.contains("freed by hipFree"));
}

#[test]
fn a_launch_that_never_ends_times_out() {
    let body = || {
        ok(launch(kernel(c"await_flag"), [1, 1], DEFAULT, &[pinned(4)]));
        assert_eq!(hipDeviceSynchronize(), Status::LaunchTimeOut);
    };
    if let Some(reported) = in_process(&[("WAVEJIT_TIMEOUT", "0.05")], body) {
        assert_eq!(reported.findings[0]["kind"], "timeout");
    }
}

/// Writes all but `missing` of four elements in different ways, copies them, and has a kernel decide on the copy.
fn decide_on_a_copy(missing: Option<usize>) {
    let (x, copy, count) = (malloc(16), upload(&[0; 4]), upload(&[0]));
    let writers: [&dyn Fn(u64) -> Status; 4] = [
        &|at| hipMemset(at, 1, 4),
        &|at| memcpy(at, [1i32].as_ptr() as u64, 4),
        &|at| memcpy(at, count, 4),
        &|at| launch(kernel(c"last_writer"), [1, 1], DEFAULT, &[at]),
    ];
    for (n, write) in writers
        .iter()
        .enumerate()
        .filter(|&(n, _)| Some(n) != missing)
    {
        ok(write(x + 4 * n as u64));
    }

    ok(memcpy(copy, x, 16));
    ok(launch(
        kernel(c"count_positive"),
        [1, 4],
        DEFAULT,
        &[count, copy],
    ));
    ok(hipDeviceSynchronize());
}

#[test]
fn a_check_knows_what_launches_copies_and_fills_have_written() {
    if let Some(reported) = in_process(&CHECK, || decide_on_a_copy(None)) {
        assert_eq!(reported.findings, [] as [serde_json::Value; 0]);
    }
}

#[test]
fn a_copy_of_unwritten_bytes_is_unwritten() {
    if let Some(reported) = in_process(&CHECK, || decide_on_a_copy(Some(2))) {
        let [finding] = &reported.findings[..] else {
            panic!("{:?}", reported.findings)
        };
        assert_eq!(finding["kind"], "uninitialized_read");
        assert_eq!(finding["work_item"], json!([2, 0, 0]));
    }
}

#[test]
fn a_race_is_reported_once_and_is_no_error() {
    let body = || {
        let (racy, x) = (kernel(c"last_writer"), malloc(4));
        for _ in 0..3 {
            ok(launch(racy, [2, 1], DEFAULT, &[x]));
        }
        ok(hipDeviceSynchronize());
    };
    if let Some(reported) = in_process(&CHECK, body) {
        let kinds: Vec<_> = reported
            .findings
            .iter()
            .map(|finding| &finding["kind"])
            .collect();
        assert_eq!(kinds, ["data_race"]);
    }
}
