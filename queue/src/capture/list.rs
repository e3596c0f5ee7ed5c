//! Lists the packets of a capture. That reads all of it, so it also finds damage before a replay runs anything.

use super::format::{Halted, Reader, Record};
use crate::command::{operands, title};
use std::collections::BTreeMap;
use std::io::Read;
use wavejit_runtime::aql::{Body, NO_SIGNAL, Packet};

/// A capture's contents.
#[derive(Default)]
pub struct Listed {
    /// Each packet that the queue started.
    pub packets: Vec<ListedPacket>,
    /// The one that did not complete.
    pub halt: Option<Halted>,
}

/// A packet, in words.
pub struct ListedPacket {
    /// Its command, or its kernel.
    pub title: String,
    /// Its operands and its completion signal.
    pub operands: String,
}

impl ListedPacket {
    /// `kernels` has the name for each handle.
    fn new(packet: &Packet, kernels: &BTreeMap<u64, String>) -> Self {
        let title = if let Body::Dispatch(dispatch) = packet.body
            && let Some(name) = kernels.get(&dispatch.kernel_object)
        {
            format!("kernel `{name}`")
        } else {
            title(&packet.body, None)
        };

        let mut operands = operands(&packet.body);
        if packet.completion != NO_SIGNAL {
            if !operands.is_empty() {
                operands += "; ";
            }
            operands += &format!("completes signal {:#x}", packet.completion);
        }
        Self { title, operands }
    }
}

/// Reads a whole capture, and runs nothing.
pub fn list(file: impl Read) -> Result<Listed, String> {
    let mut reader = Reader::new(file)?;
    let mut kernels = BTreeMap::new();
    let mut packets = Vec::new();
    let mut packets_compared = 0;

    loop {
        match reader.next()? {
            Record::Compare => {
                // Each takes a pass over all memory, so a small file could otherwise run for hours.
                if packets_compared == packets.len() {
                    return Err("it has a comparison that follows no packet".into());
                }
                packets_compared = packets.len();
            }
            Record::Kernel { handle, name, .. } => {
                kernels.insert(handle, name);
            }
            Record::Packet(words) => {
                let index = packets.len();
                let packet =
                    Packet::decode(&words).map_err(|error| format!("packet {index}: {error}"))?;
                packets.push(ListedPacket::new(&packet, &kernels));
            }
            Record::End { halt } => {
                // A queue that is stopped between packets has nothing to answer for.
                let halt = halt.filter(|halt| halt.packet < packets.len() as u64);
                return Ok(Listed { packets, halt });
            }
            _ => {}
        }
    }
}
