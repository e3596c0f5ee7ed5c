//! Finds the variables that the jumps to each label must carry.
//!
//! They are those that the label's construct assigns and that may be live after the jump. Liveness
//! is judged by position in the builder's record: a variable is dead after its last read.

use super::{Construct, Event};
use crate::limits::MAX_JUMP_VALUES;
use crate::spill::Usage;
use crate::{Exit, Label, Var, VerifyError};

/// The variables that the jumps to one label carry.
#[derive(Clone, Default)]
pub(super) struct Carried {
    pub on_break: Vec<Var>,
    pub on_continue: Vec<Var>,
}

/// A construct whose end has not been reached.
struct Open {
    construct: Construct,
    label: Label,
    /// The position of its `Begin`.
    start: usize,
    /// The variables assigned in it so far, with repeats.
    assigned: Vec<Var>,
}

pub(super) fn too_many_jump_values() -> VerifyError {
    VerifyError::Limit(format!(
        "the kernel's jumps carry more than {MAX_JUMP_VALUES} variables in all"
    ))
}

fn unbalanced() -> VerifyError {
    VerifyError::Malformed("constructs are not opened and closed in pairs".into())
}

/// Per variable, the position just after its last read; 0 if it is never read.
fn ends_of_reads(events: &[Event], vars: usize) -> Vec<usize> {
    let mut ends = vec![0; vars];
    for (position, event) in events.iter().enumerate() {
        if let Event::Get(var, _) = event {
            ends[var.index()] = position + 1;
        }
    }
    ends
}

/// What the jumps to each label carry. `var_starts` has the position from which each variable
/// exists.
pub(super) fn find_carried(
    events: &[Event],
    var_starts: &[usize],
    labels: u32,
) -> Result<Vec<Carried>, VerifyError> {
    let reads_end = ends_of_reads(events, var_starts.len());
    let mut carried = vec![Carried::default(); labels as usize];
    let mut open: Vec<Open> = Vec::new();
    let mut total = 0;

    for (position, event) in events.iter().enumerate() {
        match *event {
            Event::Begin(construct, label, _) => open.push(Open {
                construct,
                label,
                start: position,
                assigned: Vec::new(),
            }),
            Event::Set(var, _) => {
                if let Some(innermost) = open.last_mut() {
                    innermost.assigned.push(var);
                }
            }
            Event::Otherwise => {
                let innermost = open.last().ok_or_else(unbalanced)?;
                if !matches!(innermost.construct, Construct::If(_)) {
                    return Err(unbalanced());
                }
            }
            Event::End => {
                let closed = open.pop().ok_or_else(unbalanced)?;

                // Inside a loop, a read earlier in the text may come later in time.
                let outermost_loop = open.iter().find(|outer| outer.construct == Construct::Loop);
                let loop_start = outermost_loop.map(|outer| outer.start);
                let is_live_at =
                    |var: &Var, position| reads_end[var.index()] > loop_start.unwrap_or(position);

                // A variable that was declared inside the construct ends with it.
                let mut assigned = closed.assigned;
                assigned.retain(|var| {
                    var_starts[var.index()] <= closed.start && is_live_at(var, closed.start)
                });
                assigned.sort_unstable_by_key(|var| var.0);
                assigned.dedup();

                total += assigned.len();
                if total > MAX_JUMP_VALUES {
                    return Err(too_many_jump_values());
                }

                if let Some(outer) = open.last_mut() {
                    outer.assigned.extend(&assigned);
                }
                let carried = &mut carried[closed.label.index()];
                carried
                    .on_break
                    .extend(assigned.iter().filter(|var| is_live_at(var, position)));
                if closed.construct == Construct::Loop {
                    carried.on_continue = assigned;
                }
            }
            Event::Inst(_) | Event::Get(..) | Event::Exit(_) => {}
        }
    }

    if !open.is_empty() {
        return Err(unbalanced());
    }
    Ok(carried)
}

/// How often each variable is mentioned, and how often jumps would carry it.
pub(super) fn count_usage(events: &[Event], carried: &[Carried], vars: usize) -> Vec<Usage> {
    let mut usage = vec![Usage::default(); vars];
    // Each count starts with the jump that falls through.
    let mut breaks = vec![1; carried.len()];
    let mut continues = vec![1; carried.len()];
    for event in events {
        match event {
            Event::Get(var, _) | Event::Set(var, _) => usage[var.index()].mentions += 1,
            Event::Exit(Exit::Break(label, _)) => breaks[label.index()] += 1,
            Event::Exit(Exit::Continue(label, _)) => continues[label.index()] += 1,
            _ => {}
        }
    }

    for (label, carried) in carried.iter().enumerate() {
        for var in &carried.on_break {
            usage[var.index()].carries += breaks[label];
        }
        for var in &carried.on_continue {
            usage[var.index()].carries += continues[label];
        }
    }
    usage
}
