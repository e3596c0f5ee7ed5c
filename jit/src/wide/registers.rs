//! Keeps track of which value is in which register, and which has a copy in memory.
//!
//! The code is straight, so the next use of every value is known. When a register is needed, the
//! value that can wait longest gives up its own.

use super::assembler::{Assembler, Placed};
use super::code::{Address, Class, Instructions, Lasts, QUAD, Stored, Value};
use super::forms;
use iced_x86::Register;
use wavejit_ir::Space;
use wavejit_routines::Width;

/// The next use of a value that has none.
const NEVER: u32 = u32::MAX;

struct State {
    class: Class,
    register: Option<u8>,
    /// The pinned register in which it must be left.
    destination: Option<u8>,
    stored: Option<Stored>,
    /// Its copy in memory is one that was spilled.
    is_spilled: bool,
    /// The part of [`Registers::uses`] that has its uses from the current step on.
    uses: std::ops::Range<usize>,
}

/// The registers of one class.
#[derive(Default)]
struct Bank {
    holders: [Option<Value>; 32],
    /// A bit for each register that holds nothing.
    free: u32,
    /// A bit for each that the current step names.
    in_use: u32,
    /// A bit for each that stands in for a part of a slot.
    pinned: u32,
    /// Those of the pinned ones that hold what they must at the unit's end. They are never free.
    locked: u32,
}

pub struct Registers<'a> {
    pub assembler: &'a mut Assembler,
    vector_bytes: u32,
    states: Vec<State>,
    /// The positions of the steps that use each value.
    uses: Vec<u32>,
    /// The position of the current step.
    now: u32,
    /// By [`Class`].
    banks: [Bank; 2],
    /// The places for spilled values that are free again.
    spare_places: Vec<Address>,
    /// The first byte that no spilled value has had.
    pub spills_end: Address,
}

impl<'a> Registers<'a> {
    /// Spilled values go to `spills` and after it.
    pub fn new(code: &Instructions, assembler: &'a mut Assembler, spills: Address) -> Self {
        let mut counts = vec![0; code.values.len()];
        for step in &code.steps {
            step.each_use(|value| counts[value.index()] += 1);
        }

        let mut total = 0;
        let mut states = Vec::with_capacity(counts.len());
        for (info, count) in code.values.iter().zip(counts) {
            states.push(State {
                class: info.class,
                register: None,
                destination: None,
                stored: info.stored,
                is_spilled: false,
                uses: total..total,
            });
            total += count;
        }

        let mut uses = vec![0; total];
        for (step, position) in code.steps.iter().zip(0..) {
            step.each_use(|value| {
                let own = &mut states[value.index()].uses;
                uses[own.end] = position;
                own.end += 1;
            });
        }

        // An instruction cannot name `k0` as its mask.
        let vectors = if code.width == Width::Avx512 {
            u32::MAX
        } else {
            0xffff
        };
        let banks = [vectors, 0xfe].map(|free| Bank {
            free,
            ..Bank::default()
        });
        Self {
            assembler,
            vector_bytes: code.width.bytes(),
            states,
            uses,
            now: 0,
            banks,
            spare_places: Vec::new(),
            spills_end: spills,
        }
    }

    fn state(&self, value: Value) -> &State {
        &self.states[value.index()]
    }

    fn bank(&mut self, value: Value) -> &mut Bank {
        &mut self.banks[self.states[value.index()].class as usize]
    }

    pub fn is_in_register(&self, value: Value) -> bool {
        self.state(value).register.is_some()
    }

    pub fn stored(&self, value: Value) -> Option<Stored> {
        self.state(value).stored
    }

    pub fn free_vectors(&self) -> u32 {
        self.banks[Class::Vector as usize].free.count_ones()
    }

    /// The uses that are left, those of the current step included.
    pub fn uses_left(&self, value: Value) -> usize {
        self.state(value).uses.len()
    }

    /// Whether no later step uses the value.
    fn dies_here(&self, value: Value) -> bool {
        let left = &self.uses[self.state(value).uses.clone()];
        left.last().is_none_or(|&last| last <= self.now)
    }

    /// Whether the current step may write its result over the value.
    pub fn can_overwrite(&self, value: Value) -> bool {
        let state = self.state(value);
        let locked = self.banks[state.class as usize].locked;
        state.register.is_some_and(|own| locked >> own & 1 == 0) && self.dies_here(value)
    }

