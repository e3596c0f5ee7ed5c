//! Turns a plan into machine code. No other module sees Cranelift's types.
//!
//! `function` emits blocks, and `step` their scalar steps. `stretch` makes the loop of each stretch,
//! in the shape that `strip_shape` picks; `strip` and `transfer` fill one round of it. `ops` and
//! `vector` have the instructions for each operation, and `link` makes the result executable.
//! Where `crate::wide` has made the stretches instead, `units` calls those.

mod function;
mod link;
mod ops;
mod scalar_loops;
mod step;
mod stretch;
mod strip;
mod strip_shape;
mod transfer;
mod units;
mod vector;

use crate::options::{Options, Switches, Target};
use crate::plan::{BlockId, Plan};
use crate::program::CompileError;
use crate::service::{self, Calls};
use crate::wide::Units;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, Signature, types};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, print_errors};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use link::{CodeMemory, Linker};
use std::sync::Mutex;
use wavejit_routines::Extension;

/// What a function returns when the workgroup has finished or stopped. Otherwise it returns the block to go on at.
const DONE: u32 = u32::MAX;

type Function = unsafe extern "C" fn(context: *mut u8, block: u32) -> u32;

/// The number of the trampoline among a plan's functions. Any units follow, and then its parts.
const TRAMPOLINE: u32 = 0;

/// The machine code of one plan.
pub struct Machine {
    /// The mutex only makes the module `Sync`; nothing locks it.
    _memory: Mutex<CodeMemory>,
    /// The function that holds each block.
    functions: Vec<Function>,
    pub calls: Calls,
    extension: Option<Extension>,
    /// The bytes of the context that the code needs before the frames.
    pub context_bytes: u32,
}

fn failed(error: impl std::fmt::Display) -> CompileError {
    CompileError(format!("Cranelift failed, please report it: {error}"))
}

fn isa_for(options: &Options) -> Result<OwnedTargetIsa, CompileError> {
    let mut flags = settings::builder();
    let verify = if options.verify { "true" } else { "false" };

    // The plan is already optimised, and Cranelift's own passes would reorder the stretches for the worse.
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_verifier", verify),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(failed)?;
    }

    let mut isa = match options.target {
        Target::Aarch64 if !cfg!(target_arch = "aarch64") => {
            isa::lookup_by_name("aarch64-unknown-linux-gnu").map_err(failed)?
        }
        _ => cranelift_native::builder()
            .map_err(|why| CompileError(format!("this machine is not supported: {why}")))?,
    };

    // Switch off the features that the target leaves out, by the starts of their names.
    let left_out: &[&str] = match options.target {
        Target::NoAvx512 => &["has_avx512"],
        Target::NoAvx2 => &["has_avx", "has_fma"],
        Target::Host | Target::Aarch64 => &[],
    };
    let features: Vec<_> = isa.iter().map(|setting| setting.name).collect();
    for feature in features {
        if left_out.iter().any(|prefix| feature.starts_with(prefix)) {
            isa.set(feature, "false").map_err(failed)?;
        }
    }
    isa.finish(settings::Flags::new(flags)).map_err(failed)
}

/// The parameters of every function here: the context, and the number of a block or a call.
fn signature(convention: CallConv) -> Signature {
    let mut signature = Signature::new(convention);
    signature.params = vec![AbiParam::new(types::I64), AbiParam::new(types::I32)];
    signature
}

/// Calls the service and keeps every register, so that a slow path costs the code around it nothing.
fn build_trampoline(
    function: &mut ir::Function,
    scratch: &mut FunctionBuilderContext,
    isa: &OwnedTargetIsa,
) {
    function.signature = signature(CallConv::PreserveAll);
    let mut b = FunctionBuilder::new(function, scratch);
    let block = b.create_block();
    b.append_block_params_for_function_params(block);
    b.switch_to_block(block);

    let address = (service::serve as *const ()).expose_provenance();
    let callee = b.ins().iconst(types::I64, address as i64);
    let callee_signature = b.import_signature(signature(isa.default_call_conv()));
    let args = b.block_params(block).to_vec();
    b.ins().call_indirect(callee_signature, callee, &args);
    b.ins().return_(&[]);

    b.seal_all_blocks();
    b.finalize(isa.frontend_config());
}

