//! Decides what the jumps to each target should carry, so that rules reach through loops and
//! branches.
//!
//! A rule sees how a value is made, but a phi hides that. So before a kernel is copied, each phi is
//! given a better form to travel in, and is rebuilt from that where it arrives.
//!
//! ```text
//! loop(x = a) { continue(x) }                     loop() { x = a }                           `simplify`
//! loop(wide = to_u64 i) { ... }                   loop(n = i) { wide = to_u64 n }            `narrow`
//! loop(low, high) { pack low, high }              loop(both) { low, high = halves of both }  `pairs`
//! loop(mask = ballot c) { inverse_ballot mask }   loop(mask = ballot c, bit = c) { bit }     `masks`
//! ```
//!
//! The last two lose nothing, so they are always right. The first two are proved by induction over
//! the jumps: each starts from the best assumption, and weakens it until every jump bears it out.

use super::Context;
use super::rules::masks::{self, has_bit_per_lane};
use super::simplifier::{Key, Simplifier};
use crate::analysis::index::{Def, Index, Side};
use crate::options::{Optimisation, Switches};
use wavejit_ir::{InstKind, Kernel, Label, Op, Type, Value, WaveOp};

/// Assumptions that have not settled after this many sweeps are given up.
const MAX_SWEEPS: usize = 12;

/// What a 64-bit value may be the extension of, best first.
const NARROW_TYPES: [Type; 3] = [Type::Bool, Type::U32, Type::I32];

/// One value that a new jump carries, made from the old jump's values at these positions.
#[derive(Clone, Copy, PartialEq)]
pub enum Carry {
    Plain(usize),
    /// The value of this narrower type that always extends to the old one.
    Narrow(usize, Type),
    /// Two halves as one value.
    Pair {
        low: usize,
        high: usize,
    },
    /// Each lane's bit of a mask, after the mask itself.
    LaneBit(usize),
    /// The same for a mask in two halves, after their pair.
    LaneBitOfPair {
        low: usize,
        high: usize,
    },
}

impl Carry {
    /// Its type, given the target's old phis.
    pub fn ty(self, old: &Kernel, phis: &[Value]) -> Type {
        match self {
            Self::Plain(at) => old.type_of(phis[at]),
            Self::Narrow(_, ty) => ty,
            Self::Pair { .. } => Type::U64,
            Self::LaneBit(_) | Self::LaneBitOfPair { .. } => Type::Bool,
        }
    }

    /// Makes it before a jump, from a new value for each old phi.
    pub fn send(self, out: &mut Simplifier, args: &[Value]) -> Value {
        match self {
            Self::Plain(at) => args[at],
            Self::Narrow(at, Type::Bool) => out.op_with(Op::Ne, Type::U64, args[at], 0),
            Self::Narrow(at, _) => out.op(Op::ToU32, Type::U64, &[args[at]]),
            Self::Pair { low, high } => out.op(Op::Pack, Type::U32, &[args[low], args[high]]),
            Self::LaneBit(at) => masks::lane_bit(out, args[at]),
            Self::LaneBitOfPair { low, high } => {
                let mask = Self::Pair { low, high }.send(out, args);
                masks::lane_bit(out, mask)
            }
        }
    }

    /// Rebuilds the old phis that `value` stands for, and enters them in `renamed`.
    pub fn receive(
        self,
        out: &mut Simplifier,
        value: Value,
        phis: &[Value],
        renamed: &mut [Option<Value>],
    ) {
        match self {
            Self::Plain(at) => renamed[phis[at].index()] = Some(value),
            Self::Narrow(at, ty) => {
                renamed[phis[at].index()] = Some(out.op(Op::ToU64, ty, &[value]));
            }
            Self::Pair { low, high } => {
                renamed[phis[low].index()] = Some(out.op(Op::ToU32, Type::U64, &[value]));
                renamed[phis[high].index()] = Some(out.op(Op::High, Type::U64, &[value]));
            }
            Self::LaneBit(at) => {
                let mask = renamed[phis[at].index()].expect("a mask is received before its bit");
                out.remember(Key::LaneBit(mask), value);
            }
            Self::LaneBitOfPair { low, high } => {
                let halves = [low, high].map(|at| {
                    renamed[phis[at].index()].expect("a mask is received before its bit")
                });
                let mask = out.op(Op::Pack, Type::U32, &halves);
                out.remember(Key::LaneBit(mask), value);
            }
        }
    }
}

