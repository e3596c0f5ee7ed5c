//! Decides where each register and slot is kept.
//!
//! A variable lives from its first mention to its last, in program order, and on to the end of
//! any loop that mentions it and starts later than it does. The further it lives, the dearer its
//! home: machine registers, then the context, which all waves use in turn, and last a place in
//! every wave's frame, for what lives across a barrier.

use super::liveness::Liveness;
use super::*;
use crate::context::CACHE_LINE;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A point in program order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    /// The number of steps and exits up to here.
    time: u32,
    /// The position of its block in the plan's order.
    block: usize,
}

#[derive(Clone, Copy)]
struct LiveRange {
    variable: usize,
    first: Point,
    last: Point,
    /// It is a slot that something reaches by its address.
    needs_memory: bool,
}

impl LiveRange {
    fn times(&self) -> RangeInclusive<u32> {
        self.first.time..=self.last.time
    }
}

/// The live range of each variable that is mentioned, the earliest first.
fn live_ranges(plan: &Plan) -> Vec<LiveRange> {
    let mut exits = Vec::with_capacity(plan.order.len());
    let mut time = 0;
    for (block, &id) in plan.order.iter().enumerate() {
        time += plan.block(id).steps.len() as u32 + 1;
        exits.push(Point { time, block });
    }

    // The next loop to start is last, and of those that start together, the outermost.
    let mut loops_ahead = plan.loops.clone();
    loops_ahead.sort_by_key(|blocks| (Reverse(*blocks.start()), *blocks.end()));
    let mut loops_around: Vec<RangeInclusive<usize>> = Vec::new();

    let mut ranges: Vec<Option<LiveRange>> = vec![None; plan.variables()];
    let mut time = 0;
    for (block, &id) in plan.order.iter().enumerate() {
        while loops_around.pop_if(|ended| *ended.end() < block).is_some() {}
        while let Some(started) = loops_ahead.pop_if(|next| *next.start() == block) {
            loops_around.push(started);
        }

        let mut mention = |touch: Touch, time: u32, in_stretch: bool| {
            let Some(variable) = touch.variable(plan.regs.len()) else {
                return;
            };
            let here = Point { time, block };
            let range = ranges[variable].get_or_insert(LiveRange {
                variable,
                first: here,
                last: here,
                needs_memory: false,
            });

            // A loop that starts after the variable does needs it again in its next round.
            let older = loops_around.partition_point(|blocks| *blocks.start() <= range.first.block);
            let needed_until = match loops_around.get(older) {
                Some(outermost) => exits[*outermost.end()],
                None => here,
            };
            range.last = range.last.max(needed_until);
            range.needs_memory |= !in_stretch || matches!(touch, Touch::ReadStored(_));
        };

        for step in &plan.block(id).steps {
            time += 1;
            let in_stretch = matches!(step, Step::Stretch(_));
            step.touches(&mut |touch| mention(touch, time, in_stretch));
        }
        time += 1;
        if let Some(reg) = plan.block(id).exit.operand() {
            mention(Touch::Read(reg), time, false);
        }
    }

    let mut ranges: Vec<_> = ranges.into_iter().flatten().collect();
    ranges.sort_by_key(|range| range.first.time);
    ranges
}

/// Some bytes of an [`Area`]. Places are ordered by when they become free.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    busy_until: u32,
    offset: u32,
}

/// Hands out room in the context or in a frame, and reuses it when a live range has ended.
struct Area {
    end: u32,
    /// A place is aligned to its size, up to this.
    max_alignment: u32,
    pools: FxHashMap<u32, Pool>,
}

/// The places of one size.
#[derive(Default)]
struct Pool {
    /// With the one that is free soonest on top.
    busy: BinaryHeap<Reverse<Place>>,
    /// Offsets, in the order in which they became free.
    free: Vec<u32>,
}

impl Area {
    fn new(start: u32, variant: &Variant) -> Self {
        Self {
            end: start,
            max_alignment: variant.capabilities.vector_bytes(),
            pools: FxHashMap::default(),
        }
    }

    /// The offset of `bytes` bytes that nothing else uses at these times, which start no earlier
    /// than those of the call before.
    fn place(&mut self, bytes: u32, times: RangeInclusive<u32>) -> u32 {
        let pool = self.pools.entry(bytes).or_default();
        while let Some(Reverse(soonest)) = pool.busy.peek()
            && soonest.busy_until < *times.start()
        {
            pool.free.push(soonest.offset);
            pool.busy.pop();
        }

        // The place that was used last is the likeliest to be in the cache.
        let offset = pool.free.pop().unwrap_or_else(|| self.reserve(bytes));
        let busy_until = *times.end();
        let busy = &mut self.pools.entry(bytes).or_default().busy;
        busy.push(Reverse(Place { busy_until, offset }));
        offset
    }

