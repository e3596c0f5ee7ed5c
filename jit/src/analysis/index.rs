//! Finds the definition of a value, and the jumps that feed a construct, in constant time.
//!
//! A *phi* is a value that jumps define: a parameter of a loop, or a result of an `if`, a `block`
//! or a loop. An index describes the kernel as it was when the index was made.

use wavejit_ir::{Exit, Inst, InstKind, Kernel, Label, Op, Region, Space, Type, Value, WaveOp};

/// The two places in a construct that a jump can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Its end, which defines its results.
    End,
    /// The head of a loop, which defines its parameters.
    Head,
}

/// The target of a jump.
pub fn target(exit: &Exit) -> Option<(Label, Side)> {
    match exit {
        Exit::Break(label, _) => Some((*label, Side::End)),
        Exit::Continue(label, _) => Some((*label, Side::Head)),
        Exit::Return | Exit::Trap(..) => None,
    }
}

/// Whether a region's last jump is to the end of the construct `label`.
pub fn goes_to_end(region: &Region, label: Label) -> bool {
    target(&region.exit) == Some((label, Side::End))
}

/// Whether that jump is all that the region does.
pub fn only_goes_to_end(region: &Region, label: Label) -> bool {
    region.insts.is_empty() && goes_to_end(region, label)
}

/// How a value is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Def {
    /// In a way that no analysis looks into.
    Opaque,
    Const(u64),
    /// Operands that the operation lacks repeat the first.
    Pure(Op, Type, [Value; 3]),
    /// An operation across lanes, with its first operand.
    Wave(WaveOp, Value),
    /// A load from this offset of the argument block.
    Kernarg(u64),
    /// The value at this position of the jumps to a target.
    Phi(Label, Side, usize),
}

/// Pads a list of operands as [`Def::Pure`] wants it.
pub fn padded<T: Copy>(args: &[T]) -> [T; 3] {
    [0, 1, 2].map(|i| *args.get(i).unwrap_or(&args[0]))
}

/// The values that a target defines, and those that each jump gives it. A loop's entry is its first
/// jump.
#[derive(Clone, Default)]
pub struct Join {
    pub phis: Vec<Value>,
    pub jumps: Vec<Vec<Value>>,
}

pub struct Index {
    defs: Vec<Def>,
    /// When each value is defined, and when each construct starts, in program order.
    defined_at: Vec<u32>,
    starts_at: Vec<u32>,
    /// By label and [`Side`].
    joins: Vec<[Join; 2]>,
    /// Every phi, in program order.
    pub phis: Vec<Value>,
    /// The instructions seen so far.
    clock: u32,
}

impl Index {
    pub fn of(kernel: &Kernel) -> Self {
        let (values, labels) = (kernel.types.len(), kernel.labels as usize);
        let mut index = Self {
            defs: vec![Def::Opaque; values],
            defined_at: vec![0; values],
            starts_at: vec![0; labels],
            joins: vec![Default::default(); labels],
            phis: Vec::new(),
            clock: 0,
        };
        index.region(&kernel.body);
        index
    }

    fn region(&mut self, region: &Region) {
        for inst in &region.insts {
            self.clock += 1;
            if let Some(label) = inst.kind.label() {
                self.construct(inst, label);
            } else {
                for &result in &inst.results {
                    self.define(result, self.def_by(&inst.kind));
                }
            }
        }

        if let Some((label, side)) = target(&region.exit) {
            self.add_jump(label, side, region.exit.args());
        }
    }

    fn construct(&mut self, inst: &Inst, label: Label) {
        self.starts_at[label.index()] = self.clock;
        if let InstKind::Loop { params, init, .. } = &inst.kind {
            self.define_phis(label, Side::Head, params);
            self.add_jump(label, Side::Head, init);
        }

        for region in inst.kind.regions() {
            self.region(region);
        }
        self.define_phis(label, Side::End, &inst.results);
    }

    fn def_by(&self, kind: &InstKind) -> Def {
        match kind {
            InstKind::Const(bits) => Def::Const(*bits),
            InstKind::Pure { op, ty, args } => Def::Pure(*op, *ty, padded(args)),
            InstKind::Wave { op, args, .. } => Def::Wave(*op, args[0]),
            InstKind::Load(access) if access.space == Space::Kernarg && access.index.is_none() => {
                let offset = access.base.and_then(|base| self.constant(base));
                offset.map_or(Def::Opaque, Def::Kernarg)
            }
            _ => Def::Opaque,
        }
    }

    fn define(&mut self, value: Value, def: Def) {
        self.defs[value.index()] = def;
        self.defined_at[value.index()] = self.clock;
    }

    fn define_phis(&mut self, label: Label, side: Side, phis: &[Value]) {
        for (position, &phi) in phis.iter().enumerate() {
            self.define(phi, Def::Phi(label, side, position));
        }
        self.joins[label.index()][side as usize].phis = phis.to_vec();
        self.phis.extend(phis);
    }

    fn add_jump(&mut self, label: Label, side: Side, args: &[Value]) {
        let join = &mut self.joins[label.index()][side as usize];
        join.jumps.push(args.to_vec());
    }

    /// Invents `not flag`, in order to reason about it. No instruction defines the new value.
    pub fn add_negation(&mut self, flag: Value) -> Value {
        self.defs.push(Def::Pure(Op::Not, Type::Bool, [flag; 3]));
        self.defined_at.push(self.defined_at[flag.index()]);
        Value(self.defs.len() as u32 - 1)
    }

    pub fn def(&self, value: Value) -> Def {
        self.defs[value.index()]
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Def::Const(bits) = self.def(value) {
            Some(bits)
        } else {
            None
        }
    }

    pub fn join(&self, label: Label, side: Side) -> &Join {
        &self.joins[label.index()][side as usize]
    }

    /// The position of `value` among the phis of a target, if it is one of them.
    pub fn position_in(&self, value: Value, label: Label, side: Side) -> Option<usize> {
        match self.def(value) {
            Def::Phi(own, own_side, position) if own == label && own_side == side => Some(position),
            _ => None,
        }
    }

    /// What each jump gives to a phi; nothing for any other value.
    pub fn incoming(&self, value: Value) -> impl Iterator<Item = Value> {
        let (jumps, position) = match self.def(value) {
            Def::Phi(label, side, position) => (&self.join(label, side).jumps[..], position),
            _ => (&[][..], 0),
        };
        jumps.iter().map(move |args| args[position])
    }

    /// Whether `value` is defined before the construct starts, and so cannot change within it.
    pub fn is_defined_before(&self, value: Value, construct: Label) -> bool {
        self.defined_at[value.index()] < self.starts_at[construct.index()]
    }
}
