//! Gives scattered accesses a second, evenly spaced form, for the waves in which a guess holds.
//!
//! ```text
//! j = min i, last                       inside = all(i <= last)
//! x = load a[j]                         x = if inside { load a[i] } else { load a[min i, last] }
//! ```
//!
//! `analysis::guess` says which values are likely to step evenly. Each that an address needs gets a
//! *twin*, made only from values with strides, and a uniform flag. **If the flag holds, the twin
//! equals the value in every active lane.** Both are defined right after the value, so they are
//! visible wherever it is, to no more lanes than were tested, and stay outside the loops that it is
//! outside of. `branches` then makes the accesses both ways.

mod branches;

use super::integers::editor::Editor;
use super::{Context, Optimised};
use crate::analysis::guess::{Ground, Guesses};
use crate::analysis::index::{Def, Index};
use crate::analysis::shape::Shapes;
use crate::lower::MAX_STRIDE;
use crate::options::Optimisation;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{
    AccessKind, Inst, InstKind, Kernel, Op, Prune, Query, Region, Sharing, Space, Type, Value,
    WaveOp, prune,
};

#[derive(Clone, Copy)]
struct Twin {
    value: Value,
    /// `None` if the twin is always right.
    flag: Option<Value>,
}

/// How a value's twin is to be made.
#[derive(Clone, Copy)]
struct Recipe {
    ty: Type,
    stride: i64,
    ground: Ground,
}

/// What the analysis has settled, before the kernel is edited.
#[derive(Default)]
struct Wanted {
    recipes: FxHashMap<Value, Recipe>,
    /// The base and the index of each access that is to be made both ways.
    addresses: FxHashSet<branches::AddressKey>,
}

pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    if !context.switches.allows(Optimisation::Speculate) {
        return false;
    }
    let kernel = &mut optimised.kernel;
    let index = Index::of(kernel);
    let shapes = Shapes::of(kernel, &index, context.variant, context.switches);
    let guesses = Guesses::of(kernel, &index, &shapes, context.variant);

    let mut wanted = Wanted::default();
    kernel.body.each_inst(&mut |inst| {
        if is_likely_even(inst, kernel, &guesses) {
            wanted.add(inst, kernel, &index, &guesses);
        }
    });
    if wanted.addresses.is_empty() || !context.switches.take(Optimisation::Speculate) {
        return false;
    }

    let mut speculator = Speculator {
        editor: Editor::new(kernel),
        labels: kernel.labels,
        index: &index,
        wanted: &wanted,
        lanes: context.variant.lanes(),
        twins: FxHashMap::default(),
    };
    speculator.region(&mut kernel.body, &[]);
    kernel.labels = speculator.labels;
    speculator.editor.finish(kernel);
    prune(kernel, Prune::Everything);
    true
}

/// Whether `inst` is a scattered load or store that would have a fast path if the guesses held.
fn is_likely_even(inst: &Inst, kernel: &Kernel, guesses: &Guesses) -> bool {
    let Some((access, kind)) = branches::plain_access(inst) else {
        return false;
    };
    let is_shared = match access.space {
        Space::Global => true,
        Space::Array(array) => kernel.array(array).sharing == Sharing::Group,
        Space::Kernarg => false,
    };

    let base = access.base.map(|base| (base, 1));
    let index = access.index.map(|(index, _)| (index, access.scale));
    let (mut stride, mut needs_test) = (0, false);
    for (value, scale) in base.into_iter().chain(index) {
        let Some(step) = guesses.stride(value) else {
            return false;
        };
        stride += i128::from(step) * i128::from(scale);
        needs_test |= guesses.needs_test(value);
    }

    let is_even = (access.cell.size().into()..=MAX_STRIDE.into()).contains(&stride)
        || (stride == 0 && kind == AccessKind::Read);
    is_shared && needs_test && is_even
}

