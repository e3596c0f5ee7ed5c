//! The conversions of C's `printf`, and OpenCL's vectors, on arguments that are only bytes.

use fish_printf::{Arg, printf_c_locale};
use wavejit_ir::{Op, Type};

/// The greatest width or precision.
const MAX_FIELD: u64 = 4096;
/// The bytes of each of HIP's arguments.
const SLOT_BYTES: usize = 8;
const FLAGS: &str = "-+ #0";
const CONVERSIONS: &str = "diouxXcspaAeEfFgG";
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
    let end = bytes.iter().position(|&byte| byte == 0);
    &bytes[..end.unwrap_or(bytes.len())]
}

impl<'a> Arguments<'a> {
    pub fn value(&mut self) -> Option<&'a [u8]> {
        match self {
            Self::Sized(values) => values.split_off_first().copied(),
            Self::Slots(slots) => slots.split_off(..SLOT_BYTES),
        }
    }

    pub fn text(&mut self) -> Option<String> {
        let bytes = match self {
            Self::Sized(_) => self.value()?,
            Self::Slots([]) => return None,
            Self::Slots(slots) => {
                // A string without an end takes all that is left, so that none of it is searched twice.
                let padded = (before_nul(slots).len() + 1).next_multiple_of(SLOT_BYTES);
                slots.split_off(..padded.min(slots.len()))?
            }
        };
        Some(String::from_utf8_lossy(before_nul(bytes)).into())
    }
}

/// The text of one call. A conversion that makes no sense, or has no argument, stays as it is written. The
/// format and the text are charged to `budget`, and the text ends early if that runs out.
pub fn render(format: &str, mut arguments: Arguments<'_>, budget: &mut usize) -> String {
    let mut text = String::new();
    let mut rest = format;
    while text.len() < *budget
        && let Some((literal, specification)) = rest.split_once('%')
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

/// Takes from the front of `rest` all the characters that are `wanted`.
fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let end = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
    let (taken, after) = rest.split_at(end);
    *rest = after;
    taken
}

/// Takes `prefix` from the front of `rest`, and says whether it was there.
fn skip(rest: &mut &str, prefix: &str) -> bool {
    let Some(after) = rest.strip_prefix(prefix) else {
        return false;
    };
    *rest = after;
    true
}

/// A width, a precision or a vector's length; 0 if there is none.
fn count(rest: &mut &str, arguments: &mut Arguments<'_>) -> Option<i64> {
    let count: i64 = if skip(rest, "*") {
        i32::from_le_bytes(*arguments.value()?.first_chunk()?).into()
    } else {
        match take(rest, |c| c.is_ascii_digit()) {
            "" => 0,
            digits => digits.parse().ok()?,
        }
    };
    (count.unsigned_abs() <= MAX_FIELD).then_some(count)
}

/// Takes what follows a `%` from `rest`, and gives its text.
fn convert(rest: &mut &str, arguments: &mut Arguments<'_>) -> Option<String> {
    if skip(rest, "%") {
        return Some("%".into());
    }

    let specification = Specification::parse(rest, arguments)?;
    if specification.conversion == 's' {
        let text = arguments.text()?;
        let end = text.floor_char_boundary(specification.precision.unwrap_or(usize::MAX));
        return Some(specification.pad(&text[..end]));
    }

    // A scalar is a vector of one. A vector of three takes the room of four.
    let value = arguments.value()?;
    let elements = specification.elements;
    if !matches!(elements, 1..=4 | 8 | 16) {
        return None;
    }
    let element_bytes = value.len() / elements.next_power_of_two();
    if !matches!(element_bytes, 1 | 2 | 4 | 8) {
        return None;
    }

    let mut texts = Vec::new();
    for element in value.chunks(element_bytes).take(elements) {
        texts.push(specification.show(element)?);
    }
    Some(texts.join(","))
}

/// `%[flags][width][.precision][vN][length]conversion`.
struct Specification {
    /// Each at most once.
    flags: String,
    width: usize,
    precision: Option<usize>,
    /// The `N` of OpenCL's vectors; otherwise 1.
    elements: usize,
    /// The size of an integer, as the length modifier gives it.
    integer_bits: usize,
    conversion: char,
}

impl Specification {
    /// Takes one from `rest`, and an argument for each `*` in it.
    fn parse(rest: &mut &str, arguments: &mut Arguments<'_>) -> Option<Self> {
        // As in C, a negative width is the flag `-`, and a negative precision is none.
        let written_flags = take(rest, |c| FLAGS.contains(c));
        let width = count(rest, arguments)?;
        let is_set = |&flag: &char| written_flags.contains(flag) || (flag == '-' && width < 0);
        let flags = FLAGS.chars().filter(is_set).collect();

        let mut precision = None;
        if skip(rest, ".") {
            precision = usize::try_from(count(rest, arguments)?).ok();
        }
        let mut elements = 1;
        if skip(rest, "v") {
            elements = count(rest, arguments)? as usize;
        }
        let (_, integer_bits) = LENGTHS
            .into_iter()
            .find(|(modifier, _)| skip(rest, modifier))?;

        let conversion = rest.chars().next().filter(|&c| CONVERSIONS.contains(c))?;
        *rest = &rest[1..];
        Some(Self {
            flags,
            width: width.unsigned_abs() as usize,
            precision,
            elements,
            integer_bits,
            conversion,
        })
    }

    fn pad(&self, text: &str) -> String {
        let width = self.width;
        if self.flags.contains('-') {
            format!("{text:<width$}")
        } else {
            format!("{text:>width$}")
        }
    }

    /// The text of one number of 1, 2, 4 or 8 bytes.
    fn show(&self, bytes: &[u8]) -> Option<String> {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        let bits = u64::from_le_bytes(word);

        // An integer is no wider than its modifier says, nor than its bytes. Shifting up and down extends it.
        let spare = 64 - self.integer_bits.min(8 * bytes.len());
        let argument = match self.conversion {
            'c' => return Some(self.pad(&String::from_utf8_lossy(&bytes[..1]))),
            // AMD's runtime leaves this to glibc, and its tests expect that spelling.
            'p' if bits == 0 => return Some(self.pad("(nil)")),
            'p' => return Some(self.pad(&format!("{bits:#x}"))),
            'd' | 'i' => Arg::SInt((bits << spare) as i64 >> spare, 64),
            'o' | 'u' | 'x' | 'X' => Arg::UInt((bits << spare) >> spare),
            _ => Arg::Float(match bytes.len() {
                2 => Type::F32.float_value(Op::FromF16.eval(Type::U32, [bits; 3])),
                4 => Type::F32.float_value(bits),
                _ => f64::from_bits(bits),
            }),
        };

        let mut text = String::new();
        printf_c_locale(&mut text, self.in_plain_c().as_str(), &mut [argument]).ok()?;
        Some(text)
    }

    /// The same for one element, with no `*` and no length modifier.
    fn in_plain_c(&self) -> String {
        let mut text = format!("%{}", self.flags);
        if self.width > 0 {
            text += &self.width.to_string();
        }
        if let Some(precision) = self.precision {
            text += &format!(".{precision}");
        }
        text.push(self.conversion);
        text
    }
}
