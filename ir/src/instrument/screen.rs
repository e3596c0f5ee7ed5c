//! Instruments a kernel for the *screen*: the quick part of a check, which only proves that a launch
//! has no finding.
//!
//! The screen may doubt a launch that is correct, since the exact check then decides. So it needs no
//! places, lanes or origins, and the JIT instruments for it when it has optimised the kernel:
//!
//! 1. `guards` makes each use of an undefined value a trap. By then few are left.
//! 2. `roots` finds the buffer that each address is made from, and `traffic` what is done to each.
//!    A read needs no probe if its buffer is *quiet*: wholly defined, and not written by the launch.
//! 3. `probes` gives one probe to all the accesses in a row whose addresses differ by constants.
//! 4. `phases` finds those in group memory that cannot conflict.

mod guards;
mod phases;
mod probes;
mod roots;
mod traffic;

pub use guards::guard_undefined;
pub use probes::add_probes;

use crate::*;

/// What an address is made from, by adding numbers to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// The pointer at this offset in the argument block.
    Argument(u32),
    /// An address that is part of the code.
    Fixed(u64),
}

/// What the instrumentation needs to know of the launch that the code is for.
pub trait Launch {
    /// Whether `root` points into a buffer, or at the launch's own bytes.
    fn is_pointer(&self, root: Root) -> bool;

    /// Whether reads from `root` need no probe, if the kernel writes only through `written`.
    fn is_quiet(&self, root: Root, written: &[Root]) -> bool;

    /// Whether stores through `root` may pass for atomic ones, if they all store the same value.
    fn may_repeat_stores(&self, root: Root, written: &[Root]) -> bool;
}

/// Accesses of one kind that the same lanes make, each a fixed distance from the probe's address.
#[derive(Clone, Debug)]
pub struct Accesses {
    /// The memory.
    pub space: Space,
    /// What they do. An atomic read counts as a plain one. Writes that cannot conflict with each
    /// other count as updates: atomic ones, and those through [`Probes::repeating`].
    pub kind: AccessKind,
    /// Whether they count as updates, but read nothing.
    pub sets_flag: bool,
    /// Whether they are in group memory, and no access between the same two barriers can conflict
    /// with them.
    pub is_uncontested: bool,
    /// They conflict unless each piece starts at a multiple of this. Two stores of one value leave
    /// different bytes where they only partly overlap.
    pub alignment: u64,
    /// If they are one plain store, its element. The probe then has its value.
    pub stored: Option<Cell>,
    /// The bytes that each lane touches, in rising order.
    pub pieces: Vec<Piece>,
    /// The place of the first of them.
    pub loc: Loc,
}

/// Adjacent bytes.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// From the probe's address to the first.
    pub offset: i64,
    /// How many.
    pub bytes: u64,
}

/// What one of the screen's probes tells of.
#[derive(Clone, Debug)]
pub enum Event {
    /// These are about to be made.
    Accesses(Accesses),
    /// The first wave has passed a barrier.
    Resume,
}

/// The probes of the code for one launch, and what that code assumes.
#[derive(Clone, Debug, Default)]
pub struct Probes {
    /// By the probe's number.
    pub events: Vec<Event>,
    /// The roots whose reads have no probes.
    pub quiet: Vec<Root>,
    /// The roots that are known to be written through. Other writes have no known root.
    pub written: Vec<Root>,
    /// Those of them through which the whole launch stores only one value, as it does a flag.
    pub repeating: Vec<Root>,
    /// Whether the result of an atomic update of global memory is used, so that what the launch does
    /// can depend on the order of its workgroups.
    pub depends_on_order: bool,
    /// Whether an atomic read of global memory has a probe.
    pub has_atomic_reads: bool,
    /// Whether the kernel touches memory between signalling at a barrier and waiting there.
    pub splits_barriers: bool,
}

impl Probes {
    /// Whether the code can serve another launch.
    pub fn suit(&self, launch: &impl Launch) -> bool {
        let (mut quiet, mut repeating) = (self.quiet.iter(), self.repeating.iter());
        quiet.all(|&root| launch.is_quiet(root, &self.written))
            && repeating.all(|&root| launch.may_repeat_stores(root, &self.written))
    }
}

/// A kernel that was lifted for checking, as the JIT is to optimise it for the screen. None if only
/// the exact check can judge it.
pub fn prepare(kernel: &Kernel) -> Option<Kernel> {
    let mut needs_exact = false;
    kernel.body.each_inst(&mut |inst| {
        needs_exact |= match inst.kind {
            InstKind::Mark(Mark::Mistake(_), _) => true,
            // Waves that wait there may have come from different calls.
            InstKind::Barrier(Barrier::Wait) => kernel.place(inst.loc).has_unknown_callers(),
            _ => false,
        };
    });
    // A launch that waits for others cannot be undone and tried again.
    if needs_exact || kernel.yields() {
        return None;
    }

    let mut kernel = kernel.clone();
    drop_marks(&mut kernel.body);
    super::origins::trap_strays(&mut kernel);

    // Where a read is a finding by itself, its guard must be there before the read can be dropped.
    if !super::has_shadows(&kernel) {
        guards::guard_reads(&mut kernel);
    }
    Some(kernel)
}

fn drop_marks(region: &mut Region) {
    region
        .insts
        .retain(|inst| !matches!(inst.kind, InstKind::Mark(..)));
    for inst in &mut region.insts {
        inst.kind.regions_mut().for_each(drop_marks);
    }
}
