//! Queues that check their kernels, and `wavejit replay --check`.

use super::{LONG, bytes, dispatch};
use crate::sandbox::Sandbox;
use crate::{devices, kernel};
use serde_json::json;
use wavejit::queue::{Batch, Eltwise, Matrix, Packet, Queue};
use wavejit::{Checks, Device, ErrorKind, FaultKind, Finding, Grid, Result};

/// Every work-item stores to one element.
const RACE: &str = "i = global_id x; store out[0], i";

fn checking(device: &Device, checks: Checks) -> Result<Queue> {
    Queue::builder().check(checks).build(device)
}

fn findings_of(queue: &Queue, batch: &Batch) -> Result<Vec<Finding>> {
    queue.wait(queue.publish(batch)?, LONG)?;
    Ok(queue.take_findings())
}

#[test]
fn each_finding_has_its_packet_and_the_queue_goes_on() -> Result<()> {
    for device in devices(2) {
        let (racing, out) = (kernel(&device, "out: *u32", RACE), device.zeros::<u32>(1)?);
        let block = device.upload(&[out.address()])?;
        let raw = Packet::decode(&bytes(&dispatch(racing.handle(), 64, block.address())))?;

        let mut batch = Batch::new(&device);
        batch.dispatch(&racing, Grid::items(64), (&out,))?;
        batch
            .dispatch(&racing, Grid::items(1), (&out,))?
            .packet(raw);

        let queue = checking(&device, Checks::new())?;
        for packets in [[0, 2], [3, 5]] {
            let findings = findings_of(&queue, &batch)?;
            let found: Vec<_> = findings.iter().map(|it| (it.kind(), it.packet())).collect();
            assert_eq!(
                found,
                packets.map(|packet| (FaultKind::DataRace, Some(packet)))
            );
            assert!(
                findings[1]
                    .render()
                    .contains(&format!("in packet {}", packets[1]))
            );
        }

        let lenient = checking(&device, Checks::new().suppress("data_race")?)?;
        assert_eq!(findings_of(&lenient, &batch)?, []);
        assert_eq!(findings_of(&Queue::new(&device)?, &batch)?, []);
    }
    Ok(())
}

#[test]
fn a_fault_or_a_limit_halts_the_queue_and_keeps_the_findings_before_it() -> Result<()> {
    let device = Device::new()?;
    let overrun = kernel(&device, "out: *u32", &format!("{RACE}; store out[1], 1"));
    let mut batch = Batch::new(&device);
    batch
        .nop()
        .dispatch(&overrun, Grid::items(64), (&device.zeros::<u32>(1)?,))?;

    let queue = checking(&device, Checks::new())?;
    let error = findings_of(&queue, &batch).unwrap_err();
    assert_eq!(
        (error.fault().unwrap().kind(), error.packet()),
        (FaultKind::OutOfBounds, Some(1))
    );
    let kinds: Vec<_> = queue.take_findings().iter().map(Finding::kind).collect();
    assert_eq!(kinds, [FaultKind::DataRace]);

    let error =
        findings_of(&checking(&device, Checks::new().shadow_limit(1))?, &batch).unwrap_err();
    assert_eq!((error.kind(), error.packet()), (ErrorKind::Memory, Some(1)));
    Ok(())
}

#[test]
fn commands_and_kernels_mark_exactly_what_they_write() -> Result<()> {
    let device = Device::new()?;
    let one = kernel(&device, "x: *f32", "store x[3], 1");
    let sum = kernel(
        &device,
        "out: *f32, x: *f32",
        "i = global_id x; v = load x[i]; v = add v, v; store out[i], v",
    );
    let source = device.upload(&[1f32])?;
    let queue = checking(&device, Checks::new())?;

    for missing in 0..5 {
        let [x, copy, out] = [(); 3].map(|()| device.empty::<f32>(4).unwrap());
        let mut batch = Batch::new(&device);
        for element in (0..4).filter(|&element| element != missing) {
            match element {
                0 => batch.eltwise(Matrix::new(&x, 1, 1), &source, Eltwise::Scale(2.))?,
                1 => batch.write_word(&x, 1, 5f32)?,
                2 => batch.copy(&x, 2, &source, 0..1)?,
                _ => batch.dispatch(&one, Grid::items(1), (&x,))?,
            };
        }
        batch.copy(&copy, 0, &x, 0..4)?;
        batch.dispatch(&sum, Grid::items(4), (&out, &copy))?;
        batch.eltwise(&out, &copy, Eltwise::Scale(2.))?;

        // Both the kernel and the tensor command read the element that is missing.
        let findings = findings_of(&queue, &batch)?;
        let found: Vec<_> = findings
            .iter()
            .map(|it| (it.kind(), it.fault().offset()))
            .collect();
        let unwritten = (FaultKind::UninitializedRead, Some(4 * missing));
        assert_eq!(found, vec![unwritten; if missing < 4 { 2 } else { 0 }]);
    }
    Ok(())
}

#[test]
fn a_replay_checks_a_capture() -> Result<()> {
    let (sandbox, device) = (Sandbox::new(), Device::new()?);
    // A race that leaves the same result in any order.
    let racing = kernel(
        &device,
        "out: *u32",
        "group g: u32[1]; i = global_id x; store g[0], i; store out[i], i",
    );
    let queue = Queue::builder()
        .capture(sandbox.path("q.capture"))
        .build(&device)?;
    let mut batch = Batch::new(&device);
    queue.publish(batch.nop().dispatch(
        &racing,
        Grid::items(64),
        (&device.zeros::<u32>(64)?,),
    )?)?;
    queue.finish(LONG)?;

    let json = sandbox.json("replay q.capture --check", 1);
    let [finding] = &json["findings"].as_array().unwrap()[..] else {
        panic!("{json}");
    };
    assert_eq!(
        [&finding["kind"], &finding["packet"]],
        [&json!("data_race"), &json!(1)]
    );
    assert_eq!(json["matching_pages"], 1);

    let done = sandbox.run("replay q.capture --check");
    assert!(done.stdout.ends_with("1 finding\n") && done.stderr.contains("in packet 1"));
    assert_eq!(
        sandbox.json("replay q.capture --check --suppress data_race", 0)["findings"],
        json!([])
    );
    assert_eq!(sandbox.json("replay q.capture", 0).get("findings"), None);
    assert_eq!(
        sandbox.run("replay q.capture --suppress data_race").status,
        2
    );

    // This one has machine code, SFIR v1 and a tensor command.
    sandbox.write("1.capture", include_bytes!("version-1.capture"));
    assert_eq!(
        sandbox.json("replay 1.capture --check", 0)["findings"],
        json!([])
    );
    Ok(())
}
