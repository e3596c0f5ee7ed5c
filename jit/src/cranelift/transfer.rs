//! Moves vectors between registers, slots and checked memory.

use super::function::{Address, CHECKED, Emitter};
use super::ops::{Ops, cell_type, scalar_type};
use super::strip::{Quads, Strip};
use super::vector::{QUAD, VECTOR_BYTES, halves, vector_type};
use crate::plan::{Home, LaneAccess, Lanes, Pattern, Pointer, Reg, Slot, lane_bytes};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types::*};
use smallvec::SmallVec;
use wavejit_ir::{Cell, Op, Type};

/// For slots, which are aligned to a vector.
const ALIGNED: MemFlagsData = MemFlagsData::trusted();
/// The bytes of a 32-bit lane. Narrower cells are widened to it.
const WORD: u32 = 4;

impl Emitter<'_, '_> {
    /// The address of the strip's first lane, if lanes are `stride` bytes apart, and in the loop's
    /// first round it is `lanes_before` lanes past `start`.
    fn advance(
        &mut self,
        strip: &mut Strip,
        mut start: Address,
        stride: u32,
        lanes_before: u32,
    ) -> Address {
        if let Some(position) = strip.position {
            let entry = strip.addresses.entry((start.base, stride));
            start.base = *entry.or_insert_with(|| self.ops.index(start.base, position, stride));
        }
        start.plus(lanes_before * stride)
    }

    fn slot_address(&mut self, strip: &mut Strip, slot: Slot) -> Address {
        let info = self.plan.slot(slot);
        let start = match info.home {
            Home::Frame(offset) => Address::new(strip.hoisted.pointers[&Reg::FRAME], offset as i32),
            _ => self.locate_slot(slot),
        };
        self.advance(strip, start, info.size, strip.first)
    }

    /// Where the pointer of the strip's run points.
    fn run_address(&self, strip: &Strip, pointer: &Pointer) -> Address {
        let reg = self.place_in_run(&pointer.runs, strip.first).reg;
        Address::new(strip.hoisted.pointers[&reg], pointer.offset)
    }

    fn strided_address(&mut self, strip: &mut Strip, pointer: &Pointer, stride: u32) -> Address {
        let start = self.run_address(strip, pointer);
        let place = self.place_in_run(&pointer.runs, strip.first);
        self.advance(strip, start, stride, place.lanes_before)
    }

    pub fn restore(&mut self, strip: &mut Strip, slot: Slot, ty: Type) -> Quads {
        let start = self.slot_address(strip, slot);
        self.load_vectors(strip, ty, ALIGNED, start)
    }

    pub fn save(&mut self, strip: &mut Strip, slot: Slot) {
        let mut address = self.slot_address(strip, slot);
        for &vector in strip.values[&slot].iter().flatten() {
            self.ops.store(ALIGNED, vector, address);
            address = address.plus(VECTOR_BYTES);
        }
    }

    /// Loads every lane, whatever the access's mask. `ty` is the type that the first user would like.
    pub fn load(&mut self, strip: &mut Strip, from: &LaneAccess, ty: Type) -> Quads {
        let cell = from.cell;
        match from.pattern {
            Pattern::Broadcast => {
                let address = self.run_address(strip, &from.pointer);
                let scalar = self.ops.load(scalar_type(ty), CHECKED, address);
                let splat = self.ops.b.ins().splat(vector_type(ty), scalar);
                strip.each_vector(ty, |_| splat)
            }
            Pattern::Indexed {
                indices,
                table,
                scale,
            } => {
                let start = self.run_address(strip, &from.pointer);
                let table = match table {
                    Some(table) => Address::new(strip.hoisted.pointers[&table], 0),
                    None => self.locate_slot(indices),
                };
                let table = self.advance(strip, table, WORD, strip.first);
                self.load_lanes(strip, cell, |ops, lane| {
                    let entry = table.plus(lane * WORD);
                    let index = ops.b.ins().uload32(CHECKED, entry.base, entry.offset);
                    Address::new(ops.index(start.base, index, scale), start.offset)
                })
            }
            Pattern::Strided(stride) => {
                let start = self.strided_address(strip, &from.pointer, stride);
                if stride != cell.size() {
                    self.load_lanes(strip, cell, |_, lane| start.plus(lane * stride))
                } else if cell.size() < WORD {
                    self.load_narrow(strip, cell, start)
                } else {
                    // Cranelift 0.135 would fold an unaligned load of floats into `cmpps`. A cast
                    // keeps it out.
                    let ty = if self.ops.is_sse { ty.unsigned() } else { ty };
                    self.load_vectors(strip, ty, CHECKED, start)
                }
            }
        }
    }

    fn load_vectors(&mut self, strip: &Strip, ty: Type, flags: MemFlagsData, at: Address) -> Quads {
        strip.each_vector(ty, |first| {
            let address = at.plus(first * lane_bytes(ty));
            self.ops.load(vector_type(ty), flags, address)
        })
    }

    /// Loads each lane of the strip by itself.
    fn load_lanes(
        &mut self,
        strip: &Strip,
        cell: Cell,
        mut address_of: impl FnMut(&mut Ops, u32) -> Address,
    ) -> Quads {
        // Floats are loaded as integers, which a vector unit can insert straight from memory.
        let int = cell.value_type().unsigned();
        let cell = match cell.size() {
            8 => Cell::U64,
            4 => Cell::U32,
            _ => cell,
        };
        strip.each_vector(int, |first| {
            self.ops.assemble(vector_type(int), |ops, lane| {
                let address = address_of(ops, first + lane as u32);
                ops.load_cell(cell, address)
            })
        })
    }

