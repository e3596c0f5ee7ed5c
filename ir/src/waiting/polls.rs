//! Tells the checker which reads a program waits on, and which steer it at all.
//!
//! Machine code has no mark for many atomic loads. But no compiler leaves a load in a loop that waits
//! for it to change, unless it is atomic or volatile. So such a load reads a *flag*.

use super::copies::Copies;
use super::dependences::Dependences;
use super::loops::{Contents, MAX_LEVELS_STUDIED, Study, shared_read};
use crate::*;
use rustc_hash::FxHashSet;

/// Each read is named by its result.
#[derive(Default)]
pub struct Polls {
    /// The plain loads of flags.
    pub flags: FxHashSet<Value>,
    /// The atomic reads that a loop does nothing but wait for.
    pub awaited: FxHashSet<Value>,
    /// The values that help to decide a branch or a choice, other than to retry a compare-and-swap.
    pub steering: FxHashSet<Value>,
}

impl Polls {
    /// `kernel` must have its [yields](super::with_yields).
    pub fn of(kernel: &Kernel) -> Self {
        let mut has_atomic = false;
        kernel.body.each_inst(&mut |inst| {
            has_atomic |= matches!(inst.kind, InstKind::Atomic { .. });
        });
        if !has_atomic && !kernel.yields() {
            return Self::default();
        }

        let copies = Copies::of(kernel);
        let mut insts = Vec::new();
        kernel.body.each_inst(&mut |inst| insts.push(inst));
        let retry_tests = copies.retry_tests(&insts);

        let mut search = Search {
            kernel,
            copies: &copies,
            polls: Self {
                steering: Dependences::steering(kernel, &retry_tests),
                ..Self::default()
            },
            recent: Vec::new(),
        };
        search.region(&kernel.body);
        search.polls
    }
}

struct Search<'a, 'k> {
    kernel: &'k Kernel,
    copies: &'a Copies<'k>,
    polls: Polls,
    /// The plain loads of shared memory that steer the program, in order.
    recent: Vec<(Value, &'k Access)>,
}

impl<'k> Search<'_, 'k> {
    fn region(&mut self, region: &'k Region) -> Contents {
        let mut contents = Contents::default();
        for inst in &region.insts {
            let loads_before = self.recent.len();
            let mut inside = Contents::of(self.kernel, inst);
            for region in inst.kind.regions() {
                inside.add(self.region(region));
            }

            if let InstKind::Loop { body, .. } = &inst.kind {
                inside.loop_levels += 1;
                if inside.yields && inside.loop_levels <= MAX_LEVELS_STUDIED {
                    let study = Study::of(self.kernel, self.copies, inst, body, inside);
                    self.take_polls(&study, inside, loads_before);
                }
            } else if let Some(access) = shared_read(self.kernel, inst)
                && access.sync.is_none()
                && self.polls.steering.contains(&inst.results[0])
            {
                self.recent.push((inst.results[0], access));
            }
            contents.add(inside);
        }
        contents
    }

    /// `loads_before` of the recent loads come before the loop.
    fn take_polls(&mut self, study: &Study<'_, 'k>, contents: Contents, loads_before: usize) {
        if contents.idles && contents.loop_levels == 1 {
            let atomic = study.polls().filter(|(_, access)| access.sync.is_some());
            self.polls.awaited.extend(atomic.map(|(result, _)| result));
        }
        if contents.has_barrier {
            return;
        }

        let mut before = self.recent[..loads_before].to_vec();
        for (result, poll) in study.flags() {
            self.polls.flags.insert(result);

            // A compiler may put the first round's load before the loop, with an address of its own.
            let is_alike = |(_, load): &(Value, &Access)| load.space == poll.space;
            if let Some(position) = before.iter().rposition(is_alike) {
                let (first, load) = before.remove(position);
                if load.cell == poll.cell {
                    self.polls.flags.insert(first);
                }
            }
        }
    }
}
