//! Prints the headline ratios from one short run: speed against `softgpu-functional`, scaling with
//! threads and with the grid, and memory over many compilations. wavejit's times are the fastest of
//! many launches.

mod v1;

use std::time::{Duration, Instant};
use v1::{DIVERGENT_LOOP, ITEMS, MAP, OnWavejit};
use wavejit::Device;

/// The seconds of the fastest of a second's worth of calls.
fn fastest(mut action: impl FnMut()) -> f64 {
    let first = Instant::now();
    let mut best = Duration::MAX;
    while first.elapsed() < Duration::from_secs(1) {
        let start = Instant::now();
        action();
        best = best.min(start.elapsed());
    }
    best.as_secs_f64()
}

fn time(workload: &v1::Workload, device: &Device, items: usize) -> f64 {
    let ready = OnWavejit::new(workload, device, items);
    fastest(|| ready.launch())
}

/// The process's resident memory, where the host tells it as Linux does.
fn resident() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .map_or("unknown", str::trim)
        .into()
}

fn memory_and_latency(device: &Device) {
    let tiny = OnWavejit::new(&MAP, device, 64);
    let recompile = |times: u32| {
        for _ in 0..times {
            tiny.recompile();
        }
    };

    // The first few let the heap reach its working size.
    recompile(100);
    let before = resident();
    recompile(10_000);
    let after = resident();
    println!(
        "resident memory around 10,000 compile-and-drop cycles: {before} before, {after} after"
    );

    println!("compile map: {:.3} ms", fastest(|| tiny.recompile()) * 1e3);

    // One launch is too short for the clock.
    const LAUNCHES: u32 = 1000;
    let seconds = fastest(|| {
        for _ in 0..LAUNCHES {
            tiny.launch();
        }
    });
    println!("tiny launch: {:.3} µs", seconds / f64::from(LAUNCHES) * 1e6);
}

fn against_softgpu(device: &Device) {
    println!("\n{ITEMS} work-items, {} threads", device.threads());
    println!(
        "{:<18}{:>12}{:>14}{:>10}",
        "", "JIT, ms", "softgpu, ms", "ratio"
    );

    let mut product = 1.0;
    for workload in &v1::WORKLOADS {
        let ours_ms = time(workload, device, ITEMS) * 1e3;
        let theirs_ms = v1::time_softgpu(workload).as_secs_f64() * 1e3;
        let ratio = theirs_ms / ours_ms;
        println!(
            "{:<18}{ours_ms:>12.3}{theirs_ms:>14.0}{ratio:>10.0}",
            workload.name
        );
        product *= ratio;
    }

    let mean = product.powf(1.0 / v1::WORKLOADS.len() as f64);
    println!("{:<44}{mean:>10.0}\n", "geometric mean");
}

fn scaling(device: &Device) {
    let on_threads = |threads| {
        let device = Device::builder().threads(threads).build().unwrap();
        time(&DIVERGENT_LOOP, &device, ITEMS)
    };
    let speedup = on_threads(1) / on_threads(2);
    println!("divergent_loop, two threads over one: {speedup:.2} times as fast");

    for workload in [MAP, DIVERGENT_LOOP] {
        let small = time(&workload, device, ITEMS);
        let large = time(&workload, device, 10 * ITEMS);
        println!(
            "{}, ten times the grid: {:.1} times as long",
            workload.name,
            large / small
        );
    }
}

fn main() {
    let device = Device::new().unwrap();
    // First, while the heap has no freed space in which a leak could hide.
    memory_and_latency(&device);
    against_softgpu(&device);
    scaling(&device);
}
