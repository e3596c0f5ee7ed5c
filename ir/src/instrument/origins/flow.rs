//! Finds the accesses that are worth testing, and the dwords whose tags those need.
//!
//! The graph has a node for each dword and one for all of private memory, and an edge wherever a tag can
//! pass. Inactive lanes keep what a register held, so almost every value *can* have a tag. An edge that
//! only keeps an old value is therefore *weak*. An access is tested if strong edges lead to it from an
//! origin; its tag is then computed along all edges, and so is exact.

use super::rule::{Dword, Rule, subtracted};
use crate::limits::MAX_PRIVATE_BYTES;
use crate::variables::Variables;
use crate::*;
use rustc_hash::FxHashMap;

/// The bytes of tags for each byte of private memory.
pub const TAG_BYTES_PER_BYTE: u32 = 2;

/// What needs a tag.
pub struct Flow {
    /// The position of the origin that each of these values is from.
    pub seeds: FxHashMap<Value, usize>,
    /// The private array, if its dwords need tags.
    pub private: Option<ArrayId>,
    is_likely: Vec<bool>,
    is_needed: Vec<bool>,
    is_constant: Vec<bool>,
}

impl Flow {
    /// None if no access is worth testing.
    pub fn of(kernel: &Kernel, variables: &Variables) -> Option<Self> {
        if variables.origins.is_empty() {
            return None;
        }
        let mut graph = Graph::new(kernel, variables);
        graph.region(&kernel.body, None);

        let memory = graph.memory;
        let seeds = || graph.seeds.keys().map(|&seed| Dword::low(seed).index());
        let edges = |keep: &dyn Fn(&Edge) -> bool, backwards: bool| {
            let kept = graph.edges.iter().filter(|edge| keep(edge));
            let pair = |edge: &Edge| match backwards {
                false => (edge.from, edge.to),
                true => (edge.to, edge.from),
            };
            kept.map(pair).collect()
        };

        let is_likely = reachable(memory + 1, edges(&|edge| edge.is_strong, false), seeds());
        let mut tested = graph.bases.clone();
        tested.retain(|&base| is_likely[base]);
        if tested.is_empty() {
            return None;
        }

        let differences = graph.differences.iter();
        tested.extend(
            differences
                .filter(|pair| pair.iter().all(|&operand| is_likely[operand]))
                .flatten(),
        );

        // Tags in memory are costly, so they are kept only where a pointer is likely to go there.
        let is_open = |edge: &Edge| edge.to != memory || is_likely[memory];
        let can_have_tag = reachable(memory + 1, edges(&is_open, false), seeds());
        let may_carry = |edge: &Edge| can_have_tag[edge.from];
        let is_needed = reachable(memory + 1, edges(&may_carry, true), tested.into_iter());

        Some(Self {
            private: graph.private.filter(|_| is_needed[memory]),
            seeds: graph.seeds,
            is_constant: graph.is_constant,
            is_likely,
            is_needed,
        })
    }

    pub fn is_needed(&self, dword: Dword) -> bool {
        self.is_needed[dword.index()]
    }

    /// The high dword of the pointer in `access`, if that is to be tested.
    pub fn tested_pointer(&self, access: &Access) -> Option<Dword> {
        pointer(access).filter(|pointer| self.is_likely[pointer.index()])
    }

    /// The high dwords of what `kind` subtracts, if both are likely to be pointers.
    pub fn pointer_difference(&self, kind: &InstKind) -> Option<[Dword; 2]> {
        subtracted(kind).filter(|pair| pair.iter().all(|operand| self.is_likely[operand.index()]))
    }

    pub fn rule(&self, kind: &InstKind, result: Dword) -> Option<Rule> {
        Rule::of(kind, result, |value| self.is_constant[value.index()])
    }
}

/// The high dword of the pointer in an access to global memory.
fn pointer(access: &Access) -> Option<Dword> {
    let base = access.base.filter(|_| access.space == Space::Global);
    base.map(Dword::high)
}

/// For each of `nodes` nodes, whether `edges` lead to it from one of `starts`.
fn reachable(
    nodes: usize,
    mut edges: Vec<(usize, usize)>,
    starts: impl Iterator<Item = usize>,
) -> Vec<bool> {
    edges.sort_unstable();
    let mut is_reached = vec![false; nodes];
    let mut work: Vec<usize> = starts.collect();
    while let Some(node) = work.pop() {
        if !std::mem::replace(&mut is_reached[node], true) {
            let rest = &edges[edges.partition_point(|&(from, _)| from < node)..];
            let leaving = rest.iter().take_while(|&&(from, _)| from == node);
            work.extend(leaving.map(|&(_, to)| to));
        }
    }
    is_reached
}

struct Edge {
    from: usize,
    to: usize,
    is_strong: bool,
}

struct Graph<'k> {
    kernel: &'k Kernel,
    variables: &'k Variables,
    /// The array that has the stack, if there is room for its tags.
    private: Option<ArrayId>,
    /// The node of that array, which is the last.
    memory: usize,
    edges: Vec<Edge>,
    seeds: FxHashMap<Value, usize>,
    /// The node of each global access's pointer.
    bases: Vec<usize>,
    /// The nodes of the operands of each subtraction.
    differences: Vec<[usize; 2]>,
    is_constant: Vec<bool>,
    /// Where each value is made.
    made_at: Vec<Loc>,
    /// The results and the parameters of each construct.
    constructs: FxHashMap<Label, (&'k [Value], &'k [Value])>,
}

