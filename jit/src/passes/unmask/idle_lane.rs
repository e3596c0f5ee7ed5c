//! Follows a lane in which one boolean is false, and fails if the lane might do anything that
//! shows.
//!
//! **Lattice.** In that lane, a value equals an earlier one or a boolean constant; or it is known
//! only as itself. `equalities` keeps that.
//!
//! **Invariant.** Each equality holds on every path that the lane can take. An inner loop's
//! parameters start as equal to their first values, and its body is followed again until no jump
//! takes an equality away.
//!
//! Some instructions are the whole wave's: scalar loads, fences, and machine code's barriers. The
//! lane adds nothing to those as long as it has *company*: a lane of the mask that runs them too.

mod equalities;

use super::definitions::Definitions;
use crate::analysis::index::{Def, Side, padded, target};
use equalities::Equalities;
pub use equalities::{Origin, Term};
use rustc_hash::FxHashMap;
use wavejit_ir::{Barrier, Exit, Inst, InstKind, Label, Op, Region, Type, Value, WaveOp};

/// Where a jump goes; `None` for a return.
type Target = Option<(Label, Side)>;

/// What each of the lane's jumps to one target carries.
#[derive(Default)]
pub struct Arrivals(pub Vec<Vec<Value>>);

pub struct IdleLane<'a> {
    definitions: &'a Definitions<'a>,
    /// The boolean that is false in this lane.
    mask: Value,
    pub known: Equalities<'a>,
    jumps: FxHashMap<Target, Arrivals>,
    /// Whether all the lanes that entered with this one are here too.
    has_company: bool,
    /// Whether it has met an instruction that some lane must run, so the mask must not be empty.
    pub needs_company: bool,
}

impl<'a> IdleLane<'a> {
    /// A lane outside `mask` that is in the construct `label`.
    pub fn new(definitions: &'a Definitions<'a>, mask: Value, label: Label) -> Self {
        Self {
            definitions,
            mask,
            known: Equalities::outside(definitions, mask),
            jumps: FxHashMap::default(),
            has_company: definitions.keeps_lanes_together(label),
            needs_company: false,
        }
    }

    pub fn has_company(&self) -> bool {
        self.has_company
    }

    /// Notes that the mask may have no lane here.
    pub fn lose_company(&mut self) {
        self.has_company = false;
    }

