//! The shape of a launch as users give it, and the geometry that follows.

use wavejit_ir::limits::MAX_WORKGROUP_ITEMS;
use wavejit_ir::{Geometry, Signature};

/// Work-items in a workgroup whose size is left to us.
const USUAL_WORKGROUP: u32 = 256;

/// One to three sizes, x first: an integer, or an array of integers. A launch checks their range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dims {
    values: [i64; 3],
    len: u8,
}

impl Dims {
    /// The first three of `values`.
    pub(crate) fn of<T: Copy + TryInto<i64>>(values: &[T]) -> Self {
        let mut dims = Self {
            values: [0; 3],
            len: values.len().min(3) as u8,
        };
        for (kept, &value) in dims.values.iter_mut().zip(values) {
            // A size that does not fit is still too large for a launch to accept.
            *kept = value.try_into().unwrap_or(i64::MAX);
        }
        dims
    }

    /// All three sizes, with `unused` in the dimensions that are not named.
    fn resolve(self, what: &str, unused: u32) -> Result<[u32; 3], String> {
        let mut sizes = [unused; 3];
        for (size, &value) in sizes.iter_mut().zip(&self.values[..self.len.into()]) {
            *size = value
                .try_into()
                .map_err(|_| format!("{what} of {value} is outside 0 to {}", u32::MAX))?;
        }
        Ok(sizes)
    }
}

macro_rules! dims_from {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Dims {
            fn from(x: $ty) -> Self {
                Self::of(&[x])
            }
        }
        impl<const N: usize> From<[$ty; N]> for Dims {
            fn from(values: [$ty; N]) -> Self {
                const { assert!(1 <= N && N <= 3, "a launch has 1 to 3 dimensions") };
                Self::of(&values)
            }
        }
    )*};
}
dims_from!(i32, u32, u64, usize);

/// The work-items of a launch, and how they form workgroups.
///
/// ```
/// use wavejit::Grid;
///
/// Grid::new(1000, 256); // four workgroups, the last one partial
/// Grid::groups([8, 8], [16, 16]); // 128 by 128 work-items
/// Grid::items([640, 480]).offset([0, 100]); // any workgroup size that suits the kernel
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    size: Dims,
    /// Whether `size` counts workgroups.
    in_groups: bool,
    workgroup: Option<Dims>,
    offset: Option<Dims>,
}

impl Grid {
    /// This many work-items, as OpenCL counts. The workgroup size need not divide it.
    pub fn new(items: impl Into<Dims>, workgroup: impl Into<Dims>) -> Self {
        Self {
            workgroup: Some(workgroup.into()),
            ..Self::items(items)
        }
    }

    /// This many workgroups, as HIP and Triton count.
    pub fn groups(groups: impl Into<Dims>, workgroup: impl Into<Dims>) -> Self {
        Self {
            in_groups: true,
            ..Self::new(groups, workgroup)
        }
    }

    /// This many work-items, in workgroups of the kernel's required size, or else of one that suits the grid.
    pub fn items(items: impl Into<Dims>) -> Self {
        Self {
            size: items.into(),
            in_groups: false,
            workgroup: None,
            offset: None,
        }
    }

    /// Sets the global id of the first work-item.
    #[must_use]
    pub fn offset(self, offset: impl Into<Dims>) -> Self {
        Self {
            offset: Some(offset.into()),
            ..self
        }
    }

    /// The geometry, which the runtime has yet to validate.
    pub(crate) fn geometry(
        &self,
        signature: &Signature,
        wave_size: u32,
    ) -> Result<Geometry, String> {
        let mut grid = self.size.resolve("a grid size", 1)?;
        let offset = match self.offset {
            Some(offset) => offset.resolve("an offset", 0)?,
            None => [0; 3],
        };
        let workgroup = match (self.workgroup, signature.required_workgroup) {
            (Some(workgroup), _) => workgroup.resolve("a workgroup size", 1)?,
            (None, Some(required)) => required,
            (None, None) => suitable_workgroup(grid, signature),
        };

        // As in HIP, a count of workgroups may have fewer dimensions than the workgroup.
        let mut dimensions = self.size.len;
        if self.in_groups {
            for d in 0..3 {
                grid[d] = items_in(grid[d], workgroup[d])?;
                if workgroup[d] > 1 {
                    dimensions = dimensions.max(d as u8 + 1);
                }
            }
        }

        if (usize::from(dimensions)..3).any(|d| workgroup[d] > 1 || offset[d] != 0) {
            return Err(format!(
                "the grid is {dimensions}-dimensional, but the workgroup {workgroup:?} or the offset {offset:?} has \
                 more dimensions"
            ));
        }
        Ok(Geometry {
            grid,
            workgroup,
            offset,
            dimensions,
            wave_size,
        })
    }
}

fn items_in(workgroups: u32, size: u32) -> Result<u32, String> {
    let limit = u32::MAX;
    workgroups.checked_mul(size).ok_or_else(|| {
        format!("{workgroups} workgroups of {size} are more than {limit} work-items")
    })
}

/// Spends the work-items on x first, since neighbours in x are usually neighbours in memory.
fn suitable_workgroup(grid: [u32; 3], signature: &Signature) -> [u32; 3] {
    let mut room = signature
        .max_workgroup_items
        .unwrap_or(MAX_WORKGROUP_ITEMS)
        .min(USUAL_WORKGROUP);
    grid.map(|items| {
        let fits = |&size: &u32| !signature.whole_workgroups || items % size == 0;
        let size = (1..=room.min(items)).rev().find(fits).unwrap_or(1);
        room /= size;
        size
    })
}
