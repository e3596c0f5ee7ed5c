//! Queues that work: order, dispatches, signals, barriers, control commands, groups and status.

use super::{LAUNCH_OBJECT, LONG, SHORT, eventually, reach, run};
use crate::{GATHER_V1, devices, kernel};
use std::time::Duration;
use wavejit::queue::{Batch, Condition, Group, Queue, Signal, State};
use wavejit::{Arg, Args, Device, ErrorKind, Grid, Result};

#[test]
fn each_packet_of_four_producers_runs_once_and_in_order() -> Result<()> {
    const EACH: u32 = 50_000;
    let device = Device::new()?;
    let body = "seen = load next[who]; wrong = ne seen, n; if wrong { trap }; n = add n, 1; store next[who], n";
    let (kernel, next) = (
        kernel(&device, "next: *u32, who: u32, n: u32", body),
        device.zeros::<u32>(4)?,
    );
    let queue = Queue::builder().capacity(64).build(&device)?;
    let produce = |who: u32| -> Result<()> {
        let (mut batch, mut rng) = (Batch::new(&device), fastrand::Rng::with_seed(who.into()));
        for n in 0..EACH {
            batch.dispatch(&kernel, Grid::items(1), (&next, who, n))?;
            if batch.len() == 64 || rng.u8(..12) == 0 || n + 1 == EACH {
                queue.publish(&batch)?;
                batch.clear();
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|who| _ = scope.spawn(move || produce(who).unwrap()))
    });
    assert_eq!(queue.status().published(), u64::from(4 * EACH));
    queue.finish(LONG)?;
    assert_eq!(next.read()?, [EACH; 4]);
    Ok(())
}

#[test]
fn a_queued_launch_does_what_a_direct_one_does() -> Result<()> {
    for device in devices(2) {
        let body = "group g: u32[3 + dynamic]; i = local_id x; a = global_id x; b = wave_size; c = group_bytes; \
                    b = mul b, c; a = add a, b; a = add a, n; store out[i], a";
        let sfir = kernel(&device, "out: *u32, n: u32", body);
        let wide = kernel(
            &device,
            "out: *u32, n: u32",
            &format!("require kernarg_bytes 4000; {body}"),
        );
        let object = device.load_bytes("launch.hsaco", LAUNCH_OBJECT)?;
        let (ids, hidden) = (object.kernel("ids")?, object.kernel("hidden")?);
        let out = device.zeros::<u32>(6 * 35)?;
        for mut launch in [
            sfir.configure(Grid::new(9, 9).offset(100), (&out, 5u32))
                .wave_size(7)
                .group_bytes(40),
            wide.configure(Grid::new(9, 9), (&out, 6u32)),
            ids.configure(Grid::new([7, 5], [4, 2]), (&out,)),
            hidden.configure(Grid::new([7, 5], [4, 2]).offset([3, 9]), (&out,)),
        ] {
            launch.run()?;
            let direct = out.read()?;
            out.write(&[0; 6 * 35])?;
            run(&device, |batch| batch.launch(&launch).map(drop))?;
            assert!(
                out.read()? == direct && direct.iter().any(|&word| word != 0),
                "{launch:?}"
            );
            out.write(&[0; 6 * 35])?;
        }

        let v1 = device.load_bytes("gather.json", GATHER_V1)?.only_kernel()?;
        let start: Vec<u32> = (0..96).map(|n| (n * 7 + 3) % 32).collect();
        let (direct, queued) = (device.upload(&start)?, device.upload(&start)?);
        let kernarg = bytemuck::bytes_of(&[0u64, 128, 256, 0]);
        v1.launch(Grid::new(32, 32), Args::arena(&direct, kernarg))?;
        run(&device, |batch| {
            batch
                .dispatch(&v1, Grid::new(32, 32), Args::arena(&queued, kernarg))
                .map(drop)
        })?;
        assert!(direct.read()? == queued.read()? && direct.read()? != start);
    }
    Ok(())
}

