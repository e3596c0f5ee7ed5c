//! Shadow memory: the accesses that each piece of memory remembers.
//!
//! An object is cut into pages, and a page into *cells* as wide as the narrowest access to it so
//! far. For each [`Class`] of access a cell holds two stamps. The first is kept for as long as
//! something may still race with it, and the second is the latest by another agent.
//!
//! A *plane* is one of these stamps for every cell of a page. The stamps of adjacent lanes thus lie
//! side by side, and a page gets a plane only when it first needs it.

use crate::class::{Class, Latest};
use crate::order::Order;
use crate::stamp::{Settled, Stamp};
use memmap2::{MmapMut, MmapOptions};

pub const PAGE: u64 = 4096;
/// The bytes of the widest element, and so of the widest cell.
const WIDEST_CELL: usize = 8;
/// The unit in which stamps are allocated: those of a plane whose cells are widest.
const BLOCK: usize = PAGE as usize / WIDEST_CELL;
const STAMP_BYTES: usize = size_of::<Stamp>();
pub const PLANES: usize = 2 * Class::ALL.len();

#[derive(Default)]
struct Page {
    /// A cell has 2 to this power bytes.
    shift: u8,
    /// A bit for each plane that it has.
    present: u8,
    /// The first block of each plane; see [`Class::first_plane`].
    planes: [u32; PLANES],
    latest: Latest,
}

/// Cells side by side in one page.
#[derive(Clone, Copy)]
pub struct Cells {
    /// The page's position in [`Shadow::pages`].
    page: usize,
    first: usize,
    /// As [`Page::shift`].
    pub shift: u32,
    pub count: usize,
}

impl Cells {
    /// The `n`th of them.
    pub fn only(self, n: usize) -> Self {
        Self {
            first: self.first + n,
            count: 1,
            ..self
        }
    }

    /// The bytes in each.
    #[inline]
    pub fn width(self) -> u64 {
        1 << self.shift
    }
}

/// There is no room for another plane.
pub struct Full;

/// The stamps of all planes, handed out in order and never taken back.
struct Arena {
    /// Reserved at once, and backed by the host only as it is used.
    map: MmapMut,
    used_blocks: usize,
}

impl Arena {
    #[inline]
    fn stamps(&self) -> &[u64] {
        bytemuck::cast_slice(&self.map)
    }

    #[inline]
    fn stamps_mut(&mut self) -> &mut [u64] {
        bytemuck::cast_slice_mut(&mut self.map)
    }

    /// Gives the first block of an empty plane, for cells of 2 to `shift` bytes.
    fn allocate_plane(&mut self, shift: u8) -> Result<u32, Full> {
        let first = self.used_blocks;
        self.used_blocks += WIDEST_CELL >> shift;
        if self.used_blocks * BLOCK > self.stamps().len() {
            return Err(Full);
        }
        u32::try_from(first).map_err(|_| Full)
    }
}

/// The lanes of the workgroup that run in lockstep with an access: its wave in machine code, and
/// otherwise none.
#[derive(Clone, Copy)]
pub struct Lockstep {
    pub first: u32,
    pub count: u32,
}

/// What the shadow needs to know of a wave's access.
#[derive(Clone, Copy)]
pub struct Visit {
    pub class: Class,
    pub settled: Settled,
    /// Whether an access may yet be ordered after one of an earlier stint: by an atomic, or since
    /// its workgroup goes on.
    pub may_order_stints: bool,
    pub lockstep: Lockstep,
}

impl Visit {
    /// Whether an access of the running workgroup was made by the agent of `lane`.
    #[inline]
    fn is_own(self, stamp: Stamp, lane: u32) -> bool {
        let is_in_lockstep = stamp.lane().wrapping_sub(self.lockstep.first) < self.lockstep.count;
        (stamp.lane() == lane) | is_in_lockstep
    }
}

pub struct Shadow {
    arena: Arena,
    pages: Vec<Page>,
    /// For each page of each object, one more than its position in `pages`, or 0 if it has none.
    /// So a table starts as zeros, which the host need not back.
    page_tables: Vec<Vec<u32>>,
}

