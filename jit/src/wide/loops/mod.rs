//! Makes one unit of a whole innermost loop, so that its values stay in registers from round to round.
//!
//! The loop's blocks keep their shape, checks and all. Their stretches are made as in any unit, and
//! the files here add the rest.
//!
//! | File | What it does |
//! |---|---|
//! | `find`, `spans` | Choose the loops, and say what each shares with the code around it |
//! | `conditions`, `places`, `pins` | Put booleans in the flags, scalars in general registers, and slots in vector registers |
//! | `scalar`, `flags`, `general` | Emit the scalar steps |
//! | `calls` | Emits the calls of the service and of routines |
//!
//! The unit takes the context and the frame, and returns the number of the way by which it left.

mod calls;
mod conditions;
mod find;
mod flags;
mod general;
mod pins;
mod places;
mod scalar;
mod spans;

pub use find::whole_loops;
pub use pins::Pin;
pub use places::{Place, Places};
pub use spans::Spans;

use super::assembler::{Label, Placed};
use super::unit::{Passed, Scalars, Unit, in_context, is_part_of_unit, needs_code, pieces};
use super::{Emitter, forms};
use crate::plan::{Block, BlockId, Exit, Plan, Step};
use calls::{Bridges, Rare};
use conditions::Deferred;
use general::{OPERAND, RESULT, part};
use iced_x86::Code::*;
use iced_x86::Register;
use rustc_hash::FxHashMap;
use scalar::{Way, way_of};
use std::ops::RangeInclusive;
use wavejit_ir::Type;

/// The registers that a function must leave as it found them.
const PRESERVED: [Register; 6] = {
    use Register::*;
    [RBX, RBP, R12, R13, R14, R15]
};

/// What the code around a loop must know in order to call it.
pub struct LoopUnit {
    /// Its inputs and outputs are stored as the plan's registers always are.
    pub unit: Unit,
    /// Where to go on, by the number that it returns. `None` ends the workgroup.
    pub ways_out: Vec<Option<BlockId>>,
}

struct Loop {
    /// Those of its blocks in the plan's order.
    positions: RangeInclusive<usize>,
}

impl Loop {
    fn ids<'a>(&self, plan: &'a Plan) -> &'a [BlockId] {
        &plan.order[self.positions.clone()]
    }

    fn blocks<'a>(&self, plan: &'a Plan) -> impl Iterator<Item = &'a Block> + use<'a> {
        self.ids(plan).iter().map(|&id| plan.block(id))
    }
}

struct LoopEmitter<'a, 'e> {
    plan: &'a Plan,
    out: &'e mut Emitter<'a>,
    places: &'e Places,
    pins: &'e [Pin],
    deferred: &'e Deferred,
    labels: FxHashMap<BlockId, Label>,
    ways_out: Vec<(Option<BlockId>, Label)>,
    rare_calls: Vec<Rare<'a>>,
    bridges: Bridges,
}

/// Emits the loop whose blocks have these positions.
pub fn emit(out: &mut Emitter, spans: &Spans, positions: RangeInclusive<usize>) -> LoopUnit {
    let (plan, lp) = (out.plan, Loop { positions });
    let mut deferred = Deferred::default();
    for block in lp.blocks(plan) {
        deferred.add_block(plan, spans, block);
    }
    let (places, mut unit) = Places::choose(plan, spans, &lp, &deferred);
    let pins = pins::choose(plan, spans, &lp, &out.must_save);

    unit.offset = out.assembler.start_function();
    out.reserve(places.end);
    let ids = lp.ids(plan);
    let labels = ids.iter().map(|&id| (id, out.assembler.new_label()));
    let mut emitter = LoopEmitter {
        plan,
        labels: labels.collect(),
        out,
        places: &places,
        pins: &pins,
        deferred: &deferred,
        ways_out: Vec::new(),
        rare_calls: Vec::new(),
        bridges: Bridges::default(),
    };

    // The stack is aligned before the loop is called, and must be when a bridge calls. Between those
    // lie two return addresses and an even number of the bridge's own registers.
    let mut saved: Vec<_> = places
        .registers()
        .filter(|each| PRESERVED.contains(each))
        .collect();
    if !saved.len().is_multiple_of(2) {
        saved.push(OPERAND);
    }
    emitter.enter(&saved, &unit.inputs);

    // Cold blocks go last. The head stays first, whatever it is.
    let mut order = ids.to_vec();
    order[1..].sort_by_key(|&id| plan.block(id).cold);
    for (position, &id) in order.iter().enumerate() {
        emitter.block(id, order.get(position + 1).copied());
    }
    emitter.finish_calls();
    emitter.leave(&saved, &unit.outputs);

    let ways_out = emitter.ways_out.iter().map(|&(to, _)| to).collect();
    LoopUnit { unit, ways_out }
}

