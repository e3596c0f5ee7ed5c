//! Keeps the host's floating-point mode away from kernels.
//!
//! The program that wavejit lives in may flush denormals (any library built with `-ffast-math` can
//! turn that on), round another way, or trap on exceptions. A kernel's results must depend on none
//! of that, so whatever computes with a kernel's floats runs inside [`with_ieee_floats`]: the
//! engines, constant folding, the readers of literals, and `printf`.

/// Runs `work` with IEEE 754's default mode on this thread, and then puts the host's mode back.
///
/// Calls may nest. Where the mode is the default already, this costs one read of a register.
#[inline]
pub fn with_ieee_floats<T>(work: impl FnOnce() -> T) -> T {
    let host_mode = control::read();
    let mut restore = None;
    if host_mode & control::MODE_BITS != control::IEEE {
        restore = Some(Restore(host_mode));
        control::write(control::IEEE);
    }

    let result = out_of_line(work);
    drop(restore);
    result
}

/// The compiler does not know that arithmetic depends on the mode. It could move an inlined
/// operation past the change of mode, but it leaves those inside a call where they are.
#[inline(never)]
fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Puts a mode back, also when a panic unwinds.
struct Restore(control::Register);

impl Drop for Restore {
    fn drop(&mut self) {
        control::write(self.0);
    }
}

/// The MXCSR register.
#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub type Register = u32;

    /// All but the six flags that record past exceptions.
    pub const MODE_BITS: Register = 0xffc0;
    /// Rounding to nearest, denormals kept, and every exception masked.
    pub const IEEE: Register = 0x1f80;

    #[inline]
    pub fn read() -> Register {
        let mut mode: Register = 0;
        // SAFETY: the instruction writes four bytes, to `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn write(mode: Register) {
        // SAFETY: the instruction reads four bytes, from `mode`. That is either the mode which Rust
        // assumes, or the one which this thread had when it called us.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
    }
}

/// The FPCR register.
#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub type Register = u64;

    /// Past exceptions are recorded in another register.
    pub const MODE_BITS: Register = Register::MAX;
    /// Rounding to nearest, denormals kept, and no traps.
    pub const IEEE: Register = 0;

    #[inline]
    pub fn read() -> Register {
        let mode;
        // SAFETY: reading the register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn write(mode: Register) {
        // SAFETY: this is either the mode which Rust assumes, or the one which this thread had when
        // it called us.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

/// Other processors are taken to be in the default mode.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Register = u32;

    pub const MODE_BITS: Register = Register::MAX;
    pub const IEEE: Register = 0;

    pub fn read() -> Register {
        IEEE
    }

    pub fn write(_mode: Register) {}
}
