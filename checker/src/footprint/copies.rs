//! Room for the copies of pages.
//!
//! The host takes longer to provide a fresh page than a kernel takes to fill it. So room comes in
//! huge pages, and some is kept for the next launch.

use super::PAGE_BYTES;
use memmap2::MmapMut;
use std::sync::{Mutex, MutexGuard, PoisonError};

const PAGE: usize = PAGE_BYTES as usize;
const CHUNK_BYTES: usize = 2 << 20;
const PAGES_PER_CHUNK: usize = CHUNK_BYTES / PAGE;
const MAX_SPARE_CHUNKS: usize = 64;

fn spare_chunks() -> MutexGuard<'static, Vec<MmapMut>> {
    static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Copies {
    chunks: Vec<MmapMut>,
    count: usize,
}

impl Copies {
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.count * PAGE
    }

    /// Makes room for one more, and gives its number. It holds whatever it held before.
    pub fn add(&mut self) -> std::io::Result<usize> {
        if self.count == self.chunks.len() * PAGES_PER_CHUNK {
            let spare = spare_chunks().pop();
            self.chunks.push(spare.map_or_else(new_chunk, Ok)?);
        }
        self.count += 1;
        Ok(self.count - 1)
    }

    pub fn get_mut(&mut self, number: usize) -> &mut [u8] {
        &mut self.chunks[number / PAGES_PER_CHUNK][number % PAGES_PER_CHUNK * PAGE..][..PAGE]
    }
}

fn new_chunk() -> std::io::Result<MmapMut> {
    let chunk = MmapMut::map_anon(CHUNK_BYTES)?;
    // Only a hint: without huge pages, checking is merely slower.
    #[cfg(target_os = "linux")]
    let _ = chunk.advise(memmap2::Advice::HugePage);
    Ok(chunk)
}

impl Drop for Copies {
    fn drop(&mut self) {
        if !self.chunks.is_empty() {
            let mut spare = spare_chunks();
            self.chunks.truncate(MAX_SPARE_CHUNKS - spare.len());
            spare.append(&mut self.chunks);
        }
    }
}
