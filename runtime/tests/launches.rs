//! What machine code is given, and how its faults are named: the parts of a launch that SFIR text cannot reach.

use std::sync::Arc;
use wavejit_ir::*;
use wavejit_memory::{Allocation, Memory};
use wavejit_runtime::*;

const GEOMETRY: Geometry = Geometry {
    grid: [100, 7, 1],
    workgroup: [16, 2, 1],
    offset: [5, 6, 0],
    dimensions: 2,
    wave_size: 32,
};

/// Machine code with 10 bytes of group and 24 of private memory, and an argument in every 8 bytes.
fn machine_code(
    params: &[ParamKind],
    hidden: &[HiddenKind],
    body: impl FnOnce(&mut Builder),
) -> Executable {
    let mut b = Builder::new("k");
    b.whole_waves = true;
    b.signature.amd_abi = true;
    let mut offsets = (0..).step_by(8);
    for (&kind, offset) in params.iter().zip(&mut offsets) {
        let size = if let ParamKind::Buffer(_) = kind {
            8
        } else {
            4
        };
        b.signature.params.push(Param {
            name: String::new(),
            offset,
            size,
            kind,
        });
    }
    b.signature.hidden = hidden
        .iter()
        .zip(offsets)
        .map(|(&kind, offset)| Hidden {
            offset,
            size: 4,
            kind,
        })
        .collect();
    b.signature.kernarg_bytes = 8 * (params.len() + hidden.len()) as u32;
    for (name, sharing, bytes, extent) in [
        ("group", Sharing::Group, 10, Extent::Plus),
        ("private", Sharing::Private, 24, Extent::Fixed),
    ] {
        b.array(Array {
            name: name.into(),
            sharing,
            element: Cell::U8,
            bytes,
            extent,
        });
    }
    body(&mut b);
    Executable::new(
        b.finish(Arc::default()).unwrap().into(),
        &Engine::Interpreter,
    )
}

fn launch(
    code: &Executable,
    group_bytes: u32,
    arguments: &[Argument<'_>],
) -> Result<Launch, LaunchError> {
    Launch::new(
        code,
        Request {
            geometry: GEOMETRY,
            group_bytes,
        },
        arguments,
        &Memory::default(),
    )
}

fn slots(launch: &Launch) -> Vec<u64> {
    launch
        .dispatch()
        .kernarg
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u64::from_le_bytes)
        .collect()
}

#[test]
fn every_hidden_argument_is_filled_and_cut_to_its_size() {
    use HiddenKind::*;
    let (hidden, expected): (Vec<_>, Vec<u64>) = [
        (FullGroups(0), 6),
        (FullGroups(1), 3),
        (FullGroups(2), 1),
        (WorkgroupSize(0), 16),
        (WorkgroupSize(1), 2),
        (Remainder(0), 4),
        (Remainder(1), 1),
        (Remainder(2), 0),
        (GlobalOffset(0), 5),
        (GlobalOffset(1), 6),
        (Dimensions, 2),
        (GroupBytes, 40),
        (Constant(0x11_2233_4455), 0x2233_4455),
        (PrintfBuffer, 0),
        (Missing("a heap"), 0),
    ]
    .into_iter()
    .unzip();
    assert_eq!(
        slots(&launch(&machine_code(&[], &hidden, |_| {}), 40, &[]).unwrap()),
        expected
    );
}

#[test]
fn group_arguments_follow_the_fixed_and_the_launchs_bytes_aligned() {
    let params = [
        ParamKind::GroupOffset { align: 4 },
        ParamKind::GroupOffset { align: 16 },
    ];
    let code = machine_code(&params, &[HiddenKind::GroupBytes], |_| {});
    let sizes =
        |first, second| launch(&code, 3, &[Argument::Group(first), Argument::Group(second)]);
    assert_eq!(slots(&sizes(5, 8).unwrap()), [16, 32, 30]);
    assert_eq!(
        sizes(5, 65536 - 32).unwrap().dispatch().group_bytes,
        65536 - 10
    );
    assert!(matches!(
        sizes(5, 65536 - 31),
        Err(LaunchError::GroupMemory(65537))
    ));
    assert!(matches!(
        sizes(u32::MAX, u32::MAX),
        Err(LaunchError::GroupMemory(_))
    ));
}

#[test]
fn untyped_values_are_checked_by_size_alone() {
    let code = machine_code(&[ParamKind::Bytes(Some(Cell::F32))], &[], |_| {});
    let packed = |argument| {
        launch(&code, 0, &[argument])
            .ok()
            .map(|launch| slots(&launch)[0])
    };
    assert_eq!(packed(Argument::Scalar(Cell::I32, 7)), Some(7));
    assert_eq!(packed(Argument::Bytes(&[1, 2, 3, 4])), Some(0x0403_0201));
    for wrong in [
        Argument::Scalar(Cell::U64, 7),
        Argument::Bytes(&[1]),
        Argument::Group(4),
        Argument::Address(0),
    ] {
        assert_eq!(packed(wrong), None, "{wrong}");
    }
}

