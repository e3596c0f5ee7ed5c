//! Partial workgroups, and the edges of what can be launched.

use wavejit_ir::{Geometry, GeometryError, Workgroup};

const PLAIN: Geometry = Geometry {
    grid: [10, 5, 1],
    workgroup: [4, 3, 1],
    offset: [100, 0, 0],
    dimensions: 2,
    wave_size: 4,
};

#[test]
fn a_partial_workgroup_counts_with_its_real_size() {
    let last = PLAIN.workgroup_at(PLAIN.workgroup_total() - 1);
    assert_eq!(
        last,
        Workgroup {
            id: [2, 1, 0],
            size: [2, 2, 1]
        }
    );
    assert_eq!(
        [3, 4].map(|index| last.local_id(index)),
        [Some([1, 1, 0]), None]
    );
    assert_eq!(PLAIN.global_id(&last, [1, 1, 0]), [109, 4, 0]);
}

#[test]
fn limits() {
    for (geometry, expected) in [
        (
            Geometry {
                offset: [u32::MAX - 9, 0, 0],
                ..PLAIN
            },
            Ok(()),
        ),
        (
            Geometry {
                offset: [u32::MAX - 8, 0, 0],
                ..PLAIN
            },
            Err(GeometryError::IdOverflow('x')),
        ),
        (
            Geometry {
                grid: [1, 0, 1],
                ..PLAIN
            },
            Err(GeometryError::Empty {
                what: "grid",
                axis: 'y',
            }),
        ),
        (
            Geometry {
                workgroup: [1 << 16, 1 << 16, 1],
                ..PLAIN
            },
            Err(GeometryError::WorkgroupTooLarge(1 << 32)),
        ),
        (
            Geometry {
                wave_size: 129,
                ..PLAIN
            },
            Err(GeometryError::WaveSize(129)),
        ),
        (
            Geometry {
                grid: [1 << 31; 3],
                ..PLAIN
            },
            Err(GeometryError::TooManyWorkgroups),
        ),
    ] {
        assert_eq!(geometry.validate(), expected);
    }
}
