//! Lifts a kernel: walks each function's structured form, lifts its instructions, and inlines its calls.

use super::decoded::Operation;
use super::flow::{Function, Piece, Site};
use super::instruction::VCC;
use super::lines::Lines;
use super::meanings::{Condition, Flow, Meaning, control, memory};
use super::signature::signature;
use super::wave::{Expr, Step, WaveState};
use super::{Descriptor, Image, KernelMetadata, Refusal, gfx12};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;
use wavejit_ir::{Kernel, Label, Place, Source, TrapKind, Type, WaveOp};

/// The most machine instructions in a kernel, counting a function once for each call of it.
const MAX_INSTRUCTIONS: usize = 500_000;
const MAX_CALL_DEPTH: usize = 64;
const UNFORESEEN_TARGET: &str =
    "an indirect call, jump or return goes to an address that was not foreseen";

/// One kernel, and what lifting needs of its code object.
pub struct Job<'a> {
    pub image: &'a Image,
    /// The image's device address.
    pub base: u64,
    pub entry: u32,
    pub metadata: &'a KernelMetadata,
    pub descriptor: &'a Descriptor,
    pub lines: &'a Lines,
    pub assert_fail: Option<u64>,
}

impl Job<'_> {
    pub fn lift(&self, source: &Arc<Source>) -> Result<Kernel, Refusal> {
        gfx12::check_descriptor(self.descriptor, self.metadata)?;
        let mut signature = signature(self.metadata)?;
        // Few kernels change the float mode, so the first try takes it to be fixed.
        let mut wave = self.lift_code(0)?;
        if wave.changed_mode.get() != 0 {
            wave = self.lift_code(wave.changed_mode.get())?;
        }
        signature.short_addresses = wave.cuts_addresses.get();
        let mut builder = wave.ir.into_builder();
        builder.signature = signature;
        let mut kernel = builder
            .finish(source.clone())
            .map_err(|error| error.to_string())?;
        super::services::forget_unused(&mut kernel);
        Ok(kernel)
    }

    fn lift_code(&self, variable_mode: i64) -> Result<WaveState, Refusal> {
        let wave = gfx12::start_wave(self.descriptor, self.metadata, variable_mode);
        let (functions, calls) = Default::default();
        Lifter {
            job: self,
            wave: &wave,
            functions,
            calls,
            budget: MAX_INSTRUCTIONS,
        }
        .function(self.entry, None)?;
        Ok(wave)
    }
}

/// Where a function returns to: the end of a block, which stands for this offset.
type Return = Option<(Label, u32)>;

struct Lifter<'a> {
    job: &'a Job<'a>,
    wave: &'a WaveState,
    functions: FxHashMap<u32, Rc<Function>>,
    /// The entries of the functions being lifted.
    calls: Vec<u32>,
    budget: usize,
}

impl<'a> Lifter<'a> {
    fn explore(&mut self, entry: u32) -> Result<Rc<Function>, Refusal> {
        let function = match self.functions.get(&entry) {
            Some(function) => Some(function.clone()),
            None => Function::explore(self.job.image, entry, self.budget)?.map(Rc::new),
        };
        let function = function.filter(|function| function.sites.len() <= self.budget).ok_or_else(|| {
            format!(
                "with its calls inlined it has more than {MAX_INSTRUCTIONS} instructions, which is the limit"
            )
        })?;
        self.budget -= function.sites.len();
        self.functions.insert(entry, function.clone());
        Ok(function)
    }

    fn function(&mut self, entry: u32, back: Return) -> Result<(), Refusal> {
        let (function, wave) = (self.explore(entry)?, self.wave);
        let ir = &wave.ir;
        self.calls.push(entry);
        let swaps_words = function.sites.iter().any(|site| {
            matches!(site.decoded.first.row.meaning, Meaning::Memory(transfer) if memory::swaps_a_word(transfer))
        });
        // Per block, the construct that it follows and the loop that it heads.
        let (mut after, mut headed) = (vec![Label(0); function.blocks.len()], FxHashMap::default());
        let entry_block = ir.u32(0).value();
        let chosen = ir.builder().local_var(entry_block);
        for &piece in &function.pieces {
            let mut precedes =
                |follower: Option<u32>, label| follower.map(|block| after[block as usize] = label);
            match piece {
                Piece::Code(block) => {
                    let sites = &function.sites[function.blocks[block as usize].clone()];
                    sites
                        .iter()
                        .try_for_each(|site| self.site(site, back, swaps_words))?;
                }
                Piece::If {
                    condition,
                    holds,
                    follower,
                } => {
                    let value = match condition {
                        Condition::Scc => wave.scc(),
                        Condition::AnyVcc => wave.get(VCC, wave.mask_type()).ne(0),
                        Condition::AnyExec => wave.exec().across(WaveOp::Any, None),
                    };
                    let value = if holds { value } else { !value }.value();
                    precedes(follower, ir.builder().begin_if(value));
                }
                Piece::Block(follower) => _ = precedes(Some(follower), ir.builder().begin_block()),
                Piece::Loop { header, follower } => {
                    let label = ir.builder().begin_loop();
                    headed.insert(header, label);
                    precedes(follower, label);
                }
                Piece::Otherwise => ir.builder().otherwise(),
                Piece::End => ir.builder().end(),
                Piece::Break(block) => ir.builder().break_to(after[block as usize]),
                Piece::Continue(header) => ir.builder().continue_to(headed[&header]),
                Piece::Choose(block) => ir.u32(block).assign_to(chosen),
                Piece::IfChosen(block) => {
                    let value = ir.get(chosen, Type::U32).eq(i64::from(block)).value();
                    ir.builder().begin_if(value);
                }
            }
        }
        self.calls.pop();
        Ok(())
    }

