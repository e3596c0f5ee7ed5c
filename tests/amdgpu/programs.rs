//! Compiled kernels from `sources/`: the launch ABI, calls, memory and faults.

use crate::{DEVICES, each, inspect, path};
use serde_json::{Value, json};
use wavejit::{Arg, Args, Device, Element, FaultKind, Grid, Kernel};
use wavejit_frontends::amdgpu::{CodeObject, Descriptor, Field};

/// The first three are of code object version 4. The last two get their arguments preloaded.
const VERSIONS: [&str; 10] = [
    "launch-v4-gfx11.hsaco",
    "launch-v4-gfx90a.hsaco",
    "launch-v4.hsaco",
    "launch-v5.hsaco",
    "launch-v6.hsaco",
    "launch-v5-gfx942.hsaco",
    "launch-v5-gfx11.hsaco",
    "launch-v6-gfx11.hsaco",
    "preload-gfx90a.hsaco",
    "preload-gfx942.hsaco",
];
const LEVELS: [&str; 6] = [
    "programs.hsaco",
    "programs-O0.hsaco",
    "programs-gfx942.hsaco",
    "programs-O0-gfx90a.hsaco",
    "programs-gfx11.hsaco",
    "programs-O0-gfx11.hsaco",
];

/// What a kernel whose only argument is a buffer of `len` zeros leaves there.
fn output<T: Element>(device: &Device, kernel: &Kernel, grid: Grid, len: usize) -> Vec<T> {
    let out = device.zeros::<T>(len).unwrap();
    kernel.launch(grid, (&out,)).unwrap();
    out.read().unwrap()
}

#[test]
fn ids_are_right_in_partial_workgroups_of_several_waves() {
    let (grid, size) = ([11, 7, 5], [5, 4, 3]);
    let ids = |item: u32| {
        let at = [item % 11, item / 11 % 7, item / 77];
        [0, 1, 2]
            .map(|d| at[d] % size[d])
            .into_iter()
            .chain([0, 1, 2].map(|d| at[d] / size[d]))
    };
    let expected: Vec<_> = (0..11 * 7 * 5).flat_map(ids).collect();
    each(&VERSIONS, "ids", |device, kernel| {
        assert_eq!(
            output::<u32>(device, &kernel, Grid::new(grid, size), expected.len()),
            expected
        );
    });
}

#[test]
fn hidden_arguments_are_filled_in() {
    let grid = Grid::new([23, 9], [5, 2]).offset([100, 200]);
    each(&VERSIONS[..3], "hidden", |device, kernel| {
        assert_eq!(output::<u32>(device, &kernel, grid, 3), [100, 200, 0])
    });
    each(&VERSIONS[3..], "hidden", |device, kernel| {
        assert_eq!(
            output::<u32>(device, &kernel, grid, 13),
            [100, 200, 0, 4, 4, 1, 5, 2, 1, 3, 1, 0, 2]
        );
    });
}

#[test]
fn arguments_are_packed_by_the_metadata() {
    each(&VERSIONS, "values", |device, kernel| {
        let out = device.zeros::<i64>(5).unwrap();
        let (record, vector) = ([9, 1e10f64.to_bits()], [1, 2, 3, -4]);
        let [record, vector] =
            [bytemuck::bytes_of(&record), bytemuck::bytes_of(&vector)].map(Arg::bytes);
        kernel
            .launch(Grid::new(1, 1), (-3i8, &out, -300i16, record, vector))
            .unwrap();
        assert_eq!(out.read().unwrap(), [-3, -300, 9, 10_000_000_000, -4]);
    });
}

/// Older compilers start such a kernel with a trap, for firmware that cannot preload.
#[test]
fn preloading_skips_the_code_that_would_load_the_arguments() {
    const S_TRAP_2: u32 = 0xbf92_0002;

    for name in &VERSIONS[8..] {
        let mut bytes = std::fs::read(path(name)).unwrap();
        let object = CodeObject::parse(name, bytes[..].into()).unwrap();
        for (offset, descriptor) in &object.descriptors {
            assert_ne!(descriptor.get(Field::PreloadLength), 0);
            let entry = i64::from(*offset) + descriptor.entry_offset();
            let first = object.instruction_in_file(entry as u64).unwrap();
            bytes[first][..4].copy_from_slice(&S_TRAP_2.to_le_bytes());
        }

        for device in DEVICES.iter() {
            let module = device.load_bytes(name, &bytes).unwrap();
            let kernel = module.kernel("fixed").unwrap();
            assert_eq!(
                output::<u32>(device, &kernel, Grid::new([8, 2], [8, 2]), 1),
                [1]
            );
        }
    }
}

