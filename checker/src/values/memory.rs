//! The shadows of values while they are in memory.
//!
//! A byte that counts as written is defined. For one that does not, [`Stored`] may have the shadow
//! of an undefined value that was stored there; otherwise nothing has been. A buffer that does not
//! follow its writes has only [`Stored`], so there a byte is defined unless that says otherwise.

use super::{Received, Undefined, ones};
use crate::location::Location;
use crate::observer::Checker;
use rustc_hash::FxHashMap;
use wavejit_ir::Space;

const DWORD: u64 = 4;
/// Roughly what a place in the map takes.
const ENTRY_BYTES: usize = 32;

#[derive(Clone, Copy, Default)]
struct Dword {
    bits: [u8; DWORD as usize],
    tag: u32,
}

/// By object, and the dword's number in it. The arrays count as one object.
#[derive(Default)]
pub struct Stored(FxHashMap<(usize, u64), Dword>);

impl Stored {
    pub fn bytes(&self) -> u64 {
        (self.0.capacity() * ENTRY_BYTES) as u64
    }

    pub fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0 = FxHashMap::default();
        }
    }
}

/// The key of the dword that holds the byte at `position`, as a [`Location::range`] counts them.
fn key(space: Space, location: Location<'_>, position: u64) -> (usize, u64) {
    let object = location.object.filter(|_| space == Space::Global);
    (object.unwrap_or(0), position / DWORD)
}

impl<'a> Checker<'a> {
    fn stored(&mut self, space: Space) -> &mut FxHashMap<(usize, u64), Dword> {
        match space {
            Space::Global => &mut self.values.in_buffers.0,
            _ => &mut self.values.in_arrays.0,
        }
    }

    /// False if there is any doubt.
    #[inline(always)]
    pub(super) fn is_all_defined(&self, location: Location<'a>, bytes: u64) -> bool {
        match self.written_at(location) {
            Some(written) => written.all(location.range(bytes)),
            None => self.values.in_buffers.0.is_empty(),
        }
    }

    /// The tag is 0 if nothing was ever stored in the undefined bytes.
    pub(super) fn shadow_at(
        &mut self,
        space: Space,
        location: Location<'a>,
        size: u64,
    ) -> Undefined {
        let mut undefined = Undefined::default();
        for (n, position) in location.range(size).enumerate() {
            let written = self.written_at(location);
            let is_written = written.map(|written| written.all(position..position + 1));
            if is_written == Some(true) {
                continue;
            }

            let dword = self.stored(space).get(&key(space, location, position));
            let dword = dword.copied().unwrap_or_default();
            let bits = match dword.bits[(position % DWORD) as usize] {
                0 if is_written.is_some() => u8::MAX,
                0 => 0,
                bits => {
                    undefined.tag = dword.tag;
                    bits
                }
            };
            undefined.bits |= u64::from(bits) << (8 * n);
        }
        undefined
    }

    #[inline(always)]
    pub(super) fn define(&mut self, space: Space, location: Location<'a>, bytes: u64) {
        self.mark_written(location, bytes);
        let (Space::Global, Some(object)) = (space, location.object) else {
            return;
        };
        if !self.program.has_shadows {
            return;
        }

        *self.values.received(object) = Some(Received::Defined);
        if self.written_at(location).is_none() && !self.values.in_buffers.0.is_empty() {
            for position in location.range(bytes) {
                if let Some(dword) = self.stored(space).get_mut(&key(space, location, position)) {
                    dword.bits[(position % DWORD) as usize] = 0;
                }
            }
        }
    }

    /// Stores a shadow, whose bits need not all be undefined.
    pub(super) fn undefine(
        &mut self,
        space: Space,
        location: Location<'a>,
        size: u64,
        undefined: Undefined,
    ) {
        for (n, position) in location.range(size).enumerate() {
            // A buffer keeps only a bit for each byte from one launch to the next. So a byte with a
            // bit-field that is set counts as written.
            let bits = match (undefined.bits >> (8 * n) & ones(1)) as u8 {
                bits if bits != u8::MAX && space == Space::Global => 0,
                bits => bits,
            };
            match self.written_at(location) {
                Some(written) if bits == 0 => written.add(position..position + 1),
                Some(written) => written.remove(position..position + 1),
                None => {}
            }

            let key = key(space, location, position);
            let dword = self.stored(space).entry(key).or_default();
            dword.bits[(position % DWORD) as usize] = bits;
            dword.tag = undefined.tag;
        }
    }
}
