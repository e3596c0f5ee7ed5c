//! The dominator tree and the loops of a reducible graph, and the pieces that follow from them.

use super::{Condition, End, MAX_NESTING, Piece};

/// A block, known by its rank in reverse postorder.
#[derive(Clone, Default)]
struct Node {
    /// The sources of its forward edges, in rising order.
    forward_from: Vec<usize>,
    /// The sources of its back edges.
    back_from: Vec<usize>,
    /// Its immediate dominator.
    dominator: usize,
    /// The header of the innermost loop around it, its own loop aside.
    within: Option<usize>,
    /// Whether it comes after a construct, rather than at the one edge into it.
    is_follower: bool,
    /// The followers that it dominates without a loop being left, in rising order.
    inner_followers: Vec<usize>,
    /// The followers that come after the loop that it heads, in rising order.
    loop_followers: Vec<usize>,
    /// How many other blocks it dominates.
    dominated: usize,
}

impl Node {
    fn heads_loop(&self) -> bool {
        !self.back_from.is_empty()
    }
}

pub struct Tree<'a> {
    ends: &'a [End],
    /// The block of each node.
    order: &'a [u32],
    /// The node of each block.
    rank: Vec<usize>,
    nodes: Vec<Node>,
}

/// What remains to be written. A stack of these stands in for recursion.
enum Task {
    Write(Piece),
    Node(usize),
}

impl<'a> Tree<'a> {
    /// Gives nothing if the graph is irreducible, or its loops nest too deep.
    pub fn new(ends: &'a [End], order: &'a [u32]) -> Option<Self> {
        let mut rank = vec![0; ends.len()];
        for (node, &block) in order.iter().enumerate() {
            rank[block as usize] = node;
        }

        let mut nodes = vec![Node::default(); order.len()];
        for (from, &block) in order.iter().enumerate() {
            for &target in ends[block as usize].targets() {
                let to = rank[target as usize];
                if to > from {
                    nodes[to].forward_from.push(from);
                } else {
                    nodes[to].back_from.push(from);
                }
            }
        }

        let mut tree = Self {
            ends,
            order,
            rank,
            nodes,
        };
        if !tree.find_loops() {
            return None;
        }
        tree.place_followers();
        tree.count_dominated();
        Some(tree)
    }

    /// Walks back from each back edge to its header, inner loops first. Getting past the header
    /// means that the loop has a second entry. Says whether the loops can be structured.
    fn find_loops(&mut self) -> bool {
        let nodes = &mut self.nodes;
        for header in (0..nodes.len()).rev() {
            let mut work = nodes[header].back_from.clone();
            while let Some(member) = work.pop() {
                // A loop that has been found counts as one node: its header.
                let mut outermost = member;
                let mut depth = 0;
                while let Some(outer) = nodes[outermost].within {
                    outermost = outer;
                    depth += 1;
                }

                if outermost < header || depth > MAX_NESTING {
                    return false;
                }
                if outermost != header {
                    nodes[outermost].within = Some(header);
                    work.extend(&nodes[outermost].forward_from);
                }
            }
        }
        true
    }

    /// Finds each node's dominator, and gives each follower to the node that it is written after.
    fn place_followers(&mut self) {
        for node in 1..self.nodes.len() {
            let dominator = self.immediate_dominator(node);
            self.nodes[node].dominator = dominator;

            if let Some(header) = self.outermost_loop_left(dominator, node) {
                self.nodes[node].is_follower = true;
                self.nodes[header].loop_followers.push(node);
            } else if self.nodes[node].forward_from.len() > 1 {
                self.nodes[node].is_follower = true;
                self.nodes[dominator].inner_followers.push(node);
            }
        }
    }

    /// The nearest common dominator of a node's forward predecessors, whose own are known.
    fn immediate_dominator(&self, node: usize) -> usize {
        // A dominator has a lower rank, so the later of two nodes climbs until they meet.
        let common_dominator = |mut a: usize, mut b: usize| {
            while a != b {
                if a > b {
                    a = self.nodes[a].dominator;
                } else {
                    b = self.nodes[b].dominator;
                }
            }
            a
        };

        // Taking the latest predecessor first keeps a long chain of exits to one block linear.
        let latest_first = self.nodes[node].forward_from.iter().copied().rev();
        latest_first.reduce(common_dominator).unwrap_or(0)
    }

    /// The header of the outermost loop that holds `dominator` but not `node`.
    fn outermost_loop_left(&self, dominator: usize, node: usize) -> Option<usize> {
        let mut enclosing = if self.nodes[dominator].heads_loop() {
            Some(dominator)
        } else {
            self.nodes[dominator].within
        };

        let mut left = None;
        while let Some(header) = enclosing
            && enclosing != self.nodes[node].within
        {
            left = Some(header);
            enclosing = self.nodes[header].within;
        }
        left
    }

