//! Compares a buffer with another, element by element.

use super::array::Array;
use super::inputs::ArgPath;
use super::number::Number;
use super::outcome::Failure;
use super::setup::Setup;
use crate::json::merged;
use serde_json::json;
use wavejit_ir::Cell;

/// When two elements count as equal. Under either rule, any NaN equals any other.
#[derive(Clone, Copy)]
pub enum Rule {
    SameBits,
    /// The same value, which a float may miss by `atol + rtol * abs(expected)`.
    SameValue {
        rtol: f64,
        atol: f64,
    },
}

impl Rule {
    fn accepts(self, actual: Number, expected: Number) -> bool {
        if actual == expected || (actual.is_nan() && expected.is_nan()) {
            return true;
        }
        let Self::SameValue { rtol, atol } = self else {
            return false;
        };
        let Some(value) = actual.float() else {
            return actual.exact_integer() == expected.exact_integer();
        };

        // A finite reference that is too large for the buffer's type would round to infinity. That is an
        // overflow, and no match.
        let wanted = expected.as_f64();
        if !value.is_finite() || !wanted.is_finite() {
            return value == wanted;
        }

        // Of a wider reference, the buffer can at best hold the nearest value.
        let nearest = Number::nearest(actual.cell, wanted).and_then(Number::float);
        nearest == Some(value) || (value - wanted).abs() <= atol + rtol * wanted.abs()
    }
}

/// A buffer beside its reference.
pub struct Comparison<'a> {
    pub actual: &'a Array,
    /// The type that `actual` is read as. It then has as many elements as `expected`.
    pub read_as: Cell,
    pub expected: &'a Array,
    pub rule: Rule,
}

impl Comparison<'_> {
    pub fn mismatch(&self) -> Option<Mismatch> {
        let Self {
            actual, expected, ..
        } = *self;
        let size = u64::from(expected.cell.size());
        let same_type = self.read_as == expected.cell;

        let mut first = None;
        let mut count = 0;
        for piece in expected.pieces() {
            if same_type && actual.read(piece.clone()) == expected.read(piece.clone()) {
                continue;
            }
            for index in piece.start / size..piece.end / size {
                let ours = actual.get_as(self.read_as, index);
                if !self.rule.accepts(ours, expected.get(index)) {
                    first.get_or_insert(index);
                    count += 1;
                }
            }
        }

        let index = first?;
        Some(Mismatch {
            index,
            position: expected.position(index),
            actual: actual.get_as(self.read_as, index),
            expected: expected.get(index),
            count,
            len: expected.len(),
        })
    }
}

/// Where two buffers first differ.
pub struct Mismatch {
    index: u64,
    /// The index in each dimension.
    position: Vec<u64>,
    actual: Number,
    expected: Number,
    /// The elements that differ, of `len`.
    count: u64,
    len: u64,
}

impl Mismatch {
    /// The failure for the buffer at `path`. The sides are the JSON keys of the two values, and name them in the
    /// message.
    pub fn failure(
        &self,
        setup: &Setup<'_>,
        path: &ArgPath,
        differs: &str,
        [our_side, their_side]: [&str; 2],
    ) -> Failure {
        let position = &self.position;
        let particulars = json!({
            "index": self.index,
            "position": position,
            our_side: self.actual.json(),
            their_side: self.expected.json(),
            "count": self.count,
        });
        Failure::Check {
            title: format!("{} {differs} at index {position:?}", setup.title(path)),
            notes: vec![
                format!("{our_side} {}, {their_side} {}", self.actual, self.expected),
                format!("{} of {} elements differ", self.count, self.len),
            ],
            json: json!({"mismatch": merged(setup.buffer_json(path), particulars)}),
        }
    }
}
