//! What each generation counts, what returns in order, and what each wait waits for.
//!
//! A wait stalls until a counter of unfinished operations is at most some count. Operations of one
//! *queue* share a counter. If they finish in order, one that has `n` behind it keeps the counter
//! above `n` until it is done, whatever else that counter counts. So a wait for `n` or less covers
//! it. If they do not, only a wait for 0 covers any.
//!
//! | Queue | gfx12 | gfx11 | gfx9 | In order |
//! |---|---|---|---|---|
//! | `Vector` | `loadcnt` | `vmcnt` | `vmcnt`, with stores | Yes |
//! | `Group` | `dscnt` | `lgkmcnt` | `lgkmcnt` | Yes |
//! | `FlatGroup` | | | `lgkmcnt` | No |
//! | `Scalar` | `kmcnt` | `lgkmcnt` | `lgkmcnt` | No |
//! | `Message` | `kmcnt` | `lgkmcnt` | `lgkmcnt` | Yes |
//!
//! `storecnt` and `vscnt` count nothing that writes a register, so they have no queue.

use crate::amdgpu::Isa;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::instruction::Unit;
use crate::amdgpu::meanings::Meaning;
use crate::amdgpu::meanings::memory::Transfer;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// Global, scratch and buffer accesses, and flat ones in the lanes that miss group memory.
    Vector,
    /// The data share's instructions, and after gfx9 flat accesses in the other lanes.
    Group,
    /// Those flat accesses on gfx9.
    FlatGroup,
    /// Scalar loads, and `s_memtime`.
    Scalar,
    /// `s_sendmsg_rtn`.
    Message,
}

use Queue::*;

impl Queue {
    /// The queues that `operation` joins.
    pub fn joined_by(operation: &Operation, isa: Isa) -> &'static [Self] {
        match operation.instruction.unit {
            Unit::Scalar if operation.row.name.starts_with("s_sendmsg") => &[Message],
            Unit::Scalar | Unit::Vector | Unit::Packed => &[],
            Unit::ScalarMemory => &[Scalar],
            Unit::Ds => &[Group],
            Unit::Flat if isa.is_gfx9() => &[Vector, FlatGroup],
            Unit::Flat if counts_as_store(operation) => &[Group],
            Unit::Flat => &[Vector, Group],
            _ if !isa.is_gfx9() && counts_as_store(operation) => &[],
            Unit::Global | Unit::Scratch | Unit::Buffer => &[Vector],
        }
    }

    pub fn is_in_order(self) -> bool {
        !matches!(self, FlatGroup | Scalar)
    }

    /// Whether a load may follow another to the same register. gfx12 counts its vector loads in
    /// order, but writes their data as it comes.
    pub fn writes_in_order(self, isa: Isa) -> bool {
        self.is_in_order() && (self, isa) != (Vector, Isa::Gfx12)
    }

    /// The most that its counter holds. The wave stalls before it would pass that, so each operation
    /// that joins the queue is also a wait for this count.
    pub fn capacity(self, isa: Isa) -> u32 {
        match (self, isa) {
            (Vector, _) | (_, Isa::Gfx11) | (Group, Isa::Gfx12) => 63,
            (_, Isa::Gfx12) => 31,
            _ => 15,
        }
    }

    /// The count that `operation` waits for on this queue's counter, if that covers anything.
    pub fn awaited_by(self, operation: &Operation, isa: Isa) -> Option<u32> {
        if !matches!(operation.row.meaning, Meaning::Hint) {
            return None;
        }

        let immediate = operation.instruction.literal;
        let count = match (operation.row.name, isa, self) {
            // gfx12 keeps the old instruction, but ignores its operand.
            ("s_wait_idle", ..) | ("s_waitcnt", Isa::Gfx12, _) => 0,
            ("s_waitcnt", Isa::Gfx11, Vector) => immediate >> 10,
            ("s_waitcnt", Isa::Gfx11, _) => immediate >> 4,
            ("s_waitcnt", _, Vector) => immediate & 0xf | immediate >> 14 << 4,
            ("s_waitcnt", ..) => immediate >> 8,
            ("s_wait_loadcnt_dscnt", _, Vector) => immediate >> 8,
            ("s_wait_loadcnt" | "s_waitcnt_vmcnt", _, Vector)
            | ("s_wait_dscnt" | "s_wait_loadcnt_dscnt" | "s_wait_storecnt_dscnt", _, Group)
            | ("s_wait_kmcnt", _, Scalar | Message)
            | ("s_waitcnt_lgkmcnt", _, Group | Scalar | Message) => immediate,
            _ => return None,
        };

        // A field is as wide as its counter.
        let count = count & self.capacity(isa);
        (count == 0 || self.is_in_order()).then_some(count)
    }

    /// The instruction that waits for `count`.
    pub fn wait_in_assembly(self, isa: Isa, count: u32) -> String {
        match (isa, self) {
            (Isa::Gfx12, Vector) => format!("s_wait_loadcnt {count}"),
            (Isa::Gfx12, Group | FlatGroup) => format!("s_wait_dscnt {count}"),
            (Isa::Gfx12, Scalar | Message) => format!("s_wait_kmcnt {count}"),
            (_, Vector) => format!("s_waitcnt vmcnt({count})"),
            _ => format!("s_waitcnt lgkmcnt({count})"),
        }
    }
}

/// Whether a vector access goes to the counter of stores, where there is one. An invalidation of a
/// cache counts as a load.
fn counts_as_store(operation: &Operation) -> bool {
    let name = operation.row.name;
    match operation.row.meaning {
        Meaning::Memory(Transfer::Atomic { .. }) => !operation.instruction.returns,
        _ => name.contains("_store_") || name.starts_with("global_wb"),
    }
}
