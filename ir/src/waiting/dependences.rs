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

/// The lanes of a needed value that matter.
#[derive(Clone, Copy)]
enum Lanes {
    Any,
    /// Those that matter of the value that needs it.
    Same,
    /// Those where this condition holds.
    Where(Value),
    /// As `Same`, without those where this condition holds.
    Unless(Value),
}

struct Need {
    node: Node,
    link: Link,
    lanes: Lanes,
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
    needs: FxHashMap<Node, SmallVec<[Need; 3]>>,
    /// The links of data, the other way round.
    feeds: FxHashMap<Node, SmallVec<[Node; 3]>>,
    /// Where one round leaves values for the next.
    state: Vec<Node>,
}

impl Dependences {
    /// Those of the loop `whole`. The values in `independent` are taken to depend on nothing.
    pub fn of(
        kernel: &Kernel,
        whole: &Inst,
        has_barrier: bool,
        independent: &FxHashSet<Value>,
    ) -> Self {
        let InstKind::Loop { label, params, .. } = &whole.kind else {
            unreachable!("only loops wait")
        };
        let mut walk = Walk {
            kernel,
            has_barrier,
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

    /// The values that help to decide any branch or select of `kernel`. Those in `independent` are
    /// taken to depend on nothing.
    pub fn steering(kernel: &Kernel, independent: &FxHashSet<Value>) -> FxHashSet<Value> {
        // The kernel is studied as a loop that has one round.
        let whole = Inst {
            kind: InstKind::Loop {
                label: Label(kernel.labels),
                params: Default::default(),
                init: Default::default(),
                body: kernel.body.clone().into(),
            },
            results: Args::new(),
            loc: Loc::default(),
        };
        let mut roots = Vec::new();
        let mut stored = Vec::new();
        kernel.body.each_inst(&mut |inst| match &inst.kind {
            InstKind::If { cond, .. } => roots.push(Node::Value(*cond)),
            InstKind::Pure {
                op: Op::Select,
                args,
                ..
            } => roots.push(Node::Value(args[0])),
            // Global memory takes a barrier to bring a value to where it may steer.
            InstKind::Store(access, value) if access.space == Space::Global => {
                stored.push(Node::Value(*value));
            }
            InstKind::Barrier(Barrier::Whole | Barrier::Wait) => roots.append(&mut stored),
            _ => {}
        });

        let graph = Self::of(kernel, &whole, false, independent);
        let needed = graph.needed_by(roots, Follow::Everything).into_iter();
        let values = needed.filter_map(|node| match node {
            Node::Value(value) => Some(value),
            _ => None,
        });
        values.collect()
    }

    /// All that helps to decide whether the loop goes on.
    pub fn deciding(&self, follow: Follow) -> FxHashSet<Node> {
        self.needed_by(vec![Node::Steering(self.label)], follow)
    }

    fn needed_by(&self, roots: Vec<Node>, follow: Follow) -> FxHashSet<Node> {
        // Each node comes with a mask, if it matters only in the lanes where that holds. This keeps
        // the search out of most of what registers held before.
        let mut reached: FxHashMap<Node, Option<Value>> = FxHashMap::default();
        let mut pending: Vec<_> = roots.into_iter().map(|root| (root, None)).collect();

        while let Some((node, mut mask)) = pending.pop() {
            match reached.get(&node) {
                Some(&known) if known.is_none() || known == mask => continue,
                Some(_) => mask = None,
                None => {}
            }
            reached.insert(node, mask);

            for need in self.needs.get(&node).into_iter().flatten() {
                if need.link == Link::Stale && follow == Follow::Fresh {
                    continue;
                }
                match need.lanes {
                    Lanes::Any => pending.push((need.node, None)),
                    Lanes::Where(cond) => pending.push((need.node, Some(cond))),
                    Lanes::Unless(cond) if mask == Some(cond) => {}
                    Lanes::Same | Lanes::Unless(_) => pending.push((need.node, mask)),
                }
            }
        }
        reached.into_keys().collect()
    }

    /// All that is computed from what an earlier round has left.
    pub fn carried(&self) -> FxHashSet<Node> {
        let mut reached = FxHashSet::default();
        let mut pending = self.state.clone();
        while let Some(node) = pending.pop() {
            if reached.insert(node) {
                pending.extend(self.feeds.get(&node).into_iter().flatten());
            }
        }
        reached
    }

    fn link(&mut self, node: Node, needed: Node, link: Link) {
        self.link_in(Lanes::Any, node, needed, link);
    }

    fn link_in(&mut self, lanes: Lanes, node: Node, needed: Node, link: Link) {
        self.needs.entry(node).or_default().push(Need {
            node: needed,
            link,
            lanes,
        });
        if link == Link::Data {
            self.feeds.entry(needed).or_default().push(node);
        }
    }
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
    has_barrier: bool,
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
                self.pass(params, init);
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
                self.pass(params, args);
            }
            (
                InstKind::If {
                    cond, otherwise, ..
                },
                _,
            ) if region.insts.is_empty() && std::ptr::eq(region, &**otherwise) => {
                let (lanes, link) = (Lanes::Unless(*cond), self.second_choice());
                for (&result, &arg) in construct.results.iter().zip(args) {
                    self.graph
                        .link_in(lanes, Node::Value(result), Node::Value(arg), link);
                }
            }
            _ => self.pass(&construct.results, args),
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

    fn pass(&mut self, phis: &[Value], args: &[Value]) {
        for (&phi, &arg) in phis.iter().zip(args) {
            self.graph
                .link(Node::Value(phi), Node::Value(arg), Link::Data);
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

        let second_choice = self.second_choice();
        let mut needs =
            |lanes, value, link| self.graph.link_in(lanes, result, Node::Value(value), link);
        match &inst.kind {
            InstKind::Pure {
                op: Op::Select,
                args,
                ..
            } => {
                needs(Lanes::Same, args[0], Link::Control);
                needs(Lanes::Where(args[0]), args[1], Link::Data);
                needs(Lanes::Unless(args[0]), args[2], second_choice);
            }
            InstKind::Pure {
                op: Op::And,
                ty: Type::Bool,
                args,
            } => {
                needs(Lanes::Same, args[0], Link::Data);
                needs(Lanes::Where(args[0]), args[1], Link::Data);
            }
            kind @ (InstKind::Pure { .. } | InstKind::Load(_)) => {
                kind.each_operand(|operand| needs(Lanes::Same, operand, Link::Data));
            }
            kind => kind.each_operand(|operand| needs(Lanes::Any, operand, Link::Data)),
        }

        // A load may see any of the loop's stores to its space. In shared memory it mostly does not,
        // and global memory takes a barrier to bring news from one work-item to the others.
        if let Some((access, _)) = access {
            let memory = Node::Memory(access.space);
            if self.is_private(access.space) {
                self.graph.link(result, memory, Link::Data);
            } else if access.space != Space::Global || self.has_barrier {
                self.graph.link(result, memory, Link::Stale);
            }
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
