//! Lifts one function: its structured control flow, and the instructions within that.

use super::flags::loads_flag;
use super::memory::BlockHistory;
use super::{Lifter, Within};
use crate::amdgpu::Refusal;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::flow::{Body, Function, Part, Piece, Site, detours};
use crate::amdgpu::instruction::VCC;
use crate::amdgpu::meanings::memory::{self, Surroundings};
use crate::amdgpu::meanings::{Condition, Meaning, indexing};
use crate::amdgpu::wave::{Expr, Step};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use wavejit_ir::calls::Caller;
use wavejit_ir::{Label, Loc, Place, Type, WaveOp};

/// What takes a look at a whole function. Its fragments and its inlined copies share it.
pub(super) struct Study {
    surroundings: Surroundings,
    pausing_loops: Vec<RangeInclusive<u32>>,
    /// Only for the checker.
    detours: FxHashMap<u32, Part>,
}

impl<'a> Lifter<'a> {
    fn study_of(&self, function: &Function) -> Rc<Study> {
        let mut studies = self.studies.borrow_mut();
        let study = studies.entry(function.sites[0].offset).or_insert_with(|| {
            let detours = self.wave.is_for_checking.then(|| detours(function));
            Rc::new(Study {
                surroundings: self.surroundings_in(function),
                pausing_loops: self.pausing_loops(function),
                detours: detours.unwrap_or_default(),
            })
        });
        Rc::clone(study)
    }

    /// Lifts `body`, which is all of `function` or a fragment of it. Each piece of the structured
    /// form becomes the IR's construct for it.
    pub(super) fn body(
        &self,
        function: &Function,
        body: &Body,
        within: Within,
    ) -> Result<(), Refusal> {
        let ir = &self.wave.ir;

        let study = self.study_of(function);

        // A jump forwards to a block breaks out of the construct before it, and a jump backwards
        // continues the loop that it heads.
        let mut construct_before = vec![Label(0); body.blocks.len()];
        let mut loop_headed_by = FxHashMap::default();

        // The block to run next, in a function that has become a dispatch loop.
        let entry_block = ir.u32(0).value();
        let chosen = ir.builder().local_var(entry_block);

        for &piece in &body.pieces {
            match piece {
                Piece::Code(block) => {
                    let block = &body.blocks[block as usize];
                    let sites = &function.sites[block.sites.clone()];
                    let mut history = BlockHistory::default();
                    for (position, site) in sites.iter().enumerate() {
                        self.mark_upkeep(sites, position);
                        let around = Surroundings {
                            loads_flag: loads_flag(&sites[position..], &study.pausing_loops),
                            ..study.surroundings
                        };
                        self.prepare(site, around, &mut history);
                        let part = study.detours.get(&site.offset);
                        self.in_detour(site, part, || {
                            self.checked_site(function, site, within, around)
                        })?;
                    }
                    self.wave.end_block();
                    if let (Some(why), Some(last)) = (self.wave.refusal.get(), sites.last()) {
                        return Err(last.refuse(why));
                    }
                    if let (Some(entry), Within::Fragment(dispatch)) = (block.goes_on_at, within) {
                        // A loop with a real call in it goes round this way.
                        self.mark_next_round();
                        self.go_to(dispatch, entry);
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
                Piece::Continue(header) => {
                    self.mark_next_round();
                    ir.builder().continue_to(loop_headed_by[&header]);
                }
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

    /// Blames whatever is emitted from here on on the instruction at `site`.
    pub(super) fn blame(&self, site: &Site) -> Loc {
        self.blame_for(site, self.callers.borrow().clone())
    }

    fn blame_for(&self, site: &Site, callers: Arc<[Caller]>) -> Loc {
        let offset = site.offset.into();
        self.wave.ir.builder().at(Place {
            operation: site.decoded.first.name.into(),
            span: None,
            offset: Some(offset),
            callers,
        })
    }

    /// Lifts one instruction, with what the checker needs in order to find its hazards.
    fn checked_site(
        &self,
        function: &Function,
        site: &Site,
        within: Within,
        around: Surroundings,
    ) -> Result<(), Refusal> {
        if let Some(watch) = &self.watch {
            // A load may have been left in flight by another function, which has other callers.
            let is_here = |site: &Site| {
                function
                    .sites
                    .as_ptr_range()
                    .contains(&std::ptr::from_ref(site))
            };
            watch.before(site, |site| match is_here(site) {
                true => self.blame(site),
                false => self.blame_for(site, [Caller::Unknown].into()),
            });
        }
        let lift = || self.site(site, within, around);
        match self.survey {
            Some(survey) => survey.note(self.wave, site, lift),
            None => lift(),
        }
    }

    /// Lifts one instruction.
    fn site(&self, site: &Site, within: Within, around: Surroundings) -> Result<(), Refusal> {
        let wave = self.wave;
        let first = &site.decoded.first;
        if let Meaning::Hint = first.row.meaning {
            return Ok(());
        }

        self.blame(site);
        let step = Step::new(wave, &first.instruction, self.job.address(site.next()));
        match &first.row.meaning {
            _ if indexing::intercept(&step, first.row) => {}
            Meaning::Value(alu) => self.write(site, &step, alu.value(&step)),
            Meaning::ToScalar(alu) => self.write(site, &step, alu.scalar_value(&step)),
            Meaning::Packed(alu) => self.write(site, &step, alu.packed_value(&step)),
            Meaning::Effect(_, effect) => effect(&step),
            Meaning::Memory(transfer) => {
                self.mark_if_direct(first, *transfer);
                memory::lift(&step, *transfer, around);
            }
            Meaning::Flow(flow) => {
                wave.end_block();
                self.flow(site, *flow, within)?;
            }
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
            let name = partner.name;
            self.wave
                .refuse(format!("is paired with `{name}`, which is not supported"));
            return;
        };

        // No instruction that can be paired reads its own address.
        let step = Step::new(self.wave, &partner.instruction, 0);
        step.write(alu.value(&step));
    }
}
