//! The twelve kernels of `benches/kernels` on the JIT: launch time and compile time.

mod cases;

use cases::{CASES, Case};
use criterion::{Criterion, SamplingMode};
use std::cell::LazyCell;
use wavejit::Device;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let device = Device::new().unwrap();
    for (name, make) in CASES {
        let path = format!("{}/benches/kernels/{name}.sfir", env!("CARGO_MANIFEST_DIR"));
        let load = || device.load(&path).unwrap().only_kernel().unwrap();
        // Lazy, so that a filter skips the set-up too.
        let checked = LazyCell::new(|| {
            let (kernel, case) = (load(), make(Case::new(&device)));
            kernel.launch(case.grid, case.args()).unwrap();
            assert!((case.is_right)(), "{name} is wrong");
            (kernel, case)
        });
        let mut group = criterion.benchmark_group(name);
        group.sample_size(30).sampling_mode(SamplingMode::Flat);
        group.bench_function("launch", |bencher| {
            let (kernel, case) = &*checked;
            bencher.iter(|| kernel.launch(case.grid, case.args()).unwrap());
        });
        group.bench_function("compile", |bencher| {
            let (_, case) = &*checked;
            bencher.iter(|| load().configure(case.grid, case.args()).compile().unwrap());
        });
        group.finish();
    }
    criterion.final_summary();
}
