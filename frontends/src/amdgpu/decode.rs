//! Decodes gfx12 instructions. Every encoding ends in one form, so that rows need not know of encodings.

use super::Refusal;
use super::table::{self, Meaning, Row, Ty, Unit};

/// An operand code as the hardware numbers them: SGPRs from 0, constants from 128, VGPRs from 256.
pub type Code = u16;

pub const VCC: Code = 106;
pub const TTMP0: Code = 108;
pub const NULL: Code = 124;
pub const M0: Code = 125;
pub const EXEC: Code = 126;
pub const LITERAL: Code = 255;
pub const V0: Code = 256;

const DPP8: Code = 233;
const DPP8_FETCH_INACTIVE: Code = 234;
const DPP16: Code = 250;

/// Which lane source 0 comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dpp {
    /// A pattern within rows of 16 lanes.
    Row {
        control: u16,
        fetch_inactive: bool,
        zero_invalid: bool,
        row_mask: u8,
        bank_mask: u8,
    },
    /// Eight 3-bit selectors within groups of 8 lanes.
    Eight {
        selectors: u32,
        fetch_inactive: bool,
    },
}

/// One operation and its operands. An operand that the encoding lacks is [`NULL`].
#[derive(Clone, Copy)]
pub struct Instruction {
    pub row: &'static Row,
    pub dst: Code,
    /// Where a carry goes.
    pub carry: Code,
    /// Of a memory instruction: the address, the data and the second data.
    pub src: [Code; 3],
    /// The value of [`LITERAL`], which also stands for a 16-bit immediate.
    pub literal: u32,
    /// One bit per source.
    pub neg: u8,
    /// One bit per source. In a packed operation it negates the high half instead.
    pub abs: u8,
    /// One bit per source, then one for the destination: whether a 16-bit operand is the high half.
    pub opsel: u8,
    /// As `opsel`, for the high half of a packed operation.
    pub opsel_hi: u8,
    pub omod: u8,
    pub clamp: bool,
    pub dpp: Option<Dpp>,
    /// The SGPRs that hold a base address or a buffer resource.
    pub base: Code,
    pub scalar_offset: Code,
    pub offset: i32,
    /// 0 for a compute unit, 1 for a shader engine, 2 for the device, 3 for the system.
    pub scope: u8,
    /// Whether a flat, global or buffer atomic gives the old value.
    pub returns: bool,
    /// The VGPR with a buffer access's record index.
    pub record: Code,
}

/// What lies at one offset.
pub struct Decoded {
    pub first: Instruction,
    /// The other half of a dual-issue pair.
    pub second: Option<Box<Instruction>>,
    pub size: u32,
}

/// Reads an instruction's dwords and picks fields from them.
struct Reader<'a> {
    code: &'a [u8],
    size: usize,
    bits: u128,
}

