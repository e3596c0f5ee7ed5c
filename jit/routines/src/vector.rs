//! Vectors of dwords, so that a routine is written once for AVX2 and for AVX-512.
//!
//! Other threads may write a buffer while a kernel reads it. That would be undefined behaviour in
//! Rust, so whatever touches the kernel's memory is written in assembly, like generated code.

mod avx2;
mod avx512;
pub mod device;

pub use avx2::Ymm;
pub use avx512::Zmm;

use std::arch::x86_64::{__m128i, _mm_setzero_si128};
use std::mem::MaybeUninit;

/// The most dwords in a vector.
pub const MAX_LANES: usize = 16;

/// A vector of 32-bit lanes. A mask has a bit for each.
///
/// # Safety
/// Every method needs a processor with the type's instructions. Those that take a pointer need the
/// bytes that they describe to be accessible.
pub trait Vector: Copy {
    const LANES: usize;
    const BYTES: u32 = 4 * Self::LANES as u32;

    /// Reads a vector of the thread's own memory.
    unsafe fn read(from: *const u8) -> Self;
    /// Writes a vector of the thread's own memory.
    unsafe fn write(self, to: *mut u8);

    unsafe fn splat(bits: u32) -> Self;
    /// A vector of constants, from each lane's number.
    #[inline(always)]
    unsafe fn from_fn(dword: impl Fn(u32) -> u32) -> Self {
        // `array::from_fn` is not always inlined, and the lanes would then be computed each time.
        let mut dwords = [0; MAX_LANES];
        for (bits, lane) in dwords.iter_mut().zip(0..) {
            *bits = dword(lane);
        }
        // SAFETY: no vector is longer than the array.
        unsafe { Self::read(dwords.as_ptr().cast()) }
    }
    /// Each lane's number.
    unsafe fn lane_numbers() -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn shl(self, counts: Self) -> Self;
    unsafe fn shr(self, counts: Self) -> Self;
    unsafe fn shr_signed(self, counts: Self) -> Self;

    /// The lanes that are above `limit`, unsigned.
    unsafe fn above(self, limit: u32) -> u32;
    /// The lanes that have any of these bits.
    unsafe fn with_any_of(self, bits: u32) -> u32;
    /// Itself in the lanes of `mask`, and `other` in the rest.
    unsafe fn or_else(self, mask: u32, other: Self) -> Self;

    /// Adds `addend` to the 64-bit numbers in two vectors, and gives the low and the high halves.
    unsafe fn halves_of_sums(numbers: [Self; 2], addend: u64) -> [Self; 2];
    /// For each lane, the dword of two vectors that it names. Higher bits are ignored.
    unsafe fn pick(self, table: [Self; 2]) -> Self;
    /// Puts a vector together from its 128-bit parts.
    unsafe fn from_quads(quads: [__m128i; 4]) -> Self;
    /// In each 128-bit part, the first qwords of both vectors, and then the second ones.
    unsafe fn unzip_qwords(self, other: Self) -> [Self; 2];

    /// Loads a vector of the kernel's memory.
    unsafe fn load(from: *const u8) -> Self;
    /// Stores a vector to the kernel's memory.
    unsafe fn store(self, to: *mut u8);
    /// Stores the lanes of `mask` to the kernel's memory, and touches no other.
    unsafe fn store_masked(self, to: *mut u8, mask: u32);
}

/// Room for the 128-bit parts of any vector.
#[inline(always)]
pub fn no_quads() -> [__m128i; 4] {
    // SAFETY: every x86-64 processor has SSE2.
    [unsafe { _mm_setzero_si128() }; 4]
}

/// A vector's lanes in memory, from where they are loaded more cheaply than they are extracted.
#[repr(align(64))]
pub struct Spilled {
    _lanes: [u32; MAX_LANES],
}

/// Needs a processor with the vector's instructions.
#[inline(always)]
pub unsafe fn spill<V: Vector>(vector: V, room: &mut MaybeUninit<Spilled>) -> &[u32] {
    // SAFETY: there is room for any vector, and the caller vouches for the processor.
    unsafe { vector.write(room.as_mut_ptr().cast()) };

    // Otherwise the compiler would see through the memory, and extract after all.
    std::hint::black_box(&mut *room);

    // SAFETY: this many lanes have just been written.
    unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), V::LANES) }
}
