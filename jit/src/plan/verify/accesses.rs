//! The rule that every access is covered by a check.

use super::flow::Point;
use super::{Verdict, Verifier, require};
use crate::plan::touch::MemoryUse;
use crate::plan::*;
use wavejit_ir::{Op, Type::*};

/// A value in terms of a check: one of its pointers, plus a multiple of a lane's index, plus a
/// constant.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Linear {
    pointer: Option<Reg>,
    index_factor: u64,
    constant: u64,
}

impl Linear {
    fn constant(constant: u64) -> Self {
        Self {
            constant,
            ..Self::default()
        }
    }

    fn as_constant(self) -> Option<u64> {
        (self == Self::constant(self.constant)).then_some(self.constant)
    }

    fn plus(self, other: Self) -> Option<Self> {
        let sum = Self {
            pointer: self.pointer.or(other.pointer),
            index_factor: self.index_factor.wrapping_add(other.index_factor),
            constant: self.constant.wrapping_add(other.constant),
        };
        (self.pointer.is_none() || other.pointer.is_none()).then_some(sum)
    }

    fn times(self, factor: u64) -> Option<Self> {
        let product = Self {
            pointer: None,
            index_factor: self.index_factor.wrapping_mul(factor),
            constant: self.constant.wrapping_mul(factor),
        };
        self.pointer.is_none().then_some(product)
    }
}

/// One round of a loop over lanes.
#[derive(Clone, Copy)]
struct Round {
    /// The register that holds the lane's number.
    reg: Reg,
    lane: u32,
}

/// Whether the bytes that each lane touches are among those that the check gives it, which start at
/// the offset `start`.
fn is_within(access: &MemoryUse, start: i32, check: &Check) -> bool {
    let skipped = i64::from(access.pointer.offset) - i64::from(start);
    skipped >= 0 && skipped + i64::from(access.size) <= check.size.into()
}

