//! Directed rounding against exact arithmetic.
//!
//! A result rounded down is right if it is at most the exact value and its upper neighbour is above that, and
//! likewise for the other modes. So the reference needs only the sign of an exact sum.

use crate::definitions::{Type, awkward};
use crate::probe::{self, SCALARS, Wave};
use crate::{EVERY_WIDTH, standard_encodings};
use std::cmp::Ordering;
use wavejit_frontends::amdgpu::{CodeObject, Descriptor, Field};

const S_ROUND_MODE: u32 = 0xbf91_0000;
const UP: u32 = 1;
const DOWN: u32 = 2;
const TOWARDS_ZERO: u32 = 3;

const F16: Type = Type::new('f', 16);
const F32: Type = Type::new('f', 32);
const F64: Type = Type::new('f', 64);

/// `mantissa` * 2^`exponent`.
#[derive(Clone, Copy)]
struct Term {
    mantissa: i128,
    exponent: i32,
}

impl Term {
    fn of(value: f64) -> Self {
        let (fraction, exponent) = libm::frexp(value);
        Self {
            mantissa: libm::ldexp(fraction, 53) as i128,
            exponent: exponent - 53,
        }
    }

    fn times(self, other: Self) -> Self {
        Self {
            mantissa: self.mantissa * other.mantissa,
            exponent: self.exponent + other.exponent,
        }
    }
}

/// How the exact sum of `terms` compares with `value`.
fn compare(terms: &[Term], value: f64) -> Ordering {
    if value.is_infinite() {
        return 0f64.total_cmp(&value);
    }
    let mut terms = [terms, &[Term::of(-value)]].concat();
    terms.sort_by_key(|term| term.exponent);

    // From the least exponent up, the sum so far is `whole` units and a fraction of one, which is never negative.
    let (mut whole, mut has_fraction, mut exponent) = (0i128, false, terms[0].exponent);
    for term in terms {
        let shift = (term.exponent - exponent).min(120);
        has_fraction |= whole & ((1 << shift) - 1) != 0;
        whole = (whole >> shift) + term.mantissa;
        exponent = term.exponent;
    }
    whole.cmp(&0).then(has_fraction.cmp(&false))
}

/// The terms whose sum an instruction rounds, unless a source is not finite.
fn exact(name: &str, source: Type, bits: [u64; 3]) -> Option<Vec<Term>> {
    let [a, b, c] = bits.map(|bits| match source.kind {
        'f' => source.float(bits),
        _ => source.int(bits) as f64,
    });
    let term = |value: f64| value.is_finite().then(|| Term::of(value));

    Some(match name.split('_').nth(1).unwrap() {
        "add" => vec![term(a)?, term(b)?],
        "sub" => vec![term(a)?, term(-b)?],
        "subrev" => vec![term(-a)?, term(b)?],
        "mul" => vec![term(a)?.times(term(b)?)],
        "fma" | "fmac" => vec![term(a)?.times(term(b)?), term(c)?],
        "cvt" => vec![term(a)?],
        "ldexp" => {
            let exponent = Type::new('i', source.width.min(32))
                .int(bits[1])
                .clamp(-9999, 9999) as i32;
            vec![term(a)?.times(Term {
                mantissa: 1,
                exponent,
            })]
        }
        stem => panic!("{stem}"),
    })
}

fn is_rounded(terms: &[Term], mode: u32, result: Type, bits: u64) -> bool {
    let found = result.float(bits);
    let is_negative = found.is_sign_negative();
    let outwards = |order: Ordering| if is_negative { order.reverse() } else { order };
    let leaves_zero = mode == if is_negative { DOWN } else { UP };

    match outwards(compare(terms, found)) {
        _ if found.is_nan() => false,
        Ordering::Equal => true,
        Ordering::Greater => {
            !leaves_zero && outwards(compare(terms, result.float(bits + 1))).is_lt()
        }
        Ordering::Less => {
            leaves_zero && found != 0.0 && outwards(compare(terms, result.float(bits - 1))).is_gt()
        }
    }
}

