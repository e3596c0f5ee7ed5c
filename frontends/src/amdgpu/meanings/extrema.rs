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

        // Compilers make a NaN quiet by comparing it with itself, and then any NaN gives one.
        if s.reads_one_value_twice() {
            let quieted = || a.unless(a.is_nan(), f64::NAN);
            return s.selected(s.may_signal(0).choose(quieted, || number));
        }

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
    // It is `a` clamped between the others, which are mostly constants, so that little is left.
    // Without its lower bound the clamp is the minimum of all three.
    let lower = b.min(c).unless(b.is_nan() | c.is_nan(), f64::NAN);
    let middle = a.max(lower).min(b.max(c));

    s.selected(
        middle
            .unless(s.signals(0), c)
            .unless(s.signals(1), c)
            .unless(s.signals(2), f64::NAN),
    )
}
