//! Which bytes of which buffers a launch has touched, and what they held before it wrote them.

mod copies;
mod parts;

use crate::class::Class;
use copies::Copies;
use rustc_hash::FxHashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use wavejit_ir::Loc;
use wavejit_memory::{Allocation, Region};

/// The bytes that a word has a bit for.
pub const WORD_BYTES: u64 = u64::BITS as u64;
pub const PAGE_WORDS: usize = 64;
pub const PAGE_BYTES: u64 = WORD_BYTES * PAGE_WORDS as u64;

/// A bit for each byte of a page, the first byte's lowest.
pub type Plane = [u64; PAGE_WORDS];

/// The plane of a class that has not touched a page. It stays empty.
const NO_PLANE: u32 = 0;

/// Numbers the saved pages of all threads, in the order in which they were complete.
static SAVES: AtomicU64 = AtomicU64::new(0);

/// Calls `visit` with the index of each word that has bits of `bytes`, and with those bits.
#[inline(always)]
pub fn each_word(bytes: Range<u64>, mut visit: impl FnMut(usize, u64)) {
    let mut at = bytes.start;
    while at < bytes.end {
        let skipped = at % WORD_BYTES;
        let count = (bytes.end - at).min(WORD_BYTES - skipped);
        let bits = u64::MAX >> (WORD_BYTES - count) << skipped;
        visit((at / WORD_BYTES) as usize, bits);
        at += count;
    }
}

/// Of the instructions that have made one class of access to a page, the first in the kernel.
#[derive(Clone, Copy, Default)]
pub struct Makers(Option<Loc>);

impl Makers {
    #[inline(always)]
    pub fn add(&mut self, loc: Loc) {
        if self.0.is_none_or(|first| loc.0 < first.0) {
            self.0 = Some(loc);
        }
    }

    fn join(&mut self, other: Self) {
        if let Some(loc) = other.0 {
            self.add(loc);
        }
    }
}

struct Buffer {
    start: u64,
    allocation: Arc<Allocation>,
    /// For each page, one more than its position in [`Footprint::pages`], or 0 if it has none. So
    /// this starts as zeros, which the host need not back.
    table: Vec<u32>,
}

pub struct Page {
    /// As [`Region::id`].
    buffer: usize,
    number: usize,
    /// For each class, a position in [`Footprint::planes`].
    planes: [u32; Class::ALL.len()],
    pub makers: [Makers; Class::ALL.len()],
    saved: Option<Saved>,
}

/// A page as it was before the launch, at least in the bytes that this footprint goes on to write.
#[derive(Clone, Copy)]
struct Saved {
    /// The number of its bytes in [`Footprint::copies`].
    copy: usize,
    /// The plane that says which of them counted as written, if the buffer follows that.
    written: u32,
    /// See [`SAVES`].
    number: u64,
}

/// One class of access to one page.
pub struct Touched<'a> {
    /// The buffer.
    pub allocation: &'a Arc<Allocation>,
    /// The address by which the kernel reached its first byte.
    pub start: u64,
    /// The offset of the page in it.
    pub offset: u64,
    /// What was done.
    pub class: Class,
    /// To which bytes.
    pub bytes: &'a Plane,
    /// An instruction that did it to some of them. It is a place of the kernel as it was checked.
    pub loc: Option<Loc>,
}

/// The bytes of buffers that a launch has touched, or one thread's part of it.
pub struct Footprint {
    /// By [`Region::id`].
    buffers: FxHashMap<usize, Buffer>,
    pub(crate) pages: Vec<Page>,
    planes: Vec<Plane>,
    copies: Copies,
}

impl Default for Footprint {
    fn default() -> Self {
        Self {
            buffers: FxHashMap::default(),
            pages: Vec::new(),
            planes: vec![[0; _]],
            copies: Copies::default(),
        }
    }
}

