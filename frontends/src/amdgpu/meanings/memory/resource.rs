//! Buffer resources: the four SGPRs that say where a buffer instruction aims, and which of its
//! lanes are dropped.

use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{NULL, inline_integer};
use crate::amdgpu::wave::cross_lane::lane_id;
use crate::amdgpu::wave::{Expr, Step};

/// Fields of the second dword.
const ADDRESS_HIGH: i64 = 0xffff;
const STRIDE_AT: i64 = 16;
const STRIDE_BITS: i64 = 14;
const SWIZZLE_AT: i64 = 30;
/// On gfx9 the bit below this one only spreads a buffer over the cache.
pub const SWIZZLED_ON_GFX9: i64 = 1 << 31;

/// Fields of the fourth dword.
const FORMAT_ON_GFX9_AT: i64 = 15;
const STRIDE_SCALE_AT: i64 = 18;
pub const INTERLEAVED_AT: i64 = 21;
pub const ADDS_LANE: i64 = 1 << 23;
const RULE_AT: i64 = 28;

/// The factor that each value of the stride's scale stands for, a byte each.
const STRIDE_SCALES: u32 = u32::from_le_bytes([1, 4, 8, 32]);

/// The rules for what is in range.
const RECORD_AND_OFFSET: i64 = 0;
const RECORD: i64 = 1;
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
    pub swizzle: Option<Swizzle<'a>>,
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

/// How a record is cut into elements, between which lie those of its neighbours.
#[derive(Clone, Copy)]
pub struct Swizzle<'a> {
    /// A power of two.
    element_bytes: Expr<'a>,
    neighbours: Expr<'a>,
    /// The part of the scalar offset that counts as an offset in the record.
    skipped: Expr<'a>,
}

impl<'a> Swizzle<'a> {
    /// How far from the record's start its byte at `offset` lies.
    pub fn place(self, offset: Expr<'a>) -> Expr<'a> {
        let whole_elements = (offset + self.skipped) & !(self.element_bytes - 1);
        offset + whole_elements * self.neighbours
    }
}

/// The SGPR or the constant that a buffer instruction adds to its resource's address.
pub fn scalar_offset<'a>(s: &Step<'a>) -> Expr<'a> {
    let code = s.instruction.scalar_offset;
    match inline_integer(code) {
        Some(constant) => s.wave.ir.u32(constant as u32),
        None => s.wave.dword(code),
    }
}

/// The resource of one instruction.
pub struct Resource<'s, 'a> {
    s: &'s Step<'a>,
    low: Expr<'a>,
    high: Expr<'a>,
    records: Expr<'a>,
    flags: Expr<'a>,
}

impl<'s, 'a> Resource<'s, 'a> {
    pub fn of(s: &'s Step<'a>) -> Self {
        s.wave.cuts_addresses.set(true);
        let [low, high, records, flags] =
            [0, 1, 2, 3].map(|n| s.wave.dword(s.instruction.base + n));
        Self {
            s,
            low,
            high,
            records,
            flags,
        }
    }

