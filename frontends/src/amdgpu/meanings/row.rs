//! What a row of the table holds: a name, and one of the kinds of meaning.

use super::alu::Alu;
use super::memory::Transfer;
use crate::amdgpu::instruction::Ty;
use crate::amdgpu::wave::Step;

/// What a conditional branch tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Scc,
    AnyVcc,
    AnyExec,
}

/// How an instruction changes where control goes.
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

/// What an instruction does.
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
    pub name: &'static str,
    /// How far the result may be from the mathematical one; empty if it is exact.
    pub error: &'static str,
    pub meaning: Meaning,
}

impl Row {
    pub fn support(&self) -> Support {
        match self.meaning {
            Meaning::Unsupported => Support::Unsupported,
            Meaning::Hint => Support::Hint,
            _ if self.error.is_empty() => Support::Exact,
            _ => Support::Approximate(self.error),
        }
    }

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
