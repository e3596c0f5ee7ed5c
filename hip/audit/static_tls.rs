//! Undoes the harm that any auditor does to programs with much thread-local storage.
//!
//! Normally glibc sizes static thread-local storage once it has seen a program's libraries. With an auditor it does
//! so first, and leaves them under 2 KiB. A program that links jemalloc, ThreadSanitizer or rustc's driver then dies
//! with "cannot allocate memory in static TLS block". A tunable gives more room, but cannot be large for everyone,
//! since that room comes out of each thread's stack.
//!
//! So this adds up the libraries' storage as they are mapped, and if it does not fit, starts the program again with
//! the tunable set for that process alone. None of the program's code has run by then.

use crate::system_call::{CLOSE, EXECVE, OPENAT, PREAD, READLINKAT, system_call};
use crate::{PATH_MAX, after, c_string};
use core::ffi::{c_long, c_uint};
use core::mem::MaybeUninit;
use core::ptr;

/// Our entry of the environment, before its hexadecimal digits. glibc reads every entry of this name, so the user's
/// own stays as it is. The zeros tell ours from that.
const TUNABLE: &[u8] = b"GLIBC_TUNABLES=glibc.rtld.optional_static_tls=0x00000000";
const DIGITS: usize = 8;
/// What takes that entry's place once it has served. The list cannot shrink, as the auxiliary vector follows it.
const SERVED: &[u8] = b"WAVEJIT_RESTARTED=1\0";

/// The bytes that fit without the tunable.
const USUAL_ROOM: usize = 1024;
/// Room beyond what is known to be needed, which saves starting again for each small library that follows.
const HEADROOM: usize = 2048;
const MAX_VARIABLES: usize = 1 << 16;

const LM_ID_BASE: c_long = 0;
const LA_ACT_CONSISTENT: c_uint = 0;
const AT_BASE: usize = 7;
const AT_FDCWD: isize = -100;
const PT_TLS: u32 = 7;

/// What is known of a process that is still loading its libraries.
struct Startup {
    arguments: *const *const u8,
    environment: *mut [*const u8],
    /// Our entry in the environment, if the process has been started again.
    tunable: Option<*mut *const u8>,
    /// Whether the loader has come to the program itself.
    has_begun: bool,
    room: usize,
    needed: usize,
}

static mut STARTUP: Option<Startup> = None;

/// The start of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    name: *const u8,
}

#[repr(C)]
struct ElfHeader {
    before_segments_offset: [u8; 32],
    segments_offset: usize,
    before_segment_count: [u8; 16],
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    before_size: [u8; 36],
    size: usize,
    alignment: usize,
}

/// # Safety
/// Only before the program starts, with the lists that the kernel gave it.
pub unsafe fn begin(arguments: *const *const u8, environment: *mut [*const u8]) {
    let mut startup = Startup {
        arguments,
        environment,
        tunable: None,
        has_begun: false,
        room: USUAL_ROOM,
        needed: 0,
    };

    // SAFETY: see above; no other thread exists yet.
    unsafe {
        for entry in &mut *environment {
            if let Some(digits) = after(c_string(*entry), TUNABLE) {
                startup.room = from_hexadecimal(digits);
                startup.tunable = Some(entry);
            }
        }
        if !is_loader_the_program(environment) {
            STARTUP = Some(startup);
        }
    }
}

/// Whether this is `ld.so PROGRAM`, whose arguments the loader has changed, so that it cannot be started again.
unsafe fn is_loader_the_program(environment: *mut [*const u8]) -> bool {
    // SAFETY: the auxiliary vector follows the environment's null pointer, and ends with the key 0.
    unsafe {
        let mut entry = environment.cast::<usize>().add(environment.len() + 1);
        while *entry != 0 && *entry != AT_BASE {
            entry = entry.add(2);
        }
        *entry == 0 || *entry.add(1) == 0
    }
}

/// Counts a library that has been mapped, and asks to hear of none of its symbols.
///
/// # Safety
/// Only for the loader, which holds its lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objopen(object: &LinkMap, namespace: c_long, _: *mut usize) -> c_uint {
    // SAFETY: see above. A name is a C string.
    unsafe {
        let Some(startup) = &mut *(&raw mut STARTUP) else {
            return 0;
        };

        // Another auditor may be loaded first, into a namespace of its own.
        if namespace != LM_ID_BASE {
            return 0;
        }
        startup.has_begun = true;

        // The program has no name, and glibc has counted its storage. The kernel's vDSO has no path.
        if c_string(object.name).iter().any(|&byte| byte == b'/') {
            startup.needed += storage_of(object.name).unwrap_or(0);
        }
        if startup.needed > startup.room {
            start_again(startup);
        }
    }
    0
}

