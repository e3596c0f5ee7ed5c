//! Queues that fail: each failure is reported with its packet, wakes every waiter, and spares other queues.

use super::{LONG, SHORT, bytes, command, dispatch, reach, run};
use crate::{devices, kernel};
use std::time::Duration;
use wavejit::queue::{Batch, Condition, Group, Packet, Queue, Signal, State};
use wavejit::{Device, ErrorKind, FaultKind, Grid, Result};

#[test]
fn a_fault_halts_one_queue_and_wakes_its_waiters() -> Result<()> {
    for device in devices(2) {
        let (overrun, out) = (
            kernel(&device, "out: *u32", "store out[1], 1"),
            device.zeros::<u32>(1)?,
        );
        let ([gate, done, posted], group) = (
            [1; 3].map(|value| Signal::new(&device, value)),
            Group::new(&device, 1)?,
        );
        let (queue, mut batch) = (
            Queue::builder().capacity(8).build(&device)?,
            Batch::new(&device),
        );
        let good = queue.publish(batch.nop())?;
        batch
            .clear()
            .barrier_and(&[&gate])?
            .dispatch(&overrun, Grid::items(1), (&out,))?;
        batch
            .write_word(&out, 0, 9)?
            .signal(&done)?
            .sem_post(&posted, 1)?
            .group_post(&group, 0, 1)?;
        let bad = queue.publish(&batch)?;
        std::thread::scope(|scope| {
            let kinds = [
                (scope.spawn(|| queue.wait(bad, LONG)), ErrorKind::Fault),
                (
                    scope.spawn(|| queue.publish(&batch).map(drop)),
                    ErrorKind::Fault,
                ),
                (
                    scope.spawn(|| done.wait(Condition::Equal(0), LONG).map(drop)),
                    ErrorKind::Cancelled,
                ),
                (
                    scope.spawn(|| posted.wait(Condition::Equal(2), LONG).map(drop)),
                    ErrorKind::Cancelled,
                ),
                (scope.spawn(|| group.wait(1, LONG)), ErrorKind::Cancelled),
            ];
            gate.store(0);
            for (waiter, kind) in kinds {
                assert_eq!(waiter.join().unwrap().unwrap_err().kind(), kind);
            }
        });
        let error = queue.status().error().unwrap();
        assert_eq!(
            (error.packet(), error.fault().unwrap().kind()),
            (Some(2), FaultKind::OutOfBounds)
        );
        queue.wait(good, Duration::ZERO)?;
        assert_eq!(
            (out.read()?, queue.finish(LONG).unwrap_err().packet()),
            (vec![0], Some(2))
        );
        run(&device, |batch| batch.write_word(&out, 0, 5).map(drop))?;
    }
    Ok(())
}

#[test]
fn bad_packets_are_explained() -> Result<()> {
    let device = Device::new()?;
    let (small, freed) = (device.zeros::<f32>(4)?, device.zeros::<f32>(4)?.address());
    let block = device.upload(&[small.address(), freed, 0, 0, 0, 0, 0, 0])?;
    let (small, block, tiled) = (
        small.address(),
        block.address(),
        kernel(&device, "", "group g: u8[8]"),
    );
    let raw = |fields: &[_]| Packet::decode(&bytes(fields)).unwrap();
    let packets = [
        raw(&dispatch(0x1234, 1, 0)),
        raw(&dispatch(tiled.handle(), 1, 0)),
        raw(&[dispatch(tiled.handle(), 2000, 0), vec![(28, 4, 8)]].concat()),
        raw(&[(0, 2, 4), (56, 8, 0x99)]),
        raw(&[(0, 2, 3), (24, 8, 0x99)]),
        raw(&[(0, 2, 5)]),
        command(8, [0; 4]),
        command(1, [u64::MAX, 0, 0, 0]),
        command(3, [small + 13, 0, 4, 0]),
        command(3, [small, 0, 3, 0]),
        command(4, [small, freed, 4, 0]),
        command(4, [small, small, u64::MAX, 0]),
        command(7, [0x99, 0, 0, 0]),
        command(19, [0, 1 | 1 << 32, 0, 0]),
        command(19, [block, 1, 0, 0]),
        command(19, [block, 1 | 5 << 32, 0, 0]),
        command(19, [block, 1 | 4 << 32, 0, 0]),
        command(19, [block, u64::MAX, 0, 0]),
    ];
    let complaint = |packet| {
        run(&device, |batch| Ok(_ = batch.nop().packet(packet)))
            .unwrap_err()
            .to_string()
    };
    insta::assert_snapshot!(packets.map(complaint).join("\n"));

    let gone = kernel(&device, "", "").handle();
    assert!(complaint(raw(&dispatch(gone, 1, 0))).contains("not the handle of a live kernel"));
    Ok(())
}

