//! Graphs, built node by node and captured from streams.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a call of HIP's, with the test's own live memory"
)]

use crate::program::*;
use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use wavejit_hip::allocate::{hipFree, hipMalloc};
use wavejit_hip::call::{Address, Out};
use wavejit_hip::copy::{Direction, hipMemcpyAsync};
use wavejit_hip::device::hipDeviceSynchronize;
use wavejit_hip::event::*;
use wavejit_hip::fill::hipMemsetD32Async;
use wavejit_hip::graph::{capture_calls::*, copy_node::*, dot::*, executable::*, kernel_node::*};
use wavejit_hip::graph::{memory_node::*, plain_nodes::*, structure::*, update::*, user_object::*};
use wavejit_hip::launch::Dim3;
use wavejit_hip::pool::{hipFreeAsync, hipMallocAsync};
use wavejit_hip::status::Status;
use wavejit_hip::stream::*;
use wavejit_hip::stream_work::hipLaunchHostFunc;

const GLOBAL: i32 = 0;
const RELAXED: i32 = 2;

fn new_graph() -> Handle {
    got(|graph| hipGraphCreate(graph, 0))
}

fn new_stream() -> Handle {
    got(|stream| hipStreamCreate(stream))
}

fn instantiate(graph: Handle) -> Handle {
    got(|executable| hipGraphInstantiateWithFlags(executable, graph, 0))
}

fn run(executable: Handle) {
    ok(hipGraphLaunch(executable, DEFAULT));
    ok(hipDeviceSynchronize());
}

/// Gives `use_params` a launch that appends `digit` to the number at `x`.
fn appending<T>(x: Address, digit: u64, use_params: impl FnOnce(Option<&KernelParams>) -> T) -> T {
    let values = [x, digit];
    let pointers = pointers_to(&values);
    use_params(Some(&KernelParams {
        block: Dim3([1; 3]),
        extra: null(),
        function: kernel(c"append_digit"),
        grid: Dim3([1; 3]),
        arguments: pointers.as_ptr(),
        shared_bytes: 0,
    }))
}

fn add_digit(graph: Handle, after: &[Handle], x: Address, digit: u64) -> Handle {
    appending(x, digit, |params| {
        got(|node| unsafe {
            hipGraphAddKernelNode(node, graph, after.as_ptr(), after.len(), params)
        })
    })
}

fn captured(stream: Handle, work: impl FnOnce()) -> Handle {
    ok(hipStreamBeginCapture(stream, GLOBAL));
    work();
    got(|graph| hipStreamEndCapture(stream, graph))
}

fn end_status(stream: Handle) -> Status {
    status_of(|graph| hipStreamEndCapture(stream, graph))
}

fn kinds(graph: Handle) -> Vec<i32> {
    let mut nodes = [0; 16];
    let mut count = nodes.len();
    ok(unsafe { hipGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count) });
    nodes[..count]
        .iter()
        .map(|&node| got(|kind| hipGraphNodeGetType(node, kind)))
        .collect()
}

unsafe extern "C" fn count_call(counter: *mut c_void) {
    unsafe { &*counter.cast::<AtomicU32>() }.fetch_add(1, SeqCst);
}

#[test]
fn edges_decide_the_order_and_a_cycle_is_refused() {
    let _device = fresh_device();
    let (graph, x) = (new_graph(), upload(&[0]));
    let last = add_digit(graph, &[], x, 3);
    let first = add_digit(graph, &[], x, 1);
    let middle = add_digit(graph, &[first], x, 2);
    let connect = |from, to| unsafe { hipGraphAddDependencies(graph, &from, &to, 1) };
    ok(connect(middle, last));
    assert_eq!(connect(middle, last), Status::InvalidValue);

    let executable = instantiate(graph);
    ok(connect(last, first));
    assert_eq!(
        status_of(|other| hipGraphInstantiateWithFlags(other, graph, 0)),
        Status::InvalidValue
    );

    ok(hipGraphDestroy(graph));
    run(executable);
    run(executable);
    assert_eq!(download(x), [123_123]);
}

