//! The MessagePack notes that describe a code object's kernels. Unknown keys are skipped.

#![expect(
    missing_docs,
    reason = "fields and variants are the keys and values of the AMDHSA metadata"
)]

use super::Refusal;
use super::object::damaged;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Deserializer, Serialize};

/// Known keys nest five deep; this leaves room for unknown ones and bounds the reader's recursion.
const MAX_NESTING: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Metadata {
    #[serde(rename(deserialize = "amdhsa.version"))]
    pub version: [u32; 2],
    #[serde(rename(deserialize = "amdhsa.target"))]
    pub target: Option<String>,
    #[serde(rename(deserialize = "amdhsa.printf"), default)]
    pub printf: Vec<String>,
    #[serde(rename(deserialize = "amdhsa.kernels"), default, skip_serializing)]
    pub kernels: Vec<KernelMetadata>,
    /// The `printf` formats of each note, if two notes give one id to different formats.
    #[serde(skip)]
    clashing_formats: Option<Vec<Vec<String>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct KernelMetadata {
    #[serde(rename(deserialize = ".name"))]
    pub name: String,
    #[serde(rename(deserialize = ".symbol"))]
    pub symbol: String,
    #[serde(rename(deserialize = ".kind"), default)]
    pub kind: KernelKind,
    #[serde(rename(deserialize = ".language"))]
    pub language: Option<String>,
    #[serde(rename(deserialize = ".language_version"))]
    pub language_version: Option<[u32; 2]>,
    #[serde(rename(deserialize = ".kernarg_segment_size"))]
    pub kernarg_segment_size: u32,
    #[serde(rename(deserialize = ".kernarg_segment_align"))]
    pub kernarg_segment_align: u32,
    #[serde(rename(deserialize = ".group_segment_fixed_size"))]
    pub group_segment_fixed_size: u32,
    #[serde(rename(deserialize = ".private_segment_fixed_size"))]
    pub private_segment_fixed_size: u32,
    #[serde(
        rename(deserialize = ".uses_dynamic_stack"),
        default,
        deserialize_with = "flag"
    )]
    pub uses_dynamic_stack: bool,
    #[serde(rename(deserialize = ".wavefront_size"))]
    pub wavefront_size: u32,
    #[serde(rename(deserialize = ".sgpr_count"))]
    pub sgpr_count: u32,
    #[serde(rename(deserialize = ".vgpr_count"))]
    pub vgpr_count: u32,
    #[serde(rename(deserialize = ".agpr_count"))]
    pub agpr_count: Option<u32>,
    #[serde(rename(deserialize = ".sgpr_spill_count"))]
    pub sgpr_spill_count: Option<u32>,
    #[serde(rename(deserialize = ".vgpr_spill_count"))]
    pub vgpr_spill_count: Option<u32>,
    #[serde(rename(deserialize = ".max_flat_workgroup_size"))]
    pub max_flat_workgroup_size: u32,
    #[serde(rename(deserialize = ".reqd_workgroup_size"))]
    pub reqd_workgroup_size: Option<[u32; 3]>,
    #[serde(rename(deserialize = ".workgroup_size_hint"))]
    pub workgroup_size_hint: Option<[u32; 3]>,
    #[serde(
        rename(deserialize = ".uniform_work_group_size"),
        default,
        deserialize_with = "flag"
    )]
    pub uniform_work_group_size: bool,
    #[serde(
        rename(deserialize = ".workgroup_processor_mode"),
        default,
        deserialize_with = "flag"
    )]
    pub workgroup_processor_mode: bool,
    #[serde(rename(deserialize = ".max_num_workgroups_x"))]
    pub max_num_workgroups_x: Option<u32>,
    #[serde(rename(deserialize = ".max_num_workgroups_y"))]
    pub max_num_workgroups_y: Option<u32>,
    #[serde(rename(deserialize = ".max_num_workgroups_z"))]
    pub max_num_workgroups_z: Option<u32>,
    #[serde(rename(deserialize = ".cluster_dims"))]
    pub cluster_dims: Option<[u32; 3]>,
    #[serde(rename(deserialize = ".vec_type_hint"))]
    pub vec_type_hint: Option<String>,
    #[serde(rename(deserialize = ".device_enqueue_symbol"))]
    pub device_enqueue_symbol: Option<String>,
    #[serde(rename(deserialize = ".args"), default)]
    pub args: Vec<Argument>,
    /// The position of the note that describes it.
    #[serde(skip)]
    note: usize,
}

