//! Lends tensors' storages to the device, and tells a check which of their bytes the host has written.
//!
//! Unlike registered memory, loans may overlap, and they outlast `hipDeviceReset`.

use crate::call::{Address, Result};
use crate::handles::lock;
use crate::runtime;
use crate::status::Status;
use std::collections::BTreeMap;
use std::sync::Mutex;
use wavejit::{Buffer, Loan, Span};

/// By device address.
static LOANS: Mutex<BTreeMap<Address, Buffer<u8>>> = Mutex::new(BTreeMap::new());

/// Memory is looked at in pieces of this many bytes, a multiple of a filler's.
const PIECE: u64 = 1 << 16;

/// Gives the device address of `len` bytes of the host's, or 0 if there is none to give. The bytes must stay until
/// the loan ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavejitLend(host: *mut u8, len: usize, is_unwritten: bool) -> Address {
    let Ok(device) = runtime::device() else {
        return 0;
    };
    let loan = match is_unwritten {
        true => Loan::Unwritten,
        false => Loan::ReadWrite,
    };

    // SAFETY: the caller keeps the memory, and no Rust reference to it is ever made.
    let Ok(buffer) = (unsafe { device.borrow(host, len, loan, ()) }) else {
        return 0;
    };
    let address = buffer.address();
    lock(&LOANS).insert(address, buffer);
    address
}

/// Ends the loan that has this device address.
#[unsafe(no_mangle)]
pub extern "C" fn wavejitEndLoan(address: Address) {
    lock(&LOANS).remove(&address);
}

fn span(address: Address, len: u64) -> Result<Span> {
    let span = runtime::device()?.span(address, len);
    span.map_err(|_| Status::InvalidValue)
}

/// Shows `visit` a copy of each piece of the `len` bytes at `address`, with its address.
fn each_piece(
    address: Address,
    len: u64,
    mut visit: impl FnMut(Address, &[u8]) -> Result,
) -> Result {
    let mut bytes = vec![0; len.min(PIECE) as usize];
    for offset in (0..len).step_by(PIECE as usize) {
        let piece = &mut bytes[..(len - offset).min(PIECE) as usize];
        let read = span(address + offset, piece.len() as u64)?.read(piece);
        read.map_err(|_| Status::InvalidValue)?;
        visit(address + offset, piece)?;
    }
    Ok(())
}

/// Writes bytes that are there already, so that the device sees them written.
fn write_again(address: Address, bytes: &[u8]) -> Result {
    let written = span(address, bytes.len() as u64)?.write(bytes);
    written.map_err(|_| Status::InvalidValue)
}

/// From now on the `len` bytes at the device address count as written.
#[unsafe(no_mangle)]
pub extern "C" fn wavejitMarkWritten(address: Address, len: u64) -> Status {
    each_piece(address, len, write_again).into()
}

/// The loan of `len` bytes at `address` was once filled with the word `filler`. From now on each word that has
/// changed counts as written. Says whether any has not.
#[unsafe(no_mangle)]
pub extern "C" fn wavejitMarkChanged(address: Address, len: u64, filler: u64) -> bool {
    let filler = filler.to_le_bytes();
    let mut has_filler = false;

    let marked = each_piece(address, len, |start, piece| {
        // The changed words since the last filler begin here.
        let mut changed = 0;
        for (index, word) in piece.chunks(filler.len()).enumerate() {
            if !filler.starts_with(word) {
                continue;
            }
            let offset = index * filler.len();
            if changed < offset {
                write_again(start + changed as u64, &piece[changed..offset])?;
            }
            changed = offset + word.len();
            has_filler = true;
        }

        if changed < piece.len() {
            write_again(start + changed as u64, &piece[changed..])?;
        }
        Ok(())
    });
    has_filler || marked.is_err()
}
