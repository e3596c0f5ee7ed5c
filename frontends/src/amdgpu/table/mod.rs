//! The instruction table. One row gives an instruction's opcode, name, operand types and meaning.
//!
//! Opcodes are LLVM's, and a test compares every row with its disassembler.

// A meaning names only the operands that its row has.
#![allow(unused_variables)]

use super::flow::Condition;
use super::lift::{Expr, Step};
use std::sync::LazyLock;
use wavejit_ir::{AtomicOp, Cell};

/// Rows that compute a value: `opcode name [sources] result`, then `~ "error"` if it is approximate. Several
/// may share a meaning, which is an expression in the step and the sources.
macro_rules! computing {
    ($unit:ident $kind:ident |$s:ident, $a:ident, $b:ident, $c:ident|
     $($($opcode:literal $name:ident [$($source:ident)*] $result:ident $(~ $error:literal)?)|+ => $meaning:expr;)*) => {
        &[$($(Row {
            unit: Unit::$unit,
            opcode: $opcode,
            name: stringify!($name),
            error: concat!($($error)?),
            meaning: Meaning::$kind(Alu::new(&[$(Ty::$source),*], Ty::$result, |$s, [$a, $b, $c]| $meaning)),
        },)+)*]
    };
}

/// Rows of any other kind.
macro_rules! rows {
    ($unit:ident $($prefix:literal)? {$($rows:tt)*}) => { rows!(@ $unit (concat!($($prefix)?)) $($rows)*) };
    (@ $unit:ident $prefix:tt $($($opcode:literal $name:ident $(~ $error:literal)?)|+ => $meaning:expr;)*) => {
        &[$($(Row {
            unit: Unit::$unit,
            opcode: $opcode,
            name: rows!(@name $prefix $name),
            error: concat!($($error)?),
            meaning: $meaning,
        },)+)*]
    };
    (@name ($prefix:expr) $name:ident) => { concat!($prefix, stringify!($name)) };
}

mod compare;
mod memory;
mod scalar;
mod unsupported;
mod vector;

/// A space of opcodes. `Vector` numbers VOPC, VOP2 and VOP1 as VOP3 does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vector,
    Packed,
    Ds,
    Flat,
    Global,
    Scratch,
    Buffer,
}

/// An operand's type. A meaning sees 16-bit integers extended to 32 bits, and f16 and bf16 as f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ty {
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
    /// The bits of an f16, never flushed. `U32` serves in this way for an f32. As a result it ignores `omod` and
    /// `clamp`.
    Bits16,
    /// The bits of an f64, never flushed.
    Bits64,
    /// An f16 result that goes to the high half.
    High16,
    /// An f32, or an f16 if `opsel_hi` says so.
    Mix,
    /// A dword whose modifier bits the meaning reads by itself. As a result it ignores `omod` and `clamp`.
    Raw,
    /// Two 16-bit floats, which the meaning reads by itself.
    Pair,
    /// An f16 that is always the literal.
    K16,
    /// An f32 that is always the literal.
    K32,
    /// A scalar with a bit per lane, seen as a boolean.
    Mask,
    /// A `Mask` result that always goes to EXEC.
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
            U64 | I64 | F64 | Bits64 => 64,
        }
    }
}

pub type Compute = for<'a> fn(&Step<'a>, [Expr<'a>; 3]) -> Expr<'a>;

pub struct Alu {
    pub sources: [Ty; 3],
    pub result: Ty,
    pub compute: Compute,
}

impl Alu {
    const fn new(types: &[Ty], result: Ty, compute: Compute) -> Self {
        let mut sources = [Ty::No; 3];
        sources.split_at_mut(types.len()).0.copy_from_slice(types);
        Self {
            sources,
            result,
            compute,
        }
    }
}

/// What an atomic leaves in memory.
#[derive(Clone, Copy)]
pub enum Update {
    Native(AtomicOp),
    /// A function of the old value and the two data, which takes a compare-and-swap loop.
    Computed(for<'a> fn([Expr<'a>; 3]) -> Expr<'a>),
}