    pub fn values(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&each| self.known.value(each)).collect()
    }

    /// Whether a value was defined before all that the lane has been through.
    pub fn is_from_outside(&self, value: Value) -> bool {
        self.known.is_from_outside(value)
    }

    /// The lane's jumps to `target`, if it has some and no others.
    pub fn only_arrivals(&mut self, target: Target) -> Option<Arrivals> {
        let arrivals = self.jumps.remove(&target)?;
        self.jumps.is_empty().then_some(arrivals)
    }

    pub fn region(&mut self, region: &Region) -> Option<()> {
        self.rest(&region.insts, &region.exit)
    }

    /// Follows the last instructions of a region, and its exit.
    pub fn rest(&mut self, insts: &[Inst], exit: &Exit) -> Option<()> {
        if !self.insts(insts)? {
            return Some(());
        }
        if let Exit::Trap(..) = exit {
            return None;
        }
        let args = self.values(exit.args());
        self.jumps.entry(target(exit)).or_default().0.push(args);
        Some(())
    }

    /// Follows instructions, and says whether the lane can get past them.
    pub fn insts(&mut self, insts: &[Inst]) -> Option<bool> {
        for inst in insts {
            self.definitions.take_step()?;
            let Some(label) = inst.kind.label() else {
                self.simple(inst)?;
                continue;
            };
            self.construct(inst, label)?;
            if !self.passes_end(label, &inst.results) {
                return Some(false);
            }
        }
        Some(true)
    }

    /// Defines the results of a construct that has been followed, if the lane can reach its end.
    pub fn passes_end(&mut self, label: Label, results: &[Value]) -> bool {
        self.merge(label, Side::End, results);
        self.jumps.remove(&Some((label, Side::End))).is_some()
    }

    /// Makes each phi equal to what all the jumps so far give it, and says whether that changed
    /// any.
    fn merge(&mut self, label: Label, side: Side, phis: &[Value]) -> bool {
        let Some(Arrivals(jumps)) = self.jumps.get(&Some((label, side))) else {
            return false;
        };
        let mut changed = false;
        for (position, &phi) in phis.iter().enumerate() {
            let first = jumps[0][position];
            let is_certain = jumps.iter().all(|args| args[position] == first);
            changed |= self.known.define(phi, if is_certain { first } else { phi });
        }
        changed
    }

    fn simple(&mut self, inst: &Inst) -> Option<()> {
        match &inst.kind {
            InstKind::Pure { op, ty, args } => {
                self.known.compute(inst.results[0], *op, *ty, padded(args));
                return Some(());
            }
            InstKind::Const(_) | InstKind::Query(_) => {}
            InstKind::Wave { op, args, .. } => match op {
                WaveOp::InverseBallot => {}
                // To these, a lane that votes no is as good as absent.
                WaveOp::Any | WaveOp::Ballot
                    if self.known.value(args[0]) == self.definitions.no => {}
                WaveOp::ReduceOr if self.is_zero(args[0]) => {}
                WaveOp::ReadLane if self.has_company && self.is_first_of_mask(args[1]) => {}
                _ => return None,
            },
            InstKind::Load(access) if access.by_wave => self.join_company()?,
            InstKind::Fence(_) | InstKind::Barrier(Barrier::Arrive | Barrier::Wait) => {
                self.join_company()?;
            }
            _ => return None,
        }

        for &result in &inst.results {
            self.known.define(result, result);
        }
        Some(())
    }

    fn is_zero(&mut self, value: Value) -> bool {
        self.definitions.def(self.known.value(value)) == Def::Const(0)
    }

    fn join_company(&mut self) -> Option<()> {
        self.needs_company = true;
        self.has_company.then_some(())
    }

    /// Whether `lane` is the number of the mask's first lane, and so not of an idle one.
    fn is_first_of_mask(&self, lane: Value) -> bool {
        let definitions = self.definitions;
        let Def::Pure(Op::Ctz, _, [mut bits, ..]) = definitions.def(lane) else {
            return false;
        };
        if definitions.masks_fit_in_32_bits
            && let Def::Pure(Op::ToU32, Type::U64, [wide, ..]) = definitions.def(bits)
        {
            bits = wide;
        }
        // An earlier ballot may have lanes that have left since.
        definitions.masks_fit_in_64_bits
            && definitions.def(bits) == Def::Wave(WaveOp::Ballot, self.mask)
            && !self.is_from_outside(bits)
    }

    fn construct(&mut self, inst: &Inst, label: Label) -> Option<()> {
        let Definitions { no, yes, .. } = *self.definitions;
        let had_company = self.has_company;
        let stays_together = self.definitions.keeps_lanes_together(label);
        let has_outward_jump = self.definitions.has_outward_jump(label);
        self.has_company &= stays_together;

        match &inst.kind {
            InstKind::If {
                cond,
                then,
                otherwise,
                ..
            } => {
                let here = self.known.value(*cond);
                if stays_together && !self.definitions.is_uniform(*cond) {
                    // This pass has unmasked it. Its lanes do meet again where its idle ones go,
                    // but nothing says so of the constructs on the way there.
                    self.has_company = false;
                    if has_outward_jump && here != no && here != yes {
                        return None;
                    }
                }
                if here != no {
                    self.region(then)?;
                }
                if here != yes {
                    self.region(otherwise)?;
                }
            }
            InstKind::Loop {
                params, init, body, ..
            } => {
                let head = Some((label, Side::Head));
                let entry = self.values(init);
                self.jumps.insert(head, Arrivals(vec![entry]));
                self.merge(label, Side::Head, params);
                self.region(body)?;
                while self.merge(label, Side::Head, params) {
                    self.region(body)?;
                }
                self.jumps.remove(&head);
            }
            InstKind::Block { body, .. } => self.region(body)?,
            _ => unreachable!("only constructs have labels"),
        }

        self.has_company = had_company && (stays_together || !has_outward_jump);
        Some(())
    }
}
