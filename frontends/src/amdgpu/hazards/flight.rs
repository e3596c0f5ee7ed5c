//! Finds the instructions that may touch what a load has yet to deliver.
//!
//! It is a forward dataflow analysis. The state at a point is the loads that are in flight there on
//! some path. Each has its *age*: the fewest operations that have joined its queue behind it, on any
//! such path. Where paths meet, the sets are united and the lesser age is kept.
//!
//! That is what LLVM follows when it places waits, but for each load and not for each register, and
//! without forgetting the order of one queue because another shares its counter. So code that LLVM
//! takes to be safe has no suspect here.

use super::footprint::{Footprints, Touch, Width};
use super::graph::Graph;
use super::queue::Queue;
use super::{MAX_SUSPECTS, live};
use crate::amdgpu::flow::Site;
use crate::amdgpu::instruction::Code;
use crate::amdgpu::{Descriptor, Field, Isa};
use std::cell::LazyCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

/// The most loads in one state, which keeps the time linear. All the counters together hold fewer.
const MAX_IN_FLIGHT: usize = 256;
/// The most suspects for one load. The first that happens hides the others anyway.
const MAX_USES_OF_A_LOAD: usize = 16;

/// A load, as a member of one queue. A flat load is in two.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    pub offset: u32,
    pub queue: Queue,
}

/// An instruction's use of a register that a load may still write.
pub struct EarlyUse<'a> {
    pub touch: Touch,
    pub load: Load,
    pub load_site: &'a Site,
    /// A wait for this count covers the load on every path.
    pub count: u32,
}

#[derive(Clone, Copy)]
struct Flight<'a> {
    site: &'a Site,
    /// The first and the last register that it writes, and how much of each.
    first: Code,
    last: Code,
    width: Width,
    /// Stays 0 in a queue that has no order.
    age: u32,
}

impl Flight<'_> {
    fn writes(&self, touch: &Touch) -> bool {
        (self.first..=self.last).contains(&touch.code) && self.width.overlaps(touch.width)
    }
}

type State<'a> = BTreeMap<Load, Flight<'a>>;

/// The early uses of each instruction that has any, with that of the youngest load first.
pub fn early_uses<'a>(
    isa: Isa,
    descriptor: &Descriptor,
    graph: &Graph<'a>,
    footprints: &Footprints,
) -> BTreeMap<u32, Vec<EarlyUse<'a>>> {
    let analysis = Analysis {
        isa,
        is_split: descriptor.get(Field::GroupSplit) != 0,
        footprints,
    };

    // Most kernels overwrite nothing early, and never ask.
    let wanted_writes = LazyCell::new(|| live::wanted_writes(graph, footprints));

    let mut found = Found::default();
    for (node, state) in graph.nodes.iter().zip(analysis.solve(graph)) {
        let Some(mut state) = state else { continue };
        for site in node.sites {
            let is_wanted = |code| wanted_writes.contains(&(site.offset, code));
            for early in analysis.conflicts(site, &state, is_wanted) {
                found.add(site, early);
            }
            analysis.step(site, &mut state);
        }
    }

    for uses in found.by_site.values_mut() {
        uses.sort_by_key(|early| early.count);
    }
    found.by_site
}

#[derive(Default)]
struct Found<'a> {
    by_site: BTreeMap<u32, Vec<EarlyUse<'a>>>,
    by_load: BTreeMap<Load, usize>,
    total: usize,
}

impl<'a> Found<'a> {
    fn add(&mut self, site: &Site, early: EarlyUse<'a>) {
        let of_load = self.by_load.entry(early.load).or_default();
        if *of_load == MAX_USES_OF_A_LOAD || self.total == MAX_SUSPECTS {
            return;
        }

        // Functions may share code, which is then in several nodes.
        let uses = self.by_site.entry(site.offset).or_default();
        if let Some(known) = uses.iter_mut().find(|known| known.load == early.load) {
            known.count = known.count.min(early.count);
            return;
        }
        uses.push(early);
        *of_load += 1;
        self.total += 1;
    }
}

