//! Works out what an access was meant for, and says in words what is wrong with it.

mod named;

use super::{BadAccess, ReportKind, byte_count, verb};
use crate::arguments::missing_service;
use wavejit_ir::address::{KERNARG, PACKET, QUEUE};
use wavejit_ir::limits::MAX_PRIVATE_BYTES;
use wavejit_ir::{AccessKind, Array, Kernel, ParamKind, Sharing, Space};
use wavejit_memory::{Aim, Dispatch, HeapAim, Region, window_centre};

/// An access this close to address 0 went through a null pointer.
const NEAR_NULL: u64 = 1 << 20;
/// An offset this close below 2^32 was probably meant to be negative.
const NEAR_WRAP: i32 = 1 << 30;

/// What lies where an access aimed.
enum Found {
    /// Memory with this description, of which the first `read_only` bytes cannot be written.
    Bytes {
        title: String,
        len: u64,
        read_only: u64,
    },
    /// Private memory of `len` bytes, which ends in a stack of `stack_bytes` that the access has run past.
    PastStack {
        len: u64,
        stack_bytes: u32,
    },
    Freed,
    /// Nothing, since the runtime gave null pointers for these services.
    Services(Vec<&'static str>),
    /// In the device heap: a freed block, a slab's record of a freed block, and no block.
    FreedBlock,
    FreedTwice,
    NoBlock,
    Null,
    Nothing,
}

impl Found {
    fn constant(title: &str, bytes: &[u8]) -> Self {
        let len = bytes.len() as u64;
        Self::Bytes {
            title: title.into(),
            len,
            read_only: len,
        }
    }
}

/// An address, and what it was meant for.
pub(super) struct AccessTarget {
    address: u64,
    found: Found,
    /// From the start of what was found.
    offset: i64,
    /// That of the parameter or the array.
    name: Option<String>,
    /// The position of the parameter.
    argument: Option<usize>,
}

/// What is wrong with an access.
pub(super) struct Explanation {
    pub kind: ReportKind,
    /// A noun phrase, for the title.
    pub what: String,
    pub detail: String,
}

impl AccessTarget {
    pub fn of(kernel: &Kernel, dispatch: &Dispatch<'_>, space: Space, address: u64) -> Self {
        if let Some(target) = Self::named(kernel, dispatch, space, address) {
            return target;
        }
        match space {
            Space::Global => Self::global(kernel, dispatch, address),
            Space::Array(id) => Self::array(kernel, kernel.array(id), dispatch, address),
            Space::Kernarg => Self {
                address,
                found: Found::constant("the argument block", dispatch.kernarg),
                offset: address as i64,
                name: None,
                argument: None,
            },
        }
    }

    fn array(kernel: &Kernel, array: &Array, dispatch: &Dispatch<'_>, address: u64) -> Self {
        // A front end whose language has one nameless array per kind calls it after that kind.
        let sharing = if array.sharing == Sharing::Group {
            "group"
        } else {
            "private"
        };
        let title = if array.name == sharing {
            format!("{sharing} memory")
        } else {
            format!("{sharing} array `{}`", array.name)
        };

        let len = u64::from(array.bytes_in_launch(dispatch.group_bytes));

        // No frame is larger than all of private memory, so an access further on has a wild index.
        let next_frame = len..len + u64::from(MAX_PRIVATE_BYTES);
        let found = match kernel.signature.stack_bytes {
            Some(stack_bytes)
                if array.sharing == Sharing::Private && next_frame.contains(&address) =>
            {
                Found::PastStack { len, stack_bytes }
            }
            _ => Found::Bytes {
                title,
                len,
                read_only: 0,
            },
        };
        Self {
            address,
            found,
            offset: address as i64,
            name: Some(array.name.clone()),
            argument: None,
        }
    }

    fn heap(aim: HeapAim, address: u64) -> Self {
        let (found, start) = match aim {
            HeapAim::Block { start, len } => {
                let found = Found::Bytes {
                    title: format!("the heap block at {start:#x}"),
                    len,
                    read_only: 0,
                };
                (found, start)
            }
            HeapAim::Freed => (Found::FreedBlock, address),
            HeapAim::Record => (Found::FreedTwice, address),
            HeapAim::Nothing => (Found::NoBlock, address),
        };
        Self {
            address,
            found,
            offset: address.wrapping_sub(start) as i64,
            name: None,
            argument: None,
        }
    }

