//! The ELF file: its target, its metadata notes and its kernels' descriptors.

use super::lines::Lines;
use super::{Descriptor, Image, Metadata, Refusal, lift};
use crate::Error;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, Sym};
use object::{LittleEndian as LE, elf};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};
use wavejit_ir::{Kernel, Source};

pub(super) type Elf<'a> = ElfFile64<'a, LE>;

const OS_ABI_AMDHSA: u8 = 64;
const METADATA_NOTE: u32 = 32;
/// Linkers make one or two. Segments may overlap, so reading any number could take quadratic time.
const MAX_NOTE_SEGMENTS: usize = 8;
/// The targets whose code runs, by the low byte of `e_flags`. They have the same instructions.
pub(super) const TARGETS: [(u8, &str); 3] = [
    (0x4e, "gfx1201"),
    (0x48, "gfx1200"),
    (0x59, "gfx12-generic"),
];
/// What HIP and Triton call when an assertion fails.
const ASSERT_FAIL: [&str; 2] = ["__assert_fail", "__triton_assert_fail"];
/// Symbols may share the bytes of their names, so reading names of any length could take quadratic memory.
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
    pub target: &'static str,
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
    source: Arc<Source>,
    lines: OnceLock<Lines>,
}

pub(super) fn damaged(why: impl std::fmt::Display) -> Refusal {
    format!("the code object is damaged or cut short: {why}")
}

pub(super) fn only_these_run(found: &str) -> Refusal {
    format!(
        "it has code for {found}, and only code for {} runs; compile with -mcpu=gfx1201 or --offload-arch=gfx1201",
        TARGETS.map(|target| target.1).join(", ")
    )
}

impl CodeObject {
    /// Reads the file called `name`. Its kernels' code is not looked at until [`CodeObject::lift`].
    pub fn parse(name: &str, file: Arc<[u8]>) -> Result<Self, Error> {
        let source = Arc::new(Source::new(name, ""));
        Self::read(file, source.clone()).map_err(|message| Error::new(&source, None, message))
    }

    fn read(file: Arc<[u8]>, source: Arc<Source>) -> Result<Self, Refusal> {
        let elf = Elf::parse(&*file).map_err(damaged)?;
        let header = elf.elf_header();
        let version = version(header)?;
        let notes = metadata_notes(&elf)?;
        let machine = header.e_flags(LE).0 as u8;
        let Some(&(_, target)) = TARGETS.iter().find(|target| target.0 == machine) else {
            let stated = Metadata::parse(&notes)
                .ok()
                .and_then(|metadata| metadata.target);
            let name = stated.unwrap_or_else(|| format!("machine {machine:#x}"));
            return Err(only_these_run(&format!("`{name}`")));
        };
        let metadata = Metadata::parse(&notes)?;
        let image = Image::parse(&elf, file.clone())?;
        let symbols = symbols(&elf);
        let descriptors = descriptors(&symbols, &metadata, &image)?;
        let assert_fail = ASSERT_FAIL
            .iter()
            .find_map(|name| symbols.get(name.as_bytes()))
            .copied();
        let variables = variables(&elf, &image);
        Ok(Self {
            target,
            version,
            metadata,
            image,
            descriptors,
            variables,
            assert_fail,
            source,
            lines: OnceLock::new(),
        })
    }

    /// Lifts the kernel at `position` in the metadata, for an image at the device address `base`.
    pub fn lift(&self, position: usize, base: u64) -> Result<Kernel, Error> {
        let metadata = &self.metadata.kernels[position];
        let (offset, descriptor) = &self.descriptors[position];
        let entry = i64::from(*offset).checked_add(descriptor.entry_offset());
        let entry = entry
            .and_then(|entry| entry.try_into().ok())
            .unwrap_or(u32::MAX);
        let lines = self
            .lines
            .get_or_init(|| Lines::parse(self.image.file()).unwrap_or_default());
        let job = lift::Job {
            image: &self.image,
            base,
            entry,
            metadata,
            descriptor,
            lines,
            assert_fail: self.assert_fail,
        };
        job.lift(&self.source).map_err(|why| {
            Error::new(
                &self.source,
                None,
                format!("kernel `{}` cannot run: {why}", metadata.name),
            )
        })
    }
}

fn version(header: &elf::FileHeader64<LE>) -> Result<u8, Refusal> {
    let ident = header.e_ident();
    if header.e_machine(LE) != elf::EM_AMDGPU {
        Err(
            "this ELF file is not an AMDGPU code object; compile with --target=amdgcn-amd-amdhsa"
                .into(),
        )
    } else if ident.os_abi.0 != OS_ABI_AMDHSA {
        Err(
            "this code object is not for the HSA runtime; compile with --target=amdgcn-amd-amdhsa"
                .into(),
        )
    } else if header.e_type(LE) != elf::ET_DYN {
        Err(
            "this object is not linked; compile without -c, or link it with `ld.lld -shared`"
                .into(),
        )
    } else if let 2..=4 = ident.abi_version {
        Ok(ident.abi_version + 2)
    } else {
        Err(format!(
            "code object version {} is not supported, only 4, 5 and 6 are; compile with -mcode-object-version=6",
            u32::from(ident.abi_version) + 2
        ))
    }
}

/// A linked object has a note from each part that was compiled by itself: a source file, or a partition of bitcode.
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
    let tables = [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()];
    let symbols = tables.into_iter().flat_map(|table| {
        let defined = table.iter().filter(|symbol| !symbol.is_undefined(LE));
        defined.filter_map(move |symbol| {
            Some((table.symbol_name(LE, symbol).ok()?, symbol.st_value(LE)))
        })
    });
    symbols.collect()
}

fn descriptors(
    offsets: &Symbols,
    metadata: &Metadata,
    image: &Image,
) -> Result<Vec<(u32, Descriptor)>, Refusal> {
    let find = |name: &str| {
        let offset = u32::try_from(*offsets.get(name.as_bytes())?).ok()?;
        Some((
            offset,
            Descriptor::decode(image.bytes(offset)?.first_chunk()?),
        ))
    };
    let missing = |name| damaged(format!("the kernel descriptor `{name}` is missing"));
    metadata
        .kernels
        .iter()
        .map(|kernel| find(&kernel.symbol).ok_or_else(|| missing(&kernel.symbol)))
        .collect()
}

fn variables(elf: &Elf, image: &Image) -> Vec<Variable> {
    let table = elf.elf_dynamic_symbol_table();
    let data = table
        .iter()
        .filter(|symbol| symbol.st_type() == elf::STT_OBJECT && !symbol.is_undefined(LE));
    let variables = data.filter_map(|symbol| {
        let name = table
            .symbol_name(LE, symbol)
            .ok()
            .filter(|name| name.len() <= MAX_VARIABLE_NAME_BYTES)?;
        let (name, offset, size) = (
            str::from_utf8(name).ok()?,
            symbol.st_value(LE),
            symbol.st_size(LE),
        );
        let is_users = !name.ends_with(".kd") && !name.starts_with("__hip_cuid_");
        (is_users && offset.checked_add(size)? <= image.size()).then(|| Variable {
            name: name.into(),
            offset,
            size,
        })
    });
    let mut variables: Vec<_> = variables.collect();
    variables.sort();
    variables
}
