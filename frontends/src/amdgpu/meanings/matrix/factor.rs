//! The packed numbers that matrix products and dot products multiply.

use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::matrix::Element;

/// The type of the elements of A or B.
#[derive(Clone, Copy)]
pub enum Factor {
    F16,
    Bf16,
    Fp8,
    Bf8,
    /// An integer of this many bits, which is signed if the source has `neg`.
    Int(i64),
}

impl Factor {
    pub(super) fn bits(self) -> i64 {
        match self {
            Self::F16 | Self::Bf16 => 16,
            Self::Fp8 | Self::Bf8 => 8,
            Self::Int(bits) => bits,
        }
    }

    /// The type of the elements of source `source`.
    pub(super) fn in_ir(self, s: &Step, source: usize) -> Element {
        let is_signed = s.instruction.neg >> source & 1 != 0;
        match self {
            Self::F16 => Element::F16,
            Self::Bf16 => Element::Bf16,
            Self::Fp8 => Element::Fp8,
            Self::Bf8 => Element::Bf8,
            Self::Int(4) if is_signed => Element::I4,
            Self::Int(4) => Element::U4,
            Self::Int(_) if is_signed => Element::I8,
            Self::Int(_) => Element::U8,
        }
    }

    /// A dword of source `source`, with the signs that its modifiers give its elements.
    pub(super) fn negated<'a>(self, s: &Step<'a>, source: usize, dword: Expr<'a>) -> Expr<'a> {
        // The field of `abs` negates the high halves.
        let [low, high] =
            [s.instruction.neg, s.instruction.abs].map(|bits| i64::from(bits >> source & 1));
        let signs = low << 15 | high << 31;
        match self {
            _ if signs == 0 => dword,
            Self::Int(_) => dword,
            Self::F16 | Self::Bf16 => dword ^ signs,
            Self::Fp8 | Self::Bf8 => {
                s.wave.refuse("cannot negate an 8-bit float");
                dword
            }
        }
    }

    /// Element `index` of a dword of source `source`, as an f32 or an i32.
    pub fn element<'a>(self, s: &Step<'a>, source: usize, dword: Expr<'a>, index: i64) -> Expr<'a> {
        widened(self.in_ir(s, source), self.negated(s, source, dword), index)
    }
}

/// Element `index` of a dword, as an f32 or an i32.
pub fn widened(element: Element, dword: Expr<'_>, index: i64) -> Expr<'_> {
    let width = element.bits() as i64;
    let bits = || match index {
        0 => dword,
        _ => dword >> (width * index),
    };
    match element {
        Element::F32 => dword.float(),
        Element::F16 => bits().widen_f16(),
        Element::Bf16 => bits().widen_bf16(),
        Element::Fp8 => bits().widen_fp8(),
        Element::Bf8 => bits().widen_bf8(),
        Element::I8 | Element::I4 => dword.signed().element(width, index),
        Element::U8 | Element::U4 => dword.element(width, index).signed(),
        Element::Fp8Fnuz | Element::Bf8Fnuz => unreachable!("only the IR's products take these"),
    }
}
