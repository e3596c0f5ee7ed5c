//! A board: which bytes of one memory the running workgroup has touched, and whether its waves
//! conflict there.
//!
//! Waves take *turns*, each up to its next barrier. A word of the board stands for 64 bytes, and
//! remembers the turn in which it was last touched. So nothing is done to it when a turn or a
//! workgroup ends: the next access sees that it is out of date, and brings it up to date.

use super::marking::Stretch;
use super::{Doubt, require};
use crate::footprint::{WORD_BYTES, each_word};
use std::ops::Range;
use wavejit_ir::AccessKind;

/// A mask of bytes for each of [`KINDS`].
pub type Masks = [u64; KINDS.len()];

/// An update stands for any atomic write.
pub const KINDS: [AccessKind; 3] = [AccessKind::Read, AccessKind::Write, AccessKind::Update];
const READ: usize = AccessKind::Read as usize;
const WRITE: usize = AccessKind::Write as usize;
const UPDATE: usize = AccessKind::Update as usize;

/// What an [`Owner`] has for its lane if several have touched the dword.
const SEVERAL_LANES: u8 = u8::MAX;
const DWORDS_PER_WORD: usize = 16;
/// Fewer than this many turns come between two looks at their number.
const SPARE_TURNS: u32 = 1 << 16;

/// The bytes among `masks` that an access of this kind conflicts with.
#[inline(always)]
pub fn conflicting(masks: &Masks, kind: AccessKind) -> u64 {
    match kind {
        AccessKind::Read => masks[WRITE] | masks[UPDATE],
        AccessKind::Write => masks[READ] | masks[WRITE] | masks[UPDATE],
        AccessKind::Update => masks[READ] | masks[WRITE],
    }
}

#[derive(Clone, Copy, Default)]
struct Word {
    turn: u32,
    /// Whose turn that was.
    wave: u32,
    /// What that wave has done, and no barrier has settled.
    own: Masks,
    /// The same of the other waves.
    others: Masks,
    /// What the workgroup has done since it started.
    all: Masks,
}

/// Which lane of the wave has touched a dword in this turn, and how.
#[derive(Clone, Copy, Default)]
struct Owner {
    lane: u8,
    /// A bit for each of [`KINDS`].
    kinds: u8,
}

/// What a store may find in its bytes without being sure to conflict. Each is 0 if it has not.
#[derive(Clone, Copy, Default)]
pub struct Met {
    pub own_store: u64,
    pub own_read: u64,
    pub others_store: u64,
}

pub struct Board {
    words: Vec<Word>,
    /// For each dword, unless lanes run in lockstep.
    owners: Option<Vec<Owner>>,
    /// The words that the workgroup has touched.
    touched: Vec<usize>,
    /// Whether a barrier settles writes. It always settles reads.
    hands_over: bool,
    /// What the stores have met since this was last cleared.
    pub met: Met,
    /// How many bytes the workgroup has written.
    pub written_bytes: u64,

    wave: u32,
    turn: u32,
    /// The first turn since the last barrier.
    round_start: u32,
    workgroup_start: u32,
}

impl Board {
    pub fn new(is_lockstep: bool, hands_over: bool) -> Self {
        Self {
            words: Vec::new(),
            owners: (!is_lockstep).then(Vec::new),
            touched: Vec::new(),
            hands_over,
            met: Met::default(),
            written_bytes: 0,
            wave: 0,
            turn: 1,
            round_start: 1,
            workgroup_start: 1,
        }
    }

    #[inline(always)]
    pub fn is_lockstep(&self) -> bool {
        self.owners.is_none()
    }

    #[inline(always)]
    pub fn bytes(&self) -> u64 {
        let owners = self.owners.as_deref().map_or(0, size_of_val);
        (size_of_val(&self.words[..]) + owners) as u64
    }

    #[inline(always)]
    pub fn grow_to(&mut self, words: usize) {
        if words > self.words.len() {
            self.words.resize(words, Word::default());
            if let Some(owners) = &mut self.owners {
                owners.resize(words * DWORDS_PER_WORD, Owner::default());
            }
        }
    }

    /// A number for the running workgroup, which is never 0.
    #[inline(always)]
    pub fn workgroup(&self) -> u32 {
        self.workgroup_start
    }

    /// Each word that the workgroup has touched, with all that it has done there.
    pub fn touched(&self) -> impl Iterator<Item = (usize, Masks)> {
        let with_masks = |&index: &usize| (index, self.words[index].all);
        self.touched.iter().map(with_masks)
    }

    pub fn start_workgroup(&mut self) -> Result<(), Doubt> {
        self.touched.clear();
        self.written_bytes = 0;
        self.workgroup_start = self.turn + 1;
        self.pass_barrier()
    }

    pub fn pass_barrier(&mut self) -> Result<(), Doubt> {
        self.turn += 1;
        self.round_start = self.turn;
        require(self.turn < u32::MAX - SPARE_TURNS)
    }

    #[inline(always)]
    pub fn turn_to(&mut self, wave: u32) {
        self.turn = self.turn.saturating_add(u32::from(wave != self.wave));
        self.wave = wave;
    }

    #[inline(always)]
    fn bring_up_to_date(&mut self, index: usize) {
        let word = &mut self.words[index];
        if word.turn < self.workgroup_start {
            *word = Word::default();
            self.touched.push(index);
        } else if word.turn < self.round_start && self.hands_over {
            (word.own, word.others) = ([0; _], [0; _]);
        } else {
            if word.wave != self.wave {
                for (others, own) in word.others.iter_mut().zip(&mut word.own) {
                    *others |= std::mem::take(own);
                }
            }
            if word.turn < self.round_start {
                (word.own[READ], word.others[READ]) = (0, 0);
            }
        }
        (word.turn, word.wave) = (self.turn, self.wave);

        if let Some(owners) = &mut self.owners {
            owners[index * DWORDS_PER_WORD..][..DWORDS_PER_WORD].fill(Owner::default());
        }
    }