impl Shadow {
    /// Reserves room for `limit` bytes of stamps.
    pub fn new(limit: u64) -> std::io::Result<Self> {
        let stamps = usize::try_from(limit).unwrap_or(usize::MAX) / STAMP_BYTES;
        let map = MmapOptions::new()
            .len(stamps * STAMP_BYTES)
            .no_reserve_swap()
            .map_anon()?;

        // Only a hint: without huge pages, checking is merely slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);

        Ok(Self {
            arena: Arena {
                map,
                used_blocks: 0,
            },
            pages: Vec::new(),
            page_tables: Vec::new(),
        })
    }

    pub fn bytes(&self) -> u64 {
        let stamps = self.arena.used_blocks * BLOCK * STAMP_BYTES;
        (stamps + self.pages.capacity() * size_of::<Page>()) as u64
    }

    /// Exchanges the pages of the first objects, which are the arrays, for another workgroup's.
    pub fn swap_page_tables(&mut self, others: &mut [Vec<u32>]) {
        if self.page_tables.len() < others.len() {
            self.page_tables.resize(others.len(), Vec::new());
        }
        self.page_tables[..others.len()].swap_with_slice(others);
    }

    /// The cells of `bytes` bytes at `offset`, within one page of an object that has `len`. None is
    /// wider than 2 to `max_shift`.
    #[inline(always)]
    pub fn cells(
        &mut self,
        object: usize,
        len: u64,
        offset: u64,
        bytes: u64,
        max_shift: u8,
    ) -> Result<Cells, Full> {
        let number = (offset / PAGE) as usize;
        let page = match self
            .page_tables
            .get(object)
            .and_then(|table| table.get(number))
        {
            Some(&entry) if entry != 0 => entry as usize - 1,
            _ => self.add_page(object, len, number, max_shift),
        };
        if self.pages[page].shift > max_shift {
            self.split_cells(page, max_shift)?;
        }

        let shift = self.pages[page].shift.into();
        Ok(Cells {
            page,
            first: (offset % PAGE) as usize >> shift,
            count: bytes as usize >> shift,
            shift,
        })
    }

    #[cold]
    fn add_page(&mut self, object: usize, len: u64, number: usize, shift: u8) -> usize {
        if object >= self.page_tables.len() {
            self.page_tables.resize(object + 1, Vec::new());
        }
        let table = &mut self.page_tables[object];
        if table.is_empty() {
            *table = vec![0; len.div_ceil(PAGE) as usize];
        }

        let position = self.pages.len();
        self.pages.push(Page {
            shift,
            ..Page::default()
        });
        table[number] = position as u32 + 1;
        position
    }

    /// Makes a page's cells narrower. Each part remembers what the whole did.
    #[cold]
    fn split_cells(&mut self, page: usize, shift: u8) -> Result<(), Full> {
        let page = &mut self.pages[page];
        let halvings = page.shift - shift;

        for plane in set_bits(page.present) {
            let old = page.planes[plane] as usize * BLOCK;
            page.planes[plane] = self.arena.allocate_plane(shift)?;
            let new = page.planes[plane] as usize * BLOCK;

            let stamps = self.arena.stamps_mut();
            for cell in 0..PAGE as usize >> shift {
                stamps[new + cell] = stamps[old + (cell >> halvings)];
            }
        }
        page.shift = shift;
        Ok(())
    }

    /// The stamps of `cells`, in each plane that may hold a conflicting access which is not
    /// settled.
    #[inline(always)]
    pub fn conflicts(&self, cells: Cells, visit: Visit) -> impl Iterator<Item = &[u64]> {
        let page = &self.pages[cells.page];

        // The product takes the place of a branch.
        let mut unsettled = 0;
        for class in Class::ALL {
            let is_settled = visit.settled.covers_up_to(page.latest.get(class));
            unsettled |= class.planes() * u8::from(!is_settled);
        }

        let planes = page.present & visit.class.conflicting_planes() & unsettled;
        set_bits(planes).map(move |plane| {
            // The remainder changes nothing, but spares a bounds check.
            let first = page.planes[plane % PLANES] as usize * BLOCK + cells.first;
            &self.arena.stamps()[first..][..cells.count]
        })
    }

