//! Collects what the checker finds, once for each pair of places, and puts it into words.

use crate::order::Order;
use crate::stamp::Stamp;
use rustc_hash::FxHashMap;
use wavejit_ir::instrument::{Event, Instrumented, Touch};
use wavejit_ir::{AccessKind, Loc};
use wavejit_memory::Dispatch;
use wavejit_runtime::{Report, ReportKind, Shuffle, verb};

/// Roughly the memory that a finding takes, its reports included.
const FINDING_BYTES: u64 = 2048;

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

impl Witness {
    pub fn at_barrier(stamp: Stamp) -> Self {
        Self { stamp, address: 0 }
    }
}

/// Which of a finding's two witnesses a report is about.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Earlier,
    Later,
}

/// Occurrences that agree in this are one finding.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    problem: Problem,
    /// Sorted, so that it does not matter which came first.
    places: [u64; 2],
}

/// The first occurrence of a finding, and how many there have been.
struct Entry {
    problem: Problem,
    later: Witness,
    earlier: Option<Witness>,
    count: u64,
    /// The number of the access that was counted last.
    last_counted: u64,
}

pub struct Findings<'a> {
    program: &'a Instrumented,
    entries: Vec<Entry>,
    /// Where each finding is in `entries`.
    positions: FxHashMap<Key, usize>,
    /// The number of the access that is being checked, from 1.
    current_access: u64,
}

impl<'a> Findings<'a> {
    pub fn new(program: &'a Instrumented) -> Self {
        Self {
            program,
            entries: Vec::new(),
            positions: FxHashMap::default(),
            current_access: 0,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.entries.len() as u64 * FINDING_BYTES
    }

    /// One access counts once for each pair of places, however many cells it has.
    pub fn next_access(&mut self) {
        self.current_access += 1;
    }

    fn loc(&self, witness: Witness) -> Loc {
        self.program.sites[witness.stamp.site()].loc
    }

    /// A number for the witness's place in the source.
    fn place(&self, witness: Witness) -> u64 {
        let loc = self.loc(witness);
        match self.program.kernel.place(loc).offset {
            // A function that is inlined twice is still one place.
            Some(offset) => offset,
            // These count down from the top, where no offset is.
            None => u64::MAX - u64::from(loc.0),
        }
    }

    pub fn add(&mut self, problem: Problem, later: Witness, earlier: Option<Witness>) {
        let a = self.place(later);
        let b = self.place(earlier.unwrap_or(later));
        let key = Key {
            problem,
            places: [a.min(b), a.max(b)],
        };

        let position = *self.positions.entry(key).or_insert(self.entries.len());
        if position == self.entries.len() {
            self.entries.push(Entry {
                problem,
                later,
                earlier,
                count: 0,
                last_counted: 0,
            });
        }

        let entry = &mut self.entries[position];
        if entry.last_counted != self.current_access {
            entry.last_counted = self.current_access;
            entry.count += 1;
        }
    }

    /// The findings, in the order in which they first occurred.
    pub fn reports(
        &self,
        dispatch: &Dispatch<'_>,
        order: &Order,
        shuffle: &Shuffle,
    ) -> Vec<Finding> {
        let reporter = Reporter {
            program: self.program,
            dispatch,
            order,
            shuffle,
        };

        let mut findings = Vec::new();
        for entry in &self.entries {
            let report = |witness, side| reporter.report(entry.problem, witness, side);
            findings.push(Finding {
                report: report(entry.later, Side::Later),
                earlier: entry.earlier.map(|earlier| report(earlier, Side::Earlier)),
                count: entry.count,
            });
        }
        findings
    }
}

/// What it takes to put a witness into words.
struct Reporter<'a> {
    program: &'a Instrumented,
    dispatch: &'a Dispatch<'a>,
    order: &'a Order,
    shuffle: &'a Shuffle,
}

impl Reporter<'_> {
    fn report(&self, problem: Problem, witness: Witness, side: Side) -> Report {
        let kernel = &self.program.kernel;
        let geometry = &self.dispatch.geometry;
        let site = &self.program.sites[witness.stamp.site()];

        // The time tells in which turn the workgroup ran, and the schedule whose turn that was.
        let turn = self.order.turn_at(witness.stamp.time());
        let workgroup = geometry.workgroup_at(self.shuffle.workgroup(turn as u64));

        let (kind, title) = match problem {
            Problem::Race => (ReportKind::DataRace, "data race"),
            Problem::Unwritten => (ReportKind::UninitializedRead, "uninitialised read"),
            Problem::DifferentBarrier => (ReportKind::BarrierDivergence, "barrier divergence"),
        };
        let mut report = Report::new(kernel, workgroup.id, kind, title, String::new());

        if let Event::Access(touch) = &site.event {
            let size = touch.cell.size();
            let (access, bytes) =
                Report::aim(kernel, self.dispatch, touch.space, witness.address, size);
            let action = action(touch);
            report.detail = if problem == Problem::Unwritten {
                format!("{action} of {bytes}, where nothing was written")
            } else if side == Side::Earlier {
                // A stamp does not say where its access started.
                format!("{action} that includes offset {}", access.offset)
            } else {
                format!("{action} of {bytes}")
            };
            report.access = Some(access);
        } else if side == Side::Earlier {
            report.detail = "it waited here".into();
        } else {
            report.detail = "a wave waited at this barrier, and an earlier one at another".into();
        }

        let wave = witness.stamp.lane() / geometry.wave_size;
        let lane = witness.stamp.lane() % geometry.wave_size;
        report.by(kernel, geometry, site.loc, wave, lane)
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
