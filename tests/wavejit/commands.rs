//! What the commands print and write when their input is good.

use crate::sandbox::Sandbox;
use insta::assert_snapshot;
use serde_json::json;

const SAXPY: &str =
    "saxpy.sfir --grid 12 --arg iota:f32:3x4 --arg same:0 --arg zeros:f32:12 --arg 0.5";

#[test]
fn run_previews_and_writes_each_buffer() {
    let sandbox = Sandbox::new();
    let done = sandbox.run(&format!(
        "run {SAXPY} --arg 11 --engine interp --threads 1 --out a/b"
    ));
    let untimed: Vec<_> = done
        .stdout
        .lines()
        .filter(|line| !line.starts_with("compiled in"))
        .collect();
    assert_snapshot!(untimed.join("\n"));
    assert_eq!((done.status, &*done.stderr), (0, ""));
    assert_eq!(sandbox.list("a/b"), ["arg0.npy", "arg1.npy", "arg2.npy"]);
    assert_eq!(
        sandbox.read_npy("a/b/arg1.npy"),
        (
            "<f4".into(),
            vec![3, 4],
            (0..12).map(|i| i as f32).collect()
        )
    );
    assert_eq!(
        sandbox.elements::<f32>("a/b/arg2.npy")[9..],
        [13.5, 15., 0.]
    );

    let output = sandbox.json("run saxpy.sfir --groups 2 --workgroup 3 --offset 1 --arg iota:f32:7 --arg same:0 --arg same:1 --arg f32:-inf --arg 0x4", 0);
    assert_eq!(
        (&output["grid"], &output["workgroup"]),
        (&json!([6, 1, 1]), &json!([3, 1, 1]))
    );
    let preview = json!([0.0, "-inf", "-inf", "-inf", 4.0, 5.0, 6.0]);
    assert_eq!(
        output["buffers"][2],
        json!({"argument": 2, "name": "out", "type": "f32", "shape": [7], "preview": preview})
    );
}

#[test]
fn numpy_files_keep_their_type_and_shape() {
    let sandbox = Sandbox::new();
    sandbox.kernel(
        "a: *u8, b: *bf16, c: *i64, d: *f64, e: *u8",
        "v = load b[0]; v = add v, v; store b[1], v",
    );
    sandbox
        .npy("a.npy", "|b1", "(2,)", &[1u8, 0])
        .npy("b.npy", "<u2", "(1, 2)", &[0x3f80u16, 0]);
    sandbox
        .npy("c.npy", "<i8", "()", &[-5i64])
        .npy("d.npy", "<f8", "(0, 3)", &[0u8; 0]);
    sandbox.write(
        "e.npy",
        crate::sandbox::npy(
            "{'descr': '>u1', 'fortran_order': True, 'shape': (2, 1)}",
            &[8, 9],
        ),
    );
    sandbox.json(
        "run k.sfir --grid 1 --arg a.npy --arg b.npy --arg c.npy --arg d.npy --arg e.npy --out .",
        0,
    );
    assert_eq!(
        sandbox.read_npy("arg0.npy"),
        ("|b1".into(), vec![2], vec![true, false])
    );
    assert_eq!(
        sandbox.read_npy("arg1.npy"),
        ("<u2".into(), vec![1, 2], vec![0x3f80u16, 0x4000])
    );
    assert_eq!(
        sandbox.read_npy("arg2.npy"),
        ("<i8".into(), vec![], vec![-5i64])
    );
    assert_eq!(
        sandbox.read_npy::<f64>("arg3.npy"),
        ("<f8".into(), vec![0, 3], vec![])
    );
    assert_eq!(
        sandbox.read_npy("arg4.npy"),
        ("|u1".into(), vec![2, 1], vec![8u8, 9])
    );
    assert_eq!(sandbox.elements::<u16>("b.npy"), [0x3f80, 0]);
}

#[test]
fn scalars_and_generated_buffers_have_the_values_written() {
    let sandbox = Sandbox::new();
    sandbox.kernel(
        "out: *i64, a: i64, b: i8, c: u32, d: f16, null: *u8",
        "store out[0], a; x = to_i64 b; store out[1], x; x = to_i64 c; store out[2], x; x = to_i64 d; store out[3], x",
    );
    let line = "run k.sfir --grid 1 --arg empty:i64:4 --arg -9223372036854775808 --arg i8:-128 --arg hex:01020000 --arg -.25e+4 --arg null";
    assert_eq!(
        sandbox.json(line, 0)["buffers"][0]["preview"],
        json!([i64::MIN, -128, 513, -2500])
    );

    sandbox.kernel("a: *f32, b: *f32, c: *i8", "");
    let random = |seed| {
        sandbox.json(&format!("run k.sfir --grid 1 --arg random:f32:99 --arg random:f32:99 --arg iota:i8:70000 --seed {seed} --out ."), 0);
        ["arg0.npy", "arg1.npy"].map(|name| sandbox.elements::<f32>(name))
    };
    let [a, b] = random(1);
    assert!(a != b && a.iter().all(|x| (0.0..=1.0).contains(x)));
    assert!(random(1)[0] == a && random(2)[0] != a);
    assert!(
        sandbox
            .read_npy::<i8>("arg2.npy")
            .2
            .into_iter()
            .eq((0..70_000).map(|i| i as i8))
    );
}

