//! Captures, `wavejit replay`, and timelines.

use super::{LAUNCH_OBJECT, LONG, SHORT, reach};
use crate::sandbox::Sandbox;
use crate::{GATHER_V1, kernel};
use serde_json::{Value, json};
use wavejit::queue::{Batch, Eltwise, Queue, Signal, State};
use wavejit::{Args, Device, ErrorKind, Grid, Result};

/// What [`record`] wrote when version 1 was new. Every later release must replay it.
const VERSION_1: &[u8] = include_bytes!("version-1.capture");

/// Every kind of kernel, and a host that writes between batches and during a wait.
fn record(sandbox: &Sandbox) -> Result<()> {
    let device = Device::new()?;
    let queue = Queue::builder()
        .capacity(8)
        .capture(sandbox.path("q.capture"))
        .build(&device)?;
    let triple = kernel(
        &device,
        "x: *f32",
        "i = global_id x; v = load x[i]; v = mul v, 3; store x[i], v",
    );
    let ids = device
        .load_bytes("launch.hsaco", LAUNCH_OBJECT)?
        .kernel("ids")?;
    let v1 = device.load_bytes("gather.json", GATHER_V1)?.only_kernel()?;
    let (x, gate, mut batch) = (
        device.upload(&[1f32, 2., 3., 4.])?,
        Signal::new(&device, 0),
        Batch::new(&device),
    );
    {
        let (out, arena) = (
            device.zeros::<u32>(6 * 6)?,
            device.upload(&[1u32, 0, 1, 0, 1, 0, 1, 0, 0, 0, 0, 0])?,
        );
        batch.dispatch(&ids, Grid::new([3, 2], [2, 2]), (&out,))?;
        batch.dispatch(
            &v1,
            Grid::items(4),
            Args::arena(&arena, bytemuck::bytes_of(&[0u64, 16, 32, 0])),
        )?;
        queue.wait(
            queue.publish(batch.dispatch(&triple, Grid::items(4), (&x,))?)?,
            LONG,
        )?;
    }
    x.write_at(0, &[10.])?;
    batch
        .clear()
        .eltwise(&x, &x, Eltwise::Scale(2.))?
        .sem_wait(&gate, 1)?;
    batch
        .launch(
            &triple
                .configure(Grid::items(2).offset(1), (&x,))
                .wave_size(1),
        )?
        .copy(&x, 3, &x, 0..1)?;
    queue.publish(batch.signal(&gate)?.cache()?)?;
    reach(&queue, State::Waiting);
    x.write_at(1, &[100.])?;
    gate.add(1);
    queue.finish(LONG)?;
    assert_eq!(x.read()?, [20., 300., 54., 20.]);
    Ok(())
}

/// The ranges of a capture's records, each with its length and checksum.
fn records(file: &[u8]) -> Vec<std::ops::Range<usize>> {
    let after = |start: usize| {
        let len = u32::from_le_bytes(*file[start..].first_chunk()?);
        Some(start..start + 8 + len as usize)
    };
    std::iter::successors(after(12), |last| after(last.end)).collect()
}

/// Flips bits of a byte in a record, and mends its checksum.
fn forged(file: &[u8], record: &std::ops::Range<usize>, at: usize, bits: u8) -> Vec<u8> {
    let mut file = file.to_vec();
    file[at] ^= bits;
    let checksum = crc32fast::hash(&file[record.start + 8..record.end]);
    file[record.start + 4..][..4].copy_from_slice(&checksum.to_le_bytes());
    file
}

#[test]
fn a_new_capture_and_one_of_version_1_replay_on_both_engines() -> Result<()> {
    let sandbox = Sandbox::new();
    record(&sandbox)?;
    sandbox.write("1.capture", VERSION_1);
    for line in [
        "q.capture",
        "q.capture --engine interp",
        "1.capture --threads 1",
        "1.capture --engine interp",
    ] {
        let json = sandbox.json(&format!("replay {line}"), 0);
        assert_eq!(json["packets"].as_array().unwrap().len(), 8);
        assert_eq!(
            (&json["matching_pages"], &json["outside_pages"]),
            (&json!(5), &json!(0)),
            "{line}"
        );
    }
    insta::assert_snapshot!(sandbox.run("replay 1.capture").stdout);
    assert!(
        sandbox
            .json("replay 1.capture --list", 0)
            .get("engine")
            .is_none()
    );
    Ok(())
}

#[test]
fn a_replay_names_the_first_byte_that_differs() {
    let is_result =
        |record: &&std::ops::Range<usize>| VERSION_1[record.start + 10..].starts_with(b"Result");
    let last = records(VERSION_1).iter().rfind(is_result).unwrap().clone();
    let json = Sandbox::new()
        .write("q", forged(VERSION_1, &last, last.end - 1, 1))
        .json("replay q", 1);
    let mismatch = ["packet", "offset", "recorded", "replayed"]
        .map(|key| json["mismatch"][key].as_u64().unwrap());
    assert_eq!(mismatch, [6, 15, 0x40, 0x41]);
}

