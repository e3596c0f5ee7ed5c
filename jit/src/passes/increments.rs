//! Compiles for the value of an argument that spaces the lanes' elements, if that value is small.
//!
//! ```text
//! x = load a[id * increment]            x = load a[id]           if this launch's increment is 1
//! ```
//!
//! Libraries take such increments for generality, and nearly every caller passes 1, or the size of
//! an element. The code notes each [`Increment`] that it has looked at, and serves only the launches
//! that agree. All other values of an argument count as one, so few versions are ever compiled.

use super::{Context, Optimised};
use crate::analysis::index::{Def, Index};
use crate::analysis::shape::Shapes;
use crate::options::Optimisation;
use wavejit_ir::{InstKind, Op, Value};

/// The values that code is compiled for.
const SMALL: [u64; 4] = [1, 2, 4, 8];

/// An argument by which the kernel multiplies an id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Increment {
    offset: usize,
    size: usize,
    /// Its value, if that is [`SMALL`].
    small: Option<u64>,
}

impl Increment {
    fn read(kernarg: &[u8], offset: usize, size: usize) -> Option<Self> {
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(kernarg.get(offset..)?.get(..size)?);
        let small = Some(u64::from_le_bytes(bytes)).filter(|value| SMALL.contains(value));
        Some(Self {
            offset,
            size,
            small,
        })
    }

    /// Whether a launch with this argument block would be compiled in the same way.
    pub fn agrees_with(self, kernarg: &[u8]) -> bool {
        Self::read(kernarg, self.offset, self.size) == Some(self)
    }
}

/// Adds the kernel's increments to `found`, and says whether any has become a constant.
pub(super) fn run(
    optimised: &mut Optimised,
    context: Context,
    kernarg: &[u8],
    found: &mut Vec<Increment>,
) -> bool {
    if !context.switches.allows(Optimisation::Increments) {
        return false;
    }
    let kernel = &mut optimised.kernel;
    let index = Index::of(kernel);
    let unextended = |value| match index.def(value) {
        Def::Pure(Op::ToU64, ty, [word, ..]) if ty.is_int() => word,
        _ => value,
    };

    // Each argument that is a factor, with its offset and the other factor.
    let mut products: Vec<(Value, u64, Value)> = Vec::new();
    kernel.body.each_inst(&mut |inst| {
        if let InstKind::Pure { op, ty, args } = &inst.kind
            && matches!(op, Op::Mul | Op::MulWide)
            && ty.is_int()
        {
            let [a, b] = [args[0], args[1]].map(unextended);
            for (argument, other) in [(a, b), (b, a)] {
                if let Def::Kernarg(offset) = index.def(argument) {
                    products.push((argument, offset, other));
                }
            }
        }
    });
    if products.is_empty() {
        return false;
    }

    let shapes = Shapes::of(kernel, &index, context.variant, context.switches);
    let mut changed = false;
    for (argument, offset, other) in products {
        let steps = shapes.shape(other).stride().is_some_and(|by| by != 0);

        // The first pass has put the loads of arguments at the top of the kernel.
        let mut top = kernel.body.insts.iter_mut();
        if steps
            && let Some(load) = top.find(|inst| inst.results[..] == [argument])
            && let InstKind::Load(access) = load.kind
            && let size @ 4.. = access.cell.size() as usize
            && let Some(increment) = Increment::read(kernarg, offset as usize, size)
        {
            if !found.contains(&increment) {
                found.push(increment);
            }
            if let Some(value) = increment.small
                && context.switches.take(Optimisation::Increments)
            {
                load.kind = InstKind::Const(value);
                changed = true;
            }
        }
    }
    changed
}
