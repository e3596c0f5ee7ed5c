//! Races between operations: each means of ordering them, and its absence.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a call of HIP's, with the test's own live memory"
)]

use crate::program::*;
use serde_json::json;
use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use wavejit_hip::allocate::hipFree;
use wavejit_hip::call::Address;
use wavejit_hip::copy::{Direction, hipMemcpyAsync};
use wavejit_hip::device::hipDeviceSynchronize;
use wavejit_hip::event::*;
use wavejit_hip::fill::{hipMemset, hipMemsetAsync};
use wavejit_hip::graph::{capture_calls::*, executable::*, plain_nodes::*, structure::*};
use wavejit_hip::pitched_calls::hipMemset2DAsync;
use wavejit_hip::pool::hipFreeAsync;
use wavejit_hip::status::Status;
use wavejit_hip::stream::*;
use wavejit_hip::stream_work::*;

const CHECK: [(&str, &str); 1] = [("WAVEJIT_CHECK", "1")];

/// A buffer of zeros, two non-blocking streams and two blocking ones.
struct Rig {
    x: Address,
    free: [Handle; 2],
    blocking: [Handle; 2],
    append: Handle,
    count: Handle,
    await_flag: Handle,
}

impl Rig {
    /// A kernel reads and writes the first element.
    fn append(&self, stream: Handle) {
        ok(launch(self.append, [1, 1], stream, &[self.x, 1]));
    }

    /// A kernel adds to the first element atomically.
    fn count(&self, stream: Handle, positive: Address) {
        ok(launch(self.count, [1, 1], stream, &[self.x, positive]));
    }

    fn await_flag(&self, stream: Handle, flag: Address) {
        ok(launch(self.await_flag, [1, 1], stream, &[flag]));
    }

    fn fill(&self, stream: Handle, offset: u64, value: i32) {
        ok(hipMemsetAsync(self.x + offset, value, 4, stream));
    }

    /// Appends in one non-blocking stream, and after `between` in the other.
    fn append_around(&self, between: impl FnOnce(Handle, Handle)) {
        let [first, second] = self.free;
        self.append(first);
        between(first, second);
        self.append(second);
    }

    /// Captures two fills in two streams, the second of which waits for the other before or after its fill.
    fn capture_fills(&self, forks_late: bool) -> Handle {
        let [first, second] = self.free;
        ok(hipStreamBeginCapture(first, 0));
        let early = event_in(first);
        self.fill(first, 0, 1);
        let fork = if forks_late { event_in(first) } else { early };
        ok(hipStreamWaitEvent(second, fork, 0));
        self.fill(second, 0, 2);
        ok(hipStreamWaitEvent(first, event_in(second), 0));
        got(|graph| hipStreamEndCapture(first, graph))
    }

    /// A graph of two children that each append, with or without a path from one to the other.
    fn two_children(&self, are_joined: bool) -> Handle {
        let stream = self.free[0];
        ok(hipStreamBeginCapture(stream, 0));
        self.append(stream);
        let child = got(|graph| hipStreamEndCapture(stream, graph));

        let graph = got(|graph| hipGraphCreate(graph, 0));
        let add_child = |after: &[Handle]| {
            got(|node| unsafe {
                hipGraphAddChildGraphNode(node, graph, after.as_ptr(), after.len(), child)
            })
        };
        let first = add_child(&[]);
        let empty = got(|node| unsafe { hipGraphAddEmptyNode(node, graph, &first, 1) });
        add_child(&[empty][..are_joined.into()]);
        graph
    }
}

fn event_in(stream: Handle) -> Handle {
    let event = got(|event| hipEventCreate(event));
    ok(hipEventRecord(event, stream));
    event
}

fn instantiate(graph: Handle) -> Handle {
    got(|executable| hipGraphInstantiateWithFlags(executable, graph, 0))
}

fn until(holds: impl Fn() -> bool) {
    while !holds() {
        thread::yield_now();
    }
}

fn is_set(flag: Address) -> bool {
    shared_int(flag).load(SeqCst) != 0
}

extern "C" fn set_flag(flag: *mut c_void) {
    shared_int(flag as Address).store(1, SeqCst);
}

extern "C" fn wait_for_flag(flag: *mut c_void) {
    until(|| is_set(flag as Address));
}

fn copy(to: Address, from: Address, stream: Handle) {
    ok(unsafe { hipMemcpyAsync(to, from, 4, Direction::Default, stream) });
}

