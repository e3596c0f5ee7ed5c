//! Reads a value from another lane, as DPP and the permuting instructions do.
//!
//! A *row* is 16 lanes, and a *bank* or *quad* is 4 lanes of a row.

use super::expr::Expr;
use super::state::lanes_of;
use super::step::Step;
use crate::amdgpu::instruction::Dpp;
use wavejit_ir::{Query, WaveOp};

/// DPP controls. Below these are the permutations of a quad.
const FIRST_ROW_CONTROL: u16 = 0x100;
const ROW_MIRROR: u16 = 0x140;
const ROW_HALF_MIRROR: u16 = 0x141;

/// DPP controls that leave the row, which only gfx9 has. Those of the wave move by one lane.
const WAVE_SHIFT_LEFT: u16 = 0x130;
const WAVE_ROTATE_LEFT: u16 = 0x134;
const WAVE_SHIFT_RIGHT: u16 = 0x138;
const WAVE_ROTATE_RIGHT: u16 = 0x13c;
const BROADCAST_15: u16 = 0x142;
const BROADCAST_31: u16 = 0x143;

/// DPP controls that hold a count in their low four bits.
const COUNT: u16 = 0xf;
const ROW_SHIFT_LEFT: u16 = 0x100;
const ROW_SHIFT_RIGHT: u16 = 0x110;
const ROW_ROTATE_RIGHT: u16 = 0x120;
/// gfx9 calls it `row_newbcast`.
const ROW_SHARE: u16 = 0x150;
const ROW_XOR: u16 = 0x160;

/// Which lanes cannot be read, and what becomes of a lane that tries.
#[derive(Clone, Copy)]
pub struct InvalidLanes {
    /// Whether an inactive lane can be read all the same.
    pub fetch_inactive: bool,
    /// Whether the reader gets 0. Otherwise it does not write its result.
    pub read_zero: bool,
}

/// The lane that each lane reads.
struct SourceLane<'a> {
    from: Expr<'a>,
    /// Whether the pattern gives the reader a lane at all, for those that run off an end.
    in_range: Option<Expr<'a>>,
}

impl Expr<'_> {
    /// This value in one `lane`, which is the same for the whole wave.
    pub fn read_lane(self, lane: Self) -> Self {
        self.across(WaveOp::ReadLane, Some(lane))
    }

    /// This value in the `lane` that each lane names for itself.
    pub fn shuffle(self, lane: Self) -> Self {
        self.across(WaveOp::Shuffle, Some(lane))
    }

    /// The nibble of these 64 bits that a lane's position in its row picks.
    pub fn nibble_of_lane(self) -> Self {
        (self >> (self.ir.query(Query::LaneId) << 2)).low() & 15
    }
}

pub fn lane_id<'a>(s: &Step<'a>) -> Expr<'a> {
    s.wave.ir.query(Query::LaneId)
}

/// The lane of its own quad that `lane` picks, from four `selectors` of two bits.
pub fn within_quad(lane: Expr<'_>, selectors: i64) -> Expr<'_> {
    lane & !3 | lane.constant(selectors) >> ((lane & 3) << 1) & 3
}

/// `value` from lane `from`, which is invalid where `in_range` is false or if it is inactive.
pub fn take<'a>(
    s: &Step<'a>,
    value: Expr<'a>,
    from: Expr<'a>,
    in_range: Option<Expr<'a>>,
    invalid: InvalidLanes,
) -> Expr<'a> {
    if value.bits() != 32 {
        s.wave
            .refuse("cannot take a 64-bit source from another lane");
    }

    let is_active = (!invalid.fetch_inactive).then(|| s.wave.exec().to_u32().shuffle(from).ne(0));
    let value = value.shuffle(from);
    let is_valid = match (in_range, is_active) {
        (Some(in_range), Some(is_active)) => in_range & is_active,
        (Some(only), None) | (None, Some(only)) => only,
        (None, None) => return value,
    };

    if invalid.read_zero {
        return is_valid.pick(value, 0);
    }
    s.restrict(is_valid);
    value
}

