//! Finds the webs of register pairs, and chooses those that cost less as 64-bit values.
//!
//! A *web* is a set of pairs that are made from each other. The search starts at each `pack` and
//! each carry, and follows operands through loops and branches. A whole web takes one form, so
//! values change form only at its edges. Bitwise work and shifts cost the same in both forms; sums
//! are cheaper whole, and each change of form is a shuffle.

use super::halves::Half;
use super::pair::{Form, Pair, Reader, Reading};
use crate::analysis::index::{Def, Index, Side};
use rustc_hash::FxHashMap;
use wavejit_ir::{InstKind, Kernel, Op, Region, Type, Value};

// Costs, in instructions for four lanes.
/// What a carry costs beyond the two additions.
const CARRY: i64 = 4;
pub const PACK: i64 = 2;
pub const EXTRACT: i64 = 1;
/// Widening the condition of a select.
const WIDE_SELECT: i64 = 2;

/// Each enclosing loop multiplies a cost by this, up to [`MAX_DEPTH`] loops.
pub const LOOP_WEIGHT: i64 = 8;
pub const MAX_DEPTH: u32 = 6;

pub struct Node {
    pub pair: Pair,
    pub form: Form,
    /// Positions in [`Webs::nodes`].
    pub operands: Vec<usize>,
}

pub struct Webs {
    pub nodes: Vec<Node>,
    /// The node of each `pack`, by its result.
    pub packs: Vec<(Value, usize)>,
    /// By value.
    places: Vec<Place>,
}

/// Where a value is defined.
#[derive(Clone, Copy, Default)]
struct Place {
    /// In program order.
    position: usize,
    loops: u32,
}

struct Search<'a> {
    reader: Reader<'a>,
    /// Every pair met so far. The first ones have been read, and are in `nodes`.
    pairs: Vec<Pair>,
    numbers: FxHashMap<Pair, usize>,
    nodes: Vec<Node>,
}

impl Search<'_> {
    fn meet(&mut self, pair: Pair) -> usize {
        *self.numbers.entry(pair).or_insert_with(|| {
            self.pairs.push(pair);
            self.pairs.len() - 1
        })
    }

    /// Reads every pair that has been met, and those that they lead to.
    fn explore(&mut self) {
        while let Some(&pair) = self.pairs.get(self.nodes.len()) {
            let mut reading = self.reader.read(pair);
            let is_computed = reading.form == Form::Packed || reading.form.replaces_halves();
            if is_computed && self.is_swap(pair) {
                reading = Reading::new(Form::RotateRight(32), &[pair.swapped()]);
            }

            let operands = reading.operands.iter().map(|&operand| self.meet(operand));
            let node = Node {
                pair,
                form: reading.form,
                operands: operands.collect(),
            };
            self.nodes.push(node);
        }
    }

    /// Whether a pair is better made from its mirror image. That never holds for both.
    fn is_swap(&self, pair: Pair) -> bool {
        match self.numbers.get(&pair.swapped()) {
            Some(&mirror) => {
                let read = self.nodes.get(mirror);
                read.is_some_and(|node| node.form != Form::RotateRight(32))
            }
            None => self.reader.is_back_to_front(pair),
        }
    }

    /// Meets the results of constructs that a known pair is given to, so that it can leave a loop
    /// whole.
    fn follow_breaks(&mut self, index: &Index) {
        let mut partners = FxHashMap::default();
        for node in &self.nodes {
            if let (Half::Word(low), Half::Word(high)) = (node.pair.low, node.pair.high)
                && node.form.replaces_halves()
            {
                partners.insert(low, high);
            }
        }

        for &phi in &index.phis {
            let Def::Phi(label, Side::End, position) = index.def(phi) else {
                continue;
            };
            let join = index.join(label, Side::End);
            let sibling = join.jumps.iter().find_map(|args| {
                let high = partners.get(&args[position])?;
                args.iter().position(|arg| arg == high)
            });
            if let Some(sibling) = sibling {
                self.meet(Pair::new(Half::Word(phi), Half::Word(join.phis[sibling])));
            }
        }
    }
}

impl Webs {
    pub fn of(kernel: &Kernel, index: &Index) -> Self {
        let mut search = Search {
            reader: Reader::new(kernel, index),
            pairs: Vec::new(),
            numbers: FxHashMap::default(),
            nodes: Vec::new(),
        };

        let mut packs = Vec::new();
        kernel.body.each_inst(&mut |inst| {
            let InstKind::Pure { op, ty, .. } = inst.kind else {
                return;
            };
            let result = inst.results[0];
            if op == Op::Pack {
                let pair = Pair::new(Half::low(index, result), Half::high(index, result));
                packs.push((result, search.meet(pair)));
            } else if (op, ty) == (Op::Add, Type::U32)
                && let Some((pair, _)) = search.reader.carry_into(Half::Word(result))
            {
                search.meet(pair);
            }
        });
        search.explore();
        search.follow_breaks(index);
        search.explore();

        let mut places = vec![Place::default(); kernel.types.len()];
        find_places(&kernel.body, &mut Place::default(), &mut places);
        Self {
            nodes: search.nodes,
            packs,
            places,
        }
    }