#[test]
fn children_and_clones_are_copies() {
    let _device = fresh_device();
    let (child, graph, x) = (new_graph(), new_graph(), upload(&[0]));
    let inner = add_digit(child, &[], x, 1);
    let node = got(|node| unsafe { hipGraphAddChildGraphNode(node, graph, null(), 0, child) });
    let outer = add_digit(graph, &[node], x, 2);
    ok(appending(x, 9, |params| unsafe {
        hipGraphKernelNodeSetParams(inner, params)
    }));

    let clone = got(|clone| hipGraphClone(clone, graph));
    let copy = got(|copy| hipGraphNodeFindInClone(copy, outer, clone));
    ok(appending(x, 3, |params| unsafe {
        hipGraphKernelNodeSetParams(copy, params)
    }));

    run(instantiate(graph));
    run(instantiate(clone));
    assert_eq!(download(x), [1213]);
}

#[test]
fn an_executable_graph_is_changed_switched_and_updated() {
    let _device = fresh_device();
    let (graph, other, x) = (new_graph(), new_graph(), upload(&[0]));
    let first = add_digit(graph, &[], x, 1);
    let second = add_digit(graph, &[first], x, 2);
    let executable = instantiate(graph);

    ok(appending(x, 3, |params| unsafe {
        hipGraphExecKernelNodeSetParams(executable, second, params)
    }));
    run(executable);
    ok(hipGraphNodeSetEnabled(executable, first, 0));
    run(executable);
    ok(hipGraphNodeSetEnabled(executable, first, 1));

    let update = || {
        let mut result = UpdateResult::ParametersChanged;
        (
            hipGraphExecUpdate(executable, other, (&mut 0).into(), (&mut result).into()),
            result,
        )
    };
    let roots = [add_digit(other, &[], x, 4), add_digit(other, &[], x, 5)];
    assert_eq!(
        update(),
        (
            Status::GraphExecUpdateFailure,
            UpdateResult::TopologyChanged
        )
    );
    ok(unsafe { hipGraphAddDependencies(other, &roots[1], &roots[0], 1) });
    assert_eq!(update(), (Status::Success, UpdateResult::Success));

    run(executable);
    assert_eq!(download(x), [13_354]);
}

#[test]
fn captured_work_runs_only_when_launched_and_reads_the_host_then() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let _device = fresh_device();
    let (stream, x, digit) = (new_stream(), upload(&[0, 0]), kernel(c"append_digit"));
    let input = AtomicU32::new(1);

    let graph = captured(stream, || unsafe {
        ok(hipMemsetD32Async(x, 7, 2, stream));
        ok(hipMemcpyAsync(
            x,
            input.as_ptr() as Address,
            4,
            Direction::HostToDevice,
            stream,
        ));
        ok(launch(digit, [1, 2], stream, &[x, 5]));
        ok(hipLaunchHostFunc(
            stream,
            Some(count_call),
            CALLS.as_ptr().cast(),
        ));
    });
    assert_eq!(kinds(graph), [2, 1, 0, 3]);
    assert_eq!(download(x), [0, 0]);

    input.store(2, SeqCst);
    run(instantiate(graph));
    assert_eq!((download(x), CALLS.load(SeqCst)), ([25, 75], 1));

    let file = tempfile::NamedTempFile::new().unwrap();
    let path = CString::new(file.path().to_str().unwrap()).unwrap();
    ok(unsafe { hipGraphDebugDotPrint(graph, path.as_ptr(), 0) });
    let drawing = std::fs::read_to_string(file.path()).unwrap();
    assert!(
        drawing.contains("KERNEL append_digit") && drawing.matches("->").count() == 3,
        "{drawing}"
    );
}

#[test]
fn a_forked_stream_must_be_joined() {
    let _device = fresh_device();
    let (origin, side, x, digit) = (
        new_stream(),
        new_stream(),
        upload(&[0]),
        kernel(c"append_digit"),
    );
    let event = got(|event| hipEventCreate(event));
    let hand_over = |from, to| {
        ok(hipEventRecord(event, from));
        ok(hipStreamWaitEvent(to, event, 0));
    };
    let fork = || {
        ok(launch(digit, [1, 1], origin, &[x, 1]));
        hand_over(origin, side);
        ok(launch(digit, [1, 1], side, &[x, 2]));
    };

    ok(hipStreamBeginCapture(origin, GLOBAL));
    fork();
    assert_eq!(end_status(side), Status::StreamCaptureUnmatched);
    assert_eq!(end_status(origin), Status::StreamCaptureUnjoined);

    let graph = captured(origin, || {
        fork();
        hand_over(side, origin);
        ok(launch(digit, [1, 1], origin, &[x, 3]));
    });
    let mut edges = 0;
    ok(unsafe { hipGraphGetEdges(graph, null_mut(), null_mut(), &mut edges) });
    assert_eq!(edges, 3);
    run(instantiate(graph));
    assert_eq!(download(x), [123]);
}

