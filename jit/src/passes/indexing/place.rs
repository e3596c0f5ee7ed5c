//! Chooses the cells that each read and write uses, so that few values have to be stored.
//!
//! Accesses that share elements get one array, and lie in it so that those elements are in the same
//! cells. The result of a write is *resident*: it is meant to live only in its cell. So is a phi
//! that receives a resident word, and it gets the same cell.
//!
//! Any choice is right, since `track` stores whatever a cell turns out not to hold.

use super::recognise::{Indexing, Kind};
use super::words::{Word, Words};
use crate::analysis::index::Index;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use wavejit_ir::limits::MAX_PRIVATE_BYTES;
use wavejit_ir::{Kernel, Sharing};

pub const CELL_BYTES: u32 = 4;

/// The cells of all new arrays together. `track` copies a list of them at each branch.
const MAX_CELLS: usize = 2048;
/// An access joins an array in which this many of its resident elements lie, in their order.
const MIN_SHARED_RESIDENTS: usize = 3;

/// Where an access lies. Cells are numbered through all the new arrays.
///
/// Keys run backwards through the cells. The least key, which has a read's default, is then the
/// last, and a minimum is enough to lead every stray index there.
#[derive(Clone, Copy)]
pub struct Site {
    /// Which of the new arrays it is in.
    pub array: usize,
    /// The cell that key 0 would have.
    origin: i64,
}

impl Site {
    pub fn cell(self, key: i64) -> usize {
        (self.origin - key) as usize
    }
}

pub struct Placement {
    /// The cells of each new array. The last is spare, for the writes that match no key.
    pub arrays: Vec<Range<usize>>,
    /// For each access, unless there is no room for it.
    pub sites: Vec<Option<Site>>,
    /// The cell of each resident word.
    pub residents: FxHashMap<Word, usize>,
}

impl Placement {
    pub fn choose(kernel: &Kernel, index: &Index, indexings: &[Indexing]) -> Self {
        let mut placer = Placer::new(Words { kernel, index }, indexings);

        // The longest access sees the most of its array.
        let mut longest_first: Vec<usize> = (0..indexings.len()).collect();
        longest_first.sort_by_key(|&number| Reverse(indexings[number].elements.len()));

        let mut origins = vec![Spot::default(); indexings.len()];
        for number in longest_first {
            origins[number] = placer.place(&indexings[number]);
        }
        placer.number_cells(&origins, room_in(kernel))
    }

    pub fn cells(&self) -> usize {
        self.arrays.last().map_or(0, |cells| cells.end)
    }
}

/// The cells that a kernel may still have.
fn room_in(kernel: &Kernel) -> usize {
    let private = kernel
        .arrays
        .iter()
        .filter(|array| array.sharing == Sharing::Private);
    let used: u32 = private.map(|array| array.bytes).sum();
    MAX_CELLS.min((MAX_PRIVATE_BYTES.saturating_sub(used) / CELL_BYTES) as usize)
}

/// A place in an array that may still grow at both ends.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Spot {
    array: usize,
    position: i64,
}

impl Spot {
    fn moved(self, distance: i64) -> Self {
        Self {
            position: self.position + distance,
            ..self
        }
    }
}

/// The elements of an access that agree on where its key 0 lies.
#[derive(Default)]
struct Votes {
    residents: usize,
    all: usize,
}

struct Placer {
    residents: FxHashSet<Word>,
    /// For a resident word, the others that it comes from or goes to.
    neighbours: FxHashMap<Word, Vec<Word>>,
    spots: FxHashMap<Word, Spot>,
    /// The positions that each array needs so far.
    extents: Vec<Range<i64>>,
}

