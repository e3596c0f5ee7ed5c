//! Every variant of the micro-kernel against the definition.

use super::*;
use crate::Width;
use wavejit_ir::matrix::SIZES;

/// A product over 64 lanes.
fn product(element: Element, size: usize, terms: usize, is_sparse: bool) -> MatrixProduct {
    let groups = 64 / size;
    let line = |number: usize| Line {
        group: (number % groups) as u8,
        index: (number / groups) as u8,
    };
    MatrixProduct {
        factors: [element; 2],
        rows: (0..size).rev().map(line).collect(),
        terms: (0..terms).map(line).collect(),
        is_sparse,
        flushes: false,
    }
}

/// The results go to the slots from `first_result` on, which may be those of operands.
fn compare(
    product: &MatrixProduct,
    lanes: usize,
    first_result: usize,
    extension: Option<Extension>,
) {
    let slots = product.operand_count() + product.result_count();
    let scrambled = |number: u32| number.wrapping_mul(0x9e37_79b9).rotate_left(number % 32);
    let mut before: Vec<u32> = (0..(slots * lanes) as u32).map(scrambled).collect();
    if product.flushes {
        // With only the lowest bit of an exponent, half of all numbers are denormal.
        before.iter_mut().for_each(|dword| *dword &= 0x80ff_ffff);
    }

    // Every other slot is in the frame, which starts at the second.
    let place = |slot: usize| Place {
        in_frame: slot % 2 == 1,
        offset: ((slot - slot % 2) * lanes * DWORD) as u32,
    };
    let places: Vec<_> = (0..slots).map(place).collect();
    let operands = &places[..product.operand_count()];
    let results = &places[first_result..][..product.result_count()];
    let site = Site::new(product, operands, results, lanes);

    let mut after = before.clone();
    let context = after.as_mut_ptr().cast::<u8>();
    let frame = context.wrapping_add(lanes * DWORD);
    // SAFETY: `after` has all the slots.
    let stops = unsafe { site.entry(extension)(&site, Wave { context, frame }, 0, 0) };
    assert!(!stops);

    let operand = |slot, lane| match lane < lanes {
        true => before[slot * lanes + lane],
        false => 0,
    };
    let is_nan = |bits| product.sum_type() == Type::F32 && f32::from_bits(bits).is_nan();
    for index in 0..results.len() {
        for lane in 0..lanes {
            let actual = after[(first_result + index) * lanes + lane];
            let expected = product.eval(index, lane, operand);
            assert!(
                actual == expected || (is_nan(actual) && is_nan(expected)),
                "result {index} in lane {lane} of {lanes}, with {extension:?}: {product:?}"
            );
        }
    }
}

#[test]
fn every_variant_follows_the_definition_in_waves_of_any_size() {
    let extensions = [
        None,
        Extension::detect(Width::Avx2),
        Extension::detect(Width::Avx512),
    ];
    let mut products = Vec::new();
    for size in SIZES {
        // One pass with each type, and then several passes.
        products.extend(Element::NAMED.map(|(_, element)| product(element, size, 7, false)));
        for element in [Element::Fp8Fnuz, Element::I8] {
            products.push(product(element, size, kernel::TERMS_AT_ONCE + 3, false));
            products.push(product(element, size, 19, true));
        }
        products.push(MatrixProduct {
            flushes: true,
            ..product(Element::F32, size, 2, false)
        });
    }

    for product in &products {
        let first_addend = product.operand_count() - product.result_count();
        for lanes in [4, 40, 64, 72] {
            for extension in extensions {
                for first_result in [1, first_addend, first_addend + 1, product.operand_count()] {
                    compare(product, lanes, first_result, extension);
                }
            }
        }
    }
}
