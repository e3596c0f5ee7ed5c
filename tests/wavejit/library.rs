//! The library's types, refusals and messages.

use crate::{GATHER_V1, SAXPY, devices, kernel};
use half::f16;
use insta::assert_snapshot;
use wavejit::{Arg, Args, Buffer, Device, Error, ErrorKind, FaultKind, Grid, Kernel, Module};

#[test]
fn the_types_can_be_shared_between_threads() {
    fn shared<T: Send + Sync + 'static>(_: &T) {}
    let device = Device::new().unwrap();
    let module: Module = device.load_bytes("saxpy.sfir", SAXPY).unwrap();
    let (kernel, error): (Kernel, Error) = (
        module.only_kernel().unwrap(),
        module.kernel("other").unwrap_err(),
    );
    let buffer: Buffer<f32> = device.zeros(1).unwrap();
    assert_eq!(module.kernel_names().collect::<Vec<_>>(), [kernel.name()]);
    shared(&(device, module, kernel, buffer, error));
    use wavejit::queue::{Batch, Group, Packet, Queue, Signal, Status, Ticket};
    shared(&None::<(Batch, Group, Packet, Queue, Signal, Status, Ticket)>);
    shared(
        &None::<(
            wavejit::Variable<u8>,
            wavejit::Finding,
            wavejit::Checks,
            Args<'static>,
            Arg<'static>,
        )>,
    );
}

#[test]
fn buffers_and_what_borrows_them_can_be_used_inside_catch_unwind() {
    use std::panic::{RefUnwindSafe, UnwindSafe, catch_unwind};
    use wavejit::queue::{Eltwise, GdnInputs, KvCache, Matrix};
    fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    unwind_safe::<(Buffer<f32>, Arg<'_>, Args<'_>)>();
    unwind_safe::<(Matrix<'_>, Eltwise<'_>, GdnInputs<'_>, KvCache<'_>)>();

    let buffer = Device::new().unwrap().upload(&[7u8]).unwrap();
    assert_eq!(catch_unwind(|| buffer.read().unwrap()).unwrap(), [7]);
}

#[test]
fn buffers_copy_ranges_and_refuse_the_rest() {
    let device = Device::new().unwrap();
    let buffer = device.upload(&[1u16, 2, 3, 4, 5, 6, 7]).unwrap();
    buffer.write_at(3, &[40, 50]).unwrap();
    let mut part = [0; 4];
    buffer.read_at(2, &mut part).unwrap();
    assert_eq!(part, [3, 40, 50, 6]);
    for refused in [
        buffer.read_at(4, &mut part),
        buffer.write_at(usize::MAX, &[1]),
        buffer.write(&[1]),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Usage);
    }
    assert_eq!(device.zeros::<f64>(0).unwrap().read().unwrap(), [0f64; 0]);
    assert_eq!(
        device.zeros::<f64>(usize::MAX).unwrap_err().kind(),
        ErrorKind::Memory
    );
}

#[test]
fn scalars_of_every_width_arrive_as_a_tuple_or_a_list() {
    for device in devices(1) {
        let sum = kernel(
            &device,
            "a: i8, out: *f64, b: u16, c: f16, d: i64, e: f64",
            "x = to_f64 a; store out[0], x; x = to_f64 b; store out[1], x; x = to_f64 c; store out[2], x;
             x = to_f64 d; store out[3], x; store out[4], e",
        );
        let out = device.zeros::<f64>(6).unwrap();
        sum.launch(
            Grid::items(1),
            (-3i8, &out, 65535u16, f16::from_f32(1.5), -1i64 << 40, 0.1),
        )
        .unwrap();
        assert_eq!(
            out.read().unwrap(),
            [-3., 65535., 1.5, -(2f64.powi(40)), 0.1, 0.]
        );

        let (shifted, bytes) = (Arg::address(out.address() + 8), 7f64.to_le_bytes());
        let list = vec![
            1i8.into(),
            shifted,
            2u16.into(),
            f16::ONE.into(),
            4i64.into(),
            Arg::bytes(&bytes),
        ];
        sum.launch(Grid::items(1), list).unwrap();
        assert_eq!(out.read().unwrap(), [-3., 1., 2., 1., 4., 7.]);
    }
}

#[test]
fn v1_runs_on_buffers_or_on_an_arena() {
    for device in devices(1) {
        let gather = device
            .load_bytes("gather", GATHER_V1)
            .unwrap()
            .only_kernel()
            .unwrap();
        let (indices, table) = (
            device.upload(&[1u32, 0]).unwrap(),
            device.upload(&[7i32, 8]).unwrap(),
        );
        let out = device.zeros::<i32>(2).unwrap();
        gather
            .launch(Grid::items(2), (&indices, &table, &out))
            .unwrap();
        assert_eq!(out.read().unwrap(), [8, 7]);

        let arena = device.upload(&[1u32, 0, 7, 8, 0, 0]).unwrap();
        let kernarg = [0u64, 8, 16].map(u64::to_le_bytes).concat();
        gather
            .launch(Grid::items(2), Args::arena(&arena, &kernarg))
            .unwrap();
        assert_eq!(arena.read().unwrap(), [1, 0, 7, 8, 8, 7]);
        let error = gather
            .launch(Grid::items(2), Args::arena(&arena, &kernarg[..20]))
            .unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("8 bytes at offset 16 of the argument block, which has 20 bytes")
        );
    }
}

