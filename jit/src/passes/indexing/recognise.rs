//! Finds the selects that read or write an array at an index.
//!
//! Each of them tests whether the index equals a constant, its *key*. A *write* is a group of
//! selects that offer one new value in place of different old ones. A *read* is a chain, in which
//! each select takes the one before as its other value.

use super::words::{self, Word, Words};
use crate::analysis::index::{Def, Index};
use crate::analysis::range::ValueRange;
use crate::analysis::shape::Shapes;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use wavejit_ir::{InstKind, Kernel, Label, Op, Region, Type, Value};

/// Fewer selects than this are left alone.
const MIN_SELECTS: usize = 6;
/// The most by which two keys of one access differ. A GPU has no more registers.
const MAX_SPAN: i64 = 256;

/// A read or a write.
pub struct Indexing {
    pub index: Value,
    /// The numbers that the index can be.
    pub range: ValueRange,
    pub guard: Option<Guard>,
    /// What the array holds beforehand, by key. Keys are signed.
    pub elements: BTreeMap<i64, Word>,
    pub kind: Kind,
    /// The selects that it stands for. It takes place at the last of them.
    pub selects: Vec<Value>,
    pub loop_depth: i32,
    pub innermost_loop: Option<Label>,
}

/// A key matches only in the lanes where `cond` is `passes_if`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Guard {
    pub cond: Value,
    pub passes_if: bool,
}

pub enum Kind {
    /// Every key that the index can be, from the least to the greatest, has an element. If the index
    /// can lie outside them, the least has `default`.
    Read {
        result: Word,
        /// What it gives if no key matches.
        default: Word,
    },
    Write {
        new: Word,
        /// What the array holds afterwards, with the keys of `elements`.
        results: BTreeMap<i64, Word>,
    },
}

impl Indexing {
    /// From the least key to the greatest.
    pub fn keys(&self) -> RangeInclusive<i64> {
        span_of(&self.elements)
    }

    /// Whether the index always lies among [`Self::keys`].
    pub fn is_within_keys(&self) -> bool {
        lies_within(self.range, &self.keys())
    }

    /// The keys, with an element or without, that the index can be.
    pub fn possible_keys(&self) -> impl Iterator<Item = i64> {
        self.keys().filter(|&key| can_be(self.range, key))
    }
}

fn span_of(elements: &BTreeMap<i64, Word>) -> RangeInclusive<i64> {
    let mut keys = elements.keys().copied();
    let least = keys.next().expect("an access has several elements");
    least..=keys.next_back().unwrap_or(least)
}

fn lies_within(range: ValueRange, keys: &RangeInclusive<i64>) -> bool {
    keys.contains(&(range.min as i64)) && keys.contains(&(range.max as i64))
}

fn can_be(range: ValueRange, key: i64) -> bool {
    let bits = u64::from(key as u32);
    (range.min..=range.max).contains(&bits) && bits & !range.bits == 0
}

/// A quick test that spares most kernels the analyses: whether some value is compared for equality
/// often enough.
pub fn may_find_any(kernel: &Kernel) -> bool {
    let mut comparisons = vec![0; kernel.types.len()];
    kernel.body.each_inst(&mut |inst| {
        if let InstKind::Pure { op, ty, args } = &inst.kind
            && matches!((op, ty), (Op::Eq | Op::Ne, Type::U32))
        {
            comparisons[args[0].index()] += 1;
        }
    });
    comparisons.iter().any(|&count| count >= MIN_SELECTS)
}

pub fn all(kernel: &Kernel, index: &Index, shapes: &Shapes) -> Vec<Indexing> {
    let mut finder = Finder {
        words: Words { kernel, index },
        shapes,
        cases: Vec::new(),
        positions: FxHashMap::default(),
        regions: 0,
        taken: FxHashSet::default(),
    };
    finder.collect(&kernel.body, Loops::default());

    // Writes go first, so that a chain ends where it meets an element that has just been written.
    let mut found = finder.writes();
    found.extend(finder.reads());
    found
}

/// What the selects of one access share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Selector {
    index: Value,
    guard: Option<Guard>,
}

/// A select on a key: `result` is `chosen` where the index is `key`, and `other` elsewhere.
#[derive(Clone, Copy)]
struct Case {
    result: Word,
    selector: Selector,
    key: i64,
    chosen: Word,
    other: Word,
    region: u32,
    loops: Loops,
}

