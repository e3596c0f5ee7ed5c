//! Turns a graph of blocks into `if`, `block` and `loop`.
//!
//! The result follows the dominator tree. A block with one forward edge into it is written at that edge. Any
//! other block, and any block that a loop exits to, *follows* a construct that its predecessors break out of:
//! one around its immediate dominator, or around the outermost loop that it exits. Followers of one block nest
//! in reverse postorder, so each is visible from all that can jump to it. A graph that is irreducible, or would
//! nest too deep, becomes a flat dispatch loop instead. Nothing here recurses.

use super::{Condition, End};

/// The deepest that one function may nest, leaving room for its callers and callees.
const MAX_NESTING: usize = 128;

/// One step in writing out a function. Numbers are blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// The block's instructions.
    Code(u32),
    /// Opens an `if` for when the condition has the given value. `follower` comes after its end.
    If {
        condition: Condition,
        holds: bool,
        follower: Option<u32>,
    },
    Otherwise,
    /// Opens a block, which the given one follows.
    Block(u32),
    Loop {
        header: u32,
        follower: Option<u32>,
    },
    End,
    /// Leaves the construct that the block follows.
    Break(u32),
    /// Goes back to the loop's header.
    Continue(u32),
    /// Chooses the block that the dispatch loop runs next. The first is the entry.
    Choose(u32),
    /// Opens an `if` for when the block is the chosen one.
    IfChosen(u32),
}

pub fn structure(ends: &[End]) -> Vec<Piece> {
    let order = reverse_postorder(ends);
    Tree::new(ends, &order)
        .and_then(|tree| tree.pieces())
        .unwrap_or_else(|| dispatch_loop(ends, &order))
}

fn reverse_postorder(ends: &[End]) -> Vec<u32> {
    let mut seen = vec![false; ends.len()];
    seen[0] = true;
    let (mut order, mut path) = (Vec::new(), vec![0]);
    while let Some(&block) = path.last() {
        match ends[block as usize]
            .targets()
            .iter()
            .find(|&&target| !seen[target as usize])
        {
            Some(&target) => {
                seen[target as usize] = true;
                path.push(target);
            }
            None => order.extend(path.pop()),
        }
    }
    order.reverse();
    order
}

/// Forward jumps are taken within one round, since the blocks are in reverse postorder.
fn dispatch_loop(ends: &[End], order: &[u32]) -> Vec<Piece> {
    let mut pieces = vec![Piece::Loop {
        header: 0,
        follower: None,
    }];
    for &block in order {
        pieces.extend([Piece::IfChosen(block), Piece::Code(block)]);
        match ends[block as usize] {
            End::Jump(target) => pieces.push(Piece::Choose(target)),
            End::Branch(condition, [taken, other]) => pieces.extend([
                Piece::If {
                    condition,
                    holds: true,
                    follower: None,
                },
                Piece::Choose(taken),
                Piece::Otherwise,
                Piece::Choose(other),
                Piece::End,
            ]),
            End::Leave => {}
        }
        pieces.push(Piece::End);
    }
    pieces.push(Piece::End);
    pieces
}

/// A block, known by its rank in reverse postorder.
#[derive(Clone, Default)]
struct Node {
    /// In rising order.
    forward_from: Vec<usize>,
    back_from: Vec<usize>,
    dominator: usize,
    /// The header of the innermost loop around it, its own loop aside.
    within: Option<usize>,
    is_follower: bool,
    /// The followers inside its own loop, if it heads one, and those after that loop; in rising order.
    followers: [Vec<usize>; 2],
    /// The blocks that it dominates.
    weight: usize,
}

struct Tree<'a> {
    ends: &'a [End],
    order: &'a [u32],
    rank: Vec<usize>,
    nodes: Vec<Node>,
}

enum Task {
    Write(Piece),
    Node(usize),
}

impl<'a> Tree<'a> {
    fn new(ends: &'a [End], order: &'a [u32]) -> Option<Self> {
        let mut rank = vec![0; ends.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(node, &block)| rank[block as usize] = node);
        let mut nodes = vec![Node::default(); order.len()];
        for (from, &block) in order.iter().enumerate() {
            for to in ends[block as usize]
                .targets()
                .iter()
                .map(|&target| rank[target as usize])
            {
                let node = &mut nodes[to];
                if to > from {
                    &mut node.forward_from
                } else {
                    &mut node.back_from
                }
                .push(from);
            }
        }
        let mut tree = Self {
            ends,
            order,
            rank,
            nodes,
        };
        tree.find_loops()?;
        tree.place_followers();
        Some(tree)
    }

    /// Walks back from each back edge to its header, inner loops first. Getting past the header means that the
    /// loop has a second entry.
    fn find_loops(&mut self) -> Option<()> {
        let nodes = &mut self.nodes;
        for header in (0..nodes.len()).rev() {
            let mut work = nodes[header].back_from.clone();
            while let Some(member) = work.pop() {
                let enclosing = std::iter::successors(Some(member), |&node| nodes[node].within);
                let (depth, outermost) = enclosing.enumerate().last()?;
                if outermost < header || depth > MAX_NESTING {
                    return None;
                }
                if outermost != header {
                    nodes[outermost].within = Some(header);
                    work.extend(&nodes[outermost].forward_from);
                }
            }
        }
        Some(())
    }

