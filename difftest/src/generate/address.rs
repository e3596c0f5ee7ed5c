//! Indices with known bounds, pointers, and the many ways to spell an address with them.

use super::Generator;
use super::values::Spread;
use wavejit_ir::*;

/// A `u32` that is at most `max`.
#[derive(Clone, Copy)]
pub struct Index {
    pub value: Value,
    pub max: u32,
    pub spread: Spread,
}

/// An address at most `max` bytes into one of two [`Generator::objects`].
#[derive(Clone, Copy)]
pub struct Pointer {
    pub value: Value,
    pub objects: [usize; 2],
    pub max: u32,
}

impl Pointer {
    /// The address of the first byte of `object`.
    pub fn to_start(value: Value, object: usize) -> Self {
        Self {
            value,
            objects: [object; 2],
            max: 0,
        }
    }

    pub fn has_one_object(self) -> bool {
        self.objects[0] == self.objects[1]
    }
}

/// The index of an access. In the lanes where `guard` holds, `value + bias` lies in `0..=max`.
struct Subscript {
    value: Value,
    ty: Type,
    bias: i64,
    max: u32,
    guard: Option<Value>,
}

/// An access that stays below byte `end` in the lanes where `guard` holds.
pub struct Aimed {
    pub access: Access,
    pub guard: Option<Value>,
    pub end: u32,
}

impl Generator {
    /// An id that counts from 0, or a loop's counter.
    pub fn small_index(&mut self, spread: Spread) -> Index {
        let known: Vec<_> = self
            .indices
            .iter()
            .copied()
            .filter(|index| index.spread <= spread)
            .collect();
        if !known.is_empty() && self.rng.bool() {
            return self.pick(&known);
        }

        let geometry = self.geometry;
        let mut d = self.rng.u8(..geometry.dimensions);
        if spread == Spread::Lane && self.rng.bool() {
            d = 0;
        }
        let axis = usize::from(d);

        let index = match (spread, self.rng.u32(..8)) {
            (Spread::Lane, 0..2) => self.flat_id(Query::GlobalId, geometry.grid),
            (Spread::Lane, 2) => self.flat_id(Query::LocalId, geometry.workgroup),
            (Spread::Lane, 3) => self.id(Query::GlobalId(d), geometry.grid[axis]),
            (Spread::Lane, 4..6) => self.id(Query::LocalId(d), geometry.workgroup[axis]),
            (Spread::Lane, _) => self.id(Query::LaneId, geometry.wave_size),
            (Spread::Wave, _) => {
                let waves = geometry.workgroup_items().div_ceil(geometry.wave_size);
                self.id(Query::WaveId, waves)
            }
            (Spread::Workgroup, _) => {
                self.id(Query::WorkgroupId(d), geometry.workgroup_counts()[axis])
            }
        };
        Index { spread, ..index }
    }

    /// An id that takes `count` values, without the launch's offset.
    fn id(&mut self, query: Query, count: u32) -> Index {
        let mut value = self.b.query(query);
        if let Query::GlobalId(d) = query
            && self.geometry.offset[usize::from(d)] != 0
        {
            let offset = self.b.query(Query::GlobalOffset(d));
            value = self.b.op(Op::Sub, Type::U32, &[value, offset]);
        }
        Index {
            value,
            max: count - 1,
            spread: Spread::Lane,
        }
    }

    /// The work-item's number among `sizes`, x fastest.
    pub fn flat_id(&mut self, query: fn(u8) -> Query, sizes: [u32; 3]) -> Index {
        let mut flat = self.id(query(0), sizes[0]);
        for d in (1..3).filter(|&d| sizes[d] > 1) {
            let id = self.id(query(d as u8), sizes[d]);
            let row = self.uniform(Type::U32, (flat.max + 1).into());
            let start = self.b.op(Op::Mul, Type::U32, &[id.value, row]);
            flat.value = self.b.op(Op::Add, Type::U32, &[start, flat.value]);
            flat.max += id.max * (flat.max + 1);
        }
        flat
    }

    /// Any value, cut down to at most `max`.
    pub fn scattered_index(&mut self, max: u32, spread: Spread) -> Index {
        let any = self.operand(Type::U32, spread);
        let op = self.pick(&[Op::And, Op::And, Op::Rem, Op::Min]);
        let bound = if op == Op::Rem {
            u64::from(max) + 1
        } else {
            u64::from(max)
        };
        let value = self.with_constant(op, Type::U32, any.value, bound);
        Index {
            value,
            max,
            spread: any.spread,
        }
    }

    /// A uniform, affine, nearly affine or scattered index, at most `limit`.
    pub fn index(&mut self, limit: u32) -> Index {
        let spread = if self.rng.bool() {
            Spread::Lane
        } else {
            self.some_spread()
        };
        let mut index = self.small_index(spread);
        if !self.one_in(4) {
            index = self.vary(index);
        }

        if index.max > limit {
            let mask = (1 << (limit + 1).ilog2()) - 1;
            index = Index {
                value: self.with_constant(Op::And, Type::U32, index.value, mask.into()),
                max: mask,
                ..index
            };
        }
        self.indices.push(index);
        index
    }

