//! Random programs under the checker: both engines find the same, and probes change no result.

use rayon::prelude::*;
use std::sync::Arc;
use wavejit_checker::{CheckSettings, CheckedKernel};
use wavejit_difftest::{Case, Ending, generate};
use wavejit_memory::{Memory, Region};
use wavejit_runtime::{Control, Engine, Executable, Launch, Request, Workers};

/// The findings, and the bytes of each buffer afterwards.
fn check(case: &Case, engine: &Engine) -> (String, Vec<Vec<u8>>) {
    case.with_dispatch(|dispatch| {
        let (memory, table) = (Memory::default(), dispatch.memory);
        let share = |region: Region| {
            memory
                .map_at(region.start, region.allocation.clone(), 0)
                .unwrap()
        };
        let _buffers: Vec<_> = table.regions().map(share).collect();
        let executable = Arc::new(Executable::new(case.kernel.clone(), engine));
        let request = Request {
            geometry: case.geometry,
            group_bytes: case.group_bytes,
        };
        let launch = Launch::packed(
            &executable,
            request,
            dispatch.kernarg.to_vec(),
            dispatch.packet.try_into().unwrap_or([0; 64]),
            &memory,
        )
        .unwrap();
        let (settings, one_thread) = (CheckSettings::default(), Workers::new(Some(1)).unwrap());
        let checked = CheckedKernel::new(executable)
            .check(launch, settings, &one_thread, &mut Control::default())
            .unwrap();
        format!("{:?} {:?}", checked.findings, checked.fault)
    })
}

#[test]
fn both_engines_give_the_same_findings() {
    let has_race = |&seed: &u64| {
        let case = generate(seed);
        let [(jit, bytes), (interp, _)] = [Engine::Jit(case.options.clone()), Engine::Interpreter]
            .map(|engine| check(&case, &engine));
        assert_eq!(jit, interp, "seed {seed}");
        let plain = case.run(wavejit_difftest::Engine::Interpreter);
        assert!(
            plain.ending != Ending::Finished || plain.buffers == bytes,
            "seed {seed}"
        );
        jit.contains("DataRace")
    };
    assert!((0..300).into_par_iter().filter(has_race).count() > 30);
}
