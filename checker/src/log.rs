//! Puts off the accesses that cannot race with anything so far.
//!
//! Most reads are of a buffer that the launch never writes, or of a group array that nobody writes before the next
//! barrier. Such an access, or an atomic one among atomics, is only appended to its region's log, for the whole wave
//! at once. If any other comes to the region, the log is first replayed into the shadow, which is then just as if
//! nothing had been put off. Usually none comes, and the log is dropped.

use super::Checker;
use super::shadow::{Class, Full};
use super::span::{each_span, lanes};
use wavejit_ir::Space;
use wavejit_ir::address::WINDOW_BITS;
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
    fn push(&mut self, probed: &Probed<'_>, time: u32) {
        let (firsts, lanes, stride) = match probed.addresses {
            Addresses::Runs {
                firsts,
                lanes,
                stride,
            } => (firsts, lanes as u8, stride as u32),
            Addresses::Each(each) => (each, 1, 0),
        };
        match *firsts {
            [only] => self.firsts.push(only as u32),
            [first, second] => self.firsts.extend([first as u32, second as u32]),
            _ => self.firsts.extend(firsts.iter().map(|&first| first as u32)),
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

/// The window of an access, if all its active lanes aim at the first 4 GiB of one.
#[inline(always)]
fn only_window(probed: &Probed<'_>) -> Option<u64> {
    let is_window = |start: u64| start.trailing_zeros() >= WINDOW_BITS;
    let (first, differences) = match probed.addresses {
        Addresses::Runs {
            firsts,
            lanes,
            stride: stride @ 0..0x1_0000_0000,
        } => {
            let ends = |first: u64| {
                first ^ firsts[0] | first.wrapping_add(stride * u64::from(lanes - 1)) ^ firsts[0]
            };
            (
                firsts[0],
                firsts.iter().fold(0, |all, &first| all | ends(first)),
            )
        }
        Addresses::Runs { .. } => (0, u64::MAX),
        Addresses::Each(each) => (
            each[0],
            each.iter().fold(0, |all, address| all | address ^ each[0]),
        ),
    };
    let start = if differences >> 32 == 0 {
        first
    } else {
        common_to_active_lanes(probed)?
    } >> 32
        << 32;
    is_window(start).then_some(start)
}

/// An address whose high half all active lanes share.
fn common_to_active_lanes(probed: &Probed<'_>) -> Option<u64> {
    let first = probed.addresses.at(probed.mask.trailing_zeros());
    let is_near = |address: u64| (address ^ first) >> 32 == 0;
    let check = each_span(probed.addresses, probed.mask, 0, |span| {
        is_near(span.address).then_some(()).ok_or(())
    });
    check.ok().map(|()| first)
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
                let Some(window) = only_window(probed) else {
                    return self.enter_each(probed, class).map(|()| false);
                };
                let Some((allocation, _)) = self.dispatch.memory.find(window) else {
                    return Ok(true);
                };
                (
                    self.region_at(window),
                    window,
                    allocation.written().is_none(),
                )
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
        region.push(probed, now);
        self.logged += region.bytes() - before;
        if touch.space == Space::Global
            && self.logged > MAX_BYTES.min(self.settings.memory_limit / 8)
        {
            (self.layout.len()..self.regions.len()).try_for_each(|number| self.replay(number))?;
        }
        Ok(true)
    }

    #[inline(always)]
    fn region_at(&mut self, address: u64) -> usize {
        let number = self.layout.len() + (address >> WINDOW_BITS) as usize;
        if number >= self.regions.len() {
            self.regions.resize_with(number + 1, Region::default);
        }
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
            if self.dispatch.memory.find(address).is_some() {
                let number = self.region_at(address);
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
        let window = (number.saturating_sub(self.layout.len()) as u64) << WINDOW_BITS;
        let (mut rest, mut each) = (&firsts[..], std::mem::take(&mut self.replayed));
        for entry in &entries {
            let Event::Access(touch) = &self.program.sites[entry.site as usize].event else {
                continue;
            };
            each.clear();
            for &first in rest.split_off(..entry.runs.into()).unwrap_or_default() {
                let offset = |lane: u32| first.wrapping_add(entry.stride.wrapping_mul(lane));
                each.extend((0..entry.lanes.into()).map(|lane| window + u64::from(offset(lane))));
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
