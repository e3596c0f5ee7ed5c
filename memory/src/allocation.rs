//! The bytes of one allocation, read and written as atomic words.

use crate::Written;
use crate::storage::{Storage, WORD};
use std::any::Any;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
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
    #[error("no address is left, with {0} buffers alive at once")]
    TooMany(usize),
    #[error("pinned memory needs a device that shares the host's address space")]
    NotInHostSpace,
}

/// What reports call an allocation that a kernel reaches through a pointer in its data.
#[derive(Clone)]
pub struct Label {
    /// Its name.
    pub name: String,
    /// The position of the argument that leads to it.
    pub argument: usize,
}

/// Follows the writes to an allocation that starts as never written.
struct Tracking {
    written: Written,
    /// A write may have been missed, so every byte counts as written.
    is_void: AtomicBool,
}

/// The bytes of a buffer. Offsets count from the first, wherever that lies in a word.
pub struct Allocation {
    storage: Storage,
    len: u64,
    is_borrowed: bool,
    is_pinned: bool,
    tracking: Option<Box<Tracking>>,
    label: OnceLock<Label>,
}

/// Held by every atomic access that straddles two words.
static STRADDLING: Mutex<()> = Mutex::new(());

impl Allocation {
    fn new(storage: Storage, len: u64) -> Self {
        Self {
            storage,
            len,
            is_borrowed: false,
            is_pinned: false,
            tracking: None,
            label: OnceLock::new(),
        }
    }

    pub(crate) fn check_len(len: u64) -> Result<usize, AllocError> {
        match usize::try_from(len) {
            Ok(bytes) if len <= MAX_ALLOCATION => Ok(bytes),
            _ => Err(AllocError::TooLarge(len)),
        }
    }

    /// Allocates `len` zeroed bytes, which start on a cache line.
    pub fn zeroed(len: u64) -> Result<Self, AllocError> {
        match Storage::zeroed(Self::check_len(len)?) {
            Ok(storage) => Ok(Self::new(storage, len)),
            Err(error) => Err(AllocError::Host(len, error)),
        }
    }

    /// Allocates `len` bytes that the checker takes as never written.
    pub fn unwritten(len: u64) -> Result<Self, AllocError> {
        Self::zeroed(len)?.tracked()
    }

    /// From now on, the checker takes the bytes as never written until something writes them.
    pub fn tracked(mut self) -> Result<Self, AllocError> {
        self.tracking = Some(Box::new(Tracking {
            written: Written::new(self.len)?,
            is_void: AtomicBool::new(false),
        }));
        Ok(self)
    }