#[test]
fn inspect_shows_the_descriptor_fields_of_the_generation() {
    let shows = |object, fields: [&str; 3]| {
        let text = inspect(object, &["--entry", "fixed", "--json"]);
        fields.map(|field| text.contains(&format!("\"{field}\"")))
    };
    let gfx9 = [
        "accum_offset",
        "enable_dx10_clamp",
        "kernarg_preload_spec_length",
    ];
    let gfx12 = [
        "inst_pref_size",
        "round_robin_scheduling",
        "wavefront_size32",
    ];

    assert_eq!(shows("preload-gfx942.hsaco", gfx9), [true; 3]);
    assert_eq!(shows("preload-gfx942.hsaco", gfx12), [false; 3]);
    assert_eq!(shows("launch-v6.hsaco", gfx9), [false; 3]);
    assert_eq!(shows("launch-v6.hsaco", gfx12), [true; 3]);
}

#[test]
fn launches_must_keep_to_the_stated_sizes() {
    for (name, grid, words) in [
        ("fixed", Grid::new(16, 16), "[8, 2, 1]"),
        ("ids", Grid::new(512, 512), "at most 256"),
    ] {
        each(&VERSIONS, name, |_, kernel| {
            let error = kernel.launch(grid, (Arg::null(),)).unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        });
    }
}

#[test]
fn calls_nest_under_divergent_loops() {
    let steps = |n| {
        std::iter::successors(Some(n), |&n: &u32| {
            (n != 1).then(|| [n / 2, 3 * n + 1][n as usize % 2])
        })
    };
    let expected: Vec<_> = (1..=40).map(|n| steps(n).count() as u32 - 1).collect();
    each(&LEVELS, "collatz", |device, kernel| {
        assert_eq!(
            output::<u32>(device, &kernel, Grid::new(40, 40), 40),
            expected
        )
    });
}

#[test]
fn waves_exchange_through_fixed_and_dynamic_group_memory() {
    let expected: Vec<i64> = (0..3 * 70)
        .map(|item| item / 70 * 1000 + 69 - (item + 1) % 70)
        .collect();
    each(&LEVELS, "exchange", |device, kernel| {
        let out = device.zeros::<i64>(expected.len()).unwrap();
        kernel
            .launch(
                Grid::groups(3, 70),
                (&out, Arg::group(3), Arg::group(8 * 70), 70u32),
            )
            .unwrap();
        assert_eq!(out.read().unwrap(), expected);
    });
}

#[test]
fn each_lane_picks_its_own_aperture() {
    each(&LEVELS, "apertures", |device, kernel| {
        assert_eq!(
            output::<i32>(device, &kernel, Grid::new(4, 4), 4),
            [30211, 31201, 130201, 30211]
        );
    });
}

#[test]
fn data_is_relocated_and_lasts_between_launches() {
    each(&LEVELS, "data", |device, kernel| {
        assert_eq!(
            output::<i32>(device, &kernel, Grid::new(4, 4), 4),
            [502, 504, 503, 509]
        );
        assert_eq!(output::<i32>(device, &kernel, Grid::new(1, 1), 1), [602]);
    });
}

#[test]
fn printed_code_carries_its_data() {
    for (object, stage) in [
        (LEVELS[0], "sfir"),
        (LEVELS[0], "optimised"),
        (LEVELS[1], "sfir"),
    ] {
        let text = inspect(
            object,
            &[
                "--entry",
                "data",
                "--emit",
                stage,
                "--grid",
                "4",
                "--workgroup",
                "4",
            ],
        );
        for engine in DEVICES.iter().map(Device::engine) {
            let device = Device::builder().engine(engine).build().unwrap();
            let kernel = device
                .load_bytes("data.sfir", &text)
                .unwrap()
                .only_kernel()
                .unwrap();
            assert_eq!(
                output::<i32>(&device, &kernel, Grid::new(4, 4), 4),
                [502, 504, 503, 509]
            );
        }
    }
}

#[test]
fn init_and_fini_kernels_run_by_themselves() {
    for device in &*DEVICES {
        let out = device.zeros::<i32>(1).unwrap();
        let kernel = device
            .load(path("lifetime.hsaco"))
            .unwrap()
            .only_kernel()
            .unwrap();
        kernel.launch(Grid::new(1, 1), (&out,)).unwrap();
        assert_eq!(out.read().unwrap(), [21]);
        drop(kernel);
        assert_eq!(out.read().unwrap(), [-1]);
    }
}

#[test]
fn a_fault_names_its_instruction_and_line() {
    each(&LEVELS[..1], "copy", |device, kernel| {
        let (out, input) = (
            device.zeros::<i32>(64).unwrap(),
            device.zeros::<i32>(37).unwrap(),
        );
        let error = kernel
            .launch(Grid::new(64, 64), (&out, &input))
            .unwrap_err();
        let fault = error.fault().unwrap();
        assert_eq!(
            (fault.work_item(), fault.argument()),
            (Some([37, 0, 0]), Some(1))
        );
        let location = fault.location().unwrap();
        assert_eq!(
            (location.operation(), location.origin()),
            (Some("global_load_b32"), Some(("./sources/programs.cl", 9)))
        );
        let bytes = std::fs::read(path(LEVELS[0])).unwrap();
        // The linker puts the code one page further on in memory than in the file.
        assert_eq!(
            bytes[location.instruction_offset().unwrap() as usize - 0x1000 + 3],
            0xee
        );
    });
}

