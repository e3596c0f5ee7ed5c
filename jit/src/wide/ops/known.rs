//! What is known of a vector from the way it was made, so that its users can take shorter ways.
//!
//! ```text
//! select (a < b), a, b                  vminps a, b
//! (x >> 8) & 255                        vpshufb x
//! (a & b) == 0                          vptestnmd a, b
//! abs x < least normal                  vptestnmd x, exponent field
//! to_u64 (high x)                       vpsrlq x, 32
//! to_i64 a * to_i64 b                   vpmuldq a, b
//! to_i32 (min (max x, 0), 255)          vcvttps2dq, with nothing to saturate
//! ldexp x, (to_i32 n)                   vscalefps x, n
//! ```
//!
//! A vector is only bits, so each fact says what size of lanes it is about.

use super::{Ops, Parts};
use crate::plan::lane_bytes;
use crate::wide::code::Value;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::Type;

/// The operations that a user may want to look through.
#[derive(Clone)]
pub enum Maker {
    /// `a < b`, of floats.
    Less { size: u32, a: Value, b: Value },
    /// A float without its sign.
    Magnitude { size: u32, of: Value },
    /// The high dwords of a strip of qwords.
    High(Parts),
    /// Qwords with the values of signed dwords.
    SignExtended,
    /// The bitwise and of two integers.
    And(Value, Value),
    /// A right shift by whole bytes, which brings in zeros.
    ShiftedBytes { size: u32, of: Value, bytes: u32 },
    /// A strip of floats, converted to `i32`.
    ToI32(Type, Parts),
}

/// Floats that are never NaNs lie between these, which may be infinite.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub least: f64,
    pub greatest: f64,
}

#[derive(Default)]
pub struct Known {
    pub makers: FxHashMap<Value, Maker>,
    /// The results of float arithmetic, which are never signalling NaNs.
    pub quiet: FxHashSet<Value>,
    /// The strips of qwords that have been made of unsigned dwords.
    pub widened: FxHashMap<Value, Parts>,
    /// The floats that have no fraction. They may be infinite, or NaNs.
    pub whole: FxHashSet<(Value, Type)>,
    pub bounds: FxHashMap<(Value, Type), Bounds>,
}

impl Ops<'_> {
    /// The float that every lane has, if it is a constant.
    pub(super) fn number(&self, ty: Type, value: Value) -> Option<f64> {
        Some(ty.float_value(self.bits(lane_bytes(ty), value)?))
    }

    /// The bits that every lane of `size` bytes has, if they are a constant.
    pub(super) fn bits(&self, size: u32, value: Value) -> Option<u64> {
        let qword = self.code.info(value).constant?;
        match size {
            4 => (qword >> 32 == qword & Type::U32.mask()).then_some(qword >> 32),
            _ => Some(qword),
        }
    }

    pub(super) fn bounds(&self, ty: Type, value: Value) -> Option<Bounds> {
        match self.number(ty, value) {
            Some(number) => (!number.is_nan()).then_some(Bounds {
                least: number,
                greatest: number,
            }),
            None => self.known.bounds.get(&(value, ty)).copied(),
        }
    }

    /// Whether each qword is within the range of `i32`.
    pub(super) fn is_sign_extended(&self, qwords: Value) -> bool {
        match self.bits(8, qwords) {
            Some(bits) => i32::try_from(bits as i64).is_ok(),
            None => matches!(self.known.makers.get(&qwords), Some(Maker::SignExtended)),
        }
    }

    pub(super) fn is_whole(&self, ty: Type, value: Value) -> bool {
        self.known.whole.contains(&(value, ty))
    }
}
