//! Memory instructions. Each unit makes a [`Location`] from its operands in its own way, and every
//! [`Transfer`] works at any location.

mod atomic;
pub mod layouts;
mod location;
mod resource;
pub mod scratch;
mod transfer;

pub use transfer::{Transfer, Update};

use crate::amdgpu::Isa;
use crate::amdgpu::instruction::{Code, Instruction, NULL, Unit};
use crate::amdgpu::meanings::control::{GROUP_BASE, PRIVATE_BASE, unsupported_if};
use crate::amdgpu::wave::{Expr, Step};
use location::{Location, plus};
use resource::{Record, Resource};
use wavejit_ir::address::{GROUP_APERTURE, KERNARG, PRIVATE_APERTURE};
use wavejit_ir::{Access, ArrayId, Cell, Space, Type};

/// Where the counters of the grid's barrier are, in what its hidden argument points to.
const GRID_COUNTERS_AT: i32 = 32;

/// What the rest of a code object says about its memory instructions.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    /// Whether [`Transfer::swaps_a_word`] holds of any instruction in the same function.
    pub swaps_words: bool,
    /// The first SGPR of the resource that [`scratch`] describes.
    pub scratch_resource: Option<Code>,
    /// Whether a wait for stores stands for a release.
    pub waits_release: bool,
    /// Whether a store of two registers may be atomic, although it has no scope.
    pub pairs_may_be_atomic: bool,
    /// Whether an atomic access to global memory has no mark if it is only for the workgroup.
    pub hides_workgroup_scope: bool,
    /// Whether the code around this load shows it to be atomic, although it has no mark.
    pub loads_flag: bool,
    /// Whether the program makes flat addresses from SH_MEM_BASES.
    pub reads_memory_bases: bool,
    /// Whether a load into half of a register zeroes the rest, as it does where registers have ECC.
    pub clears_other_half: bool,
    /// The offset of the hidden argument that [`Transfer::Meet`] uses.
    pub grid_sync_argument: Option<u32>,
}

impl Surroundings {
    /// Whether `instruction` aims at private memory, whatever its operands hold.
    pub fn is_scratch(&self, instruction: &Instruction) -> bool {
        match instruction.unit {
            Unit::Buffer => {
                self.scratch_resource == Some(instruction.base) && instruction.record == NULL
            }
            unit => unit == Unit::Scratch,
        }
    }
}

/// Lifts a memory instruction.
pub fn lift(s: &Step, transfer: Transfer, around: Surroundings) {
    let addressing = Addressing::new(s, transfer, around);
    let in_active_lanes = |location| addressing.transfer_in_active_lanes(&location);

    if s.instruction.to_group && !matches!(transfer, Transfer::Load(_, 1)) {
        s.wave.refuse("is not supported with `lds`");
    }
    if let (Transfer::Meet, Some(argument)) = (transfer, around.grid_sync_argument) {
        return in_active_lanes(addressing.grid_counters(argument));
    }

    match s.instruction.unit {
        Unit::ScalarMemory => addressing.scalar(),
        Unit::Flat => addressing.flat(),
        Unit::Global => in_active_lanes(addressing.global()),
        Unit::Ds => in_active_lanes(addressing.data_share()),
        Unit::Scratch => in_active_lanes(addressing.scratch()),
        Unit::Buffer if around.is_scratch(s.instruction) => {
            in_active_lanes(addressing.scratch_through_resource())
        }
        Unit::Buffer => addressing.buffer(),
        Unit::Scalar | Unit::Vector | Unit::Packed => s.wave.refuse("has no address"),
    }
}

/// A memory instruction whose address is yet to be made.
struct Addressing<'s, 'a> {
    s: &'s Step<'a>,
    transfer: Transfer,
    around: Surroundings,
}

impl<'s, 'a> Addressing<'s, 'a> {
    fn new(s: &'s Step<'a>, transfer: Transfer, around: Surroundings) -> Self {
        Self {
            s,
            transfer,
            around,
        }
    }

    /// A scalar load runs whatever EXEC holds, and rounds each part of its address down.
    fn scalar(&self) {
        let Instruction {
            dst,
            base,
            scalar_offset,
            offset,
            ..
        } = *self.s.instruction;
        let wave = self.s.wave;
        let size = match self.transfer {
            Transfer::Load(cell, _) => cell.size() as i32,
            _ => 4,
        };
        let aligned = |value: Expr<'a>| value & i64::from(-size);

        let index = (scalar_offset != NULL).then(|| aligned(wave.dword(scalar_offset)));
        let mut location = self.in_global(aligned(wave.get(base, Type::U64)), index);
        location.offset = offset & -size;

        // Before gfx12 there is no load of three dwords. LLVM loads four instead if the address is a
        // multiple of 8, even at the end of a buffer. So the last is loaded only if it is used.
        if let Transfer::Load(cell, 4) = self.transfer
            && wave.isa != Isa::Gfx12
            && dst != NULL
        {
            location.load_registers(cell, 3, 0, dst);
            return location.load(cell, 12, |last| {
                wave.spare_loads.borrow_mut().insert(last.value());
                wave.set(dst + 3, last, None);
            });
        }
        location.transfer(self.transfer);
    }

