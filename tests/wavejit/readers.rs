//! Files and flags as people and other programs write them.

use crate::sandbox::{Sandbox, npy};
use serde_json::{Value, json};

/// The first buffer after a launch of `k.sfir` with one argument.
fn buffer(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.json(&format!("run k.sfir --grid 1 --arg {flags}"), 0)["buffers"][0].take()
}

fn fortran(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': True, 'shape': {shape}}}");
    npy(&header, data)
}

#[test]
fn fortran_order_and_big_endian_are_read_in_logical_order() {
    let sandbox = Sandbox::new();
    let mut data = Vec::new();
    for k in 0..4i16 {
        for j in 0..3 {
            for i in 0..2 {
                data.extend((i * 12 + j * 4 + k).to_be_bytes());
            }
        }
    }
    sandbox
        .kernel("x: *i16", "")
        .write("x.npy", fortran(">i2", "(2, 3, 4)", &data));

    let seen = buffer(&sandbox, "x.npy --out out");
    assert_eq!(seen["preview"], json!([0, 1, 2, 3, 4, 5, 6, 7]));
    assert_eq!(
        sandbox.read_npy::<i16>("out/arg0.npy"),
        (">i2".into(), vec![2, 3, 4], (0..24).collect())
    );
    buffer(&sandbox, "iota:i16:24 --expect 0=out/arg0.npy");

    sandbox.write("x.npy", fortran("<i2", "(2, 0, 4)", &[]));
    assert_eq!(buffer(&sandbox, "x.npy")["shape"], json!([2, 0, 4]));
}

#[test]
fn complex_numbers_are_pairs_of_floats() {
    let sandbox = Sandbox::new();
    let parts = [0f32, 1., 4., 5., 2., 3., 6., 7.].map(f32::to_be_bytes);
    sandbox
        .kernel("x: *f32", "")
        .write("x.npy", fortran(">c8", "(2, 2)", parts.as_flattened()))
        .npy(
            "wide.npy",
            "<c16",
            "(2, 2)",
            &[0f64, 1., 2., 3., 4., 5., 6., 7.],
        );

    let seen = buffer(&sandbox, "x.npy --expect 0=wide.npy --out out");
    assert_eq!(seen["preview"], json!([0., 1., 2., 3., 4., 5., 6., 7.]));

    let written = std::fs::read(sandbox.path("out/arg0.npy")).unwrap();
    let header = npyz::NpyHeader::from_reader(&written[..]).unwrap();
    assert_eq!(header.dtype().descr(), "'>c8'");
    assert_eq!(header.shape(), [2, 2]);
    assert_eq!(buffer(&sandbox, "out/arg0.npy"), seen);
}

#[test]
fn records_bfloat16_and_later_versions_are_read() {
    let sandbox = Sandbox::new();
    let header = "{'descr': [('a', '|u1'), ('', '|V1'), ('b', '<u2')], 'fortran_order': False, 'shape': (1,)}";
    sandbox
        .kernel("x: *u8", "")
        .write("x.npy", npy(header, &[1, 0, 2, 3]));
    let seen = buffer(&sandbox, "x.npy --expect 0=x.npy --out out");
    assert_eq!(seen["preview"], json!([1, 0, 2, 3]));
    assert_eq!(buffer(&sandbox, "out/arg0.npy"), seen);

    sandbox.kernel("x: *bf16", "");
    let header = b"{'descr': '<V2', 'fortran_order': False, 'shape': ()}\n";
    for version in [2, 3] {
        let length = (header.len() as u32).to_le_bytes();
        let file: [&[u8]; 5] = [b"\x93NUMPY", &[version, 0], &length, header, &[0xc0, 0x3f]];
        sandbox.write("x.npy", file.concat());
        assert_eq!(buffer(&sandbox, "x.npy")["preview"], json!([1.5]));
    }
}

/// Whether a buffer of one `ty` that holds `actual` matches a file of one `descr`.
fn matches(ty: &str, actual: &str, descr: &str, expected: impl bytemuck::Pod) -> bool {
    let sandbox = Sandbox::new();
    sandbox
        .kernel(&format!("x: *{ty}"), "")
        .npy("want.npy", descr, "(1,)", &[expected]);
    let line = format!("run k.sfir --engine interp --grid 1 --arg [{actual}] --expect 0=want.npy");
    let done = sandbox.run(&line);
    assert!(done.status < 2, "{}", done.stderr);
    done.status == 0
}

