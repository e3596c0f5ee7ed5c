//! The ELF file: its target, its metadata notes and its kernels' descriptors.

use super::flow::AddressTaken;
use super::lines::Lines;
use super::target::{TargetId, processor_names};
use super::{Descriptor, Image, Metadata, Refusal, lift};
use crate::Error;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, Sym};
use object::{LittleEndian as LE, elf};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wavejit_ir::{Kernel, Source};

pub(super) type Elf<'a> = ElfFile64<'a, LE>;

const OS_ABI_AMDHSA: u8 = 64;
/// `NT_AMDGPU_METADATA`.
const METADATA_NOTE: u32 = 32;
/// The code object version that an `EI_ABIVERSION` of 0 stands for.
const FIRST_VERSION: u32 = 2;
/// Linkers make one or two. Segments may overlap, so reading any number could take quadratic time.
const MAX_NOTE_SEGMENTS: usize = 8;
/// What HIP and Triton call when an assertion fails.
const ASSERT_FAIL: [&str; 2] = ["__assert_fail", "__triton_assert_fail"];
/// Symbols may share the bytes of their names, so reading names of any length could take quadratic
/// memory.
const MAX_VARIABLE_NAME_BYTES: usize = 1024;

/// A global variable in the image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Variable {
    /// Its symbol.
    pub name: String,
    /// Where it starts.
    pub offset: u64,
    /// Its bytes.
    pub size: u64,
}

/// A linked AMDHSA code object.
pub struct CodeObject {
    /// The GPU that it was compiled for.
    pub target: TargetId,
    /// The code object version: 4, 5 or 6.
    pub version: u8,
    /// Its metadata. A kernel is known by its position there.
    pub metadata: Metadata,
    /// What must be in device memory while its kernels run.
    pub image: Image,
    /// Each kernel's descriptor, after its offset in the image.
    pub descriptors: Vec<(u32, Descriptor)>,
    /// The variables that it exports, by name.
    pub variables: Vec<Variable>,
    /// The offset of the function that reports a failed `assert`.
    assert_fail: Option<u64>,
    address_taken: AddressTaken,
    source: Arc<Source>,
}

pub(super) fn damaged(why: impl std::fmt::Display) -> Refusal {
    format!("the code object is damaged or cut short: {why}")
}

pub(super) fn only_these_run(found: &str) -> Refusal {
    format!(
        "it has code for {found}, and only code for {} runs; compile with -mcpu=gfx1201 or \
         --offload-arch=gfx1201",
        processor_names()
    )
}

impl CodeObject {
    /// Reads the file called `name`. Its kernels' code is not looked at until [`CodeObject::lift`].
    pub fn parse(name: &str, file: Arc<[u8]>) -> Result<Self, Error> {
        let mut source = Source::new(name, "");
        source.debug_info = Some(Arc::new(Lines::new(file.clone())));
        let source = Arc::new(source);
        Self::read(file, source.clone()).map_err(|message| Error::new(&source, None, message))
    }

    fn read(file: Arc<[u8]>, source: Arc<Source>) -> Result<Self, Refusal> {
        let elf = Elf::parse(&*file).map_err(damaged)?;
        let header = elf.elf_header();
        let version = version(header)?;
        let notes = metadata_notes(&elf)?;
        let target = target(header, &notes)?;
        let metadata = Metadata::parse(&notes)?;
        let image = Image::parse(&elf, file.clone(), target)?;

        let symbols = symbols(&elf);
        let descriptors = descriptors(&symbols, &metadata, &image)?;
        let assert_fail = ASSERT_FAIL
            .iter()
            .find_map(|name| symbols.get(name.as_bytes()))
            .copied();
        let variables = variables(&elf, &image);
        let address_taken = AddressTaken::new(descriptors.iter().map(entry).collect());
        Ok(Self {
            target,
            version,
            metadata,
            image,
            descriptors,
            variables,
            assert_fail,
            address_taken,
            source,
        })
    }

    /// Lifts the kernel at `position` in the metadata, for an image at the device address `base`.
    pub fn lift(&self, position: usize, base: u64) -> Result<Kernel, Error> {
        self.lift_from(position, base, None, false)
    }

    /// As [`CodeObject::lift`], with what only the checker needs to know.
    pub fn lift_for_checking(&self, position: usize, base: u64) -> Result<Kernel, Error> {
        self.lift_from(position, base, None, true)
    }

    /// Lifts the function that prints an assertion which has `failed` in that kernel, as a kernel
    /// for one work-item.
    pub fn lift_assertion(
        &self,
        position: usize,
        base: u64,
        failed: lift::FailedAssertion,
    ) -> Result<Kernel, Error> {
        self.lift_from(position, base, Some(failed), false)
    }

    fn lift_from(
        &self,
        position: usize,
        base: u64,
        failed: Option<lift::FailedAssertion>,
        for_checking: bool,
    ) -> Result<Kernel, Error> {
        let metadata = &self.metadata.kernels[position];
        let (_, descriptor) = &self.descriptors[position];
        let entry = match (failed, self.assert_fail) {
            (Some(_), Some(function)) => u32::try_from(function).unwrap_or(u32::MAX),
            _ => entry(&self.descriptors[position]),
        };

        let job = lift::Job {
            image: &self.image,
            base,
            entry,
            metadata,
            descriptor,
            assert_fail: self.assert_fail,
            failed,
            address_taken: &self.address_taken,
            for_checking,
        };
        job.lift(&self.source).map_err(|why| {
            let message = format!("kernel `{}` cannot run: {why}", metadata.name);
            Error::new(&self.source, None, message)
        })
    }
}

