//! Adds pure instructions to a kernel that is being edited in place.

use rustc_hash::FxHashMap;
use wavejit_ir::{Inst, InstKind, Kernel, Loc, Op, Region, Type, Value};

pub struct Editor {
    types: Vec<Type>,
    /// Constants go at the top of the kernel, where no cost model counts them.
    prologue: Vec<Inst>,
    constants: FxHashMap<(Type, u64), Value>,
    /// What has been added since the last [`Self::flush`].
    added: Vec<Inst>,
    /// The place that new instructions are said to come from.
    pub loc: Loc,
}

impl Editor {
    pub fn new(kernel: &Kernel) -> Self {
        Self {
            types: kernel.types.clone(),
            prologue: Vec::new(),
            constants: FxHashMap::default(),
            added: Vec::new(),
            loc: Loc::default(),
        }
    }

    /// Gives the kernel its new values and constants.
    pub fn finish(self, kernel: &mut Kernel) {
        kernel.types = self.types;
        kernel.body.insts.splice(..0, self.prologue);
    }

    pub fn new_value(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value(self.types.len() as u32 - 1)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        if let Some(&known) = self.constants.get(&(ty, bits)) {
            return known;
        }

        let value = self.new_value(ty);
        self.prologue.push(Inst {
            kind: InstKind::Const(bits),
            results: [value].into_iter().collect(),
            loc: self.loc,
        });
        self.constants.insert((ty, bits), value);
        value
    }

    /// The count of a shift.
    pub fn count(&mut self, count: u32) -> Value {
        self.constant(Type::U32, count.into())
    }

    /// Adds the definition of `result`.
    pub fn define(&mut self, result: Value, kind: InstKind) {
        self.added.push(Inst {
            kind,
            results: [result].into_iter().collect(),
            loc: self.loc,
        });
    }

    pub fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let result = self.new_value(op.result_type(ty));
        self.define(result, pure(op, ty, args));
        result
    }

    /// Moves what has been added to the end of `insts`.
    pub fn flush(&mut self, insts: &mut Vec<Inst>) {
        insts.append(&mut self.added);
    }

    /// Offers each instruction to `edit`, and puts what that adds before it.
    pub fn edit_each(&mut self, region: &mut Region, edit: &mut impl FnMut(&mut Self, &mut Inst)) {
        let room = Vec::with_capacity(region.insts.len());
        for mut inst in std::mem::replace(&mut region.insts, room) {
            self.loc = inst.loc;
            edit(self, &mut inst);
            self.flush(&mut region.insts);

            for inner in inst.kind.regions_mut() {
                self.edit_each(inner, edit);
            }
            region.insts.push(inst);
        }
    }
}

pub fn pure(op: Op, ty: Type, args: &[Value]) -> InstKind {
    let args = args.into();
    InstKind::Pure { op, ty, args }
}

/// Whether the kernel has a pure operation that passes `test`. This is much quicker than indexing
/// it.
pub fn has_op(kernel: &Kernel, test: impl Fn(Op, Type) -> bool) -> bool {
    let mut found = false;
    kernel.body.each_inst(&mut |inst| {
        if let InstKind::Pure { op, ty, .. } = inst.kind {
            found = found || test(op, ty);
        }
    });
    found
}
