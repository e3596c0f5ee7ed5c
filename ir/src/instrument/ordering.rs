//! Works out whether a kernel's barriers hand its writes over.
//!
//! In SFIR a barrier always does. In machine code it only makes waves meet. A write is handed over if
//! its wave has waited for it before it arrives, and, where a workgroup is split between caches, if
//! the reader invalidates its own afterwards.
//!
//! The analysis goes forwards over the kernel, with a set of `Risks` that only grows where paths
//! join. So it finds every barrier that fails on some path, and perhaps some that fail on none.

use crate::*;

/// In which memories every barrier of a kernel orders the stores before it with what follows.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Handover {
    pub group: bool,
    pub global: bool,
}

impl Handover {
    /// `kernel` is as it was lifted for checking.
    pub fn of(kernel: &Kernel) -> Self {
        let mut analysis = Analysis {
            kernel,
            caches: None,
            handover: Self {
                group: true,
                global: true,
            },
            direct: None,
            on_break: vec![None; kernel.labels as usize],
            on_continue: vec![None; kernel.labels as usize],
            has_changed: true,
        };

        // A wave may write and end before the others meet. The checker sees that only in a kernel
        // that acquires, and any may that has an atomic read or waits for another wave.
        let mut entry = Risks {
            has_written: kernel.yields(),
            ..Risks::default()
        };
        kernel.body.each_inst(&mut |inst| {
            if let InstKind::Mark(Mark::Caches(caches), _) = inst.kind {
                analysis.caches = Some(caches);
            } else if let Some((access, _)) = inst.kind.access() {
                entry.has_written |= access.sync.is_some() && !inst.results.is_empty();
            }
        });

        while analysis.caches.is_some() && std::mem::take(&mut analysis.has_changed) {
            analysis.region(&kernel.body, entry);
        }
        analysis.handover
    }
}

/// The upkeep that a check must follow, wave by wave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Followed {
    /// What the GPU asks for.
    pub caches: Caches,
    /// Whether to follow each [`Shared`] memory. In the other, to be ordered is to be visible.
    pub memories: [bool; 2],
}

impl Followed {
    pub(super) fn of(kernel: &Kernel, caches: Option<Caches>, acquires: bool) -> Self {
        let Some(caches) = caches else {
            return Self::default();
        };
        let handover = Handover::of(kernel);
        Self {
            caches,
            memories: [!handover.group, !handover.global || acquires],
        }
    }

    /// Whether it follows `memory`.
    #[inline]
    pub fn has(self, memory: Shared) -> bool {
        self.memories[memory as usize]
    }

    /// Whether it follows any.
    pub fn has_any(self) -> bool {
        self.memories.contains(&true)
    }

    /// Whether the check must hear of `upkeep`.
    pub(super) fn needs(self, upkeep: Upkeep) -> bool {
        match upkeep {
            Upkeep::Completes(memory) => self.has(memory),
            Upkeep::WritesBack | Upkeep::Invalidates(_) => self.has(Shared::Global),
        }
    }
}

/// What may be true of a wave at some point.
#[derive(Clone, Copy, Default, PartialEq)]
struct Risks {
    /// For each [`Shared`] memory: a write is in flight.
    in_flight: [bool; 2],
    /// Global memory has been written.
    has_written: bool,
    /// Since then it has passed a barrier, and not invalidated its cache.
    is_stale: bool,
    /// It has not arrived at the coming barrier.
    has_yet_to_arrive: bool,
}

impl Risks {
    fn or(self, other: Self) -> Self {
        Self {
            in_flight: [0, 1].map(|memory| self.in_flight[memory] | other.in_flight[memory]),
            has_written: self.has_written | other.has_written,
            is_stale: self.is_stale | other.is_stale,
            has_yet_to_arrive: self.has_yet_to_arrive | other.has_yet_to_arrive,
        }
    }
}

struct Analysis<'k> {
    kernel: &'k Kernel,
    caches: Option<Caches>,
    handover: Handover,
    /// The last instruction with [`Mark::Direct`].
    direct: Option<Loc>,
    /// What the jumps to each label bring, if any is reached.
    on_break: Vec<Option<Risks>>,
    on_continue: Vec<Option<Risks>>,
    /// Whether a loop has got more risks than its body was walked with.
    has_changed: bool,
}

impl Analysis<'_> {
    fn region(&mut self, region: &Region, mut risks: Risks) {
        for inst in &region.insts {
            let Some(label) = inst.kind.label() else {
                self.step(inst, &mut risks);
                continue;
            };

            let label = label.0 as usize;
            let inside = self.on_continue[label].map_or(risks, |again| again.or(risks));
            for region in inst.kind.regions() {
                self.region(region, inside);
            }
            self.has_changed |=
                self.on_continue[label].is_some_and(|again| again.or(inside) != inside);

            match self.on_break[label] {
                Some(after) => risks = after,
                None => return,
            }
        }

        let target = match region.exit {
            Exit::Break(label, _) => &mut self.on_break[label.0 as usize],
            Exit::Continue(label, _) => &mut self.on_continue[label.0 as usize],
            Exit::Return | Exit::Trap(..) => return,
        };
        *target = Some(target.map_or(risks, |known| known.or(risks)));
    }

    fn step(&mut self, inst: &Inst, risks: &mut Risks) {
        if let Some((access, kind)) = inst.kind.access() {
            let Some(memory) = Shared::of(self.kernel, access.space) else {
                return;
            };
            if kind != AccessKind::Read {
                risks.in_flight[memory as usize] |= self.direct != Some(inst.loc);
                risks.has_written |= memory == Shared::Global;
            } else if memory == Shared::Global && access.sync.is_none() && risks.is_stale {
                self.handover.global = false;
            }
            return;
        }

        match inst.kind {
            InstKind::Mark(Mark::Direct, _) => self.direct = Some(inst.loc),
            InstKind::Mark(Mark::Caches(_), _) => risks.has_yet_to_arrive = true,
            InstKind::Mark(Mark::Upkeep(Upkeep::Completes(memory)), _) => {
                risks.in_flight[memory as usize] = false;
            }
            InstKind::Mark(Mark::Upkeep(Upkeep::Invalidates(_)), _) => risks.is_stale = false,
            InstKind::Barrier(Barrier::Arrive) => self.arrive(risks),
            InstKind::Barrier(Barrier::Whole | Barrier::Wait) => {
                if risks.has_yet_to_arrive {
                    self.arrive(risks);
                }
                let is_split = self.caches.is_some_and(|caches| caches.splits_workgroups);
                risks.is_stale |= is_split && risks.has_written;
                risks.has_yet_to_arrive = true;
            }
            _ => {}
        }
    }

    fn arrive(&mut self, risks: &mut Risks) {
        self.handover.group &= !risks.in_flight[Shared::Group as usize];
        self.handover.global &= !risks.in_flight[Shared::Global as usize];
        risks.has_yet_to_arrive = false;
    }
}