#[test]
fn traps_missing_services_and_writes_to_constants_are_faults() {
    let faults = [
        ("stop", FaultKind::Trap, "s_trap"),
        ("enqueue", FaultKind::Unsupported, "device-side enqueue"),
        ("overwrite", FaultKind::OutOfBounds, "write"),
    ];
    for (name, kind, words) in faults {
        each(&LEVELS, name, |device, kernel| {
            let out = device.upload(&[0, 1]).unwrap();
            let args: Args = if name == "overwrite" {
                (&out, 1).into()
            } else {
                (&out,).into()
            };
            let error = kernel.launch(Grid::new(2, 2), args).unwrap_err();
            assert!(
                error.fault().unwrap().kind() == kind && error.render().contains(words),
                "{}",
                error.render()
            );
        });
    }
}

/// Divides pairs of `operand`s, and compares with `quotient`.
fn divide<T: Element + std::fmt::Debug>(
    object: &str,
    name: &str,
    operand: fn(u64) -> T,
    quotient: fn(T, T) -> T,
) {
    let mut random = fastrand::Rng::with_seed(7);
    // Runs of equal bits reach zeros, infinities, denormals and exact ties.
    let mut bits = || {
        (0..random.u8(..8)).fold(random.u64(..) * random.u64(..2), |bits, _| {
            bits ^ u64::MAX >> random.u32(..64)
        })
    };
    let [n, d] = [(); 2].map(|()| (0..1 << 17).map(|_| operand(bits())).collect::<Vec<_>>());
    each(&[object], name, |device, kernel| {
        let (out, divisors) = (device.upload(&n).unwrap(), device.upload(&d).unwrap());
        kernel
            .launch(Grid::new(n.len(), 64), (&out, &divisors))
            .unwrap();
        for ((&n, &d), found) in n.iter().zip(&d).zip(out.read().unwrap()) {
            // As text, all NaNs are equal and the zeros differ.
            assert_eq!(
                format!("{found:?}"),
                format!("{:?}", quotient(n, d)),
                "{n:?} / {d:?}"
            );
        }
    });
}

#[test]
fn divisions_are_exact() {
    fn flush(x: f32) -> f32 {
        if x.is_subnormal() {
            0f32.copysign(x)
        } else {
            x
        }
    }
    let single = |bits| f32::from_bits((bits >> 32) as u32);
    divide("division.hsaco", "divide_float", single, |n, d| n / d);
    divide("division-flush.hsaco", "divide_float", single, |n, d| {
        flush(flush(n) / flush(d))
    });
    divide("wave64.hsaco", "divide_float", single, |n, d| n / d);
    divide("division.hsaco", "divide_double", f64::from_bits, |n, d| {
        n / d
    });
    divide(
        "division.hsaco",
        "divide_uint",
        |bits| ((bits >> 32) as u32).max(1),
        |n, d| n / d,
    );
    divide(
        "division.hsaco",
        "divide_long",
        |bits| if bits == 0 { 1 } else { bits as i64 },
        i64::wrapping_div,
    );
}

#[test]
fn a_descriptor_is_decoded_and_encoded() {
    let bytes = std::fs::read(path("probe.hsaco")).unwrap();
    let (offset, descriptor) = CodeObject::parse("probe", bytes[..].into())
        .unwrap()
        .descriptors[0];
    let fields = [
        Field::GroupBytes,
        Field::PrivateBytes,
        Field::VgprBlocks,
        Field::UserSgprs,
        Field::Wave32,
    ];
    assert_eq!(
        fields.map(|field| descriptor.get(field)),
        [512, 16, 3, 2, 1]
    );
    let mut rebuilt = Descriptor::default();
    Field::ALL
        .iter()
        .for_each(|&field| rebuilt.set(field, descriptor.get(field)));
    rebuilt.set_entry_offset(descriptor.entry_offset());
    assert_eq!(
        rebuilt.encode(),
        bytes[offset as usize..][..Descriptor::BYTES]
    );
}

#[test]
fn inspect_shows_the_metadata_and_the_descriptor() {
    let inspect = |flags: &[&str]| inspect(VERSIONS[3], &[&["--entry", "fixed"], flags].concat());
    let found: Value = serde_json::from_str(&inspect(&["--json"])).unwrap();
    let kernel = &found["kernels"][0];
    assert_eq!(found["code_objects"][0]["version"], 5);
    assert_eq!(kernel["metadata"]["reqd_workgroup_size"], json!([8, 2, 1]));
    assert_eq!(kernel["metadata"]["args"][0]["address_space"], "global");
    assert_eq!(kernel["descriptor"]["float_denorm_mode_32"], 3);
    assert!(
        inspect(&[])
            .contains("offset 0  size 8  global_buffer  type_name uint*, address_space global")
    );
    assert!(inspect(&["--emit", "sfir"]).contains("kernel fixed"));

    let listing = crate::inspect(VERSIONS[3], &[]);
    assert!(listing.contains("kernel fixed") && !listing.contains("accesses, in"));
    assert!(inspect(&[]).contains("accesses, in"));
}
