//! Buffers, arrays and the accesses to them. Their sizes are settled last, to fit the accesses exactly, so that
//! a bounds check that is wrong by one byte shows.

use super::address::{Aimed, Index, Pointer};
use super::values::{Known, Spread};
use super::{Generator, launch, pick};
use crate::Arg;
use fastrand::Rng;
use wavejit_ir::*;

// The most bytes that one access ranges over.
const BUFFER_ROOM: u32 = 8192;
const GROUP_ROOM: u32 = 4096;
const PRIVATE_ROOM: u32 = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// The buffer of this parameter.
    Buffer(usize),
    Array(ArrayId, Sharing),
}

/// A buffer or an array.
#[derive(Clone, Copy)]
pub struct Store {
    home: Home,
    /// Set if only float arithmetic on this cell goes there, and only with small numbers. Elsewhere it could
    /// leave a computed NaN in memory.
    sums: Option<Cell>,
    /// The bytes that the accesses so far need.
    end: u32,
}

impl Generator {
    pub fn declare_memory(&mut self) {
        self.new_buffer(None);
        for _ in 0..self.rng.u32(1..3) {
            let store = if self.stores.len() > 1 && self.one_in(3) {
                1
            } else {
                self.stores.len()
            };
            let position = match self.stores.get(store) {
                Some(&Store {
                    home: Home::Buffer(earlier),
                    ..
                }) => self.parameter(Cell::U64, Arg::Same(earlier)),
                _ => self.new_buffer(None),
            };
            let value = self.load_parameter(position);
            self.pointers.push(Pointer {
                value,
                stores: [store; 2],
                max: 0,
            });
        }
    }

    pub fn new_buffer(&mut self, sums: Option<Cell>) -> usize {
        let position = self.parameter(Cell::U64, Arg::Buffer(Vec::new()));
        self.stores.push(Store {
            home: Home::Buffer(position),
            sums,
            end: 0,
        });
        position
    }

    /// One of the arrays of a kind, perhaps a new one.
    fn array(&mut self, sharing: Sharing, sums: Option<Cell>) -> (usize, ArrayId) {
        let suits = |(at, store): (usize, &Store)| match store.home {
            Home::Array(id, its_sharing) if its_sharing == sharing && store.sums == sums => {
                Some((at, id))
            }
            _ => None,
        };
        let known: Vec<_> = self.stores.iter().enumerate().filter_map(suits).collect();
        if known.len() > 1 || known.len() == 1 && !self.one_in(6) {
            return self.pick(&known);
        }
        let name = format!("a{}", self.stores.len());
        let id = self.b.array(Array {
            name,
            sharing,
            element: Cell::U8,
            bytes: 0,
            extent: Extent::Fixed,
        });
        self.stores.push(Store {
            home: Home::Array(id, sharing),
            sums,
            end: 0,
        });
        (self.stores.len() - 1, id)
    }

    pub fn need(&mut self, store: usize, end: u32) {
        self.stores[store].end = self.stores[store].end.max(end);
    }

    fn some_sync(&mut self) -> Sync {
        let order = self.pick(&[
            Order::Relaxed,
            Order::Acquire,
            Order::Release,
            Order::AcqRel,
        ]);
        Sync {
            scope: self.pick(&[Scope::Workgroup, Scope::Device]),
            order,
        }
    }

    /// Each work-item's own element of a buffer.
    pub fn load_input(&mut self, ty: Type) -> Known {
        let (cell, pointer) = (Cell::holding(ty).unwrap_or(Cell::U32), self.pointers[0]);
        let index = self.flat_id(Query::GlobalId, self.geometry.grid);
        self.need(pointer.stores[0], (index.max + 1) * cell.size());
        self.new_place("load");
        let value = self.b.load(Access::element(
            Space::Global,
            cell,
            Some(pointer.value),
            index.value,
            Type::U32,
        ));
        Known::exact(value, ty, Spread::Lane)
    }

