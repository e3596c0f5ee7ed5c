//! Goes through the kernel, knowing which word each cell holds, and adds the accesses.
//!
//! **Invariant.** Where [`Tracker::contents`] names a word, the cell holds it in every lane that is
//! there. Cells are private and only active lanes store, so that is an argument about one lane's
//! path, whatever the others do.
//!
//! | Where | What is stored, unless its cell holds it |
//! |---|---|
//! | Before a read or a write | Its elements |
//! | Before a jump | What it gives to resident phis |
//! | Before a loop | That too, and the elements that stay the same in all its rounds |

use super::emit::Emitter;
use super::place::{Placement, Site};
use super::recognise::{Indexing, Kind};
use super::words::{Word, Words};
use crate::analysis::index::{Index, Side, target};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wavejit_ir::{Exit, Inst, InstKind, Kernel, Label, Op, Region, Value};

/// By cell, the word that it is known to hold.
type Contents = Vec<Option<Word>>;

/// What a loop does to a cell that it uses.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// It only reads this word there.
    Reads(Word),
    Changes,
}

/// By cell.
type Uses = BTreeMap<usize, Use>;

fn add_use(uses: &mut Uses, cell: usize, new: Use) {
    if *uses.entry(cell).or_insert(new) != new {
        uses.insert(cell, Use::Changes);
    }
}

/// A word of a phi that lives in a cell.
struct ResidentPhi {
    word: Word,
    /// The phi's position among the arguments of a jump.
    position: usize,
}

/// A copy of `kernel` with the new arrays and their accesses. It still has all its selects.
pub fn shadow(
    kernel: &Kernel,
    index: &Index,
    indexings: &[Indexing],
    placement: &Placement,
) -> Kernel {
    let mut accesses: FxHashMap<Value, Vec<_>> = FxHashMap::default();
    for (indexing, site) in indexings.iter().zip(&placement.sites) {
        if let (Some(site), Some(&last)) = (*site, indexing.selects.last()) {
            accesses.entry(last).or_default().push((indexing, site));
        }
    }

    let mut copy = kernel.clone();
    let empty = Region {
        insts: Vec::new(),
        exit: Exit::Return,
    };
    let mut body = std::mem::replace(&mut copy.body, empty);

    let mut tracker = Tracker {
        words: Words { kernel, index },
        placement,
        accesses: &accesses,
        out: Emitter::new(&mut copy, placement),
        contents: vec![None; placement.cells()],
        at_ends: FxHashMap::default(),
        loop_uses: FxHashMap::default(),
        loaded: FxHashMap::default(),
    };
    tracker.survey(&kernel.body, &mut Uses::new());
    tracker.region(&mut body);

    copy.body = body;
    copy
}

struct Tracker<'a> {
    words: Words<'a>,
    placement: &'a Placement,
    /// The accesses that take place at each select.
    accesses: &'a FxHashMap<Value, Vec<(&'a Indexing, Site)>>,
    out: Emitter<'a>,
    contents: Contents,
    /// What the cells hold on all the jumps so far to the end of each construct.
    at_ends: FxHashMap<Label, Contents>,
    loop_uses: FxHashMap<Label, Uses>,
    /// The values that replace the results of reads.
    loaded: FxHashMap<Word, Value>,
}

