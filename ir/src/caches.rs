//! How a GPU's caches and counters stand between a write and another wave, for the checker.
//!
//! Machine code states no memory order. Barriers and atomics say which access comes first. That the
//! later one also *sees* an earlier write is the work of other instructions, the [`Upkeep`], and
//! which of them it takes depends on the [`Caches`]. The facts are those of the memory model in
//! LLVM's AMDGPU guide.

use crate::{Kernel, Scope, Sharing, Space};

/// What a kernel's GPU, in the kernel's mode, asks of code that hands data over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caches {
    /// Whether the waves of a workgroup may have different first caches. If not, they see each
    /// other's accesses to global memory in order, with no upkeep.
    pub splits_workgroups: bool,
    /// Whether a write without a scope may stay in a cache that other workgroups do not share.
    pub holds_writes: bool,
    /// Whether an atomic load or store at workgroup scope is the same instruction as a plain one.
    pub hides_workgroup_scope: bool,
}

/// The memories that waves share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Shared {
    Group,
    Global,
}

impl Shared {
    /// Both, in the order of their numbers.
    pub const ALL: [Self; 2] = [Self::Group, Self::Global];

    /// The one that `space` is in, if any.
    pub fn of(kernel: &Kernel, space: Space) -> Option<Self> {
        match space {
            Space::Global => Some(Self::Global),
            Space::Array(array) if kernel.array(array).sharing == Sharing::Group => {
                Some(Self::Group)
            }
            Space::Array(_) | Space::Kernarg => None,
        }
    }
}

/// What a wave does to make writes visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upkeep {
    /// None of its writes to this memory is in flight any more.
    Completes(Shared),
    /// It writes back what [`Caches::holds_writes`] tells of.
    WritesBack,
    /// It empties the caches between itself and the others in this scope.
    Invalidates(Scope),
}
