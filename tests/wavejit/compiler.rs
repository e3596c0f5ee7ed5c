//! What the JIT proves about addresses, and what it copes with. The fuzzer checks what its code computes.

use crate::sandbox::Sandbox;
use crate::{devices, kernel};
use wavejit::Grid;

#[test]
fn indices_get_the_cheapest_shape_that_fits() {
    let sandbox = Sandbox::new();
    for (index, workgroup, shape) in [
        ("i = workgroup_id x", "64", "uniform"),
        ("i = shr x, 5", "64", "uniform"),
        ("i = shr x, 4", "64", "uniform"),
        ("i = rem x, 64", "256", "contiguous"),
        ("i = rem x, 16", "256", "contiguous"),
        (
            "y = global_id y; row = mul y, n; i = add row, x",
            "8,8",
            "contiguous",
        ),
        (
            "wide = to_u64 x; moved = add wide, 7; i = to_u32 moved",
            "64",
            "contiguous",
        ),
        (
            "i = x; loop { done = ge i, n; if done { break }; store a[i], 0; i = add i, 64 }; i = x",
            "64",
            "contiguous",
        ),
        ("i = mul x, 3", "64", "strided"),
        ("i = mul x, n", "64", "scattered"),
        ("i = xor x, 1", "64", "scattered"),
        ("i = x", "3,5", "scattered"),
    ] {
        sandbox.kernel(
            "a: *u32, n: u32",
            &format!("x = global_id x; {index}; unused = load a[i]"),
        );
        let output = sandbox.json(&format!("inspect k.sfir --workgroup {workgroup}"), 0);
        let accesses = output["kernels"][0]["accesses"].as_array().unwrap();
        assert!(
            accesses.iter().all(|access| access["shape"] == shape),
            "{index}: {accesses:?}"
        );
        assert!(!accesses.is_empty());
    }
}

/// The passes recurse, and a caller's thread may have no more than Rust's default stack.
#[test]
fn the_deepest_nesting_fits_a_small_stack() {
    const DEPTH: u32 = 500;
    let run = || {
        let level = |level| match level % 3 {
            0 => format!("deeper = gt i, {level}; if deeper {{; n = add n, 1; store out[i], n;"),
            1 => "block {;".to_owned(),
            _ => format!("loop {{; again = eq n, {DEPTH}; if again {{ continue }};"),
        };
        let close = |level| if level % 3 == 2 { "break; };" } else { "};" };
        let (opening, closing): (String, String) = (
            (0..DEPTH).map(level).collect(),
            (0..DEPTH).rev().map(close).collect(),
        );
        for device in devices(1) {
            let kernel = kernel(
                &device,
                "out: *u32",
                &format!("i = global_id x; n: u32 = 0; {opening} {closing}"),
            );
            let out = device.zeros::<u32>(DEPTH as usize).unwrap();
            kernel.launch(Grid::items(DEPTH), (&out,)).unwrap();
            assert_eq!(
                out.read().unwrap(),
                (0..DEPTH).map(|i| i.div_ceil(3)).collect::<Vec<_>>()
            );
        }
    };
    std::thread::Builder::new()
        .stack_size(2 << 20)
        .spawn(run)
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn a_kernel_of_many_functions_keeps_its_values_across_them() {
    const ROUNDS: u32 = 600;
    let round = "odd = and x, 1; is_odd = ne odd, 0; if is_odd {; x = add x, u; store out[i], x; }; x = shr x, 1; x = add x, i; barrier;";
    let expected = |i: u32| (0..ROUNDS).fold(i, |x, _| (x + x % 2 * 77) / 2 + i);
    for device in devices(1) {
        let body = format!(
            "i = global_id x; x = i; u = load out[64]; {} store out[i], x",
            round.repeat(ROUNDS as usize)
        );
        let out = device.upload(&[77u32; 65]).unwrap();
        kernel(&device, "out: *u32", &body)
            .launch(Grid::new(64, 64), (&out,))
            .unwrap();
        assert_eq!(
            out.read().unwrap()[..64],
            (0..64).map(expected).collect::<Vec<_>>()
        );
    }
}

/// With a value for each variable at each break, this kernel would be past the limit on jumps.
#[test]
fn many_breaks_with_many_variables_cost_no_more_than_their_text() {
    const BREAKS: u32 = 4200;
    let each = |statements: fn(u32) -> String| (0..BREAKS).map(statements).collect::<String>();
    let declare = each(|j| format!("w{j}: u32 = 0;"));
    let steps = each(|j| format!("w{j} = add i, {j}; c = eq i, {j}; if c {{ break b }};"));
    let sum = each(|j| format!("v = add v, w{j};"));
    let body = format!(
        "i = global_id x; v: u32 = 0; is_late = false; wide: u64 = 0; {declare}
         b: block {{; is_late = gt i, 9; wide = to_u64 i; {steps} }};
         {sum} extra = to_u32 wide; if is_late {{ v = add v, extra }}; store out[i], v"
    )
    .replace('\n', " ");
    let expected = |i: u32| (0..=i).map(|j| i + j).sum::<u32>() + if i > 9 { i } else { 0 };

    for device in devices(1) {
        let out = device.zeros::<u32>(64).unwrap();
        kernel(&device, "out: *u32", &body)
            .launch(Grid::items(64), (&out,))
            .unwrap();
        assert_eq!(out.read().unwrap(), Vec::from_iter((0..64).map(expected)));
    }
}