    fn address(&self, offset: u32) -> u64 {
        self.job.base.wrapping_add(offset.into())
    }

    fn site(&mut self, site: &Site, back: Return, swaps_words: bool) -> Result<(), Refusal> {
        let (wave, first) = (self.wave, &site.decoded.first);
        if let Meaning::Hint = first.row.meaning {
            return Ok(());
        }
        let offset = site.offset.into();
        let place = Place {
            operation: first.row.name.into(),
            span: None,
            offset: Some(offset),
            origin: self.job.lines.find(offset),
        };
        wave.ir.builder().at(place);
        let step = Step::new(wave, &first.instruction, self.address(site.next()));
        match &first.row.meaning {
            Meaning::Value(alu) => self.write(site, &step, alu.value(&step)),
            Meaning::ToScalar(alu) => self.write(site, &step, alu.scalar_value(&step)),
            Meaning::Packed(alu) => self.write(site, &step, alu.packed_value(&step)),
            Meaning::Effect(_, effect) => effect(&step),
            Meaning::Memory(transfer) => memory::lift(&step, *transfer, swaps_words),
            Meaning::Flow(flow) => self.flow(site, *flow, back)?,
            Meaning::Hint | Meaning::Unsupported => wave.refuse("is not supported"),
        }
        if wave.ir.builder().is_past_limits() {
            wave.refuse(
                "takes the kernel past the limit on its size or on how deep its control flow nests",
            );
        }
        wave.refusal
            .get()
            .map_or(Ok(()), |why| Err(site.refuse(why)))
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

    /// What an instruction does besides the jump that the structured form makes for it.
    fn flow(&mut self, site: &Site, flow: Flow, back: Return) -> Result<(), Refusal> {
        let (wave, instruction, base) = (self.wave, &site.decoded.first.instruction, self.job.base);
        let ir = &wave.ir;
        let target = || wave.get(instruction.src[0], Type::U64);
        let is_at =
            |target: Expr<'a>, offset: u32| target.eq(base.wrapping_add(offset.into()) as i64);
        let expect = |offset| control::unsupported_if(!is_at(target(), offset), UNFORESEEN_TARGET);
        match (flow, site.targets.first(), back) {
            (Flow::Jump | Flow::Branch(..), ..) => {}
            (Flow::Stop, ..) => ir.builder().ret(),
            (Flow::Trap, ..) if !site.ends_block() => {}
            (Flow::Trap, ..) => self.trap(""),
            (Flow::Padding, ..) => ir
                .builder()
                .trap(TrapKind::Trap, "control ran past the end of the code"),
            (Flow::JumpRegister, Some(&offset), _) => expect(offset),
            (Flow::JumpRegister, None, Some((label, offset))) => {
                expect(offset);
                ir.builder().break_to(label);
            }
            (Flow::JumpRegister, None, None) => {
                ir.builder().trap(TrapKind::Unsupported, UNFORESEEN_TARGET)
            }
            (Flow::Call | Flow::CallRegister, ..) => {
                if let (Flow::CallRegister, &[callee]) = (flow, &site.targets[..])
                    && self.job.assert_fail == Some(callee.into())
                {
                    // It would print through host calls and then trap, far from the assertion.
                    expect(callee);
                    self.trap("a device assertion failed");
                    return Ok(());
                }
                let target = (flow == Flow::CallRegister).then(target);
                wave.set(
                    instruction.dst,
                    ir.constant(Type::U64, self.address(site.next())),
                    None,
                );
                self.call(site, |callee| target.map(|target| is_at(target, callee)))?;
            }
        }
        Ok(())
    }

    /// Stops the wave, and blames its first active lane if it has one.
    fn trap(&self, message: &str) {
        let trap = || self.wave.ir.builder().trap(TrapKind::Trap, message);
        self.wave.exec().when(trap);
        trap();
    }

    /// Inlines each function that `site` may call. `goes_to` tells at run time whether it is the one.
    fn call(
        &mut self,
        site: &Site,
        goes_to: impl Fn(u32) -> Option<Expr<'a>>,
    ) -> Result<(), Refusal> {
        let ir = &self.wave.ir;
        if self.calls.len() > MAX_CALL_DEPTH {
            return Err(site.refuse(&format!(
                "nests calls more than {MAX_CALL_DEPTH} deep, which is the limit"
            )));
        }
        if site
            .targets
            .iter()
            .any(|callee| self.calls.contains(callee))
        {
            return Err(site.refuse("may be a recursive call, and recursion is not supported"));
        }
        let Some((&last, others)) = site.targets.split_last() else {
            return Ok(());
        };
        let foreseen = site
            .targets
            .iter()
            .filter_map(|&callee| goes_to(callee))
            .reduce(|a, b| a | b);
        foreseen
            .into_iter()
            .for_each(|foreseen| control::unsupported_if(!foreseen, UNFORESEEN_TARGET));
        let back = Some((ir.builder().begin_block(), site.next()));
        for (callee, chosen) in others
            .iter()
            .filter_map(|&callee| Some((callee, goes_to(callee)?.value())))
        {
            ir.builder().begin_if(chosen);
            self.function(callee, back)?;
            ir.builder().end();
        }
        self.function(last, back)?;
        ir.builder().end();
        Ok(())
    }
}
