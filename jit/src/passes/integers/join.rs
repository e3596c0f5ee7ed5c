//! Gives each pair of the chosen webs its 64-bit value, and takes its halves from that.
//!
//! ```text
//! loop(low, high) {                     loop(sum) {
//!   next = low + x                        continue(sum + to_u64 x)
//!   carry = to_u32 (next < low)         }
//!   continue(next, high + carry)
//! }
//! ```
//!
//! A value is added just after the later of its halves, where all that it is made from is visible.
//! The halves stay for whatever reads them before that, and are otherwise pruned.

use super::editor::{Editor, has_op, pure};
use super::halves::Half;
use super::pair::Form;
use super::webs::Webs;
use crate::analysis::index::{Index, Side, target};
use crate::options::Optimisation;
use crate::passes::{Context, Optimised};
use rustc_hash::FxHashMap;
use wavejit_ir::{Exit, InstKind, Label, Op, Prune, Region, Type::*, Value, prune};

pub fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    let may_have_pairs = has_op(kernel, |op, ty| {
        op == Op::Pack || (op, ty) == (Op::ToU32, Bool)
    });
    if !may_have_pairs || !context.switches.allows(Optimisation::Pairs) {
        return false;
    }

    let index = Index::of(kernel);
    let webs = Webs::of(kernel, &index);
    let is_chosen = webs.choose(kernel, &index);
    if !is_chosen.contains(&true) || !context.switches.take(Optimisation::Pairs) {
        return false;
    }

    let mut joiner = Joiner {
        webs: &webs,
        editor: Editor::new(kernel),
        wholes: vec![None; webs.nodes.len()],
        anchored: FxHashMap::default(),
        targets: FxHashMap::default(),
        packs: FxHashMap::default(),
        replacements: (0..kernel.types.len() as u32).map(Value).collect(),
        replaced: Vec::new(),
    };
    for (number, node) in webs.nodes.iter().enumerate() {
        if !is_chosen[number] {
            continue;
        }
        joiner.schedule(number);

        // Lanes that look at neither half do not look at the whole.
        let is_unblended = |half: Half| {
            let source = half.source();
            source.is_some_and(|source| optimised.unblended.contains(&source))
        };
        if let Form::Phi(..) = node.form
            && is_unblended(node.pair.low)
            && is_unblended(node.pair.high)
        {
            optimised.unblended.extend(joiner.wholes[number]);
        }
    }
    let chosen_packs = webs.packs.iter().filter(|(_, number)| is_chosen[*number]);
    joiner.packs.extend(chosen_packs.copied());

    joiner.region(&mut kernel.body, &[]);
    joiner.editor.finish(kernel);
    prune(kernel, Prune::Everything);
    true
}

/// The new phis of one target.
#[derive(Default)]
struct Target {
    nodes: Vec<usize>,
    /// The jumps to it that have been passed.
    jumps: usize,
}

struct Joiner<'a> {
    webs: &'a Webs,
    editor: Editor,
    /// By node, its 64-bit value. A phi has that from the start, and any other once it is made.
    wholes: Vec<Option<Value>>,
    /// The nodes to make after each value.
    anchored: FxHashMap<Value, Vec<usize>>,
    targets: FxHashMap<(Label, Side), Target>,
    /// The nodes that replace the results of `pack`s.
    packs: FxHashMap<Value, usize>,

    /// By old value, what to read in its place here.
    replacements: Vec<Value>,
    /// The entries of `replacements` that the open regions have changed, and what they were.
    replaced: Vec<(Value, Value)>,
}

