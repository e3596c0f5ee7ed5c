//! The bytes of one allocation, as atomic words.

use crate::Written;
use memmap2::{MmapMut, MmapRaw};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Mutex, OnceLock, PoisonError};
use wavejit_ir::address::MAX_ALLOCATION;

/// Why memory could not be had.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum AllocError {
    #[error("a buffer of {0} bytes is past the limit of {MAX_ALLOCATION} bytes")]
    TooLarge(u64),
    #[error("the host has no room for a buffer of {0} bytes: {1}")]
    Host(u64, std::io::Error),
    #[error("more than {0} buffers are alive at once")]
    TooMany(usize),
}

const CACHE_LINE: usize = 64;
const MAPPED_FROM: usize = 1 << 18;
const HUGE_PAGE: usize = 2 << 20;

enum Storage {
    Heap(Box<[AtomicU64]>),
    Mapped(MmapRaw),
}

/// What reports call an allocation that a kernel reaches through a pointer in its data.
#[derive(Clone)]
pub struct Label {
    /// Its name.
    pub name: String,
    /// The position of the argument that leads to it.
    pub argument: usize,
}

/// Zeroed bytes that start on a cache line and are padded to a whole word.
pub struct Allocation {
    storage: Storage,
    first_word: usize,
    len: u64,
    /// For one that starts as never written: what has been since, and whether that may have missed a write.
    written: Option<Box<(Written, AtomicBool)>>,
    label: OnceLock<Label>,
}

/// Held by every atomic access that straddles two words.
static STRADDLING: Mutex<()> = Mutex::new(());

impl Allocation {
    /// Allocates `len` bytes.
    pub fn zeroed(len: u64) -> Result<Self, AllocError> {
        let bytes = usize::try_from(len)
            .ok()
            .filter(|_| len <= MAX_ALLOCATION)
            .ok_or(AllocError::TooLarge(len))?;
        let bytes = bytes.next_multiple_of(8);
        if bytes < MAPPED_FROM {
            let words: Box<[_]> = (0..(bytes + CACHE_LINE) / 8)
                .map(|_| AtomicU64::new(0))
                .collect();
            let first_word = words.as_ptr().addr().wrapping_neg() % CACHE_LINE / 8;
            return Ok(Self {
                storage: Storage::Heap(words),
                first_word,
                len,
                written: None,
                label: OnceLock::new(),
            });
        }
        // Buffers that start at the same place in a page fight over cache sets when walked together.
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let stagger = MAPPINGS.fetch_add(1, Relaxed) % 8 * 9 * CACHE_LINE;
        let align = if bytes >= HUGE_PAGE {
            HUGE_PAGE
        } else {
            CACHE_LINE
        };
        let map = MmapMut::map_anon((bytes + stagger).next_multiple_of(align) + align);
        let map = MmapRaw::from(map.map_err(|error| AllocError::Host(len, error))?);
        // Only a hint: without huge pages the buffer is merely slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let first_word = (map.as_ptr().addr().wrapping_neg() % align + stagger) / 8;
        Ok(Self {
            storage: Storage::Mapped(map),
            first_word,
            len,
            written: None,
            label: OnceLock::new(),
        })
    }

    /// Allocates `len` bytes that the checker takes as never written.
    pub fn unwritten(len: u64) -> Result<Self, AllocError> {
        let zeroed = Self::zeroed(len)?;
        Ok(Self {
            written: Some(Box::new((Written::new(len)?, false.into()))),
            ..zeroed
        })
    }

    /// The bytes that have been written, unless all count as such.
    #[inline]
    pub fn written(&self) -> Option<&Written> {
        self.written
            .as_deref()
            .filter(|(_, is_void)| !is_void.load(Relaxed))
            .map(|(written, _)| written)
    }

    /// From now on all bytes count as written.
    pub(crate) fn assume_written(&self) {
        self.written
            .iter()
            .for_each(|written| written.1.store(true, Relaxed));
    }

    /// Names it in reports. The first label stays.
    pub fn set_label(&self, label: Label) {
        self.label.get_or_init(|| label);
    }

    /// What [`Allocation::set_label`] gave it.
    pub fn label(&self) -> Option<&Label> {
        self.label.get()
    }

