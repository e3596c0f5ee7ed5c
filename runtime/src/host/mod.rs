//! Host calls: how HIP's `printf`, `assert` and `malloc`, and Triton's prints, reach the runtime.
//!
//! On a GPU a wave fills a packet in a shared buffer, rings a doorbell, and spins until a thread of
//! the host has answered. Here the buffer is no memory but a device: its addresses are in no
//! allocation, so either engine brings every access to [`HostCalls`], and the one that rings the
//! doorbell serves the packet. So nothing waits, and a launch that makes no call sets nothing up.

mod assertion;
mod buffer;
mod services;

use crate::{CodeOrigin, PrintfSink, Report, ReportKind};
use assertion::SavedAssertions;
use buffer::CallBuffer;
use services::Services;
use std::sync::{Mutex, MutexGuard, PoisonError};
use wavejit_ir::address::ASSERTIONS;
use wavejit_ir::calls::Caller;
use wavejit_ir::{Fault, FaultCause, Kernel};
use wavejit_memory::{Dispatch, Heap, Host};

/// Why a call cannot be served. It becomes a fault of the lane that made it.
#[derive(Clone)]
struct Refusal {
    kind: ReportKind,
    /// A noun phrase, for the title.
    what: &'static str,
    detail: String,
}

#[derive(Default)]
struct State {
    buffer: CallBuffer,
    services: Services,
    assertions: SavedAssertions,
    /// The real calls that led to each fault. A thread stops at its first.
    calls: Vec<(Fault, Vec<Caller>)>,
}

/// The host's side of one launch.
#[derive(Default)]
pub(crate) struct HostCalls {
    /// Without one, printing is refused.
    sink: Option<PrintfSink>,
    /// Made at the first access.
    state: Mutex<Option<Box<State>>>,
}

impl HostCalls {
    pub fn new(sink: Option<PrintfSink>) -> Self {
        Self {
            sink,
            state: Mutex::default(),
        }
    }

    /// A host that serves the same calls, and prints nothing.
    pub fn silenced(&self) -> Self {
        let silence: PrintfSink = std::sync::Arc::new(|_| {});
        Self::new(self.sink.as_ref().and(Some(silence)))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Box<State>>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reports a fault of this launch, with what the host knows of it.
    pub fn report(
        &self,
        kernel: &Kernel,
        origin: Option<&CodeOrigin>,
        dispatch: &Dispatch<'_>,
        fault: Fault,
    ) -> Report {
        let Some(state) = self.lock().take() else {
            return Report::of_fault(kernel, dispatch, fault);
        };

        let mut report = self.explain(&state, kernel, origin, dispatch, fault);
        if let Some((_, calls)) = state.calls.iter().rfind(|(noted, _)| *noted == fault)
            && let Some(site) = &mut report.site
        {
            site.place.fill_in_callers(calls);
        }
        report
    }

    /// Puts a fault in terms of the host call or the assertion that it stands for, if any.
    fn explain(
        &self,
        state: &State,
        kernel: &Kernel,
        origin: Option<&CodeOrigin>,
        dispatch: &Dispatch<'_>,
        fault: Fault,
    ) -> Report {
        let mut report = Report::of_fault(kernel, dispatch, fault);
        if let FaultCause::OutOfBounds { address, .. } = fault.cause
            && let Some((lane, refusal)) = state.buffer.refusal_at(address)
        {
            let Refusal { kind, what, detail } = refusal.clone();
            let report = Report::new(kernel, report.workgroup, kind, what, detail);
            return report.by(kernel, &dispatch.geometry, fault.loc, fault.wave, *lane);
        }
        if report.kind != ReportKind::Trap {
            return report;
        }

        // An assertion that the lifter did not recognise has printed its text already.
        let text = match state.assertions.find(report.workgroup, fault.lane) {
            Some(failed) => origin
                .and_then(|origin| assertion::print(failed, origin, dispatch, self.sink.clone())),
            None => state.services.error_text(fault.lane),
        };
        if let Some(text) = text {
            report.is_assertion = true;
            if !report.detail.is_empty() {
                report.detail += ": ";
            }
            // Triton's text starts with the words that the trap has already.
            let text = text
                .strip_prefix("device assertion failed: ")
                .unwrap_or(&text);
            report.detail += &assertion::abridged(text.trim_end());
        }
        report
    }
}

impl Host for HostCalls {
    fn update(
        &self,
        heap: &Heap,
        address: u64,
        size: u32,
        new: &dyn Fn(u64) -> u64,
    ) -> Option<u64> {
        let mut state = self.lock();
        let State {
            buffer,
            services,
            assertions,
            ..
        } = &mut **state.get_or_insert_default();

        // Everything here is made of words, and no access by the library straddles two.
        let shift = 8 * (address % 8) as u32;
        if shift + 8 * size > u64::BITS {
            return None;
        }
        let word = if address >= ASSERTIONS {
            assertions.word(address)?
        } else {
            buffer.word(address)?
        };

        let field = u64::MAX >> (u64::BITS - 8 * size) << shift;
        let old = (*word & field) >> shift;
        *word = *word & !field | new(old) << shift & field;

        if CallBuffer::is_doorbell(address) {
            buffer.serve(|service, lane, slot| {
                services.serve(service, lane, slot, heap, self.sink.as_ref())
            });
        }
        Some(old)
    }

    fn note_calls(&self, fault: Fault, calls: Vec<Caller>) {
        self.lock()
            .get_or_insert_default()
            .calls
            .push((fault, calls));
    }
}