impl Joiner<'_> {
    /// Notes where a chosen node and its operands are to be made.
    fn schedule(&mut self, number: usize) {
        let nodes = &self.webs.nodes;
        if let Form::Phi(label, side) = nodes[number].form {
            self.wholes[number] = Some(self.editor.new_value(U64));
            let target = self.targets.entry((label, side)).or_default();
            target.nodes.push(number);
        }

        // The other operands belong to the web, and are scheduled in their turn.
        let operands = nodes[number].operands.iter();
        let edges = operands.filter(|&&operand| !nodes[operand].form.replaces_halves());
        for &each in edges.chain([&number]) {
            if let Some(anchor) = self.webs.anchor(nodes[each].pair) {
                self.anchored.entry(anchor).or_default().push(each);
            }
        }
    }

    /// `params` are the values that the region starts with.
    fn region(&mut self, region: &mut Region, params: &[Value]) {
        let replaced_outside = self.replaced.len();
        let old_insts = std::mem::take(&mut region.insts);
        self.make_after(params);
        self.editor.flush(&mut region.insts);

        for mut inst in old_insts {
            let results = inst.results.clone();
            inst.kind
                .each_operand_mut(|operand| *operand = self.replacements[operand.index()]);

            let mut old_params = Vec::new();
            if let InstKind::Loop {
                label,
                params,
                init,
                ..
            } = &mut inst.kind
            {
                old_params.clone_from(params);
                params.extend(self.new_phis(*label, Side::Head));
                init.extend(self.new_args(*label, Side::Head));
            }
            for inner in inst.kind.regions_mut() {
                self.region(inner, &old_params);
            }
            if let Some(label) = inst.kind.label() {
                inst.results.extend(self.new_phis(label, Side::End));
            }

            self.editor.loc = inst.loc;
            region.insts.push(inst);
            self.make_after(&results);
            self.editor.flush(&mut region.insts);
        }

        self.exit(&mut region.exit);
        for (old, replacement) in self.replaced.drain(replaced_outside..).rev() {
            self.replacements[old.index()] = replacement;
        }
    }

    fn exit(&mut self, exit: &mut Exit) {
        for arg in exit.args_mut() {
            *arg = self.replacements[arg.index()];
        }
        if let Some((label, side)) = target(exit)
            && let Exit::Break(_, args) | Exit::Continue(_, args) = exit
        {
            args.extend(self.new_args(label, side));
        }
    }

    fn new_phis(&self, label: Label, side: Side) -> Vec<Value> {
        let target = self.targets.get(&(label, side));
        let nodes = target.iter().flat_map(|target| &target.nodes);
        nodes.filter_map(|&number| self.wholes[number]).collect()
    }

    /// What the next jump to a target gives its new phis. Jumps come in the order of the index.
    fn new_args(&mut self, label: Label, side: Side) -> Vec<Value> {
        let Some(target) = self.targets.get_mut(&(label, side)) else {
            return Vec::new();
        };
        let phis = target.nodes.iter().map(|&number| &self.webs.nodes[number]);
        let operands: Vec<_> = phis.map(|phi| phi.operands[target.jumps]).collect();
        target.jumps += 1;

        let wholes = operands.into_iter().map(|operand| self.whole(operand));
        wholes.collect()
    }

    /// Makes the nodes that were waiting for these old values.
    fn make_after(&mut self, values: &[Value]) {
        for &value in values {
            if let Some(&number) = self.packs.get(&value) {
                let whole = self.whole(number);
                self.replace(value, whole);
            }

            for number in self.anchored.remove(&value).unwrap_or_default() {
                let node = &self.webs.nodes[number];
                let whole = self.whole(number);
                if !node.form.replaces_halves() {
                    continue;
                }
                for (half, op) in [(node.pair.low, Op::ToU32), (node.pair.high, Op::High)] {
                    if let Half::Word(old) = half {
                        let new = self.editor.op(op, U64, &[whole]);
                        self.replace(old, new);
                    }
                }
            }
        }
    }

    fn replace(&mut self, old: Value, new: Value) {
        let previous = std::mem::replace(&mut self.replacements[old.index()], new);
        self.replaced.push((old, previous));
    }

    /// A node's 64-bit value, which is made here if it is not there yet.
    fn whole(&mut self, number: usize) -> Value {
        if let Some(whole) = self.wholes[number] {
            return whole;
        }

        let node = &self.webs.nodes[number];
        let operands = node.operands.iter().map(|&operand| self.whole(operand));
        let operands: Vec<_> = operands.collect();
        let kind = match node.form {
            Form::Const(bits) => return self.editor.constant(U64, bits),
            Form::Existing(whole) => return whole,
            Form::Extended(ty) => pure(Op::ToU64, ty, &[self.word(node.pair.low)]),
            Form::Packed => {
                let halves = [self.word(node.pair.low), self.word(node.pair.high)];
                pure(Op::Pack, U32, &halves)
            }
            Form::Plain(op) => pure(op, U64, &operands),
            Form::Select(cond) => pure(Op::Select, U64, &[cond, operands[0], operands[1]]),
            Form::Shift(op, ty, count) => pure(op, ty, &[operands[0], self.editor.count(count)]),
            Form::RotateRight(count) => {
                let args = [operands[0], operands[0], self.editor.count(count)];
                pure(Op::Funnel, U64, &args)
            }
            Form::Phi(..) => unreachable!("a phi has its value from the start"),
        };

        let whole = self.editor.new_value(U64);
        self.editor.define(whole, kind);
        self.wholes[number] = Some(whole);
        whole
    }

    fn word(&mut self, half: Half) -> Value {
        match half {
            Half::Const(bits) => self.editor.constant(U32, bits.into()),
            Half::Word(word) => self.replacements[word.index()],
            Half::Low(whole) => self.editor.op(Op::ToU32, U64, &[whole]),
            Half::High(whole) => self.editor.op(Op::High, U64, &[whole]),
        }
    }
}
