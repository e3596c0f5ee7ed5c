//! Modules: code that a program loads while it runs, from a file or from memory.

use crate::call::{Address, Out, Result, call, name_at, require};
use crate::code::{Binary, Function};
use crate::handles::{Handle, Handles, lock};
use crate::status::Status;
use crate::{image, scheduler};
use std::collections::HashMap;
use std::ffi::{CString, OsStr, c_char, c_uint, c_void};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

struct LoadedModule {
    binary: Arc<Binary>,
    /// Those that the program has asked for, so that it gets one handle for each.
    functions: Mutex<HashMap<CString, Arc<Function>>>,
}

static MODULES: Handles<LoadedModule> = Handles::new();

fn load(name: &str, file: &[u8]) -> Result<Handle> {
    Ok(MODULES.insert(LoadedModule {
        binary: Arc::new(Binary::load(name, file)?),
        functions: Mutex::default(),
    }))
}

fn get(module: Handle) -> Result<Arc<LoadedModule>> {
    MODULES.get(module).ok_or(Status::InvalidHandle)
}

/// Loads a code object or a bundle from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLoad(module: Out<'_, Handle>, path: *const c_char) -> Status {
    call(|| {
        // SAFETY: the program's promise.
        let path = Path::new(OsStr::from_bytes(unsafe { name_at(path) }?.to_bytes()));
        module.set_with(|| {
            // One byte past the limit is enough for the loader to refuse the file.
            let mut bytes = Vec::new();
            let read = File::open(path)
                .and_then(|file| file.take(image::MAX_BYTES + 1).read_to_end(&mut bytes));
            read.map_err(|_| Status::FileNotFound)?;
            load(&path.display().to_string(), &bytes)
        })
    })
}

/// Loads a code object or a bundle from memory, which the program may then free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLoadData(module: Out<'_, Handle>, image: *const u8) -> Status {
    call(|| {
        require(!image.is_null(), Status::InvalidValue)?;
        // SAFETY: the program's promise.
        let image = unsafe { image::at(image) };
        module.set_with(|| load("a module in memory", image.ok_or(Status::InvalidImage)?))
    })
}

/// [`hipModuleLoadData`]. As in AMD's runtime, the options mean nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLoadDataEx(
    module: Out<'_, Handle>,
    image: *const u8,
    _count: c_uint,
    _options: *mut c_void,
    _values: *mut c_void,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipModuleLoadData(module, image) }
}

/// [`hipModuleLoadData`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLoadFatBinary(
    module: Out<'_, Handle>,
    image: *const u8,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { hipModuleLoadData(module, image) }
}

/// Unloads a module, once the device is idle.
#[unsafe(no_mangle)]
pub extern "C" fn hipModuleUnload(module: Handle) -> Status {
    call(|| {
        require(module != 0, Status::InvalidHandle)?;
        let module = MODULES.remove(module).ok_or(Status::NotFound)?;
        scheduler::finish_all();
        module.binary.unload("hipModuleUnload");
        Ok(())
    })
}

/// The kernel whose symbol is `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleGetFunction(
    function: Out<'_, Handle>,
    module: Handle,
    name: *const c_char,
) -> Status {
    call(|| {
        // SAFETY: the program's promise.
        let name = unsafe { name_at(name) }?;
        function.set_with(|| {
            let module = get(module)?;
            let mut symbols = module.binary.module()?.kernel_names();
            require(
                symbols.any(|symbol| symbol.as_bytes() == name.to_bytes()),
                Status::NotFound,
            )?;

            let mut functions = lock(&module.functions);
            let known = functions.entry(name.into());
            Ok(known
                .or_insert_with(|| Function::new(module.binary.clone(), name))
                .handle())
        })
    })
}

/// How many kernels a module has.
#[unsafe(no_mangle)]
pub extern "C" fn hipModuleGetFunctionCount(count: Out<'_, c_uint>, module: Handle) -> Status {
    call(|| count.set_with(|| Ok(get(module)?.binary.module()?.kernel_names().len() as c_uint)))
}

/// The address and the size of a module's variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleGetGlobal(
    mut address: Out<'_, Address>,
    mut bytes: Out<'_, u64>,
    module: Handle,
    name: *const c_char,
) -> Status {
    call(|| {
        // SAFETY: the program's promise.
        let name = unsafe { name_at(name) }?;
        let variable = get(module)?.binary.variable(&name.to_string_lossy())?;
        address.offer(variable.start);
        bytes.offer(variable.len);
        Ok(())
    })
}
