//! A kernel together with the code that has been compiled for it.

use crate::capabilities::Capabilities;
use crate::context::Arrays;
use crate::cranelift::{self, Machine};
use crate::interleave::interleave;
use crate::lower::lower;
use crate::options::{Optimisation, Options, Switches};
use crate::passes::{Increment, Optimised, optimise};
use crate::plan::{self, ConstantLanes, Plan, RegInfo, SlotInfo, Stage};
use crate::runner::Context;
use crate::screening::{Screened, Screening};
use crate::service::Shortcut;
use crate::variant::{Variant, Variants};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};
use wavejit_ir::instrument::screen::Probes;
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

impl CompileError {
    fn new(error: impl std::fmt::Display) -> Self {
        Self(error.to_string())
    }
}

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
    /// The plan as lowering makes it, whatever the machine.
    pub lowered: String,
    /// The plan as it is emitted: legalised, in stretches, and with homes.
    pub plan: String,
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
    /// The arguments on which the code depends.
    increments: Vec<Increment>,
    pub machine: Machine,
    /// For each of the machine's calls.
    pub shortcuts: Vec<Option<Box<Shortcut>>>,
    pub arrays: Arrays,
    pub regs: Vec<RegInfo>,
    pub slots: Vec<SlotInfo>,
    pub tables: Vec<ConstantLanes>,
    context_bytes: u32,
    frame_bytes: u32,
    /// Kept, since working it out divides and every service call asks.
    waves: u32,
    pub has_segments: bool,
    /// Whether its contexts have the fields of [`crate::context::pause`].
    pub yields: bool,
    /// The fuel that a workgroup burns outside its loops, roughly.
    pub workgroup_cost: i64,
    spare_contexts: Mutex<Vec<Context>>,
}

impl Compiled {
    /// The contexts that earlier launches have left for later ones.
    pub fn spare_contexts(&self) -> MutexGuard<'_, Vec<Context>> {
        self.spare_contexts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// The offset in the context of the frame of the wave that has this turn.
    pub fn frame_at(&self, turn: u32) -> u32 {
        self.context_bytes + turn * self.frame_bytes
    }

    /// The size of a context with its frames.
    pub fn total_bytes(&self) -> usize {
        self.frame_at(self.waves) as usize
    }
}

/// Runnable code for launches of one shape. Dropping it frees the machine code.
pub struct Code {
    pub(crate) main: Compiled,
    /// For the workgroups that are partial along their rows, if their lanes lie differently.
    pub(crate) edge: Option<Compiled>,
    /// Those of the launches that this code serves.
    variants: Variants,
    used: Vec<Optimisation>,
    probes: Probes,
}

impl Code {
    /// The optimisations that changed this code.
    pub fn optimisations_used(&self) -> Vec<Optimisation> {
        self.used.clone()
    }

    /// What its probes stand for, if it is [for the screen](Program::for_screening).
    pub fn probes(&self) -> &Probes {
        &self.probes
    }

    pub(crate) fn fits(&self, dispatch: &Dispatch) -> bool {
        self.variants == Variants::of(dispatch, self.variants.main.capabilities)
            && self.agrees_with(dispatch.kernarg)
    }

    fn agrees_with(&self, kernarg: &[u8]) -> bool {
        let compiled = std::iter::once(&self.main).chain(&self.edge);
        let mut increments = compiled.flat_map(|compiled| &compiled.increments);
        increments.all(|increment| increment.agrees_with(kernarg))
    }
}

/// A kernel, taken as far as the code generator.
struct Planned {
    optimised: Kernel,
    increments: Vec<Increment>,
    arrays: Arrays,
    plan: Plan,
    accesses: Vec<(Loc, AccessKind, AccessShape)>,
}

/// The fuel that a workgroup burns outside its loops, roughly: it is charged as one round of a
/// loop for each wave, and a little for clearing its arrays.
fn workgroup_cost(plan: &Plan, arrays: &Arrays) -> i64 {
    const PER_WAVE: i64 = 4;
    const BYTES_CLEARED_PER_UNIT: u32 = 256;
    let waves = i64::from(plan.variant.waves());
    waves * (PER_WAVE + plan.slots.len() as i64) + i64::from(arrays.bytes / BYTES_CLEARED_PER_UNIT)
}

