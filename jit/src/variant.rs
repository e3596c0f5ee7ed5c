//! What generated code is specialised on.

use std::array::from_fn;
use wavejit_memory::Dispatch;

/// Lanes in one vector.
pub const VECTOR: u32 = 4;
/// The most runs that a wave is cut into.
pub const MAX_RUNS: u32 = 4;
/// A grid up to this size, with no offset, has ids that no small sum can overflow.
pub const SMALL_GRID: u32 = 1 << 30;

/// The facts about a launch that its code relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub workgroup: [u32; 3],
    pub wave_size: u32,
    pub group_bytes: u32,
    pub kernarg_bytes: u32,
    /// Every lane of every wave has a work-item.
    pub full_waves: bool,
    /// Per dimension, the workgroup size divides the grid.
    pub divides: [bool; 3],
    /// There is no global offset, and no dimension is past [`SMALL_GRID`].
    pub small_ids: bool,
    /// The length of a *run*: lanes that share y and z and count up in x. Without runs, local ids are read
    /// from a table.
    pub run: Option<u32>,
}

impl Variant {
    /// The variant for a launch, and another for its last column of workgroups if their runs differ.
    pub fn of(dispatch: &Dispatch) -> (Self, Option<Self>) {
        let geometry = &dispatch.geometry;
        let (workgroup, wave_size) = (geometry.workgroup, geometry.wave_size);
        let rest: [u32; 3] = from_fn(|d| geometry.grid[d] % workgroup[d]);
        let divides = from_fn(|d| rest[d] == 0);
        let is_row = workgroup[1] * workgroup[2] == 1;
        let run = if is_row {
            Some(wave_size.next_multiple_of(VECTOR))
        } else {
            Some(gcd(workgroup[0], wave_size))
                .filter(|run| run % VECTOR == 0 && wave_size / run <= MAX_RUNS)
        };
        let common_items: u32 = (0..3).map(|d| gcd(workgroup[d], rest[d])).product();
        let main = Self {
            workgroup,
            wave_size,
            group_bytes: dispatch.group_bytes,
            kernarg_bytes: dispatch.kernarg.len() as u32,
            full_waves: common_items.is_multiple_of(wave_size),
            divides,
            small_ids: geometry.offset == [0; 3]
                && geometry.grid.iter().all(|&size| size <= SMALL_GRID),
            run,
        };
        let breaks_runs = !is_row && run.is_some_and(|run| !rest[0].is_multiple_of(run));
        (main, breaks_runs.then_some(Self { run: None, ..main }))
    }

    /// The wave size, padded to whole vectors. Padding lanes are never active.
    pub fn lanes(&self) -> u32 {
        self.wave_size.next_multiple_of(VECTOR)
    }

    /// Lanes per run; a wave without runs counts as one.
    pub fn run_lanes(&self) -> u32 {
        self.run.unwrap_or(self.lanes())
    }

    pub fn runs(&self) -> usize {
        (self.lanes() / self.run_lanes()) as usize
    }

    /// Waves in a workgroup that is not partial.
    pub fn waves(&self) -> u32 {
        self.workgroup
            .iter()
            .product::<u32>()
            .div_ceil(self.wave_size)
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
