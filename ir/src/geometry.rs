//! The shape of a launch: its grid, workgroups and waves.

use crate::limits::{MAX_WAVE_SIZE, MAX_WORKGROUP_ITEMS};

const AXES: [char; 3] = ['x', 'y', 'z'];
/// Workgroups are counted in 64 bits, with room to count past the last.
const MAX_WORKGROUPS: u128 = 1 << 63;

/// Why no kernel can be launched with a geometry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum GeometryError {
    #[error("the {what} size is 0 in {axis}; every size must be at least 1")]
    Empty { what: &'static str, axis: char },
    #[error("a workgroup of {0} work-items is past the limit of {MAX_WORKGROUP_ITEMS}")]
    WorkgroupTooLarge(u128),
    #[error("a wave size of {0} is outside 1 to {MAX_WAVE_SIZE}")]
    WaveSize(u32),
    #[error(
        "the offset plus the grid size in {0} is past 2^32, so global ids would not fit in 32 bits"
    )]
    IdOverflow(char),
    #[error("the grid has more than 2^63 workgroups")]
    TooManyWorkgroups,
}

/// The shape of a launch. The engines need one that [`Geometry::validate`] accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// Work-items in the grid.
    pub grid: [u32; 3],
    /// Work-items in a workgroup. The last workgroup of a dimension may have fewer.
    pub workgroup: [u32; 3],
    /// The global id of the first work-item.
    pub offset: [u32; 3],
    /// How many dimensions the user named, 1 to 3.
    pub dimensions: u8,
    /// Lanes in a wave.
    pub wave_size: u32,
}

impl Geometry {
    /// Checks the sizes against the limits.
    pub fn validate(&self) -> Result<(), GeometryError> {
        for (d, axis) in AXES.into_iter().enumerate() {
            for (what, size) in [("grid", self.grid[d]), ("workgroup", self.workgroup[d])] {
                if size == 0 {
                    return Err(GeometryError::Empty { what, axis });
                }
            }
            if self.offset[d].checked_add(self.grid[d] - 1).is_none() {
                return Err(GeometryError::IdOverflow(axis));
            }
        }

        let workgroup_items = product(self.workgroup);
        if workgroup_items > MAX_WORKGROUP_ITEMS.into() {
            return Err(GeometryError::WorkgroupTooLarge(workgroup_items));
        }
        if !(1..=MAX_WAVE_SIZE).contains(&self.wave_size) {
            return Err(GeometryError::WaveSize(self.wave_size));
        }
        if product(self.workgroup_counts()) > MAX_WORKGROUPS {
            return Err(GeometryError::TooManyWorkgroups);
        }
        Ok(())
    }

    /// Workgroups per dimension, partial ones included.
    #[inline]
    pub fn workgroup_counts(&self) -> [u32; 3] {
        let count = |d: usize| self.grid[d].div_ceil(self.workgroup[d]);
        [count(0), count(1), count(2)]
    }

    /// Workgroups in all.
    #[inline]
    pub fn workgroup_total(&self) -> u64 {
        product(self.workgroup_counts()) as u64
    }

    /// Work-items in all.
    pub fn item_total(&self) -> u128 {
        product(self.grid)
    }

    /// Work-items in a workgroup that is not partial.
    #[inline]
    pub fn workgroup_items(&self) -> u32 {
        self.workgroup.iter().product()
    }

    /// The workgroup that comes `index`th, counting x fastest.
    pub fn workgroup_at(&self, index: u64) -> Workgroup {
        let [nx, ny, _] = self.workgroup_counts().map(u64::from);
        self.workgroup_with_id([index % nx, index / nx % ny, index / nx / ny].map(|id| id as u32))
    }

    /// The workgroup with this id.
    #[inline]
    pub fn workgroup_with_id(&self, id: [u32; 3]) -> Workgroup {
        let size = |d: usize| self.workgroup[d].min(self.grid[d] - id[d] * self.workgroup[d]);
        Workgroup {
            id,
            size: [size(0), size(1), size(2)],
        }
    }

    /// The global id of a work-item of `workgroup`.
    pub fn global_id(&self, workgroup: &Workgroup, local_id: [u32; 3]) -> [u32; 3] {
        [0, 1, 2].map(|d| self.offset[d] + workgroup.id[d] * self.workgroup[d] + local_id[d])
    }
}

#[inline]
fn product(sizes: [u32; 3]) -> u128 {
    sizes.into_iter().map(u128::from).product()
}

/// One workgroup. Its waves take consecutive work-items, x fastest, counted with its real size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workgroup {
    /// Its position in the grid.
    pub id: [u32; 3],
    /// Its real size, which is less than the launch's in a partial workgroup.
    pub size: [u32; 3],
}

impl Workgroup {
    /// Its work-items.
    pub fn items(&self) -> u32 {
        self.size.iter().product()
    }

    /// The local id of the work-item that comes `index`th, if there is one.
    pub fn local_id(&self, index: u32) -> Option<[u32; 3]> {
        let [x, y, _] = self.size;
        (index < self.items()).then(|| [index % x, index / x % y, index / x / y])
    }
}
