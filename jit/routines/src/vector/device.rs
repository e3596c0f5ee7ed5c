//! Loads and stores of the kernel's memory, of up to 128 bits. None needs alignment.
//!
//! # Safety
//! Each function needs a processor with AVX2, and the bytes that it describes to be accessible.

use std::arch::asm;
use std::arch::x86_64::__m128i;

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

/// The dwords at four offsets.
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn load_dwords(start: *const u8, offsets: [u32; 4]) -> __m128i {
    let [a, b, c, d] = offsets.map(u64::from);
    let quad;
    // SAFETY: the caller vouches for a dword at each offset.
    unsafe {
        asm!(
            "vmovd {quad}, [{start} + {a}]",
            "vpinsrd {quad}, {quad}, [{start} + {b}], 1",
            "vpinsrd {quad}, {quad}, [{start} + {c}], 2",
            "vpinsrd {quad}, {quad}, [{start} + {d}], 3",
            quad = out(xmm_reg) quad, start = in(reg) start,
            a = in(reg) a, b = in(reg) b, c = in(reg) c, d = in(reg) d,
            options(nostack, readonly, preserves_flags),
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
