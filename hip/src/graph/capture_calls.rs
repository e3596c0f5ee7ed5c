//! The functions that begin, end, inspect and steer a stream's capture.

use super::capture::{self, Mode, THREAD_MODE, with_capture};
use super::store::store;
use crate::call::{Address, Out, call, require, slice_at};
use crate::handles::Handle;
use crate::scheduler::Blocking;
use crate::status::Status;
use crate::stream::{Stream, per_thread_twins};
use std::ffi::{c_int, c_uint};

/// `hipStreamSetCaptureDependencies`. Without it, they are added.
const REPLACE: c_uint = 1;

/// `hipStreamCaptureStatus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum CaptureStatus {
    /// The stream runs its work.
    None,
    /// Its work becomes nodes.
    Active,
    /// It is in a capture that has failed, but not ended.
    Invalidated,
}

/// Makes a stream's work go into a new graph, in place of running.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamBeginCapture(stream: Handle, mode: c_int) -> Status {
    call(|| capture::begin(&*Stream::get(stream)?, Mode::from_number(mode)?, None, &[]))
}

/// Makes a stream's work go into `graph`, after some of its nodes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipStreamBeginCaptureToGraph(
    stream: Handle,
    graph: Handle,
    dependencies: *const Handle,
    edge_data: Address,
    count: usize,
    mode: c_int,
) -> Status {
    call(|| {
        require(edge_data == 0, Status::NotSupported)?;
        // SAFETY: the program gives that many.
        let tails = unsafe { slice_at(dependencies, count) }?;
        store().require_members(graph, tails)?;
        capture::begin(
            &*Stream::get(stream)?,
            Mode::from_number(mode)?,
            Some(graph),
            tails,
        )
    })
}

/// Ends a capture. The graph is null if it has failed.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamEndCapture(stream: Handle, mut graph: Out<'_, Handle>) -> Status {
    call(|| {
        require(!graph.is_null(), Status::InvalidValue)?;
        let ended = capture::end(&*Stream::get(stream)?);
        if matches!(
            ended,
            Err(Status::StreamCaptureInvalidated | Status::StreamCaptureUnjoined)
        ) {
            graph.offer(0);
        }
        graph.set(ended?)
    })
}

/// Whether a stream is capturing.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamIsCapturing(stream: Handle, status: Out<'_, CaptureStatus>) -> Status {
    hipStreamGetCaptureInfo(stream, status, Out::null())
}

/// Whether a stream is capturing, and a number that only that capture has.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamGetCaptureInfo(
    stream: Handle,
    status: Out<'_, CaptureStatus>,
    id: Out<'_, u64>,
) -> Status {
    hipStreamGetCaptureInfo_v2(stream, status, id, Out::null(), Out::null(), Out::null())
}

/// The same, with the graph and the stream's tails. Their array lasts until the stream is next used.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamGetCaptureInfo_v2(
    stream: Handle,
    status: Out<'_, CaptureStatus>,
    mut id: Out<'_, u64>,
    mut graph: Out<'_, Handle>,
    mut tails: Out<'_, *const Handle>,
    mut count: Out<'_, usize>,
) -> Status {
    call(|| {
        require(
            !status.is_null() && (tails.is_null() || !count.is_null()),
            Status::InvalidValue,
        )?;
        let stream = Stream::get(stream)?;
        let is_blocked = stream.blocking() == Blocking::Legacy && capture::is_legacy_blocked();
        require(!is_blocked, Status::StreamCaptureImplicit)?;

        let found = with_capture(&stream, |capture| {
            if capture.is_invalidated {
                return CaptureStatus::Invalidated;
            }
            id.offer(capture.id);
            graph.offer(capture.graph);

            let nodes = capture.tails(&stream);
            tails.offer(if nodes.is_empty() {
                std::ptr::null()
            } else {
                nodes.as_ptr()
            });
            count.offer(nodes.len());
            CaptureStatus::Active
        });
        status.set(found.unwrap_or(CaptureStatus::None))
    })
}

/// Changes the nodes that a stream's next node will depend on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipStreamUpdateCaptureDependencies(
    stream: Handle,
    nodes: *const Handle,
    count: usize,
    flags: c_uint,
) -> Status {
    call(|| {
        let stream = Stream::get(stream)?;
        let updated = with_capture(&stream, |capture| {
            require(flags <= REPLACE, Status::InvalidValue)?;
            // SAFETY: the program gives that many. They are copied, since they may be the tails themselves.
            let nodes = unsafe { slice_at(nodes, count) }?.to_vec();
            for &node in &nodes {
                store().require_members(capture.graph, &[node])?;
            }

            if flags == REPLACE {
                let old = std::mem::take(capture.tails(&stream));
                capture.abandoned.extend(old);
            }
            capture.add_tails(&stream, &nodes);
            Ok(())
        });
        updated.unwrap_or(Err(Status::IllegalState))
    })
}

/// Swaps the mode that says which captures can forbid this thread's calls.
#[unsafe(no_mangle)]
pub extern "C" fn hipThreadExchangeStreamCaptureMode(mode: Option<&mut c_int>) -> Status {
    call(|| {
        let mode = mode.ok_or(Status::InvalidValue)?;
        *mode = THREAD_MODE.replace(Mode::from_number(*mode)?) as c_int;
        Ok(())
    })
}

per_thread_twins! {
    hipStreamBeginCapture_spt = hipStreamBeginCapture[stream](stream: Handle, mode: c_int);
    hipStreamEndCapture_spt = hipStreamEndCapture[stream](stream: Handle, graph: Out<'_, Handle>);
    hipStreamIsCapturing_spt = hipStreamIsCapturing[stream](stream: Handle, status: Out<'_, CaptureStatus>);
    hipStreamGetCaptureInfo_spt = hipStreamGetCaptureInfo[stream](
        stream: Handle, status: Out<'_, CaptureStatus>, id: Out<'_, u64>
    );
    hipStreamGetCaptureInfo_v2_spt = hipStreamGetCaptureInfo_v2[stream](
        stream: Handle, status: Out<'_, CaptureStatus>, id: Out<'_, u64>, graph: Out<'_, Handle>,
        tails: Out<'_, *const Handle>, count: Out<'_, usize>
    );
}