    /// Whether it neither swizzles its records nor adds the lane to their index.
    pub fn is_linear(&self) -> Expr<'a> {
        (self.swizzle_field() | self.flags & ADDS_LANE).eq(0)
    }

    /// The record, where [`Resource::is_linear`] holds.
    pub fn linear_record(&self) -> Record<'a> {
        let code = self.s.instruction.record;
        let index = self.s.wave.dword(code);
        let stride = self.stride();

        let mut start = self.address() + scalar_offset(self.s).to_u64();
        if code != NULL {
            start = start + index.to_u64() * stride.to_u64();
        }
        Record {
            start,
            limit: self.limit(self.rule(), index, stride),
            swizzle: None,
        }
    }

    /// The record of any resource.
    pub fn any_record(&self) -> Record<'a> {
        let wave = self.s.wave;
        let adds_lane = (self.flags & ADDS_LANE).ne(0);
        let is_swizzled = self.swizzle_field().ne(0);
        let index = wave.dword(self.s.instruction.record) + adds_lane.pick(lane_id(self.s), 0);

        let mut stride = self.stride();
        let mut element_bytes = wave.ir.u32(4);
        let limit = if wave.isa.is_gfx9() {
            // Such a resource is meant for scratch: its format lengthens its stride, and it has no
            // range.
            let format = self.flags >> FORMAT_ON_GFX9_AT & 15;
            stride = stride | adds_lane.pick(format << STRIDE_BITS, 0);

            let Limit { bytes, below } = self.limit(self.rule(), index, stride);
            Limit {
                bytes: bytes.unless(adds_lane, -1),
                below: below.unless(adds_lane, 0),
            }
        } else {
            element_bytes = element_bytes.unless((self.high >> SWIZZLE_AT).eq(3), 16);

            let has_no_byte_range = self.rule().eq(BYTES) & is_swizzled & stride.ne(0);
            let rule = self.rule().unless(has_no_byte_range, RECORD_AND_OFFSET);
            self.limit(rule, index, stride)
        };

        // Records are interleaved in sets of 8 to 64, or else each is a set of its own.
        let in_set = wave.ir.u32(8) << (self.flags >> INTERLEAVED_AT & 3);
        let neighbours = is_swizzled.pick(in_set - 1, 0);
        let set_start = (index & !neighbours).to_u64() * stride.to_u64();
        let first_element = ((index & neighbours) * element_bytes).to_u64();

        let skipped = scalar_offset(self.s);
        let swizzle = Swizzle {
            element_bytes,
            neighbours,
            skipped: match wave.isa {
                Isa::Gfx12 => skipped,
                _ => wave.ir.u32(0),
            },
        };
        Record {
            start: self.address() + skipped.to_u64() + set_start + first_element,
            limit,
            swizzle: Some(swizzle),
        }
    }

    /// All the records as one, which is how a scalar load sees them.
    pub fn all_records(&self) -> Record<'a> {
        let bytes = self.stride().max(1).to_u64() * self.records.to_u64();
        Record {
            start: self.address(),
            limit: Limit {
                bytes: bytes.min(i64::from(u32::MAX)).low(),
                below: self.s.wave.ir.u32(0),
            },
            swizzle: None,
        }
    }

    fn address(&self) -> Expr<'a> {
        self.low.pack(self.high & ADDRESS_HIGH)
    }

    fn swizzle_field(&self) -> Expr<'a> {
        if self.s.wave.isa.is_gfx9() {
            self.high & SWIZZLED_ON_GFX9
        } else {
            self.high & 3 << SWIZZLE_AT
        }
    }

    fn stride(&self) -> Expr<'a> {
        let stride = self.high >> STRIDE_AT & ((1 << STRIDE_BITS) - 1);
        if self.s.wave.isa != Isa::Gfx12 {
            return stride;
        }
        let scales = self.s.wave.ir.u32(STRIDE_SCALES);
        stride * (scales >> ((self.flags >> STRIDE_SCALE_AT & 3) * 8) & 0xff)
    }

    /// gfx9 has no field for the rule. It counts in records if there are an index and a stride.
    fn rule(&self) -> Expr<'a> {
        let bytes = self.records.constant(BYTES);
        if !self.s.wave.isa.is_gfx9() {
            self.flags >> RULE_AT & 3
        } else if self.s.instruction.record == NULL {
            bytes
        } else {
            bytes.unless(self.stride().ne(0), RECORD)
        }
    }

    /// The limit of the record at `index`.
    fn limit(&self, rule: Expr<'a>, index: Expr<'a>, stride: Expr<'a>) -> Limit<'a> {
        let records = self.records;
        let by_bytes = || records - scalar_offset(self.s).min(records);
        let by_record = || {
            let has_record = rule.eq(ANY_RECORDS).pick(records.ne(0), index.lt(records));
            has_record.pick(rule.eq(RECORD_AND_OFFSET).pick(stride, -1), 0)
        };

        let is_placeholder = rule.eq(BYTES) & records.eq(PLACEHOLDER_RANGE);
        Limit {
            bytes: rule.eq(BYTES).choose(by_bytes, by_record),
            below: is_placeholder.pick(records.constant(OVERRUN_REACH), 0),
        }
    }
}
