//! Tests of queues, through the public library.

mod capture;
mod checks;
mod failures;
mod packets;
mod protocol;
mod tensors;

use std::time::{Duration, Instant};
use wavejit::queue::{Batch, Packet, Queue, State};
use wavejit::{Device, Result};

/// For waits that must succeed, on however busy a machine.
const LONG: Duration = Duration::from_secs(120);
/// For waits that must fail.
const SHORT: Duration = Duration::from_millis(20);
const LAUNCH_OBJECT: &[u8] = include_bytes!("../../amdgpu/objects/launch-v6.hsaco");

/// Runs one batch on a queue of its own.
fn run(device: &Device, stage: impl FnOnce(&mut Batch) -> Result<()>) -> Result<()> {
    let (queue, mut batch) = (Queue::new(device)?, Batch::new(device));
    stage(&mut batch)?;
    queue.wait(queue.publish(&batch)?, LONG)
}

#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < LONG);
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
fn reach(queue: &Queue, state: State) {
    eventually(|| queue.status().state() == state);
}

/// 64 bytes with these fields, each an offset, a size and a value.
fn bytes(fields: &[(usize, usize, u64)]) -> [u8; 64] {
    let mut bytes = [0; 64];
    for &(offset, size, value) in fields {
        bytes[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }
    bytes
}

/// The fields of a dispatch of one workgroup.
fn dispatch(kernel: u64, items: u64, kernarg: u64) -> Vec<(usize, usize, u64)> {
    let sizes = [
        (4, 2, items),
        (6, 2, 1),
        (8, 2, 1),
        (12, 4, items),
        (16, 4, 1),
        (20, 4, 1),
    ];
    [
        &[(0, 2, 2), (2, 2, 1), (32, 8, kernel), (40, 8, kernarg)][..],
        &sizes,
    ]
    .concat()
}

fn command(opcode: u64, [a, b, c, d]: [u64; 4]) -> Packet {
    Packet::decode(&bytes(&[
        (0, 2, 4),
        (2, 2, opcode),
        (16, 8, a),
        (24, 8, b),
        (32, 8, c),
        (40, 8, d),
    ]))
    .unwrap()
}
