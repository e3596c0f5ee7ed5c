//! The screen: runs a launch on all threads, and proves that it has no finding or else undoes it.
//!
//! It knows less than the exact check, and so has a doubt in more cases. Only barriers order, every
//! read counts whether or not it is used, and few stores of the same value are excused. In return it needs
//! only bits. Each thread's `watcher` keeps a `board` of what the running workgroup does in `group`
//! memory and one for `buffers`, and a [`Footprint`] of its earlier workgroups. At the end the threads' footprints are compared.
//!
//! The verdict does not depend on how the threads were timed. A launch without a race makes the same
//! accesses in any order, unless it looks at the results of atomics, and then it gets one thread.

mod board;
mod buffers;
mod contest;
mod group;
mod marking;
mod watcher;

use crate::footprint::Footprint;
use crate::{CheckError, CheckSettings, Checked, Job};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use watcher::Watcher;
use wavejit_ir::instrument::ordering::Handover;
use wavejit_ir::instrument::screen::Probes;
use wavejit_ir::{Array, Kernel};
use wavejit_memory::{Dispatch, Observer, Stop};
use wavejit_runtime::{Control, Failure, ScreenedLaunch, Screener, Workers};

/// The launch may have a finding.
struct Doubt;

#[inline(always)]
fn require(is_clear: bool) -> Result<(), Doubt> {
    if is_clear { Ok(()) } else { Err(Doubt) }
}

/// What the screen needs to know of a kernel.
pub struct Traits {
    arrays: Vec<Array>,
    /// Whether a wave's lanes are ordered with each other.
    is_lockstep: bool,
    handover: Handover,
}

impl Traits {
    pub fn of(kernel: &Kernel) -> Self {
        Self {
            arrays: kernel.arrays.clone(),
            is_lockstep: kernel.whole_waves,
            handover: Handover::of(kernel),
        }
    }
}

/// What the threads of one launch share.
struct Shared {
    traits: Arc<Traits>,
    settings: CheckSettings,
    /// Whether the kernel can signal to the host.
    can_signal: bool,
    has_doubt: AtomicBool,
    /// Roughly the memory that all threads take.
    bytes: AtomicU64,
    /// Those of the threads that have finished.
    footprints: Mutex<Vec<Footprint>>,
}

impl Screener for Shared {
    fn with_observer(
        &self,
        dispatch: Dispatch<'_>,
        probes: &Probes,
        body: &mut dyn FnMut(&mut dyn Observer),
    ) {
        let mut watcher = Watcher::new(self, dispatch, probes);
        body(&mut watcher);

        let footprint = watcher.finish();
        let mut footprints = self
            .footprints
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        footprints.push(footprint);
    }
}

/// Gives nothing if the launch needs the exact check. Memory is then as it was.
pub fn check(
    screened: &ScreenedLaunch<'_>,
    traits: &Arc<Traits>,
    job: &Job<'_>,
    workers: &Workers,
    control: &mut Control<'_>,
) -> Result<Option<Checked>, CheckError> {
    let probes = screened.probes();
    // A board does not tell an atomic read from a plain one, and a footprint must.
    let lacks_detail = job.settings.footprint && probes.has_atomic_reads;
    if probes.splits_barriers || lacks_detail {
        return Ok(None);
    }

    let shared = Arc::new(Shared {
        traits: traits.clone(),
        settings: job.settings,
        can_signal: job.presence.is_some(),
        has_doubt: AtomicBool::new(false),
        bytes: AtomicU64::new(0),
        footprints: Mutex::default(),
    });
    let workers = match probes.depends_on_order {
        true => &Workers::NONE,
        false => workers,
    };
    let result = screened.run(job.launch, &shared, workers, control);

    let footprints = shared.footprints.lock();
    let mut parts = std::mem::take(&mut *footprints.unwrap_or_else(PoisonError::into_inner));
    let has_doubt = shared.has_doubt.load(Relaxed)
        || matches!(result, Err(Stop::Fault(_)))
        || Footprint::conflict(&parts);
    if has_doubt {
        Footprint::undo(&mut parts);
        return Ok(None);
    }

    parts.iter().for_each(Footprint::mark_written);
    let fault = match screened.accept(job.launch, result, control) {
        Ok(()) => None,
        Err(Failure::Fault(timeout)) => Some(*timeout),
        Err(failure) => return Err(CheckError::Stopped(failure)),
    };
    Ok(Some(Checked {
        findings: Vec::new(),
        fault,
        footprint: job.settings.footprint.then(|| Footprint::union(&parts)),
        is_screened: true,
    }))
}
