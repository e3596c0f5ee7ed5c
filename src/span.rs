//! Device memory by its address, for hosts that hold pointers rather than [`Buffer`](crate::Buffer)s.

use crate::{Device, Error, ErrorKind, Result};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use wavejit_ir::address::{GROUP_APERTURE, HOST_CALLS};
use wavejit_memory::{Aim, Allocation, HALF_WINDOW};

/// The windows of group and private memory, the argument block, the packet, the queue and the heap.
const INTERNAL: Range<u64> = GROUP_APERTURE..HOST_CALLS + HALF_WINDOW;

/// What an address is meant for; see [`Device::pointee`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pointee {
    /// The live buffer at these addresses. The address itself may lie before or after them.
    Buffer(Range<u64>),
    /// A buffer that has been dropped.
    Freed,
    /// Memory that only kernels reach, such as their heap.
    Internal,
    /// No buffer. In a [shared address space](crate::DeviceBuilder::share_address_space) it may be the host's.
    Nothing,
}

/// Some bytes of one buffer, which it keeps in memory; see [`Device::span`].
///
/// As with a [`Buffer`](crate::Buffer), using it during a launch is safe, but which values either side then sees
/// is unspecified.
///
/// ```
/// let device = wavejit::Device::new()?;
/// let buffer = device.zeros::<u16>(4)?;
/// device.span(buffer.address(), 4)?.fill(&7u16.to_le_bytes())?;
/// device.span(buffer.address() + 6, 2)?.copy_from(&device.span(buffer.address(), 2)?)?;
/// assert_eq!(buffer.read()?, [7, 7, 0, 7]);
/// # Ok::<(), wavejit::Error>(())
/// ```
#[derive(Clone)]
pub struct Span {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) buffer_address: u64,
    pub(crate) offsets: Range<u64>,
}

impl Device {
    /// What a kernel would reach, or miss, at `address`.
    pub fn pointee(&self, address: u64) -> Pointee {
        let table = self.0.context.memory.snapshot();
        match table.aim(address) {
            Aim::Live(region) => {
                // Next to borrowed memory, at the host's addresses, lies more of the host's own.
                let is_host_address = region.start == region.allocation.host_address() as u64;
                let misses = region.offset_of(address, 1).is_none();
                if region.allocation.is_borrowed() && is_host_address && misses {
                    return Pointee::Nothing;
                }
                Pointee::Buffer(region.start..region.start + region.allocation.len())
            }
            Aim::Freed { .. } => Pointee::Freed,
            Aim::Nothing if INTERNAL.contains(&address) => Pointee::Internal,
            Aim::Nothing => Pointee::Nothing,
        }
    }

    /// The `len` bytes at `address`, which must all lie in one live buffer or one module's variables.
    pub fn span(&self, address: u64, len: u64) -> Result<Span> {
        let table = self.0.context.memory.snapshot();
        if let Some(region) = table.region(address)
            && let Some(offset) = region.offset_of(address, len)
        {
            return Ok(Span {
                allocation: region.allocation.clone(),
                buffer_address: region.start,
                offsets: offset..offset + len,
            });
        }

        let message = format!("no buffer holds the {len} bytes at {address:#x}");
        Err(Error::new(ErrorKind::Usage, message))
    }
}

impl Span {
    /// The number of bytes.
    pub fn len(&self) -> u64 {
        self.offsets.end - self.offsets.start
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// Copies it to `bytes`, which must be as long.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.require_len(bytes.len() as u64)?;
        self.allocation.read(self.offsets.start, bytes);
        Ok(())
    }

    /// Replaces it by `bytes`, which must be as long.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.require_len(bytes.len() as u64)?;
        self.allocation.write(self.offsets.start, bytes);
        Ok(())
    }

    /// Replaces it by `source`, which must be as long, and may overlap it. To a [check](crate::Launch::check), the
    /// copy of an unwritten byte is unwritten too, if it lands in a buffer that began so.
    pub fn copy_from(&self, source: &Span) -> Result<()> {
        self.require_len(source.len())?;
        let from = source.offsets.clone();
        self.allocation
            .copy_from(self.offsets.start, &source.allocation, from);
        Ok(())
    }

    /// Repeats a `pattern` of 1, 2, 4, 8 or 16 bytes over it.
    pub fn fill(&self, pattern: &[u8]) -> Result<()> {
        let size = pattern.len();
        if !matches!(size, 1 | 2 | 4 | 8 | 16) {
            let message = format!("a pattern has 1, 2, 4, 8 or 16 bytes, not {size}");
            return Err(Error::new(ErrorKind::Usage, message));
        }
        self.allocation.fill(self.offsets.clone(), pattern);
        Ok(())
    }

    fn require_len(&self, len: u64) -> Result<()> {
        if len != self.len() {
            let message = format!(
                "cannot copy between {len} bytes and a span of {}",
                self.len()
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        Ok(())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Span({} bytes)", self.len())
    }
}
