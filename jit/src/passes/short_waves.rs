//! Compiles a workgroup that fills only a part of its one wave for a shorter wave.
//!
//! A workgroup of 8 in a wave of 32 leaves 24 *spare* lanes. Every lane operation would work on
//! them too, and every store would be a loop over the other eight. In a wave of 8 neither is so.
//!
//! ```text
//! on = lane_exists
//! if on { store out[i], x }             store out[i], x
//! ```
//!
//! That is right if the spare lanes are *inert*: they do nothing to memory, no other lane learns
//! anything from them, and no lane names one. Machine code runs in every lane and may set any bit of
//! EXEC, so this has to be shown. The walk below knows where the spare lanes can be, and which
//! values are *clear*: a boolean that is false in every spare lane that sees it, or an integer that
//! has none of their bits. A loop's parameters are taken as clear until a jump shows otherwise.

use super::rewrite::{Next, Rewriter, rewrite};
use super::{Context, Optimised};
use crate::analysis::index::{Def, Index, Side, padded, target};
use crate::analysis::shape::Shapes;
use crate::options::Optimisation;
use crate::plan::first_lanes;
use crate::variant::Variant;
use wavejit_ir::{Barrier, Exit, Inst, InstKind, Label, Op, Query, Region, Type, Value, WaveOp};

/// If the guesses have not settled after this many walks, the wave stays as it is.
const MAX_WALKS: usize = 6;

/// Gives the variant for which the kernel now is, if it has a shorter wave.
pub(super) fn run(optimised: &mut Optimised, context: Context) -> Option<Variant> {
    let shorter = context.variant.with_shorter_wave()?;
    context.switches.attempt(Optimisation::ShortWaves, || {
        spare_lanes_are_inert(optimised, context, shorter.wave_size).then_some(())
    })?;

    let context = Context {
        variant: &shorter,
        ..context
    };
    *optimised = rewrite(&optimised.kernel, context, &[&rewrite_lane_exists]).optimised;
    Some(shorter)
}

fn rewrite_lane_exists(rewriter: &mut Rewriter, inst: &Inst) -> Option<Next> {
    if inst.kind != InstKind::Query(Query::LaneExists) || !rewriter.out.variant.full_waves {
        return None;
    }
    let always = rewriter.out.constant(Type::Bool, 1);
    rewriter.rename(&inst.results, &[always]);
    Some(Next::FallThrough)
}

fn spare_lanes_are_inert(optimised: &Optimised, context: Context, kept_lanes: u32) -> bool {
    let kernel = &optimised.kernel;
    let index = Index::of(kernel);
    let mut walk = Walk {
        optimised,
        shapes: Shapes::of(kernel, &index, context.variant, context.switches),
        index: &index,
        wave_size: context.variant.wave_size,
        kept_lanes,
        is_clear: vec![false; kernel.types.len()],
        guessed_wrongly: false,
    };
    for phi in &index.phis {
        walk.is_clear[phi.index()] = !optimised.unblended.contains(phi);
    }

    let at_start = if kernel.whole_waves {
        Spare::Following
    } else {
        Spare::Absent
    };
    for _ in 0..MAX_WALKS {
        walk.guessed_wrongly = false;
        if !walk.region(&kernel.body, at_start) {
            return false;
        }
        if !walk.guessed_wrongly {
            return true;
        }
    }
    false
}

/// Where the spare lanes are, at some place in the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spare {
    /// None of them is active.
    Absent,
    /// The whole wave is active.
    Following,
    /// They may be active, even when no other lane is.
    Astray,
}

struct Walk<'a> {
    optimised: &'a Optimised,
    index: &'a Index,
    shapes: Shapes,
    wave_size: u32,
    /// The lanes from this one on are spare.
    kept_lanes: u32,
    /// By value.
    is_clear: Vec<bool>,
    guessed_wrongly: bool,
}

