//! Accesses of several adjacent cells, as machine code makes for a vector or a structure.

use super::Generator;
use super::values::{Known, Spread};
use wavejit_ir::*;

/// The most bytes that the records range over.
const ROOM: u32 = 4096;

impl Generator {
    /// Loads or stores the fields of each lane's record, one after another.
    pub fn record_access(&mut self) {
        let cell = self.pick(&[Cell::U32, Cell::U32, Cell::I32, Cell::U64]);
        let ty = cell.value_type();
        let fields = self.rng.u32(2..=5);
        let size = fields * cell.size();

        // Records that overlap in part show the order of the stores.
        let pitch = self.pick(&[size, size, size.next_power_of_two(), size + 12, 4, 6]);
        let index = self.index((ROOM - size) / pitch);
        let end = index.max * pitch + size;

        let mut accesses = Vec::new();
        let offset = self.with_constant(Op::Mul, Type::U32, index.value, pitch.into());
        let field_offsets = (0..size).step_by(cell.size() as usize).map(u64::from);
        if self.rng.bool() {
            let array = self.array(Sharing::Group, None);
            self.need(array.object, end);
            for at in field_offsets {
                let address = self.with_constant(Op::Add, Type::U32, offset, at);
                accesses.push(Access {
                    scale: 1,
                    ..Access::element(Space::Array(array.id), cell, None, address, Type::U32)
                });
            }
        } else {
            let pointer = self.pointer();
            self.need_after(pointer, end);
            let record = self.advance(Some(pointer.value), index.value, Type::U32, pitch);
            for at in field_offsets {
                let address = self.with_constant(Op::Add, Type::U64, record, at);
                accesses.push(Access::at(Space::Global, cell, address));
            }
        }

        let is_store = self.rng.bool();
        let mut stored = Vec::new();
        if is_store {
            stored.extend((0..fields).map(|_| self.stored_value(ty, false)));
        }

        // Each field has a place of its own, so that a fault must name the right one.
        for (field, access) in accesses.into_iter().enumerate() {
            self.new_place("field");
            if is_store {
                self.b.store(access, stored[field]);
            } else {
                let loaded = self.b.load(access);
                self.values.push(Known::exact(loaded, ty, Spread::Lane));
            }
        }
    }
}
