//! Checks one wave's access.
//!
//! [`Checker::lane`] says what a check is: lanes take their turns in order. [`Checker::span`] is a shortcut that
//! applies only where those turns would find nothing, and leaves the same shadow. So findings do not depend on the
//! form in which an engine gives addresses.

use super::Checker;
use super::finding::{Problem, Witness};
use super::order::Stamp;
use super::shadow::{Class, Full, PAGE, Visit};
use super::span::{Span, each_span, lanes};
use std::ops::Range;
use wavejit_ir::instrument::{Event, Touch};
use wavejit_ir::{AccessKind, Space};
use wavejit_memory::{Allocation, Probed, Written};

/// The memory that a lane aims at.
#[derive(Clone, Copy)]
struct Target<'a> {
    /// Its number in the shadow; a private array has none.
    region: Option<usize>,
    len: u64,
    /// Where the lane's access starts in it.
    offset: u64,
    /// None for an array.
    allocation: Option<&'a Allocation>,
    /// Where an array starts among the workgroup's bytes.
    start: u64,
}

/// What the lanes of an access have in common.
struct Wave<'p> {
    probed: &'p Probed<'p>,
    touch: &'p Touch,
    visit: Visit,
    size: u64,
    /// The position of its first lane in the workgroup.
    first: u32,
}

impl<'a> Checker<'a> {
    #[inline(never)]
    pub(super) fn access(&mut self, probed: &Probed<'_>, touch: &Touch) -> Result<(), Full> {
        let (first, acquires) = (
            probed.wave * self.dispatch.geometry.wave_size,
            self.program.acquires,
        );
        let lockstep = (
            first,
            if self.program.kernel.whole_waves {
                self.dispatch.geometry.wave_size
            } else {
                0
            },
        );
        let visit = Visit::new(
            Class::of(touch),
            touch.space,
            &self.order,
            acquires,
            lockstep,
        );
        let wave = Wave {
            probed,
            touch,
            visit,
            size: touch.cell.size().into(),
            first,
        };
        if let Some(sync) = touch.sync.filter(|_| acquires) {
            return lanes(probed.mask).try_for_each(|lane| {
                let address = probed.addresses.at(lane);
                self.order.read(first + lane, touch, sync, address);
                self.lane(&wave, lane, address)?;
                self.order.write(first + lane, touch, sync, address);
                Ok(())
            });
        }
        each_span(probed.addresses, probed.mask, wave.size, |span| {
            // The copy for one lane is compiled to far less.
            let is_done = match span.count {
                1 => self.span(&wave, Span::single(span.lane, span.address))?,
                _ => self.span(&wave, span)?,
            };
            let mut rest = (0..if is_done { 0 } else { span.count }).map(|n| span.nth(n));
            rest.try_for_each(|one| self.lane(&wave, one.lane, one.address))
        })
    }

    /// Whether every byte has been written that an access touches in the buffer or group array at `origin`.
    #[inline(never)]
    pub(super) fn are_written(&self, probed: &Probed<'_>, touch: &Touch, origin: u64) -> bool {
        let Some(region) = self.target(touch.space, 0, origin) else {
            return false;
        };
        let (Some(written), size) = (self.written_of(region), touch.cell.size().into()) else {
            return true;
        };
        let check = each_span(
            probed.addresses,
            probed.mask,
            size,
            #[inline(always)]
            |span| {
                let (offset, bytes) = (
                    span.address.wrapping_sub(origin),
                    size + span.stride * u64::from(span.count - 1),
                );
                (offset < region.len && written.all(Target { offset, ..region }.range(bytes)))
                    .then_some(())
                    .ok_or(())
            },
        );
        check.is_ok()
    }

