//! The pass that copies a kernel with every rule and every rewrite that needs no analysis of its
//! own.
//!
//! They share one copy so that each sees at once what the others have done: unrolling makes a
//! counter constant, a rule folds the test of it, and flattening removes the branch.
//!
//! ```text
//! loop(i = 0) {                         store out[0], x
//!   if i == 2 { break }                 store out[4], x
//!   store out[i * 4], x
//!   continue(i + 1)
//! }
//! ```

use super::rewrite::rewrite;
use super::{Context, Optimised, flatten, invariants, unroll};

pub(super) fn run(optimised: &mut Optimised, context: Context) -> bool {
    let copy = rewrite(
        &optimised.kernel,
        context,
        &[&flatten::rewrite, &unroll::rewrite, &invariants::rewrite],
    );
    *optimised = copy.optimised;
    copy.changed_structure
}
