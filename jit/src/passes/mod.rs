//! The passes over the IR, and the order in which they run: see [`optimise`].
//!
//! An optimisation takes one of three forms. Use the first that will do.
//!
//! | Form | Sees | Is listed in | Asks its switch by | Example |
//! |---|---|---|---|---|
//! | A rule | One pure operation, and how its operands are made | `rules::simplify` | `Switches::attempt` | `rules/pairs.rs` |
//! | A rewrite | One instruction or construct, as the kernel is copied | `simplify::run` | `Rewriter::may_restructure` | `invariants.rs` |
//! | A [`Pass`] | The whole kernel | [`ROUND`], and [`LAST_ROUND`] unless it only prepares for others | `Switches::take` | `unmask.rs` |
//!
//! To add one:
//!
//! 1. Write it in a file of its own, whose header says what it does and why that is right, with an
//!    example. `crate::analysis` has what is known of values, loops and costs.
//! 2. Add it to its list, as the table says.
//! 3. Give it a row in `options.rs`. That is its off switch, `--disable NAME`. Ask it only once
//!    the optimisation is known to apply, and before changing anything: asking counts as a use.
//! 4. Write `tests/files/passes/NAME.sfir`, in the notation of `tests/files/optimisations.rs`.
//!    `wavejit inspect FILE --emit optimised` shows what the passes make of it.
//! 5. If no random program has its pattern, teach that to `difftest/src/generate/`.
//!
//! The tests `files` and `engines` fail until that file exists and the fuzzer reaches the switch.

mod carry;
mod demand;
mod expand;
mod facts;
mod flatten;
mod increments;
mod indexing;
mod integers;
mod invariants;
mod merge_ifs;
mod partial_unroll;
mod rewrite;
mod rules;
mod short_waves;
mod simplifier;
mod simplify;
mod specialise;
mod speculate;
mod stepping;
mod unmask;
mod unroll;
mod whole_groups;

pub use increments::Increment;
pub use rules::tables::Table;

use crate::options::Switches;
use crate::screening::Screened;
use crate::variant::Variant;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::instrument::screen::{Probes, add_probes, guard_undefined};
use wavejit_ir::{Kernel, Value, VerifyError};

/// A kernel ready to be lowered.
pub struct Optimised {
    pub kernel: Kernel,
    /// The variant that it is for, whose wave may be shorter than the launch's.
    pub variant: Variant,
    /// Results of `if`s whose value matters only in the lanes that took the first arm, and so needs
    /// no blend as long as the second arm is empty.
    pub unblended: FxHashSet<Value>,
    /// Values that an `if any(mask)` gives, and that no lane outside the mask looks at.
    unseen_when_idle: FxHashSet<Value>,
    /// The values that are known in every lane.
    pub tables: FxHashMap<Value, Table>,
}

/// What every pass is given beside the kernel.
#[derive(Clone, Copy)]
struct Context<'a> {
    variant: &'a Variant,
    switches: &'a Switches,
}

/// A pass leaves a valid kernel with no unused values, which `wavejit_ir::prune` sees to. It says
/// whether it changed something after which another round may find more.
///
/// What [`Optimised`] says of values must stay true. A pass that edits in place keeps their
/// numbers, and one that copies the kernel with `rewrite::rewrite` gets a new `Optimised`.
type Pass = fn(&mut Optimised, Context) -> bool;

/// The passes that open up work for each other. Branches are easier to unmask and to flatten while
/// selects still name their masks, which is before `demand`.
const ROUND: &[Pass] = &[
    merge_and_simplify,
    unmask_and_simplify,
    demand::run,
    unmask::run,
];

/// `unmask` pays only if `simplify` follows it.
const LAST_ROUND: &[Pass] = &[merge_and_simplify, demand::run];

fn merge_and_simplify(optimised: &mut Optimised, context: Context) -> bool {
    let merged = merge_ifs::run(optimised, context);
    simplify::run(optimised, context) || merged
}

fn unmask_and_simplify(optimised: &mut Optimised, context: Context) -> bool {
    unmask::run(optimised, context) && simplify::run(optimised, context)
}

/// The most times that a kernel is copied in order to simplify it, which bounds the time to
/// compile.
const MAX_ROUNDS: usize = 4;

/// The further rounds that clear away the masks of a wave that has been shortened.
const ROUNDS_IN_SHORTER_WAVE: usize = 2;

/// Runs the passes for a launch with the argument block `kernarg`, and gives the arguments on which
/// the result depends. With `verify`, the kernel is verified after each. With `screen`, it gets the
/// checker's probes for that launch.
pub fn optimise(
    kernel: &Kernel,
    variant: &Variant,
    kernarg: &[u8],
    switches: &Switches,
    verify: bool,
    screen: Option<(Screened, &mut Probes)>,
) -> Result<(Optimised, Vec<Increment>), VerifyError> {
    let context = Context { variant, switches };
    let mut pipeline = Pipeline {
        optimised: specialise::run(kernel, context),
        context,
        verify,
    };
    pipeline.check()?;
    pipeline.run(unmask::run)?;

    let mut rounds_left = pipeline.settle(MAX_ROUNDS)?;

    // Only once masks are booleans can it be seen that a wave's spare lanes do nothing.
    let shorter = short_waves::run(&mut pipeline.optimised, context);
    if let Some(shorter) = &shorter {
        pipeline.context.variant = shorter;
        pipeline.check()?;
        rounds_left = pipeline.settle(ROUNDS_IN_SHORTER_WAVE)?;
    }

    // Which factors are ids shows only now, too.
    let mut increments = Vec::new();
    let Pipeline {
        optimised, context, ..
    } = &mut pipeline;
    if increments::run(optimised, *context, kernarg, &mut increments) {
        pipeline.settle(1)?;
    }

    // Arrays in registers show best once the selects on masks have gone.
    if pipeline.run(indexing::run)? {
        pipeline.settle(1)?;
    }

    // Few undefined values are left by now, and the rules can still tidy the guards of those.
    if screen.is_some() && guard_undefined(&mut pipeline.optimised.kernel) {
        pipeline.check()?;
        pipeline.settle(2)?;
    }

    // The rules have had their chance at compound float operations, and partial unrolling must see
    // their true size. The copy loses what `demand` found.
    if pipeline.run(expand::compound::run)? {
        pipeline.run(demand::run)?;
    }

    // Partial unrolling comes last, since it hides a loop's test from the other passes. It copies
    // the kernel, which counts as a round and loses what `demand` found.
    if pipeline.run(partial_unroll::run)? && pipeline.run(demand::run)? {
        pipeline.settle(rounds_left.saturating_sub(1))?;
    }
    for &pass in integers::PASSES {
        pipeline.run(pass)?;
    }

    // The later passes hide the roots of addresses, and make accesses that the kernel does not.
    if let Some((launch, probes)) = screen {
        add_probes(&mut pipeline.optimised.kernel, &launch, probes);
        pipeline.check()?;
    }
    pipeline.run(stepping::run)?;
    pipeline.run(speculate::run)?;

    // `lane_exists` is gone, so the kernel as it is printed must not run in the spare lanes.
    if shorter.is_some_and(|shorter| shorter.full_waves) {
        pipeline.optimised.kernel.whole_waves = false;
    }
    Ok((pipeline.optimised, increments))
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
