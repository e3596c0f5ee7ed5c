//! How fast this machine reads memory, as a yardstick for decoding.

use std::hint::black_box;
use std::time::Instant;

/// More than any cache holds.
const BYTES: usize = 1 << 30;

/// Bytes per second, in the best of several passes by `threads` threads. The memory is written
/// first, so that its pages are real.
pub fn measure(threads: usize) -> f64 {
    let words: Vec<u64> = (0..BYTES as u64 / 8).collect();
    let pass = |_| {
        let start = Instant::now();
        std::thread::scope(|scope| {
            for part in black_box(&words).chunks(words.len().div_ceil(threads)) {
                scope.spawn(move || black_box(part.iter().fold(0, |all, word| all ^ word)));
            }
        });
        BYTES as f64 / start.elapsed().as_secs_f64()
    };
    (0..10).map(pass).fold(0., f64::max)
}
