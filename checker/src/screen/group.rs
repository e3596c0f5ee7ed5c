//! Screens the accesses to group memory.
//!
//! Most kernels use group memory in the same way in every workgroup. So a *trace* keeps the probes of
//! the last workgroup that was marked, and while the running one repeats them they need no marking:
//! only a [`Contest`] depends on anything else. At the first that differs, the board catches up from the
//! trace, and the rest of this workgroup becomes the rest of the trace.

use super::board::Board;
use super::contest::Contest;
use super::marking::{Heard, Memory, Stretch, mark};
use super::{Doubt, Traits, require};
use crate::footprint::WORD_BYTES;
use wavejit_ir::instrument::screen::{Accesses, Event, Probes};
use wavejit_ir::{AccessKind, ArrayId, Extent, Sharing, Space};
use wavejit_memory::{Addresses, ArrayLayout, Dispatch, GroupPart, Probed};

/// The most probes and addresses in a trace, which keep it within a few MiB.
const MAX_STEPS: usize = 1 << 15;
const MAX_ADDRESSES: usize = 1 << 18;

/// Where an array lies on the board, in bytes.
#[derive(Clone, Copy)]
struct Placed {
    start: u64,
    bytes: u64,
    /// Where it starts in [`Probed::local`].
    in_local: usize,
}

struct Arrays<'a> {
    places: Vec<Placed>,
    /// The array that has gaps, if any, and the parts between those.
    with_gaps: Option<(ArrayId, &'a [GroupPart])>,
    board: Board,

    /// The bytes of all group arrays.
    total_bytes: u64,
    /// Whether a workgroup is one wave in lockstep, in which no read can conflict.
    is_one_agent: bool,
    hands_over: bool,
    /// Whether the board lacks some of the workgroup's reads for that reason.
    lacks_reads: bool,
}

impl Arrays<'_> {
    fn take_step(&mut self, probes: &Probes, step: Step, firsts: &[u64]) -> Result<Contest, Doubt> {
        let Event::Accesses(accesses) = &probes.events[step.site as usize] else {
            return self.board.pass_barrier().map(|()| Contest::default());
        };

        // Look-ups and counts go where the data says, so the trace is no help with them. But once
        // all is written, which it never is with gaps, only a conflict could be wrong.
        if self.board.written_bytes == self.total_bytes {
            let is_own_read = self.is_one_agent && accesses.kind == AccessKind::Read;
            if accesses.is_uncontested && self.hands_over {
                return Ok(Contest::default());
            } else if is_own_read {
                self.lacks_reads = true;
                return Ok(Contest::default());
            }
        }

        // Lanes that collide may have read there first.
        let contest = mark(self, &step.heard(firsts), accesses)?;
        require(!(contest.collides && self.lacks_reads))?;
        Ok(contest)
    }
}

impl Memory for Arrays<'_> {
    fn board(&mut self) -> &mut Board {
        &mut self.board
    }

    #[inline(always)]
    fn mark(&mut self, accesses: &Accesses, stretch: Stretch) -> Result<(), Doubt> {
        let Space::Array(array) = accesses.space else {
            return Err(Doubt);
        };
        let (offset, bytes) = (stretch.span.address, stretch.bytes());
        if let Some((_, parts)) = self.with_gaps.filter(|&(id, _)| id == array) {
            require(parts.iter().any(|part| part.holds(offset, bytes)))?;
        }
        let array = self.places[array.0 as usize];
        require(offset <= array.bytes && bytes <= array.bytes - offset)?;

        let start = array.start + offset;
        self.board.mark(stretch, start..start + bytes, 0, |_| 0)
    }
}

/// One probe of a trace, but for its addresses. Those of [`Addresses::Each`] are runs of one lane.
#[derive(Clone, Copy, PartialEq)]
struct Step {
    mask: u128,
    stride: u64,
    site: u32,
    wave: u16,
    runs: u8,
    run_lanes: u8,
}

impl Step {
    #[inline(always)]
    fn of<'a>(probed: &Probed<'a>) -> (Self, &'a [u64]) {
        let (firsts, run_lanes, stride) = match probed.addresses {
            Addresses::Runs {
                firsts,
                lanes,
                stride,
            } => (firsts, lanes as u8, stride),
            Addresses::Each(each) => (each, 1, 0),
        };
        let step = Self {
            mask: probed.mask,
            stride,
            site: probed.site,
            wave: probed.wave as u16,
            runs: firsts.len() as u8,
            run_lanes,
        };
        (step, firsts)
    }

    fn heard(self, firsts: &[u64]) -> Heard<'_> {
        let addresses = match self.run_lanes {
            1 => Addresses::Each(firsts),
            lanes => Addresses::Runs {
                firsts,
                lanes: lanes.into(),
                stride: self.stride,
            },
        };
        Heard {
            wave: self.wave.into(),
            mask: self.mask,
            addresses,
        }
    }
}

