//! `wavejit fuzz`, and the commands that it saves.

use crate::sandbox::Sandbox;
use wavejit_difftest::{Arg, Check, Ending, Engine, Mismatch, generate};

#[test]
fn a_clean_run_counts_its_programs_and_saves_nothing() {
    let sandbox = Sandbox::new();
    let output = sandbox.json("fuzz --seed 18446744073709551610 --count 12", 0);
    assert_eq!(
        (&output["programs"], &output["mismatches"]),
        (&12.into(), &0.into())
    );
    assert_eq!(output["operations"]["store u32"], 12);
    assert!(!sandbox.path("mismatches").exists());
    assert_eq!(
        sandbox.run("fuzz --seed 7 --count 1 --trace").stderr,
        "seed 7\n"
    );
    assert!(sandbox.json("fuzz --count 0", 2)["error"].is_object());
}

#[test]
fn a_saved_command_makes_the_same_launch() {
    for seed in 0..40 {
        let (sandbox, case) = (Sandbox::new(), generate(seed));
        let expected = case.run(Engine::Interpreter);
        let mismatch = Mismatch {
            seed,
            check: Check::Jit,
            difference: "two\nlines".into(),
            case,
        };
        let command = mismatch.save(&sandbox.path("saved")).unwrap();
        let launch = command.strip_prefix("wavejit diff ").unwrap();
        let faults = expected.ending != Ending::Finished;
        sandbox.json(
            &format!("run {launch} --engine interp --threads 1 --out out"),
            faults.into(),
        );
        for (position, arg) in mismatch.case.args.iter().enumerate() {
            if matches!(arg, Arg::Buffer(_)) && !faults {
                let file = std::fs::read(sandbox.path(&format!("out/arg{position}.npy"))).unwrap();
                assert!(
                    file.ends_with(&expected.buffers[position]),
                    "argument {position} of {command}"
                );
            }
        }
    }
}
