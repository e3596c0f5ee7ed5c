//! Moves vectors between registers, slots and checked memory.

use super::function::{CHECKED, Emitter, cell_type};
use super::ops::scalar_type;
use super::strip::{Quads, Strip};
use super::vector::QUAD;
use super::vector::{halves, vector_type};
use crate::plan::{Home, Lanes, Pattern, Pointer, Reg, Slot};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types::*};
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Cell, Op, Type};

/// A base and an offset.
type Address = (Value, i32);

impl Emitter<'_, '_> {
    /// Where the strip's first lane is, if lanes are `stride` bytes apart and it is `past` lanes from `start`.
    fn advance(
        &mut self,
        strip: &mut Strip,
        (base, offset): Address,
        stride: u32,
        past: u32,
    ) -> Address {
        let moved = strip.position.map(|position| {
            *strip
                .addresses
                .entry((base, stride))
                .or_insert_with(|| self.ops.index(base, position, stride))
        });
        (moved.unwrap_or(base), offset + (past * stride) as i32)
    }

    fn slot_address(&mut self, strip: &mut Strip, slot: Slot) -> Address {
        let start = match self.plan.slot(slot).home {
            Home::Frame(offset) => (strip.hoisted.scalars[&Reg::FRAME], offset as i32),
            _ => self.locate_slot(slot),
        };
        self.advance(strip, start, self.plan.slot(slot).size, strip.first)
    }

    fn element_address(&mut self, strip: &mut Strip, pointer: &Pointer, stride: u32) -> Address {
        let (reg, past) = self.run_at(&pointer.runs, strip.first);
        self.advance(
            strip,
            (strip.hoisted.scalars[&reg], pointer.offset),
            stride,
            past,
        )
    }

    fn load_vectors(
        &mut self,
        strip: &Strip,
        ty: Type,
        flags: MemFlagsData,
        (base, offset): Address,
    ) -> Quads {
        let mut offsets = (offset..).step_by(16);
        let mut load = |offset| self.ops.b.ins().load(vector_type(ty), flags, base, offset);
        (0..strip.quads)
            .map(|_| offsets.by_ref().take(halves(ty)).map(&mut load).collect())
            .collect()
    }

    /// Loads each lane of the strip by itself.
    fn load_lanes(
        &mut self,
        strip: &Strip,
        cell: Cell,
        mut address: impl FnMut(&mut super::ops::Ops, u32) -> Address,
    ) -> Quads {
        let int = cell.value_type().unsigned();
        let (cell, vectors) = (
            Cell::holding(int)
                .filter(|_| cell.size() >= 4)
                .unwrap_or(cell),
            halves(int) as u32,
        );
        let mut vector = |number: u32| {
            self.ops.assemble(vector_type(int), |ops, lane| {
                let (base, offset) = address(ops, number * QUAD / vectors + lane as u32);
                ops.load(cell, base, offset)
            })
        };
        (0..strip.quads)
            .map(|quad| {
                (0..vectors)
                    .map(|half| vector(quad * vectors + half))
                    .collect()
            })
            .collect()
    }

    pub fn restore(&mut self, strip: &mut Strip, slot: Slot, ty: Type) -> Quads {
        let address = self.slot_address(strip, slot);
        self.load_vectors(strip, ty, MemFlagsData::trusted(), address)
    }

    pub fn save(&mut self, strip: &mut Strip, slot: Slot) {
        let (base, offset) = self.slot_address(strip, slot);
        for (&vector, offset) in strip.values[&slot]
            .iter()
            .flatten()
            .zip((offset..).step_by(16))
        {
            self.ops
                .b
                .ins()
                .store(MemFlagsData::trusted(), vector, base, offset);
        }
    }

