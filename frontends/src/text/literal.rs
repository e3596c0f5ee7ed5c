//! Literals: from their spelling to the bits of a type, and back.

use super::lexer::{Parsed, Token};
use wavejit_ir::Type;

/// Unsigned numbers from here up are mostly masks and addresses, and are printed in hexadecimal.
const LEAST_HEXADECIMAL: u64 = 0xffff;

/// The bits of the NaN that `nan` stands for; `-nan` has the sign bit too.
fn quiet_nan(ty: Type) -> u64 {
    if ty == Type::F32 {
        0x7fc0_0000
    } else {
        0x7ff8 << 48
    }
}

fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

/// The bits that a literal stands for in `ty`.
pub fn bits(token: Token, ty: Type) -> Parsed<u64> {
    let parsed = if ty == Type::Bool {
        bool_bits(token.text)
    } else if ty.is_float() {
        float_bits(token.text, ty)
    } else {
        int_bits(token.text, ty)
    };
    parsed.or_else(|hint| token.refuse(format!("{token} is not a value of type {ty}; {hint}")))
}

/// What to write in place of a literal that is refused.
type Hint = String;

fn bool_bits(text: &str) -> Result<u64, Hint> {
    match text {
        "false" => Ok(0),
        "true" => Ok(1),
        _ => Err("write `true` or `false`".into()),
    }
}

fn float_bits(text: &str, ty: Type) -> Result<u64, Hint> {
    match text {
        "nan" => return Ok(quiet_nan(ty)),
        "-nan" => return Ok(quiet_nan(ty) | sign_bit(ty)),
        _ => {}
    }

    // An `f32` is parsed as one, since going through `f64` would round twice.
    let number = if ty == Type::F32 {
        text.parse::<f32>().map(f64::from)
    } else {
        text.parse()
    };
    let magnitude = text.strip_prefix('-').unwrap_or(text);
    match number {
        Ok(number) if number.is_finite() || magnitude == "inf" => Ok(ty.float_bits(number)),
        Ok(_) => Err("it is too large (infinity is `inf`)".into()),
        Err(_) if magnitude.starts_with("0x") => {
            Err("`as_float` makes a float from its bits".into())
        }
        Err(_) => Err("write a number such as `2`, `-0.5`, `1e-3`, `inf` or `nan`".into()),
    }
}

fn int_bits(text: &str, ty: Type) -> Result<u64, Hint> {
    let (least, greatest) = ty.int_range();
    let hint = || format!("write a whole number from {least} to {greatest}");
    let (sign, magnitude) = match text.strip_prefix('-') {
        Some(magnitude) => (-1, magnitude),
        None => (1, text),
    };

    // Hexadecimal spells bits, so it may set the sign bit.
    let (magnitude, limit) = match magnitude.strip_prefix("0x") {
        Some(digits) => (u64::from_str_radix(digits, 16), ty.mask().into()),
        None => (magnitude.parse(), greatest),
    };
    let number = sign * i128::from(magnitude.map_err(|_| hint())?);
    if !(least..=limit).contains(&number) {
        return Err(hint());
    }
    Ok(number as u64 & ty.mask())
}

/// The literal that stands for `bits` in `ty`. A NaN with a payload has none.
pub fn spell(bits: u64, ty: Type) -> Option<String> {
    if ty.is_float() && ty.float_value(bits).is_nan() {
        if bits & !sign_bit(ty) != quiet_nan(ty) {
            return None;
        }
        let sign = if bits & sign_bit(ty) != 0 { "-" } else { "" };
        return Some(format!("{sign}nan"));
    }

    Some(match ty {
        Type::Bool => (bits != 0).to_string(),
        Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Type::F64 => format!("{:?}", f64::from_bits(bits)),
        Type::U32 | Type::U64 if bits >= LEAST_HEXADECIMAL => format!("{bits:#x}"),
        _ => ty.int_value(bits).to_string(),
    })
}
