//! What compilers wrap code objects in: clang's offload bundles, plain or compressed, and the fat binary in a host
//! object, library or executable, which holds a bundle for each source file.

use super::Refusal;
use super::object::{Elf, TARGETS, only_these_run};
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf};
use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const BITCODE: &[u8] = b"BC\xc0\xde";
const ARCHIVE: &[u8] = b"!<arch>\n";
const MACHINE_AT: usize = 18;

/// The most bytes that the compressed bundles of one file may unpack to.
const MAX_UNPACKED_BYTES: u64 = 1 << 28;
/// Each object takes one of the few address windows that machine code can reach itself in.
const MAX_BUNDLES: usize = 1024;
const MAX_ENTRIES: u64 = 256;
const MAX_ID_BYTES: u64 = 256;

/// The code objects in a file.
#[derive(Default)]
pub struct Container {
    /// What kind of file it is.
    pub format: &'static str,
    /// The GPUs that its bundles have code for.
    pub targets: BTreeSet<String>,
    /// From each bundle, the object that suits best.
    pub objects: Vec<Arc<[u8]>>,
    /// The bundles that have none that runs.
    pub unusable: usize,
    unpacked_bytes: u64,
}

fn damaged(why: impl std::fmt::Display) -> Refusal {
    format!("the offload bundle is damaged or cut short: {why}")
}

