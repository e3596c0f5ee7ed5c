//! Streams: making them, asking about them, and waiting for them.

use crate::call::{Out, Result, call, require};
use crate::call_site::CallSite;
use crate::graph::capture;
use crate::graph::work::Work;
use crate::handles::{Handle, Handles, new_handle};
use crate::operation::Operation;
use crate::races::order::Branch;
use crate::races::origin::{self, Origin, StreamName};
use crate::scheduler::{self, Blocking, Point};
use crate::settings::settings;
use crate::status::Status;
use crate::{races, runtime};
use std::ffi::{c_int, c_uint};
use std::sync::{Arc, LazyLock};

/// The default stream: the legacy one, or in a function that ends in `_spt`, the thread's own.
pub const DEFAULT: Handle = 0;
/// `hipStreamLegacy`.
pub const LEGACY: Handle = 1;
/// `hipStreamPerThread`.
pub const PER_THREAD: Handle = 2;

/// `hipStreamNonBlocking`.
pub const NON_BLOCKING: c_uint = 1;

/// Priorities are kept for the program to read back. They do not affect the order of work.
const LEAST_PRIORITY: c_int = 1;
const GREATEST_PRIORITY: c_int = -1;

pub(crate) struct Stream {
    /// What the scheduler calls it.
    queue: Handle,
    blocking: Blocking,
    priority: c_int,
    /// The compute units that the program chose, if it did. They too are only read back.
    compute_units: Vec<u32>,
    name: Arc<StreamName>,
}

/// What there is to say of an operation's place, beyond that it goes to the end of its stream.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement<'a> {
    /// A point in another stream that it must wait for too.
    pub after: Option<&'a Point>,
    /// For a graph's node, if races are being looked for.
    pub branch: Option<Branch<'a>>,
    /// As in an [`Origin`].
    pub node_added_at: Option<&'a CallSite>,
    pub seems_to_wait: bool,
}

pub(crate) static STREAMS: Handles<Stream> = Handles::new();

static LEGACY_STREAM: LazyLock<Arc<Stream>> =
    LazyLock::new(|| Stream::new(Blocking::Legacy, StreamName::Default).into());

thread_local! {
    static OWN_STREAM: Arc<Stream> = Stream::new(Blocking::Yes, StreamName::per_thread()).into();
}

/// What a function that ends in `_spt` means by `stream`.
pub(crate) fn per_thread(stream: Handle) -> Handle {
    if stream == DEFAULT {
        PER_THREAD
    } else {
        stream
    }
}

impl Stream {
    fn new(blocking: Blocking, name: StreamName) -> Self {
        if blocking != Blocking::Legacy {
            races::begin();
        }
        Self {
            queue: new_handle(),
            blocking,
            priority: 0,
            compute_units: Vec::new(),
            name: name.into(),
        }
    }

