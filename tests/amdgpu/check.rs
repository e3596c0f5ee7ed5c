//! The checker on compiled code.

use crate::{DEVICES, each_checked, inspect, path};
use wavejit::{Arg, Checks, FaultKind::*, Grid};

/// The builds of `sources/bugs.cl`, and the lanes of their waves.
const BUGS: [(&str, usize); 4] = [
    ("bugs.hsaco", 32),
    ("bugs-gfx942.hsaco", 64),
    ("bugs-gfx90a.hsaco", 64),
    ("bugs-gfx1100.hsaco", 32),
];

#[test]
fn planted_bugs_are_found_at_their_lines_and_mended_twins_are_clean() {
    for (object, lanes) in BUGS {
        println!("{object}");
        find_planted_bugs(object, lanes);
    }
}

fn find_planted_bugs(object: &str, lanes: usize) {
    let source: Vec<_> = include_str!("sources/bugs.cl").lines().collect();
    let bugs = [
        ("lockstep", DataRace),
        ("groups", DataRace),
        ("message", DataRace),
        ("early", DataRace),
        ("beside", DataRace),
        ("ticket", DataRace),
        ("widened", UninitializedRead),
        ("scratch", UninitializedRead),
        ("barriers", BarrierDivergence),
    ];
    for (device, (name, kind)) in DEVICES
        .iter()
        .flat_map(|device| bugs.map(|bug| (device, bug)))
    {
        let kernel = device.load(path(object)).unwrap().kernel(name).unwrap();
        let check = |mended: i32, checks: Checks| {
            let x = device.zeros::<i32>(8 * lanes).unwrap();
            kernel
                .configure(Grid::groups(2, 2 * lanes), (&x, mended))
                .check(&checks)
                .unwrap()
        };
        assert_eq!(check(1, Checks::new()), [], "{name}");
        let findings = check(0, Checks::new());
        let [finding] = &findings[..] else {
            panic!("{name}: {findings:?}")
        };
        assert_eq!(
            (finding.kind(), finding.earlier().is_some()),
            (kind, kind != UninitializedRead)
        );
        for location in finding
            .earlier()
            .into_iter()
            .chain([finding.fault()])
            .map(|side| side.location().unwrap())
        {
            let line = location.origin().unwrap().1;
            assert!(
                source[line - 1].ends_with(&format!("// {name}")),
                "{finding:?}"
            );
            for place in [
                format!("bugs.cl:{line}"),
                format!("{:#x}", location.instruction_offset().unwrap()),
            ] {
                assert_eq!(
                    check(
                        0,
                        Checks::new().suppress(&format!("{kind}@{place}")).unwrap()
                    ),
                    []
                );
            }
        }
    }
}

#[test]
fn flags_and_locks_order_what_they_guard() {
    for (object, lanes) in BUGS {
        for name in ["chain", "locked", "fenced"] {
            each_checked(&[object], name, |device, kernel, run| {
                let x = device.zeros::<i32>(8 * lanes).unwrap();
                run(kernel.configure(Grid::groups(4, 2 * lanes), (&x, 4i32)));
                assert_eq!(x.read().unwrap()[0], 8, "{name}");
            });
        }
    }
}

#[test]
fn a_release_is_a_fence_and_an_atomic_pair_is_one_store_even_without_marks() {
    for object in ["bugs-gfx90a.hsaco", "bugs-gfx1100.hsaco"] {
        let lifted = |name| inspect(object, &["--entry", name, "--emit", "sfir"]);
        let chain = lifted("chain");
        let lines: Vec<_> = chain.lines().map(str::trim).collect();
        let last_store = |cell| {
            let is_wanted = |line: &&str| line.starts_with("store") && line.contains(cell);
            lines.iter().rposition(is_wanted).unwrap()
        };

        let (sum, flag) = (last_store(":u32"), last_store(":u64"));
        assert!(
            lines[sum..flag].contains(&"fence.release"),
            "{object}: {chain}"
        );
        assert!(!lifted("groups").contains("fence"), "{object}");
    }
}

#[test]
fn calls_spills_and_flat_accesses_are_clean() {
    for (device, object) in DEVICES
        .iter()
        .flat_map(|device| ["programs.hsaco", "programs-O0.hsaco"].map(|object| (device, object)))
    {
        let (module, out) = (
            device.load(path(object)).unwrap(),
            device.empty::<i64>(200).unwrap(),
        );
        let check = |name, grid, args: &[Arg<'_>]| {
            let args: wavejit::Args<'_> = args.iter().copied().collect();
            assert_eq!(
                module
                    .kernel(name)
                    .unwrap()
                    .configure(grid, args)
                    .check(&Checks::new())
                    .unwrap(),
                [],
                "{object}"
            );
        };
        check("collatz", Grid::new(50, 50), &[(&out).into()]);
        check("branches", Grid::new(50, 50), &[(&out).into()]);
        check("apertures", Grid::new(32, 32), &[(&out).into()]);
        check(
            "exchange",
            Grid::groups(2, 97),
            &[
                (&out).into(),
                Arg::group(1),
                Arg::group(8 * 97),
                97u32.into(),
            ],
        );
    }
}
