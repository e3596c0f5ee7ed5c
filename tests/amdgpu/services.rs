//! What kernels ask of the host: `printf`, assertions, and the services that wavejit lacks.

use crate::{DEVICES, command, each, path};
use std::sync::mpsc;
use std::time::Duration;
use wavejit::queue::{Batch, Queue};
use wavejit::{Arg, Device, FaultKind, Grid, Kernel};

const BUFFERED: [&str; 2] = ["buffered.bundle", "buffered-O0.bundle"];
const EVERY_KIND: [&str; 3] = [BUFFERED[0], BUFFERED[1], "hostcall.bundle"];

/// Checks the text of each call of `printf` that `launch` causes.
pub fn prints(objects: &[&str], name: &str, launch: impl Fn(&Device, Kernel), expected: &[String]) {
    for (engine, object) in DEVICES
        .iter()
        .flat_map(|device| objects.iter().map(|object| (device.engine(), object)))
    {
        let (sender, calls) = mpsc::channel();
        let builder = Device::builder()
            .engine(engine)
            .on_printf(move |text| sender.send(text.to_owned()).unwrap());
        let device = builder.threads(1).build().unwrap();
        launch(
            &device,
            device.load(path(object)).unwrap().kernel(name).unwrap(),
        );
        assert_eq!(
            calls.try_iter().collect::<Vec<_>>(),
            expected,
            "{object} on {engine:?}"
        );
    }
}

#[test]
fn opencl_printf() {
    let line = |value, quarter| {
        format!(
            "{value}: {quarter}|ab  |x|-3|18446744073709551615|1.500000,-2.000000|1,ab,3|1.000000e+10\t\\\n"
        )
    };
    let launch = |device: &Device, kernel: Kernel| {
        kernel
            .launch(Grid::new(2, 2), (&device.upload(&[-6, 400]).unwrap(),))
            .unwrap();
        kernel
            .launch(Grid::new(1, 1), (&device.upload(&[0]).unwrap(),))
            .unwrap();
    };
    prints(
        &["printf.hsaco"],
        "report",
        launch,
        &[line(-6, " -1.5"), line(400, "100.0"), line(0, "  0.0")],
    );
}

#[test]
fn hip_printf() {
    let line = |item| {
        format!(
            "{item:2}: hello, a name of some length! {:+.2} -5000000000 z 0xff%\n",
            item as f32 / 2.0
        )
    };
    let greet = |device: &Device, kernel: Kernel| {
        kernel
            .launch(
                Grid::new(40, 40),
                (&device.upload(b"a name of some length\0").unwrap(),),
            )
            .unwrap();
    };
    prints(
        &EVERY_KIND,
        "greet",
        greet,
        &(0..40).map(line).collect::<Vec<_>>(),
    );
    let echo = |device: &Device, kernel: Kernel| {
        kernel
            .launch(
                Grid::new(1, 1),
                (
                    &device.upload(b"%lld and %x, %d%n\0").unwrap(),
                    -1i64,
                    255i64,
                ),
            )
            .unwrap();
    };
    prints(&EVERY_KIND, "echo", echo, &["-1 and ff, %d%n".into()]);
}

#[test]
fn linked_files_and_partitions_keep_their_own_formats() {
    for name in ["first", "second"] {
        let launch = |_: &Device, kernel: Kernel| kernel.launch(Grid::new(1, 1), (7u32,)).unwrap();
        prints(
            &["linked.hsaco", "partitions.o"],
            name,
            launch,
            &[format!("{name} 7\n")],
        );
    }
}

/// The text of each call of `printf` that `launch` causes on the JIT.
fn calls_of(object: &str, name: &str, launch: impl Fn(&Device, Kernel)) -> Vec<String> {
    let (sender, calls) = mpsc::channel();
    let builder = Device::builder().on_printf(move |text| sender.send(text.to_owned()).unwrap());
    let device = builder.threads(1).build().unwrap();
    launch(
        &device,
        device.load(path(object)).unwrap().kernel(name).unwrap(),
    );
    calls.try_iter().collect()
}

#[test]
fn opencl_printf_says_when_its_buffer_is_full() {
    let calls = calls_of("printf.hsaco", "report", |device, kernel| {
        let values = device.zeros::<i32>(256).unwrap();
        kernel.launch(Grid::groups(512, 256), (&values,)).unwrap();
    });
    let (last, text) = calls.split_last().unwrap();
    assert!(last.contains("is full"), "{last}");
    assert!(text.len() > 50_000 && text.iter().all(|line| *line == text[0]));
}

