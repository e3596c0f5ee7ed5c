//! Packets as bytes: the layouts of `hsa.h`, validation, and packets that a program makes for itself.

use super::{LONG, bytes, command, dispatch, run};
use crate::{devices, kernel};
use std::collections::BTreeSet;
use std::time::Duration;
use wavejit::queue::{Batch, Kernarg, Packet, PacketKind, Queue, Signal};
use wavejit::{Device, ErrorKind, Grid};

/// The barrier bit, and both fences of system scope.
const FLAGS: u64 = 1 << 8 | 2 << 9 | 2 << 11;

#[test]
fn staged_packets_have_the_layouts_of_hsa_h() -> wavejit::Result<()> {
    let device = Device::new()?;
    let kernel = kernel(&device, "", "group g: u8[100]; private p: u8[24]");
    let (a, b, mut batch) = (
        Signal::new(&device, 0),
        Signal::new(&device, 0),
        Batch::new(&device),
    );
    batch
        .launch(
            &kernel
                .configure(Grid::new([70_000, 80, 90], [2, 3, 5]), ())
                .group_bytes(11),
        )?
        .signal(&a)?;
    batch
        .barrier_and(&[&a, &b, &b, &b, &a])?
        .barrier_or(&[&b])?
        .signal(&b)?
        .sem_wait(&a, -2)?;
    let (a, b) = (a.handle(), b.handle());
    let sizes = [
        (4, 2, 2),
        (6, 2, 3),
        (8, 2, 5),
        (12, 4, 70_000),
        (16, 4, 80),
        (20, 4, 90),
        (24, 4, 24),
        (28, 4, 111),
    ];
    let rest = [
        (0, 2, FLAGS | 2),
        (2, 2, 3),
        (32, 8, kernel.handle()),
        (56, 8, a),
    ];
    let expected = [
        (
            PacketKind::KernelDispatch,
            bytes(&[&sizes[..], &rest].concat()),
        ),
        (
            PacketKind::BarrierAnd,
            bytes(&[
                (0, 2, FLAGS | 3),
                (8, 8, a),
                (16, 8, b),
                (24, 8, b),
                (32, 8, b),
                (40, 8, a),
            ]),
        ),
        (
            PacketKind::BarrierOr,
            bytes(&[(0, 2, FLAGS | 5), (8, 8, b), (56, 8, b)]),
        ),
        (
            PacketKind::AgentDispatch,
            bytes(&[
                (0, 2, FLAGS | 4),
                (2, 2, 6),
                (16, 8, a),
                (24, 8, -2i64 as u64),
            ]),
        ),
    ];
    assert_eq!(
        batch
            .packets()
            .map(|packet| (packet.kind(), packet.encode()))
            .collect::<Vec<_>>(),
        expected
    );
    for (packet, (_, bytes)) in batch.packets().zip(expected) {
        assert_eq!(Packet::decode(&bytes)?, packet);
    }
    Ok(())
}

#[test]
fn each_flaw_has_its_own_error() {
    let refusal = |bytes: &[u8]| {
        Packet::decode(bytes).map_err(|error| format!("{:?}: {error}", error.flaw().unwrap()))
    };
    let flawed = |field| refusal(&bytes(&[dispatch(9, 4, 0), vec![field]].concat())).unwrap_err();
    let flaws = [
        (0, 1, 1),
        (0, 1, 0),
        (0, 1, 6),
        (1, 1, 3 << 1),
        (2, 2, 0),
        (4, 2, 0),
        (12, 4, 3),
        (16, 4, 2),
        (8, 2, 0),
    ];
    let lengths = [0, 63, 65].map(|len| refusal(&vec![2; len]).unwrap_err());
    insta::assert_snapshot!([&lengths[..], &flaws.map(flawed)].concat().join("\n"));
}

#[test]
fn only_a_direct_launch_takes_a_grid_smaller_than_its_workgroup() {
    let device = Device::new().unwrap();
    let (kernel, mut batch) = (kernel(&device, "", ""), Batch::new(&device));
    kernel.launch(Grid::new(3, 4), ()).unwrap();
    let error = batch.dispatch(&kernel, Grid::new(3, 4), ()).unwrap_err();
    assert!(
        error.to_string().contains("smaller than the workgroup") && batch.is_empty(),
        "{error}"
    );
}

