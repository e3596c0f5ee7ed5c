//! Memory instructions: each encoding makes a [`Target`], and every [`Transfer`] works on any target.

mod resource;
mod transfer;

pub use transfer::{Transfer, Update};

use self::resource::{Limit, Record};
use super::control::scope;
use crate::amdgpu::instruction::{Code, Instruction, NULL, Unit};
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::address::{GROUP_APERTURE, PRIVATE_APERTURE};
use wavejit_ir::{Access, ArrayId, AtomicOp, Cell, Op, Order, Scope, Space, Sync, Type};

/// The bytes at `base + index + offset`. Without a base, or with a limit, the offset joins the 32-bit index.
struct Target<'a> {
    s: &'a Step<'a>,
    space: Space,
    base: Option<Expr<'a>>,
    index: Option<Expr<'a>>,
    offset: i32,
    /// Outside this, a buffer instruction loads 0 and stores nothing.
    limit: Option<Limit<'a>>,
    /// See [`Access::padded`].
    padded: bool,
}

fn plus(value: Expr, offset: i32) -> Expr {
    if offset == 0 {
        value
    } else {
        value + i64::from(offset)
    }
}

/// Whether `transfer` is the 32-bit compare-and-swap that compilers build narrower atomics from.
pub fn swaps_a_word(transfer: Transfer) -> bool {
    matches!(
        transfer,
        Transfer::Atomic {
            cell: Cell::U32,
            update: Update::Native(AtomicOp::CompareSwap),
            ..
        }
    )
}

/// Whether `transfer` may touch a whole word where the source asked for a part of it.
///
/// There are no atomics of 8 or 16 bits. A compiler uses `and`, `or` or `xor` on the word around one, or loads that
/// word and loops on a compare-and-swap. Nothing marks that load, so any in the same function may be it.
fn may_be_widened(transfer: Transfer, function_swaps_words: bool) -> bool {
    match transfer {
        Transfer::Load(Cell::U32, 1) => function_swaps_words,
        Transfer::Atomic { cell, .. } => cell == Cell::U32,
        _ => false,
    }
}

/// `function_swaps_words` says whether [`swaps_a_word`] holds of any instruction in the same function.
pub fn lift<'a>(s: &'a Step<'a>, transfer: Transfer, function_swaps_words: bool) {
    let Instruction {
        unit,
        src: [address, ..],
        base,
        scalar_offset,
        offset,
        ..
    } = *s.instruction;
    let wave = s.wave;
    let padded = unit == Unit::ScalarMemory || may_be_widened(transfer, function_swaps_words);
    let global = |base, index| Target {
        s,
        space: Space::Global,
        base: Some(base),
        index,
        offset,
        limit: None,
        padded,
    };
    let array = |array: ArrayId, index| Target {
        s,
        space: Space::Array(array),
        base: None,
        index: Some(index),
        offset,
        limit: None,
        padded,
    };
    let sum = |a, b| match (a, b) {
        (NULL, only) | (only, NULL) => wave.dword(only),
        _ => wave.dword(a) + wave.dword(b),
    };
    let target = match unit {
        Unit::ScalarMemory => {
            let align = if let Transfer::Load(cell, _) = transfer {
                -(cell.size() as i32)
            } else {
                -4
            };
            let aligned = |value: Expr<'a>| value & i64::from(align);
            let index = (scalar_offset != NULL).then(|| aligned(wave.dword(scalar_offset)));
            let target = Target {
                offset: offset & align,
                ..global(aligned(wave.get(base, Type::U64)), index)
            };
            return target.transfer(transfer);
        }
        Unit::Flat => {
            let (low, high) = (wave.dword(address), wave.dword(address + 1));
            let is_in = |aperture: u64| high.eq((aperture >> 32) as i64);
            let private = || array(wave.private(), low).transfer(transfer);
            let outside_group = || {
                is_in(PRIVATE_APERTURE)
                    .either(private, || global(low.pack(high), None).transfer(transfer))
            };
            let group = || array(wave.group, low).transfer(transfer);
            return s
                .active()
                .when(|| is_in(GROUP_APERTURE).either(group, outside_group));
        }
        Unit::Ds => array(wave.group, wave.dword(address)),
        Unit::Scratch => array(wave.private(), sum(address, base)),
        Unit::Buffer => {
            let Record { start: base, limit } = Record::of(s);
            let index = wave.dword(address);
            let target = Target {
                limit: Some(limit),
                ..global(base, Some(index))
            };
            let (Transfer::Load(_, count @ 2..) | Transfer::Store(_, count @ 2..)) = transfer
            else {
                return s.active().when(|| target.transfer(transfer));
            };
            // The range applies to each dword, but few accesses straddle its end, and a whole one is faster.
            let index = plus(index, offset);
            let whole = Target {
                offset: 0,
                ..global(base, Some(index))
            };
            let fits = limit.admits(index, 4 * i64::from(count));
            return s
                .active()
                .when(|| fits.either(|| whole.transfer(transfer), || target.transfer(transfer)));
        }
        _ if base == NULL => global(wave.get(address, Type::U64), None),
        _ => global(wave.get(base, Type::U64), Some(wave.dword(address))),
    };
    s.active().when(|| target.transfer(transfer));
}

