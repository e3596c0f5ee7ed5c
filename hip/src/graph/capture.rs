//! Stream capture: which streams turn their work into nodes, and what the program may not do meanwhile.
//!
//! A capture begins in one stream, its origin. Another stream joins by waiting for an event that was recorded in
//! the capture. Each stream has *tails*, the nodes that its next node will depend on. A forbidden call invalidates
//! the capture, which then can only be ended.

use super::store::store;
use super::work::Work;
use crate::call::{Result, require};
use crate::handles::{Handle, lock, new_handle};
use crate::scheduler::Blocking;
use crate::status::Status;
use crate::stream::Stream;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

/// `hipStreamCaptureMode`: whose calls of functions such as `hipMalloc` a capture forbids.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

impl Mode {
    pub fn from_number(number: c_int) -> Result<Self> {
        let modes = [Self::Global, Self::ThreadLocal, Self::Relaxed];
        modes
            .into_iter()
            .find(|&mode| mode as c_int == number)
            .ok_or(Status::InvalidValue)
    }
}

pub(super) struct Member {
    pub tails: Vec<Handle>,
    is_blocking: bool,
}

pub(super) struct Capture {
    pub id: u64,
    pub graph: Handle,
    pub is_invalidated: bool,
    /// Its streams, by their ids.
    pub members: BTreeMap<Handle, Member>,
    /// Tails that the program has replaced, and that so need not be joined.
    pub abandoned: Vec<Handle>,
    /// The tails that each of its events stands for.
    events: BTreeMap<Handle, Vec<Handle>>,
    /// Whether the graph was made for it, and so goes if it fails.
    owns_graph: bool,
    origin: Handle,
    mode: Mode,
    thread: libc::pthread_t,
}

static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
/// Spares programs that never capture the lock.
static HAS_EVER_BEGUN: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Which captures can forbid this thread's calls.
    pub(super) static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() }
}

fn captures() -> Option<MutexGuard<'static, Vec<Capture>>> {
    HAS_EVER_BEGUN.load(Relaxed).then(|| lock(&CAPTURES))
}

/// Runs `body` on the capture that `stream` is in, if any.
pub(super) fn with_capture<T>(stream: &Stream, body: impl FnOnce(&mut Capture) -> T) -> Option<T> {
    captures()?
        .iter_mut()
        .find(|capture| capture.members.contains_key(&stream.id()))
        .map(body)
}

/// Fails with `status` if any capture is `offended`, and invalidates those that are.
fn forbid(status: Status, offended: impl Fn(&Capture) -> bool) -> Result {
    let Some(mut captures) = captures() else {
        return Ok(());
    };
    let mut result = Ok(());
    for capture in captures.iter_mut().filter(|capture| offended(capture)) {
        capture.is_invalidated = true;
        result = Err(status);
    }
    result
}

impl Capture {
    /// The tails of a stream, which joins the capture if it is not in it yet.
    pub fn tails(&mut self, stream: &Stream) -> &mut Vec<Handle> {
        let is_blocking = stream.blocking() == Blocking::Yes;
        let member = self.members.entry(stream.id());
        &mut member
            .or_insert(Member {
                tails: Vec::new(),
                is_blocking,
            })
            .tails
    }

    pub fn add_tails(&mut self, stream: &Stream, nodes: &[Handle]) {
        let tails = self.tails(stream);
        for node in nodes {
            if !tails.contains(node) {
                tails.push(*node);
            }
        }
    }

    pub fn require_valid(&self) -> Result {
        require(!self.is_invalidated, Status::StreamCaptureInvalidated)
    }

    /// Whether work in the legacy stream would have to wait for one of its streams.
    fn blocks_legacy(&self) -> bool {
        self.members.values().any(|member| member.is_blocking)
    }

    fn add(&mut self, stream: &Stream, work: Work) -> Result {
        self.require_valid()?;
        let graph = self.graph;
        let tails = self.tails(stream);
        *tails = vec![store().add(graph, tails, work)?];
        Ok(())
    }

    /// Whether the origin has waited for the work of all its streams.
    fn is_joined(&self) -> bool {
        let mut ends = self.abandoned.clone();
        ends.extend(&self.members[&self.origin].tails);
        let joined = store().with_ancestors(ends);
        self.members
            .values()
            .flat_map(|member| &member.tails)
            .all(|tail| joined.contains(tail))
    }

    fn discard(self) {
        if self.owns_graph {
            let shares = store().remove_graph(self.graph);
            drop(shares);
        }
    }
}

/// Begins a capture, into a new graph or after some nodes of a given one.
pub(super) fn begin(
    stream: &Stream,
    mode: Mode,
    graph: Option<Handle>,
    tails: &[Handle],
) -> Result {
    require(
        stream.blocking() != Blocking::Legacy,
        Status::StreamCaptureUnsupported,
    )?;
    require(!is_capturing(stream), Status::IllegalState)?;

    let mut capture = Capture {
        id: new_handle(),
        graph: graph.unwrap_or_else(|| store().create()),
        is_invalidated: false,
        members: BTreeMap::new(),
        abandoned: Vec::new(),
        events: BTreeMap::new(),
        owns_graph: graph.is_none(),
        origin: stream.id(),
        mode,
        thread: this_thread(),
    };
    capture.add_tails(stream, tails);

    HAS_EVER_BEGUN.store(true, Relaxed);
    lock(&CAPTURES).push(capture);
    Ok(())
}