    /// `ty` is the type that the first user would like.
    pub fn load(
        &mut self,
        strip: &mut Strip,
        cell: Cell,
        from: &Pointer,
        pattern: Pattern,
        ty: Type,
    ) -> Quads {
        let (size, start) = (
            cell.size(),
            strip.hoisted.scalars[&self.run_at(&from.runs, strip.first).0],
        );
        match pattern {
            Pattern::Broadcast => {
                let scalar = self
                    .ops
                    .b
                    .ins()
                    .load(scalar_type(ty), CHECKED, start, from.offset);
                smallvec![smallvec![self.ops.b.ins().splat(vector_type(ty), scalar); halves(ty)]; strip.quads as usize]
            }
            Pattern::Indexed { table, scale, .. } => {
                let (table, offset) =
                    self.advance(strip, (strip.hoisted.scalars[&table], 0), 4, strip.first);
                self.load_lanes(strip, cell, |ops, lane| {
                    let index = ops
                        .b
                        .ins()
                        .uload32(CHECKED, table, offset + 4 * lane as i32);
                    (ops.index(start, index, scale), from.offset)
                })
            }
            Pattern::Strided(stride) => {
                let (base, offset) = self.element_address(strip, from, stride);
                if stride != size {
                    return self.load_lanes(strip, cell, |_, lane| {
                        (base, offset + (lane * stride) as i32)
                    });
                }
                if size >= 4 {
                    // Cranelift 0.135 would fold an unaligned load of floats into `cmpps`; a cast keeps it out.
                    let ty = if self.ops.is_sse { ty.unsigned() } else { ty };
                    return self.load_vectors(strip, ty, CHECKED, (base, offset));
                }
                let (chunks, lanes) = if size == 1 {
                    (I32X4, I8X16)
                } else {
                    (I64X2, I16X8)
                };
                let quad = |quad: u32| {
                    let chunk = self.ops.b.ins().load(
                        chunks.lane_type(),
                        CHECKED,
                        base,
                        offset + (quad * QUAD * size) as i32,
                    );
                    let chunk = self.ops.b.ins().scalar_to_vector(chunks, chunk);
                    let narrow = self.ops.cast(chunk, lanes);
                    smallvec![(size..3).fold(narrow, |narrow, _| {
                        self.ops.widen_low(cell.value_type().is_signed(), narrow)
                    })]
                };
                (0..strip.quads).map(quad).collect()
            }
        }
    }

    pub fn store(
        &mut self,
        strip: &mut Strip,
        cell: Cell,
        to: &Pointer,
        stride: u32,
        src: &Lanes,
        mask: Option<Reg>,
    ) {
        let (size, ty) = (cell.size(), cell.value_type().unsigned());
        let mut quads = self.bits_of(strip, src, ty);
        if let Some(mask) = mask {
            let masks = self.quads(strip, &Lanes::Bits(mask), Type::Bool);
            let news = self.quads(strip, src, ty);
            let choices = masks.into_iter().zip(news).zip(self.load(
                strip,
                cell,
                to,
                Pattern::Strided(stride),
                ty,
            ));
            quads = choices
                .map(|((mask, new), old)| self.ops.vector(Op::Select, ty, &[mask, new, old]))
                .collect();
        }
        let (base, offset) = self.element_address(strip, to, stride);
        let lanes = QUAD / halves(ty) as u32;
        for (&vector, offset) in quads
            .iter()
            .flatten()
            .zip((offset..).step_by((lanes * stride) as usize))
        {
            if stride != size {
                let cells = self.ops.cast(
                    vector,
                    cell_type(cell)
                        .by(16 / size)
                        .expect("cells divide a vector"),
                );
                for lane in 0..lanes {
                    let scalar = self
                        .ops
                        .b
                        .ins()
                        .extractlane(cells, (lane * 16 / size / lanes) as u8);
                    self.ops
                        .b
                        .ins()
                        .store(CHECKED, scalar, base, offset + (lane * stride) as i32);
                }
                continue;
            }
            let mut value = vector;
            if size < 4 {
                let bytes = std::array::from_fn(|byte| {
                    (byte as u32 / size % 4 * 4 + byte as u32 % size) as u8
                });
                let packed = self.ops.shuffle_bytes(vector, vector, bytes);
                let chunks = self.ops.cast(packed, if size == 1 { I32X4 } else { I64X2 });
                value = self.ops.b.ins().extractlane(chunks, 0);
            }
            self.ops.b.ins().store(CHECKED, value, base, offset);
        }
    }

    /// Fills each quad of `dst` by one shuffle, if its lanes come from no more than two quads of `src`.
    pub fn permute(&mut self, dst: Slot, src: Slot, sources: &[u8]) {
        let ((from, start), (to, offset)) = (self.locate_slot(src), self.locate_slot(dst));
        for (lanes, offset) in sources
            .as_chunks::<4>()
            .0
            .iter()
            .zip((offset..).step_by(16))
        {
            let mut quads: SmallVec<[u8; 4]> = lanes.iter().map(|lane| lane / 4).collect();
            quads.sort_unstable();
            quads.dedup();
            let vector = if quads.len() > 2 {
                self.ops.assemble(I32X4, |ops, lane| {
                    ops.load(Cell::U32, from, start + 4 * i32::from(lanes[lane]))
                })
            } else {
                let load = |&quad: &u8| {
                    self.ops.b.ins().load(
                        I32X4,
                        MemFlagsData::trusted(),
                        from,
                        start + 16 * i32::from(quad),
                    )
                };
                let vectors: SmallVec<[_; 2]> = quads.iter().map(load).collect();
                match lanes.map(|lane| lane % 4 + if lane / 4 == quads[0] { 0 } else { 4 }) {
                    [0, 1, 2, 3] => vectors[0],
                    words => self
                        .ops
                        .shuffle(vectors[0], vectors[vectors.len() - 1], words, I32X4),
                }
            };
            self.ops
                .b
                .ins()
                .store(MemFlagsData::trusted(), vector, to, offset);
        }
    }
}
