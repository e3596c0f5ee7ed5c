//! A kernel together with the code that has been compiled for it.

use crate::context::Arrays;
use crate::cranelift::{self, Machine};
use crate::lower::{Lowered, lower};
use crate::options::{Optimisation, Options, Switches};
use crate::passes::{Optimised, optimise};
use crate::plan::{RegInfo, SlotInfo};
use crate::runner::Context;
use crate::service::Shortcut;
use crate::variant::Variant;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use wavejit_ir::{AccessKind, Kernel, Loc, VerifyError};
use wavejit_memory::{Dispatch, with_ieee_floats};

/// Launch shapes whose code a program keeps. The oldest goes first.
const MAX_CACHED: usize = 64;
/// Offsets into a context must fit in an instruction.
const MAX_CONTEXT_BYTES: u64 = 1 << 30;

/// Why a kernel could not be compiled.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct CompileError(pub(crate) String);

/// How the addresses of an access lie across the lanes of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessShape {
    /// All lanes use one element.
    Uniform,
    /// Adjacent lanes use adjacent elements.
    Contiguous,
    /// Adjacent lanes use elements a fixed distance apart.
    Strided,
    /// Each lane has its own address.
    Scattered,
}

/// The stages of one compilation, for people to read.
pub struct Explanation {
    /// The kernel after the passes.
    pub optimised: Kernel,
    /// Cranelift's IR.
    pub clif: String,
    /// The machine code.
    pub asm: String,
    /// Each access that is left, in program order.
    pub accesses: Vec<(Loc, AccessKind, AccessShape)>,
}

/// The code of one variant, and what running it needs.
pub(crate) struct Compiled {
    pub variant: Variant,
    pub machine: Machine,
    /// For each of the machine's calls.
    pub shortcuts: Vec<Option<Box<Shortcut>>>,
    pub arrays: Arrays,
    pub regs: Vec<RegInfo>,
    pub slots: Vec<SlotInfo>,
    pub tables: Vec<(u32, Box<[u32]>)>,
    context_bytes: u32,
    frame_bytes: u32,
    /// Kept, since working it out divides and every service call asks.
    waves: u32,
    pub has_segments: bool,
    /// The fuel that a workgroup burns outside its loops, roughly.
    pub workgroup_cost: i64,
    pub spare_contexts: Mutex<Vec<Context>>,
}

impl Compiled {
    pub fn frame_at(&self, wave: u32) -> u32 {
        self.context_bytes + wave * self.frame_bytes
    }

    /// The size of a context with its frames.
    pub fn total_bytes(&self) -> usize {
        self.frame_at(self.waves) as usize
    }
}

/// Runnable code for launches of one shape. Dropping it frees the machine code.
pub struct Code {
    pub(crate) main: Compiled,
    /// For the workgroups that are partial in x, if their lanes lie differently.
    pub(crate) edge: Option<Compiled>,
    /// What [`Variant::of`] gives for the launches that this code serves.
    variants: (Variant, Option<Variant>),
    used: Vec<Optimisation>,
}

impl Code {
    /// The optimisations that changed this code.
    pub fn optimisations_used(&self) -> Vec<Optimisation> {
        self.used.clone()
    }

    pub(crate) fn fits(&self, dispatch: &Dispatch) -> bool {
        self.variants == Variant::of(dispatch)
    }
}

/// A kernel, compiled on demand for each shape of launch.
pub struct Program {
    kernel: Arc<Kernel>,
    options: Options,
    /// Generated code is safe only for a well-formed kernel, and anyone can make a `Kernel`.
    verified: OnceLock<Result<(), VerifyError>>,
    cache: RwLock<VecDeque<Arc<Code>>>,
}

impl Program {
    /// Compiles nothing yet. The kernel is verified before its first compilation.
    pub fn new(kernel: Arc<Kernel>, options: Options) -> Self {
        Self {
            kernel,
            options,
            verified: OnceLock::new(),
            cache: RwLock::default(),
        }
    }

    /// The code for a launch, from the cache if it is there.
    pub fn specialise(&self, dispatch: &Dispatch) -> Result<Arc<Code>, CompileError> {
        let variants @ (main, edge) = Variant::of(dispatch);
        let find = |cache: &VecDeque<Arc<Code>>| {
            cache
                .iter()
                .rev()
                .find(|code| code.variants == variants)
                .cloned()
        };
        if let Some(code) = find(&self.cache.read().unwrap_or_else(PoisonError::into_inner)) {
            return Ok(code);
        }
        let switches = Switches::new(&self.options);
        let compile = |variant| with_ieee_floats(|| self.compile(variant, &switches));
        let main = compile(main)?;
        let edge = edge.map(compile).transpose()?;
        let code = Arc::new(Code {
            main,
            edge,
            variants,
            used: switches.used(),
        });
        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        if cache.len() == MAX_CACHED {
            cache.pop_front();
        }
        cache.push_back(code.clone());
        Ok(code)
    }

    /// Compiles for a launch, and gives the stages in place of the code.
    pub fn explain(&self, dispatch: &Dispatch) -> Result<Explanation, CompileError> {
        let switches = Switches::new(&self.options);
        let (optimised, _, lowered) =
            with_ieee_floats(|| self.plan(&Variant::of(dispatch).0, &switches))?;
        let (clif, asm) = cranelift::listings(&lowered.plan, &self.options, &switches)?;
        Ok(Explanation {
            optimised: optimised.kernel,
            clif,
            asm,
            accesses: lowered.accesses,
        })
    }

    fn plan(
        &self,
        variant: &Variant,
        switches: &Switches,
    ) -> Result<(Optimised, Arrays, Lowered), CompileError> {
        let verified = self
            .verified
            .get_or_init(|| wavejit_ir::verify(&self.kernel));
        if let Err(error) = verified {
            return Err(CompileError(error.to_string()));
        }

        let optimised = optimise(&self.kernel, variant, switches, self.options.verify);
        let optimised = optimised.map_err(|error| CompileError(error.to_string()))?;
        let arrays = Arrays::of(&self.kernel, variant);
        let lowered = lower(&optimised, variant, &arrays, switches);
        let bytes = u64::from(lowered.plan.context_bytes)
            + u64::from(lowered.plan.frame_bytes) * u64::from(variant.waves());
        if bytes > MAX_CONTEXT_BYTES {
            return Err(CompileError(format!(
                "a workgroup would need {bytes} bytes of state; the limit is {MAX_CONTEXT_BYTES}"
            )));
        }
        Ok((optimised, arrays, lowered))
    }

    fn compile(&self, variant: Variant, switches: &Switches) -> Result<Compiled, CompileError> {
        let (_, arrays, Lowered { plan, .. }) = self.plan(&variant, switches)?;
        let machine = Machine::compile(&self.kernel.name, &plan, &self.options, switches)?;
        let has_segments = plan.has_segments();
        Ok(Compiled {
            variant: plan.variant,
            shortcuts: machine
                .calls
                .iter()
                .map(|call| Shortcut::of(call, &plan.regs, &plan.variant))
                .collect(),
            machine,
            has_segments,
            workgroup_cost: i64::from(variant.waves()) * (4 + plan.slots.len() as i64)
                + i64::from(arrays.bytes / 256),
            arrays,
            context_bytes: plan.context_bytes,
            frame_bytes: plan.frame_bytes,
            waves: variant.waves(),
            regs: plan.regs,
            slots: plan.slots,
            tables: plan.tables,
            spare_contexts: Mutex::default(),
        })
    }
}
