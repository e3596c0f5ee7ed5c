//! Turns the builder's record of statements and variables into structured SSA.
//!
//! A jump carries each variable that its target construct assigns and that something may read afterwards,
//! unless `spill` keeps the variable in memory.

use crate::limits::MAX_JUMP_VALUES;
use crate::spill::{self, Spill, Usage};
use crate::*;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Construct {
    If(Value),
    Block,
    Loop,
}

pub(crate) enum Event {
    Inst(Inst),
    Get(Var, Value),
    Set(Var, Value),
    Begin(Construct, Label, Loc),
    Otherwise,
    End,
    Exit(Exit),
}

/// The variables that the jumps to one label carry.
#[derive(Clone, Default)]
struct Carried {
    on_break: Vec<Var>,
    on_continue: Vec<Var>,
}

pub(crate) fn construct(
    kernel: &mut Kernel,
    events: Vec<Event>,
    var_types: &[Type],
    var_starts: &[usize],
) -> Result<(), VerifyError> {
    let mut carried = find_carried(&events, var_starts, kernel.labels)?;

    let usage = count_usage(&events, &carried, var_types.len());
    let spills = spill::choose(kernel, var_types, &usage)?;
    for carried in &mut carried {
        spill::drop_spilled(&mut carried.on_break, &spills);
        spill::drop_spilled(&mut carried.on_continue, &spills);
    }

    // Every variable starts as zero. Private memory does too, but a check would call it unwritten.
    let zeros = Type::ALL.map(|ty| kernel.new_value(ty));
    let zero = |value| Inst {
        kind: InstKind::Const(0),
        results: Args::from_slice(&[value]),
        loc: Loc::default(),
    };
    let mut prologue = Vec::from(zeros.map(zero));
    for spill in spills.iter().flatten() {
        spill.store(kernel, &mut prologue, zeros[spill.ty() as usize]);
    }

    let mut renamer = Renamer {
        renamed: (0..kernel.types.len() as u32).map(Value).collect(),
        current: var_types.iter().map(|&ty| zeros[ty as usize]).collect(),
        kernel,
        events: events.into_iter(),
        carried: &carried,
        spills: &spills,
        var_types,
        undo: Vec::new(),
        jump_values: 0,
    };
    let (mut body, _) = renamer.region(Exit::Return)?;
    body.insts.splice(..0, prologue);
    kernel.body = body;
    Ok(())
}

fn too_many_jump_values() -> VerifyError {
    VerifyError::Limit(format!(
        "the kernel's jumps carry more than {MAX_JUMP_VALUES} variables in all"
    ))
}

fn find_carried(
    events: &[Event],
    var_starts: &[usize],
    labels: u32,
) -> Result<Vec<Carried>, VerifyError> {
    let unbalanced =
        || VerifyError::Malformed("constructs are not opened and closed in pairs".into());
    let mut last_read = vec![0; var_starts.len()];
    for (position, event) in events.iter().enumerate() {
        if let Event::Get(var, _) = event {
            last_read[var.0 as usize] = position + 1;
        }
    }
    let mut carried = vec![Carried::default(); labels as usize];
    let mut open: Vec<(Construct, Label, usize, Vec<Var>)> = Vec::new();
    let mut total = 0;
    for (position, event) in events.iter().enumerate() {
        match *event {
            Event::Begin(construct, label, _) => {
                open.push((construct, label, position, Vec::new()))
            }
            Event::Set(var, _) => {
                if let Some((.., assigned)) = open.last_mut() {
                    assigned.push(var);
                }
            }
            Event::Otherwise if !matches!(open.last(), Some((Construct::If(_), ..))) => {
                return Err(unbalanced());
            }
            Event::End => {
                let (construct, label, start, mut assigned) = open.pop().ok_or_else(unbalanced)?;
                // Inside a loop, a read earlier in the text may come later in time.
                let outer_loop = open
                    .iter()
                    .find(|outer| outer.0 == Construct::Loop)
                    .map(|outer| outer.2);
                let read_after = |var: &Var, position| {
                    last_read[var.0 as usize] > outer_loop.unwrap_or(position)
                };
                assigned
                    .retain(|var| var_starts[var.0 as usize] <= start && read_after(var, start));
                assigned.sort_unstable_by_key(|var| var.0);
                assigned.dedup();
                total += assigned.len();
                if total > MAX_JUMP_VALUES {
                    return Err(too_many_jump_values());
                }
                if let Some((.., outer)) = open.last_mut() {
                    outer.extend(&assigned);
                }
                carried[label.index()] = Carried {
                    on_break: assigned
                        .iter()
                        .copied()
                        .filter(|var| read_after(var, position))
                        .collect(),
                    on_continue: if construct == Construct::Loop {
                        assigned
                    } else {
                        Vec::new()
                    },
                };
            }
            _ => {}
        }
    }
    if open.is_empty() {
        Ok(carried)
    } else {
        Err(unbalanced())
    }
}

