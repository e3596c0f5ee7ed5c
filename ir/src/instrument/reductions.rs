//! Finds the values that come from a *butterfly*: a reduction in which pairs of lanes exchange
//! floats, and each lane combines the two for itself.
//!
//! ```text
//! theirs = shuffle product, lane ^ 1
//! sum = fma x, y, theirs          // Its partner has rounded the other product.
//! store partial[wave], sum
//! ```
//!
//! Every lane then has the result, but not to the last bit, and Triton lets them all store it to one
//! address. Any of them will do, so that is no collision. A reduction that only shifts values down
//! the wave leaves its result in one lane, and is no butterfly.

use crate::*;
use rustc_hash::FxHashMap;

/// A wave of machine code has no more.
const LANES: usize = 64;

/// How far a value has come through a butterfly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Own,
    Exchanged,
    Combined,
}

#[derive(Default)]
pub struct Reductions(Vec<Stage>);

impl Reductions {
    /// `constants` has the bits of each value that is one.
    pub fn of(kernel: &Kernel, constants: &[Option<u64>]) -> Self {
        let mut walk = Walk {
            constants,
            by_lane: FxHashMap::default(),
            results: FxHashMap::default(),
            stages: vec![Stage::Own; kernel.types.len()],
        };
        walk.region(&kernel.body);
        Self(walk.stages)
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0[value.index()] == Stage::Combined
    }
}

/// One pass is enough, since compilers unroll a butterfly.
struct Walk<'a> {
    constants: &'a [Option<u64>],
    /// The values that depend on nothing but the lane's id.
    by_lane: FxHashMap<Value, [u64; LANES]>,
    /// Those of each construct.
    results: FxHashMap<Label, &'a [Value]>,
    stages: Vec<Stage>,
}

impl<'a> Walk<'a> {
    fn region(&mut self, region: &'a Region) {
        for inst in &region.insts {
            self.inst(inst);
        }
        if let Exit::Break(label, args) = &region.exit {
            self.pass(args, self.results[label]);
        }
    }

    fn pass(&mut self, args: &[Value], receivers: &[Value]) {
        for (&arg, &receiver) in args.iter().zip(receivers) {
            self.stages[receiver.index()] = self.furthest(&[arg, receiver]);
        }
    }

    fn furthest(&self, values: &[Value]) -> Stage {
        let stages = values.iter().map(|value| self.stages[value.index()]);
        stages.max().unwrap_or(Stage::Own)
    }

    fn inst(&mut self, inst: &'a Inst) {
        if let Some(label) = inst.kind.label() {
            if let InstKind::Loop { params, init, .. } = &inst.kind {
                self.pass(init, params);
            }
            self.results.insert(label, &inst.results);
            return inst.kind.regions().for_each(|region| self.region(region));
        }
        let Some(&result) = inst.results.first() else {
            return;
        };

        if let Some(lanes) = self.in_each_lane(&inst.kind) {
            self.by_lane.insert(result, lanes);
        }
        self.stages[result.index()] = match &inst.kind {
            // The second arm is mostly what a register held before, in the lanes that are off.
            InstKind::Pure {
                op: Op::Select,
                args,
                ..
            } => self.furthest(&args[..2]),
            InstKind::Pure { ty, args, .. } => match self.furthest(args) {
                Stage::Exchanged if ty.is_float() => Stage::Combined,
                stage => stage,
            },
            InstKind::Wave { op, args, .. } => match op {
                WaveOp::Shuffle if self.pairs_lanes(args[1]) => {
                    self.furthest(args).max(Stage::Exchanged)
                }
                WaveOp::ReadLane | WaveOp::ReadFirst => Stage::Own,
                _ => self.furthest(args),
            },
            _ => Stage::Own,
        };
    }

    /// An instruction's result in each lane, if it depends on the lane's id and on nothing else.
    fn in_each_lane(&self, kind: &InstKind) -> Option<[u64; LANES]> {
        let (op, ty, args) = match kind {
            InstKind::Query(Query::LaneId) => return Some(std::array::from_fn(|lane| lane as u64)),
            InstKind::Pure { op, ty, args } => (op, ty, args),
            _ => return None,
        };
        if !args.iter().any(|arg| self.by_lane.contains_key(arg)) {
            return None;
        }

        let mut operands = [[0; LANES]; 3];
        for (lanes, arg) in operands.iter_mut().zip(args) {
            let constant = || Some([self.constants[arg.index()]?; LANES]);
            *lanes = self.by_lane.get(arg).copied().or_else(constant)?;
        }
        let [a, b, c] = operands;
        Some(std::array::from_fn(|lane| {
            op.eval(*ty, [a[lane], b[lane], c[lane]])
        }))
    }

    /// Whether each lane reads another, which reads it in turn.
    fn pairs_lanes(&self, source: Value) -> bool {
        self.by_lane.get(&source).is_some_and(|sources| {
            let partner = |lane: usize| sources[lane] as usize % LANES;
            (0..LANES).all(|lane| partner(lane) != lane && partner(partner(lane)) == lane)
        })
    }
}
