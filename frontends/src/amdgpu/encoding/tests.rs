//! Each decoder against what `llvm-mc` makes of the same instructions.

use crate::amdgpu::Isa;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::instruction::{
    A0, Code, EXEC, Instruction, M0, NULL, TTMP0, Ty, Unit, V0, VCC, is_register,
};
use crate::amdgpu::meanings::memory::Transfer;
use crate::amdgpu::meanings::{self, Meaning};
use std::collections::BTreeSet;

/// The registers of an operand as LLVM writes it.
pub fn registers_of(word: &str) -> std::ops::Range<Code> {
    let word = word
        .trim_start_matches("sext(")
        .trim_matches(['-', '|', ',', ')'])
        .trim_end_matches(".l")
        .trim_end_matches(".h");
    let named = [
        ("flat_scratch_hi", 103, 1),
        ("vcc", VCC, 2),
        ("vcc_lo", VCC, 1),
        ("vcc_hi", VCC + 1, 1),
        ("m0", M0, 1),
        ("exec", EXEC, 2),
    ];
    if let Some(&(_, first, count)) = named.iter().find(|row| row.0 == word) {
        return first..first + count;
    }
    let numbered = [("ttmp", TTMP0), ("s", 0), ("v", V0), ("a", A0)]
        .into_iter()
        .find_map(|(prefix, base)| {
            let numbers = word.strip_prefix(prefix)?.trim_matches(['[', ']']);
            let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
            Some(base + first.parse::<Code>().ok()?..base + last.parse::<Code>().ok()? + 1)
        });
    numbered.unwrap_or(0..0)
}

/// Each operand and its dwords, for the kinds of row that state them. A mask of lanes takes
/// `mask_dwords`.
fn operands(
    mask_dwords: u16,
    &Operation {
        row, instruction, ..
    }: &Operation,
) -> Option<Vec<(Code, u16)>> {
    let Instruction {
        unit,
        dst,
        carry,
        src,
        base,
        scalar_offset,
        record,
        to_group,
        ..
    } = instruction;
    let dwords = |ty: Ty| match ty {
        Ty::Mask => mask_dwords,
        Ty::Exec => 0,
        _ => ty.bits().div_ceil(32) as u16,
    };
    let mut operands = match row.meaning {
        Meaning::Value(_) | Meaning::ToScalar(_) | Meaning::Packed(_) => {
            let mut operands: Vec<_> = src.into_iter().zip(row.sources().map(dwords)).collect();
            operands.push((dst, dwords(row.result())));
            if row.name.contains("_co_")
                || row.name.contains("div_scale")
                || row.result() == Ty::Exec
            {
                operands.push((carry, mask_dwords));
            }
            return Some(operands);
        }
        Meaning::Memory(Transfer::Load(..)) if to_group => Vec::new(),
        Meaning::Memory(Transfer::Load(_, count)) => vec![(dst, count)],
        Meaning::Memory(Transfer::Store(_, count)) => vec![(src[1], count)],
        _ => return None,
    };
    let (address, base_dwords) = match unit {
        Unit::Flat | Unit::Global | Unit::ScalarMemory => (if base == NULL { 2 } else { 1 }, 2),
        Unit::Buffer => (1, 4),
        _ => (1, 1),
    };
    operands.extend([
        (src[0], address),
        (base, base_dwords),
        (scalar_offset, 1),
        (record, 1),
    ]);
    Some(operands)
}

pub fn number(text: &str) -> Option<i64> {
    match (text.strip_prefix('-'), text.strip_prefix("0x")) {
        (Some(magnitude), _) => number(magnitude).map(|magnitude| -magnitude),
        (_, Some(digits)) => i64::from_str_radix(digits, 16).ok(),
        _ => text.parse().ok(),
    }
}

