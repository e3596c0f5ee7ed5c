//! Loads and stores of the kernel's memory, of up to 128 bits. None needs alignment.
//!
//! # Safety
//! Each function needs a processor with AVX2, and the bytes that it describes to be accessible.

use std::arch::asm;
use std::arch::x86_64::{__m128i, _MM_HINT_T0, _mm_prefetch};

/// Loads 1, 2, 4 or 8 bytes, and extends them with zeros.
#[inline(always)]
pub unsafe fn load(from: *const u8, size: u32) -> u64 {
    let bits: u64;
    macro_rules! by {
        ($instruction:literal) => {
            // SAFETY: the caller vouches for `size` bytes, which is what the instruction reads.
            unsafe {
                asm!($instruction, bits = lateout(reg) bits, at = in(reg) from,
                    options(nostack, readonly, preserves_flags))
            }
        };
    }

    match size {
        1 => by!("movzx {bits:e}, byte ptr [{at}]"),
        2 => by!("movzx {bits:e}, word ptr [{at}]"),
        4 => by!("mov {bits:e}, [{at}]"),
        _ => by!("mov {bits}, [{at}]"),
    }
    bits
}

/// Stores the low 1, 2, 4 or 8 bytes of `bits`.
#[inline(always)]
pub unsafe fn store(to: *mut u8, size: u32, bits: u64) {
    macro_rules! by {
        ($instruction:literal) => {
            // SAFETY: the caller vouches for `size` bytes, which is what the instruction writes.
            unsafe {
                asm!($instruction, bits = in(reg) bits, at = in(reg) to,
                    options(nostack, preserves_flags))
            }
        };
    }

    match size {
        1 => by!("mov [{at}], {bits:l}"),
        2 => by!("mov [{at}], {bits:x}"),
        4 => by!("mov [{at}], {bits:e}"),
        _ => by!("mov [{at}], {bits}"),
    }
}

/// Asks for a cache line. Any address will do, since this cannot fault and reads nothing.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 processor has SSE.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

/// The dwords at four offsets. Loads are what bounds this, so the offsets are read in pairs.
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn load_dwords(start: *const u8, offsets: &[u32; 4]) -> __m128i {
    let pairs = offsets.as_ptr().cast::<u64>();
    let quad;
    // SAFETY: the offsets are two qwords, and the caller vouches for a dword at each offset.
    unsafe {
        asm!(
            "mov {low:e}, {first:e}",
            "shr {first}, 32",
            "vmovd {quad}, [{start} + {low}]",
            "vpinsrd {quad}, {quad}, [{start} + {first}], 1",
            "mov {low:e}, {second:e}",
            "shr {second}, 32",
            "vpinsrd {quad}, {quad}, [{start} + {low}], 2",
            "vpinsrd {quad}, {quad}, [{start} + {second}], 3",
            quad = out(xmm_reg) quad, start = in(reg) start, low = out(reg) _,
            first = inout(reg) pairs.read_unaligned() => _,
            second = inout(reg) pairs.add(1).read_unaligned() => _,
            options(nostack, readonly),
        );
    }
    quad
}

/// The qwords at two offsets.
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn load_qwords(start: *const u8, offsets: [u32; 2]) -> __m128i {
    let [a, b] = offsets.map(u64::from);
    let quad;
    // SAFETY: the caller vouches for a qword at each offset.
    unsafe {
        asm!(
            "vmovq {quad}, [{start} + {a}]",
            "vmovhps {quad}, {quad}, [{start} + {b}]",
            quad = out(xmm_reg) quad, start = in(reg) start, a = in(reg) a, b = in(reg) b,
            options(nostack, readonly, preserves_flags),
        );
    }
    quad
}

/// Stores 16 bytes.
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn store_quad(start: *mut u8, offset: u32, quad: __m128i) {
    // SAFETY: the caller vouches for those bytes.
    unsafe {
        asm!(
            "vmovdqu [{start} + {offset}], {quad}",
            quad = in(xmm_reg) quad, start = in(reg) start, offset = in(reg) u64::from(offset),
            options(nostack, preserves_flags),
        );
    }
}

/// The 16 bytes at an offset.
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn load_quad(start: *const u8, offset: u32) -> __m128i {
    let quad;
    // SAFETY: the caller vouches for those bytes.
    unsafe {
        asm!(
            "vmovdqu {quad}, [{start} + {offset}]",
            quad = out(xmm_reg) quad, start = in(reg) start, offset = in(reg) u64::from(offset),
            options(nostack, readonly, preserves_flags),
        );
    }
    quad
}