#[test]
fn a_queued_hip_printf_says_when_its_buffer_is_full() {
    // Four of these fit, and leave much room that the fifth cannot use.
    let name = [vec![b'x'; 900_000], vec![0]].concat();
    let calls = calls_of(BUFFERED[0], "greet", |device, kernel| {
        let name = device.upload(&name).unwrap();
        let (queue, mut batch) = (Queue::new(device).unwrap(), Batch::new(device));
        for items in [5, 4] {
            batch
                .dispatch(&kernel, Grid::groups(items, 1), (&name,))
                .unwrap();
        }
        let ticket = queue.publish(&batch).unwrap();
        queue.wait(ticket, Duration::from_secs(120)).unwrap();
    });
    let complaints: Vec<_> = (0..calls.len())
        .filter(|&call| calls[call].contains("is full"))
        .collect();
    assert_eq!((calls.len(), complaints), (9, vec![4]));
}

#[test]
fn the_command_prints_text_and_keeps_json_clean() {
    let directory = tempfile::tempdir().unwrap();
    let name = directory.path().join("name.npy");
    let header = format!(
        "{:<53}\n",
        "{'descr':'|u1','fortran_order':False,'shape':(3,)}"
    );
    std::fs::write(
        &name,
        [b"\x93NUMPY\x01\x00\x36\x00", header.as_bytes(), b"\x1bc\0"].concat(),
    )
    .unwrap();
    let flags = [
        "--entry",
        "greet",
        "--grid",
        "1",
        "--arg",
        name.to_str().unwrap(),
        "--json",
    ];
    let line = b" 0: hello, \\u{1b}c! +0.00 -5000000000 z 0xff%\n";
    assert!(
        command("run", BUFFERED[0], &flags[..6])
            .stdout
            .starts_with(line)
    );
    let output = command("run", BUFFERED[0], &flags);
    assert!(
        output.stderr == line
            && serde_json::from_slice::<serde_json::Value>(&output.stdout).is_ok()
    );
}

#[test]
fn text_survives_a_fault() {
    let launch = |_: &Device, kernel: Kernel| {
        assert_eq!(
            kernel
                .launch(Grid::new(1, 1), ())
                .unwrap_err()
                .fault()
                .unwrap()
                .kind(),
            FaultKind::Trap
        );
    };
    prints(&EVERY_KIND, "last_words", launch, &["leaving 0\n".into()]);
}

#[test]
fn assertions_and_traps_are_located_faults() {
    for (name, words, line) in [
        ("insist", "assertion failed", 14),
        ("give_up", "s_trap", 17),
    ] {
        each(&["hostcall.bundle", BUFFERED[1]], name, |device, kernel| {
            let values = device.zeros::<i32>(64).unwrap();
            kernel.launch(Grid::new(64, 64), (&values,)).unwrap();
            values.write_at(37, &[-1]).unwrap();
            let error = kernel.launch(Grid::new(64, 64), (&values,)).unwrap_err();
            let fault = error.fault().unwrap();
            assert_eq!(
                (fault.kind(), fault.work_item()),
                (FaultKind::Trap, Some([37, 0, 0]))
            );
            assert_eq!(
                fault.location().unwrap().origin(),
                Some(("./sources/services.hip", line))
            );
            assert!(error.render().contains(words), "{}", error.render());

            // A check has the same to say, with the assertion's text.
            let mut launch = kernel.configure(Grid::new(64, 64), (&values,));
            let findings = launch.check(&wavejit::Checks::new()).unwrap();
            assert_eq!(findings.last().unwrap().render(), error.render());
        });
    }
}

#[test]
fn a_triton_assertion_is_a_trap() {
    each(
        &["triton-insist.hsaco", "triton-insist-buffer.hsaco"],
        "insist",
        |device, kernel| {
            let values = device.zeros::<i32>(256).unwrap();
            let launch =
                || kernel.launch(Grid::groups(2, 128), (&values, Arg::null(), Arg::null()));
            launch().unwrap();
            values.write_at(200, &[-1]).unwrap();
            let error = launch().unwrap_err();
            let fault = error.fault().unwrap();
            assert_eq!(
                (fault.kind(), fault.work_item()),
                (FaultKind::Trap, Some([200, 0, 0]))
            );
        },
    );
}

#[test]
fn a_missing_service_is_named_alone() {
    each(&["programs.hsaco"], "enqueue", |device, kernel| {
        let error = kernel
            .launch(Grid::new(1, 1), (&device.zeros::<i32>(2).unwrap(),))
            .unwrap_err();
        assert!(
            error.to_string().ends_with("lacks: device-side enqueue"),
            "{error}"
        );
    });
}
