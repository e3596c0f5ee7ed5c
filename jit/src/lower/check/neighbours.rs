//! Gives one check to *neighbours*: evenly spaced accesses in one straight piece of code whose
//! addresses differ only by constants, as in a stencil or an unrolled loop.
//!
//! ```text
//! load p[-4]; load p[0]; load p[4]      one check of the 12 bytes at p - 4
//! ```
//!
//! It is the ordinary check of an access that covers them all, and each uses a part of its bytes.
//! They have one mask, and the first and the last of those bytes are really accessed. So the check
//! fails only if one of their own would. Each then goes to the service by itself, and faults exactly.

use super::{Needs, Outcome};
use crate::analysis::index::Def;
use crate::lower::Lowering;
use crate::lower::address::{Sum, Term};
use crate::lower::wide::has_32_bit_address;
use crate::options::Optimisation;
use crate::plan::{CheckId, Evidence};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavejit_ir::{Access, AccessKind, Inst, InstKind, Op, Space, Type::*};

/// Neighbours lie within this many bytes, so that their offsets fit in an instruction.
const MAX_EXTENT: i64 = 1 << 20;

/// All that neighbours have in common.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    space: Space,
    writes: bool,
    terms: SmallVec<[Term; 3]>,
}

impl Key {
    fn of(access: &Access, sum: &Sum, writes: bool) -> Self {
        let mut terms: SmallVec<[Term; 3]> = sum.terms().copied().collect();
        terms.sort_by_key(|term| term.value);
        let space = access.space;
        Self {
            space,
            writes,
            terms,
        }
    }
}

#[derive(Clone, Copy)]
struct Neighbourhood {
    /// The least of the constants, and the end of the bytes at the greatest.
    start: i64,
    end: i64,
    /// The sum of the accesses' sizes.
    bytes_accessed: u32,
    /// The check of them all, once the first has been lowered.
    check: Option<CheckId>,
}

/// The neighbours in the straight piece of code that is being lowered.
#[derive(Default)]
pub struct Neighbours(FxHashMap<Key, Neighbourhood>);

/// A check is not kept across a barrier, where it would need room in every frame.
pub fn ends_straight_code(inst: &Inst) -> bool {
    inst.kind.label().is_some() || matches!(inst.kind, InstKind::Barrier(_))
}

impl Lowering<'_> {
    /// Finds the neighbours in the straight piece of code with which `insts` start.
    pub fn find_neighbours(&mut self, insts: &[Inst]) {
        let mut found = FxHashMap::default();
        for inst in insts.iter().take_while(|inst| !ends_straight_code(inst)) {
            let Some((access, kind)) = inst.kind.access() else {
                continue;
            };
            if access.sync.is_some() || access.space == Space::Kernarg {
                continue;
            }

            let sum = self.with_constants_apart(access, &self.terms_of(access));
            let start = sum.constant as i64;
            let end = start.saturating_add(sum.size.into());
            let key = Key::of(access, &sum, kind != AccessKind::Read);
            let all = found.entry(key).or_insert(Neighbourhood {
                start,
                end,
                bytes_accessed: 0,
                check: None,
            });
            all.start = all.start.min(start);
            all.end = all.end.max(end);
            all.bytes_accessed += sum.size;
        }
        self.neighbours = Neighbours(found);
    }

    /// Takes the constants out of the terms of a 32-bit address, even if adding them may wrap.
    ///
    /// The new sum equals the address modulo 2^32. Both are below that if the new one passes a
    /// check, so they are then the same. Its terms are signed, since a base may lie before its array.
    pub(super) fn with_constants_apart(&self, access: &Access, sum: &Sum) -> Sum {
        let mut apart = sum.clone();
        // A walking lane has the values that its loop uses, but not those that they were made from.
        if !has_32_bit_address(access) || self.walk.is_some() {
            return apart;
        }

        for term in apart.scalars.iter_mut().chain(&mut apart.indices) {
            term.ty = I32;
            if let Def::Pure(Op::Add, U32 | I32, [rest, addend, _]) = self.index.def(term.value)
                && let Some(bits) = self.index.constant(addend)
                && self.shapes.shape(rest) == self.shapes.shape(term.value)
            {
                term.value = rest;
                let bytes = (I32.int_value(bits) as u64).wrapping_mul(term.scale);
                apart.constant = apart.constant.wrapping_add(bytes);
            }
        }
        apart
    }

    /// The check of an access that has neighbours. The service would be given `exact`.
    pub(super) fn check_with_neighbours(
        &mut self,
        access: &Access,
        sum: &Sum,
        exact: &Sum,
        stride: u64,
        needs: Needs,
    ) -> Option<Outcome> {
        let key = Key::of(access, sum, needs.writes);
        let mut all = *self.neighbours.0.get(&key)?;
        let extent = all.end.checked_sub(all.start)?;
        let skipped = (sum.constant as i64).checked_sub(all.start)?;

        let is_among_them = skipped >= 0 && skipped <= extent - i64::from(sum.size);
        let applies = is_among_them && extent <= MAX_EXTENT && all.bytes_accessed > sum.size;
        if !applies || !self.switches.take(Optimisation::Hoist) {
            return None;
        }

        let whole = *all.check.get_or_insert_with(|| {
            let covering = Sum {
                constant: all.start as u64,
                size: extent as u32,
                ..sum.clone()
            };
            let outcome = self.test_evenly_spaced(access, &covering, stride, needs);
            let id = self.b.next_check();
            self.record(access, covering.size, needs, outcome);
            id
        });
        self.neighbours.0.insert(key, all);

        let exact = self.exact_in_runs(exact);
        let check = self.b.plan.check(whole);
        Some(Outcome {
            passes: check.passes,
            pointers: check.pointer.runs.clone(),
            host_offset: check.pointer.offset + skipped as i32,
            pattern: check.pattern,
            evidence: Evidence::Part(whole),
            exact,
        })
    }
}
