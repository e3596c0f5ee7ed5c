//! Decides what the jumps to each target should carry, so that simplifications reach through loops.

use super::graph::Graph;
use crate::analysis::index::{Def, Index, Side};
use crate::options::Optimisation;
use wavejit_ir::{InstKind, Kernel, Label, Op, Type, Value, WaveOp};

/// Optimistic analyses that have not settled after this many sweeps are given up.
const MAX_SWEEPS: usize = 12;

/// One value that a jump carries, made from the old jump's values at these positions.
#[derive(Clone, Copy, PartialEq)]
pub enum Carry {
    Plain(usize),
    /// The value of this narrower type that always extends to the old one.
    Narrow(usize, Type),
    /// Two halves as one value.
    Pair(usize, usize),
    /// Each lane's bit of a mask, beside the mask itself.
    LaneBit(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Plain,
    /// The phi always equals a value from outside its construct.
    Copy(Value),
    Narrow(Type),
    LowHalf(usize),
    HighHalf,
}

pub struct Carries {
    choices: Vec<Choice>,
    is_mask: Vec<bool>,
}

impl Carries {
    pub fn choose(kernel: &Kernel, index: &Index, graph: &Graph) -> Self {
        let values = kernel.types.len();
        let mut carries = Self {
            choices: vec![Choice::Plain; values],
            is_mask: vec![false; values],
        };
        if graph.switches.allows(Optimisation::Simplify) {
            carries.find_copies(index);
            carries.find_narrow(kernel, index, graph);
            carries.follow_uses(kernel, index, graph);
        }
        carries
    }

    /// The value from outside that `phi` always equals.
    pub fn copy_of(&self, phi: Value) -> Option<Value> {
        if let Choice::Copy(value) = self.choices[phi.index()] {
            Some(value)
        } else {
            None
        }
    }

    pub fn at(&self, index: &Index, label: Label, side: Side) -> Vec<Carry> {
        let phis = index.join(label, side).phis.iter().enumerate();
        let carries = phis.flat_map(|(position, phi)| match self.choices[phi.index()] {
            Choice::Plain => [
                Some(Carry::Plain(position)),
                self.is_mask[phi.index()].then_some(Carry::LaneBit(position)),
            ],
            Choice::Narrow(ty) => [Some(Carry::Narrow(position, ty)), None],
            Choice::LowHalf(high) => [Some(Carry::Pair(position, high)), None],
            Choice::Copy(_) | Choice::HighHalf => [None, None],
        });
        carries.flatten().collect()
    }

    fn find_copies(&mut self, index: &Index) {
        // A phi starts as unknown, becomes equal to some value, and may end as only itself.
        let mut equals: Vec<_> = (0..self.choices.len() as u32)
            .map(|value| Some(Value(value)))
            .collect();
        index.phis.iter().for_each(|phi| equals[phi.index()] = None);
        let settled = settle(&index.phis, |phi| {
            let Def::Phi(label, ..) = index.def(phi) else {
                return false;
            };
            let mut sources = index
                .incoming(phi)
                .filter_map(|arg| equals[arg.index()])
                .filter(|&source| source != phi);
            let first = sources.next();
            let is_copy = first.is_some_and(|first| {
                index.is_defined_before(first, label) && sources.all(|other| other == first)
            });
            drop(sources);
            let new = if is_copy && equals[phi.index()] != Some(phi) {
                first
            } else {
                Some(phi)
            };
            std::mem::replace(&mut equals[phi.index()], new) != new
        });
        for &phi in index.phis.iter().filter(|_| settled) {
            if let Some(source) = equals[phi.index()].filter(|&source| source != phi) {
                self.choices[phi.index()] = Choice::Copy(source);
            }
        }
    }

    fn find_narrow(&mut self, kernel: &Kernel, index: &Index, graph: &Graph) {
        const SOURCES: [Type; 3] = [Type::Bool, Type::U32, Type::I32];
        let wide: Vec<_> = index
            .phis
            .iter()
            .copied()
            .filter(|&phi| kernel.type_of(phi).bits() == 64)
            .collect();
        let mut fits = vec![[false; 3]; self.choices.len()];
        wide.iter().for_each(|phi| fits[phi.index()] = [true; 3]);
        let settled = settle(&wide, |phi| {
            let arg_fits = |arg: Value, which: usize| match index.def(arg) {
                Def::Const(bits) => {
                    SOURCES[which].int_value(bits & SOURCES[which].mask()) as u64 == bits
                }
                Def::Pure(Op::ToU64 | Op::ToI64, source, _) => {
                    source == SOURCES[which] || source == Type::Bool
                }
                _ => fits[arg.index()][which],
            };
            let new = [0, 1, 2].map(|which| index.incoming(phi).all(|arg| arg_fits(arg, which)));
            std::mem::replace(&mut fits[phi.index()], new) != new
        });
        for phi in wide.into_iter().filter(|_| settled) {
            if let Some(which) = fits[phi.index()].iter().position(|&fits| fits)
                && self.choices[phi.index()] == Choice::Plain
                && graph.switches.take(Optimisation::Narrow)
            {
                self.choices[phi.index()] = Choice::Narrow(SOURCES[which]);
            }
        }
    }

    /// Marks the phis that are packed together, and those that end up as masks of lanes.
    fn follow_uses(&mut self, kernel: &Kernel, index: &Index, graph: &Graph) {
        let (mut pairs, mut masks) = (Vec::new(), Vec::new());
        kernel.body.each_inst(&mut |inst| match &inst.kind {
            InstKind::Pure {
                op: Op::Pack, args, ..
            } => pairs.push((args[0], args[1])),
            InstKind::Wave {
                op: WaveOp::InverseBallot,
                args,
                ..
            } => masks.push(args[0]),
            _ => {}
        });
        while let Some((low, high)) = pairs.pop() {
            if let (Def::Phi(label, side, first), Def::Phi(other, other_side, second)) =
                (index.def(low), index.def(high))
                && (label, side) == (other, other_side)
                && first != second
                && [low, high]
                    .iter()
                    .all(|half| self.choices[half.index()] == Choice::Plain)
                && graph.switches.take(Optimisation::Pairs)
            {
                (self.choices[low.index()], self.choices[high.index()]) =
                    (Choice::LowHalf(second), Choice::HighHalf);
                pairs.extend(index.incoming(low).zip(index.incoming(high)));
            }
        }
        while let Some(mask) = masks.pop() {
            if graph.tracks_masks_in(kernel.type_of(mask))
                && !std::mem::replace(&mut self.is_mask[mask.index()], true)
            {
                masks.extend(index.incoming(mask));
                match index.def(mask) {
                    Def::Pure(Op::Select, _, [_, a, b]) => masks.extend([a, b]),
                    Def::Pure(
                        Op::And | Op::Or | Op::Xor | Op::Not | Op::ToU32 | Op::ToU64,
                        ty,
                        args,
                    ) if ty.is_int() => {
                        masks.extend(args);
                    }
                    _ => {}
                }
            }
        }
    }
}

/// Updates the phis until none changes, and says whether that happened in time.
fn settle(phis: &[Value], mut update: impl FnMut(Value) -> bool) -> bool {
    (0..MAX_SWEEPS).any(|_| phis.iter().filter(|&&phi| update(phi)).count() == 0)
}
