//! The passes over the IR, and the order in which they run: see [`optimise`].
//!
//! An optimisation takes one of three forms. Use the first that will do.
//!
//! | Form | Sees | Is listed in | Example |
//! |---|---|---|---|
//! | A rule | One pure operation, and how its operands are made | `rules::simplify` | `rules/select.rs` |
//! | A rewrite | One instruction or construct, as the kernel is copied | `simplify::run` | `invariants.rs` |
//! | A pass | The whole kernel | [`ROUND`] | `unmask.rs` |
//!
//! To add one:
//!
//! 1. Write it in a file of its own, whose header says what it does and why that is right, with an
//!    example.
//! 2. Add it to its list, as the table says.
//! 3. Give it a row in `options.rs`. That is its off switch: ask `Switches::take` just before
//!    changing anything.
//! 4. Write `tests/files/passes/NAME.sfir`. The tests fail until that file exists and the fuzzer
//!    reaches the switch.

mod carry;
mod demand;
mod expand;
mod flatten;
mod invariants;
mod partial_unroll;
mod rewrite;
mod rules;
mod simplifier;
mod simplify;
mod specialise;
mod unmask;
mod unroll;

pub use rules::tables::Table;

use crate::options::Switches;
use crate::variant::Variant;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{Kernel, Value, VerifyError};

/// A kernel ready to be lowered.
pub struct Optimised {
    pub kernel: Kernel,
    /// Results of `if`s whose value matters only in the lanes that took the first arm, and so needs
    /// no blend.
    pub unblended: FxHashSet<Value>,
    /// The values that are known in every lane.
    pub tables: FxHashMap<Value, Table>,
}

/// What every pass is given beside the kernel.
#[derive(Clone, Copy)]
struct Context<'a> {
    variant: &'a Variant,
    switches: &'a Switches,
}

/// A pass leaves a valid kernel with no unused values. It says whether it changed something after
/// which another round may find more.
type Pass = fn(&mut Optimised, Context) -> bool;

/// The passes that open up work for each other. `simplify` is first since branches are easier to
/// flatten while selects still name their masks.
const ROUND: &[Pass] = &[simplify::run, demand::run, unmask::run];

/// `unmask` pays only if `simplify` follows it.
const LAST_ROUND: &[Pass] = &[simplify::run, demand::run];

/// The most times that a kernel is copied in order to simplify it, which bounds the time to
/// compile.
const MAX_ROUNDS: usize = 4;

/// Runs the passes. With `verify`, the kernel is verified after each.
pub fn optimise(
    kernel: &Kernel,
    variant: &Variant,
    switches: &Switches,
    verify: bool,
) -> Result<Optimised, VerifyError> {
    let context = Context { variant, switches };
    let mut pipeline = Pipeline {
        optimised: specialise::run(kernel, context),
        context,
        verify,
    };
    pipeline.check()?;

    let rounds_left = pipeline.settle(MAX_ROUNDS)?;

    // Partial unrolling comes last, since it hides a loop's test from the other passes. It copies
    // the kernel, which counts as a round and loses what `demand` found.
    if pipeline.run(partial_unroll::run)? && pipeline.run(demand::run)? {
        pipeline.settle(rounds_left.saturating_sub(1))?;
    }
    Ok(pipeline.optimised)
}

struct Pipeline<'a> {
    optimised: Optimised,
    context: Context<'a>,
    verify: bool,
}

impl Pipeline<'_> {
    fn check(&self) -> Result<(), VerifyError> {
        if self.verify {
            wavejit_ir::verify(&self.optimised.kernel)?;
        }
        Ok(())
    }

    fn run(&mut self, pass: Pass) -> Result<bool, VerifyError> {
        let changed = pass(&mut self.optimised, self.context);
        self.check()?;
        Ok(changed)
    }

    /// Runs up to `rounds` rounds, until one changes nothing. Gives the number that it did not
    /// need.
    fn settle(&mut self, rounds: usize) -> Result<usize, VerifyError> {
        for rounds_left in (0..rounds).rev() {
            let passes = if rounds_left > 0 { ROUND } else { LAST_ROUND };
            let mut changed = false;
            for &pass in passes {
                changed |= self.run(pass)?;
            }
            if !changed {
                return Ok(rounds_left);
            }
        }
        Ok(0)
    }
}
