//! Finds the accesses that leave a group argument or a variable, but stay in memory that the engine
//! allows. Like any other that is out of bounds, the first ends the launch.
//!
//! Group arguments have gaps between them. Variables have none, so for each
//! [origin](wavejit_ir::variables) the checker notes which pieces of the image its pointers have
//! reached. There is an overrun once no single piece would hold all those accesses.

use crate::calls::Path;
use crate::finding::Witness;
use crate::observer::Checker;
use crate::span::lanes;
use rustc_hash::FxHashSet;
use std::ops::Range;
use wavejit_ir::instrument::Touch;
use wavejit_ir::instrument::origins::Reach;
use wavejit_ir::variables::{Holds, Origin, Variables};
use wavejit_ir::{AccessKind, Extent, Fault, FaultCause, Space};
use wavejit_memory::{GroupPart, Probed};
use wavejit_runtime::Report;

/// What is known of a launch's overruns.
#[derive(Default)]
pub struct Overruns {
    /// Those of each origin, in the order in which they first occurred.
    visits: Vec<Vec<Visit>>,
    /// The pieces whose distance from another the kernel has taken.
    measured: FxHashSet<usize>,
    /// The overrun that has ended the launch.
    pub found: Option<Report>,
}

/// The accesses from one origin that the same pieces could hold.
struct Visit {
    /// The positions of those pieces. A word around a narrower access may have several, and a store
    /// across a border has none.
    pieces: Range<usize>,
    /// The piece in which the first of them starts.
    starts_in: usize,
    first: Suspect,
    count: u64,
}

/// One lane's access, as the fault that it may turn out to be.
struct Suspect {
    fault: Fault,
    /// The real calls that led to it, unless its place has all its callers.
    path: Option<Path>,
}

impl Suspect {
    fn with_callers(&self, mut report: Report) -> Report {
        if let (Some(site), Some(path)) = (&mut report.site, &self.path) {
            site.place.fill_in_callers(path);
        }
        report
    }
}

impl Checker<'_> {
    /// Says whether an access keeps out of the gaps in group memory. If not, that is the overrun.
    #[inline(always)]
    pub fn avoids_gaps(&mut self, probed: &Probed<'_>, touch: &Touch) -> bool {
        !self.dispatch.has_group_gaps() || self.stays_in_group_parts(probed, touch)
    }

    fn stays_in_group_parts(&mut self, probed: &Probed<'_>, touch: &Touch) -> bool {
        let kernel = &self.program.kernel;
        if !matches!(touch.space, Space::Array(array) if kernel.array(array).extent == Extent::Plus)
        {
            return true;
        }

        // Of a word that a compiler has put around a narrower access, one byte is enough.
        let size = touch.cell.size();
        let is_inside = |address: u64, part: &GroupPart| {
            let mut bytes = address..address.saturating_add(size.into());
            part.holds(address, size.into())
                || touch.may_be_widened && bytes.any(|byte| part.holds(byte, 1))
        };
        let is_stray = |&lane: &u32| {
            let mut parts = self.dispatch.group_parts.iter();
            !parts.any(|part| is_inside(probed.addresses.at(lane), part))
        };
        let Some(lane) = lanes(probed.mask).find(is_stray) else {
            return true;
        };

        let stray = self.suspect(probed, lane, touch.kind, touch.space, size);
        let report = Report::of_fault(kernel, &self.dispatch, stray.fault);
        self.overruns.found = Some(stray.with_callers(report));
        false
    }

    /// Notes where tagged pointers lead, and says whether that shows no overrun.
    pub fn reaches_one_variable(&mut self, probed: &Probed<'_>, reach: Reach) -> bool {
        let kernel = &self.program.kernel;
        let Some(variables) = &kernel.signature.variables else {
            return true;
        };
        let origins = &variables.origins;
        self.overruns.visits.resize_with(origins.len(), Vec::new);

        // All lanes count before any is blamed, since the blame may go by the majority.
        let mut changed = Vec::new();
        for lane in lanes(probed.mask) {
            if let Some(origin) = ((probed.value)(lane) as usize).checked_sub(1)
                && self.visit(variables, origin, probed, lane, reach)
            {
                changed.push(origin);
            }
        }

        for origin in changed {
            let visits = &self.overruns.visits[origin];
            if !self.overruns.measured.contains(&origins[origin].presumed)
                && let Some(home) = overrun_variable(variables, &origins[origin], visits)
                && let Some(stray) = visits.iter().find(|visit| !visit.pieces.contains(&home))
            {
                let report = Report::of_overrun(kernel, &self.dispatch, stray.first.fault, home);
                self.overruns.found = Some(stray.first.with_callers(report));
                return false;
            }
        }
        true
    }

    /// Hears of a difference of two pointers. By adding the distance between two variables, code can
    /// rightly get from one to the other, so neither is judged any longer.
    pub fn note_distances(&mut self, probed: &Probed<'_>) {
        let Some(variables) = &self.program.kernel.signature.variables else {
            return;
        };
        for lane in lanes(probed.mask) {
            let both = (probed.value)(lane);
            let tags = [both as u32, (both >> 32) as u32];
            let pieces = tags.map(|tag| variables.origins[tag as usize - 1].presumed);
            if pieces[0] != pieces[1] {
                self.overruns.measured.extend(pieces);
            }
        }
    }

    /// Counts one lane's access, and says whether it is the first of its origin to lie where it does.
    fn visit(
        &mut self,
        variables: &Variables,
        origin: usize,
        probed: &Probed<'_>,
        lane: u32,
        reach: Reach,
    ) -> bool {
        let address = probed.addresses.at(lane);
        let offset = variables.offset_of(address);
        let piece_at = |further: u32| variables.piece_at(offset.saturating_add(further.into()));
        let pieces = piece_at(reach.earliest_last())..piece_at(reach.latest_start()) + 1;

        let visits = &mut self.overruns.visits[origin];
        if let Some(visit) = visits.iter_mut().find(|visit| visit.pieces == pieces) {
            visit.count += 1;
            return false;
        }

        // Arithmetic on integers can rightly lead from a variable to another buffer.
        let region = self.dispatch.memory.region(address);
        if region.is_none_or(|region| region.start != variables.image) {
            return false;
        }

        let first = self.suspect(probed, lane, reach.kind, Space::Global, reach.size);
        self.overruns.visits[origin].push(Visit {
            pieces,
            starts_in: piece_at(0),
            first,
            count: 1,
        });
        true
    }

    fn suspect(
        &self,
        probed: &Probed<'_>,
        lane: u32,
        kind: AccessKind,
        space: Space,
        size: u32,
    ) -> Suspect {
        let address = probed.addresses.at(lane);
        let fault = Fault {
            cause: FaultCause::OutOfBounds {
                kind,
                space,
                address,
                size,
            },
            loc: self.program.sites[probed.site as usize].loc,
            workgroup: probed.workgroup,
            wave: probed.wave,
            lane,
        };
        let stamp = self
            .order
            .stamp(probed.site, self.first_lane(probed) + lane);
        let path = self.findings.calls.path_of(Witness { stamp, address });
        Suspect { fault, path }
    }
}

