//! Cuts the accesses of a probe into ranges of bytes, for a memory to mark on its board.

use super::board::{Board, Met};
use super::contest::Contest;
use super::{Doubt, require};
use crate::collision::overlapping;
use crate::span::{Span, each_span_with_gaps, lanes};
use wavejit_ir::AccessKind;
use wavejit_ir::instrument::screen::Accesses;
use wavejit_memory::Addresses;

/// The widest stride that is marked a word at a time, as that of one channel of an image is.
const WIDEST_COMB: u64 = 32;

/// Adjacent bytes that some adjacent lanes touch, or a *comb* of them with even gaps.
#[derive(Clone, Copy)]
pub struct Stretch {
    /// Its address is that of the first byte.
    pub span: Span,
    /// What each lane touches.
    pub bytes_each: u64,
    pub kind: AccessKind,
    /// Whether the bytes must have been written.
    pub needs_old: bool,
}

impl Stretch {
    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self.span.bytes(self.bytes_each)
    }

    /// If it is a comb: a bit for each byte from its first on, set where that is touched.
    #[inline(always)]
    pub fn teeth(self) -> Option<u128> {
        if self.span.stride <= self.bytes_each {
            return None;
        }
        let (mut teeth, mut length) = ((1 << self.bytes_each) - 1, self.span.stride);
        while length < u128::BITS.into() {
            teeth |= teeth << length;
            length *= 2;
        }
        Some(teeth)
    }
}

/// Memory that has a board.
pub trait Memory {
    fn board(&mut self) -> &mut Board;
    fn mark(&mut self, accesses: &Accesses, stretch: Stretch) -> Result<(), Doubt>;
}

/// One wave at one probe.
#[derive(Clone, Copy)]
pub struct Heard<'a> {
    pub wave: u32,
    pub mask: u128,
    pub addresses: Addresses<'a>,
}

#[inline(always)]
pub fn mark(
    memory: &mut impl Memory,
    heard: &Heard<'_>,
    accesses: &Accesses,
) -> Result<Contest, Doubt> {
    memory.board().turn_to(heard.wave);

    // Each kind gets code of its own.
    match accesses.kind {
        AccessKind::Read => mark_as(memory, heard, accesses, || AccessKind::Read),
        AccessKind::Write => mark_as(memory, heard, accesses, || AccessKind::Write),
        AccessKind::Update => mark_as(memory, heard, accesses, || AccessKind::Update),
    }
}

/// Whether the first active lane's element is followed by the next lane's.
#[inline(always)]
fn starts_side_by_side(addresses: &[u64], mask: u128, size: u64) -> bool {
    let rest = addresses.get(mask.trailing_zeros() as usize..);
    matches!(rest, Some([first, second, ..]) if second.wrapping_sub(*first) == size)
}

#[inline(never)]
fn mark_as(
    memory: &mut impl Memory,
    &Heard {
        mask, addresses, ..
    }: &Heard<'_>,
    accesses: &Accesses,
    kind: impl Fn() -> AccessKind,
) -> Result<Contest, Doubt> {
    let is_write = kind() == AccessKind::Write;
    let needs_old = kind() == AccessKind::Read || !is_write && !accesses.sets_flag;

    // Each lane's update must be aligned, and without lockstep the board must tell the lanes apart.
    let takes_combs = kind() != AccessKind::Update && memory.board().is_lockstep();

    let mut contest = Contest::default();
    for piece in &accesses.pieces {
        let stretch = |span: Span| Stretch {
            span: Span {
                address: span.address.wrapping_add_signed(piece.offset),
                ..span
            },
            bytes_each: piece.bytes,
            kind: kind(),
            needs_old,
        };
        memory.board().met = Met::default();

        match addresses {
            // Looking for spans would only slow down a true gather.
            Addresses::Each(each) if !starts_side_by_side(each, mask, piece.bytes) => {
                for (lane, &address) in (0..).zip(each) {
                    if mask >> lane & 1 != 0 {
                        memory.mark(accesses, stretch(Span::single(lane, address)))?;
                    }
                }
            }
            _ => each_span_with_gaps(
                addresses,
                mask,
                piece.bytes,
                piece.bytes.max(if takes_combs { WIDEST_COMB } else { 0 }),
                #[inline(always)]
                |span| {
                    contest.collides |= is_write && span.count > 1 && span.stride == 0;
                    memory.mark(accesses, stretch(span))
                },
            )?,
        }

        if !is_write {
            continue;
        }

        // The wave may have stored there before, or else two lanes collide. If they have also read
        // there, one's update may be lost.
        let met = memory.board().met;
        contest.collides |=
            met.own_store != 0 && overlapping(addresses, mask, piece.bytes).next().is_some();
        require(!contest.collides || met.own_read == 0)?;

        if met.others_store != 0 {
            for lane in lanes(mask) {
                memory.board().met = Met::default();
                memory.mark(accesses, stretch(Span::single(lane, addresses.at(lane))))?;
                contest.lanes |= u128::from(memory.board().met.others_store != 0) << lane;
            }
        }
    }
    Ok(contest)
}
