//! The loops of a matrix product, for any kind of [`Row`].
//!
//! A [`Pass`] is all inlined, in order to be compiled with its caller's features. That is also why
//! it has plain loops: a closure would not have those features.

use super::row::{COLUMNS, Dwords, Row};
use super::{Lines, PackedLine};
use crate::{Place, Wave};
use std::mem::MaybeUninit;
use wavejit_ir::matrix::{CHOICES, Element};

/// How many lines of a factor are widened at a time.
pub const TERMS_AT_ONCE: usize = 32;

/// Room for widened lines. A vector that straddles two cache lines is slow to store and to load.
#[repr(align(64))]
struct Widened<const WIDTH: usize>([MaybeUninit<[Dwords; WIDTH]>; TERMS_AT_ONCE]);

/// Some terms, and the sums that they are added to.
pub struct Pass<'a, const SIZE: usize> {
    /// Of A and of B.
    factors: [(Element, &'a [PackedLine]); 2],
    selectors: &'a [PackedLine],
    wave: Wave,
    before: Sums<'a, SIZE>,
    after: Sums<'a, SIZE>,
}

/// The widened lines of a pass.
struct Terms<'a, const WIDTH: usize> {
    a: &'a [[Dwords; WIDTH]],
    b: &'a [[Dwords; WIDTH]],
    /// None in a dense product.
    selectors: &'a [[Dwords; WIDTH]],
}

/// Where the sums are before or after a pass.
#[derive(Clone, Copy)]
struct Sums<'a, const SIZE: usize> {
    rows: &'a [Place; SIZE],
    wave: Wave,
    flushes: bool,
}

/// The rows of a matrix that is the whole of a context.
const fn adjacent_rows<const SIZE: usize>() -> [Place; SIZE] {
    let mut rows = [Place {
        in_frame: false,
        offset: 0,
    }; SIZE];
    let mut row = 0;
    while row < SIZE {
        rows[row].offset = (row * SIZE * size_of::<u32>()) as u32;
        row += 1;
    }
    rows
}

/// Writes over no operand that it has yet to read.
///
/// # Safety
/// The processor must have the features of `R`. `lines` must be those of a product of this size and
/// type, and lie in memory of `wave` that nothing else is using.
pub unsafe fn multiply<R: Row, const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(
    lines: &Lines,
    wave: Wave,
) {
    let [a, b] = &lines.factors;

    let [addends, results] = [&lines.addends, &lines.results].map(|rows| Sums::<SIZE> {
        rows: rows.first_chunk().expect("the size is the product's"),
        wave,
        flushes: lines.flushes,
    });
    let mut spare_room = MaybeUninit::<[[R; WIDTH]; SIZE]>::uninit();
    let context = spare_room.as_mut_ptr().cast();
    let spare = Sums {
        rows: &const { adjacent_rows() },
        wave: Wave {
            context,
            frame: context,
        },
        flushes: false,
    };

    // The last pass writes D. Where that would spoil C, one more pass, with no terms, is the last.
    let spoils_addends = lines.rows_collide && R::BLOCK_ROWS < SIZE * WIDTH;
    let choices = if lines.selectors.is_empty() {
        1
    } else {
        CHOICES
    };
    let (mut sums, mut first) = (addends, 0);
    loop {
        let end = a.terms.len().min(first + TERMS_AT_ONCE / choices);
        let is_last = end == a.terms.len() && !(first == 0 && spoils_addends);
        let pass = Pass {
            factors: [
                (a.element, &a.terms[first..end]),
                (b.element, &b.terms[first * choices..end * choices]),
            ],
            selectors: lines.selectors.get(first..end).unwrap_or_default(),
            wave,
            before: sums,
            after: if is_last { results } else { spare },
        };

        // SAFETY: the caller vouches for the features and the lines. The spare sums are read only
        // after a pass has written them.
        unsafe { R::run::<SIZE, WIDTH, IS_FLOAT>(&pass) };
        if is_last {
            return;
        }
        (sums, first) = (spare, end);
    }
}

/// Reads all factors before it writes a sum.
///
/// # Safety
/// As for [`multiply`], with the lines of `pass`.
#[inline(always)]
pub unsafe fn run<R: Row, const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(
    pass: &Pass<SIZE>,
) {
    let mut room =
        [const { Widened([MaybeUninit::<[Dwords; WIDTH]>::uninit(); TERMS_AT_ONCE]) }; 3];
    let [a_room, b_room, selector_room] = &mut room;
    let ([(a_type, a), (b_type, b)], wave) = (pass.factors, pass.wave);

    // SAFETY: the caller vouches for the features and the lines, each of which has `WIDTH` rows.
    unsafe {
        let terms = Terms {
            a: widen_some::<R, WIDTH>(a_type, a, wave, a_room),
            b: widen_some::<R, WIDTH>(b_type, b, wave, b_room),
            selectors: widen_lines::<R, WIDTH>(Element::U8, pass.selectors, wave, selector_room),
        };
        add_products::<R, SIZE, WIDTH, IS_FLOAT>(&terms, pass.before, pass.after);
    }
}

