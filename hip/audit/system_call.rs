//! The few system calls that the module makes, on x86-64 and AArch64.

use core::arch::asm;

const IS_X86: bool = cfg!(target_arch = "x86_64");

pub const CLOSE: usize = if IS_X86 { 3 } else { 57 };
pub const EXECVE: usize = if IS_X86 { 59 } else { 221 };
pub const OPENAT: usize = if IS_X86 { 257 } else { 56 };
pub const PREAD: usize = if IS_X86 { 17 } else { 67 };
pub const READLINKAT: usize = if IS_X86 { 267 } else { 78 };

/// Gives the call's result, which is negative for an error.
pub unsafe fn system_call(number: usize, [a, b, c, d]: [usize; 4]) -> isize {
    let result;
    // SAFETY: these are Linux's conventions, and the caller answers for the call itself.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall",
            inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            lateout("rcx") _, lateout("r11") _,
        );
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d);
    }
    result
}
