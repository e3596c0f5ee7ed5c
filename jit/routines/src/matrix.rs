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
use wavejit_ir::matrix::{Element, Line, MAX_LANES, MatrixProduct, SELECTOR_BITS};

const DWORD: usize = size_of::<u32>();

/// One product of a plan.
pub struct Site {
    lines: Lines,
    /// If this is present, `lines` are those of its copy.
    staging: Option<Staging>,
}

/// Where the lines of a product's matrices are.
struct Lines {
    /// In a sparse product, B has all the choices of each term.
    factors: [Factor; 2],
    /// Those of each term, or none if the product is dense.
    selectors: Box<[PackedLine]>,
    addends: Box<[Place]>,
    results: Box<[Place]>,
    /// Whether writing some row of D would change another row of C.
    rows_collide: bool,
    flushes: bool,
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

        let packed = |slots: &[Place], bits: usize, line: &Line| {
            let bit = usize::from(line.index) * bits;
            PackedLine {
                place: group_of(slots[bit / 32], line),
                shift: bit as u32 % 32,
            }
        };
        let factor = |side: usize, lines: &[Line]| {
            let element = product.factors[side];
            let place = |line| packed(operands.factors[side], element.bits(), line);
            let terms = lines.iter().map(place).collect();
            Factor { element, terms }
        };

        let terms = &product.terms;
        let (rows_of_b, selectors) = if product.is_sparse {
            let last_of_a = &operands.factors[0][product.factor_dwords(0) - 1..];
            let selector = |term| packed(last_of_a, SELECTOR_BITS, term);
            (
                terms.iter().flat_map(|term| term.choices()).collect(),
                terms.iter().map(selector).collect(),
            )
        } else {
            (terms.clone(), Box::default())
        };

        let [addends, results] = [operands.addends, results].map(|slots| {
            let row = |row: &Line| group_of(slots[usize::from(row.index)], row);
            Box::from_iter(product.rows.iter().map(row))
        });
        Self {
            factors: [factor(0, terms), factor(1, &rows_of_b)],
            selectors,
            rows_collide: rows_collide(&addends, &results),
            addends,
            results,
            flushes: product.flushes,
        }
    }
}

fn rows_collide(addends: &[Place], results: &[Place]) -> bool {
    let row_bytes = (addends.len() * DWORD) as u32;
    let overlap =
        |a: &Place, b: &Place| a.in_frame == b.in_frame && a.offset.abs_diff(b.offset) < row_bytes;

    // Rows are written in order, so only the later addends are still needed.
    let mut rows = results.iter().enumerate();
    rows.any(|(row, result)| {
        addends[row + 1..]
            .iter()
            .any(|addend| overlap(addend, result))
    })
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
    let multiply = kernel::multiply::<R, SIZE, WIDTH, IS_FLOAT>;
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
