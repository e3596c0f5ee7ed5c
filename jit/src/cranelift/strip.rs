//! Emits the lane operations of a stretch for one strip of lanes.
//!
//! Within a strip, values stay in vector registers. Slots and memory are read where they are first needed, which
//! keeps few values alive; the scheduler has made sure that nothing in the stretch changes what is read.

use super::function::Emitter;
use super::ops::scalar_type;
use super::stretch::Usage;
use super::vector::QUAD;
use super::vector::{Quad, halves, vector_type};
use crate::plan::{Home, LaneOp, Lanes, Reg, Slot};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types::*};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Op, Type};

/// A value in each quad of a strip.
pub type Quads = SmallVec<[Quad; 4]>;

/// What is made before a stretch's loop.
#[derive(Default)]
pub struct Hoisted {
    pub splats: FxHashMap<Reg, Value>,
    pub scalars: FxHashMap<Reg, Value>,
}

/// Some quads of adjacent lanes, all in one run.
pub struct Strip<'s> {
    pub hoisted: &'s Hoisted,
    /// The strip starts at this lane plus `position`, which is absent where there is no loop.
    pub first: u32,
    pub position: Option<Value>,
    pub quads: u32,
    pub values: FxHashMap<Slot, Quads>,
    /// The sums of a base and `position` times a size.
    pub addresses: FxHashMap<(Value, u32), Value>,
    loads: FxHashMap<Slot, &'s LaneOp>,
    masks: FxHashMap<Reg, Quads>,
}

impl<'s> Strip<'s> {
    pub fn new(hoisted: &'s Hoisted, first: u32, position: Option<Value>, quads: u32) -> Self {
        let (values, addresses, loads, masks) = Default::default();
        Self {
            hoisted,
            first,
            position,
            quads,
            values,
            addresses,
            loads,
            masks,
        }
    }
}

