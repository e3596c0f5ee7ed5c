//! The checker on compiled code.

use crate::{DEVICES, path};
use wavejit::{Arg, Checks, FaultKind::*, Grid};

#[test]
fn planted_bugs_are_found_at_their_lines_and_mended_twins_are_clean() {
    let source: Vec<_> = include_str!("sources/bugs.cl").lines().collect();
    let bugs = [
        ("lockstep", DataRace),
        ("groups", DataRace),
        ("message", DataRace),
        ("ticket", DataRace),
        ("widened", UninitializedRead),
        ("scratch", UninitializedRead),
        ("barriers", BarrierDivergence),
    ];
    for (device, (name, kind)) in DEVICES
        .iter()
        .flat_map(|device| bugs.map(|bug| (device, bug)))
    {
        let kernel = device
            .load(path("bugs.hsaco"))
            .unwrap()
            .kernel(name)
            .unwrap();
        let check = |mended: i32, checks: Checks| {
            let x = device.zeros::<i32>(256).unwrap();
            kernel
                .configure(Grid::groups(2, 64), (&x, mended))
                .check(&checks)
                .unwrap()
        };
        assert_eq!(check(1, Checks::new()), []);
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
