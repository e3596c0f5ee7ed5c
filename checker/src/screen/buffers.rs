//! Screens the accesses to buffers.
//!
//! A page is *opened* when the workgroup first touches it, and gets words on the board. When the
//! workgroup ends they go into the thread's footprint. So the board is only as large as one workgroup
//! needs, and stays in the cache.

use super::board::{Board, KINDS, conflicting};
use super::marking::{Heard, Memory, Stretch, mark};
use super::{Doubt, Shared, require};
use crate::class::Class;
use crate::footprint::{Footprint, PAGE_BYTES, PAGE_WORDS, WORD_BYTES};
use crate::observer::may_tell_the_host;
use std::sync::atomic::Ordering::Relaxed;
use wavejit_ir::AccessKind;
use wavejit_ir::address::LAUNCH_WINDOWS;
use wavejit_ir::instrument::screen::{Accesses, Probes, Root};
use wavejit_memory::{Dispatch, Probed, Region, Written};
use wavejit_runtime::target_of;

/// In a longer buffer, an address that is off by 4 GiB may still lie inside.
const LONGEST_FOR_BUNCHES: u64 = 1 << 32;
/// How often, at most, a thread tells the others how much memory it has taken.
const STEPS_TO_LIMIT: u64 = 4096;
/// The class in a footprint of each of the board's kinds.
const CLASSES: [Class; 3] = [Class::Read, Class::Write, Class::AtomicWrite];

/// An open page, as the accesses of one probe may use it without more ado.
#[derive(Clone, Copy, Default)]
struct View<'a> {
    /// The device address of its first byte.
    address: u64,
    /// Those that lie in the buffer.
    bytes: u64,
    /// Where it starts on the board, in bytes.
    on_board: u64,
    /// Which of the buffer's bytes were written when the launch began, unless all were.
    written: Option<&'a Written>,
    /// Its first word there.
    first_written: usize,
}

/// Where a page lies on the board, if the workgroup that opened it is the running one.
#[derive(Clone, Copy, Default)]
struct Opened {
    workgroup: u32,
    /// Its position in [`Buffers::open_pages`].
    position: u32,
}

pub struct Buffers<'a> {
    shared: &'a Shared,
    dispatch: Dispatch<'a>,
    /// By their ids, those whose reads have no probes, and which must not be written.
    quiet: Vec<usize>,
    board: Board,
    /// In the order of their words on the board, by their positions in `footprint`.
    open_pages: Vec<usize>,
    /// For each page of `footprint`.
    opened: Vec<Opened>,
    footprint: Footprint,
    /// Its part of [`Shared::bytes`].
    counted_bytes: u64,

    /// For each probe, the page that it touched last, and in which workgroup.
    views: Vec<(u32, View<'a>)>,
    /// That of the probe that is being heard.
    view: View<'a>,
    /// The buffer of the last page that was looked up.
    region: Option<Region<'a>>,
}

impl<'a> Buffers<'a> {
    pub fn new(shared: &'a Shared, dispatch: Dispatch<'a>, probes: &Probes) -> Self {
        // Where a fixed root is quiet, that is because no kernel can write there.
        let is_argument = |root: &&Root| matches!(root, Root::Argument(_));
        let quiet = probes.quiet.iter().filter(is_argument);
        let quiet = quiet.filter_map(|&root| Some(target_of(&dispatch, root)?.0.id));
        Self {
            shared,
            dispatch,
            quiet: quiet.collect(),
            board: Board::new(shared.traits.is_lockstep, shared.traits.handover.global),
            open_pages: Vec::new(),
            opened: Vec::new(),
            footprint: Footprint::default(),
            counted_bytes: 0,
            views: vec![Default::default(); probes.events.len()],
            view: View::default(),
            region: None,
        }
    }

    pub fn into_footprint(self) -> Footprint {
        self.footprint
    }

    pub fn pass_barrier(&mut self) -> Result<(), Doubt> {
        self.board.pass_barrier()
    }

    /// Moves what the workgroup has done into the footprint, and gets ready for the next.
    #[inline(never)]
    pub fn end_workgroup(&mut self) -> Result<(), Doubt> {
        let mut conflicts = 0;
        for (index, masks) in self.board.touched() {
            let (page, word) = (self.open_pages[index / PAGE_WORDS], index % PAGE_WORDS);
            let of = |kind: usize| self.footprint.word(page, CLASSES[kind], word);
            let earlier = [of(0), of(1), of(2)];

            for kind in KINDS {
                let bits = masks[kind as usize];
                if bits != 0 {
                    conflicts |= bits & conflicting(&earlier, kind);
                    self.footprint.plane_mut(page, CLASSES[kind as usize])[word] |= bits;
                }
            }
        }

        self.open_pages.clear();
        self.board.start_workgroup()?;
        require(conflicts == 0)
    }

    #[inline(always)]
    pub fn hear(&mut self, probed: &Probed<'_>, accesses: &Accesses) -> Result<(), Doubt> {
        let (site, workgroup) = (probed.site as usize, self.board.workgroup());
        let (viewed_in, view) = self.views[site];
        self.view = view;
        if viewed_in != workgroup {
            self.view.bytes = 0;
        }

        let heard = Heard {
            wave: probed.wave,
            mask: probed.mask,
            addresses: probed.addresses,
        };
        let contest = mark(self, &heard, accesses)?;
        self.views[site] = (workgroup, self.view);

        contest.settle(probed, accesses, |address, size| {
            let region = self.dispatch.memory.region(address)?;
            let offset = region.offset_of(address, size.into())?;
            Some(region.allocation.load(offset, size, false))
        })
    }