type Case = (&'static str, fn(&Rig));

const ORDERED: &[Case] = &[
    ("one stream", |it| {
        [0, 0]
            .map(|n| it.free[n])
            .into_iter()
            .for_each(|stream| it.append(stream))
    }),
    ("the default stream between", |it| {
        it.append(it.blocking[0]);
        it.fill(DEFAULT, 4, 1);
        it.append(it.blocking[1]);
        it.append(DEFAULT);
        it.append(PER_THREAD);
    }),
    ("a destroyed stream", |it| {
        it.append(it.blocking[0]);
        ok(hipStreamDestroy(it.blocking[0]));
        it.append(DEFAULT);
    }),
    ("waiting for the default stream", |it| {
        it.append(it.blocking[0]);
        ok(hipStreamSynchronize(DEFAULT));
        it.append(it.free[0]);
    }),
    ("an event", |it| {
        it.append_around(|first, second| ok(hipStreamWaitEvent(second, event_in(first), 0)))
    }),
    ("waiting for an event", |it| {
        it.append_around(|first, _| ok(hipEventSynchronize(event_in(first))))
    }),
    ("asking an event", |it| {
        it.append_around(|first, _| {
            let event = event_in(first);
            until(|| hipEventQuery(event) == Status::Success);
        });
    }),
    ("asking a stream", |it| {
        it.append_around(|first, _| until(|| hipStreamQuery(first) == Status::Success))
    }),
    ("another thread's wait", |it| {
        it.append_around(|first, _| {
            ok(thread::spawn(move || hipStreamSynchronize(first))
                .join()
                .unwrap())
        });
    }),
    ("the device", |it| {
        it.append_around(|_, _| ok(hipDeviceSynchronize()))
    }),
    ("a free", |it| {
        it.append_around(|_, _| ok(hipFree(malloc(4))))
    }),
    ("a copy to pageable memory", |it| {
        let mut value = 0;
        it.append_around(|first, _| copy(&raw mut value as Address, it.x, first));
        assert_eq!(value, 1);
    }),
    ("a callback that tells the host", |it| {
        it.append_around(|first, _| {
            let flag = pinned(4);
            ok(unsafe { hipLaunchHostFunc(first, Some(set_flag), flag as *mut c_void) });
            until(|| is_set(flag));
        });
    }),
    ("a callback that waits for the host", |it| {
        let flag = pinned(4);
        it.append_around(|_, second| {
            ok(unsafe { hipLaunchHostFunc(second, Some(wait_for_flag), flag as *mut c_void) })
        });
        ok(hipStreamSynchronize(it.free[0]));
        shared_int(flag).store(1, SeqCst);
    }),
    ("a kernel that waits for the host", |it| {
        let flag = pinned(4);
        it.append_around(|_, second| it.await_flag(second, flag));
        ok(hipStreamSynchronize(it.free[0]));
        shared_int(flag).store(1, SeqCst);
    }),
    ("a kernel that waits for a fill", |it| {
        it.append_around(|first, second| {
            it.await_flag(second, it.x + 4);
            it.fill(first, 4, 1);
        });
    }),
    ("a copy that the host polls", |it| {
        it.append_around(|first, _| {
            let flag = pinned(4);
            copy(flag, it.x, first);
            until(|| is_set(flag));
        });
    }),
    ("a value", |it| {
        it.append_around(|first, second| {
            ok(hipStreamWaitValue32(second, it.x + 4, 1, 0, u32::MAX));
            ok(hipStreamWriteValue32(first, it.x + 4, 1, 0));
        });
    }),
    ("a graph's edge", |it| {
        ok(hipGraphLaunch(
            instantiate(it.capture_fills(true)),
            it.free[0],
        ))
    }),
    ("children, and launches of one graph", |it| {
        let executable = instantiate(it.two_children(true));
        it.append(it.blocking[0]);
        ok(hipGraphLaunch(executable, DEFAULT));
        ok(hipGraphLaunch(executable, it.free[1]));
        it.append(it.free[1]);
    }),
    ("neighbours", |it| {
        it.append(it.free[0]);
        it.fill(it.free[1], 4, 1);
    }),
    ("rows that interleave", |it| {
        ok(hipMemset2DAsync(it.x, 8, 1, 4, 4, it.free[0]));
        ok(hipMemset2DAsync(it.x + 4, 8, 2, 4, 4, it.free[1]));
    }),
    ("the same value", |it| {
        it.free.into_iter().for_each(|stream| it.fill(stream, 0, 7))
    }),
    ("atomics", |it| {
        let positive = upload(&[1]);
        it.free
            .into_iter()
            .for_each(|stream| it.count(stream, positive));
    }),
    ("a free in the stream", |it| {
        it.append(it.free[0]);
        ok(hipFreeAsync(it.x, it.free[0]));
    }),
];

const RACING: &[Case] = &[
    ("two streams", |it| it.append_around(|_, _| {})),
    ("two blocking streams", |it| {
        it.blocking.into_iter().for_each(|stream| it.append(stream))
    }),
    ("the default stream and a non-blocking one", |it| {
        it.append(DEFAULT);
        it.append(it.free[0]);
    }),
    ("two threads' own streams", |it| {
        thread::scope(|scope| scope.spawn(|| it.append(PER_THREAD)).join().unwrap());
        it.append(PER_THREAD);
    }),
    ("an event that is recorded too early", |it| {
        let event = event_in(it.free[0]);
        it.append_around(|_, second| ok(hipStreamWaitEvent(second, event, 0)));
    }),
    ("waiting for the wrong stream", |it| {
        it.append_around(|_, _| ok(hipStreamSynchronize(DEFAULT)))
    }),
    ("a fill that only seems to wait", |it| {
        ok(hipMemset(it.x, 1, 4));
        it.append(it.free[0]);
    }),
    ("a copy to the host", |it| {
        it.append(it.free[0]);
        download::<1>(it.x);
    }),
    ("different values", |it| {
        it.fill(it.free[0], 0, 1);
        it.fill(it.free[1], 2, 2);
    }),
    (
        "a count that is read before both streams have added to it",
        |it| {
            let positive = upload(&[1]);
            it.free
                .into_iter()
                .for_each(|stream| it.count(stream, positive));
            copy(malloc(4), it.x, it.free[1]);
        },
    ),
    ("a graph's branches", |it| {
        ok(hipGraphLaunch(
            instantiate(it.capture_fills(false)),
            it.free[0],
        ))
    }),
    ("children", |it| {
        ok(hipGraphLaunch(instantiate(it.two_children(false)), DEFAULT))
    }),
    ("a free in another stream", |it| {
        // This fill is over when it returns, so the free does come after it.
        ok(hipMemset(it.x, 1, 4));
        ok(hipFreeAsync(it.x, it.free[0]));
    }),
];

/// A case's buffer is told from the others by its size.
const FIRST_SIZE: usize = 32;

/// Runs the cases, and gives the name of the one that each finding is in.
fn findings_of(cases: &[Case]) -> Option<Vec<&'static str>> {
    let reported = in_process(&CHECK, || {
        let module = module("runtime.hsaco");
        for (index, (_, case)) in cases.iter().enumerate() {
            let rig = Rig {
                x: malloc(FIRST_SIZE + index),
                free: [(); 2]
                    .map(|()| got(|stream| hipStreamCreateWithFlags(stream, NON_BLOCKING))),
                blocking: [(); 2].map(|()| got(|stream| hipStreamCreate(stream))),
                append: function(module, c"append_digit"),
                count: function(module, c"count_positive"),
                await_flag: function(module, c"await_flag"),
            };
            ok(hipMemset(rig.x, 0, FIRST_SIZE));
            ok(hipDeviceSynchronize());
            case(&rig);
            ok(hipDeviceSynchronize());
        }
    })?;

    let name = |finding: &serde_json::Value| {
        assert_eq!(finding["kind"], "data_race", "{finding}");
        cases[finding["allocation"]["size"].as_u64().unwrap() as usize - FIRST_SIZE].0
    };
    Some(reported.findings.iter().map(name).collect())
}

