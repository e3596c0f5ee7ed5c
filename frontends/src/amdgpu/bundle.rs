//! What compilers wrap code objects in: clang's offload bundles, plain or compressed, and the fat
//! binary in a host object, library or executable, which holds a bundle for each source file.

use super::object::{Elf, only_these_run};
use super::{Refusal, TargetId};
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf};
use ruzstd::decoding::StreamingDecoder;
use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const BITCODE: &[u8] = b"BC\xc0\xde";
const ARCHIVE: &[u8] = b"!<arch>\n";
/// Where an ELF header has `e_machine`, whatever its class.
const MACHINE_AT: usize = 18;
/// Where a 64-bit one has `e_flags`.
const FLAGS_AT: usize = 48;

/// How a compressed bundle's header numbers its methods.
const ZLIB: u64 = 0;
const ZSTD: u64 = 1;

/// The most bytes that the compressed bundles of one file may unpack to.
const MAX_UNPACKED_BYTES: u64 = 1 << 28;
/// Each object takes one of the few address windows that machine code can reach itself in.
const MAX_BUNDLES: usize = 1024;
/// Entries in one bundle, and bytes in an entry's id.
const MAX_ENTRIES: u64 = 256;
const MAX_ID_BYTES: u64 = 256;

/// The code objects in a file.
pub struct Container {
    /// What kind of file it is.
    pub format: &'static str,
    /// The GPUs that its bundles have code for.
    pub targets: BTreeSet<String>,
    /// From each bundle, the object that suits best. All are of one instruction set.
    pub objects: Vec<Arc<[u8]>>,
    /// The bundles that have none of those.
    pub unusable: usize,
}

/// What has been read of a file's bundles.
#[derive(Default)]
struct Bundles {
    /// The GPU that is asked for, if one is.
    gpu: Option<TargetId>,
    count: usize,
    targets: BTreeSet<String>,
    /// From each bundle that has one, the entry that suits best.
    best: Vec<(TargetId, Arc<[u8]>)>,
    /// What the compressed bundles claim to unpack to.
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
    let mut padded = [0; 8];
    padded[..size].copy_from_slice(field);
    Ok(u64::from_le_bytes(padded))
}

/// The `size` bytes at `offset`, if they are all there.
fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    let start = usize::try_from(offset).ok()?;
    let size = usize::try_from(size).ok()?;
    bytes.get(start..)?.get(..size)
}

/// One file in a plain bundle.
struct Entry<'a> {
    /// A kind, a triple, a processor, and perhaps features after colons.
    id: &'a str,
    object: &'a [u8],
    /// Where `object` ends in the bundle.
    end: usize,
}

impl<'a> Entry<'a> {
    /// Takes an entry from the front of `header`, which is the unread part of that of `bundle`.
    fn take(header: &mut &'a [u8], bundle: &'a [u8]) -> Result<Self, Refusal> {
        let offset = number(header, 8)?;
        let size = number(header, 8)?;
        let id_bytes = number(header, 8)?;

        let unreadable = || damaged("an entry has no readable id");
        if id_bytes > MAX_ID_BYTES {
            return Err(unreadable());
        }
        let id = header
            .split_off(..id_bytes as usize)
            .ok_or_else(unreadable)?;
        let id = str::from_utf8(id).map_err(|_| unreadable())?;

        let object = part(bundle, offset, size)
            .ok_or_else(|| damaged(format!("`{id}` lies past its end")))?;
        Ok(Self {
            id,
            object,
            end: (offset + size) as usize,
        })
    }

    /// The processor and its features.
    fn target(&self) -> &'a str {
        &self.id[self.id.find("gfx").unwrap_or(0)..]
    }
}

impl Container {
    /// Whether `bytes` start as a code object does, or as something that holds some.
    pub fn is_one(bytes: &[u8]) -> bool {
        [&elf::ELFMAG, PLAIN, COMPRESSED, BITCODE, ARCHIVE]
            .iter()
            .any(|magic| bytes.starts_with(magic))
    }

    /// Finds the code objects for the best GPU that there are any for, without reading them.
    pub fn open(file: &[u8]) -> Result<Self, Refusal> {
        Self::open_for(file, None)
    }

