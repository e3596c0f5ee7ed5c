//! What generated code is specialised on.

use crate::capabilities::Capabilities;
use std::array::from_fn;
use wavejit_memory::Dispatch;

/// The most runs that a wave is cut into.
pub const MAX_RUNS: u32 = 4;
/// A grid up to this size, with no offset, has ids that no small sum can overflow.
pub const SMALL_GRID: u32 = 1 << 30;

/// The facts about a launch, and about the code generator, that a plan relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub capabilities: Capabilities,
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
    /// The length of a *run*: lanes that share y and z and count up in x. Without runs, local ids
    /// are read from a table.
    pub run: Option<u32>,
}

/// The variants that one launch needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variants {
    pub main: Variant,
    /// For the workgroups that are partial in x, if their rows do not hold whole runs.
    pub edge: Option<Variant>,
}

impl Variants {
    pub fn of(dispatch: &Dispatch, capabilities: Capabilities) -> Self {
        let geometry = &dispatch.geometry;
        let (workgroup, wave_size) = (geometry.workgroup, geometry.wave_size);
        // The size of the last workgroup in each dimension, or 0 if it is whole.
        let partial: [u32; 3] = from_fn(|d| geometry.grid[d] % workgroup[d]);

        // A run lies within one row and one wave, and holds whole vectors.
        let is_one_row = workgroup[1] * workgroup[2] == 1;
        let run = if is_one_row {
            Some(wave_size.next_multiple_of(capabilities.vector_lanes))
        } else {
            let run = gcd(workgroup[0], wave_size);
            let pays = run.is_multiple_of(capabilities.vector_lanes) && wave_size / run <= MAX_RUNS;
            pays.then_some(run)
        };

        // This divides the number of work-items of every workgroup, whole or partial.
        let common_items: u32 = (0..3).map(|d| gcd(workgroup[d], partial[d])).product();
        let is_small = geometry.grid.iter().all(|&size| size <= SMALL_GRID);
        let main = Variant {
            capabilities,
            workgroup,
            wave_size,
            group_bytes: dispatch.group_bytes,
            kernarg_bytes: dispatch.kernarg.len() as u32,
            full_waves: common_items.is_multiple_of(wave_size),
            divides: partial.map(|size| size == 0),
            small_ids: is_small && geometry.offset == [0; 3],
            run,
        };

        let breaks_runs = !is_one_row && run.is_some_and(|run| !partial[0].is_multiple_of(run));
        let edge = breaks_runs.then_some(Variant { run: None, ..main });
        Self { main, edge }
    }
}

impl Variant {
    /// The wave size, padded to whole vectors. Padding lanes are never active.
    pub fn lanes(&self) -> u32 {
        // The lanes of a vector are a power of two, so no division is needed.
        let spare = self.capabilities.vector_lanes - 1;
        (self.wave_size + spare) & !spare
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
        let items: u32 = self.workgroup.iter().product();
        items.div_ceil(self.wave_size)
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
