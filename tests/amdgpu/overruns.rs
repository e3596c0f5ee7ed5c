//! The checker on accesses that leave a variable or a group argument for its neighbour.

use crate::{DEVICES, each};
use wavejit::{Arg, Checks, Device, FaultKind, Finding, Grid, Kernel, Launch};
use wavejit_frontends::amdgpu::CodeObject;
use wavejit_ir::Geometry;
use wavejit_memory::Memory;
use wavejit_runtime::{Executable, Request};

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
    let cases = [
        ("alone", "squares", &[(1, 32)][..]),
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

#[test]
fn variables_have_their_names_in_the_source() {
    let file = std::fs::read(crate::path("hip-O3-32.hsaco")).unwrap();
    let object = CodeObject::parse("hip", file.into()).unwrap();
    let kernel = object.lift_for_checking(0, 8 << 36).unwrap();

    let pieces = &kernel.signature.variables.unwrap().pieces;
    let named = |name| pieces.iter().find(|piece| piece.name() == Some(name));
    let size = |name| named(name).map(|piece| piece.offsets.end - piece.offsets.start);
    assert_eq!(
        [size("weights"), size("tally::weighed")],
        [Some(16), Some(8)]
    );
}

#[test]
fn the_group_arguments_of_a_packet_move_apart_only_if_their_offsets_rise() {
    let file = std::fs::read(crate::path(OBJECTS[0])).unwrap();
    let object = CodeObject::parse("overruns", file.into()).unwrap();
    let mut kernels = object.metadata.kernels.iter();
    let position = kernels.position(|kernel| kernel.name == "parts").unwrap();
    let kernel = object.lift(position, 8 << 36).unwrap();
    let executable = Executable::new(kernel.into(), &wavejit_runtime::Engine::Interpreter);
    let kernel = executable.kernel();

    // The kernel has 256 bytes of its own, and the two offsets follow one pointer.
    let parts = |offsets: [u32; 2]| -> Vec<(u32, u32)> {
        let geometry = Geometry {
            grid: [64, 1, 1],
            workgroup: [64, 1, 1],
            offset: [0; 3],
            dimensions: 1,
            wave_size: 32,
        };
        let request = Request {
            geometry,
            group_bytes: 96,
        };
        let mut kernarg = vec![0; kernel.signature.kernarg_bytes as usize];
        kernarg[8..16].copy_from_slice(bytemuck::bytes_of(&offsets));

        let launch = wavejit_runtime::Launch::packed(
            &executable,
            request,
            kernarg,
            [0; 64],
            &Memory::default(),
        );
        let launch = launch.unwrap().with_group_gaps(kernel);
        let parts = launch.dispatch().group_parts.iter();
        parts.map(|part| (part.start, part.len)).collect()
    };
    assert_eq!(
        parts([256, 288]),
        [(0, 256), (4096 + 256, 32), (8192 + 288, 64)]
    );
    for offsets in [[288, 256], [256, 256], [0, 288], [256, 352]] {
        assert_eq!(parts(offsets), []);
    }
}
