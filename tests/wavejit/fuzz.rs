//! `wavejit fuzz`, and the commands that it saves.

use crate::sandbox::Sandbox;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use wavejit_difftest::{Arg, Case, Check, Corpus, Ending, Engine, Mismatch, generate};

/// Small kernels with barriers, atomics, calls and constant data, in both wave sizes.
const OBJECTS: [&str; 6] = [
    "programs.hsaco",
    "wave64.hsaco",
    "triton-softmax-buffer.hsaco",
    "programs-gfx942.hsaco",
    "preload-gfx90a.hsaco",
    "launch-v5-gfx11.hsaco",
];

fn object(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/tests/amdgpu/objects/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

#[test]
fn a_clean_run_counts_its_programs_and_saves_nothing() {
    let sandbox = Sandbox::new();
    let output = sandbox.json("fuzz --seed 18446744073709551610 --count 12", 0);
    assert_eq!(
        (&output["programs"], &output["mismatches"]),
        (&12.into(), &0.into())
    );
    assert_eq!(output["operations"]["store u32"], 12);
    assert!(!sandbox.path("mismatches").exists());
    assert_eq!(
        sandbox.run("fuzz --seed 7 --count 1 --trace").stderr,
        "seed 7\n"
    );
    assert!(sandbox.json("fuzz --count 0", 2)["error"].is_object());
}

#[test]
fn a_short_run_of_mutants_is_clean_and_counts_only_those_that_ran() {
    let sandbox = Sandbox::new();
    for name in OBJECTS {
        sandbox.write(name, object(name));
    }
    let line = format!(
        "fuzz --count 150 --trace --json --mutate saxpy.sfir {}",
        OBJECTS.join(" ")
    );
    let done = sandbox.run(&line);
    assert_eq!(done.status, 0, "{}", done.stdout);

    let output: serde_json::Value = done.stdout.parse().unwrap();
    let number = |field: &str| output[field].as_u64().unwrap();
    assert_eq!((number("programs"), number("mismatches")), (150, 0));
    assert!(
        number("refused") > 0 && number("faulting") < 100,
        "{output}"
    );
    let seeds = done.stderr.lines().count() as u64;
    assert_eq!(seeds, 150 + number("refused") + number("endless"));
    assert_eq!(
        output["left_out"][0],
        "saxpy.sfir: it is not an AMDGPU code object"
    );
}

#[test]
fn files_with_nothing_to_mutate_are_refused() {
    let sandbox = Sandbox::new();
    for (file, message) in [
        ("saxpy.sfir", "not an AMDGPU code object"),
        ("absent.hsaco", "absent.hsaco"),
    ] {
        let done = sandbox.run(&format!("fuzz --mutate {file}"));
        assert!(
            done.status == 2 && done.stderr.contains(message),
            "{}",
            done.stderr
        );
    }
}

#[test]
fn a_saved_program_makes_the_same_launch() {
    // Running a large buffer from its file would fill gigabytes.
    for case in (0..40)
        .map(generate)
        .filter(|case| large_buffer(case).is_none())
    {
        assert_saved_launch_is_the_same(case);
    }
}

#[test]
fn a_saved_mutant_makes_the_same_launch() {
    let mut corpus = Corpus::default();
    corpus.add(OBJECTS[0], &object(OBJECTS[0])).unwrap();
    let cases = (0..20).filter_map(|seed| corpus.mutant(seed).lift().ok());
    let ending: Vec<_> = cases
        .filter(|case| case.run(Engine::Interpreter).ending != Ending::Endless)
        .collect();
    assert!(ending.len() >= 10);
    for case in ending {
        assert_saved_launch_is_the_same(case);
    }
}

#[test]
fn a_large_buffer_is_saved_whole() {
    let case = (0..)
        .map(generate)
        .find(|case| large_buffer(case).is_some())
        .unwrap();
    let position = large_buffer(&case).unwrap();
    let Arg::Large { zeros, tail } = &case.args[position] else {
        unreachable!()
    };
    let sandbox = Sandbox::new();
    save(&case, &sandbox);

    let mut file = File::open(sandbox.path(&format!("saved/seed-0-arg{position}.npy"))).unwrap();
    let header = npyz::NpyHeader::from_reader(&mut file).unwrap();
    let element = header.dtype().num_bytes().unwrap() as u64;
    assert_eq!(header.shape()[0] * element, zeros + tail.len() as u64);
    let mut rest = Vec::new();
    file.seek(SeekFrom::Current(*zeros as i64)).unwrap();
    file.read_to_end(&mut rest).unwrap();
    assert_eq!(&rest, tail);
}

fn large_buffer(case: &Case) -> Option<usize> {
    case.args
        .iter()
        .position(|arg| matches!(arg, Arg::Large { .. }))
}

/// Saves `case` as a mismatch, and gives its command.
fn save(case: &Case, sandbox: &Sandbox) -> String {
    let mismatch = Mismatch {
        seed: 0,
        check: Check::Jit,
        difference: "two\nlines".into(),
        case: Some(case.clone()),
        mutant: None,
    };
    mismatch.save(&sandbox.path("saved"), &[]).unwrap()
}

fn assert_saved_launch_is_the_same(case: Case) {
    let sandbox = Sandbox::new();
    let command = save(&case, &sandbox);
    let launch = command.strip_prefix("wavejit diff ").unwrap();

    let compiled_for = sandbox.json(&format!("inspect {launch}"), 0)["vector_bits"].take();
    assert_eq!(compiled_for, case.options.vector_bits().get(), "{command}");

    let expected = case.run(Engine::Interpreter);
    let faults = expected.ending != Ending::Finished;
    sandbox.json(
        &format!("run {launch} --engine interp --threads 1 --out out"),
        faults.into(),
    );
    for (position, arg) in case.args.iter().enumerate() {
        if matches!(arg, Arg::Buffer(_)) && !faults {
            let file = std::fs::read(sandbox.path(&format!("out/arg{position}.npy"))).unwrap();
            assert!(
                file.ends_with(&expected.buffers[position]),
                "argument {position} of {command}"
            );
        }
    }
}
