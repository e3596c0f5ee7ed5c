//! Where an allocation's bytes lie in the host: on the heap, in a mapping, or in somebody else's
//! memory.

use memmap2::{MmapMut, MmapRaw};
use std::any::Any;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

pub(crate) const WORD: usize = 8;
const CACHE_LINE: usize = 64;
/// From this size on, storage is mapped, so that pages which are never touched cost nothing.
const MAPPED_FROM: usize = 1 << 18;
const HUGE_PAGE: usize = 2 << 20;

/// Some bytes, seen as the whole words that cover them.
pub(crate) struct Storage {
    /// The host address of the first byte, with its provenance exposed.
    address: usize,
    words: usize,
    /// Keeps the words alive and in place.
    _owner: Box<dyn Any + Send + Sync>,
}

// The owner is only ever dropped, so a panic cannot leave it half changed. Without these, no buffer could be
// used inside `catch_unwind`.
impl UnwindSafe for Storage {}
impl RefUnwindSafe for Storage {}

impl Storage {
    /// Zeroed bytes that start on a cache line.
    pub fn zeroed(len: usize) -> io::Result<Self> {
        let bytes = len.next_multiple_of(WORD);
        if bytes >= MAPPED_FROM {
            return Self::mapped(bytes);
        }

        let words = (0..(bytes + CACHE_LINE) / WORD).map(|_| AtomicU64::new(0));
        let words: Vec<_> = words.collect();
        let address = words.as_ptr().expose_provenance();
        Ok(Self {
            address: address.next_multiple_of(CACHE_LINE),
            words: bytes / WORD,
            _owner: Box::new(words),
        })
    }

    fn mapped(bytes: usize) -> io::Result<Self> {
        // Buffers that start at the same place in a page fight over cache sets when they are walked
        // together, so successive ones start nine lines apart.
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let stagger = MAPPINGS.fetch_add(1, Relaxed) % 8 * 9 * CACHE_LINE;
        let align = if bytes >= HUGE_PAGE {
            HUGE_PAGE
        } else {
            CACHE_LINE
        };

        let map = MmapMut::map_anon((bytes + stagger).next_multiple_of(align) + align)?;
        let map = MmapRaw::from(map);
        // Only a hint: without huge pages the buffer is merely slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);

        let address = map.as_mut_ptr().expose_provenance();
        Ok(Self {
            address: address.next_multiple_of(align) + stagger,
            words: bytes / WORD,
            _owner: Box::new(map),
        })
    }

    /// The `len` bytes at a host address, which need not be aligned.
    ///
    /// # Safety
    /// As for [`Allocation::borrowed`](crate::Allocation::borrowed).
    pub unsafe fn at(address: usize, len: usize, owner: Box<dyn Any + Send + Sync>) -> Self {
        let words = match len {
            0 => 0,
            _ => (address % WORD + len).div_ceil(WORD),
        };
        Self {
            address,
            words,
            _owner: owner,
        }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// How many bytes of the first word come before the first byte.
    #[inline]
    pub fn skew(&self) -> u64 {
        (self.address % WORD) as u64
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        if self.words == 0 {
            return &[];
        }
        let first = std::ptr::with_exposed_provenance(self.address - self.address % WORD);
        // SAFETY: the owner keeps the bytes mapped as long as `self` lives, and an aligned word lies
        // in one page, so the words that cover them are mapped too. Rust code reaches them only as
        // atomics. The plain accesses of generated code, or of a program that lent the bytes, are
        // outside Rust's model and at worst give a mix of bytes, any of which is a valid word.
        unsafe { std::slice::from_raw_parts(first, self.words) }
    }
}
