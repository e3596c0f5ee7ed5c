//! Fat binaries, modules, their variables, and the forms of a launch.

use crate::program::*;
use std::ffi::{CStr, c_void};
use std::ptr::null;
use std::sync::atomic::Ordering::SeqCst;
use wavejit_hip::allocate::hipFree;
use wavejit_hip::call::{Address, Out};
use wavejit_hip::copy::Direction;
use wavejit_hip::device::hipDeviceSynchronize;
use wavejit_hip::fat_binary::*;
use wavejit_hip::launch::Dim3;
use wavejit_hip::launch_config::*;
use wavejit_hip::launch_forms::*;
use wavejit_hip::module::*;
use wavejit_hip::status::Status;
use wavejit_hip::stream::DEFAULT;
use wavejit_hip::symbol::*;

/// Host addresses that stand for a kernel and a variable. They are never read.
const STUB: Address = 0x1000;
const SHADOW: Address = 0x2000;

const ONE: Dim3 = Dim3([1; 3]);

fn along_x(size: u32) -> Dim3 {
    Dim3([size, 1, 1])
}

/// What a source file's constructor registers, and its destructor unregisters.
struct SourceFile {
    handle: Handle,
    _image: Vec<u8>,
}

impl SourceFile {
    fn register(object: &str, kernel: &CStr) -> Self {
        let image = std::fs::read(object_path(object)).unwrap();
        let wrapper = Wrapper {
            magic: WRAPPER_MAGIC,
            version: 1,
            image: image.as_ptr(),
        };
        // SAFETY: the image is kept until it is unregistered, and the name is a C string.
        unsafe {
            let handle = __hipRegisterFatBinary(Some(&wrapper));
            __hipRegisterFunction(handle, STUB, null(), kernel.as_ptr());
            Self {
                handle,
                _image: image,
            }
        }
    }
}

impl Drop for SourceFile {
    fn drop(&mut self) {
        __hipUnregisterFatBinary(self.handle);
    }
}

/// `kernel<<<grid, block, shared_bytes>>>(arguments)`, as clang compiles it.
fn chevrons(grid: Dim3, block: Dim3, shared_bytes: usize, arguments: &[u64]) -> Status {
    ok(__hipPushCallConfiguration(
        grid,
        block,
        shared_bytes,
        DEFAULT,
    ));
    let (mut grid, mut block, mut bytes, mut stream) = (ONE, ONE, 0usize, 0u64);
    ok(__hipPopCallConfiguration(
        (&mut grid).into(),
        (&mut block).into(),
        (&mut bytes).into(),
        (&mut stream).into(),
    ));
    // SAFETY: the tests give each kernel all its arguments.
    unsafe {
        hipLaunchKernel(
            STUB,
            grid,
            block,
            pointers_to(arguments).as_ptr(),
            bytes,
            stream,
        )
    }
}

#[test]
fn plain_and_compressed_fat_binaries_run() {
    let _device = fresh_device();
    for bundle in ["gfx1200.bundle", "generic.bundle"] {
        let _file = SourceFile::register(bundle, c"_Z4fillPii");
        let out = malloc(12);
        ok(chevrons(ONE, along_x(3), 0, &[out, 5]));
        assert_eq!(download(out), [5, 6, 7]);
    }
    assert_eq!(
        chevrons(ONE, ONE, 0, &[0, 0]),
        Status::InvalidDeviceFunction
    );
}

#[test]
fn a_stub_belongs_to_the_first_file_that_is_still_loaded() {
    let _device = fresh_device();
    let first = SourceFile::register("runtime.hsaco", c"append_digit");
    let _second = SourceFile::register("generic.bundle", c"_Z4fillPii");
    let x = upload(&[1]);

    ok(chevrons(ONE, ONE, 0, &[x, 2]));
    let function = got(|function| hipGetFuncBySymbol(function, STUB));
    drop(first);
    assert_eq!(download(x), [12]);
    assert_eq!(
        launch(function, [1, 1], DEFAULT, &[x, 2]),
        Status::InvalidHandle
    );

    ok(chevrons(ONE, ONE, 0, &[x, 2]));
    assert_eq!(download(x), [2]);
}

