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
mod polls;

pub(crate) use polls::Polls;

use crate::*;
use loops::Waiting;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A power of two. Fewer rounds would waste less in a wait, but set more workgroups aside that only
/// work, or whose lanes take turns at a lock.
const ROUNDS_PER_YIELD: u64 = 64;

/// The kernel as the engines run it. `kernel` must be as a front end made it, but for a trace's probes.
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
            init.push(before.constant(Type::U32, 0));
            insts.append(&mut before.insts);

            let rounds = kernel.new_value(Type::U32);
            params.push(rounds);

            let mut head = Writer::new(kernel, inst.loc);
            yield_if_due(&mut head, rounds, how);
            let next = head.op_with(Op::Add, Type::U32, rounds, 1);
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

fn yield_if_due(out: &mut Writer, rounds: Value, how: Waiting) {
    let last = ROUNDS_PER_YIELD - 1;
    let phase = out.op_with(Op::And, Type::U32, rounds, last);
    let is_due = out.op_with(Op::Eq, Type::U32, phase, last);

    let give_way = |barrier| move |out: &mut Writer| out.effect(InstKind::Barrier(barrier));
    out.when(is_due, |out| match how {
        Waiting::MayWork => give_way(Barrier::Yield)(out),
        // Before its first yield in this loop, the wave has done whatever led up to the loop.
        Waiting::Only => {
            let is_first = out.op_with(Op::Eq, Type::U32, rounds, last);
            out.either(is_first, give_way(Barrier::Yield), give_way(Barrier::Idle));
        }
    });
}
