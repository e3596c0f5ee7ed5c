//! Follows pointers from their [origins](crate::variables) to the accesses that use them.
//!
//! The high dword of such a pointer gets a *tag*, which says where it came from; 0 is no tag. Tags are
//! computed by ordinary instructions, beside the values. They pass through registers, calls and private
//! memory, and are lost in any other memory. Addresses stay as they are, so no result changes.
//!
//! `rule` says how one operation hands a tag on, `flow` finds the few values that need one, and `tags`
//! adds the instructions. This file says what happens at an access.

mod flow;
mod rule;
mod tags;

use super::{Event, Site};
use crate::variables::Variables;
use crate::*;
use tags::Client;

/// An access through a pointer that may have a tag. Its probe's value is the tag: one more than the
/// origin's position.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// What it does.
    pub kind: AccessKind,
    /// Its bytes.
    pub size: u32,
    /// Whether it may be a word that a compiler has put around a narrower access.
    pub may_be_widened: bool,
}

impl Reach {
    fn new(access: &Access, kind: AccessKind) -> Self {
        Self {
            kind,
            size: access.cell.size(),
            may_be_widened: access.padded,
        }
    }

    /// How far past its address the first byte of its variable can be.
    pub fn latest_start(self) -> u32 {
        if self.may_be_widened {
            self.size - 1
        } else {
            0
        }
    }

    /// How far past its address the last byte of its variable must be. Compilers widen loads, so only
    /// the first byte of one counts.
    pub fn earliest_last(self) -> u32 {
        if self.may_be_widened || self.kind == AccessKind::Read {
            0
        } else {
            self.size - 1
        }
    }
}

/// Puts a probe before each access that may have a tag, and at each difference of two pointers.
pub(super) fn probe_reaches(kernel: &mut Kernel, sites: &mut Vec<Site>) {
    let Some(variables) = kernel.signature.variables.clone() else {
        return;
    };
    let numbers: Vec<u64> = (1..).take(variables.origins.len()).collect();
    tags::add(kernel, &variables, &numbers, &mut Prober { sites });
}

struct Prober<'a> {
    sites: &'a mut Vec<Site>,
}

impl Prober<'_> {
    fn probe(
        &mut self,
        writer: &mut Writer<'_>,
        event: Event,
        access: Option<Access>,
        value: Value,
    ) {
        writer.effect(InstKind::Probe {
            site: self.sites.len() as u32,
            access,
            value: Some(value),
        });
        let loc = writer.loc;
        self.sites.push(Site { loc, event });
    }
}

impl Client for Prober<'_> {
    fn access(&mut self, writer: &mut Writer<'_>, access: Access, kind: AccessKind, tag: Value) {
        let event = Event::Reach(Reach::new(&access, kind));
        self.probe(writer, event, Some(access), tag);
    }

    fn difference(&mut self, writer: &mut Writer<'_>, tags: [Value; 2]) {
        let tags = tags.map(|tag| writer.op(Op::ToU32, Type::U64, &[tag]));
        let least = writer.op(Op::Min, Type::U32, &tags);
        let are_pointers = writer.op_with(Op::Ne, Type::U32, least, 0);
        writer.when(are_pointers, |writer| {
            let both = writer.op(Op::Pack, Type::U32, &tags);
            self.probe(writer, Event::SubtractsPointers, None, both);
        });
    }
}

/// Makes an access trap if it leaves the piece that its origin is presumed to stand for. A launch in
/// which none does has no overrun. One in which some does may still be correct.
pub(super) fn trap_strays(kernel: &mut Kernel) {
    let Some(variables) = kernel.signature.variables.clone() else {
        return;
    };
    let trap = kernel.traps.len() as u32;
    kernel.traps.push(Trap {
        kind: TrapKind::Trap,
        message: "an access may have left its variable".into(),
    });

    tags::add(
        kernel,
        &variables,
        &bounds(&variables),
        &mut Trapper { trap },
    );
}

struct Trapper {
    trap: u32,
}

impl Client for Trapper {
    fn access(&mut self, writer: &mut Writer<'_>, access: Access, kind: AccessKind, tag: Value) {
        let is_stray = is_stray(writer, &access, kind, tag);
        writer.trap_if(is_stray, self.trap);
    }

    /// It can only excuse a stray access.
    fn difference(&mut self, _: &mut Writer<'_>, _: [Value; 2]) {}
}

/// A tag for each origin: the low dword of its piece's address, under the complement of the greatest
/// offset in that. So a tag of 0 admits every address.
fn bounds(variables: &Variables) -> Vec<u64> {
    let of_piece = |piece: usize| {
        let offsets = &variables.pieces[piece].offsets;
        let start = variables.image.wrapping_add_signed(offsets.start) as u32;
        let last = (offsets.end - offsets.start - 1) as u32;
        u64::from(start) | u64::from(!last) << 32
    };
    let origins = variables.origins.iter();
    origins.map(|origin| of_piece(origin.presumed)).collect()
}

/// Whether an access is outside the [`bounds`] in `tag`. The low dword of its address is enough, since
/// an access that is 4 GiB away has left the image.
fn is_stray(writer: &mut Writer<'_>, access: &Access, kind: AccessKind, tag: Value) -> Value {
    const U32: Type = Type::U32;

    let start = writer.op(Op::ToU32, Type::U64, &[tag]);
    let complement = writer.op(Op::High, Type::U64, &[tag]);
    let last = writer.op(Op::Not, U32, &[complement]);

    let mut offset = writer.op(Op::Neg, U32, &[start]);
    if let Some(base) = access.base {
        let base = writer.op(Op::ToU32, Type::U64, &[base]);
        offset = writer.op(Op::Add, U32, &[base, offset]);
    }
    if let Some((index, ty)) = access.index {
        let index = writer.op(Op::ToU32, ty, &[index]);
        let bytes = writer.op_with(Op::Mul, U32, index, access.scale.into());
        offset = writer.op(Op::Add, U32, &[offset, bytes]);
    }

    let further = Reach::new(access, kind).earliest_last();
    if further > 0 {
        let end = writer.op_with(Op::Add, U32, offset, further.into());
        offset = writer.op(Op::Max, U32, &[offset, end]);
    }
    writer.op(Op::Gt, U32, &[offset, last])
}
