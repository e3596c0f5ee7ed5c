//! Walks a kernel and puts each probe before or after the instruction that it tells of.

use super::ordering::Followed;
use super::survey::Survey;
use super::{Event, Site, Touch, Watch};
use crate::*;

/// Whom the probes are for, which decides where they go.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Checking {
        survey: &'a Survey,
        /// See [`super::Instrumented::acquires`].
        acquires: bool,
        followed: Followed,
    },
    Tracing,
}

/// A kernel, and the probes that have been put into it.
pub struct Inserter<'a> {
    kernel: Kernel,
    sites: Vec<Site>,
    purpose: Purpose<'a>,
}

/// What goes around one instruction.
#[derive(Default)]
struct Probes {
    /// What `before` needs computed.
    operands: Vec<Inst>,
    before: Option<Inst>,
    after: Vec<Inst>,
}

impl<'a> Inserter<'a> {
    /// Probes the whole kernel.
    pub fn run(mut kernel: Kernel, purpose: Purpose<'a>) -> (Kernel, Vec<Site>) {
        let body = std::mem::take(&mut kernel.body.insts);
        let mut inserter = Self {
            kernel,
            sites: Vec::new(),
            purpose,
        };
        inserter.kernel.body.insts = inserter.with_probes(body);
        (inserter.kernel, inserter.sites)
    }

    fn with_probes(&mut self, insts: Vec<Inst>) -> Vec<Inst> {
        let mut probed = Vec::new();
        let mut rest = insts.into_iter();
        let mut last_access = None;
        while let Some(mut inst) = rest.next() {
            for region in inst.kind.regions_mut() {
                region.insts = self.with_probes(std::mem::take(&mut region.insts));
            }

            let probes = match self.purpose {
                Purpose::Checking {
                    survey,
                    acquires,
                    followed,
                } => {
                    let is_first_part = last_access != Some(inst.loc);
                    self.check(
                        &inst,
                        is_first_part,
                        rest.as_slice(),
                        survey,
                        acquires,
                        followed,
                    )
                }
                Purpose::Tracing => self.trace(&inst),
            };
            if inst.kind.access().is_some() {
                last_access = Some(inst.loc);
            }

            probed.extend(probes.operands);
            probed.extend(probes.before);
            // Shadows need some of the marks, and drop those themselves.
            let is_spent = |mark: &Mark| !matches!(mark, Mark::Decides | Mark::Detour(_));
            if !matches!(&inst.kind, InstKind::Mark(mark, _) if is_spent(mark)) {
                probed.push(inst);
            }
            probed.extend(probes.after);
        }
        probed
    }

    /// The checker's probes for `inst`, which `rest` follows in its region.
    fn check(
        &mut self,
        inst: &Inst,
        is_first_part: bool,
        rest: &[Inst],
        survey: &Survey,
        acquires: bool,
        followed: Followed,
    ) -> Probes {
        let mut probes = Probes::default();

        if let Some((access, kind)) = inst.kind.access() {
            if !survey.is_launch_constant(access) {
                let mut same_place = rest.iter().take_while(|later| later.loc == inst.loc);
                let touch = Touch {
                    is_first_part,
                    is_last_part: !same_place.any(|later| later.kind.access().is_some()),
                    ..survey.touch(&self.kernel, inst, access, kind)
                };
                let stored = match inst.kind {
                    InstKind::Store(_, value) => Some(value),
                    InstKind::Atomic {
                        op,
                        value,
                        expected,
                        ..
                    } if touch.is_masked => {
                        let mut out = Writer::new(&mut self.kernel, inst.loc);
                        let changed = match (op, expected) {
                            (_, Some(expected)) => out.op(Op::Xor, Type::U32, &[value, expected]),
                            (AtomicOp::Apply(Op::And), _) => out.op(Op::Not, Type::U32, &[value]),
                            _ => value,
                        };
                        probes.operands = out.insts;
                        Some(changed)
                    }
                    InstKind::Atomic { value, .. } if touch.role.watch == Watch::IfZero => {
                        Some(value)
                    }
                    _ => None,
                };
                let event = Event::Access(touch);
                probes.before = Some(self.probe(inst.loc, event, Some(*access), stored));
            }
            return probes;
        }

        match inst.kind {
            InstKind::Mark(Mark::Upkeep(upkeep), _) if followed.needs(upkeep) => {
                probes.before = Some(self.probe(inst.loc, Event::Upkeep(upkeep), None, None));
            }
            // A fence orders nothing in a kernel that never acquires, and upkeep says more.
            InstKind::Fence(sync) if acquires && survey.roles.caches.is_none() => {
                probes.before = Some(self.probe(inst.loc, Event::Fence(sync), None, None));
            }
            InstKind::Mark(Mark::Mistake(ref mistake), _) => {
                let event = Event::Mistake(mistake.clone());
                probes.before = Some(self.probe(inst.loc, event, None, None));
            }
            InstKind::Barrier(Barrier::Arrive)
                if self.kernel.whole_waves && !waits_at_once(rest, followed) =>
            {
                probes.before = Some(self.probe(inst.loc, Event::Arrive, None, None));
            }
            InstKind::Barrier(Barrier::Whole | Barrier::Wait) => {
                probes
                    .after
                    .push(self.probe(inst.loc, Event::Resume, None, None));
            }
            _ => {}
        }
        probes
    }