    fn next_use(&self, value: Value) -> u32 {
        let left = &self.uses[self.state(value).uses.clone()];
        left.first().copied().unwrap_or(NEVER)
    }

    /// The register that a value is in, as one of `bytes` bytes.
    pub fn name(&self, value: Value, bytes: u32) -> Register {
        let state = self.state(value);
        let first = match (state.class, bytes) {
            (Class::Mask, _) => Register::K0,
            (Class::Vector, ..=QUAD) => Register::XMM0,
            (Class::Vector, 32) => Register::YMM0,
            (Class::Vector, _) => Register::ZMM0,
        };
        first + u32::from(state.register.expect("the value has been given a register"))
    }

    fn whole(&self, value: Value) -> Placed {
        Placed::Register(self.name(value, self.vector_bytes))
    }

    /// Lets other values have any register again, once the step at `position` has been reached.
    pub fn start_step(&mut self, position: u32) {
        self.now = position;
        for bank in &mut self.banks {
            bank.in_use = 0;
        }
    }

    /// Keeps a value in its register, if it has one, until the step ends.
    pub fn hold(&mut self, value: Value) {
        if let Some(register) = self.state(value).register {
            self.bank(value).in_use |= 1 << register;
        }
    }

    /// Gives a register to a value that has none.
    pub fn assign(&mut self, value: Value) {
        if self.bank(value).free == 0 {
            self.evict(self.state(value).class);
        }

        // In another's pinned register it would be in the way.
        let destination = self.state(value).destination.map_or(0, |own| 1 << own);
        let Bank { free, pinned, .. } = *self.bank(value);
        let choices = [free & destination, free & !pinned];
        let best = choices.into_iter().find(|&choice| choice != 0);
        self.occupy(value, best.unwrap_or(free).trailing_zeros() as u8);
    }

    fn occupy(&mut self, value: Value, register: u8) {
        let bank = self.bank(value);
        bank.free &= !(1 << register);
        bank.in_use |= 1 << register;
        bank.holders[register as usize] = Some(value);
        self.states[value.index()].register = Some(register);
    }

    /// Keeps a vector register as it is, unless [`Self::will_end_in`] names it.
    pub fn pin(&mut self, register: u8) {
        let bank = &mut self.banks[Class::Vector as usize];
        bank.free &= !(1 << register);
        bank.pinned |= 1 << register;
        bank.locked |= 1 << register;
    }

    /// Says that a value is in a pinned register when the unit starts.
    ///
    /// Only one can be. If slots share a home and a unit reads them both, the later is undefined.
    pub fn start_in(&mut self, value: Value, register: u8) {
        if self.bank(value).holders[register as usize].is_none() {
            self.occupy(value, register);
            self.set_stored(value, None);
        }
    }

    /// Says that [`Self::end_in`] will be called.
    pub fn will_end_in(&mut self, value: Value, register: u8) {
        self.states[value.index()].destination = Some(register);
        let bank = self.bank(value);
        bank.locked &= !(1 << register);
        if bank.holders[register as usize].is_none() {
            bank.free |= 1 << register;
        }
    }

    /// Leaves a value in a pinned register for the rest of the unit.
    pub fn end_in(&mut self, value: Value, register: u8) {
        let bit = 1 << register;
        let pinned = self.assembler.vector(register);
        self.hold(value);
        let bank = self.bank(value);
        let holder = bank.holders[register as usize];
        bank.locked |= bit;
        bank.free &= !bit;
        if holder == Some(value) {
            return;
        }

        // Whatever is there moves out.
        if let Some(other) = holder {
            self.vacate(other);
            self.assign(other);
            self.assembler
                .emit(forms::COPY, &[self.whole(other), pinned]);
        }

        if self.is_in_register(value) {
            self.assembler
                .emit(forms::COPY, &[pinned, self.whole(value)]);
            self.vacate(value);
            self.occupy(value, register);
        } else {
            self.occupy(value, register);
            self.fill(value);
        }
    }