/// How often each variable is mentioned, and how often jumps would carry it.
fn count_usage(events: &[Event], carried: &[Carried], vars: usize) -> Vec<Usage> {
    let mut usage = vec![Usage::default(); vars];
    // Each count starts with the jump that falls through.
    let mut breaks = vec![1; carried.len()];
    let mut continues = vec![1; carried.len()];
    for event in events {
        match event {
            Event::Get(var, _) | Event::Set(var, _) => usage[var.0 as usize].mentions += 1,
            Event::Exit(Exit::Break(label, _)) => breaks[label.index()] += 1,
            Event::Exit(Exit::Continue(label, _)) => continues[label.index()] += 1,
            _ => {}
        }
    }

    for (label, carried) in carried.iter().enumerate() {
        for var in &carried.on_break {
            usage[var.0 as usize].carries += breaks[label];
        }
        for var in &carried.on_continue {
            usage[var.0 as usize].carries += continues[label];
        }
    }
    usage
}

struct Renamer<'a> {
    kernel: &'a mut Kernel,
    events: std::vec::IntoIter<Event>,
    carried: &'a [Carried],
    spills: &'a [Option<Spill>],
    var_types: &'a [Type],
    /// What each of the builder's values turned out to be.
    renamed: Vec<Value>,
    /// Each variable's value here.
    current: Vec<Value>,
    undo: Vec<(Var, Value)>,
    jump_values: usize,
}

impl Renamer<'_> {
    /// Reads up to the end of a region, and says whether an `otherwise` ended it.
    fn region(&mut self, fall_through: Exit) -> Result<(Region, bool), VerifyError> {
        let mark = self.undo.len();
        let mut insts = Vec::new();
        let mut jump = None;
        let has_otherwise = loop {
            match self.events.next() {
                None | Some(Event::End) => break false,
                Some(Event::Otherwise) => break true,
                Some(Event::Get(var, value)) => {
                    self.renamed[value.index()] = match self.spills[var.0 as usize] {
                        Some(spill) => spill.load(self.kernel, &mut insts),
                        None => self.current[var.0 as usize],
                    };
                }
                Some(Event::Set(var, value)) => {
                    let value = self.renamed[value.index()];
                    match self.spills[var.0 as usize] {
                        Some(spill) => spill.store(self.kernel, &mut insts, value),
                        None => self.assign(var, value),
                    }
                }
                Some(Event::Inst(mut inst)) => {
                    inst.kind
                        .each_operand_mut(|value| *value = self.renamed[value.index()]);
                    insts.push(inst);
                }
                Some(Event::Begin(construct, label, loc)) => {
                    insts.push(self.construct(construct, label, loc)?)
                }
                Some(Event::Exit(exit)) if jump.is_none() => {
                    jump = Some((self.with_values(exit)?, insts.len()))
                }
                Some(Event::Exit(_)) => {}
            }
        };
        let (exit, reachable) = match jump {
            Some(jump) => jump,
            None => (self.with_values(fall_through)?, insts.len()),
        };
        insts.truncate(reachable);
        for (var, value) in self.undo.drain(mark..).rev() {
            self.current[var.0 as usize] = value;
        }
        Ok((Region { insts, exit }, has_otherwise))
    }

    fn construct(
        &mut self,
        construct: Construct,
        label: Label,
        loc: Loc,
    ) -> Result<Inst, VerifyError> {
        let carried = &self.carried[label.index()];
        let leave = || Exit::Break(label, Vec::new());
        let kind = match construct {
            Construct::Block => InstKind::Block {
                label,
                body: self.region(leave())?.0.into(),
            },
            Construct::If(cond) => {
                let (then, has_otherwise) = self.region(leave())?;
                let otherwise = if has_otherwise {
                    self.region(leave())?.0
                } else {
                    Region {
                        insts: Vec::new(),
                        exit: self.with_values(leave())?,
                    }
                };
                let cond = self.renamed[cond.index()];
                InstKind::If {
                    label,
                    cond,
                    then: then.into(),
                    otherwise: otherwise.into(),
                }
            }
            Construct::Loop => {
                let init = self.values_of(&carried.on_continue)?;
                let params = self.redefine(&carried.on_continue);
                let body = self.region(Exit::Continue(label, Vec::new()))?.0.into();
                for (&var, &value) in carried.on_continue.iter().zip(&init) {
                    self.assign(var, value);
                }
                InstKind::Loop {
                    label,
                    params,
                    init,
                    body,
                }
            }
        };
        Ok(Inst {
            kind,
            results: self.redefine(&carried.on_break).into(),
            loc,
        })
    }

    fn assign(&mut self, var: Var, value: Value) {
        self.undo.push((
            var,
            std::mem::replace(&mut self.current[var.0 as usize], value),
        ));
    }

    fn redefine(&mut self, vars: &[Var]) -> Vec<Value> {
        let values: Vec<_> = vars
            .iter()
            .map(|var| self.kernel.new_value(self.var_types[var.0 as usize]))
            .collect();
        vars.iter()
            .zip(&values)
            .for_each(|(&var, &value)| self.assign(var, value));
        values
    }

    fn values_of(&mut self, vars: &[Var]) -> Result<Vec<Value>, VerifyError> {
        self.jump_values += vars.len();
        if self.jump_values > MAX_JUMP_VALUES {
            return Err(too_many_jump_values());
        }
        Ok(vars
            .iter()
            .map(|var| self.current[var.0 as usize])
            .collect())
    }

    fn with_values(&mut self, exit: Exit) -> Result<Exit, VerifyError> {
        let carried = self.carried;
        Ok(match exit {
            Exit::Break(label, _) => {
                Exit::Break(label, self.values_of(&carried[label.index()].on_break)?)
            }
            Exit::Continue(label, _) => {
                Exit::Continue(label, self.values_of(&carried[label.index()].on_continue)?)
            }
            other => other,
        })
    }
}
