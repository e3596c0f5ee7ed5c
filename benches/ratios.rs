//! Prints the headline ratios from one short run: speed against `softgpu-functional`, scaling with threads and
//! with the grid, and memory over many compilations. wavejit's times are the fastest of many launches.

mod v1;

use std::time::{Duration, Instant};
use v1::{DIVERGENT_LOOP, ITEMS, MAP, OnWavejit};
use wavejit::Device;

/// The seconds of the fastest of a second's worth of calls.
fn fastest(mut action: impl FnMut()) -> f64 {
    let (first, mut best) = (Instant::now(), Duration::MAX);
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

fn main() {
    let device = Device::new().unwrap();
    // First, while the heap has no freed space in which a leak could hide.
    let tiny = OnWavejit::new(&MAP, &device, 64);
    (0..100).for_each(|_| tiny.recompile());
    let before = resident();
    (0..10_000).for_each(|_| tiny.recompile());
    println!(
        "resident memory around 10,000 compile-and-drop cycles: {before} before, {} after",
        resident()
    );
    println!("compile map: {:.3} ms", fastest(|| tiny.recompile()) * 1e3);
    println!(
        "tiny launch: {:.3} µs",
        fastest(|| (0..1000).for_each(|_| tiny.launch())) * 1e3
    );

    println!("\n{ITEMS} work-items, {} threads", device.threads());
    println!(
        "{:<18}{:>12}{:>14}{:>10}",
        "", "JIT, ms", "softgpu, ms", "ratio"
    );
    let ratios = v1::WORKLOADS.map(|workload| {
        let (ours, theirs) = (
            time(&workload, &device, ITEMS),
            v1::time_softgpu(&workload).as_secs_f64(),
        );
        println!(
            "{:<18}{:>12.3}{:>14.0}{:>10.0}",
            workload.name,
            ours * 1e3,
            theirs * 1e3,
            theirs / ours
        );
        theirs / ours
    });
    println!(
        "{:<44}{:>10.0}\n",
        "geometric mean",
        ratios
            .iter()
            .product::<f64>()
            .powf(1. / ratios.len() as f64)
    );

    let [one, two] = [1, 2].map(|threads| {
        time(
            &DIVERGENT_LOOP,
            &Device::builder().threads(threads).build().unwrap(),
            ITEMS,
        )
    });
    println!(
        "divergent_loop, two threads over one: {:.2} times as fast",
        one / two
    );
    for workload in [MAP, DIVERGENT_LOOP] {
        let [small, large] = [ITEMS, 10 * ITEMS].map(|items| time(&workload, &device, items));
        println!(
            "{}, ten times the grid: {:.1} times as long",
            workload.name,
            large / small
        );
    }
}