/// The blocks of each function.
fn parts(plan: &Plan) -> impl Iterator<Item = &[BlockId]> {
    plan.order
        .chunk_by(|&a, &b| plan.block(a).part == plan.block(b).part)
}

impl Machine {
    pub fn compile(
        name: &str,
        plan: &Plan,
        options: &Options,
        switches: &Switches,
    ) -> Result<Self, CompileError> {
        if options.target == Target::Aarch64 && !cfg!(target_arch = "aarch64") {
            return Err(CompileError(
                "code for aarch64 cannot run on this machine".into(),
            ));
        }
        let isa = isa_for(options)?;
        let mut linker = Linker::new(isa.clone());
        let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        let name = name.escape_debug();

        build_trampoline(&mut context.func, &mut scratch, &isa);
        linker.add(format!("wavejit::{name}::service"), &mut context)?;

        let mut calls = Calls::default();
        let units = Units::emit(plan, switches, &mut calls, false);
        if let Some(units) = units.as_ref().filter(|units| !units.bytes.is_empty()) {
            let bits = 8 * plan.variant.capabilities.vector_bytes();
            linker.add_units(format!("wavejit::{name}::lanes{bits}"), &units.bytes);
        }
        let first_part = linker.len();

        let mut emitter = function::PlanEmitter::new(plan, &isa, switches, units.as_ref(), calls);
        for (number, blocks) in parts(plan).enumerate() {
            let trampoline_signature = signature(CallConv::PreserveAll);
            let service = link::import(&mut context.func, TRAMPOLINE, trampoline_signature);
            emitter.emit(blocks, &mut context.func, &mut scratch, service);
            linker.add(format!("wavejit::{name}::{number}"), &mut context)?;
        }

        let (memory, addresses) = linker.link()?;
        let addresses = &addresses[first_part..];
        // SAFETY: each address is that of a finalised function with this signature, in the host's convention.
        let function_of =
            |part: usize| unsafe { std::mem::transmute::<*const u8, Function>(addresses[part]) };
        let functions = plan
            .blocks
            .iter()
            .map(|block| function_of(block.part))
            .collect();
        Ok(Self {
            _memory: Mutex::new(memory),
            functions,
            calls: emitter.calls,
            extension: plan.variant.capabilities.extension,
            context_bytes: units
                .as_ref()
                .map_or(plan.context_bytes, |units| units.context_bytes),
        })
    }

    /// Runs one workgroup.
    ///
    /// # Safety
    /// `context` must be laid out and filled in for this plan as the `context` module says, with windows and an
    /// environment that stay valid, and nothing else may use it meanwhile.
    pub unsafe fn run(&self, context: *mut u8) {
        let mut block = BlockId::ENTRY.0;
        while block != DONE {
            // SAFETY: the code touches only the context, and bytes of the windows that its checks have passed.
            block = unsafe { self.functions[block as usize](context, block) };
        }
        if let Some(extension) = self.extension {
            extension.clear_upper_parts();
        }
    }
}

/// A plan as Cranelift's IR, and as assembly.
pub struct Listings {
    pub clif: String,
    pub asm: String,
}

pub fn listings(
    plan: &Plan,
    options: &Options,
    switches: &Switches,
) -> Result<Listings, CompileError> {
    let isa = isa_for(options)?;
    let (mut clif, mut asm) = (String::new(), String::new());
    let mut calls = Calls::default();
    let units = Units::emit(plan, switches, &mut calls, true);
    let mut emitter = function::PlanEmitter::new(plan, &isa, switches, units.as_ref(), calls);
    for blocks in parts(plan) {
        let mut context = Context::new();
        let trampoline_signature = signature(CallConv::PreserveAll);
        let service = link::import(&mut context.func, TRAMPOLINE, trampoline_signature);
        let mut scratch = FunctionBuilderContext::new();
        emitter.emit(blocks, &mut context.func, &mut scratch, service);
        clif += &context.func.display().to_string();

        context.set_disasm(true);
        let code = context
            .compile(&*isa, &mut ControlPlane::default())
            .map_err(|error| failed(print_errors::pretty_error(error.func, error.inner)))?;
        let text = code.vcode.clone().unwrap_or_default();
        let code_offset = units.as_ref().map_or(0, |units| units.code_offset);
        asm += &link::name_callees(text, &context.func, code_offset);
    }
    asm.extend(units.map(|units| units.listing));
    Ok(Listings { clif, asm })
}
