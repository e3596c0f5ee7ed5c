//! Chooses the private arrays whose lanes' copies are interleaved: see [`Interleaving`].
//!
//! An array's unit is the size of its widest access, so an aligned access lies within one unit. Any
//! other goes to the service, which is right but slow. So an array keeps each lane's bytes together
//! if misaligned accesses are to be expected: if it has accesses of several sizes, as when bytes are
//! copied by words, and the alignment of one is not known.

use crate::analysis::index::Index;
use crate::analysis::shape::Shapes;
use crate::context::Arrays;
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use std::cell::LazyCell;
use wavejit_ir::{Access, InstKind, Kernel, Sharing, Space, Value};
use wavejit_memory::Interleaving;

pub fn interleave(arrays: &mut Arrays, kernel: &Kernel, variant: &Variant, switches: &Switches) {
    if !kernel
        .arrays
        .iter()
        .any(|array| array.sharing == Sharing::Private)
    {
        return;
    }

    let mut accesses: Vec<Vec<&Access>> = vec![Vec::new(); kernel.arrays.len()];
    let mut is_observed = false;
    kernel.body.each_inst(&mut |inst| {
        is_observed |= matches!(inst.kind, InstKind::Probe { .. });
        if let Some((access, _)) = inst.kind.access()
            && let Space::Array(array) = access.space
            && kernel.array(array).sharing == Sharing::Private
        {
            accesses[array.0 as usize].push(access);
        }
    });

    let shapes = LazyCell::new(|| Shapes::of(kernel, &Index::of(kernel), variant, switches));
    for (layout, accesses) in arrays.layout.iter_mut().zip(accesses) {
        let Some(unit) = accesses.iter().map(|access| access.cell.size()).max() else {
            continue;
        };
        let has_one_size = accesses.iter().all(|access| access.cell.size() == unit);
        // The checker reads the record of calls from the context, and expects the plain layout.
        let suits = !(layout.is_call_record && is_observed)
            && layout.lane_stride.is_multiple_of(unit)
            && (has_one_size || accesses.iter().all(|access| is_aligned(access, &shapes)));

        if suits && switches.take(Optimisation::Interleave) {
            let lanes = variant.wave_size;
            layout.interleaving = Some(Interleaving { unit, lanes });
        }
    }
}

/// Whether known bits show that an access's address is a multiple of its size.
fn is_aligned(access: &Access, shapes: &Shapes) -> bool {
    let zeros = |value: Value| shapes.range(value).bits.trailing_zeros();
    let needed = access.cell.size().trailing_zeros();
    let scale_zeros = access.scale.trailing_zeros();

    access.base.is_none_or(|base| zeros(base) >= needed)
        && access
            .index
            .is_none_or(|(index, _)| zeros(index) + scale_zeros >= needed)
}