#[test]
fn code_for_other_gpus_is_reported_only_when_it_is_launched() {
    let Some(reported) = in_process(&[], || {
        drop(SourceFile::register("others.bundle", c"_Z4fillPii"));
        let _file = SourceFile::register("others.bundle", c"_Z4fillPii");
        for _ in 0..2 {
            assert_eq!(chevrons(ONE, ONE, 0, &[0, 0]), Status::NoBinaryForGpu);
        }
    }) else {
        return;
    };
    assert_eq!(reported.findings.len(), 1);
    assert_eq!(reported.findings[0]["kind"], "unsupported");
    assert!(reported.stderr.contains("gfx1030"), "{}", reported.stderr);
}

#[test]
fn registered_variables_are_shared_with_kernels() {
    let _device = fresh_device();
    let file = SourceFile::register("runtime.hsaco", c"add_weights");
    let (mut total, initial, weight) = (0, 100i32.to_le_bytes(), 20i32);
    let set_weight = |offset| {
        // SAFETY: the weight has four bytes.
        unsafe {
            hipMemcpyToSymbol(
                SHADOW,
                &raw const weight as Address,
                4,
                offset,
                Direction::HostToDevice,
            )
        }
    };
    // SAFETY: the names are C strings, and the managed variable has four bytes.
    unsafe {
        __hipRegisterVar(file.handle, SHADOW, null(), c"weights".as_ptr());
        __hipRegisterManagedVar(
            file.handle,
            &mut total,
            initial.as_ptr(),
            c"total".as_ptr(),
            4,
            4,
        );
    }

    shared_int(total).fetch_add(1000, SeqCst);
    ok(set_weight(4));
    ok(chevrons(ONE, ONE, 0, &[]));
    ok(hipDeviceSynchronize());
    assert_eq!(shared_int(total).load(SeqCst), 1123);
    assert_eq!(got(|bytes| hipGetSymbolSize(bytes, total)), 4);

    let weights = got(|address| hipGetSymbolAddress(address, SHADOW));
    assert_eq!(download(weights), [3, 20]);
    assert_eq!(set_weight(5), Status::InvalidValue);
    assert_eq!(memcpy(weights + 5, total, 4), Status::InvalidValue);
    assert_eq!(hipFree(weights), Status::InvalidValue);
    assert_eq!(
        status_of(|bytes| hipGetSymbolSize(bytes, STUB)),
        Status::InvalidSymbol
    );
}

#[test]
fn a_module_from_memory_has_its_own_variables() {
    let _device = fresh_device();
    let image = std::fs::read(object_path("runtime.hsaco")).unwrap();
    // SAFETY: the image is whole.
    let modules =
        [(); 2].map(|()| got(|module| unsafe { hipModuleLoadData(module, image.as_ptr()) }));
    drop(image);
    let totals = modules.map(|module| {
        // SAFETY: the name is a C string.
        got(|at| unsafe { hipModuleGetGlobal(at, Out::null(), module, c"total".as_ptr()) })
    });

    let add = function(modules[0], c"add_weights");
    ok(launch(add, [1, 1], DEFAULT, &[]));
    assert_eq!(totals.map(download), [[12], [5]]);

    ok(hipModuleUnload(modules[0]));
    assert_eq!(hipModuleUnload(modules[0]), Status::NotFound);
    assert_eq!(launch(add, [1, 1], DEFAULT, &[]), Status::InvalidHandle);
    assert_eq!(memcpy(totals[1], totals[0], 4), Status::InvalidValue);
}

