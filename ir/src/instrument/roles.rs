//! Works out the part that each access plays in ordering others.
//!
//! In SFIR that is all stated. Machine code hides some of it: an atomic load or store may be the same
//! instruction as a plain one, and a relaxed atomic the same as one that orders.

use crate::waiting::Polls;
use crate::*;
use rustc_hash::FxHashSet;

/// What an access may be or do, beyond what its [`Sync`] says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    /// If it looks plain, the widest scope at which it may be atomic all the same.
    pub unmarked: Option<Scope>,
    /// What it says of the unmarked stores to its address.
    pub watch: Watch,
    /// See [`Mark::Direct`].
    pub is_direct: bool,
    /// Whether it is an update that may seem to listen only because its result goes to the stack, or
    /// to another caller, as all do in unoptimised code.
    pub may_be_ignored: bool,
}

/// Whether a read is the kind that programs pair with an atomic store.
///
/// An update that accumulates is not, since the store would wipe out some of them. Taking it for one
/// would hide a histogram that is cleared while others count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Watch {
    /// No.
    #[default]
    Never,
    /// It may take a lock, so it pairs with a store that its own wave makes later.
    Claims,
    /// Only if its operand, which its probe has, is 0. Then it changes nothing.
    IfZero,
    /// Yes.
    Always,
}

/// The roles of a kernel's accesses.
#[derive(Default)]
pub struct Roles {
    is_machine_code: bool,
    /// Present if the kernel was lifted for checking.
    pub caches: Option<Caches>,
    polls: Polls,
    /// Whether it stores to private memory, where values are not followed.
    has_stack: bool,
    /// The instructions that have [`Mark::Direct`].
    direct: FxHashSet<Loc>,
    /// Those that were lifted to a compare-and-swap, and perhaps to more.
    swapping: FxHashSet<Loc>,
    /// For each [`Shared`] memory, the widest scope at which a plain store may be atomic. That counts
    /// only if something watches.
    unmarked_stores: [Option<Scope>; 2],
}

impl Roles {
    pub fn of(kernel: &Kernel, is_used: &[bool]) -> Self {
        let mut roles = Self {
            is_machine_code: kernel.signature.amd_abi,
            ..Self::default()
        };
        kernel.body.each_inst(&mut |inst| match inst.kind {
            InstKind::Mark(Mark::Caches(caches), _) => roles.caches = Some(caches),
            InstKind::Store(access, _) => {
                roles.has_stack |= Shared::of(kernel, access.space).is_none();
            }
            InstKind::Mark(Mark::Direct, _) => _ = roles.direct.insert(inst.loc),
            InstKind::Atomic {
                expected: Some(_), ..
            } => _ = roles.swapping.insert(inst.loc),
            _ => {}
        });
        if roles.caches.is_some() {
            roles.polls = Polls::of(kernel);
        }

        kernel.body.each_inst(&mut |inst| {
            if let Some((access, _)) = inst.kind.access()
                && let Some(memory) = Shared::of(kernel, access.space)
                && roles.listens(inst, is_used)
                && roles.watch(inst) != Watch::Never
            {
                roles.unmarked_stores[memory as usize] = match memory {
                    Shared::Global if kernel.signature.unmarked_atomic_stores => {
                        Some(Scope::Device)
                    }
                    _ => roles.hidden_scope(access.space),
                };
            }
        });
        roles
    }

    /// The scope at which neither atomic loads nor atomic stores in `space` have a mark.
    fn hidden_scope(&self, space: Space) -> Option<Scope> {
        let caches = self.caches?;
        (space != Space::Global || caches.hides_workgroup_scope).then_some(Scope::Workgroup)
    }

    /// Whether `inst` is a read that can learn of a release.
    pub fn listens(&self, inst: &Inst, is_used: &[bool]) -> bool {
        let (Some((access, _)), Some(result)) = (inst.kind.access(), inst.results.first()) else {
            return false;
        };
        if access.sync.is_none() {
            return self.polls.flags.contains(result) && self.hidden_scope(access.space).is_some();
        }

        // Machine code does not say which atomics are meant to order, but a program cannot rely on one
        // whose result it ignores. Nor can it on a counter that only hands out slots, or on the retry
        // of an update. Whoever comes first there does so by luck.
        match inst.kind {
            InstKind::Atomic { op, .. } if self.caches.is_some() => {
                let must_steer = matches!(
                    op,
                    AtomicOp::Apply(Op::Add | Op::Sub) | AtomicOp::CompareSwap
                ) || self.swapping.contains(&inst.loc);
                self.direct.contains(&inst.loc)
                    && is_used[result.index()]
                    && (!must_steer || self.polls.steering.contains(result))
            }
            _ => !self.is_machine_code || is_used[result.index()],
        }
    }

    /// What a read that listens says of unmarked stores.
    fn watch(&self, inst: &Inst) -> Watch {
        let InstKind::Atomic { op, .. } = inst.kind else {
            return Watch::Always;
        };
        match op {
            // Without the marks of a lift for checking, doubt counts for the program.
            _ if self.caches.is_none() => Watch::Always,
            _ if self.polls.awaited.contains(&inst.results[0]) => Watch::Always,
            AtomicOp::CompareSwap => Watch::Claims,
            _ if self.swapping.contains(&inst.loc) => Watch::Never,
            AtomicOp::Swap => Watch::Always,
            AtomicOp::Apply(Op::Add | Op::Sub | Op::Or | Op::Xor) => Watch::IfZero,
            _ => Watch::Never,
        }
    }

    /// The role of `inst`, which makes `access` in `memory`.
    pub fn role(&self, inst: &Inst, access: &Access, memory: Shared, listens: bool) -> Role {
        let unmarked_stores = self.unmarked_stores[memory as usize];
        let unmarked = match inst.kind {
            _ if access.sync.is_some() => None,
            InstKind::Store(..) => unmarked_stores,
            _ => self.hidden_scope(access.space).filter(|_| listens),
        };
        let watch = if listens && unmarked_stores.is_some() {
            self.watch(inst)
        } else {
            Watch::Never
        };
        let accumulates = matches!(inst.kind, InstKind::Atomic { op, .. } if op != AtomicOp::Swap);
        Role {
            may_be_ignored: accumulates && listens && self.has_stack && self.caches.is_some(),
            unmarked,
            watch,
            is_direct: self.direct.contains(&inst.loc),
        }
    }
}
