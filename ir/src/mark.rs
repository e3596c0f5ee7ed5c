//! What the lifter tells the checker about machine code, beyond what the code computes.
//!
//! Only a kernel that was lifted for checking has marks. Instrumentation turns each into a probe or
//! drops it, so no engine runs one.

use crate::{Caches, Loc, Upkeep};
use std::sync::Arc;

/// A fact that holds in the active lanes when they reach it.
#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    /// The operand becomes EXEC, which is how machine code branches lane by lane.
    Decides,
    /// The instruction has a part in a branch whose arms only compute.
    Detour(Detour),
    /// At the start: the kernel runs with these caches, and all its upkeep of them is marked.
    Caches(Caches),
    /// The wave does this to make writes visible.
    Upkeep(Upkeep),
    /// The instruction's accesses need no upkeep: the wave waits for a write by other means, and a
    /// read goes past the caches.
    Direct,
    /// The instruction breaks a rule of the hardware.
    Mistake(Arc<Mistake>),
}

/// Who takes a branch whose arms only compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detour {
    /// The whole wave, by a jump. No shadow follows that choice.
    OfWave,
    /// Each lane for itself, by EXEC. That keeps its shadow meanwhile, and passes it on as the
    /// condition of a select does.
    OfLanes,
}

/// A rule that machine code breaks, although it runs here as its author meant it to.
#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    /// Which rule.
    pub kind: MistakeKind,
    /// What to tell the user.
    pub detail: String,
    /// An earlier instruction that has a part in it, and what to say of that.
    pub cause: Option<(Loc, String)>,
}

/// The rules of [`Mistake`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MistakeKind {
    /// It touches a register that a load has yet to write.
    MissingWait,
    /// It names a register that the kernel's descriptor does not ask for.
    UndeclaredRegister,
}