/// The loops around an instruction.
#[derive(Clone, Copy, Default)]
struct Loops {
    depth: i32,
    innermost: Option<Label>,
}

/// A comparison of an index with a constant.
struct KeyTest {
    index: Value,
    key: i64,
    is_equality: bool,
}

struct Finder<'a> {
    words: Words<'a>,
    shapes: &'a Shapes,
    /// In program order.
    cases: Vec<Case>,
    /// Where in `cases` each result is.
    positions: FxHashMap<Word, usize>,
    regions: u32,
    /// The results that are part of an access already.
    taken: FxHashSet<Word>,
}

impl Finder<'_> {
    fn collect(&mut self, region: &Region, loops: Loops) {
        self.regions += 1;
        let number = self.regions;

        for inst in &region.insts {
            let inner_loops = match inst.kind {
                InstKind::Loop { label, .. } => Loops {
                    depth: loops.depth + 1,
                    innermost: Some(label),
                },
                _ => loops,
            };
            for inner in inst.kind.regions() {
                self.collect(inner, inner_loops);
            }

            // What is loaded from a private array is varying, and so dearer than a scalar.
            if let InstKind::Pure {
                op: Op::Select, ty, ..
            } = inst.kind
                && self.shapes.is_varying(inst.results[0])
            {
                for result in words::defined_by(inst.results[0], ty) {
                    if let Some(case) = self.case(result, number, loops) {
                        self.positions.insert(result, self.cases.len());
                        self.cases.push(case);
                    }
                }
            }
        }
    }

    fn key_test(&self, cond: Value) -> Option<KeyTest> {
        let Def::Pure(op @ (Op::Eq | Op::Ne), Type::U32, [index, key, _]) =
            self.words.index.def(cond)
        else {
            return None;
        };
        Some(KeyTest {
            index,
            key: (self.words.index.constant(key)? as i32).into(),
            is_equality: op == Op::Eq,
        })
    }

    /// The guard and the test of a condition that is `guard and index == key`.
    fn guarded_key_test(&self, cond: Value) -> Option<(Value, KeyTest)> {
        let Def::Pure(Op::And, Type::Bool, [a, b, _]) = self.words.index.def(cond) else {
            return None;
        };
        [(a, b), (b, a)].into_iter().find_map(|(guard, test)| {
            let test = self.key_test(test).filter(|test| test.is_equality)?;
            Some((guard, test))
        })
    }

    fn case(&mut self, result: Word, region: u32, loops: Loops) -> Option<Case> {
        let select = self.words.select(result)?;

        // `select m, (select i == key, new, old), old` is a write under the mask `m`.
        let cond = select.cond;
        for (passes_if, taken, other) in [
            (true, select.yes, select.no),
            (false, select.no, select.yes),
        ] {
            let guard = Guard { cond, passes_if };
            if let Some(&position) = self.positions.get(&taken)
                && let inner = self.cases[position]
                && inner.other == other
                && inner.selector.guard.is_none_or(|inner| inner == guard)
            {
                self.taken.insert(inner.result);
                let selector = Selector {
                    index: inner.selector.index,
                    guard: Some(guard),
                };
                return Some(Case {
                    result,
                    selector,
                    region,
                    loops,
                    ..inner
                });
            }
        }

        let (guard, test) = match self.guarded_key_test(cond) {
            Some((cond, test)) => (
                Some(Guard {
                    cond,
                    passes_if: true,
                }),
                test,
            ),
            None => (None, self.key_test(cond)?),
        };
        let (chosen, other) = match test.is_equality {
            true => (select.yes, select.no),
            false => (select.no, select.yes),
        };
        let selector = Selector {
            index: test.index,
            guard,
        };
        Some(Case {
            result,
            selector,
            key: test.key,
            chosen,
            other,
            region,
            loops,
        })
    }

    /// The select before `case` in a chain.
    fn link_before(&self, case: &Case) -> Option<Case> {
        let before = self.cases[*self.positions.get(&case.other)?];
        (before.selector == case.selector && !self.taken.contains(&before.result)).then_some(before)
    }

    fn writes(&mut self) -> Vec<Indexing> {
        let mut groups: Vec<Vec<Case>> = Vec::new();
        let mut open = FxHashMap::default();
        let mut keys_seen = FxHashSet::default();

        for case in &self.cases {
            // Equal elements make a chain look like a write.
            let is_link = self
                .link_before(case)
                .is_some_and(|before| before.chosen == case.chosen);
            if is_link || self.taken.contains(&case.result) {
                continue;
            }

            // A key that comes again starts the write of the same value to another array.
            let group = open
                .entry((case.selector, case.chosen, case.region))
                .or_insert(groups.len());
            if !keys_seen.insert((*group, case.key)) {
                *group = groups.len();
                keys_seen.insert((*group, case.key));
            }
            if *group == groups.len() {
                groups.push(Vec::new());
            }
            groups[*group].push(*case);
        }

        groups
            .iter()
            .filter_map(|group| self.write(group))
            .collect()
    }

    fn write(&mut self, group: &[Case]) -> Option<Indexing> {
        if group.len() < MIN_SELECTS {
            return None;
        }
        let elements = group.iter().map(|case| (case.key, case.other)).collect();
        let kind = Kind::Write {
            new: group[0].chosen,
            results: group.iter().map(|case| (case.key, case.result)).collect(),
        };
        let write = self.indexing(group, elements, kind)?;

        // Two links of one chain may offer the same value, but a write needs none of its own results.
        let results: FxHashSet<Word> = group.iter().map(|case| case.result).collect();
        if group.iter().any(|case| results.contains(&case.other)) || self.is_mostly_links(group) {
            return None;
        }
        self.taken.extend(results);
        Some(write)
    }

    /// Whether most of a group are links of chains, as when a table has one constant many times.
    /// The old value of a write is seldom a select on the same index and another key.
    fn is_mostly_links(&self, group: &[Case]) -> bool {
        let is_link = |case: &&Case| {
            self.link_before(case)
                .is_some_and(|before| before.key != case.key)
        };
        group.iter().filter(is_link).count() * 2 > group.len()
    }

    fn reads(&mut self) -> Vec<Indexing> {
        let mut found = Vec::new();

        // Going backwards meets the end of each chain first.
        for position in (0..self.cases.len()).rev() {
            let mut chain = Vec::new();
            let mut link = Some(self.cases[position]);
            while let Some(case) = link
                && self.taken.insert(case.result)
            {
                chain.push(case);
                link = self.link_before(&case);
            }

            if chain.len() >= MIN_SELECTS {
                chain.reverse();
                found.extend(self.read(&chain));
            }
        }
        found
    }

    /// `chain` is in program order, so of two selects on one key the later wins.
    fn read(&self, chain: &[Case]) -> Option<Indexing> {
        let default = chain[0].other;
        let range = self.shapes.range(chain[0].selector.index);

        let mut elements = BTreeMap::new();
        for case in chain.iter().filter(|case| can_be(range, case.key)) {
            elements.insert(case.key, case.chosen);
        }
        if elements.is_empty() {
            return None;
        }

        // Compilers leave out the select for the first element, which is therefore the default.
        let keys = span_of(&elements);
        if !lies_within(range, &keys) {
            let step = 1 << range.bits.trailing_zeros().min(MAX_SPAN.ilog2());
            elements.insert(keys.start() - step, default);
        }

        let kind = Kind::Read {
            result: chain[chain.len() - 1].result,
            default,
        };
        let mut read = self.indexing(chain, elements, kind)?;
        for key in read.possible_keys().collect::<Vec<_>>() {
            read.elements.entry(key).or_insert(default);
        }
        Some(read)
    }

    /// The access that `cases` make, unless its keys lie too far apart.
    fn indexing(
        &self,
        cases: &[Case],
        elements: BTreeMap<i64, Word>,
        kind: Kind,
    ) -> Option<Indexing> {
        let keys = span_of(&elements);
        if keys.end() - keys.start() > MAX_SPAN {
            return None;
        }

        let last = cases[cases.len() - 1];
        Some(Indexing {
            index: last.selector.index,
            range: self.shapes.range(last.selector.index),
            guard: last.selector.guard,
            elements,
            kind,
            selects: cases.iter().map(|case| case.result.value).collect(),
            loop_depth: last.loops.depth,
            innermost_loop: last.loops.innermost,
        })
    }
}
