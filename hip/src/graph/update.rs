//! Giving an executable graph the parameters of another graph of the same shape.

use super::executable::{Executable, Plan, Step};
use super::work::Kind;
use crate::call::{Out, call, require};
use crate::handles::Handle;
use crate::status::Status;

/// `hipGraphExecUpdateResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum UpdateResult {
    /// The update was made.
    Success = 0,
    /// The nodes or the edges differ.
    TopologyChanged = 2,
    /// A node is of another kind.
    NodeTypeChanged = 3,
    /// A copy is between other kinds of memory.
    ParametersChanged = 5,
}

struct Mismatch {
    /// The new graph's node, or null if no single one is at fault.
    node: Handle,
    result: UpdateResult,
}

/// Replaces the work of all the steps, or of none. They keep their handles, and stay switched on or off.
fn update(old: &mut [Step], new: Vec<Step>) -> Result<(), Mismatch> {
    if old.len() != new.len() {
        return Err(Mismatch {
            node: 0,
            result: UpdateResult::TopologyChanged,
        });
    }

    for (old, new) in old.iter().zip(&new) {
        let result = if old.work.kind() != new.work.kind() {
            UpdateResult::NodeTypeChanged
        } else if old.dependencies != new.dependencies || old.inner_steps != new.inner_steps {
            UpdateResult::TopologyChanged
        } else if !old.work.has_same_direction(&new.work) {
            UpdateResult::ParametersChanged
        } else {
            continue;
        };
        return Err(Mismatch {
            node: new.node,
            result,
        });
    }

    for (old, new) in old.iter_mut().zip(new) {
        old.work = new.work;
        old.added_at = new.added_at;
    }
    Ok(())
}

/// Makes later launches do the work of `graph`.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphExecUpdate(
    executable: Handle,
    graph: Handle,
    bad_node: Out<'_, Handle>,
    result: Out<'_, UpdateResult>,
) -> Status {
    call(|| {
        require(
            !bad_node.is_null() && !result.is_null(),
            Status::InvalidValue,
        )?;
        let plan = Plan::of(graph)?;

        Executable::with(executable, |executable| {
            match update(&mut executable.plan.steps, plan.steps) {
                Ok(()) => {
                    executable.plan.shares = plan.shares;
                    bad_node.set(0)?;
                    result.set(UpdateResult::Success)
                }
                Err(mismatch) => {
                    bad_node.set(mismatch.node)?;
                    result.set(mismatch.result)?;
                    Err(Status::GraphExecUpdateFailure)
                }
            }
        })
    })
}

pub(super) fn update_child(executable: Handle, node: Handle, graph: Handle) -> crate::call::Result {
    let plan = Plan::of(graph)?;
    Executable::with(executable, |executable| {
        let index = executable.index_of(node)?;
        let step = &executable.plan.steps[index];
        require(step.work.kind() == Kind::Child, Status::InvalidValue)?;

        let inner = index + 1..index + 1 + step.inner_steps;
        update(&mut executable.plan.steps[inner], plan.steps).map_err(|_| Status::InvalidValue)?;
        executable.plan.shares.extend(plan.shares);
        Ok(())
    })
}

/// Makes a child graph's node do the work of `graph` in later launches.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphExecChildGraphNodeSetParams(
    executable: Handle,
    node: Handle,
    graph: Handle,
) -> Status {
    call(|| update_child(executable, node, graph))
}