#[test]
fn the_dispatch_packet_and_the_queue_have_their_layouts() {
    let mut code = machine_code(&[], &[], |_| {});
    code.kernel_object = 0x80_0000_0540;
    let launch = launch(&code, 6, &[]).unwrap();
    let expected: [&[u8]; 7] = [
        &[0x02, 0x15, 2, 0],
        &[16, 0, 2, 0, 1, 0, 0, 0],
        &[100, 0, 0, 0, 7, 0, 0, 0, 1, 0, 0, 0],
        &[24, 0, 0, 0, 16, 0, 0, 0],
        &[0x40, 5, 0, 0, 0x80, 0, 0, 0],
        &address::KERNARG.to_le_bytes(),
        &[0; 16],
    ];
    assert_eq!(launch.dispatch().packet, expected.concat());
    let apertures = [address::GROUP_APERTURE, address::PRIVATE_APERTURE]
        .map(|at| ((at >> 32) as u32).to_le_bytes());
    assert_eq!(launch.dispatch().queue[64..72], apertures.concat());
}

/// The fault of a kernel that stores to `address`, with one pointer argument.
fn store_fault(hidden: &[HiddenKind], argument: u64, address: u64, memory: &Memory) -> Box<Report> {
    let code = machine_code(&[ParamKind::Buffer(None)], hidden, |b| {
        let (address, value) = (b.constant(Type::U64, address), b.constant(Type::U32, 1));
        b.store(Access::at(Space::Global, Cell::U32, address), value);
    });
    let request = Request {
        geometry: GEOMETRY,
        group_bytes: 0,
    };
    let launch = Launch::new(&code, request, &[Argument::Address(argument)], memory).unwrap();
    match code.run(
        launch,
        &Workers::new(Some(1)).unwrap(),
        &mut Control::default(),
    ) {
        Err(Failure::Fault(report)) => report,
        other => panic!("no fault: {other:?}"),
    }
}

#[test]
fn a_null_pointer_is_blamed_on_missing_services_only_if_no_argument_is_null() {
    let memory = Memory::default();
    let buffer = memory.allocate(4).unwrap();
    let hidden = [
        HiddenKind::Missing("a heap"),
        HiddenKind::Missing("a heap"),
        HiddenKind::PrintfBuffer,
    ];
    let report = store_fault(&hidden, buffer.address(), 64, &memory);
    assert_eq!(report.kind, ReportKind::Unsupported);
    assert!(
        report.detail.ends_with("lacks: a heap or printf"),
        "{}",
        report.detail
    );

    let report = store_fault(&hidden, 0, 64, &memory);
    assert_eq!(report.kind, ReportKind::OutOfBounds);
    assert_eq!(
        report.detail,
        "4 bytes at offset 64 of a null pointer; argument 0 is null"
    );
    assert_eq!(
        store_fault(&[], buffer.address(), 64, &memory).kind,
        ReportKind::OutOfBounds
    );
    assert_eq!(
        store_fault(&hidden, buffer.address(), 1 << 30, &memory).kind,
        ReportKind::OutOfBounds
    );
}

#[test]
fn a_write_to_constant_data_is_told_from_an_overrun() {
    let memory = Memory::default();
    let image = memory
        .map(Arc::new(Allocation::zeroed(64).unwrap()), 32)
        .unwrap();
    let title = |address| store_fault(&[], 0, address, &memory).title;
    for constant in [
        image.address() + 28,
        address::KERNARG,
        address::PACKET,
        address::QUEUE,
    ] {
        assert_eq!(title(constant), "write of read-only memory in kernel `k`");
    }
    assert_eq!(
        title(image.address() + 64),
        "out-of-bounds write in kernel `k`"
    );
}

/// Whatever the options say: code for such a kernel could leave its memory.
#[test]
fn the_jit_refuses_a_malformed_kernel() {
    let well_formed = machine_code(&[], &[], |b| {
        let offset = b.constant(Type::U64, 0);
        b.load(Access::at(Space::Array(ArrayId(1)), Cell::U32, offset));
    });
    let mut kernel = Kernel::clone(well_formed.kernel());
    kernel.arrays.pop();

    let options = wavejit_jit::Options {
        verify: false,
        ..Default::default()
    };
    let program = wavejit_jit::Program::new(kernel.into(), options);
    let launch = launch(&well_formed, 0, &[]).unwrap();
    let Err(error) = program.specialise(&launch.dispatch()) else {
        panic!("it compiled");
    };
    assert!(error.to_string().contains("malformed IR"), "{error}");
}
