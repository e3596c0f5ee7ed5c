//! Streams, events and callbacks, and the threads and processes that use them.

use crate::program::*;
use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread::{self, ThreadId};
use wavejit_hip::device::hipDeviceSynchronize;
use wavejit_hip::event::*;
use wavejit_hip::fill::hipMemset;
use wavejit_hip::status::Status;
use wavejit_hip::stream::*;
use wavejit_hip::stream_work::*;

/// A kernel that holds up a stream until the host lets it go.
struct Gate(u64);

impl Gate {
    fn in_stream(stream: Handle) -> Self {
        let flag = pinned(4);
        ok(launch(kernel(c"await_flag"), [1, 1], stream, &[flag]));
        Self(flag)
    }

    fn open(self) {
        shared_int(self.0).store(1, SeqCst);
    }
}

fn blocking() -> Handle {
    got(|stream| hipStreamCreate(stream))
}

fn non_blocking() -> Handle {
    got(|stream| hipStreamCreateWithFlags(stream, NON_BLOCKING))
}

fn event_in(stream: Handle) -> Handle {
    let event = got(|event| hipEventCreate(event));
    ok(hipEventRecord(event, stream));
    event
}

#[test]
fn a_kernel_spins_until_the_host_sets_a_flag() {
    let _device = fresh_device();
    let stream = blocking();
    let start = event_in(stream);
    let gate = Gate::in_stream(stream);
    let stop = event_in(stream);

    assert_eq!(hipStreamQuery(stream), Status::NotReady);
    assert_eq!(hipEventQuery(stop), Status::NotReady);
    assert_eq!(
        status_of(|time| hipEventElapsedTime(time, start, stop)),
        Status::NotReady
    );

    gate.open();
    ok(hipEventSynchronize(stop));
    ok(hipStreamQuery(stream));
    let forwards = got(|time| hipEventElapsedTime(time, start, stop));
    assert!(forwards > 0.);
    assert_eq!(
        got(|time| hipEventElapsedTime(time, stop, start)),
        -forwards
    );
}

#[test]
fn work_runs_although_nobody_waits_for_it() {
    let _device = fresh_device();
    let (append, x) = (kernel(c"append_digit"), pinned(4));
    for (digit, expected) in [(1, 1), (2, 12)] {
        ok(launch(append, [1, 1], DEFAULT, &[x, digit]));
        while shared_int(x).load(SeqCst) != expected {
            thread::yield_now();
        }
        // Long enough for the watcher to fall asleep.
        thread::sleep(std::time::Duration::from_millis(100));
    }
}

#[test]
fn the_default_stream_is_ordered_with_blocking_streams_only() {
    let _device = fresh_device();
    let (append, x) = (kernel(c"append_digit"), pinned(4));
    let (first, last, free) = (blocking(), blocking(), non_blocking());

    let gate = Gate::in_stream(first);
    assert_eq!(hipStreamQuery(DEFAULT), Status::NotReady);
    ok(launch(append, [1, 1], first, &[x, 2]));
    ok(launch(append, [1, 1], DEFAULT, &[x, 3]));
    ok(launch(append, [1, 1], last, &[x, 4]));
    ok(launch(append, [1, 1], PER_THREAD, &[pinned(4), 0]));
    ok(launch(append, [1, 1], free, &[x, 1]));

    ok(hipStreamSynchronize(free));
    assert_eq!(hipStreamQuery(PER_THREAD), Status::NotReady);
    gate.open();
    ok(hipStreamSynchronize(last));
    assert_eq!(shared_int(x).load(SeqCst), 1234);
}

#[test]
fn each_thread_has_a_stream_of_its_own() {
    let _device = fresh_device();
    let gate = Gate::in_stream(PER_THREAD);
    // SAFETY: the function takes no pointer.
    let query = || unsafe { hipStreamQuery_spt(DEFAULT) };
    assert_eq!(query(), Status::NotReady);
    ok(thread::spawn(query).join().unwrap());
    gate.open();
}

#[test]
fn a_stream_waits_for_the_recording_that_it_was_given() {
    let _device = fresh_device();
    let (append, x) = (kernel(c"append_digit"), pinned(4));
    let (early, late) = (non_blocking(), non_blocking());

    let gate = Gate::in_stream(early);
    ok(launch(append, [1, 1], early, &[x, 1]));
    let event = event_in(early);
    ok(hipStreamWaitEvent(late, event, 0));
    ok(launch(append, [1, 1], late, &[x, 2]));

    // Neither recording it again nor destroying anything undoes the wait.
    ok(hipEventRecord(event, non_blocking()));
    ok(hipEventDestroy(event));
    ok(hipStreamDestroy(early));
    assert_eq!(hipStreamQuery(late), Status::NotReady);

    gate.open();
    ok(hipStreamSynchronize(late));
    assert_eq!(shared_int(x).load(SeqCst), 12);
}

