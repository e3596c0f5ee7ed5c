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

/// The type called `name`.
pub fn parse_cell(name: &str) -> Result<Cell, String> {
    Cell::ALL
        .into_iter()
        .find(|cell| cell.name() == name)
        .ok_or_else(|| {
            format!(
                "`{name}` is not a type; the types are {}",
                Cell::ALL.map(Cell::name).join(", ")
            )
        })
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
            // Going through f64 would round an f32 twice.
            let value = if cell == Cell::F32 {
                text.parse::<f32>().map(f64::from)
            } else {
                text.parse()
            };
            let number = value.ok().and_then(|value| Self::from_float(cell, value));
            let number = number.ok_or_else(|| format!("`{text}` is not a number"))?;
            let overflowed =
                number.float().is_some_and(f64::is_infinite) && text.contains(char::is_numeric);
            return if overflowed {
                Err(format!("{text} is too large for {cell}"))
            } else {
                Ok(number)
            };
        }
        let value = text
            .strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| i128::from_str_radix(hex, 16));
        let value = value.map_err(|_| format!("`{text}` is not a whole number"))?;
        let number = Self {
            cell,
            bits: cell.narrow(value as u64),
        };
        if number.integer() == value {
            Ok(number)
        } else {
            Err(format!("{text} is out of range for {cell}"))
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