#[test]
fn a_packet_made_by_hand_runs_and_a_foreign_pointer_is_not_followed() -> wavejit::Result<()> {
    for device in devices(2) {
        let kernel = kernel(&device, "out: *u32", "i = global_id x; store out[i], i");
        let out = device.zeros::<u32>(4)?;
        let (block, on_host) = (device.upload(&[0, out.address()])?, [out.address()]);
        let dropped = device.upload(&on_host)?.address();
        for (address, class, complaint) in [
            (0, Kernarg::Null, "is a null pointer"),
            (
                on_host.as_ptr().addr() as u64,
                Kernarg::Foreign,
                "foreign address",
            ),
            (dropped, Kernarg::Foreign, "has been dropped"),
            (
                block.address() + 12,
                Kernarg::Device,
                "needs 8 bytes at offset 12 of a buffer that has 16",
            ),
        ] {
            let packet = Packet::decode(&bytes(&dispatch(kernel.handle(), 4, address)))?;
            assert_eq!(packet.kernarg(&device), Some(class));
            let error = run(&device, |batch| Ok(_ = batch.packet(packet))).unwrap_err();
            assert!(error.to_string().contains(complaint), "{error}");
        }
        assert_eq!(out.read()?, [0; 4]);
        let packet = Packet::decode(&bytes(&dispatch(kernel.handle(), 4, block.address() + 8)))?;
        run(&device, |batch| Ok(_ = batch.packet(packet)))?;
        assert_eq!(
            (out.read()?, command(0, [0; 4]).kernarg(&device)),
            (vec![0, 1, 2, 3], None)
        );
    }
    Ok(())
}

#[test]
fn random_packets_are_refused_or_run_and_never_hang() -> wavejit::Result<()> {
    let (device, mut rng) = (Device::new()?, fastrand::Rng::with_seed(6));
    let kernel = kernel(&device, "out: *u32", "store out[0], 1");
    let (data, signal) = (device.zeros::<u32>(4096)?, Signal::new(&device, 0));
    let block = device.upload(&std::array::from_fn::<_, 8, _>(|n| {
        data.address() + 2048 * n as u64
    }))?;
    let (limit, mut outcomes) = (Duration::from_millis(1), BTreeSet::new());
    for round in 0..3000 {
        let mut raw = [0; 64];
        rng.fill(&mut raw);
        // Pure noise seldom gets past the header, so most rounds are made of words that mean something.
        if round % 4 != 0 {
            let mut words: [u64; 8] = std::array::from_fn(|_| {
                let small = rng.u64(..5) << 32 | rng.u64(..5);
                let wild = rng.u64(..);
                [
                    0,
                    0,
                    small,
                    small,
                    small,
                    data.address(),
                    block.address(),
                    signal.handle(),
                    u64::MAX,
                    wild,
                ][rng.usize(..10)]
            });
            (words[0], words[7]) = (
                rng.u64(3..6) | rng.u64(..28) << 16,
                [0, 0, 0, words[7]][rng.usize(..4)],
            );
            raw = bytemuck::cast(words);
            if round % 4 == 1 {
                raw = bytes(&dispatch(kernel.handle(), rng.u64(..2000), words[5]));
                raw[28 + rng.usize(..4)] = rng.u8(..2);
            } else if round % 4 == 2 {
                raw = command(
                    rng.u64(16..27),
                    [block.address(), words[3], words[4], words[5]],
                )
                .encode();
            }
        }
        let Ok(packet) = Packet::decode(&raw) else {
            continue;
        };
        assert_eq!(packet.encode(), raw);
        let queue = Queue::builder()
            .capacity(2)
            .wait_timeout(limit)
            .build(&device)?;
        let result = queue.wait(queue.publish(Batch::new(&device).packet(packet))?, LONG);
        if let Err(error) = &result {
            assert!(
                error.packet() == Some(0) && !error.to_string().contains("panicked"),
                "{packet}: {error}"
            );
        }
        outcomes.insert(result.err().map(|error| error.kind().to_string()));
    }
    assert!(outcomes.contains(&None) && outcomes.contains(&Some(ErrorKind::Usage.to_string())));
    Ok(())
}
