//! Bounds, windows and atomicity, through the one place that turns an address into bytes.

use std::sync::Arc;
use wavejit_ir::address::{KERNARG, MAX_ALLOCATION};
use wavejit_ir::{Array, ArrayId, AtomicOp, Cell, Extent, Geometry, Op, Sharing, Space};
use wavejit_memory::*;

const ADD_ONE: Action = Action::Atomic {
    op: AtomicOp::Apply(Op::Add),
    value: 1,
    expected: 0,
};

fn dispatch(memory: &Snapshot) -> Dispatch<'_> {
    let geometry = Geometry {
        grid: [2, 1, 1],
        workgroup: [2, 1, 1],
        offset: [0; 3],
        dimensions: 1,
        wave_size: 2,
    };
    Dispatch {
        geometry,
        group_bytes: 0,
        group_parts: &[],
        kernarg: &[1, 2, 3],
        packet: &[],
        queue: &[],
        memory,
        host: None,
    }
}

fn plain(cell: Cell) -> Location {
    Location {
        space: Space::Global,
        cell,
        atomic: false,
        padded: false,
        aligned: false,
    }
}

fn access(memory: &Snapshot, location: Location, address: u64, action: Action) -> Option<u64> {
    dispatch(memory)
        .access(
            &mut LocalMemory {
                layout: &[],
                bytes: &mut [],
            },
            0,
            location,
            address,
            action,
        )
        .ok()
}

#[test]
fn bounds_are_exact() {
    let memory = Memory::default();
    let buffers = [5, 5, 0].map(|len| memory.allocate(len).unwrap());
    let (table, start) = (memory.snapshot(), buffers[1].address());
    let loads = |location, offset| {
        access(
            &table,
            location,
            start.wrapping_add_signed(offset),
            Action::Load,
        )
        .is_some()
    };
    assert_eq!(
        [-1, 0, 1, 2, i64::MAX].map(|at| loads(plain(Cell::U32), at)),
        [false, true, true, false, false]
    );
    assert_eq!(
        [4, 5].map(|at| loads(
            Location {
                padded: true,
                ..plain(Cell::U32)
            },
            at
        )),
        [true, false]
    );
    for address in [0, u64::MAX, buffers[2].address()] {
        assert_eq!(access(&table, plain(Cell::U8), address, Action::Load), None);
    }
    assert_eq!(table.region(start - 4).unwrap().start, start);
    assert!(matches!(
        memory.allocate(MAX_ALLOCATION + 1),
        Err(AllocError::TooLarge(_))
    ));
}

#[test]
fn a_padded_access_leaves_the_bytes_past_the_end_alone() {
    let memory = Memory::default();
    let buffer = memory.allocate(6).unwrap();
    // The allocation's last word has room for two bytes of a neighbour.
    buffer.allocation().write(4, &[1, 2, 0xaa, 0xbb]);
    let padded = Location {
        padded: true,
        ..plain(Cell::U32)
    };
    let last_word = |action| access(&memory.snapshot(), padded, buffer.address() + 4, action);
    let swap = |expected, value| {
        last_word(Action::Atomic {
            op: AtomicOp::CompareSwap,
            value,
            expected,
        })
    };

    assert_eq!(last_word(Action::Load), Some(0x0201));
    assert_eq!(swap(0x0201, 0x0301), Some(0x0201));
    assert_eq!(swap(0x0301, 0x01_0000), None);
    assert_eq!(buffer.allocation().load(4, 4, false), 0xbbaa_0301);
}

#[test]
fn a_stale_pointer_faults_but_a_running_launch_keeps_its_bytes() {
    let memory = Memory::default();
    let buffer = memory.allocate(4).unwrap();
    buffer.allocation().write(0, &[7]);
    let (address, before) = (buffer.address(), memory.snapshot());
    drop(buffer);
    let later: Vec<_> = (0..100).map(|_| memory.allocate(4).unwrap()).collect();
    assert!(later.iter().all(|buffer| memory.owns(buffer)));
    assert!(matches!(memory.snapshot().aim(address), Aim::Freed { .. }));
    assert_eq!(
        access(&memory.snapshot(), plain(Cell::U8), address, Action::Load),
        None
    );
    assert_eq!(
        access(&before, plain(Cell::U8), address, Action::Load),
        Some(7)
    );
}

