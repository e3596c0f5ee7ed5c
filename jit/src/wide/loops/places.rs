//! Gives each scalar of a loop one place for the whole loop: a general register, or some memory.
//!
//! The scalars that are used most for the time that they live choose first.

use super::Loop;
use super::conditions::Deferred;
use super::spans::Spans;
use crate::plan::{Home, Plan, Reg, Step, Touch};
use crate::wide::code::Field;
use crate::wide::unit::{CONTEXT, FRAME, Passed, Unit, field_of, in_context};
use iced_x86::Register::{self, *};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// `rax`, `r10` and `r11` are left for each step's own use. Those that need no saving come first.
const FOR_SCALARS: [Register; 10] = [RCX, RDX, R8, R9, RBX, RBP, R12, R13, R14, R15];

/// How much more a use counts in a block that is not cold.
const HOT_WEIGHT: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The bits past the scalar's own are zeros. A boolean is 0 or 1.
    Register(Register),
    /// Only the scalar's own bytes are there. A boolean has one.
    Memory(Field),
    Const(u64),
}

pub struct Places {
    /// Those of the registers that the plan keeps in machine registers.
    chosen: FxHashMap<Reg, Place>,
    /// The first byte of the context that is still free.
    pub end: i32,
}

/// What a loop does with a scalar.
struct Life {
    reg: Reg,
    /// Time goes on by one with each step. A step may write its result over an operand that ends there.
    times: Range<u32>,
    weight: u64,
    is_written: bool,
}

#[derive(Default)]
struct Lives {
    all: Vec<Life>,
    numbers: FxHashMap<Reg, usize>,
    /// Pairs that had better share a register: one is a copy of the other, or is computed from it.
    partners: FxHashMap<Reg, Vec<Reg>>,
}

impl Lives {
    fn mention(&mut self, reg: Reg, times: Range<u32>, weight: u64) -> &mut Life {
        let number = *self.numbers.entry(reg).or_insert(self.all.len());
        if number == self.all.len() {
            self.all.push(Life {
                reg,
                times: times.clone(),
                weight: 0,
                is_written: false,
            });
        }

        let life = &mut self.all[number];
        life.times.end = life.times.end.max(times.end);
        life.weight += weight;
        life
    }

    fn pair(&mut self, a: Reg, b: Reg) {
        self.partners.entry(a).or_default().push(b);
        self.partners.entry(b).or_default().push(a);
    }

    fn of(plan: &Plan, lp: &Loop, deferred: &Deferred) -> Self {
        let mut lives = Self::default();
        let mut time = 0;
        let mut block_starts = Vec::new();

        for block in lp.blocks(plan) {
            block_starts.push(time);
            let weight = if block.cold { 1 } else { HOT_WEIGHT };
            for step in block.steps.iter().filter(|step| !deferred.includes(step)) {
                time += 1;
                lives.add_step(step, deferred, time, weight);
            }

            time += 1;
            if let Some(tested) = block.exit.operand() {
                deferred.each_source(tested, &mut |reg| {
                    lives.mention(reg, time..time, weight);
                });
            }
        }
        block_starts.push(time);

        // What starts before an inner loop is needed again in that loop's next round.
        let first_block = *lp.positions.start();
        for inner in &plan.loops {
            if lp.positions.contains(inner.start()) && inner.end() <= lp.positions.end() {
                let start = block_starts[inner.start() - first_block];
                let end = block_starts[inner.end() + 1 - first_block];
                for life in &mut lives.all {
                    if life.times.start <= start && life.times.end > start {
                        life.times.end = life.times.end.max(end + 1);
                    }
                }
            }
        }
        lives
    }

    fn add_step(&mut self, step: &Step, deferred: &Deferred, time: u32, weight: u64) {
        let mut last_read = time;
        match step {
            Step::Move { dst, src } => self.pair(*dst, *src),
            Step::Pure { dst, args, .. } => self.pair(*dst, args[0]),
            Step::Call(call) => match call.redirects[..] {
                [only] => self.pair(only.dst, only.fast),
                // One pointer is written before the next is read.
                _ => last_read += 1,
            },
            _ => {}
        }

        // A call's operands are needed only when it is made, and a stretch takes its own from
        // memory. So for those only the pointers count.
        let is_urgent = |reg: Reg| match step {
            Step::Call(call) => {
                call.unless == Some(reg) || call.redirects.iter().any(|each| each.fast == reg)
            }
            Step::Stretch(ops) => {
                let mut accesses = ops.iter().filter_map(|op| op.access());
                accesses.any(|access| access.pointer.runs.contains(&reg))
            }
            _ => true,
        };
        super::scalar::touches(step, &mut |touch| match touch {
            Touch::Read(read) => {
                let weight = if is_urgent(read) { weight } else { 0 };
                deferred.each_source(read, &mut |reg| {
                    self.mention(reg, time..last_read, weight);
                });
            }
            Touch::Write(reg) => self.mention(reg, time..time + 1, weight).is_written = true,
            _ => {}
        });
    }
}

