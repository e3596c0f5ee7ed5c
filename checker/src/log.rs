//! Puts off the accesses that cannot race with anything so far.
//!
//! Most reads are of a buffer that the launch never writes, or of a group array that nobody writes before the next
//! barrier. Such an access, or an atomic one among atomics, is only appended to its region's log, for the whole wave
//! at once. If any other comes to the region, the log is first replayed into the shadow, which is then just as if
//! nothing had been put off. Usually none comes, and the log is dropped.

use super::Checker;
use super::shadow::{Class, Full};
use super::span::lanes;
use wavejit_ir::Space;
use wavejit_ir::instrument::{Event, Touch};
use wavejit_memory::{Addresses, Probed};

/// The logs of buffers are replayed when together they pass this size, or an eighth of the limit on memory.
const MAX_BYTES: u64 = 128 << 20;
/// That of an array is replayed at this many entries.
const MAX_ARRAY_ENTRIES: usize = 1 << 13;

/// One wave's access.
struct Entry {
    mask: [u64; 2],
    site: u32,
    time: u32,
    /// Its addresses are this many runs, each of `lanes` lanes.
    runs: u8,
    lanes: u8,
    stride: u32,
    wave: u16,
}

/// A buffer or a group array.
#[derive(Default)]
pub struct Region {
    /// The time of each class's latest access.
    latest: [u32; 4],
    entries: Vec<Entry>,
    /// For a buffer, the address of its first byte.
    start: u64,
    /// The offset at which each run starts, modulo 2^32.
    firsts: Vec<u32>,
    /// For an array: when it was last looked at, and whether every byte had been written by then.
    seen: (u32, bool),
}

impl Region {
    fn bytes(&self) -> u64 {
        (size_of_val(&self.entries[..]) + size_of_val(&self.firsts[..])) as u64
    }

    #[inline(always)]
    fn push(&mut self, probed: &Probed<'_>, origin: u64, time: u32) {
        let (firsts, lanes, stride) = match probed.addresses {
            Addresses::Runs {
                firsts,
                lanes,
                stride,
            } => (firsts, lanes as u8, stride as u32),
            Addresses::Each(each) => (each, 1, 0),
        };
        let offset = |address: u64| address.wrapping_sub(origin) as u32;
        match *firsts {
            [only] => self.firsts.push(offset(only)),
            [first, second] => self.firsts.extend([offset(first), offset(second)]),
            _ => self.firsts.extend(firsts.iter().copied().map(offset)),
        }
        let (mask, runs) = (
            [probed.mask as u64, (probed.mask >> 64) as u64],
            firsts.len() as u8,
        );
        self.entries.push(Entry {
            mask,
            site: probed.site,
            time,
            runs,
            lanes,
            stride,
            wave: probed.wave as u16,
        });
    }
}

/// Whether all active lanes aim inside `buffer`, at offsets that fit the log's 32 bits.
#[inline(always)]
fn stays_inside(probed: &Probed<'_>, buffer: &wavejit_memory::Region<'_>) -> bool {
    let end = buffer.allocation.len().min(1 << 32);
    let is_inside = |address: u64| address.wrapping_sub(buffer.start) < end;

    // Usually the inactive lanes are inside too, and that is quicker to see.
    let all_are_inside = match probed.addresses {
        Addresses::Runs {
            firsts,
            lanes,
            stride,
        } if stride < 1 << 32 => {
            let reach = stride * u64::from(lanes - 1);
            firsts
                .iter()
                .all(|&first| is_inside(first) && is_inside(first.wrapping_add(reach)))
        }
        Addresses::Runs { .. } => false,
        Addresses::Each(each) => each
            .iter()
            .fold(true, |all, &address| all & is_inside(address)),
    };
    all_are_inside || lanes(probed.mask).all(|lane| is_inside(probed.addresses.at(lane)))
}