    /// Whether every conflicting access is settled or the agent's own. The first 2 to `lane_shift`
    /// cells are those of `first_lane`, and so on for the lanes after it.
    #[inline(always)]
    pub fn cannot_race(
        &self,
        cells: Cells,
        visit: Visit,
        order: &Order,
        first_lane: u32,
        lane_shift: u32,
    ) -> bool {
        for stamps in self.conflicts(cells, visit) {
            if visit.settled.contains_all(stamps) {
                continue;
            }

            // This has no branch, so that it is vectorised.
            let mut all_are_ordered = true;
            for (cell, &stamp) in stamps.iter().enumerate() {
                let stamp = Stamp(stamp);
                let lane = first_lane + (cell as u32 >> lane_shift);
                let is_own = !order.is_of_earlier_stint(stamp) & visit.is_own(stamp, lane);
                all_are_ordered &= visit.settled.contains(stamp) | is_own;
            }
            if !all_are_ordered {
                return false;
            }
        }
        true
    }

    /// The position in the arena of the first of `cells` in a plane, which is made if need be.
    #[inline(always)]
    fn position_in_plane(&mut self, cells: Cells, plane: usize) -> Result<usize, Full> {
        let page = &mut self.pages[cells.page];
        if page.present >> plane & 1 == 0 {
            page.planes[plane] = self.arena.allocate_plane(page.shift)?;
            page.present |= 1 << plane;
        }
        Ok(page.planes[plane] as usize * BLOCK + cells.first)
    }

    /// Remembers the access of `stamp`'s lane, and those of the lanes after it as in
    /// [`Shadow::cannot_race`].
    #[inline(always)]
    pub fn record(
        &mut self,
        cells: Cells,
        visit: Visit,
        order: &Order,
        stamp: Stamp,
        lane_shift: u32,
    ) -> Result<(), Full> {
        self.pages[cells.page].latest.set(visit.class, stamp.time());
        let plane = visit.class.first_plane();
        let first = self.position_in_plane(cells, plane)?;
        let kept = &mut self.arena.stamps_mut()[first..][..cells.count];

        // The usual case: each lane has one cell, whose stamp nothing can race with any more.
        if lane_shift == 0 && visit.settled.contains_all(kept) {
            for (kept, new) in kept.iter_mut().zip(stamp.0..) {
                *kept = new;
            }
            return Ok(());
        }

        // Unless something acquires or yields, whatever comes will race with an earlier workgroup's access,
        // so there is no need to remember another. Often every cell has one.
        let is_final = |old: Stamp| order.is_of_earlier_stint(old) & !visit.may_order_stints;
        let mut all_are_final = true;
        for &old in kept.iter() {
            all_are_final &= is_final(Stamp(old)) & !visit.settled.contains(Stamp(old));
        }
        if all_are_final {
            return Ok(());
        }

        for cell in 0..cells.count {
            let old = Stamp(self.arena.stamps_mut()[first + cell]);
            let new = stamp.plus_lanes((cell >> lane_shift) as u64);

            // The new access replaces one that is ordered before it, since whatever would race
            // with that one races with the new one too. Otherwise it becomes the second stamp.
            let position = if visit.settled.contains(old) {
                first
            } else if !order.is_of_earlier_stint(old) && visit.is_own(old, new.lane()) {
                // Nothing is ordered after only one of an agent's accesses at the same time.
                if old.time() == new.time() {
                    continue;
                }
                first
            } else if is_final(old) {
                continue;
            } else if order.plainly_precedes(old, new.lane()) {
                first
            } else {
                let second = self.position_in_plane(cells, plane + 1)?;

                // Of the two that it may displace, one that nothing can acquire is worth more.
                let stamps = self.arena.stamps_mut();
                let displaced = Stamp(stamps[second + cell]);
                if visit.may_order_stints
                    && !visit.settled.contains(displaced)
                    && order.seems_unreleased(displaced)
                    && !order.seems_unreleased(old)
                {
                    stamps[first + cell] = displaced.0;
                }
                second
            };
            self.arena.stamps_mut()[position + cell] = new.0;
        }
        Ok(())
    }
}

/// The positions of the bits that are set, lowest first.
#[inline(always)]
fn set_bits(mut bits: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if bits == 0 {
            return None;
        }
        let lowest = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        Some(lowest)
    })
}
