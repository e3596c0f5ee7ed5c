//! Takes an address apart into scalars and at most one index per lane, and finds the memory that it aims at.

use super::Lowering;
use crate::analysis::index::{Def, Index};
use crate::analysis::range::ValueRange;
use crate::analysis::shape::Shape;
use crate::context;
use crate::plan::*;
use wavejit_ir::address::{MAX_ALLOCATION, WINDOW_BITS};
use wavejit_ir::{Access, Cell, InstKind, Kernel, Op, ParamKind, Space, Type, Type::*, Value};
use wavejit_memory::Window;

/// Sums are opened up to this many terms.
const MAX_TERMS: usize = 12;

/// A value, extended to 64 bits from its type and multiplied.
#[derive(Clone, Copy)]
pub struct Term {
    pub value: Value,
    pub ty: Type,
    pub scale: u64,
}

/// An address as a constant plus terms.
pub struct Sum {
    pub constant: u64,
    /// The terms that are the same throughout each run.
    pub scalars: Vec<Term>,
    pub others: Vec<Term>,
}

/// The bytes that an access may touch.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The address of the first.
    pub start: Reg,
    pub len: Reg,
    /// Where the first lies in the host's memory.
    pub host: Reg,
    pub host_offset: i32,
}

/// For each 64-bit value, the buffer argument that it seems to point into. A wrong guess only costs time.
pub fn anchors(kernel: &Kernel, index: &Index) -> Vec<Option<Value>> {
    let buffers = kernel
        .signature
        .params
        .iter()
        .filter(|param| matches!(param.kind, ParamKind::Buffer(_)));
    let buffers: rustc_hash::FxHashSet<_> = buffers.map(|param| u64::from(param.offset)).collect();
    let mut anchors: Vec<Option<Value>> = vec![None; kernel.types.len()];
    let mut visit = |value: Value| {
        let of = |value: Value| anchors[value.index()];
        anchors[value.index()] = match index.def(value) {
            Def::Kernarg(offset) if kernel.type_of(value).bits() == 64 && buffers.contains(&offset) => {
                Some(value)
            }
            Def::Pure(Op::Add, U64, [a, b, _]) => of(a).xor(of(b)),
            Def::Pure(Op::Sub | Op::And, U64, [a, b, _]) if of(b).is_none() => of(a),
            // A loop's parameter counts if each round only adds to it.
            Def::Phi(..) => index.incoming(value).next().and_then(of).filter(|&anchor| {
                let steps =
                    |arg| matches!(index.def(arg), Def::Pure(Op::Add, U64, args) if args.contains(&value));
                index.incoming(value).all(|arg| of(arg) == Some(anchor) || steps(arg))
            }),
            _ => None,
        };
    };
    kernel.body.each_inst(&mut |inst| match &inst.kind {
        InstKind::Loop { params, .. } => params.iter().copied().for_each(&mut visit),
        _ => inst.results.iter().copied().for_each(&mut visit),
    });
    anchors
}