impl LoopEmitter<'_, '_> {
    fn enter(&mut self, saved: &[Register], inputs: &[Passed]) {
        for &register in saved {
            self.emit(Push_r64, &[part(register, 8)]);
        }
        for input in inputs {
            if let Place::Register(register) = self.place(input.reg) {
                self.load_bytes(register, passed_at(input), self.size(input.reg));
            }
        }
        self.load_pins(|pin| pin.enters);
    }

    fn leave(&mut self, saved: &[Register], outputs: &[Passed]) {
        let end = self.out.assembler.new_label();
        for number in (0..self.ways_out.len()).rev() {
            self.out.assembler.bind(self.ways_out[number].1);
            self.load_number(RESULT, number as u64);
            if number > 0 {
                self.jump(end);
            }
        }

        self.out.assembler.bind(end);
        self.store_pins(|pin| pin.leaves);
        for output in outputs {
            if let Place::Register(register) = self.place(output.reg) {
                self.store_bytes(passed_at(output), register, self.size(output.reg));
            }
        }
        for &register in saved.iter().rev() {
            self.emit(Pop_r64, &[part(register, 8)]);
        }
        self.emit(Retnq, &[]);
    }

    fn load_pins(&mut self, is_wanted: impl Fn(&Pin) -> bool) {
        for pin in self.pins.iter().filter(|pin| is_wanted(pin)) {
            let operands = [
                self.out.assembler.vector(pin.register),
                Placed::Memory(pin.address),
            ];
            self.out.assembler.emit(forms::LOAD, &operands);
        }
    }

    fn store_pins(&mut self, is_wanted: impl Fn(&Pin) -> bool) {
        for pin in self.pins.iter().filter(|pin| is_wanted(pin)) {
            let operands = [
                Placed::Memory(pin.address),
                self.out.assembler.vector(pin.register),
            ];
            self.out.assembler.emit(forms::STORE, &operands);
        }
    }

    /// The label of the code that leaves the loop for a block, or ends the workgroup.
    fn way_out(&mut self, to: Option<BlockId>) -> Label {
        if let Some(&(_, label)) = self.ways_out.iter().find(|way| way.0 == to) {
            return label;
        }
        let label = self.out.assembler.new_label();
        self.ways_out.push((to, label));
        label
    }

    fn label_of(&mut self, block: BlockId) -> Label {
        let own = self.labels.get(&block).copied();
        own.unwrap_or_else(|| self.way_out(Some(block)))
    }

    /// `next` is the block whose code will follow.
    fn block(&mut self, id: BlockId, next: Option<BlockId>) {
        let block = self.plan.block(id);
        self.out.assembler.bind(self.labels[&id]);

        for piece in pieces(&block.steps) {
            match &piece[0] {
                step if is_part_of_unit(step) && !needs_code(piece) => {}
                step if self.deferred.includes(step) => {}
                Step::Call(call) => self.call(call),
                step if way_of(self.plan, step) == Some(Way::General) => self.scalar_step(step),
                _ => self.in_vectors(piece),
            }
        }

        let last = match block.exit {
            Exit::Jump(to) => to,
            Exit::Branch(tested, mut yes, mut no) => {
                let mut flags = self.test(tested);
                // One jump is enough for the way that most rounds take: on, or else back.
                if next == Some(yes) || next != Some(no) && !self.labels.contains_key(&yes) {
                    (flags, yes, no) = (!flags, no, yes);
                }
                let label = self.label_of(yes);
                self.jump_if(flags, label);
                no
            }
            Exit::Return => {
                let stop = self.way_out(None);
                return self.jump(stop);
            }
            Exit::Switch(..) => unreachable!("a loop with a switch is left to Cranelift"),
        };
        if next != Some(last) {
            let label = self.label_of(last);
            self.jump(label);
        }
    }

    /// Emits in line what would otherwise be a unit, with the moves of its scalars around it.
    fn in_vectors(&mut self, steps: &[Step]) {
        let scalars = Scalars::in_loop(self.plan, self.places);
        let (instructions, unit) = self.out.translate(steps, scalars, self.pins);

        for input in &unit.inputs {
            if self.plan.reg(input.reg).ty == Type::Bool {
                self.load(RESULT, input.reg, 1);
                self.emit(Neg_rm32, &[part(RESULT, 4)]);
                self.store_bytes(passed_at(input), RESULT, 4);
            } else {
                self.store(passed_at(input), input.reg, self.size(input.reg));
            }
        }

        self.out.allocate(instructions, self.pins);

        for output in &unit.outputs {
            if self.plan.reg(output.reg).ty == Type::Bool {
                self.load_bytes(RESULT, passed_at(output), 4);
                self.emit(Neg_rm32, &[part(RESULT, 4)]);
                self.write(output.reg, RESULT, 1);
            } else {
                self.write_from(output.reg, passed_at(output), self.size(output.reg));
            }
        }
    }
}

fn passed_at(passed: &Passed) -> Placed {
    Placed::Memory(in_context(passed.offset).into())
}
