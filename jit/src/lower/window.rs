//! How generated code finds the buffer that an address aims at. Nothing else in the JIT knows.

use super::Lowering;
use super::address::Bounds;
use crate::context;
use crate::plan::{Level, Reg};
use std::mem::offset_of;
use wavejit_ir::address::WINDOW_BITS;
use wavejit_ir::{Cell, Op, Type::U64};
use wavejit_memory::{HALF_WINDOW, SlotBounds, Window};

impl Lowering<'_> {
    /// The bounds of the buffer in the slot that holds `address`, as `Snapshot::aim` finds it.
    ///
    /// Any address is safe to ask about. The answer is always an entry of the launch's table, which
    /// describes live memory or has a length of 0, and a wrong slot only makes a check fail.
    pub fn window(&mut self, address: Reg, writes: bool) -> Bounds {
        let b = &mut self.b;

        // Windows are centred on multiples of their size, since a base may lie before its buffer.
        let shifted = b.op_with(Op::Add, U64, address, HALF_WINDOW);
        let number = b.op_with(Op::Shr, U64, shifted, WINDOW_BITS.into());
        let within_window = b.op_with(Op::And, U64, shifted, (1 << WINDOW_BITS) - 1);

        // The last window is unused, and stands for all later ones.
        let table = b.field(context::WINDOWS, U64, Level::Launch);
        let last = b.field(context::LAST_WINDOW, U64, Level::Launch);
        let position = b.op(Op::Min, U64, &[number, last]);
        let offset = b.op_with(Op::Mul, U64, position, size_of::<Window>() as u64);
        let window = b.op(Op::Add, U64, &[table, offset]);

        // A window has 2^(WINDOW_BITS - slot_bits) entries, and within_window < 2^WINDOW_BITS, so
        // the index is in range.
        let slots = b.load_fixed(Cell::U64, window, offset_of!(Window, slots) as i32);
        let slot_bits = b.load_fixed(Cell::U32, window, offset_of!(Window, slot_bits) as i32);
        let index = b.op(Op::Shr, U64, &[within_window, slot_bits]);
        let offset = b.op_with(Op::Mul, U64, index, size_of::<SlotBounds>() as u64);
        let slot = b.op(Op::Add, U64, &[slots, offset]);

        // A code object's image starts with bytes that may only be read.
        let [start, len, host] = if writes {
            [
                offset_of!(SlotBounds, writable_start),
                offset_of!(SlotBounds, writable),
                offset_of!(SlotBounds, writable_host),
            ]
        } else {
            [
                offset_of!(SlotBounds, start),
                offset_of!(SlotBounds, readable),
                offset_of!(SlotBounds, host),
            ]
        };
        Bounds {
            start: b.load_fixed(Cell::U64, slot, start as i32),
            len: b.load_fixed(Cell::U64, slot, len as i32),
            host: b.load_fixed(Cell::U64, slot, host as i32),
            host_offset: 0,
        }
    }
}
