//! What a compiled program registers before `main`, and a plugin when it is opened: its fat binaries, and the host
//! addresses by which it will name their kernels and variables. Registering reads none of the code.

use crate::allocations::Allocation;
use crate::call::{Address, Out, Result, call, contained, name_at};
use crate::code::{Binary, Function};
use crate::handles::{Handle, Handles, lock};
use crate::status::Status;
use crate::{process, report, scheduler};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_uint};
use std::sync::{Arc, Mutex};

/// What clang passes to `__hipRegisterFatBinary`.
#[repr(C)]
pub struct Wrapper {
    /// [`WRAPPER_MAGIC`].
    pub magic: u32,
    /// 1.
    pub version: u32,
    /// An offload bundle.
    pub image: *const u8,
}

/// "HIPF".
pub const WRAPPER_MAGIC: u32 = 0x4849_5046;

static FAT_BINARIES: Handles<Binary> = Handles::new();

#[derive(Clone)]
enum Symbol {
    Function(Arc<Function>),
    Variable { binary: Arc<Binary>, name: Arc<str> },
}

/// Several source files may register one address, as they do for a template. The first wins while it is loaded.
struct Registry {
    /// By host address, and then by the handle of the fat binary, which rises with time.
    symbols: BTreeMap<(Address, Handle), Symbol>,
    /// The host addresses of each fat binary.
    addresses: BTreeMap<Handle, Vec<Address>>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    symbols: BTreeMap::new(),
    addresses: BTreeMap::new(),
});

fn register(address: Address, fat_binary: Handle, symbol: Symbol) {
    let mut registry = lock(&REGISTRY);
    registry
        .symbols
        .entry((address, fat_binary))
        .or_insert(symbol);
    registry
        .addresses
        .entry(fat_binary)
        .or_default()
        .push(address);
}

fn symbol_at(address: Address) -> Option<Symbol> {
    let registry = lock(&REGISTRY);
    let (_, symbol) = registry
        .symbols
        .range((address, 0)..=(address, Handle::MAX))
        .next()?;
    Some(symbol.clone())
}

/// The kernel that a program names by the address of its stub. A `hipFunction_t` will do too.
pub(crate) fn function_at(stub: Address) -> Result<Arc<Function>> {
    match symbol_at(stub) {
        Some(Symbol::Function(function)) => Ok(function),
        _ => Function::get(stub).map_err(|_| Status::InvalidDeviceFunction),
    }
}

/// The variable that a program names by the address of its shadow in the host.
pub(crate) fn variable_at(shadow: Address) -> Result<Arc<Allocation>> {
    let Some(Symbol::Variable { binary, name }) = symbol_at(shadow) else {
        return Err(Status::InvalidSymbol);
    };
    binary.variable(&name).map_err(|status| match status {
        Status::NotFound => Status::InvalidSymbol,
        other => other,
    })
}

/// Registers the device code of one source file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipRegisterFatBinary(wrapper: Option<&Wrapper>) -> Handle {
    let image = match wrapper {
        Some(wrapper) if wrapper.magic == WRAPPER_MAGIC => wrapper.image,
        _ => {
            report::warn(
                "a fat binary keeps its code outside the program, or is damaged; its kernels cannot run",
            );
            std::ptr::null()
        }
    };
    // SAFETY: the image is part of the program, which unregisters it before it goes.
    FAT_BINARIES.insert(unsafe { Binary::embedded(image) })
}

/// Registers something called `name`. The program expects no answer, so a failure shows when the symbol is used.
///
/// # Safety
/// `name` is null or a C string.
unsafe fn with_binary(
    fat_binary: Handle,
    name: *const c_char,
    body: impl FnOnce(Arc<Binary>, &CStr) -> Result,
) {
    let _ = contained(|| {
        let binary = FAT_BINARIES.get(fat_binary).ok_or(Status::InvalidHandle)?;
        // SAFETY: the caller's promise.
        body(binary, unsafe { name_at(name) }?)
    });
}

/// Registers a kernel. Programs pass six more arguments, which mean nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipRegisterFunction(
    fat_binary: Handle,
    stub: Address,
    _: *const c_char,
    name: *const c_char,
) {
    let body = |binary, name: &_| {
        register(
            stub,
            fat_binary,
            Symbol::Function(Function::new(binary, name)),
        );
        Ok(())
    };
    // SAFETY: the program's promise.
    unsafe { with_binary(fat_binary, name, body) }
}

/// Registers a `__device__` or `__constant__` variable. Its size, among the further arguments, is in the code too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipRegisterVar(
    fat_binary: Handle,
    shadow: Address,
    _: *const c_char,
    name: *const c_char,
) {
    let body = |binary, name: &CStr| {
        let name = name.to_string_lossy().into();
        register(shadow, fat_binary, Symbol::Variable { binary, name });
        Ok(())
    };
    // SAFETY: the program's promise.
    unsafe { with_binary(fat_binary, name, body) }
}

/// Registers a `__managed__` variable, which the host reaches through `pointer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipRegisterManagedVar(
    fat_binary: Handle,
    pointer: *mut Address,
    initial: *const u8,
    name: *const c_char,
    bytes: usize,
    _alignment: c_uint,
) {
    let body = |binary: Arc<Binary>, name: &CStr| {
        let name: Arc<str> = name.to_string_lossy().into();
        // SAFETY: the program gives the variable's initial bytes, and room for its address.
        let start = unsafe {
            let start = binary.add_managed(&name, std::slice::from_raw_parts(initial, bytes))?;
            pointer.write(start);
            start
        };

        // Depending on the compiler, the program names it by either address.
        let symbol = Symbol::Variable { binary, name };
        register(start, fat_binary, symbol.clone());
        register(pointer as Address, fat_binary, symbol);
        Ok(())
    };
    // SAFETY: the program's promise.
    unsafe { with_binary(fat_binary, name, body) }
}

/// Unregisters a source file's code, when the process exits or a plugin is closed.
#[unsafe(no_mangle)]
pub extern "C" fn __hipUnregisterFatBinary(fat_binary: Handle) {
    let _ = contained(|| {
        scheduler::finish_all();
        // Other threads, and destructors that have yet to run, may still launch its kernels.
        if process::is_exiting() {
            return Ok(());
        }

        let binary = FAT_BINARIES
            .remove(fat_binary)
            .ok_or(Status::InvalidHandle)?;
        let mut registry = lock(&REGISTRY);
        for address in registry.addresses.remove(&fat_binary).unwrap_or_default() {
            registry.symbols.remove(&(address, fat_binary));
        }
        drop(registry);

        binary.unload("the closing of its library");
        Ok(())
    });
}

/// The `hipFunction_t` of a registered kernel.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetFuncBySymbol(function: Out<'_, Handle>, stub: Address) -> Status {
    call(|| function.set_with(|| Ok(function_at(stub)?.handle())))
}

/// The symbol of a registered kernel, or null.
#[unsafe(no_mangle)]
pub extern "C" fn hipKernelNameRefByPtr(stub: Address, _stream: Handle) -> *const c_char {
    function_at(stub).map_or(std::ptr::null(), |function| function.name.as_ptr())
}

/// The symbol of a `hipFunction_t`, or null.
#[unsafe(no_mangle)]
pub extern "C" fn hipKernelNameRef(function: Handle) -> *const c_char {
    Function::get(function).map_or(std::ptr::null(), |function| function.name.as_ptr())
}
