//! The loops of a matrix product, for any kind of [`Row`].
//!
//! Everything here is inlined, in order to be compiled with its caller's features. That is also why
//! it has plain loops: a closure would not have those features.

use super::row::{COLUMNS, Dwords, Row};
use super::{Factor, Lines, PackedLine};
use crate::Wave;
use std::mem::MaybeUninit;
use wavejit_ir::matrix::Element;

/// How many terms are widened at a time.
pub const TERMS_AT_ONCE: usize = 16;

/// Room for widened lines. A vector that straddles two cache lines is slow to store and to load.
#[repr(align(64))]
struct Widened<const WIDTH: usize>([MaybeUninit<[Dwords; WIDTH]>; TERMS_AT_ONCE]);

/// Reads every operand before it writes any result.
///
/// # Safety
/// The processor must have the features of `R`. `lines` must be those of a product of this size and
/// type, and lie in memory of `wave` that nothing else is using.
#[inline(always)]
pub unsafe fn multiply<R: Row, const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(
    lines: &Lines,
    wave: Wave,
) {
    let (addends, results) = (&lines.addends[..SIZE], &lines.results[..SIZE]);
    let mut room =
        [const { Widened([MaybeUninit::<[Dwords; WIDTH]>::uninit(); TERMS_AT_ONCE]) }; 2];
    let [a_room, b_room] = &mut room;
    let [a, b] = &lines.factors;

    // SAFETY: the caller vouches for the features and the lines, each of which has `WIDTH` rows.
    unsafe {
        let mut sums = [[R::new([0; COLUMNS]); WIDTH]; SIZE];
        for (sums, addend) in sums.iter_mut().zip(addends) {
            *sums = addend.of(wave).cast::<[R; WIDTH]>().read_unaligned();
        }

        let mut first = 0;
        while first < a.terms.len() {
            let a = widen_some::<R, WIDTH>(a, first, wave, a_room);
            let b = widen_some::<R, WIDTH>(b, first, wave, b_room);
            add_products::<R, SIZE, WIDTH, IS_FLOAT>(a, b, &mut sums);
            first += TERMS_AT_ONCE;
        }

        for (sums, result) in sums.iter().zip(results) {
            result.of(wave).cast::<[R; WIDTH]>().write_unaligned(*sums);
        }
    }
}

/// Widens as many of a factor's lines as fit in `room`, from the `first` on.
#[inline(always)]
unsafe fn widen_some<'a, R: Row, const WIDTH: usize>(
    factor: &Factor,
    first: usize,
    wave: Wave,
    room: &'a mut Widened<WIDTH>,
) -> &'a [[Dwords; WIDTH]] {
    let terms = &factor.terms[first..];
    let terms = &terms[..terms.len().min(TERMS_AT_ONCE)];

    // SAFETY: as for `multiply`. Each arm writes a line of the room for each term.
    unsafe {
        // Each type gets a loop of its own, with no test in it.
        match factor.element {
            Element::F32 => widen_lines::<R, WIDTH>(Element::F32, terms, wave, room),
            Element::F16 => widen_lines::<R, WIDTH>(Element::F16, terms, wave, room),
            Element::Bf16 => widen_lines::<R, WIDTH>(Element::Bf16, terms, wave, room),
            Element::Fp8 => widen_lines::<R, WIDTH>(Element::Fp8, terms, wave, room),
            Element::Bf8 => widen_lines::<R, WIDTH>(Element::Bf8, terms, wave, room),
            Element::I8 => widen_lines::<R, WIDTH>(Element::I8, terms, wave, room),
            Element::U8 => widen_lines::<R, WIDTH>(Element::U8, terms, wave, room),
            Element::I4 => widen_lines::<R, WIDTH>(Element::I4, terms, wave, room),
            Element::U4 => widen_lines::<R, WIDTH>(Element::U4, terms, wave, room),
        }
        std::slice::from_raw_parts(room.0.as_ptr().cast(), terms.len())
    }
}

#[inline(always)]
unsafe fn widen_lines<R: Row, const WIDTH: usize>(
    element: Element,
    terms: &[PackedLine],
    wave: Wave,
    room: &mut Widened<WIDTH>,
) {
    for (term, widened) in terms.iter().zip(&mut room.0) {
        // SAFETY: as for `multiply`.
        unsafe {
            let mut line = term.place.of(wave).cast::<[R; WIDTH]>().read_unaligned();
            for row in &mut line {
                *row = widen(element, row.shift_right(term.shift));
            }
            widened
                .as_mut_ptr()
                .cast::<[R; WIDTH]>()
                .write_unaligned(line);
        }
    }
}

/// [`Element::widen`] of each dword, with the processor's conversion from f16.
#[inline(always)]
unsafe fn widen<R: Row>(element: Element, packed: R) -> R {
    let mut dwords = packed.dwords();

    // SAFETY: the caller vouches for the features.
    unsafe {
        match element {
            Element::F16 => return packed.widen_f16(),
            Element::Bf8 => {
                for dword in &mut dwords {
                    *dword <<= 8;
                }
                return R::new(dwords).widen_f16();
            }
            Element::Fp8 => {
                let mut fields = dwords;
                for field in &mut fields {
                    *field = (*field & 0x80) << 8 | (*field & 0x7f) << 7;
                }
                let values = R::new(fields).widen_f16().dwords();
                for (dword, &value) in dwords.iter_mut().zip(&values) {
                    let is_nan = *dword & 0x7f == 0x7f;
                    let value = f32::from_bits(value) * 256.0;
                    *dword = if is_nan { -f32::NAN } else { value }.to_bits();
                }
            }
            _ => {
                for dword in &mut dwords {
                    *dword = element.widen(*dword);
                }
            }
        }
    }
    R::new(dwords)
}

/// Adds `a[k][row] * b[k][column]` to each sum, for each `k` in turn.
#[inline(always)]
unsafe fn add_products<R: Row, const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(
    a: &[[Dwords; WIDTH]],
    b: &[[Dwords; WIDTH]],
    sums: &mut [[R; WIDTH]; SIZE],
) {
    for block in 0..SIZE / R::BLOCK_ROWS {
        let first = block * R::BLOCK_ROWS;
        for part in 0..WIDTH {
            // A copy can stay in registers. No kind of row has a greater block than this.
            let mut held = [sums[first][part]; COLUMNS];
            for row in 0..R::BLOCK_ROWS {
                held[row] = sums[first + row][part];
            }

            for (a, b) in a.iter().zip(b) {
                let (a, b) = (a.as_flattened(), R::new(b[part]));
                for row in 0..R::BLOCK_ROWS {
                    // SAFETY: the caller vouches for the features.
                    held[row] = unsafe { held[row].add_product::<IS_FLOAT>(a[first + row], b) };
                }
            }

            for row in 0..R::BLOCK_ROWS {
                sums[first + row][part] = held[row];
            }
        }
    }
}
