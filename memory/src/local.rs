//! The group and private arrays of one running workgroup.

use wavejit_ir::calls::RECORD_WORDS;
use wavejit_ir::{Array, ArrayId, Geometry, Sharing};

/// Where one array lies in [`LocalMemory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayLayout {
    /// Its first byte.
    pub start: usize,
    /// Its size; per lane, if it is private.
    pub bytes: u32,
    /// The room that each lane's copy takes; 0 for a group array. Unless the copies are
    /// interleaved, it is the distance from one to the next.
    pub lane_stride: u32,
    /// How the copies of a private array are interleaved, if they are.
    pub interleaving: Option<Interleaving>,
    /// Whether it is the kernel's [call record](wavejit_ir::calls).
    pub is_call_record: bool,
}

/// The copies of a wave's lanes are cut into units, and stored as rows: the first unit of every
/// lane, then the second of every lane, and so on. So lanes that use one index touch adjacent bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interleaving {
    /// The bytes of a unit: a power of two that divides [`ArrayLayout::lane_stride`].
    pub unit: u32,
    /// The lanes of a wave.
    pub lanes: u32,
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
                interleaving: None,
                is_call_record: array.is_call_record(),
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

    /// The words of the workgroup's `lane`th lane, if this is the call record. `bytes` are those of
    /// all the arrays.
    pub fn call_record(&self, bytes: &[u8], lane: u32) -> Option<[u32; RECORD_WORDS]> {
        // Every access to the record is of one word, so interleaving keeps its bytes together.
        let word = |index| {
            let start = self.position(lane, index * size_of::<u32>());
            u32::from_le_bytes(std::array::from_fn(|byte| bytes[start + byte]))
        };
        self.is_call_record.then(|| std::array::from_fn(word))
    }

    fn contains(&self, offset: u64, size: usize) -> bool {
        let end = offset.checked_add(size as u64);
        end.is_some_and(|end| end <= self.bytes.into())
    }

    /// Where the byte at `offset` lies for the workgroup's `lane`th lane.
    fn position(&self, lane: u32, offset: usize) -> usize {
        let (lane, copy_bytes) = (lane as usize, self.lane_stride as usize);
        let Some(Interleaving { unit, lanes }) = self.interleaving else {
            return self.start + lane * copy_bytes + offset;
        };

        let (unit, lanes) = (unit as usize, lanes as usize);
        let (lane_in_wave, byte_in_unit) = (lane % lanes, offset % unit);
        let wave_start = (lane - lane_in_wave) * copy_bytes;
        let row_start = (offset - byte_in_unit) * lanes;
        self.start + wave_start + row_start + lane_in_wave * unit + byte_in_unit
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
    /// Fills `out` with what the workgroup's `lane`th lane finds from `offset` on, if all of that is
    /// inside the array. Says whether it is.
    pub(crate) fn read(&self, array: ArrayId, lane: u32, offset: u64, out: &mut [u8]) -> bool {
        let layout = self.layout[array.0 as usize];
        if !layout.contains(offset, out.len()) {
            return false;
        }

        if layout.interleaving.is_none() {
            let start = layout.position(lane, offset as usize);
            out.copy_from_slice(&self.bytes[start..start + out.len()]);
        } else {
            for (byte, offset) in out.iter_mut().zip(offset as usize..) {
                *byte = self.bytes[layout.position(lane, offset)];
            }
        }
        true
    }

    /// Replaces `size` bytes, at most 8, by a function of them, and gives the old ones, if they are
    /// all inside the array.
    pub(crate) fn update(
        &mut self,
        array: ArrayId,
        lane: u32,
        offset: u64,
        size: u32,
        new: impl FnOnce(u64) -> u64,
    ) -> Option<u64> {
        let size = size as usize;
        let mut old = [0; size_of::<u64>()];
        if !self.read(array, lane, offset, &mut old[..size]) {
            return None;
        }
        let old = u64::from_le_bytes(old);

        let layout = self.layout[array.0 as usize];
        for (&byte, offset) in new(old).to_le_bytes()[..size].iter().zip(offset as usize..) {
            self.bytes[layout.position(lane, offset)] = byte;
        }
        Some(old)
    }
}
