//! Takes an address apart into a sum of terms, and finds the memory that it aims at.
//!
//! The more of an address is in scalars, the cheaper its check: at best it is a scalar for each
//! run plus one index that steps evenly from lane to lane.

use super::Lowering;
use crate::analysis::index::Def;
use crate::analysis::shape::Shape;
use crate::context;
use crate::plan::Reg;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Access, Op, Space, Type, Type::*, Value};

/// At most this many terms of one address are taken apart further.
const MAX_OPENED_TERMS: usize = 12;
/// A shift by up to this many bits is taken as the scale of an index, as for an element's size.
const MAX_SCALE_SHIFT: u64 = 3;

/// A value, extended to 64 bits from its type, and multiplied.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term {
    pub value: Value,
    pub ty: Type,
    pub scale: u64,
}

/// An address as a constant plus terms, modulo 2^64.
#[derive(Clone, Default)]
pub struct Sum {
    pub constant: u64,
    /// The terms that are the same throughout each run.
    pub scalars: Vec<Term>,
    /// The terms that differ from lane to lane.
    pub indices: Vec<Term>,
    /// The bytes that each lane touches there.
    pub size: u32,
}

impl Term {
    /// Whether the two differ in their scales at most.
    fn is_like(&self, other: &Self) -> bool {
        (self.value, self.ty) == (other.value, other.ty)
    }
}

impl Sum {
    fn add_scalar(&mut self, term: Term) {
        match self.scalars.iter_mut().find(|known| known.is_like(&term)) {
            Some(known) => known.scale = known.scale.wrapping_add(term.scale),
            None => self.scalars.push(term),
        }
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.scalars.iter().chain(&self.indices)
    }
}

/// The bytes that an access may touch. The address `start + i`, for `i < len`, is at
/// `host + host_offset + i` in the host's memory.
///
/// The checks rely on two things alone. `len` is at most `MAX_ALLOCATION`. And in global memory
/// `start` and `host` are equal modulo 8, so that an address is aligned just if its host address
/// is; neither need be aligned itself.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub start: Reg,
    pub len: Reg,
    pub host: Reg,
    pub host_offset: i32,
}