    /// The stream that a program means by `handle`.
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        match handle {
            DEFAULT | LEGACY => Ok(LEGACY_STREAM.clone()),
            // In a thread's last destructors its own stream is gone. The legacy one comes after that one's work.
            PER_THREAD => Ok(OWN_STREAM
                .try_with(Arc::clone)
                .unwrap_or_else(|_| LEGACY_STREAM.clone())),
            _ => STREAMS.get(handle).ok_or(Status::ContextIsDestroyed),
        }
    }

    /// A number that no other stream has.
    pub fn id(&self) -> Handle {
        self.queue
    }

    pub fn blocking(&self) -> Blocking {
        self.blocking
    }

    /// Adds work that a graph can hold: to the stream, or to its capture if it is in one.
    pub fn enqueue(&self, operation: Operation) -> Result {
        if capture::is_capturing(self) {
            return capture::add(self, Work::of(operation)?);
        }
        self.submit(operation).map(drop)
    }

    /// Adds work, and does not wait for it. A capture forbids this.
    pub fn submit(&self, operation: Operation) -> Result<Point> {
        self.place(operation, Placement::default())
    }

    /// The same, with more to say of its place.
    pub fn place(&self, operation: Operation, placement: Placement<'_>) -> Result<Point> {
        capture::require_uncaptured(self)?;
        self.place_despite_capture(operation, placement)
    }

    /// Adds work that really runs, even if the stream is capturing.
    pub fn place_despite_capture(
        &self,
        operation: Operation,
        placement: Placement<'_>,
    ) -> Result<Point> {
        runtime::device()?;
        let called_at = races::is_looking().then(origin::call_site).flatten();
        let origin = called_at.map(|called_at| Origin {
            stream: self.name.clone(),
            called_at,
            node_added_at: placement.node_added_at.cloned(),
            seems_to_wait: placement.seems_to_wait,
        });
        Ok(scheduler::submit(
            self.queue,
            self.blocking,
            operation,
            placement.after,
            placement.branch,
            origin,
        ))
    }

    /// Adds work, and waits for it.
    pub fn perform(&self, operation: Operation) -> Result {
        self.submit(operation)?.wait();
        runtime::health()
    }

    /// Adds work, and waits for it unless other work comes first.
    ///
    /// This is for calls such as `hipMemset`, which look synchronous and on a GPU need not be. Some programs count
    /// on their being over in a moment, and others on their not waiting for a kernel. The first kind has a race.
    pub fn perform_if_clear(&self, operation: Operation) -> Result {
        let is_clear = self.is_clear();
        let placement = Placement {
            seems_to_wait: true,
            ..Placement::default()
        };
        let point = self.place(operation, placement)?;
        if is_clear {
            scheduler::wait(point.mark);
            runtime::health()?;
        }
        Ok(())
    }

    /// Whether new work could start at once.
    pub fn is_clear(&self) -> bool {
        scheduler::is_clear(self.queue, self.blocking)
    }

    pub fn synchronize(&self) -> Result {
        capture::require_uncaptured(self)?;
        scheduler::end_of(self.queue, self.blocking).wait();
        runtime::health()
    }
}

/// Waits for every stream.
pub(crate) fn synchronize_device() -> Result {
    scheduler::finish_all();
    runtime::health()
}

fn create(
    handle: Out<'_, Handle>,
    flags: c_uint,
    priority: c_int,
    compute_units: &[u32],
) -> Result {
    handle.set_with(|| {
        runtime::device()?;
        let blocking = match flags {
            0 => Blocking::Yes,
            NON_BLOCKING => Blocking::No,
            _ => return Err(Status::InvalidValue),
        };
        Ok(STREAMS.insert(Stream {
            priority: priority.clamp(GREATEST_PRIORITY, LEAST_PRIORITY),
            compute_units: compute_units.to_vec(),
            ..Stream::new(blocking, StreamName::made(blocking == Blocking::Yes))
        }))
    })
}

/// Makes a stream that is ordered with the default one.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamCreate(stream: Out<'_, Handle>) -> Status {
    call(|| create(stream, 0, 0, &[]))
}

/// Makes a stream.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamCreateWithFlags(stream: Out<'_, Handle>, flags: c_uint) -> Status {
    call(|| create(stream, flags, 0, &[]))
}

/// Makes a stream that has a priority.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamCreateWithPriority(
    stream: Out<'_, Handle>,
    flags: c_uint,
    priority: c_int,
) -> Status {
    call(|| create(stream, flags, priority, &[]))
}

/// Makes a stream for some of the compute units.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipExtStreamCreateWithCUMask(
    stream: Out<'_, Handle>,
    words: u32,
    mask: *const u32,
) -> Status {
    call(|| {
        require(words > 0 && !mask.is_null(), Status::InvalidValue)?;
        // SAFETY: the program gives that many words.
        let mask = unsafe { std::slice::from_raw_parts(mask, words as usize) };
        create(stream, 0, 0, mask)
    })
}

/// The compute units of a stream. One that has chosen none that exist has them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipExtStreamGetCUMask(
    stream: Handle,
    words: u32,
    mask: *mut u32,
) -> Status {
    call(|| {
        let units = settings()?.gpu.multiprocessors;
        require(
            words >= units.div_ceil(32) && !mask.is_null(),
            Status::InvalidValue,
        )?;

        let existing = |word: u32| ((1u64 << (units - 32 * word).min(32)) - 1) as u32;
        let all: Vec<u32> = (0..units.div_ceil(32)).map(existing).collect();
        let stream = Stream::get(stream)?;
        let mut chosen: Vec<u32> = stream
            .compute_units
            .iter()
            .zip(&all)
            .map(|(a, b)| a & b)
            .collect();
        if chosen.iter().all(|&word| word == 0) {
            chosen = all;
        }

        chosen.resize(words as usize, 0);
        // SAFETY: the program has room for that many words.
        unsafe { mask.copy_from_nonoverlapping(chosen.as_ptr(), chosen.len()) };
        Ok(())
    })
}

