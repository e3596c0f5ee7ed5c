//! Guesses which buffer argument each address points into.
//!
//! That argument is the address's *anchor*. It is the same for the whole launch, so its bounds
//! are looked up once. A wrong guess only costs time: the check fails, and the service decides.

use crate::analysis::index::{Def, Index};
use rustc_hash::FxHashSet;
use wavejit_ir::{InstKind, Kernel, Op, ParamKind, Region, Type::U64, Value};

/// In the last of this many sweeps, no loop's parameter has an anchor.
const MAX_SWEEPS: usize = 4;

pub struct Anchors(Vec<Option<Value>>);

/// What a sweep goes by.
struct Search<'a> {
    kernel: &'a Kernel,
    index: &'a Index,
    /// Where the buffer arguments are in the argument block.
    buffer_offsets: FxHashSet<u64>,
    /// The parameters of loops that do not keep their first anchor.
    unsteady: FxHashSet<Value>,
}

impl Anchors {
    pub fn find(kernel: &Kernel, index: &Index) -> Self {
        let params = kernel.signature.params.iter();
        let buffer_offsets: FxHashSet<u64> = params
            .filter(|param| matches!(param.kind, ParamKind::Buffer(_)))
            .map(|param| param.offset.into())
            .collect();

        // A loop's parameter is taken to keep the anchor that it starts with, until a sweep shows
        // that some round gives it another.
        let mut anchors = Self(vec![None; kernel.types.len()]);
        let mut search = Search {
            kernel,
            index,
            buffer_offsets,
            unsteady: FxHashSet::default(),
        };
        for sweep in 1..=MAX_SWEEPS {
            anchors.sweep(&kernel.body, &search);

            let changes = |&&phi: &&Value| {
                anchors.of(phi).is_some()
                    && anchors.shared(index.incoming(phi), index) != anchors.of(phi)
            };
            let changing: Vec<Value> = index.phis.iter().filter(changes).copied().collect();
            if changing.is_empty() {
                break;
            }
            search.unsteady.extend(changing);
            if sweep + 1 == MAX_SWEEPS {
                search.unsteady.extend(&index.phis);
            }
        }
        anchors
    }

    fn sweep(&mut self, region: &Region, search: &Search) {
        for inst in &region.insts {
            if let InstKind::Loop { params, init, .. } = &inst.kind {
                for (param, &first) in params.iter().zip(init) {
                    let is_steady = !search.unsteady.contains(param);
                    self.0[param.index()] = self.of(first).filter(|_| is_steady);
                }
            }
            for inner in inst.kind.regions() {
                self.sweep(inner, search);
            }
            for &result in &inst.results {
                if search.kernel.type_of(result).bits() == 64 {
                    self.0[result.index()] = self.inherited(result, search);
                }
            }
        }
    }

    pub fn of(&self, value: Value) -> Option<Value> {
        self.0[value.index()]
    }

    /// The anchor that a value has from the way in which it is made.
    fn inherited(&self, value: Value, search: &Search) -> Option<Value> {
        let index = search.index;
        match index.def(value) {
            Def::Kernarg(offset) => search.buffer_offsets.contains(&offset).then_some(value),
            // A sum of two pointers points nowhere, and their difference is no pointer.
            Def::Pure(Op::Add, U64, [a, b, _]) => self.of(a).xor(self.of(b)),
            Def::Pure(Op::Sub | Op::And, U64, [a, b, _]) if self.of(b).is_none() => self.of(a),
            Def::Pure(Op::Select, U64, [_, a, b]) => self.shared([a, b].into_iter(), index),
            Def::Phi(..) => self.shared(index.incoming(value), index),
            _ => None,
        }
    }

    /// The anchor of a value that is one of `choices`, if all have the same. Null is never followed,
    /// so it has no say.
    fn shared(&self, choices: impl Iterator<Item = Value>, index: &Index) -> Option<Value> {
        let mut pointers = choices.filter(|&choice| index.constant(choice) != Some(0));
        let anchor = self.of(pointers.next()?)?;
        let agree = pointers.all(|other| self.of(other) == Some(anchor));
        agree.then_some(anchor)
    }
}
