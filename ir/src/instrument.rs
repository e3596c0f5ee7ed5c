//! Puts probes into a kernel, for the checker or the tracer. Both engines run the result.

use crate::*;
use std::collections::HashMap;
use std::sync::Arc;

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
                    let value = if let InstKind::Store(_, value) = inst.kind { Some(value) } else { None };
                    out.push(probe(
                        Event::Access(survey.touch(kernel, inst, access, kind)),
                        Some(*access),
                        value,
                    ));
                }
                (&InstKind::Fence(sync), _) if acquires => out.push(probe(Event::Fence(sync), None, None)),
                (InstKind::Barrier(Barrier::Arrive), _) if kernel.whole_waves && !waits_at_once(rest) => {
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
                let kind = InstKind::Pure { op: Op::ToU32, ty: Type::Bool, args: Args::from_slice(&[flag]) };
                after.push(Inst { kind, results: value.into_iter().collect(), loc: inst.loc });
            }
            let access = inst.kind.access().map(|(access, _)| *access);
            after.push(this.probe(
                inst.loc,
                Event::Step(name, ty, access.map(|access| (access.space, access.cell.size()))),
                access,
                value,
            ));
            after
        })
    }

    fn new(kernel: &Kernel, acquires: bool, mut visit: impl Visit) -> Self {
        let mut this = Self { kernel: kernel.clone().into(), sites: Vec::new(), acquires };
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
            inst.kind.regions_mut().for_each(|region| self.region(region, visit));
            let after = visit(self, &inst, rest.as_slice(), &mut region.insts);
            region.insts.push(inst);
            region.insts.extend(after);
        }
    }

    fn probe(&mut self, loc: Loc, event: Event, access: Option<Access>, value: Option<Value>) -> Inst {
        self.sites.push(Site { loc, event });
        Inst {
            kind: InstKind::Probe { site: self.sites.len() as u32 - 1, access, value },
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

fn is_private(kernel: &Kernel, access: &Access) -> bool {
    matches!(access.space, Space::Array(array) if kernel.array(array).sharing == Sharing::Private)
}

/// See [`Survey::is_spilled`]. Lifted code writes a register in the first arm of a select or of an `if`.
fn spilled(kernel: &Kernel) -> Vec<bool> {
    let (mut copy_of, mut spilled) = (vec![None; kernel.types.len()], vec![false; kernel.types.len()]);
    kernel.body.each_inst(&mut |inst| match &inst.kind {
        InstKind::Pure { op: Op::Select, args, .. } => copy_of[inst.results[0].index()] = Some(args[1]),
        InstKind::If { label, then, .. } if matches!(then.exit, Exit::Break(to, _) if to == *label) => {
            inst.results
                .iter()
                .zip(then.exit.args())
                .for_each(|(result, &arg)| copy_of[result.index()] = Some(arg));
        }
        InstKind::Store(access, value) if kernel.whole_waves && is_private(kernel, access) => {
            let mut next = Some(*value);
            while let Some(value) = next.filter(|value| !std::mem::replace(&mut spilled[value.index()], true))
            {
                next = copy_of[value.index()];
            }
        }
        _ => {}
    });
    spilled
}

/// What the probe of an access needs to know of the rest of the kernel.
struct Survey {
    is_machine_code: bool,
    is_used: Vec<bool>,
    constants: Vec<Option<u64>>,
    /// The values that machine code stores in private memory, and those that they are plain copies of.
    is_spilled: Vec<bool>,
    /// The sum of the constants that were added to make each value.
    added: Vec<i64>,
    /// The result and the constant offset of each load that a machine instruction was lifted to.
    loads: HashMap<(Loc, Space), Vec<(Value, i64)>>,
}

impl Survey {
    fn of(kernel: &Kernel) -> Self {
        let values = kernel.types.len();
        let (is_used, added) = (vec![false; values], vec![0; values]);
        let mut this = Self {
            is_machine_code: kernel.whole_waves,
            is_used,
            constants: vec![None; values],
            is_spilled: spilled(kernel),
            added,
            loads: HashMap::new(),
        };
        kernel
            .body
            .each_exit(&mut |exit| exit.args().iter().for_each(|arg| this.is_used[arg.index()] = true));
        kernel.body.each_inst(&mut |inst| {
            inst.kind.each_operand(|operand| this.is_used[operand.index()] = true);
            let Some(&result) = inst.results.first() else { return };
            this.constants[result.index()] = this.fold(&inst.kind);
            match &inst.kind {
                InstKind::Const(bits) => this.added[result.index()] = *bits as i64,
                InstKind::Pure { op: Op::Add, args, .. } => {
                    this.added[result.index()] =
                        this.added[args[0].index()].wrapping_add(this.added[args[1].index()]);
                }
                InstKind::Load(access) if kernel.place(inst.loc).offset.is_some() => {
                    let part = (result, this.offset(access));
                    this.loads.entry((inst.loc, access.space)).or_default().push(part);
                }
                _ => {}
            }
        });
        this
    }

    fn fold(&self, kind: &InstKind) -> Option<u64> {
        match kind {
            InstKind::Const(bits) => Some(*bits),
            InstKind::Pure { op, ty, args } => {
                let [a, b, c] =
                    [0, 1, 2].map(|n| args.get(n).map_or(Some(0), |arg| self.constants[arg.index()]));
                Some(op.eval(*ty, [a?, b?, c?]))
            }
            _ => None,
        }
    }

    fn fixed_address(&self, access: &Access) -> Option<u64> {
        let mut parts = access.base.into_iter().chain(access.index.map(|index| index.0));
        let constant = |value: Value| self.constants[value.index()];
        parts.all(|part| constant(part).is_some()).then(|| access.address(|part| constant(part).unwrap_or(0)))
    }

    /// Whether an access aims at the launch's own bytes, which are written and cannot change.
    fn is_launch_constant(&self, access: &Access) -> bool {
        let is_constant =
            |at: u64| (address::KERNARG..address::QUEUE + (1 << address::WINDOW_BITS)).contains(&at);
        access.space == Space::Kernarg
            || access.space == Space::Global && self.fixed_address(access).is_some_and(is_constant)
    }

    fn offset(&self, access: &Access) -> i64 {
        access.address(|value| self.added[value.index()] as u64) as i64
    }

    /// Machine code does not say which atomics acquire, but a program cannot rely on one whose result it ignores.
    fn listens(&self, inst: &Inst) -> bool {
        inst.kind.access().is_some_and(|(access, _)| access.sync.is_some())
            && inst
                .results
                .first()
                .is_some_and(|result| !self.is_machine_code || self.is_used[result.index()])
    }

    fn acquires(&self, kernel: &Kernel) -> bool {
        let (mut listens, mut acquires) = (false, false);
        kernel.body.each_inst(&mut |inst| {
            listens |= self.listens(inst);
            let sync = match inst.kind {
                InstKind::Fence(sync) => Some(sync),
                _ => inst.kind.access().filter(|_| self.listens(inst)).and_then(|(access, _)| access.sync),
            };
            acquires |= sync.is_some_and(|sync| sync.order.acquires());
        });
        listens && acquires
    }

    fn touch(&self, kernel: &Kernel, inst: &Inst, access: &Access, kind: AccessKind) -> Touch {
        let all = self.loads.get(&(inst.loc, access.space)).map_or(&[][..], Vec::as_slice);
        let parts = all.iter().position(|part| inst.results.first() == Some(&part.0)).map(|own| {
            // The parts are near one another, and a 32-bit index wraps.
            let distance = |part: &(Value, i64)| i64::from(part.1.wrapping_sub(all[own].1) as i32);
            [&all[..own], &all[own + 1..]].map(|parts| parts.iter().map(distance).collect())
        });
        let needs_old = match inst.kind {
            InstKind::Atomic { op: AtomicOp::Swap, .. } => self.is_used[inst.results[0].index()],
            // Unoptimised code copies undefined values from one spill slot to another.
            InstKind::Load(_) if is_private(kernel, access) => !self.is_spilled[inst.results[0].index()],
            _ => kind != AccessKind::Write,
        };
        let Access { space, cell, sync, .. } = *access;
        Touch {
            space,
            cell,
            kind,
            sync,
            needs_old,
            listens: self.listens(inst),
            parts: parts.unwrap_or_default(),
        }
    }
}