impl Lowering<'_> {
    pub fn sum_of(&self, access: &Access) -> Sum {
        let base = access.base.map(|value| Term {
            value,
            ty: U64,
            scale: 1,
        });
        let index = access.index.map(|(value, ty)| Term {
            value,
            ty,
            scale: access.scale.into(),
        });
        let mut pending: Vec<_> = base.into_iter().chain(index).collect();
        let mut sum = Sum {
            constant: 0,
            scalars: Vec::new(),
            others: Vec::new(),
        };
        let mut opened = 0;
        while let Some(term) = pending.pop() {
            let is_scalar = self.shapes.shape(term.value).stride() == Some(0);
            if let Some(bits) = self.index.constant(term.value) {
                sum.constant = sum
                    .constant
                    .wrapping_add((term.ty.int_value(bits) as u64).wrapping_mul(term.scale));
            } else if let Some(parts) = self
                .parts_of(term, is_scalar)
                .filter(|_| opened < MAX_TERMS)
            {
                opened += 1;
                pending.extend(parts.into_iter().flatten());
            } else if is_scalar {
                sum.scalars.push(term);
            } else {
                sum.others.push(term);
            }
        }
        // What changes least is added first, so that it can be hoisted.
        sum.scalars
            .sort_by_key(|term| self.b.plan.reg(self.in_run(term.value, 0)).level);
        sum
    }

    fn parts_of(&self, term: Term, is_scalar: bool) -> Option<[Option<Term>; 2]> {
        // A walking lane has the values that its loop uses, but not those that they were made from.
        if self
            .walk
            .is_some_and(|walk| self.index.is_defined_before(term.value, walk.label))
        {
            return None;
        }
        let Def::Pure(op, ty, [a, b, _]) = self.index.def(term.value) else {
            return None;
        };
        let part = |value, factor: u64| {
            Some(Term {
                value,
                scale: term.scale.wrapping_mul(factor),
                ..term
            })
        };
        let constant = self.index.constant(b);
        let [of_a, of_b] = [a, b].map(|value| self.shapes.range(value));
        let is_sum =
            ty.is_int() && (op == Op::Add || op == Op::Or && of_a.shares_no_bit_with(of_b));
        if term.ty.bits() == 32 {
            // Extension goes through arithmetic only where that cannot wrap.
            let fits = |exact: Option<u64>| {
                exact.is_some_and(|exact| exact <= term.ty.int_range().1 as u64)
            };
            return match (op, constant) {
                (_, Some(_)) if is_sum && fits(of_a.max.checked_add(of_b.max)) => {
                    Some([part(a, 1), part(b, 1)])
                }
                (Op::Shl, Some(count @ 0..=3)) if !is_scalar && fits(Some(of_a.max << count)) => {
                    Some([part(a, 1 << count), None])
                }
                _ => None,
            };
        }
        match (op, constant) {
            _ if is_sum && (!is_scalar || constant.is_some()) => Some([part(a, 1), part(b, 1)]),
            _ if is_scalar || !ty.is_int() => None,
            (Op::Sub, _) => Some([part(a, 1), part(b, u64::MAX)]),
            (Op::Mul, Some(factor)) => Some([part(a, factor), None]),
            (Op::Shl, Some(count)) => Some([part(a, 1 << (count % 64)), None]),
            (Op::ToU64, _) => Some([
                Some(Term {
                    value: a,
                    ty,
                    ..term
                }),
                None,
            ]),
            _ => None,
        }
    }

    pub fn is_uniform(&self, terms: &[Term]) -> bool {
        terms
            .iter()
            .all(|term| self.shapes.shape(term.value) == Shape::Uniform)
    }

    /// `start` plus the terms, in the first lane of a run.
    pub fn add_in_run(&mut self, start: Reg, terms: &[Term], run: usize) -> Reg {
        terms.iter().fold(start, |total, term| {
            let mut value = self.in_run(term.value, run);
            if term.ty.bits() == 32 {
                value = self.b.op(Op::ToU64, term.ty, &[value]);
            }
            let scaled = self.b.op_with(Op::Mul, U64, value, term.scale);
            self.b.op(Op::Add, U64, &[total, scaled])
        })
    }

    /// The range of a sum whose terms are all held in scalars, if it cannot overflow.
    pub fn range_of(&self, sum: &Sum) -> Option<ValueRange> {
        let mut range =
            ValueRange::exactly(Some(sum.constant).filter(|&constant| constant < 1 << 31)?);
        for term in sum.scalars.iter().chain(&sum.others) {
            let facts = self.shapes.range(term.value);
            (facts.max < 1 << 31 && term.scale < 1 << 20).then_some(())?;
            range.min += facts.min * term.scale;
            range.max += facts.max * term.scale;
        }
        Some(range)
    }

    /// The bounds of the memory that `access` aims at. `example` gives one of its addresses.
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
                let address = match access.base.and_then(|base| self.anchors[base.index()]) {
                    Some(anchor) => self.scalar(anchor),
                    None => example(self),
                };
                return self.window(address, writes);
            }
        };
        let (start, len) = (self.b.constant(U64, 0), self.b.constant(U64, len.into()));
        Bounds {
            start,
            len,
            host: Reg::CONTEXT,
            host_offset: offset as i32,
        }
    }

    /// Looks up the window nearest to `address`, as `Snapshot::aim` does.
    fn window(&mut self, address: Reg, writes: bool) -> Bounds {
        let b = &mut self.b;
        let rounded = b.op_with(Op::Add, U64, address, MAX_ALLOCATION);
        let number = b.op_with(Op::Shr, U64, rounded, WINDOW_BITS.into());
        let [table, last] = [context::WINDOWS, context::LAST_WINDOW]
            .map(|field| b.field(field, U64, Level::Launch));
        let position = b.op(Op::Min, U64, &[number, last]);
        let offset = b.op_with(Op::Mul, U64, position, size_of::<Window>() as u64);
        let entry = b.op(Op::Add, U64, &[table, offset]);
        let len = if writes {
            std::mem::offset_of!(Window, writable)
        } else {
            std::mem::offset_of!(Window, readable)
        };
        Bounds {
            start: b.op_with(Op::Shl, U64, number, WINDOW_BITS.into()),
            len: b.load_fixed(Cell::U64, entry, len as i32),
            host: b.load_fixed(Cell::U64, entry, std::mem::offset_of!(Window, host) as i32),
            host_offset: 0,
        }
    }
}