    /// Picks a buffer or an array, and a place in it.
    fn target(&mut self, cell: Cell, sums: Option<Cell>, kind: AccessKind) -> Aimed {
        if let Some(large) = self.large
            && sums.is_none()
            && self.rng.bool()
        {
            return self.aim_far(large, cell);
        }
        let sharing = match self.rng.u32(..16) {
            0..5 => Sharing::Group,
            5..7 => Sharing::Private,
            7 if kind == AccessKind::Read => {
                // The argument block, as itself or at its address. Its first 16 bytes always exist.
                let base = self
                    .rng
                    .bool()
                    .then(|| self.b.constant(Type::U64, address::KERNARG));
                return self.aim(
                    if base.is_some() {
                        Space::Global
                    } else {
                        Space::Kernarg
                    },
                    cell,
                    base,
                    16,
                    false,
                );
            }
            _ => {
                let pointer = if sums.is_some() {
                    let position = self.new_buffer(sums);
                    Pointer {
                        value: self.load_parameter(position),
                        stores: [self.stores.len() - 1; 2],
                        max: 0,
                    }
                } else {
                    self.pointer()
                };
                let aimed = self.aim(
                    Space::Global,
                    cell,
                    Some(pointer.value),
                    BUFFER_ROOM,
                    sums.is_some(),
                );
                pointer
                    .stores
                    .into_iter()
                    .for_each(|store| self.need(store, pointer.max + aimed.end));
                return aimed;
            }
        };
        let (store, id) = self.array(sharing, sums);
        let room = if sharing == Sharing::Group {
            GROUP_ROOM
        } else {
            PRIVATE_ROOM
        };
        let aimed = self.aim(Space::Array(id), cell, None, room, sums.is_some());
        self.need(store, aimed.end);
        aimed
    }

    pub fn access(&mut self) {
        use AccessKind::*;
        if self.one_in(40) {
            let sync = self.some_sync();
            return self.b.fence(sync);
        }
        let (kind, op) = (
            self.pick(&[Read, Read, Read, Write, Write, Write, Update]),
            self.pick(&AtomicOp::ALL),
        );
        let cells: Vec<_> = Cell::ALL
            .into_iter()
            .filter(|&cell| kind != Update || op.accepts(cell))
            .collect();
        let usual = Cell::holding(self.some_type())
            .filter(|cell| cells.contains(cell) && self.rng.u32(..3) > 0);
        let cell = usual.unwrap_or_else(|| self.pick(&cells));
        let ty = cell.value_type();
        let sums =
            (kind == Update && ty.is_float() && matches!(op, AtomicOp::Apply(_))).then_some(cell);
        let operand = (kind != Read).then(|| self.stored_value(ty, sums.is_some()));
        let expected = (kind == Update && op == AtomicOp::CompareSwap).then(|| {
            if self.rng.bool() {
                self.b.constant(ty, 0)
            } else {
                self.stored_value(ty, false)
            }
        });
        let Aimed {
            mut access,
            mut guard,
            ..
        } = self.target(cell, sums, kind);
        if kind == Update || access.space != Space::Kernarg && self.one_in(12) {
            access.sync = Some(self.some_sync());
        }
        let may_pad = kind != Write && access.space != Space::Kernarg;
        access.padded = may_pad && self.exec.is_some() && self.one_in(4);
        // Only the addresses of sums are sure to be aligned.
        access.aligned = kind == Update && (self.reckless || sums.is_some()) && self.rng.bool();
        if let Some(exec) = self.exec {
            let exec = self.b.get(exec);
            guard =
                Some(guard.map_or(exec, |guard| self.b.op(Op::And, Type::Bool, &[exec, guard])));
        }
        let result = self.b.var(ty);
        if guard.is_some() && kind != Write && self.rng.bool() {
            let skipped = self.stored_value(ty, false);
            self.b.set(result, skipped);
        }
        self.new_place("access");
        self.guarded(guard, |b| {
            let old = match operand {
                None => b.load(access),
                Some(value) if kind == Write => return b.store(access, value),
                Some(value) => b.atomic(access, op, value, expected),
            };
            b.set(result, old);
        });
        // An atomic whose result nothing reads may be compiled differently.
        if kind == Read || kind == Update && self.rng.bool() {
            let spread = self.pick(&[Spread::Wave, Spread::Lane, Spread::Lane]);
            let known = Known::exact(self.b.get(result), ty, spread);
            self.values.push(Known {
                exact: !matches!(cell, Cell::F16 | Cell::Bf16),
                ..known
            });
        }
    }

    /// Mixes one element of each row into `total`: always the same one, the one that a counter below its limit
    /// picks, or the one that the element before picks.
    pub fn read_into(&mut self, total: Var, rows: &[Index], counter: Option<(Value, u32)>) {
        let mut last = None;
        for row in rows {
            let chased = last
                .filter(|_| self.one_in(3))
                .map(|last| (self.with_constant(Op::And, Type::U32, last, 15), 16));
            let (index, max) = match chased.or(counter).filter(|_| !self.one_in(4)) {
                Some((step, limit)) => (
                    self.b.op(Op::Add, Type::U32, &[row.value, step]),
                    row.max + limit - 1,
                ),
                None => (row.value, row.max),
            };
            let (pointer, cell) = (
                self.pointer(),
                self.pick(&[Cell::U32, Cell::U32, Cell::I16, Cell::U8]),
            );
            pointer
                .stores
                .into_iter()
                .for_each(|store| self.need(store, pointer.max + (max + 1) * cell.size()));
            self.new_place("load");
            let element = self.b.load(Access::element(
                Space::Global,
                cell,
                Some(pointer.value),
                index,
                Type::U32,
            ));
            let old = self.b.get(total);
            let mixed = self.with_constant(Op::Mul, Type::U32, old, 3);
            let new = self.b.op(Op::Add, Type::U32, &[mixed, element]);
            self.b.set(total, new);
            last = Some(element);
        }
    }

