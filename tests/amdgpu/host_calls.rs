//! `printf` and `assert` through host calls, as HIP and Triton compile them by default.

use crate::services::prints;
use crate::{each, path};
use std::sync::mpsc;
use std::time::Duration;
use wavejit::queue::{Batch, Queue};
use wavejit::{Arg, Checks, Device, FaultKind, Grid, Kernel};

/// The first has waves of 32, and the others of 64.
const BUILDS: [&str; 4] = [
    "printing-O2.bundle",
    "printing-O0.bundle",
    "printing-gfx942-O2.bundle",
    "printing-gfx90a-O0.bundle",
];

/// What `count` prints.
fn lines(items: usize) -> Vec<String> {
    let printing = (0..items).filter(|item| item % 3 != 1);
    printing.map(|item| format!("item {item}\n")).collect()
}

#[test]
fn printf_keeps_its_order_and_returns_its_length_in_launches_checks_and_queues() {
    let launch = |device: &Device, kernel: Kernel| {
        let lengths = device.zeros::<i32>(140).unwrap();
        let grid = Grid::groups(2, 70);
        kernel.launch(grid, (&lengths,)).unwrap();
        let lengths_read = lengths.read().unwrap();
        assert_eq!([0, 1, 11, 138].map(|item| lengths_read[item]), [7, 0, 8, 9]);

        let findings = kernel.configure(grid, (&lengths,)).check(&Checks::new());
        assert!(findings.as_ref().unwrap().is_empty(), "{findings:#?}");

        let (queue, mut batch) = (Queue::new(device).unwrap(), Batch::new(device));
        batch.dispatch(&kernel, grid, (&lengths,)).unwrap();
        let ticket = queue.publish(&batch).unwrap();
        queue.wait(ticket, Duration::from_secs(120)).unwrap();
    };
    let expected = [lines(140), lines(140), lines(140)].concat();
    prints(&BUILDS, "count", launch, &expected);
}

#[test]
fn threads_lose_no_text() {
    let (sender, calls) = mpsc::channel();
    let builder = Device::builder().on_printf(move |text| sender.send(text.to_owned()).unwrap());
    let device = builder.threads(4).build().unwrap();
    let kernel = device.load(path(BUILDS[0])).unwrap().kernel("count");
    let lengths = device.zeros::<i32>(6400).unwrap();
    let grid = Grid::groups(100, 64);
    kernel.unwrap().launch(grid, (&lengths,)).unwrap();

    let mut printed: Vec<_> = calls.try_iter().collect();
    let mut expected = lines(6400);
    printed.sort();
    expected.sort();
    assert_eq!(printed, expected);
}

#[test]
fn printf_hides_no_race() {
    let launch = |device: &Device, kernel: Kernel| {
        let last = device.zeros::<i32>(1).unwrap();
        let mut launch = kernel.configure(Grid::groups(2, 1), (&last,));
        let findings = launch.check(&Checks::new()).unwrap();
        let kinds: Vec<_> = findings.iter().map(|finding| finding.kind()).collect();
        assert_eq!(kinds, [FaultKind::DataRace]);
    };
    prints(&BUILDS[..1], "race", launch, &[".".into(), ".".into()]);
}

#[test]
fn a_failed_assertion_prints_its_text_and_keeps_it() {
    let texts = [(14, "value >= 0"), (15, "value < 100")].map(|(line, condition)| {
        format!(
            "sources/printing.hip:{line}: void bounded(const int *): \
             Device-side assertion `{condition}' failed.\n"
        )
    });
    let launch = |device: &Device, kernel: Kernel| {
        let values = device.zeros::<i32>(256).unwrap();
        let launch = || kernel.launch(Grid::groups(2, 128), (&values,));
        launch().unwrap();

        for (value, text) in [-1, 100].into_iter().zip(&texts) {
            values.write_at(229, &[value]).unwrap();
            let error = launch().unwrap_err();
            let fault = error.fault().unwrap();
            assert_eq!(fault.kind(), FaultKind::Trap);
            assert_eq!(fault.work_item(), Some([229, 0, 0]));
            assert!(error.render().contains(text.trim_end()), "{error}");
        }
    };
    prints(&BUILDS, "bounded", launch, &texts);
}

#[test]
fn a_lone_assertion_keeps_its_text_under_check() {
    each(&["hostcall.bundle"], "insist", |device, kernel| {
        let values = device.upload(&[0, -1]).unwrap();
        let mut launch = kernel.configure(Grid::new(2, 2), (&values,));
        let findings = launch.check(&Checks::new()).unwrap();
        assert_eq!(findings.len(), 1);
        let text = findings[0].render();
        assert!(text.contains("`values[threadIdx.x] >= 0' failed"), "{text}");
    });
}

#[test]
fn triton_prints() {
    let values: Vec<_> = (0..128).map(|item| item as f32 / 2.0).collect();
    let line = |(item, value)| format!("pid (0, 0, 0) idx ({item:3}) x: {value:.6}\n");
    let expected: Vec<_> = values.iter().enumerate().map(line).collect();

    let launch = |device: &Device, kernel: Kernel| {
        let values = device.upload(&values).unwrap();
        let args = (&values, Arg::null(), Arg::null());
        kernel.launch(Grid::groups(1, 128), args).unwrap();
    };
    let objects = ["triton-show.hsaco", "triton-show-buffer.hsaco"];
    prints(&objects, "show", launch, &expected);
}

#[test]
fn a_triton_assertion_keeps_its_text() {
    each(&["triton-insist.hsaco"], "insist", |device, kernel| {
        let values = device.upload(&[-1; 128]).unwrap();
        let args = (&values, Arg::null(), Arg::null());
        let error = kernel.launch(Grid::groups(1, 128), args).unwrap_err();
        assert!(error.render().contains("negative"), "{}", error.render());
    });
}
