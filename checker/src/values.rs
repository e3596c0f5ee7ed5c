//! Follows undefined values through memory, and judges their uses.
//!
//! In SFIR a read of unwritten memory is a finding by itself. In machine code such a read, or one
//! that races, only gives a value whose shadow has the tag of a new *origin*. The kernel carries the
//! shadow along (see `wavejit_ir::instrument::undefined`), `memory` keeps it while the value is
//! stored, and `origins` turns the tag into a finding when the value is used.

mod detours;
mod memory;
mod origins;

pub use detours::{Detours, Misaimed};
pub use memory::Stored;

use crate::finding::{Harm, Problem, Use, Witness};
use crate::hull::Hull;
use crate::location::Location;
use crate::observer::Checker;
use crate::span::{each_span, lanes};
use origins::{Origin, Origins};
use std::convert::Infallible;
use wavejit_ir::instrument::Touch;
use wavejit_ir::instrument::undefined::{Usage, tag};
use wavejit_ir::{AccessKind, AtomicOp, Cell, Op, Space};
use wavejit_memory::Probed;

/// Those of a wave of machine code.
pub const MAX_LANES: usize = 64;
/// Past this many bytes, it is quicker to look at each lane's element than at all between them.
const MAX_SCANNED: u64 = 4096;

/// The shadow of one lane's value.
#[derive(Clone, Copy, Default)]
pub struct Undefined {
    pub bits: u64,
    /// It means nothing if `bits` is 0.
    pub tag: u32,
}

/// All ones in the low `bytes` bytes, of which there are 1 to 8.
pub fn ones(bytes: u64) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

/// What the stores so far have put into one buffer.
#[derive(Clone, Copy)]
enum Received {
    /// Nothing but copies of undefined values. The first had this tag.
    OnlyUndefined(u32, Witness),
    Defined,
}

pub struct Values {
    /// The undefined values in the running workgroup's arrays.
    pub in_arrays: Stored,
    in_buffers: Stored,
    origins: Origins,

    /// What each lane has just read. Only those of `read_lanes` are set.
    read: [Undefined; MAX_LANES],
    read_lanes: u128,
    /// What each lane is about to store. Only those of `storing_lanes` are set.
    storing: [Undefined; MAX_LANES],
    pub storing_lanes: u128,
    pub answers: Vec<u64>,

    /// The lanes in which all parts so far of the current store were wholly undefined,
    wholly_undefined: u128,
    /// and those in which some part replaced defined bytes.
    replacing: u128,
    /// By object.
    received: Vec<Option<Received>>,
    pub detours: Detours,
    pub misaimed: Vec<Misaimed>,
}

impl Default for Values {
    fn default() -> Self {
        Self {
            in_arrays: Stored::default(),
            in_buffers: Stored::default(),
            origins: Origins::default(),
            read: [Undefined::default(); _],
            read_lanes: 0,
            storing: [Undefined::default(); _],
            storing_lanes: 0,
            answers: Vec::new(),
            wholly_undefined: 0,
            replacing: 0,
            received: Vec::new(),
            detours: Detours::default(),
            misaimed: Vec::new(),
        }
    }
}

impl Values {
    pub fn bytes(&self) -> u64 {
        self.in_arrays.bytes() + self.in_buffers.bytes() + self.origins.bytes()
    }

    #[inline(always)]
    fn received(&mut self, object: usize) -> &mut Option<Received> {
        if object >= self.received.len() {
            self.received.resize(object + 1, None);
        }
        &mut self.received[object]
    }

    /// Hears the shadow of what the coming access stores, or of its high half.
    pub fn expect_store(&mut self, probed: &Probed<'_>, is_high: bool) {
        self.storing_lanes = probed.mask;
        for lane in lanes(probed.mask) {
            let packed = (probed.value)(lane);
            let (bits, tag) = (packed & ones(4), (packed >> 32) as u32);
            let storing = &mut self.storing[lane as usize];
            if is_high {
                storing.bits |= bits << 32;
            } else {
                *storing = Undefined { bits, tag };
            }
        }
    }

    /// Makes the answers the shadows of what was just read, or the high halves of their bits.
    pub fn answer(&mut self, is_high: bool) {
        self.answers.clear();
        for lane in lanes(self.read_lanes) {
            let Undefined { bits, tag } = self.read[lane as usize];
            let half = if is_high { bits >> 32 } else { bits & ones(4) };
            self.answers.resize(lane as usize, 0);
            self.answers.push(u64::from(tag) << 32 | half);
        }
    }

    /// Answers that all which was just read is defined.
    pub fn answer_defined(&mut self) {
        self.read_lanes = 0;
        self.answers.clear();
    }

    /// Adds to what a lane has read. Its tag gives way to the new one.
    fn taint(&mut self, lane: u32, mut undefined: Undefined) {
        if undefined.bits == 0 {
            return;
        }
        if self.read_lanes >> lane & 1 != 0 {
            undefined.bits |= self.read[lane as usize].bits;
        }
        self.read[lane as usize] = undefined;
        self.read_lanes |= 1 << lane;
    }

