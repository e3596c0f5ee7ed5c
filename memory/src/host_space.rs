//! One address space for the host and the device, as HIP has.
//!
//! Each window that the device uses is reserved in the host too. So no host pointer is ever taken
//! for a device pointer, and the host crashes if it reads through one, as it would beside a GPU.
//! Pinned memory is mapped inside the reservation, at its device address.

use crate::slot::{Slot, window_addresses};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use wavejit_ir::address::LOW_WINDOWS;

/// Linux allows a process 65,530 mappings. So where a window has at least this many slots, it is
/// opened whole, once, for all its pinned buffers.
const CROWDED: usize = 256;

/// What the host has made of one window.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    /// It is mapped with no access.
    Reserved,
    /// It is mapped for reading and writing.
    Open,
    /// The host has something of its own there.
    Foreign,
}

#[derive(Default)]
struct State {
    claims: HashMap<usize, Claim>,
    /// The end of each piece of pinned memory, by its start. A launch may keep a piece alive after
    /// its slot has been freed.
    pinned: BTreeMap<u64, u64>,
}

/// The host's side of a device's windows.
pub(crate) struct HostSpace {
    /// Reservations would use up a limit such as `ulimit -v`, so under one there are none.
    reserves: bool,
    state: Mutex<State>,
}

impl HostSpace {
    pub fn new() -> Self {
        Self {
            reserves: getrlimit(Resource::As).current.is_none(),
            state: Mutex::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the host out of a window, unless it is there already.
    pub fn claim(&self, window: usize) -> bool {
        if !self.reserves || window >= LOW_WINDOWS {
            return true;
        }
        let reserve = || match map_if_vacant(&window_addresses(window), ProtFlags::empty()) {
            Ok(()) => Claim::Reserved,
            Err(_) => Claim::Foreign,
        };
        *self.lock().claims.entry(window).or_insert_with(reserve) != Claim::Foreign
    }

    /// Maps `len` zeroed bytes at `start`, which is a page of a slot in a claimed window.
    ///
    /// The error is `AlreadyExists` if another slot may do.
    pub fn pin(self: &Arc<Self>, slot: Slot, start: u64, len: u64) -> io::Result<PinnedPages> {
        let page = rustix::param::page_size() as u64;
        let pages = start..start + len.max(1).next_multiple_of(page);

        let mut state = self.lock();
        let before = state.pinned.range(..pages.end).next_back();
        if before.is_some_and(|(_, &end)| end > pages.start) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }

        match state.claims.get_mut(&slot.window) {
            Some(Claim::Open) => {}
            Some(claim @ Claim::Reserved) if Slot::per_window(slot.bits) >= CROWDED => {
                let window = window_addresses(slot.window);
                // SAFETY: the range is our own reservation. Nothing in it is in use, since all the
                // slots of a window have one size, and so none has been pinned by itself.
                unsafe {
                    open(&window)?;
                    // A huge page for each small buffer would exhaust the memory. A host without
                    // them refuses the advice.
                    let _ = mm::madvise(pointer(&window), size(&window), Advice::LinuxNoHugepage);
                }
                *claim = Claim::Open;
            }
            // SAFETY: the pages are in our own reservation, and overlap no others that are pinned.
            Some(Claim::Reserved) => unsafe { open(&pages)? },
            Some(Claim::Foreign) | None => {
                map_if_vacant(&pages, ProtFlags::READ | ProtFlags::WRITE)?;
            }
        }

        state.pinned.insert(pages.start, pages.end);
        Ok(PinnedPages {
            space: self.clone(),
            window: slot.window,
            pages,
        })
    }
}

impl Drop for HostSpace {
    fn drop(&mut self) {
        for (&window, &claim) in &self.lock().claims {
            if claim != Claim::Foreign {
                let window = window_addresses(window);
                // SAFETY: we mapped the window, and no `PinnedPages` is left to use it.
                let _ = unsafe { mm::munmap(pointer(&window), size(&window)) };
            }
        }
    }
}

/// Readable and writable pages whose host address is their device address.
pub(crate) struct PinnedPages {
    space: Arc<HostSpace>,
    window: usize,
    pages: Range<u64>,
}

impl PinnedPages {
    pub fn addresses(&self) -> Range<u64> {
        self.pages.clone()
    }
}

impl Drop for PinnedPages {
    fn drop(&mut self) {
        let mut state = self.space.lock();
        let (start, len) = (pointer(&self.pages), size(&self.pages));

        // SAFETY: the pages are ours, and the allocation that used them is being dropped. Pages that
        // stay mapped read as zeros again. If a call fails, memory is only leaked: the range then
        // stays in `pinned`, and is never handed out again.
        let released = unsafe {
            match state.claims.get(&self.window) {
                Some(Claim::Open) => mm::madvise(start, len, Advice::LinuxDontNeed),
                Some(Claim::Reserved) => mm::madvise(start, len, Advice::LinuxDontNeed)
                    .and_then(|()| mm::mprotect(start, len, MprotectFlags::empty())),
                Some(Claim::Foreign) | None => mm::munmap(start, len),
            }
        };
        if released.is_ok() {
            state.pinned.remove(&self.pages.start);
        }
    }
}

fn pointer(range: &Range<u64>) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(range.start as usize)
}

fn size(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

fn map_if_vacant(range: &Range<u64>, access: ProtFlags) -> io::Result<()> {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
    // SAFETY: with `FIXED_NOREPLACE` the call fails rather than replace any mapping.
    let mapped = unsafe { mm::mmap_anonymous(pointer(range), size(range), access, flags)? };

    // Valgrind and some sandboxes take the address as a mere hint.
    if mapped.expose_provenance() as u64 != range.start {
        // SAFETY: we have just mapped this, and nothing uses it.
        unsafe { mm::munmap(mapped, size(range))? };
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    Ok(())
}

/// Lets reserved pages be read and written.
///
/// # Safety
/// They must belong to a reservation of the caller's.
unsafe fn open(range: &Range<u64>) -> io::Result<()> {
    let access = MprotectFlags::READ | MprotectFlags::WRITE;
    // SAFETY: the caller owns the pages.
    unsafe { Ok(mm::mprotect(pointer(range), size(range), access)?) }
}