    fn stored_value(&mut self, ty: Type, small: bool) -> Value {
        let spread = self.some_spread();
        if !small {
            let known = self.operand(ty, spread);
            return self.canonical(known);
        }
        let whole = self.operand(Type::I32, spread).value;
        let float = self.b.op(
            if ty == Type::F32 {
                Op::ToF32
            } else {
                Op::ToF64
            },
            Type::I32,
            &[whole],
        );
        self.with_constant(Op::Mul, ty, float, ty.float_bits(0.1))
    }

    fn guarded(&mut self, guard: Option<Value>, body: impl FnOnce(&mut Builder)) {
        let opened = guard.map(|guard| self.b.begin_if(guard));
        body(&mut self.b);
        if opened.is_some() {
            self.b.end();
        }
    }

    /// Reads back some of each array, which would otherwise vanish unseen.
    pub fn digest_arrays(&mut self) {
        for (at, store) in self.stores.clone().into_iter().enumerate() {
            let Home::Array(id, _) = store.home else {
                continue;
            };
            let words = store.end.div_ceil(4);
            let mut index = self.flat_id(Query::LocalId, self.geometry.workgroup).value;
            index = self.with_constant(Op::Min, Type::U32, index, (words - 1).into());
            self.need(at, 4 * words);
            self.new_place("load");
            let value = self.b.load(Access::element(
                Space::Array(id),
                Cell::U32,
                None,
                index,
                Type::U32,
            ));
            self.digest(Known::exact(value, Type::U32, Spread::Lane));
        }
    }

    pub fn store_digest(&mut self) {
        let (output, index) = (
            self.load_parameter(0),
            self.flat_id(Query::GlobalId, self.geometry.grid),
        );
        self.need(0, 4 * (index.max + 1));
        let (digest, exists) = (
            self.b.get(self.digest),
            self.exec.map(|_| self.b.query(Query::LaneExists)),
        );
        self.new_place("store");
        let access = Access::element(
            Space::Global,
            Cell::U32,
            Some(output),
            index.value,
            Type::U32,
        );
        self.guarded(exists, |b| b.store(access, digest));
    }
}

/// Gives each store its size and its bytes, and gives the launch's group bytes. In a reckless program some
/// stores are a little too small.
pub fn fit(
    rng: &mut Rng,
    stores: &[Store],
    reckless: bool,
    kernel: &mut Kernel,
    args: &mut [Arg],
) -> u32 {
    let mut group_bytes = None;
    for (at, store) in stores.iter().enumerate() {
        let cut = if reckless && rng.u32(..4) == 0 {
            pick(rng, &[1, 1, 4, 8, store.end / 2])
        } else {
            0
        };
        let len = store.end.saturating_sub(cut).max(1);
        match store.home {
            Home::Buffer(position) => {
                let is_blank = at == 0 || store.sums.is_some();
                let types = [Type::U32, pick(rng, &Type::ALL), Type::F32];
                let bytes = if is_blank {
                    vec![0; len as usize]
                } else {
                    launch::bytes(rng, len as usize, &types)
                };
                match &mut args[position] {
                    Arg::Large { tail, .. } => *tail = bytes,
                    arg => *arg = Arg::Buffer(bytes),
                }
                let cell = if len.is_multiple_of(4) {
                    Cell::U32
                } else {
                    Cell::U8
                };
                kernel.signature.params[position].kind = ParamKind::Buffer(Some(cell));
            }
            Home::Array(id, sharing) => {
                let array = &mut kernel.arrays[id.0 as usize];
                array.bytes = len;
                if sharing == Sharing::Group && group_bytes.is_none() && rng.u32(..3) == 0 {
                    array.bytes = pick(rng, &[0, len / 2]);
                    array.extent = pick(rng, &[Extent::Plus, Extent::AtLeast]);
                    group_bytes = Some(if array.extent == Extent::Plus {
                        len - array.bytes
                    } else {
                        len
                    });
                }
            }
        }
    }
    for (position, arg) in args.iter().enumerate() {
        if let Arg::Same(earlier) = *arg {
            kernel.signature.params[position].kind = kernel.signature.params[earlier].kind;
        }
    }
    group_bytes.unwrap_or(0)
}
