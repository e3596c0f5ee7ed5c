//! Cuts a plan into functions, and decides where each register and slot is kept.
//!
//! A variable lives from its first mention to its last, in program order, and on to the end of any loop that
//! mentions it and starts later than it does. Only what lives across a barrier takes room in every wave's frame.

use super::*;
use crate::options::Optimisation;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Cranelift's time per instruction grows with the function, so functions end at about this weight.
const PART_WEIGHT: usize = 1200;

fn weight(step: &Step) -> usize {
    match step {
        Step::Stretch(ops) => 4 + 2 * ops.len(),
        Step::Call(_) => 8,
        _ => 1,
    }
}

pub fn split(plan: &mut Plan, switches: &Switches) {
    let (mut part, mut filled, mut depth) = (0, 0, 0);
    for id in &plan.order {
        let block = &mut plan.blocks[id.0 as usize];
        // A cut inside a loop is paid for in every round, so it is put off.
        let inside = block
            .depth
            .min(std::mem::replace(&mut depth, block.depth))
            .min(2) as usize;
        if filled > PART_WEIGHT * (1 + inside) && switches.take(Optimisation::Split) {
            (part, filled) = (part + 1, 0);
        }
        block.part = part;
        filled += 2 + block.steps.iter().map(weight).sum::<usize>();
    }
}

#[derive(Clone, Copy)]
struct Life {
    first: u32,
    last: u32,
    first_block: usize,
    last_block: usize,
    is_stored: bool,
}

/// Each variable's life, in steps and in positions of `order`.
fn lives(plan: &Plan) -> Vec<Option<Life>> {
    let mut ends = Vec::with_capacity(plan.order.len());
    for &id in &plan.order {
        ends.push(ends.last().unwrap_or(&0) + plan.block(id).steps.len() as u32 + 1);
    }
    let mut loops = plan.loops.clone();
    loops.sort_by_key(|range| (Reverse(*range.start()), *range.end()));
    let mut open: Vec<RangeInclusive<usize>> = Vec::new();
    let mut lives: Vec<Option<Life>> = vec![None; plan.vars()];
    let mut time = 0;
    for (position, &id) in plan.order.iter().enumerate() {
        while open.pop_if(|range| *range.end() < position).is_some() {}
        open.extend(std::iter::from_fn(|| {
            loops.pop_if(|range| *range.start() == position)
        }));
        let mut mention = |touch: Touch, time: u32| {
            let Some((var, _)) = touch.var(plan.regs.len()) else {
                return;
            };
            let fresh = Life {
                first: time,
                last: time,
                first_block: position,
                last_block: position,
                is_stored: false,
            };
            let life = lives[var].get_or_insert(fresh);
            let (last, last_block) =
                match open.get(open.partition_point(|range| *range.start() <= life.first_block)) {
                    Some(range) => (ends[*range.end()], *range.end()),
                    None => (time, position),
                };
            (life.last, life.last_block) = (life.last.max(last), life.last_block.max(last_block));
            life.is_stored |= matches!(touch, Touch::ReadStored(_));
        };
        let block = plan.block(id);
        for step in &block.steps {
            time += 1;
            step.touches(&mut |touch| mention(touch, time));
        }
        time += 1;
        block
            .exit
            .operand()
            .into_iter()
            .for_each(|reg| mention(Touch::Read(reg), time));
    }
    lives
}

/// Hands out room in the context or in a frame, and takes it back when a life ends.
struct Area {
    end: u32,
    /// By size: until when each place is in use, and its offset. The one that is free soonest is first.
    places: FxHashMap<u32, BinaryHeap<Reverse<(u32, u32)>>>,
}

impl Area {
    fn place(&mut self, bytes: u32, life: RangeInclusive<u32>) -> u32 {
        let places = self.places.entry(bytes).or_default();
        let is_free = places
            .peek()
            .is_some_and(|Reverse((busy_until, _))| busy_until < life.start());
        let offset = if is_free {
            places.pop().map(|Reverse(place)| place.1)
        } else {
            None
        }
        .unwrap_or_else(|| {
            let offset = self.end.next_multiple_of(bytes.min(16));
            self.end = offset + bytes;
            offset
        });
        places.push(Reverse((*life.end(), offset)));
        offset
    }
}

pub fn assign(plan: &mut Plan) {
    let mut barriers_until = Vec::with_capacity(plan.order.len());
    for &id in &plan.order {
        barriers_until
            .push(barriers_until.last().unwrap_or(&0) + u32::from(plan.block(id).resumes));
    }
    let parts: Vec<_> = plan.order.iter().map(|&id| plan.block(id).part).collect();
    let is_split = parts.last() != Some(&0);
    let mut lives: Vec<_> = lives(plan)
        .into_iter()
        .enumerate()
        .filter_map(|(var, life)| Some((var, life?)))
        .collect();
    lives.sort_by_key(|(_, life)| life.first);
    let [mut context, mut frame] = [plan.context_bytes, plan.frame_bytes].map(|end| Area {
        end,
        places: FxHashMap::default(),
    });
    let mut by_step = vec![false; plan.slots.len()];
    for step in plan
        .blocks
        .iter()
        .flat_map(|block| &block.steps)
        .filter(|step| !matches!(step, Step::Stretch(_)))
    {
        step.touches(&mut |touch| {
            if let Touch::ReadLanes(slot) | Touch::WriteLanes(slot) = touch {
                by_step[slot.0 as usize] = true;
            }
        });
    }
    // Slots go first, so that they stay aligned to cache lines.
    let (regs, slots): (Vec<_>, Vec<_>) = lives
        .into_iter()
        .partition(|&(var, _)| var < plan.regs.len());
    let crosses_barrier =
        |life: Life| barriers_until[life.first_block] != barriers_until[life.last_block];
    for (var, life) in slots {
        let number = var - plan.regs.len();
        let slot = &mut plan.slots[number];
        let bytes = slot.size * plan.variant.lanes();
        slot.home = match slot.home {
            Home::Local if crosses_barrier(life) => {
                Home::Frame(frame.place(bytes, life.first..=life.last))
            }
            Home::Local if life.first != life.last || life.is_stored || by_step[number] => {
                Home::Context(context.place(bytes, life.first..=life.last))
            }
            home => home,
        };
    }
    for (var, life) in regs
        .into_iter()
        .filter(|&(var, _)| Reg(var as u32) != Reg::CONTEXT)
    {
        let reg = &mut plan.regs[var];
        let bytes = if reg.wide { 16 } else { 8 };
        reg.home = match (reg.home, reg.level) {
            (Home::Local, Level::Driver) if !is_split => Home::Function,
            (Home::Local, Level::Driver) => Home::Context(context.place(bytes, 0..=u32::MAX)),
            (Home::Local, _) if life.first_block == life.last_block => Home::Local,
            (Home::Local, Level::Launch | Level::Workgroup) => {
                Home::Context(context.place(bytes, 0..=u32::MAX))
            }
            (Home::Local, _) if crosses_barrier(life) => {
                Home::Frame(frame.place(bytes, life.first..=life.last))
            }
            (Home::Local, _) if parts[life.first_block] == parts[life.last_block] => Home::Function,
            (Home::Local, _) => Home::Context(context.place(bytes, life.first..=life.last)),
            (home, _) => home,
        };
    }
    plan.context_bytes = context.end.next_multiple_of(64);
    plan.frame_bytes = frame.end.next_multiple_of(64);
    plan.regs[plan.frame_stride.0 as usize].home = Home::Const(plan.frame_bytes.into());
}
