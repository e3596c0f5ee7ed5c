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
    Immediate32(u32),
    /// The machine extends its sign.
    Immediate32To64(i32),
    Immediate64(u64),
    /// Where a jump or a call goes.
    Label(Label),
}

/// A place in the code, which may be named before it is reached.
#[derive(Clone, Copy)]
pub struct Label(usize);

pub struct Assembler {
    width: Width,
    encoder: Encoder,
    /// The bytes so far.
    len: u32,
    /// Where the pointer in [`POINTER`] came from.
    loaded_pointer: Option<Field>,
    /// The offset of each label.
    labels: Vec<u32>,
    /// The end of each instruction whose last four bytes are the distance to a label.
    jumps: Vec<(u32, Label)>,
    listing: Option<Listing>,
}

impl Assembler {
    pub fn new(width: Width, keeps_listing: bool) -> Self {
        Self {
            width,
            encoder: Encoder::new(64),
            len: 0,
            loaded_pointer: None,
            labels: Vec::new(),
            jumps: Vec::new(),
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

        if let Some(listing) = &mut self.listing {
            listing.start_unit(self.len);
        }
        self.len
    }

    /// Says that the pointers in memory may have changed, or their register.
    pub fn forget_pointer(&mut self) {
        self.loaded_pointer = None;
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    /// Lets a label stand for the next instruction.
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.len;
        if let Some(listing) = &mut self.listing {
            listing.label(label);
        }
    }

    /// The whole vector register with this number.
    pub fn vector(&self, number: u8) -> Placed {
        let first = match self.width {
            Width::Avx2 => Register::YMM0,
            Width::Avx512 => Register::ZMM0,
        };
        Placed::Register(first + u32::from(number))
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
                Placed::Immediate32(immediate) => {
                    instruction.set_immediate32(immediate);
                    OpKind::Immediate32
                }
                Placed::Immediate32To64(immediate) => {
                    instruction.set_immediate32to64(immediate.into());
                    OpKind::Immediate32to64
                }
                Placed::Immediate64(immediate) => {
                    instruction.set_immediate64(immediate);
                    OpKind::Immediate64
                }
                // `finish` fills in the distance.
                Placed::Label(_) => {
                    instruction.set_near_branch64(ORIGIN);
                    OpKind::NearBranch64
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
        let target = match *operands {
            [Placed::Label(label)] => Some(label),
            _ => None,
        };
        self.jumps.extend(target.map(|label| (self.len, label)));

        if let Some(listing) = &mut self.listing {
            listing.instruction(&instruction, target);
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
        let mut code = self.encoder.take_buffer();
        for (end, label) in self.jumps {
            let distance = self.labels[label.0].wrapping_sub(end).to_le_bytes();
            code[end as usize - distance.len()..end as usize].copy_from_slice(&distance);
        }
        (code, listing.unwrap_or_default())
    }
}
