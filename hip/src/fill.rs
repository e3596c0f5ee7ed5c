//! `hipMemset` and its relatives, for consecutive bytes.

use crate::allocations::{self, Side};
use crate::call::{Address, Result, call, require};
use crate::copy::Timing;
use crate::handles::Handle;
use crate::operation::Operation;
use crate::status::Status;
use crate::stream::{self, Stream, per_thread_twins};
use std::ffi::c_int;

/// A fill whose bytes have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Fill {
    pub address: Address,
    pub side: Side,
    pub len: u64,
    /// Its low `element_bytes` are repeated.
    pub value: u32,
    /// 1, 2 or 4.
    pub element_bytes: usize,
}

impl Fill {
    pub fn new(address: Address, value: u32, element_bytes: usize, count: usize) -> Result<Self> {
        let len = count
            .checked_mul(element_bytes)
            .ok_or(Status::InvalidValue)? as u64;
        let side = allocations::side_of(address, len)?;
        require(side != Side::Pageable, Status::InvalidValue)?;
        Ok(Self {
            address,
            side,
            len,
            value,
            element_bytes,
        })
    }

    pub fn run(&self) -> Result {
        let pattern = &self.value.to_le_bytes()[..self.element_bytes];
        let span = allocations::span(self.address, self.len)?;
        span.fill(pattern).map_err(|_| Status::InvalidValue)
    }
}

fn fill<T: Into<u32>>(
    address: Address,
    value: T,
    count: usize,
    stream: Handle,
    timing: Timing,
) -> Status {
    call(|| {
        let stream = Stream::get(stream)?;
        if count == 0 {
            return Ok(());
        }

        let fill = Fill::new(address, value.into(), size_of::<T>(), count)?;
        let operation = Operation::Fill(fill);
        match timing {
            Timing::Asynchronous => stream.enqueue(operation),
            Timing::Synchronous if fill.side == Side::Device => stream.perform_if_clear(operation),
            Timing::Synchronous => stream.perform(operation),
        }
    })
}

/// Each pair of functions takes a value of the first type, and repeats it as one of the second.
macro_rules! fills {
    ($($given:ty as $element:ty: $synchronous:ident, $asynchronous:ident;)*) => {$(
        #[doc = concat!("Sets `count` elements of type `", stringify!($element), "`, in the default stream.")]
        #[unsafe(no_mangle)]
        pub extern "C" fn $synchronous(address: Address, value: $given, count: usize) -> Status {
            fill(address, value as $element, count, stream::DEFAULT, Timing::Synchronous)
        }

        #[doc = concat!("Sets `count` elements of type `", stringify!($element), "`, after a stream's earlier work.")]
        #[unsafe(no_mangle)]
        pub extern "C" fn $asynchronous(address: Address, value: $given, count: usize, stream: Handle) -> Status {
            fill(address, value as $element, count, stream, Timing::Asynchronous)
        }
    )*};
}

fills! {
    c_int as u8: hipMemset, hipMemsetAsync;
    u8 as u8: hipMemsetD8, hipMemsetD8Async;
    u16 as u16: hipMemsetD16, hipMemsetD16Async;
    c_int as u32: hipMemsetD32, hipMemsetD32Async;
}

/// [`hipMemset`] in the thread's own stream.
#[unsafe(no_mangle)]
pub extern "C" fn hipMemset_spt(address: Address, value: c_int, count: usize) -> Status {
    fill(
        address,
        value as u8,
        count,
        stream::PER_THREAD,
        Timing::Synchronous,
    )
}

per_thread_twins! {
    hipMemsetAsync_spt = hipMemsetAsync[stream](address: Address, value: c_int, count: usize, stream: Handle);
}
