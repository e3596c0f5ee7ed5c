//! Lists a capture, and runs it again on the caller's thread.

use super::format::{Format, Halted, MAX_MEMORY, Reader, Record};
use super::shadow::{PAGE, Shadow, read_page};
use crate::agent::{Handle, Object};
use crate::command::{Command, operands, title};
use crate::{Agent, Cause, Halt, Variant};
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;
use wavejit_frontends::amdgpu::CodeObject;
use wavejit_frontends::{text, v1};
use wavejit_ir::{Kernel, Source};
use wavejit_memory::{Allocation, Buffer};
use wavejit_runtime::aql::{Body, Packet, Words};
use wavejit_runtime::{Control, Executable};

/// A capture's contents.
#[derive(Default)]
pub struct Listed {
    /// The title and the operands of each packet that the queue started.
    pub packets: Vec<(String, String)>,
    /// The one that did not complete.
    pub halt: Option<Halted>,
}

/// Reads a whole capture, and runs nothing.
pub fn list(file: impl Read) -> Result<Listed, String> {
    let (mut reader, mut kernels, mut packets) = (Reader::new(file)?, BTreeMap::new(), Vec::new());
    let mut compared = 0;
    loop {
        match reader.next()? {
            // Each takes a pass over all memory, so a small file could otherwise run for hours.
            Record::Compare if std::mem::replace(&mut compared, packets.len()) == packets.len() => {
                return Err("it has a comparison that follows no packet".into());
            }
            Record::Kernel { handle, name, .. } => {
                _ = kernels.insert(handle, format!("kernel `{name}`"))
            }
            Record::Packet(words) => {
                let Packet {
                    body, completion, ..
                } = Packet::decode(&words)
                    .map_err(|error| format!("packet {}: {error}", packets.len()))?;
                let kernel = if let Body::Dispatch(it) = body {
                    kernels.get(&it.kernel_object)
                } else {
                    None
                };
                let signal = (completion != 0).then(|| format!("completes signal {completion:#x}"));
                let parts: Vec<_> = [operands(&body)]
                    .into_iter()
                    .filter(|it| !it.is_empty())
                    .chain(signal)
                    .collect();
                packets.push((
                    kernel.cloned().unwrap_or_else(|| title(&body, None)),
                    parts.join("; "),
                ));
            }
            Record::End { halt } => {
                // A queue that is stopped between packets has nothing to answer for.
                return Ok(Listed {
                    halt: halt.filter(|halt| halt.packet < packets.len() as u64),
                    packets,
                });
            }
            _ => {}
        }
    }
}

/// The first byte that a replay left otherwise than the queue did.
#[derive(Debug)]
pub struct Difference {
    /// The last packet before the comparison.
    pub packet: u64,
    /// The buffer's address.
    pub address: u64,
    /// The byte's place in it.
    pub offset: u64,
    /// The byte in the capture.
    pub recorded: u8,
    /// The byte now.
    pub replayed: u8,
}

/// Why a replay ended early.
#[derive(Debug)]
pub enum ReplayError {
    /// The file makes no sense.
    Damaged(String),
    /// A kernel's file in it is refused.
    Program(wavejit_frontends::Error),
    /// A packet failed.
    Halted(Halt),
    /// The results differ.
    Differs(Difference),
    /// The queue faulted, and the replay does not.
    NoFault(Halted),
}

impl From<String> for ReplayError {
    fn from(why: String) -> Self {
        Self::Damaged(why)
    }
}

/// A replay that reached the end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Replayed {
    /// Pages that the packets changed, to the recorded bytes.
    pub matching_pages: u64,
    /// Pages that changed while the queue ran, but not in the replay: the host or another queue wrote them.
    pub outside_pages: u64,
}

enum Loaded {
    Sfir(Vec<Arc<Kernel>>),
    Object(Box<CodeObject>, u64),
}

