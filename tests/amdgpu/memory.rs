//! Loads, stores and atomics against their definitions. Each lane works on its own cell of 16 bytes, with data
//! from v8 on (and v12, for LDS's second) and results to v4.

use crate::probe::{self, CELL, EXEC, GROUP_CELL, PRIVATE_CELL, SCALARS, Wave};
use crate::{DEVICES, EVERY_WIDTH, listing, standard_encodings};
use half::f16;
use wavejit::{Device, Result};
use wavejit_frontends::amdgpu::Isa;

const SPACES: [(&str, usize); 5] = [
    ("flat_", CELL),
    ("global_", CELL),
    ("buffer_", CELL),
    ("ds_", GROUP_CELL),
    ("scratch_", PRIVATE_CELL),
];

fn mask(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

/// What the cell and the destination hold afterwards, from what they and the two data held.
fn define(name: &str, [cell, dst, data, second]: [u128; 4]) -> Option<[u128; 2]> {
    let (space, _) = SPACES.iter().find(|(space, _)| name.starts_with(space))?;
    let words = || {
        name[space.len()..]
            .split('_')
            .filter(|word| !["atomic", "rtn"].contains(word))
    };
    let width = |word: &str| word[1..].parse::<u32>().ok().filter(|_| word != "d16");
    let (kind, bits) = words().find_map(|word| Some((word.chars().next()?, width(word)?)))?;
    let stem = words()
        .filter(|word| width(word).is_none())
        .collect::<Vec<_>>()
        .join("_");
    let bits = if stem == "pk_add" { 32 } else { bits };
    let extend = |x: u128| {
        if kind == 'i' {
            (x << (128 - bits)) as i128 >> (128 - bits)
        } else {
            (x & mask(bits)) as i128
        }
    };
    let put = |into: u128, value: u128, bits: u32, at: u32| {
        into & !(mask(bits) << at) | (value & mask(bits)) << at
    };
    let second = extend(if *space == "ds_" {
        second
    } else {
        data >> (bits % 128)
    });
    let (old, value) = (extend(cell), extend(data));
    let float = |x: i128| {
        if bits == 32 {
            f32::from_bits(x as u32).into()
        } else {
            f64::from_bits(x as u64)
        }
    };
    let half_sum = |at: u32| {
        i128::from(
            (f16::from_bits((old >> at) as u16) + f16::from_bits((value >> at) as u16)).to_bits(),
        ) << at
    };
    let new = match stem.as_str() {
        "load" => return Some([cell, put(dst, old as u128, bits.max(32), 0)]),
        "load_d16" => return Some([cell, put(dst, old as u128, 16, 0)]),
        "load_d16_hi" => return Some([cell, put(dst, old as u128, 16, 16)]),
        "store" => return Some([put(cell, data, bits, 0), dst]),
        "store_d16_hi" => return Some([put(cell, data >> 16, bits, 0), dst]),
        "add" if kind == 'f' && bits == 64 => (float(old) + float(value)).to_bits().into(),
        "add" if kind == 'f' => ((float(old) + float(value)) as f32).to_bits().into(),
        "pk_add" => half_sum(0) | half_sum(16),
        "min_num" | "min" if kind == 'f' => {
            if float(value) < float(old) {
                value
            } else {
                old
            }
        }
        "max_num" | "max" if kind == 'f' => {
            if float(value) > float(old) {
                value
            } else {
                old
            }
        }
        "add" => old + value,
        "sub" => old - value,
        "rsub" => value - old,
        "sub_clamp" | "csub" => (old - value).max(0),
        "cond_sub" => {
            if old >= value {
                old - value
            } else {
                old
            }
        }
        "inc" => {
            if old >= value {
                0
            } else {
                old + 1
            }
        }
        "dec" => {
            if old == 0 || old > value {
                value
            } else {
                old - 1
            }
        }
        "min" => old.min(value),
        "max" => old.max(value),
        "and" => old & value,
        "or" => old | value,
        "xor" => old ^ value,
        "mskor" => old & !value | second,
        "swap" | "storexchg" => value,
        "cmpswap" | "cmpstore" if kind != 'f' => {
            if old == second {
                value
            } else {
                old
            }
        }
        "cmpst" if old == value => second,
        "cmpst" => old,
        _ => return None,
    };
    let returns = *space != "ds_" || name.contains("_rtn_");
    Some([
        put(cell, new as u128, bits, 0),
        if returns {
            put(dst, cell, bits, 0)
        } else {
            dst
        },
    ])
}

/// A name of gfx9 in the words that later generations have.
fn in_later_words(name: &str) -> String {
    let is_pair = name.ends_with("_x2");
    let bits = if is_pair { 64 } else { 32 };
    let mut words: Vec<String> = Vec::new();
    for word in name.trim_end_matches("_x2").split('_') {
        words.push(match word {
            "read" => "load".into(),
            "write" => "store".into(),
            "wrxchg" => "storexchg".into(),
            "byte" | "ubyte" => "u8".into(),
            "sbyte" => "i8".into(),
            "short" | "ushort" => "u16".into(),
            "sshort" => "i16".into(),
            "dword" => "b32".into(),
            "dwordx2" => "b64".into(),
            "dwordx3" => "b96".into(),
            "dwordx4" => "b128".into(),
            "smin" | "smax" | "umin" | "umax" => {
                let kind = if word.starts_with('s') { 'i' } else { 'u' };
                format!("{}_{kind}{bits}", &word[1..])
            }
            _ => word.into(),
        });
    }

    // The other integer atomics state no type.
    let name = words.join("_");
    if name.contains("atomic") && !name.ends_with(|last: char| last.is_ascii_digit()) {
        format!("{name}_u{bits}")
    } else {
        name
    }
}

pub fn covers(name: &str) -> bool {
    define(&in_later_words(name), [0; 4]).is_some()
}

/// The first line of each instruction that is defined here: its text and its dwords.
fn defined_in(text: &str) -> impl Iterator<Item = (&str, Vec<u32>)> {
    let standard = text.split("# ----").next().unwrap();
    listing(standard).filter(|(text, _)| covers(text.split(' ').next().unwrap()))
}

#[test]
fn memory_instructions_follow_their_definitions() {
    let lines = standard_encodings().filter(|(name, ..)| covers(name));
    for (_, text, code) in lines {
        for device in &*EVERY_WIDTH {
            follows_definition(text, device, false, |waves| {
                probe::run(device, &code, waves)
            });
        }
    }
}

/// The meanings are those above, so the interpreter is enough to show that each name has its own.
#[test]
fn those_of_older_gpus_do_too() {
    let listings = [
        (Isa::Gfx942, include_str!("memory-gfx942.txt")),
        (Isa::Gfx11, include_str!("encodings-gfx11.txt")),
    ];
    let device = &DEVICES[0];
    for (isa, text) in listings {
        for (text, code) in defined_in(text) {
            follows_definition(text, device, isa.is_gfx9(), |waves| {
                probe::run_in(probe::with_cells(isa), 32, device, &code, waves)
            });
        }
    }
}

#[test]
fn without_ecc_a_load_of_one_half_keeps_the_other() {
    /// The byte of `e_flags` with the two bits of `sramecc`, of which the lower is clear if it is off.
    const FEATURES_AT: usize = 49;
    let mut object = probe::with_cells(Isa::Gfx942).to_vec();
    object[FEATURES_AT] = object[FEATURES_AT] & !0b1100 | 0b1000;

    let device = &DEVICES[0];
    let lines = defined_in(include_str!("memory-gfx942.txt"));
    for (text, code) in lines.filter(|(text, _)| text.contains("_d16")) {
        follows_definition(text, device, false, |waves| {
            probe::run_in(&object, 32, device, &code, waves)
        });
    }
}

/// Checks what `run` makes of random waves against the definition of the instruction `text`.
fn follows_definition(
    text: &str,
    device: &Device,
    has_ecc: bool,
    run: impl Fn(&[Wave]) -> Result<Vec<Wave>>,
) {
    let mut random = fastrand::Rng::with_seed(1);
    // Few values, so that comparisons often find equal ones; none is a NaN in any width.
    let values = [0, 0, 0, 1, 0x3c00_4281, 0xc2f0_b881];
    let mut before = [probe::blank(); 8];
    for wave in &mut before {
        wave[..32]
            .iter_mut()
            .flat_map(|record| &mut record[..GROUP_CELL])
            .for_each(|dword| *dword = values[random.usize(..6)]);
        wave[SCALARS][EXEC] = random.u32(..) | random.u32(..);
    }
    let read = |record: &[u32; 32], at: usize| {
        record[at..at + 4]
            .iter()
            .rfold(0, |all, &dword| all << 32 | u128::from(dword))
    };

    let name = &in_later_words(text.split(' ').next().unwrap());
    let (_, cell) = *SPACES
        .iter()
        .find(|(space, _)| name.starts_with(space))
        .unwrap();
    // A buffer atomic has one field for its data and its result.
    let dst = if name.starts_with("buffer_atomic") {
        8
    } else {
        4
    };

    let after = run(&before).unwrap_or_else(|error| panic!("{text}: {error}"));
    for ((before, after), lane) in before
        .iter()
        .zip(&after)
        .flat_map(|waves| (0..32).map(move |lane| (waves, lane)))
    {
        let mut inputs = [CELL, dst, 8, 12].map(|at| read(&before[lane], at));
        let is_active = before[SCALARS][EXEC] >> lane & 1 != 0;
        let expected = if is_active {
            // With ECC, a load writes the whole of its register.
            if has_ecc && name.contains("load") {
                inputs[1] &= !mask(32);
            }
            define(name, inputs).unwrap()
        } else {
            [inputs[0], inputs[1]]
        };
        let found = [cell, dst].map(|at| read(&after[lane], at));
        assert!(
            found == expected,
            "{text} on {device:?}: {inputs:x?} gave {found:x?}, not {expected:x?}"
        );
    }
}
