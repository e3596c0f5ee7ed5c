//! The host addresses of borrowed memory.
//!
//! Borrowed memory gets a device address like any other buffer, with empty room on both sides. But
//! a program may also hand a kernel the host's own address, inside a struct or a table. Generated
//! code finds no buffer there, and the exact path then looks here.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

/// An access this far past the end of borrowed memory is still reported as one of that memory.
const NEAR: u64 = 4096;

/// The two addresses of one piece of borrowed memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Alias {
    pub host: u64,
    pub device: u64,
}

#[derive(Default)]
struct Lengths {
    of: BTreeMap<Alias, u64>,
    /// No length is greater. Pieces may overlap, and this bounds the search for one.
    greatest: u64,
}

/// All borrowed memory of a device.
#[derive(Default)]
pub(crate) struct Aliases(RwLock<Lengths>);

impl Aliases {
    pub fn insert(&self, alias: Alias, len: u64) {
        let mut lengths = self.0.write().unwrap_or_else(PoisonError::into_inner);
        lengths.of.insert(alias, len);
        lengths.greatest = lengths.greatest.max(len);
    }

    pub fn remove(&self, alias: Alias) {
        let mut lengths = self.0.write().unwrap_or_else(PoisonError::into_inner);
        lengths.of.remove(&alias);
        if lengths.of.is_empty() {
            lengths.greatest = 0;
        }
    }

    /// The piece that holds the host address, or else one that ends just before it.
    pub fn nearest(&self, address: u64) -> Option<Alias> {
        let lengths = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let first = Alias {
            host: address.saturating_sub(lengths.greatest + NEAR),
            device: 0,
        };
        let last = Alias {
            host: address,
            device: u64::MAX,
        };

        let mut just_before = None;
        for (&alias, &len) in lengths.of.range(first..=last).rev() {
            let offset = address - alias.host;
            if offset < len {
                return Some(alias);
            }
            if offset < len + NEAR {
                just_before.get_or_insert(alias);
            }
        }
        just_before
    }
}