#[test]
fn a_pending_packet_keeps_what_it_needs_and_then_lets_go() -> Result<()> {
    let device = Device::new()?;
    let (queue, gate, out) = (
        Queue::new(&device)?,
        Signal::new(&device, 1),
        device.zeros::<u32>(1)?,
    );
    let copy = || {
        kernel(
            &device,
            "to: *u32, from: *u32",
            "x = load from[0]; store to[0], x",
        )
    };
    let (input, mut batch) = (device.upload(&[7u32])?, Batch::new(&device));
    batch
        .barrier_and(&[&gate])?
        .dispatch(&copy(), Grid::items(1), (&out, &input))?
        .signal(&Signal::new(&device, 1))?;
    let (ticket, address) = (queue.publish(&batch)?, input.address());
    drop((batch, input));
    gate.store(0);
    queue.wait(ticket, LONG)?;
    assert_eq!(out.read()?, [7]);
    let error = copy()
        .launch(Grid::items(1), (&out, Arg::address(address)))
        .unwrap_err();
    assert_eq!(
        error.fault().unwrap().kind(),
        wavejit::FaultKind::UseAfterFree
    );
    Ok(())
}

#[test]
fn blocks_rotate_or_are_cached_and_a_batch_runs_at_each_publication() -> Result<()> {
    let device = Device::new()?;
    let (add, sum) = (
        kernel(&device, "sum: *u32, n: u32", "atomic_add sum[0], n"),
        device.zeros::<u32>(1)?,
    );
    let (queue, mut cached) = (
        Queue::builder().capacity(4).build(&device)?,
        Batch::new(&device),
    );
    cached
        .dispatch(&add, Grid::items(1), (&sum, 1000u32))?
        .cache()?;
    // Neither a later addition nor a batch that is abandoned disturbs it.
    cached.dispatch(&add, Grid::items(1), (&sum, 10_000u32))?;
    Batch::new(&device).dispatch(&add, Grid::items(1), (&sum, 1u32))?;
    for n in 0..40u32 {
        queue.publish(Batch::new(&device).dispatch(&add, Grid::items(1), (&sum, n))?)?;
        queue.publish(&cached)?;
    }
    queue.finish(LONG)?;
    assert_eq!(sum.read()?, [40 * 11_000 + 780]);
    Ok(())
}

#[test]
fn signals_wait_on_the_four_conditions() -> Result<()> {
    let signal = Signal::new(&Device::new()?, 0);
    for (condition, unmet, met) in [
        (Condition::Equal(-3), -2, -3),
        (Condition::NotEqual(4), 4, 5),
        (Condition::Less(-1), -1, -2),
        (Condition::AtLeast(9), 8, 9),
    ] {
        signal.store(unmet);
        assert_eq!(
            signal.wait(condition, SHORT).unwrap_err().kind(),
            ErrorKind::WaitTimeout
        );
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| signal.wait(condition, Duration::MAX));
            signal.add(met - unmet);
            assert_eq!(waiter.join().unwrap().unwrap(), met);
        });
    }
    Ok(())
}

#[test]
fn barriers_hold_back_later_packets() -> Result<()> {
    let device = Device::new()?;
    let ([a, b, done], mut batch) = (
        [1; 3].map(|value| Signal::new(&device, value)),
        Batch::new(&device),
    );
    let (queue, step) = (Queue::new(&device)?, device.zeros::<u8>(1)?);
    batch
        .barrier_and(&[])?
        .barrier_or(&[&a, &b])?
        .write_word(&step, 0, 1)?;
    batch
        .barrier_and(&[&a, &b])?
        .write_word(&step, 0, 2)?
        .signal(&done)?;
    let ticket = queue.publish(&batch)?;
    let waits = |packet: &str| eventually(|| queue.status().to_string().contains(packet));
    waits("packet 1 (barrier-OR) waits for signal");
    assert_eq!(
        (queue.wait(ticket, SHORT).unwrap_err().kind(), step.read()?),
        (ErrorKind::WaitTimeout, vec![0])
    );
    b.store(0);
    waits(&format!(
        "packet 3 (barrier-AND) waits for signal {:#x} to reach 0 from 1",
        a.handle()
    ));
    assert_eq!((step.read()?, done.load()), (vec![1], 1));
    // It has been seen at 0, which is enough.
    b.store(1);
    a.store(0);
    done.wait(Condition::Equal(0), LONG)?;
    assert_eq!(step.read()?, [2]);
    Ok(())
}

#[test]
fn semaphores_order_the_work_of_two_queues() -> Result<()> {
    let device = Device::new()?;
    let body = "x = load v[0]; x = mul x, 3; x = add x, n; store v[0], x";
    let (step, value, turn) = (
        kernel(&device, "v: *u32, n: u32", body),
        device.zeros::<u32>(1)?,
        Signal::new(&device, 0),
    );
    let queues = [Queue::new(&device)?, Queue::new(&device)?];
    for (first, queue) in (0..).zip(&queues) {
        let mut batch = Batch::new(&device);
        for n in (first..200u32).step_by(2) {
            batch
                .sem_wait(&turn, n.into())?
                .dispatch(&step, Grid::items(1), (&value, n))?
                .sem_post(&turn, 1)?;
        }
        queue.publish(&batch)?;
    }
    turn.wait(Condition::AtLeast(200), LONG)?;
    assert_eq!(
        value.read()?,
        [(0..200).fold(0u32, |x, n| x.wrapping_mul(3).wrapping_add(n))]
    );
    Ok(())
}

