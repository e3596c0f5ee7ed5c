//! Defers the checks of accesses that cannot race with anything so far.
//!
//! Most reads are of a buffer that the launch never writes, or of a group array that nobody writes
//! before the next barrier. Such an access, or an atomic one among atomics, is only appended to its
//! object's [`Log`], for the whole wave at once. If any other comes to the object, the log is first
//! replayed into the shadow, which is then just as if nothing had been deferred. Usually none
//! comes, and the log is dropped.

use crate::class::Class;
use crate::hull::Hull;
use crate::location::Buffer;
use crate::log::{Log, OFFSET_LIMIT};
use crate::observer::Checker;
use crate::shadow::Full;
use crate::span::lanes;
use wavejit_ir::Space;
use wavejit_ir::instrument::{Event, Touch};
use wavejit_memory::{Addresses, Probed, Region};

/// The logs of buffers are replayed when together they pass this size,
const MAX_LOG_BYTES: u64 = 128 << 20;
/// or the limit on memory divided by this.
const LOG_SHARE_OF_LIMIT: u64 = 8;
/// The log of an array is replayed at this many entries.
const MAX_ARRAY_ENTRIES: usize = 1 << 13;
/// After a replay, the log of an array keeps its room if that is for at most this many entries.
const MAX_KEPT_ENTRIES: usize = 64;

/// The one object that all lanes of an access aim at.
struct Destination {
    object: usize,
    /// As [`Log::origin`].
    origin: u64,
}

impl Checker<'_> {
    /// Logs an access if it can have no finding, and says whether it did. If not, the shadow is
    /// brought up to date for the access to be checked.
    #[inline(always)]
    pub fn try_defer(
        &mut self,
        probed: &Probed<'_>,
        touch: &Touch,
        hull: Hull,
    ) -> Result<bool, Full> {
        let class = Class::of(touch);
        let now = self.order.now();

        let Destination { object, origin } = if let Space::Array(array) = touch.space {
            let array = array.0 as usize;
            let is_private = self.arrays[array].lane_stride != 0;
            if is_private {
                return Ok(false);
            }
            self.visit_group_array(array)
        } else {
            match self.buffer_at(hull.start) {
                Some(buffer) if fits_in_log(hull, &buffer.region) => self.open_log(buffer),
                _ => {
                    self.prepare_each_buffer(probed, class)?;
                    return Ok(false);
                }
            }
        };

        let log = &self.logs[object];
        let latest = &log.latest;
        let latest_conflict = match class {
            // The lanes of a plain write may race with each other, so it is never deferred.
            Class::Write => now,
            Class::AtomicWrite => latest.get(Class::Write).max(latest.get(Class::Read)),
            Class::Read => latest.get(Class::Write).max(latest.get(Class::AtomicWrite)),
            Class::AtomicRead => latest.get(Class::Write),
        };
        let cannot_race = self
            .order
            .settled(touch.space)
            .covers_up_to(latest_conflict);
        let has_room = touch.space == Space::Global || log.entries.len() < MAX_ARRAY_ENTRIES;
        if !(cannot_race && has_room) {
            self.prepare_object(object, class)?;
            return Ok(false);
        }

        let log = &mut self.logs[object];
        let bytes_before = log.bytes();
        log.latest.set(class, now);
        log.push(probed, origin, now);
        self.log_bytes += log.bytes() - bytes_before;

        // No barrier empties the log of a buffer, so only this bounds it.
        if touch.space == Space::Global
            && self.log_bytes > MAX_LOG_BYTES.min(self.settings.memory_limit / LOG_SHARE_OF_LIMIT)
        {
            for buffer in self.arrays.len()..self.logs.len() {
                self.replay(buffer)?;
            }
        }
        Ok(true)
    }

    /// Brings the log of a group array up to the present.
    #[inline(always)]
    fn visit_group_array(&mut self, array: usize) -> Destination {
        let now = self.order.now();
        let log = &mut self.logs[array];

        if log.visited != now {
            // A barrier, or the end of a workgroup, has settled all that the log holds.
            self.log_bytes -= log.bytes();
            log.clear();
            log.visited = now;
        }
        Destination {
            object: array,
            origin: 0,
        }
    }

    /// Makes sure that a buffer has a log.
    #[inline(always)]
    fn open_log(&mut self, Buffer { region, object }: Buffer<'_>) -> Destination {
        if object >= self.logs.len() {
            self.logs.resize_with(object + 1, Log::default);
        }
        let origin = region.start;
        self.logs[object].origin = origin;
        Destination { object, origin }
    }

    /// Readies an object for an access that is checked at once.
    #[inline(always)]
    fn prepare_object(&mut self, object: usize, class: Class) -> Result<(), Full> {
        let log = &mut self.logs[object];
        log.latest.set(class, self.order.now());
        if log.entries.is_empty() {
            return Ok(());
        }
        self.replay(object)
    }

    /// Readies every buffer that some lane aims at.
    fn prepare_each_buffer(&mut self, probed: &Probed<'_>, class: Class) -> Result<(), Full> {
        for lane in lanes(probed.mask) {
            if let Some(buffer) = self.buffer_at(probed.addresses.at(lane)) {
                self.open_log(buffer);
                self.prepare_object(buffer.object, class)?;
            }
        }
        Ok(())
    }

    /// Empties an object's log into the shadow, each access at the time when it was made.
    #[inline(never)]
    fn replay(&mut self, object: usize) -> Result<(), Full> {
        let now = self.order.now();
        let log = &mut self.logs[object];
        self.log_bytes -= log.bytes();
        let origin = log.origin;
        let entries = std::mem::take(&mut log.entries);
        let run_offsets = std::mem::take(&mut log.run_offsets);
        let mut addresses = std::mem::take(&mut self.replayed_addresses);

        let mut remaining_runs = &run_offsets[..];
        for entry in &entries {
            let Event::Access(touch) = &self.program.sites[entry.site as usize].event else {
                continue;
            };

            let (runs, rest) = remaining_runs.split_at(entry.runs.into());
            remaining_runs = rest;
            addresses.clear();
            for &first in runs {
                addresses.extend(
                    entry
                        .offsets(first)
                        .map(|offset| origin + u64::from(offset)),
                );
            }

            // Values and memory matter only to an access that races, and this one does not.
            let probed = Probed {
                site: entry.site,
                workgroup: 0,
                wave: entry.wave.into(),
                mask: entry.mask(),
                addresses: Addresses::Each(&addresses),
                value: &|_| 0,
                local: &[],
            };
            self.order.go_to(entry.time);
            let result = self.check_access(&probed, touch);
            self.order.go_to(now);
            result?;
        }
        self.replayed_addresses = addresses;

        // An array may need its log again after each barrier.
        let is_array = object < self.arrays.len();
        if is_array && entries.capacity() <= MAX_KEPT_ENTRIES {
            let log = &mut self.logs[object];
            log.entries = entries;
            log.run_offsets = run_offsets;
            log.clear();
        }
        Ok(())
    }
}

/// Whether an access lies inside `buffer`, at offsets that a log can hold.
#[inline(always)]
fn fits_in_log(hull: Hull, buffer: &Region<'_>) -> bool {
    let offset = buffer.offset_of(hull.start, hull.bytes());
    offset.is_some_and(|offset| offset + hull.bytes() <= OFFSET_LIMIT)
}
