//! What a HIP program pays for the calls that it makes most often.

#[cfg(target_os = "linux")]
fn main() {
    use criterion::Criterion;
    use std::ffi::{CString, c_void};
    use wavejit_hip::allocate::{hipFree, hipMalloc};
    use wavejit_hip::device::hipDeviceSynchronize;
    use wavejit_hip::launch_forms::hipModuleLaunchKernel;
    use wavejit_hip::module::{hipModuleGetFunction, hipModuleLoad};
    use wavejit_hip::status::Status;

    let ok = |status| assert_eq!(status, Status::Success);
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/amdgpu/objects/runtime.hsaco"
    );
    let path = CString::new(path).unwrap();

    let (mut module, mut function, mut x, digit) = (0, 0, 0, 1);
    ok(hipMalloc((&mut x).into(), 4 * 32));
    // SAFETY: the path and the name are C strings.
    unsafe {
        ok(hipModuleLoad((&mut module).into(), path.as_ptr()));
        ok(hipModuleGetFunction(
            (&mut function).into(),
            module,
            c"append_digit".as_ptr(),
        ));
    }

    let arguments: [*const c_void; 2] = [(&raw const x).cast(), (&raw const digit).cast()];
    // SAFETY: the kernel takes a pointer and an `int`.
    let launch = || unsafe {
        hipModuleLaunchKernel(
            function,
            1,
            1,
            1,
            32,
            1,
            1,
            0,
            0,
            arguments.as_ptr(),
            std::ptr::null(),
        )
    };

    let mut criterion = Criterion::default().configure_from_args();
    criterion.bench_function("hip/launch and synchronise", |bencher| {
        bencher.iter(|| {
            ok(launch());
            ok(hipDeviceSynchronize());
        });
    });
    criterion.bench_function("hip/allocate and free", |bencher| {
        bencher.iter(|| {
            let mut pointer = 0;
            ok(hipMalloc((&mut pointer).into(), 256));
            ok(hipFree(pointer));
        });
    });
    criterion.final_summary();
}

#[cfg(not(target_os = "linux"))]
fn main() {}
