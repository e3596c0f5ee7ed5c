//! A decoded instruction, in one form for every encoding of every generation.

/// An operand's number: SGPRs from 0, constants from 128, VGPRs from 256, and AGPRs from 512.
///
/// These are gfx12's numbers. The decoder of a generation that differs translates to them.
pub type Code = u16;

pub const VCC: Code = 106;
/// The first of the trap handler's registers.
pub const TTMP0: Code = 108;
/// Reads as 0 and drops writes. It also stands for an operand that the encoding lacks.
pub const NULL: Code = 124;
pub const M0: Code = 125;
pub const EXEC: Code = 126;
pub const EXEC_HIGH: Code = 127;
/// The inline integer 0, which is the first code past the scalar registers. 1 to 64 follow it.
pub const ZERO: Code = 128;
const SIXTY_FOUR: Code = 192;
/// -2 to -16 follow it.
const MINUS_ONE: Code = 193;
const MINUS_SIXTEEN: Code = 208;
/// The first and last flat addresses of group memory and of scratch.
pub const SHARED_BASE: Code = 235;
pub const SHARED_LIMIT: Code = 236;
pub const PRIVATE_BASE: Code = 237;
pub const PRIVATE_LIMIT: Code = 238;
const FIRST_INLINE_FLOAT: Code = 240;
/// Whether VCC is 0, and whether EXEC is. Only gfx9 has these as sources.
pub const VCC_IS_ZERO: Code = 251;
pub const EXEC_IS_ZERO: Code = 252;
pub const SCC: Code = 253;
pub const LITERAL: Code = 255;
pub const V0: Code = 256;
/// The first of gfx9's accumulation registers. They are a second set of VGPRs.
pub const A0: Code = 512;
/// The first number past those.
pub const CODES: Code = A0 + 256;

/// What assembly calls a register.
pub fn register_name(code: Code) -> String {
    match code {
        A0.. => format!("a{}", code - A0),
        V0.. => format!("v{}", code - V0),
        EXEC_HIGH => "exec_hi".into(),
        M0 => "m0".into(),
        TTMP0.. => format!("ttmp{}", code - TTMP0),
        VCC => "vcc_lo".into(),
        _ if code == VCC + 1 => "vcc_hi".into(),
        _ => format!("s{code}"),
    }
}

/// 1/2π, which the hardware rounds down in an f64.
const INVERSE_TWO_PI: f64 = f64::from_bits(0x3fc4_5f30_6dc9_c882);
const INLINE_FLOATS: [f64; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, INVERSE_TWO_PI];

/// The bit of [`Instruction::opsel`] that is the destination's.
pub const OPSEL_DESTINATION: usize = 3;

/// Whether `code` is an SGPR, a special scalar register or a VGPR, rather than a constant.
pub fn is_register(code: Code) -> bool {
    !(ZERO..V0).contains(&code)
}

/// The small integer that `code` stands for, if it is one.
pub fn inline_integer(code: Code) -> Option<i64> {
    match code {
        ZERO..=SIXTY_FOUR => Some(i64::from(code - ZERO)),
        MINUS_ONE..=MINUS_SIXTEEN => Some(-1 - i64::from(code - MINUS_ONE)),
        _ => None,
    }
}

/// The common float that `code` stands for, if it is one.
pub fn inline_float(code: Code) -> Option<f64> {
    let index = code.checked_sub(FIRST_INLINE_FLOAT)?;
    INLINE_FLOATS.get(usize::from(index)).copied()
}

/// Whether a modifier with one bit per operand is set for operand `index`.
pub fn has_bit(modifier: u8, index: usize) -> bool {
    modifier >> index & 1 != 0
}

/// The kind of instruction, which says how it makes an address and what its modifiers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Scalar,
    ScalarMemory,
    Vector,
    /// Vector arithmetic with modifiers for each half of a source (VOP3P).
    Packed,
    /// The data share, which is the workgroup's memory (LDS).
    Ds,
    Flat,
    Global,
    Scratch,
    Buffer,
}

