//! Runs a launch on the caller's thread, one workgroup at a time: under an observer, or in a seeded order.

use crate::Shuffle;
use crate::control::{Control, PROGRESS_INTERVAL};
use std::time::Instant;
use wavejit_memory::{Observer, Poll, Stop, Supervision};

/// Either engine's runner, which takes the index of one workgroup.
pub(crate) type Runner<'a> =
    Box<dyn FnMut(u64, &mut Poll<'_>, &mut Supervision<'_>) -> Result<(), Stop> + 'a>;

/// A workgroup that is due to run.
pub(crate) struct Turn<'a, 'p> {
    pub workgroup: u64,
    waves: Option<Vec<u32>>,
    poll: &'a mut Poll<'p>,
}

impl Turn<'_, '_> {
    pub fn run(
        self,
        runner: &mut Runner<'_>,
        observer: Option<&mut dyn Observer>,
    ) -> Result<(), Stop> {
        let mut supervision = Supervision {
            waves: self.waves.as_deref(),
            // The cast shortens the trait object's lifetime to that of `waves`.
            observer: observer.map(|observer| observer as _),
        };
        runner(self.workgroup, self.poll, &mut supervision)
    }

    pub fn interrupted(&self) -> Stop {
        Stop::Interrupted(self.workgroup)
    }
}

/// Gives each workgroup its turn, up to the first that stops.
pub(crate) fn run_in_turn(
    shuffle: &Shuffle,
    control: &mut Control<'_>,
    mut run: impl FnMut(Turn<'_, '_>) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let total = shuffle.workgroup_total();
    let start = Instant::now();
    let mut next_progress = PROGRESS_INTERVAL;

    for turn in 0..total {
        let workgroup = shuffle.workgroup(turn);
        if control.is_cancelled() {
            return Err(Stop::Interrupted(workgroup));
        }

        let poll = &mut |_| {
            let elapsed = start.elapsed();
            if elapsed >= next_progress {
                next_progress = elapsed + PROGRESS_INTERVAL;
                control.report_progress(turn, total);
            }
            !control.must_stop(elapsed)
        };
        let waves = shuffle.waves(workgroup);
        run(Turn {
            workgroup,
            waves,
            poll,
        })?;
    }

    control.report_progress(total, total);
    Ok(())
}