/// Ends the capture that began in `stream`, and gives its graph.
pub(super) fn end(stream: &Stream) -> Result<Handle> {
    let mut captures = lock(&CAPTURES);
    let index = captures
        .iter()
        .position(|capture| capture.members.contains_key(&stream.id()));
    let index = index.ok_or(Status::IllegalState)?;

    let capture = &captures[index];
    require(
        capture.origin == stream.id(),
        Status::StreamCaptureUnmatched,
    )?;
    let may_end = capture.mode == Mode::Relaxed || capture.thread == this_thread();
    require(may_end, Status::StreamCaptureWrongThread)?;

    let capture = captures.remove(index);
    drop(captures);
    let verdict = capture
        .require_valid()
        .and(require(capture.is_joined(), Status::StreamCaptureUnjoined));
    if let Err(status) = verdict {
        capture.discard();
        return Err(status);
    }
    Ok(capture.graph)
}

/// Abandons the capture that began in a stream that is being destroyed.
pub(crate) fn forget_stream(stream: &Stream) {
    let abandoned = captures().and_then(|mut captures| {
        let index = captures
            .iter()
            .position(|capture| capture.origin == stream.id())?;
        Some(captures.remove(index))
    });
    if let Some(capture) = abandoned {
        capture.discard();
    }
}

/// Abandons every capture.
pub(crate) fn reset() {
    let abandoned = std::mem::take(&mut *lock(&CAPTURES));
    abandoned.into_iter().for_each(Capture::discard);
}

pub(crate) fn is_capturing(stream: &Stream) -> bool {
    with_capture(stream, |_| ()).is_some()
}

/// Whether a capture keeps the legacy stream from being used.
pub(super) fn is_legacy_blocked() -> bool {
    captures().is_some_and(|captures| captures.iter().any(Capture::blocks_legacy))
}

/// Adds a node for a stream that [is capturing](is_capturing).
pub(crate) fn add(stream: &Stream, work: Work) -> Result {
    with_capture(stream, |capture| capture.add(stream, work)).unwrap_or(Err(Status::IllegalState))
}

/// Fails if `stream` cannot really run work, or be waited for, because of a capture.
pub(crate) fn require_uncaptured(stream: &Stream) -> Result {
    if stream.blocking() == Blocking::Legacy {
        return forbid(Status::StreamCaptureImplicit, Capture::blocks_legacy);
    }
    forbid(Status::StreamCaptureUnsupported, |capture| {
        capture.members.contains_key(&stream.id())
    })
}

/// Fails if a capture forbids this thread the calls that a graph would not repeat, such as `hipMalloc`.
pub(crate) fn require_no_strict_capture() -> Result {
    forbid(Status::StreamCaptureUnsupported, |capture| {
        let is_own = capture.thread == this_thread() && capture.mode != Mode::Relaxed;
        match THREAD_MODE.get() {
            Mode::Global => is_own || capture.mode == Mode::Global,
            Mode::ThreadLocal => is_own,
            Mode::Relaxed => false,
        }
    })
}

/// Fails if the event was last recorded in a capture, where it stands for nodes and not for a time.
pub(crate) fn require_uncaptured_event(event: Handle) -> Result {
    forbid(Status::CapturedEvent, |capture| {
        capture.events.contains_key(&event)
    })
}

/// Records an event in the capture that `stream` is in. Says whether there is one.
pub(crate) fn record_event(stream: &Stream, event: Handle, is_external: bool) -> Result<bool> {
    if let Some(mut captures) = captures() {
        for capture in captures.iter_mut() {
            capture.events.remove(&event);
        }
    }

    let recorded = with_capture(stream, |capture| {
        if is_external {
            return capture.add(stream, Work::Record(event));
        }
        capture.require_valid()?;
        let tails = capture.tails(stream).clone();
        capture.events.insert(event, tails);
        Ok(())
    });
    Ok(recorded.transpose()?.is_some())
}

/// Makes `stream` wait for an event, if a capture has a say in that. Says whether one has.
pub(crate) fn wait_for_event(stream: &Stream, event: Handle, is_external: bool) -> Result<bool> {
    if is_external && is_capturing(stream) {
        return add(stream, Work::Wait(event)).map(|()| true);
    }
    let Some(mut captures) = captures() else {
        return Ok(false);
    };
    let Some(source) = captures
        .iter()
        .position(|capture| capture.events.contains_key(&event))
    else {
        return Ok(false);
    };

    let own = captures
        .iter()
        .position(|capture| capture.members.contains_key(&stream.id()));
    if let Some(own) = own.filter(|&own| own != source) {
        captures[own].is_invalidated = true;
        captures[source].is_invalidated = true;
        return Err(Status::StreamCaptureMerge);
    }

    let capture = &mut captures[source];
    if stream.blocking() == Blocking::Legacy {
        capture.is_invalidated = true;
        return Err(Status::StreamCaptureImplicit);
    }
    capture.require_valid()?;
    let nodes = capture.events[&event].clone();
    capture.add_tails(stream, &nodes);
    Ok(true)
}
