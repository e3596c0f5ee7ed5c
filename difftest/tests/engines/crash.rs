//! A signal in generated code is reported and shrunk like any other mismatch.

use crate::fuzzer::fuzz;
use std::ffi::{c_int, c_void};
use wavejit_difftest::*;
use wavejit_ir::InstKind;

unsafe extern "C" {
    fn mprotect(start: *mut c_void, len: usize, protection: c_int) -> c_int;
}

const NO_ACCESS: c_int = 0;
const READ_AND_WRITE: c_int = 3;
/// A multiple of every host's page size.
const PAGE: usize = 1 << 16;

/// Checks a JIT whose code gets a signal when it touches a large buffer, because that has been taken away from it.
fn check_without_large_buffers(
    check: Check,
    case: &Case,
    _: &Outcome,
    _: &mut dyn FnMut(String),
) -> Option<Difference> {
    if check != Check::Jit {
        return None;
    }
    case.with_dispatch(|dispatch| {
        let protect = |protection| {
            for region in dispatch.memory.regions() {
                let buffer = region.allocation;
                if buffer.len() < 1 << 30 {
                    continue;
                }
                let start = buffer.host_address() / PAGE * PAGE;
                let len = buffer.host_address() + buffer.len() as usize - start;
                // SAFETY: a buffer this large has a mapping of its own, which starts on a huge page. Touching it
                // meanwhile ends this worker, as the test intends.
                let status = unsafe { mprotect(start as *mut c_void, len, protection) };
                assert_eq!(status, 0);
            }
        };
        protect(NO_ACCESS);
        Engine::Jit.run(&case.kernel, &case.options, dispatch);
        protect(READ_AND_WRITE);
    });
    None
}

#[test]
fn a_crash_is_shrunk_and_the_run_goes_on() {
    let fuzzed = fuzz(check_without_large_buffers, 0, 30);
    assert_eq!(fuzzed.programs, 30);
    assert!(
        (1..10).contains(&fuzzed.mismatches),
        "{}",
        fuzzed.mismatches
    );

    for mismatch in fuzzed.shrunk {
        assert_eq!(mismatch.check, Check::Jit);
        assert!(
            mismatch
                .difference
                .starts_with("the run crashes with signal"),
            "{}",
            mismatch.difference
        );

        let case = mismatch.case.unwrap();
        assert!(case.args.iter().any(|arg| matches!(arg, Arg::Large { .. })));
        let mut size = 0;
        case.kernel
            .body
            .each_inst(&mut |inst| size += u32::from(!matches!(inst.kind, InstKind::Const(_))));
        assert!(
            size <= 12,
            "seed {} is left with {size} instructions",
            mismatch.seed
        );
    }
}
