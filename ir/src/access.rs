//! Memory as instructions see it: spaces, arrays, addresses and atomics.

use crate::{Cell, Class, Op, Type, Value};

/// A group or private array of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayId(pub u32);

/// Who shares an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sharing {
    /// One copy per workgroup.
    Group,
    /// One copy per lane.
    Private,
}

/// How a launch's group bytes change an array's size. At most one array, a group one, is not
/// `Fixed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Not at all.
    Fixed,
    /// They are added to it.
    Plus,
    /// The array has the larger of the two sizes, as in SFIR v1.
    AtLeast,
}

/// An array in group or private memory. It starts as zeros in each workgroup, and has exact bounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// Its name in messages.
    pub name: String,
    /// Who shares it.
    pub sharing: Sharing,
    /// Its declared element type. An access may use another.
    pub element: Cell,
    /// Its size before the launch's group bytes count.
    pub bytes: u32,
    /// How those count.
    pub extent: Extent,
}

impl Array {
    /// The size in a launch that asks for `group_bytes`.
    pub fn bytes_in_launch(&self, group_bytes: u32) -> u32 {
        match self.extent {
            Extent::Fixed => self.bytes,
            Extent::Plus => self.bytes.saturating_add(group_bytes),
            Extent::AtLeast => self.bytes.max(group_bytes),
        }
    }
}

/// What an address counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Device memory; see [`crate::address`].
    Global,
    /// The argument block, which is read-only.
    Kernarg,
    /// One array.
    Array(ArrayId),
}

/// The work-items that an atomic or a fence orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Scope {
    Workgroup,
    Device,
}

/// A memory order, as in C++.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Order {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
}

/// How an atomic access or a fence synchronises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the types say it all")]
pub struct Sync {
    pub scope: Scope,
    pub order: Order,
}

/// One element in memory, at `base + index * scale` (wrapping at 64 bits).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// What the address counts from.
    pub space: Space,
    /// The element's type.
    pub cell: Cell,
    /// A 64-bit byte address; 0 if absent.
    pub base: Option<Value>,
    /// An index, and the integer type that says how it extends to 64 bits.
    pub index: Option<(Value, Type)>,
    /// Bytes per step of the index.
    pub scale: u32,
    /// Present exactly when the access is atomic.
    pub sync: Option<Sync>,
    /// A load or an update that may run on to the next multiple of 4 past the end of its buffer or
    /// array. The bytes there are never touched: they read as zeros, and an update faults unless it
    /// is an `and`, `or`, `xor` or `cas` whose operands leave them alone.
    pub padded: bool,
    /// An update that faults unless its address is a multiple of its size.
    pub aligned: bool,
    /// A load that stands for one by all lanes of the wave, so that its fault names lane 0 whichever
    /// lanes are active.
    pub by_wave: bool,
}

impl Access {
    /// A plain access at a 64-bit byte address.
    pub fn at(space: Space, cell: Cell, address: Value) -> Self {
        Self {
            space,
            cell,
            base: Some(address),
            index: None,
            scale: 1,
            sync: None,
            padded: false,
            aligned: false,
            by_wave: false,
        }
    }

    /// A plain access to element `index` of the `cell`s that start at `base`.
    pub fn element(
        space: Space,
        cell: Cell,
        base: Option<Value>,
        index: Value,
        index_type: Type,
    ) -> Self {
        Self {
            space,
            cell,
            base,
            index: Some((index, index_type)),
            scale: cell.size(),
            sync: None,
            padded: false,
            aligned: false,
            by_wave: false,
        }
    }

    /// The address, given the bits of each value.
    pub fn address(&self, bits: impl Fn(Value) -> u64) -> u64 {
        let base = self.base.map_or(0, &bits);
        let index = match self.index {
            Some((index, ty)) => ty.int_value(bits(index)) as u64,
            None => 0,
        };
        base.wrapping_add(index.wrapping_mul(self.scale.into()))
    }
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// A load.
    Read,
    /// A store.
    Write,
    /// An atomic read-modify-write.
    Update,
}

/// An atomic read-modify-write on a 32- or 64-bit cell. It gives the old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    /// Stores `op(old, value)`; see [`AtomicOp::ALL`] for the operations allowed.
    Apply(Op),
    /// Stores the value.
    Swap,
    /// Stores the value if the old bits equal the expected ones.
    CompareSwap,
}

impl AtomicOp {
    /// Every atomic operation.
    pub const ALL: [AtomicOp; 9] = {
        use {AtomicOp::*, Op::*};
        [
            Apply(Add),
            Apply(Sub),
            Apply(Min),
            Apply(Max),
            Apply(And),
            Apply(Or),
            Apply(Xor),
            Swap,
            CompareSwap,
        ]
    };

    /// The spelling in SFIR text, after `atomic_`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Apply(op) => op.info().name,
            Self::Swap => "swap",
            Self::CompareSwap => "cas",
        }
    }

    /// Whether the operation works on `cell`.
    pub fn accepts(self, cell: Cell) -> bool {
        let class = if let Self::Apply(op) = self {
            op.info().class
        } else {
            Class::Number
        };
        Self::ALL.contains(&self) && cell.size() >= 4 && class.contains(cell.value_type())
    }

    /// The bits that it leaves in memory.
    pub fn eval(self, ty: Type, old: u64, value: u64, expected: u64) -> u64 {
        match self {
            Self::Apply(op) => op.eval(ty, [old, value, 0]),
            Self::CompareSwap if old != expected => old,
            Self::Swap | Self::CompareSwap => value,
        }
    }
}
