//! Lifts a program that has real calls, as a loop that runs one fragment in each round.
//!
//! Machine code keeps its own stack in scratch, and a whole wave makes each call together: where a
//! pointer differs from lane to lane, the compiler has put a loop around the call. So calls and
//! returns are mere jumps, and the IR needs no functions.
//!
//! ```text
//! block { the kernel's first fragment }     each fragment ends by setting `next`
//! loop {
//!   write out the call record
//!   search for `next`:  a fragment, and then continue
//!                       or break, if none starts there
//! }
//! search for `last_jump`:  a trap at that instruction
//! ```

use super::call::NO_FUNCTION;
use super::callers::KnownCallers;
use super::record::CallRecord;
use super::{Lifter, Within};
use crate::amdgpu::Refusal;
use crate::amdgpu::flow::{Entry, Fragment, Site};
use crate::amdgpu::instruction::{Code, NULL, Unit};
use crate::amdgpu::meanings::Meaning;
use crate::amdgpu::meanings::memory::{Surroundings, Transfer, scratch};
use crate::amdgpu::wave::Expr;
use std::collections::BTreeMap;
use wavejit_ir::{Access, Cell, Label, Space, Type, Var};

/// The SGPRs that point into the stack, by the calling convention.
const STACK_POINTER: Code = 32;
const FRAME_POINTER: Code = 33;

/// The bits that the offset of an instruction can have.
const OFFSET_BITS: i64 = 0x7fff_fffc;
/// A fragment's key is its offset, with this bit set if that is in the middle of a function.
const MIDDLE: u32 = 1;
/// The key of an address at which no instruction can be.
const NO_FRAGMENT: i64 = u32::MAX as i64;

const NO_CALLER: &str = "the function returns to an address that follows no call; \
                         a write past a local array may have damaged the stack";

/// How a fragment hands over to the next.
#[derive(Clone, Copy)]
pub(super) struct Dispatch {
    /// The key of the fragment to run.
    next: Var,
    /// The offset of the latest instruction that made a key from a pointer.
    last_jump: Var,
    to_search: ToSearch,
    pub record: CallRecord,
}

/// The jump that leads to the search for the next fragment.
#[derive(Clone, Copy)]
enum ToSearch {
    Break(Label),
    Continue(Label),
}

fn key(entry: Entry) -> u32 {
    match entry {
        Entry::Function(offset) => offset,
        Entry::Middle(offset) => offset | MIDDLE,
    }
}

impl<'a> Lifter<'a> {
    /// Lifts the whole program.
    pub(super) fn dispatch(&self) -> Result<(), Refusal> {
        let ir = &self.wave.ir;
        let fragments = self.program.fragments();
        let next = ir.builder().var(Type::U32);
        let last_jump = ir.builder().var(Type::U32);
        let known = KnownCallers::of(self.program, &fragments);
        let record = CallRecord::new(self.wave);
        let within = |to_search| {
            Within::Fragment(Dispatch {
                next,
                last_jump,
                to_search,
                record,
            })
        };

        // Before the loop, the first values of the registers are still known to the compiler.
        let first = &fragments[0];
        let block = ir.builder().begin_block();
        self.body(first.function, &first.body, within(ToSearch::Break(block)))?;
        ir.builder().end();

        // Functions that share code have fragments with the same key, and any one of those serves.
        let mut by_key = BTreeMap::new();
        for fragment in &fragments[1..] {
            by_key.insert(key(fragment.entry), fragment);
        }
        let mut blocks = fragments.iter().flat_map(|fragment| &fragment.body.blocks);
        if blocks.any(|block| block.goes_on_at == Some(first.entry)) {
            by_key.insert(key(first.entry), first);
        }

        let rounds = ir.builder().begin_loop();
        record.write_out(self.wave);
        let wanted = ir.get(next, Type::U32);
        self.search(wanted, &Vec::from_iter(by_key), &|fragment| {
            let is_missing = wanted.ne(i64::from(key(fragment.entry)));
            is_missing.when(|| ir.builder().break_to(rounds));

            self.callers.replace(known.leading_to(fragment));
            self.probe_stack(fragment);
            let within = within(ToSearch::Continue(rounds));
            self.body(fragment.function, &fragment.body, within)
        })?;
        ir.builder().break_to(rounds);
        ir.builder().end();

        self.blame_last_jump(ir.get(last_jump, Type::U32), &fragments, &known, record)
    }

    /// Ends a fragment with a jump to the one at `entry`.
    pub(super) fn go_to(&self, dispatch: Dispatch, entry: Entry) {
        self.leave_fragment(dispatch, self.wave.ir.u32(key(entry)));
    }

