//! Keeps the call record, from which a report learns the real calls that led to an instruction.
//!
//! [`wavejit_ir::calls`] gives its layout. A call or a return only sets variables. The dispatch loop
//! writes them out once in each round, so the kernel has two more stores however many calls it has.

use crate::amdgpu::flow::Site;
use crate::amdgpu::wave::{Expr, WaveState};
use wavejit_ir::calls::{RECORD, RECORD_WORDS};
use wavejit_ir::{Access, Array, ArrayId, Cell, Place, Space, Type, Var};

const DEPTH_WORD: u32 = 0;
const SPARE_WORD: i64 = RECORD_WORDS as i64 - 1;
/// No instruction has this offset.
const NO_CALL: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct CallRecord {
    array: ArrayId,
    /// The real calls that have not returned.
    depth: Var,
    /// The offset of the latest of them, until that is written out.
    new_call: Var,
}

impl CallRecord {
    pub fn new(wave: &WaveState) -> Self {
        let ir = &wave.ir;
        let array = ir.builder().array(Array::call_record());
        let [depth, new_call] = [0, NO_CALL].map(|first| {
            let var = ir.builder().var(Type::U32);
            ir.u32(first).assign_to(var);
            var
        });
        Self {
            array,
            depth,
            new_call,
        }
    }

    /// Notes the real call, tail call or return at `site`.
    pub fn note(self, wave: &WaveState, site: &Site) {
        let ir = &wave.ir;
        (ir.get(self.depth, Type::U32) + depth_change(site)).assign_to(self.depth);
        if site.is_call() {
            ir.u32(site.offset).assign_to(self.new_call);
        }
    }

    /// Brings the array up to date.
    pub fn write_out(self, wave: &WaveState) {
        let ir = &wave.ir;
        ir.builder().at(Place {
            operation: RECORD.into(),
            ..Place::default()
        });

        let depth = ir.get(self.depth, Type::U32);
        let new_call = ir.get(self.new_call, Type::U32);
        let has_called = new_call.ne(i64::from(NO_CALL));
        let word = has_called.pick(depth, SPARE_WORD).min(SPARE_WORD);
        self.store(wave, word, new_call);
        self.store(wave, ir.u32(DEPTH_WORD), depth);
        ir.u32(NO_CALL).assign_to(self.new_call);
    }

    /// Takes back the latest note, which was of `site`, since that instruction faults.
    pub fn take_back(self, wave: &WaveState, site: &Site) {
        let depth = wave.ir.get(self.depth, Type::U32) - depth_change(site);
        self.store(wave, wave.ir.u32(DEPTH_WORD), depth);
    }

    /// Stores in every lane, whatever EXEC is: a whole wave makes each call.
    fn store(self, wave: &WaveState, word: Expr, value: Expr) {
        let access = Access {
            base: None,
            index: Some((word.value(), Type::U32)),
            scale: Cell::U32.size(),
            ..Access::at(Space::Array(self.array), Cell::U32, word.value())
        };
        let value = value.value();
        wave.ir.builder().store(access, value);
    }
}

fn depth_change(site: &Site) -> i64 {
    i64::from(site.is_call()) - i64::from(site.is_return())
}