/// What a memory instruction moves, whatever way its address is made.
#[derive(Clone, Copy)]
pub enum Transfer {
    /// This many cells, a register each.
    Load(Cell, u16),
    Store(Cell, u16),
    /// Into the low or the high half of a register.
    LoadHalf {
        cell: Cell,
        high: bool,
    },
    StoreHigh(Cell),
    /// Two elements of this many dwords, with offsets that count in steps of `stride` elements.
    LoadPair {
        dwords: u16,
        stride: i32,
    },
    StorePair {
        dwords: u16,
        stride: i32,
    },
    /// `returns` is for LDS; other encodings have a bit for it.
    Atomic {
        cell: Cell,
        update: Update,
        returns: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Jump,
    /// Taken when the condition has this value.
    Branch(Condition, bool),
    JumpRegister,
    Call,
    CallRegister,
    Stop,
    Trap,
    /// What fills the space after the code.
    Padding,
}

pub enum Meaning {
    /// A value for the destination; a VGPR takes it in the active lanes.
    Value(Alu),
    /// A vector instruction whose destination is an SGPR.
    ToScalar(Alu),
    /// A value for each half of the destination.
    Packed(Alu),
    /// Reads these sources, and writes what it has to by itself.
    Effect([Ty; 3], fn(&Step<'_>)),
    Memory(Transfer),
    Flow(Flow),
    /// Steers only timing, caches or profiling, so it does nothing when instructions run in order.
    Hint,
    Unsupported,
}

pub struct Row {
    pub unit: Unit,
    pub opcode: u16,
    pub name: &'static str,
    /// How far the result may be from the mathematical one; empty if it is exact.
    pub error: &'static str,
    pub meaning: Meaning,
}

impl Row {
    pub fn sources(&self) -> [Ty; 3] {
        match &self.meaning {
            Meaning::Value(alu) | Meaning::ToScalar(alu) | Meaning::Packed(alu) => alu.sources,
            Meaning::Effect(sources, _) => *sources,
            _ => [Ty::No; 3],
        }
    }

    pub fn result(&self) -> Ty {
        match &self.meaning {
            Meaning::Value(alu) | Meaning::ToScalar(alu) | Meaning::Packed(alu) => alu.result,
            _ => Ty::No,
        }
    }

    /// The registers that it writes from its destination on.
    pub fn result_dwords(&self) -> u16 {
        match self.meaning {
            Meaning::Memory(Transfer::Load(_, count)) => count,
            Meaning::Flow(Flow::Call | Flow::CallRegister) => 2,
            _ => self.result().bits().div_ceil(32) as u16,
        }
    }
}

pub fn rows() -> impl Iterator<Item = &'static Row> {
    [
        scalar::ROWS,
        compare::ROWS,
        vector::ROWS,
        memory::ROWS,
        unsupported::ROWS,
    ]
    .into_iter()
    .flatten()
    .copied()
    .flatten()
}

pub fn find(unit: Unit, opcode: u32) -> Option<&'static Row> {
    static BY_OPCODE: LazyLock<[Vec<Option<&Row>>; Unit::Buffer as usize + 1]> =
        LazyLock::new(|| {
            let mut units: [Vec<_>; _] = Default::default();
            for row in rows() {
                let (unit, opcode) = (&mut units[row.unit as usize], usize::from(row.opcode));
                unit.resize(unit.len().max(opcode + 1), None);
                unit[opcode] = Some(row);
            }
            units
        });
    *BY_OPCODE[unit as usize].get(opcode as usize)?
}

/// The row of a dual-issue operation, from its opcode there.
pub fn dual(opcode: u32) -> Option<(Unit, u32)> {
    let index = opcode as usize;
    match opcode {
        0..=11 => Some((
            Unit::Vector,
            [299, 301, 300, 264, 259, 260, 261, 263, 385, 257, 278, 277][index],
        )),
        12 | 13 => Some((Unit::Packed, [19, 26][index - 12])),
        16..=18 => Some((Unit::Vector, [293, 280, 283][index - 16])),
        _ => None,
    }
}

/// How well an instruction is supported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    /// It gives the result that its definition states, the bits of a NaN aside.
    Exact,
    /// The hardware approximates, and wavejit has this error.
    Approximate(&'static str),
    /// It is accepted, and has no effect on results.
    Hint,
    /// A kernel that can reach it is refused.
    Unsupported,
}

/// Every instruction that the decoder knows.
pub fn instructions() -> impl Iterator<Item = (&'static str, Support)> {
    rows().map(|row| match row.meaning {
        Meaning::Unsupported => (row.name, Support::Unsupported),
        Meaning::Hint => (row.name, Support::Hint),
        _ if row.error.is_empty() => (row.name, Support::Exact),
        _ => (row.name, Support::Approximate(row.error)),
    })
}
