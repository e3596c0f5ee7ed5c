//! Internal to `wavejit`, with no stable API: the routines that generated code calls directly.
//!
//! A routine does a step that is too long to emit at every place that needs it. It works on the
//! plan's slots in memory, and is told where those are by a *site*: a description of one step, which
//! is made when the kernel is compiled.
//!
//! The routines have a crate of their own so that they are optimised in every profile.

pub mod matrix;
#[cfg(target_arch = "x86_64")]
pub mod scattered;
#[cfg(target_arch = "x86_64")]
mod vector;

/// A set of vector instructions that this processor has.
///
/// Only [`Extension::detect`] makes one, so holding it is proof that its code can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extension(Width);

/// The size of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// 256 bits: AVX2, with FMA, F16C and BMI.
    Avx2,
    /// 512 bits: those, and AVX-512 F, BW, CD, DQ and VL.
    Avx512,
}

impl Width {
    /// The size of a vector.
    pub fn bytes(self) -> u32 {
        match self {
            Self::Avx2 => 32,
            Self::Avx512 => 64,
        }
    }
}

impl Extension {
    /// The instructions for vectors of this size, if the processor has them.
    #[cfg(target_arch = "x86_64")]
    pub fn detect(width: Width) -> Option<Self> {
        use std::arch::is_x86_feature_detected as has;

        let counts_bits = has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
        let has_avx2 = has!("avx2") && has!("fma") && has!("f16c") && counts_bits;
        let has_avx512 = has!("avx512f")
            && has!("avx512bw")
            && has!("avx512cd")
            && has!("avx512dq")
            && has!("avx512vl");

        // The calls follow the System V convention.
        let is_present = has_avx2 && (width == Width::Avx2 || has_avx512);
        (is_present && cfg!(unix)).then_some(Self(width))
    }

    /// No other architecture has any.
    #[cfg(not(target_arch = "x86_64"))]
    pub fn detect(_: Width) -> Option<Self> {
        None
    }

    /// Whether one instruction shifts a pair of vectors by a constant, as AVX-512's VBMI2 does.
    pub fn has_funnel_shifts(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Width::Avx512 {
            return std::arch::is_x86_feature_detected!("avx512vbmi2");
        }
        false
    }

    /// Clears the upper parts of the vector registers. While those are in use, some processors run
    /// code with 128-bit vectors, such as Rust's, far more slowly.
    #[inline]
    pub fn clear_upper_parts(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every extension includes AVX.
        unsafe {
            std::arch::x86_64::_mm256_zeroupper()
        }
    }

    /// The size of its vectors.
    pub fn width(self) -> Width {
        self.0
    }
}

/// The memory that the calling wave works in.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Wave {
    /// The thread's context.
    pub context: *mut u8,
    /// The wave's frame, which lies within the context.
    pub frame: *mut u8,
}

/// Where a slot is kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// Whether the offset counts from the wave's frame, rather than from the context.
    pub in_frame: bool,
    /// In bytes.
    pub offset: u32,
}

impl Place {
    /// The slot's first byte.
    #[inline(always)]
    pub fn of(self, wave: Wave) -> *mut u8 {
        let area = if self.in_frame {
            wave.frame
        } else {
            wave.context
        };
        area.wrapping_add(self.offset as usize)
    }
}

/// The memory that an access is in.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// Some buffer of the launch.
    Global {
        /// The offset in the context of a pointer to the table of windows.
        windows: u32,
        /// The offset in the context of the `u64` index of the last window.
        last_window: u32,
        /// The access moves on through its buffer as a loop goes round, so it pays to prefetch.
        prefetches: bool,
    },
    /// Some bytes of the context, whose addresses count from 0.
    Context {
        /// Their offset in the context.
        offset: u32,
        /// Their number.
        len: u32,
    },
}

/// How generated code calls a routine: with the step's site, the wave, one scalar, and the active
/// lanes. The answer is whether the workgroup must stop.
pub type Entry<Site> =
    unsafe extern "C" fn(site: &Site, wave: Wave, scalar: u64, mask: u64) -> bool;
