//! Keeps the call record, from which a report learns the real calls that led to an instruction.
//!
//! [`wavejit_ir::calls`] gives its layout. A call or a return only sets variables. The dispatch loop
//! writes one word in each round, so the kernel has one more store however many calls it has.

use crate::amdgpu::flow::Site;
use crate::amdgpu::wave::{Expr, WaveState};
use wavejit_ir::calls::{LOST_CALL, RECORD, RECORD_WORDS};
use wavejit_ir::{Access, Array, ArrayId, Cell, Place, Space, Type, Var};

const LAST_WORD: i64 = RECORD_WORDS as i64 - 1;

#[derive(Clone, Copy)]
pub(super) struct CallRecord {
    array: ArrayId,
    /// The real calls that have not returned.
    depth: Var,
    /// What the latest call or return changes: a call's offset, or 0. Writing it again does no harm.
    change: Var,
}

impl CallRecord {
    pub fn new(wave: &WaveState) -> Self {
        let ir = &wave.ir;
        let array = ir.builder().array(Array::call_record());
        let [depth, change] = [(); 2].map(|()| {
            let var = ir.builder().var(Type::U32);
            ir.u32(0).assign_to(var);
            var
        });
        Self {
            array,
            depth,
            change,
        }
    }

    /// Notes the real call or the return at `site`. A tail call changes nothing.
    pub fn note(self, wave: &WaveState, site: &Site) {
        let ir = &wave.ir;
        let (step, change) = match (site.is_call(), site.is_return()) {
            (true, _) => (1, site.offset),
            (_, true) => (-1, 0),
            _ => return,
        };
        (ir.get(self.depth, Type::U32) + step).assign_to(self.depth);
        ir.u32(change).assign_to(self.change);
    }

    /// Brings the array up to date.
    pub fn write_out(self, wave: &WaveState) {
        wave.ir.builder().at(Place {
            operation: RECORD.into(),
            ..Place::default()
        });
        self.store(wave, wave.ir.get(self.change, Type::U32));
    }

    /// Takes back the latest note, which was of `site`, since that instruction faults.
    pub fn take_back(self, wave: &WaveState, site: &Site) {
        if site.is_call() {
            self.store(wave, wave.ir.u32(0));
        } else if site.is_return() {
            self.store(wave, wave.ir.u32(LOST_CALL));
        }
    }

    /// Stores to the word of the latest call or return. It does so in every lane, whatever EXEC is,
    /// since a whole wave makes each call.
    fn store(self, wave: &WaveState, value: Expr) {
        let [depth, change] = [self.depth, self.change].map(|var| wave.ir.get(var, Type::U32));
        let word = change.eq(0).pick(depth, depth - 1).min(LAST_WORD).value();
        let access = Access {
            base: None,
            index: Some((word, Type::U32)),
            scale: Cell::U32.size(),
            ..Access::at(Space::Array(self.array), Cell::U32, word)
        };
        let value = value.value();
        wave.ir.builder().store(access, value);
    }
}
