//! Each kind of memory, copies and fills, and the questions about pointers.

use crate::program::*;
use std::sync::atomic::Ordering::SeqCst;
use wavejit_hip::allocate::*;
use wavejit_hip::call::{Address, Out};
use wavejit_hip::copy::*;
use wavejit_hip::device::hipDeviceSynchronize;
use wavejit_hip::fill::*;
use wavejit_hip::pointer::*;
use wavejit_hip::status::Status;
use wavejit_hip::stream::DEFAULT;

#[test]
fn copies_and_fills_reach_exactly_their_bytes() {
    let _device = fresh_device();
    let x = upload(&[1, 2, 3, 4, 5]);
    ok(memcpy(x + 4, x, 12));
    assert_eq!(download(x), [1, 1, 2, 3, 5]);

    ok(hipMemset(x + 1, 0x7ff, 2));
    ok(hipMemsetD16Async(x + 6, 0x0102, 2, DEFAULT));
    ok(hipMemsetD32(x + 16, -2, 1));
    assert_eq!(download(x), [0x00ff_ff01, 0x0102_0001, 0x0102, 3, -2]);
}

#[test]
fn long_copies_may_overlap_either_way() {
    let _device = fresh_device();
    let mut expected: Vec<i32> = (0..5000).collect();
    let x = upload(&expected);
    for (to, from) in [(7, 0), (1, 900)] {
        ok(memcpy(x + 4 * to as u64, x + 4 * from as u64, 4 * 4000));
        expected.copy_within(from..from + 4000, to);
        assert_eq!(download::<5000>(x)[..], expected);
    }
}

#[test]
fn nothing_is_copied_past_an_end_or_after_a_free() {
    let _device = fresh_device();
    let mut own = [9i32; 4];
    let own = own.as_mut_ptr() as Address;
    // SAFETY: the array outlives the registration.
    ok(unsafe { hipHostRegister(own, 8, 0) });
    let managed = got(|pointer| hipMallocManaged(pointer, 8, ATTACH_GLOBAL));
    let large = upload(&[7; 4]);

    for small in [malloc(8), pinned(8), managed, own] {
        ok(hipMemset(small, 0, 8));
        assert_eq!(memcpy(small, large, 9), Status::InvalidValue);
        assert_eq!(memcpy(large, small + 1, 8), Status::InvalidValue);
        assert_eq!(hipMemset(small + 7, 1, 2), Status::InvalidValue);
        assert_eq!(hipMemsetD32(small, 1, usize::MAX / 2), Status::InvalidValue);
        assert_eq!(download(small), [0; 2]);
    }
    assert_eq!(memcpy(large - 1, managed, 1), Status::InvalidValue);
    assert_eq!(memcpy(large + 16, managed, 1), Status::InvalidValue);
    assert_eq!(download(large), [7; 4]);
    ok(hipHostUnregister(own));

    assert_eq!(hipFree(large + 4), Status::InvalidValue);
    ok(hipFree(large));
    assert_eq!(hipFree(large), Status::InvalidValue);
    assert_eq!(memcpy(managed, large, 1), Status::InvalidValue);
}

#[test]
fn bad_requests_get_their_codes() {
    let _device = fresh_device();
    let (x, host) = (malloc(4), [0i32]);
    let host = host.as_ptr() as Address;
    // SAFETY: each of these is refused before anything is copied.
    unsafe {
        assert_eq!(
            hipMemcpy(x, host, 4, Direction(9)),
            Status::InvalidMemcpyDirection
        );
        assert_eq!(hipMemcpyDtoH(x, host, 4), Status::InvalidValue);
        assert_eq!(hipMemcpyHtoD(x, 0, 4), Status::InvalidValue);
        assert_eq!(hipHostRegister(x, 4, 0), Status::InvalidValue);
        assert_eq!(hipHostRegister(8, 4, 0), Status::InvalidValue);
    }
    assert_eq!(hipMemset(host, 0, 4), Status::InvalidValue);
    assert_eq!(hipFree(host), Status::InvalidValue);
    assert_eq!(hipHostUnregister(host), Status::HostMemoryNotRegistered);
    assert_eq!(hipMalloc(Out::null(), 4), Status::InvalidValue);

    assert_eq!(malloc(0), 0);
    ok(memcpy(0, 0, 0));
    ok(hipFree(0));
}

