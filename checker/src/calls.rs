//! Remembers by which real calls each probe was reached, so that a finding's sides have whole stacks.
//!
//! A stamp has no room for them. So each site and wave keeps its few *paths* of calls, each with
//! the range of times and addresses in which it was taken. A witness lies in the ranges of its own
//! path. If it lies in those of others too, its stack has only the calls that all of them share.

use crate::finding::Witness;
use crate::hull::Hull;
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use wavejit_ir::calls::{Caller, RECORD_WORDS, read_record};
use wavejit_ir::instrument::{Event, Instrumented};
use wavejit_memory::{ArrayLayout, Probed};

/// Recursion can take any number of paths. Past this many, the last stands for the rest.
const MAX_PATHS: usize = 16;
/// Roughly the memory that one path takes at one site.
const VISITS_BYTES: u64 = 256;

/// Real calls, innermost first.
pub type Path = Arc<[Caller]>;

/// One wave's visits to one site by one path.
#[derive(Clone)]
struct Visits {
    path: Path,
    times: RangeInclusive<u32>,
    addresses: RangeInclusive<u64>,
}

impl Visits {
    fn may_include(&self, witness: Witness) -> bool {
        self.times.contains(&witness.stamp.time()) && self.addresses.contains(&witness.address)
    }
}

/// What one wave has done at one site.
#[derive(Clone)]
struct History {
    /// The path of its latest visit.
    latest: Path,
    by_path: Vec<Visits>,
}

/// A site and a wave.
type Visitor = (usize, u32);

#[derive(Clone)]
pub struct Calls<'a> {
    program: &'a Instrumented,
    wave_size: u32,
    /// Where the kernel's call record lies, if it has one.
    record: Option<ArrayLayout>,
    /// The record as it was last read, and its path. It seldom changes from one probe to the next.
    last_read: ([u32; RECORD_WORDS], Path),
    histories: FxHashMap<Visitor, History>,
    /// The probe that is being checked, and its position in [`History::by_path`].
    current: Option<(Visitor, usize, Visits)>,
    bytes: u64,
}

impl<'a> Calls<'a> {
    pub fn new(program: &'a Instrumented, arrays: &[ArrayLayout], wave_size: u32) -> Self {
        Self {
            program,
            wave_size,
            record: arrays.iter().find(|array| array.is_call_record).copied(),
            last_read: Default::default(),
            histories: FxHashMap::default(),
            current: None,
            bytes: 0,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Hears each probe before it is checked.
    #[inline(always)]
    pub fn hear(&mut self, probed: &Probed<'_>, now: u32) {
        if let Some(record) = self.record {
            self.visit(record, probed, now);
        }
    }

    fn visit(&mut self, record: ArrayLayout, probed: &Probed<'_>, now: u32) {
        // The last probe may have stepped the time before it made its stamps.
        if let Some((visitor, position, _)) = self.current.take()
            && let Some(history) = self.histories.get_mut(&visitor)
        {
            let times = &mut history.by_path[position].times;
            *times = hull(times, &(now..=now));
        }

        let site = &self.program.sites[probed.site as usize];
        if !self.program.kernel.place(site.loc).has_unknown_callers() {
            return;
        }
        let first_lane = probed.wave * self.wave_size;
        if let Some(words) = record.call_record(probed.local, first_lane)
            && words != self.last_read.0
        {
            self.last_read = (words, read_record(&words).into());
        }
        let visit = Visits {
            path: self.last_read.1.clone(),
            times: now..=now,
            addresses: addresses(probed, &site.event),
        };

        let visitor = (probed.site as usize, probed.wave);
        let history = self.histories.entry(visitor).or_insert_with(|| History {
            latest: visit.path.clone(),
            by_path: Vec::new(),
        });
        let known = history.by_path.len();
        let position = history.add(&visit);
        self.bytes += (history.by_path.len() - known) as u64 * VISITS_BYTES;
        self.current = Some((visitor, position, visit));
    }

    /// The real calls that led to `witness`, unless its place has all its callers.
    #[inline]
    pub fn path_of(&self, witness: Witness) -> Option<Path> {
        self.record?;
        let visitor = (witness.stamp.site(), witness.stamp.lane() / self.wave_size);
        let history = self.histories.get(&visitor)?;

        // Only an access is a witness long after it was made.
        let is_current = (self.current.as_ref())
            .is_some_and(|(current, _, visit)| *current == visitor && visit.may_include(witness));
        if is_current || witness.touch(self.program).is_none() {
            return Some(history.latest.clone());
        }

        let candidates = history.by_path.iter();
        let candidates = candidates.filter(|visits| visits.may_include(witness));
        let paths = candidates.map(|visits| visits.path.clone());
        paths.reduce(|a, b| shared_calls(&a, &b))
    }
}

impl History {
    /// Gives the position of the visits that now include this one.
    fn add(&mut self, visit: &Visits) -> usize {
        self.latest = visit.path.clone();

        let same = (self.by_path.iter()).position(|visits| visits.path == visit.path);
        let position = same.unwrap_or(self.by_path.len().min(MAX_PATHS - 1));
        match self.by_path.get_mut(position) {
            Some(visits) => {
                visits.path = shared_calls(&visits.path, &visit.path);
                visits.times = hull(&visits.times, &visit.times);
                visits.addresses = hull(&visits.addresses, &visit.addresses);
            }
            None => self.by_path.push(visit.clone()),
        }
        position
    }
}

fn hull<T: Ord + Copy>(a: &RangeInclusive<T>, b: &RangeInclusive<T>) -> RangeInclusive<T> {
    *a.start().min(b.start())..=*a.end().max(b.end())
}

/// From the first to the last byte that a probe's access touches.
fn addresses(probed: &Probed<'_>, event: &Event) -> RangeInclusive<u64> {
    let Event::Access(touch) = event else {
        return 0..=u64::MAX;
    };
    let Hull { start, end } = Hull::of(probed, touch.cell.size().into());
    start..=end - 1
}

/// The innermost and the outermost calls that two paths have in common, with a cut between them.
fn shared_calls(a: &Path, b: &Path) -> Path {
    if a == b {
        return a.clone();
    }

    let is_shared = |(a, b): &(&Caller, &Caller)| a == b && **a != Caller::Unknown;
    let inner = a.iter().zip(b.iter()).take_while(is_shared).count();
    let from_outside = a[inner..].iter().rev().zip(b[inner..].iter().rev());
    let outer = from_outside.take_while(is_shared).count();
    [&a[..inner], &[Caller::Unknown], &a[a.len() - outer..]]
        .concat()
        .into()
}

#[cfg(test)]
mod tests {
    use super::Caller::{At, Unknown};
    use super::*;

    #[test]
    fn paths_that_differ_keep_their_ends() {
        let shared = |a: &[Caller], b: &[Caller]| shared_calls(&a.into(), &b.into()).to_vec();
        let (a, b, c, d) = (At(4), At(8), At(12), At(16));

        assert_eq!(shared(&[a, b], &[a, b]), [a, b]);
        assert_eq!(shared(&[a, b, d], &[a, c, d]), [a, Unknown, d]);
        assert_eq!(shared(&[a, a, d], &[a, d]), [a, Unknown, d]);
        assert_eq!(shared(&[a, Unknown, d], &[b, Unknown, d]), [Unknown, d]);
    }
}