/// How far the running workgroup has repeated the trace.
#[derive(Clone, Copy, Default)]
struct Cursor {
    step: usize,
    address: usize,
}

pub struct Group<'a> {
    probes: &'a Probes,
    arrays: Arrays<'a>,
    steps: Vec<(Step, Contest)>,
    addresses: Vec<u64>,
    /// None once the workgroup has left the trace.
    cursor: Option<Cursor>,
}

impl<'a> Group<'a> {
    pub fn new(traits: &Traits, dispatch: &Dispatch<'a>, probes: &'a Probes) -> Self {
        let mut end = 0;
        let mut places = Vec::new();
        let lanes = ArrayLayout::lanes(&dispatch.geometry);
        let (layouts, _) = ArrayLayout::of(&traits.arrays, lanes, dispatch.group_bytes);
        for (array, layout) in traits.arrays.iter().zip(layouts) {
            let bytes = match array.sharing {
                Sharing::Group => layout.bytes.into(),
                Sharing::Private => 0u64,
            };
            places.push(Placed {
                start: end,
                bytes,
                in_local: layout.start,
            });
            end += bytes.next_multiple_of(WORD_BYTES);
        }

        let extensible = traits
            .arrays
            .iter()
            .position(|array| array.extent == Extent::Plus);
        let with_gaps = extensible
            .filter(|_| dispatch.has_group_gaps())
            .map(|position| (ArrayId(position as u32), dispatch.group_parts));

        let mut board = Board::new(traits.is_lockstep, traits.handover.group);
        board.grow_to((end / WORD_BYTES) as usize);
        Self {
            probes,
            arrays: Arrays {
                total_bytes: places.iter().map(|array| array.bytes).sum(),
                is_one_agent: traits.is_lockstep && lanes == dispatch.geometry.wave_size,
                hands_over: traits.handover.group,
                lacks_reads: false,
                places,
                with_gaps,
                board,
            },
            steps: Vec::new(),
            addresses: Vec::new(),
            cursor: None,
        }
    }

    pub fn start_workgroup(&mut self) {
        self.cursor = Some(Cursor::default());
    }

    /// Hears of accesses, or of a barrier.
    #[inline(always)]
    pub fn hear(&mut self, probed: &Probed<'_>) -> Result<(), Doubt> {
        let contest = self.follow_trace(probed)?;
        let Event::Accesses(accesses) = &self.probes.events[probed.site as usize] else {
            return Ok(());
        };
        contest.settle(probed, accesses, |offset, size| {
            let Space::Array(array) = accesses.space else {
                return None;
            };
            let start = self.arrays.places[array.0 as usize].in_local + offset as usize;
            let mut held = [0; 8];
            held[..size as usize].copy_from_slice(probed.local.get(start..start + size as usize)?);
            Some(u64::from_le_bytes(held))
        })
    }

    #[inline(always)]
    fn follow_trace(&mut self, probed: &Probed<'_>) -> Result<Contest, Doubt> {
        let (step, firsts) = Step::of(probed);
        if let Some(cursor) = &mut self.cursor
            && let Some(&(expected, contest)) = self.steps.get(cursor.step)
            && expected == step
        {
            // This has no branch, so that it is vectorised.
            let pairs = firsts.iter().zip(&self.addresses[cursor.address..]);
            if pairs.fold(0, |differences, (a, b)| differences | a ^ b) == 0 {
                cursor.step += 1;
                cursor.address += firsts.len();
                return Ok(contest);
            }
        }
        self.leave_trace(step, firsts)
    }

    #[inline(never)]
    fn leave_trace(&mut self, step: Step, firsts: &[u64]) -> Result<Contest, Doubt> {
        if let Some(cursor) = self.cursor.take() {
            self.steps.truncate(cursor.step);
            self.addresses.truncate(cursor.address);
            self.arrays.board.start_workgroup()?;
            self.arrays.lacks_reads = false;

            let mut addresses = &self.addresses[..];
            for &(step, _) in &self.steps {
                let (firsts, rest) = addresses.split_at(step.runs.into());
                self.arrays.take_step(self.probes, step, firsts)?;
                addresses = rest;
            }
        }

        let contest = self.arrays.take_step(self.probes, step, firsts)?;
        if self.steps.len() < MAX_STEPS && self.addresses.len() < MAX_ADDRESSES {
            self.steps.push((step, contest));
            self.addresses.extend(firsts);
        }
        Ok(contest)
    }
}
