//! Looks through the masks, merges and extensions that change only bits which nobody reads.
//!
//! Machine code does 16-bit work in one half of a register and keeps the other, and widens small
//! numbers before each step:
//!
//! ```text
//! half = ((x & 0xffff) << 8) & 0xffff
//! both = (old & 0xffff0000) | half
//! store [p]:u16, both                   store [p]:u16, x << 8
//! ```
//!
//! Going backwards, through phis, each value gets the mask of the bits that its uses *demand*. An
//! operand is then replaced by its *source*: the earliest value that equals it in the bits which
//! that use demands. Ranges say which bits of a value are always zero.
//!
//! **Invariant.** In its demanded bits, every value is what it was before the pass. All reasoning
//! is about the old values, and whoever relies on a bit of a new one demands it.

use crate::analysis::index::{Def, Index, padded, target};
use crate::analysis::range::ValueRange;
use crate::options::Optimisation;
use crate::passes::{Context, Optimised};
use wavejit_ir::{Inst, InstKind, Op, Prune, Region, Type, Value, prune};

const ALL: u64 = u64::MAX;

/// How many operations one use looks through, so that the pass stays linear.
const MAX_STEPS: usize = 8;

pub fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    if !context.switches.allows(Optimisation::Narrow) {
        return false;
    }

    let index = Index::of(kernel);
    let mut bits = Bits {
        index: &index,
        types: &kernel.types,
        ranges: kernel.types.iter().copied().map(ValueRange::any).collect(),
        demanded: vec![0; kernel.types.len()],
        work: Vec::new(),
        changed: false,
    };
    kernel.body.each_inst(&mut |inst| {
        bits.note_range(inst, context);
        bits.demand_of_effect(inst);
    });

    // A table stands for every bit of its value.
    for &value in optimised.tables.keys() {
        bits.raise(value, ALL);
    }
    bits.settle();
    bits.edit(&mut kernel.body);

    let changed = bits.changed && context.switches.take(Optimisation::Narrow);
    if changed {
        prune(kernel, Prune::Everything);
    }
    changed
}

struct Bits<'a> {
    index: &'a Index,
    types: &'a [Type],
    ranges: Vec<ValueRange>,
    demanded: Vec<u64>,
    /// The values whose demand has grown since it was last passed on.
    work: Vec<Value>,
    changed: bool,
}

/// Every bit up to the highest one of `mask`, which are those that carries can come from.
fn and_below(mask: u64) -> u64 {
    ALL.checked_shr(mask.leading_zeros()).unwrap_or(0)
}

/// The bits that a store writes, if it is narrower than its value.
fn stored_bits(kind: &InstKind) -> Option<u64> {
    match kind {
        InstKind::Store(access, _) if access.cell.size() < 4 => {
            Some((1 << (8 * access.cell.size())) - 1)
        }
        _ => None,
    }
}

