//! Moves between lanes, and between registers that M0 picks.

use super::{Expr, Step};
use crate::amdgpu::decode::{Code, Dpp, V0, VCC};
use wavejit_ir::{Query, Type, WaveOp};

fn lane<'a>(s: &Step<'a>) -> Expr<'a> {
    s.wave.ir.query(Query::LaneId)
}

impl Expr<'_> {
    pub fn read_lane(self, lane: Self) -> Self {
        self.across(WaveOp::ReadLane, Some(lane))
    }

    pub fn shuffle(self, lane: Self) -> Self {
        self.across(WaveOp::Shuffle, Some(lane))
    }

    /// The nibble of these 64 bits that a lane's position in its row picks.
    pub fn nibble_of_lane(self) -> Self {
        (self >> (self.ir.query(Query::LaneId) << 2)).low() & 15
    }
}

/// The set bits of `mask`, whose first stands for lane `first`, below each lane's own.
pub fn count_below<'a>(s: &Step<'a>, mask: Expr<'a>, first: i64) -> Expr<'a> {
    let below = match (s.wave.lanes, first) {
        (32, 0) => lane(s),
        (32, _) => return mask.constant(0),
        _ => (lane(s).signed() - first).clamp(0, 32).unsigned(),
    };
    match mask.known() {
        Some(0xffff_ffff) => below,
        _ => (mask & ((mask.constant(1) << below) - 1).unless(below.eq(32), -1)).popcount(),
    }
}

/// `value` from the other half of the wave. A wave of 32 has none, and keeps its destination.
pub fn swap_halves<'a>(s: &Step<'a>, value: Expr<'a>) -> Expr<'a> {
    if s.wave.lanes == 64 {
        value.shuffle(lane(s) ^ 32)
    } else {
        s.old()
    }
}

pub fn write_lane(s: &Step) {
    s.wave.set(
        s.instruction.dst,
        s.source(0),
        Some(lane(s).eq(s.source(1) & (s.wave.lanes - 1))),
    );
}

pub fn swap(s: &Step) {
    let (source, old) = (s.source(0), s.wave.dword(s.instruction.dst));
    if s.instruction.src[0] < V0 {
        return s.wave.refuse("needs two VGPRs");
    }
    s.wave.set(s.instruction.src[0], old, Some(s.active()));
    s.write(source);
}

/// The registers after `first` that can hold `value`, each with its distance.
fn candidates(s: &Step, first: Code, value: Expr) -> impl Iterator<Item = (Code, i64)> + use<> {
    let (end, dwords) = (
        if first < V0 { VCC } else { V0 + s.wave.vgprs },
        value.bits() as Code / 32,
    );
    (first..=end - dwords)
        .step_by(dwords.into())
        .map(move |code| (code, (code - first).into()))
}

/// The register `distance` past source 0, whose own value is `first`.
pub fn read_relative<'a>(s: &Step<'a>, first: Expr<'a>, distance: Expr<'a>) -> Expr<'a> {
    let others = candidates(s, s.instruction.src[0], first).skip(1);
    others.fold(first, |value, (code, at)| {
        value.unless(distance.eq(at), s.wave.get(code, first.ty))
    })
}

pub fn write_relative<'a>(s: &Step<'a>, value: Expr<'a>, distance: Expr<'a>) {
    for (code, at) in candidates(s, s.instruction.dst, value) {
        s.wave.set(
            code,
            value,
            Some(if code < V0 {
                distance.eq(at)
            } else {
                s.active() & distance.eq(at)
            }),
        );
    }
}

pub fn move_relative<'a>(s: &Step<'a>, from: Expr<'a>, to: Expr<'a>) {
    write_relative(s, read_relative(s, s.source(0), from), to);
}

/// `value` from lane `from`. Where that is outside the row, or is inactive and may not be fetched, the lane
/// reads 0 or does not write.
fn take<'a>(
    s: &Step<'a>,
    value: Expr<'a>,
    from: Expr<'a>,
    in_row: Option<Expr<'a>>,
    fetch_inactive: bool,
    zero_invalid: bool,
) -> Expr<'a> {
    if value.bits() != 32 {
        s.wave
            .refuse("cannot take a 64-bit source from another lane");
    }
    let is_active = (!fetch_inactive).then(|| s.wave.exec().to_u32().shuffle(from).ne(0));
    let value = value.shuffle(from);
    match in_row.into_iter().chain(is_active).reduce(|a, b| a & b) {
        Some(valid) if zero_invalid => return valid.pick(value, 0),
        Some(valid) => s.restrict(valid),
        None => {}
    }
    value
}

