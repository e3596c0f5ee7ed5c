//! Puts compiled functions into executable memory.
//!
//! They call the service's trampoline by a relative address, which reaches 2 GiB on x86-64 and
//! 128 MiB on aarch64. Separate mappings may lie further apart than that, with a large buffer
//! between them, so all the functions of a plan go into one mapping that is sized for them.

use super::failed;
use crate::context::CACHE_LINE;
use crate::program::CompileError;
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self, Signature};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{
    FuncId, Linkage, Module, ModuleReloc, ModuleRelocTarget, default_libcall_names,
};
use std::mem::ManuallyDrop;

/// The arena grows by whole pages, so a function may need its size rounded up to one.
const LARGEST_PAGE: usize = 64 << 10;

// The namespaces of callees. A function goes by its number, and a unit by its offset.
const FUNCTIONS: u32 = 0;
const UNITS: u32 = 1;

/// A compiled function that has no address yet.
struct Unlinked {
    /// What `perf` calls it.
    name: String,
    signature: Signature,
    code: Vec<u8>,
    alignment: u64,
    relocations: Vec<ModuleReloc>,
}

/// Collects the functions of one plan. Each is known by its number, in the order of adding.
pub struct Linker {
    isa: OwnedTargetIsa,
    functions: Vec<Unlinked>,
    /// The number of the function that holds all the units.
    units: u32,
}

/// Lets `caller` call the function with this number.
pub fn import(caller: &mut ir::Function, number: u32, signature: Signature) -> ir::FuncRef {
    let signature = caller.import_signature(signature);
    import_name(
        caller,
        ir::UserExternalName::new(FUNCTIONS, number),
        signature,
    )
}

/// Lets `caller` call the unit that starts at this byte of those given to [`Linker::add_units`].
pub fn import_unit(caller: &mut ir::Function, offset: u32, signature: ir::SigRef) -> ir::FuncRef {
    import_name(caller, ir::UserExternalName::new(UNITS, offset), signature)
}

fn import_name(
    caller: &mut ir::Function,
    name: ir::UserExternalName,
    signature: ir::SigRef,
) -> ir::FuncRef {
    let name = caller.declare_imported_user_function(name);
    caller.import_function(ir::ExtFuncData {
        name: ir::ExternalName::user(name),
        signature,
        colocated: true,
        patchable: false,
    })
}

/// Puts names in place of the numbers by which `caller`'s assembly knows its callees.
/// `code_offset` is where the units' code starts among their bytes.
pub fn name_callees(mut assembly: String, caller: &ir::Function, code_offset: u32) -> String {
    for (reference, callee) in caller.params.user_named_funcs() {
        let name = match callee.namespace {
            UNITS => crate::wide::unit_name(callee.index - code_offset),
            _ => "service".into(),
        };
        assembly = assembly.replace(&format!("User({reference})"), &name);
    }
    assembly
}

impl Linker {
    pub fn new(isa: OwnedTargetIsa) -> Self {
        Self {
            isa,
            functions: Vec::new(),
            units: 0,
        }
    }

    /// The number of functions so far.
    pub fn len(&self) -> usize {
        self.functions.len()
    }

    /// Adds the code and the constants of a plan's units, before any function that calls one.
    pub fn add_units(&mut self, name: String, bytes: &[u8]) {
        self.units = self.functions.len() as u32;
        self.functions.push(Unlinked {
            name,
            signature: Signature::new(self.isa.default_call_conv()),
            code: bytes.to_vec(),
            alignment: CACHE_LINE.into(),
            relocations: Vec::new(),
        });
    }

    /// Makes a call of a unit one into the function that holds them all.
    fn resolve(&self, mut relocation: ModuleReloc) -> ModuleReloc {
        if let ModuleRelocTarget::User {
            namespace: UNITS,
            index: offset,
        } = relocation.name
        {
            relocation.name = ModuleRelocTarget::user(FUNCTIONS, self.units);
            relocation.addend += i64::from(offset);
        }
        relocation
    }