impl Emitter<'_, '_> {
    /// Emits one strip, and moves on to the next. `totals` are the ballots and reductions so far.
    pub fn strip<'s>(
        &mut self,
        strip: &mut Strip<'s>,
        ops: &'s [LaneOp],
        usages: &FxHashMap<Slot, Usage>,
        totals: &mut [Value],
    ) {
        let mut totals = totals.iter_mut();
        let mut carried = Vec::new();
        for (position, op) in ops.iter().enumerate() {
            let (dst, value) = match *op {
                LaneOp::Pure {
                    dst,
                    op,
                    ty,
                    ref args,
                } => (dst, self.lane_pure(strip, op, ty, args)),
                LaneOp::Move { dst, ref src } => {
                    (dst, self.bits_of(strip, src, self.plain_type(dst)))
                }
                LaneOp::Load { dst, .. } => {
                    strip.loads.insert(dst, op);
                    if self.plan.slot(dst).home == Home::Local {
                        continue;
                    }
                    (
                        dst,
                        self.bits_of(strip, &Lanes::Slot(dst), self.plain_type(dst)),
                    )
                }
                LaneOp::WideLoad { .. } | LaneOp::WideStore { .. } => {
                    unreachable!("the legaliser splits wide accesses")
                }
                LaneOp::Store { ref to, ref src } => {
                    let crate::plan::Pattern::Strided(stride) = to.pattern else {
                        unreachable!("the legaliser expands scatters")
                    };
                    self.store(strip, to.cell, &to.pointer, stride, src, to.mask);
                    continue;
                }
                LaneOp::Ballot { src, .. } => {
                    let total = totals.next().expect("each ballot has a total");
                    *total = self.ballot(strip, src, *total);
                    continue;
                }
                LaneOp::Reduce {
                    op, ty, ref src, ..
                } => {
                    let total = totals.next().expect("each reduction has a total");
                    for quad in self.quads(strip, src, ty) {
                        *total = self.ops.vector(op, ty, &[smallvec![*total], quad])[0];
                    }
                    continue;
                }
            };
            strip.values.insert(dst, value);
            let usage = usages[&dst];
            if usage.last_write == Some(position) && self.plan.slot(dst).home != Home::Local {
                if usage.is_carried {
                    carried.push(dst)
                } else {
                    self.save(strip, dst)
                }
            }
        }
        carried.into_iter().for_each(|slot| self.save(strip, slot));
        strip.values.clear();
        strip.masks.clear();
        strip.first += strip.quads * QUAD;
    }

    fn plain_type(&self, slot: Slot) -> Type {
        if self.plan.slot(slot).size == 8 {
            Type::U64
        } else {
            Type::U32
        }
    }

    fn lane_pure(&mut self, strip: &mut Strip, op: Op, ty: Type, args: &[Lanes]) -> Quads {
        if let (Op::Select, 32, Some(Lanes::Runs(runs, 0))) = (op, ty.bits(), args.get(2))
            && runs
                .iter()
                .all(|&reg| self.plan.reg(reg).home == Home::Const(0))
        {
            return self.lane_pure(strip, Op::And, Type::U32, &args[..2]);
        }
        let operands =
            op.info()
                .operands
                .iter()
                .zip(args)
                .enumerate()
                .map(|(position, (operand, arg))| match arg {
                    Lanes::Runs(runs, 0) if position == 1 && matches!(op, Op::Shl | Op::Shr) => {
                        let count = self.read_as(self.run_at(runs, strip.first).0, I32);
                        smallvec![smallvec![count]; strip.quads as usize]
                    }
                    _ => self.quads(strip, arg, operand.resolve(ty)),
                });
        let operands: SmallVec<[Quads; 3]> = operands.collect();
        let quad = |quad: usize| {
            let args: SmallVec<[_; 3]> = operands
                .iter()
                .map(|operand| operand[quad].clone())
                .collect();
            self.ops.vector(op, ty, &args)
        };
        (0..strip.quads as usize).map(quad).collect()
    }

    /// The strip's part of a value, as vectors of `ty`.
    pub fn quads(&mut self, strip: &mut Strip, lanes: &Lanes, ty: Type) -> Quads {
        let mut quads = self.bits_of(strip, lanes, ty);
        let mut last = None;
        for vector in quads.iter_mut().flatten() {
            let same = last.filter(|&(from, _)| from == *vector);
            let cast = same.map_or_else(|| self.ops.cast(*vector, vector_type(ty)), |(_, to)| to);
            last = Some((std::mem::replace(vector, cast), cast));
        }
        quads
    }

    /// The strip's part of a value, as vectors of `ty` or of another type of its width.
    pub fn bits_of(&mut self, strip: &mut Strip, lanes: &Lanes, ty: Type) -> Quads {
        match lanes {
            Lanes::Slot(slot) => strip.values.get(slot).cloned().unwrap_or_else(|| {
                let quads = match strip.loads.get(slot) {
                    Some(&LaneOp::Load { from, .. }) => {
                        self.load(strip, from.cell, &from.pointer, from.pattern, ty)
                    }
                    _ => self.restore(strip, *slot, ty),
                };
                strip.values.insert(*slot, quads.clone());
                quads
            }),
            Lanes::Runs(runs, stride) => self.spread(strip, runs, *stride, ty),
            Lanes::Bits(mask) => strip.masks.get(mask).cloned().unwrap_or_else(|| {
                let quads = self.expand_mask(strip, *mask);
                strip.masks.insert(*mask, quads.clone());
                quads
            }),
        }
    }

    fn spread(&mut self, strip: &Strip, runs: &[Reg], stride: u64, ty: Type) -> Quads {
        let (reg, past) = self.run_at(runs, strip.first);
        let (info, int, vectors) = (self.plan.reg(reg), ty.unsigned(), halves(ty) as u64);
        let splat = match (stride, info.home) {
            (0, Home::Const(bits)) if info.ty == Type::Bool => {
                self.ops.constant(I32X4, bits.wrapping_neg())
            }
            (0, Home::Const(bits)) => self.ops.constant(vector_type(ty), bits),
            (0, _) => strip.hoisted.splats[&reg],
            _ => {
                let mut first = self.read_as(reg, scalar_type(int));
                if let Some(position) = strip.position {
                    let mut steps = self.ops.cast(position, scalar_type(int));
                    if stride != 1 {
                        let stride = self.ops.constant(scalar_type(int), stride.into());
                        steps = self.ops.b.ins().imul(steps, stride);
                    }
                    first = self.ops.b.ins().iadd(first, steps);
                }
                self.ops.b.ins().splat(vector_type(int), first)
            }
        };
        let mut vector = |number: u64| {
            if stride == 0 {
                return splat;
            }
            let first = u64::from(past) + number * (4 / vectors);
            let ramp = self
                .ops
                .vector_constant(vector_type(int), |lane| (first + lane).wrapping_mul(stride));
            self.ops.b.ins().iadd(splat, ramp)
        };
        (0..u64::from(strip.quads))
            .map(|quad| {
                (0..vectors)
                    .map(|half| vector(quad * vectors + half))
                    .collect()
            })
            .collect()
    }

    fn expand_mask(&mut self, strip: &Strip, mask: Reg) -> Quads {
        let (mut bits, mut first) = (self.read(mask), strip.first);
        if let Some(position) = strip.position {
            bits = self.ops.b.ins().ushr(bits, position);
        }
        if first + strip.quads * QUAD > 32 {
            bits = self
                .ops
                .b
                .ins()
                .ushr_imm_u(bits, i64::from(std::mem::take(&mut first)));
        }
        let bits = self.ops.cast(bits, I32);
        let bits = self.ops.b.ins().splat(I32X4, bits);
        let quad = |quad: u32| {
            let own = self
                .ops
                .vector_constant(I32X4, |lane| 1 << (u64::from(first + quad * QUAD) + lane));
            let set = self.ops.b.ins().band(bits, own);
            smallvec![self.ops.b.ins().icmp(IntCC::Equal, set, own)]
        };
        (0..strip.quads).map(quad).collect()
    }

    fn ballot(&mut self, strip: &mut Strip, src: Slot, total: Value) -> Value {
        let mut masks: SmallVec<[Value; 4]> = self
            .quads(strip, &Lanes::Slot(src), Type::Bool)
            .into_iter()
            .flatten()
            .collect();
        while masks.len() > 1 {
            masks = masks
                .chunks(2)
                .map(|pair| self.ops.b.ins().snarrow(pair[0], pair[1]))
                .collect();
        }
        let bits = self.ops.b.ins().vhigh_bits(I32, masks[0]);
        let mut bits = self.ops.cast(bits, self.ops.type_of(total));
        if let Some(position) = strip.position {
            bits = self.ops.b.ins().ishl(bits, position);
        }
        match strip.first {
            0 if strip.position.is_none() => return bits,
            0 => {}
            first => bits = self.ops.b.ins().ishl_imm_u(bits, i64::from(first)),
        }
        self.ops.b.ins().bor(total, bits)
    }
}