struct Analysis<'f> {
    isa: Isa,
    /// Whether a workgroup of gfx9 may span compute units. It then has no group memory.
    is_split: bool,
    footprints: &'f Footprints,
}

impl Analysis<'_> {
    fn footprint(&self, site: &Site) -> &[Touch] {
        self.footprints.get(&site.offset).map_or(&[], |all| all)
    }

    /// The state at the start of each node that can be reached.
    fn solve<'a>(&self, graph: &Graph<'a>) -> Vec<Option<State<'a>>> {
        let mut states = vec![None; graph.nodes.len()];
        states[graph.start] = Some(State::new());

        let mut work = BTreeSet::from([graph.rank(graph.start)]);

        while let Some((_, node)) = work.pop_first() {
            let mut state = states[node].clone().unwrap_or_default();
            for site in graph.nodes[node].sites {
                self.step(site, &mut state);
            }
            for &next in &graph.nodes[node].successors {
                let is_new = states[next].is_none();
                if merge(states[next].get_or_insert_default(), &state) || is_new {
                    work.insert(graph.rank(next));
                }
            }
        }
        states
    }

    /// Moves `state` past the instruction at `site`.
    fn step<'a>(&self, site: &'a Site, state: &mut State<'a>) {
        let operation = &site.decoded.first;
        let joined = Queue::joined_by(operation, self.isa);

        state.retain(|&Load { queue, .. }, flight| {
            if queue.is_in_order() && joined.contains(&queue) {
                flight.age += 1;
            }
            let count = queue.awaited_by(operation, self.isa);
            flight.age < count.unwrap_or(queue.capacity(self.isa))
        });

        for &queue in joined {
            if let Some(flight) = self.flight(site)
                && state.len() < MAX_IN_FLIGHT
                && !(self.is_split && queue == Queue::FlatGroup)
            {
                let offset = site.offset;
                state.insert(Load { offset, queue }, flight);
            }
        }
    }

    /// What the operation at `site` will write when it ends, if anything.
    fn flight<'a>(&self, site: &'a Site) -> Option<Flight<'a>> {
        let mut writes = self.footprint(site).iter().filter(|touch| touch.is_write);
        let first = writes.next()?;

        Some(Flight {
            site,
            first: first.code,
            last: writes.next_back().unwrap_or(first).code,
            width: first.width,
            age: 0,
        })
    }

    /// The uses that the instruction at `site` makes too early, one for each load. `is_wanted`
    /// tells whether what it writes to a register may be read.
    fn conflicts<'a>(
        &self,
        site: &Site,
        state: &State<'a>,
        is_wanted: impl Fn(Code) -> bool,
    ) -> impl Iterator<Item = EarlyUse<'a>> {
        let footprint = self.footprint(site);
        let joined = Queue::joined_by(&site.decoded.first, self.isa);

        state.iter().filter_map(move |(&load, flight)| {
            let lands_later = joined.contains(&load.queue) && load.queue.writes_in_order(self.isa);
            let matters = |touch: &Touch| !touch.is_write || !lands_later && is_wanted(touch.code);
            let mut touches = footprint.iter();
            let &touch = touches.find(|touch| flight.writes(touch) && matters(touch))?;

            Some(EarlyUse {
                touch,
                load,
                load_site: flight.site,
                count: flight.age,
            })
        })
    }
}

/// Adds the loads of `incoming` to `state`, and tells whether that changed it. A state only grows
/// and its ages only fall, so the analysis ends.
fn merge<'a>(state: &mut State<'a>, incoming: &State<'a>) -> bool {
    let mut has_changed = false;
    for (&load, &flight) in incoming {
        let has_room = state.len() < MAX_IN_FLIGHT;
        match state.entry(load) {
            Entry::Vacant(entry) if has_room => _ = entry.insert(flight),
            Entry::Occupied(mut entry) if flight.age < entry.get().age => _ = entry.insert(flight),
            _ => continue,
        }
        has_changed = true;
    }
    has_changed
}