impl Reader<'_> {
    fn dword(&mut self) -> Result<u32, Refusal> {
        let bytes = self.code[self.size..]
            .first_chunk()
            .ok_or("an instruction is cut short")?;
        let dword = u32::from_le_bytes(*bytes);
        self.bits |= u128::from(dword) << (8 * self.size);
        self.size += 4;
        Ok(dword)
    }

    fn field(&self, high: u32, low: u32) -> u32 {
        (self.bits >> low) as u32 & (u32::MAX >> (31 - (high - low)))
    }

    fn bit(&self, bit: u32) -> bool {
        self.field(bit, bit) != 0
    }

    fn code(&self, high: u32, low: u32) -> Code {
        self.field(high, low) as Code
    }

    fn vgpr(&self, low: u32) -> Code {
        V0 + self.code(low + 7, low)
    }

    fn offset24(&self, low: u32) -> i32 {
        (self.field(low + 23, low) as i32) << 8 >> 8
    }

    fn unknown(&self) -> Refusal {
        format!(
            "{:#010x} is not a gfx1201 compute instruction",
            self.field(31, 0)
        )
    }

    /// Starts an instruction, once its encoding's `dwords` are read.
    fn start(&mut self, dwords: usize, unit: Unit, opcode: u32) -> Result<Instruction, Refusal> {
        let row = table::find(unit, opcode).ok_or_else(|| self.unknown())?;
        while self.size < 4 * dwords {
            self.dword()?;
        }
        Ok(Instruction {
            row,
            dst: NULL,
            carry: NULL,
            src: [NULL; 3],
            literal: 0,
            neg: 0,
            abs: 0,
            opsel: 0,
            opsel_hi: 0b111,
            omod: 0,
            clamp: false,
            dpp: None,
            base: NULL,
            scalar_offset: NULL,
            offset: 0,
            scope: 0,
            returns: false,
            record: NULL,
        })
    }

    fn scalar(&mut self) -> Result<Instruction, Refusal> {
        let (dst, src) = (self.code(22, 16), [self.code(7, 0), self.code(15, 8), NULL]);
        let literal = self.field(15, 0) as i16 as u32;
        let mut instruction = match self.field(29, 23) {
            0x7d => Instruction {
                dst,
                src,
                ..self.start(1, Unit::Sop1, self.field(15, 8))?
            },
            0x7e => Instruction {
                src,
                ..self.start(1, Unit::Sopc, self.field(22, 16))?
            },
            0x7f => {
                let src = [LITERAL, NULL, NULL];
                return Ok(Instruction {
                    src,
                    literal,
                    ..self.start(1, Unit::Sopp, self.field(22, 16))?
                });
            }
            opcode @ 0x60.. => {
                let start = self.start(1, Unit::Sopk, opcode - 0x60)?;
                let mut instruction = Instruction {
                    dst,
                    src: [LITERAL, dst, NULL],
                    literal,
                    ..start
                };
                if start.row.sources()[1] == Ty::K32 {
                    // The immediate names a hardware register here, and the literal is the value.
                    (instruction.dst, instruction.src[1], instruction.literal) =
                        (NULL, LITERAL, self.dword()?);
                }
                return Ok(Instruction {
                    offset: literal as i32,
                    ..instruction
                });
            }
            opcode => Instruction {
                dst,
                src,
                ..self.start(1, Unit::Sop2, opcode)?
            },
        };
        imply_operands(&mut instruction);
        self.literal(&mut [&mut instruction])?;
        Ok(instruction)
    }

    /// VOP1, VOP2 and VOPC.
    fn short_vector(&mut self) -> Result<Instruction, Refusal> {
        let (opcode, dst) = match self.field(30, 25) {
            0x3f if self.bit(16) => return Err(self.unknown()),
            0x3f => (0x180 + self.field(15, 9), self.vgpr(17)),
            0x3e => (self.field(24, 17), VCC),
            opcode => (0x100 + opcode, self.vgpr(17)),
        };
        let src = [self.code(8, 0), self.vgpr(9), NULL];
        let mut instruction = Instruction {
            dst,
            src,
            carry: VCC,
            ..self.start(1, Unit::Vector, opcode)?
        };
        imply_operands(&mut instruction);
        if let Some(word) = self.vector_tail(&mut instruction)? {
            instruction.neg = (word >> 20 & 1 | word >> 21 & 2) as u8;
            instruction.abs = (word >> 21 & 1 | word >> 22 & 2) as u8;
        }
        if !matches!(instruction.row.meaning, Meaning::Packed(_)) {
            let [a, b, _] = &mut instruction.src;
            let [a_type, b_type, _] = instruction.row.sources();
            let operands = [
                (0, a, a_type),
                (1, b, b_type),
                (3, &mut instruction.dst, instruction.row.result()),
            ];
            for (bit, code, ty) in operands {
                if ty.bits() == 16 && *code >= V0 + 128 {
                    *code -= 128;
                    instruction.opsel |= 1 << bit;
                }
            }
        }
        Ok(instruction)
    }

    /// VOP3, VOP3SD and VOP3P.
    fn long_vector(&mut self, unit: Unit, opcode: u32) -> Result<Instruction, Refusal> {
        let mut instruction = Instruction {
            dst: self.vgpr(0),
            abs: self.field(10, 8) as u8,
            opsel: self.field(14, 11) as u8,
            clamp: self.bit(15),
            ..self.start(2, unit, opcode)?
        };
        instruction.src = [self.code(40, 32), self.code(49, 41), self.code(58, 50)];
        instruction.neg = self.field(63, 61) as u8;
        if unit == Unit::Packed {
            instruction.opsel_hi = self.field(60, 59) as u8 | instruction.opsel >> 3 << 2;
            instruction.opsel &= 0b111;
        } else {
            instruction.omod = self.field(60, 59) as u8;
        }
        if let 0x120..=0x122 | 0x2fc..=0x302 = opcode {
            (instruction.carry, instruction.abs, instruction.opsel) = (self.code(14, 8), 0, 0);
        }
        if instruction
            .row
            .sources()
            .iter()
            .any(|ty| matches!(ty, Ty::K16 | Ty::K32))
        {
            return Err(self.unknown());
        }
        self.vector_tail(&mut instruction)?;
        Ok(instruction)
    }

    /// Settles the operands, and reads a literal or a DPP word. Gives a DPP16 word, for its modifiers.
    fn vector_tail(&mut self, instruction: &mut Instruction) -> Result<Option<u32>, Refusal> {
        match (&instruction.row.meaning, instruction.row.result()) {
            (_, Ty::Exec) => instruction.dst = EXEC,
            (Meaning::ToScalar(_), _) | (_, Ty::Mask) => instruction.dst %= V0,
            _ => {}
        }
        let kind = instruction.src[0];
        if !matches!(kind, DPP8 | DPP8_FETCH_INACTIVE | DPP16) {
            return self.literal(&mut [instruction]).map(|()| None);
        }
        let word = self.dword()?;
        instruction.src[0] = V0 + (word & 0xff) as Code;
        if instruction.reads_literal() {
            return Err(self.unknown());
        }
        instruction.dpp = Some(if kind == DPP16 {
            Dpp::Row {
                control: (word >> 8 & 0x1ff) as u16,
                fetch_inactive: word >> 18 & 1 != 0,
                zero_invalid: word >> 19 & 1 != 0,
                bank_mask: (word >> 24 & 15) as u8,
                row_mask: (word >> 28) as u8,
            }
        } else {
            Dpp::Eight {
                selectors: word >> 8,
                fetch_inactive: kind == DPP8_FETCH_INACTIVE,
            }
        });
        Ok((kind == DPP16).then_some(word))
    }

    fn dual(&mut self) -> Result<(Instruction, Instruction), Refusal> {
        self.dword()?;
        let (x_opcode, y_opcode, x_dst) = (self.field(25, 22), self.field(21, 17), self.vgpr(56));
        let y_dst = V0 + (self.code(55, 49) << 1 | !x_dst & 1);
        let mut half = |opcode: u32, dst, low| -> Result<_, Refusal> {
            let (unit, opcode) = table::dual(opcode).ok_or_else(|| self.unknown())?;
            let src = [self.code(low + 8, low), self.vgpr(low + 9), dst];
            let mut instruction = Instruction {
                dst,
                src,
                ..self.start(2, unit, opcode)?
            };
            imply_operands(&mut instruction);
            if unit == Unit::Packed && instruction.is_inline(0) {
                // The constant serves as both halves.
                instruction.opsel_hi &= !1;
            }
            Ok(instruction)
        };
        let (mut x, mut y) = (half(x_opcode, x_dst, 0)?, half(y_opcode, y_dst, 32)?);
        self.literal(&mut [&mut x, &mut y])?;
        Ok((x, y))
    }

    fn literal(&mut self, users: &mut [&mut Instruction]) -> Result<(), Refusal> {
        if users.iter().any(|user| user.reads_literal()) {
            let literal = self.dword()?;
            users.iter_mut().for_each(|user| user.literal = literal);
        }
        Ok(())
    }

    fn scalar_memory(&mut self) -> Result<Instruction, Refusal> {
        let start = self.start(2, Unit::Smem, self.field(18, 13))?;
        Ok(Instruction {
            dst: self.code(12, 6),
            base: 2 * self.code(5, 0),
            scalar_offset: self.code(63, 57),
            offset: self.offset24(32),
            scope: self.field(22, 21) as u8,
            ..start
        })
    }

    fn group_memory(&mut self) -> Result<Instruction, Refusal> {
        let start = self.start(2, Unit::Ds, self.field(25, 18))?;
        let src = [self.vgpr(32), self.vgpr(40), self.vgpr(48)];
        Ok(Instruction {
            dst: self.vgpr(56),
            src,
            offset: self.field(15, 0) as i32,
            ..start
        })
    }

    fn vector_memory(&mut self, unit: Unit) -> Result<Instruction, Refusal> {
        let start = self.start(3, unit, self.field(21, 14))?;
        let mut instruction = Instruction {
            dst: self.vgpr(32),
            src: [self.vgpr(64), self.vgpr(55), NULL],
            base: self.code(6, 0),
            offset: self.offset24(72),
            scope: self.field(51, 50) as u8,
            returns: self.bit(52),
            ..start
        };
        match unit {
            Unit::Flat => instruction.base = NULL,
            Unit::Scratch if !self.bit(49) => instruction.src[0] = NULL,
            Unit::Buffer => {
                // The record's index, if there is one, comes before the offset.
                let mut registers = self.vgpr(64)..;
                let [record, offset] = [63, 62].map(|bit| {
                    self.bit(bit)
                        .then(|| registers.next())
                        .flatten()
                        .unwrap_or(NULL)
                });
                (instruction.record, instruction.src) = (record, [offset, instruction.dst, NULL]);
                (instruction.base, instruction.scalar_offset) =
                    (self.code(49, 41), self.code(6, 0));
            }
            _ => {}
        }
        Ok(instruction)
    }
}