#[test]
fn what_is_no_module_or_not_in_one_gets_its_code() {
    let _device = fresh_device();
    let fill = module("generic.bundle");
    // SAFETY: these are all C strings.
    unsafe {
        assert_eq!(
            status_of(|module| hipModuleLoad(module, c"absent.hsaco".as_ptr())),
            Status::FileNotFound
        );
        assert_eq!(
            status_of(|module| hipModuleLoadData(module, c"text".as_ptr().cast())),
            Status::InvalidImage
        );
        assert_eq!(
            status_of(|found| hipModuleGetFunction(found, fill, c"fill".as_ptr())),
            Status::NotFound
        );
        assert_eq!(
            hipModuleGetGlobal(Out::null(), Out::null(), fill, c"x".as_ptr()),
            Status::NotFound
        );
    }
}

#[test]
fn every_form_of_launch_passes_its_arguments() {
    let _device = fresh_device();
    let _file = SourceFile::register("runtime.hsaco", c"append_digit");
    let append = got(|function| hipGetFuncBySymbol(function, STUB));
    let x = upload(&[0]);

    let (block, size) = ([x, 1], 16usize);
    let extra = [1, block.as_ptr() as usize, 2, &raw const size as usize, 3]
        .map(|word| word as *const c_void);
    let config = LaunchConfig {
        grid: ONE,
        block: ONE,
        shared_bytes: 0,
        stream: DEFAULT,
        attributes: null(),
        attribute_count: 0,
    };
    // SAFETY: each call gives both arguments.
    unsafe {
        ok(hipModuleLaunchKernel(
            append,
            1,
            1,
            1,
            1,
            1,
            1,
            0,
            DEFAULT,
            null(),
            extra.as_ptr(),
        ));
        ok(hipExtModuleLaunchKernel(
            append,
            1,
            1,
            1,
            64,
            1,
            1,
            0,
            DEFAULT,
            pointers_to(&[x, 2]).as_ptr(),
            null(),
            0,
            0,
        ));
        ok(hipLaunchCooperativeKernel(
            STUB,
            ONE,
            ONE,
            pointers_to(&[x, 3]).as_ptr(),
            0,
            DEFAULT,
        ));
        ok(hipDrvLaunchKernelEx(
            Some(&config),
            append,
            pointers_to(&[x, 4]).as_ptr(),
            null(),
        ));

        ok(hipConfigureCall(ONE, ONE, 0, DEFAULT));
        ok(hipSetupArgument([x, 5].as_ptr().cast(), 12, 0));
        ok(hipLaunchByPtr(STUB));
    }
    assert_eq!(download(x), [12345]);
}

#[test]
fn impossible_launches_get_their_codes() {
    let _device = fresh_device();
    let _file = SourceFile::register("runtime.hsaco", c"append_digit");
    for (grid, block, shared_bytes, status) in [
        (along_x(0), ONE, 0, Status::InvalidConfiguration),
        (ONE, Dim3([32, 32, 2]), 0, Status::InvalidConfiguration),
        (Dim3([1, 65537, 1]), ONE, 0, Status::InvalidConfiguration),
        (
            along_x(1 << 30),
            along_x(4),
            0,
            Status::InvalidConfiguration,
        ),
        (ONE, ONE, 65537, Status::InvalidValue),
        // OpenCL bounds a kernel at 256.
        (ONE, along_x(257), 0, Status::LaunchFailure),
    ] {
        assert_eq!(chevrons(grid, block, shared_bytes, &[0, 0]), status);
    }

    let arguments = [0, 0];
    // SAFETY: the arguments are all there, or the pointer to them is null.
    unsafe {
        assert_eq!(
            hipLaunchKernel(STUB, ONE, ONE, null(), 0, DEFAULT),
            Status::InvalidValue
        );
        let status = hipLaunchCooperativeKernel(
            STUB,
            along_x(1 << 20),
            ONE,
            pointers_to(&arguments).as_ptr(),
            0,
            DEFAULT,
        );
        assert_eq!(status, Status::CooperativeLaunchTooLarge);
    }
    assert_eq!(hipLaunchByPtr(STUB), Status::MissingConfiguration);
    ok(hipDeviceSynchronize());
}
