//! Removes values that nothing needs: dead code elimination, by mark and sweep.
//!
//! The roots are the operands of the instructions that must stay. A jump's argument is needed only
//! if the value that receives it is, so a value that merely circles in a loop goes too.

use crate::*;
use rustc_hash::FxHashSet;

/// What [`prune`] may remove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prune {
    /// Loop parameters, results of constructs, and constants. What the user wrote stays.
    JumpValues,
    /// Those, and every removable instruction.
    Everything,
}

/// Removes the values that no remaining instruction depends on.
pub fn prune(kernel: &mut Kernel, what: Prune) {
    prune_with_loads(kernel, what, &FxHashSet::default());
}

/// As [`prune`], but the loads that give `spare` may go too, although they could fault.
pub fn prune_with_loads(kernel: &mut Kernel, what: Prune, spare: &FxHashSet<Value>) {
    let mut graph = Dependences {
        what,
        spare,
        receivers: vec![Receivers::default(); kernel.labels as usize],
        first_edge: vec![None; kernel.types.len()],
        edges: Vec::new(),
        roots: Vec::new(),
    };
    graph.record(&kernel.body);
    let needed = graph.mark();
    graph.sweep(&mut kernel.body, &needed);
}

/// The values that the jumps to one label define.
#[derive(Clone, Default)]
struct Receivers {
    /// The construct's results.
    on_break: Vec<Value>,
    /// The loop's parameters.
    on_continue: Vec<Value>,
}

/// A link in the list of the values that one value is made from.
#[derive(Clone, Copy)]
struct Edge {
    operand: Value,
    next: Option<u32>,
}

struct Dependences<'a> {
    what: Prune,
    spare: &'a FxHashSet<Value>,
    /// Per label.
    receivers: Vec<Receivers>,
    /// Per value, where its list starts in `edges`. Linked lists save an allocation per value.
    first_edge: Vec<Option<u32>>,
    edges: Vec<Edge>,
    /// The operands of the instructions that must stay.
    roots: Vec<Value>,
}

impl Dependences<'_> {
    fn may_remove(&self, inst: &Inst) -> bool {
        match (&inst.kind, self.what) {
            (InstKind::Load(_), _) => self.spare.contains(&inst.results[0]),
            (kind, Prune::JumpValues) => matches!(kind, InstKind::Const(_)),
            (kind, Prune::Everything) => kind.is_removable(),
        }
    }

    fn depend(&mut self, value: Value, operand: Value) {
        let next = self.first_edge[value.index()].replace(self.edges.len() as u32);
        self.edges.push(Edge { operand, next });
    }

    /// The values that receive the arguments of `exit`.
    fn receivers_of(&self, exit: &Exit) -> &[Value] {
        match exit {
            Exit::Break(label, _) => &self.receivers[label.index()].on_break,
            Exit::Continue(label, _) => &self.receivers[label.index()].on_continue,
            Exit::Return | Exit::Trap(..) => &[],
        }
    }

    /// Adds the edges and the roots of a region.
    fn record(&mut self, region: &Region) {
        for inst in &region.insts {
            if let InstKind::Loop {
                label,
                params,
                init,
                ..
            } = &inst.kind
            {
                for (&param, &initial) in params.iter().zip(init) {
                    self.depend(param, initial);
                }
                self.receivers[label.index()].on_continue = params.clone();
            } else if self.may_remove(inst) {
                inst.kind
                    .each_operand(|operand| self.depend(inst.results[0], operand));
            } else {
                inst.kind.each_operand(|operand| self.roots.push(operand));
            }

            if let Some(label) = inst.kind.label() {
                self.receivers[label.index()].on_break = inst.results.to_vec();
                for inner in inst.kind.regions() {
                    self.record(inner);
                }
            }
        }

        for (position, &arg) in region.exit.args().iter().enumerate() {
            let receiver = self.receivers_of(&region.exit)[position];
            self.depend(receiver, arg);
        }
    }

    /// Per value, whether a root depends on it.
    fn mark(&mut self) -> Vec<bool> {
        let mut needed = vec![false; self.first_edge.len()];
        let mut work = std::mem::take(&mut self.roots);
        while let Some(value) = work.pop() {
            if needed[value.index()] {
                continue;
            }
            needed[value.index()] = true;

            let mut next = self.first_edge[value.index()];
            while let Some(index) = next {
                let edge = self.edges[index as usize];
                work.push(edge.operand);
                next = edge.next;
            }
        }
        needed
    }

    fn sweep(&self, region: &mut Region, needed: &[bool]) {
        region
            .insts
            .retain(|inst| !self.may_remove(inst) || needed[inst.results[0].index()]);

        for inst in &mut region.insts {
            if inst.kind.label().is_none() {
                continue;
            }
            inst.results.retain(|result| needed[result.index()]);
            if let InstKind::Loop { params, init, .. } = &mut inst.kind {
                keep_needed_args(init, params, needed);
                params.retain(|param| needed[param.index()]);
            }
            for inner in inst.kind.regions_mut() {
                self.sweep(inner, needed);
            }
        }

        let receivers = self.receivers_of(&region.exit);
        if let Exit::Break(_, args) | Exit::Continue(_, args) = &mut region.exit {
            keep_needed_args(args, receivers, needed);
        }
    }
}

/// Drops each argument whose receiver, at the same position, is not needed.
fn keep_needed_args(args: &mut Vec<Value>, receivers: &[Value], needed: &[bool]) {
    let mut receivers = receivers.iter();
    args.retain(|_| {
        receivers
            .next()
            .is_some_and(|receiver| needed[receiver.index()])
    });
}
