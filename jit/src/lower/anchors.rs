//! Guesses which buffer argument each address points into.
//!
//! That argument is the address's *anchor*. It is the same for the whole launch, so its bounds
//! are looked up once. A wrong guess only costs time: the check fails, and the service decides.

use crate::analysis::index::{Def, Index};
use rustc_hash::FxHashSet;
use wavejit_ir::{InstKind, Kernel, Op, ParamKind, Type::U64, Value};

pub struct Anchors(Vec<Option<Value>>);

impl Anchors {
    pub fn find(kernel: &Kernel, index: &Index) -> Self {
        let params = kernel.signature.params.iter();
        let buffer_offsets: FxHashSet<u64> = params
            .filter(|param| matches!(param.kind, ParamKind::Buffer(_)))
            .map(|param| param.offset.into())
            .collect();

        let mut anchors = Self(vec![None; kernel.types.len()]);
        kernel.body.each_inst(&mut |inst| {
            let defined = match &inst.kind {
                InstKind::Loop { params, .. } => &params[..],
                _ => &inst.results[..],
            };
            for &value in defined {
                let is_buffer = kernel.type_of(value).bits() == 64
                    && matches!(index.def(value), Def::Kernarg(at) if buffer_offsets.contains(&at));
                anchors.0[value.index()] = if is_buffer {
                    Some(value)
                } else {
                    anchors.inherited(value, index)
                };
            }
        });
        anchors
    }

    pub fn of(&self, value: Value) -> Option<Value> {
        self.0[value.index()]
    }

    /// The anchor that a value has from its operands.
    fn inherited(&self, value: Value, index: &Index) -> Option<Value> {
        match index.def(value) {
            // A sum of two pointers points nowhere, and their difference is no pointer.
            Def::Pure(Op::Add, U64, [a, b, _]) => self.of(a).xor(self.of(b)),
            Def::Pure(Op::Sub | Op::And, U64, [a, b, _]) if self.of(b).is_none() => self.of(a),

            // A loop's parameter keeps the anchor that it starts with if each round only adds to it.
            Def::Phi(..) => {
                let anchor = self.of(index.incoming(value).next()?)?;
                let keeps_anchor = |arg: Value| match index.def(arg) {
                    Def::Pure(Op::Add, U64, terms) if terms.contains(&value) => true,
                    _ => self.of(arg) == Some(anchor),
                };
                index.incoming(value).all(keeps_anchor).then_some(anchor)
            }
            _ => None,
        }
    }
}
