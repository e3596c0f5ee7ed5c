//! What a launch tells a kernel through memory: hidden arguments, the dispatch packet and the
//! queue.
//!
//! The JIT folds some of these bytes into constants. So loads have any width and start at any byte,
//! and take in parts of fields, several fields, and fields that fold beside ones that do not.

use super::Generator;
use super::values::{Known, Spread};
use wavejit_ir::*;

const PACKET_BYTES: u32 = 64;
const QUEUE_BYTES: u32 = 256;
/// Where the packet has the workgroup's size, as three `u16`s.
const PACKET_WORKGROUP: u32 = 4;

impl Generator {
    /// A value loaded from the hidden arguments or, in machine code, from the packet or the queue.
    pub fn launch_fact(&mut self) -> Known {
        let cell = if self.rng.bool() {
            self.pick(&[Cell::U16, Cell::U32, Cell::U64])
        } else {
            self.pick(&Cell::ALL)
        };
        // Only machine code is given a packet, so elsewhere reading it is a fault.
        let reads_packet = self.exec.is_some() || self.reckless && self.one_in(8);
        let value = match self.rng.u32(..8) {
            0..3 if reads_packet => {
                let offset = self.rng.u32(..PACKET_WORKGROUP + 8);
                self.load_at(Space::Global, cell, address::PACKET + u64::from(offset))
            }
            3 if reads_packet => {
                let (start, bytes) = self.pick(&[
                    (address::PACKET, PACKET_BYTES),
                    (address::QUEUE, QUEUE_BYTES),
                ]);
                let offset = self.offset_near(bytes, cell, bytes);
                self.load_at(Space::Global, cell, start + u64::from(offset))
            }
            _ => {
                if self.b.signature.hidden.is_empty() || self.one_in(4) {
                    for _ in 0..self.rng.u32(1..5) {
                        let kind = self.hidden_kind();
                        let size = self.pick(&[1, 2, 2, 2, 3, 4, 4, 8]);
                        self.hidden_argument(kind, size);
                    }
                }
                let field = super::pick(&mut self.rng, &self.b.signature.hidden);
                let offset = self.offset_near(field.offset, cell, self.b.signature.kernarg_bytes);
                self.load_argument(cell, offset)
            }
        };
        Known {
            exact: !matches!(cell, Cell::F16 | Cell::Bf16),
            ..Known::exact(value, cell.value_type(), Spread::Workgroup)
        }
    }

    /// A test of the launch's shape, whose answer the JIT knows when it compiles.
    pub fn foldable_condition(&mut self) -> Known {
        let d = self.rng.u8(..self.geometry.dimensions);
        let size = self.geometry.workgroup[usize::from(d)];
        let (value, near) = match self.rng.u32(..6) {
            0 => (self.b.query(Query::WaveSize), self.geometry.wave_size),
            1 => {
                let offset = self.hidden_argument(HiddenKind::WorkgroupSize(d), 2);
                (self.load_argument(Cell::U16, offset), size)
            }
            2 => {
                let offset = self.hidden_argument(HiddenKind::Remainder(d), 2);
                (self.load_argument(Cell::U16, offset), 0)
            }
            3 if self.exec.is_some() => {
                let at = address::PACKET + u64::from(PACKET_WORKGROUP) + 2 * u64::from(d);
                (self.load_at(Space::Global, Cell::U16, at), size)
            }
            _ => (self.b.query(Query::WorkgroupSize(d)), size),
        };
        let op = self.pick(&[Op::Eq, Op::Ne, Op::Gt, Op::Le]);
        let bound = self.pick(&[near, near, near.saturating_sub(1), 32]);
        let holds = self.with_constant(op, Type::U32, value, bound.into());
        Known::exact(holds, Type::Bool, Spread::Workgroup)
    }

    fn hidden_kind(&mut self) -> HiddenKind {
        let d = self.rng.u8(..3);
        match self.rng.u32(..12) {
            0..3 => HiddenKind::WorkgroupSize(d),
            3..6 => HiddenKind::Remainder(d),
            6..8 => HiddenKind::GlobalOffset(d),
            8 => HiddenKind::FullGroups(d),
            9 => HiddenKind::Dimensions,
            10 => HiddenKind::GroupBytes,
            _ => HiddenKind::Constant(self.rng.u64(..)),
        }
    }

    /// Adds a hidden argument to the end of the block, and gives its offset.
    fn hidden_argument(&mut self, kind: HiddenKind, size: u32) -> u32 {
        let signature = &mut self.b.signature;
        let offset = signature.kernarg_bytes;
        signature.hidden.push(Hidden { offset, size, kind });
        signature.kernarg_bytes += size;
        offset
    }

    /// An offset at or near `wanted`, where `cell` ends within `bytes` unless the program is
    /// reckless.
    fn offset_near(&mut self, wanted: u32, cell: Cell, bytes: u32) -> u32 {
        let offset = wanted.saturating_add_signed(self.pick(&[0, 0, 0, 0, 1, -1, -2, -20]));
        let overrun = u32::from(self.reckless && self.one_in(8));
        offset.min(bytes - cell.size() + overrun)
    }

    /// Reads the argument block, as itself or at its address.
    fn load_argument(&mut self, cell: Cell, offset: u32) -> Value {
        if self.rng.bool() {
            self.load_at(Space::Kernarg, cell, offset.into())
        } else {
            self.load_at(Space::Global, cell, address::KERNARG + u64::from(offset))
        }
    }

    fn load_at(&mut self, space: Space, cell: Cell, at: u64) -> Value {
        let access = if self.one_in(4) {
            // The same place, as a base and an index that may be negative.
            let index = self.rng.i64(-2..3);
            let base = at.wrapping_add_signed(-index * i64::from(cell.size()));
            let base = self.b.constant(Type::U64, base);
            let index = self.b.constant(Type::I32, u64::from(index as u32));
            Access::element(space, cell, Some(base), index, Type::I32)
        } else {
            Access::at(space, cell, self.b.constant(Type::U64, at))
        };
        self.new_place("load");
        self.b.load(access)
    }
}