    /// The tracer's probe for `inst`. It comes afterwards, so that it can show the result.
    fn trace(&mut self, inst: &Inst) -> Probes {
        let mut probes = Probes::default();
        let Some(name) = traced_name(&inst.kind) else {
            return probes;
        };
        let mut shown = match inst.kind {
            InstKind::Store(_, stored) => Some(stored),
            _ => inst.results.first().copied(),
        };
        let ty = shown.map(|value| self.kernel.type_of(value));

        // A probe carries only numbers.
        if let (Some(flag), Some(Type::Bool)) = (shown, ty) {
            let number = self.kernel.new_value(Type::U32);
            probes.after.push(Inst {
                kind: InstKind::Pure {
                    op: Op::ToU32,
                    ty: Type::Bool,
                    args: Args::from_slice(&[flag]),
                },
                results: Args::from_slice(&[number]),
                loc: inst.loc,
            });
            shown = Some(number);
        }

        let access = inst.kind.access().map(|(access, _)| *access);
        let space_and_size = access.map(|access| (access.space, access.cell.size()));
        let event = Event::Step(name, ty, space_and_size);
        probes
            .after
            .push(self.probe(inst.loc, event, access, shown));
        probes
    }

    /// Numbers a new site, and makes its probe.
    fn probe(
        &mut self,
        loc: Loc,
        event: Event,
        access: Option<Access>,
        value: Option<Value>,
    ) -> Inst {
        let site = self.sites.len() as u32;
        self.sites.push(Site { loc, event });
        Inst {
            kind: InstKind::Probe {
                site,
                access,
                value,
            },
            results: Args::new(),
            loc,
        }
    }
}

/// What a trace calls the instruction, if it shows it at all.
fn traced_name(kind: &InstKind) -> Option<String> {
    Some(match kind {
        InstKind::Pure { op, .. } => op.info().name.into(),
        InstKind::Wave { op, .. } => op.info().name.into(),
        InstKind::Matrix { .. } => "matrix_product".into(),
        InstKind::Query(_) => "query".into(),
        InstKind::Load(_) => "load".into(),
        InstKind::Store(..) => "store".into(),
        InstKind::Atomic { op, .. } => format!("atomic_{}", op.name()),
        InstKind::Fence(_) => "fence".into(),
        InstKind::Barrier(Barrier::Whole | Barrier::Wait) => "barrier".into(),
        _ => return None,
    })
}

/// Whether these instructions wait at a barrier before they can touch memory or wait for a write.
fn waits_at_once(insts: &[Inst], followed: Followed) -> bool {
    let is_inert = |kind: &InstKind| match kind {
        InstKind::Mark(Mark::Upkeep(Upkeep::Completes(memory)), _) => !followed.has(*memory),
        InstKind::Mark(..) => true,
        _ => kind.is_removable(),
    };
    let first_effect = insts.iter().find(|inst| !is_inert(&inst.kind));
    first_effect.is_some_and(|inst| inst.kind == InstKind::Barrier(Barrier::Wait))
}