impl Wanted {
    /// Adds an access, and the values from which its address is made.
    fn add(&mut self, inst: &Inst, kernel: &Kernel, index: &Index, guesses: &Guesses) {
        let Some(key) = branches::AddressKey::of(inst) else {
            return;
        };
        self.addresses.insert(key);

        let mut pending: Vec<Value> = key.values().collect();
        while let Some(value) = pending.pop() {
            let Some(guess) = guesses.guess(value).filter(|guess| guess.needs_test) else {
                continue;
            };
            let recipe = Recipe {
                ty: kernel.type_of(value),
                stride: guess.stride,
                ground: guess.ground,
            };
            if self.recipes.insert(value, recipe).is_none()
                && guess.ground != Ground::Lanes
                && let Def::Pure(_, _, args) = index.def(value)
            {
                pending.extend(args);
            }
        }
    }
}

struct Speculator<'a> {
    editor: Editor,
    /// The number of labels in use.
    labels: u32,
    index: &'a Index,
    wanted: &'a Wanted,
    lanes: u32,
    twins: FxHashMap<Value, Twin>,
}

impl Speculator<'_> {
    /// `params` are those of the loop whose body this is.
    fn region(&mut self, region: &mut Region, params: &[Value]) {
        let mut insts = Vec::with_capacity(region.insts.len());
        self.add_twins(params, &mut insts);
        for mut inst in std::mem::take(&mut region.insts) {
            if let InstKind::Loop { params, body, .. } = &mut inst.kind {
                self.region(body, params);
            } else {
                for inner in inst.kind.regions_mut() {
                    self.region(inner, &[]);
                }
            }

            self.editor.loc = inst.loc;
            let results = inst.results.clone();
            insts.push(inst);
            self.add_twins(&results, &mut insts);
        }
        region.insts = self.with_branches(insts);
    }

    fn add_twins(&mut self, values: &[Value], insts: &mut Vec<Inst>) {
        for &value in values {
            if let Some(&recipe) = self.wanted.recipes.get(&value) {
                let twin = self.make_twin(value, recipe);
                self.twins.insert(value, twin);
                self.editor.flush(insts);
            }
        }
    }

    /// A value that needs no twin is its own.
    fn twin(&self, value: Value) -> Twin {
        let itself = Twin { value, flag: None };
        self.twins.get(&value).copied().unwrap_or(itself)
    }

    fn make_twin(&mut self, value: Value, recipe: Recipe) -> Twin {
        let (op, ty, args) = match self.index.def(value) {
            Def::Pure(op, ty, args) if recipe.ground != Ground::Lanes => (op, ty, args),
            _ => return self.counted_from_first_lane(value, recipe),
        };
        let twins = args.map(|arg| self.twin(arg));
        let values = twins.map(|twin| twin.value);

        let (value, test, flags) = match recipe.ground {
            Ground::Arm(holds) => {
                let arm = twins[if holds { 1 } else { 2 }];
                let test = self.holds_everywhere(values[0], holds);
                (arm.value, Some(test), [twins[0].flag, arm.flag, None])
            }
            Ground::EitherArm => {
                let [all, none] = [true, false].map(|way| self.holds_everywhere(values[0], way));
                let agree = self.editor.op(Op::Or, Type::Bool, &[all, none]);
                let chosen = self.editor.op(op, ty, &[all, values[1], values[2]]);
                (chosen, Some(agree), twins.map(|twin| twin.flag))
            }
            Ground::Operand(position) => {
                let (own, other) = (values[position], values[1 - position]);
                let ordered = if op == Op::Min {
                    [own, other]
                } else {
                    [other, own]
                };
                let wins = self.editor.op(Op::Le, ty, &ordered);
                let test = self.holds_everywhere(wins, true);
                (own, Some(test), twins.map(|twin| twin.flag))
            }
            Ground::NoWrap(step) => return self.shifted_in_scalars(ty, args, step, recipe),
            Ground::Operands | Ground::Lanes => {
                // An `or` that steps is a sum, but the twins' ranges may not show that.
                let op = match op {
                    Op::Or if recipe.stride != 0 => Op::Add,
                    _ => op,
                };
                let operands = &values[..op.info().operands.len()];
                let same = self.editor.op(op, ty, operands);
                (same, None, twins.map(|twin| twin.flag))
            }
        };
        let flag = self.all_of(flags.into_iter().flatten().chain(test));
        Twin { value, flag }
    }

    /// The twin that agrees with `value` in the first active lane, and steps from there.
    fn counted_from_first_lane(&mut self, value: Value, recipe: Recipe) -> Twin {
        let ty = recipe.ty.unsigned();
        let twin = if recipe.stride == 0 {
            self.across_lanes(WaveOp::ReadFirst, ty, value)
        } else {
            let steps = self.steps(ty, recipe.stride);
            let start = self.in_lane_0(ty, value, steps);
            self.editor.op(Op::Add, ty, &[start, steps])
        };

        let agrees = self.editor.op(Op::Eq, ty, &[value, twin]);
        Twin {
            value: twin,
            flag: Some(self.holds_everywhere(agrees, true)),
        }
    }

    /// The twin of `shr operand, count`, where the operand goes up by `step` from lane to lane.
    fn shifted_in_scalars(
        &mut self,
        ty: Type,
        [operand, count, _]: [Value; 3],
        step: u16,
        recipe: Recipe,
    ) -> Twin {
        let bits = ty.unsigned();
        let operand_steps = self.steps(bits, step.into());
        let first = self.in_lane_0(bits, operand, operand_steps);

        // The span is far less than the type's range, so the last lane is the lower just if it wraps.
        let span = u64::from(step) * u64::from(self.lanes - 1);
        let span = self.editor.constant(bits, span);
        let last = self.editor.op(Op::Add, bits, &[first, span]);
        let never_wraps = self.editor.op(Op::Le, ty, &[first, last]);

        let start = self.editor.op(Op::Shr, ty, &[first, count]);
        let steps = self.steps(bits, recipe.stride);
        Twin {
            value: self.editor.op(Op::Add, bits, &[start, steps]),
            flag: Some(never_wraps),
        }
    }

    /// Each lane's number times `stride`.
    fn steps(&mut self, ty: Type, stride: i64) -> Value {
        let mut lane = self.editor.new_value(Type::U32);
        self.editor.define(lane, InstKind::Query(Query::LaneId));
        if ty == Type::U64 {
            lane = self.editor.op(Op::ToU64, Type::U32, &[lane]);
        }
        let stride = self.editor.constant(ty, stride as u64 & ty.mask());
        self.editor.op(Op::Mul, ty, &[lane, stride])
    }

    /// What `value` would be in lane 0, counting back by `steps` from the first active lane.
    fn in_lane_0(&mut self, ty: Type, value: Value, steps: Value) -> Value {
        let [first, first_steps] =
            [value, steps].map(|each| self.across_lanes(WaveOp::ReadFirst, ty, each));
        self.editor.op(Op::Sub, ty, &[first, first_steps])
    }

    /// Whether `cond` has the value `holds` in every active lane.
    fn holds_everywhere(&mut self, cond: Value, holds: bool) -> Value {
        if holds {
            return self.across_lanes(WaveOp::All, Type::Bool, cond);
        }
        let somewhere = self.across_lanes(WaveOp::Any, Type::Bool, cond);
        self.editor.op(Op::Not, Type::Bool, &[somewhere])
    }

    fn across_lanes(&mut self, op: WaveOp, ty: Type, value: Value) -> Value {
        let result = self.editor.new_value(ty);
        let args = [value].into_iter().collect();
        self.editor.define(result, InstKind::Wave { op, ty, args });
        result
    }

    /// The conjunction of some flags, unless there are none.
    fn all_of(&mut self, flags: impl Iterator<Item = Value>) -> Option<Value> {
        let mut flags: Vec<Value> = flags.collect();
        flags.sort_unstable();
        flags.dedup();
        let both = |a, b| self.editor.op(Op::And, Type::Bool, &[a, b]);
        flags.into_iter().reduce(both)
    }
}