/// Gives a stream up. Its pending work still runs.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamDestroy(stream: Handle) -> Status {
    call(|| {
        require(stream > PER_THREAD, Status::InvalidHandle)?;
        let stream = STREAMS.remove(stream).ok_or(Status::ContextIsDestroyed)?;
        capture::forget_stream(&stream);
        Ok(())
    })
}

/// The least and the greatest priority of a stream.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetStreamPriorityRange(
    mut least: Out<'_, c_int>,
    mut greatest: Out<'_, c_int>,
) -> Status {
    call(|| {
        least.offer(LEAST_PRIORITY);
        greatest.offer(GREATEST_PRIORITY);
        Ok(())
    })
}

/// The flags that a stream was made with.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamGetFlags(stream: Handle, flags: Out<'_, c_uint>) -> Status {
    call(|| {
        // As in AMD's runtime, the null stream has none to ask for.
        require(stream != DEFAULT, Status::InvalidValue)?;
        flags.set_with(|| match Stream::get(stream)?.blocking {
            Blocking::No => Ok(NON_BLOCKING),
            Blocking::Legacy | Blocking::Yes => Ok(0),
        })
    })
}

/// The priority of a stream.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamGetPriority(stream: Handle, priority: Out<'_, c_int>) -> Status {
    call(|| priority.set_with(|| Ok(Stream::get(stream)?.priority)))
}

/// A number that no other stream of the process has.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamGetId(stream: Handle, id: Out<'_, u64>) -> Status {
    call(|| id.set_with(|| Ok(Stream::get(stream)?.queue)))
}

/// The device of a stream.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamGetDevice(stream: Handle, device: Out<'_, c_int>) -> Status {
    call(|| device.set_with(|| Stream::get(stream).map(|_| 0)))
}

/// The device of a stream, or -1.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetStreamDeviceId(stream: Handle) -> c_int {
    if Stream::get(stream).is_ok() { 0 } else { -1 }
}

/// Waits for a stream's work.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamSynchronize(stream: Handle) -> Status {
    call(|| Stream::get(stream)?.synchronize())
}

/// Fails with `hipErrorNotReady` while a stream has work.
#[unsafe(no_mangle)]
pub extern "C" fn hipStreamQuery(stream: Handle) -> Status {
    call(|| {
        let stream = Stream::get(stream)?;
        capture::require_uncaptured(&stream)?;
        let is_done = scheduler::end_of(stream.queue, stream.blocking).poll();
        runtime::health()?;
        require(is_done, Status::NotReady)
    })
}

/// Exports the twins that `-fgpu-default-stream=per-thread` calls, of functions that take a stream. The name in
/// brackets is that parameter.
macro_rules! per_thread_twins {
    ($($twin:ident = $plain:ident[$stream:ident]($($name:ident: $ty:ty),*);)*) => {$(
        #[doc = concat!("[`", stringify!($plain), "`], with the thread's own stream as the default.")]
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "only some of the plain functions are unsafe")]
        pub unsafe extern "C" fn $twin($($name: $ty),*) -> $crate::status::Status {
            let $stream = $crate::stream::per_thread($stream);
            // SAFETY: the twins have one contract.
            unsafe { $plain($($name),*) }
        }
    )*};
}
pub(crate) use per_thread_twins;

per_thread_twins! {
    hipStreamGetFlags_spt = hipStreamGetFlags[stream](stream: Handle, flags: Out<'_, c_uint>);
    hipStreamGetPriority_spt = hipStreamGetPriority[stream](stream: Handle, priority: Out<'_, c_int>);
    hipStreamQuery_spt = hipStreamQuery[stream](stream: Handle);
    hipStreamSynchronize_spt = hipStreamSynchronize[stream](stream: Handle);
}
