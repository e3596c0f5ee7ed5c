//! Arguments whose data holds pointers: structs, tables, offsets and patches.

use crate::sandbox::Sandbox;
use serde_json::json;

/// Work-item `i` adds element `i` of the first row to that of the second.
fn add_rows() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.kernel(
        "rows: *u64",
        "i = global_id x; a = load rows[0]; b = load rows[1]; x = load [a + i * 4]:u32; \
         y = load [b + i * 4]:u32; y = add x, y; store [b + i * 4]:u32, y",
    );
    sandbox
}

#[test]
fn every_command_sees_the_rows_of_a_table() {
    let sandbox = add_rows();
    sandbox.npy("row.npy", "<u4", "(3,)", &[10u32, 20, 30]).npy(
        "want.npy",
        "<u4",
        "(3,)",
        &[10u32, 21, 32],
    );
    let launch = "k.sfir --grid 3 --arg [iota:u32:3,row.npy]";

    for command in ["run", "check", "diff", "bench"] {
        let line = format!("{command} {launch} --expect 0.1=want.npy --out {command}");
        sandbox.json(&line, 0);
        assert_eq!(
            sandbox.list(command),
            ["arg0.0.npy", "arg0.1.npy", "arg0.npy"]
        );
        let row = sandbox.elements::<u32>(&format!("{command}/arg0.1.npy"));
        assert_eq!(row, [10, 21, 32]);
    }

    assert_eq!(
        sandbox.json(&format!("run {launch}"), 0)["buffers"][2],
        json!({"argument": 0, "name": "rows.1", "path": "0.1", "type": "u32", "shape": [3], "preview": [10, 21, 32]})
    );
    let failed = sandbox.json(&format!("run {launch} --expect 0.0=want.npy"), 1);
    assert_eq!(failed["mismatch"]["path"], "0.0");

    // An inner file is an input too.
    sandbox.json(
        "run k.sfir --grid 3 --arg [null,run/arg0.1.npy] --out run",
        2,
    );
}

#[test]
fn a_fault_names_the_inner_buffer() {
    let sandbox = add_rows();
    for command in ["run", "diff"] {
        let line = format!("{command} k.sfir --grid 4 --arg [iota:u32:4,zeros:u32:3]");
        let fault = &sandbox.json(&line, 1)["fault"];
        assert_eq!(fault["buffer"], "rows.1");
        assert_eq!(fault["argument"], 0);
    }

    let done = sandbox.run("check k.sfir --grid 1 --arg [empty:u32:1,zeros:u32:1]");
    assert!(done.stderr.contains("of `rows.0`"), "{}", done.stderr);
}

#[test]
fn offsets_and_patches_point_into_buffers() {
    let sandbox = add_rows();
    let run = |argument: &str| {
        sandbox.json(&format!("run k.sfir --grid 2 --arg {argument}"), 0)["buffers"].take()
    };

    for table in [
        "[iota:u32:5+4,same:0.0+12]",
        "zeros:u64:2{0=iota:u32:5+4,8=same:0.0+0xc}",
        "zeros:u64:3{8=iota:u32:5+4,16=same:0.0+12}+8",
    ] {
        let buffers = run(table);
        assert_eq!(buffers[1]["preview"], json!([0, 1, 2, 4, 6]));
        assert_eq!(buffers.as_array().unwrap().len(), 2);
    }

    let itself = run("iota:u64:4{0=same:0+16,8=same:0+24}");
    assert_eq!(itself[0]["preview"][3], 5);
}

#[test]
fn a_struct_is_laid_out_as_in_c() {
    let sandbox = Sandbox::new();
    sandbox.kernel("x: *u8", "").write("raw.bin", [6, 0, 8]);
    let fields = "[{u8:1,{u32:2,u8:3},u16:4,null,u8:5,bytes:raw.bin{1=u8:7}}]";
    sandbox.json(&format!("run k.sfir --grid 1 --arg {fields} --out ."), 0);
    let expected = [
        [1, 0, 0, 0, 2, 0, 0, 0],
        [3, 0, 0, 0, 4, 0, 0, 0],
        [0; 8],
        [5, 6, 7, 8, 0, 0, 0, 0],
    ];
    assert_eq!(sandbox.elements::<u8>("arg0.npy"), expected.concat());

    sandbox.kernel("by_value: u64", "store [by_value]:u32, 9");
    let output = sandbox.json("run k.sfir --grid 1 --arg {zeros:u32:2+4}", 0);
    assert_eq!(output["buffers"][0]["preview"], json!([0, 9]));
}

#[test]
fn inner_random_buffers_differ() {
    let sandbox = Sandbox::new();
    sandbox.kernel("x: *u64", "");
    let output = sandbox.json("run k.sfir --grid 1 --arg [random:u32:4,random:u32:4]", 0);
    assert_ne!(
        output["buffers"][1]["preview"],
        output["buffers"][2]["preview"]
    );
}
