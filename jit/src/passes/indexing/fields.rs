//! Moves the mask that follows a read into its elements, where those stay the same in a loop.
//!
//! An array of bytes or halves is packed into registers. Compilers shift each element down before the
//! loop, but clear the bits above it only after the read, since they have no registers to spare.
//!
//! ```text
//! loop { x = [a, a >> 8, a >> 16][i] & 255 }      loop { x = [a & 255, a >> 8 & 255, ...][i] }
//! ```

use super::recognise::{Indexing, Kind};
use super::words::{Word, Words};
use crate::analysis::index::{Def, Index};
use rustc_hash::FxHashMap;
use wavejit_ir::{InstKind, Kernel, Op, Type, Value};

/// The `and` of a value with a constant.
struct Masking {
    result: Value,
    mask: u32,
}

pub fn mask_elements(kernel: &Kernel, index: &Index, indexings: &mut [Indexing]) {
    let words = Words { kernel, index };
    let maskings = sole_maskings(kernel, index);

    for read in indexings {
        let is_unpacked = has_unpacked_elements(index, read);
        if let Kind::Read { result, default } = &mut read.kind
            && let Some(masking) = maskings.get(&result.value)
            && is_unpacked
        {
            for element in read.elements.values_mut().chain([default]) {
                *element = element.with_mask(masking.mask);
            }
            *result = words.of(masking.result, false);
            read.selects.push(masking.result);
        }
    }
}

/// Whether a read's elements are made before its loop, and mostly by arithmetic. Any others may be
/// in cells already, where a masked copy would only take more room.
fn has_unpacked_elements(index: &Index, read: &Indexing) -> bool {
    let Some(label) = read.innermost_loop else {
        return false;
    };
    let is_invariant = |word: &Word| index.is_defined_before(word.value, label);
    let is_computed =
        |word: &&Word| matches!(index.def(word.value), Def::Pure(op, ..) if op != Op::Select);

    let elements = read.elements.values();
    elements.clone().all(is_invariant)
        && elements.filter(is_computed).count() * 2 >= read.elements.len()
}

/// For each 32-bit value whose only use is to be masked, that operation.
fn sole_maskings(kernel: &Kernel, index: &Index) -> FxHashMap<Value, Masking> {
    let mut uses = vec![0u32; kernel.types.len()];
    let mut maskings = FxHashMap::default();

    kernel.body.each_inst(&mut |inst| {
        inst.kind.each_operand(|value| uses[value.index()] += 1);
        if let InstKind::Pure {
            op: Op::And,
            ty: Type::U32,
            args,
        } = &inst.kind
            && let Some(mask) = index.constant(args[1])
        {
            let (result, mask) = (inst.results[0], mask as u32);
            maskings.insert(args[0], Masking { result, mask });
        }
    });
    kernel.body.each_exit(&mut |exit| {
        for value in exit.args() {
            uses[value.index()] += 1;
        }
    });

    maskings.retain(|value, _| uses[value.index()] == 1);
    maskings
}
