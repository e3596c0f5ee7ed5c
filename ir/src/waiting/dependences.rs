//! What depends on what within one loop, through values, branches and memory.

use crate::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    Value(Value),
    /// The ways by which lanes leave a construct, or go round it.
    Steering(Label),
    /// Which lanes get to the instructions that a construct holds.
    Reaching(Label),
    /// All that the loop writes to a space.
    Memory(Space),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    /// The one is computed from the other.
    Data,
    /// The one is chosen by the other.
    Control,
    /// Machine code keeps the other in the lanes that are off. Mostly it is what the register held
    /// for some other purpose.
    Stale,
}

/// Which links a search follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Follow {
    /// It finds all that may matter.
    Everything,
    /// It leaves out what machine code keeps in the lanes that are off.
    Fresh,
}

pub struct Dependences {
    label: Label,
    needs: FxHashMap<Node, SmallVec<[(Node, Link); 3]>>,
    /// The links of data, the other way round.
    feeds: FxHashMap<Node, SmallVec<[Node; 3]>>,
    /// Where one round leaves values for the next.
    state: Vec<Node>,
}

impl Dependences {
    /// Those of the loop `whole`. The values in `independent` are taken to depend on nothing.
    pub fn of(kernel: &Kernel, whole: &Inst, independent: &FxHashSet<Value>) -> Self {
        let InstKind::Loop { label, params, .. } = &whole.kind else {
            unreachable!("only loops wait")
        };
        let mut walk = Walk {
            kernel,
            independent,
            open: Vec::new(),
            graph: Self {
                label: *label,
                needs: FxHashMap::default(),
                feeds: FxHashMap::default(),
                state: params.iter().copied().map(Node::Value).collect(),
            },
        };
        walk.construct(whole, *label);
        walk.graph
    }

    /// All that helps to decide whether the loop goes on.
    pub fn deciding(&self, follow: Follow) -> FxHashSet<Node> {
        reachable(vec![Node::Steering(self.label)], |node, pending| {
            for &(needed, link) in self.needs.get(&node).into_iter().flatten() {
                if link != Link::Stale || follow == Follow::Everything {
                    pending.push(needed);
                }
            }
        })
    }

    /// All that is computed from what an earlier round has left.
    pub fn carried(&self) -> FxHashSet<Node> {
        reachable(self.state.clone(), |node, pending| {
            pending.extend(self.feeds.get(&node).into_iter().flatten());
        })
    }

    fn link(&mut self, node: Node, needed: Node, link: Link) {
        self.needs.entry(node).or_default().push((needed, link));
        if link == Link::Data {
            self.feeds.entry(needed).or_default().push(node);
        }
    }
}

fn reachable(
    mut pending: Vec<Node>,
    add_neighbours: impl Fn(Node, &mut Vec<Node>),
) -> FxHashSet<Node> {
    let mut reached = FxHashSet::default();
    while let Some(node) = pending.pop() {
        if reached.insert(node) {
            add_neighbours(node, &mut pending);
        }
    }
    reached
}

/// A construct that the walk is inside.
struct Open<'k> {
    inst: &'k Inst,
    label: Label,
    /// The position among the open constructs of the outermost one that a jump from here goes to.
    outermost_target: usize,
}

struct Walk<'k> {
    kernel: &'k Kernel,
    independent: &'k FxHashSet<Value>,
    /// The loop comes first.
    open: Vec<Open<'k>>,
    graph: Dependences,
}

impl<'k> Walk<'k> {
    fn construct(&mut self, inst: &'k Inst, label: Label) {
        let steering = Node::Steering(label);
        self.graph
            .link(Node::Reaching(label), steering, Link::Control);
        let mut phis = inst.results.to_vec();
        match &inst.kind {
            InstKind::If { cond, .. } => {
                self.graph.link(steering, Node::Value(*cond), Link::Control);
            }
            InstKind::Loop { params, init, .. } => {
                self.pass(params, init, Link::Data);
                phis.extend(params);
            }
            _ => {}
        }
        for phi in phis {
            self.graph.link(Node::Value(phi), steering, Link::Control);
        }

        let position = self.open.len();
        self.open.push(Open {
            inst,
            label,
            outermost_target: position,
        });
        for region in inst.kind.regions() {
            self.region(region);
        }
        let outermost_target = self.open[position].outermost_target;
        self.open.pop();

        if let Some(outer) = self.open.last_mut() {
            let reaching = Node::Reaching(label);
            self.graph
                .link(reaching, Node::Reaching(outer.label), Link::Control);

            // A construct that lanes can jump out of steers the one around it.
            if outermost_target < position {
                outer.outermost_target = outer.outermost_target.min(outermost_target);
                self.graph
                    .link(Node::Steering(outer.label), steering, Link::Control);
            }
        }
    }

