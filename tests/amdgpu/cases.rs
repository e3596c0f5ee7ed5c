//! Runs `cases.txt` and `cases-corners.txt`, and `cases64.txt` in waves of 64. The files that are named
//! for an older GPU run on that, in waves of 64.
//!
//! A register is `v0` to `v15`, `s0` to `s15`, `scc`, `exec` or `vcc`; `m0` to `m3` are each lane's cell in
//! memory, and `g` and `p` its copies in group and private memory. A value is an integer, an f32 with a point or
//! an exponent, `inf`, `nan` or `lane`. Several go to the first lanes: before a run the last one fills the rest,
//! and afterwards the rest is not looked at; `v0@40` starts at lane 40.
//! `fault:` and `refused:` give words of the message instead.

use crate::probe::{self, Wave};
use crate::{EVERY_WIDTH, listing};
use wavejit::Device;
use wavejit_frontends::amdgpu::Isa;

const CASES: &str = include_str!("cases.txt");
const FILES: [(usize, &str); 3] = [
    (32, CASES),
    (32, include_str!("cases-corners.txt")),
    (64, include_str!("cases64.txt")),
];

const OLDER_FILES: [(Isa, &str); 3] = [
    (Isa::Gfx942, include_str!("cases-gfx942.txt")),
    (Isa::Gfx90a, include_str!("cases-gfx90a.txt")),
    (Isa::Gfx11, include_str!("cases-gfx11-64.txt")),
];

/// These run in 32 lanes, which have cells in memory.
const OLDER_FILES_WITH_CELLS: [(Isa, &str); 3] = [
    (Isa::Gfx942, include_str!("cases-cells-gfx942.txt")),
    (Isa::Gfx90a, include_str!("cases-cells-gfx90a.txt")),
    (Isa::Gfx11, include_str!("cases-cells-gfx11.txt")),
];

/// Whether a case of `file` that runs has the instruction `name`.
fn has(file: &str, name: &str) -> bool {
    listing(file)
        .filter(|(text, _)| !text.contains("refused:"))
        .any(|(text, _)| text.split([' ', ';']).any(|word| word == name))
}

pub fn covers(name: &str) -> bool {
    FILES.iter().any(|(_, file)| has(file, name))
}

pub fn covers_older(name: &str) -> bool {
    let mut files = OLDER_FILES.iter().chain(&OLDER_FILES_WITH_CELLS);
    files.any(|(_, file)| has(file, name))
}

fn value(text: &str, lane: usize) -> u32 {
    match (text.strip_prefix("0x"), text.parse::<i64>()) {
        _ if text == "lane" => lane as u32,
        (Some(digits), _) => u32::from_str_radix(digits, 16).unwrap(),
        (_, Ok(integer)) => integer as u32,
        _ => text.parse::<f32>().unwrap().to_bits(),
    }
}

/// The lane, the record and dword, and the value of everything that `register=values` speaks of.
fn places(setting: &str, lanes: usize, fill: bool) -> Vec<(usize, (usize, usize), &str)> {
    let (name, values) = setting.split_once('=').unwrap();
    let (name, start) = name
        .split_once('@')
        .map_or((name, 0), |(name, start)| (name, start.parse().unwrap()));
    let values: Vec<_> = values.split(',').collect();
    let number = || name[1..].parse::<usize>().unwrap();
    let scalar = |dword| vec![(0, (probe::SCALARS, dword), values[0])];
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
    let end = if fill || values.len() == 1 {
        lanes
    } else {
        start + values.len()
    };
    let place = |lane: usize| {
        (
            lane,
            probe::register(lane, first + number()),
            values[(lane - start).min(values.len() - 1)],
        )
    };
    (start..end).map(place).collect()
}

fn check(outcome: wavejit::Result<Vec<Wave>>, lanes: usize, expected: &str) -> Result<(), String> {
    match (outcome, expected.split_once(": ")) {
        (Ok(waves), None) => {
            for setting in expected.split(' ') {
                for (lane, (record, dword), text) in places(setting, lanes, false) {
                    let found = waves[0][record][dword];
                    let is_right = found == value(text, lane)
                        || text == "nan" && f32::from_bits(found).is_nan();
                    if !is_right {
                        return Err(format!("{setting} is {found:#x} in lane {lane}"));
                    }
                }
            }
            Ok(())
        }
        (Err(error), Some((kind, words)))
            if error.fault().is_some() == (kind == "fault") && error.render().contains(words) =>
        {
            Ok(())
        }
        (Err(error), _) => Err(error.render()),
        (Ok(_), Some(_)) => Err("it ran".into()),
    }
}

/// Runs the cases of `file` at every width, and describes those that go wrong.
fn failures(
    file: &str,
    lanes: usize,
    run: impl Fn(&Device, &[u32], &[Wave]) -> wavejit::Result<Vec<Wave>>,
) -> String {
    let mut failures = String::new();
    for (text, code) in listing(file) {
        let [_, before, after] = *text.split('/').map(str::trim).collect::<Vec<_>>() else {
            panic!("{text}")
        };
        let mut wave = probe::blank();
        for (lane, (record, dword), text) in before
            .split_whitespace()
            .flat_map(|setting| places(setting, lanes, true))
        {
            wave[record][dword] = value(text, lane);
        }

        for device in &*EVERY_WIDTH {
            if let Err(why) = check(run(device, &code, &[wave]), lanes, after) {
                failures += &format!("{text}\n    {device:?}: {why}\n");
            }
        }
    }
    failures
}

#[test]
fn cases_give_their_values() {
    let failures = FILES.map(|(lanes, file)| {
        failures(file, lanes, |device, code, waves| {
            probe::run_lanes(lanes, device, code, waves)
        })
    });
    assert!(failures.concat().is_empty(), "{}", failures.concat());
}

#[test]
fn cases_of_older_gpus_give_their_values() {
    let failures = OLDER_FILES.map(|(isa, file)| {
        failures(file, 64, |device, code, waves| {
            probe::run_older(isa, device, code, waves)
        })
    });
    assert!(failures.concat().is_empty(), "{}", failures.concat());
}

#[test]
fn cases_with_the_memory_of_older_gpus_give_their_values() {
    let failures = OLDER_FILES_WITH_CELLS.map(|(isa, file)| {
        failures(file, 32, |device, code, waves| {
            probe::run_in(probe::with_cells(isa), 32, device, code, waves)
        })
    });
    assert!(failures.concat().is_empty(), "{}", failures.concat());
}
