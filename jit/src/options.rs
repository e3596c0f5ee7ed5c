//! What a caller can choose about compilation.

use std::cell::Cell;
use wavejit_routines::{Extension, Width};

macro_rules! optimisations {
    ($($variant:ident $name:literal $doc:literal,)*) => {
        /// An optimisation that can be switched off, in order to bisect a wrong result.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Optimisation {
            $(#[doc = $doc] $variant,)*
        }

        impl Optimisation {
            /// Every optimisation, in the order of the pipeline.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name on the command line.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// What it does.
            pub fn doc(self) -> &'static str {
                [$($doc),*][self as usize]
            }
        }
    };
}

// A row gives an optimisation its off switch: `--disable NAME`. It needs a test,
// `tests/files/passes/NAME.sfir`, and the fuzzer must reach it. Names never change.
optimisations! {
    Simplify "simplify" "Folds constants and identities, and shares repeated operations",
    Narrow "narrow" "Keeps 64-bit values in 32 bits where their range or their use allows",
    Flatten "flatten" "Removes constructs that change nothing, and turns small branches into selects",
    Unroll "unroll" "Unrolls short counted loops, and sums across lanes",
    Invariants "invariants" "Moves loads that do not change out of a loop that writes nothing",
    PartialUnroll "jam" "Runs several rounds of a counted loop with no test between them",
    Masks "masks" "Turns arithmetic on ballots back into per-lane booleans",
    Pairs "pairs" "Rejoins 64-bit values that were split into halves",
    Floats "floats" "Shortens the device library's sequences for division, roots and exp, keeps doubles whole, and drops needless flushes",
    Tables "tables" "Works out at compile time what depends only on the lane, such as the pattern of a shuffle",
    Demand "demand" "Looks through selects whose other value no lane can see",
    Unmask "unmask" "Turns jumps and loops on empty masks into ones that each lane takes on its own",
    ShortWaves "short-waves" "Compiles a workgroup that fills only a part of one wave for fewer lanes",
    Stepping "stepping" "Splits a pointer that steps through a loop into its start and a distance that all lanes share",
    Indexing "indexing" "Turns the selects that read and write an array in registers into indexed accesses",
    Increments "increments" "Compiles for the value of an argument that multiplies an id, if it is 1, 2, 4 or 8",
    Speculate "speculate" "Tests whether a clamped or divided index steps evenly in this wave, and then needs no gather",
    Uniform "uniform" "Keeps values that all lanes share in scalar registers",
    Affine "affine" "Keeps values that step evenly across lanes as scalars",
    ScalarCompare "scalar-compare" "Makes the mask of a comparison with an id without vector work",
    Contiguous "contiguous" "Uses vector loads and stores, with one check, for adjacent lanes",
    Strided "strided" "Checks only the ends of an access whose lanes are evenly spaced",
    Interleave "interleave" "Lays out private arrays so that lanes which use one index touch adjacent elements",
    ShortRuns "short-runs" "Cuts a wave into shorter runs when ids are split into rows and columns",
    WideAccesses "wide-accesses" "Joins accesses of adjacent dwords into one, with one check",
    Gather "gather" "Checks a scattered access once per wave, and serves it in vectors",
    Lookups "lookups" "Gathers from a table in a group array in line, where ranges prove the index",
    Prefetch "prefetch" "Asks early for memory that loops or tiles go through in steps which the processor cannot follow",
    CombineAtomics "combine-atomics" "Makes one update of the lanes' atomic updates of one integer",
    ProveBounds "prove-bounds" "Drops checks on group arrays that ranges prove",
    IdleLanes "idle-lanes" "Checks only the active lanes of a masked access to a group array",
    Hoist "hoist" "Computes once what a launch or a workgroup shares, buffer look-ups included",
    Predicate "predicate" "Runs a branch that only loads under its mask, without a jump",
    LateTest "late-test" "Works out a loop's next values before its test, so that a round is one stretch",
    Walk "walk" "Runs a divergent loop of scattered loads one lane at a time",
    MergeBlocks "merge-blocks" "Merges blocks that always follow each other, and bypasses empty ones",
    Coalesce "coalesce" "Lets a value share its place with its copies, so that loops update in place",
    Schedule "schedule" "Orders lane operations so that few values are alive at once or have to be saved",
    Fuse "fuse" "Keeps values in registers from one lane operation to the next, and folds selects into those",
    WideStrips "wide-strips" "Works on several vectors in each round of a lane loop",
    WholeLoops "whole-loops" "Makes one unit of wide code of an innermost loop, whose values then stay in registers",
    Split "split" "Cuts a large kernel into functions of bounded size",
}

