//! The types of values, and the types that memory holds.

use std::fmt;

/// The type of a value. A value is held as bits, zero-extended to 64; a `Bool` is 0 or 1.
///
/// An instruction reads an operand's bits as the type that the instruction names, so an operand
/// need only have the right width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Type {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Type {
    /// Every type.
    pub const ALL: [Type; 7] = [
        Self::Bool,
        Self::I32,
        Self::U32,
        Self::I64,
        Self::U64,
        Self::F32,
        Self::F64,
    ];

    /// The spelling in SFIR text.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U64 => "u64",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// The width: 1, 32 or 64.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 | Self::U64 | Self::F64 => 64,
        }
    }

    /// All ones in the type's width.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Whether this is `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is a 32- or 64-bit integer.
    pub const fn is_int(self) -> bool {
        matches!(self, Self::I32 | Self::U32 | Self::I64 | Self::U64)
    }

    /// Whether this is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// The unsigned integer type of the same width; `Bool` stays.
    pub const fn unsigned(self) -> Type {
        self.of_same_width(Self::U32, Self::U64)
    }

    /// The signed integer type of the same width; `Bool` stays.
    pub const fn signed(self) -> Type {
        self.of_same_width(Self::I32, Self::I64)
    }

    /// The float type of the same width; `Bool` stays.
    pub const fn float(self) -> Type {
        self.of_same_width(Self::F32, Self::F64)
    }

    const fn of_same_width(self, narrow: Type, wide: Type) -> Type {
        match self.bits() {
            32 => narrow,
            64 => wide,
            _ => self,
        }
    }

    /// The number that `bits` stands for in an integer type or `Bool`.
    pub const fn int_value(self, bits: u64) -> i128 {
        match self {
            Self::I32 => bits as i32 as i128,
            Self::I64 => bits as i64 as i128,
            _ => bits as i128,
        }
    }

    /// The least and the greatest number of an integer type.
    pub const fn int_range(self) -> (i128, i128) {
        let all = self.mask() as i128;
        if self.is_signed() {
            (-(all / 2) - 1, all / 2)
        } else {
            (0, all)
        }
    }

    /// The greatest number of an integer type.
    pub const fn int_max(self) -> u64 {
        let (_, greatest) = self.int_range();
        greatest as u64
    }

    /// The number that `bits` stands for in a float type.
    pub fn float_value(self, bits: u64) -> f64 {
        if self == Self::F32 {
            f32::from_bits(bits as u32).into()
        } else {
            f64::from_bits(bits)
        }
    }

    /// The bits of `value`, rounded to a float type.
    pub fn float_bits(self, value: f64) -> u64 {
        if self == Self::F32 {
            (value as f32).to_bits().into()
        } else {
            value.to_bits()
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The type of an element in memory. A load widens it to [`Cell::value_type`] and a store narrows
/// it: integers wrap, and floats convert as `to_f16` and `to_bf16` do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Cell {
    I8,
    U8,
    I16,
    U16,
    F16,
    Bf16,
    I32,
    U32,
    F32,
    I64,
    U64,
    F64,
}

impl Cell {
    /// Every cell type.
    pub const ALL: [Cell; 12] = {
        use Cell::*;
        [I8, U8, I16, U16, F16, Bf16, I32, U32, F32, I64, U64, F64]
    };

    /// The spelling in SFIR text.
    pub fn name(self) -> &'static str {
        match self {
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I16 => "i16",
            Self::U16 => "u16",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            _ => self.value_type().name(),
        }
    }

    /// The size in bytes.
    pub const fn size(self) -> u32 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The type that a load gives and a store takes.
    pub const fn value_type(self) -> Type {
        match self {
            Self::I8 | Self::I16 | Self::I32 => Type::I32,
            Self::U8 | Self::U16 | Self::U32 => Type::U32,
            Self::F16 | Self::Bf16 | Self::F32 => Type::F32,
            Self::I64 => Type::I64,
            Self::U64 => Type::U64,
            Self::F64 => Type::F64,
        }
    }

    /// The cell that holds a value of `ty` unchanged. `Bool` has none.
    pub fn holding(ty: Type) -> Option<Cell> {
        Self::ALL
            .into_iter()
            .find(|cell| cell.size() >= 4 && cell.value_type() == ty)
    }

    /// The value that a load gives when memory holds `raw`.
    pub fn widen(self, raw: u64) -> u64 {
        let convert = |op: crate::Op| op.eval(Type::U32, [raw, 0, 0]);
        match self {
            Self::I8 => convert(crate::Op::ToI8),
            Self::I16 => convert(crate::Op::ToI16),
            Self::F16 => convert(crate::Op::FromF16),
            Self::Bf16 => convert(crate::Op::FromBf16),
            _ => raw,
        }
    }

    /// The bits that a store of `value` leaves in memory.
    pub fn narrow(self, value: u64) -> u64 {
        match self {
            Self::F16 => crate::Op::ToF16.eval(Type::F32, [value, 0, 0]),
            Self::Bf16 => crate::Op::ToBf16.eval(Type::F32, [value, 0, 0]),
            _ => value & (u64::MAX >> (64 - 8 * self.size())),
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