#[test]
fn one_stream_can_release_another_that_is_being_waited_for() {
    let _device = fresh_device();
    let (x, append) = (pinned(4), kernel(c"append_digit"));
    let (spinning, held, writer) = (non_blocking(), non_blocking(), non_blocking());

    let Gate(flag) = Gate::in_stream(spinning);
    ok(hipStreamWaitValue32(held, x, 7, 1, u32::MAX));
    ok(hipStreamWriteValue32(held, flag, 1, 0));
    ok(launch(append, [1, 1], writer, &[x, 7]));
    ok(hipStreamSynchronize(spinning));
}

#[test]
fn a_memset_of_device_memory_does_not_wait_for_a_kernel() {
    let _device = fresh_device();
    let x = malloc(4);
    let gate = Gate::in_stream(DEFAULT);
    ok(hipMemset(x, 1, 4));
    gate.open();
    assert_eq!(download(x), [0x0101_0101]);
}

#[test]
fn a_callback_has_its_place_in_the_stream_and_another_thread() {
    struct Witness {
        x: u64,
        seen: mpsc::Sender<(i32, ThreadId)>,
    }
    unsafe extern "C" fn look(data: *mut c_void) {
        // SAFETY: the witness outlives the stream's work.
        let witness = unsafe { &*data.cast::<Witness>() };
        let value = shared_int(witness.x).load(SeqCst);
        witness.seen.send((value, thread::current().id())).unwrap();
    }

    let _device = fresh_device();
    let (append, x) = (kernel(c"append_digit"), pinned(4));
    let (seen, report) = mpsc::channel();
    let mut witness = Witness { x, seen };

    ok(launch(append, [1, 1], DEFAULT, &[x, 1]));
    // SAFETY: `look` takes a witness.
    ok(unsafe { hipLaunchHostFunc(DEFAULT, Some(look), (&raw mut witness).cast()) });
    ok(launch(append, [1, 1], DEFAULT, &[x, 2]));
    ok(hipDeviceSynchronize());

    let (value, caller) = report.try_recv().unwrap();
    assert_eq!(value, 1);
    assert_ne!(caller, thread::current().id());
}

#[test]
fn many_threads_share_the_device() {
    let _device = fresh_device();
    let append = kernel(c"append_digit");
    thread::scope(|scope| {
        for digit in 1..=8 {
            scope.spawn(move || {
                let stream = [DEFAULT, PER_THREAD, blocking()][digit as usize % 3];
                for _ in 0..100 {
                    let x = upload(&[0]);
                    for _ in 0..3 {
                        ok(launch(append, [1, 1], stream, &[x, digit]));
                    }
                    assert_eq!(download(x), [111 * digit as i32]);
                    ok(wavejit_hip::allocate::hipFree(x));
                }
            });
        }
    });
}

#[test]
fn bad_streams_and_events_get_their_codes() {
    let _device = fresh_device();
    let (stream, event) = (blocking(), event_in(DEFAULT));
    let untimed = got(|event| hipEventCreateWithFlags(event, DISABLE_TIMING));
    let unrecorded = got(|event| hipEventCreate(event));
    ok(hipEventRecord(untimed, stream));
    ok(hipEventQuery(unrecorded));
    for other in [untimed, unrecorded, stream, 0] {
        assert_eq!(
            status_of(|time| hipEventElapsedTime(time, event, other)),
            Status::InvalidHandle
        );
    }

    ok(hipStreamDestroy(stream));
    assert_eq!(hipStreamSynchronize(stream), Status::ContextIsDestroyed);
    assert_eq!(hipStreamDestroy(DEFAULT), Status::InvalidHandle);
    assert_eq!(
        status_of(|stream| hipStreamCreateWithFlags(stream, 2)),
        Status::InvalidValue
    );
    assert_eq!(
        status_of(|event| hipEventCreateWithFlags(event, 0x100)),
        Status::InvalidValue
    );
}

#[test]
fn a_forked_child_leaves_the_pending_work_to_its_parent() {
    in_process(&[], || {
        let (append, x) = (kernel(c"append_digit"), upload(&[0]));
        ok(launch(append, [1, 1], DEFAULT, &[x, 1]));
        ok(hipDeviceSynchronize());
        let flag = pinned(4);
        ok(hipStreamWaitValue32(DEFAULT, flag, 1, 1, u32::MAX));

        // SAFETY: the child only calls the runtime and exits, and the parent waits for it.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                ok(launch(append, [1, 1], DEFAULT, &[x, 2]));
                libc::exit(download::<1>(x)[0]);
            }
            let mut status = 0;
            libc::waitpid(child, &mut status, 0);
            assert_eq!(libc::WEXITSTATUS(status), 12);
        }
        Gate(flag).open();
        assert_eq!(download(x), [1]);
    });
}

#[test]
fn pending_work_is_finished_at_exit() {
    let Some(reported) = in_process(&[], || {
        let greet = function(module("buffered.bundle"), c"_Z5greetPKc");
        ok(launch(
            greet,
            [1, 1],
            blocking(),
            &[upload(&[i32::from_le_bytes(*b"end\0")])],
        ));
    }) else {
        return;
    };
    assert!(
        reported.stdout.contains("hello, end!"),
        "{}",
        reported.stdout
    );
}