#[test]
fn operations_that_are_ordered_or_do_not_conflict_have_no_finding() {
    if let Some(found) = findings_of(ORDERED) {
        assert_eq!(found, [""; 0]);
    }
}

#[test]
fn operations_that_nothing_orders_have_one() {
    if let Some(found) = findings_of(RACING) {
        assert_eq!(found, Vec::from_iter(RACING.iter().map(|case| case.0)));
    }
}

#[test]
fn a_finding_names_both_operations_once() {
    let Some(reported) = in_process(&CHECK, || {
        let stream = got(|stream| hipStreamCreateWithFlags(stream, NON_BLOCKING));
        let (append, x) = (kernel(c"append_digit"), upload(&[0; 2048]));
        for _ in 0..3 {
            ok(hipMemset(x + 5000, 1, 4));
            ok(launch(append, [32, 64], stream, &[x, 1]));
            ok(hipDeviceSynchronize());
        }
    }) else {
        return;
    };

    let [finding] = &reported.findings[..] else {
        panic!("{}", reported.stderr);
    };
    let (later, earlier) = (&finding["operation"], &finding["earlier"]["operation"]);
    assert_eq!(
        [&finding["kernel"], &finding["offset"]],
        [&json!("append_digit"), &json!(5000)]
    );
    assert!(finding["location"]["instruction_offset"].is_u64());
    assert_eq!(
        [&later["kind"], &later["stream"]["kind"]],
        ["kernel", "non_blocking"]
    );
    assert_eq!(
        [&earlier["kind"], &earlier["stream"]["kind"]],
        ["fill", "default"]
    );

    for words in [
        "read by kernel `append_digit`",
        "in non-blocking stream 1",
        "write by a fill",
        "in the default stream",
        "offset 5000 of 8192 bytes of device memory",
        "may return before they are done",
    ] {
        assert!(reported.stderr.contains(words), "{}", reported.stderr);
    }
}
