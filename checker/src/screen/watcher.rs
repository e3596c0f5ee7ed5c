//! One thread's observer in the screen: finds the words of the board that each probe is about.
//!
//! Group memory has the first words. A page of a buffer is given words when the workgroup first
//! touches it, and when the workgroup ends they go into the thread's footprint. So the board is only
//! as large as one workgroup needs, and stays in the cache.

use super::Shared;
use super::board::{Board, SEVERAL_LANES, conflicting};
use crate::class::Class;
use crate::collision::overlapping;
use crate::footprint::{Footprint, Makers, PAGE_BYTES, PAGE_WORDS, WORD_BYTES, each_word};
use crate::observer::may_tell_the_host;
use crate::span::{Span, each_span};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use wavejit_ir::address::{KERNARG, PACKET, QUEUE};
use wavejit_ir::instrument::screen::{Accesses, Event, Piece, Probes, Root};
use wavejit_ir::{AccessKind, Sharing, Space};
use wavejit_memory::{Dispatch, Observer, Probed, Region, window_centre};
use wavejit_runtime::target_of;

/// In a longer buffer, an address that is off by 4 GiB may still lie inside.
const LONGEST_FOR_BUNCHES: u64 = 1 << 32;
/// The class of each [`AccessKind`] in a footprint.
const CLASSES: [Class; 3] = [Class::Read, Class::Write, Class::AtomicWrite];
const KINDS: [AccessKind; 3] = [AccessKind::Read, AccessKind::Write, AccessKind::Update];

/// The launch may have a finding.
struct Doubt;

/// Where a group array lies on the board.
#[derive(Clone, Copy)]
struct ArrayPlace {
    first_word: usize,
    bytes: u64,
}

/// Where a page lies on the board, if it is the running workgroup that put it there.
#[derive(Clone, Copy, Default)]
struct PagePlace {
    workgroup_start: u32,
    first_word: u32,
}

pub struct Watcher<'a> {
    shared: &'a Shared,
    dispatch: Dispatch<'a>,
    probes: &'a Probes,
    /// By their ids, the buffers whose reads have no probes, and which must not be written.
    quiet: Vec<usize>,
    arrays: Vec<ArrayPlace>,
    group_words: usize,

    board: Board,
    workgroup: u64,
    /// The pages that are on the board, in order, by their positions in `footprint`.
    open_pages: Vec<usize>,
    /// For each page of `footprint`.
    places: Vec<PagePlace>,
    footprint: Footprint,
    /// Its part of [`Shared::bytes`].
    counted_bytes: u64,
    /// The buffer of the last access to one.
    region: Option<Region<'a>>,
    /// Whether the current probe has stored to a byte that its wave had stored to before.
    has_rewritten: bool,
}

impl<'a> Watcher<'a> {
    pub fn new(shared: &'a Shared, dispatch: Dispatch<'a>, probes: &'a Probes) -> Self {
        let traits = &shared.traits;
        let mut group_words = 0;
        let mut arrays = Vec::new();
        for array in &traits.arrays {
            let bytes = match array.sharing {
                Sharing::Group => array.bytes_in_launch(dispatch.group_bytes).into(),
                Sharing::Private => 0u64,
            };
            let first_word = group_words;
            group_words += bytes.div_ceil(WORD_BYTES) as usize;
            arrays.push(ArrayPlace { first_word, bytes });
        }

        // Where a fixed root is quiet, that is because no kernel can write there.
        let is_argument = |root: &&Root| matches!(root, Root::Argument(_));
        let quiet = probes.quiet.iter().filter(is_argument);
        let quiet = quiet.filter_map(|&root| Some(target_of(&dispatch, root)?.0.id));
        let hands_over = [traits.handover.group, traits.handover.global];
        Self {
            shared,
            dispatch,
            probes,
            quiet: quiet.collect(),
            arrays,
            group_words,
            board: Board::new(group_words, traits.is_lockstep, hands_over),
            workgroup: u64::MAX,
            open_pages: Vec::new(),
            places: Vec::new(),
            footprint: Footprint::default(),
            counted_bytes: 0,
            region: None,
            has_rewritten: false,
        }
    }

    /// The footprint has every write that has been made, whether or not there was a doubt.
    pub fn finish(mut self) -> Footprint {
        if self.end_workgroup().is_err() {
            self.shared.has_doubt.store(true, Relaxed);
        }
        self.footprint
    }

    /// Moves what the workgroup has done to buffers into the footprint.
    #[inline(never)]
    fn end_workgroup(&mut self) -> Result<(), Doubt> {
        let mut conflicts = 0;
        for &index in &self.board.touched {
            let masks = self.board.words[index as usize].all;
            let past_group = index as usize - self.group_words;
            let (page, word) = (
                self.open_pages[past_group / PAGE_WORDS],
                past_group % PAGE_WORDS,
            );

            let earlier = CLASSES.map(|class| self.footprint.word(page, class, word));
            for kind in KINDS {
                let bits = masks[kind as usize];
                if bits != 0 {
                    conflicts |= bits & conflicting(&earlier, kind);
                    self.footprint.plane_mut(page, CLASSES[kind as usize])[word] |= bits;
                }
            }
        }

        self.open_pages.clear();
        self.board.start_workgroup();
        require(conflicts == 0 && self.board.has_turns_left())
    }

