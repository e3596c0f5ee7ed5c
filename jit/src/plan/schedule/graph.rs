//! Finds which steps of a block must follow which. Steps are known by their position in it.

use super::is_lane_op;
use crate::plan::{Plan, Step, Touch};
use smallvec::SmallVec;
use wavejit_ir::Space;

/// How one step follows another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// Both are lane operations, and each lane uses its own result of the earlier.
    Operand,
    /// It only has to come later.
    After,
    /// Both are lane operations, and every lane must finish the earlier before any goes on.
    Apart,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub tie: Tie,
}

pub struct Graph {
    edges: Vec<Edge>,
    /// Where the edges to each step start, and last where they all end.
    starts: Vec<usize>,
}

impl Graph {
    pub fn edges_to(&self, step: usize) -> &[Edge] {
        &self.edges[self.starts[step]..self.starts[step + 1]]
    }

    /// The lane operations whose results a lane operation uses.
    pub fn operands(&self, step: usize) -> impl Iterator<Item = usize> {
        let edges = self.edges_to(step).iter();
        edges
            .filter(|edge| edge.tie == Tie::Operand)
            .map(|edge| edge.from)
    }
}

/// A touch of a variable by a step.
#[derive(Clone, Copy)]
struct Use {
    step: u32,
    /// Each lane touches only its own part.
    is_own_lane: bool,
}

/// What the block has done to a variable so far.
#[derive(Clone, Default)]
struct History {
    /// The number of the graph that the rest belongs to.
    graph: u32,
    write: Option<Use>,
    reads_since: SmallVec<[Use; 2]>,
}

/// A touch of memory by a step.
#[derive(Clone, Copy)]
struct MemoryTouch {
    step: usize,
    /// None stands for all, since no access may move across a fence or an atomic.
    space: Option<Space>,
    writes: bool,
}

/// Makes the graphs of a plan's blocks, one after another.
pub struct GraphBuilder {
    regs: usize,
    lanes: u32,
    histories: Vec<History>,
    graphs: u32,
    accesses: Vec<MemoryTouch>,
    /// Those of `accesses` that write.
    stores: Vec<MemoryTouch>,
    edges: Vec<Edge>,
}

impl GraphBuilder {
    pub fn new(plan: &Plan) -> Self {
        Self {
            regs: plan.regs.len(),
            lanes: plan.variant.lanes(),
            histories: vec![History::default(); plan.variables()],
            graphs: 0,
            accesses: Vec::new(),
            stores: Vec::new(),
            edges: Vec::new(),
        }
    }

    pub fn graph(&mut self, steps: &[Step]) -> Graph {
        self.graphs += 1;
        self.accesses.clear();
        self.stores.clear();

        let mut starts = vec![0];
        let mut last_effect = None;
        for (number, step) in steps.iter().enumerate() {
            let mut has_effect = false;
            step.touches(&mut |touch| match touch {
                Touch::ReadMemory(space) | Touch::WriteMemory(space) => {
                    // The host can see which stores came before a fault.
                    has_effect |= touch.writes() && space == Space::Global;
                    self.touch_memory(steps, number, Some(space), touch.writes());
                }
                Touch::Effect => has_effect = true,
                _ => self.touch_variable(steps, number, touch),
            });

            if matches!(step, Step::Fence | Step::Atomic { .. }) {
                self.touch_memory(steps, number, None, true);
            }
            if has_effect && let Some(from) = last_effect.replace(number) {
                let tie = Tie::After;
                self.edges.push(Edge { from, tie });
            }
            starts.push(self.edges.len());
        }

        let edges = std::mem::take(&mut self.edges);
        Graph { edges, starts }
    }

    fn touch_variable(&mut self, steps: &[Step], step: usize, touch: Touch) {
        let Some(variable) = touch.variable(self.regs) else {
            return;
        };
        let history = &mut self.histories[variable];
        if history.graph != self.graphs {
            history.graph = self.graphs;
            history.write = None;
            history.reads_since.clear();
        }

        let this = Use {
            step: step as u32,
            is_own_lane: matches!(touch, Touch::ReadLanes(_) | Touch::WriteLanes(_)),
        };
        let mut follow = |earlier: Use| {
            let from = earlier.step as usize;
            let tie = if !is_lane_op(&steps[from]) || !is_lane_op(&steps[step]) {
                Tie::After
            } else if !earlier.is_own_lane || !this.is_own_lane {
                Tie::Apart
            } else if touch.writes() {
                Tie::After
            } else {
                Tie::Operand
            };
            if from != step {
                self.edges.push(Edge { from, tie });
            }
        };

        if let Some(write) = history.write {
            follow(write);
        }
        if touch.writes() {
            history.reads_since.drain(..).for_each(follow);
            history.write = Some(this);
        } else {
            history.reads_since.push(this);
        }
    }

    fn touch_memory(&mut self, steps: &[Step], step: usize, space: Option<Space>, writes: bool) {
        let is_private = match &steps[step] {
            Step::Lane(op) => op
                .access()
                .is_some_and(|access| access.pointer.is_private()),
            _ => false,
        };

        let rivals = if writes { &self.accesses } else { &self.stores };
        for earlier in rivals.iter().rev() {
            let is_elsewhere = space.zip(earlier.space).is_some_and(|(a, b)| a != b);
            if is_elsewhere || earlier.step == step {
                continue;
            }

            let (tie, can_share_stretch) = match (&steps[earlier.step], &steps[step]) {
                (Step::Lane(a), Step::Lane(b)) if a.keeps_lanes_apart(b, self.lanes) => {
                    (Tie::After, true)
                }
                (Step::Lane(_), Step::Lane(_)) => (Tie::Apart, false),
                _ => (Tie::After, false),
            };
            let from = earlier.step;
            self.edges.push(Edge { from, tie });

            // A store that this step must wait for has itself come after all before it. In a private
            // array, coming after is all that any access needs.
            if earlier.writes && (!can_share_stretch || is_private) && space.is_some() {
                break;
            }
        }

        let this = MemoryTouch {
            step,
            space,
            writes,
        };
        self.accesses.push(this);
        if writes {
            self.stores.push(this);
        }
    }
}
