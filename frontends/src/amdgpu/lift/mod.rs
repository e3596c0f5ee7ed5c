//! Lifts a kernel to the IR.
//!
//! `function` walks a function's structured form and applies each instruction's meaning. `call`
//! lifts the instructions that leave a function, and inlines calls. `dispatch` makes the loop
//! through which the other calls go, and `callers` and `record` trace those. `memory` and
//! `flags` read what memory instructions leave to the code around them. For the checker, `upkeep` marks
//! waits and cache instructions, and `detour` the branches that only compute.

mod assertion;
mod call;
mod callers;
mod detour;
mod dispatch;
mod flags;
mod function;
mod memory;
mod record;
mod upkeep;

pub use assertion::FailedAssertion;

use super::flow::{AddressTaken, Program, origins};
use super::hazards::{Survey, Suspects, Watch};
use super::instruction::{Code, V0};
use super::meanings::memory::Surroundings;
use super::signature::signature;
use super::wave::WaveState;
use super::{Descriptor, Image, KernelMetadata, Refusal};
use dispatch::Dispatch;
use function::Study;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use wavejit_ir::calls::Caller;
use wavejit_ir::limits::DEFAULT_STACK_BYTES;
use wavejit_ir::variables::Variables;
use wavejit_ir::{Kernel, Label, Prune, Source, prune_with_loads};

/// One kernel, and what lifting needs of its code object.
pub struct Job<'a> {
    pub image: &'a Image,
    /// The image's device address.
    pub base: u64,
    pub entry: u32,
    pub metadata: &'a KernelMetadata,
    pub descriptor: &'a Descriptor,
    /// The offset of `__assert_fail`, if the object has it.
    pub assert_fail: Option<u64>,
    /// If `entry` is that function instead of the kernel, the call that it stands for.
    pub failed: Option<FailedAssertion>,
    pub address_taken: &'a AddressTaken,
    /// Whether the kernel is for the checker: its registers then start undefined, and it has marks.
    pub for_checking: bool,
}

impl Job<'_> {
    pub fn lift(&self, source: &Arc<Source>) -> Result<Kernel, Refusal> {
        self.image
            .isa
            .check_descriptor(self.descriptor, self.metadata)?;
        let mut signature = signature(self.metadata)?;
        let program =
            Program::explore(self.image, self.entry, self.address_taken, self.assert_fail)?;

        let surroundings = memory::survey(self, &program, &mut signature);

        // Few kernels change the float mode, so the first try takes it to be fixed.
        let survey = self.for_checking.then(Survey::default);
        let lift =
            |mode, survey, suspects| self.lift_code(&program, surroundings, mode, survey, suspects);
        let mut wave = lift(0, survey.as_ref(), None)?;
        if wave.changed_mode.get() != 0 {
            wave = lift(wave.changed_mode.get(), None, None)?;
        }

        // Fewer still have instructions that the checker must watch.
        let suspects = survey.as_ref().and_then(|survey| {
            Suspects::find(&program, self.entry, self.descriptor, &wave, survey)
        });
        if suspects.is_some() {
            wave = lift(wave.changed_mode.get(), None, suspects.as_ref())?;
        }

        signature.amd_abi = true;
        signature.stack_bytes = self
            .metadata
            .uses_dynamic_stack
            .then_some(DEFAULT_STACK_BYTES);
        signature.short_addresses = wave.cuts_addresses.get();
        if self.for_checking {
            signature.variables = Some(Arc::new(self.variables(&program)?));
        }
        let mut builder = wave.ir.into_builder();
        builder.signature = signature;
        let mut kernel = builder
            .finish(source.clone())
            .map_err(|error| error.to_string())?;
        let spare_loads = wave.spare_loads.into_inner();
        if !spare_loads.is_empty() {
            prune_with_loads(&mut kernel, Prune::JumpValues, &spare_loads);
        }
        super::services::forget_unused(&mut kernel);
        Ok(kernel)
    }

    /// Lifts the code, taking the bits of MODE outside `variable_mode` to keep their first values.
    fn lift_code(
        &self,
        program: &Program,
        surroundings: Surroundings,
        variable_mode: i64,
        survey: Option<&Survey>,
        suspects: Option<&Suspects>,
    ) -> Result<WaveState, Refusal> {
        let mut wave = self
            .image
            .isa
            .start_wave(self.descriptor, self.metadata, variable_mode);
        if self.for_checking {
            wave.start_checking();
            let caches = upkeep::caches(wave.isa, self.descriptor);
            wave.ir
                .builder()
                .mark(wavejit_ir::Mark::Caches(caches), None);
        }
        for code in selected_by_halves(program) {
            wave.follow_halves(code);
        }
        if let Some(failed) = &self.failed {
            failed.restore(&wave);
        }

        let lifter = Lifter {
            job: self,
            wave: &wave,
            program,
            surroundings,
            survey,
            watch: suspects.map(|suspects| Watch::new(&wave, suspects)),
            callers: RefCell::default(),
            studies: RefCell::default(),
        };

        if program.has_real_calls() {
            lifter.dispatch()?;
        } else {
            let kernel = program.function(self.entry);
            lifter.body(kernel, &kernel.body, Within::Kernel)?;
        }
        Ok(wave)
    }

    /// The image's variables, and where `program` takes their addresses.
    fn variables(&self, program: &Program) -> Result<Variables, Refusal> {
        let mut variables = Variables {
            image: self.base,
            pieces: self.image.pieces()?,
            origins: Vec::new(),
        };
        variables.origins = origins(program, self.image, &variables);
        Ok(variables)
    }

    /// The device address of an `offset` in the image.
    fn address(&self, offset: u32) -> u64 {
        self.base.wrapping_add(offset.into())
    }
}

/// The VGPRs that a select of 16 bits reads, as it does those of an array of bytes or halves.
fn selected_by_halves(program: &Program) -> BTreeSet<Code> {
    let operations = program.sites().map(|site| &site.decoded.first);
    operations
        .filter(|operation| operation.row.name == "v_cndmask_b16")
        .flat_map(|operation| [0, 1].map(|index| operation.instruction.src[index]))
        .filter(|&code| code >= V0)
        .collect()
}

/// What the code being lifted is part of, which decides how control leaves it.
#[derive(Clone, Copy)]
enum Within {
    /// A kernel whose calls are all inlined.
    Kernel,
    /// A function that is inlined.
    Inlined {
        /// The IR block that holds the function. Returning breaks out of it.
        block: Label,
        /// The offset of the instruction after the call.
        returns_to: u32,
    },
    /// A fragment, which ends by choosing the next.
    Fragment(Dispatch),
}

struct Lifter<'a> {
    job: &'a Job<'a>,
    wave: &'a WaveState,
    program: &'a Program,
    /// What holds for the whole program.
    surroundings: Surroundings,
    /// For the checker: what notes each instruction's registers, and what tests the suspects.
    survey: Option<&'a Survey>,
    watch: Option<Watch<'a>>,
    /// The calls that lead to the code being lifted, innermost first.
    callers: RefCell<Arc<[Caller]>>,
    /// By the offset of each function's entry.
    studies: RefCell<FxHashMap<u32, Rc<Study>>>,
}
