//! Events: points in a stream that the program can wait for, make other streams wait for, and time.

use crate::call::{Out, Result, call, require};
use crate::graph::capture;
use crate::handles::{Handle, Handles, lock};
use crate::operation::Operation;
use crate::runtime;
use crate::scheduler::{self, Point};
use crate::status::Status;
use crate::stream::{Placement, Stream, per_thread_twins};
use std::ffi::c_uint;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

const BLOCKING_SYNC: c_uint = 0x1;
/// `hipEventDisableTiming`.
pub const DISABLE_TIMING: c_uint = 0x2;
const INTERPROCESS: c_uint = 0x4;
/// `hipEventDisableSystemFence`, `hipEventReleaseToDevice` and `hipEventReleaseToSystem`, which exclude each other.
const RELEASE_FLAGS: c_uint = 0xe000_0000;

/// `hipEventRecordExternal` and `hipEventWaitExternal`, which matter only to a graph.
const EXTERNAL: c_uint = 0x1;

pub(crate) struct Event {
    is_timed: bool,
    latest: Mutex<Option<Recording>>,
}

#[derive(Clone)]
pub(crate) struct Recording {
    pub point: Point,
    /// When the stream got there.
    pub time: Arc<OnceLock<Instant>>,
}

pub(crate) static EVENTS: Handles<Event> = Handles::new();

impl Event {
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        EVENTS.get(handle).ok_or(Status::InvalidHandle)
    }

    /// Its latest recording, if it has had one.
    pub fn recording(&self) -> Option<Recording> {
        lock(&self.latest).clone()
    }

    /// Makes it stand for the present end of `stream`.
    pub fn record(&self, stream: &Stream) -> Result {
        self.record_at(stream, Placement::default()).map(drop)
    }

    /// The same, for a graph's node.
    pub fn record_at(&self, stream: &Stream, placement: Placement<'_>) -> Result<Point> {
        let time = Arc::new(OnceLock::new());
        let stamped = time.clone();
        let stamp = move || {
            stamped.get_or_init(Instant::now);
        };

        // In an idle stream it is reached at once, so that its time is that of this call.
        let is_clear = stream.is_clear();
        let point = stream.place(Operation::Action(Arc::new(stamp)), placement)?;
        if is_clear {
            scheduler::wait(point.mark);
        }
        *lock(&self.latest) = Some(Recording {
            point: point.clone(),
            time,
        });
        Ok(point)
    }
}

/// Makes an event.
#[unsafe(no_mangle)]
pub extern "C" fn hipEventCreate(event: Out<'_, Handle>) -> Status {
    hipEventCreateWithFlags(event, 0)
}

/// Makes an event, which may do without timing.
#[unsafe(no_mangle)]
pub extern "C" fn hipEventCreateWithFlags(event: Out<'_, Handle>, flags: c_uint) -> Status {
    call(|| {
        let is_timed = flags & DISABLE_TIMING == 0;
        let are_known =
            flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS | RELEASE_FLAGS) == 0;
        let clash =
            (flags & RELEASE_FLAGS).count_ones() > 1 || (flags & INTERPROCESS != 0 && is_timed);
        require(are_known && !clash, Status::InvalidValue)?;

        runtime::device()?;
        let latest = Mutex::new(None);
        event.set_with(|| Ok(EVENTS.insert(Event { is_timed, latest })))
    })
}

/// Gives an event up. Streams that wait for it go on doing so.
#[unsafe(no_mangle)]
pub extern "C" fn hipEventDestroy(event: Handle) -> Status {
    call(|| EVENTS.remove(event).map(drop).ok_or(Status::InvalidHandle))
}

/// Makes an event stand for the present end of a stream.
#[unsafe(no_mangle)]
pub extern "C" fn hipEventRecord(event: Handle, stream: Handle) -> Status {
    hipEventRecordWithFlags(event, stream, 0)
}

/// [`hipEventRecord`], with flags.
#[unsafe(no_mangle)]
pub extern "C" fn hipEventRecordWithFlags(event: Handle, stream: Handle, flags: c_uint) -> Status {
    call(|| {
        let recorded = Event::get(event)?;
        require(flags & !EXTERNAL == 0, Status::InvalidValue)?;
        let stream = Stream::get(stream)?;

        if capture::record_event(&stream, event, flags == EXTERNAL)? {
            return Ok(());
        }
        recorded.record(&stream)
    })
}

/// Fails with `hipErrorNotReady` until the stream has reached the event.
#[unsafe(no_mangle)]
pub extern "C" fn hipEventQuery(event: Handle) -> Status {
    call(|| {
        capture::require_uncaptured_event(event)?;
        let recording = Event::get(event)?.recording();
        let is_reached = recording.is_none_or(|recording| recording.point.poll());
        runtime::health()?;
        require(is_reached, Status::NotReady)
    })
}

/// Waits until the stream has reached the event.
#[unsafe(no_mangle)]
pub extern "C" fn hipEventSynchronize(event: Handle) -> Status {
    call(|| {
        capture::require_uncaptured_event(event)?;
        if let Some(recording) = Event::get(event)?.recording() {
            recording.point.wait();
        }
        runtime::health()
    })
}

/// The milliseconds from one event to another.
#[unsafe(no_mangle)]
pub extern "C" fn hipEventElapsedTime(
    milliseconds: Out<'_, f32>,
    start: Handle,
    stop: Handle,
) -> Status {
    let timed = |event| {
        capture::require_uncaptured_event(event)?;
        let event = Event::get(event)?;
        event
            .recording()
            .filter(|_| event.is_timed)
            .ok_or(Status::InvalidHandle)
    };
    let time_of = |recording: Recording| {
        require(recording.point.poll(), Status::NotReady)?;
        recording.time.get().copied().ok_or(Status::NotReady)
    };

    call(|| {
        milliseconds.set_with(|| {
            let (start, stop) = (timed(start)?, timed(stop)?);
            runtime::health()?;
            let (start, stop) = (time_of(start)?, time_of(stop)?);

            // Of the two differences, which stop at zero, at most one is not zero.
            let seconds = (stop - start).as_secs_f64() - (start - stop).as_secs_f64();
            Ok((seconds * 1e3) as f32)
        })
    })
}

/// Makes a stream's later work wait for the event's latest recording.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint) -> Status {
    call(|| {
        let recording = Event::get(event)?.recording();
        let stream = Stream::get(stream)?;
        require(flags & !EXTERNAL == 0, Status::InvalidValue)?;

        if capture::wait_for_event(&stream, event, flags == EXTERNAL)? {
            return Ok(());
        }
        // As in AMD's runtime, a capturing stream really waits for an event from outside, and its graph does not.
        if let Some(recording) = recording {
            if !capture::is_capturing(&stream) {
                capture::require_uncaptured(&stream)?;
            }
            let placement = Placement {
                after: Some(&recording.point),
                ..Placement::default()
            };
            stream.place_despite_capture(Operation::Nothing, placement)?;
        }
        Ok(())
    })
}

per_thread_twins! {
    hipEventRecord_spt = hipEventRecord[stream](event: Handle, stream: Handle);
    hipStreamWaitEvent_spt = hipStreamWaitEvent[stream](stream: Handle, event: Handle, flags: c_uint);
}