#[test]
fn a_forbidden_call_invalidates_the_capture() {
    let _device = fresh_device();
    let (stream, x) = (new_stream(), malloc(8));
    let event = got(|event| hipEventCreate(event));
    let calls: [(&dyn Fn() -> Status, Status); 5] = [
        (
            &|| hipStreamSynchronize(stream),
            Status::StreamCaptureUnsupported,
        ),
        (&|| hipDeviceSynchronize(), Status::StreamCaptureUnsupported),
        (
            &|| status_of(|pointer| hipMalloc(pointer, 4)),
            Status::StreamCaptureUnsupported,
        ),
        (&|| memcpy(x, x + 4, 4), Status::StreamCaptureImplicit),
        (&|| hipEventQuery(event), Status::CapturedEvent),
    ];

    for (call, refusal) in calls {
        ok(hipStreamBeginCapture(stream, GLOBAL));
        ok(hipEventRecord(event, stream));
        assert_eq!(call(), refusal);

        let mut status = CaptureStatus::None;
        ok(hipStreamGetCaptureInfo(
            stream,
            (&mut status).into(),
            Out::null(),
        ));
        assert_eq!(status, CaptureStatus::Invalidated);
        assert_eq!(end_status(stream), Status::StreamCaptureInvalidated);
    }

    ok(hipStreamBeginCapture(stream, RELAXED));
    malloc(4);
    ok(std::thread::spawn(move || end_status(stream))
        .join()
        .unwrap());
}

#[test]
fn a_graph_allocates_the_same_memory_at_each_launch() {
    let _device = fresh_device();
    let (stream, x) = (new_stream(), upload(&[0]));
    let used = || got(|bytes| hipDeviceGetGraphMemAttribute(0, 0, bytes));
    let mut kept = 0;

    let graph = captured(stream, || {
        let scratch = got(|pointer| hipMallocAsync(pointer, 4, stream));
        kept = got(|pointer| hipMallocAsync(pointer, 16, stream));
        ok(hipMemsetD32Async(scratch, 6, 1, stream));
        ok(unsafe { hipMemcpyAsync(x, scratch, 4, Direction::Default, stream) });
        ok(hipFreeAsync(scratch, stream));
    });
    assert_eq!(kinds(graph), [10, 10, 2, 1, 11]);

    let executable = instantiate(graph);
    for _ in 0..2 {
        run(executable);
        assert_eq!((download(x), used()), ([6], 16));
        ok(hipFree(kept));
        assert_eq!((hipFree(kept), used()), (Status::InvalidValue, 0));
    }

    ok(hipGraphExecDestroy(executable));
    ok(hipGraphDestroy(graph));
    assert_eq!(memcpy(x, kept, 4), Status::InvalidValue);
}

#[test]
fn a_fill_node_keeps_its_parameters_and_its_bounds() {
    let _device = fresh_device();
    let (graph, x) = (new_graph(), upload(&[0; 5]));
    let params = FillParams {
        to: x,
        element_bytes: 4,
        height: 2,
        pitch: 12,
        value: 9,
        width: 2,
    };
    let node = got(|node| unsafe { hipGraphAddMemsetNode(node, graph, null(), 0, Some(&params)) });

    let mut other = FillParams { width: 3, ..params };
    assert_eq!(
        unsafe { hipGraphMemsetNodeSetParams(node, Some(&other)) },
        Status::InvalidValue
    );
    ok(hipGraphMemsetNodeGetParams(node, (&mut other).into()));
    assert_eq!(other, params);

    run(instantiate(graph));
    assert_eq!(download(x), [9, 9, 0, 9, 9]);
}

#[test]
fn a_user_object_lasts_as_long_as_any_graph_that_has_it() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let _device = fresh_device();
    let graph = new_graph();
    let object = got(|object| unsafe {
        hipUserObjectCreate(object, CALLS.as_ptr() as Address, Some(count_call), 1, 1)
    });
    ok(hipGraphRetainUserObject(graph, object, 1, 1));

    let executable = instantiate(graph);
    ok(hipGraphDestroy(graph));
    run(executable);
    assert_eq!(CALLS.load(SeqCst), 0);
    ok(hipGraphExecDestroy(executable));
    assert_eq!(CALLS.load(SeqCst), 1);
}
