//! The probes by which the checker keeps the shadows of memory, and hears of uses.
//!
//! A shadow crosses a probe as one `u64`, with its bits in the low half and its tag in the high
//! half. An element of 8 bytes takes a second probe for its high bits. Only an access's own probe
//! always runs: the others are under a test of the tag.

use super::survey::Survey;
use super::undefined::{Client, Shadow, Usage};
use super::{Event, Site};
use crate::Type::{U32, U64};
use crate::*;

pub struct ShadowProbes<'a> {
    pub survey: &'a Survey,
    pub sites: &'a mut Vec<Site>,
}

impl ShadowProbes<'_> {
    fn probe(&mut self, loc: Loc, event: Event, value: Option<Value>) -> InstKind {
        self.sites.push(Site { loc, event });
        InstKind::Probe {
            site: self.sites.len() as u32 - 1,
            access: None,
            value,
        }
    }

    fn tell_of_store(&mut self, out: &mut Writer, Shadow { bits, tag }: Shadow) {
        let is_undefined = out.op_with(Op::Ne, U32, tag, 0);
        out.when(is_undefined, |out| {
            let halves: &[Op] = match out.kernel.type_of(bits).bits() {
                64 => &[Op::ToU32, Op::High],
                _ => &[Op::AsUnsigned],
            };
            for &half in halves {
                let bits = out.op(half, out.kernel.type_of(bits), &[bits]);
                let packed = out.op(Op::Pack, U32, &[bits, tag]);
                let is_high = half == Op::High;
                out.effect(self.probe(out.loc, Event::StoresUndefined { is_high }, Some(packed)));
            }
        });
    }
}

impl Client for ShadowProbes<'_> {
    fn may_load_undefined(&self, _: &Kernel, access: &Access) -> bool {
        !self.survey.is_launch_constant(access)
    }

    fn access(&mut self, out: &mut Writer, inst: &Inst, stored: Option<Shadow>) -> Option<Shadow> {
        let (access, _) = inst.kind.access()?;
        if self.survey.is_launch_constant(access) {
            return None;
        }

        // The access's own probe goes last, since it acts on what the others have told.
        let is_own = |inst: &Inst| {
            matches!(
                inst.kind,
                InstKind::Probe {
                    access: Some(_),
                    ..
                }
            )
        };
        let position = out.insts.iter().rposition(is_own);
        let own = out.insts.remove(position.expect("each access has a probe"));
        if let Some(shadow) = stored {
            self.tell_of_store(out, shadow);
        }
        if inst.results.is_empty() {
            out.insts.push(own);
            return None;
        }

        let answer = out.define(U64, own.kind);
        let mut bits = out.op(Op::ToU32, U64, &[answer]);
        if access.cell.size() == 8 {
            let high = out.define(U64, self.probe(out.loc, Event::AsksHighBits, None));
            let high = out.op(Op::ToU32, U64, &[high]);
            bits = out.op(Op::Pack, U32, &[bits, high]);
        }
        let tag = out.op(Op::High, U64, &[answer]);
        Some(Shadow { bits, tag })
    }

    fn used(&mut self, out: &mut Writer, usage: Usage, tag: Value) {
        let is_undefined = out.op_with(Op::Ne, U32, tag, 0);
        out.when(is_undefined, |out| {
            out.effect(self.probe(out.loc, Event::Uses(usage), Some(tag)));
        });
    }
}
