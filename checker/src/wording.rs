//! Puts findings into words.

use crate::calls::Path;
use crate::finding::{Entry, Harm, Problem, Use, Witness};
use crate::order::{Missing, Order};
use wavejit_ir::instrument::undefined::Usage;
use wavejit_ir::instrument::{Event, Instrumented, Touch};
use wavejit_ir::{AccessKind, Loc, Mistake, MistakeKind};
use wavejit_memory::Dispatch;
use wavejit_runtime::{Report, ReportKind, Shuffle, verb};

const UNINITIALISED_READ: &str = "uninitialised read";

/// Something wrong with a launch, which does not end it.
#[derive(Clone, Debug)]
pub struct Finding {
    /// One occurrence: the later access, if it is a race.
    pub report: Report,
    /// The access that this one races with, the barrier that an earlier wave waited at, or the load
    /// that was not waited for. Its title is that of a note.
    pub earlier: Option<Report>,
    /// Where the value that was read does harm. Its title is that of a note too.
    pub used: Option<Report>,
    /// How often it occurred at these places.
    pub count: u64,
}

/// What it takes to put a witness into words.
pub struct Reporter<'a> {
    pub program: &'a Instrumented,
    pub dispatch: &'a Dispatch<'a>,
    pub order: &'a Order,
    pub shuffle: &'a Shuffle,
}

