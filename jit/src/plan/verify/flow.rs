//! What happens before what, and which step defines each variable.
//!
//! Control flow is taken as one wave sees it: after a barrier it goes on in the next block,
//! although the other waves run in between. The launch's preamble counts as always run, since the
//! context keeps its results from the first workgroup.

use crate::plan::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use wavejit_ir::{Op, Type};

/// A place in a plan. Points compare in program order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    /// A position in the plan's order.
    pub block: usize,
    pub step: usize,
    /// The position within a stretch.
    pub op: usize,
}

impl Point {
    pub fn new(block: usize, step: usize) -> Self {
        Self { block, step, op: 0 }
    }
}

/// What a step touches, each with its [`Point::op`].
pub fn touches(step: &Step) -> Vec<(usize, Touch)> {
    let mut touches = Vec::new();
    if let Step::Stretch(ops) = step {
        for (position, op) in ops.iter().enumerate() {
            op.touches(&mut |touch| touches.push((position, touch)));
        }
    } else {
        step.touches(&mut |touch| touches.push((0, touch)));
    }
    touches
}

pub struct Flow<'a> {
    plan: &'a Plan,
    /// For each block that is reachable, the numbers of its subtree in a preorder walk of the
    /// dominator tree. Its own is the first.
    subtrees: Vec<Option<Range<usize>>>,
    /// For each variable, the reachable steps that write it, in program order.
    writes: Vec<SmallVec<[Point; 1]>>,
    /// For a register, the starts of the blocks that are entered only when it is not zero.
    guarded: FxHashMap<Reg, Vec<Point>>,
}

/// The immediate dominator of each reachable block, by the method of Cooper, Harvey and Kennedy.
/// It relies on program order, in which a block comes after its dominators.
fn immediate_dominators(predecessors: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut parents = vec![None; predecessors.len()];
    parents[0] = Some(0);

    let mut changed = true;
    while changed {
        changed = false;
        for block in 1..predecessors.len() {
            let common_ancestor = |mut a: usize, mut b: usize| {
                while a != b {
                    let later = if a > b { &mut a } else { &mut b };
                    *later = parents[*later].unwrap_or(0);
                }
                a
            };
            let reached = predecessors[block].iter().copied();
            let reached = reached.filter(|&from| parents[from].is_some());
            let parent = reached.reduce(common_ancestor);

            // Only the entry is known to dominate a block that is entered from later ones alone.
            let parent = parent.map(|parent| if parent < block { parent } else { 0 });
            changed |= parents[block] != parent;
            parents[block] = parent;
        }
    }
    parents
}

/// See [`Flow::subtrees`].
fn subtrees(parents: &[Option<usize>]) -> Vec<Option<Range<usize>>> {
    let mut sizes = vec![1; parents.len()];
    for block in (1..parents.len()).rev() {
        if let Some(parent) = parents[block] {
            sizes[parent] += sizes[block];
        }
    }

    let mut subtrees = vec![None; parents.len()];
    subtrees[0] = Some(0..sizes[0]);
    // For each block, the number that its next child gets.
    let mut next_child = vec![1; parents.len()];
    for block in 1..parents.len() {
        if let Some(parent) = parents[block] {
            let own = next_child[parent];
            next_child[parent] += sizes[block];
            next_child[block] = own + 1;
            subtrees[block] = Some(own..own + sizes[block]);
        }
    }
    subtrees
}

impl<'a> Flow<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let predecessors = plan.predecessors();
        let mut flow = Self {
            plan,
            subtrees: subtrees(&immediate_dominators(&predecessors)),
            writes: vec![SmallVec::new(); plan.variables()],
            guarded: FxHashMap::default(),
        };

        for (block, &id) in plan.order.iter().enumerate() {
            if !flow.is_reachable(block) {
                continue;
            }
            for (step, each) in plan.block(id).steps.iter().enumerate() {
                for (op, touch) in touches(each) {
                    if let Some(variable) = touch.variable(plan.regs.len())
                        && touch.writes()
                    {
                        flow.writes[variable].push(Point { block, step, op });
                    }
                }
            }

            if let [only] = predecessors[block][..]
                && let Exit::Branch(cond, yes, no) = plan.block(plan.order[only]).exit
                && yes == id
                && no != id
            {
                let start = Point::new(block, 0);
                flow.guarded.entry(cond).or_default().push(start);
            }
        }
        flow
    }

    pub fn is_reachable(&self, block: usize) -> bool {
        self.subtrees[block].is_some()
    }

    /// Whether every path to `later` passes `earlier` first.
    pub fn dominates(&self, earlier: Point, later: Point) -> bool {
        if earlier.block == later.block {
            return earlier < later;
        }
        match (&self.subtrees[earlier.block], &self.subtrees[later.block]) {
            (Some(outer), Some(inner)) => outer.contains(&inner.start),
            _ => false,
        }
    }

    /// The starts of the blocks that lie on every path to `at`, and are entered only if `cond`
    /// holds.
    pub fn guards(&self, cond: Reg, at: Point) -> impl Iterator<Item = Point> {
        let starts = self.guarded.get(&cond).into_iter().flatten().copied();
        starts.filter(move |&start| start == at || self.dominates(start, at))
    }

    /// Where the variable of a touch is written.
    pub fn writes(&self, touch: Touch) -> &[Point] {
        match touch.variable(self.plan.regs.len()) {
            Some(variable) => &self.writes[variable],
            None => &[],
        }
    }

    pub fn step(&self, at: Point) -> &'a Step {
        &self.plan.block(self.plan.order[at.block]).steps[at.step]
    }

    /// The step that writes a register, if only one does.
    pub fn definition(&self, reg: Reg) -> Option<&'a Step> {
        match *self.writes(Touch::Read(reg)) {
            [only] => Some(self.step(only)),
            _ => None,
        }
    }

    /// The lane operation that writes a variable, if nothing else does.
    pub fn lane_definition(&self, variable: Touch) -> Option<&'a LaneOp> {
        match *self.writes(variable) {
            [only] => self.step(only).lane_ops().get(only.op),
            _ => None,
        }
    }

    /// The first two operands, if `reg` is defined by this operation.
    pub fn operands_of(&self, reg: Reg, wanted: Op, of_type: Type) -> Option<[Reg; 2]> {
        match *self.definition(reg)? {
            Step::Pure { op, ty, args, .. } if op == wanted && ty == of_type => {
                Some([args[0], args[1]])
            }
            _ => None,
        }
    }

    /// The registers on which some block on every path to `at` is conditional.
    pub fn conditions(&self, at: Point) -> impl Iterator<Item = Reg> {
        let conds = self.guarded.keys().copied();
        conds.filter(move |&cond| self.guards(cond, at).next().is_some())
    }
}
