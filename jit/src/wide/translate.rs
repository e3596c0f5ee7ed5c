//! Turns the steps of a unit into vector code.
//!
//! A *strip* is the lanes of one vector. Every strip of the wave is written out, so a value can stay
//! in its register from one stretch of the unit to the next.

use super::code::{Address, Class, Code, Lasts, Operand, QUAD, Step as CodeStep, Stored, Value};
use super::forms;
use super::ops::{Ops, Parts};
use super::unit::{Scalars, field_of};
use crate::options::{Optimisation, Switches};
use crate::plan::{LaneOp, Lanes, Plan, Reg, Slot, Step, Touch, lane_bytes};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use wavejit_ir::{Op, Type};

/// More strips than this at once hide no more latency.
const MAX_INTERLEAVED: u32 = 4;

pub struct Translator<'a> {
    pub plan: &'a Plan,
    pub switches: &'a Switches,
    pub ops: Ops<'a>,
    pub scalars: Scalars<'a>,
    /// See [`super::unit::slots_to_save`].
    must_save: &'a [bool],
    /// What the unit has read from each strip of a slot, or written to it.
    slots: FxHashMap<(Slot, u32), Parts>,
    /// The strips of the masks that have been spread over the lanes, by where the mask is.
    spread_masks: FxHashMap<(Address, u32), Value>,
}

impl<'a> Translator<'a> {
    pub fn new(
        plan: &'a Plan,
        switches: &'a Switches,
        ops: Ops<'a>,
        scalars: Scalars<'a>,
        must_save: &'a [bool],
    ) -> Self {
        Self {
            plan,
            switches,
            ops,
            scalars,
            must_save,
            slots: FxHashMap::default(),
            spread_masks: FxHashMap::default(),
        }
    }