/// `value` from the lane that `dpp` picks.
pub fn dpp<'a>(s: &Step<'a>, value: Expr<'a>, dpp: Dpp) -> Expr<'a> {
    let lane = lane_id(s);

    match dpp {
        Dpp::Eight {
            selectors,
            fetch_inactive,
        } => {
            let from = lane & !7 | s.wave.ir.u32(selectors) >> ((lane & 7) * 3) & 7;
            let invalid = InvalidLanes {
                fetch_inactive,
                read_zero: true,
            };
            take(s, value, from, None, invalid)
        }
        Dpp::Row {
            control,
            fetch_inactive,
            zero_invalid,
            row_mask,
            bank_mask,
        } => {
            let SourceLane { from, in_range } = row_pattern(s, lane, control);
            restrict_to_banks(s, row_mask, bank_mask);

            let invalid = InvalidLanes {
                fetch_inactive,
                read_zero: zero_invalid,
            };
            let take = |dword| take(s, dword, from, in_range, invalid);

            // gfx9 can move 64 bits, by this one pattern.
            if value.bits() == 64 && s.wave.isa.is_gfx9() && control & !COUNT == ROW_SHARE {
                take(value.low()).pack(take(value.high()))
            } else {
                take(value)
            }
        }
    }
}

fn row_pattern<'a>(s: &Step<'a>, lane: Expr<'a>, control: u16) -> SourceLane<'a> {
    let count = i64::from(control & COUNT);
    let always = |from| SourceLane {
        from,
        in_range: None,
    };

    match control & !COUNT {
        ..FIRST_ROW_CONTROL => always(within_quad(lane, control.into())),
        ROW_SHIFT_LEFT if count != 0 => SourceLane {
            from: lane + count,
            in_range: Some((lane & 15).lt(16 - count)),
        },
        ROW_SHIFT_RIGHT if count != 0 => SourceLane {
            from: lane - count,
            in_range: Some((lane & 15).ge(count)),
        },
        ROW_ROTATE_RIGHT if count != 0 => always(lane & !15 | (lane - count) & 15),
        ROW_SHARE => always(lane & !15 | count),
        ROW_XOR if !s.wave.isa.is_gfx9() => always(lane ^ count),
        _ if control == ROW_MIRROR => always(lane ^ 15),
        _ if control == ROW_HALF_MIRROR => always(lane ^ 7),
        _ => match wave_pattern(lane, control) {
            Some(source) if s.wave.isa.is_gfx9() => source,
            _ => {
                let isa = s.wave.isa.name();
                s.wave.refuse(format!(
                    "has the DPP control {control:#x}, which {isa} lacks"
                ));
                always(lane)
            }
        },
    }
}

/// The patterns that reach across the rows of a wave of 64.
fn wave_pattern(lane: Expr<'_>, control: u16) -> Option<SourceLane<'_>> {
    let (from, in_range) = match control {
        WAVE_SHIFT_LEFT => (lane + 1, Some(lane.lt(63))),
        WAVE_ROTATE_LEFT => ((lane + 1) & 63, None),
        WAVE_SHIFT_RIGHT => (lane - 1, Some(lane.ge(1))),
        WAVE_ROTATE_RIGHT => ((lane - 1) & 63, None),
        // Each row reads the last lane of the row before it.
        BROADCAST_15 => ((lane & !15) - 1, Some(lane.ge(16))),
        BROADCAST_31 => (lane.constant(31), Some(lane.ge(32))),
        _ => return None,
    };
    Some(SourceLane { from, in_range })
}

/// Lets only those lanes write whose row is in `row_mask` and whose bank is in `bank_mask`.
fn restrict_to_banks(s: &Step, row_mask: u8, bank_mask: u8) {
    let mut enabled = 0;
    for lane in 0..s.wave.lanes {
        let (row, bank) = (lane / 16, lane / 4 % 4);
        if row_mask >> row & 1 != 0 && bank_mask >> bank & 1 != 0 {
            enabled |= 1 << lane;
        }
    }

    let mask_type = s.wave.mask_type();
    if enabled != mask_type.mask() {
        s.restrict(lanes_of(s.wave.ir.constant(mask_type, enabled)));
    }
}
