//! Reads the dynamic relocations: the places in an image that hold addresses, which are known only
//! once it is loaded.

use crate::amdgpu::Refusal;
use crate::amdgpu::object::{Elf, damaged};
use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, SymbolIndex};
use std::ops::Range;

const R_AMDGPU_NONE: u32 = 0;
const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

/// The symbol index of a relocation that has only an addend.
const NO_SYMBOL: u32 = 0;
/// Longer names are cut, since any number of relocations may share one.
const MAX_NAME_BYTES: usize = 256;

/// Bytes that hold an address.
pub struct Relocation {
    pub offset: u32,
    /// Which bytes of the address they are.
    pub part: Range<usize>,
    pub address: Address,
}

/// What a relocation points to.
pub enum Address {
    /// An offset in the image.
    InImage(u64),
    Absolute(u64),
    /// A symbol that only the kernels that load this entry of the global offset table need.
    Undefined(String),
}

pub fn undefined(name: &str) -> Refusal {
    format!("needs the undefined symbol `{name}`; link the code that defines it")
}

/// The relocations of an image of `size` bytes, in rising order. `got` is its global offset table.
pub fn read(elf: &Elf, size: u64, got: &Range<u64>) -> Result<Vec<Relocation>, Refusal> {
    let Some((_, section)) = elf.elf_section_table().section_by_name(LE, b".rela.dyn") else {
        return Ok(Vec::new());
    };
    let Some((entries, _)) = section.rela(LE, elf.data()).map_err(damaged)? else {
        return Ok(Vec::new());
    };

    let mut relocations = Vec::new();
    for entry in entries {
        let offset = entry.r_offset.get(LE);
        let addend = entry.r_addend.get(LE) as u64;
        let kind = entry.r_type(LE, false).0;
        let refuse = |why: &str| format!("the relocation at offset {offset:#x} {why}");

        let part = match kind {
            R_AMDGPU_NONE => continue,
            R_AMDGPU_ABS32_LO | R_AMDGPU_ABS32 => 0..4,
            R_AMDGPU_ABS32_HI => 4..8,
            R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64 => 0..8,
            _ => {
                return Err(refuse(&format!(
                    "has type {kind}, which is a linker's to resolve"
                )));
            }
        };
        if offset.saturating_add(part.len() as u64) > size {
            return Err(damaged(refuse("lies outside the segments")));
        }

        let symbol = entry.r_sym(LE, false);
        let address = if kind == R_AMDGPU_RELATIVE64 {
            Address::InImage(addend)
        } else if symbol == NO_SYMBOL {
            Address::Absolute(addend)
        } else {
            resolve(elf, SymbolIndex(symbol as usize), addend)?
        };

        // Lifting sees which entries of the table a kernel loads. Any kernel might read other data.
        if let Address::Undefined(name) = &address
            && !got.contains(&offset)
        {
            return Err(refuse(&undefined(name)));
        }
        relocations.push(Relocation {
            offset: offset as u32,
            part,
            address,
        });
    }

    relocations.sort_by_key(|relocation| relocation.offset);
    Ok(relocations)
}

/// The address that lies `addend` past a dynamic symbol.
fn resolve(elf: &Elf, index: SymbolIndex, addend: u64) -> Result<Address, Refusal> {
    let symbols = elf.elf_dynamic_symbol_table();
    let symbol = symbols.symbol(index).map_err(damaged)?;

    if symbol.is_undefined(LE) && !symbol.is_weak() {
        let name = symbols.symbol_name(LE, symbol).map_err(damaged)?;
        let name = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]);
        return Ok(Address::Undefined(name.into()));
    }

    // A weak symbol that nothing defines is null, wherever the image lies.
    let value = symbol.st_value(LE).wrapping_add(addend);
    if symbol.is_undefined(LE) || symbol.is_absolute(LE) {
        Ok(Address::Absolute(value))
    } else {
        Ok(Address::InImage(value))
    }
}
