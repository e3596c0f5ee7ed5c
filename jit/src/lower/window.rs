//! How generated code finds the buffer that an address aims at. Nothing else in the JIT knows.

use super::Lowering;
use super::address::Bounds;
use crate::context;
use crate::plan::{Level, Reg};
use std::mem::offset_of;
use wavejit_ir::address::{MAX_ALLOCATION, WINDOW_BITS};
use wavejit_ir::{Cell, Op, Type::U64};
use wavejit_memory::Window;

impl Lowering<'_> {
    /// The bounds of the buffer in the window nearest to `address`.
    ///
    /// Any address is safe to ask about. The answer is always an entry of the launch's table, which
    /// describes live memory or has a length of 0, and a wrong window only makes a check fail.
    pub fn window(&mut self, address: Reg, writes: bool) -> Bounds {
        let b = &mut self.b;

        // A base may lie a little before its buffer, so round to the nearest window.
        let rounded = b.op_with(Op::Add, U64, address, MAX_ALLOCATION);
        let number = b.op_with(Op::Shr, U64, rounded, WINDOW_BITS.into());

        // The last entry is empty, and stands for all later windows.
        let table = b.field(context::WINDOWS, U64, Level::Launch);
        let last = b.field(context::LAST_WINDOW, U64, Level::Launch);
        let position = b.op(Op::Min, U64, &[number, last]);
        let offset = b.op_with(Op::Mul, U64, position, size_of::<Window>() as u64);
        let entry = b.op(Op::Add, U64, &[table, offset]);

        let len_field = if writes {
            offset_of!(Window, writable)
        } else {
            offset_of!(Window, readable)
        };
        Bounds {
            start: b.op_with(Op::Shl, U64, number, WINDOW_BITS.into()),
            len: b.load_fixed(Cell::U64, entry, len_field as i32),
            host: b.load_fixed(Cell::U64, entry, offset_of!(Window, host) as i32),
            host_offset: 0,
        }
    }
}
