//! Runs a capture again, on the caller's thread.

use super::format::{Format, Halted, MAX_MEMORY, Reader, Record};
use super::pages::{PAGE, RecordedPages, read_page};
use crate::agent::{Handle, Object};
use crate::checking::{Checking, Runnable};
use crate::command::{Command, title};
use crate::{Agent, Halt, Variant};
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;
use wavejit_frontends::amdgpu::CodeObject;
use wavejit_ir::{Kernel, Source};
use wavejit_memory::{Allocation, Buffer};
use wavejit_runtime::aql::{Body, Packet, Words};
use wavejit_runtime::module::{SfirFormat, lift_kernel};
use wavejit_runtime::{Control, Executable, PrintfSink};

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

impl From<wavejit_frontends::Error> for ReplayError {
    fn from(error: wavejit_frontends::Error) -> Self {
        Self::Program(error)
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

/// A file of kernels in a capture. Unlike a module, it has no image to load and no init kernel to run: the capture
/// has the image among its buffers, as it was when the queue used it.
enum KernelFile {
    Sfir(Vec<Arc<Kernel>>),
    CodeObject {
        object: Arc<CodeObject>,
        image_address: u64,
    },
}

impl KernelFile {
    fn parse(name: String, format: Format, bytes: Vec<u8>) -> Result<Self, ReplayError> {
        let format = match format {
            Format::SfirV1 => SfirFormat::V1,
            Format::SfirText => SfirFormat::Text,
            Format::CodeObject(image_address) => {
                let object = Arc::new(CodeObject::parse(&name, bytes.into())?);
                return Ok(Self::CodeObject {
                    object,
                    image_address,
                });
            }
        };

        let text = String::from_utf8(bytes)
            .map_err(|error| format!("its copy of {name} is not text: {error}"))?;
        Ok(Self::Sfir(format.parse(Source::new(name, text))?))
    }
}

struct ReplayedBuffer {
    buffer: Buffer,
    /// What the capture says that it holds.
    pages: RecordedPages,
}

#[derive(Clone, Copy, PartialEq)]
enum PageKind {
    Input,
    Result,
}

struct Player<'a> {
    agent: &'a Agent,
    checking: Option<&'a Checking>,
    /// By address.
    buffers: BTreeMap<u64, ReplayedBuffer>,
    live_bytes: u64,
    /// By file number.
    files: Vec<KernelFile>,
    /// By file number and name. The handles of one kernel share its compiled code.
    executables: BTreeMap<(usize, String), Arc<Runnable>>,
    handles: BTreeMap<u64, Handle>,
    packets_run: u64,
    counts: Replayed,
}

/// Runs a capture on an `agent` that has no buffers. A packet that does not end within the `control`'s timeout fails.
pub fn replay(
    file: impl Read,
    agent: &Agent,
    control: &mut Control,
    checking: Option<&Checking>,
) -> Result<Replayed, ReplayError> {
    let mut reader = Reader::new(file)?;
    let mut player = Player {
        agent,
        checking,
        buffers: BTreeMap::new(),
        live_bytes: 0,
        files: Vec::new(),
        executables: BTreeMap::new(),
        handles: BTreeMap::new(),
        packets_run: 0,
        counts: Replayed::default(),
    };

    loop {
        match reader.next()? {
            Record::Buffer {
                address,
                bytes,
                read_only,
            } => player.allocate(address, bytes, read_only)?,
            Record::Free { address } => player.free(address)?,
            Record::Input { address, bytes } => {
                player.page(PageKind::Input, address, bytes.into_vec())?
            }
            Record::Result { address, bytes } => {
                player.page(PageKind::Result, address, bytes.into_vec())?
            }
            Record::Compare => player.compare().map_err(ReplayError::Differs)?,
            Record::File {
                name,
                format,
                bytes,
            } => {
                let file = KernelFile::parse(name, format, bytes.into_vec())?;
                player.files.push(file);
            }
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

fn misfit(address: u64) -> String {
    format!("it has a record for {address:#x}, which does not fit its buffers")
}

impl Player<'_> {
    fn allocate(&mut self, address: u64, bytes: u64, read_only: u64) -> Result<(), String> {
        self.live_bytes = self.live_bytes.saturating_add(bytes);
        if self.live_bytes > MAX_MEMORY {
            return Err(format!(
                "its buffers are past the limit of {MAX_MEMORY} bytes"
            ));
        }

        // Packets and data hold addresses, so each buffer must come back at its own.
        let allocation = Allocation::zeroed(bytes).map_err(|error| error.to_string())?;
        let Some(buffer) = self
            .agent
            .memory
            .map_at(address, allocation.into(), read_only)
        else {
            return Err(misfit(address));
        };
        let pages = RecordedPages::default();
        self.buffers
            .insert(address, ReplayedBuffer { buffer, pages });
        Ok(())
    }

    fn free(&mut self, address: u64) -> Result<(), String> {
        let freed = self
            .buffers
            .remove(&address)
            .ok_or_else(|| misfit(address))?;
        self.live_bytes -= freed.buffer.allocation().len();
        Ok(())
    }

    fn page(&mut self, kind: PageKind, address: u64, bytes: Vec<u8>) -> Result<(), String> {
        // The record must be exactly one page of a live buffer.
        let memory = self.agent.memory.snapshot();
        let start = memory.region(address).ok_or_else(|| misfit(address))?.start;
        let offset = address.wrapping_sub(start);
        let Some(ReplayedBuffer { buffer, pages }) = self.buffers.get_mut(&start) else {
            return Err(misfit(address));
        };
        let allocation = buffer.allocation();
        if !offset.is_multiple_of(PAGE) || offset >= allocation.len() {
            return Err(misfit(address));
        }
        let mut room = [0; PAGE as usize];
        let current = read_page(allocation, offset, &mut room);
        if current.len() != bytes.len() {
            return Err(misfit(address));
        }

        if kind == PageKind::Input {
            allocation.write(offset, &bytes);
        } else if current == pages.page(offset, current.len()) {
            // Our packets left the page alone, so the host or another queue wrote it.
            self.counts.outside_pages += 1;
            allocation.write(offset, &bytes);
        } else {
            // The comparison that follows sees whether it does match.
            self.counts.matching_pages += 1;
        }
        pages.set(offset, bytes);
        Ok(())
    }

    /// Checks that all memory is as recorded.
    fn compare(&self) -> Result<(), Difference> {
        for (&address, ReplayedBuffer { buffer, pages }) in &self.buffers {
            let Some((page_offset, replayed)) = pages.next_change(buffer.allocation(), 0) else {
                continue;
            };

            let recorded = pages.page(page_offset, replayed.len());
            let at = (0..replayed.len())
                .find(|&at| recorded[at] != replayed[at])
                .expect("the page differs");
            return Err(Difference {
                packet: self.packets_run.saturating_sub(1),
                address,
                offset: page_offset + at as u64,
                recorded: recorded[at],
                replayed: replayed[at],
            });
        }
        Ok(())
    }

    /// Makes `handle` stand for a kernel, as it did for the queue.
    fn kernel(
        &mut self,
        handle: u64,
        file: usize,
        name: String,
        variant: Variant,
    ) -> Result<(), ReplayError> {
        let key = (file, name.clone());
        if !self.executables.contains_key(&key) {
            let executable = self.load_kernel(file, &name)?;
            self.executables
                .insert(key.clone(), Arc::new(Runnable::new(executable.into())));
        }

        // The old one goes first, since dropping it takes its value out of use.
        self.handles.remove(&handle);
        let object = Object::Kernel(Arc::downgrade(&self.executables[&key]), variant);
        self.handles
            .insert(handle, self.agent.register(handle, object));
        Ok(())
    }

    fn load_kernel(&self, file: usize, name: &str) -> Result<Executable, ReplayError> {
        let missing = || format!("it lacks the file of kernel `{name}`");
        let engine = &self.agent.engine;

        match self.files.get(file).ok_or_else(missing)? {
            KernelFile::Sfir(kernels) => {
                let kernel = kernels.iter().find(|kernel| kernel.name == name);
                Ok(Executable::new(kernel.ok_or_else(missing)?.clone(), engine))
            }
            KernelFile::CodeObject {
                object,
                image_address,
            } => {
                let mut kernels = object.metadata.kernels.iter();
                let position = kernels
                    .position(|kernel| kernel.name == name)
                    .ok_or_else(missing)?;

                // The image is a buffer of the capture, which keeps its address in range.
                if !self.buffers.contains_key(image_address) {
                    return Err(misfit(*image_address).into());
                }

                // What it prints was seen when it was captured.
                let silence: PrintfSink = Arc::new(|_| {});
                Ok(lift_kernel(
                    object,
                    position,
                    *image_address,
                    engine,
                    &silence,
                )?)
            }
        }
    }

    /// Waits and posts are passed over: what they ordered is in the inputs that follow them.
    fn packet(&mut self, words: &Words, control: &mut Control) -> Result<(), ReplayError> {
        let Packet { body, .. } = Packet::decode(words).map_err(|error| error.to_string())?;
        let index = self.packets_run;
        self.packets_run += 1;
        let inspection = self.checking.map(|checking| checking.of_packet(index));

        let result = match body {
            Body::Dispatch(dispatch) => self.agent.dispatch(&dispatch, words, control, inspection),
            Body::Agent { function, args, .. } => Command::decode(function, args)
                .and_then(|command| self.agent.apply(command, control, inspection)),
            Body::BarrierAnd(_) | Body::BarrierOr(_) => Ok(()),
        };
        result.map_err(|cause| {
            let title = title(&body, Some(self.agent));
            ReplayError::Halted(Halt {
                index,
                title,
                cause,
            })
        })
    }
}