    /// As [`Container::open`], but only code that serves `gpu` will do, if that is given.
    pub fn open_for(file: &[u8], gpu: Option<TargetId>) -> Result<Self, Refusal> {
        if file.starts_with(BITCODE) {
            return Err(
                "it is LLVM bitcode, which has no machine code yet; link it, or compile \
                 without -fgpu-rdc, -flto and -emit-llvm"
                    .into(),
            );
        }
        if file.starts_with(ARCHIVE) {
            return Err(
                "it is a static library; link it, or take an object out of it with `ar x`".into(),
            );
        }

        if !file.starts_with(&elf::ELFMAG) {
            return Bundles::read(file, gpu)?.choose("offload bundle");
        }
        if is_for_host(file) {
            return Bundles::read(fat_binary(file)?, gpu)?.choose("HIP fat binary");
        }

        let flags = file.get(FLAGS_AT..).and_then(<[u8]>::first_chunk);
        let target = flags.and_then(|&flags| TargetId::of_flags(u32::from_le_bytes(flags)));
        if let Some((target, gpu)) = target.zip(gpu)
            && !target.serves(gpu)
        {
            return Err(no_code(&[target.to_string()].into(), Some(gpu)));
        }
        Ok(Self {
            format: "AMDGPU code object",
            targets: BTreeSet::new(),
            objects: vec![file.into()],
            unusable: 0,
        })
    }
}

/// The refusal of a file that has code only for `targets`.
fn no_code(targets: &BTreeSet<String>, gpu: Option<TargetId>) -> Refusal {
    if targets.is_empty() {
        return only_these_run("no GPU");
    }
    let found = Vec::from_iter(targets.iter().map(|target| format!("`{target}`"))).join(", ");

    let known = targets.iter().flat_map(|name| TargetId::parse(name));
    match (gpu, known.min_by_key(|target| target.rank(None))) {
        (Some(gpu), Some(best)) => format!(
            "it has code for {found}, and none for {gpu}; give wavejit `--gpu {}`, or compile \
             with --offload-arch={gpu}",
            best.example()
        ),
        _ => only_these_run(&found),
    }
}

impl Bundles {
    /// Reads a run of bundles, which linkers pad with zeros.
    fn read(mut rest: &[u8], gpu: Option<TargetId>) -> Result<Self, Refusal> {
        let mut bundles = Self {
            gpu,
            ..Self::default()
        };
        while let Some(start) = rest.iter().position(|&byte| byte != 0) {
            if bundles.count == MAX_BUNDLES {
                return Err(format!(
                    "it has more than {MAX_BUNDLES} offload bundles, which is the limit"
                ));
            }
            bundles.count += 1;

            let bundle = &rest[start..];
            let length = if bundle.starts_with(COMPRESSED) {
                bundles.add_compressed(bundle)?
            } else {
                bundles.add_plain(bundle)?
            };
            rest = &bundle[length..];
        }
        Ok(bundles)
    }

    /// Keeps the objects of the best instruction set, since a program runs on one GPU.
    fn choose(self, format: &'static str) -> Result<Container, Refusal> {
        let targets = self.best.iter().map(|&(target, _)| target);
        let Some(best) = targets.min_by_key(|target| target.rank(self.gpu)) else {
            return Err(no_code(&self.targets, self.gpu));
        };

        let mut objects = Vec::new();
        for (target, object) in self.best {
            if target.processor.isa != best.processor.isa {
                continue;
            }
            if !object.starts_with(&elf::ELFMAG) {
                return Err(format!(
                    "its entry for {target} is not a code object; compile without -fgpu-rdc"
                ));
            }
            objects.push(object);
        }
        Ok(Container {
            format,
            targets: self.targets,
            unusable: self.count - objects.len(),
            objects,
        })
    }

