//! The minima, maxima and medians of floats in which a NaN loses to a number.
//!
//! In IEEE mode, which is the usual one before gfx12, that is true only of a quiet NaN. A step
//! that has a signalling one gives a quiet one, which then loses the next step.

use crate::amdgpu::wave::{Expr, Step};

/// Which of two numbers a step takes.
#[derive(Clone, Copy)]
pub enum Extremum {
    Least,
    Greatest,
}

impl Extremum {
    fn of<'a>(self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        match self {
            Self::Least => a.min(b),
            Self::Greatest => a.max(b),
        }
    }

    /// One step, on sources 0 and 1.
    pub fn of_two<'a>(self, s: &Step<'a>, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        let number = self.of(a, b);

        s.selected(
            number
                .unless(s.signals(0), f64::NAN)
                .unless(s.signals(1), f64::NAN),
        )
    }

    /// This step on sources 0 and 1, and then the `second` on its result and source 2.
    pub fn then<'a>(self, second: Self, s: &Step<'a>, [a, b, c]: [Expr<'a>; 3]) -> Expr<'a> {
        second
            .of(self.of_two(s, a, b), c)
            .unless(s.signals(2), f64::NAN)
    }
}

/// The middle one of three numbers. With a NaN among them it is their minimum.
pub fn median<'a>(s: &Step<'a>, [a, b, c]: [Expr<'a>; 3]) -> Expr<'a> {
    // Between two constants in order it is a clamp, which also takes a quiet NaN to the lesser.
    if b.known().is_some() && c.known().is_some() && b.lt(c).known() == Some(1) {
        return s.selected(a.max(b).min(c).unless(s.signals(0), c));
    }

    let middle = a.min(b).max(a.max(b).min(c));
    let least = Extremum::Least.then(Extremum::Least, s, [a, b, c]);
    middle.unless(a.is_nan() | b.is_nan() | c.is_nan(), least)
}