/// [`widen_lines`], with a loop for each type that has no test in it.
#[inline(always)]
unsafe fn widen_some<'a, R: Row, const WIDTH: usize>(
    element: Element,
    lines: &[PackedLine],
    wave: Wave,
    room: &'a mut Widened<WIDTH>,
) -> &'a [[Dwords; WIDTH]] {
    // SAFETY: as for `multiply`.
    unsafe {
        match element {
            Element::F32 => widen_lines::<R, WIDTH>(Element::F32, lines, wave, room),
            Element::F16 => widen_lines::<R, WIDTH>(Element::F16, lines, wave, room),
            Element::Bf16 => widen_lines::<R, WIDTH>(Element::Bf16, lines, wave, room),
            Element::Fp8 => widen_lines::<R, WIDTH>(Element::Fp8, lines, wave, room),
            Element::Bf8 => widen_lines::<R, WIDTH>(Element::Bf8, lines, wave, room),
            Element::Fp8Fnuz => widen_lines::<R, WIDTH>(Element::Fp8Fnuz, lines, wave, room),
            Element::Bf8Fnuz => widen_lines::<R, WIDTH>(Element::Bf8Fnuz, lines, wave, room),
            Element::I8 => widen_lines::<R, WIDTH>(Element::I8, lines, wave, room),
            Element::U8 => widen_lines::<R, WIDTH>(Element::U8, lines, wave, room),
            Element::I4 => widen_lines::<R, WIDTH>(Element::I4, lines, wave, room),
            Element::U4 => widen_lines::<R, WIDTH>(Element::U4, lines, wave, room),
        }
    }
}

/// Widens as many of `lines` as fit in `room`.
#[inline(always)]
unsafe fn widen_lines<'a, R: Row, const WIDTH: usize>(
    element: Element,
    lines: &[PackedLine],
    wave: Wave,
    room: &'a mut Widened<WIDTH>,
) -> &'a [[Dwords; WIDTH]] {
    for (packed, widened) in lines.iter().zip(&mut room.0) {
        // SAFETY: as for `multiply`.
        unsafe {
            let mut line = packed.place.of(wave).cast::<[R; WIDTH]>().read_unaligned();
            for row in &mut line {
                *row = widen(element, row.shift_right(packed.shift));
            }
            widened
                .as_mut_ptr()
                .cast::<[R; WIDTH]>()
                .write_unaligned(line);
        }
    }

    // SAFETY: the loop wrote this many lines.
    unsafe { std::slice::from_raw_parts(room.0.as_ptr().cast(), lines.len().min(TERMS_AT_ONCE)) }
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

/// Turns each denormal of these rows into the zero of its sign.
#[inline(always)]
fn flush<R: Row>(rows: &mut [R]) {
    const SIGN: u32 = 1 << 31;
    const EXPONENT: u32 = 0xff << 23;

    for row in rows {
        let mut dwords = row.dwords();
        for dword in &mut dwords {
            *dword &= if *dword & EXPONENT == 0 { SIGN } else { !0 };
        }
        *row = R::new(dwords);
    }
}

/// Adds `a[k][row] * b[k][column]` to each sum, for each `k` in turn, a block of rows at a time.
#[inline(always)]
unsafe fn add_products<R: Row, const SIZE: usize, const WIDTH: usize, const IS_FLOAT: bool>(
    terms: &Terms<WIDTH>,
    before: Sums<SIZE>,
    after: Sums<SIZE>,
) {
    let height = R::BLOCK_ROWS / WIDTH;
    for block in 0..SIZE / height {
        let first = block * height;
        // These stay in registers. No kind of row has a greater block than this.
        let mut block = [[R::new([0; COLUMNS]); WIDTH]; COLUMNS];
        let held = &mut block[..height];

        // SAFETY: as for `multiply`.
        unsafe {
            for (row, sums) in held.iter_mut().enumerate() {
                let place = before.rows[first + row].of(before.wave);
                *sums = place.cast::<[R; WIDTH]>().read_unaligned();
            }
            if IS_FLOAT && before.flushes {
                flush(held.as_flattened_mut());
            }

            if terms.selectors.is_empty() {
                for (a, b) in terms.a.iter().zip(terms.b) {
                    for (row, sums) in held.iter_mut().enumerate() {
                        let a = a.as_flattened()[first + row];
                        add_line::<R, WIDTH, IS_FLOAT>(sums, a, b);
                    }
                }
            } else {
                let choices = terms.b.as_chunks::<CHOICES>().0;
                for ((a, b), selectors) in terms.a.iter().zip(choices).zip(terms.selectors) {
                    for (row, sums) in held.iter_mut().enumerate() {
                        let a = a.as_flattened()[first + row];
                        let b = &b[selectors.as_flattened()[first + row] as usize % CHOICES];
                        add_line::<R, WIDTH, IS_FLOAT>(sums, a, b);
                    }
                }
            }

            if IS_FLOAT && after.flushes {
                flush(held.as_flattened_mut());
            }
            for (row, sums) in held.iter_mut().enumerate() {
                let place = after.rows[first + row].of(after.wave);
                place.cast::<[R; WIDTH]>().write_unaligned(*sums);
            }
        }
    }
}

#[inline(always)]
unsafe fn add_line<R: Row, const WIDTH: usize, const IS_FLOAT: bool>(
    sums: &mut [R; WIDTH],
    a: u32,
    b: &[Dwords; WIDTH],
) {
    for (sum, &b) in sums.iter_mut().zip(b) {
        // SAFETY: the caller vouches for the features.
        *sum = unsafe { sum.add_product::<IS_FLOAT>(a, R::new(b)) };
    }
}
