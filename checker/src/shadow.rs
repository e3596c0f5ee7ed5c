//! Shadow memory: the accesses that each piece of memory remembers.
//!
//! Memory is cut into pages, and a page into *cells* as wide as the narrowest access to it so far. For each
//! [`Class`] of access a cell holds two stamps. The first is kept for as long as something may still race with
//! it, and the second is the latest by another agent. Where only barriers order, that is enough: whoever races
//! with some access of the class races with one of these two. A page gets a *plane* of stamps when it first needs it.

use super::order::{Order, Settled, Stamp};
use memmap2::{MmapMut, MmapOptions};
use wavejit_ir::instrument::Touch;
use wavejit_ir::{AccessKind, Space};

pub const PAGE: u64 = 4096;
/// The stamps of a plane whose cells are widest.
const BLOCK: usize = PAGE as usize / 8;

/// Accesses that conflict with the same others.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Write,
    AtomicWrite,
    Read,
    AtomicRead,
}

impl Class {
    pub fn of(touch: &Touch) -> Self {
        match (touch.kind, touch.sync) {
            (AccessKind::Read, None) => Self::Read,
            (AccessKind::Read, Some(_)) => Self::AtomicRead,
            (_, None) => Self::Write,
            (_, Some(_)) => Self::AtomicWrite,
        }
    }

    /// A bit for each plane of the classes that conflict with this one.
    fn rivals(self) -> u8 {
        [0b1111_1111, 0b0011_0011, 0b0000_1111, 0b0000_0011][self as usize]
    }
}

#[derive(Default)]
struct Page {
    /// A cell has 2 to this power bytes.
    shift: u8,
    /// A bit for each plane that it has.
    present: u8,
    /// The first block of each plane. A class has the two from twice its number.
    planes: [u32; 8],
    /// The time of each class's latest access.
    latest: [u32; 4],
}

/// Cells side by side in one page.
#[derive(Clone, Copy)]
pub struct Cells {
    page: usize,
    first: usize,
    /// As [`Page::shift`].
    pub shift: u32,
    pub count: usize,
}

impl Cells {
    pub fn only(self, n: usize) -> Self {
        Self {
            first: self.first + n,
            count: 1,
            ..self
        }
    }
}

/// There is no room for another plane.
pub struct Full;

/// The stamps of all planes, handed out in order.
struct Arena {
    /// Reserved at once, and backed by the host only as it is used.
    map: MmapMut,
    blocks: usize,
}

impl Arena {
    #[inline]
    fn stamps(&mut self) -> &mut [u64] {
        bytemuck::cast_slice_mut(&mut self.map)
    }

    fn plane(&mut self, shift: u8) -> Result<u32, Full> {
        let first = self.blocks;
        self.blocks += 8 >> shift;
        u32::try_from(first)
            .ok()
            .filter(|_| self.blocks * BLOCK <= self.stamps().len())
            .ok_or(Full)
    }
}

pub struct Shadow {
    arena: Arena,
    pages: Vec<Page>,
    /// For each page of each region, one more than its position in `pages`, or 0.
    regions: Vec<Vec<u32>>,
}

/// The accesses of one probe.
#[derive(Clone, Copy)]
pub struct Visit {
    pub class: Class,
    pub settled: Settled,
    /// Whether an atomic may yet order one workgroup after another.
    pub acquires: bool,
    /// The first lane of the wave, and its lanes if they are one agent, else 0.
    pub lockstep: (u32, u32),
}

impl Visit {
    pub fn new(
        class: Class,
        space: Space,
        order: &Order,
        acquires: bool,
        lockstep: (u32, u32),
    ) -> Self {
        Self {
            class,
            settled: order.settled(space),
            acquires,
            lockstep,
        }
    }

    /// Whether an access of the running workgroup was made by the agent of `lane`.
    #[inline]
    fn is_own(self, stamp: Stamp, lane: u32) -> bool {
        (stamp.lane() == lane) | (stamp.lane().wrapping_sub(self.lockstep.0) < self.lockstep.1)
    }
}