/// The form in which one phi travels.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    /// None: it always equals this value from outside its construct.
    Copy(Value),
    Narrow(Type),
    /// Together with the phi at this position.
    LowHalf {
        high: usize,
    },
    HighHalf,
}

/// The choices for all the phis of a kernel, by value.
pub struct Carries {
    forms: Vec<Form>,
    /// The low half of a pair stands for the whole.
    is_mask: Vec<bool>,
}

impl Carries {
    pub(super) fn choose(kernel: &Kernel, index: &Index, context: Context) -> Self {
        let mut carries = Self {
            forms: vec![Form::Plain; kernel.types.len()],
            is_mask: vec![false; kernel.types.len()],
        };
        if !context.switches.allows(Optimisation::Simplify) {
            return carries;
        }

        let mut packed = Vec::new();
        let mut masks = Vec::new();
        kernel.body.each_inst(&mut |inst| match &inst.kind {
            InstKind::Pure { op, args, .. } if *op == Op::Pack => packed.push((args[0], args[1])),
            InstKind::Wave { op, args, .. } if *op == WaveOp::InverseBallot => masks.push(args[0]),
            _ => {}
        });

        carries.find_copies(index);
        carries.find_narrow(kernel, index, context.switches);
        carries.find_pairs(packed, index, context.switches);
        carries.find_masks(masks, kernel, index, context);
        carries
    }

    /// The value from outside that `phi` always equals.
    pub fn copy_of(&self, phi: Value) -> Option<Value> {
        match self.forms[phi.index()] {
            Form::Copy(source) => Some(source),
            _ => None,
        }
    }

    /// What the new jumps to a target carry.
    pub fn at(&self, index: &Index, label: Label, side: Side) -> Vec<Carry> {
        let mut carries = Vec::new();
        for (at, phi) in index.join(label, side).phis.iter().enumerate() {
            match self.forms[phi.index()] {
                Form::Plain if self.is_mask[phi.index()] => {
                    carries.extend([Carry::Plain(at), Carry::LaneBit(at)]);
                }
                Form::Plain => carries.push(Carry::Plain(at)),
                Form::Narrow(ty) => carries.push(Carry::Narrow(at, ty)),
                Form::LowHalf { high } => {
                    carries.push(Carry::Pair { low: at, high });
                    if self.is_mask[phi.index()] {
                        carries.push(Carry::LaneBitOfPair { low: at, high });
                    }
                }
                Form::Copy(_) | Form::HighHalf => {}
            }
        }
        carries
    }

    fn is_plain(&self, phi: Value) -> bool {
        self.forms[phi.index()] == Form::Plain
    }

    fn find_copies(&mut self, index: &Index) {
        // What each value equals. A phi starts as unknown, becomes equal to some value, and may end
        // as only itself.
        let values = (0..self.forms.len() as u32).map(Value);
        let mut equals: Vec<_> = values.map(Some).collect();
        for phi in &index.phis {
            equals[phi.index()] = None;
        }

        let settled = settle(&index.phis, |phi| {
            let old = equals[phi.index()];
            if old == Some(phi) {
                return false;
            }
            let new = Some(only_source(phi, index, &equals).unwrap_or(phi));
            equals[phi.index()] = new;
            new != old
        });
        if !settled {
            return;
        }

        for &phi in &index.phis {
            if let Some(source) = equals[phi.index()]
                && source != phi
            {
                self.forms[phi.index()] = Form::Copy(source);
            }
        }
    }

