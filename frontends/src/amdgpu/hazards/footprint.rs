//! The registers, and halves of them, that each instruction reads and writes.
//!
//! They are those that its meaning asks the wave for, so no table can disagree with the lifter. This
//! file takes out the few that a meaning asks for and the hardware does not.

use crate::amdgpu::decoded::Operation;
use crate::amdgpu::flow::Site;
use crate::amdgpu::instruction::{
    CODES, Code, Instruction, M0, OPSEL_DESTINATION, Ty, Unit, V0, VCC, has_bit,
};
use crate::amdgpu::meanings::memory::{Transfer, Update};
use crate::amdgpu::meanings::{Condition, Flow, Meaning};
use crate::amdgpu::wave::{Registers, WaveState};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;

/// Stands for all of group memory, which gfx9's loads can write as they do a register.
pub const GROUP_MEMORY: Code = CODES;

/// How much of a register is touched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Whole,
    Half {
        is_high: bool,
    },
    /// Perhaps only a part, which the meaning picks by itself.
    Unknown,
}

impl Width {
    /// Whether the two are sure to have a bit in common.
    pub fn overlaps(self, other: Self) -> bool {
        self == Self::Whole || other == Self::Whole || (self == other && self != Self::Unknown)
    }
}

/// One instruction's use of one register.
#[derive(Clone, Copy)]
pub struct Touch {
    pub code: Code,
    pub width: Width,
    pub is_write: bool,
}

/// Reads come first.
pub type Footprint = SmallVec<[Touch; 4]>;

/// The footprint of each instruction, by its offset.
pub type Footprints = FxHashMap<u32, Footprint>;

/// Gathers footprints while a kernel is lifted.
#[derive(Default)]
pub struct Survey(RefCell<Footprints>);

impl Survey {
    /// Notes what the instruction at `site` touches, which `lift` lifts into `wave`.
    pub fn note<T>(&self, wave: &WaveState, site: &Site, lift: impl FnOnce() -> T) -> T {
        let first = &site.decoded.first;
        if self.0.borrow().contains_key(&site.offset) || is_relative(wave, first) {
            return lift();
        }

        // Lifting a call lifts the callee too, and a branch's test is lifted apart from it.
        let (lifted, registers) = if let Meaning::Flow(flow) = first.row.meaning {
            (lift(), registers_of_flow(wave, site, flow))
        } else {
            wave.touched.during(lift)
        };
        let footprint = footprint(site, &registers);
        self.0.borrow_mut().insert(site.offset, footprint);
        lifted
    }

    pub(super) fn finish(&self) -> Footprints {
        self.0.take()
    }
}

/// Whether M0 picks the registers. The meaning then touches all that it could pick, so the
/// instruction gets no footprint.
fn is_relative(wave: &WaveState, operation: &Operation) -> bool {
    let name = operation.row.name;
    let is_indexed =
        wave.indexed_operands.get().is_some() && operation.instruction.unit == Unit::Vector;

    is_indexed || name.contains("_movrel") || name.ends_with("_block")
}

fn registers_of_flow(wave: &WaveState, site: &Site, flow: Flow) -> Registers {
    let Instruction { src, dst, .. } = site.decoded.first.instruction;
    let mut registers = Registers::default();

    if let Flow::Branch(Condition::AnyVcc, _) = flow {
        registers.read.extend(VCC..VCC + wave.lanes as Code / 32);
    }
    if site.goes_through_registers() && src[0] < M0 {
        registers.read.extend([src[0], src[0] + 1]);
    }
    if site.is_call() {
        registers.written.extend([dst, dst + 1]);
    }
    registers
}

fn footprint(site: &Site, registers: &Registers) -> Footprint {
    let operation = &site.decoded.first;
    let touch = |code, width, is_write| Touch {
        code,
        // No load writes half of an SGPR, and both halves of a dual-issue pair have whole operands.
        width: if code < V0 || site.decoded.second.is_some() {
            Width::Whole
        } else {
            width
        },
        is_write,
    };

    let mut footprint = Footprint::new();
    for &code in &registers.read {
        if let Some(width) = read_width(operation, code) {
            footprint.push(touch(code, width, false));
        }
    }
    if group_offsets(operation).is_some() {
        footprint.push(touch(GROUP_MEMORY, Width::Whole, false));
    }

    for &code in &registers.written {
        footprint.push(touch(code, written_width(operation), true));
    }
    if operation.instruction.to_group {
        footprint.push(touch(GROUP_MEMORY, Width::Whole, true));
    }
    footprint
}

