//! Reductions and prefix sums across the lanes of a wave.

use super::Lowering;
use super::values::LoweredValue;
use crate::options::Optimisation;
use crate::plan::builder::Builder;
use crate::plan::{Lanes, Level, Reg, Slot, Step};
use wavejit_ir::{Op, Type, Type::U64, Value, WaveOp};

/// How the lanes' values are combined.
#[derive(Clone, Copy)]
pub struct Fold {
    pub combine: Op,
    pub ty: Type,
    /// The bits that the total starts from.
    pub identity: u64,
    /// Whether a lane's prefix has its own value in it.
    pub is_inclusive: bool,
}

/// What a fold in lane order gives. If nothing reads the prefixes, the plan drops them.
pub struct Folded {
    pub total: Reg,
    pub prefixes: Slot,
}

impl Fold {
    /// The fold of a reduction or a prefix sum.
    pub fn of(op: WaveOp, ty: Type) -> Option<Self> {
        let (combine, identity) = op.fold(ty)?;
        Some(Self {
            combine,
            ty,
            identity,
            is_inclusive: op == WaveOp::PrefixSumInclusive,
        })
    }

    /// Takes the lanes of `mask` in order, in a loop whose time is that of their number.
    pub fn in_loop(self, b: &mut Builder, values: Lanes, mask: Reg) -> Folded {
        let values = b.extractable(self.ty, values);
        let mut folded = self.start(b);
        let identity = std::mem::replace(&mut folded.total, b.new_reg(self.ty, Level::Wave));
        b.assign(folded.total, identity);

        b.for_each_lane(mask, |b, lane| {
            let next = self.take_lane(b, &folded, &values, lane);
            b.assign(folded.total, next);
        });
        folded
    }

    /// Takes all lanes in order, with no loop.
    fn unrolled(self, b: &mut Builder, values: Lanes) -> Folded {
        let values = b.extractable(self.ty, values);
        let mut folded = self.start(b);
        for lane in 0..b.plan.variant.lanes() {
            let lane = b.constant(U64, lane.into());
            folded.total = self.take_lane(b, &folded, &values, lane);
        }
        folded
    }

    fn start(self, b: &mut Builder) -> Folded {
        let prefixes = b.new_slot(self.ty);
        b.push(Step::Declare(prefixes));
        let total = b.constant(self.ty, self.identity);
        Folded { total, prefixes }
    }

    /// Notes a lane's prefix, and gives the total with its value.
    fn take_lane(self, b: &mut Builder, before: &Folded, values: &Lanes, lane: Reg) -> Reg {
        let value = b.extract(self.ty, values, lane);
        let next = b.op(self.combine, self.ty, &[before.total, value]);
        let src = if self.is_inclusive {
            next
        } else {
            before.total
        };
        let slot = before.prefixes;
        b.push(Step::Insert { slot, lane, src });
        next
    }
}

impl Lowering<'_> {
    pub fn fold(&mut self, op: WaveOp, ty: Type, value: Value) -> LoweredValue {
        let fold = Fold::of(op, ty).expect("every other wave operation has its own lowering");
        let values = self.lanes(value);
        let is_prefix = matches!(op, WaveOp::PrefixSum | WaveOp::PrefixSumInclusive);

        // Vectors combine lanes in any order, on which the rounding of a sum of floats depends.
        let needs_order = is_prefix || (!ty.is_int() && fold.combine == Op::Add);
        if !needs_order && ty.bits() == 32 {
            let values = self.identity_in_inactive_lanes(fold, values);
            return self
                .b
                .reduce(fold.combine, ty, fold.identity, values)
                .into();
        }

        // Adding 0 changes only the float -0, which a sum that starts from +0 never is.
        let folded = if fold.combine == Op::Add && self.switches.take(Optimisation::Unroll) {
            let values = self.identity_in_inactive_lanes(fold, values);
            fold.unrolled(&mut self.b, values)
        } else {
            fold.in_loop(&mut self.b, values, self.mask)
        };

        if is_prefix {
            Lanes::Slot(folded.prefixes).into()
        } else {
            folded.total.into()
        }
    }

    fn identity_in_inactive_lanes(&mut self, fold: Fold, values: Lanes) -> Lanes {
        if self.mask == self.b.all_lanes() {
            return values;
        }
        let identity = self.b.splat(fold.ty, fold.identity);
        let choice = [Lanes::Bits(self.mask), values, identity];
        self.b.lane_op(Op::Select, fold.ty, &choice)
    }
}
