//! Finds the definition of a value, and the jumps that feed a construct, in constant time.

use wavejit_ir::{Exit, InstKind, Kernel, Label, Op, Region, Space, Type, Value, WaveOp};

/// The two places in a construct that a jump can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    Opaque,
    Const(u64),
    /// Operands that the operation lacks repeat the first.
    Pure(Op, Type, [Value; 3]),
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

/// The values that a target defines, and those that each jump gives it. A loop's entry is its first jump.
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
    joins: Vec<[Join; 2]>,
    /// Every phi, in program order.
    pub phis: Vec<Value>,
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
            let def = match &inst.kind {
                InstKind::Const(bits) => Def::Const(*bits),
                InstKind::Pure { op, ty, args } => Def::Pure(*op, *ty, padded(args)),
                InstKind::Wave { op, args, .. } => Def::Wave(*op, args[0]),
                InstKind::Load(access)
                    if access.space == Space::Kernarg && access.index.is_none() =>
                {
                    access
                        .base
                        .and_then(|base| self.constant(base))
                        .map_or(Def::Opaque, Def::Kernarg)
                }
                _ => Def::Opaque,
            };
            if let Some(label) = inst.kind.label() {
                self.starts_at[label.index()] = self.clock;
                if let InstKind::Loop { params, init, .. } = &inst.kind {
                    self.define_phis(label, Side::Head, params);
                    self.joins[label.index()][Side::Head as usize]
                        .jumps
                        .push(init.clone());
                }
                inst.kind.regions().for_each(|region| self.region(region));
                self.define_phis(label, Side::End, &inst.results);
            } else if let Some(result) = inst.results.first() {
                (self.defs[result.index()], self.defined_at[result.index()]) = (def, self.clock);
            }
        }
        if let Some((label, side)) = target(&region.exit) {
            self.joins[label.index()][side as usize]
                .jumps
                .push(region.exit.args().to_vec());
        }
    }

    fn define_phis(&mut self, label: Label, side: Side, phis: &[Value]) {
        for (position, phi) in phis.iter().enumerate() {
            (self.defs[phi.index()], self.defined_at[phi.index()]) =
                (Def::Phi(label, side, position), self.clock);
        }
        self.joins[label.index()][side as usize].phis = phis.to_vec();
        self.phis.extend(phis);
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

    /// What each jump gives to a phi; nothing for any other value.
    pub fn incoming(&self, value: Value) -> impl Iterator<Item = Value> {
        let (jumps, position) = match self.def(value) {
            Def::Phi(label, side, position) => (&self.join(label, side).jumps[..], position),
            _ => (&[][..], 0),
        };
        jumps.iter().map(move |args| args[position])
    }

    pub fn is_defined_before(&self, value: Value, construct: Label) -> bool {
        self.defined_at[value.index()] < self.starts_at[construct.index()]
    }
}
