//! Lifts a kernel to the IR.
//!
//! `function` walks a function's structured form and applies each instruction's meaning. `call`
//! lifts the instructions that leave a function, and inlines calls.

mod assertion;
mod call;
mod function;

pub use assertion::FailedAssertion;

use super::flow::Function;
use super::lines::Lines;
use super::signature::signature;
use super::wave::WaveState;
use super::{Descriptor, Image, KernelMetadata, Refusal, gfx12};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;
use wavejit_ir::{Kernel, Label, Source};

/// The most machine instructions in a kernel, counting a function once for each call of it.
const MAX_INSTRUCTIONS: usize = 500_000;

/// One kernel, and what lifting needs of its code object.
pub struct Job<'a> {
    pub image: &'a Image,
    /// The image's device address.
    pub base: u64,
    pub entry: u32,
    pub metadata: &'a KernelMetadata,
    pub descriptor: &'a Descriptor,
    pub lines: &'a Lines,
    /// The offset of `__assert_fail`, if the object has it.
    pub assert_fail: Option<u64>,
    /// If `entry` is that function instead of the kernel, the call that it stands for.
    pub failed: Option<FailedAssertion>,
}

impl Job<'_> {
    pub fn lift(&self, source: &Arc<Source>) -> Result<Kernel, Refusal> {
        gfx12::check_descriptor(self.descriptor, self.metadata)?;
        let mut signature = signature(self.metadata)?;

        // Few kernels change the float mode, so the first try takes it to be fixed.
        let mut wave = self.lift_code(0)?;
        if wave.changed_mode.get() != 0 {
            wave = self.lift_code(wave.changed_mode.get())?;
        }

        signature.amd_abi = true;
        signature.short_addresses = wave.cuts_addresses.get();
        let mut builder = wave.ir.into_builder();
        builder.signature = signature;
        let mut kernel = builder
            .finish(source.clone())
            .map_err(|error| error.to_string())?;
        super::services::forget_unused(&mut kernel);
        Ok(kernel)
    }

    /// Lifts the code, taking the bits of MODE outside `variable_mode` to keep their first values.
    fn lift_code(&self, variable_mode: i64) -> Result<WaveState, Refusal> {
        let wave = gfx12::start_wave(self.descriptor, self.metadata, variable_mode);
        if let Some(failed) = &self.failed {
            failed.restore(&wave);
        }

        let mut lifter = Lifter {
            job: self,
            wave: &wave,
            functions: FxHashMap::default(),
            call_stack: Vec::new(),
            budget: MAX_INSTRUCTIONS,
        };

        lifter.function(self.entry, None)?;
        Ok(wave)
    }

    /// The device address of an `offset` in the image.
    fn address(&self, offset: u32) -> u64 {
        self.base.wrapping_add(offset.into())
    }
}

/// Where an inlined function returns to.
#[derive(Clone, Copy)]
struct Return {
    /// The IR block that holds the function. Returning breaks out of it.
    block: Label,
    /// The offset of the instruction after the call.
    offset: u32,
}

struct Lifter<'a> {
    job: &'a Job<'a>,
    wave: &'a WaveState,
    /// The functions explored so far, by entry.
    functions: FxHashMap<u32, Rc<Function>>,
    /// The entries of the functions being lifted.
    call_stack: Vec<u32>,
    /// How many more instructions may be lifted.
    budget: usize,
}