impl<'a> Target<'a> {
    fn transfer(&self, transfer: Transfer) {
        let Instruction {
            dst,
            src: [_, data, second],
            ..
        } = *self.s.instruction;
        let wave = self.s.wave;
        // The offset field of a pair holds two counts, so it is taken out again.
        let pair = |dwords: u16, stride: i32| {
            [self.offset & 0xff, self.offset >> 8]
                .map(|count| 4 * i32::from(dwords) * stride * count - self.offset)
        };
        match transfer {
            Transfer::Load(cell, count) => self.load_registers(cell, count, 0, dst),
            Transfer::Store(cell, count) => self.store_registers(cell, count, 0, data),
            Transfer::LoadHalf { cell, high } => {
                self.load(cell, 0, |value| {
                    wave.set(dst, wave.dword(dst).with_half(value, high), None)
                });
            }
            Transfer::StoreHigh(cell) => self.store(cell, 0, wave.dword(data) >> 16),
            Transfer::LoadPair { dwords, stride } => {
                for (at, dst) in pair(dwords, stride).into_iter().zip([dst, dst + dwords]) {
                    self.load_registers(Cell::U32, dwords, at, dst);
                }
            }
            Transfer::StorePair { dwords, stride } => {
                for (at, data) in pair(dwords, stride).into_iter().zip([data, second]) {
                    self.store_registers(Cell::U32, dwords, at, data);
                }
            }
            Transfer::Atomic {
                cell,
                update,
                returns,
            } => {
                let give = |old| {
                    if returns || self.s.instruction.returns {
                        wave.set(dst, old, None)
                    }
                };
                self.within_limit(cell, 0, give, |access| give(self.atomic(access, update)));
            }
        }
    }

    /// Makes one access, or gives 0 to `outside` if it is past a buffer resource's limit.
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
        let access = Access {
            space: self.space,
            cell,
            base: base.map(Expr::value),
            index: index.map(|index| (index.value(), Type::U32)),
            scale: 1,
            sync: None,
            padded: self.padded,
            aligned: false,
        };
        match self.limit.zip(index) {
            None => inside(access),
            Some((limit, index)) => limit.admits(index, cell.size().into()).either(
                || inside(access),
                || outside(index.ir.constant(cell.value_type(), 0)),
            ),
        }
    }

    /// A scope wider than the default is all that marks a load or a store as atomic.
    fn sync(&self, order: Order) -> Option<Sync> {
        let is_private = matches!(self.space, Space::Array(array) if array != self.s.wave.group);
        (self.s.instruction.scope != 0 && !is_private).then(|| Sync {
            scope: scope(self.s),
            order,
        })
    }

    fn load(&self, cell: Cell, at: i32, keep: impl Fn(Expr<'a>)) {
        let (ir, sync) = (&self.s.wave.ir, self.sync(Order::Acquire));
        self.within_limit(cell, at, &keep, |access| {
            keep(ir.emit(cell.value_type(), |builder| {
                builder.load(Access { sync, ..access })
            }));
        });
    }

    fn store(&self, cell: Cell, at: i32, value: Expr) {
        let (value, sync) = (value.value(), self.sync(Order::Release));
        self.within_limit(
            cell,
            at,
            |_| {},
            |access| {
                self.s
                    .wave
                    .ir
                    .builder()
                    .store(Access { sync, ..access }, value)
            },
        );
    }

    /// An atomic access to two registers must not tear, unless a resource's limit may fall between them.
    fn cells(&self, cell: Cell, count: u16) -> (Cell, u16) {
        if count == 2 && self.s.instruction.scope != 0 && self.limit.is_none() {
            (Cell::U64, 1)
        } else {
            (cell, count)
        }
    }

    fn load_registers(&self, cell: Cell, count: u16, at: i32, first: Code) {
        let (cell, count) = self.cells(cell, count);
        for n in 0..count {
            let dst = if first == NULL { NULL } else { first + n };
            self.load(cell, at + 4 * i32::from(n), |value| {
                self.s.wave.set(dst, value, None)
            });
        }
    }

    fn store_registers(&self, cell: Cell, count: u16, at: i32, first: Code) {
        let (cell, count) = self.cells(cell, count);
        for n in 0..count {
            self.store(
                cell,
                at + 4 * i32::from(n),
                self.s.wave.get(first + n, cell.value_type()),
            );
        }
    }

    /// Machine code does not say what an atomic orders, so each is taken to order everything.
    fn atomic(&self, access: Access, update: Update) -> Expr<'a> {
        let (wave, ty) = (self.s.wave, access.cell.value_type());
        let Instruction {
            unit,
            src: [_, data, second],
            ..
        } = *self.s.instruction;
        let scope = if self.space == Space::Global {
            Scope::Device
        } else {
            Scope::Workgroup
        };
        let access = Access {
            sync: Some(Sync {
                scope,
                order: Order::AcqRel,
            }),
            aligned: true,
            ..access
        };
        let apply = |op, value: Expr, expected: Option<Expr>| {
            let (value, expected) = (value.value(), expected.map(Expr::value));
            wave.ir
                .emit(ty, |builder| builder.atomic(access, op, value, expected))
        };
        let value = wave.get(data, ty);
        match update {
            Update::Native(op @ AtomicOp::CompareSwap) => {
                let second = if unit == Unit::Ds {
                    second
                } else {
                    data + ty.bits() as Code / 32
                };
                apply(op, value, Some(wave.get(second, ty)))
            }
            Update::Native(op) => apply(op, value, None),
            Update::Computed(compute) => {
                let second = wave.get(second, ty);
                let first = apply(AtomicOp::Apply(Op::Or), value.constant(0), None).value();
                let guess = wave.ir.builder().local_var(first);
                let retry = wave.ir.builder().begin_loop();
                let old = wave.ir.get(guess, ty);
                let found = apply(
                    AtomicOp::CompareSwap,
                    compute([old, value, second]),
                    Some(old),
                );
                found.assign_to(guess);
                found.eq(old).when(|| wave.ir.builder().break_to(retry));
                wave.ir.builder().end();
                wave.ir.get(guess, ty)
            }
        }
    }
}