    /// Ends a fragment with the call, tail call or return at `site`, which goes to `pointer`.
    pub(super) fn go_through(&self, dispatch: Dispatch, site: &Site, pointer: Expr<'a>) {
        let offset = pointer - self.job.base as i64;
        let kind = if site.is_return() { MIDDLE } else { 0 };
        let can_be_code = (offset & !OFFSET_BITS).eq(0);

        self.wave.ir.u32(site.offset).assign_to(dispatch.last_jump);
        let key = can_be_code.pick(offset.low() | i64::from(kind), NO_FRAGMENT);
        self.leave_fragment(dispatch, key);
    }

    fn leave_fragment(&self, dispatch: Dispatch, key: Expr) {
        key.assign_to(dispatch.next);
        match dispatch.to_search {
            ToSearch::Break(block) => self.wave.ir.builder().break_to(block),
            ToSearch::Continue(rounds) => self.wave.ir.builder().continue_to(rounds),
        }
    }

    /// Emits a binary search for `wanted` among the rising keys of `cases`. `lift` makes the code of
    /// each case, which must end in a jump. A missing key leads to a neighbour.
    fn search<T: Copy>(
        &self,
        wanted: Expr<'a>,
        cases: &[(u32, T)],
        lift: &impl Fn(T) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let (lower, upper) = match cases {
            [] => return Ok(()),
            &[(_, only)] => return lift(only),
            _ => cases.split_at(cases.len() / 2),
        };
        let (least_upper_key, _) = upper[0];
        let ir = &self.wave.ir;

        let is_lower = wanted.lt(i64::from(least_upper_key)).value();
        ir.builder().begin_if(is_lower);
        self.search(wanted, lower, lift)?;
        ir.builder().otherwise();
        self.search(wanted, upper, lift)?;
        ir.builder().end();

        // Nothing gets here. Without a jump of its own, the region would end in one that carries
        // every register.
        ir.builder().ret();
        Ok(())
    }

    /// Faults at the instruction whose pointer led to no fragment. Testing each pointer where it is
    /// used would take code for every pair of a call and a callee.
    fn blame_last_jump(
        &self,
        last_jump: Expr<'a>,
        fragments: &[Fragment],
        known: &KnownCallers,
        record: CallRecord,
    ) -> Result<(), Refusal> {
        let mut jumps = BTreeMap::new();
        for fragment in fragments {
            for block in &fragment.body.blocks {
                let last = fragment.function.sites[block.sites.clone()].last();
                if let Some(site) = last.filter(|site| site.is_indirect() || site.is_return()) {
                    jumps.insert(site.offset, (fragment, site));
                }
            }
        }

        self.search(last_jump, &Vec::from_iter(jumps), &|(fragment, site)| {
            self.callers.replace(known.leading_to(fragment));
            self.blame(site);
            record.take_back(self.wave, site);
            self.trap(if site.is_return() {
                NO_CALLER
            } else {
                NO_FUNCTION
            });
            Ok(())
        })
    }

    /// A function starts by saving registers in all lanes, so a stack overflow there would be blamed
    /// on a work-item that never made the call. So the place of the furthest of those stores is
    /// read first, in the active lanes alone.
    fn probe_stack(&self, fragment: &Fragment) {
        let wave = self.wave;
        if !matches!(fragment.entry, Entry::Function(_)) || !self.job.metadata.uses_dynamic_stack {
            return;
        }

        let offset = |site: &Site| site.decoded.first.instruction.offset;
        let prologue = &fragment.function.sites[fragment.body.blocks[0].sites.clone()];
        let around = self.surroundings_in(fragment.function);
        let stores = prologue.iter().filter(|site| stores_in_frame(site, around));
        let Some(furthest) = stores.max_by_key(|site| offset(site)) else {
            return;
        };

        self.blame(furthest);
        let mut top = wave.dword(STACK_POINTER);
        if furthest.decoded.first.instruction.unit == Unit::Buffer {
            top = scratch::per_lane(top);
        }
        let address = top + i64::from(offset(furthest));
        let stack = Space::Array(wave.private());
        let access = Access::at(stack, Cell::U8, address.to_u64().value());
        wave.exec().when(|| _ = wave.ir.builder().load(access));
    }
}

/// Whether `site` stores at a fixed place in its function's frame.
fn stores_in_frame(site: &Site, around: Surroundings) -> bool {
    let first = &site.decoded.first;
    let instruction = &first.instruction;
    let pointer = match instruction.unit {
        Unit::Buffer => instruction.scalar_offset,
        _ => instruction.base,
    };

    matches!(first.row.meaning, Meaning::Memory(Transfer::Store(..)))
        && around.is_scratch(instruction)
        && matches!(pointer, STACK_POINTER | FRAME_POINTER)
        && instruction.src[0] == NULL
        && instruction.offset >= 0
}
