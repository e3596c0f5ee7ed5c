//! What a code generator can do. Nothing else in a plan depends on the machine.

use wavejit_routines::Extension;

/// The widths and the steps that a code generator has. The legaliser expands what it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The 32-bit lanes in one vector: a power of two, up to 16. A wave is padded to whole
    /// vectors, a run holds whole vectors, and a slot is aligned to one.
    pub vector_lanes: u32,
    /// The instructions that routines may use. Without any, gathers and scatters are made in line.
    pub extension: Option<Extension>,
    /// A load can leave out some lanes.
    pub masked_loads: bool,
    /// A store can leave the other lanes' bytes untouched. Without this, a code generator must
    /// still take a masked store to a workgroup's arrays, and may write the old bytes back.
    pub masked_stores: bool,
    /// One load or store can move several dwords for each lane.
    pub wide_accesses: bool,
    /// One store can give each lane an address of its own.
    pub scatters: bool,
    /// Lanes can be exchanged in registers.
    pub shuffles: bool,
    /// Matrix products are made in line. Otherwise each calls the micro-kernel in the service.
    pub matrix_products: bool,
    /// There are conversions between `f32` and `f16`. Without them it is the first pass over the
    /// IR that expands those, since the later passes simplify the arithmetic that results.
    pub f16_conversions: bool,
    /// There are funnel shifts, and so rotations. Without them the last pass over the IR expands
    /// those.
    pub funnel_shifts: bool,
}

impl Capabilities {
    pub fn vector_bytes(&self) -> u32 {
        4 * self.vector_lanes
    }
}
