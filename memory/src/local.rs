//! The group and private arrays of one running workgroup.

use std::ops::Range;
use wavejit_ir::{Array, ArrayId, Geometry, Sharing};

/// Where one array lies in [`LocalMemory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayLayout {
    /// Its first byte.
    pub start: usize,
    /// Its size; per lane, if it is private.
    pub bytes: u32,
    /// The distance from one lane's copy to the next lane's; 0 for a group array.
    pub lane_stride: u32,
}

impl ArrayLayout {
    /// Lays out `arrays`, and gives the bytes that they take.
    pub fn of(arrays: &[Array], lanes: u32, group_bytes: u32) -> (Vec<Self>, usize) {
        let mut end = 0;
        let place = |array: &Array| {
            let bytes = array.bytes_in_launch(group_bytes);
            let lane_stride = if array.sharing == Sharing::Private {
                bytes.next_multiple_of(4)
            } else {
                0
            };
            let start = end;
            end += (lane_stride as usize * lanes as usize)
                .max(bytes as usize)
                .next_multiple_of(16);
            Self {
                start,
                bytes,
                lane_stride,
            }
        };
        (arrays.iter().map(place).collect(), end)
    }

    /// The lanes of a workgroup of `geometry`, with those that have no work-item.
    pub fn lanes(geometry: &Geometry) -> u32 {
        geometry
            .workgroup_items()
            .next_multiple_of(geometry.wave_size)
    }
}

/// A view of the bytes that hold a workgroup's arrays. They belong to the thread that runs it.
pub struct LocalMemory<'a> {
    /// Where each array lies.
    pub layout: &'a [ArrayLayout],
    /// The bytes, which the engine zeroes before each workgroup.
    pub bytes: &'a mut [u8],
}

impl LocalMemory<'_> {
    /// The bytes of an access by the workgroup's `lane`th lane, if they are all inside the array.
    pub(crate) fn range(
        &self,
        array: ArrayId,
        lane: u32,
        offset: u64,
        size: u32,
    ) -> Option<Range<usize>> {
        let layout = self.layout[array.0 as usize];
        if offset.checked_add(size.into())? > layout.bytes.into() {
            return None;
        }
        let start = layout.start + lane as usize * layout.lane_stride as usize + offset as usize;
        Some(start..start + size as usize)
    }
}