#[test]
fn the_launch_has_the_shape_that_was_asked_for_or_one_that_suits() {
    let body = "x = workgroup_size x; y = workgroup_size y; n = grid_size y; w = wave_size; b = group_bytes;
                store out[0], x; store out[1], y; store out[2], n; store out[3], w; store out[4], b";
    for device in devices(1) {
        let out = device.zeros::<u32>(5).unwrap();
        for (demand, grid, expected) in [
            ("", Grid::items([1000, 9]), [256, 1, 9]),
            ("", Grid::items([20, 50]), [20, 12, 50]),
            ("", Grid::groups(3, [4, 5]), [4, 5, 5]),
            (
                "require max_workgroup_items 64",
                Grid::items(1000),
                [64, 1, 1],
            ),
            ("require whole_workgroups", Grid::items(1000), [250, 1, 1]),
            (
                "require workgroup_size 8, 2",
                Grid::items([9, 9]),
                [8, 2, 9],
            ),
        ] {
            let shape = kernel(&device, "out: *u32", &format!("{demand}; {body}"));
            shape
                .configure(grid, (&out,))
                .wave_size(5)
                .group_bytes(12)
                .run()
                .unwrap();
            assert_eq!(
                out.read().unwrap(),
                [&expected[..], &[5, 12]].concat(),
                "{demand} {grid:?}"
            );
        }
    }
}

#[test]
fn impossible_launches_are_refused_with_the_reason() {
    let device = Device::new().unwrap();
    let mut errors = Vec::new();
    for (demand, grid) in [
        ("", Grid::items(0)),
        ("", Grid::items(-1)),
        ("", Grid::items(1u64 << 32)),
        ("", Grid::new(8, 0)),
        ("", Grid::new([64, 64], [33, 32])),
        ("", Grid::new(64, [8, 8])),
        ("", Grid::groups(1 << 24, 256)),
        ("", Grid::items(2).offset(u32::MAX)),
        ("", Grid::new([u32::MAX; 3], 1)),
        ("require workgroup_size 16", Grid::new(64, 32)),
        ("require max_workgroup_items 16", Grid::new(64, 32)),
        ("require whole_workgroups", Grid::new(65, 32)),
        ("require wave_size 64", Grid::items(1)),
        ("group g: u8[65000 + dynamic]", Grid::items(1)),
        ("private p: u8[200000]", Grid::new(1024, 1024)),
    ] {
        errors.push(
            kernel(&device, "", demand)
                .configure(grid, ())
                .wave_size(32)
                .group_bytes(1000)
                .run(),
        );
    }
    let (takes, one) = (kernel(&device, "x: *f32, n: u32", ""), Grid::items(1));
    let (floats, ints) = (
        device.zeros::<f32>(1).unwrap(),
        device.zeros::<i32>(1).unwrap(),
    );
    let foreign = Device::new().unwrap().zeros::<f32>(1).unwrap();
    errors.extend([
        takes.configure(one, (&floats, 1u32)).wave_size(129).run(),
        takes.launch(one, (&floats,)),
        takes.launch(one, (&ints, 1u32)),
        takes.launch(one, (&floats, 1i32)),
        takes.launch(one, (0u64, 1u32)),
        takes.launch(one, (&floats, Arg::bytes(&[0; 8]))),
        takes.launch(one, (&foreign, 1u32)),
        takes.launch(one, Args::arena(&foreign, &[])),
        Device::builder().threads(0).build().map(drop),
    ]);
    let errors: Vec<_> = errors.into_iter().map(Result::unwrap_err).collect();
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Usage));
    assert_snapshot!(
        errors
            .iter()
            .map(Error::render)
            .collect::<Vec<_>>()
            .join("\n")
    );
}

#[test]
fn optimisations_are_switched_off_by_name() {
    let bare = Device::optimisations().fold(Device::builder(), |builder, (name, _)| {
        builder.disable(name)
    });
    let device = bare.build().unwrap();
    let out = device.zeros::<u32>(3).unwrap();
    kernel(&device, "out: *u32", "i = global_id x; store out[i], i")
        .launch(Grid::items(3), (&out,))
        .unwrap();
    assert_eq!(out.read().unwrap(), [0, 1, 2]);
    assert_eq!(
        Device::builder()
            .disable("all of them")
            .build()
            .unwrap_err()
            .kind(),
        ErrorKind::Usage
    );
}