#[test]
fn an_arena_is_written_back_and_compared_in_the_expected_files_type() {
    let sandbox = Sandbox::new();
    let (before, after) = ([1u32, 0, 7, 8, 0, 0], [1u32, 0, 7, 8, 8, 7]);
    sandbox
        .write("arena", bytemuck::bytes_of(&before))
        .write("kernarg", bytemuck::bytes_of(&[0u64, 8, 16]));
    sandbox.npy("want.npy", "<u4", "(6,)", &after);
    let line = "run gather.json --arena arena --kernarg kernarg --expect 0=want.npy --out out";
    sandbox.json(&format!("{line} --grid 2"), 0);
    assert_eq!(
        std::fs::read(sandbox.path("out/arena.bin")).unwrap(),
        bytemuck::bytes_of(&after)
    );
    assert_eq!(
        std::fs::read(sandbox.path("arena")).unwrap(),
        bytemuck::bytes_of(&before)
    );
    assert_eq!(
        sandbox.json(&format!("{line} --grid 1"), 1)["mismatch"]["index"],
        5
    );
}

#[test]
fn expect_makes_a_run_a_test() {
    let sandbox = Sandbox::new();
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    sandbox.kernel("x: *f32, n: *u64", "").npy(
        "x.npy",
        "<f4",
        "(2, 3)",
        &[nan, -0., inf, 1., 100., 5.],
    );
    sandbox.npy("n.npy", "<u8", "(1,)", &[u64::MAX - 1]);
    let line = "run k.sfir --grid 1 --arg x.npy --arg iota:u64:1";
    let compare = |want: [f32; 6], tolerance: &str, status| {
        sandbox
            .npy("want.npy", "<f4", "(2, 3)", &want)
            .json(&format!("{line} --expect 0=want.npy {tolerance}"), status)
    };
    compare([-nan, 0., inf, 1., 100., 5.], "", 0);
    compare([nan, 0., inf, 1.25, 101., 5.], "--rtol 0.01 --atol 0.25", 0);
    for wrong in [
        [0., 0., inf, 1., 100., 5.],
        [nan, 0., -inf, 1., 100., 5.],
        [nan, 0., inf, inf, 100., 5.],
        [nan; 6],
    ] {
        compare(wrong, "--rtol 1e9 --atol 1e9", 1);
    }
    assert_eq!(
        compare([nan, 0., inf, 1.25, 101., 6.], "--atol 0.25", 1)["mismatch"],
        json!({"argument": 0, "name": "x", "index": 4, "position": [1, 1], "actual": 100.0, "expected": 101.0, "count": 2})
    );
    assert_snapshot!(sandbox.run(&format!("{line} --expect 0=want.npy")).stderr);
    let integers = sandbox.json(&format!("{line} --expect 1=n.npy --rtol 2"), 1);
    assert_eq!(integers["mismatch"]["expected"], u64::MAX - 1);
}

#[test]
fn a_fault_has_status_1_and_writes_nothing() {
    let sandbox = Sandbox::new();
    let line =
        "run gather.json --grid 9 --arg iota:u32:9 --arg zeros:u32:8 --arg zeros:u32:9 --out out";
    assert_snapshot!(format!(
        "{:#}\n{}",
        sandbox.json(line, 1),
        sandbox.run(line).stderr
    ));
    assert!(!sandbox.path("out").exists());
    let timeout = sandbox
        .kernel("", "loop { }")
        .json("run k.sfir --grid 1 --timeout 0.01", 1);
    assert_eq!(
        (&timeout["fault"]["kind"], &timeout["fault"]["workgroup"]),
        (&json!("timeout"), &json!([0, 0, 0]))
    );
}