    fn global(kernel: &Kernel, dispatch: &Dispatch<'_>, address: u64) -> Self {
        if let Some(aim) = dispatch.memory.heap().aim(address) {
            return Self::heap(aim, address);
        }

        let start = start_of(dispatch, address);
        let offset = address.wrapping_sub(start) as i64;
        let region = dispatch.memory.region(address);

        // Only an arena starts at address 0.
        if start == 0
            && let Some(arena) = region
        {
            let len = arena.allocation.len();
            let found = Found::Bytes {
                title: "the arena".into(),
                len,
                read_only: 0,
            };
            return Self {
                address,
                found,
                offset,
                name: Some("arena".into()),
                argument: None,
            };
        }

        // A buffer is called after the argument that points to it. One whose pointer is inside an argument may
        // have a label instead.
        let mut argument = argument_pointing_to(kernel, dispatch, start);
        let mut name = None;
        if let Some(index) = argument {
            let param = &kernel.signature.params[index];
            name = (!param.name.is_empty()).then(|| param.name.clone());
        } else if let Some(label) = region.and_then(|region| region.allocation.label()) {
            name = Some(label.name.clone());
            argument = Some(label.argument);
        }

        let found = match region {
            Some(region) => {
                let title = match (&name, argument) {
                    (Some(name), _) => format!("`{name}`"),
                    (None, Some(index)) => format!("argument {index}"),
                    (None, None) => format!("the buffer at {start:#x}"),
                };
                Found::Bytes {
                    title,
                    len: region.allocation.len(),
                    read_only: region.read_only,
                }
            }
            None => outside_buffers(kernel, dispatch, address, argument.is_some()),
        };
        Self {
            address,
            found,
            offset,
            name,
            argument,
        }
    }

    /// An access of `size` bytes here, in figures.
    pub fn access(&self, size: u32) -> BadAccess {
        BadAccess {
            address: self.address,
            size,
            offset: self.offset,
            buffer: self.name.clone(),
            argument: self.argument,
        }
    }

    /// The same in words.
    pub fn describe(&self, size: u32) -> String {
        let title = match &self.found {
            Found::Bytes { title, .. } => title,
            Found::PastStack { .. } => "private memory",
            _ => "no buffer",
        };
        format!(
            "{} at offset {} of {title}",
            byte_count(size.into()),
            self.offset
        )
    }