fn compare(isa: Isa, text: &str, operation: &Operation) {
    let Operation {
        row, instruction, ..
    } = operation;
    let name = text.split(' ').next().unwrap().replace("v_dual_", "v_");
    assert_eq!(
        operation.name,
        name.trim_end_matches("_dpp")
            .trim_end_matches("_sdwa")
            .trim_end_matches("_e32")
            .trim_end_matches("_e64")
    );
    let words = || text.split([' ', ',']).skip(1);
    if let Some(offset) = words().find_map(|word| number(word.strip_prefix("offset:")?)) {
        assert_eq!(i64::from(instruction.offset), offset, "{text}");
    }
    let mask_dwords = if isa.is_gfx9() { 2 } else { 1 };
    let Some(operands) = operands(mask_dwords, operation) else {
        return;
    };
    let registers = operands
        .into_iter()
        .filter(|&(code, _)| code != NULL && is_register(code));
    let found: BTreeSet<_> = registers
        .flat_map(|(code, dwords)| code..code + dwords)
        .collect();
    let implied = text.starts_with("v_dual_cndmask").then_some(VCC);
    assert_eq!(
        found,
        words().flat_map(registers_of).chain(implied).collect(),
        "{text}"
    );
    if let Some(literal) = words()
        .filter(|word| word.starts_with("0x"))
        .find_map(number)
    {
        // LLVM prints the 16 bits of `s_cmpk` before they are extended.
        let printed = if name.starts_with("s_cmpk") {
            0xffff
        } else {
            u32::MAX
        };
        let is_literal =
            instruction.reads_literal() && i64::from(instruction.literal & printed) == literal;
        assert!(
            is_literal || matches!(row.meaning, Meaning::Memory(_)),
            "{text}"
        );
    }
}

fn meanings_of_all() -> BTreeSet<&'static str> {
    let entries = Isa::ALL.into_iter().flat_map(Isa::entries);
    entries.map(|entry| entry.meaning).collect()
}

#[test]
fn every_name_has_a_meaning_or_is_refused_by_name() {
    let mut missing = meanings_of_all();
    missing.retain(|name| meanings::find(name).is_none());
    assert!(missing.is_empty(), "no row in meanings/table: {missing:?}");
}

#[test]
fn every_meaning_is_written_once_and_has_an_opcode() {
    let mut unused = meanings_of_all();
    for row in meanings::rows() {
        assert!(unused.remove(row.name), "{}", row.name);
    }
}

#[test]
fn every_opcode_is_found() {
    for isa in Isa::ALL {
        for table in isa.tables() {
            for entry in table.entries.iter().filter(|entry| entry.is_in(isa)) {
                let found = table.find(entry.opcode, isa).map(|found| found.name);
                assert_eq!(found, Some(entry.name));
            }
        }
    }
}

#[test]
fn gfx11_names_sizes_and_operands_are_llvms() {
    compare_listing(Isa::Gfx11, "encodings-gfx11.txt");
}

#[test]
fn gfx12_names_sizes_and_operands_are_llvms() {
    compare_listing(Isa::Gfx12, "encodings.txt");
}

#[test]
fn gfx9_names_sizes_and_operands_are_llvms() {
    compare_listing(Isa::Gfx90a, "encodings-gfx90a.txt");
    compare_listing(Isa::Gfx942, "encodings-gfx942.txt");
}

/// The text and the bytes of each instruction in a `file` of `tests/amdgpu`.
pub fn listing(file: &str) -> Vec<(String, Vec<u8>)> {
    let path = format!("{}/../tests/amdgpu/{file}", env!("CARGO_MANIFEST_DIR"));
    let instruction = |line: &str| {
        let (text, dwords) = line.split_once(" = ").unwrap();
        let bytes = |dword| u32::from_str_radix(dword, 16).unwrap().to_le_bytes();
        (text.into(), dwords.split(' ').flat_map(bytes).collect())
    };

    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(instruction).collect()
}

/// The listing in `file` must have every instruction of the set.
fn compare_listing(isa: Isa, file: &str) {
    let decode = |code: &[u8]| isa.decode(code);
    let names = || isa.entries().map(|entry| entry.name);
    let mut unseen: BTreeSet<_> = names().collect();
    assert_eq!(
        unseen.len(),
        names().count(),
        "a name is in the table twice"
    );

    for (text, code) in listing(file) {
        let decoded = decode(&code).unwrap_or_else(|why| panic!("{text}: {why}"));
        assert_eq!(decoded.size as usize, code.len(), "{text}");
        assert!(decode(&code[..code.len() - 1]).is_err(), "{text}");
        assert_eq!(decoded.second.is_some(), text.contains(" :: "), "{text}");
        let halves = [&decoded.first]
            .into_iter()
            .chain(decoded.second.as_deref());
        text.split(" :: ")
            .zip(halves)
            .for_each(|(text, instruction)| compare(isa, text, instruction));
        unseen.remove(decoded.first.name);
    }
    assert!(unseen.is_empty(), "{unseen:?}");
}