#[test]
fn bench_times_launches_and_can_restore_their_buffers() {
    let sandbox = Sandbox::new();
    let output = sandbox.json(&format!("bench {SAXPY} --arg 12 --runs 4 --timeout 0"), 0);
    let times = ["min_s", "median_s", "max_s"].map(|key| output[key].as_f64().unwrap());
    assert!(times.is_sorted() && times[0] > 0. && output["compile_s"].as_f64().unwrap() > 0.);
    assert_eq!(output["runs"], 4);

    sandbox.kernel(
        "next: *u32, out: *u32",
        "at = atomic_add next[0], 1; store out[at], 1",
    );
    let append = "bench k.sfir --grid 8 --arg zeros:u32:1 --arg zeros:u32:8";
    assert!(sandbox.run(append).stderr.contains("--fresh"));
    sandbox.json(&format!("{append} --fresh"), 0);
}

#[test]
fn bench_writes_one_launchs_result_once_all_have_succeeded() {
    let sandbox = Sandbox::new();
    sandbox.kernel(
        "next: *u32, out: *u32",
        "at = atomic_add next[0], 1; store out[at], 1",
    );
    let line = "bench k.sfir --grid 1 --arg zeros:u32:1 --arg empty:u32:3 --out out";

    sandbox.json(&format!("{line} --runs 3"), 1);
    assert!(!sandbox.path("out").exists());

    for flags in ["--runs 2", "--runs 9 --fresh --check"] {
        sandbox.json(&format!("{line} {flags}"), 0);
        assert_eq!(sandbox.elements::<u32>("out/arg1.npy"), [1, 0, 0]);
    }
}

#[test]
fn inspect_lists_kernels_and_prints_sfir_that_runs() {
    let sandbox = Sandbox::new();
    let second = "kernel \"tab\\tbed\"(n: u8) {\n require workgroup_size 4, 4\n group g: f32[4 + dynamic]\n barrier\n}\n";
    sandbox.write(
        "two.sfir",
        format!(
            "{}{second}",
            crate::source("x: *f32", "i = global_id x; v = load x[0]; store x[i], v")
        ),
    );
    assert_snapshot!(sandbox.run("inspect two.sfir --vector-bits 128").stdout);
    assert_snapshot!(format!(
        "{:#}",
        sandbox.json("inspect two.sfir --entry k --vector-bits 128", 0)
    ));

    sandbox.write(
        "printed.sfir",
        sandbox.run("inspect gather.json --emit sfir").stdout,
    );
    let output = sandbox.json(
        "run printed.sfir --grid 3 --arg iota:u32:3 --arg iota:u32:3 --arg zeros:u32:3",
        0,
    );
    assert_eq!(output["buffers"][2]["preview"], json!([0, 1, 2]));
}

#[test]
fn inspect_shows_shapes_and_stages_for_the_launch_given() {
    let sandbox = Sandbox::new();
    sandbox.kernel(
        "a: *u32",
        "x = global_id x; y = global_id y; u = load a[y]; v = load a[x]; store a[v], u",
    );
    let shapes = |flags| {
        let output = sandbox.json(&format!("inspect k.sfir {flags}"), 0);
        let accesses = output["kernels"][0]["accesses"].as_array().unwrap().iter();
        accesses
            .map(|access| access["shape"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        shapes("--workgroup 64,2"),
        ["uniform", "contiguous", "scattered"]
    );
    assert_eq!(shapes("--workgroup 1,64")[1..], ["uniform", "uniform"]);
    let stages = [
        "sfir",
        "optimised",
        "clif --vector-bits 128",
        "asm",
        "asm --target aarch64",
        "asm --disable contiguous",
        "lowered",
        "plan",
    ];
    let texts = stages
        .map(|stage| sandbox.json(&format!("inspect k.sfir --emit {stage}"), 0)["text"].take());
    assert!(texts[2].as_str().unwrap().contains("i32x4"));
    assert_eq!(
        texts.iter().collect::<std::collections::HashSet<_>>().len(),
        stages.len()
    );
}

#[test]
fn diff_compares_buffers_and_faults() {
    let sandbox = Sandbox::new();
    for flags in [
        "",
        "--target no-avx2 --disable uniform --disable fuse,contiguous",
    ] {
        let output = sandbox.json(&format!("diff {SAXPY} --arg 12 {flags}"), 0);
        assert_eq!(
            output,
            json!({"kernel": "saxpy", "equal": true, "buffers": 3, "elements": 36})
        );
    }
    sandbox.kernel(
        "x: *f32, p: *u64",
        "i = global_id x; v = load x[i]; v = div v, v; store x[i], v; a = as_unsigned x; store p[0], a",
    );
    let line = "diff k.sfir --arg zeros:f32:40 --arg zeros:u64:1";
    sandbox.json(&format!("{line} --grid 40"), 0);
    assert_eq!(
        sandbox.json(&format!("{line} --grid 41"), 1)["fault"]["work_item"],
        json!([40, 0, 0])
    );
    assert!(
        sandbox
            .run(&format!("{line} --grid 41"))
            .stderr
            .contains("both engines")
    );
}
