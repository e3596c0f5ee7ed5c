//! The conversions of C's `printf`, and OpenCL's vectors, on arguments that are only bytes.

use fish_printf::{Arg, printf_c_locale};
use wavejit_ir::{Op, Type};

/// The greatest width or precision.
const MAX_FIELD: u64 = 4096;
/// The length modifiers, each before any that it starts with, and the bits of the integers that they name.
const LENGTHS: [(&str, usize); 9] = [
    ("hh", 8),
    ("hl", 32),
    ("h", 16),
    ("ll", 64),
    ("l", 64),
    ("j", 64),
    ("z", 64),
    ("t", 64),
    ("", 32),
];

/// The arguments that are left.
#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    /// OpenCL's, whose sizes are stated.
    Sized(&'a [&'a [u8]]),
    /// HIP's: 8 bytes each, or as many times 8 as a string needs.
    Slots(&'a [u8]),
}

fn before_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes
        .iter()
        .position(|&byte| byte == 0)
        .unwrap_or(bytes.len())]
}

impl<'a> Arguments<'a> {
    pub fn value(&mut self) -> Option<&'a [u8]> {
        match self {
            Self::Sized(values) => values.split_off_first().copied(),
            Self::Slots(slots) => slots.split_off(..8),
        }
    }

    pub fn text(&mut self) -> Option<String> {
        let bytes = match self {
            Self::Sized(_) => self.value()?,
            // A string without an end takes all that is left, so that none of it is searched twice.
            Self::Slots(slots) if !slots.is_empty() => slots.split_off(
                ..(before_nul(slots).len() + 1)
                    .next_multiple_of(8)
                    .min(slots.len()),
            )?,
            Self::Slots(_) => return None,
        };
        Some(String::from_utf8_lossy(before_nul(bytes)).into())
    }
}

/// The text of one call. A conversion that makes no sense, or has no argument, stays as it is written. The
/// format and the text are charged to `budget`, and the text ends early if that runs out.
pub fn render(format: &str, mut arguments: Arguments<'_>, budget: &mut usize) -> String {
    let (mut text, mut rest) = (String::new(), format);
    while let Some((literal, specification)) = rest.split_once('%').filter(|_| text.len() < *budget)
    {
        text += literal;
        rest = specification;
        match convert(&mut rest, &mut arguments) {
            Some(converted) => text += &converted,
            None => text.extend(["%", &specification[..specification.len() - rest.len()]]),
        }
    }
    if text.len() < *budget {
        text += rest;
    }
    *budget = budget.saturating_sub(format.len().max(text.len()));
    text
}

fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    taken
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix)
        .map(|after| *rest = after)
        .is_some()
}

/// A width, a precision or a vector's length; 0 if there is none.
fn count(rest: &mut &str, arguments: &mut Arguments<'_>) -> Option<i64> {
    let count = if skip(rest, "*") {
        i32::from_le_bytes(*arguments.value()?.first_chunk()?).into()
    } else {
        let digits = take(rest, |c| c.is_ascii_digit());
        if digits.is_empty() {
            0
        } else {
            digits.parse().ok()?
        }
    };
    Some(count).filter(|count: &i64| count.unsigned_abs() <= MAX_FIELD)
}

/// Takes what follows a `%` from `rest`, and gives its text.
fn convert(rest: &mut &str, arguments: &mut Arguments<'_>) -> Option<String> {
    if skip(rest, "%") {
        return Some("%".into());
    }
    let written = take(rest, |c| "-+ #0".contains(c));
    let width = count(rest, arguments)?;
    let flags: String = "-+ #0"
        .chars()
        .filter(|&flag| written.contains(flag) || flag == '-' && width < 0)
        .collect();
    let precision = if skip(rest, ".") {
        usize::try_from(count(rest, arguments)?).ok()
    } else {
        None
    };
    let elements = if skip(rest, "v") {
        count(rest, arguments)? as usize
    } else {
        1
    };
    let (_, length) = LENGTHS
        .into_iter()
        .find(|(modifier, _)| skip(rest, modifier))?;
    let conversion = rest
        .chars()
        .next()
        .filter(|&c| "diouxXcspaAeEfFgG".contains(c))?;
    *rest = &rest[1..];

    let width = width.unsigned_abs() as usize;
    let pad = |text: &str| {
        if flags.contains('-') {
            format!("{text:<width$}")
        } else {
            format!("{text:>width$}")
        }
    };
    if conversion == 's' {
        let text = arguments.text()?;
        return Some(pad(
            &text[..text.floor_char_boundary(precision.unwrap_or(usize::MAX))]
        ));
    }
    let value = arguments
        .value()
        .filter(|_| matches!(elements, 1..=4 | 8 | 16))?;
    let size = Some(value.len() / elements.next_power_of_two())
        .filter(|size| matches!(size, 1 | 2 | 4 | 8))?;
    let [width, precision] = [
        Some(width)
            .filter(|&width| width > 0)
            .map(|width| width.to_string()),
        precision.map(|precision| format!(".{precision}")),
    ]
    .map(Option::unwrap_or_default);
    let specification = format!("%{flags}{width}{precision}{conversion}");
    let element = |bytes: &[u8]| {
        let bits = bytes
            .iter()
            .rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let spare = 64 - length.min(8 * size);
        let argument = match (conversion, size) {
            ('c', _) => return Some(pad(&String::from_utf8_lossy(&bytes[..1]))),
            ('p', _) => return Some(pad(&format!("{bits:#x}"))),
            ('d' | 'i', _) => Arg::SInt((bits << spare) as i64 >> spare, 64),
            ('o' | 'u' | 'x' | 'X', _) => Arg::UInt(bits << spare >> spare),
            (_, 2) => Arg::Float(Type::F32.float_value(Op::FromF16.eval(Type::U32, [bits; 3]))),
            (_, 4) => Arg::Float(Type::F32.float_value(bits)),
            _ => Arg::Float(f64::from_bits(bits)),
        };
        let mut text = String::new();
        printf_c_locale(&mut text, specification.as_str(), &mut [argument])
            .ok()
            .map(|_| text)
    };
    Some(
        value
            .chunks(size)
            .take(elements)
            .map(element)
            .collect::<Option<Vec<_>>>()?
            .join(","),
    )
}
