//! Makes runs of instructions for a pass that edits a kernel in place.

use crate::*;

/// Collects the instructions of one region, old and new.
pub struct Writer<'k> {
    /// The kernel that new values are numbered in. The pass holds its body meanwhile.
    pub kernel: &'k mut Kernel,
    /// Where new instructions come from.
    pub loc: Loc,
    /// What has been written so far.
    pub insts: Vec<Inst>,
}

impl<'k> Writer<'k> {
    /// A writer with no instructions yet.
    pub fn new(kernel: &'k mut Kernel, loc: Loc) -> Self {
        Self {
            kernel,
            loc,
            insts: Vec::new(),
        }
    }

    /// An instruction with no result.
    pub fn effect(&mut self, kind: InstKind) {
        self.insts.push(Inst {
            kind,
            results: Args::new(),
            loc: self.loc,
        });
    }

    /// An instruction with one result, of type `ty`.
    pub fn define(&mut self, ty: Type, kind: InstKind) -> Value {
        let value = self.kernel.new_value(ty);
        self.insts.push(Inst {
            kind,
            results: Args::from_slice(&[value]),
            loc: self.loc,
        });
        value
    }

    /// A constant; `bits` is cut to the type's width.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.define(ty, InstKind::Const(bits & ty.mask()))
    }

    /// A pure operation that works on `ty`.
    pub fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let args = args.into();
        self.define(op.result_type(ty), InstKind::Pure { op, ty, args })
    }

    /// A pure operation whose second operand is a constant of the same type.
    pub fn op_with(&mut self, op: Op, ty: Type, value: Value, bits: u64) -> Value {
        let constant = self.constant(ty, bits);
        self.op(op, ty, &[value, constant])
    }

    /// An operation across lanes that works on `ty`.
    pub fn wave(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> Value {
        let args = args.into();
        self.define(op.result_type(ty), InstKind::Wave { op, ty, args })
    }

    /// Runs what `then` writes in the lanes where `cond` holds.
    pub fn when(&mut self, cond: Value, then: impl FnOnce(&mut Self)) {
        self.either(cond, then, |_| {});
    }

    /// An `if` with no results, whose arms are what `then` and `otherwise` write.
    pub fn either(
        &mut self,
        cond: Value,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let label = self.kernel.new_label();
        let kind = InstKind::If {
            label,
            cond,
            then: self.arm(label, then),
            otherwise: self.arm(label, otherwise),
        };
        self.effect(kind);
    }

    /// Faults where `cond` holds, with an entry of [`Kernel::traps`].
    pub fn trap_if(&mut self, cond: Value, trap: u32) {
        self.when(cond, |_| {});
        if let Some(InstKind::If { then, .. }) = self.insts.last_mut().map(|inst| &mut inst.kind) {
            then.exit = Exit::Trap(trap, self.loc);
        }
    }

    fn arm(&mut self, label: Label, fill: impl FnOnce(&mut Self)) -> Box<Region> {
        let outer = std::mem::take(&mut self.insts);
        fill(self);
        Box::new(Region {
            insts: std::mem::replace(&mut self.insts, outer),
            exit: Exit::Break(label, Vec::new()),
        })
    }
}
