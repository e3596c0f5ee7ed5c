//! Random programs and mutants under the checker. The interpreter makes only exact checks, so it is
//! the oracle for the JIT's screen as well as for its probes.

use rayon::prelude::*;
use std::sync::Arc;
use wavejit_checker::{CheckSettings, CheckedKernel, Finding};
use wavejit_difftest::{Case, Corpus, Ending, generate};
use wavejit_memory::{Memory, Region};
use wavejit_runtime::{CodeOrigin, Control, Engine, Executable, Launch, Request, Workers};

struct Verdict {
    /// The findings and the fault, in words.
    found: String,
    is_screened: bool,
    /// Whether all that was found is registers that nothing wrote, going into EXEC. Where that
    /// changes nothing, the JIT has removed it before the screen looks.
    has_only_idle_branches: bool,
    /// The bytes of each buffer afterwards.
    buffers: Vec<Vec<u8>>,
}

fn check(case: &Case, origin: Option<&CodeOrigin>, engine: &Engine) -> Verdict {
    let (checked, buffers) = case.with_dispatch(|dispatch| {
        let (memory, table) = (Memory::default(), dispatch.memory);
        let share = |region: Region| {
            memory
                .map_at(region.start, region.allocation.clone(), region.read_only)
                .unwrap()
        };
        let _buffers: Vec<_> = table.regions().map(share).collect();

        let mut executable = Executable::new(case.kernel.clone(), engine);
        executable.origin = origin.cloned();
        let request = Request {
            geometry: case.geometry,
            group_bytes: case.group_bytes,
        };
        let packet = dispatch.packet.try_into().unwrap_or([0; 64]);
        let launch = Launch::packed(
            &executable,
            request,
            dispatch.kernarg.to_vec(),
            packet,
            &memory,
        );

        CheckedKernel::new(Arc::new(executable))
            .check(
                launch.unwrap(),
                CheckSettings::default(),
                &Workers::NONE,
                &mut Control::default(),
            )
            .unwrap()
    });
    let is_branch = |finding: &Finding| finding.report.detail.ends_with("decides a branch");
    Verdict {
        found: format!("{:?} {:?}", checked.findings, checked.fault),
        is_screened: checked.is_screened,
        has_only_idle_branches: checked.fault.is_none() && checked.findings.iter().all(is_branch),
        buffers,
    }
}

/// The verdicts of the JIT and of the interpreter.
fn on_both_engines(case: &Case, origin: Option<&CodeOrigin>) -> [Verdict; 2] {
    let engines = [Engine::Jit(case.options.clone()), Engine::Interpreter];
    engines.map(|engine| check(case, origin, &engine))
}

#[test]
fn both_engines_give_the_same_findings() {
    let verdict = |seed: u64| {
        let case = generate(seed);
        let [jit, interp] = on_both_engines(&case, None);
        assert_eq!(jit.found, interp.found, "seed {seed}");

        let plain = case.run(wavejit_difftest::Engine::Interpreter);
        let is_unchanged = plain.buffers == jit.buffers;
        assert!(
            plain.ending != Ending::Finished || is_unchanged,
            "seed {seed}"
        );
        (jit.found.contains("DataRace"), jit.is_screened)
    };
    let verdicts: Vec<_> = (0..300).into_par_iter().map(verdict).collect();
    assert!(verdicts.iter().filter(|(has_race, _)| *has_race).count() > 30);
    assert!(
        verdicts
            .iter()
            .filter(|(_, is_screened)| *is_screened)
            .count()
            > 10
    );
}

#[test]
fn the_screen_passes_no_mutant_that_has_a_finding() {
    let mut corpus = Corpus::default();
    for name in ["uses.hsaco", "uses-gfx942.hsaco", "uses-gfx1100.hsaco"] {
        let file = std::fs::read(format!("../tests/amdgpu/objects/{name}")).unwrap();
        corpus.add(name, &file).unwrap();
    }

    let is_screened = |&seed: &u64| {
        let mutant = corpus.mutant(seed);
        let (Ok(case), Ok(origin)) = (mutant.lift(), mutant.origin()) else {
            return false;
        };
        if case.run(wavejit_difftest::Engine::Interpreter).ending == Ending::Endless {
            return false;
        }

        let [jit, interp] = on_both_engines(&case, Some(&origin));
        let is_excused = jit.is_screened && interp.has_only_idle_branches;
        assert!(jit.found == interp.found || is_excused, "{}", mutant.story);
        jit.is_screened
    };
    assert!((0..200).into_par_iter().filter(is_screened).count() > 10);
}
