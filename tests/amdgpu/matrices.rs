//! Matrix products in waves of both sizes, and the 8-bit floats, against their definitions.
//!
//! A product has C and its result from v0 on, A from v8 on and B from v12 on.

use crate::probe::{self, Wave};
use crate::{EVERY_WIDTH, cases, listing};
use half::{bf16, f16};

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

/// The width of `format`, and the bits in it of an integer that it holds exactly.
pub fn encode(format: &str, value: i32) -> (usize, u32) {
    match format {
        "f32" => (32, (value as f32).to_bits()),
        "f16" => (16, f16::from_f32(value as f32).to_bits().into()),
        "bf16" => (16, bf16::from_f32(value as f32).to_bits().into()),
        "fp8" | "bf8" => (
            8,
            (0..=255)
                .find(|&byte| decode(format, byte) == value as f32)
                .unwrap()
                .into(),
        ),
        "iu8" => (8, value as u32 & 0xff),
        "iu4" => (4, value as u32 & 0xf),
        _ => (32, value as u32),
    }
}

/// Puts an element in the `index`th place of the registers from `first` on.
fn place(wave: &mut Wave, lane: usize, first: usize, index: usize, (width, bits): (usize, u32)) {
    let (record, dword) = probe::register(lane, first + index * width / 32);
    wave[record][dword] |= bits << (index * width % 32);
}

#[test]
fn matrix_products_follow_their_layout() {
    let mut random = fastrand::Rng::with_seed(3);
    let lines = cases::FILES
        .into_iter()
        .flat_map(|(lanes, file)| listing(file).map(move |line| (lanes, line)));
    let mut tested = 0;
    for (lanes, (text, code)) in
        lines.filter(|(_, (text, _))| text.starts_with("v_wmma") && text.ends_with("/ /"))
    {
        let words: Vec<_> = text.split(' ').next().unwrap().split('_').collect();
        let (result, depth, formats) = (
            words[2],
            words[3][6..].parse::<usize>().unwrap(),
            [words[4], words[words.len() - 1]],
        );
        // In the integer forms, A is signed and B is not.
        let least = [-3, if result == "i32" { 0 } else { -3 }, -9];
        let [a, b, c] =
            least.map(|least| [(); 16].map(|()| [(); 32].map(|()| random.i32(least..4))));
        let b = if result == "i32" {
            b.map(|row| row.map(|value| value * 5))
        } else {
            b
        };
        let share = (depth * 16 / lanes).max(32 / encode(formats[0], 0).0);
        let (mut before, mut expected) = (probe::blank(), probe::blank());
        for i in 0..16 {
            for k in 0..depth {
                place(
                    &mut before,
                    i + k / share * 16,
                    8,
                    k % share,
                    encode(formats[0], a[i][k]),
                );
                place(
                    &mut before,
                    i + k / share * 16,
                    12,
                    k % share,
                    encode(formats[1], b[i][k]),
                );
            }
            for n in 0..16 {
                let (lane, index) = if lanes == 32 {
                    (n + i / 8 * 16, i % 8)
                } else {
                    (n + i / 8 * 16 + i / 4 % 2 * 32, i % 4)
                };
                let sum = c[i][n] + (0..depth).map(|k| a[i][k] * b[n][k]).sum::<i32>();
                place(&mut before, lane, 0, index, encode(result, c[i][n]));
                place(&mut expected, lane, 0, index, encode(result, sum));
            }
        }
        for device in &*EVERY_WIDTH {
            let after = probe::run_lanes(lanes, device, &code, &[before]).unwrap()[0];
            for (record, dword) in
                (0..lanes).flat_map(|lane| (0..8).map(move |v| probe::register(lane, v)))
            {
                assert_eq!(
                    after[record][dword], expected[record][dword],
                    "{text} in a wave of {lanes}"
                );
            }
        }
        tested += 1;
    }
    assert_eq!(tested, 22);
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
