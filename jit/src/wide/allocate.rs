//! Gives each operand its register or its place in memory, in one pass, and emits the code.

use super::assembler::{Assembler, Placed};
use super::code::{Address, Freedom, Inst, Instructions, Lasts, Operand, Step, Stored, Value};
use super::forms::{self, Folds, Fused};
use super::logic::{A, B, C, compose};
use super::loops::Pin;
use super::registers::Registers;
use iced_x86::Register;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavejit_ir::Space;
use wavejit_routines::Width;

/// A value that is needed again is loaded for good only while more registers than this are free.
const RESERVE: u32 = 2;

struct Allocator<'a> {
    registers: Registers<'a>,
    is_avx512: bool,
    vector_bytes: u32,
    /// The registers that stand in for parts of slots.
    pins: FxHashMap<Address, u8>,
    /// The values that rely on each part of a slot.
    in_slots: FxHashMap<Address, SmallVec<[Value; 1]>>,
    /// The values that rely on the kernel's memory.
    unsettled: Vec<Value>,
}

/// Spilled values go to `spills` and after it. Gives the first byte that none has had.
pub fn emit(
    code: Instructions,
    assembler: &mut Assembler,
    spills: Address,
    pins: &[Pin],
) -> Address {
    let mut allocator = Allocator {
        registers: Registers::new(&code, assembler, spills),
        is_avx512: code.width == Width::Avx512,
        vector_bytes: code.width.bytes(),
        pins: pins.iter().map(|pin| (pin.address, pin.register)).collect(),
        in_slots: FxHashMap::default(),
        unsettled: Vec::new(),
    };
    allocator.take_over_pins(&code.steps);

    for (step, position) in code.steps.into_iter().zip(0..) {
        allocator.registers.start_step(position);
        match step {
            Step::Inst(inst) => allocator.instruction(inst),
            Step::Fetch(value) => allocator.note_fetch(value),
            Step::Save(value, address) => allocator.save(value, address),
            Step::Settle(space) => allocator.settle(space, position),
            Step::Logic { .. } => unreachable!("logic has been turned into instructions"),
        }
    }
    allocator.registers.spills_end
}