impl Placer {
    fn new(words: Words, indexings: &[Indexing]) -> Self {
        let mut placer = Self {
            residents: FxHashSet::default(),
            neighbours: FxHashMap::default(),
            spots: FxHashMap::default(),
            extents: Vec::new(),
        };

        let mut receivers: FxHashMap<Word, Vec<Word>> = FxHashMap::default();
        for (_, phi) in words.of_phis(&words.index.phis) {
            for incoming in words.index.incoming(phi.value) {
                let incoming = words.of(incoming, phi.is_high);
                receivers.entry(incoming).or_default().push(phi);
            }
        }

        let mut pending = Vec::new();
        for indexing in indexings {
            if let Kind::Write { results, .. } = &indexing.kind {
                pending.extend(results.values().copied());
            }
        }
        while let Some(word) = pending.pop() {
            if !placer.residents.insert(word) {
                continue;
            }
            for phi in receivers.remove(&word).unwrap_or_default() {
                placer.neighbours.entry(word).or_default().push(phi);
                placer.neighbours.entry(phi).or_default().push(word);
                pending.push(phi);
            }
        }
        placer
    }

    /// Places an access and its words, and gives the spot of its key 0.
    fn place(&mut self, indexing: &Indexing) -> Spot {
        let keys = indexing.keys();
        let origin = self.shared_origin(indexing).unwrap_or_else(|| {
            self.extents.push(-keys.end()..-keys.end());
            Spot {
                array: self.extents.len() - 1,
                position: 0,
            }
        });

        let extent = &mut self.extents[origin.array];
        extent.start = extent.start.min(origin.position - keys.end());
        extent.end = extent.end.max(origin.position - keys.start() + 1);

        for (key, word) in words_of(indexing) {
            self.settle(word, origin.moved(-key));
        }
        origin
    }

    /// Where key 0 lies if enough of an access's words are to stay where they are.
    fn shared_origin(&self, indexing: &Indexing) -> Option<Spot> {
        let mut votes: BTreeMap<Spot, Votes> = BTreeMap::new();
        for (key, word) in words_of(indexing) {
            if let Some(spot) = self.spots.get(&word) {
                let votes = votes.entry(spot.moved(key)).or_default();
                votes.all += 1;
                votes.residents += usize::from(self.residents.contains(&word));
            }
        }

        let (origin, votes) = votes.into_iter().max_by_key(|(_, votes)| votes.all)?;
        let is_enough =
            votes.residents >= MIN_SHARED_RESIDENTS || votes.all * 2 >= indexing.elements.len();
        is_enough.then_some(origin)
    }

    /// Gives `spot` to a word and to all that phis link it with, unless they have one.
    fn settle(&mut self, word: Word, spot: Spot) {
        let mut pending = vec![word];
        while let Some(word) = pending.pop() {
            self.spots.entry(word).or_insert(spot);
            pending.extend(self.neighbours.remove(&word).unwrap_or_default());
        }
    }

    /// Lays the arrays end to end, leaving out those for which `room` does not suffice.
    fn number_cells(self, origins: &[Spot], room: usize) -> Placement {
        let mut arrays = Vec::new();
        let mut cells = 0;

        // For each array, the site whose key 0 is at position 0.
        let mut whole_sites = Vec::new();
        for extent in &self.extents {
            let with_spare = (extent.end - extent.start) as usize + 1;
            if cells + with_spare > room {
                whole_sites.push(None);
                continue;
            }
            whole_sites.push(Some(Site {
                array: arrays.len(),
                origin: cells as i64 - extent.start,
            }));
            arrays.push(cells..cells + with_spare);
            cells += with_spare;
        }

        let site_at = |spot: &Spot| {
            let whole = whole_sites[spot.array]?;
            let origin = whole.origin + spot.position;
            Some(Site { origin, ..whole })
        };
        let cell_of = |word: &Word| Some((*word, site_at(self.spots.get(word)?)?.cell(0)));
        Placement {
            arrays,
            sites: origins.iter().map(site_at).collect(),
            residents: self.residents.iter().filter_map(cell_of).collect(),
        }
    }
}

/// The words that an access finds or leaves in its cells, with their keys.
fn words_of(indexing: &Indexing) -> impl Iterator<Item = (i64, Word)> {
    let results = match &indexing.kind {
        Kind::Write { results, .. } => Some(results),
        Kind::Read { .. } => None,
    };
    let all = indexing
        .elements
        .iter()
        .chain(results.into_iter().flatten());
    all.map(|(&key, &word)| (key, word))
}
