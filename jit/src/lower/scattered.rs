//! Gathers and scatters that a routine makes, with its own check (`wavejit-routines`).
//!
//! A routine tests at run time whether the lanes' addresses are equal, adjacent or close together,
//! and serves only the active lanes. It is also one call, where the same in line would be dozens of
//! instructions to compile.

use super::Lowering;
use super::address::Sum;
use super::check::ExactAddress;
use crate::context;
use crate::options::Optimisation;
use crate::plan::{AddressForm, Lanes};
use wavejit_ir::{Access, Sharing, Space, Type::*};
use wavejit_routines::Memory;

impl Lowering<'_> {
    pub fn is_private(&self, access: &Access) -> bool {
        matches!(access.space, Space::Array(id) if self.kernel.array(id).sharing == Sharing::Private)
    }

    /// Whether a routine can make this plain load or store.
    pub fn has_routine_for(&self, access: &Access) -> bool {
        self.variant.capabilities.extension.is_some()
            && !self.b.has_wide_masks()
            && !self.is_private(access)
            && self.switches.allows(Optimisation::Gather)
    }

    pub fn routine_memory(&self, space: Space, sum: &Sum) -> Memory {
        match space {
            Space::Global => Memory::Global {
                windows: context::WINDOWS,
                last_window: context::LAST_WINDOW,
                prefetches: self.prefetches_lanes(sum),
            },
            Space::Kernarg => Memory::Context {
                offset: context::KERNARG,
                len: self.variant.kernarg_bytes,
            },
            Space::Array(array) => {
                let layout = self.arrays.layout[array.0 as usize];
                Memory::Context {
                    offset: self.arrays.start + layout.start as u32,
                    len: layout.bytes,
                }
            }
        }
    }

    /// An address as a routine takes it: one base for the wave, and a slot of indices.
    pub fn routine_address(&mut self, access: &Access, sum: &Sum) -> ExactAddress {
        let (base, index, index_type, scale) = match (self.as_indexed(sum), &sum.indices[..]) {
            (Some(address), _) => (
                address.base,
                address.index,
                address.index_type,
                address.scale,
            ),
            (None, [only]) if only.scale == 1 && self.is_uniform(&sum.scalars) => {
                (self.base_in_run(sum, 0), self.lanes(only.value), only.ty, 1)
            }
            // Neighbouring accesses share their addresses, if each keeps its constant to itself.
            (None, _) => {
                let (without, bytes) = self.without_displacement(access);
                (
                    self.b.constant(U64, bytes),
                    self.whole_addresses(&without),
                    U64,
                    1,
                )
            }
        };

        ExactAddress {
            base: Lanes::splat(base),
            index: Lanes::Slot(self.b.stored(index_type, index)),
            form: AddressForm {
                index_type,
                scale: scale as u32,
            },
        }
    }
}
