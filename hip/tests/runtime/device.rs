//! The device's properties, errors and their names, and finding functions by name.

use crate::program::*;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::offset_of;
use wavejit_hip::allocate::hipMalloc;
use wavejit_hip::attributes::hipDeviceGetAttribute;
use wavejit_hip::call::*;
use wavejit_hip::device::*;
use wavejit_hip::properties::*;
use wavejit_hip::status::*;

fn text(bytes: &[u8]) -> &str {
    CStr::from_bytes_until_nul(bytes).unwrap().to_str().unwrap()
}

#[test]
fn properties_lie_where_the_headers_have_them() {
    assert_eq!(
        (
            offset_of!(Properties, warp_size),
            offset_of!(Properties, gcn_arch_name)
        ),
        (308, 1160)
    );
    assert_eq!(
        (
            offset_of!(OldProperties, warp_size),
            offset_of!(OldProperties, gcn_arch_name)
        ),
        (276, 396)
    );
}

#[test]
fn both_layouts_and_the_attributes_describe_the_chosen_gpu() {
    in_process(&[("WAVEJIT_GPU", "gfx1200")], || {
        let new = got(|properties| hipGetDevicePropertiesR0600(properties, 0));
        let old = got(|properties| hipGetDeviceProperties(properties, 0));
        assert_eq!(
            [text(&new.gcn_arch_name), text(&old.gcn_arch_name)],
            ["gfx1200"; 2]
        );

        let attribute = |number| got(|value| hipDeviceGetAttribute(value, number, 0));
        assert_eq!([new.warp_size, old.warp_size, attribute(87)], [32; 3]);
        assert_eq!(
            [
                new.multi_processor_count,
                old.multi_processor_count,
                attribute(63)
            ],
            [16; 3]
        );
        assert_eq!(
            status_of(|value| hipDeviceGetAttribute(value, -1, 0)),
            Status::InvalidValue
        );
        assert_eq!(
            status_of(|value| hipDeviceGetAttribute(value, 87, 1)),
            Status::InvalidDevice
        );
    });
}

#[test]
fn a_data_centre_gpu_has_waves_of_64_and_keeps_its_features() {
    in_process(&[("WAVEJIT_GPU", "gfx942:xnack-:sramecc+")], || {
        let properties = got(|properties| hipGetDevicePropertiesR0600(properties, 0));
        assert_eq!(text(&properties.gcn_arch_name), "gfx942:sramecc+:xnack-");
        assert_eq!((properties.major, properties.minor), (9, 4));
        assert_eq!(properties.warp_size, 64);
        assert_eq!(properties.regs_per_multiprocessor, 128 << 10);
    });
}

#[test]
fn an_unknown_gpu_is_named_and_leaves_no_device() {
    let body = || {
        assert_eq!(
            status_of(|count| hipGetDeviceCount(count)),
            Status::NoDevice
        )
    };
    if let Some(reported) = in_process(&[("WAVEJIT_GPU", "gfx9")], body) {
        assert!(
            reported
                .stderr
                .contains("\"gfx9\", but must be one of gfx1201")
        );
    }
}

#[test]
fn the_last_error_is_each_threads_own_and_in_hip_6_any_call_overwrites_it() {
    let _device = fresh_device();
    assert_eq!(hipSetDevice(1), Status::InvalidDevice);
    ok(std::thread::spawn(|| hipGetLastError()).join().unwrap());
    assert_eq!(hipPeekAtLastError(), Status::InvalidDevice);
    assert_eq!(hipGetLastError(), Status::InvalidDevice);
    ok(hipGetLastError());

    hipSetDevice(1);
    ok(hipSetDevice(0));
    ok(hipGetLastError());
}

#[test]
fn codes_have_names() {
    // SAFETY: the functions give static C strings.
    let words = |status| unsafe {
        [hipGetErrorName(status), hipGetErrorString(status)].map(|text| CStr::from_ptr(text))
    };
    assert_eq!(words(Status(0)), [c"hipSuccess", c"no error"]);
    assert_eq!(
        words(Status(600)),
        [c"hipErrorNotReady", c"device not ready"]
    );
    assert_eq!(words(Status(-5)), [c"hipErrorUnknown", c"unknown error"]);
}

#[test]
fn the_shared_library_finds_its_functions_by_name() {
    type Find =
        unsafe extern "C" fn(*const c_char, Out<'_, Address>, c_int, u64, Out<'_, u32>) -> Status;
    let path = std::env::current_exe()
        .unwrap()
        .with_file_name("libwavejit_hip.so");
    let path = CString::new(path.to_str().unwrap()).unwrap();

    // SAFETY: the library is ours, the names are C strings, and `Find` is the type of `hipGetProcAddress`.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        let export = |name: &CStr| libc::dlsym(library, name.as_ptr()) as Address;
        let find: Find = std::mem::transmute(libc::dlsym(library, c"hipGetProcAddress".as_ptr()));

        for (name, version, flags, expected) in [
            (c"hipMalloc", 700, 2, c"hipMalloc"),
            (c"hipMemcpy", 700, 2, c"hipMemcpy_spt"),
            (c"hipGetDeviceProperties", 500, 0, c"hipGetDeviceProperties"),
            (
                c"hipGetDeviceProperties",
                600,
                0,
                c"hipGetDevicePropertiesR0600",
            ),
        ] {
            assert_eq!(
                got(|found| find(name.as_ptr(), found, version, flags, Out::null())),
                export(expected)
            );
        }
        assert_eq!(
            status_of(|found| find(c"malloc".as_ptr(), found, 700, 0, Out::null())),
            Status::InvalidValue
        );
    }
}

#[test]
fn a_bad_width_of_vectors_is_named_and_leaves_no_device() {
    let body = || {
        let status = status_of(|pointer| hipMalloc(pointer, 4));
        assert_eq!(status, Status::NotInitialized);
    };
    if let Some(reported) = in_process(&[("WAVEJIT_VECTOR_BITS", "100")], body) {
        assert!(reported.stderr.contains("WAVEJIT_VECTOR_BITS is \"100\""));
    }
}
