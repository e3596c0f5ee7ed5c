//! Collects what the checker finds, once for each pair of places, and puts it into words.

use super::order::{Order, Stamp};
use rustc_hash::FxHashMap;
use wavejit_ir::instrument::{Event, Instrumented};
use wavejit_ir::{AccessKind, Loc};
use wavejit_memory::Dispatch;
use wavejit_runtime::{Report, ReportKind, Shuffle, verb};

/// Something wrong with a launch.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Its first occurrence: the later access, if it is a race.
    pub report: Report,
    /// The access that this one races with, or the barrier that an earlier wave waited at.
    pub earlier: Option<Report>,
    /// How often it occurred at these places.
    pub count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Problem {
    Race,
    Unwritten,
    DifferentBarrier,
}

/// One lane at one probe.
#[derive(Clone, Copy)]
pub struct Witness {
    pub stamp: Stamp,
    pub address: u64,
}

struct Entry {
    problem: Problem,
    witnesses: (Witness, Option<Witness>),
    count: u64,
    /// The access that was counted last.
    counted: u64,
}

pub struct Findings<'a> {
    program: &'a Instrumented,
    entries: Vec<Entry>,
    positions: FxHashMap<(Problem, [u64; 2]), usize>,
    access: u64,
}

impl<'a> Findings<'a> {
    pub fn new(program: &'a Instrumented) -> Self {
        Self {
            program,
            entries: Vec::new(),
            positions: FxHashMap::default(),
            access: 0,
        }
    }

    /// Roughly the memory that they take, reports included.
    pub fn bytes(&self) -> u64 {
        self.entries.len() as u64 * 2048
    }

    /// One access counts once for each pair of places, however many cells it has.
    pub fn next_access(&mut self) {
        self.access += 1;
    }

    fn loc(&self, witness: Witness) -> Loc {
        self.program.sites[witness.stamp.site()].loc
    }

    pub fn add(&mut self, problem: Problem, later: Witness, earlier: Option<Witness>) {
        // A function that is inlined twice is still one place.
        let place = |loc: Loc| {
            self.program
                .kernel
                .place(loc)
                .offset
                .unwrap_or(!u64::from(loc.0))
        };
        let [a, b] = [later, earlier.unwrap_or(later)].map(|witness| place(self.loc(witness)));
        let position = *self
            .positions
            .entry((problem, [a.min(b), a.max(b)]))
            .or_insert(self.entries.len());
        if position == self.entries.len() {
            self.entries.push(Entry {
                problem,
                witnesses: (later, earlier),
                count: 0,
                counted: 0,
            });
        }
        let entry = &mut self.entries[position];
        entry.count += u64::from(std::mem::replace(&mut entry.counted, self.access) != self.access);
    }

    /// The findings, in the order in which they first occurred.
    pub fn reports(
        &self,
        dispatch: &Dispatch<'_>,
        order: &Order,
        shuffle: &Shuffle,
    ) -> Vec<Finding> {
        let (kernel, geometry) = (&self.program.kernel, &dispatch.geometry);
        let report = |problem, witness: Witness, is_earlier: bool| {
            let index = shuffle.workgroup(order.turn_of(witness.stamp) as u64);
            let (kind, what) = match problem {
                Problem::Race => (ReportKind::DataRace, "data race"),
                Problem::Unwritten => (ReportKind::UninitializedRead, "uninitialised read"),
                Problem::DifferentBarrier => (ReportKind::BarrierDivergence, "barrier divergence"),
            };
            let report = Report::new(
                kernel,
                geometry.workgroup_at(index).id,
                kind,
                what,
                String::new(),
            );
            let report = match &self.program.sites[witness.stamp.site()].event {
                Event::Access(touch) => {
                    let atomic = if touch.sync.is_some() && touch.kind != AccessKind::Update {
                        "atomic "
                    } else {
                        ""
                    };
                    let (access, target) = Report::aim(
                        kernel,
                        dispatch,
                        touch.space,
                        witness.address,
                        touch.cell.size(),
                    );
                    let what = format!("{atomic}{} of {target}", verb(touch.kind));
                    let detail = match problem {
                        Problem::Unwritten => format!("{what}, where nothing was written"),
                        _ if is_earlier => {
                            format!(
                                "{atomic}{} that includes offset {}",
                                verb(touch.kind),
                                access.offset
                            )
                        }
                        _ => what,
                    };
                    Report {
                        access: Some(access),
                        detail,
                        ..report
                    }
                }
                _ if is_earlier => Report {
                    detail: "it waited here".into(),
                    ..report
                },
                _ => Report {
                    detail: "a wave waited at this barrier, and an earlier one at another".into(),
                    ..report
                },
            };
            let lane = witness.stamp.lane();
            report.by(
                kernel,
                geometry,
                self.loc(witness),
                lane / geometry.wave_size,
                lane % geometry.wave_size,
            )
        };
        let finding = |&Entry {
                           problem,
                           witnesses: (later, earlier),
                           count,
                           ..
                       }: &Entry| Finding {
            report: report(problem, later, false),
            earlier: earlier.map(|earlier| report(problem, earlier, true)),
            count,
        };
        self.entries.iter().map(finding).collect()
    }
}