impl Reporter<'_> {
    pub fn finding(&self, entry: &Entry) -> Finding {
        let mut finding = self.in_words(entry);

        // A path is its witness's, and a report may be of another instruction than that.
        let fill_in =
            |report: Option<&mut Report>, witness: Option<Witness>, path: &Option<Path>| {
                if let (Some(report), Some(witness), Some(path)) = (report, witness, path)
                    && let Some(site) = &mut report.site
                    && site.place == *self.program.kernel.place(witness.loc(self.program))
                {
                    site.place.fill_in_callers(path);
                }
            };
        let (paths, used) = (&entry.paths, entry.used.map(|used| used.witness));
        fill_in(Some(&mut finding.report), Some(entry.later), &paths.later);
        fill_in(finding.earlier.as_mut(), entry.earlier, &paths.earlier);
        fill_in(finding.used.as_mut(), used, &paths.used);
        finding
    }

    fn in_words(&self, entry: &Entry) -> Finding {
        let later = entry.later;
        let only = |report| Finding {
            report,
            earlier: None,
            used: None,
            count: entry.count,
        };

        let mut finding = match entry.problem {
            Problem::Race | Problem::Collision => {
                let mut report = self.access(ReportKind::DataRace, "data race", later);
                let title = match entry.earlier {
                    _ if entry.problem == Problem::Race => entry
                        .missing
                        .map_or("nothing orders it after this access", Missing::explanation),
                    Some(earlier) if earlier.is_read(self.program) => {
                        report.detail += ", of which all but one lane's update is lost";
                        "another lane of the wave updates it too, from this read"
                    }
                    _ => "another lane of the wave stores there at the same time",
                };
                let earlier = entry.earlier.map(|earlier| self.earlier_access(earlier));
                Finding {
                    earlier: earlier.map(|earlier| titled(earlier, title)),
                    ..only(report)
                }
            }
            Problem::Unwritten => {
                let mut report =
                    self.access(ReportKind::UninitializedRead, UNINITIALISED_READ, later);
                report.detail += ", where nothing was written";
                only(report)
            }
            Problem::ComputedFromRegister(loc) => {
                let detail = "it computes with a register that nothing has written, as when a \
                              variable has no first value";
                only(self.undefined_register(detail.into(), later, loc))
            }
            Problem::Register(start) => {
                let name = &self.program.kernel.place(start).operation;
                let harm = entry.used.map_or("", |used| harm(used.harm));
                let detail = format!("nothing has written register {name}, and its value {harm}");
                return only(self.undefined_register(detail, later, later.loc(self.program)));
            }
            Problem::DifferentBarrier => self.different_barrier(entry, only),
            Problem::Mistake => match &self.program.sites[later.stamp.site()].event {
                Event::Mistake(mistake) => self.mistake(mistake, later, only),
                _ => unreachable!("only a mistake's probe reports one"),
            },
        };

        // An atomic update, or a store that collides, is its own use.
        let is_elsewhere = |used: &Use| {
            matches!(entry.problem, Problem::ComputedFromRegister(_))
                || used.witness.stamp.site() != later.stamp.site()
        };
        let used = entry.used.filter(is_elsewhere);
        finding.used = used.map(|used| self.usage(finding.report.kind, used));
        finding
    }

    /// A report of what a witness's lane did at `loc`, with no detail yet.
    fn at(&self, kind: ReportKind, what: &str, witness: Witness, loc: Loc) -> Report {
        let kernel = &self.program.kernel;
        let geometry = &self.dispatch.geometry;

        // The time tells in which turn the workgroup ran, and the schedule whose turn that was.
        let turn = self.order.turn_at(witness.stamp.time());
        let workgroup = geometry.workgroup_at(self.shuffle.workgroup(turn as u64));

        let wave = witness.stamp.lane() / geometry.wave_size;
        let lane = witness.stamp.lane() % geometry.wave_size;
        Report::new(kernel, workgroup.id, kind, what, String::new())
            .by(kernel, geometry, loc, wave, lane)
    }

    /// A report of a witness at its own place, and of its access if it makes one.
    fn access(&self, kind: ReportKind, what: &str, witness: Witness) -> Report {
        let mut report = self.at(kind, what, witness, witness.loc(self.program));
        if let Some(touch) = witness.touch(self.program) {
            let (kernel, size) = (&self.program.kernel, touch.cell.size());
            let (access, bytes) =
                Report::aim(kernel, self.dispatch, touch.space, witness.address, size);
            report.detail = format!("{} of {bytes}", action(touch));
            report.access = Some(access);
        }
        report
    }

    /// A stamp does not say where its access started.
    fn earlier_access(&self, witness: Witness) -> Report {
        let mut report = self.access(ReportKind::DataRace, "", witness);
        if let (Some(touch), Some(access)) = (witness.touch(self.program), &report.access) {
            report.detail = format!("{} that includes offset {}", action(touch), access.offset);
        }
        report
    }

    fn usage(&self, kind: ReportKind, used: Use) -> Report {
        let title = format!("the value {} here", harm(used.harm));
        titled(self.access(kind, "", used.witness), &title)
    }

    fn undefined_register(&self, detail: String, witness: Witness, loc: Loc) -> Report {
        let kind = ReportKind::UninitializedRead;
        Report {
            detail,
            ..self.at(kind, UNINITIALISED_READ, witness, loc)
        }
    }

    fn different_barrier(&self, entry: &Entry, only: impl Fn(Report) -> Finding) -> Finding {
        let side = |witness, detail: &str| Report {
            detail: detail.into(),
            ..self.access(ReportKind::BarrierDivergence, "barrier divergence", witness)
        };
        let earlier = entry.earlier.map(|earlier| side(earlier, "it waited here"));
        let detail = "a wave waited at this barrier, and an earlier one at another";
        Finding {
            earlier: earlier.map(|earlier| titled(earlier, "the earlier wave")),
            ..only(side(entry.later, detail))
        }
    }

    fn mistake(
        &self,
        mistake: &Mistake,
        witness: Witness,
        only: impl Fn(Report) -> Finding,
    ) -> Finding {
        let (kind, what) = match mistake.kind {
            MistakeKind::MissingWait => (ReportKind::MissingWait, "missing wait"),
            MistakeKind::UndeclaredRegister => {
                (ReportKind::UndefinedRegister, "undeclared register")
            }
        };
        let cause = mistake.cause.as_ref();
        Finding {
            earlier: cause.map(|(loc, title)| titled(self.at(kind, what, witness, *loc), title)),
            ..only(Report {
                detail: mistake.detail.clone(),
                ..self.access(kind, what, witness)
            })
        }
    }
}

fn titled(report: Report, title: &str) -> Report {
    Report {
        title: title.into(),
        ..report
    }
}

/// Such as "read" or "atomic write". An update is always atomic, so it needs no adjective.
fn action(touch: &Touch) -> String {
    let verb = verb(touch.kind);
    if touch.sync.is_some() && touch.kind != AccessKind::Update {
        format!("atomic {verb}")
    } else {
        verb.to_string()
    }
}

/// What follows "the value".
fn harm(harm: Harm) -> &'static str {
    match harm {
        Harm::Decides(Usage::Branch | Usage::Detour(_)) => "decides a branch",
        Harm::Decides(Usage::Address | Usage::LoadAddress) => "decides an address",
        Harm::Stored => "goes into a buffer",
        Harm::Replaces => "replaces what a buffer held",
        Harm::FillsBuffer => "goes into a buffer that gets nothing defined",
    }
}
