//! Input that the command line refuses: always with status 2, a message, an `error` object and no output files.

use crate::sandbox::{Sandbox, npy};
use insta::assert_snapshot;

fn refusal(sandbox: &Sandbox, line: &str) -> String {
    let done = sandbox.run(&format!("{line} --json"));
    assert_eq!(done.status, 2, "{line}\n{}", done.stderr);
    assert!(
        done.stdout.parse::<serde_json::Value>().unwrap()["error"]["message"].is_string(),
        "{line}"
    );
    assert!(!sandbox.path("out").exists());
    format!("$ {line}\n{}\n", done.stderr)
}

#[test]
fn kernel_files() {
    let sandbox = Sandbox::new();
    let utf16: Vec<u8> = "\u{feff}sfir 2"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    sandbox
        .write("empty.sfir", "")
        .write("empty.json", "")
        .write("unmarked.sfir", &utf16[2..])
        .write("utf16.sfir", utf16);
    sandbox.write("cut.json", &crate::GATHER_V1[..300]).write(
        "op.json",
        crate::GATHER_V1.replace("\"mul\"", "\"\\u001bdiv\""),
    );
    sandbox
        .write("deep.json", "[".repeat(100_000))
        .write("two.sfir", "sfir 2\nkernel a() {}\nkernel b() {}\n");
    std::fs::File::create(sandbox.path("huge.sfir"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    let files = "missing.sfir . empty.sfir empty.json utf16.sfir unmarked.sfir cut.json op.json deep.json huge.sfir two.sfir";
    let lines = files
        .split(' ')
        .chain(["two.sfir --entry c"])
        .map(|file| format!("run {file} --grid 1 --out out"));
    assert_snapshot!(
        lines
            .map(|line| refusal(&sandbox, &line))
            .collect::<String>()
    );
}

#[test]
fn the_habits_of_other_tools_get_advice() {
    let sandbox = Sandbox::new();
    sandbox.write("k.hip", "#include <hip/hip_runtime.h>\n");
    for (line, advice) in [
        ("run saxpy.sfir --kernel saxpy", "--entry NAME"),
        ("run saxpy.sfir --block 64", "--workgroup W"),
        ("./program", "wavejit exec -- ./program"),
        ("run k.hip --grid 1", "hipcc --genco"),
        ("inspect k.hip", "hipcc --genco"),
    ] {
        let message = refusal(&sandbox, line);
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn arguments() {
    let sandbox = Sandbox::new();
    sandbox.kernel("x: *f32, n: u8, a: f32", "");
    let lines = [
        "null 1",
        "zeros:i32:4 1 1",
        "zeros:f33:4 1 1",
        "zeros:f32 1 1",
        "zeros:f32:99999999999999 1 1",
        "iota:f32:4294967296x4294967296x0 1 1",
        "missing.npy 1 1",
        "nonsense 1 1",
        "same:0 1 1",
        "7 1 1",
        "null 256 1",
        "null -1 1",
        "null 1.5 1",
        "null u32:1 1",
        "null hex:1 1",
        "null hex:+1 1",
        "null group:4 1",
        "null 1 1e39",
        "null 1 f32:",
    ]
    .map(|args| {
        format!(
            "run k.sfir --grid 1 --out out --arg {}",
            args.replace(' ', " --arg ")
        )
    });
    assert_snapshot!(lines.map(|line| refusal(&sandbox, &line)).concat());
}

#[test]
fn structs_lists_and_patches() {
    let sandbox = Sandbox::new();
    sandbox.kernel("x: *u64", "");
    let arguments = [
        "[null",
        "[null,,null]",
        "[null]]",
        "[nonsense]",
        "[missing.npy]",
        "[{7}]",
        "[group:4]",
        "[same:0]",
        "[{null}+8]",
        "[hex:0x10]",
        "{null}",
        "zeros:u64:2+17",
        "zeros:u64:2+-1",
        "zeros:u32:2+4",
        "zeros:u64:2{9=null}",
        "zeros:u64:2{null}",
        "null{0=null}",
        &"[".repeat(40),
    ];
    let lines = arguments.map(|argument| format!("run k.sfir --grid 1 --out out --arg {argument}"));
    assert_snapshot!(lines.map(|line| refusal(&sandbox, &line)).concat());
}

#[test]
fn numpy_files() {
    let sandbox = Sandbox::new();
    sandbox
        .kernel("x: *f32", "")
        .npy("short.npy", "<f4", "(3,)", &[0f32; 2])
        .npy("strings.npy", "<U1", "(1,)", &[0f32]);
    sandbox
        .npy("long.npy", "<f16", "(1,)", &[0f64; 2])
        .npy("pickle.npy", "|O", "(1,)", &[0u64]);
    sandbox
        .npy("vast.npy", "<f4", "(8000000000,)", &[0f32])
        .npy("wraps.npy", "<f4", "(4294967296, 4294967296)", &[0f32]);
    sandbox
        .npy("nested.npy", "<f4", &"(".repeat(5000), &[0f32])
        .npy("negative.npy", "<f4", "(-1,)", &[0f32]);
    let records = "{'descr': [('a', '>f4')], 'fortran_order': False, 'shape': (1,)}";
    let crlf = "{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}\r";
    let mut converted = npy(crlf, &[0; 4]);
    converted[8] -= 1;
    sandbox
        .write("records.npy", npy(records, &[0; 4]))
        .write("crlf.npy", converted)
        .write("zip.npy", b"PK\x03\x04");
    sandbox
        .write("text.npy", "1,2,3")
        .write("header.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{");
    let names = "short strings long records crlf zip pickle vast wraps nested negative text header"
        .split(' ');
    let lines = names.map(|name| format!("run k.sfir --grid 1 --out out --arg {name}.npy"));
    assert_snapshot!(
        lines
            .map(|line| refusal(&sandbox, &line))
            .collect::<String>()
    );
}

#[test]
fn a_damaged_numpy_file_is_refused_or_read_but_never_a_crash() {
    let sandbox = Sandbox::new();
    sandbox
        .kernel("x: *f32", "")
        .npy("x.npy", "<f4", "(2, 2)", &[0f32; 4]);
    let (good, mut rng) = (
        std::fs::read(sandbox.path("x.npy")).unwrap(),
        fastrand::Rng::with_seed(1),
    );
    for round in 0..200 {
        let mut bytes = good.clone();
        if round < good.len() {
            bytes.truncate(round);
        } else {
            bytes[rng.usize(..good.len())] = *rng.choice(b"\0\xff09-+,'\"\\(){}[]eUSj. ").unwrap();
        }
        let done = sandbox
            .write("x.npy", &bytes)
            .run("run k.sfir --grid 1 --engine interp --arg x.npy");
        assert!(
            done.status == 2 || done.status == 0 && round >= good.len(),
            "{bytes:?}: {}",
            done.stderr
        );
    }
}

#[test]
fn flags() {
    let sandbox = Sandbox::new();
    sandbox
        .kernel("x: *f32", "")
        .npy("arg0.npy", "<f4", "(2, 3)", &[0f32; 6]);
    sandbox
        .npy("turned.npy", "<f4", "(3, 2)", &[0f32; 6])
        .npy("few.npy", "<f4", "(5,)", &[0f32; 5]);
    let lines = [
        "",
        "--grid 0",
        "--grid 1,2,3,4",
        "--grid 4294967296",
        "--groups 4",
        "--grid 1 --threads 99999",
        "--grid 1 --timeout nan",
        "--grid 1 --rtol inf",
        "--grid 1 --group-bytes 65537",
        "--grid 1 --expect 1=few.npy",
        "--grid 1 --expect 0=few.npy --out out",
        "--grid 1 --offset 0x10",
        "--grid 1 --expect 0=turned.npy",
        "--grid 1 --out k.sfir/sub",
        "--grid 1 --out .",
    ]
    .map(|flags| {
        refusal(
            &sandbox,
            format!("run k.sfir --arg arg0.npy {flags}").trim(),
        )
    });
    assert_snapshot!(lines.concat());
    for line in [
        "",
        "frobnicate",
        "run k.sfir --grid 1 --groups 1",
        "bench k.sfir --runs 0",
        "run k.sfir --arena a --arg 1",
    ] {
        refusal(&sandbox, line);
    }
}