/// The variable that an origin most likely stands for, if its visits prove an overrun.
fn overrun_variable(variables: &Variables, origin: &Origin, visits: &[Visit]) -> Option<usize> {
    let pieces = &variables.pieces;
    let is_named = |piece: &usize| pieces[*piece].name().is_some();
    let presumed = Some(origin.presumed).filter(is_named);
    if origin.is_certain {
        return presumed;
    }

    let holds_all = |piece: usize| {
        pieces[piece].holds != Holds::NoData
            && visits.iter().all(|visit| visit.pieces.contains(&piece))
    };
    if let Some(only) = visits[0].pieces.clone().find(|&piece| holds_all(piece)) {
        return presumed.filter(|_| is_past_its_own(variables, origin, only));
    }

    // An offset that a compiler folds is mostly small, so the nearest start is the best guess.
    let touched = |visit: &Visit| visit.pieces.clone().chain([visit.starts_in]);
    let candidates = || visits.iter().flat_map(touched).filter(is_named);
    let distance = |piece: &usize| pieces[*piece].offsets.start.abs_diff(origin.target);
    let Some(nearest) = candidates().min_by_key(distance) else {
        return presumed;
    };
    if candidates().min() == Some(nearest) {
        return Some(nearest);
    }

    // But the start of one variable is also the end of the one before, from which code may count down.
    let accesses = |&piece: &usize| -> (u64, bool) {
        let inside = visits.iter().filter(|visit| visit.pieces.contains(&piece));
        (inside.map(|visit| visit.count).sum(), piece == nearest)
    };
    candidates().max_by_key(accesses)
}

/// Whether accesses from `origin` that all lie in the piece `reached` have overrun the variable before it.
///
/// A correct `second[i - 8]` can be the same code as `first[i]`. It is taken for an overrun only if
/// that would be a threefold accident: the offset is the very length of a table, the kernel has no
/// other use for that table, and it also takes the address of `second` without an offset.
fn is_past_its_own(variables: &Variables, origin: &Origin, reached: usize) -> bool {
    /// An offset of one element may well lead to a scalar.
    const LARGEST_SCALAR: i64 = 16;

    let own = &variables.pieces[origin.presumed].offsets;
    let reached_start = variables.pieces[reached].offsets.start;
    let origins = || variables.origins.iter();

    reached > origin.presumed
        && origin.target == own.start
        && own.end - own.start > LARGEST_SCALAR
        && origins().all(|other| other == origin || other.presumed != origin.presumed)
        && origins().any(|other| other.target == reached_start)
}