fn within_quad(lane: Expr<'_>, selectors: i64) -> Expr<'_> {
    lane & !3 | lane.constant(selectors) >> ((lane & 3) << 1) & 3
}

pub fn dpp<'a>(s: &Step<'a>, value: Expr<'a>, dpp: Dpp) -> Expr<'a> {
    let lane = lane(s);
    match dpp {
        Dpp::Eight {
            selectors,
            fetch_inactive,
        } => {
            let from = lane & !7 | s.wave.ir.u32(selectors) >> ((lane & 7) * 3) & 7;
            take(s, value, from, None, fetch_inactive, true)
        }
        Dpp::Row {
            control,
            fetch_inactive,
            zero_invalid,
            row_mask,
            bank_mask,
        } => {
            let n = i64::from(control & 15);
            let (from, in_row) = match control {
                ..=0xff => (within_quad(lane, control.into()), None),
                0x101..=0x10f => (lane + n, Some((lane & 15).lt(16 - n))),
                0x111..=0x11f => (lane - n, Some((lane & 15).ge(n))),
                0x121..=0x12f => (lane & !15 | (lane - n) & 15, None),
                0x140 => (lane ^ 15, None),
                0x141 => (lane ^ 7, None),
                0x150..=0x15f => (lane & !15 | n, None),
                0x160..=0x16f => (lane ^ n, None),
                _ => {
                    s.wave.refuse(format!(
                        "has the DPP control {control:#x}, which gfx12 lacks"
                    ));
                    (lane, None)
                }
            };
            let is_enabled =
                |lane: &i64| row_mask >> (lane / 16) & bank_mask >> (lane / 4 % 4) & 1 != 0;
            let enabled = (0..s.wave.lanes)
                .filter(is_enabled)
                .fold(0, |bits, lane| bits | 1 << lane);
            if enabled != s.wave.mask_type().mask() {
                s.restrict(super::wave::lanes_of(
                    s.wave.ir.constant(s.wave.mask_type(), enabled),
                ));
            }
            take(s, value, from, in_row, fetch_inactive, zero_invalid)
        }
    }
}

/// `value` from `position` in the lane's own row, or in the other one if `flip` is 16.
pub fn permute_row<'a>(s: &Step<'a>, value: Expr<'a>, position: Expr<'a>, flip: i64) -> Expr<'a> {
    let opsel = s.instruction.opsel;
    take(
        s,
        value,
        (lane(s) & !15 ^ flip) | position,
        None,
        opsel & 1 != 0,
        opsel & 2 != 0,
    )
}

pub fn swizzle(s: &Step) {
    let (lane, pattern) = (lane(s), i64::from(s.instruction.offset));
    let (low, middle, high) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
    let from = match pattern {
        ..0x8000 => (lane & low | middle) ^ high,
        0x8000..0xc000 => within_quad(lane, pattern & 0xff),
        0xc000..0xe000 => {
            lane & low | (lane + if high & 1 == 0 { middle } else { -middle }) & (31 & !low)
        }
        _ => lane.bit_reverse() >> 27 >> i64::from(low.count_ones()) | lane & low,
    };
    // Each half of a wave of 64 keeps to itself.
    s.write(take(
        s,
        s.wave.dword(s.instruction.src[0]),
        from | lane & 32,
        None,
        false,
        true,
    ));
}

fn addressed_lane<'a>(s: &Step<'a>) -> Expr<'a> {
    (s.wave.dword(s.instruction.src[0]) + i64::from(s.instruction.offset)) >> 2 & (s.wave.lanes - 1)
}

/// `ds_bpermute`: each lane fetches from the lane that it addresses.
pub fn fetch(s: &Step, fetch_inactive: bool) {
    let value = s.wave.get(s.instruction.src[1], Type::U32);
    s.write(
        if fetch_inactive {
            value
        } else {
            s.active().pick(value, 0)
        }
        .shuffle(addressed_lane(s)),
    );
}

/// `ds_permute`: each lane sends to the lane that it addresses, and the highest sender wins.
pub fn send(s: &Step) {
    let (lane, to) = (lane(s), addressed_lane(s));
    // The lanes that address this one are those that agree with it in each bit.
    let senders = (0..s.wave.lanes.ilog2().into()).fold(s.exec_bits(), |senders, bit: i64| {
        let with_bit = s.wave.ballot((to >> bit & 1).ne(0));
        senders & (lane >> bit & 1).ne(0).pick(with_bit, !with_bit)
    });
    let highest = senders.clz().low() ^ (s.wave.lanes - 1);
    s.write(
        senders
            .ne(0)
            .pick(s.wave.dword(s.instruction.src[1]).shuffle(highest), 0),
    );
}