#[test]
fn a_wider_reference_matches_the_nearest_value_and_no_other() {
    assert!(matches("f32", "0.1", "<f8", 0.1f64));
    assert!(!matches("f32", "0.10000001", "<f8", 0.1f64));
    assert!(!matches("f64", "0.1", "<f4", 0.1f32));
    assert!(!matches("f16", "inf", "<f8", 70000f64));
    assert!(matches("f16", "-inf", "<f8", f64::NEG_INFINITY));
    assert!(matches("f32", "3", "<i8", 3i64));

    // Just above the tie between 1 and the next f16, which rounding through f32 would lose.
    let above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    assert!(matches("f16", "1.001", "<f8", above_a_tie));
    assert!(!matches("f16", "1", "<f8", above_a_tie));

    assert!(matches("i32", "-1", "<i8", -1i64));
    assert!(matches("u8", "200", "<i8", 200i64));
    assert!(matches("i32", "2", "<f8", 2f64));
    assert!(!matches("i32", "1", "<i8", (1i64 << 32) + 1));
    assert!(!matches("u32", "0xffffffff", "<i8", -1i64));
    assert!(!matches("i32", "2", "<f8", 2.5f64));
    assert!(!matches("i32", "0", "<f8", f64::NAN));
    assert!(!matches("i64", "9007199254740993", "<f8", 2f64.powi(53)));
}

#[test]
fn sizes_types_and_numbers_have_their_usual_spellings() {
    let sandbox = Sandbox::new();
    sandbox.kernel("x: *f32", "");
    for size in ["4x2", "4X2", "4×2", "4,2", "(4,2)", "[4,2]"] {
        let line = format!(
            "run k.sfir --arg null --groups {size} --workgroup {size} --offset {size} --trace {size}"
        );
        assert_eq!(sandbox.json(&line, 0)["grid"], json!([16, 4, 1]));
    }
    for ty in ["F32", "float32", "FP32", "np.float32", "torch.float32"] {
        let seen = buffer(&sandbox, &format!("zeros:{ty}:2X1_0"));
        assert_eq!(seen["shape"], json!([2, 10]));
    }
    let floats = buffer(&sandbox, "[2.5f,Float32:1e+3,1_000,-inf]");
    assert_eq!(floats["preview"], json!([2.5, 1000., 1000., "-inf"]));

    sandbox.kernel("x: *i8", "");
    let integers = buffer(&sandbox, "[-0x10,int8_t:0X1F,INT8:+5]");
    assert_eq!(integers["preview"], json!([-16, 31, 5]));

    sandbox.kernel("x: *u8", "");
    let bytes = buffer(&sandbox, "[hex:0a:FF_01-02]");
    assert_eq!(bytes["preview"], json!([10, 255, 1, 2]));
}

#[test]
fn a_numpy_arena_or_argument_block_gives_its_elements() {
    let sandbox = Sandbox::new();
    sandbox
        .npy("arena.npy", "<u4", "(6,)", &[1u32, 0, 7, 8, 0, 0])
        .npy("kernarg.npy", "<u8", "(3,)", &[0u64, 8, 16]);
    let line = "run gather.json --grid 2 --arena arena.npy --kernarg kernarg.npy";
    let arena = &sandbox.json(line, 0)["buffers"][0];
    assert_eq!(arena["preview"], json!([1, 0, 7, 8, 8, 7]));
}

#[test]
fn a_byte_order_mark_and_line_ends_make_no_difference_to_a_kernel() {
    let sandbox = Sandbox::new();
    for text in [crate::SAXPY, crate::GATHER_V1] {
        let printed = |text: &str| {
            sandbox.write("kernel", text);
            sandbox.json("inspect kernel --emit sfir", 0)
        };
        for line_end in ["\r\n", "\r", " \t\n"] {
            let saved = format!("\u{feff}{}", text.replace('\n', line_end));
            assert_eq!(printed(&saved), printed(text));
        }
    }
}