    fn region(&mut self, region: &'k Region) {
        for inst in &region.insts {
            match inst.kind.label() {
                Some(label) => self.construct(inst, label),
                None => self.simple(inst),
            }
        }

        let target = match region.exit {
            Exit::Break(label, _) | Exit::Continue(label, _) => {
                self.open.iter().rposition(|open| open.label == label)
            }
            Exit::Return | Exit::Trap(..) => None,
        };
        // To leave the loop by any way is as good as to jump to its end.
        let innermost = self.open.len() - 1;
        let outermost = &mut self.open[innermost].outermost_target;
        *outermost = target.unwrap_or(0).min(*outermost);

        let Some(target) = target else {
            return;
        };
        let construct = self.open[target].inst;
        let args = region.exit.args();
        match (&construct.kind, &region.exit) {
            (InstKind::Loop { params, .. }, Exit::Continue(..)) => {
                self.pass(params, args, Link::Data);
            }
            (InstKind::If { otherwise, .. }, _)
                if region.insts.is_empty() && std::ptr::eq(region, &**otherwise) =>
            {
                self.pass(&construct.results, args, self.second_choice());
            }
            _ => self.pass(&construct.results, args, Link::Data),
        }
    }

    /// The link to the second choice of a select, or to what an empty second arm gives.
    fn second_choice(&self) -> Link {
        if self.kernel.whole_waves {
            Link::Stale
        } else {
            Link::Data
        }
    }

    fn pass(&mut self, phis: &[Value], args: &[Value], link: Link) {
        for (&phi, &arg) in phis.iter().zip(args) {
            self.graph.link(Node::Value(phi), Node::Value(arg), link);
        }
    }

    fn simple(&mut self, inst: &Inst) {
        let access = inst.kind.access();
        if let Some((access, AccessKind::Write | AccessKind::Update)) = access {
            self.write(inst, access.space);
        }

        let Some(&first) = inst.results.first() else {
            return;
        };
        if self.independent.contains(&first) {
            return;
        }
        let result = Node::Value(first);
        for &other in &inst.results[1..] {
            self.graph.link(Node::Value(other), result, Link::Data);
        }

        if let InstKind::Pure {
            op: Op::Select,
            args,
            ..
        } = &inst.kind
        {
            let links = [Link::Control, Link::Data, self.second_choice()];
            for (&arg, link) in args.iter().zip(links) {
                self.graph.link(result, Node::Value(arg), link);
            }
            return;
        }
        inst.kind
            .each_operand(|operand| self.graph.link(result, Node::Value(operand), Link::Data));

        // A load may see any of the loop's stores to its space. In shared memory it mostly does not.
        if let Some((access, _)) = access {
            let link = if self.is_private(access.space) {
                Link::Data
            } else {
                Link::Stale
            };
            self.graph.link(result, Node::Memory(access.space), link);
        }
    }

    fn write(&mut self, inst: &Inst, space: Space) {
        let memory = Node::Memory(space);
        inst.kind
            .each_operand(|operand| self.graph.link(memory, Node::Value(operand), Link::Data));
        let innermost = self.open[self.open.len() - 1].label;
        self.graph
            .link(memory, Node::Reaching(innermost), Link::Control);

        // Unoptimised code keeps its variables there.
        if self.is_private(space) {
            self.graph.state.push(memory);
        }
    }

    fn is_private(&self, space: Space) -> bool {
        matches!(space, Space::Array(array) if self.kernel.array(array).sharing == Sharing::Private)
    }
}