/// If `operation` is a load from group memory, the distances from its address to the first and the
/// last dword that it reads.
pub fn group_offsets(operation: &Operation) -> Option<[i32; 2]> {
    let Instruction { unit, offset, .. } = operation.instruction;
    let (Unit::Ds, Meaning::Memory(transfer)) = (unit, &operation.row.meaning) else {
        return None;
    };

    match *transfer {
        Transfer::Load(_, count) => Some([offset, offset + 4 * (i32::from(count) - 1)]),
        Transfer::LoadHalf { .. } => Some([offset; 2]),
        Transfer::LoadPair { dwords, stride } => {
            Some([offset & 0xff, offset >> 8].map(|count| count * 4 * i32::from(dwords) * stride))
        }
        _ => None,
    }
}

fn written_width(operation: &Operation) -> Width {
    let Instruction {
        unit,
        result_type,
        opsel,
        sdwa,
        ..
    } = operation.instruction;

    match (&operation.row.meaning, unit) {
        (&Meaning::Memory(Transfer::LoadHalf { high, .. }), _) => Width::Half { is_high: high },
        (Meaning::Packed(_), _) => Width::Whole,
        (_, Unit::Vector | Unit::Packed) => match result_type {
            _ if sdwa.is_some() => Width::Unknown,
            Ty::No | Ty::Raw => Width::Unknown,
            Ty::High16 => Width::Half { is_high: true },
            ty if ty.bits() == 16 => Width::Half {
                is_high: has_bit(opsel, OPSEL_DESTINATION),
            },
            _ => Width::Whole,
        },
        _ => Width::Whole,
    }
}

/// How much the hardware reads of a register that the meaning of `operation` has read, if anything.
fn read_width(operation: &Operation, code: Code) -> Option<Width> {
    let instruction = &operation.instruction;
    if let Meaning::Memory(transfer) = operation.row.meaning {
        return width_in_transfer(operation, transfer, code);
    }
    if !matches!(instruction.unit, Unit::Vector | Unit::Packed) {
        return Some(Width::Whole);
    }

    let is_source = |&index: &usize| {
        instruction.src[index] == code && instruction.source_types[index] != Ty::No
    };
    let widths = (0..3)
        .filter(is_source)
        .map(|index| source_width(instruction, index));
    match widths.reduce(|one, other| if other == Width::Whole { other } else { one }) {
        // A result that is part of a register is merged with the rest.
        None if code == instruction.dst && written_width(operation) != Width::Whole => None,
        None => Some(Width::Whole),
        width => width,
    }
}

fn source_width(instruction: &Instruction, index: usize) -> Width {
    let half = Width::Half {
        is_high: has_bit(instruction.opsel, index),
    };

    match instruction.source_types[index] {
        _ if instruction.sdwa.is_some() => Width::Unknown,
        Ty::Raw | Ty::Mix => Width::Unknown,
        ty if ty.bits() != 16 => Width::Whole,
        _ if instruction.unit != Unit::Packed => half,
        _ if has_bit(instruction.opsel ^ instruction.opsel_hi, index) => Width::Whole,
        _ => half,
    }
}

fn width_in_transfer(operation: &Operation, transfer: Transfer, code: Code) -> Option<Width> {
    let Instruction { dst, src, .. } = operation.instruction;
    let [address, data, second_data] = src;

    match transfer {
        _ if code == address => Some(Width::Whole),
        Transfer::LoadHalf { .. } if code == dst => None,
        Transfer::Store(cell, _) if code == data && cell.size() < 4 => {
            Some(Width::Half { is_high: false })
        }
        Transfer::StoreHigh(_) if code == data => Some(Width::Half { is_high: true }),
        // Every computed update is given the second data, and only one has any.
        Transfer::Atomic {
            cell,
            update: Update::Computed(_),
            ..
        } if !operation.row.name.contains("mskor") => {
            let holds = |first: Code| (first..first + cell.size() as Code / 4).contains(&code);
            (holds(data) || !holds(second_data)).then_some(Width::Whole)
        }
        _ => Some(Width::Whole),
    }
}
