//! Puts probes into a kernel, for the checker or the tracer. Both engines run the result.

mod survey;

use crate::*;
use std::sync::Arc;
use survey::Survey;

/// A probed access.
#[derive(Clone, Debug)]
pub struct Touch {
    /// What its address counts from.
    pub space: Space,
    /// The element's type.
    pub cell: Cell,
    /// What it does.
    pub kind: AccessKind,
    /// Present exactly when it is atomic.
    pub sync: Option<Sync>,
    /// Whether what memory held matters, to the program or to the value left there.
    pub needs_old: bool,
    /// Whether it can learn of a release.
    pub listens: bool,
    /// Where the earlier and the later parts of the same machine load lie, counted from this one.
    pub parts: [Vec<i64>; 2],
}

/// What a probe tells of.
#[derive(Clone, Debug)]
pub enum Event {
    /// An access is about to be made. A store's probe has the value.
    Access(Touch),
    /// A fence.
    Fence(Sync),
    /// The wave arrives at a barrier, and may touch memory before it waits.
    Arrive,
    /// The wave has passed a barrier.
    Resume,
    /// For tracing: an operation, the type of the probe's value if it has one, and the space and size of its access.
    Step(String, Option<Type>, Option<(Space, u32)>),
}

/// One probe.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the types say it all")]
pub struct Site {
    pub loc: Loc,
    pub event: Event,
}

/// A kernel with probes.
pub struct Instrumented {
    /// It does what the original does.
    pub kernel: Arc<Kernel>,
    /// The probes, by number.
    pub sites: Vec<Site>,
    /// Whether anything in it can acquire. If not, only barriers order its accesses.
    pub acquires: bool,
}

impl Order {
    /// Whether it has acquire semantics.
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcqRel)
    }

    /// Whether it has release semantics.
    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcqRel)
    }
}

impl Instrumented {
    /// Probes every access that another work-item can see or that can read unwritten memory, and all that orders them.
    pub fn for_checking(kernel: &Kernel) -> Self {
        let survey = Survey::of(kernel);
        let acquires = survey.acquires(kernel);
        Self::new(kernel, acquires, |this, inst, rest, out| {
            let mut probe = |event, access, value| this.probe(inst.loc, event, access, value);
            match (&inst.kind, inst.kind.access()) {
                (_, Some((access, kind))) if !survey.is_launch_constant(access) => {
                    let value = if let InstKind::Store(_, value) = inst.kind {
                        Some(value)
                    } else {
                        None
                    };
                    out.push(probe(
                        Event::Access(survey.touch(kernel, inst, access, kind)),
                        Some(*access),
                        value,
                    ));
                }
                (&InstKind::Fence(sync), _) if acquires => {
                    out.push(probe(Event::Fence(sync), None, None))
                }
                (InstKind::Barrier(Barrier::Arrive), _)
                    if kernel.whole_waves && !waits_at_once(rest) =>
                {
                    out.push(probe(Event::Arrive, None, None));
                }
                (InstKind::Barrier(Barrier::Whole | Barrier::Wait), _) => {
                    return vec![probe(Event::Resume, None, None)];
                }
                _ => {}
            }
            Vec::new()
        })
    }

    /// Probes every operation but constants and control flow.
    pub fn for_tracing(kernel: &Kernel) -> Self {
        Self::new(kernel, false, |this, inst, _, _| {
            let mut value = inst.results.first().copied();
            let name = match inst.kind {
                InstKind::Pure { op, .. } => op.info().name.into(),
                InstKind::Wave { op, .. } => op.info().name.into(),
                InstKind::Query(_) => "query".into(),
                InstKind::Load(_) => "load".into(),
                InstKind::Store(_, stored) => {
                    value = Some(stored);
                    "store".into()
                }
                InstKind::Atomic { op, .. } => format!("atomic_{}", op.name()),
                InstKind::Fence(_) => "fence".into(),
                InstKind::Barrier(Barrier::Whole | Barrier::Wait) => "barrier".into(),
                _ => return Vec::new(),
            };
            let (ty, mut after) = (value.map(|value| this.kernel.type_of(value)), Vec::new());
            if let Some(flag) = value.filter(|_| ty == Some(Type::Bool)) {
                value = Some(this.kernel_mut().new_value(Type::U32));
                let kind = InstKind::Pure {
                    op: Op::ToU32,
                    ty: Type::Bool,
                    args: Args::from_slice(&[flag]),
                };
                after.push(Inst {
                    kind,
                    results: value.into_iter().collect(),
                    loc: inst.loc,
                });
            }
            let access = inst.kind.access().map(|(access, _)| *access);
            after.push(this.probe(
                inst.loc,
                Event::Step(
                    name,
                    ty,
                    access.map(|access| (access.space, access.cell.size())),
                ),
                access,
                value,
            ));
            after
        })
    }

    fn new(kernel: &Kernel, acquires: bool, mut visit: impl Visit) -> Self {
        let mut this = Self {
            kernel: kernel.clone().into(),
            sites: Vec::new(),
            acquires,
        };
        let mut body = Region {
            insts: std::mem::take(&mut this.kernel_mut().body.insts),
            exit: kernel.body.exit.clone(),
        };
        this.region(&mut body, &mut visit);
        this.kernel_mut().body = body;
        this
    }

    fn kernel_mut(&mut self) -> &mut Kernel {
        Arc::make_mut(&mut self.kernel)
    }

    fn region(&mut self, region: &mut Region, visit: &mut impl Visit) {
        let mut rest = std::mem::take(&mut region.insts).into_iter();
        while let Some(mut inst) = rest.next() {
            inst.kind
                .regions_mut()
                .for_each(|region| self.region(region, visit));
            let after = visit(self, &inst, rest.as_slice(), &mut region.insts);
            region.insts.push(inst);
            region.insts.extend(after);
        }
    }

    fn probe(
        &mut self,
        loc: Loc,
        event: Event,
        access: Option<Access>,
        value: Option<Value>,
    ) -> Inst {
        self.sites.push(Site { loc, event });
        Inst {
            kind: InstKind::Probe {
                site: self.sites.len() as u32 - 1,
                access,
                value,
            },
            results: Args::new(),
            loc,
        }
    }
}

/// Gets an instruction, those that follow it, and those before it, which it may add to. Gives what goes after it.
trait Visit: FnMut(&mut Instrumented, &Inst, &[Inst], &mut Vec<Inst>) -> Vec<Inst> {}
impl<F: FnMut(&mut Instrumented, &Inst, &[Inst], &mut Vec<Inst>) -> Vec<Inst>> Visit for F {}

/// Whether these instructions wait at a barrier before they can touch memory.
fn waits_at_once(insts: &[Inst]) -> bool {
    insts
        .iter()
        .find(|inst| !inst.kind.is_removable())
        .is_some_and(|inst| inst.kind == InstKind::Barrier(Barrier::Wait))
}