    /// The high half of each lane's address says which memory it is in.
    fn flat(&self) {
        let wave = self.s.wave;
        let address = self.s.instruction.src[0];
        let low = wave.dword(address);
        let high = wave.dword(address + 1);
        let is_in = |aperture: u64, base: i64| {
            let is_in_aperture = high.eq((aperture >> 32) as i64);
            if self.around.reads_memory_bases {
                is_in_aperture | high.eq(base << 16)
            } else {
                is_in_aperture
            }
        };

        let group = || self.in_array(wave.group, low).transfer(self.transfer);
        let private = || self.in_array(wave.private(), low).transfer(self.transfer);
        let global = || self.in_global(low.pack(high), None).transfer(self.transfer);
        let outside_group = || is_in(PRIVATE_APERTURE, PRIVATE_BASE).either(private, global);
        self.s
            .active()
            .when(|| is_in(GROUP_APERTURE, GROUP_BASE).either(group, outside_group));
    }

    /// The address is a pair of VGPRs, or a pair of SGPRs plus one VGPR.
    fn global(&self) -> Location<'s, 'a> {
        let Instruction { src, base, .. } = *self.s.instruction;
        let wave = self.s.wave;

        if base == NULL {
            self.in_global(wave.get(src[0], Type::U64), None)
        } else {
            self.in_global(wave.get(base, Type::U64), Some(wave.dword(src[0])))
        }
    }

    fn data_share(&self) -> Location<'s, 'a> {
        let index = self.s.wave.dword(self.s.instruction.src[0]);
        self.in_array(self.s.wave.group, index)
    }

    /// The address is the sum of a VGPR and an SGPR, either of which may be absent.
    fn scratch(&self) -> Location<'s, 'a> {
        let base = self.s.instruction.base;
        self.in_scratch((base != NULL).then(|| self.s.wave.dword(base)))
    }

    fn scratch_through_resource(&self) -> Location<'s, 'a> {
        let has_offset = self.s.instruction.scalar_offset != NULL;
        self.in_scratch(has_offset.then(|| scratch::per_lane(resource::scalar_offset(self.s))))
    }

    fn in_scratch(&self, scalar: Option<Expr<'a>>) -> Location<'s, 'a> {
        let wave = self.s.wave;
        let index = match (self.s.instruction.src[0], scalar) {
            (vgpr, None) => wave.dword(vgpr),
            (NULL, Some(scalar)) => scalar,
            (vgpr, Some(scalar)) => wave.dword(vgpr) + scalar,
        };
        self.in_array(wave.private(), index)
    }

    fn buffer(&self) {
        let resource = Resource::of(self.s);
        let index = self.s.wave.dword(self.s.instruction.src[0]);
        // Both arms use the mask, so it is read before them.
        self.s.active();

        let linear = || self.linear_buffer(&resource.linear_record(), index);
        let other =
            || self.transfer_in_active_lanes(&self.in_record(&resource.any_record(), index));
        resource.is_linear().either(linear, other);
    }

    fn linear_buffer(&self, record: &Record<'a>, index: Expr<'a>) {
        let limited = self.in_record(record, index);
        let dwords = match self.transfer {
            Transfer::Load(_, count) | Transfer::Store(_, count) if count > 1 => count,
            _ => return self.transfer_in_active_lanes(&limited),
        };

        // The range applies to each dword, but few accesses straddle its end, and a whole one is
        // faster.
        let index = plus(index, limited.offset);
        let mut whole = self.in_global(record.start, Some(index));
        whole.offset = 0;
        let fits = record.limit.admits(index, 4 * i64::from(dwords));

        let at_once = || whole.transfer(self.transfer);
        let dword_by_dword = || limited.transfer(self.transfer);
        self.s
            .active()
            .when(|| fits.either(at_once, dword_by_dword));
    }

    /// The hardware has 64 barriers, and a cooperative launch is given the first.
    fn grid_counters(&self, argument: u32) -> Location<'s, 'a> {
        let ir = &self.s.wave.ir;
        let barrier = ((self.s.m0() >> 16) + i64::from(self.s.instruction.offset)) & 63;
        unsupported_if(
            barrier.ne(0),
            "only the grid's own barrier, 0, is supported",
        );

        let address = ir.constant(Type::U64, KERNARG + u64::from(argument));
        let access = Access::at(Space::Global, Cell::U64, address.value());
        let pointer = ir.emit(Type::U64, |builder| builder.load(access));
        let mut location = self.in_global(pointer, None);
        location.offset = GRID_COUNTERS_AT;
        location
    }

    fn transfer_in_active_lanes(&self, location: &Location) {
        self.s.active().when(|| location.transfer(self.transfer));
    }

    fn in_record(&self, record: &Record<'a>, index: Expr<'a>) -> Location<'s, 'a> {
        Location {
            limit: Some(record.limit),
            swizzle: record.swizzle,
            ..self.in_global(record.start, Some(index))
        }
    }

    fn in_global(&self, base: Expr<'a>, index: Option<Expr<'a>>) -> Location<'s, 'a> {
        self.location(Space::Global, Some(base), index)
    }

    fn in_array(&self, array: ArrayId, index: Expr<'a>) -> Location<'s, 'a> {
        self.location(Space::Array(array), None, Some(index))
    }

    fn location(
        &self,
        space: Space,
        base: Option<Expr<'a>>,
        index: Option<Expr<'a>>,
    ) -> Location<'s, 'a> {
        let is_scalar = self.s.instruction.unit == Unit::ScalarMemory;
        Location {
            s: self.s,
            around: self.around,
            space,
            base,
            index,
            offset: self.s.instruction.offset,
            limit: None,
            swizzle: None,
            padded: is_scalar || self.transfer.may_be_widened(self.around.swaps_words),
        }
    }
}