#[test]
fn device_memory_is_as_large_as_the_gpu_says() {
    let _device = fresh_device();
    let free = || got(|free| hipMemGetInfo(free, Out::null()));
    let total = free();
    let x = malloc(1000);
    assert_eq!(free(), total - 1000);
    for bytes in [total as usize, usize::MAX] {
        assert_eq!(
            status_of(|pointer| hipMalloc(pointer, bytes)),
            Status::OutOfMemory
        );
    }
    ok(hipFree(x));
    assert_eq!(free(), total);
}

#[test]
fn an_asynchronous_copy_takes_pageable_bytes_at_once() {
    let _device = fresh_device();
    let (x, flag) = (malloc(4), pinned(4));
    ok(launch(kernel(c"await_flag"), [1, 1], DEFAULT, &[flag]));

    let mut value = 5i32;
    // SAFETY: the value has four bytes.
    ok(unsafe { hipMemcpyHtoDAsync(x, &raw const value as Address, 4, DEFAULT) });
    *std::hint::black_box(&mut value) = 6;
    shared_int(flag).store(1, SeqCst);
    assert_eq!(download(x), [5]);
}

#[test]
fn kernels_follow_stored_pointers_to_every_kind_of_memory() {
    let _device = fresh_device();
    let mut own = [40i32; 3];
    let second = own.as_mut_ptr() as Address + 4;
    // SAFETY: the array outlives the registration.
    unsafe {
        ok(hipHostRegister(second, 8, 0));
        assert_eq!(
            hipHostRegister(second - 4, 5, 0),
            Status::HostMemoryAlreadyRegistered
        );
    }
    let alias = got(|pointer| hipHostGetDevicePointer(pointer, second + 4, 0));
    let managed = got(|pointer| hipMallocManaged(pointer, 4, ATTACH_GLOBAL));
    shared_int(managed).store(20, SeqCst);

    let pointers = [upload(&[10]), pinned(4), managed, second, alias];
    let table = malloc(40);
    ok(memcpy(table, pointers.as_ptr() as Address, 40));
    ok(launch(kernel(c"follow"), [1, 5], DEFAULT, &[table]));
    ok(launch(
        kernel(c"append_digit"),
        [1, 2],
        DEFAULT,
        &[second, 7],
    ));
    ok(hipDeviceSynchronize());

    assert_eq!(
        pointers.map(|pointer| download::<1>(pointer)[0]),
        [11, 1, 21, 417, 417]
    );
    ok(hipHostUnregister(second));
    assert_eq!(own, [40, 417, 417]);
}

#[test]
fn a_pointer_tells_its_kind_and_its_allocation() {
    let _device = fresh_device();
    let (device, host) = (malloc(100), pinned(100));
    let managed = got(|pointer| hipMallocManaged(pointer, 100, ATTACH_GLOBAL));
    let attributes = |pointer| got(|attributes| hipPointerGetAttributes(attributes, pointer));

    for (start, memory_type) in [(host, 1), (device, 2), (managed, 3)] {
        let found = attributes(start + 99);
        assert_eq!(
            (found.memory_type, found.device_pointer),
            (memory_type, start + 99)
        );
        assert_eq!(found.host_pointer == 0, start == device);
        assert_eq!(
            got(|base| hipMemGetAddressRange(base, Out::null(), start + 99)),
            start
        );
        assert_eq!(got(|bytes| hipMemPtrGetInfo(start, bytes)), 100);
        assert_eq!(attributes(start + 100).memory_type, 0);
    }
}

#[test]
fn a_hundred_thousand_allocations_can_be_alive() {
    in_process(&[], || {
        let allocate = |n| if n % 2 == 0 { malloc(4) } else { pinned(4) };
        let pointers: Vec<_> = (0..100_000).map(allocate).collect();
        let last = &pointers[pointers.len() - 64..];

        let table = malloc(8 * 64);
        ok(memcpy(table, last.as_ptr() as Address, 8 * 64));
        ok(launch(kernel(c"follow"), [1, 64], DEFAULT, &[table]));
        assert!(last.iter().all(|&pointer| download(pointer) == [1]));
    });
}