    /// `index` after one step of the arithmetic that kernels do on ids, or unchanged.
    fn vary(&mut self, index: Index) -> Index {
        let Index {
            value: id,
            max,
            spread,
        } = index;
        let small = self.rng.u32(1..5);
        let with_uniform = |this: &mut Self, op: Op, operand: u32, max: u32| {
            let operand = this.uniform(Type::U32, operand.into());
            let value = this.b.op(op, Type::U32, &[id, operand]);
            Index { value, max, spread }
        };

        match self.rng.u32(..20) {
            0 | 1 => with_uniform(self, Op::Add, small, max + small),
            2 => with_uniform(self, Op::Mul, small, max * small),
            3 => with_uniform(self, Op::Shl, small, max << small),
            4 => with_uniform(self, Op::Shr, small, max >> small),
            5 => with_uniform(self, Op::Xor, small, max | 0b111),
            6 => with_uniform(self, Op::Or, 1 << small, max + (1 << small)),
            7 => with_uniform(self, Op::Rem, 4 * small, 4 * small - 1),
            8 => with_uniform(self, Op::Min, max / 2, max / 2),
            // Backwards.
            9 => {
                let last = self.uniform(Type::U32, max.into());
                let value = self.b.op(Op::Sub, Type::U32, &[last, id]);
                Index { value, ..index }
            }
            // A byte that wraps after the first few ids.
            10 => {
                let late = self.with_constant(Op::Add, Type::U32, id, (256 - small).into());
                let value = self.b.op(Op::ToU8, Type::U32, &[late]);
                Index {
                    value,
                    max: u8::MAX.into(),
                    spread,
                }
            }
            11..13 => {
                let other = self.small_index(spread);
                let value = self.b.op(Op::Add, Type::U32, &[id, other.value]);
                Index {
                    value,
                    max: max + other.max,
                    spread,
                }
            }
            13..16 => {
                let max = self.pick(&[3, 15, 63, 100]);
                let value = self.scattered_index(max, spread).value;
                Index { value, max, spread }
            }
            _ => index,
        }
    }

    /// A pointer in scope, or now and then a new one: moved on, or chosen from two.
    pub fn pointer(&mut self) -> Pointer {
        let first = super::pick(&mut self.rng, &self.pointers);
        let second = super::pick(&mut self.rng, &self.pointers);
        let spread = self.some_spread();

        let pointer = match self.rng.u32(..10) {
            0 => {
                let index = self.small_index(spread);
                let scale = self.pick(&[1, 4, 4, 8]);
                let value = self.advance(Some(first.value), index.value, Type::U32, scale);
                Pointer {
                    value,
                    max: first.max + index.max * scale,
                    ..first
                }
            }
            1 if first.has_one_object() && second.has_one_object() => {
                let choice = self.condition(spread).value;
                let value = self
                    .b
                    .op(Op::Select, Type::U64, &[choice, first.value, second.value]);
                Pointer {
                    value,
                    objects: [first.objects[0], second.objects[0]],
                    max: first.max.max(second.max),
                }
            }
            _ => return first,
        };
        self.pointers.push(pointer);
        pointer
    }

    /// `base + index * scale`, computed by instructions.
    pub fn advance(&mut self, base: Option<Value>, index: Value, ty: Type, scale: u32) -> Value {
        let widen = if ty.is_signed() { Op::ToI64 } else { Op::ToU64 };
        let wide = self.b.op(widen, ty, &[index]);
        let bytes = if scale.is_power_of_two() && self.rng.bool() {
            self.with_constant(Op::Shl, Type::U64, wide, scale.ilog2().into())
        } else {
            self.with_constant(Op::Mul, Type::U64, wide, scale.into())
        };
        match base {
            Some(base) if self.exec.is_some() => self.add_with_carry(base, bytes),
            Some(base) => self.b.op(Op::Add, Type::U64, &[base, bytes]),
            None => bytes,
        }
    }

