//! Launches move between threads, and progress callbacks that are not `Send` stay on theirs.

use std::cell::Cell;
use std::rc::Rc;
use std::thread;
use wavejit::{Device, ErrorKind, Grid, Kernel, Launch};

fn empty_kernel() -> Kernel {
    let device = Device::builder().threads(1).build().unwrap();
    let module = device.load_bytes("k.sfir", "sfir 2\nkernel k() {\n}\n");
    module.unwrap().only_kernel().unwrap()
}

/// Compiles only if `Launch` is `Send`.
fn run_elsewhere(mut launch: Launch<'_>) -> wavejit::Result<()> {
    thread::scope(|scope| scope.spawn(move || launch.run()).join().unwrap())
}

/// Compiles only if a callback that is not `Send` leaves the launch's type as it was.
fn with_local_progress(launch: Launch<'_>, done: Rc<Cell<u64>>) -> Launch<'_> {
    launch.progress(move |now, _| done.set(now))
}

#[test]
fn a_launch_runs_and_reports_on_another_thread() {
    let kernel = empty_kernel();
    let mut last = None;
    let launch = kernel.configure(Grid::groups(3, 8), ());

    run_elsewhere(launch.progress_send(|done, total| last = Some((done, total)))).unwrap();
    assert_eq!(last, Some((3, 3)));
}

#[test]
fn a_callback_that_is_not_send_is_called_and_dropped_only_on_its_own_thread() {
    let kernel = empty_kernel();
    let done = Rc::new(Cell::new(0));
    let launch = |groups: u32| {
        with_local_progress(kernel.configure(Grid::groups(groups, 8), ()), done.clone())
    };

    launch(3).run().unwrap();
    assert_eq!((done.get(), Rc::strong_count(&done)), (3, 1));

    let error = run_elsewhere(launch(5)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(error.render().contains("progress_send"), "{error:?}");
    assert_eq!((done.get(), Rc::strong_count(&done)), (3, 2));
}