#[test]
fn a_replay_meets_the_same_fault_and_times_out_an_endless_kernel() -> Result<()> {
    let (sandbox, device) = (Sandbox::new(), Device::new()?);
    for (body, kind) in [("store x[1], 1", "out_of_bounds"), ("loop { }", "timeout")] {
        let queue = Queue::builder()
            .kernel_timeout(SHORT)
            .capture(sandbox.path("q"))
            .build(&device)?;
        let (kernel, x) = (kernel(&device, "x: *u32", body), device.zeros::<u32>(1)?);
        queue.publish(
            Batch::new(&device)
                .nop()
                .dispatch(&kernel, Grid::items(1), (&x,))?,
        )?;
        assert_eq!(queue.finish(LONG).unwrap_err().kind(), ErrorKind::Fault);
        let fault = &sandbox.json("replay q --timeout 0.02", 1)["fault"];
        assert_eq!(
            (&fault["kind"], &fault["packet"]),
            (&json!(kind), &json!(1))
        );
        assert_eq!(sandbox.json("replay q --list", 0)["halted"]["packet"], 1);
    }
    Ok(())
}

#[test]
fn a_recorded_fault_must_recur() -> Result<()> {
    let (sandbox, device) = (Sandbox::new(), Device::new()?);
    let queue = Queue::builder().capture(sandbox.path("q")).build(&device)?;
    let (kernel, x) = (
        kernel(&device, "x: *u32", "store x[1], 1"),
        device.zeros::<u32>(1)?,
    );
    queue.publish(Batch::new(&device).dispatch(&kernel, Grid::items(1), (&x,))?)?;
    assert_eq!(queue.finish(LONG).unwrap_err().kind(), ErrorKind::Fault);
    let file = std::fs::read(sandbox.path("q")).unwrap();
    let index = file.windows(4).position(|text| text == b"x[1]").unwrap() + 2;
    let record = records(&file)
        .into_iter()
        .find(|record| record.contains(&index))
        .unwrap();
    let mismatch = &sandbox
        .write("q", forged(&file, &record, index, 1))
        .json("replay q", 1)["mismatch"];
    assert!(
        mismatch["packet"] == 0
            && mismatch["recorded_fault"]
                .to_string()
                .contains("out-of-bounds")
    );
    Ok(())
}

#[test]
fn a_damaged_capture_is_refused() {
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(2));
    let complaint =
        |file: &[u8]| sandbox.write("q", file).json("replay q", 2)["error"]["message"].to_string();
    let patched = |at: usize, byte| [&VERSION_1[..at], &[byte], &VERSION_1[at + 1..]].concat();
    let files = [
        vec![],
        patched(8, 2),
        patched(15, 0xff),
        patched(22, 0),
        VERSION_1[..12].into(),
        [VERSION_1, b"x"].concat(),
    ];
    insta::assert_snapshot!(files.map(|file| complaint(&file)).join("\n"));
    let compare = records(VERSION_1)
        .into_iter()
        .find(|record| VERSION_1[record.clone()].ends_with(b"Compare"));
    let (start, end) = compare.map(|record| (record.start, record.end)).unwrap();
    assert!(
        complaint(&[&VERSION_1[..end], &VERSION_1[start..]].concat()).contains("follows no packet")
    );

    for record in records(VERSION_1) {
        assert!(complaint(&VERSION_1[..record.start]).contains("cut short"));
        // Damage that the checksum does not show may be harmless, but is never a crash.
        for _ in 0..3 {
            let at = rng.usize(record.start + 8..record.end.min(record.start + 60));
            let done = sandbox
                .write("q", forged(VERSION_1, &record, at, 1 << rng.u8(..8)))
                .run("replay q --timeout 1");
            assert!(done.status <= 2, "byte {at}: {}", done.stderr);
        }
    }
}

#[test]
fn a_timeline_has_an_event_for_each_packet_even_after_a_drop() -> Result<()> {
    let (sandbox, device) = (Sandbox::new(), Device::new()?);
    let odd = device
        .load_bytes("k.sfir", "sfir 2\nkernel \"a\\\"b\"() {\n}\n")?
        .only_kernel()?;
    let queue = Queue::builder()
        .timeline(sandbox.path("t.json"))
        .build(&device)?;
    queue.wait(
        queue.publish(
            Batch::new(&device)
                .delay(SHORT)
                .dispatch(&odd, Grid::items(1), ())?,
        )?,
        LONG,
    )?;
    drop(queue);
    let trace: Value = std::fs::read_to_string(sandbox.path("t.json"))
        .unwrap()
        .parse()
        .unwrap();
    let [_, delay, kernel] = &trace["traceEvents"].as_array().unwrap()[..] else {
        panic!("{trace}")
    };
    assert_eq!(
        [&delay["name"], &kernel["name"], &kernel["ph"]],
        ["DELAY", "kernel `a\"b`", "X"]
    );
    let [start, length, next] =
        [&delay["ts"], &delay["dur"], &kernel["ts"]].map(|time| time.as_f64().unwrap());
    assert!(length >= 20_000. && next >= start + length);
    Ok(())
}

#[test]
fn a_file_that_cannot_be_written_is_reported() -> Result<()> {
    let (sandbox, device) = (Sandbox::new(), Device::new()?);
    assert_eq!(
        Queue::builder()
            .capture(sandbox.path("no/q"))
            .build(&device)
            .unwrap_err()
            .kind(),
        ErrorKind::Io
    );
    if cfg!(target_os = "linux") {
        let queue = Queue::builder().timeline("/dev/full").build(&device)?;
        assert_eq!(queue.finish(LONG).unwrap_err().kind(), ErrorKind::Io);
    }
    Ok(())
}
