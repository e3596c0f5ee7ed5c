//! Turns an engine's fault into what a user needs to know: which work-item did what, to which buffer.

use crate::arguments::missing_service;
use std::time::Duration;
use wavejit_ir::address::{HOST_CALLS, KERNARG, PACKET, QUEUE};
use wavejit_ir::{
    AccessKind, Fault, FaultCause, Geometry, Kernel, Loc, ParamKind, Place, Sharing, Space,
    TrapKind,
};
use wavejit_memory::{Aim, Dispatch, Region, window_centre};

/// An access this close to address 0 went through a null pointer.
const NEAR_NULL: u64 = 1 << 20;
/// An offset this close below 2^32 was probably meant to be negative.
const NEAR_WRAP: i32 = 1 << 30;

/// The kinds of fault that users tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum ReportKind {
    OutOfBounds,
    UseAfterFree,
    UndefinedRegister,
    BarrierDivergence,
    Trap,
    Unsupported,
    Timeout,
    DataRace,
    UninitializedRead,
    Misaligned,
}

/// The lane that faulted, and its instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The instruction.
    pub place: Place,
    /// The wave's position in its workgroup.
    pub wave: u32,
    /// The lane's position in its wave.
    pub lane: u32,
    /// The global id, unless the lane has no work-item.
    pub work_item: Option<[u32; 3]>,
}

/// An access that faulted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadAccess {
    /// Its first byte, in its own address space.
    pub address: u64,
    /// Its bytes.
    pub size: u32,
    /// Its distance from the start of what it aimed at.
    pub offset: i64,
    /// The name of the argument or array that it aimed at.
    pub buffer: Option<String>,
    /// The position of that argument.
    pub argument: Option<usize>,
}

/// A fault in words and figures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// Its kind.
    pub kind: ReportKind,
    /// What happened, in which kernel.
    pub title: String,
    /// The particulars; may be empty.
    pub detail: String,
    /// The id of the workgroup.
    pub workgroup: [u32; 3],
    /// Where in it; a timeout has no such place.
    pub site: Option<Site>,
    /// The access, if one faulted.
    pub access: Option<BadAccess>,
    /// The barrier that other waves wait at.
    pub other_barrier: Option<Place>,
}

impl Report {
    /// A report of `what`, with no site or access yet.
    pub fn new(
        kernel: &Kernel,
        workgroup: [u32; 3],
        kind: ReportKind,
        what: &str,
        detail: String,
    ) -> Self {
        let title = format!("{what} in kernel `{}`", kernel.name);
        Self {
            kind,
            title,
            detail,
            workgroup,
            site: None,
            access: None,
            other_barrier: None,
        }
    }

    pub(crate) fn of_timeout(
        kernel: &Kernel,
        geometry: &Geometry,
        workgroup: u64,
        timeout: Duration,
    ) -> Self {
        let detail = format!("the launch was still running after {timeout:?}");
        Self::new(
            kernel,
            geometry.workgroup_at(workgroup).id,
            ReportKind::Timeout,
            "timeout",
            detail,
        )
    }

    pub(crate) fn of_fault(kernel: &Kernel, dispatch: &Dispatch<'_>, fault: Fault) -> Self {
        let Fault { wave, lane, .. } = fault;
        let geometry = &dispatch.geometry;
        let workgroup = geometry.workgroup_at(fault.workgroup);
        let new = |kind, what: &str, detail: &str| {
            Self::new(kernel, workgroup.id, kind, what, detail.into())
        };
        let divergence = |detail| new(ReportKind::BarrierDivergence, "barrier divergence", detail);
        let report = match fault.cause {
            FaultCause::OutOfBounds {
                kind,
                space,
                address,
                size,
            } => {
                let target = Target::of(kernel, dispatch, space, address);
                let (kind, what, detail) = target.explain(kind, address, size);
                let Target {
                    offset,
                    name: buffer,
                    argument,
                    ..
                } = target;
                let access = Some(BadAccess {
                    address,
                    size,
                    offset,
                    buffer,
                    argument,
                });
                Self {
                    access,
                    ..new(kind, &what, &detail)
                }
            }
            FaultCause::Misaligned {
                space,
                address,
                size,
            } => {
                let (access, words) = Self::aim(kernel, dispatch, space, address, size);
                let detail =
                    format!("{words}; a GPU faults unless the address is a multiple of {size}");
                Self {
                    access: Some(access),
                    ..new(ReportKind::Misaligned, "misaligned atomic update", &detail)
                }
            }
            FaultCause::MaskedAtBarrier => {
                divergence("part of a wave reached this barrier without the rest")
            }
            FaultCause::DifferentBarrier { other } => Self {
                other_barrier: Some(kernel.place(other).clone()),
                ..divergence("a wave reached this barrier while an earlier one waits at another")
            },
            FaultCause::Trap(index) => {
                let trap = &kernel.traps[index as usize];
                let (kind, what) = match trap.kind {
                    TrapKind::Trap => (ReportKind::Trap, "trap"),
                    TrapKind::UndefinedRegister => {
                        (ReportKind::UndefinedRegister, "undefined register")
                    }
                    TrapKind::Unsupported => (ReportKind::Unsupported, "unsupported operation"),
                };
                new(kind, what, &trap.message)
            }
        };
        report.by(kernel, geometry, fault.loc, wave, lane)
    }

