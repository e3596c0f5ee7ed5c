//! Lifts one function: its structured control flow, and the instructions within that.

use super::{Lifter, MAX_INSTRUCTIONS, Return};
use crate::amdgpu::Refusal;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::flow::{Function, Piece, Site};
use crate::amdgpu::instruction::VCC;
use crate::amdgpu::meanings::{Condition, Meaning, memory};
use crate::amdgpu::wave::{Expr, Step};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use wavejit_ir::{Label, Place, Type, WaveOp};

impl<'a> Lifter<'a> {
    /// Lifts the function at `entry`. The kernel itself has no `caller`.
    pub(super) fn function(&mut self, entry: u32, caller: Option<Return>) -> Result<(), Refusal> {
        let function = self.explore(entry)?;

        self.call_stack.push(entry);
        self.pieces(&function, caller)?;
        self.call_stack.pop();
        Ok(())
    }

    /// Finds the function at `entry`, and charges one copy of it to the budget.
    fn explore(&mut self, entry: u32) -> Result<Rc<Function>, Refusal> {
        let too_long = || {
            format!(
                "with its calls inlined it has more than {MAX_INSTRUCTIONS} instructions, \
                 which is the limit"
            )
        };

        if !self.functions.contains_key(&entry) {
            let function = Function::explore(self.job.image, entry, self.budget)?;
            self.functions
                .insert(entry, Rc::new(function.ok_or_else(too_long)?));
        }
        let function = self.functions[&entry].clone();

        let left = self.budget.checked_sub(function.sites.len());
        self.budget = left.ok_or_else(too_long)?;
        Ok(function)
    }

    /// Turns each piece of the structured form into the IR's construct for it.
    fn pieces(&mut self, function: &Function, caller: Option<Return>) -> Result<(), Refusal> {
        let ir = &self.wave.ir;
        let swaps_words = function.sites.iter().any(swaps_a_word);

        // A jump forwards to a block breaks out of the construct before it, and a jump backwards
        // continues the loop that it heads.
        let mut construct_before = vec![Label(0); function.blocks.len()];
        let mut loop_headed_by = FxHashMap::default();

        // The block to run next, in a function that has become a dispatch loop.
        let entry_block = ir.u32(0).value();
        let chosen = ir.builder().local_var(entry_block);

        for &piece in &function.pieces {
            match piece {
                Piece::Code(block) => {
                    for site in &function.sites[function.blocks[block as usize].clone()] {
                        self.site(site, caller, swaps_words)?;
                    }
                }
                Piece::If {
                    condition,
                    holds,
                    follower,
                } => {
                    let test = self.test(condition, holds).value();
                    let label = ir.builder().begin_if(test);
                    if let Some(follower) = follower {
                        construct_before[follower as usize] = label;
                    }
                }
                Piece::Block(follower) => {
                    construct_before[follower as usize] = ir.builder().begin_block();
                }
                Piece::Loop { header, follower } => {
                    let label = ir.builder().begin_loop();
                    loop_headed_by.insert(header, label);
                    if let Some(follower) = follower {
                        construct_before[follower as usize] = label;
                    }
                }
                Piece::Otherwise => ir.builder().otherwise(),
                Piece::End => ir.builder().end(),
                Piece::Break(block) => ir.builder().break_to(construct_before[block as usize]),
                Piece::Continue(header) => ir.builder().continue_to(loop_headed_by[&header]),
                Piece::Choose(block) => ir.u32(block).assign_to(chosen),
                Piece::IfChosen(block) => {
                    let is_chosen = ir.get(chosen, Type::U32).eq(i64::from(block)).value();
                    ir.builder().begin_if(is_chosen);
                }
            }
        }
        Ok(())
    }

    /// Whether `condition` has the value `wanted`.
    fn test(&self, condition: Condition, wanted: bool) -> Expr<'a> {
        let wave = self.wave;
        let value = match condition {
            Condition::Scc => wave.scc(),
            Condition::AnyVcc => wave.get(VCC, wave.mask_type()).ne(0),
            Condition::AnyExec => wave.exec().across(WaveOp::Any, None),
        };
        if wanted { value } else { !value }
    }

    /// Lifts one instruction.
    fn site(
        &mut self,
        site: &Site,
        caller: Option<Return>,
        swaps_words: bool,
    ) -> Result<(), Refusal> {
        let wave = self.wave;
        let first = &site.decoded.first;
        if let Meaning::Hint = first.row.meaning {
            return Ok(());
        }

        // Whatever is emitted from here on is blamed on this instruction.
        let offset = site.offset.into();
        let place = Place {
            operation: first.row.name.into(),
            span: None,
            offset: Some(offset),
            origin: self.job.lines.find(offset),
        };
        wave.ir.builder().at(place);

        let step = Step::new(wave, &first.instruction, self.job.address(site.next()));
        match &first.row.meaning {
            Meaning::Value(alu) => self.write(site, &step, alu.value(&step)),
            Meaning::ToScalar(alu) => self.write(site, &step, alu.scalar_value(&step)),
            Meaning::Packed(alu) => self.write(site, &step, alu.packed_value(&step)),
            Meaning::Effect(_, effect) => effect(&step),
            Meaning::Memory(transfer) => memory::lift(&step, *transfer, swaps_words),
            Meaning::Flow(flow) => self.flow(site, *flow, caller)?,
            Meaning::Hint | Meaning::Unsupported => wave.refuse("is not supported"),
        }

        if wave.ir.builder().is_past_limits() {
            wave.refuse(
                "takes the kernel past the limit on its size or on how deep \
                 its control flow nests",
            );
        }
        match wave.refusal.get() {
            Some(why) => Err(site.refuse(why)),
            None => Ok(()),
        }
    }

    /// Writes the `value` that the instruction at `site` has computed.
    fn write<'s>(&self, site: &Site, step: &Step<'s>, value: Expr<'s>) {
        // Both halves of a dual-issue pair read their sources before either writes.
        if let Some(partner) = &site.decoded.second {
            self.partner(partner);
        }
        step.write(value);
    }

    /// Lifts the second half of a dual-issue pair.
    fn partner(&self, partner: &Operation) {
        let Meaning::Value(alu) = &partner.row.meaning else {
            let name = partner.row.name;
            self.wave
                .refuse(format!("is paired with `{name}`, which is not supported"));
            return;
        };

        // No instruction that can be paired reads its own address.
        let step = Step::new(self.wave, &partner.instruction, 0);
        step.write(alu.value(&step));
    }
}

fn swaps_a_word(site: &Site) -> bool {
    match site.decoded.first.row.meaning {
        Meaning::Memory(transfer) => transfer.swaps_a_word(),
        _ => false,
    }
}