/// A kernel, compiled on demand for each shape of launch.
pub struct Program {
    kernel: Arc<Kernel>,
    options: Options,
    capabilities: Capabilities,
    screening: Option<Screening>,
    /// Generated code is safe only for a well-formed kernel, and anyone can make a `Kernel`.
    verified: OnceLock<Result<(), VerifyError>>,
    cache: RwLock<VecDeque<Arc<Code>>>,
}

impl Program {
    /// Compiles nothing yet. The kernel is verified before its first compilation.
    pub fn new(kernel: Arc<Kernel>, options: Options) -> Self {
        Self {
            kernel,
            capabilities: Capabilities::of(options.extension()),
            options,
            screening: None,
            verified: OnceLock::new(),
            cache: RwLock::default(),
        }
    }

    /// A program whose code has the probes of the checker's screen.
    pub fn for_screening(kernel: Arc<Kernel>, options: Options, screening: Screening) -> Self {
        Self {
            screening: Some(screening),
            ..Self::new(kernel, options)
        }
    }

    fn screened<'a>(&self, dispatch: &'a Dispatch<'a>) -> Option<Screened<'a>> {
        let screening = self.screening?;
        Some(Screened {
            dispatch,
            screening,
        })
    }

    /// The code for a launch, from the cache if it is there.
    pub fn specialise(&self, dispatch: &Dispatch) -> Result<Arc<Code>, CompileError> {
        let variants = Variants::of(dispatch, self.capabilities);
        if let Some(code) = self.cached(variants, dispatch) {
            return Ok(code);
        }

        let switches = Switches::new(&self.options);
        let mut probes = Probes::default();
        let mut compile =
            |variant| with_ieee_floats(|| self.compile(variant, dispatch, &switches, &mut probes));
        let code = Arc::new(Code {
            main: compile(variants.main)?,
            edge: variants.edge.map(compile).transpose()?,
            variants,
            used: switches.used(),
            probes,
        });

        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        if cache.len() == MAX_CACHED {
            cache.pop_front();
        }
        cache.push_back(code.clone());
        Ok(code)
    }

    fn cached(&self, variants: Variants, dispatch: &Dispatch) -> Option<Arc<Code>> {
        let screened = self.screened(dispatch);
        let cache = self.cache.read().unwrap_or_else(PoisonError::into_inner);
        let mut newest_first = cache.iter().rev();
        newest_first
            .find(|code| {
                code.variants == variants
                    && code.agrees_with(dispatch.kernarg)
                    && screened.is_none_or(|launch| code.probes.suit(&launch))
            })
            .cloned()
    }

    /// Compiles for a launch, and gives the stages in place of the code.
    pub fn explain(&self, dispatch: &Dispatch) -> Result<Explanation, CompileError> {
        let switches = Switches::new(&self.options);
        let variant = Variants::of(dispatch, self.capabilities).main;

        let mut lowered = String::new();
        let keep_text = |plan: &Plan| lowered = plan.to_string();
        let planned = with_ieee_floats(|| {
            self.plan(
                &variant,
                dispatch,
                &switches,
                &mut Probes::default(),
                keep_text,
            )
        })?;
        let listings = cranelift::listings(&planned.plan, &self.options, &switches)?;
        Ok(Explanation {
            optimised: planned.optimised,
            lowered,
            plan: planned.plan.to_string(),
            clif: listings.clif,
            asm: listings.asm,
            accesses: planned.accesses,
        })
    }

    /// [`Explanation::accesses`] alone, for which no code is made.
    pub fn accesses(
        &self,
        dispatch: &Dispatch,
    ) -> Result<Vec<(Loc, AccessKind, AccessShape)>, CompileError> {
        let switches = Switches::new(&self.options);
        let variant = Variants::of(dispatch, self.capabilities).main;
        with_ieee_floats(|| {
            let (optimised, _) =
                self.optimise(&variant, dispatch, &switches, &mut Probes::default())?;
            let variant = &optimised.variant;
            let arrays = self.arrays(&optimised, &switches);
            Ok(lower(&optimised, variant, &arrays, &switches).accesses)
        })
    }

