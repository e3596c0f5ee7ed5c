//! The last passes, which choose the cheapest form of integer work.
//!
//! | Pass | Does |
//! |---|---|
//! | [`funnels::recognise`] | Makes one funnel shift of a 64-bit shift between halves, or of two shifts and an `or` |
//! | [`join::run`] | Turns webs of register pairs into 64-bit values, where that costs less |
//! | [`part::run`] | Parts the 64-bit phis that only carry two unrelated words |
//! | [`bits::run`] | Looks through masks and merges that change only bits which nobody reads |
//! | [`funnels::expand`] | Takes funnel shifts apart again, for a code generator that has none |
//!
//! They edit the kernel in place, and nothing simplifies it afterwards. The rules prefer the forms
//! from which addresses can be read, and would undo some of these choices.

mod bits;
pub(super) mod editor;
mod funnels;
mod halves;
mod join;
mod pair;
mod part;
mod webs;

use super::Pass;

pub(super) const PASSES: &[Pass] = &[
    funnels::recognise,
    join::run,
    part::run,
    bits::run,
    funnels::expand,
];
