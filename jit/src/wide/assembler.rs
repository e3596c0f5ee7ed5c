//! Turns instructions whose operands have their places into bytes, with `iced-x86`.

mod listing;

pub use listing::unit_name;

use super::code::{Address, Base, Field};
use super::forms::{self, Form};
use iced_x86::{Encoder, Instruction, OpKind, Register};
use listing::Listing;
use wavejit_routines::Width;

/// Holds the pointer that was last loaded from memory.
const POINTER: Register = Register::R10;

/// The address that the encoder is told the code has. Only distances from it matter.
const ORIGIN: u64 = 1 << 32;

/// The breakpoint instruction, which fills the gaps between units.
const PADDING: u8 = 0xcc;

/// An operand as the machine has it.
#[derive(Clone, Copy)]
pub enum Placed {
    Register(Register),
    Memory(Address),
    /// One element for all lanes.
    Broadcast(Address),
    /// The address plus `rax` times this scale.
    Indexed(Address, u32),
    Immediate(u8),
}

pub struct Assembler {
    width: Width,
    encoder: Encoder,
    /// The bytes so far.
    len: u32,
    /// Where the pointer in [`POINTER`] came from.
    loaded_pointer: Option<Field>,
    listing: Option<Listing>,
}

impl Assembler {
    pub fn new(width: Width, keeps_listing: bool) -> Self {
        Self {
            width,
            encoder: Encoder::new(64),
            len: 0,
            loaded_pointer: None,
            listing: keeps_listing.then(Listing::new),
        }
    }

    /// Starts a function, and gives its offset.
    pub fn start_function(&mut self) -> u32 {
        const ALIGNMENT: u32 = 16;
        while !self.len.is_multiple_of(ALIGNMENT) {
            self.encoder.write_u8(PADDING);
            self.len += 1;
        }

        self.loaded_pointer = None;
        if let Some(listing) = &mut self.listing {
            listing.start_unit(self.len);
        }
        self.len
    }

    pub fn emit(&mut self, form: Form, operands: &[Placed]) {
        self.emit_masked(form, operands, Register::None);
    }

    pub fn emit_masked(&mut self, form: Form, operands: &[Placed], mask: Register) {
        let mut instruction = Instruction::default();
        instruction.set_code(match self.width {
            Width::Avx2 => form.avx2,
            Width::Avx512 => form.avx512,
        });
        instruction.set_op_mask(mask);

        for (&operand, position) in operands.iter().zip(0..) {
            let kind = match operand {
                Placed::Register(register) => {
                    instruction.set_op_register(position, register);
                    OpKind::Register
                }
                Placed::Immediate(immediate) => {
                    instruction.set_immediate8(immediate);
                    OpKind::Immediate8
                }
                Placed::Memory(address) | Placed::Broadcast(address) => {
                    instruction.set_is_broadcast(matches!(operand, Placed::Broadcast(_)));
                    self.set_address(&mut instruction, address)
                }
                Placed::Indexed(address, scale) => {
                    instruction.set_memory_index(Register::RAX);
                    instruction.set_memory_index_scale(scale);
                    self.set_address(&mut instruction, address)
                }
            };
            instruction.set_op_kind(position, kind);
        }

        let encoded = self
            .encoder
            .encode(&instruction, ORIGIN + u64::from(self.len));
        self.len += encoded.expect("each form is given the operands that it takes") as u32;

        if let Some(listing) = &mut self.listing {
            listing.instruction(&instruction);
        }
    }

    fn set_address(&mut self, instruction: &mut Instruction, address: Address) -> OpKind {
        let mut displacement = i64::from(address.offset) as u64;
        let base = match address.base {
            Base::Register(register) => register,
            Base::Pool => {
                displacement = displacement.wrapping_add(ORIGIN);
                Register::RIP
            }
            Base::Stored(field) => {
                if self.loaded_pointer.replace(field) != Some(field) {
                    let operands = [Placed::Register(POINTER), Placed::Memory(field.into())];
                    self.emit(forms::LOAD_GENERAL_8, &operands);
                }
                POINTER
            }
        };

        instruction.set_memory_base(base);
        instruction.set_memory_displacement64(displacement);
        // A size of 1 asks for the shortest that holds the displacement.
        instruction.set_memory_displ_size(match base {
            Register::RIP => 8,
            _ => (displacement != 0).into(),
        });
        OpKind::Memory
    }

    /// The code, and its listing if one was kept. `pool` is all that lies before the code.
    pub fn finish(mut self, pool: &[u8]) -> (Vec<u8>, String) {
        let listing = self.listing.map(|listing| listing.finish(pool));
        (self.encoder.take_buffer(), listing.unwrap_or_default())
    }
}