impl Lowering<'_> {
    pub fn sum_of(&self, access: &Access) -> Sum {
        let mut sum = self.terms_of(access);

        // What changes least is added first, so that it can be hoisted.
        let level = |term: &Term| self.b.plan.reg(self.in_run(term.value, 0)).level;
        let changes_in_walk = |term: &Term| {
            self.walk
                .is_some_and(|walk| !self.index.is_defined_before(term.value, walk.label))
        };
        sum.scalars
            .sort_by_key(|term| (level(term), changes_in_walk(term)));
        sum
    }

    /// The same in any order, for an access whose address need not have been lowered yet.
    pub fn terms_of(&self, access: &Access) -> Sum {
        let mut pending = Vec::new();
        if let Some(value) = access.base {
            let (ty, scale) = (U64, 1);
            pending.push(Term { value, ty, scale });
        }
        if let Some((value, ty)) = access.index {
            let scale = access.scale.into();
            pending.push(Term { value, ty, scale });
        }

        let mut sum = Sum {
            size: access.cell.size(),
            ..Sum::default()
        };
        let mut opened = 0;
        while let Some(term) = pending.pop() {
            let is_scalar = self.shapes.shape(term.value).stride() == Some(0);
            if let Some(bits) = self.index.constant(term.value) {
                let value = term.ty.int_value(bits) as u64;
                sum.constant = sum.constant.wrapping_add(value.wrapping_mul(term.scale));
            } else if opened < MAX_OPENED_TERMS
                && let Some(parts) = self.parts_of(term, is_scalar)
            {
                // An unrolled loop adds one scalar again and again, which makes no more terms.
                let is_known = |part: &Term| {
                    let mut known = sum.scalars.iter().chain(&pending);
                    self.shapes.is_uniform(part.value) && known.any(|other| other.is_like(part))
                };
                opened += usize::from(!parts.iter().any(is_known));
                pending.extend(parts);
            } else if is_scalar {
                sum.add_scalar(term);
            } else {
                sum.indices.push(term);
            }
        }
        sum
    }

    /// Terms that add up to `term`, if taking it apart is exact and may pay. From a scalar it pays
    /// only to split off a constant, or what a walking lane does not change.
    fn parts_of(&self, term: Term, is_scalar: bool) -> Option<SmallVec<[Term; 2]>> {
        // A walking lane has the values that its loop uses, but not those that they were made from.
        if let Some(walk) = self.walk
            && self.index.is_defined_before(term.value, walk.label)
        {
            return None;
        }
        let Def::Pure(op, ty, [a, b, _]) = self.index.def(term.value) else {
            return None;
        };
        if !ty.is_int() {
            return None;
        }

        let part = |value, factor: u64| Term {
            value,
            ty: term.ty,
            scale: term.scale.wrapping_mul(factor),
        };
        let constant = self.index.constant(b);
        let (range_a, range_b) = (self.shapes.range(a), self.shapes.range(b));
        let is_sum = op == Op::Add || (op == Op::Or && range_a.shares_no_bit_with(range_b));

        // Extending to 64 bits commutes with arithmetic only if that does not wrap in 32.
        if term.ty.bits() == 32 {
            let max = term.ty.int_max();
            let constant = constant?;
            if is_sum && range_a.max.saturating_add(range_b.max) <= max {
                return Some(smallvec![part(a, 1), part(b, 1)]);
            }
            let is_scaling = op == Op::Shl && constant <= MAX_SCALE_SHIFT && !is_scalar;
            if is_scaling && range_a.max << constant <= max {
                return Some(smallvec![part(a, 1 << constant)]);
            }
            return None;
        }

        // One index that steps evenly is better than two.
        let steps = |value| self.shapes.shape(value).stride().is_some_and(|by| by != 0);
        if matches!(op, Op::Add | Op::Or | Op::Sub) && steps(term.value) && steps(a) && steps(b) {
            return None;
        }
        if is_sum && (!is_scalar || constant.is_some() || self.walk.is_some()) {
            return Some(smallvec![part(a, 1), part(b, 1)]);
        }
        if is_scalar {
            return None;
        }
        match (op, constant) {
            (Op::Sub, _) => Some(smallvec![part(a, 1), part(b, 1u64.wrapping_neg())]),
            (Op::Mul, Some(factor)) => Some(smallvec![part(a, factor)]),
            (Op::Shl, Some(count)) => Some(smallvec![part(a, 1 << (count % 64))]),
            (Op::ToU64, _) => Some(smallvec![Term { ty, ..part(a, 1) }]),
            _ => None,
        }
    }

    pub fn is_uniform(&self, terms: &[Term]) -> bool {
        let is_uniform = |term: &Term| self.shapes.shape(term.value) == Shape::Uniform;
        terms.iter().all(is_uniform)
    }

    /// `start` plus the terms, in the first lane of a run.
    pub fn add_in_run(&mut self, start: Reg, terms: &[Term], run: usize) -> Reg {
        let mut total = start;
        for term in terms {
            let mut value = self.in_run(term.value, run);
            if term.ty.bits() == 32 {
                value = self.b.op(Op::ToU64, term.ty, &[value]);
            }
            let scaled = self.b.op_with(Op::Mul, U64, value, term.scale);
            total = self.b.op(Op::Add, U64, &[total, scaled]);
        }
        total
    }

    /// The bounds of the memory that `access` aims at. If that is a buffer with no anchor,
    /// `example` is asked for one of the addresses.
    pub fn bounds(
        &mut self,
        access: &Access,
        writes: bool,
        example: impl FnOnce(&mut Self) -> Reg,
    ) -> Bounds {
        let (offset, len) = match access.space {
            Space::Kernarg => (context::KERNARG, self.variant.kernarg_bytes),
            Space::Array(array) => {
                let layout = self.arrays.layout[array.0 as usize];
                (self.arrays.start + layout.start as u32, layout.bytes)
            }
            Space::Global => {
                let address = match access.base.and_then(|base| self.anchors.of(base)) {
                    Some(anchor) => self.scalar(anchor),
                    None => example(self),
                };
                return self.window(address, writes);
            }
        };
        Bounds {
            start: self.b.constant(U64, 0),
            len: self.b.constant(U64, len.into()),
            host: Reg::CONTEXT,
            host_offset: offset as i32,
        }
    }
}
