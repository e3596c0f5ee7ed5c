//! Runs a launch on the caller's thread, one workgroup at a time: under an observer, or in a seeded order.

use crate::Control;
use std::time::Instant;
use wavejit_ir::Geometry;
use wavejit_memory::{Observer, Poll, Stop, Supervision};

/// Either engine's runner.
pub(crate) type Runner<'a> =
    Box<dyn FnMut(u64, &mut Poll<'_>, &mut Supervision<'_>) -> Result<(), Stop> + 'a>;

/// An order for a launch's workgroups and for the waves of each. It takes no memory, however many there are.
pub struct Shuffle {
    geometry: Geometry,
    seed: Option<u64>,
}

/// Spreads each bit of `x` over the result.
fn mix(x: u64) -> u64 {
    let wide = u128::from(x ^ 0x9e37_79b9_7f4a_7c15) * 0xd134_2543_de82_ef95;
    let wide = u128::from((wide >> 64) as u64 ^ wide as u64) * 0xaf25_1af3_b0f0_25b5;
    (wide >> 64) as u64 ^ wide as u64
}

/// The `n`th of the numbers below `count` in the order that `seed` gives: a Feistel network permutes the next
/// power of four, and is applied again until it lands in range.
fn permuted(seed: u64, count: u64, mut n: u64) -> u64 {
    let half = (64 - count.leading_zeros()).div_ceil(2);
    let low = (1 << half) - 1;
    loop {
        n = (0..6).fold(n, |n, round| {
            (n & low) << half | (n >> half ^ mix(mix(seed) ^ (n & low) << 3 ^ round)) & low
        });
        if n < count {
            return n;
        }
    }
}

impl Shuffle {
    /// Without a seed, everything stays in order.
    pub fn new(geometry: &Geometry, seed: Option<u64>) -> Self {
        Self {
            geometry: *geometry,
            seed,
        }
    }

    /// The workgroup that runs after `turn` others.
    pub fn workgroup(&self, turn: u64) -> u64 {
        self.seed.map_or(turn, |seed| {
            permuted(seed, self.geometry.workgroup_total(), turn)
        })
    }

    fn waves(&self, workgroup: u64) -> Option<Vec<u32>> {
        let seed = mix(self.seed?) ^ workgroup;
        let waves = self
            .geometry
            .workgroup_at(workgroup)
            .items()
            .div_ceil(self.geometry.wave_size)
            .into();
        Some(
            (0..waves)
                .map(|turn| permuted(seed, waves, turn) as u32)
                .collect(),
        )
    }
}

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
        let observer = observer.map(|observer| observer as _);
        runner(
            self.workgroup,
            self.poll,
            &mut Supervision {
                waves: self.waves.as_deref(),
                observer,
            },
        )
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
    let (total, start) = (shuffle.geometry.workgroup_total(), Instant::now());
    let mut next_progress = crate::schedule::PROGRESS_INTERVAL;
    for turn in 0..total {
        let workgroup = shuffle.workgroup(turn);
        if control.is_cancelled() {
            return Err(Stop::Interrupted(workgroup));
        }
        let poll = &mut |_| {
            let elapsed = start.elapsed();
            if let Some(progress) = control
                .progress
                .as_mut()
                .filter(|_| elapsed >= next_progress)
            {
                next_progress = elapsed + crate::schedule::PROGRESS_INTERVAL;
                progress(turn, total);
            }
            !control.is_cancelled() && control.timeout.is_none_or(|timeout| elapsed < timeout)
        };
        run(Turn {
            workgroup,
            waves: shuffle.waves(workgroup),
            poll,
        })?;
    }
    control
        .progress
        .iter_mut()
        .for_each(|progress| progress(total, total));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_give_different_permutations() {
        for count in [1, 2, 3, 4, 5, 16, 17, 1000] {
            let order = |seed| {
                (0..count)
                    .map(|n| permuted(seed, count, n))
                    .collect::<Vec<_>>()
            };
            for mut order in (0..20).map(order) {
                order.sort_unstable();
                assert!(order.into_iter().eq(0..count));
            }
            assert_eq!((1..20).any(|seed| order(seed) != order(0)), count > 1);
        }
        assert!(permuted(7, 1 << 63, (1 << 63) - 1) < 1 << 63);
    }
}
