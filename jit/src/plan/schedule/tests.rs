//! Tests the rule by which two accesses may share a stretch.

use crate::plan::*;
use wavejit_ir::Cell;

const LANES: u32 = 4;

fn load(cell: Cell, stride: u32, offset: i32) -> LaneOp {
    let from = LaneAccess {
        cell,
        pointer: Pointer::new(Reg::CONTEXT, offset, Origin::Runner),
        pattern: Pattern::Strided(stride),
        mask: None,
        prefetch: None,
    };
    LaneOp::Load { dst: Slot(0), from }
}

/// Whether a cell in one lane overlaps the other cell, `distance` bytes on, in any other lane.
fn lanes_meet(cells: [Cell; 2], stride: u32, distance: i32) -> bool {
    let bytes = |cell: Cell, lane: u32, offset: i32| {
        let start = offset + (lane * stride) as i32;
        start..start + cell.size() as i32
    };
    (0..LANES).any(|lane| {
        let own = bytes(cells[0], lane, 0);
        let mut others = (0..LANES).filter(|&other| other != lane);
        others.any(|other| bytes(cells[1], other, distance).any(|byte| own.contains(&byte)))
    })
}

#[test]
fn lanes_are_apart_exactly_when_no_two_share_a_byte() {
    const CELLS: [Cell; 3] = [Cell::U8, Cell::U32, Cell::U64];
    for cells in CELLS.iter().flat_map(|&a| CELLS.map(|b| [a, b])) {
        for stride in [8, 12, 16] {
            for distance in -80..80 {
                let (a, b) = (load(cells[0], stride, 0), load(cells[1], stride, distance));
                assert_eq!(
                    a.keeps_lanes_apart(&b, LANES),
                    !lanes_meet(cells, stride, distance),
                    "{cells:?} at a stride of {stride}, {distance} bytes apart"
                );
            }
        }
    }
}
