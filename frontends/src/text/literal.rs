//! Literals: from their spelling to the bits of a type, and back.

use super::lexer::{Parsed, Token};
use wavejit_ir::Type;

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
    let text = token.text;
    let (negative, magnitude) = text
        .strip_prefix('-')
        .map_or((false, text), |rest| (true, rest));
    let refuse = |hint: &str| token.refuse(format!("{token} is not a value of type {ty}; {hint}"));
    if ty == Type::Bool {
        return text
            .parse()
            .map(|truth: bool| truth.into())
            .or_else(|_| refuse("write `true` or `false`"));
    }
    if ty.is_float() {
        let number = if ty == Type::F32 {
            text.parse::<f32>().map(f64::from)
        } else {
            text.parse()
        };
        return match number {
            _ if magnitude == "nan" => Ok(quiet_nan(ty) | if negative { sign_bit(ty) } else { 0 }),
            Ok(number) if number.is_finite() || magnitude == "inf" => Ok(ty.float_bits(number)),
            Ok(_) => refuse("it is too large (infinity is `inf`)"),
            Err(_) if magnitude.starts_with("0x") => {
                refuse("`as_float` makes a float from its bits")
            }
            Err(_) => refuse("write a number such as `2`, `-0.5`, `1e-3`, `inf` or `nan`"),
        };
    }
    let (least, greatest) = ty.int_range();
    // Hexadecimal spells bits, so it may set the sign bit.
    let (digits, radix, limit) = match magnitude.strip_prefix("0x") {
        Some(digits) => (digits, 16, ty.mask().into()),
        None => (magnitude, 10, greatest),
    };
    let number =
        u64::from_str_radix(digits, radix).map(|n| i128::from(n) * if negative { -1 } else { 1 });
    match number {
        Ok(number) if (least..=limit).contains(&number) => Ok(number as u64 & ty.mask()),
        _ => refuse(&format!("write a whole number from {least} to {greatest}")),
    }
}

/// The literal that stands for `bits` in `ty`. A NaN with a payload has none.
pub fn spell(bits: u64, ty: Type) -> Option<String> {
    Some(match ty {
        Type::Bool => (bits != 0).to_string(),
        _ if ty.is_float() && ty.float_value(bits).is_nan() => match bits ^ quiet_nan(ty) {
            0 => "nan".into(),
            rest if rest == sign_bit(ty) => "-nan".into(),
            _ => return None,
        },
        Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Type::F64 => format!("{:?}", f64::from_bits(bits)),
        Type::U32 | Type::U64 if bits >= 0xffff => format!("{bits:#x}"),
        _ => ty.int_value(bits).to_string(),
    })
}
