//! Five SFIR v1 workloads on the JIT, the interpreter and `softgpu-functional`; compile time; a
//! tiny launch.

mod v1;

use criterion::{Criterion, SamplingMode, Throughput};
use std::cell::LazyCell;
use v1::{ITEMS, OnWavejit};
use wavejit::{Device, Engine};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let jit = Device::new().unwrap();
    let interpreter = Device::builder()
        .engine(Engine::Interpreter)
        .build()
        .unwrap();

    for workload in &v1::WORKLOADS {
        let mut group = criterion.benchmark_group(workload.name);
        group
            .throughput(Throughput::Elements(ITEMS as u64))
            .sampling_mode(SamplingMode::Flat);
        for (name, device, samples) in [("jit", &jit, 100), ("interp", &interpreter, 10)] {
            // Lazy, so that a filter skips the set-up too.
            let ready = LazyCell::new(|| OnWavejit::new(workload, device, ITEMS));
            group.sample_size(samples).bench_function(name, |bencher| {
                let ready = &*ready;
                bencher.iter(|| ready.launch());
            });
        }
        group.bench_function("softgpu", |bencher| {
            bencher.iter_custom(|runs| (0..runs).map(|_| v1::time_softgpu(workload)).sum());
        });
        group.finish();

        let ready = OnWavejit::new(workload, &jit, 1024);
        let name = format!("compile/{}", workload.name);
        criterion.bench_function(&name, |bencher| bencher.iter(|| ready.recompile()));
    }

    let tiny = OnWavejit::new(&v1::MAP, &jit, 64);
    criterion.bench_function("tiny_launch", |bencher| bencher.iter(|| tiny.launch()));
    criterion.final_summary();
}