#[test]
fn copies_may_overlap_and_be_unaligned() -> Result<()> {
    let (device, mut rng) = (Device::new()?, fastrand::Rng::with_seed(1));
    let mut expected: Vec<u8> = (0..200_003).map(|_| rng.u8(..)).collect();
    let buffer = device.upload(&expected)?;
    for (at, range) in [
        (5, 0..150_001),
        (1, 70_000..200_003),
        (200_003, 9..9),
        (3, 200_000..200_003),
    ] {
        run(&device, |batch| {
            batch.copy(&buffer, at, &buffer, range.clone()).map(drop)
        })?;
        expected.copy_within(range, at);
        assert!(buffer.read()? == expected);
    }
    Ok(())
}

#[test]
fn a_group_names_its_pending_members() -> Result<()> {
    let device = Device::new()?;
    let (group, gate) = (Group::new(&device, 3)?, Signal::new(&device, 0));
    assert_eq!(group.pending(0), [0, 1, 2]);
    let queues = [0, 1, 2].map(|_| Queue::new(&device).unwrap());
    for (member, queue) in queues.iter().enumerate() {
        let mut batch = Batch::new(&device);
        batch
            .group_post(&group, member, 1)?
            .sem_wait(&gate, member as i64 % 2)?
            .group_post(&group, member, 2)?;
        queue.publish(&batch)?;
    }
    group.wait(1, LONG)?;
    eventually(|| group.pending(2) == [1]);
    assert!(
        group
            .wait(2, SHORT)
            .unwrap_err()
            .to_string()
            .contains("members [1] have not posted 2")
    );
    gate.add(1);
    group.wait(2, LONG)
}

#[test]
fn the_status_follows_a_queue_to_its_stop() -> Result<()> {
    let device = Device::new()?;
    let (queue, gate, word) = (
        Queue::new(&device)?,
        Signal::new(&device, 0),
        device.zeros::<f64>(2)?,
    );
    reach(&queue, State::Idle);
    assert_eq!(
        (queue.status().heartbeat(), queue.status().last_opcode()),
        (0, None)
    );
    let mut batch = Batch::new(&device);
    let before = queue.publish(
        batch
            .delay(SHORT)
            .sem_wait(&gate, 1)?
            .write_word(&word, 1, 2.5)?
            .stop(),
    )?;
    let after = queue.publish(batch.clear().write_word(&word, 0, 1.)?)?;
    eventually(|| queue.status().last_opcode() == Some(6));
    let beat = queue.status().heartbeat();
    eventually(|| queue.status().heartbeat() > beat + 1);
    gate.add(1);
    queue.wait(before, LONG)?;
    for error in [
        queue.wait(after, LONG).unwrap_err(),
        queue.publish(&batch).unwrap_err(),
    ] {
        assert_eq!(error.to_string(), "the queue ended at the STOP in packet 3");
    }
    let status = queue.status();
    assert_eq!(
        (status.state(), status.completed(), status.published()),
        (State::Exited, 4, 5)
    );
    assert!(status.error().is_none() && word.read()? == [0., 2.5] && queue.finish(LONG).is_err());
    Ok(())
}

#[test]
fn a_held_buffer_outlives_its_owner() -> wavejit::Result<()> {
    let device = Device::new()?;
    let (queue, mut batch) = (Queue::new(&device)?, Batch::new(&device));
    let copy = kernel(
        &device,
        "from: *u32, to: *u32",
        "v = load from[0]; store to[0], v",
    );
    let (from, to) = (device.upload(&[7u32])?, device.zeros::<u32>(1)?);
    batch.nop().hold(&from)?.dispatch(
        &copy,
        Grid::items(1),
        (wavejit::Arg::address(from.address()), &to),
    )?;
    drop(from);
    let ticket = queue.publish(&batch)?;
    queue.wait(ticket, LONG)?;
    assert_eq!((to.read()?, ticket.last_packet()), (vec![7], 1));
    Ok(())
}