#[test]
fn windows_are_reused_before_addresses_pass_47_bits() {
    let memory = Memory::default();
    assert!((0..10_000).all(|_| memory.allocate(1).unwrap().address() < 1 << 47));
}

#[test]
fn read_only_bytes_cannot_be_written() {
    let memory = Memory::default();
    let buffer = memory
        .map(Arc::new(Allocation::zeroed(16).unwrap()), 8)
        .unwrap();
    let table = memory.snapshot();
    let works = |offset, action| {
        access(&table, plain(Cell::U32), buffer.address() + offset, action).is_some()
    };
    assert!(works(0, Action::Load) && works(8, Action::Store(1)));
    assert!(!works(7, Action::Store(1)) && !works(0, ADD_ONE));
    assert_eq!(
        access(&table, plain(Cell::U16), KERNARG + 1, Action::Load),
        Some(0x0302)
    );
    assert_eq!(
        access(&table, plain(Cell::U16), KERNARG + 2, Action::Load),
        None
    );
    assert_eq!(
        access(&table, plain(Cell::U8), KERNARG, Action::Store(0)),
        None
    );
}

#[test]
fn copies_at_every_alignment_touch_only_their_bytes() {
    for (len, start) in [(40, 0), (1 << 18, (1 << 18) - 40)] {
        let allocation = Allocation::zeroed(len).unwrap();
        assert_eq!(allocation.host_address() % 64, 0);
        let mut model = [0; 40];
        for (offset, size) in (0..17).flat_map(|offset| (0..24).map(move |size| (offset, size))) {
            let bytes: Vec<_> = (0..size).map(|n| (n + 7 * offset + size) as u8).collect();
            model[offset..][..size].copy_from_slice(&bytes);
            allocation.write(start + offset as u64, &bytes);
            let (mut whole, mut part) = ([0; 40], vec![0; size]);
            allocation.read(start, &mut whole);
            allocation.read(start + offset as u64, &mut part);
            assert_eq!((whole, part), (model, bytes));
        }
    }
}

#[test]
fn atomics_lose_nothing_beside_or_across_a_word_boundary() {
    let table = Snapshot::arena(Arc::new(Allocation::zeroed(16).unwrap()));
    let (location, counters) = (
        Location {
            atomic: true,
            ..plain(Cell::U32)
        },
        [2, 6, 10],
    );
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..20_000)
                    .for_each(|_| _ = counters.map(|at| access(&table, location, at, ADD_ONE)))
            });
        }
    });
    assert_eq!(
        counters.map(|at| access(&table, location, at, Action::Load)),
        [Some(80_000); 3]
    );
}

#[test]
fn each_lane_has_its_own_private_array_and_all_share_a_group_one() {
    let array = |sharing, bytes, extent| Array {
        name: String::new(),
        sharing,
        element: Cell::U8,
        bytes,
        extent,
    };
    let arrays = [
        array(Sharing::Private, 3, Extent::Fixed),
        array(Sharing::Group, 1, Extent::Plus),
    ];
    let (layout, bytes) = ArrayLayout::of(&arrays, 2, 2);
    let (mut local, table) = (
        LocalMemory {
            layout: &layout,
            bytes: &mut vec![0; bytes],
        },
        Memory::default().snapshot(),
    );
    for (id, seen_by_other) in [(0, 0), (1, 9)] {
        let location = Location {
            space: Space::Array(ArrayId(id)),
            ..plain(Cell::U8)
        };
        let mut access = |lane, at, action| {
            dispatch(&table)
                .access(&mut local, lane, location, at, action)
                .ok()
        };
        assert_eq!(access(0, 2, Action::Store(9)), Some(0));
        assert_eq!(
            [0, 1].map(|lane| access(lane, 2, Action::Load)),
            [Some(9), Some(seen_by_other)]
        );
        assert_eq!(
            [3, u64::MAX].map(|at| access(0, at, Action::Load)),
            [None; 2]
        );
    }
}