    /// Says who in its workgroup did it, and where.
    pub fn by(self, kernel: &Kernel, geometry: &Geometry, loc: Loc, wave: u32, lane: u32) -> Self {
        let workgroup = geometry.workgroup_with_id(self.workgroup);
        let local_id = workgroup.local_id(wave * geometry.wave_size + lane);
        let work_item = local_id.map(|local_id| geometry.global_id(&workgroup, local_id));
        Self {
            site: Some(Site {
                place: kernel.place(loc).clone(),
                wave,
                lane,
                work_item,
            }),
            ..self
        }
    }

    /// What an access aims at, in figures and in words.
    pub fn aim(
        kernel: &Kernel,
        dispatch: &Dispatch<'_>,
        space: Space,
        address: u64,
        size: u32,
    ) -> (BadAccess, String) {
        let Target {
            found,
            offset,
            name: buffer,
            argument,
        } = Target::of(kernel, dispatch, space, address);
        let title = if let Found::Bytes { title, .. } = &found {
            title
        } else {
            "no buffer"
        };
        let words = format!("{} at offset {offset} of {title}", byte_count(size.into()));
        (
            BadAccess {
                address,
                size,
                offset,
                buffer,
                argument,
            },
            words,
        )
    }
}

/// What lies where an access aimed.
enum Found {
    /// Memory with this description, of which the first `read_only` bytes cannot be written.
    Bytes {
        title: String,
        len: u64,
        read_only: u64,
    },
    Freed,
    /// Nothing, since the runtime gave null pointers for these services.
    Services(Vec<&'static str>),
    HostCalls,
    Null,
    Nothing,
}

struct Target {
    found: Found,
    offset: i64,
    name: Option<String>,
    argument: Option<usize>,
}

impl Target {
    fn of(kernel: &Kernel, dispatch: &Dispatch<'_>, space: Space, address: u64) -> Self {
        match space {
            Space::Global => Self::global(kernel, dispatch, address),
            Space::Kernarg => {
                let found = Found::constant("the argument block", dispatch.kernarg);
                Self {
                    found,
                    offset: address as i64,
                    name: None,
                    argument: None,
                }
            }
            Space::Array(id) => {
                let array = kernel.array(id);
                let sharing = if array.sharing == Sharing::Group {
                    "group"
                } else {
                    "private"
                };
                // A front end whose language has one nameless array per kind calls it after that kind.
                let title = if array.name == sharing {
                    format!("{sharing} memory")
                } else {
                    format!("{sharing} array `{}`", array.name)
                };
                let len = array.bytes_in_launch(dispatch.group_bytes).into();
                let found = Found::Bytes {
                    title,
                    len,
                    read_only: 0,
                };
                Self {
                    found,
                    offset: address as i64,
                    name: Some(array.name.clone()),
                    argument: None,
                }
            }
        }
    }