    /// The `len` bytes of the host's own memory at `start`. `owner` is dropped when no launch can
    /// reach them any more.
    ///
    /// # Safety
    /// Until then the bytes must stay readable, and writable unless they are mapped as read-only
    /// and never written through this allocation. Any launch on the device may touch them, so no
    /// Rust reference to them may be in use while one runs.
    pub unsafe fn borrowed(
        start: *mut u8,
        len: u64,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Self, AllocError> {
        let bytes = Self::check_len(len)?;
        // SAFETY: the caller promises the same.
        let storage = unsafe { Storage::at(start.expose_provenance(), bytes, owner) };
        Ok(Self {
            is_borrowed: true,
            ..Self::new(storage, len)
        })
    }

    /// The first `len` bytes of pinned pages.
    #[cfg(target_os = "linux")]
    pub(crate) fn pinned(pages: crate::host_space::PinnedPages, len: u64) -> Self {
        let addresses = pages.addresses();
        assert!(len <= addresses.end - addresses.start);
        // SAFETY: the pages hold the bytes, and stay readable and writable until they are dropped.
        let storage =
            unsafe { Storage::at(addresses.start as usize, len as usize, Box::new(pages)) };
        Self {
            is_pinned: true,
            ..Self::new(storage, len)
        }
    }

    /// Whether the host reaches it at its device address, while kernels run too.
    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// Whether it is the host's own memory.
    pub fn is_borrowed(&self) -> bool {
        self.is_borrowed
    }

    /// The bytes that have been written, unless all count as such.
    #[inline]
    pub fn written(&self) -> Option<&Written> {
        match &self.tracking {
            Some(tracking) if !tracking.is_void.load(Relaxed) => Some(&tracking.written),
            _ => None,
        }
    }

    /// From now on all bytes count as written.
    pub fn assume_written(&self) {
        if let Some(tracking) = &self.tracking {
            tracking.is_void.store(true, Relaxed);
        }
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
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether the size is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The host address of the first byte, for generated code.
    pub fn host_address(&self) -> usize {
        self.storage.address()
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        self.storage.words()
    }

    /// Where the byte at `offset` lies.
    #[inline]
    fn position(&self, offset: u64) -> Position {
        let byte = (offset + self.storage.skew()) as usize;
        Position {
            word: byte / WORD,
            byte: byte % WORD,
        }
    }

    /// Copies bytes out.
    ///
    /// # Panics
    /// If the range passes the last word.
    pub fn read(&self, offset: u64, out: &mut [u8]) {
        let start = self.position(offset);
        let (head, rest) = out.split_at_mut(start.bytes_to_next_word().min(out.len()));
        let (middle, tail) = rest.as_chunks_mut::<WORD>();
        let bytes_of = |word: &AtomicU64| word.load(Relaxed).to_le_bytes();

        let mut words = &self.words()[start.word..];
        if !head.is_empty() {
            head.copy_from_slice(&bytes_of(&words[0])[start.byte..][..head.len()]);
            words = &words[1..];
        }
        let (middle_words, later_words) = words.split_at(middle.len());
        for (bytes, word) in middle.iter_mut().zip(middle_words) {
            *bytes = bytes_of(word);
        }
        if !tail.is_empty() {
            tail.copy_from_slice(&bytes_of(&later_words[0])[..tail.len()]);
        }
    }

    /// Copies bytes in.
    ///
    /// # Panics
    /// If the range passes the last word.
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        if let Some(written) = self.written() {
            written.add(offset..offset + bytes.len() as u64);
        }

        let start = self.position(offset);
        let (head, rest) = bytes.split_at(start.bytes_to_next_word().min(bytes.len()));
        let (middle, tail) = rest.as_chunks::<WORD>();
        let first_whole = start.word + usize::from(!head.is_empty());

        // Part of a word is replaced atomically, since another thread may be writing the rest.
        if !head.is_empty() {
            self.update_within_word(start, head.len() as u32, |_| from_bytes(head));
        }
        let middle_words = &self.words()[first_whole..][..middle.len()];
        for (word, bytes) in middle_words.iter().zip(middle) {
            word.store(u64::from_le_bytes(*bytes), Relaxed);
        }
        if !tail.is_empty() {
            let last = Position {
                word: first_whole + middle.len(),
                byte: 0,
            };
            self.update_within_word(last, tail.len() as u32, |_| from_bytes(tail));
        }
    }

    /// Reads 1 to 8 bytes, with acquire order if `atomic`.
    pub fn load(&self, offset: u64, size: u32, atomic: bool) -> u64 {
        let start = self.position(offset);
        if start.has_room_for(size) {
            let word = self.words()[start.word].load(SeqCst);
            return (word >> (8 * start.byte)) & ones(size);
        }

        let _guard = atomic.then(|| STRADDLING.lock().unwrap_or_else(PoisonError::into_inner));
        let mut bytes = [0; WORD];
        self.read(offset, &mut bytes[..size as usize]);
        u64::from_le_bytes(bytes)
    }

    /// Atomically replaces 1 to 8 bytes by a function of them, and gives the old ones.
    pub fn update(&self, offset: u64, size: u32, new: impl Fn(u64) -> u64) -> u64 {
        let start = self.position(offset);
        if start.has_room_for(size) {
            return self.update_within_word(start, size, new);
        }

        let _guard = STRADDLING.lock().unwrap_or_else(PoisonError::into_inner);
        let old = self.load(offset, size, false);
        self.write(offset, &new(old).to_le_bytes()[..size as usize]);
        old
    }

    fn update_within_word(&self, start: Position, size: u32, new: impl Fn(u64) -> u64) -> u64 {
        let shift = 8 * start.byte;
        let field = ones(size) << shift;
        let extract = |word: u64| (word & field) >> shift;
        let replace = |word: u64| Some((word & !field) | ((new(extract(word)) << shift) & field));

        let (Ok(old) | Err(old)) = self.words()[start.word].fetch_update(SeqCst, SeqCst, replace);
        extract(old)
    }
}

/// A byte of an allocation's words.
#[derive(Clone, Copy)]
struct Position {
    word: usize,
    byte: usize,
}

impl Position {
    /// Whether `size` bytes from here end within the word.
    fn has_room_for(self, size: u32) -> bool {
        self.byte + size as usize <= WORD
    }

    /// 0 at the start of a word.
    fn bytes_to_next_word(self) -> usize {
        (WORD - self.byte) % WORD
    }
}

/// A mask of the low `size` bytes.
fn ones(size: u32) -> u64 {
    u64::MAX >> (64 - 8 * size)
}

/// Up to 8 little-endian bytes as a number.
pub(crate) fn from_bytes(bytes: &[u8]) -> u64 {
    let high_first = bytes.iter().rev();
    high_first.fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
