//! The arithmetic of gfx9 and gfx11 that is better tested whole than by the cases of `cases.rs`.

use crate::definitions::{self, Type, awkward};
use crate::probe::{self, SCALARS, Wave};
use crate::{DEVICES, listing};
use wavejit::Device;
use wavejit_frontends::amdgpu::Isa;

/// The first line of each instruction in a listing of encodings: its name, its text and its dwords.
fn standard(text: &str) -> impl Iterator<Item = (&str, &str, Vec<u32>)> {
    listing(text.split("# ----").next().unwrap()).map(|(text, code)| {
        let name = text.split(' ').next().unwrap();
        let name = name.trim_end_matches("_e32").trim_end_matches("_e64");
        (name, text, code)
    })
}

fn gfx942_encodings() -> impl Iterator<Item = (&'static str, &'static str, Vec<u32>)> {
    standard(include_str!("encodings-gfx942.txt"))
}

/// Whether `name` is a comparison that is tested here.
pub fn covers(name: &str) -> bool {
    name.starts_with("v_cmp") && gfx942_encodings().any(|(listed, ..)| listed == name)
}

/// A wave in which `value(lane, number)` is in each VGPR.
fn wave_of(mut value: impl FnMut(usize, usize) -> u32) -> Wave {
    let mut wave = probe::blank();
    for lane in 0..64 {
        for number in 0..16 {
            let (record, dword) = probe::register(lane, number);
            wave[record][dword] = value(lane, number);
        }
    }
    wave
}

fn vgpr(wave: &Wave, lane: usize, number: usize) -> u32 {
    let (record, dword) = probe::register(lane, number);
    wave[record][dword]
}

fn run(device: &Device, code: &[u32], waves: &[Wave]) -> Vec<Wave> {
    probe::run_older(Isa::Gfx942, device, code, waves).unwrap()
}

#[test]
fn comparisons_of_gfx9_follow_their_definitions_and_may_write_exec_too() {
    /// `s_mov_b64 s[0:1], vcc` and `s_mov_b64 s[2:3], exec`.
    const SAVE_MASKS: [u32; 2] = [0xbe80_016a, 0xbe82_017e];

    let mut random = fastrand::Rng::with_seed(1);
    let short =
        |(name, text, _): &(&str, &str, _)| name.starts_with("v_cmp") && text.contains("vcc");
    for (name, text, code) in gfx942_encodings().filter(short) {
        let suffix = &name[name.len() - 3..];
        let ty = Type::new(suffix.as_bytes()[0].into(), suffix[1..].parse().unwrap());
        let sources: Vec<_> = (0..64)
            .map(|_| [0; 2].map(|_| awkward(&mut random, ty)))
            .collect();
        let before =
            wave_of(|lane, number| (sources[lane][number / 12] >> (number % 2 * 32)) as u32);

        let mut expected = 0;
        for (lane, &[a, b]) in sources.iter().enumerate() {
            expected |= u64::from(definitions::compares(name, a, b)) << lane;
        }
        let exec = if name.starts_with("v_cmpx") {
            expected
        } else {
            u64::MAX
        };

        let after = run(&DEVICES[0], &[&code[..], &SAVE_MASKS].concat(), &[before])[0];
        let pair =
            |at: usize| u64::from(after[SCALARS][at + 1]) << 32 | u64::from(after[SCALARS][at]);
        assert_eq!([pair(0), pair(2)], [expected, exec], "{text}");
    }
}

/// The value of each byte of an FNUZ format, up to 0x7f. They rise.
fn magnitudes(fraction: i32, bias: i32) -> Vec<f32> {
    let value = |byte: i32| {
        let (exponent, bits) = (byte >> fraction, byte % (1 << fraction));
        let significand = bits + (exponent.min(1) << fraction);
        significand as f32 * 2f32.powi(exponent.max(1) - bias - fraction)
    };
    (0..0x80).map(value).collect()
}

#[test]
fn every_fnuz_byte_widens_exactly_and_every_tie_narrows_to_even() {
    let encoding = |wanted: &str| {
        gfx942_encodings()
            .find(|(name, ..)| *name == wanted)
            .unwrap()
            .2
    };

    for (kind, magnitudes) in [("fp8", magnitudes(3, 8)), ("bf8", magnitudes(2, 16))] {
        let mut widened = vec![(0x80, f32::NAN.to_bits())];
        let mut narrowed = Vec::new();
        for (sign, factor) in [(0, 1.0), (0x80, -1.0)] {
            let signed = |byte: usize| if byte == 0 { 0 } else { (byte | sign) as u32 };
            for (byte, pair) in magnitudes.windows(2).enumerate() {
                let tie = (pair[0] + pair[1]) / 2.0;
                let nearest = [
                    (pair[0], byte),
                    (tie.next_down(), byte),
                    (tie, byte.next_multiple_of(2)),
                    (tie.next_up(), byte + 1),
                ];
                narrowed.extend(nearest.map(|(x, byte)| ((x * factor).to_bits(), signed(byte))));
                widened.push((signed(byte + 1), (pair[1] * factor).to_bits()));
            }
        }

        // The source is in v8 and the result in v4. A second source, in v12, is 0.
        let tests = [
            (format!("v_cvt_f32_{kind}"), widened),
            (format!("v_cvt_pk_{kind}_f32"), narrowed),
        ];
        for (name, pairs) in tests {
            let wave = |pairs: &[(u32, u32)]| {
                wave_of(|lane, number| {
                    pairs
                        .get(lane)
                        .filter(|_| number == 8)
                        .map_or(0, |pair| pair.0)
                })
            };
            let before: Vec<_> = pairs.chunks(64).map(wave).collect();

            for device in &*DEVICES {
                let after = run(device, &encoding(&name), &before);
                for (index, &(source, expected)) in pairs.iter().enumerate() {
                    let found = vgpr(&after[index / 64], index % 64, 4);
                    let are_nans = [found, expected]
                        .iter()
                        .all(|&bits| f32::from_bits(bits).is_nan());
                    assert!(
                        found == expected || are_nans,
                        "{name} of {source:#x} is {found:#x}"
                    );
                }
            }
        }
    }
}
