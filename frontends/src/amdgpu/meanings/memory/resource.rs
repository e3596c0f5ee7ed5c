//! Buffer resources: the four SGPRs that say where a buffer instruction aims, and which of its
//! lanes are dropped.

use crate::amdgpu::instruction::{Instruction, NULL};
use crate::amdgpu::meanings::control::unsupported_if;
use crate::amdgpu::wave::{Expr, Step};

/// Fields of the second dword.
const ADDRESS_HIGH: i64 = 0xffff;
const STRIDE_AT: i64 = 16;
const STRIDE: i64 = 0x3fff;
const SWIZZLED: i64 = 3 << 30;

/// Fields of the fourth dword.
const STRIDE_SCALE_AT: i64 = 18;
const ADDS_LANE: i64 = 1 << 23;
const RULE_AT: i64 = 28;

/// The factor that each value of the stride's scale stands for, a byte each.
const STRIDE_SCALES: u32 = u32::from_le_bytes([1, 4, 8, 32]);

/// The rules for what is in range. The one that is not named checks the record alone.
const RECORD_AND_OFFSET: i64 = 0;
const ANY_RECORDS: i64 = 2;
const BYTES: i64 = 3;

/// The range that Triton gives every resource, whatever the size of the tensor. It masks a lane by
/// giving it the offset 2^31, which is just past this.
const PLACEHOLDER_RANGE: i64 = 0x7fff_fffe;
/// With that range, an offset up to this far below 0 is nearer to the tensor than to the mask, and
/// is an overrun.
const OVERRUN_REACH: i64 = 1 << 30;

/// The record that a buffer instruction aims at.
pub struct Record<'a> {
    /// Its address, with the scalar offset added.
    pub start: Expr<'a>,
    pub limit: Limit<'a>,
}

/// Which offsets in a record go on to memory, where they are checked as any access is.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    /// The bytes that are in range.
    bytes: Expr<'a>,
    /// How many bytes below 0 go on too, so that they fault. A real range has none, since code
    /// relies on it to drop whatever lies outside.
    below: Expr<'a>,
}

impl<'a> Limit<'a> {
    /// Whether the `size` bytes at `offset` go on to memory.
    pub fn admits(self, offset: Expr<'a>, size: i64) -> Expr<'a> {
        // -below <= offset < starts iff offset + below < starts + below, unsigned. The right side
        // cannot overflow, since `below` is 0 unless `bytes` is less than 2^31.
        let starts = self.bytes - self.bytes.min(size - 1);
        (offset + self.below).lt(starts + self.below)
    }
}

impl<'a> Record<'a> {
    pub fn of(s: &Step<'a>) -> Self {
        let Instruction {
            base,
            scalar_offset,
            record,
            ..
        } = *s.instruction;
        let wave = s.wave;
        let [low, high, records, flags] = [0, 1, 2, 3].map(|dword| wave.dword(base + dword));
        unsupported_if(
            (high & SWIZZLED | flags & ADDS_LANE).ne(0),
            "buffer resources with a swizzle or a lane offset are not supported",
        );

        let scale = wave.ir.u32(STRIDE_SCALES) >> ((flags >> STRIDE_SCALE_AT & 3) * 8) & 0xff;
        let stride = (high >> STRIDE_AT & STRIDE) * scale;
        let skipped = wave.dword(scalar_offset);
        let index = wave.dword(record);

        wave.cuts_addresses.set(true);
        let mut start = low.pack(high & ADDRESS_HIGH) + skipped.to_u64();
        if record != NULL {
            start = start + index.to_u64() * stride.to_u64();
        }

        let rule = flags >> RULE_AT & 3;
        let has_record = rule.eq(ANY_RECORDS).pick(records.ne(0), index.lt(records));
        let by_record = has_record.pick(rule.eq(RECORD_AND_OFFSET).pick(stride, -1), 0);
        let bytes = rule
            .eq(BYTES)
            .pick(records - skipped.min(records), by_record);

        let is_placeholder = rule.eq(BYTES) & records.eq(PLACEHOLDER_RANGE);
        let below = is_placeholder.pick(records.constant(OVERRUN_REACH), 0);
        Self {
            start,
            limit: Limit { bytes, below },
        }
    }
}
