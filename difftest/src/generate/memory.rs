//! Loads, stores, atomics and fences.

use super::Generator;
use super::address::{Aimed, Index, Pointer};
use super::objects::{OUTPUT, Storage};
use super::values::{Known, Spread};
use wavejit_ir::*;

// The most bytes that one access ranges over.
const BUFFER_ROOM: u32 = 8192;
const GROUP_ROOM: u32 = 4096;
const PRIVATE_ROOM: u32 = 48;
/// Every program has two pointers among its arguments.
const KERNARG_ROOM: u32 = 16;

/// The furthest into a row that an element can send the next read; all ones, to serve as a mask.
const MAX_CHASED_STEP: u32 = 15;

impl Generator {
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
        let cell = Cell::holding(ty).unwrap_or(Cell::U32);
        let pointer = self.pointers[0];
        let index = self.flat_id(Query::GlobalId, self.geometry.grid);
        self.need(pointer.objects[0], (index.max + 1) * cell.size());

        let value = self.load_element(Space::Global, cell, Some(pointer.value), index.value);
        Known::exact(value, ty, Spread::Lane)
    }

    fn load_element(
        &mut self,
        space: Space,
        cell: Cell,
        base: Option<Value>,
        index: Value,
    ) -> Value {
        self.new_place("load");
        self.b
            .load(Access::element(space, cell, base, index, Type::U32))
    }

    /// Picks a buffer or an array, and a place in it.
    pub fn aim_anywhere(&mut self, cell: Cell, sums: Option<Cell>, kind: AccessKind) -> Aimed {
        if let Some(large) = self.large
            && sums.is_none()
            && self.rng.bool()
        {
            return self.aim_far(large, cell);
        }
        match self.rng.u32(..16) {
            0..5 => self.aim_at_array(Sharing::Group, cell, sums),
            5..7 => self.aim_at_array(Sharing::Private, cell, sums),
            7 if kind == AccessKind::Read => self.aim_at_arguments(cell),
            _ => self.aim_at_buffer(cell, sums),
        }
    }

    fn aim_at_array(&mut self, sharing: Sharing, cell: Cell, sums: Option<Cell>) -> Aimed {
        let array = self.array(sharing, sums);
        let room = if sharing == Sharing::Group {
            GROUP_ROOM
        } else {
            PRIVATE_ROOM
        };
        let aimed = self.aim(Space::Array(array.id), cell, None, room, sums.is_some());
        self.need(array.object, aimed.end);
        aimed
    }

    /// The argument block, at its address or as itself.
    fn aim_at_arguments(&mut self, cell: Cell) -> Aimed {
        if self.rng.bool() {
            let base = self.b.constant(Type::U64, address::KERNARG);
            self.aim(Space::Global, cell, Some(base), KERNARG_ROOM, false)
        } else {
            self.aim(Space::Kernarg, cell, None, KERNARG_ROOM, false)
        }
    }

    fn aim_at_buffer(&mut self, cell: Cell, sums: Option<Cell>) -> Aimed {
        let pointer = if sums.is_some() {
            let position = self.new_buffer(sums);
            Pointer::to_start(self.load_parameter(position), self.objects.len() - 1)
        } else {
            self.pointer()
        };
        let base = Some(pointer.value);
        let aimed = self.aim(Space::Global, cell, base, BUFFER_ROOM, sums.is_some());
        self.need_after(pointer, aimed.end);
        aimed
    }

    /// A cell that suits an access, usually of a favoured type. `op` matters only to an update.
    fn some_cell(&mut self, kind: AccessKind, op: AtomicOp) -> Cell {
        let mut cells = Cell::ALL.to_vec();
        if kind == AccessKind::Update {
            cells.retain(|&cell| op.accepts(cell));
        }
        match Cell::holding(self.some_type()) {
            Some(usual) if cells.contains(&usual) && !self.one_in(3) => usual,
            _ => self.pick(&cells),
        }
    }

    /// A load, a store or an atomic update, or rarely a fence.
    pub fn access(&mut self) {
        use AccessKind::*;
        if self.one_in(40) {
            let sync = self.some_sync();
            self.b.fence(sync);
            return;
        }

        // What it does.
        let kind = self.pick(&[Read, Read, Read, Write, Write, Write, Update]);
        let op = self.pick(&AtomicOp::ALL);
        let cell = self.some_cell(kind, op);
        let ty = cell.value_type();
        let is_sum = kind == Update && ty.is_float() && matches!(op, AtomicOp::Apply(_));

        // With which values. Memory often holds 0, so a swap that expects it often succeeds.
        let operand = if kind == Read {
            None
        } else {
            Some(self.stored_value(ty, is_sum))
        };
        let expected = if kind != Update || op != AtomicOp::CompareSwap {
            None
        } else if self.rng.bool() {
            Some(self.b.constant(ty, 0))
        } else {
            Some(self.stored_value(ty, false))
        };

        // Where, and how.
        let Aimed {
            mut access,
            mut guard,
            ..
        } = self.aim_anywhere(cell, is_sum.then_some(cell), kind);
        let is_kernarg = access.space == Space::Kernarg;
        if kind == Update || (!is_kernarg && self.one_in(12)) {
            access.sync = Some(self.some_sync());
        }
        access.padded = kind != Write && !is_kernarg && self.exec.is_some() && self.one_in(4);
        // Only the addresses of sums are sure to be aligned.
        access.aligned = kind == Update && (self.reckless || is_sum) && self.rng.bool();

        // In which lanes, and what the others are left with.
        if let Some(exec) = self.exec {
            let exec = self.b.get(exec);
            guard = Some(match guard {
                Some(guard) => self.b.op(Op::And, Type::Bool, &[exec, guard]),
                None => exec,
            });
        }
        let result = self.b.var(ty);
        if guard.is_some() && kind != Write && self.rng.bool() {
            let skipped = self.stored_value(ty, false);
            self.b.set(result, skipped);
        }

        self.new_place("access");
        self.guarded(guard, |b| match operand {
            None => {
                let loaded = b.load(access);
                b.set(result, loaded);
            }
            Some(value) if kind == Write => b.store(access, value),
            Some(value) => {
                let old = b.atomic(access, op, value, expected);
                b.set(result, old);
            }
        });

        // An atomic whose result nothing reads may be compiled differently.
        if kind == Read || (kind == Update && self.rng.bool()) {
            let spread = self.pick(&[Spread::Wave, Spread::Lane, Spread::Lane]);
            let known = Known::exact(self.b.get(result), ty, spread);
            self.values.push(Known {
                exact: !matches!(cell, Cell::F16 | Cell::Bf16),
                ..known
            });
        }
    }

    /// Mixes one element of each row into `total`: always the same one, the one that a loop's
    /// counter picks, or the one that the element before picks.
    pub fn read_into(&mut self, total: Var, rows: &[Index], counter: Option<Index>) {
        let mut previous = None;
        for row in rows {
            let mut step = counter;
            if let Some(previous) = previous
                && self.one_in(3)
            {
                step = Some(Index {
                    value: self.with_constant(Op::And, Type::U32, previous, MAX_CHASED_STEP.into()),
                    max: MAX_CHASED_STEP,
                    spread: Spread::Lane,
                });
            }

            let mut index = row.value;
            let mut max = row.max;
            if let Some(step) = step
                && !self.one_in(4)
            {
                index = self.b.op(Op::Add, Type::U32, &[index, step.value]);
                max += step.max;
            }

            let pointer = self.pointer();
            let cell = self.pick(&[Cell::U32, Cell::U32, Cell::I16, Cell::U8]);
            self.need_after(pointer, (max + 1) * cell.size());
            let element = self.load_element(Space::Global, cell, Some(pointer.value), index);
            previous = Some(element);

            // The product makes the order of the elements count.
            let old = self.b.get(total);
            let mixed = self.with_constant(Op::Mul, Type::U32, old, 3);
            let new = self.b.op(Op::Add, Type::U32, &[mixed, element]);
            self.b.set(total, new);
        }
    }

    /// A value whose bits are defined. If `small`, a float of which no sum overflows.
    pub fn stored_value(&mut self, ty: Type, small: bool) -> Value {
        let spread = self.some_spread();
        if !small {
            let known = self.operand(ty, spread);
            return self.canonical(known);
        }
        let whole = self.operand(Type::I32, spread).value;
        let convert = if ty == Type::F32 {
            Op::ToF32
        } else {
            Op::ToF64
        };
        let float = self.b.op(convert, Type::I32, &[whole]);
        self.with_constant(Op::Mul, ty, float, ty.float_bits(0.1))
    }

    fn guarded(&mut self, guard: Option<Value>, body: impl FnOnce(&mut Builder)) {
        if let Some(guard) = guard {
            self.b.begin_if(guard);
            body(&mut self.b);
            self.b.end();
        } else {
            body(&mut self.b);
        }
    }

    /// Reads back some of each array, which would otherwise vanish unseen.
    pub fn digest_arrays(&mut self) {
        for (at, object) in self.objects.clone().into_iter().enumerate() {
            let Storage::Array(id, _) = object.storage else {
                continue;
            };
            let words = object.end.div_ceil(Cell::U32.size());
            self.need(at, words * Cell::U32.size());

            let item = self.flat_id(Query::LocalId, self.geometry.workgroup).value;
            let index = self.with_constant(Op::Min, Type::U32, item, (words - 1).into());
            let value = self.load_element(Space::Array(id), Cell::U32, None, index);
            self.digest(Known::exact(value, Type::U32, Spread::Lane));
        }
    }

    /// Stores each work-item's digest in its own element of the output.
    pub fn store_digest(&mut self) {
        let output = self.load_parameter(OUTPUT);
        let index = self.flat_id(Query::GlobalId, self.geometry.grid);
        self.need(OUTPUT, (index.max + 1) * Cell::U32.size());
        let digest = self.b.get(self.digest);

        // Machine code also runs in the lanes that only fill up a wave.
        let exists = if self.exec.is_some() {
            Some(self.b.query(Query::LaneExists))
        } else {
            None
        };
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