impl Checker<'_> {
    /// Says whether the access needs no more checking. If it does, the shadow is up to date for it.
    #[inline(always)]
    pub(super) fn put_off(&mut self, probed: &Probed<'_>, touch: &Touch) -> Result<bool, Full> {
        let (class, now) = (Class::of(touch), self.order.now());
        let (number, origin, is_written) = match touch.space {
            Space::Array(array) => {
                let (number, layout) = (array.0 as usize, self.layout[array.0 as usize]);
                if layout.lane_stride != 0 {
                    return Ok(false);
                }
                let region = &mut self.regions[number];
                if region.seen.0 != now {
                    // A barrier has settled all that the log holds.
                    self.logged -= region.bytes();
                    region.entries.clear();
                    region.firsts.clear();
                    let bytes = layout.start as u64..layout.start as u64 + u64::from(layout.bytes);
                    let stays = region.seen.1 && region.seen.0 >= self.order.start();
                    region.seen = (now, stays || self.written.all(bytes));
                }
                (number, 0, region.seen.1)
            }
            _ => {
                let first = probed.addresses.at(probed.mask.trailing_zeros());
                match self.dispatch.memory.region(first) {
                    Some(buffer) if stays_inside(probed, &buffer) => {
                        let is_written = buffer.allocation.written().is_none();
                        (self.region_of(&buffer), buffer.start, is_written)
                    }
                    _ => return self.enter_each(probed, class).map(|()| false),
                }
            }
        };
        let (region, settled) = (&self.regions[number], self.order.settled(touch.space));
        let latest = |class: Class| region.latest[class as usize];
        let rival = match class {
            Class::Write => now,
            Class::AtomicWrite => latest(Class::Write).max(latest(Class::Read)),
            Class::Read => latest(Class::Write).max(latest(Class::AtomicWrite)),
            Class::AtomicRead => latest(Class::Write),
        };
        let has_room = touch.space == Space::Global || region.entries.len() < MAX_ARRAY_ENTRIES;
        if !settled.reaches(rival)
            || !has_room
            || !is_written && !self.are_written(probed, touch, origin)
        {
            return self.enter(number, class).map(|()| false);
        }
        let region = &mut self.regions[number];
        let before = region.bytes();
        region.latest[class as usize] = now;
        region.push(probed, origin, now);
        self.logged += region.bytes() - before;
        if touch.space == Space::Global
            && self.logged > MAX_BYTES.min(self.settings.memory_limit / 8)
        {
            (self.layout.len()..self.regions.len()).try_for_each(|number| self.replay(number))?;
        }
        Ok(true)
    }

    #[inline(always)]
    fn region_of(&mut self, buffer: &wavejit_memory::Region<'_>) -> usize {
        let number = self.layout.len() + buffer.id;
        if number >= self.regions.len() {
            self.regions.resize_with(number + 1, Region::default);
        }
        self.regions[number].start = buffer.start;
        number
    }

    /// Readies a region for an access that is checked at once.
    #[inline(always)]
    fn enter(&mut self, number: usize, class: Class) -> Result<(), Full> {
        self.regions[number].latest[class as usize] = self.order.now();
        if self.regions[number].entries.is_empty() {
            Ok(())
        } else {
            self.replay(number)
        }
    }

    fn enter_each(&mut self, probed: &Probed<'_>, class: Class) -> Result<(), Full> {
        for address in lanes(probed.mask).map(|lane| probed.addresses.at(lane)) {
            if let Some(buffer) = self.dispatch.memory.region(address) {
                let number = self.region_of(&buffer);
                self.enter(number, class)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn replay(&mut self, number: usize) -> Result<(), Full> {
        let (region, now) = (&mut self.regions[number], self.order.now());
        self.logged -= region.bytes();
        let (mut entries, mut firsts) = (
            std::mem::take(&mut region.entries),
            std::mem::take(&mut region.firsts),
        );
        let start = region.start;
        let (mut rest, mut each) = (&firsts[..], std::mem::take(&mut self.replayed));
        for entry in &entries {
            let Event::Access(touch) = &self.program.sites[entry.site as usize].event else {
                continue;
            };
            each.clear();
            for &first in rest.split_off(..entry.runs.into()).unwrap_or_default() {
                let offset = |lane: u32| first.wrapping_add(entry.stride.wrapping_mul(lane));
                each.extend((0..entry.lanes.into()).map(|lane| start + u64::from(offset(lane))));
            }
            let (mask, addresses) = (
                u128::from(entry.mask[1]) << 64 | u128::from(entry.mask[0]),
                Addresses::Each(&each),
            );
            self.order.go_to(entry.time);
            let probed = Probed {
                site: entry.site,
                wave: entry.wave.into(),
                mask,
                addresses,
                value: &|_| 0,
                local: &[],
            };
            let result = self.access(&probed, touch);
            self.order.go_to(now);
            result?;
        }
        self.replayed = each;
        // An array may need its log again after each barrier.
        if number < self.layout.len() && entries.capacity() <= 64 {
            entries.clear();
            firsts.clear();
            (self.regions[number].entries, self.regions[number].firsts) = (entries, firsts);
        }
        Ok(())
    }
}
