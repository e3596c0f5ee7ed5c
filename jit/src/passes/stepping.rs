//! Splits a pointer that steps through a loop into its start and a distance that all lanes share.
//!
//! Compilers turn `row[j]` into a 64-bit pointer in each lane. That hides how the start was made,
//! and so that the lanes are adjacent, or at least lie at 32-bit indices from one base.
//!
//! ```text
//! loop(p = start) {                     loop(distance = 0) {
//!   x = load [p]                          x = load [start + distance]
//!   continue(p + 4)                       continue(distance + 4)
//! }                                     }
//! ```
//!
//! That is right for any steps, since addition modulo 2^64 is associative. It pays if they are
//! uniform and the pointer is not.

use super::{Context, Optimised};
use crate::analysis::index::{Def, Index, Side};
use crate::analysis::shape::Shapes;
use crate::options::Optimisation;
use rustc_hash::FxHashMap;
use wavejit_ir::{Exit, Inst, InstKind, Label, Loc, Op, Prune, Region, Type, Value, prune};

/// A pointer is followed back through at most this many additions in one round.
const MAX_STEPS: usize = 16;

/// A loop's parameter that is to be split.
struct Stepping {
    position: usize,
    pointer: Value,
    /// The parameter that takes its place.
    distance: Value,
}

pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    let index = Index::of(kernel);
    let is_candidate = |&phi: &Value| {
        kernel.type_of(phi).unsigned() == Type::U64
            && matches!(index.def(phi), Def::Phi(_, Side::Head, _))
    };
    let candidates: Vec<Value> = index.phis.iter().copied().filter(is_candidate).collect();
    if candidates.is_empty() || !context.switches.allows(Optimisation::Stepping) {
        return false;
    }

    let shapes = Shapes::of(kernel, &index, context.variant, context.switches);
    let mut loops: FxHashMap<Label, Vec<Stepping>> = FxHashMap::default();
    for pointer in candidates {
        let Def::Phi(label, _, position) = index.def(pointer) else {
            continue;
        };
        let only_steps = |next| steps(&index, &shapes, pointer, next).is_some();
        let pays = shapes.is_varying(pointer)
            && !shapes.flow(label).is_divergent(Side::Head)
            && index.incoming(pointer).skip(1).all(only_steps);
        if pays && context.switches.take(Optimisation::Stepping) {
            loops.entry(label).or_default().push(Stepping {
                position,
                pointer,
                distance: kernel.new_value(Type::U64),
            });
        }
    }
    if loops.is_empty() {
        return false;
    }

    let zero = kernel.new_value(Type::U64);
    let mut splitter = Splitter {
        index: &index,
        shapes: &shapes,
        loops: &loops,
        types: &mut kernel.types,
        zero,
    };
    splitter.region(&mut kernel.body);
    kernel
        .body
        .insts
        .insert(0, define(zero, InstKind::Const(0)));
    prune(kernel, Prune::Everything);
    true
}

/// The uniform values whose sum leads from `pointer` to `next`, if there are such.
fn steps(index: &Index, shapes: &Shapes, pointer: Value, mut next: Value) -> Option<Vec<Value>> {
    let mut steps = Vec::new();
    while next != pointer {
        let Def::Pure(Op::Add, Type::U64, [a, b, _]) = index.def(next) else {
            return None;
        };
        let (earlier, step) = if shapes.is_uniform(b) { (a, b) } else { (b, a) };
        if !shapes.is_uniform(step) || steps.len() == MAX_STEPS {
            return None;
        }
        steps.push(step);
        next = earlier;
    }
    Some(steps)
}

fn define(result: Value, kind: InstKind) -> Inst {
    Inst {
        kind,
        results: [result].into_iter().collect(),
        loc: Loc::default(),
    }
}

fn define_sum(result: Value, terms: [Value; 2]) -> Inst {
    let kind = InstKind::Pure {
        op: Op::Add,
        ty: Type::U64,
        args: terms.into_iter().collect(),
    };
    define(result, kind)
}

struct Splitter<'a> {
    index: &'a Index,
    shapes: &'a Shapes,
    loops: &'a FxHashMap<Label, Vec<Stepping>>,
    types: &'a mut Vec<Type>,
    zero: Value,
}

impl<'a> Splitter<'a> {
    fn pointers_of(&self, label: Label) -> &'a [Stepping] {
        self.loops.get(&label).map_or(&[], Vec::as_slice)
    }

    fn region(&mut self, region: &mut Region) {
        for inst in &mut region.insts {
            for inner in inst.kind.regions_mut() {
                self.region(inner);
            }
            if let InstKind::Loop {
                label,
                params,
                init,
                body,
            } = &mut inst.kind
            {
                let mut sums = Vec::new();
                for each in self.pointers_of(*label) {
                    let start = std::mem::replace(&mut init[each.position], self.zero);
                    params[each.position] = each.distance;
                    self.types[each.pointer.index()] = Type::U64;
                    sums.push(define_sum(each.pointer, [start, each.distance]));
                }
                body.insts.splice(..0, sums);
            }
        }

        let Exit::Continue(label, args) = &mut region.exit else {
            return;
        };
        for each in self.pointers_of(*label) {
            let steps = steps(self.index, self.shapes, each.pointer, args[each.position]);
            let mut distance = each.distance;
            for step in steps.expect("every jump was seen to step the pointer") {
                let further = Value(self.types.len() as u32);
                self.types.push(Type::U64);
                region.insts.push(define_sum(further, [distance, step]));
                distance = further;
            }
            args[each.position] = distance;
        }
    }
}
