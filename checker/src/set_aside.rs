//! Keeps what the checker knows of a workgroup that has yielded, while others run.

use crate::observer::{Barriers, Checker};
use crate::order::WorkgroupOrder;
use crate::values::{Detours, Stored};
use rustc_hash::FxHashMap;
use std::mem::swap;
use wavejit_memory::{AllocError, Written};

/// What the checker knows of one workgroup's arrays and values.
struct Arrays {
    written: Written,
    undefined: Stored,
    detours: Detours,
    /// Their pages in the shadow. A workgroup can take over those of one that has ended, since all
    /// stamps from before its start count as settled there.
    page_tables: Vec<Vec<u32>>,
}

struct Workgroup {
    arrays: Arrays,
    barriers: Barriers,
    order: WorkgroupOrder,
}

pub struct SetAside {
    /// By their positions in the order in which workgroups start.
    workgroups: FxHashMap<u64, Workgroup>,
    /// What no workgroup is using.
    free: Vec<Arrays>,
    /// The size of a workgroup's arrays.
    array_bytes: u64,
}

impl SetAside {
    pub fn new(array_bytes: u64) -> Self {
        Self {
            workgroups: FxHashMap::default(),
            free: Vec::new(),
            array_bytes,
        }
    }
}

impl Checker<'_> {
    /// Puts the running workgroup's state away, and leaves the checker ready for another to start.
    pub fn put_aside(&mut self, position: u64) -> Result<(), AllocError> {
        let mut arrays = match self.set_aside.free.pop() {
            Some(arrays) => arrays,
            None => Arrays {
                written: Written::new(self.set_aside.array_bytes)?,
                undefined: Stored::default(),
                detours: Detours::default(),
                page_tables: vec![Vec::new(); self.arrays.len()],
            },
        };
        self.swap_arrays(&mut arrays);

        let workgroup = Workgroup {
            arrays,
            barriers: self.barriers.clone(),
            order: self.order.set_aside(),
        };
        self.set_aside.workgroups.insert(position, workgroup);
        Ok(())
    }

    /// Brings a workgroup's state back, and says whether it had been put away.
    pub fn try_resume(&mut self, position: u64) -> bool {
        let Some(mut workgroup) = self.set_aside.workgroups.remove(&position) else {
            return false;
        };
        self.swap_arrays(&mut workgroup.arrays);
        self.set_aside.free.push(workgroup.arrays);
        self.barriers = workgroup.barriers;
        self.order.resume(position as usize, workgroup.order);
        true
    }

    fn swap_arrays(&mut self, other: &mut Arrays) {
        swap(&mut self.written, &mut other.written);
        swap(&mut self.values.in_arrays, &mut other.undefined);
        swap(&mut self.values.detours, &mut other.detours);
        self.shadow.swap_page_tables(&mut other.page_tables);
    }
}
