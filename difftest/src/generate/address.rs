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

/// An address at most `max` bytes into one of two [`Generator::stores`].
#[derive(Clone, Copy)]
pub struct Pointer {
    pub value: Value,
    pub stores: [usize; 2],
    pub max: u32,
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
        let (geometry, d) = (self.geometry, self.rng.u8(..self.geometry.dimensions));
        let d = if spread == Spread::Lane && self.rng.bool() {
            0
        } else {
            d
        };
        let (query, count) = match (spread, self.rng.u32(..8)) {
            (Spread::Lane, 0..2) => return self.flat_id(Query::GlobalId, geometry.grid),
            (Spread::Lane, 2) => return self.flat_id(Query::LocalId, geometry.workgroup),
            (Spread::Lane, 3) => return self.id(Query::GlobalId(d), geometry.grid[usize::from(d)]),
            (Spread::Lane, 4..6) => (Query::LocalId(d), geometry.workgroup[usize::from(d)]),
            (Spread::Lane, _) => (Query::LaneId, geometry.wave_size),
            (Spread::Wave, _) => (
                Query::WaveId,
                geometry.workgroup_items().div_ceil(geometry.wave_size),
            ),
            _ => (
                Query::WorkgroupId(d),
                geometry.workgroup_counts()[usize::from(d)],
            ),
        };
        Index {
            spread,
            ..self.id(query, count)
        }
    }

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
            let (id, row) = (
                self.id(query(d as u8), sizes[d]),
                self.uniform(Type::U32, (flat.max + 1).into()),
            );
            let start = self.b.op(Op::Mul, Type::U32, &[id.value, row]);
            flat.value = self.b.op(Op::Add, Type::U32, &[start, flat.value]);
            flat.max += id.max * (flat.max + 1);
        }
        flat
    }

    /// Any value, cut down to at most `max`.
    pub fn scattered_index(&mut self, max: u32, spread: Spread) -> Index {
        let (any, op) = (
            self.operand(Type::U32, spread),
            self.pick(&[Op::And, Op::And, Op::Rem, Op::Min]),
        );
        let value = self.with_constant(
            op,
            Type::U32,
            any.value,
            u64::from(max) + u64::from(op == Op::Rem),
        );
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
            (index.value, index.max) = self.vary(index);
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

    fn vary(
        &mut self,
        Index {
            value: id,
            max,
            spread,
        }: Index,
    ) -> (Value, u32) {
        let small = self.rng.u32(1..5);
        let (op, operand, max) = match self.rng.u32(..20) {
            0 | 1 => (Op::Add, small, max + small),
            2 => (Op::Mul, small, max * small),
            3 => (Op::Shl, small, max << small),
            4 => (Op::Shr, small, max >> small),
            5 => (Op::Xor, small, max | 7),
            6 => (Op::Or, 1 << small, max + (1 << small)),
            7 => (Op::Rem, 4 * small, 4 * small - 1),
            8 => (Op::Min, max / 2, max / 2),
            9 => {
                let last = self.uniform(Type::U32, max.into());
                return (self.b.op(Op::Sub, Type::U32, &[last, id]), max);
            }
            10 => {
                let late = self.with_constant(Op::Add, Type::U32, id, (256 - small).into());
                return (self.b.op(Op::ToU8, Type::U32, &[late]), 255);
            }
            11..13 => {
                let other = self.small_index(spread);
                return (
                    self.b.op(Op::Add, Type::U32, &[id, other.value]),
                    max + other.max,
                );
            }
            13..16 => {
                let max = self.pick(&[3, 15, 63, 100]);
                return (self.scattered_index(max, spread).value, max);
            }
            _ => return (id, max),
        };
        let operand = self.uniform(Type::U32, operand.into());
        (self.b.op(op, Type::U32, &[id, operand]), max)
    }

    /// A pointer in scope, or now and then a new one: moved on, or chosen from two.
    pub fn pointer(&mut self) -> Pointer {
        let [first, second] = [(); 2].map(|()| super::pick(&mut self.rng, &self.pointers));
        let spread = self.some_spread();
        let pointer = match self.rng.u32(..10) {
            0 => {
                let (index, scale) = (self.small_index(spread), self.pick(&[1, 4, 4, 8]));
                let value = self.advance(Some(first.value), index.value, Type::U32, scale);
                Pointer {
                    value,
                    max: first.max + index.max * scale,
                    ..first
                }
            }
            1 if first.stores[0] == first.stores[1] && second.stores[0] == second.stores[1] => {
                let choice = self.condition(spread).value;
                let value = self
                    .b
                    .op(Op::Select, Type::U64, &[choice, first.value, second.value]);
                Pointer {
                    value,
                    stores: [first.stores[0], second.stores[0]],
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
        let wide = self.b.op(
            if ty.is_signed() { Op::ToI64 } else { Op::ToU64 },
            ty,
            &[index],
        );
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

    /// An access to one of the first `room` bytes from `base`. If `aligned`, it is at a multiple of its size.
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
        let Index {
            mut value,
            mut max,
            spread,
        } = self.index((room - size) / scale);
        let mut ty = self.pick(&[Type::U32, Type::U32, Type::I32]);
        let (mut guard, mut skipped) = (None, 0);
        let edge = self.rng.u32(..=max);
        match self.rng.u32(..16) {
            // The usual `if i < n`; the other lanes are past the end, or anywhere.
            choice @ 0..3 => {
                if choice == 0 {
                    value = self.operand(Type::U32, spread).value;
                }
                let count = self.uniform(Type::U32, (edge + 1).into());
                (guard, max) = (Some(self.b.op(Op::Lt, Type::U32, &[value, count])), edge);
            }
            // Negative indices from a later base.
            3 => {
                (value, ty, skipped) = (
                    self.with_constant(Op::Sub, Type::U32, value, edge.into()),
                    Type::I32,
                    edge.into(),
                )
            }
            // The index wraps past `edge`, so the lanes on one side of it are far away.
            4 | 5 => {
                let shift = (if ty.is_signed() { 1u32 << 31 } else { 0 }).wrapping_sub(edge + 1);
                let (is_low_side, by) = (self.rng.bool(), self.uniform(Type::U32, shift.into()));
                guard = Some(self.with_constant(
                    if is_low_side { Op::Le } else { Op::Gt },
                    Type::U32,
                    value,
                    edge.into(),
                ));
                value = self.b.op(Op::Add, Type::U32, &[value, by]);
                let first = if is_low_side {
                    shift
                } else {
                    shift.wrapping_add(edge + 1)
                };
                skipped = -ty.int_value(first.into()) as i64;
                // There is room where the far lanes would be had they not wrapped, so overlooking that shows.
                max -= if is_low_side { 0 } else { max.min(edge + 1) };
                guard = guard.filter(|_| !(self.reckless && self.rng.bool()));
            }
            _ => {}
        }
        let displacement = if !aligned && self.one_in(8) {
            self.rng.u32(1..9).min(room - size - max * scale)
        } else {
            0
        };
        let offset = (skipped * i64::from(scale) + i64::from(displacement)) as u64;
        if offset != 0 {
            let offset = self.uniform(Type::U64, offset);
            base = Some(base.map_or(offset, |base| {
                self.b.op(Op::Add, Type::U64, &[base, offset])
            }));
        }
        value = self.under_exec(value, Type::U32);
        let mut access = Access {
            scale,
            ..Access::element(space, cell, base, value, ty)
        };
        match self.rng.u32(..if self.exec.is_some() { 4 } else { 10 }) {
            0 | 1 => access = Access::at(space, cell, self.advance(base, value, ty, scale)),
            2 => {
                access.index = Some((
                    self.b.op(Op::ToI64, ty, &[value]),
                    self.pick(&[Type::I64, Type::U64]),
                ))
            }
            _ => {}
        }
        if !aligned && self.one_in(if self.reckless { 8 } else { 40 }) {
            // An address that may be anything, in a branch that no lane takes.
            let (ty, keeps_base) = (
                self.pick(&[Type::U64, Type::I64, Type::I32]),
                self.rng.bool(),
            );
            let edge: u64 = self.pick(&[0, 0, 1 << 31, 1 << 32, 1 << 63]);
            let near_edge = edge.wrapping_sub(self.rng.u64(..=u64::from(size)));
            match if self.rng.bool() {
                self.uniform(ty, near_edge)
            } else {
                self.operand(ty, spread).value
            } {
                wild if ty != Type::I32 && self.rng.bool() => {
                    access = Access::at(space, cell, wild)
                }
                wild if ty == Type::I32 || keeps_base => access.index = Some((wild, ty)),
                wild => access.base = Some(wild),
            }
            guard = Some(self.never());
        }
        let guard = guard.filter(|_| !(self.reckless && self.one_in(3)));
        Aimed {
            access,
            guard,
            end: max * scale + displacement + size,
        }
    }
}
