//! What a capture says that a buffer holds, page by page. Pages that have always been zeros take no room.

use std::collections::BTreeMap;
use wavejit_memory::Allocation;

pub const PAGE: u64 = 4096;
static ZEROS: [u8; PAGE as usize] = [0; PAGE as usize];

/// The pages of one buffer, by offset.
#[derive(Default)]
pub struct RecordedPages(BTreeMap<u64, Vec<u8>>);

/// The page of `allocation` that starts at `offset`. The last one may be short.
pub fn read_page<'a>(
    allocation: &Allocation,
    offset: u64,
    room: &'a mut [u8; PAGE as usize],
) -> &'a [u8] {
    let page = &mut room[..(allocation.len() - offset).min(PAGE) as usize];
    allocation.read(offset, page);
    page
}

impl RecordedPages {
    /// The page at `offset`, which has `len` bytes.
    pub fn page(&self, offset: u64, len: usize) -> &[u8] {
        self.0.get(&offset).map_or(&ZEROS[..len], |page| page)
    }

    pub fn set(&mut self, offset: u64, page: Vec<u8>) {
        self.0.insert(offset, page);
    }

    /// The first page, from `offset` on, where `allocation` differs: its offset and its bytes there.
    pub fn next_change(&self, allocation: &Allocation, offset: u64) -> Option<(u64, Vec<u8>)> {
        let mut room = ZEROS;
        for offset in (offset..allocation.len()).step_by(PAGE as usize) {
            let page = read_page(allocation, offset, &mut room);
            if page != self.page(offset, page.len()) {
                return Some((offset, page.to_vec()));
            }
        }
        None
    }
}