/// An operand's type. A meaning sees 16-bit integers extended to 32 bits, and f16 and bf16 as f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ty {
    /// The operand is absent.
    No,
    U16,
    I16,
    F16,
    /// Never flushed.
    Bf16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
    /// The bits of an f16, never flushed. `U32` serves in this way for an f32. As a result it
    /// ignores `omod` and `clamp`.
    Bits16,
    /// The bits of an f64, never flushed.
    Bits64,
    /// An f16 result that goes to the high half.
    High16,
    /// An f32, or an f16 if `opsel_hi` says so.
    Mix,
    /// A dword whose modifier bits the meaning reads by itself. As a result it ignores `omod` and
    /// `clamp`.
    Raw,
    /// Two 16-bit floats, which the meaning reads by itself.
    Pair,
    /// Two f32 values in a pair of registers, which are the halves of a packed operation.
    Singles,
    /// An f16 that is always the literal.
    K16,
    /// An f32 that is always the literal.
    K32,
    /// A scalar with a bit per lane, seen as a boolean.
    Mask,
    /// A `Mask` result that always goes to EXEC, and on gfx9 to the carry's place too.
    Exec,
    /// A boolean result that goes to SCC.
    Scc,
}

impl Ty {
    pub fn bits(self) -> u32 {
        use Ty::*;
        match self {
            No | Scc => 0,
            U16 | I16 | F16 | Bf16 | Bits16 | High16 | K16 => 16,
            U32 | I32 | F32 | Mix | Raw | Pair | K32 | Mask | Exec => 32,
            U64 | I64 | F64 | Bits64 | Singles => 64,
        }
    }
}

/// Data-parallel primitives: which lane source 0 comes from.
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

/// Some bytes of a dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Byte(u8),
    Word(u8),
    Dword,
}

/// What becomes of the bits of a destination that are outside its [`Part`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unused {
    Zeros,
    /// Those above it repeat its sign, and those below it are zeros.
    Sign,
    Kept,
}

/// Sub-dword addressing: the parts of its registers that an instruction of gfx9 works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sdwa {
    pub sources: [Part; 2],
    /// Whether an integer source is extended by its sign.
    pub extends_sign: [bool; 2],
    pub destination: Part,
    pub unused: Unused,
}

/// How a matrix instruction of gfx9 shares its factors between blocks and lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Broadcast {
    /// 2 to this power of blocks use the same A.
    pub cbsz: u8,
    /// Which block of each such group has it.
    pub abid: u8,
    /// The pattern in which lanes take B from other lanes.
    pub blgp: u8,
}

/// One operation and its operands. An operand that the encoding lacks is [`NULL`].
#[derive(Clone, Copy)]
pub struct Instruction {
    pub unit: Unit,
    pub source_types: [Ty; 3],
    pub result_type: Ty,
    /// Whether the hardware approximates the result, and so ignores the rounding mode.
    pub is_approximate: bool,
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
    /// The output modifier: 1 doubles a float result, 2 quadruples it and 3 halves it.
    pub omod: u8,
    pub clamp: bool,
    /// Whether a 16-bit result clears the rest of its VGPR, as most do on gfx9.
    pub clears_high_half: bool,
    pub dpp: Option<Dpp>,
    pub sdwa: Option<Sdwa>,
    pub broadcast: Broadcast,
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
    /// Whether a load puts its data in group memory, and not in registers.
    pub to_group: bool,
}

impl Instruction {
    /// Whether source `index` is an inline constant: a small integer or one of the common floats.
    pub fn is_inline(&self, index: usize) -> bool {
        let code = self.src[index];
        inline_integer(code).is_some() || inline_float(code).is_some()
    }

    /// Whether a source that the operation uses is the literal.
    pub fn reads_literal(&self) -> bool {
        (0..3).any(|index| self.src[index] == LITERAL && self.source_types[index] != Ty::No)
    }
}
