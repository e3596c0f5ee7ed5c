//! The form of a generation's tables of opcodes.

use crate::amdgpu::Isa;
use crate::amdgpu::instruction::Unit;

/// The opcodes of one encoding.
pub struct Opcodes {
    pub unit: Unit,
    /// In rising order of opcode. Entries for different instruction sets may share one.
    pub entries: &'static [Entry],
}

pub struct Entry {
    pub opcode: u32,
    /// LLVM's mnemonic.
    pub name: &'static str,
    /// The name of its row in `meanings/table/`. An instruction that gfx12 has too goes by its name there.
    pub meaning: &'static str,
    /// The one instruction set that has it, if the others that share the table do not.
    pub only_in: Option<Isa>,
}

impl Entry {
    pub fn is_in(&self, isa: Isa) -> bool {
        self.only_in.is_none_or(|only| only == isa)
    }
}

impl Opcodes {
    pub fn find(&self, opcode: u32, isa: Isa) -> Option<&'static Entry> {
        let first = self.entries.partition_point(|entry| entry.opcode < opcode);
        let mut alike = self.entries[first..]
            .iter()
            .take_while(|entry| entry.opcode == opcode);
        alike.find(|entry| entry.is_in(isa))
    }
}

/// A table of entries `opcode name`. After the name may come `=meaning` and then `@Isa`.
macro_rules! opcodes {
    (@meaning $name:ident) => { stringify!($name) };
    (@meaning $name:ident $meaning:ident) => { stringify!($meaning) };
    (@only_in) => { None };
    (@only_in $isa:ident) => { Some($crate::amdgpu::Isa::$isa) };
    ($unit:ident: $($opcode:literal $name:ident $(= $meaning:ident)? $(@ $isa:ident)?)*) => {
        $crate::amdgpu::encoding::Opcodes {
            unit: $crate::amdgpu::instruction::Unit::$unit,
            entries: &[$($crate::amdgpu::encoding::Entry {
                opcode: $opcode,
                name: stringify!($name),
                meaning: opcodes!(@meaning $name $($meaning)?),
                only_in: opcodes!(@only_in $($isa)?),
            }),*],
        }
    };
}
pub(crate) use opcodes;