    fn evict(&mut self, class: Class) {
        // A value that needs no store is as good to evict as one that can wait twice as long.
        let worth = |&value: &Value| {
            let wait = u64::from(self.next_use(value) - self.now);
            wait << u32::from(self.stored(value).is_some())
        };
        let bank = &self.banks[class as usize];
        let is_idle =
            |&(register, _): &(usize, _)| (bank.in_use | bank.locked) >> register & 1 == 0;
        let idle = bank.holders.iter().enumerate().filter(is_idle);
        let victim = idle.filter_map(|(_, &holder)| holder).max_by_key(worth);
        let victim = victim.expect("no instruction names every register");

        if self.stored(victim).is_none() {
            self.spill(victim);
        }
        self.vacate(victim);
    }

    fn spill(&mut self, value: Value) {
        let address = self.spare_places.pop().unwrap_or_else(|| {
            let end = self.spills_end.plus(self.vector_bytes);
            std::mem::replace(&mut self.spills_end, end)
        });
        self.store(value, address);

        let state = &mut self.states[value.index()];
        state.is_spilled = true;
        state.stored = Some(Stored {
            address,
            broadcast: None,
            lasts: Lasts::Always,
        });
    }

    /// Stores a value that is in a register.
    pub fn store(&mut self, value: Value, address: Address) {
        let form = match self.state(value).class {
            Class::Vector => forms::STORE,
            Class::Mask => forms::STORE_MASK,
        };
        let operands = [Placed::Memory(address), self.whole(value)];
        self.assembler.emit(form, &operands);
    }

    fn vacate(&mut self, value: Value) {
        if let Some(register) = self.states[value.index()].register.take() {
            let bank = self.bank(value);
            bank.holders[register as usize] = None;
            bank.free |= 1 << register & !bank.locked;
        }
    }

    /// Puts a value into a register for the current step, unless it is in one.
    pub fn bring(&mut self, value: Value) {
        if self.is_in_register(value) {
            return self.hold(value);
        }
        self.assign(value);
        self.fill(value);
    }

    /// Loads a value into the register that it has just been given.
    fn fill(&mut self, value: Value) {
        self.copy(value, value);
        if self.is_shared(value) {
            self.set_stored(value, None);
        }
    }

    /// Whether the value's copy is in memory that other threads may change.
    pub fn is_shared(&self, value: Value) -> bool {
        let shared = Lasts::UntilSettled(Some(Space::Global));
        self.stored(value)
            .is_some_and(|stored| stored.lasts == shared)
    }

    /// Fills the register of `to` with `from`: from its own if it is another, or else from memory.
    pub fn copy(&mut self, to: Value, from: Value) {
        let (form, source) = if to != from && self.is_in_register(from) {
            (forms::COPY, self.whole(from))
        } else {
            let stored = self.stored(from).expect("a live value is somewhere");
            let form = match (self.state(from).class, stored.broadcast) {
                (Class::Mask, _) => forms::LOAD_MASK,
                (Class::Vector, None) => forms::LOAD,
                (Class::Vector, Some(4)) => forms::BROADCAST_4,
                (Class::Vector, Some(_)) => forms::BROADCAST_8,
            };
            (form, Placed::Memory(stored.address))
        };
        self.assembler.emit(form, &[self.whole(to), source]);
    }

    /// Hands the register of a value that dies here to `new`.
    pub fn hand_over(&mut self, old: Value, new: Value) {
        let register = self.states[old.index()].register.take();
        self.states[new.index()].register = register;
        if let Some(register) = register {
            self.bank(new).holders[register as usize] = Some(new);
        }
    }

    pub fn set_stored(&mut self, value: Value, stored: Option<Stored>) {
        self.states[value.index()].stored = stored;
    }

    /// Counts one use by the current step. After the last, the value's register is free.
    pub fn release(&mut self, value: Value) {
        let state = &mut self.states[value.index()];
        state.uses.start += 1;
        if state.uses.is_empty() {
            self.vacate(value);
        }
    }

    /// Frees the place to which a value was spilled, if it is dead. Its last user must have been
    /// emitted, since that may read it there.
    pub fn recycle(&mut self, value: Value) {
        let state = &mut self.states[value.index()];
        if state.uses.is_empty() && std::mem::take(&mut state.is_spilled) {
            self.spare_places
                .extend(state.stored.map(|stored| stored.address));
        }
    }
}