    /// The offset of `bytes` bytes that nothing has used before.
    fn reserve(&mut self, bytes: u32) -> u32 {
        let offset = self.end.next_multiple_of(bytes.min(self.max_alignment));
        self.end = offset + bytes;
        offset
    }
}

struct Allocator {
    context: Area,
    frame: Area,
    /// For each position in the plan's order, the barriers up to it.
    barriers: Vec<u32>,
    /// For each position in the plan's order, its function.
    parts: Vec<usize>,
}

impl Allocator {
    fn new(plan: &Plan) -> Self {
        let mut allocator = Self {
            context: Area::new(plan.context_bytes, &plan.variant),
            frame: Area::new(plan.frame_bytes, &plan.variant),
            barriers: Vec::with_capacity(plan.order.len()),
            parts: Vec::with_capacity(plan.order.len()),
        };
        let mut barriers = 0;
        for &id in &plan.order {
            barriers += u32::from(plan.block(id).resumes);
            allocator.barriers.push(barriers);
            allocator.parts.push(plan.block(id).part);
        }
        allocator
    }

    fn crosses_barrier(&self, range: &LiveRange) -> bool {
        self.barriers[range.first.block] != self.barriers[range.last.block]
    }

    fn slot_home(&mut self, bytes: u32, range: &LiveRange, waits: bool) -> Home {
        if waits {
            Home::Frame(self.frame.place(bytes, range.times()))
        } else if range.first != range.last || range.needs_memory {
            Home::Context(self.context.place(bytes, range.times()))
        } else {
            Home::Local
        }
    }

    fn reg_home(&mut self, reg: RegInfo, range: &LiveRange) -> Home {
        let bytes = if reg.wide { 16 } else { 8 };
        let is_one_function = self.parts.last() == Some(&0);

        match reg.level {
            // The loop over the waves is not among the plan's loops, so live ranges do not show
            // that these outlast each wave.
            Level::Driver if is_one_function => Home::Function,
            Level::Driver => Home::Context(self.context.reserve(bytes)),
            _ if range.first.block == range.last.block => Home::Local,
            Level::Launch | Level::Workgroup => Home::Context(self.context.reserve(bytes)),

            Level::Wave if self.crosses_barrier(range) => {
                Home::Frame(self.frame.place(bytes, range.times()))
            }
            Level::Wave if self.parts[range.first.block] == self.parts[range.last.block] => {
                Home::Function
            }
            Level::Wave => Home::Context(self.context.place(bytes, range.times())),
        }
    }
}

/// Whether each slot holds a value while its wave waits at a barrier. One whose range has a barrier
/// may well be dead there, or be used only on paths that avoid it.
fn slots_that_wait(plan: &Plan, ranges: &[LiveRange], allocator: &Allocator) -> Vec<bool> {
    let mut waits = vec![false; plan.slots.len()];
    for range in ranges {
        if let Some(number) = range.variable.checked_sub(plan.regs.len()) {
            waits[number] = !plan.slots[number].is_input && allocator.crosses_barrier(range);
        }
    }
    if !waits.contains(&true) {
        return waits;
    }

    let mut liveness = Liveness::new(plan, |slot| waits[slot.0 as usize]);
    let resumes = |&position: &usize| plan.block(plan.order[position]).resumes;
    for (number, waits) in waits.iter_mut().enumerate() {
        if *waits && let Some(life) = liveness.life(Slot(number as u32)) {
            *waits = life.enters.iter().any(resumes);
        }
    }
    waits
}

pub fn assign(plan: &mut Plan) {
    let ranges = live_ranges(plan);
    let mut allocator = Allocator::new(plan);

    let waits = slots_that_wait(plan, &ranges, &allocator);

    // Slots go first, so that no register's few bytes push them off their cache lines.
    for range in &ranges {
        if let Some(number) = range.variable.checked_sub(plan.regs.len())
            && !plan.slots[number].is_input
        {
            let slot = &mut plan.slots[number];
            slot.home =
                allocator.slot_home(slot.size * plan.variant.slot_lanes(), range, waits[number]);
        }
    }

    // Time starts again, so a place that is free now may not have been then.
    allocator.context.pools.clear();
    allocator.frame.pools.clear();
    for range in &ranges {
        if let Some(reg) = plan.regs.get_mut(range.variable)
            && !reg.is_input
        {
            reg.home = allocator.reg_home(*reg, range);
        }
    }

    plan.context_bytes = allocator.context.end.next_multiple_of(CACHE_LINE);
    plan.frame_bytes = allocator.frame.end.next_multiple_of(CACHE_LINE);
    plan.regs[Reg::FRAME_BYTES.0 as usize].home = Home::Const(plan.frame_bytes.into());
}