    /// An access to one of the first `room` bytes from `base`. If `aligned`, it is at a multiple of
    /// its size.
    pub fn aim(
        &mut self,
        space: Space,
        cell: Cell,
        mut base: Option<Value>,
        room: u32,
        aligned: bool,
    ) -> Aimed {
        let size = cell.size();
        let scale = if !aligned && self.one_in(8) {
            self.pick(&[1, 2, 3, 4, 8, 12])
        } else {
            size
        };
        let index = self.index((room - size) / scale);
        let Subscript {
            value,
            ty,
            bias,
            max,
            mut guard,
        } = self.subscript(index);

        // The base makes up for the bias, and may add a few bytes of what room is left.
        let mut displacement = 0;
        if !aligned && self.one_in(8) {
            displacement = self.rng.u32(1..9).min(room - size - max * scale);
        }
        let offset = (bias * i64::from(scale) + i64::from(displacement)) as u64;
        if offset != 0 {
            let offset = self.uniform(Type::U64, offset);
            base = Some(match base {
                Some(base) => self.b.op(Op::Add, Type::U64, &[base, offset]),
                None => offset,
            });
        }

        // The same address has several spellings. Machine code mostly computes it by instructions.
        let value = self.under_exec(value, Type::U32);
        let mut access = Access {
            scale,
            ..Access::element(space, cell, base, value, ty)
        };
        let choices = if self.exec.is_some() { 4 } else { 10 };
        match self.rng.u32(..choices) {
            0 | 1 => access = Access::at(space, cell, self.advance(base, value, ty, scale)),
            2 => {
                let wide = self.b.op(Op::ToI64, ty, &[value]);
                access.index = Some((wide, self.pick(&[Type::I64, Type::U64])));
            }
            _ => {}
        }

        // An address that may be anything, in a branch that no lane takes.
        if !aligned && self.one_in(if self.reckless { 8 } else { 40 }) {
            self.make_wild(&mut access, index.spread);
            guard = Some(self.never());
        }

        if guard.is_some() && self.reckless && self.one_in(3) {
            guard = None;
        }
        Aimed {
            access,
            guard,
            end: max * scale + displacement + size,
        }
    }

    /// `index`, often in a form that is in bounds only with a guard or a bias.
    fn subscript(&mut self, index: Index) -> Subscript {
        let ty = self.pick(&[Type::U32, Type::U32, Type::I32]);
        let plain = Subscript {
            value: index.value,
            ty,
            bias: 0,
            max: index.max,
            guard: None,
        };
        let edge = self.rng.u32(..=index.max);

        match self.rng.u32(..16) {
            // The usual `if i < n`; the other lanes are past the end, or anywhere.
            choice @ 0..3 => {
                let value = if choice == 0 {
                    self.operand(Type::U32, index.spread).value
                } else {
                    index.value
                };
                let count = self.uniform(Type::U32, (edge + 1).into());
                let guard = Some(self.b.op(Op::Lt, Type::U32, &[value, count]));
                Subscript {
                    value,
                    max: edge,
                    guard,
                    ..plain
                }
            }
            // Negative indices from a later base.
            3 => Subscript {
                value: self.with_constant(Op::Sub, Type::U32, index.value, edge.into()),
                ty: Type::I32,
                bias: edge.into(),
                ..plain
            },
            4 | 5 => self.wrapping_subscript(index, ty, edge),
            _ => plain,
        }
    }

    /// `index`, shifted so that it wraps just past `edge`. The lanes on one side of that are far
    /// away, and the guard keeps the others.
    fn wrapping_subscript(&mut self, index: Index, ty: Type, edge: u32) -> Subscript {
        let least: u32 = if ty.is_signed() { 1 << 31 } else { 0 };
        let shift = least.wrapping_sub(edge + 1);
        let keeps_low_side = self.rng.bool();

        let by = self.uniform(Type::U32, shift.into());
        let test = if keeps_low_side { Op::Le } else { Op::Gt };
        let guard = self.with_constant(test, Type::U32, index.value, edge.into());
        let value = self.b.op(Op::Add, Type::U32, &[index.value, by]);

        // On the low side there is room where the far lanes would be had they not wrapped, so
        // overlooking the wrap shows.
        let first = if keeps_low_side { shift } else { least };
        let max = if keeps_low_side {
            index.max
        } else {
            index.max.saturating_sub(edge + 1)
        };
        let is_unguarded = self.reckless && self.rng.bool();
        Subscript {
            value,
            ty,
            bias: -ty.int_value(first.into()) as i64,
            max,
            guard: if is_unguarded { None } else { Some(guard) },
        }
    }

    /// Replaces the address, the index or the base with anything, or with a number at which bounds
    /// checks could overflow.
    fn make_wild(&mut self, access: &mut Access, spread: Spread) {
        let ty = self.pick(&[Type::U64, Type::I64, Type::I32]);
        let keeps_base = self.rng.bool();
        let edge: u64 = self.pick(&[0, 0, 1 << 31, 1 << 32, 1 << 63]);
        let near_edge = edge.wrapping_sub(self.rng.u64(..=u64::from(access.cell.size())));
        let wild = if self.rng.bool() {
            self.uniform(ty, near_edge)
        } else {
            self.operand(ty, spread).value
        };

        if ty != Type::I32 && self.rng.bool() {
            *access = Access::at(access.space, access.cell, wild);
        } else if ty == Type::I32 || keeps_base {
            access.index = Some((wild, ty));
        } else {
            access.base = Some(wild);
        }
    }
}
