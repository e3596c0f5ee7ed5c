//! Code objects, on both engines. `rebuild.sh` makes the objects and the instructions' bytes.

mod atomics;
mod calls;
mod cases;
mod check;
mod containers;
mod definitions;
mod hazards;
mod heap;
mod hip;
mod host_calls;
mod manual;
mod memory;
mod older;
mod ordering;
mod overruns;
mod probe;
mod products;
mod programs;
mod refusals;
mod rounding;
mod services;
mod small_floats;
mod stacks;
mod triton;
mod uses;
mod waiting;

use std::collections::BTreeSet;
use std::sync::LazyLock;
use wavejit::{Checks, Device, Engine, Kernel, Launch};
use wavejit_frontends::amdgpu::{Isa, Support};
use wavejit_jit::VectorBits;

static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    [Engine::Interpreter, Engine::Jit]
        .map(|engine| Device::builder().engine(engine).threads(1).build().unwrap())
        .into()
});

/// The interpreter, and the JIT at each width that this machine has. Single instructions run on all of them.
static EVERY_WIDTH: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let jits = VectorBits::of_host().map(|bits| Device::builder().vector_bits(bits.get()));
    std::iter::once(Device::builder().engine(Engine::Interpreter))
        .chain(jits)
        .map(|builder| builder.threads(1).build().unwrap())
        .collect()
});

fn path(object: &str) -> String {
    format!("tests/amdgpu/objects/{object}")
}

/// The kernel `name` of each object, on each engine.
fn each(objects: &[&str], name: &str, test: impl Fn(&Device, Kernel)) {
    for (device, object) in DEVICES
        .iter()
        .flat_map(|device| objects.iter().map(move |object| (device, object)))
    {
        println!("{object} on {:?}", device.engine());
        test(
            device,
            device.load(path(object)).unwrap().kernel(name).unwrap(),
        );
    }
}

/// As [`each`], with a way to run a launch; then once more, with a way that also shows it to be free of races.
fn each_checked(objects: &[&str], name: &str, test: impl Fn(&Device, Kernel, fn(Launch<'_>))) {
    each(objects, name, |device, kernel| {
        test(device, kernel.clone(), |mut launch| launch.run().unwrap());
        if device.engine() == Engine::Interpreter {
            test(device, kernel, |mut launch| {
                let findings = launch.check(&Checks::new()).unwrap();
                assert!(findings.is_empty(), "{findings:#?}");
            });
        }
    });
}

fn command(verb: &str, object: &str, flags: &[&str]) -> std::process::Output {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_wavejit"));
    command
        .args([verb, &path(object)])
        .args(flags)
        .output()
        .unwrap()
}

fn inspect(object: &str, flags: &[&str]) -> String {
    String::from_utf8(command("inspect", object, flags).stdout).unwrap()
}

/// The lines of a listing, each without its bytes and with them as dwords.
fn listing(text: &str) -> impl Iterator<Item = (&str, Vec<u32>)> {
    text.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| {
            let (text, dwords) = line
                .split_once(" = ")
                .expect("rebuild.sh has filled in the bytes");
            (
                text,
                dwords
                    .split(' ')
                    .map(|dword| u32::from_str_radix(dword, 16).unwrap())
                    .collect(),
            )
        })
}

/// Each instruction with the standard operands: its name, its text and its dwords.
fn standard_encodings() -> impl Iterator<Item = (&'static str, &'static str, Vec<u32>)> {
    listing(
        include_str!("encodings.txt")
            .split("# ----")
            .next()
            .unwrap(),
    )
    .map(|(text, dwords)| {
        let name = text
            .split(' ')
            .next()
            .unwrap()
            .trim_end_matches("_e32")
            .trim_end_matches("_e64");
        (name, text, dwords)
    })
}

/// Whether the instruction `name` of `isa` has a test of its value.
fn is_tested(isa: Isa, name: &str) -> bool {
    if products::covers(name) {
        true
    } else if isa == Isa::Gfx12 {
        definitions::covers(name) || memory::covers(name) || cases::covers(name)
    } else {
        cases::covers_older(name) || older::covers(name) || memory::covers(name)
    }
}

/// Instructions that share a meaning need one test between them.
#[test]
fn every_instruction_that_runs_has_a_test_of_its_value() {
    let (mut untested, mut tested) = (BTreeSet::new(), BTreeSet::new());
    for isa in Isa::ALL.into_iter().rev() {
        for ((name, support), meaning) in isa.instructions().zip(isa.meanings()) {
            let runs = matches!(support, Support::Exact | Support::Approximate(_));
            if !runs || tested.contains(meaning) {
                continue;
            }
            if is_tested(isa, name) {
                tested.insert(meaning);
            } else {
                untested.insert(meaning);
            }
        }
    }
    assert_eq!(Vec::from_iter(untested.difference(&tested)), [&""; 0]);
}