/// When a kernel runs: on request, after loading, or before unloading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelKind {
    #[default]
    Normal,
    Init,
    Fini,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Argument {
    #[serde(rename(deserialize = ".offset"))]
    pub offset: u32,
    #[serde(rename(deserialize = ".size"))]
    pub size: u32,
    #[serde(rename(deserialize = ".value_kind"))]
    pub value_kind: ValueKind,
    #[serde(rename(deserialize = ".name"))]
    pub name: Option<String>,
    #[serde(rename(deserialize = ".type_name"))]
    pub type_name: Option<String>,
    #[serde(rename(deserialize = ".address_space"))]
    pub address_space: Option<AddressSpace>,
    #[serde(rename(deserialize = ".pointee_align"))]
    pub pointee_align: Option<u32>,
    #[serde(rename(deserialize = ".access"))]
    pub access: Option<AccessQualifier>,
    #[serde(rename(deserialize = ".actual_access"))]
    pub actual_access: Option<AccessQualifier>,
    #[serde(rename(deserialize = ".is_const"), default, deserialize_with = "flag")]
    pub is_const: bool,
    #[serde(
        rename(deserialize = ".is_restrict"),
        default,
        deserialize_with = "flag"
    )]
    pub is_restrict: bool,
    #[serde(
        rename(deserialize = ".is_volatile"),
        default,
        deserialize_with = "flag"
    )]
    pub is_volatile: bool,
    #[serde(rename(deserialize = ".is_pipe"), default, deserialize_with = "flag")]
    pub is_pipe: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    ByValue,
    GlobalBuffer,
    DynamicSharedPointer,
    Image,
    Sampler,
    Pipe,
    Queue,
    HiddenBlockCountX,
    HiddenBlockCountY,
    HiddenBlockCountZ,
    HiddenGroupSizeX,
    HiddenGroupSizeY,
    HiddenGroupSizeZ,
    HiddenRemainderX,
    HiddenRemainderY,
    HiddenRemainderZ,
    HiddenGlobalOffsetX,
    HiddenGlobalOffsetY,
    HiddenGlobalOffsetZ,
    HiddenGridDims,
    HiddenPrintfBuffer,
    HiddenHostcallBuffer,
    HiddenMultigridSyncArg,
    HiddenHeapV1,
    HiddenDefaultQueue,
    HiddenCompletionAction,
    HiddenDynamicLdsSize,
    HiddenPrivateBase,
    HiddenSharedBase,
    HiddenQueuePtr,
    HiddenNone,
    /// A kind from a later compiler. It refuses its own kernel, not the file.
    #[serde(untagged)]
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AddressSpace {
    Global,
    Constant,
    Local,
    Private,
    Generic,
    Region,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessQualifier {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

/// Compilers write some flags as booleans and others as integers.
fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a flag is neither a boolean nor an integer")]
    enum Flag {
        Bool(bool),
        Int(u64),
    }
    Ok(matches!(
        Flag::deserialize(deserializer)?,
        Flag::Bool(true) | Flag::Int(1..)
    ))
}

fn read<'de, T: Deserialize<'de>>(note: &'de [u8]) -> Result<T, Refusal> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(note);
    reader.set_max_depth(MAX_NESTING);
    T::deserialize(&mut reader).map_err(|error| format!("the metadata is damaged: {error}"))
}

/// OpenCL numbers the formats of each source file from 1. HIP's all have the id 0, and are told
/// apart by a hash.
fn have_clashing_ids(formats: &[String]) -> bool {
    let mut seen = FxHashSet::default();
    for format in formats {
        let id = format.split_once(':').map_or(format.as_str(), |(id, _)| id);
        if id != "0" && !seen.insert(id) {
            return true;
        }
    }
    false
}

impl Metadata {
    /// Reads all the notes of a code object as one.
    pub(super) fn parse(notes: &[&[u8]]) -> Result<Self, Refusal> {
        let (first, others) = notes
            .split_first()
            .ok_or_else(|| damaged("it has no AMDGPU metadata note"))?;
        let mut merged = Self::parse_note(first)?;
        if others.is_empty() {
            return Ok(merged);
        }

        let mut formats = vec![std::mem::take(&mut merged.printf)];
        for note in others {
            let part = Self::parse_note(note)?;
            for kernel in part.kernels {
                merged.kernels.push(KernelMetadata {
                    note: formats.len(),
                    ..kernel
                });
            }
            formats.push(part.printf);
        }

        // Of a kernel that several parts define, such as a template, the linker keeps the first.
        let mut symbols = FxHashSet::default();
        merged
            .kernels
            .retain(|kernel| symbols.insert(kernel.symbol.clone()));

        // Each partition of one program repeats all of its formats.
        let mut seen = FxHashSet::default();
        let distinct = formats
            .iter()
            .flatten()
            .filter(|&format| seen.insert(format));
        merged.printf = distinct.cloned().collect();
        if have_clashing_ids(&merged.printf) {
            merged.clashing_formats = Some(formats);
        }
        Ok(merged)
    }

    /// The `printf` formats that the kernel at `position` may use.
    pub fn formats_of(&self, position: usize) -> &[String] {
        let kernel = &self.kernels[position];
        match &self.clashing_formats {
            // A kernel that calls into another source file has a dynamic stack, and may use that
            // file's formats too.
            Some(formats) if !kernel.uses_dynamic_stack => &formats[kernel.note],
            _ => &self.printf,
        }
    }

    fn parse_note(note: &[u8]) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Versioned {
            #[serde(rename = "amdhsa.version")]
            version: [u32; 2],
        }
        // Another version may have another shape, so the version is read by itself.
        match read::<Versioned>(note)?.version {
            [1, 1 | 2] => read(note),
            [major, minor] => Err(format!(
                "metadata version {major}.{minor} is not supported, only 1.1 and 1.2 are; \
                 compile with -mcode-object-version=6"
            )),
        }
    }
}
