//! Choosing the width of vectors, and seeing which one ran.

use crate::sandbox::Sandbox;
use serde_json::{Value, json};
use wavejit::{Device, Engine, ErrorKind};
use wavejit_jit::VectorBits;

const LAUNCH: &str =
    "saxpy.sfir --grid 64 --arg iota:f32:64 --arg same:0 --arg zeros:f32:64 --arg 2 --arg 64";

fn widths() -> impl Iterator<Item = u32> {
    VectorBits::of_host().map(VectorBits::get)
}

/// The JSON of a command that has `WAVEJIT_VECTOR_BITS` set to `value`.
fn with_variable(sandbox: &Sandbox, value: &str, line: &str) -> Value {
    let mut command = sandbox.command(&format!("{line} --json"));
    let output = command.env("WAVEJIT_VECTOR_BITS", value).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_device_has_the_width_that_it_is_given_or_is_refused() {
    for bits in [0, 64, 128, 255, 256, 512, 1024] {
        let device = Device::builder().vector_bits(bits).build();
        if widths().any(|width| width == bits) {
            assert_eq!(device.unwrap().vector_bits(), Some(bits));
        } else {
            assert_eq!(device.unwrap_err().kind(), ErrorKind::Usage);
        }
    }

    let interpreter = Device::builder().engine(Engine::Interpreter).build();
    assert_eq!(interpreter.unwrap().vector_bits(), None);
}

#[test]
fn bench_and_inspect_say_which_width_ran() {
    let sandbox = Sandbox::new();
    let widest = widths().last().unwrap();
    for command in ["bench --runs 1", "inspect", "inspect --emit asm"] {
        let line = format!("{command} {LAUNCH}");
        assert_eq!(sandbox.json(&line, 0)["vector_bits"], widest);

        for bits in widths() {
            let line = format!("{line} --vector-bits {bits}");
            assert_eq!(sandbox.json(&line, 0)["vector_bits"], bits);
            let text = sandbox.run(&line).stdout;
            assert!(text.contains(&format!(" {bits}-bit vectors")), "{text}");
        }
    }

    let interpreted = sandbox.json(&format!("bench {LAUNCH} --engine interp"), 0);
    assert_eq!(interpreted["vector_bits"], Value::Null);
}

#[test]
fn the_variable_chooses_unless_the_flag_does() {
    let sandbox = Sandbox::new();
    sandbox.npy("x.npy", "<f4", "(64,)", &[0f32; 64]);
    let bench = format!("bench {LAUNCH} --runs 1");
    let widest = widths().last().unwrap();
    assert_eq!(with_variable(&sandbox, "", &bench)["vector_bits"], widest);

    for bits in widths() {
        let output = with_variable(&sandbox, &bits.to_string(), &bench);
        assert_eq!(output["vector_bits"], bits);
    }

    // These flags make further devices, which hold copies of buffers.
    let zeros = bench.replace("iota", "zeros");
    let overruled = format!("{zeros} --fresh --expect 2=x.npy --vector-bits {widest}");
    for value in ["128", "nonsense"] {
        assert_eq!(
            with_variable(&sandbox, value, &overruled)["vector_bits"],
            widest
        );
    }
}

#[test]
fn a_bad_width_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    let run = format!("run {LAUNCH}");
    let assert_says = |output: Value, words: &str| {
        let message = output["error"]["message"].as_str().unwrap_or_default();
        assert!(message.contains(words), "{output}");
    };

    for line in [&run[..], "fuzz --count 1"] {
        assert_says(
            sandbox.json(&format!("{line} --vector-bits 64"), 2),
            "--vector-bits",
        );
        for value in ["64", "wide", "-256"] {
            let words =
                format!("WAVEJIT_VECTOR_BITS is {value:?}, but vectors have 128, 256 or 512");
            assert_says(with_variable(&sandbox, value, line), &words);
        }
    }

    for (target, bits) in [("no-avx512", 512), ("no-avx2", 256), ("aarch64", 256)] {
        let line = format!("{run} --target {target} --vector-bits {bits}");
        let cause = if widths().any(|width| width == bits) {
            "which the chosen target lacks"
        } else {
            "which this machine lacks"
        };
        assert_says(sandbox.json(&line, 2), cause);
    }
}

#[test]
fn the_assembly_has_the_registers_of_its_width_and_defines_its_names() {
    let sandbox = Sandbox::new();
    sandbox.kernel(
        "a: *f32",
        "i = global_id x; x = load a[i]; y = mul x, 2.5; store a[i], y",
    );
    for bits in widths() {
        let line = format!("inspect k.sfir --emit asm --vector-bits {bits}");
        let text = sandbox.run(&line).stdout;
        assert_eq!(text.contains("%zmm"), bits == 512, "{text}");
        if bits == 128 {
            assert!(!text.contains("%ymm"), "{text}");
            continue;
        }

        assert!(bits == 512 || text.contains("%ymm"), "{text}");
        assert!(
            text.contains(&format!(".long {:#x}", 2.5f32.to_bits())),
            "{text}"
        );
        for prefix in ["unit_", "constant_"] {
            let words = text.split([' ', '\n', ',', '(', '{']);
            let (labels, uses): (Vec<_>, Vec<_>) = words
                .filter(|word| word.starts_with(prefix))
                .partition(|word| word.ends_with(':'));
            let is_defined = |name: &&str| labels.contains(&format!("{name}:").as_str());
            assert!(!uses.is_empty() && uses.iter().all(is_defined), "{text}");
        }
    }
}

/// `perf record` sets `PERF_BUILDID_DIR`, and reads the names from a file that is named after the process.
#[cfg(target_os = "linux")]
#[test]
fn perf_is_told_the_names_of_the_code() {
    let sandbox = Sandbox::new();
    for bits in widths() {
        let mut command = sandbox.command(&format!("run {LAUNCH} --vector-bits {bits}"));
        command.env("PERF_BUILDID_DIR", sandbox.path("perf"));
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        assert!(child.wait().unwrap().success());

        let path = format!("/tmp/perf-{}.map", child.id());
        let names = std::fs::read_to_string(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        assert!(names.contains("wavejit::saxpy::0"), "{names}");
        let has_units = names.contains(&format!("wavejit::saxpy::lanes{bits}"));
        assert_eq!(has_units, bits > 128, "{names}");
    }
}

#[test]
fn both_fuzzers_use_every_width_unless_one_is_pinned() {
    let sandbox = Sandbox::new();
    sandbox.write("k.hsaco", include_bytes!("../amdgpu/objects/wave64.hsaco"));
    for subject in ["", "--mutate k.hsaco"] {
        let spread = sandbox.json(&format!("fuzz --count 24 {subject}"), 0);
        let used = spread["vector_bits"].as_object().unwrap();
        assert_eq!(used.len(), widths().count(), "{used:?}");

        for bits in widths() {
            let line = format!("fuzz --count 8 --vector-bits {bits} {subject}");
            assert_eq!(
                sandbox.json(&line, 0)["vector_bits"],
                json!({bits.to_string(): 8})
            );
        }
    }

    let output = with_variable(&sandbox, "128", "fuzz --count 8");
    assert_eq!(output["vector_bits"], json!({"128": 8}));
}