    pub fn code(&mut self) -> &mut Code<'a> {
        &mut self.ops.code
    }

    /// The strips of a wave. The last may have lanes to spare, for which slots have room.
    pub fn strips(&self) -> Range<u32> {
        0..self.plan.variant.lanes().div_ceil(self.ops.code.lanes())
    }

    /// The wave's lanes in a strip, spare ones included.
    pub fn lanes_of(&self, strip: u32) -> Range<u32> {
        let lanes = self.ops.code.lanes();
        strip * lanes..(strip + 1) * lanes
    }

    pub fn step(&mut self, step: &Step) {
        match step {
            Step::Stretch(ops) => self.stretch(ops),
            &Step::Shuffle { dst, src, sources } => self.shuffle(dst, src, sources),
            Step::Permute { dst, src, sources } => self.permute(*dst, *src, sources),
            Step::Declare(_) => {}
            &Step::Pure { dst, op, ty, args } => self.scalar(dst, op, ty, args),
            _ => unreachable!("no other step is part of a unit"),
        }
    }

    /// A scalar operation of a whole loop that the general registers lack. Every lane does it.
    fn scalar(&mut self, dst: Reg, op: Op, ty: Type, args: [Reg; 3]) {
        let operands = op.info().operands.iter().zip(args);
        let args: SmallVec<[Parts; 3]> = operands
            .map(|(operand, arg)| self.operand(&Lanes::splat(arg), operand.resolve(ty), 0))
            .collect();
        let result = self.ops.pure(op, ty, &args)[0];
        let result = Operand::Use(self.ops.as_vector(result), QUAD);

        // Eight bytes of a shorter result would be two lanes.
        let form = match lane_bytes(op.result_type(ty)) {
            4 => forms::STORE_4,
            _ => forms::STORE_8,
        };
        let to = Operand::Memory(self.scalars.output(dst));
        self.code().push(form, &[to, result]);
    }

    fn stretch(&mut self, ops: &[LaneOp]) {
        let lives = lives(ops);
        let strips: Vec<u32> = self.strips().collect();

        // A ballot or a reduction takes a value from each strip.
        let mut totals: Vec<Vec<Value>> = vec![Vec::new(); ops.len()];
        for group in strips.chunks(self.strips_at_once(ops) as usize) {
            for (position, (op, total)) in ops.iter().zip(&mut totals).enumerate() {
                for &strip in group {
                    total.extend(self.lane_op(op, strip));
                    op.touches(&mut |touch| {
                        if let Touch::WriteLanes(slot) = touch
                            && lives[&slot].last_write == Some(position)
                        {
                            self.save(slot, strip);
                        }
                    });
                }
            }
        }

        for (op, total) in ops.iter().zip(totals) {
            match *op {
                LaneOp::Ballot { dst, .. } => self.ballot(dst, &total),
                LaneOp::Reduce {
                    dst,
                    op,
                    ty,
                    identity,
                    ..
                } => self.reduce(dst, (op, ty), identity, total),
                _ => {}
            }
        }

        // A pointer may lead into a slot, whose home the next stretch is free to use.
        self.code().steps.push(CodeStep::Settle(None));
    }

    /// How many strips go through a stretch side by side: as many as the registers hold.
    fn strips_at_once(&self, ops: &[LaneOp]) -> u32 {
        let registers = if self.ops.code.is_avx512() { 30 } else { 14 };
        let most = most_alive(self.plan, ops, |_| true).max(1);
        let fitting = (registers / most).clamp(1, MAX_INTERLEAVED);
        if fitting > 1 && self.switches.take(Optimisation::WideStrips) {
            1 << fitting.ilog2()
        } else {
            1
        }
    }

    /// Makes one strip of an operation. Gives that strip's share of a ballot or a reduction.
    fn lane_op(&mut self, lane_op: &LaneOp, strip: u32) -> Option<Value> {
        match lane_op {
            LaneOp::Pure { dst, op, ty, args } => {
                let operands = op.info().operands.iter().zip(args);
                let args: SmallVec<[Parts; 3]> = operands
                    .map(|(operand, arg)| self.operand(arg, operand.resolve(*ty), strip))
                    .collect();
                let result = self.ops.pure(*op, *ty, &args);
                self.write(*dst, strip, result);
            }
            LaneOp::Move { dst, src } => {
                let moved = self.as_it_is(src, strip);
                self.write(*dst, strip, moved);
            }
            LaneOp::Load { dst, from } => self.load(from, std::slice::from_ref(dst), strip),
            LaneOp::WideLoad { dsts, from } => self.load(from, dsts, strip),
            LaneOp::Store { to, .. } | LaneOp::WideStore { to, .. } => {
                self.store(to, lane_op.operands(), strip);
            }
            LaneOp::Ballot { src, .. } => {
                return Some(self.operand(&Lanes::Slot(*src), Type::Bool, strip)[0]);
            }
            LaneOp::Reduce { ty, src, .. } => return Some(self.operand(src, *ty, strip)[0]),
        }
        None
    }

    pub fn write(&mut self, slot: Slot, strip: u32, parts: Parts) {
        self.slots.insert((slot, strip), parts);
    }

    /// The address of each vector of a slot's strip.
    fn home(&self, slot: Slot, strip: u32) -> impl Iterator<Item = Address> + use<> {
        let (info, bytes) = (self.plan.slot(slot), self.ops.code.bytes);
        let start = Address::from(field_of(info.home).expect("the slot outlives its stretch"));
        let vectors = info.size / 4;
        (strip * vectors..(strip + 1) * vectors).map(move |vector| start.plus(vector * bytes))
    }

    /// Stores a strip of a slot in its home, if anything will look for it there.
    pub fn save(&mut self, slot: Slot, strip: u32) {
        if !self.must_save[slot.0 as usize] {
            return;
        }
        for (value, address) in self
            .read(slot, strip)
            .into_iter()
            .zip(self.home(slot, strip))
        {
            let vector = self.ops.as_vector(value);
            self.code().steps.push(CodeStep::Save(vector, address));
        }
    }

    fn read(&mut self, slot: Slot, strip: u32) -> Parts {
        if let Some(known) = self.slots.get(&(slot, strip)) {
            return known.clone();
        }

        let mut parts = Parts::new();
        for address in self.home(slot, strip) {
            let stored = Stored {
                address,
                broadcast: None,
                lasts: Lasts::UntilSaved,
            };
            parts.push(self.code().fetch(Class::Vector, stored));
        }
        self.write(slot, strip, parts.clone());
        parts
    }

    /// A strip of a value, in the class of registers that suits `ty`.
    pub fn operand(&mut self, lanes: &Lanes, ty: Type, strip: u32) -> Parts {
        let mut parts = self.as_it_is(lanes, strip);
        parts[0] = match ty {
            Type::Bool => self.ops.as_boolean(parts[0]),
            _ => self.ops.as_vector(parts[0]),
        };
        parts
    }

    fn as_it_is(&mut self, lanes: &Lanes, strip: u32) -> Parts {
        match lanes {
            Lanes::Slot(slot) => self.read(*slot, strip),
            Lanes::Runs(runs, stride) => self.runs(runs, *stride, strip),
            Lanes::Bits(mask) => smallvec![self.mask(*mask, strip)],
        }
    }

    /// The lanes of each vector in a strip of values that have `size` bytes.
    pub fn lanes_by_vector(
        &self,
        strip: u32,
        size: u32,
    ) -> impl Iterator<Item = Range<u32>> + use<> {
        let count = self.ops.code.bytes / size;
        let firsts = self.lanes_of(strip).step_by(count as usize);
        firsts.map(move |first| first..first + count)
    }

    /// The scalar of each lane's run, plus `stride` for each lane into the run.
    fn runs(&mut self, runs: &[Reg], stride: u64, strip: u32) -> Parts {
        let size = lane_bytes(self.plan.reg(runs[0]).ty);
        let run_lanes = self.plan.variant.lanes() / runs.len() as u32;

        let mut parts = Parts::new();
        for lanes in self.lanes_by_vector(strip, size) {
            let first = lanes.start;
            let mut value = self.by_run(lanes, runs.len(), |this, run| this.splat(runs[run]));
            if stride != 0 {
                let steps = self.code().dwords(|dword| {
                    let lane = first + dword * 4 / size;
                    let step = stride.wrapping_mul((lane % run_lanes).into());
                    (step >> (8 * (dword * 4 % size))) as u32
                });
                value = self.ops.add(size, value, steps);
            }
            parts.push(value);
        }
        parts
    }

    /// A vector for these lanes, in which each has the value that `of_run` gives for its run.
    pub fn by_run(
        &mut self,
        lanes: Range<u32>,
        runs: usize,
        mut of_run: impl FnMut(&mut Self, usize) -> Value,
    ) -> Value {
        let run_lanes = self.plan.variant.lanes() / runs as u32;
        let run_of = |lane: u32| (runs - 1).min((lane / run_lanes) as usize);
        let dwords_per_lane = self.ops.code.lanes() / lanes.len() as u32;

        let mut value = of_run(self, run_of(lanes.start));
        for run in run_of(lanes.start) + 1..=run_of(lanes.end - 1) {
            let first_dword = (run as u32 * run_lanes - lanes.start) * dwords_per_lane;
            let later = of_run(self, run);
            value = self
                .ops
                .select_dwords(u32::MAX << first_dword, later, value);
        }
        value
    }

    /// A scalar in every lane.
    fn splat(&mut self, reg: Reg) -> Value {
        let ty = self.plan.reg(reg).ty;
        match self.plan.constant(reg) {
            Some(bits) if ty == Type::Bool => self.code().splat(4, (bits as u64).wrapping_neg()),
            Some(bits) => self.code().splat(lane_bytes(ty), bits as u64),
            None => {
                let address = self.scalars.input(reg).into();
                self.code()
                    .lasting(Class::Vector, address, Some(lane_bytes(ty)))
            }
        }
    }

    /// The boolean of each lane's bit in a mask.
    pub fn mask(&mut self, mask: Reg, strip: u32) -> Value {
        let first = self.lanes_of(strip).start;
        if let Some(bits) = self.plan.constant(mask) {
            return self.code().constant_mask((bits >> first) as u32);
        }

        let address = Address::from(self.scalars.input(mask));
        if self.ops.code.is_avx512() {
            return self
                .code()
                .lasting(Class::Mask, address.plus(first / 8), None);
        }
        if let Some(&known) = self.spread_masks.get(&(address, strip)) {
            return known;
        }

        let dword = address.plus(first / u32::BITS * 4);
        let bits = self.code().lasting(Class::Vector, dword, Some(4));
        let spread = self.ops.test_own_bits(bits, first % u32::BITS);
        self.spread_masks.insert((address, strip), spread);
        spread
    }
}