/// The offset of a kernel's first instruction. An entry outside the image becomes an offset that the
/// lifter refuses as not being code.
fn entry((offset, descriptor): &(u32, Descriptor)) -> u32 {
    let entry = i64::from(*offset).saturating_add(descriptor.start_offset());
    u32::try_from(entry).unwrap_or(u32::MAX)
}

/// The code object version, if the file is a linked AMDHSA code object of a version that is
/// supported.
fn version(header: &elf::FileHeader64<LE>) -> Result<u8, Refusal> {
    const COMPILE_FOR_HSA: &str = "compile with --target=amdgcn-amd-amdhsa";
    let ident = header.e_ident();
    if header.e_machine(LE) != elf::EM_AMDGPU {
        return Err(format!(
            "this ELF file is not an AMDGPU code object; {COMPILE_FOR_HSA}"
        ));
    }
    if ident.os_abi.0 != OS_ABI_AMDHSA {
        return Err(format!(
            "this code object is not for the HSA runtime; {COMPILE_FOR_HSA}"
        ));
    }
    if header.e_type(LE) != elf::ET_DYN {
        return Err(
            "this object is not linked; compile without -c, or link it with `ld.lld -shared`"
                .into(),
        );
    }

    let version = FIRST_VERSION + u32::from(ident.abi_version);
    if !(4..=6).contains(&version) {
        return Err(format!(
            "code object version {version} is not supported, only 4, 5 and 6 are; compile with \
             -mcode-object-version=6"
        ));
    }
    Ok(version as u8)
}

/// The target, if its code runs.
fn target(header: &elf::FileHeader64<LE>, notes: &[&[u8]]) -> Result<TargetId, Refusal> {
    let flags = header.e_flags(LE).0;
    if let Some(target) = TargetId::of_flags(flags) {
        return Ok(target);
    }

    // The metadata knows the names of the processors that are not listed here.
    let stated = Metadata::parse(notes)
        .ok()
        .and_then(|metadata| metadata.target);
    let name = stated.unwrap_or_else(|| format!("machine {:#x}", flags as u8));
    Err(only_these_run(&format!("`{name}`")))
}

/// A linked object has a note from each part that was compiled by itself: a source file, or a
/// partition of bitcode.
fn metadata_notes<'a>(elf: &Elf<'a>) -> Result<Vec<&'a [u8]>, Refusal> {
    let mut found = Vec::new();
    let segments = elf
        .elf_program_headers()
        .iter()
        .filter(|header| header.p_type(LE) == elf::PT_NOTE);
    for header in segments.take(MAX_NOTE_SEGMENTS) {
        let Some(notes) = header.notes(LE, elf.data()).map_err(damaged)? else {
            continue;
        };
        for note in notes {
            let note = note.map_err(damaged)?;
            let is_metadata = note.name() == b"AMDGPU" && note.n_type(LE).0 == METADATA_NOTE;
            if is_metadata {
                found.push(note.desc());
            }
        }
    }
    Ok(found)
}

/// The offset of each symbol that the object defines.
type Symbols<'a> = FxHashMap<&'a [u8], u64>;

fn symbols<'a>(elf: &Elf<'a>) -> Symbols<'a> {
    let mut offsets = Symbols::default();
    for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
        for symbol in table.iter() {
            if !symbol.is_undefined(LE)
                && let Ok(name) = table.symbol_name(LE, symbol)
            {
                offsets.insert(name, symbol.st_value(LE));
            }
        }
    }
    offsets
}

fn descriptors(
    symbols: &Symbols,
    metadata: &Metadata,
    image: &Image,
) -> Result<Vec<(u32, Descriptor)>, Refusal> {
    let find = |name: &str| {
        let offset = u32::try_from(*symbols.get(name.as_bytes())?).ok()?;
        let bytes = image.bytes(offset)?.first_chunk()?;
        Some((offset, Descriptor::decode(bytes)))
    };

    let mut descriptors = Vec::new();
    for kernel in &metadata.kernels {
        let name = &kernel.symbol;
        let Some(found) = find(name) else {
            return Err(damaged(format!(
                "the kernel descriptor `{name}` is missing"
            )));
        };
        descriptors.push(found);
    }
    Ok(descriptors)
}

/// The user's exported variables, by name. A symbol that is damaged is left out.
fn variables(elf: &Elf, image: &Image) -> Vec<Variable> {
    let table = elf.elf_dynamic_symbol_table();
    let mut variables = Vec::new();
    for symbol in table.iter() {
        if symbol.st_type() != elf::STT_OBJECT || symbol.is_undefined(LE) {
            continue;
        }
        let Some(name) = table.symbol_name(LE, symbol).ok().and_then(variable_name) else {
            continue;
        };

        let offset = symbol.st_value(LE);
        let size = symbol.st_size(LE);
        if offset.saturating_add(size) <= image.size() {
            variables.push(Variable {
                name: name.into(),
                offset,
                size,
            });
        }
    }
    variables.sort();
    variables
}

/// The name of a data symbol, unless the compiler made it: a kernel descriptor, or HIP's id of a
/// source file.
pub(super) fn variable_name(symbol: &[u8]) -> Option<&str> {
    if symbol.len() > MAX_VARIABLE_NAME_BYTES
        || symbol.ends_with(b".kd")
        || symbol.starts_with(b"__hip_cuid_")
    {
        return None;
    }
    str::from_utf8(symbol).ok()
}