struct Player<'a> {
    agent: &'a Agent,
    buffers: BTreeMap<u64, (Buffer, Shadow)>,
    live_bytes: u64,
    files: Vec<Loaded>,
    executables: BTreeMap<(usize, String), Arc<Executable>>,
    handles: BTreeMap<u64, Handle>,
    packets: u64,
    counts: Replayed,
}

/// Runs a capture on an `agent` that has no buffers. A packet that does not end within the `control`'s timeout fails.
pub fn replay(
    file: impl Read,
    agent: &Agent,
    control: &mut Control,
) -> Result<Replayed, ReplayError> {
    let (buffers, live_bytes, files, executables, handles, packets, counts) = Default::default();
    let mut player = Player {
        agent,
        buffers,
        live_bytes,
        files,
        executables,
        handles,
        packets,
        counts,
    };
    let mut reader = Reader::new(file)?;
    loop {
        match reader.next()? {
            Record::Buffer {
                address,
                bytes,
                read_only,
            } => player.allocate(address, bytes, read_only)?,
            Record::Free { address } => {
                let (buffer, _) = player
                    .buffers
                    .remove(&address)
                    .ok_or_else(|| nowhere(address))?;
                player.live_bytes -= buffer.allocation().len();
            }
            Record::Input { address, bytes } => player.page(address, bytes.into_vec(), false)?,
            Record::Result { address, bytes } => player.page(address, bytes.into_vec(), true)?,
            Record::Compare => player
                .compare()
                .map_or(Ok(()), |difference| Err(ReplayError::Differs(difference)))?,
            Record::File {
                name,
                format,
                bytes,
            } => player.files.push(load(name, format, bytes.into_vec())?),
            Record::Kernel {
                handle,
                file,
                name,
                variant,
            } => player.kernel(handle, file, name, variant)?,
            Record::Packet(words) => player.packet(&words, control)?,
            Record::End { halt: Some(halt) } if halt.recurs => {
                return Err(ReplayError::NoFault(halt));
            }
            Record::End { .. } => return Ok(player.counts),
        }
    }
}

fn nowhere(address: u64) -> String {
    format!("it has a record for {address:#x}, which does not fit its buffers")
}

fn load(name: String, format: Format, bytes: Vec<u8>) -> Result<Loaded, ReplayError> {
    let loaded = if let Format::CodeObject(image) = format {
        CodeObject::parse(&name, bytes.into()).map(|object| Loaded::Object(object.into(), image))
    } else {
        let text = String::from_utf8(bytes)
            .map_err(|error| format!("its copy of {name} is not text: {error}"))?;
        let source = Arc::new(Source::new(name, text));
        let kernels = if format == Format::SfirV1 {
            v1::parse(source).map(|it| vec![it])
        } else {
            text::parse(source)
        };
        kernels.map(|kernels| Loaded::Sfir(kernels.into_iter().map(Arc::new).collect()))
    };
    loaded.map_err(ReplayError::Program)
}

