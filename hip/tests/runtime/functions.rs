//! What a program can ask about a kernel, and the functions that are only there to be refused.

use crate::program::*;
use wavejit_hip::call::hipGetLastError;
use wavejit_hip::device::{hipDeviceReset, hipDeviceSetLimit, hipDeviceSynchronize};
use wavejit_hip::function::*;
use wavejit_hip::launch_forms::hipModuleLaunchCooperativeKernel;
use wavejit_hip::status::Status;
use wavejit_hip::unsupported::hipMallocArray;

#[test]
fn occupancy_and_attributes_agree_with_what_can_be_launched() {
    let _device = fresh_device();
    let nothing = kernel(c"nothing");
    let attributes = got(|attributes| hipFuncGetAttributes(attributes, nothing));
    let (threads, shared_bytes) = (
        attributes.max_block_threads,
        attributes.max_dynamic_shared_bytes as u64,
    );

    let blocks = |threads, bytes| {
        got(|blocks| {
            hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(blocks, nothing, threads, bytes)
        })
    };
    assert_eq!(blocks(threads, shared_bytes), 1);
    assert_eq!(blocks(threads, shared_bytes + 1), 0);
    assert_eq!(blocks(threads + 1, 0), 0);
    ok(launch(nothing, [1, threads as u32], 0, &[]));
    assert_ne!(
        launch(nothing, [1, threads as u32 + 1], 0, &[]),
        Status::Success
    );

    let mut block = 0;
    let grid =
        got(|grid| hipOccupancyMaxPotentialBlockSize(grid, (&mut block).into(), nothing, 0, 0));
    assert_eq!(block, threads);
    // SAFETY: the kernel has no parameters.
    let cooperate = |grid| unsafe {
        hipModuleLaunchCooperativeKernel(
            nothing,
            grid,
            1,
            1,
            block as u32,
            1,
            1,
            0,
            0,
            std::ptr::null(),
        )
    };
    ok(cooperate(grid as u32));
    assert_eq!(
        cooperate(grid as u32 + 1),
        Status::CooperativeLaunchTooLarge
    );
}

#[test]
fn a_function_that_is_not_supported_names_itself_once() {
    let reported = in_process(&[], || {
        assert_eq!(
            [hipMallocArray(), hipMallocArray()],
            [Status::NotSupported; 2]
        );
        assert_eq!(hipGetLastError(), Status::NotSupported);
    });
    if let Some(reported) = reported {
        assert_eq!(
            reported.stderr,
            "wavejit: hipMallocArray is not supported\n"
        );
    }
}

#[test]
fn the_grid_that_occupancy_allows_meets_at_a_barrier() {
    const THREADS: u32 = 2;
    const ROUNDS: u32 = 3;
    let _device = fresh_device();
    let rotate = function(module("waiting-O2.bundle"), c"rotate");
    let grid = got(|grid| {
        hipOccupancyMaxPotentialBlockSize(grid, (&mut 0).into(), rotate, 0, THREADS as i32)
    });

    let x = upload(&(0..grid * THREADS as i32).collect::<Vec<_>>());
    let values = [x];
    let pointers = pointers_to(&values);
    // SAFETY: the kernel has that one parameter.
    ok(unsafe {
        hipModuleLaunchCooperativeKernel(
            rotate,
            grid as u32,
            1,
            1,
            THREADS,
            1,
            1,
            0,
            0,
            pointers.as_ptr(),
        )
    });

    // Each round takes the next block's number, and adds one.
    assert_eq!(download(x), [(ROUNDS * (THREADS + 1)) as i32]);
}

#[test]
fn the_stack_limit_cures_an_overflow() {
    const STACK: u32 = 0;
    in_process(&[], || {
        let recurse = || {
            let depth = upload(&[400]);
            ok(launch(
                function(module("calls.hsaco"), c"deep"),
                [1, 1],
                0,
                &[depth],
            ));
            depth
        };
        recurse();
        assert_eq!(hipDeviceSynchronize(), Status::IllegalAddress);

        ok(hipDeviceReset());
        ok(hipDeviceSetLimit(STACK, 100_000));
        assert_eq!(download(recurse()), [400 * 401 / 2]);
    });
}
