//! Follows a long launch, and cancels it from another thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;
use wavejit::{Device, ErrorKind, Grid};

/// Finds the most steps that a number takes to reach 1 under the Collatz map.
const COLLATZ: &str = "sfir 2
kernel collatz(record: *u32) {
  i = global_id x
  n = to_u64 i
  steps: u32 = 0
  loop {
    done = le n, 1
    if done { break }
    bit = and n, 1
    odd = eq bit, 1
    if odd {
      n = mul n, 3
      n = add n, 1
    } else {
      n = shr n, 1
    }
    steps = add steps, 1
  }
  atomic_max record[0], steps
}";

fn main() -> wavejit::Result<()> {
    let device = Device::new()?;
    let kernel = device.load_bytes("collatz.sfir", COLLATZ)?.only_kernel()?;
    let record = device.zeros::<u32>(1)?;
    let stop = AtomicBool::new(false);

    let result = thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(500));
            stop.store(true, Ordering::Relaxed);
        });
        kernel
            .configure(Grid::items(u32::MAX), (&record,))
            .timeout(Duration::from_secs(60))
            .cancel_on(&stop)
            .progress(|done, total| println!("{done} of {total} workgroups"))
            .run()
    });
    match result {
        Ok(()) => println!("the record is {} steps", record.read()?[0]),
        Err(error) if error.kind() == ErrorKind::Cancelled => println!("{error}"),
        Err(error) => return Err(error),
    }
    Ok(())
}
