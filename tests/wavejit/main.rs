//! Tests of the public library and of the command line.

mod bad_input;
mod check;
mod commands;
mod compiler;
mod contract;
#[cfg(target_arch = "x86_64")]
mod float_mode;
mod fuzz;
mod hosts;
mod library;
mod pointers;
mod process;
mod queue;
mod races;
mod readers;
mod sandbox;
mod sending;
mod waiting;
mod widths;

use wavejit::{Device, Engine, Kernel};

const ENGINES: [Engine; 2] = [Engine::Jit, Engine::Interpreter];
const SAXPY: &str = include_str!("../../examples/saxpy.sfir");
const GATHER_V1: &str = include_str!("../../benches/v1/gather.sfir.json");

/// A device on each engine.
fn devices(threads: usize) -> impl Iterator<Item = Device> {
    ENGINES.into_iter().map(move |engine| {
        Device::builder()
            .engine(engine)
            .threads(threads)
            .build()
            .unwrap()
    })
}

/// The text of a kernel `k`, with its statements separated by semicolons.
fn source(params: &str, body: &str) -> String {
    let lines: Vec<_> = body.split(';').map(str::trim).collect();
    format!(
        "sfir 2\nkernel k({params}) {{\n  {}\n}}\n",
        lines.join("\n  ")
    )
}

fn kernel(device: &Device, params: &str, body: &str) -> Kernel {
    device
        .load_bytes("k.sfir", source(params, body))
        .unwrap()
        .only_kernel()
        .unwrap()
}
