//! Loads and stores whose data is not simply a run of registers at each lane's own address.

use super::location::Location;
use super::resource::Resource;
use super::transfer::Transfer;
use super::{Addressing, Surroundings};
use crate::amdgpu::instruction::{Code, Instruction, NULL, Unit, V0};
use crate::amdgpu::wave::Step;
use crate::amdgpu::wave::cross_lane::lane_id;
use wavejit_ir::{Cell, Type};

/// The part of M0 that is an address in group memory.
pub const GROUP_ADDRESS_IN_M0: i64 = 0xffff;

/// `s_buffer_load_*`. As any scalar load, it runs whatever EXEC holds, and rounds each part of its
/// address down.
pub fn scalar_through_resource(s: &Step, cell: Cell, count: u16) {
    let transfer = Transfer::Load(cell, count);
    let addressing = Addressing::new(s, transfer, Surroundings::default());
    let size = cell.size() as i32;

    let mut record = Resource::of(s).all_records();
    record.start = record.start & i64::from(-size);
    let index = s.wave.dword(s.instruction.scalar_offset) & i64::from(-size);

    let mut location = addressing.in_record(&record, index);
    location.offset &= -size;
    location.transfer(transfer);
}

/// The `addtid` forms, in which each lane has the dword after that of the lane before.
pub fn by_lane(s: &Step, transfer: Transfer) {
    let addressing = Addressing::new(s, transfer, Surroundings::default());
    let index = lane_id(s) * 4;

    let location = if s.instruction.unit == Unit::Ds {
        addressing.in_array(s.wave.group, (s.m0() & GROUP_ADDRESS_IN_M0) + index)
    } else {
        addressing.in_global(s.wave.get(s.instruction.base, Type::U64), Some(index))
    };
    addressing.transfer_in_active_lanes(&location);
}

pub fn load_block(s: &Step) {
    block(s, s.instruction.dst, |location, at, register| {
        location.load_registers(Cell::U32, 1, at, register);
    });
}

pub fn store_block(s: &Step) {
    block(s, s.instruction.src[1], |location, at, register| {
        location.store_registers(Cell::U32, 1, at, register);
    });
}

/// Moves those of the 32 VGPRs from `first` on whose bits are set in M0. The others keep their
/// places in memory too.
fn block(s: &Step, first: Code, transfer: fn(&Location, i32, Code)) {
    let addressing = Addressing::new(s, Transfer::Load(Cell::U32, 32), Surroundings::default());
    let location = match s.instruction.unit {
        Unit::Scratch => addressing.scratch(),
        _ => addressing.global(),
    };
    let chosen = s.m0();

    s.active().when(|| {
        for (n, register) in (0..32).zip(first..V0 + s.wave.vgprs) {
            let is_chosen = (chosen & 1 << n).ne(0);
            is_chosen.when(|| transfer(&location, 4 * n, register));
        }
    });
}

/// `global_load_tr_*`. Each of the first 32 lanes names 8 cells, and gets one from each of 8 lanes:
///
/// | Cell | Lane `l` gets, as its element `e`, cell `l % 8` of lane |
/// |---|---|
/// | 16 bits | `l / 8 * 8 + e` |
/// | 8 bits | `l / 16 * 16 + e / 4 * 8 + l / 8 % 2 * 4 + e % 4` |
///
/// In a wave of 64, lane `l + 32` gets the last four elements in place of lane `l`.
pub fn load_transposed(s: &Step, cell: Cell) {
    let Instruction { src, base, dst, .. } = *s.instruction;
    let wave = s.wave;
    let addressing = Addressing::new(s, Transfer::Load(cell, 1), Surroundings::default());
    let lane = lane_id(s);
    let bytes = i64::from(cell.size());
    let column = (lane & 7) * bytes;

    // Each lane reads its elements by itself, so it needs the addresses of the others.
    let locate = |element: i64| {
        let element = (lane >> 5 << 2) + element;
        let from = match cell {
            Cell::U16 => lane & 24 | element,
            _ => lane & 16 | (element & 4) << 1 | (lane & 8) >> 1 | element & 3,
        };
        let low = wave.dword(src[0]).shuffle(from);
        if base == NULL {
            let high = wave.dword(src[0] + 1).shuffle(from);
            addressing.in_global(low.pack(high), Some(column))
        } else {
            addressing.in_global(wave.get(base, Type::U64) + column.to_u64(), Some(low))
        }
    };
    let elements: Vec<Location> = (0..8 * 32 / wave.lanes).map(locate).collect();

    s.active().when(|| {
        for (register, parts) in (dst..).zip(elements.chunks(4 / bytes as usize)) {
            wave.set(register, wave.ir.u32(0), None);
            for (n, part) in (0..).zip(parts) {
                part.load(cell, 0, |value| {
                    let joined = wave.dword(register) | value << (8 * bytes * n);
                    wave.set(register, joined, None);
                });
            }
        }
    });
}