    fn find_narrow(&mut self, kernel: &Kernel, index: &Index, switches: &Switches) {
        let mut wide_phis = index.phis.clone();
        wide_phis.retain(|&phi| kernel.type_of(phi).bits() == 64);

        // Whether each phi is an extension of each of the narrow types.
        let mut fits = vec![[false; NARROW_TYPES.len()]; self.forms.len()];
        for phi in &wide_phis {
            fits[phi.index()].fill(true);
        }

        let settled = settle(&wide_phis, |phi| {
            let new = std::array::from_fn(|which| {
                let ty = NARROW_TYPES[which];
                index.incoming(phi).all(|arg| match index.def(arg) {
                    Def::Const(bits) => ty.int_value(bits & ty.mask()) as u64 == bits,
                    Def::Pure(Op::ToU64 | Op::ToI64, from, _) => from == ty || from == Type::Bool,
                    _ => fits[arg.index()][which],
                })
            });
            let old = std::mem::replace(&mut fits[phi.index()], new);
            new != old
        });
        if !settled {
            return;
        }

        for phi in wide_phis {
            if let Some(which) = fits[phi.index()].iter().position(|&fits| fits)
                && self.is_plain(phi)
                && switches.take(Optimisation::Narrow)
            {
                self.forms[phi.index()] = Form::Narrow(NARROW_TYPES[which]);
            }
        }
    }

    /// Joins the phis of one target that are `packed` together, and then those that feed them.
    fn find_pairs(&mut self, mut packed: Vec<(Value, Value)>, index: &Index, switches: &Switches) {
        while let Some((low, high)) = packed.pop() {
            if let Def::Phi(label, side, _) = index.def(low)
                && let Some(position) = index.position_in(high, label, side)
                && low != high
                && self.is_plain(low)
                && self.is_plain(high)
                && switches.take(Optimisation::Pairs)
            {
                self.forms[low.index()] = Form::LowHalf { high: position };
                self.forms[high.index()] = Form::HighHalf;
                packed.extend(index.incoming(low).zip(index.incoming(high)));
            }
        }
    }

    /// Marks the integers that `masks` are made from, as far as [`masks::lane_bit`] can follow
    /// them.
    fn find_masks(
        &mut self,
        mut masks: Vec<Value>,
        kernel: &Kernel,
        index: &Index,
        context: Context,
    ) {
        while let Some(mask) = masks.pop() {
            // A wave of 64 keeps a mask in two registers. Its bit must travel from the first copy
            // on, as in a wave of 32, or `unmask` would meet it as a number.
            let ty = match (self.forms[mask.index()], index.def(mask)) {
                (Form::LowHalf { .. }, _) | (_, Def::Pure(Op::ToU32, Type::U64, _)) => Type::U64,
                _ => kernel.type_of(mask),
            };
            let is_followed = has_bit_per_lane(ty, context.variant, context.switches);
            if !is_followed || self.is_mask[mask.index()] {
                continue;
            }
            self.is_mask[mask.index()] = true;

            match index.def(mask) {
                Def::Phi(..) => masks.extend(index.incoming(mask)),
                Def::Pure(Op::Select, _, [_, yes, no]) => masks.extend([yes, no]),
                Def::Pure(Op::Pack, _, [low, ..]) if context.variant.wave_size > u32::BITS => {
                    masks.push(low);
                }
                Def::Pure(
                    Op::And | Op::Or | Op::Xor | Op::Not | Op::ToU32 | Op::ToU64,
                    ty,
                    args,
                ) if ty.is_int() => masks.extend(args),
                _ => {}
            }
        }
    }
}

/// The one value from outside its construct that `phi` is given, not counting itself and what is
/// still unknown.
fn only_source(phi: Value, index: &Index, equals: &[Option<Value>]) -> Option<Value> {
    let Def::Phi(label, ..) = index.def(phi) else {
        return None;
    };
    let known = index.incoming(phi).filter_map(|arg| equals[arg.index()]);
    let mut sources = known.filter(|&source| source != phi);

    let first = sources.next()?;
    let is_only = index.is_defined_before(first, label) && sources.all(|other| other == first);
    is_only.then_some(first)
}

/// Updates the phis until none changes, and says whether that happened in time.
fn settle(phis: &[Value], mut update: impl FnMut(Value) -> bool) -> bool {
    for _ in 0..MAX_SWEEPS {
        let mut changed = false;
        for &phi in phis {
            changed |= update(phi);
        }
        if !changed {
            return true;
        }
    }
    false
}