/// The methods that give a `bool` without saying why say whether the spare lanes are inert there.
impl Walk<'_> {
    fn region(&mut self, region: &Region, spare: Spare) -> bool {
        if !region.insts.iter().all(|inst| self.inst(inst, spare)) {
            return false;
        }
        if let Some((label, side)) = target(&region.exit) {
            self.jump(label, side, region.exit.args(), spare);
        }
        !matches!(region.exit, Exit::Trap(..)) || spare != Spare::Astray
    }

    fn jump(&mut self, label: Label, side: Side, args: &[Value], spare: Spare) {
        for (&phi, &arg) in self.index.join(label, side).phis.iter().zip(args) {
            if self.is_clear[phi.index()] && !self.is_clear_where(arg, spare) {
                self.is_clear[phi.index()] = false;
                self.guessed_wrongly |= side == Side::Head;
            }
        }
    }

    /// Whether a value is clear for a use at some place.
    fn is_clear_where(&self, value: Value, spare: Spare) -> bool {
        let is_boolean = self.optimised.kernel.type_of(value) == Type::Bool;
        self.is_clear[value.index()] || (is_boolean && spare == Spare::Absent)
    }

    fn inst(&mut self, inst: &Inst, spare: Spare) -> bool {
        if inst.kind.label().is_none() {
            for result in &inst.results {
                self.is_clear[result.index()] = self.makes_clear_value(&inst.kind, spare);
            }
        }

        match &inst.kind {
            InstKind::Const(_) | InstKind::Pure { .. } | InstKind::Query(_) => true,
            InstKind::Wave { op, args, .. } => self.wave_operation(*op, args, spare),

            // A spare lane may repeat just what the first lane does.
            InstKind::Load(_) | InstKind::Store(..) if spare == Spare::Following => {
                let mut is_repeated = true;
                let note = |operand| is_repeated &= self.shapes.is_uniform(operand);
                inst.kind.each_operand(note);
                is_repeated
            }
            InstKind::Load(_) | InstKind::Store(..) | InstKind::Atomic { .. } => {
                spare == Spare::Absent
            }

            // This barrier faults if a lane that has started is missing.
            InstKind::Barrier(Barrier::Whole) if self.optimised.kernel.whole_waves => {
                spare == Spare::Following
            }
            InstKind::Barrier(_) | InstKind::Fence(_) => spare != Spare::Astray,

            InstKind::If {
                label,
                cond,
                then,
                otherwise,
            } => self.branch(*label, *cond, [then, otherwise], spare),
            InstKind::Block { body, .. } => self.region(body, spare),
            InstKind::Loop {
                label, init, body, ..
            } => {
                self.jump(*label, Side::Head, init, spare);
                spare != Spare::Astray && self.region(body, spare)
            }
            _ => false,
        }
    }

    fn branch(&mut self, label: Label, cond: Value, arms: [&Region; 2], spare: Spare) -> bool {
        let [then, otherwise] = arms;
        if spare == Spare::Absent || self.shapes.is_uniform(cond) {
            return self.region(then, spare) && self.region(otherwise, spare);
        }

        // After a jump out of an arm, the wave would not be whole again at the end of the `if`.
        if self.shapes.flow(label).has_outward_jump {
            return false;
        }
        let avoids_then = self.is_clear[cond.index()];
        let avoids_otherwise = matches!(
            self.index.def(cond),
            Def::Pure(Op::Not, _, [opposite, ..]) if self.is_clear[opposite.index()]
        );
        let in_arm = |is_avoided| match is_avoided {
            true => Spare::Absent,
            false => Spare::Astray,
        };
        self.region(then, in_arm(avoids_then)) && self.region(otherwise, in_arm(avoids_otherwise))
    }

    fn wave_operation(&self, op: WaveOp, args: &[Value], spare: Spare) -> bool {
        match op {
            WaveOp::Shuffle | WaveOp::ReadLane => {
                spare != Spare::Astray && self.names_kept_lane(args[1])
            }
            _ if spare == Spare::Absent => true,

            // No lane hears from a later one.
            WaveOp::InverseBallot | WaveOp::ReadFirst => true,
            WaveOp::PrefixSum | WaveOp::PrefixSumInclusive => true,

            WaveOp::Any | WaveOp::All if self.shapes.is_uniform(args[0]) => true,
            WaveOp::Any | WaveOp::Ballot | WaveOp::BallotHigh => self.is_clear[args[0].index()],
            _ => false,
        }
    }

    /// Whether `source` is the same lane modulo either size of wave.
    fn names_kept_lane(&self, source: Value) -> bool {
        match self.index.def(source) {
            Def::Pure(Op::ToU32, Type::U64, [wide, ..]) => self.names_kept_lane(wide),
            // An empty mask gives its width, which must then be lane 0.
            Def::Pure(Op::Ctz, ty, [mask, ..]) => {
                self.is_clear[mask.index()] && ty.bits().is_multiple_of(self.wave_size)
            }
            _ => self.shapes.range(source).max < self.kept_lanes.into(),
        }
    }

    fn makes_clear_value(&self, kind: &InstKind, spare: Spare) -> bool {
        let is_clear = |value: Value| self.is_clear[value.index()];
        match kind {
            InstKind::Const(0) | InstKind::Query(Query::LaneExists) => true,
            InstKind::Pure { op, ty, args } if !ty.is_float() => {
                let [a, b, c] = padded(args);
                match op {
                    Op::And => is_clear(a) || is_clear(b),
                    Op::Or | Op::Xor => is_clear(a) && is_clear(b),
                    Op::Select => is_clear(b) && is_clear(c),
                    Op::ToU32 | Op::ToU64 => ty.is_int() && !ty.is_signed() && is_clear(a),
                    _ => false,
                }
            }
            InstKind::Wave { op, args, .. } => match op {
                WaveOp::Ballot => self.is_clear_where(args[0], spare),
                // Lanes from 64 on take the bits of the first ones again.
                WaveOp::InverseBallot if self.wave_size <= u64::BITS => {
                    let bits = u128::from(self.shapes.range(args[0]).bits);
                    let is_constant = self.index.constant(args[0]).is_some();
                    is_clear(args[0]) || (is_constant && bits <= first_lanes(self.kept_lanes))
                }
                _ => false,
            },
            _ => false,
        }
    }
}
