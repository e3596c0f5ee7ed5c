//! Joins loads or stores of adjacent cells into one *wide* access, with one check.
//!
//! ```text
//! low = load p[0]                       both = 8 bytes at p
//! high = load p[4]                      low, high = the halves of both
//! ```
//!
//! Machine code moves up to 16 bytes a lane at once, and the IR has an access for each dword. Only
//! accesses with nothing but arithmetic between them are joined, so nothing can tell that the loads
//! are all made at the first and the stores at the last. If the check fails, the service makes them
//! one after another, and a fault is that of the cell that makes it.
//!
//! A wide access moves qwords. A double then needs no shuffle at all, and splitting qwords into
//! halves takes no more shuffles than a transposition of dwords would.

use super::Lowering;
use super::check::Needs;
use super::values::LoweredValue;
use crate::analysis::index::Def;
use crate::options::Optimisation;
use crate::plan::Lanes;
use smallvec::SmallVec;
use wavejit_ir::{Access, AccessKind, Cell, Inst, InstKind, Loc, Op, Space, Type, Type::*, Value};

/// The bytes that a wide access may move in each lane, best first.
const SIZES: [u32; 2] = [16, 8];

/// How many instructions are searched for the other cells.
const MAX_SEARCHED: usize = 48;

/// One of the accesses that are joined.
#[derive(Clone, Copy)]
pub struct Part {
    pub loc: Loc,
    /// What it loads or stores.
    pub value: Value,
}

/// Accesses of adjacent cells, in program order, which is that of their addresses too.
pub struct Wide {
    pub first: Access,
    pub kind: AccessKind,
    pub parts: SmallVec<[Part; 4]>,
    /// The parts that the lowering has come to.
    reached: usize,
}

/// An address as all that varies, plus a constant.
#[derive(Clone, Copy, PartialEq)]
struct Displaced {
    /// The access without its constants.
    root: Access,
    bytes: u64,
}

/// Whether an address is just a `u32`, as in machine code's group memory. Adding to it wraps at 2^32.
/// That makes no difference to a wide access whose check passes, since no array is that large.
pub fn has_32_bit_address(access: &Access) -> bool {
    matches!(access.space, Space::Array(_))
        && access.base.is_none()
        && matches!(access.index, Some((_, U32)))
        && access.scale == 1
}