    fn count_dominated(&mut self) {
        for node in (1..self.nodes.len()).rev() {
            let dominator = self.nodes[node].dominator;
            self.nodes[dominator].dominated += self.nodes[node].dominated + 1;
        }
    }

    /// Writes out the whole function. Gives nothing if it would nest too deep.
    pub fn pieces(&self) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut depth = 0;
        let mut work = vec![Task::Node(0)];
        while let Some(task) = work.pop() {
            match task {
                Task::Node(node) => work.extend(self.expand(node).into_iter().rev()),
                Task::Write(piece) => {
                    match piece {
                        Piece::If { .. } | Piece::Block(_) | Piece::Loop { .. } => depth += 1,
                        Piece::End => depth -= 1,
                        _ => {}
                    }
                    if depth > MAX_NESTING {
                        return None;
                    }
                    pieces.push(piece);
                }
            }
        }
        Some(pieces)
    }

    /// What is written at the edge from the node `from` to the block `target`.
    fn edge(&self, from: usize, target: u32) -> Task {
        let to = self.rank[target as usize];
        if to <= from {
            Task::Write(Piece::Continue(target))
        } else if self.nodes[to].is_follower {
            Task::Write(Piece::Break(target))
        } else {
            Task::Node(to)
        }
    }

    /// The pieces of one block, with the blocks that it dominates left as tasks.
    ///
    /// Each follower comes after a construct of its own. For the first, the node's loop or `if`
    /// serves; the others get a block each, the last outermost.
    fn expand(&self, index: usize) -> Vec<Task> {
        let node = &self.nodes[index];
        let block = self.order[index];
        let end = self.ends[block as usize];
        let first_block = |followers: &[usize]| followers.first().map(|&first| self.order[first]);
        let mut tasks = Vec::new();

        // Open the constructs, from the outside in.
        for &follower in node.loop_followers.iter().skip(1).rev() {
            tasks.push(Task::Write(Piece::Block(self.order[follower])));
        }
        if node.heads_loop() {
            tasks.push(Task::Write(Piece::Loop {
                header: block,
                follower: first_block(&node.loop_followers),
            }));
        }
        let served_by_if = usize::from(matches!(end, End::Branch(..)));
        for &follower in node.inner_followers.iter().skip(served_by_if).rev() {
            tasks.push(Task::Write(Piece::Block(self.order[follower])));
        }

        tasks.push(Task::Write(Piece::Code(block)));
        match end {
            End::Jump(target) => tasks.push(self.edge(index, target)),
            End::Branch(condition, targets) => {
                let follower = first_block(&node.inner_followers);
                self.branch(index, condition, targets, follower, &mut tasks);
            }
            End::Leave => {}
        }

        // Close them from the inside out, each with its follower.
        for &follower in &node.inner_followers {
            tasks.extend([Task::Write(Piece::End), Task::Node(follower)]);
        }
        if node.heads_loop() && node.loop_followers.is_empty() {
            tasks.push(Task::Write(Piece::End));
        }
        for &follower in &node.loop_followers {
            tasks.extend([Task::Write(Piece::End), Task::Node(follower)]);
        }
        tasks
    }

    /// Writes a conditional branch as an `if`. One that has a follower is left open.
    fn branch(
        &self,
        from: usize,
        condition: Condition,
        [if_true, if_false]: [u32; 2],
        follower: Option<u32>,
        tasks: &mut Vec<Task>,
    ) {
        let weight = |target| match self.edge(from, target) {
            Task::Node(to) => 2 + self.nodes[to].dominated,
            Task::Write(Piece::Continue(_)) => 1,
            Task::Write(_) => 0,
        };

        // Without a follower only the lighter arm nests, so that depth is logarithmic in a chain.
        let holds = match follower {
            Some(follower) => if_true != follower,
            None => weight(if_true) <= weight(if_false),
        };
        let (first, second) = if holds {
            (if_true, if_false)
        } else {
            (if_false, if_true)
        };

        tasks.push(Task::Write(Piece::If {
            condition,
            holds,
            follower,
        }));
        tasks.push(self.edge(from, first));
        match follower {
            // The second arm would only go to where the `if` ends anyway.
            Some(follower) if follower == second => {}
            Some(_) => tasks.extend([Task::Write(Piece::Otherwise), self.edge(from, second)]),
            None => tasks.extend([Task::Write(Piece::End), self.edge(from, second)]),
        }
    }
}