/// Fills in the third source of an encoding that has no field for it.
fn imply_operands(instruction: &mut Instruction) {
    match instruction.row.sources()[2] {
        Ty::K16 | Ty::K32 => instruction.src[2] = LITERAL,
        Ty::Mask => instruction.src[2] = VCC,
        _ => {}
    }
}

impl Instruction {
    /// Whether source `index` is an inline constant: a small integer or one of the common floats.
    pub fn is_inline(&self, index: usize) -> bool {
        matches!(self.src[index], 128..=208 | 240..=248)
    }

    fn reads_literal(&self) -> bool {
        self.src
            .iter()
            .zip(self.row.sources())
            .any(|(&code, ty)| code == LITERAL && ty != Ty::No)
    }
}

/// Decodes the instruction that `code` starts with.
pub fn decode(code: &[u8]) -> Result<Decoded, Refusal> {
    let mut reader = Reader {
        code,
        size: 0,
        bits: 0,
    };
    let mut second = None;
    let first = match reader.dword()? >> 24 {
        0x00..=0x7f => reader.short_vector()?,
        0x80..=0xbf => reader.scalar()?,
        0xc4..=0xc7 => reader.vector_memory(Unit::Buffer)?,
        0xc8..=0xcb => {
            let (x, y) = reader.dual()?;
            second = Some(Box::new(y));
            x
        }
        0xcc => reader.long_vector(Unit::Packed, reader.field(22, 16))?,
        0xd4..=0xd7 => reader.long_vector(Unit::Vector, reader.field(25, 16))?,
        0xd8..=0xdb => reader.group_memory()?,
        0xec => reader.vector_memory(Unit::Flat)?,
        0xed => reader.vector_memory(Unit::Scratch)?,
        0xee => reader.vector_memory(Unit::Global)?,
        0xf4..=0xf7 => reader.scalar_memory()?,
        0xd0..=0xd3 | 0xe4..=0xe7 => return Err("image instructions are not supported".into()),
        _ => return Err(reader.unknown()),
    };
    Ok(Decoded {
        first,
        second,
        size: reader.size as u32,
    })
}

#[cfg(test)]
mod tests;
