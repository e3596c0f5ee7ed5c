//! What a code generator can do. Nothing else in a plan depends on the machine.

use wavejit_ir::{Op, Type};
use wavejit_routines::{Extension, Width};

/// Whether cells of `size` bytes that lie `stride` apart are whole dwords, and so close together that
/// it pays to move them to their places in a few vectors, and to store those under masks.
pub fn are_dense(size: u32, stride: u32) -> bool {
    const MAX_CELLS_APART: u32 = 4;
    size >= 4 && stride.is_multiple_of(4) && stride <= MAX_CELLS_APART * size
}

/// The widths and the steps that a code generator has. The legaliser expands what it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The 32-bit lanes in the shortest vector. A wave is padded to whole ones, and a run holds
    /// whole ones.
    pub vector_lanes: u32,
    /// The instructions of the wide emitter and of the routines. Without any, Cranelift makes the
    /// stretches, and gathers and scatters are made in line.
    pub extension: Option<Extension>,
    /// A load can leave out some lanes.
    pub masked_loads: bool,
    /// A store of adjacent or [dense](are_dense) cells can leave the other lanes' bytes untouched.
    /// Otherwise a code generator must still take a masked store to a workgroup's arrays, and may
    /// write the old bytes back. AVX2 has such stores, but on AMD's processors a loop over the lanes
    /// is quicker.
    pub masked_stores: bool,
    /// One load or store can move two qwords for each lane.
    pub wide_accesses: bool,
    /// One store can give each lane an address of its own.
    pub scatters: bool,
    /// Lanes of 32 bits can be exchanged in registers.
    pub shuffles: bool,
    /// Matrix products are made in line. Otherwise each calls a routine.
    pub matrix_products: bool,
    /// There are conversions between `f32` and `f16`. Without them it is the first pass over the
    /// IR that expands those, since the later passes simplify the arithmetic that results.
    pub f16_conversions: bool,
    /// There are funnel shifts, and so rotations. Without them the last pass over the IR expands
    /// those.
    pub funnel_shifts: bool,
    /// There are `ldexp`, `mantissa` and `exponent`.
    pub float_scaling: bool,
}

impl Capabilities {
    /// Cranelift's vectors have 128 bits, on every machine, and no masks.
    pub const CRANELIFT: Self = Self {
        vector_lanes: 4,
        extension: None,
        masked_loads: false,
        masked_stores: false,
        wide_accesses: false,
        scatters: false,
        shuffles: false,
        matrix_products: false,
        f16_conversions: false,
        funnel_shifts: false,
        float_scaling: false,
    };

    /// Those of the wide emitter, or of Cranelift if there is no extension.
    pub fn of(extension: Option<Extension>) -> Self {
        let is_wide = extension.is_some();
        let is_avx512 = extension.is_some_and(|extension| extension.width() == Width::Avx512);
        Self {
            extension,
            masked_stores: is_avx512,
            wide_accesses: is_wide,
            shuffles: is_wide,
            f16_conversions: is_wide,
            funnel_shifts: is_wide,
            float_scaling: is_avx512,
            ..Self::CRANELIFT
        }
    }

    /// Whether an operation that the passes leave can be done on all lanes at once.
    pub fn has_operation(&self, op: Op, ty: Type) -> bool {
        self.extension
            .is_none_or(|extension| crate::wide::has_operation(extension.width(), op, ty))
    }

    /// The size of the longest vector. A slot holds whole ones, and is aligned to one.
    pub fn vector_bytes(&self) -> u32 {
        let of_extension = |extension: Extension| extension.width().bytes();
        self.extension.map_or(4 * self.vector_lanes, of_extension)
    }
}