/// The times at which a general register is taken: the end of each period, by its start.
#[derive(Default)]
struct Calendar(BTreeMap<u32, u32>);

impl Calendar {
    fn is_free(&self, times: &Range<u32>) -> bool {
        let last_before_end = self.0.range(..times.end).next_back();
        last_before_end.is_none_or(|(_, &end)| end <= times.start)
    }
}

impl Places {
    /// Also gives the scalars that come into the loop or leave it, which go through the context.
    pub(super) fn choose(
        plan: &Plan,
        spans: &Spans,
        lp: &Loop,
        deferred: &Deferred,
    ) -> (Self, Unit) {
        let Lives {
            all: mut lives,
            partners,
            ..
        } = Lives::of(plan, lp, deferred);
        lives.retain(|life| fixed_place(plan, life.reg).is_none());

        let mut places = Self {
            chosen: FxHashMap::default(),
            end: plan.context_bytes as i32,
        };
        let mut unit = Unit::default();
        let whole_loop = 0..lives
            .iter()
            .map(|life| life.times.end + 1)
            .max()
            .unwrap_or(0);
        for life in &mut lives {
            let sharing = spans.of_reg(plan, life.reg, &lp.positions);
            if !sharing.leaves {
                life.times.end = life.times.end.max(life.times.start + 1);
                continue;
            }

            life.times = whole_loop.clone();
            let passed = places.put_in_memory(life.reg);
            unit.inputs.extend(sharing.enters.then_some(passed));
            unit.outputs.extend(life.is_written.then_some(passed));
        }

        // The sort is stable, so the choice is the same in every run.
        let density = |life: &Life| (life.weight << 16) / life.times.len() as u64;
        lives.sort_by_key(|life| std::cmp::Reverse(density(life)));

        let mut calendars: [Calendar; FOR_SCALARS.len()] = Default::default();
        for life in lives {
            let of_partners = partners.get(&life.reg).into_iter().flatten();
            let wished = of_partners.filter_map(|partner| {
                let place = *places.chosen.get(partner)?;
                FOR_SCALARS
                    .iter()
                    .position(|&each| Place::Register(each) == place)
            });
            let mut choices = wished.chain(0..FOR_SCALARS.len());
            let free = choices.find(|&choice| calendars[choice].is_free(&life.times));

            if let Some(choice) = free.filter(|_| life.weight > 0) {
                calendars[choice].0.insert(life.times.start, life.times.end);
                places
                    .chosen
                    .insert(life.reg, Place::Register(FOR_SCALARS[choice]));
            } else if !places.chosen.contains_key(&life.reg) {
                places.put_in_memory(life.reg);
            }
        }
        (places, unit)
    }

    fn put_in_memory(&mut self, reg: Reg) -> Passed {
        let offset = self.end;
        self.end += size_of::<u64>() as i32;
        self.chosen.insert(reg, Place::Memory(in_context(offset)));
        Passed { reg, offset }
    }

    pub fn of(&self, plan: &Plan, reg: Reg) -> Place {
        fixed_place(plan, reg).unwrap_or_else(|| self.chosen[&reg])
    }

    /// The general registers that some scalar has.
    pub fn registers(&self) -> impl Iterator<Item = Register> {
        let is_taken = |&register: &Register| {
            let mut places = self.chosen.values();
            places.any(|&place| place == Place::Register(register))
        };
        FOR_SCALARS.into_iter().filter(is_taken)
    }
}

/// The place of a scalar that has the same one in every loop.
fn fixed_place(plan: &Plan, reg: Reg) -> Option<Place> {
    match (reg, plan.reg(reg).home) {
        (Reg::CONTEXT, _) => Some(Place::Register(CONTEXT)),
        (Reg::FRAME, _) => Some(Place::Register(FRAME)),
        (_, Home::Const(bits)) => Some(Place::Const(bits as u64)),
        (_, home) => field_of(home).map(Place::Memory),
    }
}
