//! The code that lifted machine code jumps over when EXEC is empty.

use super::Generator;
use super::address::Aimed;
use super::values::{Known, Spread};
use wavejit_ir::*;

impl Generator {
    /// Statements that are skipped if EXEC is empty: in an `if`, or after an early exit.
    pub fn skipped_statements(&mut self) {
        let exec = self.exec();
        let any = self.b.wave(WaveOp::Any, Type::Bool, &[exec]);

        if self.one_in(3) {
            let label = self.b.begin_block();
            let none = self.b.op(Op::Not, Type::Bool, &[any]);
            self.b.begin_if(none);
            self.b.break_to(label);
            self.b.end();
        } else {
            self.b.begin_if(any);
        }

        if self.rng.bool() {
            self.tame_statements();
        }
        if self.rng.bool() {
            self.inside(None, false, Spread::Lane);
        }
        self.b.end();
    }

    /// A skip that sets a scalar from a part of its own mask. Where that part holds no lane idles,
    /// so what an idle lane would make of the scalar is wrong.
    pub fn skip_that_sets_scalars(&mut self) {
        let flag = self.condition(Spread::Workgroup).value;
        let own = self.condition(Spread::Lane).value;
        let op = self.pick(&[Op::Or, Op::Or, Op::And, Op::Xor]);
        let mask = self.b.op(op, Type::Bool, &[own, flag]);

        let [first, yes, no] = [(); 3].map(|()| self.operand(Type::U32, Spread::Workgroup).value);
        let scalar = self.b.var(Type::U32);
        self.b.set(scalar, first);

        let any = self.b.wave(WaveOp::Any, Type::Bool, &[mask]);
        self.b.begin_if(any);
        let chosen = self.b.op(Op::Select, Type::U32, &[flag, yes, no]);
        self.b.set(scalar, chosen);
        self.b.end();

        let result = self.b.get(scalar);
        self.values
            .push(Known::exact(result, Type::U32, Spread::Wave));
    }

    /// Statements of the kinds in which a lane outside EXEC mostly just idles.
    pub fn tame_statements(&mut self) {
        let outside = self.scope_mark();
        for _ in 0..self.rng.u32(1..4) {
            match self.rng.u32(..8) {
                0 => self.scalar_load(),
                1 => self.read_first_lane(),
                2 => self.access(),
                3 if self.one_in(3) => self.place_barrier(Barrier::Wait),
                _ => self.assignments(),
            }
        }
        self.digest_unused(outside.values);
        self.leave_scope(outside);
    }

    /// A load that takes no notice of EXEC.
    fn scalar_load(&mut self) {
        // Every lane makes it, so its address must be valid outside EXEC too.
        let exec = self.exec.take();
        let Aimed { access, guard, .. } = self.aim_anywhere(Cell::U32, None, AccessKind::Read);
        self.exec = exec;

        if guard.is_none() {
            self.new_place("scalar load");
            let loaded = self.b.load(access);
            self.values
                .push(Known::exact(loaded, Type::U32, Spread::Wave));
        }
    }

    /// A value from the first lane of EXEC.
    fn read_first_lane(&mut self) {
        let value = self.operand(Type::U32, Spread::Lane).value;
        let mask = self.exec_mask();
        if self.mask_type() == Type::U32 {
            let lane = self.b.op(Op::Ctz, Type::U32, &[mask]);
            let read = self.b.wave(WaveOp::ReadLane, Type::U32, &[value, lane]);
            self.values
                .push(Known::exact(read, Type::U32, Spread::Wave));
        }
    }
}
