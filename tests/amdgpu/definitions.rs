//! Arithmetic instructions against their definitions, written again in plain Rust, on awkward inputs.
//!
//! A name says what an instruction is: a stem, then the result's type, then the sources' if that differs.
//! Sources are in registers 8, 10 and 12 (and the next, if they have 64 bits), and results go to register 4.

use crate::probe::{self, EXEC, SCALARS, SCC, VCC, Wave};
use crate::{EVERY_WIDTH, standard_encodings};
use half::f16;
use std::f64::consts::TAU;

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    /// `b`, `i`, `u` or `f`.
    pub kind: char,
    pub width: u32,
}

impl Type {
    pub const fn new(kind: char, width: u32) -> Self {
        Self { kind, width }
    }

    fn parse(word: &str) -> Option<Self> {
        let kind = word.chars().next().filter(|kind| "biuf".contains(*kind))?;
        Some(Self::new(
            kind,
            word[1..]
                .parse()
                .ok()
                .filter(|bits| (8..=64).contains(bits))?,
        ))
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    pub fn int(self, bits: u64) -> i128 {
        let spare = 64 - self.width;
        if self.kind == 'i' {
            ((bits << spare) as i64 >> spare).into()
        } else {
            (bits & self.mask()).into()
        }
    }

    pub fn float(self, bits: u64) -> f64 {
        match self.width {
            16 => f16::from_bits(bits as u16).to_f64(),
            32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The bits of the significand, and the least normal exponent.
    fn format(self) -> (i32, i32) {
        [(11, -14), (24, -126), (53, -1022)][self.width as usize / 32]
    }

    fn ulp(self, x: f64) -> f64 {
        let (precision, least) = self.format();
        libm::ldexp(1.0, (libm::frexp(x).1 - 1).max(least) + 1 - precision)
    }

    fn round(self, x: f64) -> f64 {
        match self.width {
            16 => f16::from_f64((x / self.ulp(x)).round_ties_even() * self.ulp(x)).to_f64(),
            32 => (x as f32).into(),
            _ => x,
        }
    }
}

struct Name {
    stem: String,
    result: Type,
    source: Type,
    is_scalar: bool,
}

impl Name {
    fn parse(name: &str) -> Option<Self> {
        let rest = ["v_s_", "v_pk_", "v_", "s_"]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix))?;
        let types: Vec<_> = rest.split('_').filter_map(Type::parse).collect();
        let stem: Vec<_> = rest
            .split('_')
            .filter(|word| Type::parse(word).is_none())
            .collect();
        let (stem, is_scalar) = (stem.join("_").replace("cmpx", "cmp"), name.starts_with('s'));
        Some(Self {
            stem,
            result: *types.first()?,
            source: *types.last()?,
            is_scalar,
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Inputs {
    sources: [u64; 3],
    old: u64,
    /// SCC, or the lane's bit of a mask.
    flag: bool,
    exec: u64,
}

#[derive(Clone, Copy, Debug)]
enum Outcome {
    /// The result, and what goes to SCC or the carry mask.
    Int(i128, Option<bool>),
    /// The result before rounding, and the absolute error allowed.
    Float(f64, f64),
    Truth(bool),
    /// The result and the new EXEC.
    Exec(i128, i128),
}

fn comparison(name: &Name, [a, b, _]: [u64; 3]) -> Option<bool> {
    let (ty, condition) = (name.source, name.stem.strip_prefix("cmp_")?);
    if condition == "class" {
        let (x, (precision, least)) = (ty.float(a), ty.format());
        let limits = [0.0, libm::ldexp(1.0, least).next_down(), f64::MAX];
        let size = limits.iter().filter(|&&limit| x.abs() > limit).count() as u64;
        let class = if x.is_nan() {
            a >> (precision - 2) & 1
        } else if x.is_sign_negative() {
            5 - size
        } else {
            6 + size
        };
        return Some(b >> class & 1 != 0);
    }
    let order = if ty.kind == 'f' {
        ty.float(a).partial_cmp(&ty.float(b))
    } else {
        Some(ty.int(a).cmp(&ty.int(b)))
    };
    let holds = |condition| {
        let accepted = [
            ("f", 0),
            ("t", 15),
            ("tru", 15),
            ("lt", 1),
            ("eq", 2),
            ("le", 3),
            ("gt", 4),
            ("lg", 5),
            ("ne", 5),
            ("ge", 6),
            ("o", 7),
            ("u", 8),
        ];
        let found = order.map_or(8, |order| 1 << (order as i32 + 1));
        accepted
            .iter()
            .find(|(name, _)| *name == condition)
            .map(|(_, orders)| orders & found != 0)
    };
    holds(condition).or_else(|| Some(!holds(&condition[1..])?))
}

/// What the comparison `name` gives.
pub fn compares(name: &str, a: u64, b: u64) -> bool {
    comparison(&Name::parse(name).unwrap(), [a, b, 0]).unwrap()
}

fn float(name: &Name, inputs: Inputs) -> Option<Outcome> {
    let (ty, stem) = (name.source, name.stem.as_str());
    let ([a, b, c], old) = (
        inputs.sources.map(|bits| ty.float(bits)),
        ty.float(inputs.old),
    );
    let fma = |a: f64, b: f64, c: f64| {
        if ty.width == 32 {
            (a as f32).mul_add(b as f32, c as f32).into()
        } else {
            a.mul_add(b, c)
        }
    };
    let keeps_nan = !stem.ends_with("_num");
    let min = |a: f64, b: f64| match (a.is_nan(), b.is_nan()) {
        (false, false) => std::cmp::min_by(a, b, f64::total_cmp),
        (a_is_nan, _) => {
            if a_is_nan == keeps_nan {
                a
            } else {
                b
            }
        }
    };
    let max = |a: f64, b: f64| -min(-a, -b);
    let flush = |x: f64| {
        if ty.width == 32 && x.abs() < f32::MIN_POSITIVE.into() {
            0f64.copysign(x)
        } else {
            x
        }
    };
    let near = |x: f64, ulps: f64| Some(Outcome::Float(x, ulps * ty.ulp(x)));
    let wave = |x: f64| {
        Some(Outcome::Float(
            x,
            if ty.width == 32 {
                2f64.powi(-21)
            } else {
                ty.ulp(x).max(2f64.powi(-24))
            },
        ))
    };
    let (mantissa, exponent) = if a.is_finite() {
        libm::frexp(a)
    } else {
        (a, 0)
    };
    let value = match stem.trim_end_matches("_num") {
        "add" => a + b,
        "sub" => a - b,
        "subrev" => b - a,
        "mul_dx9_zero" if a == 0.0 || b == 0.0 => 0.0,
        "fma_dx9_zero" if flush(a) == 0.0 || flush(b) == 0.0 => 0.0 + flush(c),
        "fma_dx9_zero" => flush(fma(flush(a), flush(b), flush(c))),
        "mul" | "mul_dx9_zero" => a * b,
        "fma" => fma(a, b, c),
        "fmac" => fma(a, b, old),
        "fmaak" => fma(a, b, 3.0),
        "fmamk" => fma(a, 3.0, b),
        "min" | "minimum" => min(a, b),
        "max" | "maximum" => max(a, b),
        "med3" if a.is_nan() || b.is_nan() || c.is_nan() => min(min(a, b), c),
        "med3" => min(min(max(a, b), max(b, c)), max(a, c)),
        "min3" | "minimum3" => min(min(a, b), c),
        "max3" | "maximum3" => max(max(a, b), c),
        "minmax" | "minimummaximum" => max(min(a, b), c),
        "maxmin" | "maximumminimum" => min(max(a, b), c),
        "trunc" => a.trunc(),
        "ceil" => a.ceil(),
        "floor" => a.floor(),
        "rndne" => a.round_ties_even(),
        "fract" if a.is_finite() => (a - a.floor()).min(1.0 - ty.ulp(0.5)),
        "fract" => f64::NAN,
        "ldexp" => libm::ldexp(
            a,
            Type::new('i', ty.width.min(32)).int(inputs.sources[1]) as i32,
        ),
        "frexp_mant" => mantissa,
        "frexp_exp" => return Some(Outcome::Int(exponent.into(), None)),
        "rcp" | "rcp_iflag" => flush(ty.round(1.0 / flush(a))),
        "sqrt" => flush(a).sqrt(),
        "rsq" => return near(1.0 / flush(a).sqrt(), 1.5),
        "exp" => return near(flush(a.exp2()), 1.0),
        "log" => return near(flush(a).log2(), 1.0),
        "sin" => return wave((a % 1.0 * TAU).sin()),
        "cos" => return wave((a % 1.0 * TAU).cos()),
        "cvt" if name.result.kind == 'f' => a,
        "cvt" => {
            let least = name.result.int(1 << (name.result.width - 1)).min(0);
            return Some(Outcome::Int(
                (a as i128).clamp(least, least + i128::from(name.result.mask())),
                None,
            ));
        }
        _ => return None,
    };
    Some(Outcome::Float(value, 0.0))
}

fn logic(stem: &str, a: i128, b: i128) -> Option<i128> {
    Some(match stem {
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "nand" => !(a & b),
        "nor" => !(a | b),
        "xnor" => !(a ^ b),
        "and_not0" => !a & b,
        "and_not1" => a & !b,
        "or_not0" => !a | b,
        "or_not1" => a | !b,
        _ => return None,
    })
}

fn integer(name: &Name, inputs: Inputs) -> Option<Outcome> {
    let (ty, stem, is_scalar) = (name.source, name.stem.as_str(), name.is_scalar);
    let ([a, b, c], old) = (
        inputs.sources.map(|bits| ty.int(bits)),
        name.result.int(inputs.old),
    );
    let (width, flag, addend) = (
        i128::from(ty.width),
        i128::from(inputs.flag),
        name.result.int(inputs.sources[2]),
    );
    let count = |x: i128| x & (width - 1);
    let is_set = |x: i128| name.result.int(x as u64) != 0;
    let flagged = |x, flag| Some(Outcome::Int(x, Some(flag)));
    let tested = |x| Some(Outcome::Int(x, is_scalar.then(|| is_set(x))));
    let carrying = |x: i128| flagged(x, ty.int(x as u64) != x);
    let first = |mut bits: Box<dyn Iterator<Item = i128>>, wanted| {
        bits.position(|bit| a >> bit & 1 == wanted)
            .map_or(-1, |at| at as i128)
    };
    let field = |offset: i128, bits: i128| {
        if bits == 0 {
            0
        } else {
            Type::new(ty.kind, bits.min(width) as u32).int((a >> offset) as u64)
        }
    };
    if let Some((operation, kind)) = stem
        .strip_suffix("exec")
        .and_then(|stem| stem.rsplit_once('_'))
    {
        let exec = ty.int(inputs.exec);
        let new = ty.int(logic(operation, a, exec)? as u64);
        return Some(Outcome::Exec(if kind == "save" { exec } else { new }, new));
    }
    let value = match stem {
        "cvt" if name.result.kind == 'f' => return Some(Outcome::Float(a as f64, 0.0)),
        "mov" | "cvt" | "sext" => a,
        "cmov" => [old, a][flag as usize],
        "cselect" => [b, a][flag as usize],
        "cndmask" => [a, b][flag as usize],
        "add" | "add_nc" => a + b,
        "sub" | "sub_nc" => a - b,
        "subrev_nc" => b - a,
        "add_co" => return carrying(a + b),
        "sub_co" => return carrying(a - b),
        "subrev_co" => return carrying(b - a),
        "add_co_ci" => return carrying(a + b + flag),
        "sub_co_ci" => return carrying(a - b - flag),
        "subrev_co_ci" => return carrying(b - a - flag),
        "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => {
            return carrying((a << (stem.as_bytes()[4] - b'0')) + b);
        }
        "add3" => a + b + c,
        "mul" | "mul_lo" => a.wrapping_mul(b),
        "mul_hi" => (a * b) >> 32,
        "mad" => a * b + addend,
        "mad_co" => return flagged(a * b + addend, (a * b + addend) >> 64 & 1 != 0),
        "abs" => return tested(a.abs()),
        "absdiff" => return tested(ty.int((a - b) as u64).abs()),
        "min" => return Some(Outcome::Int(a.min(b), is_scalar.then_some(a < b))),
        "max" => return Some(Outcome::Int(a.max(b), is_scalar.then_some(a >= b))),
        "min3" => a.min(b).min(c),
        "max3" => a.max(b).max(c),
        "med3" => a + b + c - a.min(b).min(c) - a.max(b).max(c),
        "minmax" => a.min(b).max(c),
        "maxmin" => a.max(b).min(c),
        "not" => return tested(!a),
        "xor3" => a ^ b ^ c,
        "or3" => a | b | c,
        "and_or" => a & b | c,
        "xad" => (a ^ b) + c,
        "lshl" => return tested(a << count(b)),
        "lshr" | "ashr" => return tested(a >> count(b)),
        "lshlrev" => b << count(a),
        "lshrrev" | "ashrrev" => b >> count(a),
        "lshl_add" => (a << count(b)) + c,
        "add_lshl" => (a + b) << count(c),
        "lshl_or" => a << count(b) | c,
        "bfe" => {
            return tested(field(
                count(b),
                if is_scalar { b >> 16 & 127 } else { count(c) },
            ));
        }
        "bfi" => a & b | !a & c,
        "bfm" => ((1 << count(a)) - 1) << count(b),
        "alignbit" => (a << 32 | b) >> count(c),
        "alignbyte" => (a << 32 | b) >> (8 * (c & 3)),
        "brev" | "bfrev" => (0..width)
            .map(|bit| (a >> bit & 1) << (width - 1 - bit))
            .sum(),
        "ctz" => first(Box::new(0..width), 1),
        "clz" => first(Box::new((0..width).rev()), 1),
        "cls" => first(Box::new((0..width).rev()), (a >= 0).into()),
        "bcnt" => i128::from(a.count_ones()) + b,
        "bcnt0" => return tested(width - i128::from(a.count_ones())),
        "bcnt1" => return tested(a.count_ones().into()),
        "bitset0" => old & !(1 << count(a)),
        "bitset1" => old | 1 << count(a),
        "bitcmp0" | "bitcmp1" => {
            return Some(Outcome::Truth(
                (a >> count(b) & 1 == 1) == (stem == "bitcmp1"),
            ));
        }
        _ => return tested(logic(stem, a, b)?),
    };
    Some(Outcome::Int(value, None))
}

fn define(name: &Name, inputs: Inputs) -> Option<Outcome> {
    let by_type = if name.source.kind == 'f' {
        float
    } else {
        integer
    };
    comparison(name, inputs.sources)
        .map(Outcome::Truth)
        .or_else(|| by_type(name, inputs))
}

/// These have the stem of an instruction that is defined here, but other rules.
const OTHERS: [&str; 1] = ["v_pk_fmac_f16"];

pub fn covers(name: &str) -> bool {
    !OTHERS.contains(&name)
        && Name::parse(name).is_some_and(|name| define(&name, Inputs::default()).is_some())
}

/// Bits that are awkward for `ty`, or random; every element of a register gets its own.
pub fn awkward(random: &mut fastrand::Rng, ty: Type) -> u64 {
    let bits = ty.width.next_power_of_two().max(16);
    let (top, (precision, least)) = (1u64 << (bits - 1), Type::new('f', bits).format());
    let (unit, bias) = (1u64 << (precision - 1), (1 - least) as u64);
    let element = |_| {
        let magnitude = match random.u8(..8) {
            0 | 1 => random.u64(..),
            2 => random.u64(..70) | random.u64(..70) << 16,
            3 => random.u64(..) >> random.u32(..64),
            4 | 5 if ty.kind == 'f' => {
                (bias + random.u64(..12) - 3) * unit
                    + (random.u64(..unit) & !0 << random.u32(..precision as u32))
            }
            _ => [
                0,
                0,
                1,
                2,
                top - 1,
                unit,
                unit - 1,
                bias * unit,
                top - unit,
                top - unit - 1,
                top - unit + 1,
            ][random.usize(..11)],
        };
        [
            magnitude,
            magnitude,
            magnitude ^ top,
            magnitude.wrapping_neg(),
        ][random.usize(..4)]
            & (u64::MAX >> (64 - bits))
    };
    (0..64 / bits)
        .map(element)
        .fold(0, |all: u64, element| all.wrapping_shl(bits) | element)
}

fn waves(name: &Name, count: usize) -> Vec<Wave> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    let wave = |_| {
        let mut wave = probe::blank();
        for record in &mut wave {
            for register in [4, 8, 10, 12] {
                let bits = awkward(&mut random, name.source);
                record[register..][..2].copy_from_slice(&[bits as u32, (bits >> 32) as u32]);
            }
        }
        // The two encodings of an instruction with a mask take it from different registers.
        let mask = random.u32(..);
        (wave[SCALARS][SCC], wave[SCALARS][12], wave[SCALARS][VCC]) = (mask & 1, mask, mask);
        if name.stem.ends_with("exec") {
            wave[SCALARS][EXEC] = random.u32(..);
        }
        wave
    };
    (0..count).map(wave).collect()
}

/// Whether one lane, or one half of one, has the right result.
fn is_right(
    name: &Name,
    text: &str,
    [before, after]: [&Wave; 2],
    lane: usize,
    shift: u32,
) -> Result<(), String> {
    let record = if name.is_scalar || text.starts_with("v_s_") {
        SCALARS
    } else {
        lane
    };
    let read = |wave: &Wave, at: usize| {
        (u64::from(wave[record][at + 1]) << 32 | u64::from(wave[record][at])) >> shift
    };
    let bit = |wave: &Wave, at: usize| wave[SCALARS][at] >> lane & 1 != 0;
    let sources = [8, 10, 12].map(|at| read(before, at));
    let inputs = Inputs {
        sources,
        old: read(before, 4),
        flag: bit(before, VCC),
        exec: before[SCALARS][EXEC].into(),
    };
    let masks = [("cmpx", EXEC), ("vcc_lo", VCC), ("s6", 6), ("v_cmp", 4)];
    let flag = bit(
        after,
        masks
            .iter()
            .find(|(word, _)| text.contains(word))
            .map_or(SCC, |&(_, register)| register),
    );
    let (ty, found) = (name.result, read(after, 4));
    let is_int = |value: i128| (value as u64 ^ found) & ty.mask() == 0;
    let expected = define(name, inputs).unwrap();
    let right = match expected {
        Outcome::Truth(truth) => flag == truth,
        Outcome::Int(value, carry) => {
            is_int(value)
                && flag == carry.unwrap_or(if name.is_scalar { inputs.flag } else { flag })
        }
        Outcome::Exec(value, exec) => {
            is_int(value) && after[SCALARS][EXEC] == exec as u32 && flag == (exec != 0)
        }
        Outcome::Float(value, error) => {
            let found = ty.float(found);
            ty.round(value).to_bits() == found.to_bits()
                || value.is_nan() && found.is_nan()
                || (value - found).abs() < error
        }
    };
    let keeps_half = ty.width != 16
        || text.starts_with("v_pk_")
        || record == SCALARS
        || (found ^ inputs.old) >> 16 == 0;
    if right && keeps_half {
        Ok(())
    } else {
        Err(format!(
            "{inputs:x?} gave {found:#x} and {flag}, not {expected:x?}"
        ))
    }
}

#[test]
fn arithmetic_follows_its_definitions() {
    let mut failures = Vec::new();
    for (name, text, code) in standard_encodings().filter(|(name, ..)| covers(name)) {
        let name = Name::parse(name).unwrap();
        let (count, lanes) = if name.is_scalar || text.starts_with("v_s_") {
            (64, 1)
        } else {
            (24, 32)
        };
        let halves: &[u32] = if text.starts_with("v_pk_") {
            &[0, 16]
        } else {
            &[0]
        };
        let before = waves(&name, count);
        for device in &*EVERY_WIDTH {
            let after = probe::run_light(device, &code, &before)
                .unwrap_or_else(|error| panic!("{text}: {error}"));
            let outcome = before.iter().zip(&after).try_for_each(|(before, after)| {
                let mut parts =
                    (0..lanes).flat_map(|lane| halves.iter().map(move |&shift| (lane, shift)));
                parts.try_for_each(|(lane, shift)| {
                    is_right(&name, text, [before, after], lane, shift)
                })
            });
            failures.extend(
                outcome
                    .err()
                    .map(|why| format!("{text} on {device:?}: {why}")),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