impl<'k> Graph<'k> {
    fn new(kernel: &'k Kernel, variables: &'k Variables) -> Self {
        let arrays = &kernel.arrays;
        let all_private = arrays.iter().filter(|all| all.sharing == Sharing::Private);
        let used: u32 = all_private.map(|array| array.bytes).sum();
        let private = arrays.iter().position(|array| {
            array.name == "private" && used + TAG_BYTES_PER_BYTE * array.bytes <= MAX_PRIVATE_BYTES
        });

        let values = kernel.types.len();
        Self {
            kernel,
            variables,
            private: private.map(|position| ArrayId(position as u32)),
            memory: 2 * values,
            edges: Vec::new(),
            seeds: FxHashMap::default(),
            bases: Vec::new(),
            differences: Vec::new(),
            is_constant: vec![false; values],
            made_at: vec![Loc::default(); values],
            constructs: FxHashMap::default(),
        }
    }

    fn edge(&mut self, from: usize, to: usize, is_strong: bool) {
        self.edges.push(Edge {
            from,
            to,
            is_strong,
        });
    }

    fn pass(&mut self, args: &[Value], targets: &[Value], is_strong: bool) {
        for (&arg, &target) in args.iter().zip(targets) {
            for dword in Dword::all(self.kernel, target) {
                self.edge(dword.of(arg).index(), dword.index(), is_strong);
            }
        }
    }

    /// `else_of` is the `if` whose second arm this region is.
    fn region(&mut self, region: &'k Region, else_of: Option<Label>) {
        for inst in &region.insts {
            for &result in &inst.results {
                self.made_at[result.index()] = inst.loc;
            }
            match inst.kind.label() {
                Some(label) => self.construct(inst, label),
                None => self.operation(inst),
            }
        }

        match &region.exit {
            Exit::Break(label, args) => {
                let only_keeps = else_of == Some(*label) && region.insts.is_empty();
                self.pass(args, self.constructs[label].0, !only_keeps);
            }
            Exit::Continue(label, args) => self.pass(args, self.constructs[label].1, true),
            Exit::Return | Exit::Trap(..) => {}
        }
    }

    fn construct(&mut self, inst: &'k Inst, label: Label) {
        let params = match &inst.kind {
            InstKind::Loop { params, init, .. } => {
                self.pass(init, params, true);
                &params[..]
            }
            _ => &[],
        };
        self.constructs.insert(label, (&inst.results, params));
        for (position, region) in inst.kind.regions().enumerate() {
            self.region(region, (position == 1).then_some(label));
        }
    }

    fn operation(&mut self, inst: &Inst) {
        if let Some(origin) = self.origin_of(inst) {
            self.seeds.insert(inst.results[0], origin);
        }
        if let Some((access, _)) = inst.kind.access() {
            self.bases.extend(pointer(access).map(Dword::index));
        }
        if let Some(operands) = subtracted(&inst.kind) {
            self.differences.push(operands.map(Dword::index));
        }

        let private = self.private.map(Space::Array);
        let has_tags = |access: &Access| Some(access.space) == private && access.cell.size() >= 4;
        match &inst.kind {
            InstKind::Const(_) => self.is_constant[inst.results[0].index()] = true,
            InstKind::Load(access) if has_tags(access) => {
                for dword in Dword::all(self.kernel, inst.results[0]) {
                    self.edge(self.memory, dword.index(), true);
                }
            }
            InstKind::Store(access, value) if has_tags(access) => {
                for dword in Dword::all(self.kernel, *value) {
                    self.edge(dword.index(), self.memory, true);
                }
            }
            InstKind::Pure { .. } | InstKind::Wave { .. } => {
                for dword in Dword::all(self.kernel, inst.results[0]) {
                    self.follow_rule(inst, dword);
                }
            }
            _ => {}
        }
    }

    fn follow_rule(&mut self, inst: &Inst, result: Dword) {
        let is_constant = |value: Value| self.is_constant[value.index()];
        let Some(rule) = Rule::of(&inst.kind, result, is_constant) else {
            return;
        };

        // A condition that the instruction does not work out itself is most likely EXEC.
        let second_only_keeps =
            matches!(rule, Rule::Select { cond, .. } if self.made_at[cond.index()] != inst.loc);
        for (source, is_strong) in rule.sources().into_iter().zip([true, !second_only_keeps]) {
            if let Some(source) = source {
                self.edge(source.index(), result.index(), is_strong);
            }
        }
    }

    /// The origin whose pointer `inst` gives a part of: the high dword of the program counter, or a dword
    /// of the global offset table.
    fn origin_of(&self, inst: &Inst) -> Option<usize> {
        let Variables { image, origins, .. } = self.variables;
        let offset = self.kernel.place(inst.loc).offset?;
        let gives_pointer = match &inst.kind {
            InstKind::Const(bits) => *bits == image.wrapping_add(offset) >> 32,
            InstKind::Load(access) => access.space == Space::Global,
            _ => false,
        };
        if !gives_pointer {
            return None;
        }
        let position = origins.binary_search_by_key(&offset, |origin| origin.instruction);
        position.ok()
    }
}
