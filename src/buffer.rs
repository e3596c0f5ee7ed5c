//! Typed device memory.

use crate::{Error, ErrorKind, Result};
use std::fmt;
use std::marker::PhantomData;
use wavejit_ir::Cell;

mod sealed {
    pub struct Tag(pub(crate) wavejit_ir::Cell);

    pub trait Sealed: bytemuck::Pod {
        const TAG: Tag;
    }
}

/// A type that buffers hold and that kernels take as a scalar: the integers of 8 to 64 bits, `f32`, `f64`, and
/// `f16` and `bf16` of the `half` crate.
pub trait Element: sealed::Sealed + Send + Sync {}

macro_rules! elements {
    ($($ty:ty: $cell:ident),*) => {$(
        impl sealed::Sealed for $ty {
            const TAG: sealed::Tag = sealed::Tag(Cell::$cell);
        }
        impl Element for $ty {}
    )*};
}
elements!(i8: I8, u8: U8, i16: I16, u16: U16, i32: I32, u32: U32, i64: I64, u64: U64);
elements!(half::f16: F16, half::bf16: Bf16, f32: F32, f64: F64);

pub(crate) fn cell_of<T: Element>() -> Cell {
    T::TAG.0
}

/// `len` zeros on the host, if it has room.
pub(crate) fn zeroed<T: Element>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(len)
        .map_err(|error| Error::new(ErrorKind::Memory, error))?;
    values.resize(len, T::zeroed());
    Ok(values)
}

/// An array in a device's memory; see [`Device::zeros`](crate::Device::zeros) and
/// [`Device::upload`](crate::Device::upload).
///
/// Reading or writing it while another thread's launch uses it is safe, but which values either side then sees is
/// unspecified. Dropping it frees it once the launches that are running have ended.
pub struct Buffer<T> {
    pub(crate) raw: wavejit_memory::Buffer,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    pub(crate) fn new(raw: wavejit_memory::Buffer) -> Self {
        Self {
            raw,
            element: PhantomData,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.allocation().len() as usize / size_of::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device address of the first element, for a pointer inside a struct or another buffer, or for
    /// [`Arg::address`](crate::Arg::address). It is not a host address.
    pub fn address(&self) -> u64 {
        self.raw.address()
    }

    /// Copies all elements out.
    pub fn read(&self) -> Result<Vec<T>> {
        let mut values = zeroed(self.len())?;
        self.read_at(0, &mut values)?;
        Ok(values)
    }

    /// Fills `values` with the elements from `start` on, which must all exist.
    pub fn read_at(&self, start: usize, values: &mut [T]) -> Result<()> {
        self.raw.allocation().read(
            self.offset(start, values.len())?,
            bytemuck::cast_slice_mut(values),
        );
        Ok(())
    }

    /// Replaces all elements. `values` must be as long as the buffer.
    pub fn write(&self, values: &[T]) -> Result<()> {
        if values.len() != self.len() {
            let message = format!(
                "cannot write {} elements over a buffer of {}",
                values.len(),
                self.len()
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        self.write_at(0, values)
    }

    /// Replaces the elements from `start` on, which must all exist.
    pub fn write_at(&self, start: usize, values: &[T]) -> Result<()> {
        self.raw.allocation().write(
            self.offset(start, values.len())?,
            bytemuck::cast_slice(values),
        );
        Ok(())
    }

    pub(crate) fn offset(&self, start: usize, count: usize) -> Result<u64> {
        if start.checked_add(count).is_none_or(|end| end > self.len()) {
            let message = format!(
                "{count} elements from index {start} pass the end of a buffer of {}",
                self.len()
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        Ok((start * size_of::<T>()) as u64)
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Buffer([{}; {}] at {:#x})",
            cell_of::<T>(),
            self.len(),
            self.address()
        )
    }
}
