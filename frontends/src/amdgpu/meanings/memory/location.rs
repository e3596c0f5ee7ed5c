//! Moves data between registers and an address that has been worked out.

use super::layouts::GROUP_ADDRESS_IN_M0;
use super::resource::{Limit, Swizzle};
use super::transfer::Transfer;
use super::{Surroundings, atomic};
use crate::amdgpu::instruction::{Code, Instruction, NULL, Unit};
use crate::amdgpu::meanings::control::scope;
use crate::amdgpu::wave::cross_lane::lane_id;
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::{Access, Cell, Order, Space, Sync, Type};

/// The bytes at `base + index + offset`. Without a base, or with a limit, the offset joins the
/// 32-bit index.
pub struct Location<'s, 'a> {
    pub s: &'s Step<'a>,
    pub around: Surroundings,
    pub space: Space,
    pub base: Option<Expr<'a>>,
    pub index: Option<Expr<'a>>,
    pub offset: i32,
    /// Outside this, a buffer instruction loads 0 and stores nothing.
    pub limit: Option<Limit<'a>>,
    pub swizzle: Option<Swizzle<'a>>,
    /// See [`Access::padded`].
    pub padded: bool,
}

/// `value + offset`, without an operation for an offset of 0.
pub fn plus(value: Expr, offset: i32) -> Expr {
    if offset == 0 {
        value
    } else {
        value + i64::from(offset)
    }
}