    /// The value after which both halves of a pair are there.
    pub fn anchor(&self, pair: Pair) -> Option<Value> {
        let sources = [pair.low, pair.high].into_iter().filter_map(Half::source);
        sources.max_by_key(|source| self.places[source.index()].position)
    }

    /// About how often a value is computed.
    fn weight(&self, value: Value) -> i64 {
        LOOP_WEIGHT.pow(self.places[value.index()].loops.min(MAX_DEPTH))
    }

    /// By node, whether its 64-bit value is to replace its halves.
    pub fn choose(&self, kernel: &Kernel, index: &Index) -> Vec<bool> {
        let web_of = self.components();
        let is_read = self.halves_read_elsewhere(kernel, index);
        let weight_of = |node: &Node| self.anchor(node.pair).map_or(0, |at| self.weight(at));

        let mut gains = vec![0; self.nodes.len()];
        let mut is_paid_for = vec![false; self.nodes.len()];
        for &(result, number) in &self.packs {
            gains[web_of[number]] += PACK * self.weight(result);
            is_paid_for[number] = true;
        }

        for (node, &web) in self.nodes.iter().zip(&web_of) {
            if !node.form.replaces_halves() {
                continue;
            }
            let mut gain = match node.form {
                Form::Plain(Op::Add | Op::Sub) => CARRY,
                Form::Select(_) => -WIDE_SELECT,
                _ => 0,
            };
            for half in [node.pair.low, node.pair.high] {
                if matches!(half, Half::Word(word) if is_read[word.index()]) {
                    gain -= EXTRACT;
                }
            }
            gains[web] += gain * weight_of(node);

            for &number in &node.operands {
                let operand = &self.nodes[number];
                let gain = match operand.form {
                    Form::Existing(_) => EXTRACT,
                    Form::Extended(_) | Form::Packed => -PACK,
                    _ => 0,
                };
                if !std::mem::replace(&mut is_paid_for[number], true) {
                    gains[web] += gain * weight_of(operand);
                }
            }
        }

        let nodes = self.nodes.iter().zip(web_of);
        nodes
            .map(|(node, web)| node.form.replaces_halves() && gains[web] > 0)
            .collect()
    }

    /// For each node, one that stands for its web.
    fn components(&self) -> Vec<usize> {
        let mut parents: Vec<_> = (0..self.nodes.len()).collect();
        for (number, node) in self.nodes.iter().enumerate() {
            for &operand in &node.operands {
                if self.nodes[operand].form.replaces_halves() {
                    let web = root(&mut parents, number);
                    parents[web] = root(&mut parents, operand);
                }
            }
        }
        (0..parents.len())
            .map(|node| root(&mut parents, node))
            .collect()
    }

    /// By value, whether it would still be read if every web were made whole.
    fn halves_read_elsewhere(&self, kernel: &Kernel, index: &Index) -> Vec<bool> {
        let mut is_replaced = vec![false; kernel.types.len()];
        let mut work = Vec::new();
        for node in &self.nodes {
            for half in [node.pair.low, node.pair.high] {
                match half {
                    Half::Word(word) if node.form.replaces_halves() => {
                        is_replaced[word.index()] = true;
                    }
                    _ if matches!(node.form, Form::Packed | Form::Extended(_)) => {
                        work.extend(half.source());
                    }
                    _ => {}
                }
            }
            if let Form::Select(cond) = node.form {
                work.push(cond);
            }
        }
        for (result, _) in &self.packs {
            is_replaced[result.index()] = true;
        }
        kernel.body.each_inst(&mut |inst| {
            if !matches!(inst.kind, InstKind::Pure { .. } | InstKind::Loop { .. }) {
                inst.kind.each_operand(|operand| work.push(operand));
            }
        });

        let mut is_read = vec![false; kernel.types.len()];
        while let Some(value) = work.pop() {
            if std::mem::replace(&mut is_read[value.index()], true) || is_replaced[value.index()] {
                continue;
            }
            match index.def(value) {
                Def::Pure(_, _, args) => work.extend(args),
                _ => work.extend(index.incoming(value)),
            }
        }
        is_read
    }
}

/// The member that stands for the set of `node`, in a forest of disjoint sets.
pub fn root(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}

fn find_places(region: &Region, here: &mut Place, places: &mut [Place]) {
    for inst in &region.insts {
        here.position += 1;
        let loops_outside = here.loops;
        if let InstKind::Loop { params, .. } = &inst.kind {
            here.loops += 1;
            for param in params {
                places[param.index()] = *here;
            }
        }
        for inner in inst.kind.regions() {
            find_places(inner, here, places);
        }

        here.loops = loops_outside;
        for result in &inst.results {
            places[result.index()] = *here;
        }
    }
}
