//! The memory that a tensor command needs, and the check that its addresses provide it.

use super::OperandAddresses;
use super::kernels::Weights;
use crate::work::locate;
use wavejit_memory::Snapshot;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Read,
    Written,
    /// Written, and free to be the very same memory as an operand that is read.
    InPlace,
}

/// An array that a command reads or writes. One without elements is not used, and may have any address.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    name: &'static str,
    role: Role,
    pub elements: u64,
    element_bytes: u64,
}

impl Operand {
    /// An array of `f32` or `u32`.
    fn new(name: &'static str, role: Role, shape: &[u32]) -> Self {
        let mut elements = 1u64;
        for &size in shape {
            elements = elements.saturating_mul(size.into());
        }
        Self {
            name,
            role,
            elements,
            element_bytes: 4,
        }
    }

    pub fn read(name: &'static str, shape: &[u32]) -> Self {
        Self::new(name, Role::Read, shape)
    }

    pub fn written(name: &'static str, shape: &[u32]) -> Self {
        Self::new(name, Role::Written, shape)
    }

    pub fn in_place(name: &'static str, shape: &[u32]) -> Self {
        Self::new(name, Role::InPlace, shape)
    }

    pub fn weights(name: &'static str, shape: &[u32], weights: Weights) -> Self {
        let element_bytes = match weights {
            Weights::F32 => 4,
            Weights::Bf16 => 2,
        };
        Self {
            element_bytes,
            ..Self::read(name, shape)
        }
    }

    fn bytes(&self) -> u64 {
        self.elements * self.element_bytes
    }

    fn is_written(&self) -> bool {
        self.role != Role::Read
    }
}

/// Checks that each operand is in a live buffer, and that no result depends on the order of the work-items.
///
/// The operands that are written must come first.
pub(super) fn check(
    operands: &[Operand],
    addresses: &OperandAddresses,
    memory: &Snapshot,
) -> Result<(), String> {
    for (position, (operand, &start)) in operands.iter().zip(addresses).enumerate() {
        if operand.elements == 0 {
            continue;
        }
        locate(
            memory,
            operand.name,
            start,
            operand.bytes(),
            operand.is_written(),
        )?;

        // Of two operands that conflict, the earlier is written. Both have been located, so no end overflows.
        let end = start + operand.bytes();
        for (earlier, &earlier_start) in operands[..position].iter().zip(addresses) {
            if !earlier.is_written() {
                break;
            }
            let earlier_end = earlier_start + earlier.bytes();
            let overlaps = earlier_start < end && start < earlier_end;
            let is_same = earlier_start == start && earlier_end == end;
            if overlaps && !(is_same && earlier.role == Role::InPlace) {
                return Err(format!(
                    "{} is written, and overlaps {}",
                    earlier.name, operand.name
                ));
            }
        }
    }
    Ok(())
}
