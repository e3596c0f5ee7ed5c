//! Moves between lanes, and between registers that M0 picks.

use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{Code, V0, VCC};
use crate::amdgpu::wave::cross_lane::{self, InvalidLanes, lane_id, within_quad};
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::Type;

/// The set bits of `mask`, whose first stands for lane `first`, below each lane's own.
pub fn count_below<'a>(s: &Step<'a>, mask: Expr<'a>, first: i64) -> Expr<'a> {
    let below = match (s.wave.lanes, first) {
        (32, 0) => lane_id(s),
        (32, _) => return mask.constant(0),
        _ => (lane_id(s).signed() - first).clamp(0, 32).unsigned(),
    };
    if mask.known() == Some(u32::MAX.into()) {
        return below;
    }

    // A shift by 32 would wrap, so a lane that is above all 32 is a case of its own.
    let lower_lanes = ((mask.constant(1) << below) - 1).unless(below.eq(32), -1);
    (mask & lower_lanes).popcount()
}

/// `value` from the other half of the wave. A wave of 32 has none, and keeps its destination.
pub fn swap_halves<'a>(s: &Step<'a>, value: Expr<'a>) -> Expr<'a> {
    if s.wave.lanes == 64 {
        value.shuffle(lane_id(s) ^ 32)
    } else {
        s.old()
    }
}

/// `v_writelane_b32`, which ignores EXEC.
pub fn write_lane(s: &Step) {
    let value = s.source(0);
    let is_chosen = lane_id(s).eq(s.source(1) & (s.wave.lanes - 1));
    s.wave.set(s.instruction.dst, value, Some(is_chosen));
}

/// `v_swap_b32`.
pub fn swap(s: &Step) {
    let source = s.source(0);
    let old = s.wave.dword(s.instruction.dst);
    if s.instruction.src[0] < V0 {
        s.wave.refuse("needs two VGPRs");
        return;
    }

    s.wave.set(s.instruction.src[0], old, Some(s.active()));
    s.write(source);
}

/// The registers from `first` on that can hold `value`.
///
/// Registers are variables, which cannot be indexed, so a relative move selects among all of these.
fn candidates(s: &Step, first: Code, value: Expr) -> impl Iterator<Item = Code> + use<> {
    let end = if first < V0 { VCC } else { V0 + s.wave.vgprs };
    let dwords = value.bits() as Code / 32;

    (first..=end - dwords).step_by(dwords.into())
}

/// The register `distance` past source 0, whose own value is `first`.
pub fn read_relative<'a>(s: &Step<'a>, first: Expr<'a>, distance: Expr<'a>) -> Expr<'a> {
    let source = s.instruction.src[0];

    let mut value = first;
    for code in candidates(s, source, first).skip(1) {
        let is_chosen = distance.eq(i64::from(code - source));
        value = value.unless(is_chosen, s.wave.get(code, first.ty));
    }
    value
}

/// Writes the register `distance` past the destination.
pub fn write_relative<'a>(s: &Step<'a>, value: Expr<'a>, distance: Expr<'a>) {
    let dst = s.instruction.dst;

    for code in candidates(s, dst, value) {
        let is_chosen = || distance.eq(i64::from(code - dst));
        let lanes = if code < V0 {
            is_chosen()
        } else {
            s.active() & is_chosen()
        };
        s.wave.set(code, value, Some(lanes));
    }
}

pub fn move_relative<'a>(s: &Step<'a>, from: Expr<'a>, to: Expr<'a>) {
    write_relative(s, read_relative(s, s.source(0), from), to);
}

/// `value` from `position` in the lane's own row, or in the other one if `flip` is 16.
pub fn permute_row<'a>(s: &Step<'a>, value: Expr<'a>, position: Expr<'a>, flip: i64) -> Expr<'a> {
    // These instructions have no halves to select, and keep DPP's two switches in `opsel`.
    let invalid = InvalidLanes {
        fetch_inactive: s.instruction.opsel & 1 != 0,
        read_zero: s.instruction.opsel & 2 != 0,
    };

    let from = (lane_id(s) & !15 ^ flip) | position;
    cross_lane::take(s, value, from, None, invalid)
}

/// Where the modes of `ds_swizzle_b32` start, in its offset. Below them all is the bit-mask mode.
const SWIZZLE_QUAD: i64 = 0x8000;
const SWIZZLE_ROTATE: i64 = 0xc000;
const SWIZZLE_FFT: i64 = 0xe000;

/// `ds_swizzle_b32`: a fixed pattern within each 32 lanes.
pub fn swizzle(s: &Step) {
    let lane = lane_id(s);
    let pattern = i64::from(s.instruction.offset);
    let [low, middle, high] = [0, 5, 10].map(|shift| pattern >> shift & 31);

    let from = match pattern {
        ..SWIZZLE_QUAD => (lane & low | middle) ^ high,
        SWIZZLE_QUAD..SWIZZLE_ROTATE => within_quad(lane, pattern & 0xff),
        SWIZZLE_ROTATE..SWIZZLE_FFT => {
            // The bits of the lane that are in `low` stay, and the others rotate.
            let distance = if high & 1 == 0 { middle } else { -middle };
            lane & low | (lane + distance) & (31 & !low)
        }
        _ => lane.bit_reverse() >> 27 >> i64::from(low.count_ones()) | lane & low,
    };

    // Each half of a wave of 64 keeps to itself.
    let value = s.wave.dword(s.instruction.src[0]);
    let from = from | lane & 32;
    let invalid = InvalidLanes {
        fetch_inactive: false,
        read_zero: true,
    };
    s.write(cross_lane::take(s, value, from, None, invalid));
}

/// The lane that a permute addresses. It counts in bytes, four to a lane.
fn addressed_lane<'a>(s: &Step<'a>) -> Expr<'a> {
    let addressed = (s.wave.dword(s.instruction.src[0]) + i64::from(s.instruction.offset)) >> 2;

    // On gfx11 each half of a wave of 64 keeps to itself.
    if s.wave.isa == Isa::Gfx11 && s.wave.lanes == 64 {
        addressed & 31 | lane_id(s) & 32
    } else {
        addressed & (s.wave.lanes - 1)
    }
}

/// `ds_bpermute`: each lane fetches from the lane that it addresses.
pub fn fetch(s: &Step, fetch_inactive: bool) {
    let mut value = s.wave.get(s.instruction.src[1], Type::U32);
    if !fetch_inactive {
        value = s.active().pick(value, 0);
    }

    s.write(value.shuffle(addressed_lane(s)));
}

/// `ds_permute`: each lane sends to the lane that it addresses, and the highest sender wins.
pub fn send(s: &Step) {
    let lane = lane_id(s);
    let to = addressed_lane(s);

    // The lanes that address this one are those whose address agrees with it in each bit.
    let mut senders = s.exec_bits();
    for bit in 0..i64::from(s.wave.lanes.ilog2()) {
        let with_bit = s.wave.ballot((to >> bit & 1).ne(0));
        senders = senders & (lane >> bit & 1).ne(0).pick(with_bit, !with_bit);
    }

    let highest = senders.clz().low() ^ (s.wave.lanes - 1);
    let has_sender = senders.ne(0);
    let sent = s.wave.dword(s.instruction.src[1]).shuffle(highest);
    s.write(has_sender.pick(sent, 0));
}