    /// Notes that the running wave touches some `bytes` of the board, which are those of `stretch`
    /// after its first `skipped`. `written_before` has the bytes of a word that were written when
    /// the launch began.
    #[inline(always)]
    pub fn mark(
        &mut self,
        stretch: Stretch,
        bytes: Range<u64>,
        skipped: u64,
        written_before: impl Fn(usize) -> u64,
    ) -> Result<(), Doubt> {
        let kind = stretch.kind;
        let teeth = stretch.teeth();
        let mut wrong = 0;
        each_word(
            bytes.clone(),
            #[inline(always)]
            |index, mut bits| {
                if let Some(teeth) = teeth {
                    // How far the word starts behind a tooth. The comb may start inside the word.
                    let distance = (index as u64 * WORD_BYTES + skipped).wrapping_sub(bytes.start);
                    let phase = distance
                        .cast_signed()
                        .rem_euclid(stretch.span.stride.cast_signed());
                    bits &= (teeth >> phase) as u64;
                }
                if self.words[index].turn != self.turn {
                    self.bring_up_to_date(index);
                }

                let word = &mut self.words[index];
                if kind == AccessKind::Write {
                    wrong |= bits & (word.others[READ] | word.others[UPDATE]);
                    self.met.own_store |= bits & word.own[WRITE];
                    self.met.own_read |= bits & word.own[READ];
                    self.met.others_store |= bits & word.others[WRITE];
                } else {
                    wrong |= bits & conflicting(&word.others, kind);
                }
                let unwritten = bits & !(word.all[WRITE] | word.all[UPDATE]);
                if stretch.needs_old {
                    wrong |= unwritten & !written_before(index);
                } else if unwritten != 0 {
                    self.written_bytes += u64::from(unwritten.count_ones());
                }
                word.own[kind as usize] |= bits;
                word.all[kind as usize] |= bits;
            },
        );

        let lanes_conflict = match &mut self.owners {
            Some(owners) => mark_lanes(owners, stretch, bytes, skipped),
            None => false,
        };
        require(wrong == 0 && !lanes_conflict)
    }
}

/// Notes which lanes touch `bytes`, and says whether one conflicts with another of its wave.
#[inline(never)]
fn mark_lanes(owners: &mut [Owner], stretch: Stretch, bytes: Range<u64>, skipped: u64) -> bool {
    let Stretch {
        span,
        bytes_each,
        kind,
        ..
    } = stretch;
    let owners = &mut owners[(bytes.start / 4) as usize..bytes.end.div_ceil(4) as usize];
    let first = span.lane as u8;
    let has_dwords_each = (bytes.start | bytes_each).is_multiple_of(4) && span.stride != 0;

    if span.count == 1 {
        claim(owners, kind, |_| first)
    } else if !has_dwords_each {
        claim(owners, kind, |_| SEVERAL_LANES)
    } else if bytes_each == 4 {
        let first = first + (skipped / 4) as u8;
        claim(owners, kind, |n| first.wrapping_add(n as u8))
    } else {
        claim(owners, kind, |n| {
            first + ((skipped + 4 * n as u64) / bytes_each) as u8
        })
    }
}

/// It has no branch, so that it is vectorised.
#[inline(always)]
fn claim(owners: &mut [Owner], kind: AccessKind, lane_of: impl Fn(usize) -> u8) -> bool {
    let own_bit = 1 << kind as u8;
    let conflicting_bits = conflicting(&[1 << READ, 1 << WRITE, 1 << UPDATE], kind) as u8;

    let mut conflict = false;
    for (n, owner) in owners.iter_mut().enumerate() {
        let lane = lane_of(n);
        let is_alone = ((owner.kinds == 0) | (owner.lane == lane)) & (lane != SEVERAL_LANES);
        owner.lane = if is_alone { lane } else { SEVERAL_LANES };
        owner.kinds |= own_bit;
        conflict |= !is_alone & (owner.kinds & conflicting_bits != 0);
    }
    conflict
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::span::Span;

    #[test]
    fn a_comb_marks_its_teeth_wherever_it_starts_and_is_cut() {
        for (bytes_each, stride) in [(1, 2), (1, 3), (2, 6), (4, 12), (3, 31), (16, 32)] {
            for (start, cut) in [(0, 0), (5, 1), (63, 17), (70, 40)] {
                let span = Span {
                    lane: 0,
                    count: 32,
                    address: start,
                    stride,
                };
                let stretch = Stretch {
                    span,
                    bytes_each,
                    kind: AccessKind::Write,
                    needs_old: false,
                };
                let end = start + stretch.bytes();

                let mut board = Board::new(true, true);
                board.grow_to(20);
                for part in [start..start + cut, start + cut..end] {
                    let skipped = part.start - start;
                    assert!(board.mark(stretch, part, skipped, |_| 0).is_ok());
                }

                for byte in 0..20 * WORD_BYTES {
                    let word = board.words[(byte / WORD_BYTES) as usize].all[WRITE];
                    let is_tooth =
                        (start..end).contains(&byte) && (byte - start) % stride < bytes_each;
                    assert_eq!(
                        word >> (byte % WORD_BYTES) & 1 != 0,
                        is_tooth,
                        "{stride} {start} {byte}"
                    );
                }
            }
        }
    }
}