/// Notes that the program's own libraries are loaded. Those that it opens later share what is left, as they always do.
///
/// # Safety
/// Only for the loader, which holds its lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_activity(_: *mut usize, activity: c_uint) {
    if activity != LA_ACT_CONSISTENT {
        return;
    }

    // SAFETY: see above. The first such call comes before the program can have touched its environment.
    unsafe {
        if let Some(startup) = (*(&raw mut STARTUP)).take_if(|startup| startup.has_begun)
            && let Some(entry) = startup.tunable
        {
            *entry = SERVED.as_ptr();
        }
    }
}

/// The most that a library's thread-local storage takes, with its padding. It comes from the file, since the table
/// of segments need not be mapped.
unsafe fn storage_of(path: *const u8) -> Option<usize> {
    // SAFETY: the path is a C string, and any bytes make a header or a segment.
    unsafe {
        let read_only = 0;
        let file = system_call(OPENAT, [AT_FDCWD as usize, path as usize, read_only, 0]);
        let file = usize::try_from(file).ok()?;

        let storage = read_at::<ElfHeader>(file, 0).and_then(|header| {
            let indices = 0..usize::from(header.segment_count);
            let offsets =
                indices.map(|index| header.segments_offset + index * size_of::<Segment>());
            let mut segments = offsets.filter_map(|offset| read_at::<Segment>(file, offset));
            segments.find(|segment| segment.kind == PT_TLS)
        });
        system_call(CLOSE, [file, 0, 0, 0]);
        storage.map(|segment| segment.size + segment.alignment)
    }
}

/// # Safety
/// Any bytes must make a `T`.
unsafe fn read_at<T>(file: usize, offset: usize) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the kernel writes no more than the value's size, and the value is used only if it wrote all of that.
    unsafe {
        let len = system_call(
            PREAD,
            [file, value.as_mut_ptr() as usize, size_of::<T>(), offset],
        );
        (len == size_of::<T>() as isize).then(|| value.assume_init())
    }
}

/// Replaces the process by itself with more room. If that fails, the loader goes on, and may yet succeed.
unsafe fn start_again(startup: &Startup) {
    static mut ENTRY: [u8; TUNABLE.len() + DIGITS + 1] = [0; _];
    static mut ENVIRONMENT: [*const u8; MAX_VARIABLES] = [ptr::null(); _];
    static mut PROGRAM: [u8; PATH_MAX] = [0; _];

    let room = startup.needed + HEADROOM;
    if room >> (4 * DIGITS) != 0 || startup.environment.len() + 2 > MAX_VARIABLES {
        return;
    }

    // SAFETY: the loader's lock keeps other threads out. Each of the three arrays keeps a zero at its end.
    unsafe {
        let text = TUNABLE.iter().copied().chain(to_hexadecimal(room));
        for (slot, byte) in (*(&raw mut ENTRY)).iter_mut().zip(text) {
            *slot = byte;
        }

        let others = (*startup.environment).iter().copied();
        let others = others.filter(|&entry| after(c_string(entry), TUNABLE).is_none());
        let entries = others.chain([(&raw const ENTRY).cast()]);
        for (slot, entry) in (*(&raw mut ENVIRONMENT)).iter_mut().zip(entries) {
            *slot = entry;
        }

        // Running the link itself would name the process `exe`.
        let link = c"/proc/self/exe".as_ptr() as usize;
        let program = &raw mut PROGRAM as usize;
        if system_call(READLINKAT, [AT_FDCWD as usize, link, program, PATH_MAX - 1]) > 0 {
            let environment = &raw const ENVIRONMENT as usize;
            system_call(
                EXECVE,
                [program, startup.arguments as usize, environment, 0],
            );
        }
    }
}

fn to_hexadecimal(value: usize) -> impl Iterator<Item = u8> {
    (0..DIGITS)
        .rev()
        .map(move |place| b"0123456789abcdef"[(value >> (4 * place)) & 0xf])
}

fn from_hexadecimal(digits: &[u8]) -> usize {
    let values = digits
        .iter()
        .filter_map(|&digit| char::from(digit).to_digit(16));
    values.fold(0, |number, value| number << 4 | value as usize)
}