    /// None if there is nothing to check: the access faults, or reads the launch's own constant bytes.
    #[inline(always)]
    fn target(&self, space: Space, lane: u32, address: u64) -> Option<Target<'a>> {
        let target = if let Space::Array(array) = space {
            let layout = self.layout[array.0 as usize];
            let start = layout.start as u64 + u64::from(lane) * u64::from(layout.lane_stride);
            let region = (layout.lane_stride == 0).then_some(array.0 as usize);
            Target {
                region,
                len: layout.bytes.into(),
                offset: address,
                allocation: None,
                start,
            }
        } else {
            let buffer = self.dispatch.memory.region(address)?;
            let allocation = &**buffer.allocation;
            let region = Some(self.layout.len() + buffer.id);
            let offset = address.wrapping_sub(buffer.start);
            Target {
                region,
                len: allocation.len(),
                offset,
                allocation: Some(allocation),
                start: 0,
            }
        };
        (target.offset < target.len).then_some(target)
    }

    #[inline(always)]
    fn is_written(&self, target: Target<'a>, bytes: u64, wholly: bool) -> bool {
        match self.written_of(target) {
            None => true,
            Some(written) if wholly => written.all(target.range(bytes)),
            Some(written) => written.any(target.range(bytes)),
        }
    }

    #[inline(always)]
    fn written_of(&self, target: Target<'a>) -> Option<&Written> {
        target
            .allocation
            .map_or(Some(&self.written), Allocation::written)
    }

    #[inline(always)]
    fn note_write(&mut self, target: Target<'_>, bytes: u64) {
        match target.allocation {
            None => self.written.add_alone(target.range(bytes)),
            Some(allocation) => allocation
                .written()
                .into_iter()
                .for_each(|written| written.add(target.range(bytes))),
        }
    }

    /// Says whether it could deal with the span.
    #[inline(always)]
    fn span(&mut self, wave: &Wave<'_>, span: Span) -> Result<bool, Full> {
        let (
            &Wave {
                touch, visit, size, ..
            },
            lane,
        ) = (wave, wave.first + span.lane);
        let Some(target) = self.target(touch.space, lane, span.address) else {
            return Ok(false);
        };
        let (offset, bytes) = (
            target.offset,
            size + span.stride * u64::from(span.count - 1),
        );
        let is_shared = span.count > 1 && span.stride == 0;
        if offset + bytes > target.len
            || offset % PAGE + bytes > PAGE
            || target.region.is_none() && span.count > 1
            || is_shared && (visit.class == Class::Write || !self.order.is_plain())
            || touch.needs_old && !self.is_written(target, bytes, true)
        {
            return Ok(false);
        }
        if let Some(region) = target.region {
            let cells = self.shadow.cells(
                region,
                target.len,
                offset,
                bytes,
                (offset | size).trailing_zeros() as u8,
            )?;
            let per_lane = size.trailing_zeros() - cells.shift;
            // No lane has this number, so no access counts as the own of all that share an address.
            let who = if is_shared { u32::MAX / 2 } else { lane };
            if !self
                .shadow
                .is_quiet(cells, visit, &self.order, who, per_lane)
            {
                return Ok(false);
            }
            let stamp = self.order.stamp(wave.probed.site, lane);
            self.shadow
                .record(cells, visit, &self.order, stamp, per_lane)?;
            if is_shared {
                // The lanes between leave no trace, since one of the last two replaces it.
                for n in (span.count - 2).max(1)..span.count {
                    self.shadow.record(
                        cells,
                        visit,
                        &self.order,
                        Stamp(stamp.0 + u64::from(n)),
                        per_lane,
                    )?;
                }
            }
        }
        if touch.kind != AccessKind::Read && !touch.needs_old {
            self.note_write(target, bytes);
        }
        Ok(true)
    }

    #[inline(never)]
    fn lane(&mut self, wave: &Wave<'_>, lane: u32, address: u64) -> Result<(), Full> {
        let (&Wave { touch, visit, .. }, in_workgroup) = (wave, wave.first + lane);
        let Some(target) = self.target(touch.space, in_workgroup, address) else {
            return Ok(());
        };
        // A scalar load may pass the end. Any other access that does is about to fault.
        let size = wave.size.min(target.len - target.offset);
        let stamp = self.order.stamp(wave.probed.site, in_workgroup);
        let witness = Witness { stamp, address };
        self.findings.next_access();
        if touch.needs_old
            && self.is_unwritten(touch, in_workgroup, address, target, size)
            && !self.may_be_spill(wave, address, target, size)
        {
            self.findings.add(Problem::Unwritten, witness, None);
        }
        let mut done = 0;
        while let Some(region) = target.region.filter(|_| done < size) {
            let offset = target.offset + done;
            let bytes = (size - done).min(PAGE - offset % PAGE);
            let cells = self.shadow.cells(
                region,
                target.len,
                offset,
                bytes,
                (offset | bytes).trailing_zeros() as u8,
            )?;
            for cell in (0..cells.count).map(|n| cells.only(n)) {
                let part = done..done + (1 << cell.shift);
                for earlier in self
                    .shadow
                    .rivals(cell, visit)
                    .map(|stamps| Stamp(stamps[0]))
                {
                    if !visit.settled.has(earlier)
                        && !self.order.precedes(earlier, in_workgroup)
                        && !self.is_same_store(wave, earlier, lane, target, part.clone())
                    {
                        let earlier = Witness {
                            stamp: earlier,
                            address: address + done,
                        };
                        self.findings.add(Problem::Race, witness, Some(earlier));
                    }
                }
                self.shadow.record(cell, visit, &self.order, stamp, 0)?;
                done = part.end;
            }
        }
        if touch.kind != AccessKind::Read {
            self.note_write(target, size);
        }
        Ok(())
    }

    /// Compilers widen loads, so one in machine code counts only if none of its bytes was written, and only once.
    fn is_unwritten(
        &self,
        touch: &Touch,
        lane: u32,
        address: u64,
        target: Target<'a>,
        size: u64,
    ) -> bool {
        let [earlier, later] = &touch.parts;
        let mut others = later
            .iter()
            .filter_map(|&by| self.target(touch.space, lane, address.wrapping_add_signed(by)));
        !self.is_written(target, size, !self.program.kernel.whole_waves)
            && earlier.is_empty()
            && others.all(|other| !self.is_written(other, size, false))
    }

    /// Compilers spill and reload whole registers, undefined lanes included. That shows as a private load in machine
    /// code with one address for the wave, at which some lane has written.
    fn may_be_spill(&self, wave: &Wave<'_>, address: u64, target: Target<'a>, size: u64) -> bool {
        let mut copies = (0..wave.visit.lockstep.1)
            .filter_map(|lane| self.target(wave.touch.space, wave.first + lane, address));
        target.region.is_none()
            && lanes(wave.probed.mask).all(|lane| wave.probed.addresses.at(lane) == address)
            && copies.any(|copy| self.is_written(copy, size, false))
    }

    /// Whether both accesses are stores, and `part` of the lane's element is what memory holds when its turn comes.
    fn is_same_store(
        &self,
        wave: &Wave<'_>,
        earlier: Stamp,
        lane: u32,
        target: Target<'_>,
        mut part: Range<u64>,
    ) -> bool {
        let Wave {
            probed,
            touch,
            size,
            ..
        } = *wave;
        let is_store = |event: &Event| {
            matches!(
                event,
                Event::Access(Touch {
                    kind: AccessKind::Write,
                    ..
                })
            )
        };
        if self.settings.same_value
            || touch.kind != AccessKind::Write
            || !is_store(&self.program.sites[earlier.site()].event)
        {
            return false;
        }
        let stored =
            |lane, byte: u64| (touch.cell.narrow((probed.value)(lane)) >> (8 * byte)) as u8;
        let address = probed.addresses.at(lane);
        part.all(|byte| {
            // The probe comes before the store, so the earlier lanes' values are not in memory yet.
            let mut before = lanes(probed.mask & ((1 << lane) - 1)).rev();
            let pending = before.find_map(|other| {
                let at = (address + byte).wrapping_sub(probed.addresses.at(other));
                (at < size).then(|| stored(other, at))
            });
            let held = pending.unwrap_or_else(|| match target.allocation {
                Some(allocation) => allocation.load(target.offset + byte, 1, false) as u8,
                None => probed.local[(target.start + target.offset + byte) as usize],
            });
            held == stored(lane, byte)
        })
    }
}

impl Target<'_> {
    /// The bits that say whether the first bytes of the access have been written.
    #[inline(always)]
    fn range(self, bytes: u64) -> Range<u64> {
        self.start + self.offset..self.start + self.len.min(self.offset + bytes)
    }
}