    /// Loads each quad of adjacent 8- or 16-bit cells as one scalar, and widens them.
    fn load_narrow(&mut self, strip: &Strip, cell: Cell, start: Address) -> Quads {
        let (chunks, cells) = match cell.size() {
            1 => (I32X4, I8X16),
            _ => (I64X2, I16X8),
        };
        strip.each_vector(Type::U32, |first| {
            let address = start.plus(first * cell.size());
            let chunk = self.ops.load(chunks.lane_type(), CHECKED, address);
            let chunk = self.ops.b.ins().scalar_to_vector(chunks, chunk);

            let mut vector = self.ops.cast(chunk, cells);
            while self.ops.type_of(vector) != I32X4 {
                vector = self.ops.widen_low(cell.value_type().is_signed(), vector);
            }
            vector
        })
    }

    pub fn store(&mut self, strip: &mut Strip, to: &LaneAccess, src: &Lanes) {
        let Pattern::Strided(stride) = to.pattern else {
            unreachable!("the legaliser expands scatters")
        };
        let cell = to.cell;
        let ty = cell.value_type().unsigned();
        let quads = match to.mask {
            Some(mask) => self.blend_with_memory(strip, to, src, mask),
            None => self.bits_of(strip, src, ty),
        };

        let lanes_per_vector = QUAD / halves(ty) as u32;
        let mut address = self.strided_address(strip, &to.pointer, stride);
        for &vector in quads.iter().flatten() {
            if stride != cell.size() {
                self.store_lanes(vector, cell, address, stride);
            } else if cell.size() < WORD {
                self.store_narrow(vector, cell, address);
            } else {
                self.ops.store(CHECKED, vector, address);
            }
            address = address.plus(lanes_per_vector * stride);
        }
    }

    /// `src` in the lanes of `mask`, and what memory holds in the others. The legaliser leaves a
    /// mask only on a store to memory that no other thread sees.
    fn blend_with_memory(
        &mut self,
        strip: &mut Strip,
        to: &LaneAccess,
        src: &Lanes,
        mask: Reg,
    ) -> Quads {
        let ty = to.cell.value_type().unsigned();
        let news = self.quads(strip, src, ty);
        let masks = self.quads(strip, &Lanes::Bits(mask), Type::Bool);
        let olds = self.load(strip, to, ty);

        let mut blended = Quads::new();
        for ((mask, new), old) in masks.into_iter().zip(news).zip(olds) {
            blended.push(self.ops.vector(Op::Select, ty, &[mask, new, old]));
        }
        blended
    }

    /// Stores each lane of a vector by itself.
    fn store_lanes(&mut self, vector: Value, cell: Cell, start: Address, stride: u32) {
        let cells_type = cell_type(cell).by(VECTOR_BYTES / cell.size());
        let cells = self
            .ops
            .cast(vector, cells_type.expect("cells divide a vector"));

        // A narrow cell is the low part of its lane.
        let lane_size = lane_bytes(cell.value_type());
        for lane in 0..VECTOR_BYTES / lane_size {
            let position = lane * lane_size / cell.size();
            let scalar = self.ops.b.ins().extractlane(cells, position as u8);
            self.ops.store(CHECKED, scalar, start.plus(lane * stride));
        }
    }

    /// Packs the low 8 or 16 bits of a quad's lanes side by side, and stores them as one scalar.
    fn store_narrow(&mut self, vector: Value, cell: Cell, address: Address) {
        let size = cell.size();
        let sources = std::array::from_fn(|byte| {
            let lane = byte as u32 / size % QUAD;
            (lane * WORD + byte as u32 % size) as u8
        });
        let packed = self.ops.shuffle_bytes(vector, vector, sources);

        let chunks = self.ops.cast(packed, if size == 1 { I32X4 } else { I64X2 });
        let chunk = self.ops.b.ins().extractlane(chunks, 0);
        self.ops.store(CHECKED, chunk, address);
    }

    pub fn permute(&mut self, dst: Slot, src: Slot, sources: &[u8]) {
        let from = self.locate_slot(src);
        let mut to = self.locate_slot(dst);
        for &lanes in sources.as_chunks().0 {
            let vector = self.pick_lanes(from, lanes);
            self.ops.store(ALIGNED, vector, to);
            to = to.plus(VECTOR_BYTES);
        }
    }

    /// Four lanes of a slot: by one shuffle if they lie in two of its vectors, else one by one.
    fn pick_lanes(&mut self, slot: Address, lanes: [u8; 4]) -> Value {
        const LANES: u8 = QUAD as u8;
        let mut numbers: SmallVec<[u8; 4]> = lanes.iter().map(|lane| lane / LANES).collect();
        numbers.sort_unstable();
        numbers.dedup();
        if numbers.len() > 2 {
            return self.ops.assemble(I32X4, |ops, position| {
                ops.load_cell(Cell::U32, slot.plus(u32::from(lanes[position]) * WORD))
            });
        }

        let mut load = |number: u8| {
            let address = slot.plus(u32::from(number) * VECTOR_BYTES);
            self.ops.load(I32X4, ALIGNED, address)
        };
        let first = load(numbers[0]);
        let second = numbers.get(1).map_or(first, |&number| load(number));

        // A shuffle counts on from the first vector's lanes into the second's.
        let words = lanes.map(|lane| {
            let is_second = lane / LANES != numbers[0];
            lane % LANES + if is_second { LANES } else { 0 }
        });
        if words == [0, 1, 2, 3] {
            return first;
        }
        self.ops.shuffle(first, second, words, I32X4)
    }
}
