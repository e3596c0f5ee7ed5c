//! The kernels of `sources/calls.cpp`, whose calls cannot all be inlined.

use crate::{DEVICES, command, each, each_checked, path};
use wavejit::{Checks, FaultKind, Grid};

const BUILDS: [&str; 5] = [
    "calls.hsaco",
    "calls-O0.hsaco",
    "calls-64.hsaco",
    "calls-gfx90a.hsaco",
    "calls-O0-gfx942.hsaco",
];
/// More than one wave, of which the last is partial.
const ITEMS: i32 = 70;

fn grid() -> Grid {
    Grid::new(ITEMS as u32, ITEMS as u32)
}

/// Each work-item's number differs from its neighbours', so they recurse to different depths.
fn inputs() -> Vec<i32> {
    (0..ITEMS).map(|id| 1 + id % 7).collect()
}

/// Checks that the kernel `name` replaces each number by what `expected` gives for it and its id.
fn computes(name: &str, expected: impl Fn(i32, usize) -> i32) {
    let expected: Vec<_> = inputs()
        .into_iter()
        .zip(0..)
        .map(|(x, id)| expected(x, id))
        .collect();
    each_checked(&BUILDS, name, |device, kernel, run| {
        let data = device.upload(&inputs()).unwrap();
        run(kernel.configure(grid(), (&data,)));
        assert_eq!(data.read().unwrap(), expected);
    });
}

/// The same for a kernel that also takes a number.
fn computes_with(name: &str, argument: i32, expected: impl Fn(i32) -> i32) {
    let expected: Vec<_> = inputs().into_iter().map(expected).collect();
    each(&BUILDS, name, |device, kernel| {
        let data = device.upload(&inputs()).unwrap();
        kernel.launch(grid(), (&data, argument)).unwrap();
        assert_eq!(data.read().unwrap(), expected);
    });
}

fn fibonacci(n: i32) -> i32 {
    if n < 2 {
        n
    } else {
        fibonacci(n - 1) + fibonacci(n - 2)
    }
}

#[test]
fn recursion() {
    computes("recursive", |n, _| fibonacci(n));
}

#[test]
fn mutual_recursion() {
    computes("mutual", |n, _| [0, 1, 7, 2, 5, 8, 16][n as usize - 1]);
}

#[test]
fn real_calls_in_nested_loops() {
    let term = |i, j| if (i + j) % 3 == 0 { fibonacci(j) } else { j };
    computes("in_loops", |n, _| {
        (0..n).flat_map(|i| (0..i).map(move |j| term(i, j))).sum()
    });
}

#[test]
fn barriers_in_a_recursion() {
    each_checked(&BUILDS, "with_barriers", |device, kernel, run| {
        let data = device.upload(&Vec::from_iter(0..64i32)).unwrap();
        run(kernel.configure(Grid::new(64, 64), (&data,)));
        assert_eq!(data.read().unwrap()[0], 63 * 64 / 2);
    });
}

#[test]
fn virtual_calls_that_differ_by_lane() {
    let inner = |x| x + (x + 1) * (x + 1);
    computes("virtual_calls", |x, id| {
        [x, x * x, inner(x), inner(x) + inner(x + 1)][id % 4]
    });
}

#[test]
fn pointers_from_a_table() {
    computes("from_table", |x, id| [2 * x, -x, fibonacci(x)][id % 3]);
}

#[test]
fn a_tail_call_through_a_pointer() {
    computes("tail_call", |x, _| -(x + 1));
}

#[test]
fn a_pointer_that_branches_choose() {
    computes_with("chosen_by_branch", 0, |x| 2 * x);
    computes_with("chosen_by_branch", 1, |x| -x);
}

#[test]
fn calls_that_would_multiply_if_inlined() {
    fn tree(x: i32, depth: i32) -> i32 {
        if depth == 0 {
            x
        } else {
            tree(x, depth - 1) - 2 * tree(x + 1, depth - 1)
        }
    }
    computes_with("call_tree", 4, |x| tree(x, 4));
}

#[test]
fn a_pointer_from_another_kernel_works_and_a_wrong_one_faults_at_the_call() {
    for device in DEVICES.iter() {
        for object in BUILDS {
            let module = device.load(path(object)).unwrap();
            let pointer = device.zeros::<u64>(1).unwrap();
            let data = device.upload(&inputs()).unwrap();
            let publish = module.kernel("publish").unwrap();
            publish.launch(Grid::new(1, 1), (&pointer, &data)).unwrap();
            let triple = pointer.read().unwrap()[0];

            let kernel = module.kernel("from_argument").unwrap();
            kernel.launch(grid(), (&data, triple)).unwrap();
            assert_eq!(data.read().unwrap()[..3], [9, 6, 9]);

            for wrong in [0, triple + 1, triple + 4, triple + (1 << 32)] {
                let error = kernel.launch(grid(), (&data, wrong)).unwrap_err();
                let message = error.to_string();
                assert_eq!(error.fault().unwrap().kind(), FaultKind::Trap);
                assert!(
                    message.contains("not the address of a function"),
                    "{message}"
                );
                assert!(message.contains("calls.cpp:81"), "{message}");
            }
        }
    }
}

#[test]
fn a_stack_overflow_names_its_work_item_and_a_larger_stack_cures_it() {
    let mut depths = vec![3i32; 8];
    depths[5] = 400;

    each(&BUILDS, "deep", |device, kernel| {
        let data = device.upload(&depths).unwrap();
        let error = kernel.launch(Grid::new(8, 8), (&data,)).unwrap_err();
        let message = error.to_string();
        for words in [
            "stack overflow in kernel `deep`",
            "calls.cpp:",
            "--stack-bytes",
        ] {
            assert!(message.contains(words), "{message}");
        }
        assert_eq!(error.fault().unwrap().work_item(), Some([5, 0, 0]));

        let larger = kernel.with_stack_bytes(100_000).unwrap();
        let findings = larger
            .configure(Grid::new(8, 8), (&data,))
            .check(&Checks::new());
        assert!(findings.unwrap().is_empty());
        assert_eq!(data.read().unwrap()[4..6], [6, 400 * 401 / 2]);

        let refusal = kernel.with_stack_bytes(u32::MAX).unwrap_err().to_string();
        assert!(refusal.contains("262144"), "{refusal}");
    });
}

#[test]
fn a_flag_sets_the_stack() {
    let run = |bytes| {
        let launch = ["--entry", "deep", "--grid", "8", "--arg", "iota:i32:8"];
        command(
            "run",
            "calls.hsaco",
            &[&launch[..], &["--stack-bytes", bytes]].concat(),
        )
    };
    assert!(run("2048").status.success());
    assert!(String::from_utf8_lossy(&run("128").stderr).contains("stack overflow"));
}
