//! The constants of a plan's units.
//!
//! They lie just before the code, and the pool grows away from it. So a constant has its address as
//! soon as it is asked for, however many follow.

use super::code::{Address, Base};
use crate::context::CACHE_LINE;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Pool {
    /// How far before the code each constant starts.
    distances: FxHashMap<Box<[u8]>, u32>,
    size: u32,
}

impl Pool {
    /// The address of these bytes, whose number is a power of two. It is a multiple of that.
    pub fn place(&mut self, bytes: &[u8]) -> Address {
        let distance = self.distances.get(bytes).copied().unwrap_or_else(|| {
            let len = bytes.len() as u32;
            self.size = (self.size + len).next_multiple_of(len);
            self.distances.insert(bytes.into(), self.size);
            self.size
        });
        Address {
            base: Base::Pool,
            offset: -(distance as i32),
        }
    }

    /// All the constants, in whole cache lines.
    pub fn into_bytes(self) -> Vec<u8> {
        let size = self.size.next_multiple_of(CACHE_LINE);
        let mut all = vec![0; size as usize];
        for (bytes, distance) in self.distances {
            all[(size - distance) as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        all
    }
}