impl Shadow {
    pub fn new(limit: u64) -> std::io::Result<Self> {
        let bytes = usize::try_from(limit).unwrap_or(usize::MAX) / 8 * 8;
        let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
        // Only a hint: without huge pages, checking is merely slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self {
            arena: Arena { map, blocks: 0 },
            pages: Vec::new(),
            regions: Vec::new(),
        })
    }

    pub fn bytes(&self) -> u64 {
        (self.arena.blocks * BLOCK * 8 + self.pages.capacity() * size_of::<Page>()) as u64
    }

    /// The cells of `bytes` bytes within one page of a region that has `len`. None is wider than 2 to `shift`.
    #[inline(always)]
    pub fn cells(
        &mut self,
        region: usize,
        len: u64,
        offset: u64,
        bytes: u64,
        shift: u8,
    ) -> Result<Cells, Full> {
        let number = (offset / PAGE) as usize;
        let page = match self.regions.get(region).and_then(|pages| pages.get(number)) {
            Some(&page @ 1..) => page as usize - 1,
            _ => self.add_page(region, len, number, shift),
        };
        if self.pages[page].shift > shift {
            self.split(page, shift)?;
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
    fn add_page(&mut self, region: usize, len: u64, number: usize, shift: u8) -> usize {
        self.regions
            .resize(self.regions.len().max(region + 1), Vec::new());
        if self.regions[region].is_empty() {
            self.regions[region] = vec![0; len.div_ceil(PAGE) as usize];
        }
        self.pages.push(Page {
            shift,
            ..Page::default()
        });
        self.regions[region][number] = self.pages.len() as u32;
        self.pages.len() - 1
    }

    /// Makes a page's cells narrower. Each part remembers what the whole did.
    #[cold]
    fn split(&mut self, page: usize, shift: u8) -> Result<(), Full> {
        let page = &mut self.pages[page];
        for plane in bits(page.present) {
            let new = self.arena.plane(shift)?;
            let (old, stamps) = (
                std::mem::replace(&mut page.planes[plane], new),
                self.arena.stamps(),
            );
            for cell in 0..PAGE as usize >> shift {
                stamps[new as usize * BLOCK + cell] =
                    stamps[old as usize * BLOCK + (cell >> (page.shift - shift))];
            }
        }
        page.shift = shift;
        Ok(())
    }

    /// The stamps of `cells` in each plane that may hold a conflicting access which is not settled.
    #[inline(always)]
    pub fn rivals(&self, cells: Cells, visit: Visit) -> impl Iterator<Item = &[u64]> {
        let page = &self.pages[cells.page];
        let is_open = |class: usize| !visit.settled.reaches(page.latest[class]);
        let open = (0..4).fold(0, |open, class| {
            open | (3 * u8::from(is_open(class))) << (2 * class)
        });
        bits(page.present & visit.class.rivals() & open).map(move |plane| {
            let stamps: &[u64] = bytemuck::cast_slice(&self.arena.map);
            &stamps[page.planes[plane % 8] as usize * BLOCK + cells.first..][..cells.count]
        })
    }

    /// Whether every conflicting access is settled or the agent's own. Each `2^per_lane` cells are the next lane's.
    #[inline(always)]
    pub fn is_quiet(
        &self,
        cells: Cells,
        visit: Visit,
        order: &Order,
        lane: u32,
        per_lane: u32,
    ) -> bool {
        let is_harmless = |(n, &stamp): (usize, &u64)| {
            let stamp = Stamp(stamp);
            visit.settled.has(stamp)
                | !order.is_foreign(stamp) & visit.is_own(stamp, lane + (n as u32 >> per_lane))
        };
        for stamps in self.rivals(cells, visit) {
            if !all_settled(stamps, visit.settled)
                && !stamps
                    .iter()
                    .enumerate()
                    .fold(true, |all, cell| all & is_harmless(cell))
            {
                return false;
            }
        }
        true
    }

    /// The position of the first of `cells` in a plane, which is made if need be.
    #[inline(always)]
    fn locate(&mut self, cells: Cells, plane: usize) -> Result<usize, Full> {
        let page = &mut self.pages[cells.page];
        if page.present >> plane & 1 == 0 {
            page.planes[plane] = self.arena.plane(page.shift)?;
            page.present |= 1 << plane;
        }
        Ok(page.planes[plane] as usize * BLOCK + cells.first)
    }

    /// Remembers the access of `stamp`'s lane, and those of the lanes after it as in [`Shadow::is_quiet`].
    #[inline(always)]
    pub fn record(
        &mut self,
        cells: Cells,
        visit: Visit,
        order: &Order,
        stamp: Stamp,
        per_lane: u32,
    ) -> Result<(), Full> {
        let plane = 2 * visit.class as usize;
        self.pages[cells.page].latest[visit.class as usize] = stamp.time();
        let first = self.locate(cells, plane)?;
        let kept = &mut self.arena.stamps()[first..][..cells.count];
        if per_lane == 0 && all_settled(kept, visit.settled) {
            kept.iter_mut()
                .zip(stamp.0..)
                .for_each(|(kept, new)| *kept = new);
            return Ok(());
        }
        // Whatever comes will race with an earlier workgroup's access, so there is no need of another.
        let is_final = |old: Stamp| order.is_foreign(old) & !visit.acquires;
        if kept.iter().fold(true, |all, &old| {
            all & is_final(Stamp(old)) & !visit.settled.has(Stamp(old))
        }) {
            return Ok(());
        }
        for n in 0..cells.count {
            let (old, new) = (
                Stamp(self.arena.stamps()[first + n]),
                Stamp(stamp.0 + (n >> per_lane) as u64),
            );
            let at = if visit.settled.has(old) {
                first
            } else if !order.is_foreign(old) && visit.is_own(old, new.lane()) {
                if old.time() == new.time() {
                    continue;
                } else {
                    first
                }
            } else if is_final(old) {
                continue;
            } else if order.has_heard(new.lane(), old) {
                first
            } else {
                self.locate(cells, plane + 1)?
            };
            self.arena.stamps()[at + n] = new.0;
        }
        Ok(())
    }
}

/// It has no early exit, so that it is vectorised.
#[inline(always)]
fn all_settled(stamps: &[u64], settled: Settled) -> bool {
    stamps
        .iter()
        .fold(true, |all, &stamp| all & settled.has(Stamp(stamp)))
}

#[inline(always)]
fn bits(mut set: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (set != 0).then_some(set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        bit
    })
}