    fn place_followers(&mut self) {
        let nodes = &mut self.nodes;
        for node in 1..nodes.len() {
            // Taking the latest predecessor first keeps a long chain of exits to one block linear.
            let meet = |mut a: usize, mut b: usize| {
                while a != b {
                    (a, b) = (nodes[a.max(b)].dominator, a.min(b));
                }
                a
            };
            let dominator = nodes[node]
                .forward_from
                .iter()
                .copied()
                .rev()
                .reduce(meet)
                .unwrap_or(0);
            let innermost = if nodes[dominator].back_from.is_empty() {
                nodes[dominator].within
            } else {
                Some(dominator)
            };
            let loops = std::iter::successors(innermost, |&header| nodes[header].within);
            let exited = loops
                .take_while(|&header| Some(header) != nodes[node].within)
                .last();
            nodes[node].dominator = dominator;
            nodes[node].is_follower = exited.is_some() || nodes[node].forward_from.len() > 1;
            if nodes[node].is_follower {
                nodes[exited.unwrap_or(dominator)].followers[usize::from(exited.is_some())]
                    .push(node);
            }
        }
        for node in (1..nodes.len()).rev() {
            let (dominator, weight) = (nodes[node].dominator, nodes[node].weight + 1);
            nodes[dominator].weight += weight;
        }
    }

    fn pieces(&self) -> Option<Vec<Piece>> {
        let (mut pieces, mut work, mut depth) = (Vec::new(), vec![Task::Node(0)], 0);
        while let Some(task) = work.pop() {
            match task {
                Task::Node(node) => work.extend(self.expand(node).into_iter().rev()),
                Task::Write(piece) => {
                    match piece {
                        Piece::If { .. } | Piece::Block(_) | Piece::Loop { .. }
                            if depth == MAX_NESTING =>
                        {
                            return None;
                        }
                        Piece::If { .. } | Piece::Block(_) | Piece::Loop { .. } => depth += 1,
                        Piece::End => depth -= 1,
                        _ => {}
                    }
                    pieces.push(piece);
                }
            }
        }
        Some(pieces)
    }

    fn edge(&self, from: usize, target: u32) -> Task {
        match self.rank[target as usize] {
            to if to <= from => Task::Write(Piece::Continue(target)),
            to if self.nodes[to].is_follower => Task::Write(Piece::Break(target)),
            to => Task::Node(to),
        }
    }

    /// The pieces of one block, with the blocks that it dominates left as tasks.
    fn expand(&self, node: usize) -> Vec<Task> {
        use Task::Write;
        let block = self.order[node];
        let [inner, outer] = &self.nodes[node].followers;
        let open = |&follower: &usize| Write(Piece::Block(self.order[follower]));
        let close = |&follower: &usize| [Write(Piece::End), Task::Node(follower)];
        let first = |followers: &[usize]| followers.first().map(|&follower| self.order[follower]);
        let is_loop = !self.nodes[node].back_from.is_empty();
        let end = self.ends[block as usize];
        // A loop or an `if` serves as the construct that the first follower comes after.
        let mut tasks: Vec<_> = outer.iter().skip(1).rev().map(open).collect();
        tasks.extend(is_loop.then_some(Write(Piece::Loop {
            header: block,
            follower: first(outer),
        })));
        tasks.extend(
            inner
                .iter()
                .skip(usize::from(matches!(end, End::Branch(..))))
                .rev()
                .map(open),
        );
        tasks.push(Write(Piece::Code(block)));
        match end {
            End::Jump(target) => tasks.push(self.edge(node, target)),
            End::Branch(condition, targets) => {
                let follower = first(inner);
                let weight = |target| match self.edge(node, target) {
                    Task::Node(to) => 2 + self.nodes[to].weight,
                    Write(Piece::Continue(_)) => 1,
                    Write(_) => 0,
                };
                // Without a follower only the lighter arm nests, so that depth is logarithmic in a chain.
                let holds = match follower {
                    Some(follower) => targets[0] != follower,
                    None => weight(targets[0]) <= weight(targets[1]),
                };
                let [near, far] = if holds {
                    targets
                } else {
                    [targets[1], targets[0]]
                };
                tasks.extend([
                    Write(Piece::If {
                        condition,
                        holds,
                        follower,
                    }),
                    self.edge(node, near),
                ]);
                if follower != Some(far) {
                    let between = if follower.is_some() {
                        Piece::Otherwise
                    } else {
                        Piece::End
                    };
                    tasks.extend([Write(between), self.edge(node, far)]);
                }
            }
            End::Leave => {}
        }
        tasks.extend(inner.iter().flat_map(close));
        tasks.extend((is_loop && outer.is_empty()).then_some(Write(Piece::End)));
        tasks.extend(outer.iter().flat_map(close));
        tasks
    }
}

#[cfg(test)]
mod tests;
