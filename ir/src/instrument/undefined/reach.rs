//! Finds the values that an undefined one can reach, so that jumps carry shadows only for those.

use crate::*;

/// The values that the jumps to one label define.
#[derive(Clone, Default)]
struct Receivers {
    on_break: Vec<Value>,
    on_continue: Vec<Value>,
}

pub struct Reach {
    /// Per label.
    receivers: Vec<Receivers>,
    /// Per value.
    may_be_undefined: Vec<bool>,
}

/// The second value is made from the first.
type Edge = (Value, Value);

impl Reach {
    pub fn of(kernel: &Kernel, may_load_undefined: impl Fn(&Access) -> bool) -> Self {
        let mut reach = Self {
            receivers: vec![Receivers::default(); kernel.labels as usize],
            may_be_undefined: vec![false; kernel.types.len()],
        };
        let mut edges: Vec<Edge> = Vec::new();
        let mut work: Vec<Value> = Vec::new();
        let mut is_judged = vec![false; kernel.types.len()];

        kernel.body.each_inst(&mut |inst| {
            if let Some(label) = inst.kind.label() {
                reach.receivers[label.index()].on_break = inst.results.to_vec();
            }
            match &inst.kind {
                InstKind::Query(Query::Undefined(_)) => work.extend(&inst.results),
                InstKind::Load(access) | InstKind::Atomic { access, .. }
                    if may_load_undefined(access) =>
                {
                    work.extend(&inst.results);
                }
                InstKind::Mark(Mark::Decides, Some(lanes)) => is_judged[lanes.index()] = true,
                InstKind::Pure { .. } | InstKind::Wave { .. } | InstKind::Matrix { .. } => {
                    for &result in &inst.results {
                        inst.kind.each_operand(|arg| edges.push((arg, result)));
                    }
                }
                InstKind::Loop {
                    label,
                    params,
                    init,
                    ..
                } => {
                    edges.extend(init.iter().copied().zip(params.iter().copied()));
                    reach.receivers[label.index()].on_continue = params.clone();
                }
                _ => {}
            }
        });
        kernel.body.each_exit(&mut |exit| {
            let receivers = reach.receivers_of(exit).iter().copied();
            edges.extend(exit.args().iter().copied().zip(receivers));
        });

        edges.sort_unstable();
        while let Some(value) = work.pop() {
            let is_new = !std::mem::replace(&mut reach.may_be_undefined[value.index()], true);
            if is_new && !is_judged[value.index()] {
                let first = edges.partition_point(|&(from, _)| from < value);
                let outgoing = edges[first..].iter().take_while(|(from, _)| *from == value);
                work.extend(outgoing.map(|&(_, to)| to));
            }
        }
        reach
    }

    pub fn may_be_undefined(&self, value: Value) -> bool {
        self.may_be_undefined[value.index()]
    }

    /// The original values that receive the arguments of `exit`.
    pub fn receivers_of(&self, exit: &Exit) -> &[Value] {
        match exit {
            Exit::Break(label, _) => &self.receivers[label.index()].on_break,
            Exit::Continue(label, _) => &self.receivers[label.index()].on_continue,
            Exit::Return | Exit::Trap(..) => &[],
        }
    }
}