impl Allocator<'_> {
    /// A pinned register starts with the value that the unit fetches from its home, if any. It is
    /// free for other uses only if the unit saves a value there later.
    fn take_over_pins(&mut self, steps: &[Step]) {
        for &register in self.pins.values() {
            self.registers.pin(register);
        }
        for step in steps.iter().filter(|_| !self.pins.is_empty()) {
            match *step {
                Step::Fetch(value) => {
                    let stored = self.registers.stored(value).expect("it is fetched");
                    if let Some(&register) = self.pins.get(&stored.address) {
                        self.registers.start_in(value, register);
                    }
                }
                Step::Save(value, address) => {
                    if let Some(&register) = self.pins.get(&address) {
                        self.registers.will_end_in(value, register);
                    }
                }
                _ => {}
            }
        }
    }

    fn note_fetch(&mut self, value: Value) {
        match self.registers.stored(value) {
            Some(stored) if stored.lasts == Lasts::UntilSaved => {
                self.in_slots.entry(stored.address).or_default().push(value);
            }
            _ => self.unsettled.push(value),
        }
    }

    /// Makes a value independent of its copy in memory, which is about to change.
    fn rescue(&mut self, value: Value) {
        let relies = |stored: Stored| stored.lasts != Lasts::Always;
        if self.registers.uses_left(value) > 0 && self.registers.stored(value).is_some_and(relies) {
            self.registers.bring(value);
            self.registers.set_stored(value, None);
        }
    }

    fn save(&mut self, value: Value, address: Address) {
        if let Some(&register) = self.pins.get(&address) {
            self.registers.end_in(value, register);
            self.registers.release(value);
            return self.registers.recycle(value);
        }

        self.registers.bring(value);
        for earlier in self.in_slots.remove(&address).unwrap_or_default() {
            self.rescue(earlier);
        }
        self.registers.store(value, address);

        if self.registers.stored(value).is_none() {
            let stored = Stored {
                address,
                broadcast: None,
                lasts: Lasts::UntilSaved,
            };
            self.registers.set_stored(value, Some(stored));
            self.note_fetch(value);
        }
        self.registers.release(value);
        self.registers.recycle(value);
    }

    fn settle(&mut self, changed: Option<Space>, position: u32) {
        for value in std::mem::take(&mut self.unsettled) {
            let lasts = self.registers.stored(value).map(|stored| stored.lasts);
            let Some(Lasts::UntilSettled(space)) = lasts else {
                continue;
            };

            if changed.is_none() || changed == space {
                // There may be more of them than of registers.
                self.registers.start_step(position);
                self.rescue(value);
            } else if self.registers.uses_left(value) > 0 {
                self.unsettled.push(value);
            }
        }
    }

    /// Whether an instruction had better read this operand from memory than load it first.
    fn folds(&self, value: Value, folds: Folds) -> bool {
        let registers = &self.registers;
        let Some(stored) = registers.stored(value) else {
            return false;
        };
        let is_possible = match (stored.broadcast, folds) {
            (_, Folds::Never) => false,
            (None, _) => true,
            (Some(4), Folds::Dwords) | (Some(8), Folds::Qwords) => self.is_avx512,
            (Some(_), _) => false,
        };

        let is_needed_again = registers.uses_left(value) > 1;
        let is_worth_keeping = registers.is_shared(value) || registers.free_vectors() > RESERVE;
        is_possible && !registers.is_in_register(value) && !(is_needed_again && is_worth_keeping)
    }

    /// Orders three operands so that the first may be overwritten, and the last read from memory.
    /// Gives their old positions.
    fn best_order(&self, values: [Value; 3], folds: Folds) -> [usize; 3] {
        let registers = &self.registers;
        let cost = |&[first, second, last]: &[usize; 3]| {
            let [first, second, last] = [first, second, last].map(|position| values[position]);
            let is_loaded = |value| u32::from(!registers.is_in_register(value));
            let is_copied = !registers.can_overwrite(first);
            let last_cost = is_loaded(last) - u32::from(self.folds(last, folds));

            // What is loaded only to be overwritten must be loaded again for its next use.
            let is_wasted = !registers.is_in_register(first) && registers.uses_left(first) > 1;
            (
                u32::from(is_copied) + is_loaded(second) + last_cost,
                is_wasted,
            )
        };
        const ORDERS: [[usize; 3]; 6] = [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ];
        ORDERS.into_iter().min_by_key(cost).unwrap_or(ORDERS[0])
    }

    /// Uses an instruction's freedom to save loads and copies.
    fn arrange(&self, inst: &mut Inst) {
        use Operand::*;
        let folds = inst.form.folds;
        match (inst.freedom, &mut inst.operands[..]) {
            (Freedom::Plain, [_, Use(first, _), Last(last, _)]) => {
                if inst.form.commutes && self.folds(*first, folds) && !self.folds(*last, folds) {
                    std::mem::swap(first, last);
                }
            }
            // The pattern is usually needed again, so a table is the better one to overwrite.
            (Freedom::Plain, [Update { old: pattern, .. }, Use(table, _), _])
                if inst.form == forms::PERMUTE_TWO && !self.registers.can_overwrite(*pattern) =>
            {
                std::mem::swap(pattern, table);
                inst.form = forms::PERMUTE_OVER_TABLE;
            }
            (Freedom::Plain, _) => {}
            (freedom, [Update { old, .. }, Use(second, _), Last(last, _), rest @ ..]) => {
                let values = [*old, *second, *last];
                let order = self.best_order(values, folds);
                [*old, *second, *last] = order.map(|position| values[position]);

                if let Freedom::Fused(&Fused([form_132, form_213, form_231])) = freedom {
                    // The addend was first.
                    inst.form = match order {
                        [0, ..] => form_231,
                        [_, 0, _] => form_132,
                        _ => form_213,
                    };
                } else if let [Immediate(table)] = rest {
                    // The operands are the bits of the table's index, from the highest down.
                    let mut moved_to = [0; 3];
                    for (old_position, input) in order.into_iter().zip([C, B, A]) {
                        moved_to[2 - old_position] = input;
                    }
                    *table = compose(*table, moved_to);
                }
            }
            _ => unreachable!("only an instruction that updates an operand has such freedom"),
        }
    }

    fn instruction(&mut self, mut inst: Inst) {
        self.arrange(&mut inst);
        let mut sources: SmallVec<[Value; 4]> = SmallVec::new();
        inst.each_use(|value| sources.push(value));
        for &source in &sources {
            self.registers.hold(source);
        }

        // First the operands that are only read. The last is left in memory if it can be.
        let mut placed: SmallVec<[Placed; 4]> = SmallVec::new();
        for &operand in &inst.operands {
            placed.push(match operand {
                Operand::Last(value, _) if self.folds(value, inst.form.folds) => {
                    self.in_memory(value)
                }
                Operand::Use(value, bytes) | Operand::Last(value, bytes) => {
                    self.registers.bring(value);
                    Placed::Register(self.registers.name(value, bytes))
                }
                Operand::Def(..) | Operand::Update { .. } => Placed::Register(Register::None),
                Operand::Memory(address) => Placed::Memory(address),
                Operand::Indexed(address, scale) => Placed::Indexed(address, scale),
                Operand::General(register) => Placed::Register(register),
                Operand::Immediate(immediate) => Placed::Immediate(immediate),
            });
        }
        let mask = inst.mask.map_or(Register::None, |mask| {
            self.registers.bring(mask);
            self.registers.name(mask, 0)
        });

        // Then the result, which may take the register of an operand that dies here.
        if let Operand::Update { old, new } = inst.operands[0] {
            self.prepare_update(old, new);
            placed[0] = Placed::Register(self.registers.name(new, self.vector_bytes));
        }
        for &source in &sources {
            self.registers.release(source);
        }
        if let Operand::Def(value, bytes) = inst.operands[0] {
            self.registers.assign(value);
            placed[0] = Placed::Register(self.registers.name(value, bytes));
        }

        let assembler = &mut self.registers.assembler;
        assembler.emit_masked(inst.form, &placed, mask);
        for source in sources {
            self.registers.recycle(source);
        }
    }

    fn in_memory(&self, value: Value) -> Placed {
        let stored = self.registers.stored(value).expect("it can be folded");
        match stored.broadcast {
            Some(_) => Placed::Broadcast(stored.address),
            None => Placed::Memory(stored.address),
        }
    }

    /// Gives `new` a register that holds `old`.
    fn prepare_update(&mut self, old: Value, new: Value) {
        let registers = &mut self.registers;
        if registers.is_shared(old) {
            registers.bring(old);
        }

        if registers.can_overwrite(old) {
            registers.hand_over(old, new);
        } else {
            registers.assign(new);
            registers.copy(new, old);
        }
    }
}
