//! The 8-bit floats of the Open Compute Project, against their definitions.

use crate::{EVERY_WIDTH, probe};

/// The value of an `fp8` or a `bf8`.
fn decode(format: &str, byte: u8) -> f32 {
    let (fraction, bias) = if format == "fp8" { (3, 7) } else { (2, 15) };
    let (exponent, digits) = (
        i32::from(byte & 0x7f) >> fraction,
        f32::from(byte % (1 << fraction)) / (1 << fraction) as f32,
    );
    let magnitude = match (format, byte & 0x7f) {
        ("bf8", 0x7c) => f32::INFINITY,
        ("bf8", 0x7d..) | ("fp8", 0x7f) => f32::NAN,
        _ if exponent == 0 => digits * 2f32.powi(1 - bias),
        _ => (1.0 + digits) * 2f32.powi(exponent - bias),
    };
    if byte < 0x80 { magnitude } else { -magnitude }
}

/// The `fp8` or the `bf8` of an integer that it holds exactly.
pub fn encode(format: &str, value: i32) -> u8 {
    (0..=255)
        .find(|&byte| decode(format, byte) == value as f32)
        .unwrap()
}

/// What the standard encoding of `name` leaves in v4 for each of `inputs` in v8, with v10 the same.
fn convert(name: &str, inputs: &[u32], check: impl Fn(u32, u32)) {
    let (_, _, code) = crate::standard_encodings()
        .find(|encoding| encoding.0 == name)
        .unwrap();
    let mut waves = vec![probe::blank(); inputs.len().div_ceil(32)];
    for (index, &input) in inputs.iter().enumerate() {
        (
            waves[index / 32][index % 32][8],
            waves[index / 32][index % 32][10],
        ) = (input, input);
    }
    for device in &*EVERY_WIDTH {
        let after = probe::run_light(device, &code, &waves).unwrap();
        inputs
            .iter()
            .enumerate()
            .for_each(|(index, &input)| check(input, after[index / 32][index % 32][4]));
    }
}

#[test]
fn every_8_bit_float_widens_and_every_boundary_narrows() {
    for (format, overflow) in [("fp8", 0x7f), ("bf8", 0x7c)] {
        convert(
            &format!("v_cvt_f32_{format}"),
            &Vec::from_iter(0..256),
            |byte, found| {
                // As text, all NaNs are equal and the zeros differ.
                assert_eq!(
                    format!("{:?}", f32::from_bits(found)),
                    format!("{:?}", decode(format, byte as u8))
                );
            },
        );
        // The code after the greatest number rounds as if it were one more step.
        let value = |byte: u8| {
            if byte < overflow {
                decode(format, byte)
            } else {
                2.0 * decode(format, byte - 1) - decode(format, byte - 2)
            }
        };
        let ties = (0..overflow).map(|byte| value(byte).midpoint(value(byte + 1)));
        let inputs = ties
            .flat_map(|tie| [tie.next_down(), tie, tie.next_up(), -tie])
            .chain([0.0, 1e-40, 1e6]);
        let inputs: Vec<_> = inputs.map(f32::to_bits).collect();
        convert(
            &format!("v_cvt_pk_{format}_f32"),
            &inputs,
            |input, found| {
                let distance = |byte| {
                    (f64::from(value(byte)) - f64::from(f32::from_bits(input).abs()))
                        .abs()
                        .to_bits()
                };
                let nearest = (0..=overflow)
                    .min_by_key(|&byte| (distance(byte), byte % 2))
                    .unwrap();
                assert_eq!(
                    found,
                    (u32::from(nearest) | input >> 31 << 7) * 0x101,
                    "{}",
                    f32::from_bits(input)
                );
            },
        );
    }
}
