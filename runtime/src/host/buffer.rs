//! The buffer for host calls, as ROCm's device library expects it: packets, on two stacks.
//!
//! A wave pops a free packet, fills in its header and a slot for each active lane, pushes it on the
//! ready stack and rings the doorbell. It reads the header until that no longer says "ready", takes
//! the answers from the slots, and pushes the packet on the free stack. A link in a stack is a
//! packet's index, with a count above it that the library keeps.
//!
//! The kernel can write every word, so nothing here trusts one.

use super::Refusal;
use wavejit_ir::address::HOST_CALLS;

/// A wave holds a packet only during a call, so this is more than all threads can use.
const PACKETS: usize = 4096;
const MAX_LANES: usize = 64;

/// The words of the buffer itself, after the addresses of the headers, the payloads and the signal.
const FREE_STACK: usize = 3;
const READY_STACK: usize = 4;
const INDEX_MASK: usize = 5;
/// The doorbell is an `amd_signal_t`. Its mailbox stays null, so the wave sends no interrupt.
const SIGNAL: usize = 8;
const SIGNAL_VALUE: usize = SIGNAL + 1;
const FIXED_WORDS: usize = SIGNAL + 8;

/// The words of a header. The last has the service in its low half, and the flag above that.
const NEXT: usize = 0;
const ACTIVE_LANES: usize = 1;
const SERVICE: usize = 2;
const HEADER_WORDS: usize = 3;
const IS_READY: u64 = 1 << 32;

const SLOT_WORDS: usize = 8;
const PAYLOAD_WORDS: usize = MAX_LANES * SLOT_WORDS;

/// Where the arrays of headers and of payloads start, in words.
const HEADERS: usize = FIXED_WORDS;
const PAYLOADS: usize = HEADERS + PACKETS * HEADER_WORDS;

/// One lane's arguments. The answer replaces the first.
pub type Slot = [u64; SLOT_WORDS];

struct Packet {
    header: [u64; HEADER_WORDS],
    slots: [Slot; MAX_LANES],
    /// The first lane whose call was refused. The wave then faults when it reads the header, which
    /// blames the right wave even if another rang the doorbell.
    refusal: Option<(u32, Refusal)>,
}

pub struct CallBuffer {
    fixed: [u64; FIXED_WORDS],
    /// Those up to the last that has been touched.
    packets: Vec<Packet>,
}

fn address_of(word: usize) -> u64 {
    HOST_CALLS + 8 * word as u64
}

fn word_at(address: u64) -> Option<usize> {
    usize::try_from(address.checked_sub(HOST_CALLS)? / 8).ok()
}

impl Default for CallBuffer {
    fn default() -> Self {
        let mut fixed = [0; FIXED_WORDS];
        fixed[..FREE_STACK].copy_from_slice(&[HEADERS, PAYLOADS, SIGNAL].map(address_of));
        // A link of 0 ends a stack, so packet 0 is left out.
        fixed[FREE_STACK] = 1;
        fixed[INDEX_MASK] = PACKETS as u64 - 1;
        Self {
            fixed,
            packets: Vec::new(),
        }
    }
}

impl CallBuffer {
    pub fn is_doorbell(address: u64) -> bool {
        address == address_of(SIGNAL_VALUE)
    }

    /// A packet starts on the free stack, above the next.
    fn packet(&mut self, index: usize) -> Option<&mut Packet> {
        if index >= PACKETS {
            return None;
        }
        while self.packets.len() <= index {
            let next = (self.packets.len() + 1) % PACKETS;
            self.packets.push(Packet {
                header: [next as u64, 0, 0],
                slots: [[0; SLOT_WORDS]; MAX_LANES],
                refusal: None,
            });
        }
        self.packets.get_mut(index)
    }

    /// The word that holds `address`. None if an access there must fault.
    pub fn word(&mut self, address: u64) -> Option<&mut u64> {
        let word = word_at(address)?;
        if let Some(word) = word.checked_sub(PAYLOADS) {
            let slots = &mut self.packet(word / PAYLOAD_WORDS)?.slots;
            return Some(&mut slots.as_flattened_mut()[word % PAYLOAD_WORDS]);
        }
        let Some(word) = word.checked_sub(HEADERS) else {
            return Some(&mut self.fixed[word]);
        };

        let packet = self.packet(word / HEADER_WORDS)?;
        if packet.refusal.is_some() && word % HEADER_WORDS == SERVICE {
            return None;
        }
        Some(&mut packet.header[word % HEADER_WORDS])
    }

    /// The lane and the refusal behind a fault at `address`, if that is the cause.
    pub fn refusal_at(&self, address: u64) -> Option<&(u32, Refusal)> {
        let index = word_at(address)?.checked_sub(HEADERS)? / HEADER_WORDS;
        self.packets.get(index)?.refusal.as_ref()
    }

    /// Empties the ready stack. `call` gets the service, the lane and its slot, in lane order.
    pub fn serve(&mut self, mut call: impl FnMut(u32, u32, &mut Slot) -> Result<(), Refusal>) {
        let mut link = std::mem::take(&mut self.fixed[READY_STACK]);

        // Each packet stops being ready here, so a stack that runs in a circle ends too.
        while link != 0
            && let Some(packet) = self.packet(link as usize % PACKETS)
            && packet.header[SERVICE] & IS_READY != 0
        {
            link = packet.header[NEXT];
            packet.header[SERVICE] &= !IS_READY;

            let service = packet.header[SERVICE] as u32;
            for (lane, slot) in (0..).zip(&mut packet.slots) {
                if packet.header[ACTIVE_LANES] >> lane & 1 != 0
                    && let Err(refusal) = call(service, lane, slot)
                {
                    packet.refusal = Some((lane, refusal));
                    break;
                }
            }
        }
    }
}
