//! Gets the text of a failed assertion.
//!
//! A kernel does not hold the function that prints it. It leaves that function's arguments here and
//! traps, and the function is lifted and run only then.

use super::HostCalls;
use crate::{CodeOrigin, PrintfSink};
use std::collections::HashMap;
use std::thread::{self, ThreadId};
use wavejit_frontends::amdgpu::FailedAssertion;
use wavejit_ir::Geometry;
use wavejit_ir::address::ASSERTIONS;
use wavejit_memory::{Dispatch, with_ieee_floats};

const MAX_LANES: u64 = 64;
/// Bounds the function's work, to some seconds, whatever the file holds.
const MAX_POLLS: u32 = 100_000;

/// By thread and lane. A thread stops at its first trap, so it saves those of one wave at most.
#[derive(Default)]
pub struct SavedAssertions(HashMap<(ThreadId, u32), [u64; FailedAssertion::WORDS]>);

impl SavedAssertions {
    /// This thread's word that holds `address`.
    pub fn word(&mut self, address: u64) -> Option<&mut u64> {
        let word = (address - ASSERTIONS) / 8;
        let lane = word / FailedAssertion::WORDS as u64;
        if lane >= MAX_LANES {
            return None;
        }

        let key = (thread::current().id(), lane as u32);
        Some(&mut self.0.entry(key).or_default()[word as usize % FailedAssertion::WORDS])
    }

    /// What a lane of this workgroup has saved.
    pub fn find(&self, workgroup: [u32; 3], lane: u32) -> Option<FailedAssertion> {
        self.0
            .iter()
            .filter(|((_, saved_lane), _)| *saved_lane == lane)
            .map(|(_, &words)| FailedAssertion::decode(words))
            .find(|failed| failed.workgroup == workgroup)
    }
}

/// Runs the function for one work-item of a kernel. The text goes to `sink`, and is also
/// the result. It is interpreted, since it runs once and compiling it would take far longer.
pub fn print(
    failed: FailedAssertion,
    origin: &CodeOrigin,
    dispatch: &Dispatch<'_>,
    sink: Option<PrintfSink>,
) -> Option<String> {
    let (object, position) = (&origin.object, origin.position);
    let function =
        with_ieee_floats(|| object.lift_assertion(position, origin.image_address, failed));
    let function = function.ok()?;

    let host = HostCalls::new(sink);
    let alone = Dispatch {
        geometry: Geometry {
            grid: [1; 3],
            workgroup: [1; 3],
            ..dispatch.geometry
        },
        host: Some(&host),
        ..*dispatch
    };

    let mut polls = 0;
    let mut poll = |_| {
        polls += 1;
        polls < MAX_POLLS
    };
    // It ends in a trap of its own, or returns to nowhere. Only what it has printed matters.
    let _ = wavejit_interp::Runner::new(&function, alone).run(0..1, &mut poll);

    let state = host.lock().take()?;
    state.services.error_text(0)
}

/// `text` without its middle, if it is long. A template's name can fill more than a report shows, and
/// what was asserted comes after it.
pub fn abridged(text: &str) -> String {
    const HEAD_BYTES: usize = 250;
    const TAIL_BYTES: usize = 500;
    if text.len() <= HEAD_BYTES + TAIL_BYTES {
        return text.into();
    }

    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    let tail = &text[text.ceil_char_boundary(text.len() - TAIL_BYTES)..];
    format!("{head} ... {tail}")
}

#[cfg(test)]
mod tests {
    use super::abridged;

    #[test]
    fn a_long_name_does_not_push_out_what_was_asserted() {
        let (place, claim) = ("scan.hip:4: ", ": Device-side assertion `n > 0' failed.");
        let short = abridged(&format!("{place}{}{claim}", "é".repeat(3000)));
        assert!(short.starts_with(place) && short.ends_with(claim) && short.len() < 800);
    }
}
