//! Checks one wave's access.
//!
//! [`Checker::check_lane`] says what a check is: lanes take their turns in order.
//! [`Checker::try_span`] is a shortcut that applies only where those turns would find nothing, and
//! leaves the same shadow. So findings do not depend on the form in which an engine gives
//! addresses.

use crate::class::Class;
use crate::finding::{Race, Witness};
use crate::location::Location;
use crate::observer::Checker;
use crate::shadow::{Cells, Full, Lockstep, PAGE, PLANES, Visit};
use crate::span::{Span, each_span, lanes};
use crate::stamp::Stamp;
use crate::synchronise::Verdict;
use wavejit_ir::AtomicOp;
use wavejit_ir::instrument::Touch;
use wavejit_memory::Probed;

/// No lane has this number, even with a span's length added to it.
const NO_LANE: u32 = u32::MAX / 2;

/// What the lanes of an access have in common.
#[derive(Clone, Copy)]
pub struct WaveAccess<'p> {
    pub probed: &'p Probed<'p>,
    pub touch: &'p Touch,
    pub visit: Visit,
    /// The bytes that each lane touches.
    pub size: u64,
    /// The position of the wave's first lane in the workgroup.
    pub first_lane: u32,
}

impl Checker<'_> {
    /// Reports the races of an access, and records it in the shadow.
    #[inline(never)]
    pub fn check_access(&mut self, probed: &Probed<'_>, touch: &Touch) -> Result<(), Full> {
        let wave_size = self.dispatch.geometry.wave_size;
        let first_lane = probed.wave * wave_size;
        let access = WaveAccess {
            probed,
            touch,
            visit: Visit {
                class: Class::of(touch),
                settled: self.order.visible(touch, first_lane),
                may_order_stints: self.program.acquires || self.yields,
                lockstep: Lockstep {
                    first: first_lane,
                    count: if self.program.kernel.whole_waves {
                        wave_size
                    } else {
                        0
                    },
                },
            },
            size: touch.cell.size().into(),
            first_lane,
        };

        if self.program.acquires || self.program.followed.has_any() {
            self.check_and_synchronise(access)
        } else {
            self.check_spans(&access)
        }
    }

    /// Checks and records all lanes of an access.
    pub fn check_spans(&mut self, access: &WaveAccess<'_>) -> Result<(), Full> {
        let probed = access.probed;
        if access.touch.is_masked {
            return lanes(probed.mask).try_for_each(|lane| self.check_masked(access, lane));
        }
        each_span(probed.addresses, probed.mask, access.size, |span| {
            // Each arm inlines its own copy, and that for one lane is compiled to far less.
            let is_done = match span.count {
                1 => self.try_span(access, Span::single(span.lane, span.address))?,
                _ => self.try_span(access, span)?,
            };
            if !is_done {
                for n in 0..span.count {
                    self.check_lane(access, span.lane + n, span.address_of(n))?;
                }
            }
            Ok(())
        })
    }

    /// There are no atomics on a byte or a half. Compilers update the word around one and leave the
    /// rest as it is, so only the bytes that can change count.
    fn check_masked(&mut self, access: &WaveAccess<'_>, lane: u32) -> Result<(), Full> {
        let address = access.probed.addresses.at(lane);
        let changed = (access.probed.value)(lane) as u32;
        if changed == 0 {
            // An `or` of 0 is a way to read the word, but a swap that changes nothing is not.
            return match access.touch.update {
                Some(AtomicOp::CompareSwap) => Ok(()),
                _ => self.check_lane(access, lane, address),
            };
        }

        let (first, last) = (changed.trailing_zeros() / 8, changed.ilog2() / 8);
        let part = WaveAccess {
            size: (last - first + 1).into(),
            ..*access
        };
        self.check_lane(&part, lane, address.wrapping_add(first.into()))
    }

    /// Records all lanes of a span at once, if it is plain to see that none has a finding. Says
    /// whether it did.
    #[inline(always)]
    fn try_span(&mut self, access: &WaveAccess<'_>, span: Span) -> Result<bool, Full> {
        let WaveAccess {
            touch, visit, size, ..
        } = *access;
        let lane = access.first_lane + span.lane;
        let Some(location) = self.locate(touch.space, lane, span.address) else {
            return Ok(false);
        };
        let offset = location.offset;
        let bytes = span.bytes(size);

        // The span must lie in one page of one object. Each lane has its own private arrays.
        if offset + bytes > location.len || offset % PAGE + bytes > PAGE {
            return Ok(false);
        }
        if location.object.is_none() && span.count > 1 {
            return Ok(false);
        }

        // Lanes that write one address may race with each other. And the stamps that lanes with
        // one address leave depend on what each has acquired, unless they are one agent.
        let has_one_address = span.count > 1 && span.stride == 0;
        let is_one_agent = visit.lockstep.count != 0;
        if has_one_address
            && !is_one_agent
            && (visit.class == Class::Write || !self.order.is_barriers_only())
        {
            return Ok(false);
        }

        if let Some(object) = location.object {
            let alignment = (offset | size).trailing_zeros() as u8;
            let cells = self
                .shadow
                .cells(object, location.len, offset, bytes, alignment)?;
            let lane_shift = size.trailing_zeros() - cells.shift;

            // Where lanes share an address, an earlier access by one is not the others' own.
            let owner = if has_one_address { NO_LANE } else { lane };
            if !self
                .shadow
                .cannot_race(cells, visit, &self.order, owner, lane_shift)
            {
                return Ok(false);
            }

            let stamp = self.order.stamp(access.probed.site, lane);
            self.shadow
                .record(cells, visit, &self.order, stamp, lane_shift)?;
            if has_one_address {
                // The lanes between leave no trace, since one of the last two replaces it.
                for n in (span.count - 2).max(1)..span.count {
                    let stamp = stamp.plus_lanes(n.into());
                    self.shadow
                        .record(cells, visit, &self.order, stamp, lane_shift)?;
                }
            }
        }
        Ok(true)
    }

    /// Checks and records the access of one lane of the wave.
    #[inline(never)]
    pub fn check_lane(
        &mut self,
        access: &WaveAccess<'_>,
        lane: u32,
        address: u64,
    ) -> Result<(), Full> {
        let WaveAccess { touch, visit, .. } = *access;
        let in_workgroup = access.first_lane + lane;
        let Some(location) = self.locate(touch.space, in_workgroup, address) else {
            return Ok(());
        };

        // A scalar load may pass the end. Any other access that does is about to fault.
        let size = access.size.min(location.len - location.offset);
        let stamp = self.order.stamp(access.probed.site, in_workgroup);
        let witness = Witness { stamp, address };
        self.findings.next_access();

        if let Some(object) = location.object {
            // An element that is not aligned may lie in two pages.
            let mut done = 0;
            while done < size {
                let offset = location.offset + done;
                let bytes = (size - done).min(PAGE - offset % PAGE);
                let alignment = (offset | bytes).trailing_zeros() as u8;
                let cells = self
                    .shadow
                    .cells(object, location.len, offset, bytes, alignment)?;

                for n in 0..cells.count {
                    let cell = cells.only(n);
                    self.report_races(access, witness, location, cell, done);
                    self.shadow.record(cell, visit, &self.order, stamp, 0)?;
                    done += cell.width();
                }
            }
        }
        Ok(())
    }

    /// Reports each access that `cell` remembers and that `later` races with. The cell starts
    /// `start` bytes into the element at `location`.
    #[inline(always)]
    fn report_races(
        &mut self,
        access: &WaveAccess<'_>,
        later: Witness,
        location: Location<'_>,
        cell: Cells,
        start: u64,
    ) {
        let in_workgroup = later.stamp.lane();
        let lane = in_workgroup - access.first_lane;

        let program = self.program;

        // They are copied, since a pair of atomics changes the checker.
        let mut conflicts = [Stamp::NONE; PLANES];
        let mut count = 0;
        for stamps in self.shadow.conflicts(cell, access.visit) {
            conflicts[count] = Stamp(stamps[0]);
            count += 1;
        }

        for &stamp in &conflicts[..count] {
            if access.visit.settled.contains(stamp) {
                continue;
            }
            let Some(touch) = Witness::at(stamp).touch(program) else {
                continue;
            };
            let (first, second) = ((stamp, touch), (later.stamp, access.touch));

            let earlier = Witness {
                stamp,
                address: later.address + start,
            };

            // To prove a race, a clock must work out all its joins, in quadratic time if every access
            // asks. A count is not worth that, so it may take in accesses that are ordered after all.
            if self.order.is_costly_to_ask(stamp, in_workgroup)
                && self.findings.repeat_race(later, earlier)
            {
                continue;
            }

            let missing = match self.judge(first, second, location, later.address) {
                Verdict::Ordered => continue,
                Verdict::Hidden(missing) => Some(missing),
                Verdict::Unordered => None,
            };
            if self.try_pair_as_atomics(first, second, later.address) {
                continue;
            }
            if self.is_same_store(access, stamp, lane, location, start..start + cell.width()) {
                continue;
            }
            self.findings.add_race(Race {
                later,
                earlier,
                bytes: cell.width(),
                settled: self.order.settled(access.touch.space),
                missing,
            });
        }
    }
}
