//! The variables of a compiled program, which it names by their shadows in the host.

use crate::call::{Address, Out, Result, call, require};
use crate::copy::{Direction, Timing, copy};
use crate::fat_binary::variable_at;
use crate::handles::Handle;
use crate::status::Status;
use crate::stream::{self, per_thread_twins};

/// The device address of a variable.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetSymbolAddress(address: Out<'_, Address>, symbol: Address) -> Status {
    call(|| address.set_with(|| Ok(variable_at(symbol)?.start)))
}

/// The size of a variable.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetSymbolSize(bytes: Out<'_, u64>, symbol: Address) -> Status {
    call(|| bytes.set_with(|| Ok(variable_at(symbol)?.len)))
}

/// The device address of `bytes` at `offset` in a variable, as the end of a copy. `wrong_way` is the direction in
/// which that end would be the host's.
pub(crate) fn part_of(
    symbol: Address,
    offset: usize,
    bytes: usize,
    direction: Direction,
    wrong_way: Direction,
) -> Result<Address> {
    let is_possible = direction != wrong_way && direction != Direction::HostToHost;
    require(is_possible, Status::InvalidMemcpyDirection)?;

    let variable = variable_at(symbol)?;
    let fits = offset
        .checked_add(bytes)
        .is_some_and(|end| end as u64 <= variable.len);
    require(fits, Status::InvalidValue)?;
    Ok(variable.start + offset as u64)
}

/// Exports a copy to a variable and a copy from one, which run in the stream and with the timing given.
macro_rules! symbol_copies {
    ($($to:ident, $from:ident($($parameter:ident)?) in $stream:expr, $timing:ident;)*) => {$(
        /// Copies to a variable.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $to(
            symbol: Address, from: Address, bytes: usize, offset: usize, direction: Direction, $($parameter: Handle)?
        ) -> Status {
            call(|| {
                let to = part_of(symbol, offset, bytes, direction, Direction::DeviceToHost)?;
                // SAFETY: the program's promise.
                unsafe { copy(to, from, bytes, direction, $stream, Timing::$timing) }
            })
        }

        /// Copies from a variable.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $from(
            to: Address, symbol: Address, bytes: usize, offset: usize, direction: Direction, $($parameter: Handle)?
        ) -> Status {
            call(|| {
                let from = part_of(symbol, offset, bytes, direction, Direction::HostToDevice)?;
                // SAFETY: the program's promise.
                unsafe { copy(to, from, bytes, direction, $stream, Timing::$timing) }
            })
        }
    )*};
}

symbol_copies! {
    hipMemcpyToSymbol, hipMemcpyFromSymbol() in stream::DEFAULT, Synchronous;
    hipMemcpyToSymbol_spt, hipMemcpyFromSymbol_spt() in stream::PER_THREAD, Synchronous;
    hipMemcpyToSymbolAsync, hipMemcpyFromSymbolAsync(stream) in stream, Asynchronous;
}

per_thread_twins! {
    hipMemcpyToSymbolAsync_spt = hipMemcpyToSymbolAsync[stream](
        symbol: Address, from: Address, bytes: usize, offset: usize, direction: Direction, stream: Handle
    );
    hipMemcpyFromSymbolAsync_spt = hipMemcpyFromSymbolAsync[stream](
        to: Address, symbol: Address, bytes: usize, offset: usize, direction: Direction, stream: Handle
    );
}