    fn global(kernel: &Kernel, dispatch: &Dispatch<'_>, address: u64) -> Self {
        // Where the memory that an address is meant for starts, whatever it is.
        let start_of = |address| match dispatch.memory.aim(address) {
            Aim::Live(Region { start, .. }) | Aim::Freed { start } => start,
            Aim::Nothing => window_centre(address),
        };
        let start = start_of(address);
        let offset = address.wrapping_sub(start) as i64;
        let region = dispatch.memory.region(address);
        if start == 0
            && let Some(arena) = region
        {
            let found = Found::Bytes {
                title: "the arena".into(),
                len: arena.allocation.len(),
                read_only: 0,
            };
            return Self {
                found,
                offset,
                name: Some("arena".into()),
                argument: None,
            };
        }
        let params = &kernel.signature.params;
        let argument = params.iter().position(|param| {
            let bits = dispatch
                .kernarg
                .get(param.offset as usize..)
                .and_then(<[u8]>::first_chunk);
            matches!(param.kind, ParamKind::Buffer(_))
                && bits.is_some_and(|&bits| start_of(u64::from_le_bytes(bits)) == start)
        });
        let label = region.and_then(|region| region.allocation.label());
        let name = match argument {
            Some(index) => Some(params[index].name.clone()).filter(|name| !name.is_empty()),
            None => label.map(|label| label.name.clone()),
        };
        let argument = argument.or(label.map(|label| label.argument));

        let found = match (start, region) {
            (
                _,
                Some(Region {
                    allocation,
                    read_only,
                    ..
                }),
            ) => {
                let title = match (&name, argument) {
                    (Some(name), _) => format!("`{name}`"),
                    (None, Some(index)) => format!("argument {index}"),
                    (None, None) => format!("the buffer at {start:#x}"),
                };
                Found::Bytes {
                    title,
                    len: allocation.len(),
                    read_only,
                }
            }
            (KERNARG, _) => Found::constant("the argument block", dispatch.kernarg),
            (PACKET, _) if kernel.whole_waves => {
                Found::constant("the dispatch packet", dispatch.packet)
            }
            (QUEUE, _) if kernel.whole_waves => Found::constant("the queue", dispatch.queue),
            (HOST_CALLS, _) if kernel.whole_waves => Found::HostCalls,
            _ if matches!(dispatch.memory.aim(address), Aim::Freed { .. }) => Found::Freed,
            (0, _) if argument.is_some() => Found::Null,
            (0, _) if offset.unsigned_abs() < NEAR_NULL => {
                let mut services = Vec::new();
                for service in kernel
                    .signature
                    .hidden
                    .iter()
                    .filter_map(|hidden| missing_service(hidden, dispatch.kernarg))
                {
                    if !services.contains(&service) {
                        services.push(service);
                    }
                }
                if services.is_empty() {
                    Found::Null
                } else {
                    Found::Services(services)
                }
            }
            _ => Found::Nothing,
        };
        Self {
            found,
            offset,
            name,
            argument,
        }
    }

    /// The kind of fault, its name and its particulars.
    fn explain(&self, kind: AccessKind, address: u64, size: u32) -> (ReportKind, String, String) {
        let (verb, bytes, offset) = (verb(kind), byte_count(size.into()), self.offset);
        let out_of_bounds = |detail| {
            (
                ReportKind::OutOfBounds,
                format!("out-of-bounds {verb}"),
                detail,
            )
        };
        match &self.found {
            Found::Bytes {
                title,
                len,
                read_only,
            } if u64::try_from(offset)
                .is_ok_and(|at| at < *read_only && at + u64::from(size) <= *len) =>
            {
                let detail = format!("{bytes} at offset {offset} of {title}");
                (
                    ReportKind::OutOfBounds,
                    format!("{verb} of read-only memory"),
                    detail,
                )
            }
            Found::Bytes { title, len, .. } => out_of_bounds(format!(
                "{bytes} at offset {offset} of {title}, which has {}{}",
                byte_count(*len),
                wrapped_offset(offset)
            )),
            Found::Freed => {
                let detail =
                    format!("{bytes} at offset {offset} of a buffer that has been dropped");
                (
                    ReportKind::UseAfterFree,
                    format!("{verb} after free"),
                    detail,
                )
            }
            Found::Services(services) => {
                let detail = format!(
                    "{verb} through a null pointer, which stands for a service that wavejit lacks: {}",
                    services.join(" or ")
                );
                (
                    ReportKind::Unsupported,
                    "unsupported service".into(),
                    detail,
                )
            }
            Found::HostCalls => {
                let detail = "wavejit lacks host calls; for HIP's `printf` compile with -mprintf-kind=buffered, \
                              and in Triton leave out `device_print`";
                (
                    ReportKind::Unsupported,
                    "unsupported service".into(),
                    detail.into(),
                )
            }
            Found::Null => {
                let culprit = self
                    .argument
                    .map(|index| format!("; argument {index} is null"));
                out_of_bounds(format!(
                    "{bytes} at offset {offset} of a null pointer{}",
                    culprit.unwrap_or_default()
                ))
            }
            Found::Nothing => out_of_bounds(format!(
                "{bytes} at address {address:#x}, where there is no buffer"
            )),
        }
    }
}

impl Found {
    fn constant(title: &str, bytes: &[u8]) -> Self {
        Self::Bytes {
            title: title.into(),
            len: bytes.len() as u64,
            read_only: bytes.len() as u64,
        }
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

/// What messages call an access.
pub fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Update => "atomic update",
    }
}

/// A count with its unit, such as `1 byte`.
pub fn byte_count(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
