//! What a tiny kernel costs: launched directly, through a queue, and in a batch, beside an OpenCL CPU runtime if one
//! is installed. Then what an idle queue costs, and ten million packets from four producers through a small ring.

mod opencl;

use std::time::{Duration, Instant};
use wavejit::queue::{Batch, Queue};
use wavejit::{Device, Grid, Result};

const ITEMS: usize = 64;
const BATCH: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(60);

const KERNELS: &str = "sfir 2
kernel tiny(x: *u32) {
  i = global_id x
  v = load x[i]
  v = add v, 1
  store x[i], v
}
kernel in_turn(next: *u32, producer: u32, n: u32) {
  expected = load next[producer]
  wrong = ne expected, n
  if wrong { trap \"a packet was lost, repeated or out of order\" }
  n = add n, 1
  store next[producer], n
}
";

/// The median microseconds of a call, timed in tens, over half a second that follows a warm-up.
fn median(mut action: impl FnMut()) -> f64 {
    (0..100).for_each(|_| action());
    let (first, mut times) = (Instant::now(), Vec::new());
    while first.elapsed() < Duration::from_millis(500) {
        let start = Instant::now();
        (0..10).for_each(|_| action());
        times.push(start.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e5
}

/// The nanoseconds that the process's queue threads have run, where the host tells it as Linux does.
fn queue_cpu_time() -> Option<u64> {
    let mut total = None;
    for thread in std::fs::read_dir("/proc/self/task").ok()?.flatten() {
        let read = |name| std::fs::read_to_string(thread.path().join(name)).ok();
        if read("comm")?.starts_with("wavejit") {
            *total.get_or_insert(0) += read("schedstat")?.split(' ').next()?.parse::<u64>().ok()?;
        }
    }
    total
}

fn latencies(device: &Device) -> Result<()> {
    let tiny = device.load_bytes("queue.sfir", KERNELS)?.kernel("tiny")?;
    let (x, grid, queue) = (
        device.zeros::<u32>(ITEMS)?,
        Grid::new(ITEMS, ITEMS),
        Queue::new(device)?,
    );
    let (mut batch, mut launches) = (Batch::new(device), 0);
    let mut queued = |count: usize| {
        median(|| {
            batch.clear();
            (0..count).for_each(|_| _ = batch.dispatch(&tiny, grid, (&x,)).unwrap());
            queue.wait(queue.publish(&batch).unwrap(), TIMEOUT).unwrap();
            launches += count as u32;
        }) / count as f64
    };
    let (round_trip, batched) = (queued(1), queued(BATCH));
    assert_eq!(x.read()?, [launches; ITEMS]);
    let rows = [
        ("round trip through a queue", round_trip),
        (
            "direct launch",
            median(|| tiny.launch(grid, (&x,)).unwrap()),
        ),
        ("dispatch in a batch, staging included", batched),
        ("dispatch in a batch staged before", {
            median(|| queue.wait(queue.publish(&batch).unwrap(), TIMEOUT).unwrap()) / BATCH as f64
        }),
    ];

    std::thread::sleep(Duration::from_millis(10));
    let before = queue_cpu_time();
    std::thread::sleep(Duration::from_millis(500));
    let idle = queue_cpu_time()
        .zip(before)
        .map_or("unknown".into(), |(now, then)| format!("{} ns", now - then));

    let peer = opencl::round_trip();
    match &peer {
        Ok((name, time)) => println!("{time:8.3} µs         enqueue to completion on {name}"),
        Err(why) => {
            println!("No OpenCL CPU runtime to compare with ({why}); OCL_ICD_VENDORS can name one.")
        }
    }
    for (what, time) in rows {
        let share = peer.as_ref().map_or(String::new(), |(_, theirs)| {
            format!("{:.3}x", time / theirs)
        });
        println!("{time:8.3} µs {share:>6}  {what}");
    }
    println!("CPU time of an idle queue in half a second: {idle}");
    Ok(())
}

fn stress(device: &Device) -> Result<()> {
    const EACH: u32 = 2_500_000;
    let (kernel, next) = (
        device
            .load_bytes("queue.sfir", KERNELS)?
            .kernel("in_turn")?,
        device.zeros::<u32>(4)?,
    );
    let (queue, start) = (Queue::builder().capacity(64).build(device)?, Instant::now());
    let produce = |producer: u32| -> Result<()> {
        let mut batch = Batch::new(device);
        for n in 0..EACH {
            batch.dispatch(&kernel, Grid::items(1), (&next, producer, n))?;
            if batch.len() == [1, 5, 16, 64][producer as usize] || n + 1 == EACH {
                queue.publish(&batch)?;
                batch.clear();
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|producer| _ = scope.spawn(move || produce(producer).unwrap()))
    });
    queue.finish(TIMEOUT)?;
    assert_eq!(next.read()?, [EACH; 4]);
    println!(
        "{} packets from 4 producers through 64 slots, each once and in order: {:.1?}",
        4 * EACH,
        start.elapsed()
    );
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::new()?;
    latencies(&device)?;
    stress(&device)
}
