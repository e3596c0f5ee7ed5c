//! Emits the lane operations of a stretch for one strip of lanes.
//!
//! Within a strip, values stay in vector registers. Slots and memory are read where they are first
//! needed, which keeps few values alive, unless the stretch may change what is read.

use super::function::Emitter;
use super::ops::scalar_type;
use super::stretch::Usages;
use super::vector::{QUAD, Quad, halves, vector_type};
use crate::plan::{Home, LaneAccess, LaneOp, Lanes, Reg, Slot};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types::*};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Op, Space, Type};

/// A value in each quad of a strip.
pub type Quads = SmallVec<[Quad; 4]>;

/// What is made before a stretch's loop.
#[derive(Default)]
pub struct Hoisted {
    pub splats: FxHashMap<Reg, Value>,
    pub pointers: FxHashMap<Reg, Value>,
    /// The spaces that the stretch stores to, from which no load may be put off.
    pub stored: SmallVec<[Space; 2]>,
}

/// Some quads of adjacent lanes, all in one run.
pub struct Strip<'s> {
    pub hoisted: &'s Hoisted,
    /// The strip starts at this lane plus `position`.
    pub first: u32,
    /// The lanes that earlier rounds have done, if there is a loop.
    pub position: Option<Value>,
    pub quads: u32,
    /// The slots that are in registers.
    pub values: FxHashMap<Slot, Quads>,
    /// For a base and a stride, `base + position * stride`.
    pub addresses: FxHashMap<(Value, u32), Value>,
    /// The loads that are put off until their slot is read.
    loads: FxHashMap<Slot, &'s LaneAccess>,
    /// The masks that have been spread over the lanes.
    masks: FxHashMap<Reg, Quads>,
}

impl<'s> Strip<'s> {
    pub fn new(hoisted: &'s Hoisted, first: u32, position: Option<Value>, quads: u32) -> Self {
        Self {
            hoisted,
            first,
            position,
            quads,
            values: FxHashMap::default(),
            addresses: FxHashMap::default(),
            loads: FxHashMap::default(),
            masks: FxHashMap::default(),
        }
    }

    /// A value of `ty`, from a function that makes each of its vectors, given its first lane.
    pub fn each_vector(&self, ty: Type, mut vector: impl FnMut(u32) -> Value) -> Quads {
        let lanes_per_vector = QUAD as usize / halves(ty);
        let mut quads = Quads::new();
        for quad in 0..self.quads {
            let firsts = (quad * QUAD..(quad + 1) * QUAD).step_by(lanes_per_vector);
            quads.push(firsts.map(&mut vector).collect());
        }
        quads
    }
}

