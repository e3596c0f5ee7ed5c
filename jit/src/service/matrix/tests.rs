//! Every variant of the micro-kernel against the definition.

use super::*;
use wavejit_ir::matrix::{Line, SIZES};

/// A product over 64 lanes, with more terms than are widened at once.
fn product(element: Element, size: usize) -> MatrixProduct {
    let groups = 64 / size;
    let line = |number: usize| Line {
        group: (number % groups) as u8,
        index: (number / groups) as u8,
    };
    MatrixProduct {
        factors: [element; 2],
        rows: (0..size).rev().map(line).collect(),
        terms: (0..TERMS_AT_ONCE + 3).map(line).collect(),
    }
}

fn compare(product: &MatrixProduct, lanes: usize, run: fn(&mut Job)) {
    let slots = product.operand_count() + product.result_count();
    let scrambled = |number: u32| number.wrapping_mul(0x9e37_79b9).rotate_left(number % 32);
    let before: Vec<u32> = (0..(slots * lanes) as u32).map(scrambled).collect();
    let offsets: Vec<_> = (0..slots).map(|slot| slot * lanes).collect();
    let (operands, results) = offsets.split_at(product.operand_count());
    let operands = product.split(operands);

    let mut after = before.clone();
    run(&mut Job {
        product,
        bytes: bytemuck::cast_slice_mut(&mut after),
        lanes,
        factors: operands.factors.map(Offsets::from),
        addends: operands.addends.into(),
        results: results.into(),
    });

    let operand = |slot, lane| match lane < lanes {
        true => before[slot * lanes + lane],
        false => 0,
    };
    let is_nan = |bits| product.sum_type() == Type::F32 && f32::from_bits(bits).is_nan();
    for (index, result) in results.iter().enumerate() {
        for lane in 0..lanes {
            let actual = after[result + lane];
            let expected = product.eval(index, lane, operand);
            assert!(
                actual == expected || (is_nan(actual) && is_nan(expected)),
                "result {index} in lane {lane} of {lanes}: {product:?}"
            );
        }
    }
}

#[test]
fn every_variant_follows_the_definition_in_waves_of_any_size() {
    for (_, element) in Element::NAMED {
        for size in SIZES {
            for lanes in [4, 40, 64, 72] {
                let product = product(element, size);
                compare(&product, lanes, |job| job.run(Portable));
                compare(&product, lanes, |job| job.run_on_this_processor());
            }
        }
    }
}
