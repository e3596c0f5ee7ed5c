//! The rule that a check's flag holds only if its promise does.

use super::flow::Point;
use super::{Verdict, Verifier, require};
use crate::context::IDLE_REACH;
use crate::plan::*;
use wavejit_ir::{Op, Space, Type::*};

const UNTESTED: &str = "a check can pass without its comparison";

/// Whether `whole` promises all that `part` does.
fn is_part_of(part: &Check, whole: &Check) -> bool {
    let skipped = i64::from(part.pointer.offset) - i64::from(whole.pointer.offset);
    let is_within = skipped >= 0 && skipped + i64::from(part.size) <= whole.size.into();
    is_within
        && part.passes == whole.passes
        && part.pointer.runs == whole.pointer.runs
        && part.pattern == whole.pattern
        && part.mask == whole.mask
        && part.writes == whole.writes
}

impl Verifier<'_> {
    /// `at` is the access that relies on the check.
    pub(super) fn evidence(&self, check: &Check, at: Point) -> Verdict {
        // A check that never passes promises nothing.
        if self.plan.constant(check.passes) == Some(0) {
            return Ok(());
        }

        match check.evidence {
            Evidence::Range { greatest, len } => require(
                greatest + u64::from(check.size) <= len.into(),
                "a range does not prove its access",
            ),
            Evidence::Runs {
                host,
                len,
                lane_stride,
                ref tests,
            } => {
                let span = self.span(check, lane_stride)?;
                require(tests.len() == check.pointer.runs.len(), UNTESTED)?;
                for (test, &pointer) in tests.iter().zip(&check.pointer.runs) {
                    require(
                        self.implies_less(check.passes, test.offset, test.limit),
                        UNTESTED,
                    )?;
                    require(
                        self.leaves_room(test.limit, len, span),
                        "a check's limit leaves no room for its run",
                    )?;
                    require(
                        self.is_sum(pointer, host, test.offset),
                        "a check's pointer is not at the offset that it tests",
                    )?;
                }
                Ok(())
            }
            Evidence::ActiveLanes { ref tests } => {
                let is_array = matches!(check.pointer.space(), Some(Space::Array(_)));
                let idle_bytes = self.span(check, 0)? - u64::from(check.size);
                require(
                    is_array && idle_bytes <= IDLE_REACH.into(),
                    "idle lanes may leave the context",
                )?;

                require(tests.len() == check.pointer.runs.len(), UNTESTED)?;
                let is_tested =
                    |test: &RunTest| self.implies_less(check.passes, test.offset, test.limit);
                require(tests.iter().all(is_tested), UNTESTED)
            }
            Evidence::Part(whole) => {
                let whole = self.plan.check(whole);
                require(
                    is_part_of(check, whole),
                    "a check is no part of the one that it relies on",
                )?;
                self.evidence(whole, at)
            }
            Evidence::Clamped { start, len } => {
                const STRAYS: &str = "idle lanes may leave the context";
                let first = i64::from(check.pointer.offset) - i64::from(start);
                let span = self.span(check, 0)? as i64;
                for &pointer in &check.pointer.runs {
                    let end = first + self.greatest_distance(pointer).ok_or(STRAYS)? + span;
                    let beyond = (-first).max(end - i64::from(len));
                    require(beyond <= IDLE_REACH.into(), STRAYS)?;
                }
                Ok(())
            }
            Evidence::Table {
                greatest_start,
                len,
            } => {
                const STRAYS: &str = "a look-up may leave its array";
                let reach = self.clamped_reach(check.pattern).ok_or(STRAYS)?;
                require(
                    greatest_start + reach + u64::from(check.size) <= len.into(),
                    STRAYS,
                )
            }
            Evidence::Indices { greatest, count } => {
                require(self.implies_less(check.passes, greatest, count), UNTESTED)?;
                self.tests_indices(check, greatest, at)
            }
        }
    }

    /// The bytes that must fit inside the bounds from a run's offset on.
    fn span(&self, check: &Check, lane_stride: u32) -> Result<u64, &'static str> {
        let run_lanes = self.plan.variant.lanes() / check.pointer.runs.len() as u32;
        let to_last_lane = match check.pattern {
            Pattern::Broadcast => 0,
            // Each lane is at the same offset of its own copy.
            Pattern::Strided(stride) if stride == lane_stride => 0,
            Pattern::Strided(stride) if lane_stride == 0 => stride * (run_lanes - 1),
            _ => return Err("a check's evidence does not suit its pattern"),
        };
        Ok((to_last_lane + check.size).into())
    }

    /// How far past its pointer a lane's element can start, if the indices are clamped.
    fn clamped_reach(&self, pattern: Pattern) -> Option<u64> {
        let Pattern::Indexed {
            indices,
            table: None,
            scale,
        } = pattern
        else {
            return None;
        };
        let LaneOp::Pure {
            op: Op::Min,
            ty: U32,
            args,
            ..
        } = self.flow.lane_definition(Touch::ReadLanes(indices))?
        else {
            return None;
        };
        let greatest = u32::try_from(self.plan.constant(args[1].as_splat()?)?).ok()?;
        Some(u64::from(greatest) * u64::from(scale))
    }

    /// How far past the context's start a pointer can be, if it is clamped or fixed.
    fn greatest_distance(&self, pointer: Reg) -> Option<i64> {
        if pointer == Reg::CONTEXT {
            return Some(0);
        }
        let [Reg::CONTEXT, distance] = self.flow.operands_of(pointer, Op::Add, U64)? else {
            return None;
        };
        let limit = match self.flow.operands_of(distance, Op::ToU64, U32) {
            Some([clamped, _]) => self.flow.operands_of(clamped, Op::Min, U32)?[1],
            None => distance,
        };
        Some(u32::try_from(self.plan.constant(limit)?).ok()?.into())
    }

    /// Whether `flag` is a conjunction that includes the unsigned test `a < b`.
    fn implies_less(&self, flag: Reg, a: Reg, b: Reg) -> bool {
        if let (Some(a), Some(b)) = (self.plan.constant(a), self.plan.constant(b)) {
            return a < b;
        }
        match self.flow.operands_of(flag, Op::And, Bool) {
            Some(parts) => parts.iter().any(|&part| self.implies_less(part, a, b)),
            None => self.flow.operands_of(flag, Op::Lt, U64) == Some([a, b]),
        }
    }

    /// Whether `offset < limit` implies `offset + span <= len`. So it does if `limit` is
    /// `max(shorter, span - 1) - (span - 1)`, where `shorter` is `len` or a minimum with it.
    fn leaves_room(&self, limit: Reg, len: Reg, span: u64) -> bool {
        let slack = u128::from(span - 1);
        if let (Some(limit), Some(len)) = (self.plan.constant(limit), self.plan.constant(len)) {
            return limit == 0 || limit + slack <= len;
        }

        let without_slack = |reg: Reg, op: Op, ty| {
            let [a, b] = self.flow.operands_of(reg, op, ty)?;
            (self.plan.constant(b) == Some(slack)).then_some(a)
        };
        let raised = match slack {
            0 => Some(limit),
            _ => without_slack(limit, Op::Sub, U64),
        };
        let Some(shorter) = raised.and_then(|raised| without_slack(raised, Op::Max, I64)) else {
            return false;
        };
        let minimum = self.flow.operands_of(shorter, Op::Min, I64);
        shorter == len || minimum.is_some_and(|operands| operands.contains(&len))
    }

    fn is_sum(&self, sum: Reg, a: Reg, b: Reg) -> bool {
        self.flow.operands_of(sum, Op::Add, U64) == Some([a, b])
            || sum == a && self.plan.constant(b) == Some(0)
    }

    /// `greatest` must be the maximum of the indices that the access's own are made from, and
    /// those must not change before the access.
    fn tests_indices(&self, check: &Check, greatest: Reg, at: Point) -> Verdict {
        const OTHERS: &str = "a check tests other indices than its access uses";
        let Pattern::Indexed { indices, .. } = check.pattern else {
            return Err(OTHERS);
        };
        let [maximum, _] = self
            .flow
            .operands_of(greatest, Op::ToU64, U32)
            .ok_or(OTHERS)?;
        let Some(&LaneOp::Reduce {
            op: Op::Max,
            ty: U32,
            src: Lanes::Slot(tested),
            ..
        }) = self.flow.lane_definition(Touch::Read(maximum))
        else {
            return Err(OTHERS);
        };
        require(self.comes_from(indices, tested), OTHERS)?;

        let tested_at = self.flow.writes(Touch::Read(maximum))[0];
        let is_between = |write: &Point| (tested_at..at).contains(write);
        require(
            !self
                .flow
                .writes(Touch::ReadLanes(tested))
                .iter()
                .any(is_between),
            OTHERS,
        )
    }

    /// Whether `indices` are `tested`, perhaps scaled, moved to each lane's private copy and masked.
    fn comes_from(&self, indices: Slot, tested: Slot) -> bool {
        if indices == tested {
            return true;
        }
        let Some(LaneOp::Pure { op, args, .. }) =
            self.flow.lane_definition(Touch::ReadLanes(indices))
        else {
            return false;
        };
        let is_constant = |operand: &Lanes| match operand {
            Lanes::Runs(runs, _) => runs.iter().all(|&reg| self.plan.constant(reg).is_some()),
            _ => false,
        };
        match (op, &args[..]) {
            // These move an offset to its row of an interleaved array.
            (Op::Add, [Lanes::Slot(a), Lanes::Slot(b)]) => {
                self.comes_from(*a, tested) && self.comes_from(*b, tested)
            }
            (Op::Add, [Lanes::Slot(source), first]) if first.as_splat().is_some() => {
                self.comes_from(*source, tested)
            }
            (Op::Mul | Op::Add | Op::And, [Lanes::Slot(source), other])
            | (Op::Select, [_, Lanes::Slot(source), other]) => {
                is_constant(other) && self.comes_from(*source, tested)
            }
            _ => false,
        }
    }
}