    #[inline(always)]
    fn hear(&mut self, probed: &Probed<'_>) -> Result<(), Doubt> {
        if probed.workgroup != self.workgroup {
            self.workgroup = probed.workgroup;
            self.end_workgroup()?;
            require(!self.shared.has_doubt.load(Relaxed))?;
        }

        let Event::Accesses(accesses) = &self.probes.events[probed.site as usize] else {
            self.board.pass_barrier();
            return require(self.board.has_turns_left());
        };
        self.board.turn_to(probed.wave);

        // Each kind gets code of its own.
        match accesses.kind {
            AccessKind::Read => self.accesses::<{ AccessKind::Read as usize }>(probed, accesses),
            AccessKind::Write => self.accesses::<{ AccessKind::Write as usize }>(probed, accesses),
            AccessKind::Update => {
                self.accesses::<{ AccessKind::Update as usize }>(probed, accesses)
            }
        }
    }

    #[inline(never)]
    fn accesses<const KIND: usize>(
        &mut self,
        probed: &Probed<'_>,
        accesses: &Accesses,
    ) -> Result<(), Doubt> {
        let kind = KINDS[KIND];
        for &piece in &accesses.pieces {
            self.has_rewritten = false;
            each_span(
                probed.addresses,
                probed.mask,
                piece.bytes,
                #[inline(always)]
                |span| self.span(accesses, kind, piece, span),
            )?;

            // The wave may have stored there before, or else two lanes collide.
            if kind == AccessKind::Write && self.has_rewritten {
                require(overlapping(probed.addresses, probed.mask, piece.bytes).is_empty())?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn span(
        &mut self,
        accesses: &Accesses,
        kind: AccessKind,
        piece: Piece,
        span: Span,
    ) -> Result<(), Doubt> {
        let address = span.address.wrapping_add_signed(piece.offset);
        let bytes = span.bytes(piece.bytes);
        let has_one_address = span.count > 1 && span.stride == 0;
        require(!(has_one_address && kind == AccessKind::Write))?;

        let lanes = Lanes {
            span,
            bytes_each: piece.bytes,
        };
        let Space::Array(array) = accesses.space else {
            return self.in_buffer(accesses, kind, lanes, address, bytes);
        };
        let array = self.arrays[array.0 as usize];
        require(address <= array.bytes && bytes <= array.bytes - address)?;

        let start = array.first_word as u64 * WORD_BYTES + address;
        self.mark(accesses, kind, start..start + bytes, |_| 0)?;
        self.mark_lanes(kind, lanes, start..start + bytes, 0)
    }

    #[inline(always)]
    fn in_buffer(
        &mut self,
        accesses: &Accesses,
        kind: AccessKind,
        lanes: Lanes,
        address: u64,
        bytes: u64,
    ) -> Result<(), Doubt> {
        let within = |region: Region<'a>| Some((region, region.offset_of(address, bytes)?));
        let found = self.region.and_then(within);
        let Some((region, start)) =
            found.or_else(|| self.dispatch.memory.region(address).and_then(within))
        else {
            return self.outside_buffers(kind, address, bytes);
        };
        self.region = Some(region);

        let allocation = region.allocation;
        require(allocation.len() <= LONGEST_FOR_BUNCHES || accesses.pieces.len() == 1)?;
        if kind != AccessKind::Read {
            let tells_the_host = may_tell_the_host(allocation, accesses.sets_flag);
            require(start >= region.read_only && !(self.shared.can_signal && tells_the_host))?;
        }

        let mut offset = start;
        while offset < start + bytes {
            let number = (offset / PAGE_BYTES) as usize;
            let page = self.footprint.page(&region, number);
            let first_word = self.first_word_of(page)?;
            if kind != AccessKind::Read && !self.footprint.is_saved(page) {
                require(!self.quiet.contains(&region.id))?;
                self.footprint.save(page);
            }
            if self.shared.settings.footprint {
                let makers = accesses.loc.map_or(Makers::Several, Makers::Only);
                self.footprint.pages[page].makers[CLASSES[kind as usize] as usize].add(makers);
            }

            let count = (start + bytes - offset).min(PAGE_BYTES - offset % PAGE_BYTES);
            let on_board = first_word as u64 * WORD_BYTES + offset % PAGE_BYTES;
            let written = allocation.written();
            let written_before = |word: usize| match written {
                Some(written) => written.word(number * PAGE_WORDS + word - first_word),
                None => u64::MAX,
            };
            self.mark(accesses, kind, on_board..on_board + count, written_before)?;
            self.mark_lanes(kind, lanes, on_board..on_board + count, offset - start)?;
            offset += count;
        }
        Ok(())
    }

    /// The launch's own bytes cannot change. All else is a fault, a call to the host, the heap, or
    /// the padding at a buffer's end.
    #[cold]
    fn outside_buffers(&self, kind: AccessKind, address: u64, _bytes: u64) -> Result<(), Doubt> {
        let is_constant = [KERNARG, PACKET, QUEUE].contains(&window_centre(address));
        require(kind == AccessKind::Read && is_constant)
    }

    #[inline(always)]
    fn first_word_of(&mut self, page: usize) -> Result<usize, Doubt> {
        match self.places.get(page) {
            Some(place) if place.workgroup_start == self.board.workgroup_start() => {
                Ok(place.first_word as usize)
            }
            _ => self.open_page(page),
        }
    }

    #[inline(never)]
    fn open_page(&mut self, page: usize) -> Result<usize, Doubt> {
        let first_word = self.group_words + self.open_pages.len() * PAGE_WORDS;
        self.open_pages.push(page);
        self.board.grow_to(first_word + PAGE_WORDS);
        if page >= self.places.len() {
            self.places.resize(page + 1, PagePlace::default());
        }
        self.places[page] = PagePlace {
            workgroup_start: self.board.workgroup_start(),
            first_word: u32::try_from(first_word + PAGE_WORDS).map_err(|_| Doubt)?
                - PAGE_WORDS as u32,
        };

        // The threads share a counter, so they add to it in steps.
        let limit = self.shared.settings.memory_limit;
        let grown = self.board.bytes() + self.footprint.bytes() - self.counted_bytes;
        if grown >= (limit / STEPS_TO_LIMIT).max(1) {
            self.counted_bytes += grown;
            require(self.shared.bytes.fetch_add(grown, Relaxed) + grown <= limit)?;
        }
        Ok(first_word)
    }

    /// Marks some `bytes` of the board. `written_before` has those of a word that were written when
    /// the launch began.
    #[inline(always)]
    fn mark(
        &mut self,
        accesses: &Accesses,
        kind: AccessKind,
        bytes: Range<u64>,
        written_before: impl Fn(usize) -> u64,
    ) -> Result<(), Doubt> {
        let needs_old =
            kind == AccessKind::Read || kind == AccessKind::Update && !accesses.sets_flag;
        let mut wrong = 0;
        each_word(
            bytes,
            #[inline(always)]
            |word, bits| {
                let marked = self.board.mark(word, bits, kind);
                wrong |= marked.conflicts;
                if needs_old {
                    wrong |= bits & !(marked.written | written_before(word));
                }
                if kind == AccessKind::Write {
                    self.has_rewritten |= marked.rewritten != 0;
                }
            },
        );
        require(wrong == 0)
    }

    /// Tells the board which lanes have touched `bytes`, which start `skipped` bytes into their span.
    #[inline(always)]
    fn mark_lanes(
        &mut self,
        kind: AccessKind,
        Lanes { span, bytes_each }: Lanes,
        bytes: Range<u64>,
        skipped: u64,
    ) -> Result<(), Doubt> {
        if self.shared.traits.is_lockstep {
            return Ok(());
        }

        let dwords = (bytes.start / 4) as usize..bytes.end.div_ceil(4) as usize;
        let first = span.lane as u8;
        let fills_dwords = (bytes.start | bytes_each).is_multiple_of(4) && span.stride != 0;
        let conflict = if span.count == 1 {
            self.board.lanes_conflict(dwords, kind, |_| first)
        } else if !fills_dwords {
            self.board.lanes_conflict(dwords, kind, |_| SEVERAL_LANES)
        } else if bytes_each == 4 {
            let first = first + (skipped / 4) as u8;
            self.board.lanes_conflict(dwords, kind, |n| first + n as u8)
        } else {
            let lane_of = |n: usize| first + ((skipped + 4 * n as u64) / bytes_each) as u8;
            self.board.lanes_conflict(dwords, kind, lane_of)
        };
        require(!conflict)
    }
}

/// How often, at most, a thread tells the others how much memory it has taken.
const STEPS_TO_LIMIT: u64 = 4096;

/// The lanes that touch some adjacent bytes.
#[derive(Clone, Copy)]
struct Lanes {
    span: Span,
    bytes_each: u64,
}

#[inline(always)]
fn require(is_clear: bool) -> Result<(), Doubt> {
    if is_clear { Ok(()) } else { Err(Doubt) }
}

impl Observer for Watcher<'_> {
    fn observe(&mut self, probed: &Probed<'_>) -> bool {
        let is_clear = self.hear(probed).is_ok();
        if !is_clear {
            self.shared.has_doubt.store(true, Relaxed);
        }
        is_clear
    }
}
