//! What one lane can ask of the host: to print a message, and to allocate or free a large block.

use super::Refusal;
use super::buffer::Slot;
use crate::printf::{MAX_TEXT_BYTES, render_message};
use crate::{PrintfSink, ReportKind};
use std::collections::HashMap;
use wavejit_memory::{Heap, HeapAim};

const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

/// A message comes in parts. Each starts with a descriptor, which has these flags, the number of
/// words that follow, and the id that the host gave in answer to the first part.
const BEGINS: u64 = 1;
const ENDS: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const LENGTH_MASK: u64 = 7;
const ID_SHIFT: u32 = 8;

/// A message's first word has this bit if it is meant for standard error.
const IS_ERROR: u64 = 1;

/// What an unfinished message counts as, besides its words, towards [`MAX_TEXT_BYTES`].
const MESSAGE_OVERHEAD: usize = 64;

#[derive(Default)]
pub struct Services {
    /// The unfinished messages, by id.
    messages: HashMap<u64, Vec<u8>>,
    next_id: u64,
    /// What they take in all.
    held_bytes: usize,
    /// By lane, the first text that was meant for standard error. Only assertions write there.
    error_texts: HashMap<u32, String>,
}

fn unsupported(detail: String) -> Refusal {
    Refusal {
        kind: ReportKind::Unsupported,
        what: "unsupported host call",
        detail,
    }
}

impl Services {
    pub fn error_text(&self, lane: u32) -> Option<String> {
        self.error_texts.get(&lane).cloned()
    }

    /// Serves one lane, and leaves the answer in its slot.
    pub fn serve(
        &mut self,
        service: u32,
        lane: u32,
        slot: &mut Slot,
        heap: &Heap,
        sink: Option<&PrintfSink>,
    ) -> Result<(), Refusal> {
        slot[0] = match (service, sink) {
            (PRINTF, Some(sink)) => self.print_part(lane, slot, sink)?,
            (PRINTF, None) => {
                let detail = "printed SFIR cannot use `printf`; run the code object instead";
                return Err(unsupported(detail.into()));
            }
            (DEVICE_MEMORY, _) => allocate_or_free(heap, slot[0], slot[1])?,
            _ => {
                return Err(unsupported(format!(
                    "the kernel asks for service {service}, and wavejit has only those for \
                     `printf` and `malloc`; build it without a sanitizer or calls of host functions"
                )));
            }
        };
        Ok(())
    }

    /// The answer is the descriptor for the next part or, after the last, the bytes printed.
    fn print_part(&mut self, lane: u32, slot: &Slot, sink: &PrintfSink) -> Result<u64, Refusal> {
        let [mut descriptor, words @ ..] = *slot;
        if descriptor & BEGINS != 0 {
            descriptor = self.next_id << ID_SHIFT | descriptor & ((1 << ID_SHIFT) - 1) & !BEGINS;
            self.messages.insert(self.next_id, Vec::new());
            self.next_id += 1;
            self.held_bytes += MESSAGE_OVERHEAD;
        }

        let id = descriptor >> ID_SHIFT;
        let Some(mut message) = self.messages.remove(&id) else {
            let detail = "the kernel continues a `printf` that it has not begun";
            return Err(unsupported(detail.into()));
        };
        for word in &words[..(descriptor >> LENGTH_SHIFT & LENGTH_MASK) as usize] {
            message.extend(word.to_le_bytes());
            self.held_bytes += size_of::<u64>();
        }
        if self.held_bytes > MAX_TEXT_BYTES {
            return Err(unsupported(format!(
                "the calls of `printf` under way hold more than {MAX_TEXT_BYTES} bytes, which is \
                 the limit; print shorter strings"
            )));
        }

        if descriptor & ENDS == 0 {
            self.messages.insert(id, message);
            return Ok(descriptor);
        }
        self.held_bytes -= message.len() + MESSAGE_OVERHEAD;
        Ok(self.print(lane, &message, sink))
    }

    fn print(&mut self, lane: u32, message: &[u8], sink: &PrintfSink) -> u64 {
        let Some((control, format_and_arguments)) = message.split_first_chunk() else {
            return 0;
        };
        let text = render_message(format_and_arguments);
        sink(&text);

        let printed = text.len() as u64;
        if u64::from_le_bytes(*control) & IS_ERROR != 0 {
            self.error_texts.entry(lane).or_insert(text);
        }
        printed
    }
}

/// With no address, allocates `len` bytes and gives their address or null. Otherwise frees.
fn allocate_or_free(heap: &Heap, address: u64, len: u64) -> Result<u64, Refusal> {
    if address == 0 {
        return Ok(heap.allocate(len).unwrap_or(0));
    }

    match heap.free(address) {
        Ok(()) => Ok(0),
        Err(HeapAim::Freed) => Err(Refusal {
            kind: ReportKind::UseAfterFree,
            what: "double free",
            detail: format!("the heap block at {address:#x} has been freed already"),
        }),
        Err(_) => Err(Refusal {
            kind: ReportKind::OutOfBounds,
            what: "invalid free",
            detail: format!("{address:#x} is no address that `malloc` or `new` gave a kernel"),
        }),
    }
}
