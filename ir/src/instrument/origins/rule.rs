//! How an operation hands on the tags of its operands.
//!
//! A lost tag is only a miss, and a wrong one may be a false finding. So only what compilers do to move
//! or offset a pointer keeps its tag.

use crate::*;

/// One half of a value. A value of 32 bits has only the low one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dword {
    pub value: Value,
    pub is_high: bool,
}

impl Dword {
    pub fn low(value: Value) -> Self {
        Self {
            value,
            is_high: false,
        }
    }

    pub fn high(value: Value) -> Self {
        Self {
            value,
            is_high: true,
        }
    }

    /// Those that `value` has.
    pub fn all(kernel: &Kernel, value: Value) -> impl Iterator<Item = Self> + use<> {
        let count = kernel.type_of(value).bits() / 32;
        [Self::low(value), Self::high(value)]
            .into_iter()
            .take(count as usize)
    }

    /// The same half of another value.
    pub fn of(self, value: Value) -> Self {
        Self { value, ..self }
    }

    /// The index into tables of dwords.
    pub fn index(self) -> usize {
        2 * self.value.index() + usize::from(self.is_high)
    }
}

/// The dwords of a subtraction's operands that would be the high ones of pointers.
pub fn subtracted(kind: &InstKind) -> Option<[Dword; 2]> {
    match *kind {
        InstKind::Pure {
            op: Op::Sub,
            ty,
            ref args,
        } if ty.is_int() => {
            let is_high = ty.bits() == 64;
            Some([args[0], args[1]].map(|value| Dword { value, is_high }))
        }
        _ => None,
    }
}

/// Where one dword of a result gets its tag.
#[derive(Clone, Copy)]
pub enum Rule {
    Copy(Dword),
    /// From the one that has a tag. A sum of two pointers is no pointer.
    Sum(Dword, Dword),
    /// From the first, if the second is the high dword of an offset and not of another pointer.
    Difference(Dword, Dword),
    Select {
        cond: Value,
        then: Dword,
        otherwise: Dword,
    },
    /// From `by_0` or `by_32`, if a shift has that count. Unoptimised code splits pointers so.
    Shift {
        count: Value,
        by_0: Dword,
        by_32: Option<Dword>,
    },
    /// From another lane.
    ReadLane {
        source: Dword,
        lane: Value,
    },
}

impl Rule {
    /// The rule for a dword of the result of `kind`, if that can have a tag.
    pub fn of(kind: &InstKind, result: Dword, is_constant: impl Fn(Value) -> bool) -> Option<Self> {
        let (op, ty, args) = match *kind {
            InstKind::Pure { op, ty, ref args } => (op, ty, args),
            InstKind::Wave {
                op: WaveOp::ReadLane,
                ref args,
                ..
            } => {
                let (source, lane) = (result.of(args[0]), args[1]);
                return Some(Self::ReadLane { source, lane });
            }
            _ => return None,
        };
        let arg = |position: usize| result.of(args[position]);

        Some(match op {
            Op::AsSigned | Op::AsUnsigned | Op::AsFloat => Self::Copy(arg(0)),
            Op::Select => Self::Select {
                cond: args[0],
                then: arg(1),
                otherwise: arg(2),
            },
            _ if !ty.is_int() => return None,

            Op::Add | Op::Or => Self::Sum(arg(0), arg(1)),
            Op::Sub if result.is_high || ty.bits() == 32 => Self::Difference(arg(0), arg(1)),
            Op::And if is_constant(args[1]) => Self::Copy(arg(0)),
            Op::And if is_constant(args[0]) => Self::Copy(arg(1)),
            Op::Pack => Self::Copy(Dword::low(args[usize::from(result.is_high)])),
            Op::High => Self::Copy(Dword::high(args[0])),

            // An address has 48 bits, so compilers extend its high dword from 16.
            Op::ToI16 | Op::ToU32 | Op::ToU64 if !result.is_high => Self::Copy(arg(0)),
            Op::Shl if ty.bits() == 64 => Self::Shift {
                count: args[1],
                by_0: arg(0),
                by_32: result.is_high.then_some(Dword::low(args[0])),
            },
            Op::Shr if ty.bits() == 64 => Self::Shift {
                count: args[1],
                by_0: arg(0),
                by_32: (!result.is_high).then_some(Dword::high(args[0])),
            },
            _ => return None,
        })
    }

    /// The dwords whose tags it may hand on.
    pub fn sources(self) -> [Option<Dword>; 2] {
        match self {
            Self::Copy(source) | Self::Difference(source, _) | Self::ReadLane { source, .. } => {
                [Some(source), None]
            }
            Self::Sum(first, second) => [Some(first), Some(second)],
            Self::Select {
                then, otherwise, ..
            } => [Some(then), Some(otherwise)],
            Self::Shift { by_0, by_32, .. } => [Some(by_0), by_32],
        }
    }
}