    fn arrays(&self, optimised: &Optimised, switches: &Switches) -> Arrays {
        let variant = &optimised.variant;
        let mut arrays = Arrays::of(&self.kernel, variant);
        arrays.include_added(&optimised.kernel, variant);
        interleave(&mut arrays, &optimised.kernel, variant, switches);
        arrays
    }

    fn optimise(
        &self,
        variant: &Variant,
        dispatch: &Dispatch,
        switches: &Switches,
        probes: &mut Probes,
    ) -> Result<(Optimised, Vec<Increment>), CompileError> {
        let verify_kernel = || wavejit_ir::verify(&self.kernel);
        if let Err(error) = self.verified.get_or_init(verify_kernel) {
            return Err(CompileError::new(error));
        }
        optimise(
            &self.kernel,
            variant,
            dispatch.kernarg,
            switches,
            self.options.verify,
            self.screened(dispatch).map(|launch| (launch, probes)),
        )
        .map_err(CompileError::new)
    }

    /// Runs every stage before the code generator. `on_lowered` sees the plan before it is legalised.
    fn plan(
        &self,
        variant: &Variant,
        dispatch: &Dispatch,
        switches: &Switches,
        probes: &mut Probes,
        on_lowered: impl FnOnce(&Plan),
    ) -> Result<Planned, CompileError> {
        let (optimised, increments) = self.optimise(variant, dispatch, switches, probes)?;

        let variant = &optimised.variant;
        let arrays = self.arrays(&optimised, switches);
        let mut lowered = lower(&optimised, variant, &arrays, switches);
        self.verify(&lowered.builder.plan, Stage::Lowered)?;
        on_lowered(&lowered.builder.plan);

        plan::legalise(&mut lowered.builder);
        let mut plan = lowered.builder.plan;
        plan.finish(switches);
        self.verify(&plan, Stage::Finished)?;

        let frames = u64::from(plan.frame_bytes) * u64::from(variant.waves());
        let bytes = u64::from(plan.context_bytes) + frames;
        if bytes > MAX_CONTEXT_BYTES {
            return Err(CompileError(format!(
                "a workgroup would need {bytes} bytes of state; the limit is {MAX_CONTEXT_BYTES}"
            )));
        }
        Ok(Planned {
            optimised: optimised.kernel,
            increments,
            arrays,
            plan,
            accesses: lowered.accesses,
        })
    }

    fn verify(&self, plan: &Plan, stage: Stage) -> Result<(), CompileError> {
        if self.options.verify {
            plan::verify(plan, stage).map_err(CompileError::new)?;
        }
        Ok(())
    }

    fn compile(
        &self,
        variant: Variant,
        dispatch: &Dispatch,
        switches: &Switches,
        probes: &mut Probes,
    ) -> Result<Compiled, CompileError> {
        let Planned {
            plan,
            arrays,
            increments,
            ..
        } = self.plan(&variant, dispatch, switches, probes, |_| {})?;
        let machine = Machine::compile(&self.kernel.name, &plan, &self.options, switches)?;
        let shortcut = |call| Shortcut::of(call, &plan.regs, &plan.variant);
        Ok(Compiled {
            variant: plan.variant,
            increments,
            shortcuts: machine.calls.all.iter().map(shortcut).collect(),
            context_bytes: machine.context_bytes,
            machine,
            has_segments: plan.has_segments(),
            yields: self.kernel.yields(),
            workgroup_cost: workgroup_cost(&plan, &arrays),
            arrays,
            frame_bytes: plan.frame_bytes,
            waves: variant.waves(),
            regs: plan.regs,
            slots: plan.slots,
            tables: plan.tables,
            spare_contexts: Mutex::default(),
        })
    }
}
