//! Reads the dwords of one instruction, and picks fields from them.

use super::Opcodes;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::instruction::{Code, Instruction, LITERAL, M0, NULL, Ty, V0, VCC};
use crate::amdgpu::{Isa, Refusal, meanings};

/// A field of an encoding. Bits count from the lowest of the first dword, across dwords.
#[derive(Clone, Copy)]
pub struct Bits {
    low: u32,
    width: u32,
}

/// Bits `high` down to `low`, both included, as the manual writes them.
pub const fn bits(high: u32, low: u32) -> Bits {
    Bits {
        low,
        width: high - low + 1,
    }
}

pub const fn bit(position: u32) -> Bits {
    bits(position, position)
}

impl Bits {
    /// The value of this field in `word`.
    pub fn of(self, word: impl Into<u128>) -> u32 {
        (word.into() >> self.low) as u32 & u32::MAX >> (32 - self.width)
    }
}

pub struct Reader<'a> {
    pub isa: Isa,
    code: &'a [u8],
    /// The bytes read so far.
    size: usize,
    /// Their bits. No instruction has more than three dwords.
    read: u128,
}

impl<'a> Reader<'a> {
    pub fn new(isa: Isa, code: &'a [u8]) -> Self {
        Self {
            isa,
            code,
            size: 0,
            read: 0,
        }
    }

    pub fn size(&self) -> u32 {
        self.size as u32
    }

    /// Reads one more dword.
    pub fn dword(&mut self) -> Result<u32, Refusal> {
        let Some(bytes) = self.code[self.size..].first_chunk() else {
            return Err("an instruction is cut short".into());
        };

        let dword = u32::from_le_bytes(*bytes);
        self.read |= u128::from(dword) << (8 * self.size);
        self.size += 4;
        Ok(dword)
    }

    pub fn field(&self, field: Bits) -> u32 {
        field.of(self.read)
    }

    pub fn signed(&self, field: Bits) -> i32 {
        let spare = 32 - field.width;
        (self.field(field) as i32) << spare >> spare
    }

    pub fn is_set(&self, field: Bits) -> bool {
        self.field(field) != 0
    }

    /// A field that holds a register's number, as it is.
    pub fn code(&self, field: Bits) -> Code {
        self.field(field) as Code
    }

    /// A field that holds an operand's code, as gfx12 numbers that operand.
    pub fn operand(&self, field: Bits) -> Code {
        // gfx9 has M0 where later generations have the null register, and nothing in M0's place.
        match self.code(field) {
            NULL if self.isa.is_gfx9() => M0,
            M0 if self.isa.is_gfx9() => NULL,
            code => code,
        }
    }

    /// A field that holds a VGPR's number.
    pub fn vgpr(&self, field: Bits) -> Code {
        V0 + self.code(field)
    }

    /// The refusal of bits that are no instruction.
    pub fn unknown(&self) -> Refusal {
        let first = self.read as u32;
        format!(
            "{first:#010x} is not a {} compute instruction",
            self.isa.name()
        )
    }

    /// Finds what `opcode` means, and reads the rest of an encoding that has `dwords` in all.
    pub fn start(
        &mut self,
        dwords: usize,
        table: &Opcodes,
        opcode: u32,
    ) -> Result<Operation, Refusal> {
        let entry = table.find(opcode, self.isa).ok_or_else(|| self.unknown())?;
        let name = entry.name;
        let row =
            meanings::find(entry.meaning).ok_or_else(|| format!("`{name}` is not supported"))?;

        while self.size < 4 * dwords {
            self.dword()?;
        }
        Ok(Operation::new(name, row, table.unit))
    }

    /// Reads the literal that follows the encoding, if `instruction` has one.
    pub fn literal(&mut self, instruction: &mut Instruction) -> Result<(), Refusal> {
        if instruction.reads_literal() {
            instruction.literal = self.dword()?;
        }
        Ok(())
    }
}

/// Fills in the third source of an encoding that has no field for it.
pub fn imply_third_source(instruction: &mut Instruction) {
    match instruction.source_types[2] {
        Ty::K16 | Ty::K32 => instruction.src[2] = LITERAL,
        Ty::Mask => instruction.src[2] = VCC,
        _ => {}
    }
}