    /// Why an access here faulted.
    pub fn explain(&self, kind: AccessKind, size: u32) -> Explanation {
        let Self {
            address, offset, ..
        } = *self;
        let verb = verb(kind);
        let bytes = byte_count(size.into());
        let out_of_bounds = |detail| Explanation {
            kind: ReportKind::OutOfBounds,
            what: format!("out-of-bounds {verb}"),
            detail,
        };
        let unsupported = |detail| Explanation {
            kind: ReportKind::Unsupported,
            what: "unsupported service".into(),
            detail,
        };

        match &self.found {
            Found::Bytes { len, read_only, .. } => {
                let place = self.describe(size);
                let is_inside = offset >= 0 && offset as u64 + u64::from(size) <= *len;
                if is_inside && (offset as u64) < *read_only {
                    let what = format!("{verb} of read-only memory");
                    return Explanation {
                        kind: ReportKind::OutOfBounds,
                        what,
                        detail: place,
                    };
                }
                let hint = wrapped_offset(offset);
                out_of_bounds(format!("{place}, which has {}{hint}", byte_count(*len)))
            }
            Found::PastStack { len, stack_bytes } => Explanation {
                kind: ReportKind::OutOfBounds,
                what: "stack overflow".into(),
                detail: format!(
                    "{}, which has {}; unless a recursion never ends or an index is wrong, ask for more than \
                     {stack_bytes} bytes of stack with --stack-bytes, `Kernel::with_stack_bytes` or \
                     `hipLimitStackSize`",
                    self.describe(size),
                    byte_count(*len)
                ),
            },
            Found::Freed => Explanation {
                kind: ReportKind::UseAfterFree,
                what: format!("{verb} after free"),
                detail: format!("{bytes} at offset {offset} of a buffer that has been dropped"),
            },
            Found::Services(services) => unsupported(format!(
                "{verb} through a null pointer, which stands for a service that wavejit lacks: {}",
                services.join(" or ")
            )),
            Found::FreedBlock => Explanation {
                kind: ReportKind::UseAfterFree,
                what: format!("{verb} after free"),
                detail: format!(
                    "{bytes} at address {address:#x}, in a heap block that has been freed"
                ),
            },
            Found::FreedTwice => Explanation {
                kind: ReportKind::UseAfterFree,
                what: "double free".into(),
                detail: "the heap block has been freed already".into(),
            },
            Found::NoBlock => out_of_bounds(format!(
                "{bytes} at address {address:#x}, which is in the device heap but in none of its blocks"
            )),
            Found::Null => {
                let mut detail = format!("{bytes} at offset {offset} of a null pointer");
                if let Some(index) = self.argument {
                    detail += &format!("; argument {index} is null");
                }
                out_of_bounds(detail)
            }
            Found::Nothing => out_of_bounds(format!(
                "{bytes} at address {address:#x}, where there is no buffer"
            )),
        }
    }
}

/// Where the memory that an address is meant for starts, whatever it is.
fn start_of(dispatch: &Dispatch<'_>, address: u64) -> u64 {
    match dispatch.memory.aim(address) {
        Aim::Live(Region { start, .. }) | Aim::Freed { start } => start,
        Aim::Nothing => window_centre(address),
    }
}

/// The first pointer argument that is meant for the memory at `start`.
fn argument_pointing_to(kernel: &Kernel, dispatch: &Dispatch<'_>, start: u64) -> Option<usize> {
    let pointer_at = |offset: u32| {
        let bytes = dispatch.kernarg.get(offset as usize..)?.first_chunk()?;
        Some(u64::from_le_bytes(*bytes))
    };
    kernel.signature.params.iter().position(|param| {
        matches!(param.kind, ParamKind::Buffer(_))
            && pointer_at(param.offset).is_some_and(|pointer| start_of(dispatch, pointer) == start)
    })
}

/// What is at an address that is meant for no live buffer. `is_argument` says that an argument points there.
fn outside_buffers(
    kernel: &Kernel,
    dispatch: &Dispatch<'_>,
    address: u64,
    is_argument: bool,
) -> Found {
    let has_abi = kernel.signature.amd_abi;
    let is_freed = matches!(dispatch.memory.aim(address), Aim::Freed { .. });

    match start_of(dispatch, address) {
        KERNARG => Found::constant("the argument block", dispatch.kernarg),
        PACKET if has_abi => Found::constant("the dispatch packet", dispatch.packet),
        QUEUE if has_abi => Found::constant("the queue", dispatch.queue),
        _ if is_freed => Found::Freed,
        0 if is_argument => Found::Null,
        0 if (address as i64).unsigned_abs() < NEAR_NULL => behind_null(kernel, dispatch),
        _ => Found::Nothing,
    }
}

/// A null pointer that is no explicit argument may be a hidden one, for a service that the runtime lacks.
fn behind_null(kernel: &Kernel, dispatch: &Dispatch<'_>) -> Found {
    let mut services = Vec::new();
    for hidden in &kernel.signature.hidden {
        if let Some(service) = missing_service(hidden, dispatch.kernarg)
            && !services.contains(&service)
        {
            services.push(service);
        }
    }
    if services.is_empty() {
        Found::Null
    } else {
        Found::Services(services)
    }
}

/// A hint for an offset just short of 4 GiB, which is what a small negative one becomes in 32 bits.
fn wrapped_offset(offset: i64) -> String {
    match u32::try_from(offset).map(u32::cast_signed) {
        Ok(signed) if (-NEAR_WRAP..0).contains(&signed) => {
            format!("; as a signed 32-bit number, the offset is {signed}")
        }
        _ => String::new(),
    }
}
