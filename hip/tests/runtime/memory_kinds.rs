//! Pitched and stream-ordered memory, and advice about managed memory.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a call of HIP's, with the test's own live memory"
)]

use crate::program::*;
use wavejit_hip::advice::*;
use wavejit_hip::allocate::{ATTACH_GLOBAL, hipFree, hipMallocManaged};
use wavejit_hip::call::Address;
use wavejit_hip::copy::Direction;
use wavejit_hip::driver_copy::*;
use wavejit_hip::pitched::*;
use wavejit_hip::pitched_calls::*;
use wavejit_hip::pool::*;
use wavejit_hip::status::Status;
use wavejit_hip::stream::{DEFAULT, hipStreamSynchronize};

#[test]
fn rows_are_checked_to_the_byte_before_any_is_written() {
    let _device = fresh_device();
    let x = upload(&[0; 5]);
    let host = [1, 2, 3, 4, 5, 6];
    let copy = |to, pitch, width| unsafe {
        hipMemcpy2D(
            to,
            pitch,
            host.as_ptr() as Address,
            12,
            width,
            2,
            Direction::HostToDevice,
        )
    };

    assert_eq!(copy(x + 1, 12, 8), Status::InvalidValue);
    assert_eq!(copy(x, 4, 8), Status::InvalidPitchValue);
    assert_eq!(hipMemset2D(x, 12, 1, 9, 2), Status::InvalidValue);
    assert_eq!(hipMemset2D(x, 12, 1, 8, u64::MAX), Status::InvalidValue);
    assert_eq!(download(x), [0; 5]);

    ok(copy(x, 12, 8));
    assert_eq!(download(x), [1, 2, 0, 4, 5]);
    ok(hipMemsetD2D32(x + 4, 12, 7, 1, 2));
    assert_eq!(download(x), [1, 7, 0, 4, 7]);
}

#[test]
fn a_box_goes_in_by_one_struct_and_comes_out_by_the_other() {
    let _device = fresh_device();
    let whole = Extent {
        width: 3,
        height: 3,
        depth: 3,
    };
    let memory = got(|memory| hipMalloc3D(memory, whole));
    assert_eq!(memory.pitch, 256);
    ok(hipMemset3D(memory, 9, whole));

    let input: [u8; 4] = [1, 2, 3, 4];
    let extent = Extent {
        width: 1,
        height: 2,
        depth: 2,
    };
    let from = Corner::of_rows(input.as_ptr() as Address, 1, extent);
    let copy_to = |z| {
        let to = Corner {
            array: 0,
            position: Position { x: 2, y: 1, z },
            memory,
        };
        unsafe {
            hipMemcpy3D(Some(&Copy3D {
                from,
                to,
                extent,
                direction: Direction::HostToDevice,
            }))
        }
    };
    assert_eq!(copy_to(2), Status::InvalidValue);
    ok(copy_to(1));

    let mut output = [0u8; 9];
    let device = Memory {
        memory_type: 2,
        device: memory.address,
        ..Memory::default()
    };
    let host = Memory {
        memory_type: 1,
        host: output.as_mut_ptr() as Address,
        ..Memory::default()
    };
    let params = DriverCopy3D::<u64> {
        from: End3D {
            x: 2,
            memory: device,
            pitch: memory.pitch,
            height: 3,
            ..End3D::default()
        },
        to: End3D {
            memory: host,
            ..End3D::default()
        },
        width: 1,
        height: 3,
        depth: 3,
    };
    ok(unsafe { hipDrvMemcpy3D((&raw const params).cast()) });
    assert_eq!(output, [9, 9, 9, 9, 1, 2, 9, 3, 4]);
}

#[test]
fn stream_ordered_memory_is_freed_in_its_turn() {
    let _device = fresh_device();
    let (flag, digit) = (pinned(4), kernel(c"append_digit"));
    let x = got(|pointer| hipMallocAsync(pointer, 4, DEFAULT));
    ok(launch(kernel(c"await_flag"), [1, 1], DEFAULT, &[flag]));
    ok(launch(digit, [1, 1], DEFAULT, &[x, 1]));
    ok(hipFreeAsync(x, DEFAULT));
    assert_eq!(hipFreeAsync(x, DEFAULT), Status::InvalidValue);

    shared_int(flag).store(1, std::sync::atomic::Ordering::SeqCst);
    ok(hipStreamSynchronize(DEFAULT));
    ok(launch(digit, [1, 1], DEFAULT, &[x, 1]));
    assert_eq!(hipStreamSynchronize(DEFAULT), Status::IllegalAddress);
}

#[test]
fn a_pool_counts_its_bytes_and_keeps_its_limit() {
    let _device = fresh_device();
    let mut properties = PoolProperties::DEFAULT;
    properties.max_bytes = 100;
    let pool = got(|pool| hipMemPoolCreate(pool, Some(&properties)));
    let threshold = u64::MAX;
    ok(unsafe { hipMemPoolSetAttribute(pool, 4, (&raw const threshold).cast()) });

    // Reserved and used, each with its high mark.
    let figures = || {
        [5, 6, 7, 8].map(|attribute| {
            let mut bytes = 0u64;
            ok(unsafe { hipMemPoolGetAttribute(pool, attribute, (&raw mut bytes).cast()) });
            bytes
        })
    };
    let [first, _] =
        [60, 30].map(|bytes| got(|pointer| hipMallocFromPoolAsync(pointer, bytes, pool, DEFAULT)));
    assert_eq!(
        status_of(|pointer| hipMallocFromPoolAsync(pointer, 11, pool, DEFAULT)),
        Status::OutOfMemory
    );

    ok(hipFree(first));
    assert_eq!(figures(), [90, 90, 30, 90]);
    ok(hipMemPoolTrimTo(pool, 0));
    assert_eq!(figures(), [30, 90, 30, 90]);
}

#[test]
fn advice_is_read_back_where_all_pages_have_it() {
    const PAGE: u64 = 4096;
    const PREFERRED_LOCATION: u32 = 2;
    let _device = fresh_device();
    let x = got(|pointer| hipMallocManaged(pointer, 3 * PAGE as usize, ATTACH_GLOBAL));
    let preferred = |address, len| {
        let mut location = 0;
        ok(unsafe { hipMemRangeGetAttribute(&mut location, 4, PREFERRED_LOCATION, address, len) });
        location
    };

    ok(hipMemAdvise(x + PAGE + 1, 1, 3, CPU));
    assert_eq!(
        [0, 1, 2].map(|page| preferred(x + page * PAGE, PAGE)),
        [NOWHERE, CPU, NOWHERE]
    );
    assert_eq!(preferred(x + PAGE, PAGE + 1), NOWHERE);
    assert_eq!(hipMemAdvise(x, PAGE, 3, 1), Status::InvalidDevice);
    assert_eq!(
        hipMemPrefetchAsync(x, 3 * PAGE + 1, 0, DEFAULT),
        Status::InvalidValue
    );
}