    /// The tag of what a lane has read so far, if any of that is undefined.
    fn tag_in(&self, lane: u32) -> Option<u32> {
        (self.read_lanes >> lane & 1 != 0).then(|| self.read[lane as usize].tag)
    }
}

impl<'a> Checker<'a> {
    /// Reads and writes the shadows of the memory that an access touches.
    pub fn follow_values(&mut self, probed: &Probed<'_>, touch: &Touch, hull: Hull) {
        let storing_lanes = std::mem::take(&mut self.values.storing_lanes);
        self.values.read_lanes = 0;
        if touch.is_first_part {
            (self.values.wholly_undefined, self.values.replacing) = (probed.mask, 0);
        }
        self.values.wholly_undefined &= storing_lanes;

        if touch.kind != AccessKind::Read && !self.program.kernel.is_private(touch.space) {
            for (tag, used) in self.values.detours.take(probed.wave) {
                self.report_use(tag, used);
            }
        }

        if !self.values.misaimed.is_empty() {
            self.taint_misaimed(probed, touch);
        }
        if touch.kind != AccessKind::Read || !self.is_hull_defined(touch.space, hull) {
            self.follow_spans(probed, touch, storing_lanes);
        }

        if self.program.has_shadows && touch.kind != AccessKind::Write {
            self.follow_races(probed, touch, hull);
            self.widen_reads(touch.cell);
            self.values.answer(false);
        } else if self.program.has_shadows {
            self.foresee_races();
        }
    }

    /// Whether all of a hull is plainly defined, so that no lane of a read needs a look of its own.
    #[inline(always)]
    fn is_hull_defined(&self, space: Space, hull: Hull) -> bool {
        let bytes = hull.bytes();
        self.locate(space, 0, hull.start).is_some_and(|location| {
            // Each lane has its own private arrays.
            let holds_all = location.object.is_some() && bytes <= location.len - location.offset;
            let is_quick = bytes <= MAX_SCANNED || self.written_at(location).is_none();
            holds_all && is_quick && self.is_all_defined(location, bytes)
        })
    }

    fn follow_spans(&mut self, probed: &Probed<'_>, touch: &Touch, storing_lanes: u128) {
        let size = u64::from(touch.cell.size());
        let first_lane = self.first_lane(probed);
        let Ok(()) = each_span::<Infallible>(probed.addresses, probed.mask, size, |span| {
            let bytes = span.bytes(size);

            // Usually all is defined. Each lane has its own private arrays.
            let location = self.locate(touch.space, first_lane + span.lane, span.address);
            if let Some(location) = location
                && (location.object.is_some() || span.count == 1)
                && storing_lanes == 0
                && (!touch.needs_old || self.is_all_defined(location, bytes))
            {
                if touch.kind != AccessKind::Read {
                    self.define(touch.space, location, bytes);
                }
                return Ok(());
            }

            for n in 0..span.count {
                let lane = span.lane + n;
                let storing = match storing_lanes >> lane & 1 {
                    0 => Undefined::default(),
                    _ => self.values.storing[lane as usize],
                };
                self.follow_lane(probed, touch, lane, span.address_of(n), storing);
            }
            Ok(())
        });
    }

    /// A load that extends a sign extends its shadow too.
    fn widen_reads(&mut self, cell: Cell) {
        if matches!(cell, Cell::I8 | Cell::I16) {
            for lane in lanes(self.values.read_lanes) {
                let bits = &mut self.values.read[lane as usize].bits;
                *bits = cell.widen(*bits);
            }
        }
    }

    fn follow_lane(
        &mut self,
        probed: &Probed<'_>,
        touch: &Touch,
        lane: u32,
        address: u64,
        mut storing: Undefined,
    ) {
        let in_workgroup = self.first_lane(probed) + lane;
        let Some(location) = self.locate(touch.space, in_workgroup, address) else {
            return;
        };
        // A scalar load may pass the end. Any other access that does is about to fault.
        let size = u64::from(touch.cell.size()).min(location.len - location.offset);
        let stamp = self.order.stamp(probed.site, in_workgroup);
        let witness = Witness { stamp, address };
        storing.bits &= ones(size);

        if touch.needs_old && !self.is_all_defined(location, size) {
            if !self.program.has_shadows {
                self.findings.next_access();
                self.findings.add(Problem::Unwritten, witness, None);
            } else if let Some(old) = self.read_shadow(touch, location, size, witness) {
                self.values.taint(lane, old);
                if touch.update.is_some_and(|op| self.builds_on_old(op)) {
                    // Adding 0 is a way to load a whole struct atomically, with its padding.
                    storing = match old.bits == ones(size) {
                        true => Undefined {
                            tag: old.tag & !tag::COPY,
                            ..old
                        },
                        false => old,
                    };
                }
            }
        }

        if touch.kind == AccessKind::Read {
            return;
        }
        if storing.bits != 0 && self.passes_on(probed, touch, location, witness, storing) {
            self.undefine(touch.space, location, size, storing);
        } else {
            self.values.wholly_undefined &= !(1 << lane);
            self.define(touch.space, location, size);
        }
    }