/// Takes a little-endian number of `size` bytes from the front of `bytes`.
fn number(bytes: &mut &[u8], size: usize) -> Result<u64, Refusal> {
    let field = bytes
        .split_off(..size)
        .ok_or_else(|| damaged("its header is incomplete"))?;
    Ok(field
        .iter()
        .rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes
        .get(offset.try_into().ok()?..)?
        .get(..size.try_into().ok()?)
}

impl Container {
    /// Whether `bytes` start as a code object does, or as something that holds some.
    pub fn is_one(bytes: &[u8]) -> bool {
        [&elf::ELFMAG, PLAIN, COMPRESSED, BITCODE, ARCHIVE]
            .iter()
            .any(|magic| bytes.starts_with(magic))
    }

    /// Finds the code objects, without reading them.
    pub fn open(file: &[u8]) -> Result<Self, Refusal> {
        if file.starts_with(BITCODE) {
            return Err("it is LLVM bitcode, which has no machine code yet; link it, or compile without -fgpu-rdc, \
                        -flto and -emit-llvm".into());
        }
        if file.starts_with(ARCHIVE) {
            return Err(
                "it is a static library; link it, or take an object out of it with `ar x`".into(),
            );
        }

        let is_for_host = file
            .get(MACHINE_AT..)
            .and_then(<[u8]>::first_chunk)
            .is_some_and(|&machine| u16::from_le_bytes(machine) != elf::EM_AMDGPU.0);
        let (format, mut rest) = match (file.starts_with(&elf::ELFMAG), is_for_host) {
            (true, false) => {
                return Ok(Self {
                    format: "AMDGPU code object",
                    objects: vec![file.into()],
                    ..Self::default()
                });
            }
            (true, true) => ("HIP fat binary", fat_binary(file)?),
            (false, _) => ("offload bundle", file),
        };
        let mut container = Self {
            format,
            ..Self::default()
        };
        while let Some(start) = rest.iter().position(|&padding| padding != 0) {
            if container.objects.len() + container.unusable == MAX_BUNDLES {
                return Err(format!(
                    "it has more than {MAX_BUNDLES} offload bundles, which is the limit"
                ));
            }
            rest = &rest[start..];
            let read = if rest.starts_with(COMPRESSED) {
                Self::compressed
            } else {
                Self::plain
            };
            rest = &rest[read(&mut container, rest)?..];
        }
        if container.objects.is_empty() {
            let targets: Vec<_> = container
                .targets
                .iter()
                .map(|target| format!("`{target}`"))
                .collect();
            return Err(only_these_run(&if targets.is_empty() {
                "no GPU".into()
            } else {
                targets.join(", ")
            }));
        }
        Ok(container)
    }

    /// Reads the bundle that `bundle` starts with, and gives its length.
    fn plain(&mut self, bundle: &[u8]) -> Result<usize, Refusal> {
        let mut header = bundle
            .strip_prefix(PLAIN)
            .ok_or_else(|| damaged("it holds other data"))?;
        let (mut end, mut usable) = (0, Vec::new());
        let entries = number(&mut header, 8)?;
        if entries > MAX_ENTRIES {
            return Err(damaged(format!(
                "it claims {entries} entries; the limit is {MAX_ENTRIES}"
            )));
        }
        for _ in 0..entries {
            let (offset, size) = (number(&mut header, 8)?, number(&mut header, 8)?);
            let id = Some(number(&mut header, 8)?).filter(|&bytes| bytes <= MAX_ID_BYTES);
            let id = id.and_then(|bytes| str::from_utf8(header.split_off(..bytes as usize)?).ok());
            let id = id.ok_or_else(|| damaged("an entry has no readable id"))?;
            let object = part(bundle, offset, size)
                .ok_or_else(|| damaged(format!("`{id}` lies past its end")))?;
            end = end.max((offset + size) as usize);
            if !id.starts_with("host-") {
                // An id is a kind, a triple, a processor, and perhaps features after colons.
                let target = &id[id.find("gfx").unwrap_or(0)..];
                let rank = TARGETS
                    .iter()
                    .position(|known| target.split(':').next() == Some(known.1));
                usable.extend(rank.map(|rank| (rank, target, object)));
                self.targets.insert(target.into());
            }
        }
        match usable.into_iter().min_by_key(|&(rank, ..)| rank) {
            Some((.., object)) if object.starts_with(&elf::ELFMAG) => {
                self.objects.push(object.into())
            }
            Some((_, target, _)) => {
                return Err(format!(
                    "its entry for {target} is not a code object; compile without -fgpu-rdc"
                ));
            }
            None => self.unusable += 1,
        }
        Ok(end.max(bundle.len() - header.len()))
    }

    /// As [`Container::plain`].
    fn compressed(&mut self, bundle: &[u8]) -> Result<usize, Refusal> {
        let header = &mut &bundle[COMPRESSED.len()..];
        let (version, method) = (number(header, 2)?, number(header, 2)?);
        let width = match version {
            2 => 4,
            3 => 8,
            _ => {
                return Err(format!(
                    "compressed bundles of version {version} are not supported, only 2 and 3"
                ));
            }
        };
        let (total, size, hash) = (
            number(header, width)?,
            number(header, width)?,
            number(header, 8)?,
        );
        let packed =
            part(bundle, 0, total).and_then(|whole| whole.get(bundle.len() - header.len()..));
        let packed = packed.ok_or_else(|| damaged(format!("it claims {total} bytes")))?;
        self.unpacked_bytes = self.unpacked_bytes.saturating_add(size);
        if self.unpacked_bytes > MAX_UNPACKED_BYTES {
            return Err(format!(
                "it would unpack to more than {MAX_UNPACKED_BYTES} bytes, which is the limit"
            ));
        }
        let mut plain = Vec::new();
        match method {
            0 => {
                let inflated =
                    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, size as usize);
                plain = inflated.map_err(damaged)?;
            }
            1 => {
                let decoder = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(
                    packed,
                    MAX_UNPACKED_BYTES,
                );
                decoder
                    .map_err(damaged)?
                    .take(size)
                    .read_to_end(&mut plain)
                    .map_err(damaged)?;
            }
            _ => {
                return Err(format!(
                    "compression method {method} is not supported, only zlib and zstd are"
                ));
            }
        }
        if !md5::compute(&plain).starts_with(&hash.to_le_bytes()) {
            return Err(damaged("its checksum is wrong"));
        }
        self.plain(&plain).map(|_| total as usize)
    }
}

fn fat_binary(file: &[u8]) -> Result<&[u8], Refusal> {
    let damaged = |why| format!("the ELF file is damaged or cut short: {why}");
    let elf = Elf::parse(file).map_err(damaged)?;
    let (_, section) = elf
        .elf_section_table()
        .section_by_name(LE, b".hip_fatbin")
        .ok_or(
            "this ELF file is not an AMDGPU code object, and has no HIP fat binary; compile with \
         --target=amdgcn-amd-amdhsa or --offload-arch=gfx1201, and link what -fgpu-rdc makes",
        )?;
    section.data(LE, file).map_err(damaged)
}