impl Bits<'_> {
    fn note_range(&mut self, inst: &Inst, context: Context) {
        let range = match &inst.kind {
            InstKind::Const(bits) => ValueRange::exactly(*bits),
            InstKind::Pure { op, ty, args } => {
                let ranges = padded(args).map(|arg| self.ranges[arg.index()]);
                ValueRange::of_op(*op, *ty, ranges)
            }
            InstKind::Query(query) => ValueRange::of_query(*query, context.variant),
            InstKind::Load(access) => ValueRange::of_load(access.cell),
            _ => return,
        };
        self.ranges[inst.results[0].index()] = range;
    }

    /// The bits that may be set in a value.
    fn possible(&self, value: Value) -> u64 {
        self.ranges[value.index()].bits
    }

    /// Demands the operands of an instruction that the pass does not look into.
    fn demand_of_effect(&mut self, inst: &Inst) {
        if let (InstKind::Store(access, value), Some(stored)) =
            (&inst.kind, stored_bits(&inst.kind))
        {
            self.demand(*value, stored);
            InstKind::Load(*access).each_operand(|operand| self.raise(operand, ALL));
        } else if !matches!(inst.kind, InstKind::Pure { .. } | InstKind::Loop { .. }) {
            inst.kind.each_operand(|operand| self.raise(operand, ALL));
        }
    }

    /// Notes a use that will read the operand's source.
    fn demand(&mut self, operand: Value, mask: u64) {
        self.raise(self.source(operand, mask), mask);
    }

    fn raise(&mut self, value: Value, mask: u64) {
        let mask = mask & self.types[value.index()].mask();
        if mask & !self.demanded[value.index()] != 0 {
            self.demanded[value.index()] |= mask;
            self.work.push(value);
        }
    }

    fn settle(&mut self) {
        while let Some(value) = self.work.pop() {
            let mask = self.demanded[value.index()];
            let Def::Pure(op, ty, args) = self.index.def(value) else {
                for arg in self.index.incoming(value) {
                    self.demand(arg, mask);
                }
                continue;
            };

            let masks = self.operand_demands(op, ty, args, mask);
            for position in 0..op.info().operands.len() {
                self.demand(args[position], masks[position]);
            }
        }
    }

    /// The bits of each operand that decide the bits `mask` of the result.
    fn operand_demands(&self, op: Op, ty: Type, [_, b, c]: [Value; 3], mask: u64) -> [u64; 3] {
        const HALF_FLOAT: u64 = 0xffff;
        if op == Op::Select {
            return [ALL, mask, mask];
        }
        if !ty.is_int() {
            return [ALL; 3];
        }

        let width = ty.bits();
        let sign = 1 << (width - 1);
        let count_bits = u64::from(width - 1);
        let count_in = |value| Some(self.index.constant(value)? as u32 % width);

        match op {
            // Only one side may rely on the zeros of the other.
            Op::And => [mask & self.possible(b), mask, 0],
            Op::Or | Op::Xor | Op::Not | Op::ToU32 => [mask; 3],
            Op::Add | Op::Sub | Op::Mul | Op::Neg => [and_below(mask); 3],
            Op::Shl => {
                let shifted = count_in(b).map_or(and_below(mask), |count| mask >> count);
                [shifted, count_bits, 0]
            }
            Op::Shr => {
                let shifted = count_in(b).map_or(ALL, |count| {
                    let reads_sign = ty.is_signed() && mask > ty.mask() >> count;
                    mask << count | if reads_sign { sign } else { 0 }
                });
                [shifted, count_bits, 0]
            }
            Op::Funnel => match count_in(c) {
                Some(count) if count != 0 => [mask >> (width - count), mask << count, ALL],
                _ => [ALL, ALL, count_bits],
            },
            Op::ToU64 if ty.is_signed() && mask > ty.mask() => [mask | sign; 3],
            Op::ToU64 => [mask; 3],
            Op::High => [mask << 32; 3],
            Op::Pack => [mask, mask >> 32, 0],
            Op::FromF16 => [HALF_FLOAT; 3],
            _ => [ALL; 3],
        }
    }

    /// The earliest value that equals `value` in the bits `mask`.
    fn source(&self, mut value: Value, mask: u64) -> Value {
        let mask = mask & self.types[value.index()].mask();
        for _ in 0..MAX_STEPS {
            match self.step_back(value, mask) {
                Some(earlier) => value = earlier,
                None => break,
            }
        }
        value
    }

    fn step_back(&self, value: Value, mask: u64) -> Option<Value> {
        let Def::Pure(op, ty, [a, b, _]) = self.index.def(value) else {
            return None;
        };
        if !ty.is_int() {
            return None;
        }
        let is_zero_in = |operand, mask: u64| self.possible(operand) & mask == 0;

        match op {
            Op::And => is_zero_in(a, mask & !self.index.constant(b)?).then_some(a),
            Op::Or | Op::Xor if is_zero_in(b, mask) => Some(a),
            Op::Or | Op::Xor if is_zero_in(a, mask) => Some(b),
            Op::Add | Op::Sub if is_zero_in(b, and_below(mask)) => Some(a),
            Op::Add if is_zero_in(a, and_below(mask)) => Some(b),
            // `(x << n) >> n` changes only the top n bits.
            Op::Shr => {
                let Def::Pure(Op::Shl, _, [extended, left, _]) = self.index.def(a) else {
                    return None;
                };
                let count = self.index.constant(b)? as u32 % ty.bits();
                (left == b && mask <= ty.mask() >> count).then_some(extended)
            }
            _ => None,
        }
    }

    fn replace(&mut self, operand: &mut Value, mask: u64) {
        let source = self.source(*operand, mask);
        self.changed |= source != *operand;
        *operand = source;
    }

    fn replace_args(&mut self, phis: &[Value], args: &mut [Value]) {
        for (phi, arg) in phis.iter().zip(args) {
            self.replace(arg, self.demanded[phi.index()]);
        }
    }

    fn edit(&mut self, region: &mut Region) {
        for inst in &mut region.insts {
            let stored = stored_bits(&inst.kind);
            match &mut inst.kind {
                InstKind::Pure { op, ty, args } => {
                    let mask = self.demanded[inst.results[0].index()];
                    let masks = self.operand_demands(*op, *ty, padded(args), mask);
                    for (arg, mask) in args.iter_mut().zip(masks) {
                        self.replace(arg, mask);
                    }
                }
                InstKind::Store(_, value) if let Some(mask) = stored => self.replace(value, mask),
                InstKind::Loop { params, init, .. } => self.replace_args(params, init),
                _ => {}
            }
            for inner in inst.kind.regions_mut() {
                self.edit(inner);
            }
        }

        if let Some((label, side)) = target(&region.exit) {
            self.replace_args(&self.index.join(label, side).phis, region.exit.args_mut());
        }
    }
}
