//! Removes values that nothing needs.

use crate::*;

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
    let mut graph = Graph {
        what,
        targets: vec![Default::default(); kernel.labels as usize],
        first_edge: vec![None; kernel.types.len()],
        edges: Vec::new(),
        roots: Vec::new(),
    };
    graph.record(&kernel.body);
    let mut needed = vec![false; kernel.types.len()];
    while let Some(value) = graph.roots.pop() {
        if !std::mem::replace(&mut needed[value.index()], true) {
            let first = graph.first_edge[value.index()];
            let chain = std::iter::successors(first, |&edge| graph.edges[edge as usize].1);
            graph
                .roots
                .extend(chain.map(|edge| graph.edges[edge as usize].0));
        }
    }
    graph.sweep(&mut kernel.body, &needed);
}

struct Graph {
    what: Prune,
    /// Per label, the values that its breaks and its continues define.
    targets: Vec<[Vec<Value>; 2]>,
    /// Per value, a linked list through `edges` of the values that it is made from.
    first_edge: Vec<Option<u32>>,
    edges: Vec<(Value, Option<u32>)>,
    roots: Vec<Value>,
}

impl Graph {
    fn may_remove(&self, kind: &InstKind) -> bool {
        matches!(kind, InstKind::Const(_)) || self.what == Prune::Everything && kind.is_removable()
    }

    fn depend(&mut self, value: Value, on: Value) {
        let next = self.first_edge[value.index()].replace(self.edges.len() as u32);
        self.edges.push((on, next));
    }

    fn target_of(exit: &Exit) -> Option<(usize, usize)> {
        match exit {
            Exit::Break(label, _) => Some((label.index(), 0)),
            Exit::Continue(label, _) => Some((label.index(), 1)),
            Exit::Return | Exit::Trap(..) => None,
        }
    }

    fn record(&mut self, region: &Region) {
        for inst in &region.insts {
            if let InstKind::Loop {
                label,
                params,
                init,
                ..
            } = &inst.kind
            {
                params
                    .iter()
                    .zip(init)
                    .for_each(|(&param, &init)| self.depend(param, init));
                self.targets[label.index()][1] = params.clone();
            } else if self.may_remove(&inst.kind) {
                inst.kind
                    .each_operand(|operand| self.depend(inst.results[0], operand));
            } else {
                inst.kind.each_operand(|operand| self.roots.push(operand));
            }
            if let Some(label) = inst.kind.label() {
                self.targets[label.index()][0] = inst.results.to_vec();
                inst.kind.regions().for_each(|region| self.record(region));
            }
        }
        if let Some((label, side)) = Self::target_of(&region.exit) {
            for (position, &arg) in region.exit.args().iter().enumerate() {
                self.depend(self.targets[label][side][position], arg);
            }
        }
    }

    fn sweep(&self, region: &mut Region, needed: &[bool]) {
        let keep_for = |args: &mut Vec<Value>, targets: &[Value]| {
            let mut targets = targets.iter();
            args.retain(|_| targets.next().is_some_and(|target| needed[target.index()]));
        };
        region
            .insts
            .retain(|inst| !self.may_remove(&inst.kind) || needed[inst.results[0].index()]);
        for inst in region
            .insts
            .iter_mut()
            .filter(|inst| inst.kind.label().is_some())
        {
            inst.results.retain(|result| needed[result.index()]);
            if let InstKind::Loop { params, init, .. } = &mut inst.kind {
                keep_for(init, params);
                params.retain(|param| needed[param.index()]);
            }
            inst.kind
                .regions_mut()
                .for_each(|region| self.sweep(region, needed));
        }
        if let (Some((label, side)), Exit::Break(_, args) | Exit::Continue(_, args)) =
            (Self::target_of(&region.exit), &mut region.exit)
        {
            keep_for(args, &self.targets[label][side]);
        }
    }
}
