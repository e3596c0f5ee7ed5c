//! The checker on accesses that leave a variable or a group argument for its neighbour.

use crate::{DEVICES, each};
use wavejit::{Arg, Checks, Device, FaultKind, Finding, Grid, Kernel, Launch};

/// The builds of `sources/overruns.cl`. In the last, addresses come from the global offset table.
const OBJECTS: [&str; 4] = [
    "overruns.hsaco",
    "overruns-gfx942.hsaco",
    "overruns-O0-gfx90a.hsaco",
    "overruns-got-gfx1100.hsaco",
];

/// The overrun that ends a checked launch, which must have no other finding.
fn overrun(mut launch: Launch<'_>) -> Option<Finding> {
    let findings = launch.check(&Checks::new()).unwrap();
    let is_overrun = |finding: &Finding| finding.kind() == FaultKind::OutOfBounds;
    assert!(findings.iter().all(is_overrun), "{findings:#?}");
    findings.into_iter().next()
}

/// Checks a kernel that takes a shift, and gives its overrun or else its results.
fn shifted(device: &Device, kernel: &Kernel, shift: i32) -> Result<Vec<i32>, Box<Finding>> {
    let out = device.zeros::<i32>(128).unwrap();
    match overrun(kernel.configure(Grid::groups(1, 128), (&out, shift))) {
        Some(finding) => Err(finding.into()),
        None => Ok(out.read().unwrap()),
    }
}

#[test]
fn an_access_that_leaves_its_variable_names_it() {
    let source: Vec<_> = include_str!("sources/overruns.cl").lines().collect();
    let both_ends = [(1, 32), (-1, -4)];
    let cases: [(&str, &str, &[(i32, i64)]); 6] = [
        ("reads", "cubes", &both_ends),
        ("writes", "totals", &both_ends),
        ("updates", "totals", &both_ends),
        ("passed", "totals", &both_ends),
        ("walks", "cubes", &[(1, 32)]),
        (
            "uniform",
            "cubes",
            &[(1, 32), (7, 56), (1 << 20, 28 + (4 << 20))],
        ),
    ];
    for (name, variable, shifts) in cases {
        each(&OBJECTS, name, |device, kernel| {
            assert!(shifted(device, &kernel, 0).is_ok(), "{name}");
            for &(shift, offset) in shifts {
                let finding = shifted(device, &kernel, shift).expect_err(name);
                let (fault, text) = (finding.fault(), finding.render());
                assert_eq!(
                    (fault.buffer(), fault.offset()),
                    (Some(variable), Some(offset)),
                    "{name}"
                );
                assert!(text.contains("which has 32 bytes"), "{text}");

                let (_, line) = fault.location().unwrap().origin().unwrap();
                assert!(source[line - 1].ends_with(&format!("// {name}")), "{text}");
            }
        });
    }
}

#[test]
fn pointers_that_start_in_a_neighbour_or_have_a_choice_are_no_overruns() {
    for name in ["folded", "chooses", "hops", "narrow"] {
        each(&OBJECTS, name, |device, kernel| {
            let out = device.zeros::<i32>(128).unwrap();
            kernel.launch(Grid::groups(1, 128), (&out, 0)).unwrap();
            assert_eq!(
                shifted(device, &kernel, 0).unwrap(),
                out.read().unwrap(),
                "{name}"
            );
        });
    }
}

#[test]
fn a_checked_launch_stores_the_address_that_the_host_knows() {
    let device = &DEVICES[0];
    let module = device.load(crate::path(OBJECTS[3])).unwrap();
    shifted(device, &module.kernel("keeps").unwrap(), 0).unwrap();

    let totals = module.variable::<i32>("totals").unwrap().address();
    let kept = module.variable::<u64>("kept").unwrap().read().unwrap();
    assert_eq!(kept, [totals + 12]);
}

#[test]
fn an_access_that_leaves_its_part_of_group_memory_names_it() {
    // The shifts, and the argument and the offset of the overrun.
    let cases = [
        ([1, 0, 0, 0], None, 256),
        ([0, 1, 0, 0], Some(1), 256),
        ([0, -1, 0, 0], Some(1), -4),
        ([0, 0, 1, 0], Some(2), 256),
        ([0, 0, -1, 0], Some(2), -4),
        ([0, 0, 0, 300], Some(1), 4 * 363),
    ];
    each(&OBJECTS, "parts", |device, kernel| {
        let out = device.zeros::<i32>(64).unwrap();
        let check = |shifts: [i32; 4], last_bytes| {
            let (keys, values) = (Arg::group(256), Arg::group(last_bytes));
            let shifts = Arg::bytes(bytemuck::bytes_of(&shifts));
            overrun(kernel.configure(Grid::groups(1, 64), (&out, keys, values, shifts)))
        };

        // The gaps do not count towards the limit.
        for last_bytes in [256, (64 << 10) - 512] {
            assert_eq!(check([0; 4], last_bytes), None);
            let expected: Vec<_> = (0..64).rev().map(|id| 10101 * id).collect();
            assert_eq!(out.read().unwrap(), expected);
        }
        for (shifts, argument, offset) in cases {
            let finding = check(shifts, 256).unwrap();
            let (fault, text) = (finding.fault(), finding.render());
            assert_eq!((fault.argument(), fault.offset()), (argument, Some(offset)));
            assert!(text.contains("which has 256 bytes"), "{text}");
        }
    });
}
