//! Turns a plan into machine code. No other module sees Cranelift's types.

mod function;
mod ops;
mod stretch;
mod strip;
mod transfer;
mod vector;

use crate::options::{Options, Switches, Target};
use crate::plan::{BlockId, Call, Plan};
use crate::program::CompileError;
use crate::service;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, Signature, types};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, print_errors};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};
use std::mem::ManuallyDrop;
use std::sync::Mutex;

/// What a function returns when the workgroup has finished or stopped. Otherwise it returns the block to go on at.
const DONE: u32 = u32::MAX;

type Function = unsafe extern "C" fn(context: *mut u8, block: u32) -> u32;

/// Owns executable memory.
struct Owner(ManuallyDrop<JITModule>);

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the module is not used again. Its functions are reached only through the `Machine` that holds
        // this owner, so none is running.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

/// The machine code of one plan.
pub struct Machine {
    /// The mutex only makes the module `Sync`; nothing locks it.
    _owner: Mutex<Owner>,
    /// The function that holds each block.
    functions: Vec<Function>,
    /// The calls of the service, by the number that the code passes.
    pub calls: Vec<Call>,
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
    let without: &[&str] = match options.target {
        Target::NoAvx512 => &["has_avx512"],
        Target::NoAvx2 => &["has_avx", "has_fma"],
        Target::Host | Target::Aarch64 => &[],
    };
    let features: Vec<_> = isa.iter().map(|setting| setting.name).collect();
    for feature in features
        .into_iter()
        .filter(|name| without.iter().any(|prefix| name.starts_with(prefix)))
    {
        isa.set(feature, "false").map_err(failed)?;
    }
    isa.finish(settings::Flags::new(flags)).map_err(failed)
}

// Cranelift calls these on a machine without fused multiply-add.
extern "C" fn fma_f32(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

extern "C" fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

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
    let callee = b.ins().iconst(
        types::I64,
        (service::serve as *const ()).expose_provenance() as i64,
    );
    let (callee_signature, args) = (
        b.import_signature(signature(isa.default_call_conv())),
        b.block_params(block).to_vec(),
    );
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
        let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
        builder.symbols([
            ("fmaf", fma_f32 as *const u8),
            ("fma", fma_f64 as *const u8),
        ]);
        let mut owner = Owner(ManuallyDrop::new(JITModule::new(builder)));
        let module = &mut *owner.0;
        let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        // Under `perf record`, Cranelift tells perf these names.
        let define = |module: &mut JITModule, context: &mut Context, part: &str| {
            let name = format!("wavejit::{}::{part}", name.escape_debug());
            let id = module
                .declare_function(&name, Linkage::Local, &context.func.signature)
                .map_err(failed)?;
            module
                .define_function(id, context)
                .map_err(|error| failed(format!("{error:?}")))?;
            context.clear();
            Ok(id)
        };
        build_trampoline(&mut context.func, &mut scratch, &isa);
        let trampoline = define(module, &mut context, "service")?;
        let mut emitter = function::Shared::new(plan, &isa, switches);
        let mut defined = Vec::new();
        for blocks in parts(plan) {
            let service = module.declare_func_in_func(trampoline, &mut context.func);
            emitter.emit(blocks, &mut context.func, &mut scratch, service);
            defined.push(define(module, &mut context, &defined.len().to_string())?);
        }
        module.finalize_definitions().map_err(failed)?;
        let addresses: Vec<_> = defined
            .iter()
            .map(|&id| module.get_finalized_function(id))
            .collect();
        // SAFETY: each address is that of a finalised function with this signature, in the host's convention.
        let function_of =
            |part: usize| unsafe { std::mem::transmute::<*const u8, Function>(addresses[part]) };
        let functions = plan
            .blocks
            .iter()
            .map(|block| function_of(block.part))
            .collect();
        Ok(Self {
            _owner: Mutex::new(owner),
            functions,
            calls: emitter.calls,
        })
    }

    /// Runs one workgroup.
    ///
    /// # Safety
    /// `context` must be laid out and filled in for this plan as the `context` module says, with windows and an
    /// environment that stay valid, and nothing else may use it meanwhile.
    pub unsafe fn run(&self, context: *mut u8) {
        let mut block = 0;
        while block != DONE {
            // SAFETY: the code touches only the context, and bytes of the windows that its checks have passed.
            block = unsafe { self.functions[block as usize](context, block) };
        }
    }
}

/// The plan as Cranelift's IR, and as assembly.
pub fn listings(
    plan: &Plan,
    options: &Options,
    switches: &Switches,
) -> Result<(String, String), CompileError> {
    let isa = isa_for(options)?;
    let (mut clif, mut asm) = (String::new(), String::new());
    let mut emitter = function::Shared::new(plan, &isa, switches);
    for blocks in parts(plan) {
        let mut context = Context::new();
        let signature = context
            .func
            .import_signature(signature(CallConv::PreserveAll));
        let name = ir::ExternalName::testcase("service");
        let service = context.func.import_function(ir::ExtFuncData {
            name,
            signature,
            colocated: true,
            patchable: false,
        });
        emitter.emit(
            blocks,
            &mut context.func,
            &mut FunctionBuilderContext::new(),
            service,
        );
        clif += &context.func.display().to_string();
        context.set_disasm(true);
        let code = context.compile(&*isa, &mut ControlPlane::default());
        let code =
            code.map_err(|error| failed(print_errors::pretty_error(error.func, error.inner)))?;
        asm += code.vcode.as_deref().unwrap_or_default();
    }
    Ok((clif, asm))
}
