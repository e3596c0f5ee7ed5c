//! Runs `cases.txt`.
//!
//! A register is `v0` to `v15`, `s0` to `s15`, `scc`, `exec` or `vcc`; `m0` to `m3` are each lane's cell in
//! memory, and `g` and `p` its copies in group and private memory. A value is an integer, an f32 with a point or
//! an exponent, `inf`, `nan` or `lane`. Several go to the first lanes: before a run the last one fills the rest,
//! and afterwards the rest is not looked at. `fault:` and `refused:` give words of the message instead.

use crate::probe::{self, Wave};
use crate::{DEVICES, listing};

const CASES: &str = include_str!("cases.txt");

pub fn covers(name: &str) -> bool {
    CASES.contains(&format!("{name} ")) || CASES.contains(&format!("{name};"))
}

fn value(text: &str, lane: usize) -> u32 {
    match (text.strip_prefix("0x"), text.parse::<i64>()) {
        _ if text == "lane" => lane as u32,
        (Some(digits), _) => u32::from_str_radix(digits, 16).unwrap(),
        (_, Ok(integer)) => integer as u32,
        _ => text.parse::<f32>().unwrap().to_bits(),
    }
}

/// The record, the dword and the value of everything that `register=values` speaks of.
fn places(setting: &str, fill: bool) -> Vec<(usize, usize, &str)> {
    let (name, values) = setting.split_once('=').unwrap();
    let values: Vec<_> = values.split(',').collect();
    let number = || name[1..].parse::<usize>().unwrap();
    let scalar = |dword| vec![(probe::SCALARS, dword, values[0])];
    let first = match (name, &name[..1]) {
        ("scc", _) => return scalar(probe::SCC),
        ("exec", _) => return scalar(probe::EXEC),
        ("vcc", _) => return scalar(probe::VCC),
        (_, "s") => return scalar(number()),
        (_, "m") => probe::CELL,
        (_, "g") => probe::GROUP_CELL,
        (_, "p") => probe::PRIVATE_CELL,
        _ => 0,
    };
    let lanes = if fill || values.len() == 1 { 32 } else { values.len() };
    (0..lanes).map(|lane| (lane, first + number(), values[lane.min(values.len() - 1)])).collect()
}

fn check(outcome: wavejit::Result<Vec<Wave>>, expected: &str) -> Result<(), String> {
    match (outcome, expected.split_once(": ")) {
        (Ok(waves), None) => expected.split(' ').try_for_each(|setting| {
            places(setting, false).into_iter().try_for_each(|(record, dword, text)| {
                let found = waves[0][record][dword];
                let is_right =
                    found == value(text, record) || text == "nan" && f32::from_bits(found).is_nan();
                is_right.then_some(()).ok_or(format!("{setting} is {found:#x} in lane {record}"))
            })
        }),
        (Err(error), Some((kind, words)))
            if error.fault().is_some() == (kind == "fault") && error.render().contains(words) =>
        {
            Ok(())
        }
        (Err(error), _) => Err(error.render()),
        (Ok(_), Some(_)) => Err("it ran".into()),
    }
}

#[test]
fn cases_give_their_values() {
    let mut failures = Vec::new();
    for (text, code) in listing(CASES) {
        let [_, before, after] = *text.split('/').map(str::trim).collect::<Vec<_>>() else {
            panic!("{text}")
        };
        let mut wave = probe::blank();
        for (record, dword, text) in before.split_whitespace().flat_map(|setting| places(setting, true)) {
            wave[record][dword] = value(text, record);
        }
        for device in &*DEVICES {
            let outcome = check(probe::run(device, &code, &[wave]), after);
            failures.extend(outcome.err().map(|why| format!("{text}\n    {:?}: {why}", device.engine())));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn matrix_products_follow_their_layout() {
    let mut random = fastrand::Rng::with_seed(3);
    // Small integers are exact in every format, and so are their sums.
    let [a, b, c] = [(); 3].map(|()| [(); 16].map(|()| [(); 16].map(|()| random.i8(-9..10) as f32)));
    let narrowings: [fn(f32) -> u16; 2] =
        [|x| half::f16::from_f32(x).to_bits(), |x| half::bf16::from_f32(x).to_bits()];
    let products = listing(CASES).filter(|(text, _)| text.starts_with("v_wmma"));
    for ((_, code), narrow) in products.zip(narrowings) {
        let mut wave = probe::blank();
        let cells = || (0..16).flat_map(|i| (0..16).map(move |k| (i, k)));
        for (i, k) in cells() {
            let (lane, half) = (i + 16 * (k >> 2 & 1), (k & 3) + 4 * (k >> 3));
            wave[lane][8 + half / 2] |= u32::from(narrow(a[i][k])) << (half % 2 * 16);
            wave[lane][12 + half / 2] |= u32::from(narrow(b[k][i])) << (half % 2 * 16);
            wave[k + 16 * (i >> 3)][i & 7] = c[i][k].to_bits();
        }
        for device in &*DEVICES {
            let after = probe::run(device, &code, &[wave]).unwrap()[0];
            for (m, n) in cells() {
                let expected = c[m][n] + (0..16).map(|k| a[m][k] * b[k][n]).sum::<f32>();
                assert_eq!(f32::from_bits(after[n + 16 * (m >> 3)][m & 7]), expected);
            }
        }
    }
}
