//! Single elements of any type: read from the command line, shown, and written as JSON.

use half::{bf16, f16};
use serde_json::{Value, json};
use std::fmt;
use wavejit_ir::Cell;

/// An element, as memory holds it.
#[derive(Clone, Copy, PartialEq)]
pub struct Number {
    pub cell: Cell,
    pub bits: u64,
}

/// What NumPy, PyTorch, Triton and C put before a number of bits, and our own word for it.
const TYPE_WORDS: [(&str, &str); 5] = [
    ("bfloat", "bf"),
    ("float", "f"),
    ("fp", "f"),
    ("uint", "u"),
    ("int", "i"),
];

/// The type called `name`, in any case: `f32`, `float32`, `fp32`, `np.float32`, `uint8_t`. A bare `float` or `int`
/// is none, since C and NumPy give them different sizes.
pub fn parse_cell(name: &str) -> Result<Cell, String> {
    let lower = name.trim().to_ascii_lowercase();
    let bare = match lower.split_once('.') {
        Some(("np" | "numpy" | "torch" | "tl", bare)) => bare,
        _ => lower.strip_suffix("_t").unwrap_or(&lower),
    };

    let respelled = TYPE_WORDS
        .iter()
        .find_map(|(theirs, ours)| Some(format!("{ours}{}", bare.strip_prefix(theirs)?)));
    let short = match bare {
        "half" => "f16",
        "double" => "f64",
        _ => respelled.as_deref().unwrap_or(bare),
    };

    let cell = Cell::ALL.into_iter().find(|cell| cell.name() == short);
    cell.ok_or_else(|| {
        let names = Cell::ALL.map(Cell::name).join(", ");
        format!("`{name}` is not a type; the types are {names}")
    })
}

/// A decimal or hexadecimal integer that fits `T`. Underscores may group its digits.
pub fn whole_number<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    let value = match text.split_once("0x") {
        Some((sign @ ("" | "+" | "-"), digits)) => {
            i128::from_str_radix(&format!("{sign}{digits}"), 16)
        }
        _ => text.parse(),
    };
    value.ok()?.try_into().ok()
}

/// A float's text without underscores, and without the `f` that C puts after its digits.
fn float_text(text: &str) -> String {
    let text = text.trim().replace('_', "");
    match text.strip_suffix(['f', 'F']) {
        Some(digits) if digits.ends_with(|c: char| c.is_ascii_digit() || c == '.') => digits.into(),
        _ => text,
    }
}

/// Whether `text` is a number of some type.
pub fn looks_like_a_number(text: &str) -> bool {
    float_text(text).parse::<f64>().is_ok() || whole_number::<i128>(text).is_some()
}

/// Bytes as pairs of hex digits, which white space, `_`, `:` or `-` may separate, as dumps do.
pub fn parse_hex(text: &str) -> Result<Vec<u8>, &'static str> {
    const MALFORMED: &str = "give two hex digits per byte";
    if text.contains("0x") {
        return Err("give bytes in memory order, without 0x; for a number, write u32:0x3f800000");
    }

    let mut bytes = Vec::new();
    for group in text.split(|c: char| c.is_whitespace() || "_:-".contains(c)) {
        let (pairs, []) = group.as_bytes().as_chunks::<2>() else {
            return Err(MALFORMED);
        };
        for pair in pairs {
            let [Some(high), Some(low)] = pair.map(|digit| char::from(digit).to_digit(16)) else {
                return Err(MALFORMED);
            };
            bytes.push((high * 16 + low) as u8);
        }
    }
    Ok(bytes)
}

/// `value` as an `f32` whose last bit is set if anything was cut off. Rounding that to a narrower float gives what
/// rounding `value` itself would, whereas the nearest `f32` may land on a tie that `value` was not on.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if !nearest.is_finite() || f64::from(nearest) == value {
        return nearest;
    }
    let rounded_away = f64::from(nearest).abs() > value.abs();
    let truncated = nearest.to_bits() - u32::from(rounded_away);
    f32::from_bits(truncated | 1)
}

impl Number {
    /// The nearest float to `value`, or its low bits.
    pub fn from_index(cell: Cell, value: u64) -> Self {
        Self::from_float(cell, value as f64).unwrap_or_else(|| Self {
            cell,
            bits: cell.narrow(value),
        })
    }

    /// The nearest number to `value`, if `cell` is a float type.
    pub fn nearest(cell: Cell, value: f64) -> Option<Self> {
        match cell {
            Cell::F16 | Cell::Bf16 => Self::from_float(cell, round_to_odd(value).into()),
            _ => Self::from_float(cell, value),
        }
    }

    /// As [`Number::nearest`], but a 16-bit type may be rounded twice. What a seed generates depends on this.
    pub fn from_float(cell: Cell, value: f64) -> Option<Self> {
        let bits = match cell {
            Cell::F16 => f16::from_f64(value).to_bits().into(),
            Cell::Bf16 => bf16::from_f64(value).to_bits().into(),
            Cell::F32 | Cell::F64 => cell.value_type().float_bits(value),
            _ => return None,
        };
        Some(Self { cell, bits })
    }

    pub fn parse(cell: Cell, text: &str) -> Result<Self, String> {
        if cell.value_type().is_float() {
            return Self::parse_float(cell, text);
        }

        let Some(value) = whole_number::<i128>(text) else {
            return Err(format!("`{text}` is not a whole number"));
        };
        let bits = cell.narrow(value as u64);
        let number = Self { cell, bits };
        if number.integer() != value {
            return Err(format!("{text} is out of range for {cell}"));
        }
        Ok(number)
    }

    fn parse_float(cell: Cell, text: &str) -> Result<Self, String> {
        let digits = float_text(text);
        let value = match cell {
            // Going through f64 would round twice.
            Cell::F32 => digits.parse::<f32>().map(f64::from),
            _ => digits.parse(),
        };
        let Some(number) = value.ok().and_then(|value| Self::nearest(cell, value)) else {
            return Err(format!("`{text}` is not a number"));
        };

        if number.as_f64().is_infinite() && text.contains(char::is_numeric) {
            return Err(format!("{text} is too large for {cell}"));
        }
        Ok(number)
    }

    pub fn is_nan(self) -> bool {
        self.float().is_some_and(f64::is_nan)
    }

    /// The value, rounded if it is an integer of over 53 bits.
    pub fn as_f64(self) -> f64 {
        self.float().unwrap_or_else(|| self.integer() as f64)
    }

    /// The value, if it is whole. A huge float saturates, and so equals no integer of 64 bits.
    pub fn exact_integer(self) -> Option<i128> {
        match self.float() {
            Some(value) => (value.fract() == 0.0).then_some(value as i128),
            None => Some(self.integer()),
        }
    }

    /// The value, if the type is a float type.
    pub fn float(self) -> Option<f64> {
        let ty = self.cell.value_type();
        ty.is_float()
            .then(|| ty.float_value(self.cell.widen(self.bits)))
    }

    fn integer(self) -> i128 {
        self.cell.value_type().int_value(self.cell.widen(self.bits))
    }

    /// A JSON number; a string for NaN and the infinities, which JSON lacks.
    pub fn json(self) -> Value {
        let text = self.to_string();
        text.parse().map_or_else(|_| json!(text), Value::Number)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.float() {
            Some(value) if self.cell == Cell::F64 => write!(f, "{value:?}"),
            Some(value) => write!(f, "{:?}", value as f32),
            None => write!(f, "{}", self.integer()),
        }
    }
}
