//! The micro-kernel for matrix products.
//!
//! A line of a matrix is one group of lanes of one slot, so its elements are adjacent. The kernel
//! widens some lines of A and B, adds their products to all the sums, and goes on to the next
//! lines. Each sum takes its terms in order, so every variant gives the bits of the definition.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(test)]
mod tests;

use super::state::State;
use crate::plan::{MatrixStep, Slot};
use smallvec::SmallVec;
use std::ops::Range;
use wavejit_ir::Type;
use wavejit_ir::matrix::{Element, MatrixProduct};

/// The bytes of a 32-bit number.
type Dword = [u8; 4];
type Dwords<const N: usize> = [Dword; N];
const ZERO: Dword = [0; 4];

/// How many terms are widened at a time.
const TERMS_AT_ONCE: usize = 16;

/// The offsets of a matrix's slots, in dwords. Slots are aligned to whole vectors.
type Offsets = SmallVec<[usize; 16]>;

/// A product, and where its slots are in `bytes`.
struct Job<'a> {
    product: &'a MatrixProduct,
    bytes: &'a mut [u8],
    /// The lanes in a slot.
    lanes: usize,
    factors: [Offsets; 2],
    addends: Offsets,
    results: Offsets,
}

pub fn multiply(state: &mut State, step: &MatrixStep) {
    let offsets = |slots: &[Slot]| -> Offsets {
        slots
            .iter()
            .map(|&slot| state.slot(slot).offset / size_of::<Dword>())
            .collect()
    };
    let mut job = Job {
        product: &step.product,
        lanes: state.compiled.variant.lanes() as usize,
        factors: [offsets(&step.factors[0]), offsets(&step.factors[1])],
        addends: offsets(&step.addends),
        results: offsets(&step.results),
        bytes: state.bytes,
    };
    job.run_on_this_processor();
}

/// The two inner loops, in a version for some processors.
trait Loops: Copy {
    /// Widens the element that is `shift` bits up in each dword of `packed`.
    fn widen<const N: usize>(
        self,
        element: Element,
        packed: &Dwords<N>,
        shift: u32,
        out: &mut Dwords<N>,
    );

    /// Adds `a[k][row] * b[k][column]` to each sum, for each `k` in turn.
    fn add_products<const N: usize>(
        self,
        ty: Type,
        factors: [&[Dwords<N>]; 2],
        sums: &mut [Dwords<N>; N],
    );
}

/// Plain Rust, for the compiler to vectorise.
#[derive(Clone, Copy)]
struct Portable;

impl Loops for Portable {
    fn widen<const N: usize>(
        self,
        element: Element,
        packed: &Dwords<N>,
        shift: u32,
        out: &mut Dwords<N>,
    ) {
        for (out, &dword) in out.iter_mut().zip(packed) {
            *out = element
                .widen(u32::from_ne_bytes(dword) >> shift)
                .to_ne_bytes();
        }
    }

    fn add_products<const N: usize>(
        self,
        ty: Type,
        factors: [&[Dwords<N>]; 2],
        sums: &mut [Dwords<N>; N],
    ) {
        if ty == Type::F32 {
            fold_terms(factors, sums, |operands| {
                let [a, b, sum] = operands.map(f32::from_ne_bytes);
                a.mul_add(b, sum).to_ne_bytes()
            });
        } else {
            fold_terms(factors, sums, |operands| {
                let [a, b, sum] = operands.map(u32::from_ne_bytes);
                a.wrapping_mul(b).wrapping_add(sum).to_ne_bytes()
            });
        }
    }
}

fn fold_terms<const N: usize>(
    [a, b]: [&[Dwords<N>]; 2],
    sums: &mut [Dwords<N>; N],
    multiply_add: impl Fn([Dword; 3]) -> Dword,
) {
    for (row, stored) in sums.iter_mut().enumerate() {
        // A copy can stay in registers.
        let mut row_sums = *stored;
        for (a, b) in a.iter().zip(b) {
            for (sum, &b) in row_sums.iter_mut().zip(b) {
                *sum = multiply_add([a[row], b, *sum]);
            }
        }
        *stored = row_sums;
    }
}