    /// Whether what an update leaves in memory is computed from what it found there.
    fn builds_on_old(&self, update: AtomicOp) -> bool {
        match update {
            AtomicOp::Swap => false,
            AtomicOp::Apply(Op::And | Op::Or) => !self.program.sets_and_clears_bits,
            _ => true,
        }
    }

    /// The shadow of `size` bytes that are not all defined, unless they count as such.
    fn read_shadow(
        &mut self,
        touch: &Touch,
        location: Location<'a>,
        size: u64,
        read: Witness,
    ) -> Option<Undefined> {
        let mut undefined = self.shadow_at(touch.space, location, size);

        // An atomic on a byte or a half works on the word around it, and even compares all of that.
        let may_be_narrower = touch.may_be_widened && undefined.bits != ones(size);
        if undefined.bits == 0 || may_be_narrower {
            return None;
        }
        if undefined.tag == 0 {
            undefined.tag = self.values.origins.add(Origin::Unwritten(read), read, None);
        }
        Some(undefined)
    }

    /// Judges one lane's store of an undefined value, and says whether memory gets its shadow.
    fn passes_on(
        &mut self,
        probed: &Probed<'_>,
        touch: &Touch,
        location: Location<'a>,
        witness: Witness,
        stored: Undefined,
    ) -> bool {
        let used = |harm| Use { witness, harm };
        let origin = self.values.origins.get(stored.tag);
        if let Some(Origin::Updated { read, write }) = origin {
            if write.stamp.site() == witness.stamp.site() && write.address == witness.address {
                let used = used(Harm::Stored);
                self.findings.confirm(Problem::Collision, write, read, used);
            }
            return false;
        }

        let (Space::Global, Some(object)) = (touch.space, location.object) else {
            return true;
        };
        if stored.tag & tag::COPY == 0 || matches!(origin, Some(Origin::Racing(_))) {
            self.report_use(stored.tag, used(Harm::Stored));
            return false;
        }

        // A copy may be of a struct's padding, or of the unused end of a tile. Padding is never all
        // that an instruction stores, and a narrow value that was extended with zeros is no padding.
        let lane = witness.stamp.lane() - self.first_lane(probed);
        let size = u64::from(touch.cell.size());
        let is_extended = stored.bits & stored.bits.wrapping_add(1) == 0
            && touch.cell.narrow((probed.value)(lane)) & !stored.bits == 0;
        if stored.bits != ones(size) && !is_extended {
            self.values.wholly_undefined &= !(1 << lane);
            *self.values.received(object) = Some(Received::Defined);
            return true;
        }

        let first = Received::OnlyUndefined(stored.tag, witness);
        self.values.received(object).get_or_insert(first);
        if self.shadow_at(touch.space, location, size).bits != ones(size) {
            self.values.replacing |= 1 << lane;
        }
        if touch.is_last_part && self.values.wholly_undefined >> lane & 1 != 0 {
            if self.values.replacing >> lane & 1 != 0 {
                self.report_use(stored.tag, used(Harm::Replaces));
            } else if self.hands_unwritten_element_to_host(origin, location) {
                self.report_use(stored.tag, used(Harm::Stored));
            }
        }
        true
    }

    /// Whether a copy takes what nothing wrote in a buffer to an array that the host has lent, such as
    /// a tensor. That has no padding, and the host's uses of it cannot be followed.
    fn hands_unwritten_element_to_host(&self, origin: Option<Origin>, to: Location<'_>) -> bool {
        let Some(Origin::Unwritten(read)) = origin else {
            return false;
        };
        read.touch(self.program)
            .is_some_and(|from| from.space == Space::Global)
            && to
                .allocation
                .is_some_and(|array| array.is_borrowed() && array.written().is_some())
    }

    /// Hears that the probe's lanes use the undefined values whose tags they show.
    pub fn uses(&mut self, probed: &Probed<'_>, usage: Usage) {
        self.values.misaimed.clear();

        for lane in lanes(probed.mask) {
            let stamp = self
                .order
                .stamp(probed.site, self.first_lane(probed) + lane);
            let used = Use {
                witness: Witness::at(stamp),
                harm: Harm::Decides(usage),
            };
            let tag = (probed.value)(lane) as u32;
            match (usage, self.values.origins.get(tag)) {
                (Usage::Detour(_), Some(Origin::Racing(race))) => {
                    self.values.detours.add(probed.wave, race, tag, used);
                }
                (Usage::LoadAddress, Some(Origin::Racing(race))) => {
                    self.values.detours.add(probed.wave, race, tag, used);
                    self.values.misaimed.push(Misaimed { tag, used });
                }
                _ => self.report_use(tag, used),
            }
        }
    }

    /// Once the launch has ended, reports each buffer that it has only copied undefined values to.
    pub fn judge_buffers(&mut self) {
        for received in std::mem::take(&mut self.values.received) {
            if let Some(Received::OnlyUndefined(tag, witness)) = received {
                let harm = Harm::FillsBuffer;
                self.report_use(tag, Use { witness, harm });
            }
        }
    }
}