impl Footprint {
    /// All of it, a page and a class at a time.
    pub fn touched(&self) -> impl Iterator<Item = Touched<'_>> {
        self.pages.iter().flat_map(move |page| {
            let buffer = &self.buffers[&page.buffer];
            let classes = Class::ALL.into_iter();
            let present = classes.filter(|&class| page.planes[class as usize] != NO_PLANE);
            present.map(move |class| Touched {
                allocation: &buffer.allocation,
                start: buffer.start,
                offset: page.number as u64 * PAGE_BYTES,
                class,
                bytes: self.plane(page, class),
                loc: page.makers[class as usize].0,
            })
        })
    }

    /// Roughly the memory that it takes.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> u64 {
        let planes = size_of_val(&self.planes[..]) + size_of_val(&self.pages[..]);
        (planes + self.copies.bytes()) as u64
    }

    #[inline(always)]
    pub(crate) fn plane(&self, page: &Page, class: Class) -> &Plane {
        &self.planes[page.planes[class as usize] as usize]
    }

    #[inline(always)]
    pub(crate) fn word(&self, page: usize, class: Class, word: usize) -> u64 {
        self.plane(&self.pages[page], class)[word]
    }

    #[inline(always)]
    pub(crate) fn plane_mut(&mut self, page: usize, class: Class) -> &mut Plane {
        let position = &mut self.pages[page].planes[class as usize];
        if *position == NO_PLANE {
            *position = self.planes.len() as u32;
            self.planes.push([0; _]);
        }
        &mut self.planes[*position as usize]
    }

    /// The position in `pages` of the page of this `number`, which must lie in `region`.
    #[inline(always)]
    pub(crate) fn page(&mut self, region: &Region<'_>, number: usize) -> usize {
        match self.find(region.id, number) {
            Some(position) => position,
            None => self.add_page(region.id, region.start, region.allocation, number),
        }
    }

    #[inline(always)]
    fn find(&self, buffer: usize, number: usize) -> Option<usize> {
        let entry = self.buffers.get(&buffer)?.table[number];
        (entry as usize).checked_sub(1)
    }

    #[inline(never)]
    fn add_page(
        &mut self,
        buffer: usize,
        start: u64,
        allocation: &Arc<Allocation>,
        number: usize,
    ) -> usize {
        let entry = self.buffers.entry(buffer).or_insert_with(|| Buffer {
            start,
            allocation: allocation.clone(),
            table: vec![0; allocation.len().div_ceil(PAGE_BYTES) as usize],
        });

        self.pages.push(Page {
            buffer,
            number,
            planes: [NO_PLANE; _],
            makers: Default::default(),
            saved: None,
        });
        entry.table[number] = self.pages.len() as u32;
        self.pages.len() - 1
    }

    /// Notes an access to `bytes` of `region`. With `saves`, it is a write that can be undone.
    pub(crate) fn add(
        &mut self,
        region: &Region<'_>,
        mut bytes: Range<u64>,
        class: Class,
        loc: Loc,
        saves: bool,
    ) -> io::Result<()> {
        while !bytes.is_empty() {
            let page = self.page(region, (bytes.start / PAGE_BYTES) as usize);
            if saves && !self.is_saved(page) {
                self.save(page)?;
            }
            self.pages[page].makers[class as usize].add(loc);

            let first = bytes.start % PAGE_BYTES;
            let count = (bytes.end - bytes.start).min(PAGE_BYTES - first);
            let plane = self.plane_mut(page, class);
            each_word(first..first + count, |word, bits| plane[word] |= bits);
            bytes.start += count;
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn is_saved(&self, page: usize) -> bool {
        self.pages[page].saved.is_some()
    }

    /// Keeps a page's bytes. This must come before the first write there.
    #[inline(never)]
    pub(crate) fn save(&mut self, position: usize) -> io::Result<()> {
        let copy = self.copies.add()?;
        let page = &self.pages[position];
        let allocation = &self.buffers[&page.buffer].allocation;
        let offset = page.number as u64 * PAGE_BYTES;
        let len = PAGE_BYTES.min(allocation.len() - offset) as usize;
        allocation.read(offset, &mut self.copies.get_mut(copy)[..len]);

        let mut plane = NO_PLANE;
        if let Some(written) = allocation.written() {
            let first_word = page.number * PAGE_WORDS;
            plane = self.planes.len() as u32;
            self.planes
                .push(std::array::from_fn(|word| written.word(first_word + word)));
        }
        self.pages[position].saved = Some(Saved {
            copy,
            written: plane,
            number: SAVES.fetch_add(1, SeqCst),
        });
        Ok(())
    }

    /// The bytes of a page that have been written, with atomics or without.
    fn written_in(&self, page: &Page) -> Plane {
        let [plain, atomic] = [Class::Write, Class::AtomicWrite].map(|c| self.plane(page, c));
        std::array::from_fn(|word| plain[word] | atomic[word])
    }

    /// Swaps the bytes that it has written in a page with the saved ones. No other byte is touched,
    /// since another launch may be using it.
    fn exchange_page(&mut self, position: usize) {
        let page = &self.pages[position];
        let Some(saved) = page.saved else {
            return;
        };
        let fields = self.written_in(page);
        let allocation = &self.buffers[&page.buffer].allocation;
        let copy = self.copies.get_mut(saved.copy);

        for (word, field) in fields
            .into_iter()
            .enumerate()
            .filter(|&(_, field)| field != 0)
        {
            let index = page.number * PAGE_WORDS + word;
            let written = allocation.written().filter(|_| saved.written != NO_PLANE);
            let was_written = written.map(|written| written.word(index));

            let mut left = field;
            while left != 0 {
                let first = left.trailing_zeros();
                let count = (left >> first).trailing_ones();
                left &= u64::MAX.checked_shl(first + count).unwrap_or(0);

                let start = word * WORD_BYTES as usize + first as usize;
                let offset = page.number as u64 * PAGE_BYTES + start as u64;
                let kept = &mut copy[start..][..count as usize];
                let present = &mut [0; WORD_BYTES as usize][..kept.len()];
                allocation.read(offset, present);
                allocation.write(offset, kept);
                kept.copy_from_slice(present);
            }

            if let (Some(written), Some(was_written)) = (written, was_written) {
                let kept = &mut self.planes[saved.written as usize][word];
                written.set_in_word(index, field, std::mem::replace(kept, was_written));
            }
        }
    }

    /// Frees the saved pages.
    pub(crate) fn forget_saved(&mut self) {
        for page in &mut self.pages {
            page.saved = None;
        }
        self.copies = Copies::default();
    }
}