    /// Reads the bundle that `bundle` starts with, and gives its length.
    fn add_plain(&mut self, bundle: &[u8]) -> Result<usize, Refusal> {
        let mut header = bundle
            .strip_prefix(PLAIN)
            .ok_or_else(|| damaged("it holds other data"))?;
        let count = number(&mut header, 8)?;
        if count > MAX_ENTRIES {
            return Err(damaged(format!(
                "it claims {count} entries; the limit is {MAX_ENTRIES}"
            )));
        }

        let mut objects_end = 0;
        let mut usable = Vec::new();
        for _ in 0..count {
            let entry = Entry::take(&mut header, bundle)?;
            objects_end = objects_end.max(entry.end);
            if entry.id.starts_with("host-") {
                continue;
            }
            self.targets.insert(entry.target().into());
            if let Ok(target) = TargetId::parse(entry.target())
                && self.gpu.is_none_or(|gpu| target.serves(gpu))
            {
                usable.push((target, entry.object));
            }
        }

        let best = usable
            .iter()
            .min_by_key(|(target, _)| target.rank(self.gpu));
        self.best
            .extend(best.map(|&(target, object)| (target, object.into())));

        // A plain bundle does not state its length.
        let header_end = bundle.len() - header.len();
        Ok(objects_end.max(header_end))
    }

    /// As [`Bundles::add_plain`].
    fn add_compressed(&mut self, bundle: &[u8]) -> Result<usize, Refusal> {
        let mut header = &bundle[COMPRESSED.len()..];
        let version = number(&mut header, 2)?;
        let method = number(&mut header, 2)?;
        let size_width = match version {
            2 => 4,
            3 => 8,
            _ => {
                return Err(format!(
                    "compressed bundles of version {version} are not supported, only 2 and 3"
                ));
            }
        };
        let length = number(&mut header, size_width)?;
        let unpacked_size = number(&mut header, size_width)?;
        let md5_prefix = number(&mut header, 8)?;

        // The length counts the header.
        let header_end = bundle.len() - header.len();
        let packed = part(bundle, 0, length)
            .and_then(|whole| whole.get(header_end..))
            .ok_or_else(|| damaged(format!("it claims {length} bytes")))?;

        self.unpacked_bytes = self.unpacked_bytes.saturating_add(unpacked_size);
        if self.unpacked_bytes > MAX_UNPACKED_BYTES {
            return Err(format!(
                "it would unpack to more than {MAX_UNPACKED_BYTES} bytes, which is the limit"
            ));
        }

        let plain = unpack(method, packed, unpacked_size)?;
        if !md5::compute(&plain).starts_with(&md5_prefix.to_le_bytes()) {
            return Err(damaged("its checksum is wrong"));
        }
        self.add_plain(&plain)?;
        Ok(length as usize)
    }
}

/// Decompresses at most `size` bytes.
fn unpack(method: u64, packed: &[u8], size: u64) -> Result<Vec<u8>, Refusal> {
    match method {
        ZLIB => decompress_to_vec_zlib_with_limit(packed, size as usize).map_err(damaged),
        ZSTD => {
            let decoder = StreamingDecoder::new_with_max_window_size(packed, MAX_UNPACKED_BYTES)
                .map_err(damaged)?;
            let mut plain = Vec::new();
            decoder
                .take(size)
                .read_to_end(&mut plain)
                .map_err(damaged)?;
            Ok(plain)
        }
        _ => Err(format!(
            "compression method {method} is not supported, only zlib and zstd are"
        )),
    }
}

/// Whether an ELF file names a machine other than AMDGPU.
fn is_for_host(file: &[u8]) -> bool {
    match file.get(MACHINE_AT..) {
        Some(&[low, high, ..]) => u16::from_le_bytes([low, high]) != elf::EM_AMDGPU.0,
        _ => false,
    }
}

/// The section of a host's ELF file that holds its bundles.
fn fat_binary(file: &[u8]) -> Result<&[u8], Refusal> {
    let damaged = |why| format!("the ELF file is damaged or cut short: {why}");
    let elf = Elf::parse(file).map_err(damaged)?;
    let Some((_, section)) = elf.elf_section_table().section_by_name(LE, b".hip_fatbin") else {
        return Err(
            "this ELF file is not an AMDGPU code object, and has no HIP fat binary; \
             compile with --target=amdgcn-amd-amdhsa or --offload-arch=gfx1201, and link what \
             -fgpu-rdc makes"
                .into(),
        );
    };
    section.data(LE, file).map_err(damaged)
}