impl Player<'_> {
    fn allocate(&mut self, address: u64, bytes: u64, read_only: u64) -> Result<(), String> {
        self.live_bytes = self.live_bytes.saturating_add(bytes);
        if self.live_bytes > MAX_MEMORY {
            return Err(format!(
                "its buffers are past the limit of {MAX_MEMORY} bytes"
            ));
        }
        let allocation = Allocation::zeroed(bytes).map_err(|error| error.to_string())?;
        let buffer = self
            .agent
            .memory
            .map_at(address, allocation.into(), read_only)
            .ok_or_else(|| nowhere(address))?;
        self.buffers.insert(address, (buffer, Shadow::default()));
        Ok(())
    }

    fn page(&mut self, address: u64, bytes: Vec<u8>, is_result: bool) -> Result<(), String> {
        let memory = self.agent.memory.snapshot();
        let start = memory
            .region(address)
            .ok_or_else(|| nowhere(address))?
            .start;
        let offset = address.wrapping_sub(start);
        let (buffer, shadow) = self
            .buffers
            .get_mut(&start)
            .ok_or_else(|| nowhere(address))?;
        let (allocation, mut room) = (buffer.allocation(), [0; PAGE as usize]);
        let is_page = offset.is_multiple_of(PAGE) && offset < allocation.len();
        let now = is_page.then(|| read_page(allocation, offset, &mut room));
        let now = now
            .filter(|now| now.len() == bytes.len())
            .ok_or_else(|| nowhere(address))?;
        if is_result && now != shadow.page(offset, now.len()) {
            // The comparison that follows sees whether it does match.
            self.counts.matching_pages += 1;
        } else {
            self.counts.outside_pages += u64::from(is_result);
            allocation.write(offset, &bytes);
        }
        shadow.set(offset, bytes);
        Ok(())
    }

    fn compare(&self) -> Option<Difference> {
        self.buffers
            .iter()
            .find_map(|(&address, (buffer, shadow))| {
                let (offset, now) = shadow.next_change(buffer.allocation(), 0)?;
                let pairs = shadow.page(offset, now.len()).iter().zip(&now);
                let (offset, (&recorded, &replayed)) =
                    (offset..).zip(pairs).find(|(_, (a, b))| a != b)?;
                Some(Difference {
                    packet: self.packets.saturating_sub(1),
                    address,
                    offset,
                    recorded,
                    replayed,
                })
            })
    }

    fn kernel(
        &mut self,
        handle: u64,
        file: usize,
        name: String,
        variant: Variant,
    ) -> Result<(), ReplayError> {
        let missing = || format!("it lacks the file of kernel `{name}`");
        let key = (file, name.clone());
        if !self.executables.contains_key(&key) {
            let mut printer = None;
            let kernel = match self.files.get(file).ok_or_else(missing)? {
                Loaded::Sfir(kernels) => kernels
                    .iter()
                    .find(|it| it.name == name)
                    .ok_or_else(missing)?
                    .clone(),
                Loaded::Object(object, image) => {
                    let position = object
                        .metadata
                        .kernels
                        .iter()
                        .position(|it| it.name == name)
                        .ok_or_else(missing)?;
                    // The image is a buffer of the capture, which keeps its address in range.
                    self.buffers.get(image).ok_or_else(|| nowhere(*image))?;
                    // What it prints was seen when it was captured.
                    printer = Some(wavejit_runtime::Printer::new(&[], Arc::new(|_| {})).into());
                    object
                        .lift(position, *image)
                        .map_err(ReplayError::Program)?
                        .into()
                }
            };
            let mut executable = Executable::new(kernel, &self.agent.engine);
            executable.printer = printer;
            self.executables.insert(key.clone(), executable.into());
        }
        // The old one first, since dropping it takes its value out of use.
        self.handles.remove(&handle);
        let object = Object::Kernel(Arc::downgrade(&self.executables[&key]), variant);
        self.handles
            .insert(handle, self.agent.register(handle, object));
        Ok(())
    }

    /// Waits and posts are passed over: what they ordered is in the inputs that follow them.
    fn packet(&mut self, words: &Words, control: &mut Control) -> Result<(), ReplayError> {
        let Packet { body, .. } = Packet::decode(words).map_err(|error| error.to_string())?;
        let result: Result<(), Cause> = match body {
            Body::Dispatch(dispatch) => self.agent.dispatch(&dispatch, words, control),
            Body::Agent { function, args, .. } => Command::decode(function, args)
                .and_then(|command| self.agent.apply(command, control)),
            Body::BarrierAnd(_) | Body::BarrierOr(_) => Ok(()),
        };
        let index = self.packets;
        self.packets += 1;
        result.map_err(|cause| {
            ReplayError::Halted(Halt {
                index,
                title: title(&body, Some(self.agent)),
                cause,
            })
        })
    }
}
