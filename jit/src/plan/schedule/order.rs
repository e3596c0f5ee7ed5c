//! Arranges the lane operations of one phase so that few values are alive at once, and cuts them
//! into stretches where the fewest are.

use super::Phase;
use super::graph::Graph;

/// Longer stretches gain little, and cost the register allocator.
const MAX_STRETCH: usize = 256;
/// About as many values fit in vector registers.
const VALUES_IN_REGISTERS: i32 = 12;

pub struct Arranger<'a> {
    graph: &'a Graph,
    phases: &'a [Phase],
    /// For each step, whether a later one of its phase must follow it.
    has_successor: Vec<bool>,
    /// For each step, its position in the order that is being made or measured.
    positions: Vec<Option<usize>>,
}

/// An order of a phase's steps.
struct Order {
    steps: Vec<usize>,
    /// For each position, the results of earlier steps that it or later ones use.
    alive: Vec<i32>,
}

impl Order {
    /// A measure of the work of spilling what does not fit in registers.
    fn excess(&self) -> i32 {
        let over = |&alive: &i32| (alive - VALUES_IN_REGISTERS).max(0);
        self.alive.iter().map(over).sum()
    }
}

impl<'a> Arranger<'a> {
    pub fn new(graph: &'a Graph, phases: &'a [Phase]) -> Self {
        let mut has_successor = vec![false; phases.len()];
        for (step, &phase) in phases.iter().enumerate() {
            for edge in graph.edges_to(step) {
                has_successor[edge.from] |= phases[edge.from] == phase;
            }
        }
        Self {
            graph,
            phases,
            has_successor,
            positions: vec![None; phases.len()],
        }
    }

    /// The stretches for all the steps of a phase, which are given in program order.
    pub fn stretches(&mut self, members: &[usize], reorders: bool) -> Vec<Vec<usize>> {
        let Order { steps, alive } = if reorders {
            self.best_order(members)
        } else {
            self.on_demand(members, members)
        };

        let mut stretches = Vec::new();
        let mut start = 0;
        while steps.len() - start > MAX_STRETCH {
            let cuts = (start + MAX_STRETCH / 2..=start + MAX_STRETCH).rev();
            let cut = cuts.min_by_key(|&cut| alive[cut]).unwrap_or(steps.len());
            stretches.push(steps[start..cut].to_vec());
            start = cut;
        }
        stretches.push(steps[start..].to_vec());
        stretches
    }

    fn best_order(&mut self, members: &[usize]) -> Order {
        // Program order has the parallelism that the kernel's own compiler found. Only the steps
        // that start from nothing, such as loads, wait until they are needed.
        let mut roots = members.to_vec();
        roots.retain(|&step| !self.has_successor[step] || self.before(step).next().is_some());
        let interleaved = self.on_demand(members, &roots);
        if interleaved.excess() == 0 {
            return interleaved;
        }

        // Otherwise it may be better to finish one result before starting on the next.
        roots.retain(|&step| !self.has_successor[step]);
        let one_by_one = self.on_demand(members, &roots);
        if one_by_one.excess() < interleaved.excess() {
            one_by_one
        } else {
            interleaved
        }
    }

    /// The steps of its own phase that a step must follow.
    fn before(&self, step: usize) -> impl DoubleEndedIterator<Item = usize> + use<'a> {
        let phases = self.phases;
        let earlier = self.graph.edges_to(step).iter().map(|edge| edge.from);
        earlier.filter(move |&from| phases[from] == phases[step])
    }

    /// The roots in turn, each just after those of its predecessors that have not come yet.
    fn on_demand(&mut self, members: &[usize], roots: &[usize]) -> Order {
        for &step in members {
            self.positions[step] = None;
        }

        let mut steps = Vec::with_capacity(members.len());
        let mut pending: Vec<usize> = roots.iter().rev().copied().collect();
        while let Some(&step) = pending.last() {
            // The earliest goes first, as the start of the longest chain usually is.
            let missing = self
                .before(step)
                .filter(|&from| self.positions[from].is_none());
            if let Some(first) = missing.min() {
                pending.push(first);
                continue;
            }
            pending.pop();
            if self.positions[step].is_none() {
                self.positions[step] = Some(steps.len());
                steps.push(step);
            }
        }

        let alive = self.alive(&steps);
        Order { steps, alive }
    }

    /// See [`Order::alive`].
    fn alive(&self, steps: &[usize]) -> Vec<i32> {
        let mut last_uses: Vec<usize> = (0..steps.len()).collect();
        for (position, &step) in steps.iter().enumerate() {
            for maker in self.graph.operands(step) {
                if self.phases[maker] == self.phases[step]
                    && let Some(made) = self.positions[maker]
                {
                    last_uses[made] = position;
                }
            }
        }

        // First the change at each position, and then the sums of those.
        let mut alive = vec![0; steps.len() + 1];
        for (made, last_use) in last_uses.into_iter().enumerate() {
            alive[made + 1] += 1;
            alive[last_use + 1] -= 1;
        }
        for position in 1..alive.len() {
            alive[position] += alive[position - 1];
        }
        alive
    }
}
