//! The micro-kernel for matrix products.
//!
//! A line of a matrix is one group of lanes of one slot, so its elements are adjacent, and a
//! [`Site`] knows where each line is. The kernel widens some lines of A and B, adds their products
//! to all the sums, and goes on to the next lines. Each sum takes its terms in order, so every
//! variant gives the bits of the definition.

mod kernel;
mod row;
#[cfg(test)]
mod tests;

use crate::{Entry, Extension, Place, Wave};
use row::{Portable, Row};
use wavejit_ir::Type;
use wavejit_ir::matrix::{Element, Line, MAX_LANES, MatrixProduct};

const DWORD: usize = size_of::<u32>();

/// One product of a plan.
pub struct Site {
    lines: Lines,
    /// If this is present, `lines` are those of its copy.
    staging: Option<Staging>,
}

/// Where the lines of a product's matrices are.
struct Lines {
    factors: [Factor; 2],
    addends: Box<[Place]>,
    results: Box<[Place]>,
}

/// A or B.
struct Factor {
    element: Element,
    terms: Box<[PackedLine]>,
}

/// A line whose elements lie `shift` bits up in their dwords.
#[derive(Clone, Copy)]
struct PackedLine {
    place: Place,
    shift: u32,
}

/// For a wave whose lanes are not just those that the product spans. The kernel then works on a
/// copy of the operands, which has zeros for missing lanes, and adds to C in place. So a lane that
/// holds no part of D gets its addends.
struct Staging {
    operands: Box<[Place]>,
    results: Box<[Place]>,
    /// The lanes of the wave.
    lanes: usize,
}

impl Site {
    /// A product on slots of `lanes` dwords. Results may share their slots with any operands.
    ///
    /// # Panics
    /// If the product is not well formed, or has other numbers of operands or results.
    pub fn new(
        product: &MatrixProduct,
        operands: &[Place],
        results: &[Place],
        lanes: usize,
    ) -> Self {
        assert!(product.check().is_ok() && operands.len() == product.operand_count());
        assert_eq!(results.len(), product.result_count());

        let size = product.size();
        let holders = size * size / results.len();
        let is_in_wave = |term: &Line| (usize::from(term.group) + 1) * size <= lanes;
        if holders == lanes && product.terms.iter().all(is_in_wave) {
            return Self {
                lines: Lines::new(product, operands, results),
                staging: None,
            };
        }

        let staging = Staging {
            operands: operands.into(),
            results: results.into(),
            lanes,
        };
        let copy_of = |number: usize| Place {
            in_frame: false,
            offset: (number * staging.copied_lanes() * DWORD) as u32,
        };
        let copies: Vec<_> = (0..operands.len()).map(copy_of).collect();
        Self {
            lines: Lines::new(product, &copies, product.split(&copies).addends),
            staging: Some(staging),
        }
    }

    /// The routine for this site. It takes no scalar and no mask, and never stops the workgroup.
    ///
    /// Whoever calls it must give a wave that has the site's slots, which nothing else is using.
    pub fn entry(&self, extension: Option<Extension>) -> Entry<Self> {
        let is_float = self.lines.factors[0].element.sum_type() == Type::F32;
        match (self.lines.addends.len(), is_float) {
            (16, true) => entry::<16, 1, true>(extension),
            (16, false) => entry::<16, 1, false>(extension),
            (32, true) => entry::<32, 2, true>(extension),
            (32, false) => entry::<32, 2, false>(extension),
            _ => unreachable!("a well-formed product has no other size"),
        }
    }
}

impl Lines {
    fn new(product: &MatrixProduct, operands: &[Place], results: &[Place]) -> Self {
        let operands = product.split(operands);
        let group_of = |slot: Place, line: &Line| Place {
            offset: slot.offset + (usize::from(line.group) * product.size() * DWORD) as u32,
            ..slot
        };

        let factor = |side: usize| {
            let element = product.factors[side];
            let packed = |term: &Line| {
                let bit = usize::from(term.index) * element.bits();
                PackedLine {
                    place: group_of(operands.factors[side][bit / 32], term),
                    shift: bit as u32 % 32,
                }
            };
            let terms = product.terms.iter().map(packed).collect();
            Factor { element, terms }
        };
        let rows_in = |slots: &[Place]| {
            let row = |row: &Line| group_of(slots[usize::from(row.index)], row);
            product.rows.iter().map(row).collect()
        };

        Self {
            factors: [factor(0), factor(1)],
            addends: rows_in(operands.addends),
            results: rows_in(results),
        }
    }
}

impl Staging {
    /// The lanes of each slot of the copy.
    fn copied_lanes(&self) -> usize {
        self.lanes.max(MAX_LANES)
    }

    /// Runs `multiply` on a copy of the operands, and hands out the results.
    ///
    /// # Safety
    /// As for [`Site::entry`]. `multiply` must be safe to call on the copy.
    #[inline(never)]
    unsafe fn run(&self, wave: Wave, lines: &Lines, multiply: unsafe fn(&Lines, Wave)) {
        let bytes = self.lanes * DWORD;
        let stride = self.copied_lanes() * DWORD;
        let mut copy = vec![0u8; self.operands.len() * stride];
        for (operand, slot) in self.operands.iter().zip(copy.chunks_mut(stride)) {
            // SAFETY: the wave has this slot, and the copy's is at least as long.
            unsafe { slot.as_mut_ptr().copy_from(operand.of(wave), bytes) };
        }

        let context = copy.as_mut_ptr();
        let frame = context;
        // SAFETY: the lines lie in the copy, whose slots have every lane that a product can span.
        unsafe { multiply(lines, Wave { context, frame }) };

        let sums = copy
            .chunks(stride)
            .skip(self.operands.len() - self.results.len());
        for (result, slot) in self.results.iter().zip(sums) {
            // SAFETY: as for the operands.
            unsafe { result.of(wave).copy_from(slot.as_ptr(), bytes) };
        }
    }
}

/// The routine for `SIZE` rows, each of `WIDTH` [`Row`]s.
fn entry<const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(
    extension: Option<Extension>,
) -> Entry<Site> {
    match extension.map(Extension::width) {
        #[cfg(target_arch = "x86_64")]
        Some(crate::Width::Avx512) => routine::<row::Avx512, SIZE, WIDTH, IS_FLOAT>,
        #[cfg(target_arch = "x86_64")]
        Some(crate::Width::Avx2) => routine::<row::Avx2, SIZE, WIDTH, IS_FLOAT>,
        _ => routine::<Portable, SIZE, WIDTH, IS_FLOAT>,
    }
}

unsafe extern "C" fn routine<
    R: Row,
    const SIZE: usize,
    const WIDTH: usize,
    const IS_FLOAT: bool,
>(
    site: &Site,
    wave: Wave,
    _scalar: u64,
    _mask: u64,
) -> bool {
    let multiply = R::multiply::<SIZE, WIDTH, IS_FLOAT>;
    // SAFETY: `entry` chose `R` by the processor's features, and the rest by the site's shape. The
    // caller vouches for the slots, and without staging every line lies wholly within one.
    unsafe {
        match &site.staging {
            None => multiply(&site.lines, wave),
            Some(staging) => staging.run(wave, &site.lines, multiply),
        }
    }
    false
}