/// Awkward sources in registers 8, 10 and 12. The destination starts as the third, for `fmac`.
fn waves(source: Type, count: usize) -> Vec<Wave> {
    let mut random = fastrand::Rng::with_seed(11);
    let mut waves = vec![probe::blank(); count];

    for record in waves.as_flattened_mut() {
        let [a, b, mut c] = [(); 3].map(|()| awkward(&mut random, source));
        if source.kind == 'f' && source.width > 16 && random.u8(..4) == 0 {
            // An addend that cancels all of the product but its last bits.
            let opposite = -source.float(a) * source.float(b);
            c = if source == F32 {
                (opposite as f32).to_bits().into()
            } else {
                opposite.to_bits()
            };
            c ^= random.u64(..4);
        }
        for (register, bits) in [(8, a), (10, b), (12, c), (4, c)] {
            record[register] = bits as u32;
            record[register + 1] = (bits >> 32) as u32;
        }
    }
    for wave in &mut waves {
        wave[SCALARS][probe::EXEC] = u32::MAX;
    }
    waves
}

/// Each instruction's name, and the types of its sources and its result.
fn instructions() -> Vec<(String, Type, Type)> {
    let mut all = Vec::new();
    let families = [
        (
            F16,
            "v_add v_sub v_subrev v_mul v_fma v_fmac v_ldexp v_pk_add v_pk_fma s_add s_fmac",
        ),
        (
            F32,
            "v_add v_sub v_subrev v_mul v_fma v_fmac v_ldexp s_add s_sub s_mul s_fmac",
        ),
        (F64, "v_add v_mul v_fma v_ldexp"),
    ];
    for (ty, stems) in families {
        all.extend(
            stems
                .split(' ')
                .map(|stem| (format!("{stem}_f{}", ty.width), ty, ty)),
        );
    }

    let conversions = [
        ("v_cvt_f32_f64", F64, F32),
        ("v_cvt_f32_i32", Type::new('i', 32), F32),
        ("v_cvt_f32_u32", Type::new('u', 32), F32),
        ("s_cvt_f32_i32", Type::new('i', 32), F32),
        ("v_cvt_f16_f32", F32, F16),
        ("v_cvt_f16_u16", Type::new('u', 16), F16),
        ("v_fma_mix_f32", F32, F32),
        ("v_fma_mixlo_f16", F32, F16),
    ];
    all.extend(conversions.map(|(name, source, result)| (name.into(), source, result)));
    all
}

fn encoding(name: &str) -> Vec<u32> {
    let mut encodings = standard_encodings();
    encodings.find(|encoding| encoding.0 == name).unwrap().2
}

#[test]
fn directed_results_are_the_neighbours_of_the_exact_ones() {
    for (name, source, result) in instructions() {
        let records = if name.starts_with('s') {
            SCALARS..SCALARS + 1
        } else {
            0..32
        };
        let before = waves(source, 32);
        let encoding = encoding(&name);

        for mode in [UP, DOWN, TOWARDS_ZERO] {
            // The field of the other formats holds another mode.
            let other = mode % 3 + 1;
            let fields = if result == F32 {
                mode | other << 2
            } else {
                other | mode << 2
            };
            let code = [&[S_ROUND_MODE | fields], &encoding[..]].concat();

            for device in &*EVERY_WIDTH {
                let after = probe::run_light(device, &code, &before).unwrap();
                for (before, after) in before.iter().zip(&after) {
                    for record in records.clone() {
                        let read = |wave: &Wave, at: usize| {
                            u64::from(wave[record][at + 1]) << 32 | u64::from(wave[record][at])
                        };
                        let sources = [8, 10, 12].map(|at| read(before, at));
                        let found = read(after, 4) & result.mask();
                        let Some(terms) = exact(&name.replace("_pk", ""), source, sources) else {
                            continue;
                        };
                        assert!(
                            is_rounded(&terms, mode, result, found),
                            "{name} of {sources:x?} in mode {mode} gave {found:#x} on {device:?}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn the_descriptor_sets_the_first_rounding_modes() {
    let mut object = include_bytes!("objects/probe-light.hsaco").to_vec();
    let parsed = CodeObject::parse("probe", object[..].into()).unwrap();
    let (offset, mut descriptor) = parsed.descriptors[0];
    descriptor.set(Field::Round32, UP);
    descriptor.set(Field::Round64, DOWN);
    object[offset as usize..][..Descriptor::BYTES].copy_from_slice(&descriptor.encode());

    // 1 plus the least f32, and 1 less the least f16.
    let sums = [
        ("v_add_f32", 0x3f80_0000, 0x3f80_0001),
        ("v_sub_f16", 0x3c00, 0x3bff),
    ];
    for (name, one, expected) in sums {
        let mut wave = probe::blank();
        wave[0][8] = one;
        wave[0][10] = 1;
        for device in &*EVERY_WIDTH {
            let after = probe::run_in(&object, 32, device, &encoding(name), &[wave]).unwrap();
            assert_eq!(after[0][0][4], expected, "{name}");
        }
    }
}
