//! What a tiny kernel costs: launched directly, through a queue, and in a batch, beside an OpenCL
//! CPU runtime if one is installed. Then what an idle queue costs, and ten million packets from
//! four producers through a small ring.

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
    const WARM_UP_CALLS: u32 = 100;
    const CALLS_PER_SAMPLE: u32 = 10;

    for _ in 0..WARM_UP_CALLS {
        action();
    }

    let first = Instant::now();
    let mut samples = Vec::new();
    while first.elapsed() < Duration::from_millis(500) {
        let start = Instant::now();
        for _ in 0..CALLS_PER_SAMPLE {
            action();
        }
        samples.push(start.elapsed());
    }

    samples.sort();
    samples[samples.len() / 2].as_secs_f64() * 1e6 / f64::from(CALLS_PER_SAMPLE)
}

/// The nanoseconds that the process's queue threads have run, where the host tells it as Linux
/// does.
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

/// The CPU time that the queues use in half a second, once they have gone to sleep.
fn idle_cpu_time() -> String {
    std::thread::sleep(Duration::from_millis(10));
    let before = queue_cpu_time();
    std::thread::sleep(Duration::from_millis(500));
    match (before, queue_cpu_time()) {
        (Some(before), Some(after)) => format!("{} ns", after - before),
        _ => "unknown".into(),
    }
}

fn latencies(device: &Device) -> Result<()> {
    let tiny = device.load_bytes("queue.sfir", KERNELS)?.kernel("tiny")?;
    let x = device.zeros::<u32>(ITEMS)?;
    let grid = Grid::new(ITEMS, ITEMS);
    let queue = Queue::new(device)?;
    let run = |batch: &Batch| queue.wait(queue.publish(batch).unwrap(), TIMEOUT).unwrap();

    let mut batch = Batch::new(device);
    let mut launches = 0;
    let mut time_per_dispatch = |count: usize| {
        let time = median(|| {
            batch.clear();
            for _ in 0..count {
                batch.dispatch(&tiny, grid, (&x,)).unwrap();
            }
            run(&batch);
            launches += count as u32;
        });
        time / count as f64
    };
    let round_trip = time_per_dispatch(1);
    let batched = time_per_dispatch(BATCH);
    assert_eq!(x.read()?, [launches; ITEMS]);

    let direct = median(|| tiny.launch(grid, (&x,)).unwrap());
    let staged_before = median(|| run(&batch)) / BATCH as f64;
    let rows = [
        ("round trip through a queue", round_trip),
        ("direct launch", direct),
        ("dispatch in a batch, staging included", batched),
        ("dispatch in a batch staged before", staged_before),
    ];
    let idle = idle_cpu_time();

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
    const SLOTS: usize = 64;
    /// One for each producer, from a single packet to the whole ring.
    const BATCH_SIZES: [usize; 4] = [1, 5, 16, SLOTS];
    const PRODUCERS: usize = BATCH_SIZES.len();

    let kernel = device
        .load_bytes("queue.sfir", KERNELS)?
        .kernel("in_turn")?;
    let next = device.zeros::<u32>(PRODUCERS)?;
    let queue = Queue::builder().capacity(SLOTS).build(device)?;

    let produce = |producer: usize| -> Result<()> {
        let mut batch = Batch::new(device);
        for n in 0..EACH {
            batch.dispatch(&kernel, Grid::items(1), (&next, producer as u32, n))?;
            if batch.len() == BATCH_SIZES[producer] || n + 1 == EACH {
                queue.publish(&batch)?;
                batch.clear();
            }
        }
        Ok(())
    };

    let start = Instant::now();
    std::thread::scope(|scope| {
        for producer in 0..PRODUCERS {
            scope.spawn(move || produce(producer).unwrap());
        }
    });
    queue.finish(TIMEOUT)?;

    assert_eq!(next.read()?, [EACH; PRODUCERS]);
    println!(
        "{} packets from {PRODUCERS} producers through {SLOTS} slots, each once and in order: {:.1?}",
        PRODUCERS as u32 * EACH,
        start.elapsed()
    );
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::new()?;
    latencies(&device)?;
    stress(&device)
}