impl<'a> Tracker<'a> {
    fn accesses_at(&self, inst: &Inst) -> &'a [(&'a Indexing, Site)] {
        let found = inst
            .results
            .first()
            .and_then(|result| self.accesses.get(result));
        found.map_or(&[], Vec::as_slice)
    }

    /// The phis of a target that live in cells, by cell. Of two with one cell, the first gets it.
    fn resident_phis(&self, label: Label, side: Side) -> BTreeMap<usize, ResidentPhi> {
        let mut found = BTreeMap::new();
        for (position, word) in self.words.of_phis(&self.words.index.join(label, side).phis) {
            if let Some(&cell) = self.placement.residents.get(&word) {
                found.entry(cell).or_insert(ResidentPhi { word, position });
            }
        }
        found
    }

    /// Adds what a region does to the cells to `uses`, and notes that of each loop in it.
    fn survey(&mut self, region: &Region, uses: &mut Uses) {
        for inst in &region.insts {
            for (indexing, site) in self.accesses_at(inst) {
                for (&key, &word) in &indexing.elements {
                    add_use(uses, site.cell(key), Use::Reads(word));
                }
                if let Kind::Write { .. } = indexing.kind {
                    for key in indexing
                        .possible_keys()
                        .chain(indexing.elements.keys().copied())
                    {
                        uses.insert(site.cell(key), Use::Changes);
                    }
                }
            }

            if let InstKind::Loop { label, body, .. } = &inst.kind {
                let mut inside = Uses::new();
                self.survey(body, &mut inside);
                for cell in self.resident_phis(*label, Side::Head).into_keys() {
                    inside.insert(cell, Use::Changes);
                }
                for (&cell, &inner_use) in &inside {
                    add_use(uses, cell, inner_use);
                }
                self.loop_uses.insert(*label, inside);
            } else {
                for inner in inst.kind.regions() {
                    self.survey(inner, uses);
                }
            }

            // The jumps to a construct's end leave it, so they change nothing for its own rounds.
            if let Some(label) = inst.kind.label() {
                for cell in self.resident_phis(label, Side::End).into_keys() {
                    uses.insert(cell, Use::Changes);
                }
            }
        }
    }

    fn region(&mut self, region: &mut Region) {
        let enclosing = std::mem::take(&mut self.out.insts);
        for inst in std::mem::take(&mut region.insts) {
            self.inst(inst);
        }
        self.jump(&mut region.exit);
        region.insts = std::mem::replace(&mut self.out.insts, enclosing);
    }

    fn inst(&mut self, mut inst: Inst) {
        self.out.loc = inst.loc;
        let entering = match &inst.kind {
            InstKind::Loop { label, init, .. } => Some((*label, init.clone())),
            _ => None,
        };
        inst.kind
            .each_operand_mut(|operand| *operand = self.operand(*operand));
        if let Some((label, init)) = entering {
            self.enter_loop(label, &init);
        }

        if let Some(label) = inst.kind.label() {
            let at_start = self.contents.clone();
            for inner in inst.kind.regions_mut() {
                self.contents.clone_from(&at_start);
                self.region(inner);
            }

            let nothing = || vec![None; at_start.len()];
            self.contents = self.at_ends.remove(&label).unwrap_or_else(nothing);
            self.receive(label, Side::End);
        }

        let accesses = self.accesses_at(&inst);
        self.out.insts.push(inst);
        for &(indexing, site) in accesses {
            self.access(indexing, site);
        }
    }

    fn enter_loop(&mut self, label: Label, init: &[Value]) {
        let mut wanted = self.sent(label, Side::Head, init);
        let mut unknown = Vec::new();
        for (cell, inner_use) in self.loop_uses.remove(&label).unwrap_or_default() {
            match inner_use {
                Use::Reads(word) if self.words.index.is_defined_before(word.value, label) => {
                    wanted.push((cell, word));
                }
                _ => unknown.push(cell),
            }
        }

        self.fill(wanted);
        for cell in unknown {
            self.contents[cell] = None;
        }
        self.receive(label, Side::Head);
    }

    fn jump(&mut self, exit: &mut Exit) {
        let Some((label, side)) = target(exit) else {
            return;
        };
        let wanted = self.sent(label, side, exit.args());
        for arg in exit.args_mut() {
            *arg = self.operand(*arg);
        }
        self.fill(wanted);

        if side == Side::End {
            let common = self
                .at_ends
                .entry(label)
                .or_insert_with(|| self.contents.clone());
            for (common, here) in common.iter_mut().zip(&self.contents) {
                if common != here {
                    *common = None;
                }
            }
        }
    }

    /// The cells of a target's resident phis, and the words that a jump with `args` gives them.
    fn sent(&self, label: Label, side: Side, args: &[Value]) -> Vec<(usize, Word)> {
        let phis = self.resident_phis(label, side).into_iter();
        phis.map(|(cell, phi)| (cell, self.words.of(args[phi.position], phi.word.is_high)))
            .collect()
    }

    /// Notes that the cells of a target's resident phis hold those, as every jump there has seen to.
    fn receive(&mut self, label: Label, side: Side) {
        for (cell, phi) in self.resident_phis(label, side) {
            self.contents[cell] = Some(phi.word);
        }
    }

    /// Makes each of some cells hold its word. All are fetched first, since one may be in another's
    /// cell.
    fn fill(&mut self, mut wanted: Vec<(usize, Word)>) {
        wanted.retain(|&(cell, word)| self.contents[cell] != Some(word));
        let values: Vec<Value> = wanted.iter().map(|&(_, word)| self.fetch(word)).collect();

        for ((cell, word), value) in wanted.into_iter().zip(values) {
            self.out.store_cell(cell, value);
            self.contents[cell] = Some(word);
        }
    }

    fn access(&mut self, indexing: &Indexing, site: Site) {
        let index = self.operand(indexing.index);
        let elements = indexing.elements.iter();
        let wanted = elements
            .map(|(&key, &word)| (site.cell(key), word))
            .collect();

        match &indexing.kind {
            &Kind::Read { result, default } => {
                self.fill(wanted);
                let mut value = self.out.load_indexed(indexing, site, index);
                if let Some(guard) = indexing.guard {
                    let default = self.fetch(default);
                    value = self.out.select(guard, value, default);
                }
                self.loaded.insert(result, value);
            }
            Kind::Write { new, results } => {
                let new = self.fetch(*new);
                self.fill(wanted);
                self.out.store_indexed(indexing, site, index, new);

                for key in indexing.possible_keys() {
                    self.contents[site.cell(key)] = None;
                }
                for (&key, &result) in results {
                    self.contents[site.cell(key)] = Some(result);
                }
            }
        }
    }

    /// The cell that a word lives in, if it is there now.
    fn cell_holding(&self, word: Word) -> Option<usize> {
        let cell = *self.placement.residents.get(&word)?;
        (self.contents[cell] == Some(word)).then_some(cell)
    }

    /// Whether a word can be had without the instruction that defines it.
    fn is_replaced(&self, word: Word) -> bool {
        self.loaded.contains_key(&word) || self.cell_holding(word).is_some()
    }

    /// A value that equals a word.
    fn fetch(&mut self, word: Word) -> Value {
        if word.mask != u32::MAX {
            let whole = self.fetch(word.with_mask(u32::MAX));
            return self.out.op_with(Op::And, whole, word.mask.into());
        }
        if let Some(&value) = self.loaded.get(&word) {
            return value;
        }
        match self.cell_holding(word) {
            Some(cell) => self.out.load_cell(cell),
            None => self.out.extract(word),
        }
    }

    /// What to use in place of an operand.
    fn operand(&mut self, value: Value) -> Value {
        let [low, high] = [false, true].map(|is_high| self.words.of(value, is_high));
        match self.words.kernel.type_of(value).bits() {
            32 if self.is_replaced(low) => self.fetch(low),
            64 if self.is_replaced(low) && self.is_replaced(high) => {
                let (low, high) = (self.fetch(low), self.fetch(high));
                self.out.pack(low, high)
            }
            _ => value,
        }
    }
}