/// A vector that straddles two cache lines is slow to store and to load.
#[repr(align(64))]
struct Aligned<T>(T);

impl Job<'_> {
    fn run_on_this_processor(&mut self) {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = avx2::Avx2::detect() {
            return avx2.run(self);
        }
        self.run(Portable);
    }

    /// It is inlined in order to be compiled with its caller's features.
    #[inline(always)]
    fn run(&mut self, loops: impl Loops) {
        match self.product.size() {
            16 => self.run_sized::<16>(loops),
            32 => self.run_sized::<32>(loops),
            _ => unreachable!("the verifier allows no other size"),
        }
    }

    #[inline(always)]
    fn run_sized<const N: usize>(&mut self, loops: impl Loops) {
        let product = self.product;
        let (addends, results) = (&self.addends[..], &self.results[..]);
        let mut slots = Slots {
            dwords: self.bytes.as_chunks_mut().0,
            lanes: self.lanes,
        };
        let mut spare = [ZERO; N];

        let Aligned(sums) = &mut Aligned([[ZERO; N]; N]);
        for (sums, row) in sums.iter_mut().zip(&product.rows) {
            *sums = *slots.group(addends[usize::from(row.index)], row.group, &mut spare);
        }

        let Aligned(widened) = &mut Aligned([[[ZERO; N]; TERMS_AT_ONCE]; 2]);
        for terms in product.terms.chunks(TERMS_AT_ONCE) {
            for (side, lines) in widened.iter_mut().enumerate() {
                let (element, factor) = (product.factors[side], &self.factors[side][..]);
                let bits = element.bits();
                for (line, term) in lines.iter_mut().zip(terms) {
                    let bit = usize::from(term.index) * bits;
                    let packed = slots.group(factor[bit / 32], term.group, &mut spare);
                    loops.widen(element, packed, bit as u32 % 32, line);
                }
            }

            let factors = [&widened[0][..terms.len()], &widened[1][..terms.len()]];
            loops.add_products(product.sum_type(), factors, sums);
        }

        for (sums, row) in sums.iter().zip(&product.rows) {
            slots.set_group(results[usize::from(row.index)], row.group, sums);
        }

        // The other lanes hold no part of D, so their results are their addends.
        let holders = N * N / results.len();
        if holders < slots.lanes {
            for (addend, result) in addends.iter().zip(results) {
                let others = addend + holders..addend + slots.lanes;
                slots.dwords.copy_within(others, result + holders);
            }
        }
    }
}

/// The memory of the slots. A wave may lack some lanes of a group, or all.
struct Slots<'a> {
    dwords: &'a mut [Dword],
    lanes: usize,
}

impl Slots<'_> {
    /// Where the lanes of a group that the wave has are.
    #[inline(always)]
    fn range<const N: usize>(&self, slot: usize, group: u8) -> Range<usize> {
        let first = usize::from(group) * N;
        if first + N <= self.lanes {
            return slot + first..slot + first + N;
        }
        slot + first.min(self.lanes)..slot + self.lanes
    }

    /// One group of a slot. If lanes are missing it is put together in `spare`, with 0 for those.
    #[inline(always)]
    fn group<'a, const N: usize>(
        &'a self,
        slot: usize,
        group: u8,
        spare: &'a mut Dwords<N>,
    ) -> &'a Dwords<N> {
        let present = &self.dwords[self.range::<N>(slot, group)];
        if let Some(whole) = present.first_chunk() {
            return whole;
        }
        *spare = [ZERO; N];
        spare[..present.len()].copy_from_slice(present);
        spare
    }

    #[inline(always)]
    fn set_group<const N: usize>(&mut self, slot: usize, group: u8, dwords: &Dwords<N>) {
        let range = self.range::<N>(slot, group);
        let present = &mut self.dwords[range];
        match present.first_chunk_mut() {
            Some(whole) => *whole = *dwords,
            None => present.copy_from_slice(&dwords[..present.len()]),
        }
    }
}