/// The machine to compile for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// This machine.
    #[default]
    Host,
    /// This machine, as if it had no AVX-512.
    NoAvx512,
    /// This machine, as if it had no AVX of any kind and no FMA.
    NoAvx2,
    /// 64-bit Arm. Another host can explain the code but not run it.
    Aarch64,
}

/// A size of vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VectorBits {
    /// Cranelift's own, on any machine.
    Bits128,
    /// AVX2.
    Bits256,
    /// AVX-512.
    Bits512,
}

impl VectorBits {
    /// Every size, from the narrowest.
    pub const ALL: [Self; 3] = [Self::Bits128, Self::Bits256, Self::Bits512];

    /// The size of this many bits, if there is one.
    pub fn new(bits: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|size| size.get() == bits)
    }

    /// The number of bits.
    pub fn get(self) -> u32 {
        match self {
            Self::Bits128 => 128,
            Self::Bits256 => 256,
            Self::Bits512 => 512,
        }
    }

    /// The widest that code for `target` can use on this processor. It can use all narrower ones.
    pub fn widest(target: Target) -> Self {
        let options = Options {
            target,
            ..Options::default()
        };
        options.vector_bits()
    }

    /// The sizes that this processor has, from the narrowest.
    pub fn of_host() -> impl Iterator<Item = Self> {
        let widest = Self::widest(Target::Host);
        Self::ALL.into_iter().filter(move |&size| size <= widest)
    }
}

/// How to compile.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The optimisations that are off.
    pub disabled: Vec<Optimisation>,
    /// The machine.
    pub target: Target,
    /// Vectors are no wider than this. Otherwise they are the widest that the target has.
    pub max_vector_bits: Option<VectorBits>,
    /// Whether to run the IR's verifier after each pass, and Cranelift's.
    pub verify: bool,
}

impl Options {
    /// The instructions for wide vectors that the code will use, if any.
    pub(crate) fn extension(&self) -> Option<Extension> {
        let of_target = match self.target {
            Target::Host => VectorBits::Bits512,
            Target::NoAvx512 => VectorBits::Bits256,
            Target::NoAvx2 | Target::Aarch64 => VectorBits::Bits128,
        };
        let widths: &[Width] = match of_target.min(self.max_vector_bits.unwrap_or(of_target)) {
            VectorBits::Bits512 => &[Width::Avx512, Width::Avx2],
            VectorBits::Bits256 => &[Width::Avx2],
            VectorBits::Bits128 => &[],
        };
        widths.iter().copied().find_map(Extension::detect)
    }

    /// The size of the vectors that the code will use on this processor.
    pub fn vector_bits(&self) -> VectorBits {
        match self.extension().map(Extension::width) {
            Some(Width::Avx512) => VectorBits::Bits512,
            Some(Width::Avx2) => VectorBits::Bits256,
            None => VectorBits::Bits128,
        }
    }
}

const OPTIMISATIONS: usize = Optimisation::ALL.len();

/// The switches of one compilation, with a record of the optimisations that did something.
pub(crate) struct Switches {
    is_on: [bool; OPTIMISATIONS],
    was_used: [Cell<bool>; OPTIMISATIONS],
}

impl Switches {
    pub fn new(options: &Options) -> Self {
        let mut is_on = [true; OPTIMISATIONS];
        for &disabled in &options.disabled {
            is_on[disabled as usize] = false;
        }
        Self {
            is_on,
            was_used: [const { Cell::new(false) }; OPTIMISATIONS],
        }
    }

    pub fn allows(&self, optimisation: Optimisation) -> bool {
        self.is_on[optimisation as usize]
    }

    /// Asked when an optimisation applies: says whether it may, and records that it did.
    pub fn take(&self, optimisation: Optimisation) -> bool {
        // Do not cast the answer to a number here: Rust 1.95 miscompiles a comparison that is both
        // cast and branched on (rust-lang/rust#158206).
        if !self.allows(optimisation) {
            return false;
        }
        self.was_used[optimisation as usize].set(true);
        true
    }

    /// Runs `attempt` if the optimisation is on, and records it if that gives something.
    pub fn attempt<T>(
        &self,
        optimisation: Optimisation,
        attempt: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        if !self.allows(optimisation) {
            return None;
        }
        let found = attempt()?;
        self.take(optimisation);
        Some(found)
    }

    pub fn used(&self) -> Vec<Optimisation> {
        let all = Optimisation::ALL.iter().copied();
        all.filter(|&each| self.was_used[each as usize].get())
            .collect()
    }
}
