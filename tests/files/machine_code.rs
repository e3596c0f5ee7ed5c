//! Snapshots of what the JIT makes of clang's output.
//!
//! They change when a pass stops matching it, which no test of results would notice. Look in the
//! difference for selects, ballots, halves of addresses and gathers that were not there before.
//! `INSTA_UPDATE=always cargo test` accepts it.

use crate::optimisations::inspect;
use std::path::Path;

const OBJECT: &str = "tests/amdgpu/objects/benchmarks.hsaco";

/// Each kernel, and its workgroup size.
const KERNELS: [(&str, &str); 4] = [
    ("mandelbrot", "32,8"),
    ("reduce", "256"),
    ("saxpy", "256"),
    ("spmv", "256"),
];

fn stage(kernel: &str, workgroup: &str, emit: &str) -> String {
    // Arm's capabilities do not depend on the machine that runs the test.
    let flags = format!("--entry {kernel} --workgroup {workgroup} --target aarch64 --emit {emit}");
    inspect(Path::new(OBJECT), &flags)
}

#[test]
fn the_passes_match_clang() {
    // What the passes do not change, and where each instruction came from.
    const LEFT_OUT: [&str; 3] = ["require ", "unstable_hidden ", "// "];

    for (kernel, workgroup) in KERNELS {
        let text = stage(kernel, workgroup, "optimised");
        let is_kept = |line: &&str| !LEFT_OUT.iter().any(|start| line.trim().starts_with(start));
        let lines: Vec<_> = text.lines().filter(is_kept).collect();
        insta::assert_snapshot!(format!("{kernel}_optimised"), lines.join("\n"));
    }
}

#[test]
fn the_plans_stay_as_they_are() {
    for (kernel, workgroup) in KERNELS {
        let plan = stage(kernel, workgroup, "plan");
        insta::assert_snapshot!(format!("{kernel}_plan"), plan);
    }
}