#[test]
fn bad_requests_are_refused_at_once() -> Result<()> {
    let (device, other) = (Device::new()?, Device::new()?);
    let (queue, mut batch) = (
        Queue::builder().capacity(2).build(&device)?,
        Batch::new(&device),
    );
    let (buffer, signal, k) = (
        device.zeros::<u32>(4)?,
        Signal::new(&device, 0),
        kernel(&device, "", ""),
    );
    let foreign_ticket = Queue::new(&device)?.publish(Batch::new(&device).nop())?;
    let errors = [
        Queue::builder().capacity(1).build(&device).unwrap_err(),
        Queue::builder().capacity(48).build(&device).unwrap_err(),
        Group::new(&device, 0).unwrap_err(),
        queue.publish(&batch).unwrap_err(),
        queue
            .publish(Batch::new(&device).nop().nop().nop())
            .unwrap_err(),
        queue.publish(Batch::new(&other).nop()).unwrap_err(),
        queue.wait(foreign_ticket, LONG).unwrap_err(),
        batch
            .dispatch(&kernel(&other, "", ""), Grid::items(1), ())
            .unwrap_err(),
        batch
            .launch(&k.configure(Grid::items(1), ()).timeout(LONG))
            .unwrap_err(),
        batch.signal(&Signal::new(&other, 0)).unwrap_err(),
        batch.barrier_and(&[&signal; 6]).unwrap_err(),
        batch.barrier_or(&[]).unwrap_err(),
        batch.write_word(&buffer, 4, 0).unwrap_err(),
        batch.copy(&buffer, 1, &buffer, 0..4).unwrap_err(),
        batch.copy(&buffer, 0, &other.zeros(4)?, 0..4).unwrap_err(),
        batch
            .group_post(&Group::new(&device, 2)?, 2, 0)
            .unwrap_err(),
    ];
    assert!(batch.is_empty() && errors.iter().all(|error| error.kind() == ErrorKind::Usage));
    insta::assert_snapshot!(errors.map(|error| error.to_string()).join("\n"));
    Ok(())
}

#[test]
fn a_full_ring_refuses_and_loses_nothing() -> Result<()> {
    let device = Device::new()?;
    let (queue, [gate, count]) = (
        Queue::builder().capacity(2).build(&device)?,
        [0; 2].map(|n| Signal::new(&device, n)),
    );
    let mut batch = Batch::new(&device);
    let first = queue.publish(batch.sem_wait(&gate, 1)?)?;
    queue.publish(batch.clear().sem_post(&count, 1)?)?;
    reach(&queue, State::Waiting);
    for timeout in [Duration::ZERO, SHORT] {
        let error = queue.publish_within(&batch, timeout).unwrap_err();
        assert!(
            error.kind() == ErrorKind::QueueFull
                && error.to_string().contains("packet 0 (SEM_WAIT) waits")
        );
    }
    assert!(
        queue
            .wait(first, SHORT)
            .unwrap_err()
            .to_string()
            .starts_with("no packet has run to its end")
    );
    gate.add(1);
    queue.wait(queue.publish(&batch)?, LONG)?;
    assert_eq!(count.load(), 2);
    Ok(())
}

#[test]
fn queues_that_wait_on_each_other_time_out() -> Result<()> {
    let device = Device::new()?;
    let signals = [0; 2].map(|value| Signal::new(&device, value));
    let queues = [0, 1].map(|me| {
        let (queue, mut batch) = (
            Queue::builder().wait_timeout(SHORT).build(&device).unwrap(),
            Batch::new(&device),
        );
        batch
            .sem_wait(&signals[me], 1)
            .unwrap()
            .sem_post(&signals[1 - me], 1)
            .unwrap();
        (queue.publish(&batch).unwrap(), queue)
    });
    for ((ticket, queue), signal) in queues.iter().zip(&signals) {
        let error = queue.wait(*ticket, LONG).unwrap_err();
        let message = format!(
            "packet 0 (SEM_WAIT): it waited 20ms for signal {:#x} to reach 1 from 0",
            signal.handle()
        );
        assert_eq!(
            (error.kind(), error.to_string()),
            (ErrorKind::WaitTimeout, message)
        );
    }
    Ok(())
}

#[test]
fn an_endless_kernel_is_timed_out_or_stopped_or_dropped() -> Result<()> {
    for device in devices(2) {
        let (spin, count) = (
            kernel(&device, "n: *u64", "loop { atomic_add n[0], 1 }"),
            device.zeros::<u64>(1)?,
        );
        let mut batch = Batch::new(&device);
        batch.dispatch(&spin, Grid::new(4, 1), (&count,))?;
        let queue = Queue::builder().kernel_timeout(SHORT).build(&device)?;
        let error = queue.wait(queue.publish(&batch)?, LONG).unwrap_err();
        assert_eq!(error.fault().unwrap().kind(), FaultKind::Timeout);

        let queues = [Queue::new(&device)?, Queue::new(&device)?];
        let ticket = queues[0].publish(&batch)?;
        queues[1].publish(&batch)?;
        queues
            .iter()
            .for_each(|queue| super::eventually(|| queue.status().heartbeat() > 1));
        queues[0].stop();
        assert_eq!(
            queues[0].wait(ticket, LONG).unwrap_err().kind(),
            ErrorKind::Cancelled
        );
        drop(queues);
        let last = count.read()?;
        std::thread::sleep(SHORT);
        assert_eq!(count.read()?, last);
    }
    Ok(())
}

#[test]
fn a_stop_ends_a_wait_and_a_delay() -> Result<()> {
    let device = Device::new()?;
    let never = Signal::new(&device, 1);
    for batch in [
        Batch::new(&device).barrier_and(&[&never])?,
        Batch::new(&device).delay(Duration::MAX),
    ] {
        let queue = Queue::builder()
            .wait_timeout(Duration::MAX)
            .build(&device)?;
        let ticket = queue.publish(batch)?;
        reach(&queue, State::Waiting);
        queue.stop();
        assert_eq!(
            queue.wait(ticket, LONG).unwrap_err().kind(),
            ErrorKind::Cancelled
        );
    }
    Ok(())
}
