//! Turns the builder's record of statements and variables into structured SSA.
//!
//! A jump carries each variable that its target construct assigns and that something may read
//! afterwards, unless `spill` keeps the variable in memory.

mod carried;

use crate::limits::MAX_JUMP_VALUES;
use crate::spill::{self, Spill};
use crate::*;
use carried::{Carried, count_usage, find_carried, too_many_jump_values};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Construct {
    If(Value),
    Block,
    Loop,
}

/// One entry of the builder's record, which is in program order.
pub(crate) enum Event {
    Inst(Inst),
    /// A read of the variable. The value is a placeholder for whatever it holds here.
    Get(Var, Value),
    Set(Var, Value),
    Begin(Construct, Label, Loc),
    Otherwise,
    End,
    /// A jump, without its arguments.
    Exit(Exit),
}

/// Gives `kernel` the body that `events` record.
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
    let mut body = renamer.region(Exit::Return)?.region;
    body.insts.splice(..0, prologue);
    kernel.body = body;
    Ok(())
}

/// Reads the record once, and replaces each read of a variable by the value that reaches it.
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
    /// The assignments of the open regions. A region's values are not visible after it.
    undo: Vec<Overwritten>,
    /// How many values the jumps so far carry in all.
    jump_values: usize,
}

/// What a variable held before an assignment.
struct Overwritten {
    var: Var,
    value: Value,
}

/// A region that has been read.
struct Arm {
    region: Region,
    /// Whether an `Otherwise` ended it, so that a second arm follows.
    has_otherwise: bool,
}

impl Renamer<'_> {
    /// Reads up to the end of a region. If it has no jump, its exit is `fall_through`.
    fn region(&mut self, fall_through: Exit) -> Result<Arm, VerifyError> {
        let undo_mark = self.undo.len();
        let mut insts = Vec::new();
        let mut first_jump = None;
        let mut reachable = usize::MAX;
        let mut has_otherwise = false;

        while let Some(event) = self.events.next() {
            match event {
                Event::End => break,
                Event::Otherwise => {
                    has_otherwise = true;
                    break;
                }
                Event::Get(var, placeholder) => {
                    self.renamed[placeholder.index()] = match self.spills[var.index()] {
                        Some(spill) => spill.load(self.kernel, &mut insts),
                        None => self.current[var.index()],
                    };
                }
                Event::Set(var, value) => {
                    let value = self.renamed[value.index()];
                    match self.spills[var.index()] {
                        Some(spill) => spill.store(self.kernel, &mut insts, value),
                        None => self.assign(var, value),
                    }
                }
                Event::Inst(mut inst) => {
                    inst.kind
                        .each_operand_mut(|value| *value = self.renamed[value.index()]);
                    insts.push(inst);
                }
                Event::Begin(construct, label, loc) => {
                    insts.push(self.construct(construct, label, loc)?);
                }
                // What follows a jump is still read, to find the region's end, and then dropped.
                Event::Exit(exit) => {
                    if first_jump.is_none() {
                        first_jump = Some(self.with_args(exit)?);
                        reachable = insts.len();
                    }
                }
            }
        }

        insts.truncate(reachable);
        let exit = match first_jump {
            Some(exit) => exit,
            None => self.with_args(fall_through)?,
        };

        for Overwritten { var, value } in self.undo.drain(undo_mark..).rev() {
            self.current[var.index()] = value;
        }
        Ok(Arm {
            region: Region { insts, exit },
            has_otherwise,
        })
    }

    /// Reads a construct, from just after its `Begin`.
    fn construct(
        &mut self,
        construct: Construct,
        label: Label,
        loc: Loc,
    ) -> Result<Inst, VerifyError> {
        let carried = &self.carried[label.index()];
        let leave = || Exit::Break(label, Vec::new());

        let kind = match construct {
            Construct::Block => {
                let body = self.region(leave())?.region.into();
                InstKind::Block { label, body }
            }
            Construct::If(cond) => {
                let then = self.region(leave())?;
                let otherwise = if then.has_otherwise {
                    self.region(leave())?.region
                } else {
                    Region {
                        insts: Vec::new(),
                        exit: self.with_args(leave())?,
                    }
                };
                InstKind::If {
                    label,
                    cond: self.renamed[cond.index()],
                    then: then.region.into(),
                    otherwise: otherwise.into(),
                }
            }
            Construct::Loop => {
                let init = self.values_of(&carried.on_continue)?;
                let params = self.redefine(&carried.on_continue);
                let body = self
                    .region(Exit::Continue(label, Vec::new()))?
                    .region
                    .into();

                // The parameters are not visible after the loop.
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

        let results = self.redefine(&carried.on_break).into();
        Ok(Inst { kind, results, loc })
    }

    fn assign(&mut self, var: Var, value: Value) {
        let value = std::mem::replace(&mut self.current[var.index()], value);
        self.undo.push(Overwritten { var, value });
    }

    /// Gives each variable a new value, for jumps to define.
    fn redefine(&mut self, vars: &[Var]) -> Vec<Value> {
        let mut values = Vec::with_capacity(vars.len());
        for &var in vars {
            let value = self.kernel.new_value(self.var_types[var.index()]);
            self.assign(var, value);
            values.push(value);
        }
        values
    }

    /// What a jump passes for `vars`. This counts towards the limit.
    fn values_of(&mut self, vars: &[Var]) -> Result<Vec<Value>, VerifyError> {
        self.jump_values += vars.len();
        if self.jump_values > MAX_JUMP_VALUES {
            return Err(too_many_jump_values());
        }
        Ok(vars.iter().map(|var| self.current[var.index()]).collect())
    }

    /// Fills in the arguments of a jump.
    fn with_args(&mut self, mut exit: Exit) -> Result<Exit, VerifyError> {
        let carried = self.carried;
        match &mut exit {
            Exit::Break(label, args) => *args = self.values_of(&carried[label.index()].on_break)?,
            Exit::Continue(label, args) => {
                *args = self.values_of(&carried[label.index()].on_continue)?
            }
            Exit::Return | Exit::Trap(..) => {}
        }
        Ok(exit)
    }
}