    /// Marks the `bytes` of a stretch that follow its first `skipped`. They lie in the view.
    #[inline(always)]
    fn mark_in_view(&mut self, stretch: Stretch, skipped: u64, bytes: u64) -> Result<(), Doubt> {
        let view = self.view;
        let start = view.on_board + (stretch.span.address + skipped - view.address);
        let first_word = (view.on_board / WORD_BYTES) as usize;
        let written_before = |word: usize| match view.written {
            Some(written) => written.word(view.first_written + word - first_word),
            None => u64::MAX,
        };
        self.board
            .mark(stretch, start..start + bytes, skipped, written_before)
    }

    /// Marks a stretch that does not lie in the view, a page at a time.
    #[inline(never)]
    fn mark_elsewhere(&mut self, accesses: &Accesses, stretch: Stretch) -> Result<(), Doubt> {
        let (address, bytes) = (stretch.span.address, stretch.bytes());
        let is_inside = |region: &Region<'_>| region.offset_of(address, bytes).is_some();
        if !self.region.as_ref().is_some_and(is_inside) {
            self.region = self.dispatch.memory.region(address).filter(is_inside);
        }
        let Some(region) = self.region else {
            // The launch's own bytes cannot change. All else is a fault, a call to the host, the
            // heap, or the padding at a buffer's end.
            let is_constant = LAUNCH_WINDOWS.contains(&address);
            return require(stretch.kind == AccessKind::Read && is_constant);
        };

        let mut done = 0;
        while done < bytes {
            let offset = address - region.start + done;
            self.view = self.view_of(accesses, &region, (offset / PAGE_BYTES) as usize)?;
            let count = (bytes - done).min(PAGE_BYTES - offset % PAGE_BYTES);
            self.mark_in_view(stretch, done, count)?;
            done += count;
        }
        Ok(())
    }

    /// Gets the page of this `number` ready for `accesses`.
    #[inline(always)]
    fn view_of(
        &mut self,
        accesses: &Accesses,
        region: &Region<'a>,
        number: usize,
    ) -> Result<View<'a>, Doubt> {
        let allocation = &**region.allocation;
        require(allocation.len() <= LONGEST_FOR_BUNCHES || accesses.pieces.len() == 1)?;
        let offset = number as u64 * PAGE_BYTES;
        let page = self.footprint.page(region, number);

        if accesses.kind != AccessKind::Read {
            require(
                !(self.shared.can_signal && may_tell_the_host(allocation, accesses.sets_flag)),
            )?;
            if !self.footprint.is_saved(page) {
                // A write to constant bytes faults. Where they are the host's, so would undoing it.
                let is_constant =
                    offset + PAGE_BYTES.min(allocation.len() - offset) <= region.read_only;
                require(!is_constant && !self.quiet.contains(&region.id))?;
                self.footprint.save(page).map_err(|_| Doubt)?;
            }
        }
        if self.shared.settings.footprint {
            let class = CLASSES[accesses.kind as usize];
            self.footprint.pages[page].makers[class as usize].add(accesses.loc);
        }

        let position = match self.opened.get(page) {
            Some(opened) if opened.workgroup == self.board.workgroup() => opened.position as usize,
            _ => self.open(page)?,
        };
        Ok(View {
            address: region.start + offset,
            bytes: PAGE_BYTES.min(allocation.len() - offset),
            on_board: position as u64 * PAGE_BYTES,
            written: allocation.written(),
            first_written: number * PAGE_WORDS,
        })
    }

    /// Gives the page's position in `open_pages`.
    #[inline(always)]
    fn open(&mut self, page: usize) -> Result<usize, Doubt> {
        let position = self.open_pages.len();
        self.open_pages.push(page);
        self.board.grow_to((position + 1) * PAGE_WORDS);
        if page >= self.opened.len() {
            self.opened.resize(page + 1, Opened::default());
        }
        self.opened[page] = Opened {
            workgroup: self.board.workgroup(),
            position: u32::try_from(position).map_err(|_| Doubt)?,
        };

        // The threads share a counter, so they add to it in steps.
        let limit = self.shared.settings.memory_limit;
        let grown = self.board.bytes() + self.footprint.bytes() - self.counted_bytes;
        if grown > limit / STEPS_TO_LIMIT {
            self.counted_bytes += grown;
            require(self.shared.bytes.fetch_add(grown, Relaxed) + grown <= limit)?;
        }
        Ok(position)
    }
}

impl Memory for Buffers<'_> {
    fn board(&mut self) -> &mut Board {
        &mut self.board
    }

    #[inline(always)]
    fn mark(&mut self, accesses: &Accesses, stretch: Stretch) -> Result<(), Doubt> {
        if stretch.kind == AccessKind::Update {
            require(stretch.span.address & (accesses.alignment - 1) == 0)?;
        }
        let offset = stretch.span.address.wrapping_sub(self.view.address);
        let bytes = stretch.bytes();
        if offset < self.view.bytes && bytes <= self.view.bytes - offset {
            self.mark_in_view(stretch, 0, bytes)
        } else {
            self.mark_elsewhere(accesses, stretch)
        }
    }
}
