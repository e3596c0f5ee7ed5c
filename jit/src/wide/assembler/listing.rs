//! The units as text, in the AT&T syntax of Cranelift's listing, and then the constants that they read.

use super::{Label, ORIGIN};
use iced_x86::{Formatter, GasFormatter, Instruction, SymbolResolver, SymbolResult};
use std::collections::BTreeMap;

pub struct Listing {
    formatter: GasFormatter,
    text: String,
    /// The most bytes that are read of each constant, by its distance before the code.
    constants: BTreeMap<usize, usize>,
}

/// What listings call the unit that starts at this byte of the code.
pub fn unit_name(offset: u32) -> String {
    format!("unit_{offset:x}")
}

fn constant_name(distance: usize) -> String {
    format!("constant_{distance:x}")
}

/// How far before the code the constant lies that `instruction` reads, if it reads one.
fn constant_of(instruction: &Instruction) -> Option<usize> {
    let distance = ORIGIN.checked_sub(instruction.memory_displacement64())?;
    (instruction.is_ip_rel_memory_operand() && distance > 0).then_some(distance as usize)
}

struct ConstantNames;

impl SymbolResolver for ConstantNames {
    fn symbol(
        &mut self,
        instruction: &Instruction,
        _operand: u32,
        _instruction_operand: Option<u32>,
        address: u64,
        _address_size: u32,
    ) -> Option<SymbolResult<'_>> {
        // The formatter asks about immediates too.
        let is_memory = address == instruction.memory_displacement64();
        let distance = constant_of(instruction).filter(|_| is_memory)?;
        Some(SymbolResult::with_string(address, constant_name(distance)))
    }
}

impl Listing {
    pub fn new() -> Self {
        let mut formatter = GasFormatter::with_options(Some(Box::new(ConstantNames)), None);
        let options = formatter.options_mut();
        options.set_space_after_operand_separator(true);
        options.set_uppercase_hex(false);
        options.set_first_operand_char_index(8);
        Self {
            formatter,
            text: String::new(),
            constants: BTreeMap::new(),
        }
    }

    pub fn start_unit(&mut self, offset: u32) {
        self.text += &format!("{}:\n", unit_name(offset));
    }

    pub fn label(&mut self, label: Label) {
        self.text += &format!("at_{}:\n", label.0);
    }

    /// `target` is where it jumps or calls, if it does.
    pub fn instruction(&mut self, instruction: &Instruction, target: Option<Label>) {
        let mut line = String::new();
        if let Some(label) = target {
            self.formatter.format_mnemonic(instruction, &mut line);
            line = format!("{line:7} at_{}", label.0);
        } else {
            self.formatter.format(instruction, &mut line);
        }
        self.text += &format!("  {line}\n");

        if let Some(distance) = constant_of(instruction) {
            let bytes = self.constants.entry(distance).or_default();
            *bytes = instruction.memory_size().size().max(*bytes);
        }
    }

    /// `pool` is all that lies before the code.
    pub fn finish(mut self, pool: &[u8]) -> String {
        for (distance, len) in self.constants {
            let bytes = &pool[pool.len() - distance..][..len];
            self.text += &format!("{}:\n  {}\n", constant_name(distance), data(bytes));
        }
        self.text
    }
}

/// The directive that gives these bytes.
fn data(bytes: &[u8]) -> String {
    let (directive, numbers): (_, Vec<u32>) = match bytes.as_chunks() {
        (dwords, []) => (
            ".long",
            dwords.iter().copied().map(u32::from_le_bytes).collect(),
        ),
        _ => (".byte", bytes.iter().copied().map(u32::from).collect()),
    };
    let numbers: Vec<_> = numbers.iter().map(|n| format!("{n:#x}")).collect();
    format!("{directive} {}", numbers.join(", "))
}