    /// Compiles the function in `context`, and clears that for the next.
    pub fn add(&mut self, name: String, context: &mut Context) -> Result<(), CompileError> {
        let id = FuncId::from_u32(self.functions.len() as u32);
        context
            .compile(&*self.isa, &mut ControlPlane::default())
            .map_err(|error| failed(format!("{:?}", error.inner)))?;

        let compiled = context.compiled_code().expect("it was just compiled");
        let relocations = compiled.buffer.relocs().iter();
        self.functions.push(Unlinked {
            name,
            signature: context.func.signature.clone(),
            code: compiled.code_buffer().to_vec(),
            alignment: compiled.buffer.alignment.into(),
            relocations: relocations
                .map(|relocation| ModuleReloc::from_mach_reloc(relocation, &context.func, id))
                .map(|relocation| self.resolve(relocation))
                .collect(),
        });
        context.clear();
        Ok(())
    }

    /// Gives the executable memory, and the address of each function in it.
    pub fn link(self) -> Result<(CodeMemory, Vec<*const u8>), CompileError> {
        let room = |function: &Unlinked| function.code.len().next_multiple_of(LARGEST_PAGE);
        let bytes = self.functions.iter().map(room).sum();
        let arena = ArenaMemoryProvider::new_with_size(bytes).map_err(|error| {
            CompileError(format!(
                "the host has no room for the machine code: {error}"
            ))
        })?;

        let mut builder = JITBuilder::with_isa(self.isa, default_libcall_names());
        builder.memory_provider(Box::new(arena));
        builder.symbols([
            ("fmaf", fma_f32 as *const u8),
            ("fma", fma_f64 as *const u8),
        ]);
        let mut memory = CodeMemory(ManuallyDrop::new(JITModule::new(builder)));
        let module = &mut *memory.0;

        // The module numbers functions in the order of declaring, as `import` expects.
        let mut ids = Vec::new();
        for function in &self.functions {
            let id = module
                .declare_function(&function.name, Linkage::Local, &function.signature)
                .map_err(failed)?;
            module
                .define_function_bytes(
                    id,
                    function.alignment,
                    &function.code,
                    &function.relocations,
                )
                .map_err(failed)?;
            ids.push(id);
        }
        module.finalize_definitions().map_err(failed)?;

        let addresses = ids.iter().map(|&id| module.get_finalized_function(id));
        let addresses = addresses.collect();
        Ok((memory, addresses))
    }
}

/// Owns executable memory. Whoever calls its functions must keep it alive meanwhile.
pub struct CodeMemory(ManuallyDrop<JITModule>);

impl Drop for CodeMemory {
    fn drop(&mut self) {
        // SAFETY: the module is not used again. Its functions are reached only through the
        // `Machine` that holds this memory, so none is running.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

// Cranelift calls these, by absolute address, on a machine without fused multiply-add.
extern "C" fn fma_f32(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

extern "C" fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cranelift::{isa_for, signature};
    use crate::options::Options;

    /// Other mappings come and go meanwhile, so only one mapping for all can keep them together.
    #[test]
    fn functions_of_any_size_lie_side_by_side() {
        let isa = isa_for(&Options::default()).unwrap();
        let mut linker = Linker::new(isa.clone());
        let sizes = [16, 3 << 20, 4096, 70_000, 16, 1 << 20];
        for (number, size) in sizes.into_iter().enumerate() {
            linker.functions.push(Unlinked {
                name: format!("function{number}"),
                signature: signature(isa.default_call_conv()),
                code: vec![0; size],
                alignment: 16,
                relocations: Vec::new(),
            });
        }

        let (_memory, addresses) = linker.link().unwrap();
        let lowest = addresses.iter().min().unwrap().addr();
        let highest = addresses.iter().max().unwrap().addr();
        assert!(highest - lowest <= sizes.iter().sum::<usize>() + sizes.len() * LARGEST_PAGE);
    }
}
