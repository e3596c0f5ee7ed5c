//! What a launch must give a kernel.

use crate::Cell;
use crate::variables::Variables;
use std::sync::Arc;

/// What an explicit argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamKind {
    /// The 8-byte address of a buffer, whose element type is checked if stated.
    Buffer(Option<Cell>),
    /// A number whose type is checked.
    Scalar(Cell),
    /// Bytes whose size alone is checked. A bare number is read as the type given, if one is.
    Bytes(Option<Cell>),
    /// A 4-byte offset into the kernel's dynamic group array, which the runtime picks past the
    /// bytes before.
    GroupOffset {
        /// The offset is a multiple of this.
        align: u32,
    },
}

/// An explicit argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its name in messages; may be empty.
    pub name: String,
    /// Where it lies in the argument block.
    pub offset: u32,
    /// Its bytes there.
    pub size: u32,
    /// What it is.
    pub kind: ParamKind,
}

/// What the runtime puts in a hidden argument. The field is a dimension, 0 to 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenKind {
    /// The grid size divided by the workgroup size, rounded down.
    FullGroups(u8),
    /// The launch's workgroup size.
    WorkgroupSize(u8),
    /// The grid size modulo the workgroup size.
    Remainder(u8),
    /// The global offset.
    GlobalOffset(u8),
    /// The number of dimensions.
    Dimensions,
    /// The bytes of dynamic group memory.
    GroupBytes,
    /// The address of the buffer that `printf` fills.
    PrintfBuffer,
    /// These bits.
    Constant(u64),
    /// Null, in place of the named service, which wavejit lacks.
    Missing(&'static str),
}

impl HiddenKind {
    /// What a barrier across the whole grid needs. Only a cooperative launch fills it in.
    pub const GRID_SYNC: Self = Self::Missing("a grid barrier outside a cooperative launch");
}

/// An argument that the runtime fills in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hidden {
    /// Where it lies in the argument block.
    pub offset: u32,
    /// Its bytes there, 1 to 8.
    pub size: u32,
    /// What it holds.
    pub kind: HiddenKind,
}

/// A code object's memory, as the text of a lifted kernel carries it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// The device address that the kernel expects it at.
    pub address: u64,
    /// Its bytes.
    pub size: u32,
    /// How many of the first are constant.
    pub read_only: u32,
    /// Offsets and the bytes there, all inside it. The rest is zeros.
    pub pieces: Vec<(u32, Vec<u8>)>,
}

/// A kernel's arguments, and the launches that it allows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// The explicit arguments, in order.
    pub params: Vec<Param>,
    /// The hidden ones.
    pub hidden: Vec<Hidden>,
    /// The size of the argument block.
    pub kernarg_bytes: u32,
    /// The only workgroup size allowed.
    pub required_workgroup: Option<[u32; 3]>,
    /// The most work-items that a workgroup may have.
    pub max_workgroup_items: Option<u32>,
    /// Whether the workgroup size must divide the grid.
    pub whole_workgroups: bool,
    /// Whether it drops the high bits of some addresses, and so would mistake a buffer past the low
    /// windows for another.
    pub short_addresses: bool,
    /// Whether it follows AMD's ABI for machine code: it can read its dispatch packet and its queue at the fixed
    /// [addresses](crate::address), and so cannot run on an SFIR v1 arena.
    pub amd_abi: bool,
    /// Whether its machine code has no mark for an atomic store, so that any store to global memory
    /// may be one. Only the checker cares.
    pub unmarked_atomic_stores: bool,
    /// If the kernel cannot tell how much stack it needs, the bytes at the end of its private array
    /// that were added for that.
    pub stack_bytes: Option<u32>,
    /// The only wave size allowed.
    pub wave_size: Option<u32>,
    /// Memory that must be loaded along with the kernel. Only text has this; a code object loads
    /// its own.
    pub image: Option<Image>,
    /// The variables of its code object, if it was lifted for checking.
    pub variables: Option<Arc<Variables>>,
}
