//! Finds the units of a plan, and decides how each gets its scalars and what becomes of its slots.

use super::code::{Address, Base, Field};
use super::loops::{Place, Places};
use crate::plan::{Home, Plan, Reg, Slot, Step, Touch};
use iced_x86::Register;
use rustc_hash::FxHashMap;
use wavejit_ir::Type;

/// The first two arguments of a unit.
pub const CONTEXT: Register = Register::RDI;
pub const FRAME: Register = Register::RSI;

/// The other arguments, which take the first pointers that it follows.
const POINTERS: [Register; 4] = [Register::RDX, Register::RCX, Register::R8, Register::R9];

/// Whether a step belongs in a unit. Steps that do, and follow each other, share one.
pub fn is_part_of_unit(step: &Step) -> bool {
    matches!(
        step,
        Step::Stretch(_) | Step::Shuffle { .. } | Step::Permute { .. } | Step::Declare(_)
    )
}

/// A block's steps, cut into units and single steps of other kinds.
pub fn pieces(steps: &[Step]) -> impl Iterator<Item = &[Step]> {
    steps.chunk_by(|a, b| is_part_of_unit(a) && is_part_of_unit(b))
}

/// Whether a piece is a unit that has work to do.
pub fn needs_code(piece: &[Step]) -> bool {
    is_part_of_unit(&piece[0]) && !piece.iter().all(|step| matches!(step, Step::Declare(_)))
}

/// A scalar that goes through the context.
#[derive(Clone, Copy)]
pub struct Passed {
    pub reg: Reg,
    pub offset: i32,
}

/// What the code around a unit must know in order to call it.
#[derive(Default)]
pub struct Unit {
    /// Where its code starts, counted from that of the first unit.
    pub offset: u32,
    /// The arguments after the context and the frame.
    pub pointers: Vec<Reg>,
    /// To be stored before the call. A boolean is stored as 32 ones or zeros.
    pub inputs: Vec<Passed>,
    /// To be loaded after it.
    pub outputs: Vec<Passed>,
}

/// The scalars of the unit that is being made.
pub struct Scalars<'a> {
    plan: &'a Plan,
    /// Where they are, if the code around the unit is a loop of our own.
    places: Option<&'a Places>,
    pub unit: Unit,
    /// Where the latest value of each register that goes through the context is.
    passed: FxHashMap<Reg, i32>,
    /// The first byte of the context that is still free.
    pub end: i32,
}

impl<'a> Scalars<'a> {
    /// All units use the same scratch area, which follows the plan's own part of the context.
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            places: None,
            unit: Unit::default(),
            passed: FxHashMap::default(),
            end: plan.context_bytes as i32,
        }
    }

    /// For stretches within a whole loop. That has the start of the scratch area.
    pub fn in_loop(plan: &'a Plan, places: &'a Places) -> Self {
        Self {
            places: Some(places),
            end: places.end,
            ..Self::new(plan)
        }
    }

    fn place(&self, reg: Reg) -> Option<Place> {
        match self.places {
            Some(places) => Some(places.of(self.plan, reg)),
            None if reg == Reg::CONTEXT => Some(Place::Register(CONTEXT)),
            None => field_of(self.plan.reg(reg).home).map(Place::Memory),
        }
    }

    fn pass(&mut self, reg: Reg) -> Passed {
        let offset = self.end;
        self.end += if self.plan.reg(reg).wide { 16 } else { 8 };
        self.passed.insert(reg, offset);
        Passed { reg, offset }
    }

    /// Where the unit finds a register that is no constant.
    pub fn input(&mut self, reg: Reg) -> Field {
        if let Some(&offset) = self.passed.get(&reg) {
            return in_context(offset);
        }

        if self.plan.reg(reg).ty != Type::Bool
            && let Some(Place::Memory(field)) = self.place(reg)
        {
            return field;
        }

        let passed = self.pass(reg);
        self.unit.inputs.push(passed);
        in_context(passed.offset)
    }

    /// Where the unit leaves a register that it writes.
    pub fn output(&mut self, reg: Reg) -> Address {
        let passed = self.pass(reg);
        self.unit.outputs.push(passed);
        in_context(passed.offset).into()
    }

    /// The address that a register holds.
    pub fn pointer(&mut self, reg: Reg) -> Address {
        let base = match self.place(reg) {
            Some(Place::Register(register)) => Base::Register(register),
            _ => match self.argument_for(reg) {
                Some(register) => Base::Register(register),
                None => Base::Stored(self.input(reg)),
            },
        };
        Address { base, offset: 0 }
    }

    /// The register in which a unit that is called gets a pointer, while there are any left.
    fn argument_for(&mut self, reg: Reg) -> Option<Register> {
        let pointers = &mut self.unit.pointers;
        if self.places.is_none() && !pointers.contains(&reg) && pointers.len() < POINTERS.len() {
            pointers.push(reg);
        }
        let position = pointers.iter().position(|&each| each == reg)?;
        Some(POINTERS[position])
    }
}

pub fn in_context(offset: i32) -> Field {
    Field {
        area: CONTEXT,
        offset,
    }
}

/// Where a home is, if it is in memory.
pub fn field_of(home: Home) -> Option<Field> {
    match home {
        Home::Context(offset) => Some(in_context(offset as i32)),
        Home::Frame(offset) => Some(Field {
            area: FRAME,
            offset: offset as i32,
        }),
        Home::Local | Home::Function | Home::Const(_) => None,
    }
}

/// For each slot, whether what a unit writes to it must go to its home.
///
/// It need not if one unit has the slot to itself, writes it first, and never reaches it through a
/// pointer.
pub fn slots_to_save(plan: &Plan) -> Vec<bool> {
    let mut must_save = vec![false; plan.slots.len()];
    let mut first_pieces = vec![None; plan.slots.len()];

    let blocks = plan.order.iter().map(|&id| plan.block(id));
    for (number, piece) in blocks.flat_map(|block| pieces(&block.steps)).enumerate() {
        for step in piece {
            let is_in_registers = matches!(step, Step::Shuffle { .. } | Step::Permute { .. });
            step.touches(&mut |touch| {
                let Some(Slot(slot)) = touch.slot() else {
                    return;
                };
                let first_piece = &mut first_pieces[slot as usize];
                let is_read_first = first_piece.is_none() && !matches!(touch, Touch::WriteLanes(_));
                let is_in_other_piece = *first_piece.get_or_insert(number) != number;
                let needs_memory = match step {
                    Step::Stretch(_) => matches!(touch, Touch::ReadStored(_)),
                    _ => !is_in_registers,
                };
                must_save[slot as usize] |= is_read_first || is_in_other_piece || needs_memory;
            });
        }
    }
    must_save
}