    /// The size in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether the size is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The host address of the first byte, for generated code.
    pub fn host_address(&self) -> usize {
        self.words().as_ptr().expose_provenance()
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        let all = match &self.storage {
            Storage::Heap(words) => words,
            // SAFETY: the mapping is page-aligned, initialised, writable and lives as long as `self`, and Rust
            // code reaches it only through this slice of atomics. Generated code's plain accesses are outside Rust's
            // model, and at worst give it a mix of bytes, any of which is a valid word.
            Storage::Mapped(map) => unsafe {
                std::slice::from_raw_parts(map.as_mut_ptr().cast(), map.len() / 8)
            },
        };
        &all[self.first_word..][..self.len.div_ceil(8) as usize]
    }

    /// Copies bytes out.
    ///
    /// # Panics
    /// If the range passes the last word.
    pub fn read(&self, offset: u64, out: &mut [u8]) {
        let (head, rest) = out.split_at_mut(out.len().min(offset.wrapping_neg() as usize % 8));
        let (whole, tail) = rest.as_chunks_mut::<8>();
        let first = offset.div_ceil(8) as usize;
        let words = self.words();
        if !head.is_empty() {
            head.copy_from_slice(
                &words[first - 1].load(Relaxed).to_le_bytes()[offset as usize % 8..][..head.len()],
            );
        }
        for (bytes, word) in whole.iter_mut().zip(&words[first..]) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
        assert!(
            first + whole.len() <= words.len(),
            "read past the end of an allocation"
        );
        if !tail.is_empty() {
            tail.copy_from_slice(
                &words[first + whole.len()].load(Relaxed).to_le_bytes()[..tail.len()],
            );
        }
    }

    /// Copies bytes in.
    ///
    /// # Panics
    /// If the range passes the last word.
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        self.written()
            .into_iter()
            .for_each(|written| written.add(offset..offset + bytes.len() as u64));
        let (head, rest) = bytes.split_at(bytes.len().min(offset.wrapping_neg() as usize % 8));
        let (whole, tail) = rest.as_chunks::<8>();
        for (word, bytes) in self.words()[offset.div_ceil(8) as usize..][..whole.len()]
            .iter()
            .zip(whole)
        {
            word.store(u64::from_le_bytes(*bytes), Relaxed);
        }
        for (at, part) in [
            (offset, head),
            (offset + (bytes.len() - tail.len()) as u64, tail),
        ] {
            if !part.is_empty() {
                self.update_within_word(at, part.len() as u32, |_| from_bytes(part));
            }
        }
    }

    /// Reads 1 to 8 bytes, with acquire order if `atomic`.
    pub fn load(&self, offset: u64, size: u32, atomic: bool) -> u64 {
        if straddles(offset, size) {
            let _guard = atomic.then(|| STRADDLING.lock().unwrap_or_else(PoisonError::into_inner));
            let mut bytes = [0; 8];
            self.read(offset, &mut bytes[..size as usize]);
            u64::from_le_bytes(bytes)
        } else {
            self.words()[offset as usize / 8].load(SeqCst) >> (offset % 8 * 8) & ones(size)
        }
    }

    /// Atomically replaces 1 to 8 bytes by a function of them, and gives the old ones.
    pub fn update(&self, offset: u64, size: u32, new: impl Fn(u64) -> u64) -> u64 {
        if !straddles(offset, size) {
            return self.update_within_word(offset, size, new);
        }
        let _guard = STRADDLING.lock().unwrap_or_else(PoisonError::into_inner);
        let old = self.load(offset, size, false);
        self.write(offset, &new(old).to_le_bytes()[..size as usize]);
        old
    }

    fn update_within_word(&self, offset: u64, size: u32, new: impl Fn(u64) -> u64) -> u64 {
        let shift = offset % 8 * 8;
        let field = ones(size) << shift;
        let replace =
            |word: u64| Some(word & !field | new((word & field) >> shift) << shift & field);
        let (Ok(word) | Err(word)) =
            self.words()[offset as usize / 8].fetch_update(SeqCst, SeqCst, replace);
        (word & field) >> shift
    }
}

fn straddles(offset: u64, size: u32) -> bool {
    offset % 8 + u64::from(size) > 8
}

fn ones(size: u32) -> u64 {
    u64::MAX >> (64 - 8 * size)
}

/// Up to 8 little-endian bytes as a number.
pub(crate) fn from_bytes(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