impl Verifier<'_> {
    pub(super) fn accesses(&self, step: &Step, at: Point) -> Verdict {
        match *step {
            Step::Shuffle { sources, .. } => self.names_only_lanes(sources)?,
            Step::Permute { ref sources, .. } => {
                let lanes = self.plan.variant.lanes() as usize;
                require(
                    sources.len() == lanes && sources.iter().all(|&lane| usize::from(lane) < lanes),
                    "a shuffle may read past its slot",
                )?;
            }
            _ => {}
        }

        for access in step.accesses() {
            match access.pointer.origin {
                Origin::Checked { check, .. } => {
                    self.covered(&access, self.plan.check(check), at)?
                }
                Origin::Slot(slot) => self.inside_slot(&access, slot)?,
                Origin::Runner => require(
                    access.lanes.is_none() && !access.writes,
                    "only a scalar load may use the runner's data",
                )?,
            }
        }
        Ok(())
    }

    fn covered(&self, access: &MemoryUse, check: &Check, at: Point) -> Verdict {
        let Origin::Checked { spare, lane, .. } = access.pointer.origin else {
            unreachable!("only such pointers have checks")
        };
        self.evidence(check, at)?;
        require(
            access.pointer.space() == check.pointer.space() && (check.writes || !access.writes),
            "an access is not of the kind that was checked",
        )?;

        // A scalar step is a broadcast, unless it serves one lane of the check's pattern.
        let pattern = match (access.lanes, lane) {
            (Some(lanes), _) => lanes.pattern,
            (None, Some(_)) => check.pattern,
            (None, None) => Pattern::Broadcast,
        };
        if let Some(spare) = spare {
            return self.redirected(access, pattern, check, spare);
        }

        require(
            is_within(access, check.pointer.offset, check),
            "an access is wider than its check",
        )?;
        require(
            pattern == check.pattern,
            "an access has another pattern than its check",
        )?;

        let runs = &access.pointer.runs;
        let is_checked_pointer = match (access.lanes, lane) {
            (Some(_), _) => *runs == check.pointer.runs,
            (None, Some(lane)) => self.is_lane_address(runs[0], lane, check),
            (None, None) => check.pointer.runs.contains(&runs[0]),
        };
        require(
            is_checked_pointer,
            "an access has another pointer than its check",
        )?;

        if access.writes {
            require(
                self.writes_only_active_lanes(access, lane, check, at),
                "a store has another mask than its check",
            )?;
        }
        require(
            self.has_passed(check, at),
            "a path reaches an access without passing its check",
        )
    }

    /// Whether the check has passed on every path to `at`, since its pointers were last computed.
    fn has_passed(&self, check: &Check, at: Point) -> bool {
        if let Some(bits) = self.plan.constant(check.passes) {
            return bits != 0;
        }
        self.flow.guards(check.passes, at).any(|guard| {
            let is_settled = |&reg: &Reg| match *self.flow.writes(Touch::Read(reg)) {
                [] => true,
                [only] => self.flow.dominates(only, guard),
                _ => false,
            };
            check.pointer.runs.iter().all(is_settled)
        })
    }

    fn writes_only_active_lanes(
        &self,
        access: &MemoryUse,
        lane: Option<Reg>,
        check: &Check,
        at: Point,
    ) -> bool {
        let Some(active) = check.mask else {
            return access.lanes.is_none_or(|lanes| lanes.mask.is_none());
        };
        match (access.lanes.map(|lanes| lanes.mask), lane) {
            (Some(Some(mask)), _) => mask == active,

            // A store by all lanes needs a branch that has found them all active.
            (Some(None), _) => self.flow.conditions(at).any(|cond| {
                let all = first_lanes(self.plan.variant.lanes());
                self.flow
                    .operands_of(cond, Op::Eq, U64)
                    .is_some_and(|[a, b]| a == active && self.plan.constant(b) == Some(all))
            }),

            // No step needs the lane's number, so the one that computed it is gone.
            (None, Some(lane)) if self.flow.writes(Touch::Read(lane)).is_empty() => {
                self.stage == Stage::Finished && check.pattern == Pattern::Broadcast
            }

            // A loop takes the lowest of the lanes that wait, which start as the active ones.
            (None, Some(lane)) => {
                let Some([waiting, _]) = self.flow.operands_of(lane, Op::Ctz, U64) else {
                    return false;
                };
                let first_write = self.flow.writes(Touch::Read(waiting)).first();
                first_write.is_some_and(
                    |&at| matches!(*self.flow.step(at), Step::Move { src, .. } if src == active),
                )
            }

            // All active lanes store the same value at the same address.
            (None, None) => true,
        }
    }

    /// Whether `address` is what the check gives to the lane in `reg`, whichever lane that is.
    fn is_lane_address(&self, address: Reg, reg: Reg, check: &Check) -> bool {
        let lanes = self.plan.variant.lanes();
        let run_lanes = lanes / check.pointer.runs.len() as u32;
        (0..lanes).all(|lane| {
            let mut expected = Linear {
                pointer: Some(check.pointer.runs[(lane / run_lanes) as usize]),
                ..Linear::default()
            };
            match check.pattern {
                Pattern::Broadcast => {}
                Pattern::Strided(stride) => expected.constant = (lane % run_lanes * stride).into(),
                Pattern::Indexed { scale, .. } => expected.index_factor = scale.into(),
            }
            self.evaluate(address, Round { reg, lane }, check) == Some(expected)
        })
    }

    /// The value of a register in one round of a loop over lanes, if it is linear.
    fn evaluate(&self, reg: Reg, round: Round, check: &Check) -> Option<Linear> {
        if reg == round.reg {
            return Some(Linear::constant(round.lane.into()));
        }
        if let Some(bits) = self.plan.constant(reg) {
            return Some(Linear::constant(bits as u64));
        }
        if check.pointer.runs.contains(&reg) {
            return Some(Linear {
                pointer: Some(reg),
                ..Linear::default()
            });
        }

        let value = |reg| self.evaluate(reg, round, check);
        let constant = |reg| value(reg)?.as_constant();
        match *self.flow.definition(reg)? {
            Step::Extract { slot, lane, .. } => {
                let is_index =
                    matches!(check.pattern, Pattern::Indexed { indices, .. } if indices == slot);
                (is_index && lane == round.reg).then_some(Linear {
                    index_factor: 1,
                    ..Linear::default()
                })
            }
            Step::Pure { op, ty, args, .. } => {
                let [a, b, c] = args;
                match (op, ty) {
                    (Op::ToU64, U32) => value(a),
                    (Op::Add, U64) => value(a)?.plus(value(b)?),
                    (Op::Sub, U64) => value(a)?.plus(value(b)?.times(u64::MAX)?),
                    (Op::Mul, U64) => value(a)?.times(constant(b)?),
                    (Op::Shl, U64) => value(a)?.times(1 << (constant(b)? % 64)),
                    (Op::Lt, U64) => Some(Linear::constant((constant(a)? < constant(b)?).into())),
                    (Op::Select, U64) if constant(a)? != 0 => value(b),
                    (Op::Select, U64) => value(c),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The rule for a load whose pointers a call defines. They must be those of the check if it
    /// passes, and otherwise point at the right parts of a spare slot that the service has filled.
    fn redirected(
        &self,
        access: &MemoryUse,
        pattern: Pattern,
        check: &Check,
        spare: Slot,
    ) -> Verdict {
        const UNGUARDED: &str = "a load is not redirected when its check fails";
        let Some(Step::Call(call)) = self.flow.definition(access.pointer.runs[0]) else {
            return Err(UNGUARDED);
        };
        let Service::Access(exact) = &call.service else {
            return Err(UNGUARDED);
        };
        require(
            call.unless == Some(check.passes) && call.output == Some(spare),
            UNGUARDED,
        )?;
        require(
            !access.writes && is_within(access, 0, check) && exact.size() == check.size,
            "an access is wider than its check",
        )?;

        let lanes = self.plan.variant.lanes();
        let run_lanes = lanes / check.pointer.runs.len() as u32;
        let layout = OutputLayout::for_load(check.pattern, run_lanes);
        let has_room = self.plan.slot(spare).size >= layout.bytes_per_lane(check.size);
        require(
            exact.layout == layout && has_room,
            "a spare slot does not fit its load",
        )?;

        // The call has a redirect for each run, and then one for a gather's indices.
        let runs = check.pointer.runs.len();
        let redirects = call.redirects.get(..runs).ok_or(UNGUARDED)?;
        for (run, redirect) in redirects.iter().enumerate() {
            let offset = check.pointer.offset as u64;
            require(
                self.offset_from(redirect.fast, check.pointer.runs[run]) == Some(offset)
                    && redirect.output_offset
                        == layout.cell_offset(run as u32 * run_lanes, check.size),
                "an access has another pointer than its check",
            )?;
        }
        let pointers: Runs = redirects.iter().map(|redirect| redirect.dst).collect();
        let are_redirected = match access.lanes {
            Some(_) => access.pointer.runs == pointers,
            None => pointers.contains(&access.pointer.runs[0]),
        };
        require(are_redirected, UNGUARDED)?;

        let mut expected = check.pattern;
        if let Pattern::Indexed { table, .. } = &mut expected {
            let redirect = call.redirects.get(runs).ok_or(UNGUARDED)?;
            let offset = OutputLayout::indices_offset(lanes);
            require(
                Some(redirect.fast) == *table && redirect.output_offset == offset,
                UNGUARDED,
            )?;
            *table = Some(redirect.dst);
        }
        require(
            pattern == expected,
            "an access has another pattern than its check",
        )
    }

    /// The constant by which `reg` is past `base`, if it is defined so.
    fn offset_from(&self, reg: Reg, base: Reg) -> Option<u64> {
        if reg == base {
            return Some(0);
        }
        let [a, b] = self.flow.operands_of(reg, Op::Add, U64)?;
        let offset = self.plan.constant(b)?;
        (a == base).then_some(offset as u64)
    }

    pub(super) fn is_address_of(&self, reg: Reg, wanted: Slot) -> bool {
        matches!(self.flow.definition(reg), Some(&Step::Address { slot, .. }) if slot == wanted)
    }

    /// The rule for a shuffle that has become a load.
    fn inside_slot(&self, access: &MemoryUse, slot: Slot) -> Verdict {
        const OUTSIDE: &str = "a shuffle may read past its slot";
        let size = self.plan.slot(slot).size;
        require(
            !access.writes && access.size == size && access.pointer.offset == 0,
            OUTSIDE,
        )?;

        match access.lanes.ok_or(OUTSIDE)?.pattern {
            Pattern::Indexed {
                indices,
                table,
                scale,
            } => {
                let is_start = |&reg: &Reg| self.is_address_of(reg, slot);
                require(access.pointer.runs.iter().all(is_start), OUTSIDE)?;
                let reads_indices = table.is_none_or(|table| self.is_address_of(table, indices));
                require(scale == size && reads_indices, OUTSIDE)?;
                self.names_only_lanes(indices)
            }
            Pattern::Broadcast => {
                let last_lane = u64::from(size * (self.plan.variant.lanes() - 1));
                let is_inside = |&reg: &Reg| {
                    let sum = self.flow.operands_of(reg, Op::Add, U64);
                    let start = sum.map_or(reg, |[start, _]| start);
                    let offset = self.offset_from(reg, start);
                    self.is_address_of(start, slot) && offset.is_some_and(|at| at <= last_lane)
                };
                require(access.pointer.runs.iter().all(is_inside), OUTSIDE)
            }
            Pattern::Strided(_) => Err(OUTSIDE),
        }
    }

    /// The sources of a shuffle must have been reduced modulo the wave's size.
    fn names_only_lanes(&self, sources: Slot) -> Verdict {
        let lanes = u128::from(self.plan.variant.lanes());
        let constant = |operand: &Lanes| self.plan.constant(operand.as_splat()?);
        let is_reduced = match self.flow.lane_definition(Touch::ReadLanes(sources)) {
            Some(LaneOp::Pure { op, ty, args, .. }) => match (op, ty) {
                (Op::And, U32) => constant(&args[1]).is_some_and(|bits| bits < lanes),
                (Op::Rem, U32) => constant(&args[1]).is_some_and(|by| (1..=lanes).contains(&by)),
                _ => false,
            },
            _ => false,
        };
        require(is_reduced, "a shuffle may read past its slot")
    }
}