impl Emitter<'_, '_> {
    /// Emits one strip, and moves on to the next. `totals` are the ballots and reductions so far.
    pub fn strip<'s>(
        &mut self,
        strip: &mut Strip<'s>,
        ops: &'s [LaneOp],
        usages: &Usages,
        totals: &mut [Value],
    ) {
        let mut totals = totals.iter_mut();
        for (position, op) in ops.iter().enumerate() {
            let Some(dst) = self.lane_op(strip, op, &mut totals) else {
                continue;
            };

            // A slot that outlives the stretch goes to memory after its last write.
            let is_last_write = usages[&dst].last_write == Some(position);
            if is_last_write && self.plan.slot(dst).home != Home::Local {
                self.save(strip, dst);
            }
        }

        strip.values.clear();
        strip.loads.clear();
        strip.masks.clear();
        strip.first += strip.quads * QUAD;
    }

    /// Emits one operation, and gives the slot for which it has made a value.
    fn lane_op<'s>(
        &mut self,
        strip: &mut Strip<'s>,
        lane_op: &'s LaneOp,
        totals: &mut std::slice::IterMut<Value>,
    ) -> Option<Slot> {
        let (dst, value) = match lane_op {
            LaneOp::Pure { dst, op, ty, args } => (*dst, self.lane_pure(strip, *op, *ty, args)),
            LaneOp::Move { dst, src } => (*dst, self.bits_of(strip, src, self.plain_type(*dst))),
            LaneOp::Load { dst, from } => {
                strip.values.remove(dst);
                strip.loads.insert(*dst, from);
                let may_change = from
                    .pointer
                    .space()
                    .is_some_and(|space| strip.hoisted.stored.contains(&space));
                if self.plan.slot(*dst).home == Home::Local && !may_change {
                    return None;
                }
                (*dst, self.slot_bits(strip, *dst, self.plain_type(*dst)))
            }
            LaneOp::Store { to, src } => {
                self.store(strip, to, src);
                return None;
            }
            LaneOp::Ballot { src, .. } => {
                let total = totals.next().expect("each ballot has a total");
                *total = self.ballot(strip, *src, *total);
                return None;
            }
            LaneOp::Reduce { op, ty, src, .. } => {
                let total = totals.next().expect("each reduction has a total");
                for quad in self.quads(strip, src, *ty) {
                    *total = self.ops.vector(*op, *ty, &[smallvec![*total], quad])[0];
                }
                return None;
            }
            LaneOp::WideLoad { .. } | LaneOp::WideStore { .. } => {
                unreachable!("the legaliser splits wide accesses")
            }
        };
        strip.values.insert(dst, value);
        Some(dst)
    }

    /// A type with the size of a slot's values.
    fn plain_type(&self, slot: Slot) -> Type {
        match self.plan.slot(slot).size {
            8 => Type::U64,
            _ => Type::U32,
        }
    }

    fn is_zero(&self, lanes: &Lanes) -> bool {
        let is_zero = |&reg: &Reg| self.plan.constant(reg) == Some(0);
        matches!(lanes, Lanes::Runs(runs, 0) if runs.iter().all(is_zero))
    }

    fn lane_pure(&mut self, strip: &mut Strip, op: Op, ty: Type, args: &[Lanes]) -> Quads {
        // A boolean is all ones or all zeros, so this select is a plain `and`.
        if op == Op::Select && ty.bits() == 32 && self.is_zero(&args[2]) {
            return self.lane_pure(strip, Op::And, Type::U32, &args[..2]);
        }

        let mut operands: SmallVec<[Quads; 3]> = SmallVec::new();
        for (position, (operand, arg)) in op.info().operands.iter().zip(args).enumerate() {
            // Every vector unit can shift all lanes by one scalar.
            let is_count = position == 1 && matches!(op, Op::Shl | Op::Shr);
            if is_count && let Lanes::Runs(runs, 0) = arg {
                let count = self.read_as(self.place_in_run(runs, strip.first).reg, I32);
                operands.push(smallvec![smallvec![count]; strip.quads as usize]);
            } else {
                operands.push(self.quads(strip, arg, operand.resolve(ty)));
            }
        }

        let mut results = Quads::new();
        for quad in 0..strip.quads as usize {
            let args: SmallVec<[Quad; 3]> = operands.iter().map(|all| all[quad].clone()).collect();
            results.push(self.ops.vector(op, ty, &args));
        }
        results
    }

    /// The strip's part of a value, as vectors of `ty`.
    pub fn quads(&mut self, strip: &mut Strip, lanes: &Lanes, ty: Type) -> Quads {
        let mut quads = self.bits_of(strip, lanes, ty);

        // A splat is the same vector again and again, and is cast only once.
        let mut previous = None;
        for vector in quads.iter_mut().flatten() {
            let cast = match previous {
                Some((original, cast)) if original == *vector => cast,
                _ => self.ops.cast(*vector, vector_type(ty)),
            };
            previous = Some((*vector, cast));
            *vector = cast;
        }
        quads
    }

    /// The strip's part of a value, as vectors of `ty` or of another type of its width.
    pub fn bits_of(&mut self, strip: &mut Strip, lanes: &Lanes, ty: Type) -> Quads {
        match lanes {
            Lanes::Slot(slot) => self.slot_bits(strip, *slot, ty),
            Lanes::Runs(runs, 0) => self.splat(strip, runs, ty),
            Lanes::Runs(runs, stride) => self.ramp(strip, runs, *stride, ty),
            Lanes::Bits(mask) => {
                if let Some(known) = strip.masks.get(mask) {
                    return known.clone();
                }
                let quads = self.spread_mask(strip, *mask);
                strip.masks.insert(*mask, quads.clone());
                quads
            }
        }
    }

    fn slot_bits(&mut self, strip: &mut Strip, slot: Slot, ty: Type) -> Quads {
        if let Some(known) = strip.values.get(&slot) {
            return known.clone();
        }
        let quads = match strip.loads.get(&slot) {
            Some(&from) => self.load(strip, from, ty),
            None => self.restore(strip, slot, ty),
        };
        strip.values.insert(slot, quads.clone());
        quads
    }

    /// The scalar of the strip's run, in every lane.
    fn splat(&mut self, strip: &Strip, runs: &[Reg], ty: Type) -> Quads {
        let reg = self.place_in_run(runs, strip.first).reg;
        let is_bool = self.plan.reg(reg).ty == Type::Bool;
        let splat = match self.plan.constant(reg) {
            Some(bits) if is_bool => self.ops.constant(I32X4, bits.wrapping_neg()),
            Some(bits) => self.ops.constant(vector_type(ty), bits),
            None => strip.hoisted.splats[&reg],
        };
        strip.each_vector(ty, |_| splat)
    }

    /// The scalar of the strip's run, plus `stride` for each lane into the run.
    fn ramp(&mut self, strip: &Strip, runs: &[Reg], stride: u64, ty: Type) -> Quads {
        let place = self.place_in_run(runs, strip.first);
        let (scalar, vector) = (scalar_type(ty.unsigned()), vector_type(ty.unsigned()));

        // Earlier rounds are added to the scalar. The rest is a constant for each lane.
        let mut start = self.read_as(place.reg, scalar);
        if let Some(position) = strip.position {
            let mut passed = self.ops.cast(position, scalar);
            if stride != 1 {
                let stride = self.ops.constant(scalar, stride.into());
                passed = self.ops.b.ins().imul(passed, stride);
            }
            start = self.ops.b.ins().iadd(start, passed);
        }
        let start = self.ops.b.ins().splat(vector, start);

        strip.each_vector(ty, |first| {
            let first = u64::from(place.lanes_before + first);
            let step_of = |lane| stride.wrapping_mul(first + lane);
            let steps = self.ops.vector_constant(vector, step_of);
            self.ops.b.ins().iadd(start, steps)
        })
    }

    /// Each lane tests its own bit, in a 32-bit part of the mask that holds the whole strip's.
    fn spread_mask(&mut self, strip: &Strip, mask: Reg) -> Quads {
        let mut bits = self.read(mask);
        if let Some(position) = strip.position {
            bits = self.ops.b.ins().ushr(bits, position);
        }
        let mut first_bit = strip.first;
        if first_bit + strip.quads * QUAD > u32::BITS {
            bits = self.ops.b.ins().ushr_imm_u(bits, i64::from(first_bit));
            first_bit = 0;
        }
        let bits = self.ops.cast(bits, I32);
        let bits = self.ops.b.ins().splat(I32X4, bits);

        strip.each_vector(Type::Bool, |first| {
            let bit_of = |lane: u64| 1u64 << (u64::from(first_bit + first) + lane);
            let own = self.ops.vector_constant(I32X4, bit_of);
            let set = self.ops.b.ins().band(bits, own);
            self.ops.b.ins().icmp(IntCC::Equal, set, own)
        })
    }

    /// Adds the strip's bits to the mask in `total`.
    fn ballot(&mut self, strip: &mut Strip, src: Slot, total: Value) -> Value {
        // Narrow the booleans until one vector holds them all, and take each one's top bit.
        let quads = self.quads(strip, &Lanes::Slot(src), Type::Bool);
        let mut vectors: SmallVec<[Value; 4]> = quads.into_iter().flatten().collect();
        while vectors.len() > 1 {
            let narrow = |pair: &[Value]| self.ops.b.ins().snarrow(pair[0], pair[1]);
            vectors = vectors.chunks(2).map(narrow).collect();
        }
        let bits = self.ops.b.ins().vhigh_bits(I32, vectors[0]);
        let mut bits = self.ops.cast(bits, self.ops.type_of(total));

        // The wave's first strip starts the mask. Any other moves its bits to their place.
        if strip.first == 0 && strip.position.is_none() {
            return bits;
        }
        if let Some(position) = strip.position {
            bits = self.ops.b.ins().ishl(bits, position);
        }
        if strip.first != 0 {
            bits = self.ops.b.ins().ishl_imm_u(bits, i64::from(strip.first));
        }
        self.ops.b.ins().bor(total, bits)
    }
}