impl<'a> Location<'_, 'a> {
    pub fn transfer(&self, transfer: Transfer) {
        let Instruction { dst, src, .. } = *self.s.instruction;
        let [_, data, second_data] = src;
        let wave = self.s.wave;

        match transfer {
            Transfer::Load(cell, _) if self.s.instruction.to_group => {
                self.load(cell, 0, |value| self.put_in_group(value));
            }
            Transfer::Load(cell, count) => self.load_registers(cell, count, 0, dst),
            Transfer::Store(cell, count) => self.store_registers(cell, count, 0, data),
            Transfer::LoadHalf { cell, high } => self.load(cell, 0, |half| {
                let rest = if self.around.clears_other_half {
                    NULL
                } else {
                    dst
                };
                wave.set(dst, wave.dword(rest).with_half(half, high), None);
            }),
            Transfer::StoreHigh(cell) => self.store(cell, 0, wave.dword(data) >> 16),
            Transfer::LoadPair { dwords, stride } => {
                let [first, second] = self.pair_offsets(dwords, stride);
                self.load_registers(Cell::U32, dwords, first, dst);
                self.load_registers(Cell::U32, dwords, second, dst + dwords);
            }
            Transfer::StorePair { dwords, stride } => {
                let [first, second] = self.pair_offsets(dwords, stride);
                self.store_registers(Cell::U32, dwords, first, data);
                self.store_registers(Cell::U32, dwords, second, second_data);
            }
            Transfer::Atomic {
                cell,
                update,
                returns,
            } => {
                let keep = |old| {
                    if returns || self.s.instruction.returns {
                        wave.set(dst, old, None);
                    }
                };
                let apply = |access| keep(atomic::apply(self.s, access, update));
                self.within_limit(cell, 0, keep, apply);
            }
            Transfer::Meet => {
                self.within_limit(Cell::U64, 0, |_| {}, |access| atomic::meet(self.s, access));
            }
        }
    }

    /// Each lane has a dword, from the address in M0 on. The instruction's offset counts here too.
    fn put_in_group(&self, value: Expr<'a>) {
        const DWORD_ADDRESS_IN_M0: i64 = 0x3fffc;

        let Instruction { unit, offset, .. } = *self.s.instruction;
        let start = match unit {
            Unit::Buffer => self.s.m0() & GROUP_ADDRESS_IN_M0,
            _ => self.s.m0() & DWORD_ADDRESS_IN_M0,
        };
        let index = plus(start + lane_id(self.s) * 4, offset).value();

        let group = Space::Array(self.s.wave.group);
        let access = Access {
            scale: 1,
            ..Access::element(group, Cell::U32, None, index, Type::U32)
        };
        let value = value.value();
        self.s.wave.ir.builder().store(access, value);
    }

    /// Where the two elements of a pair lie, in bytes from this location.
    fn pair_offsets(&self, dwords: u16, stride: i32) -> [i32; 2] {
        // The offset field holds two counts here, rather than bytes, so it is taken out again.
        let counts = [self.offset & 0xff, self.offset >> 8];
        let step = 4 * i32::from(dwords) * stride;
        counts.map(|count| count * step - self.offset)
    }

    /// Gives `inside` the access to the `cell` that lies `at` bytes on. In the lanes where that is
    /// past a buffer resource's limit, `outside` gets a 0 instead.
    fn within_limit(
        &self,
        cell: Cell,
        at: i32,
        outside: impl FnOnce(Expr<'a>),
        inside: impl FnOnce(Access),
    ) {
        let offset = self.offset + at;
        let (base, index) = match self.base {
            Some(base) if self.limit.is_none() => (Some(plus(base, offset)), self.index),
            base => (base, self.index.map(|index| plus(index, offset))),
        };

        let place = |index| self.swizzle.map_or(index, |swizzle| swizzle.place(index));
        let access = Access {
            space: self.space,
            cell,
            base: base.map(Expr::value),
            index: index.map(|index| (place(index).value(), Type::U32)),
            scale: 1,
            sync: None,
            padded: self.padded,
            aligned: false,
            by_wave: false,
        };

        if let (Some(limit), Some(index)) = (self.limit, index) {
            let zero = index.ir.constant(cell.value_type(), 0);
            let is_inside = limit.admits(index, cell.size().into());
            is_inside.either(|| inside(access), || outside(zero));
        } else {
            inside(access);
        }
    }

    /// A scope wider than the default is all that marks a load or a store as atomic. Where the
    /// workgroup's scope is the default, the code around a load may still give it away.
    fn sync(&self, order: Order) -> Option<Sync> {
        let is_private = matches!(self.space, Space::Array(array) if array != self.s.wave.group);
        let could_be_hidden = self.space != Space::Global || self.around.hides_workgroup_scope;
        let is_atomic = self.s.instruction.scope != 0 || self.around.loads_flag && could_be_hidden;
        if !is_atomic || is_private {
            return None;
        }
        Some(Sync {
            scope: scope(self.s),
            order,
        })
    }

    /// Loads one cell, and gives it to `keep`.
    pub fn load(&self, cell: Cell, at: i32, keep: impl Fn(Expr<'a>)) {
        let ir = &self.s.wave.ir;
        let sync = self.sync(Order::Acquire);

        self.within_limit(cell, at, &keep, |access| {
            let access = Access { sync, ..access };
            keep(ir.emit(cell.value_type(), |builder| builder.load(access)));
        });
    }

    fn store(&self, cell: Cell, at: i32, value: Expr) {
        let ir = &self.s.wave.ir;
        let value = value.value();
        let sync = self.sync(Order::Release);

        let store = |access| ir.builder().store(Access { sync, ..access }, value);
        self.within_limit(cell, at, |_| {}, store);
    }

    /// An atomic access to two registers must not tear, unless a resource's limit may fall between
    /// them.
    fn cells(&self, cell: Cell, count: u16, may_be_atomic: bool) -> (Cell, u16) {
        if count == 2 && may_be_atomic && self.limit.is_none() {
            (Cell::U64, 1)
        } else {
            (cell, count)
        }
    }

    pub fn load_registers(&self, cell: Cell, count: u16, at: i32, first: Code) {
        let (cell, count) = self.cells(cell, count, self.s.instruction.scope != 0);
        for n in 0..count {
            let dst = if first == NULL { NULL } else { first + n };
            self.load(cell, at + 4 * i32::from(n), |value| {
                self.s.wave.set(dst, value, None)
            });
        }
    }

    pub fn store_registers(&self, cell: Cell, count: u16, at: i32, first: Code) {
        let may_be_atomic = self.s.instruction.scope != 0
            || self.around.pairs_may_be_atomic && self.space == Space::Global;
        let (cell, count) = self.cells(cell, count, may_be_atomic);
        for n in 0..count {
            self.store(
                cell,
                at + 4 * i32::from(n),
                self.s.wave.get(first + n, cell.value_type()),
            );
        }
    }
}
