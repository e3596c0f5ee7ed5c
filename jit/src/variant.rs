//! What generated code is specialised on.

use crate::capabilities::Capabilities;
use std::array::from_fn;
use wavejit_memory::Dispatch;

/// The most runs that any wave is cut into.
pub const MAX_RUNS: u32 = 8;
/// A grid up to this size, with no offset, has ids that no small sum can overflow.
const SMALL_GRID: u32 = 1 << 30;
/// A grid of several rows up to this size, as of an image, has ids that also fit the 24-bit
/// multiplications with which image kernels make their addresses.
const IMAGE_GRID: u32 = 1 << 16;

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
    /// If there is no global offset, a size that no dimension is past. It has few values, so that
    /// launches share their code.
    pub grid_limit: Option<u32>,
    /// The length of a *run*: lanes whose local ids count up along the [axis](Self::axis), and are
    /// otherwise equal. Without runs, local ids are read from a table.
    pub run: Option<u32>,
}

/// The variants that one launch needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variants {
    pub main: Variant,
    /// For the workgroups that are partial along the axis, if their rows do not hold whole runs.
    pub edge: Option<Variant>,
}

impl Variants {
    pub fn of(dispatch: &Dispatch, capabilities: Capabilities) -> Self {
        let geometry = &dispatch.geometry;
        let (workgroup, wave_size) = (geometry.workgroup, geometry.wave_size);
        // The size of the last workgroup in each dimension, or 0 if it is whole.
        let partial: [u32; 3] = from_fn(|d| geometry.grid[d] % workgroup[d]);

        // This divides the number of work-items of every workgroup, whole or partial.
        let common_items: u32 = (0..3).map(|d| gcd(workgroup[d], partial[d])).product();
        let mut main = Variant {
            capabilities,
            workgroup,
            wave_size,
            group_bytes: dispatch.group_bytes,
            kernarg_bytes: dispatch.kernarg.len() as u32,
            full_waves: common_items.is_multiple_of(wave_size),
            divides: partial.map(|size| size == 0),
            grid_limit: grid_limit(geometry.grid).filter(|_| geometry.offset == [0; 3]),
            run: None,
        };
        main.run = main.longest_run();

        let cuts_last_row = |run| !partial[main.axis()].is_multiple_of(run);
        let breaks_runs = !main.is_one_row() && main.run.is_some_and(cuts_last_row);
        let edge = breaks_runs.then_some(Variant { run: None, ..main });
        Self { main, edge }
    }
}

impl Variant {
    /// The dimension in which ids count from lane to lane: x, unless the workgroup is 1 wide there.
    /// A *row* of the workgroup lies along it.
    pub fn axis(&self) -> usize {
        let first_wide = self.workgroup.iter().position(|&size| size > 1);
        first_wide.unwrap_or(0)
    }

    pub fn is_one_row(&self) -> bool {
        self.items() == self.workgroup[self.axis()]
    }

    /// Work-items in a workgroup that is not partial.
    fn items(&self) -> u32 {
        self.workgroup.iter().product()
    }

    /// The most runs that its wave is cut into. Each costs scalar work, so a wave has no more than
    /// four unless they have eight lanes each.
    pub fn max_runs(&self) -> u32 {
        (self.wave_size / 8).clamp(4, MAX_RUNS)
    }

    /// A run lies within one row and one wave, and holds whole vectors.
    fn longest_run(&self) -> Option<u32> {
        if self.is_one_row() {
            return Some(self.lanes());
        }
        let run = gcd(self.workgroup[self.axis()], self.wave_size);
        let holds_vectors = run.is_multiple_of(self.capabilities.vector_lanes);
        (holds_vectors && self.wave_size / run <= self.max_runs()).then_some(run)
    }

    /// The variant with the shortest wave that holds the whole workgroup and divides this one's
    /// wave, if that is shorter.
    pub fn with_shorter_wave(&self) -> Option<Self> {
        let wave_size = self.items().next_power_of_two();
        if wave_size >= self.wave_size || !self.wave_size.is_multiple_of(wave_size) {
            return None;
        }
        let mut shorter = Self {
            wave_size,
            full_waves: wave_size == self.items() && self.divides == [true; 3],
            ..*self
        };

        // A run that divides a sound one is sound. Otherwise every row must be whole.
        let may_have_runs = self.run.is_some() || self.divides[self.axis()];
        shorter.run = shorter.longest_run().filter(|_| may_have_runs);
        Some(shorter)
    }

    /// The wave size, padded to whole vectors. Padding lanes are never active.
    pub fn lanes(&self) -> u32 {
        // The lanes of a vector are a power of two, so no division is needed.
        let spare = self.capabilities.vector_lanes - 1;
        (self.wave_size + spare) & !spare
    }

    /// The lanes that a slot has room for, which fill the longest vectors.
    pub fn slot_lanes(&self) -> u32 {
        self.lanes()
            .next_multiple_of(self.capabilities.vector_bytes() / 4)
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
        self.items().div_ceil(self.wave_size)
    }
}

fn grid_limit(grid: [u32; 3]) -> Option<u32> {
    let fits = |limit| grid.iter().all(|&size| size <= limit);
    if grid[1] > 1 && fits(IMAGE_GRID) {
        Some(IMAGE_GRID)
    } else {
        fits(SMALL_GRID).then_some(SMALL_GRID)
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
