//! Makes the loops that may wait for another wave, another workgroup or the host yield now and then.
//!
//! ```text
//! loop {                               loop(rounds = 0) {
//!   flag = atomic_load ready[0]          if rounds % 64 == 63 { yield }
//!   if flag { break }                    flag = atomic_load ready[0]
//! }                                      if flag { break }
//!                                        continue(rounds + 1)
//!                                      }
//! ```
//!
//! Both engines run the result, so a wave yields at points that depend on the program alone. `loops`
//! decides which loops may wait. A kernel with none is left as it is.

mod copies;
mod dependences;
mod loops;

use crate::*;
use loops::Waiting;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A power of two. Fewer rounds would waste less in a wait, but set more workgroups aside that only
/// work, or whose lanes take turns at a lock.
const ROUNDS_PER_YIELD: u64 = 64;

/// The kernel as the engines run it. `kernel` must be as a front end made it, but for probes.
pub fn with_yields(kernel: &Arc<Kernel>) -> Arc<Kernel> {
    let waiting = loops::that_may_wait(kernel);
    if waiting.is_empty() {
        return Arc::clone(kernel);
    }

    let mut kernel = Kernel::clone(kernel);
    let mut insts = std::mem::take(&mut kernel.body.insts);
    add_yields(&mut kernel, &mut insts, &waiting);
    kernel.body.insts = insts;
    Arc::new(kernel)
}

impl Kernel {
    /// Whether a workgroup can be set aside before its end.
    pub fn yields(&self) -> bool {
        let mut yields = false;
        self.body.each_inst(&mut |inst| {
            yields |= matches!(inst.kind, InstKind::Barrier(Barrier::Yield | Barrier::Idle));
        });
        yields
    }
}

fn add_yields(kernel: &mut Kernel, insts: &mut Vec<Inst>, waiting: &FxHashMap<Label, Waiting>) {
    for mut inst in std::mem::take(insts) {
        for region in inst.kind.regions_mut() {
            add_yields(kernel, &mut region.insts, waiting);
        }

        if let InstKind::Loop {
            label,
            params,
            init,
            body,
        } = &mut inst.kind
            && let Some(&how) = waiting.get(label)
        {
            let mut before = Writer::new(kernel, inst.loc);
            init.push(before.constant(0));
            insts.append(&mut before.insts);

            let rounds = kernel.new_value(Type::U32);
            params.push(rounds);

            let mut head = Writer::new(kernel, inst.loc);
            head.yield_if_due(rounds, how);
            let next = head.op(Op::Add, rounds, 1);
            pass_on(body, *label, next);
            body.insts.splice(..0, head.insts);
        }
        insts.push(inst);
    }
}

/// Makes every jump to the next round of the loop `label` carry `value` too.
fn pass_on(region: &mut Region, label: Label, value: Value) {
    for inst in &mut region.insts {
        for inner in inst.kind.regions_mut() {
            pass_on(inner, label, value);
        }
    }
    if let Exit::Continue(target, args) = &mut region.exit
        && *target == label
    {
        args.push(value);
    }
}

/// Makes a run of instructions on `u32` for a kernel.
struct Writer<'k> {
    kernel: &'k mut Kernel,
    loc: Loc,
    insts: Vec<Inst>,
}

impl<'k> Writer<'k> {
    fn new(kernel: &'k mut Kernel, loc: Loc) -> Self {
        Self {
            kernel,
            loc,
            insts: Vec::new(),
        }
    }

    fn yield_if_due(&mut self, rounds: Value, how: Waiting) {
        let last = ROUNDS_PER_YIELD - 1;
        let phase = self.op(Op::And, rounds, last);
        let is_due = self.op(Op::Eq, phase, last);

        let mut due = Writer::new(self.kernel, self.loc);
        let yielding = due.barrier(Barrier::Yield);
        match how {
            Waiting::MayWork => due.insts.push(yielding),
            // Before its first yield in this loop, the wave has done whatever led up to the loop.
            Waiting::Only => {
                let is_first = due.op(Op::Eq, rounds, last);
                due.branch(is_first, vec![yielding], vec![due.barrier(Barrier::Idle)]);
            }
        }
        let then = due.insts;
        self.branch(is_due, then, Vec::new());
    }

    fn inst(&self, kind: InstKind, results: &[Value]) -> Inst {
        Inst {
            kind,
            results: results.into(),
            loc: self.loc,
        }
    }

    fn barrier(&self, barrier: Barrier) -> Inst {
        self.inst(InstKind::Barrier(barrier), &[])
    }

    fn define(&mut self, ty: Type, kind: InstKind) -> Value {
        let value = self.kernel.new_value(ty);
        self.insts.push(self.inst(kind, &[value]));
        value
    }

    fn constant(&mut self, bits: u64) -> Value {
        self.define(Type::U32, InstKind::Const(bits))
    }

    fn op(&mut self, op: Op, value: Value, constant: u64) -> Value {
        let ty = Type::U32;
        let args = Args::from_slice(&[value, self.constant(constant)]);
        self.define(op.result_type(ty), InstKind::Pure { op, ty, args })
    }

    fn branch(&mut self, cond: Value, then: Vec<Inst>, otherwise: Vec<Inst>) {
        let label = self.kernel.new_label();
        let arm = |insts| {
            let exit = Exit::Break(label, Vec::new());
            Box::new(Region { insts, exit })
        };
        let kind = InstKind::If {
            label,
            cond,
            then: arm(then),
            otherwise: arm(otherwise),
        };
        self.insts.push(self.inst(kind, &[]));
    }
}