#[test]
fn a_fault_tells_its_place_and_its_access() {
    for device in devices(2) {
        let saxpy = device
            .load_bytes("saxpy.sfir", SAXPY)
            .unwrap()
            .only_kernel()
            .unwrap();
        let (long, short) = (
            device.zeros::<f32>(400).unwrap(),
            device.zeros::<f32>(300).unwrap(),
        );
        let error = saxpy
            .launch(Grid::new(400, 128), (&long, &short, &long, 1f32, 400u32))
            .unwrap_err();
        let (fault, at) = (error.fault().unwrap(), error.location().unwrap());
        assert_eq!(
            (error.kind(), fault.kind(), fault.kernel()),
            (ErrorKind::Fault, FaultKind::OutOfBounds, "saxpy")
        );
        assert_eq!(
            (fault.workgroup(), fault.wave(), fault.lane()),
            ([2, 0, 0], Some(1), Some(12))
        );
        assert_eq!(
            (fault.work_item(), fault.address()),
            (Some([300, 0, 0]), Some(short.address() + 1200))
        );
        assert_eq!(
            (
                fault.argument(),
                fault.buffer(),
                fault.offset(),
                fault.size()
            ),
            (Some(1), Some("y"), Some(1200), Some(4))
        );
        let line = SAXPY
            .lines()
            .position(|line| line.contains("load y"))
            .unwrap()
            + 1;
        assert_eq!(
            (at.file(), at.line(), at.column(), at.operation()),
            ("saxpy.sfir", Some(line), Some(10), Some("load"))
        );
    }
}

#[test]
fn faults_read_well() {
    for device in devices(1) {
        let out = device.zeros::<u32>(40).unwrap();
        let errors = [
            "i = global_id x; store out[i], 1",
            "i: i32 = -1; v = load out[i]",
            "atomic_add null[2], 1",
            "a: u64 = 0x123456789abcdef0; v = load [a]:u8",
            "group tile: f32[8]; i = local_id x; store tile[i], 1",
            "private stack: u16[3]; i = lane_id; v = load stack[i]",
            "i = lane_id; low = lt i, 5; if low { barrier }",
            "w = wave_id; first = eq w, 0; if first {; barrier; } else {; barrier; }",
            "trap \"gave \\u{1b}[31mup\\n\"",
        ]
        .map(|body| {
            kernel(&device, "out: *u32, null: *u32", body)
                .launch(Grid::items(64), (&out, Arg::null()))
        });
        assert_snapshot!(
            "faults",
            errors.map(|error| error.unwrap_err().render()).join("\n\n")
        );
    }
}

#[test]
fn a_long_line_is_shown_briefly_with_its_true_column() {
    let device = Device::new().unwrap();
    let mut program: serde_json::Value = serde_json::from_str(GATHER_V1).unwrap();
    program["source_provenance"] = "é".repeat(100_000).into();
    let fault = |text: String| {
        let gather = device
            .load_bytes("gather.json", text)
            .unwrap()
            .only_kernel()
            .unwrap();
        gather
            .launch(Grid::items(1), (Arg::null(), Arg::null(), Arg::null()))
            .unwrap_err()
            .render()
    };
    let minified = program.to_string();
    let column = minified
        .split("{\"op\":\"load_global")
        .next()
        .unwrap()
        .chars()
        .count()
        + 1;
    assert!(fault(minified.clone()).contains(&format!("gather.json:1:{column}\n")));
    let unknown = device
        .load_bytes("gather.json", minified.replace("\"mul\"", "\"div\""))
        .unwrap_err();
    assert_snapshot!(
        [
            fault(minified),
            fault(format!("{program:#}")),
            unknown.render()
        ]
        .join("\n\n")
    );
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let device = Device::new().unwrap();
    let pretty = format!("{:#}", GATHER_V1.parse::<serde_json::Value>().unwrap());
    let text = crate::source("a: *u32, b: *u32, c: *u32", "v = load a[0]");
    for text in [
        pretty.replace("\"mul\"", "7"),
        pretty,
        text.replace("load", "lod"),
        text,
    ] {
        let report = |text: &str| {
            let kernel = device
                .load_bytes("k", text)
                .and_then(|module| module.only_kernel());
            kernel
                .and_then(|k| k.launch(Grid::items(1), vec![Arg::null(); 3]))
                .unwrap_err()
                .render()
        };
        assert_eq!(
            report(&format!("\u{feff}{}", text.replace('\n', "\r\n"))),
            report(&text)
        );
    }
}

#[test]
fn code_for_one_increment_does_not_serve_another() {
    let source = include_str!("../files/passes/increments.sfir");
    let device = Device::new().unwrap();
    let module = device.load_bytes("increments.sfir", source).unwrap();
    let kernel = module.only_kernel().unwrap();
    let data = device.upload(&(0..512).collect::<Vec<u32>>()).unwrap();
    let out = device.zeros::<u32>(32).unwrap();

    for increment in [1u32, 2, 3, 1, 0, 8, 9, 2] {
        let grid = Grid::new(32, 32);
        kernel.launch(grid, (&data, &out, increment)).unwrap();
        let expected: Vec<u32> = (0..32).map(|id| id * increment).collect();
        assert_eq!(out.read().unwrap(), expected);
    }
}
