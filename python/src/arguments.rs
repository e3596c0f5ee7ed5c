//! The arguments of a launch: arrays that Python lends, and bytes.

use crate::device::Device;
use crate::failure;
use pyo3::prelude::*;
use wavejit::{Arg, Buffer, Loan};

enum Value {
    Array(Buffer<u8>),
    Bytes(Vec<u8>),
    Group(u32),
    Null,
}

/// One argument. Python has checked its type, and the launch checks its kind and its size.
#[pyclass(frozen, module = "wavejit._native")]
pub struct Argument(Value);

#[pymethods]
impl Argument {
    /// The `len` bytes at `address`, which stay where they are as long as `owner` lives.
    #[staticmethod]
    fn array(
        device: &Device,
        owner: Py<PyAny>,
        address: usize,
        len: usize,
        is_read_only: bool,
        is_unwritten: bool,
    ) -> PyResult<Self> {
        let loan = if is_read_only {
            Loan::ReadOnly
        } else if is_unwritten {
            Loan::Unwritten
        } else {
            Loan::ReadWrite
        };

        let start = std::ptr::with_exposed_provenance_mut::<u8>(address);
        // SAFETY: the only caller, `_arrays.py`, takes the address, the length and the read-only flag
        // from an export of `owner`, which holds the memory in place. It belongs to Python, and Rust
        // makes no reference to it.
        let buffer = unsafe { device.0.borrow(start, len, loan, owner) };
        Ok(Self(Value::Array(buffer.map_err(failure)?)))
    }

    #[staticmethod]
    fn by_value(bytes: &[u8]) -> Self {
        Self(Value::Bytes(bytes.into()))
    }

    #[staticmethod]
    fn group(bytes: u32) -> Self {
        Self(Value::Group(bytes))
    }

    #[staticmethod]
    fn null() -> Self {
        Self(Value::Null)
    }
}

impl Argument {
    pub fn as_arg(&self) -> Arg<'_> {
        match &self.0 {
            Value::Array(buffer) => Arg::address(buffer.address()),
            Value::Bytes(bytes) => Arg::bytes(bytes),
            Value::Group(bytes) => Arg::group(*bytes),
            Value::Null => Arg::null(),
        }
    }
}