/// The most vectors that one strip of a stretch needs at once for the slots that `counts` picks.
pub fn most_alive(plan: &Plan, ops: &[LaneOp], counts: impl Fn(Slot) -> bool) -> u32 {
    let mut changes = vec![0i32; ops.len()];
    for (slot, life) in lives(ops) {
        if counts(slot) {
            let vectors = plan.slot(slot).size as i32 / 4;
            changes[life.first] += vectors;
            changes[life.last] -= vectors;
        }
    }

    let (mut alive, mut most) = (0, 0);
    for change in changes {
        alive += change;
        most = alive.max(most);
    }
    most as u32
}

/// Where a stretch uses a slot, as positions among its operations.
struct Life {
    first: usize,
    last: usize,
    last_write: Option<usize>,
}

fn lives(ops: &[LaneOp]) -> FxHashMap<Slot, Life> {
    let mut lives = FxHashMap::default();
    for (position, op) in ops.iter().enumerate() {
        op.touches(&mut |touch| {
            if let Touch::ReadLanes(slot) | Touch::WriteLanes(slot) = touch {
                let life = lives.entry(slot).or_insert(Life {
                    first: position,
                    last: position,
                    last_write: None,
                });
                life.last = position;
                if matches!(touch, Touch::WriteLanes(_)) {
                    life.last_write = Some(position);
                }
            }
        });
    }
    lives
}