impl Lowering<'_> {
    /// Notes the wide access that starts at the first of `insts`, if one does.
    pub fn look_for_wide_access(&mut self, insts: &[Inst]) {
        if self.wide.is_none() && insts[0].kind.access().is_some() {
            let find = || self.wide_access_at(insts);
            self.wide = self.switches.attempt(Optimisation::WideAccesses, find);
        }
    }

    fn wide_access_at(&self, insts: &[Inst]) -> Option<Wide> {
        let (&first, kind) = insts[0].kind.access()?;
        let cell = first.cell.size();
        if first.sync.is_some() || cell < 4 || first.space == Space::Kernarg {
            return None;
        }

        let mut parts = SmallVec::new();
        let mut expected = self.displaced(&first);
        let searched = insts.iter().take(MAX_SEARCHED);
        for inst in searched.filter(|inst| !inst.kind.is_removable()) {
            let (access, value) = match (&inst.kind, kind) {
                (InstKind::Load(access), AccessKind::Read) => (access, inst.results[0]),
                (InstKind::Store(access, value), AccessKind::Write) => (access, *value),
                _ => break,
            };
            if self.displaced(access) != expected || parts.len() as u32 * cell == SIZES[0] {
                break;
            }

            let loc = inst.loc;
            parts.push(Part { loc, value });
            expected.bytes = expected.bytes.wrapping_add(cell.into());
        }

        let adjacent = parts.len() as u32 * cell;
        let size = SIZES
            .into_iter()
            .find(|&size| size > cell && size <= adjacent && self.may_widen(&first, kind, size))?;
        parts.truncate((size / cell) as usize);
        Some(Wide {
            first,
            kind,
            parts,
            reached: 0,
        })
    }

    /// Whether each lane may move `size` bytes at once.
    fn may_widen(&self, access: &Access, kind: AccessKind, size: u32) -> bool {
        if self.is_private(access) {
            return false;
        }

        let writes = kind == AccessKind::Write;
        let sum = self.sum_of(access);
        match self.stride_of(
            access,
            &sum,
            Needs {
                writes,
                ..Needs::default()
            },
        ) {
            None => self.has_routine_for(access),
            Some(0) => !writes,
            // Where lanes overlap, each cell by itself is nearer to contiguous.
            Some(stride) if stride < size.into() => false,
            // All lanes store their first cell before any stores its second. That shows only where
            // they overlap in part, as those of two runs can if they are not whole sizes apart.
            Some(_) if writes && self.variant.runs() > 1 => {
                let mut varying = sum
                    .terms()
                    .filter(|term| !self.shapes.is_uniform(term.value));
                varying.all(|term| self.is_multiple_of(term, size.into()))
            }
            Some(_) => true,
        }
    }

    fn displaced(&self, access: &Access) -> Displaced {
        let (mut root, mut bytes) = self.without_displacement(access);
        if let Some((index, ty)) = access.index {
            let may_wrap = ty.bits() == 64 || has_32_bit_address(access);
            let (rest, steps) = self.without_constant(index, ty, may_wrap);
            root.index = rest.map(|rest| (rest, ty));
            bytes = bytes.wrapping_add(steps.wrapping_mul(access.scale.into()));
        }
        Displaced { root, bytes }
    }

    /// The access without the constant that its base has, and that constant.
    pub fn without_displacement(&self, access: &Access) -> (Access, u64) {
        let Some(base) = access.base else {
            return (*access, 0);
        };
        let (base, bytes) = self.without_constant(base, U64, true);
        (Access { base, ..*access }, bytes)
    }

    /// Splits a value into a constant and the rest. Unless it `may_wrap`, their sum must not.
    fn without_constant(&self, mut value: Value, ty: Type, may_wrap: bool) -> (Option<Value>, u64) {
        let mut total = 0u64;
        loop {
            let (rest, constant) = match self.index.def(value) {
                Def::Const(bits) => return (None, total.wrapping_add(ty.int_value(bits) as u64)),
                Def::Pure(op @ (Op::Add | Op::Or), of, [a, b, _]) if of.is_int() => {
                    let (left, right) = (self.shapes.range(a), self.shapes.range(b));
                    let is_sum = op == Op::Add || left.shares_no_bit_with(right);
                    let is_exact = may_wrap || left.max.saturating_add(right.max) <= ty.int_max();
                    (a, self.index.constant(b).filter(|_| is_sum && is_exact))
                }
                _ => (value, None),
            };

            let Some(constant) = constant else {
                return (Some(value), total);
            };
            total = total.wrapping_add(constant);
            value = rest;
        }
    }

    /// Lowers the next part of the wide access that is under way.
    pub fn next_part(&mut self, mut wide: Wide) {
        wide.reached += 1;
        let is_last = wide.reached == wide.parts.len();

        if wide.kind == AccessKind::Read && wide.reached == 1 {
            let loaded = self.wide_access(&wide, Vec::new());
            self.define_parts(&wide, loaded);
        } else if wide.kind == AccessKind::Write && is_last {
            let qwords = self.qwords_to_store(&wide);
            self.wide_access(&wide, qwords);
        }

        if !is_last {
            self.wide = Some(wide);
        }
    }

    /// `loaded` has a value for each part, or else a qword for each two.
    fn define_parts(&mut self, wide: &Wide, loaded: Vec<LoweredValue>) {
        if loaded.len() == wide.parts.len() {
            for (part, value) in wide.parts.iter().zip(loaded) {
                self.define(part.value, value);
            }
            return;
        }

        for (&[low, high], qword) in wide.parts.as_chunks().0.iter().zip(loaded) {
            for (part, op) in [(low, Op::ToU32), (high, Op::High)] {
                let half = self.b.lane_op(op, U64, std::slice::from_ref(&qword.lanes));
                self.define(part.value, half.into());
            }
            self.loaded_pairs
                .insert([low.value, high.value], qword.lanes);
        }
    }

    fn qwords_to_store(&mut self, wide: &Wide) -> Vec<Lanes> {
        let mut qwords = Vec::new();
        for parts in wide
            .parts
            .chunks((Cell::U64.size() / wide.first.cell.size()) as usize)
        {
            qwords.push(match *parts {
                [low, high] => self.joined([low.value, high.value]),
                _ => self.lowered(parts[0].value).lanes.clone(),
            });
        }
        qwords
    }

    /// The qword with these halves.
    fn joined(&mut self, halves: [Value; 2]) -> Lanes {
        if let Some(loaded) = self.loaded_pairs.get(&halves) {
            return loaded.clone();
        }
        if let Def::Pure(Op::ToU32, U64, [whole, ..]) = self.index.def(halves[0])
            && self.index.def(halves[1]) == Def::Pure(Op::High, U64, [whole; 3])
        {
            return self.lowered(whole).lanes.clone();
        }

        let halves = halves.map(|half| self.lowered(half).lanes.clone());
        self.b.lane_op(Op::Pack, U32, &halves)
    }
}
