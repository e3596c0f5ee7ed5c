//! Buffers whose bytes the host reaches too: its own memory, lent to the device, and pinned memory.

use crate::{Buffer, Device, Element, Error, ErrorKind, Result};
use std::any::Any;
use std::sync::Arc;
use wavejit_memory::{AllocError, Allocation};

/// What kernels may do with memory that [`Device::borrow`] gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loan {
    /// They may read and write it.
    ReadWrite,
    /// A write is a fault.
    ReadOnly,
    /// They may read and write it, and to a [check](crate::Launch::check) it starts as never written. What the
    /// host writes behind the device's back goes unnoticed.
    Unwritten,
}

fn no_memory(error: AllocError) -> Error {
    Error::new(ErrorKind::Memory, error)
}

impl Device {
    /// A buffer made of the host's own `len` elements at `start`, with no copy. `owner` is dropped once the buffer
    /// has been, and no launch or [`Span`](crate::Span) can reach the memory any more.
    ///
    /// The buffer has a device address of its own, as any has. Kernels also reach it at `start`, but slowly.
    ///
    /// # Safety
    /// Until `owner` is dropped the memory must stay readable. It must stay writable too, unless the loan is
    /// read-only and the host never writes through the buffer or a span. Any launch on the device may touch it, so
    /// no Rust reference to it may be in use while one runs.
    #[expect(unsafe_code, reason = "it passes the caller's promise on")]
    pub unsafe fn borrow<T: Element>(
        &self,
        start: *mut T,
        len: usize,
        loan: Loan,
        owner: impl Any + Send + Sync,
    ) -> Result<Buffer<T>> {
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        // SAFETY: the caller promises the same.
        let borrowed = unsafe { Allocation::borrowed(start.cast(), bytes, Box::new(owner)) };

        let mut allocation = borrowed.map_err(no_memory)?;
        if loan == Loan::Unwritten {
            allocation = allocation.tracked().map_err(no_memory)?;
        }
        let read_only = if loan == Loan::ReadOnly { bytes } else { 0 };

        let buffer = self.0.context.memory.map(Arc::new(allocation), read_only);
        buffer.map(Buffer::new).map_err(no_memory)
    }

    /// A buffer of `len` zeros whose [address](Buffer::address) is a host pointer too, until it is dropped. The
    /// device must [share the host's address space](crate::DeviceBuilder::share_address_space).
    #[cfg(target_os = "linux")]
    pub fn pinned<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        let buffer = self.0.context.memory.allocate_pinned(bytes);
        buffer.map(Buffer::new).map_err(no_memory)
    }
}
