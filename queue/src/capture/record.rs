//! Writes a capture, on the consumer's thread.

use super::format::{self, Format, Halted, MAX_MEMORY, Record};
use super::pages::{PAGE, RecordedPages};
use crate::checking::Runnable;
use crate::output::{FileError, Output};
use crate::{Agent, Cause, Halt};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};
use wavejit_ir::Source;
use wavejit_memory::{Allocation, Snapshot};
use wavejit_runtime::aql::{Body, Packet, Words};
use wavejit_runtime::module::SfirFormat;
use wavejit_runtime::{Executable, Failure, ReportKind};

pub(crate) struct Recorder {
    output: Output,
    /// By address.
    buffers: BTreeMap<u64, RecordedBuffer>,
    /// What the file says that each handle stands for.
    kernels: BTreeMap<u64, Weak<Runnable>>,
    /// By file number.
    files: Vec<Weak<Source>>,
    /// Packets have run since memory was last recorded.
    in_run: bool,
}

struct RecordedBuffer {
    /// Tells the buffer from a later one at the same address, without keeping it alive.
    identity: Weak<Allocation>,
    pages: RecordedPages,
}

impl Recorder {
    pub fn create(path: &Path) -> Result<Self, FileError> {
        let mut output = Output::create(path)?;
        output.write(format::write_header);
        Ok(Self {
            output,
            buffers: BTreeMap::new(),
            kernels: BTreeMap::new(),
            files: Vec::new(),
            in_run: false,
        })
    }

    fn write(&mut self, record: &Record) {
        self.output.write(|file| format::write(file, record));
    }

    /// Records a packet that is about to run, after all that it needs.
    pub fn packet(&mut self, agent: &Agent, words: &Words, packet: &Packet) {
        if !self.in_run {
            self.in_run = true;
            self.memory(agent, |address, bytes| Record::Input { address, bytes });
        }
        if let Body::Dispatch(dispatch) = packet.body {
            self.kernel(agent, dispatch.kernel_object);
        }
        self.write(&Record::Packet(*words));
    }

    /// Ends the run, if there is one.
    pub fn results(&mut self, agent: &Agent) {
        if self.in_run {
            self.in_run = false;
            self.memory(agent, |address, bytes| Record::Result { address, bytes });
            self.write(&Record::Compare);
        }
    }

    /// Records how the device's memory has changed since last time. `page_record` makes an input or a result.
    fn memory(&mut self, agent: &Agent, page_record: fn(u64, ByteBuf) -> Record) {
        let memory = agent.memory.snapshot();
        let live_bytes: u64 = memory.regions().map(|region| region.allocation.len()).sum();
        if live_bytes > MAX_MEMORY {
            let why =
                format!("the device's buffers are past a capture's limit of {MAX_MEMORY} bytes");
            self.output.write(|_| Err(io::Error::other(why)));
            return;
        }

        // Frees come first, since a new buffer may have the address of an old one.
        let mut buffers = self.take_survivors(&memory);
        for region in memory.regions() {
            let address = region.start;
            let allocation = region.allocation;
            let read_only = region.read_only;

            let buffer = buffers.entry(address).or_insert_with(|| {
                let bytes = allocation.len();
                self.write(&Record::Buffer {
                    address,
                    bytes,
                    read_only,
                });
                RecordedBuffer {
                    identity: Arc::downgrade(allocation),
                    pages: RecordedPages::default(),
                }
            });

            let mut from = 0;
            while let Some((offset, bytes)) = buffer.pages.next_change(allocation, from) {
                self.write(&page_record(address + offset, bytes.clone().into()));
                buffer.pages.set(offset, bytes);
                from = offset + PAGE;
            }
        }
        self.buffers = buffers;
    }

    /// Takes the recorded buffers that are still in `memory`, and records that the others are gone.
    fn take_survivors(&mut self, memory: &Snapshot) -> BTreeMap<u64, RecordedBuffer> {
        let mut survivors = BTreeMap::new();
        for (address, buffer) in std::mem::take(&mut self.buffers) {
            if let Some(region) = memory.region(address)
                && Arc::as_ptr(region.allocation) == buffer.identity.as_ptr()
            {
                survivors.insert(address, buffer);
            } else {
                self.write(&Record::Free { address });
            }
        }
        survivors
    }

    /// Records what `handle` stands for, unless the file says so already.
    fn kernel(&mut self, agent: &Agent, handle: u64) {
        // An unknown handle stays unknown in the replay.
        let Ok((executable, variant)) = agent.kernel(handle) else {
            return;
        };

        // The handle of machine code is an address, which a later module may have too.
        let previous = self.kernels.insert(handle, Arc::downgrade(&executable));
        if previous.is_some_and(|previous| previous.as_ptr() == Arc::as_ptr(&executable)) {
            return;
        }

        let file = self.file_number(&executable);
        let name = executable.kernel().name.clone();
        self.write(&Record::Kernel {
            handle,
            file,
            name,
            variant,
        });
    }

    /// The number of the file that a kernel came from, which is recorded the first time.
    fn file_number(&mut self, executable: &Executable) -> usize {
        let source = &executable.kernel().source;
        let is_source = |file: &Weak<Source>| file.as_ptr() == Arc::as_ptr(source);
        if let Some(number) = self.files.iter().position(is_source) {
            return number;
        }

        let (format, bytes) = match &executable.origin {
            Some(origin) => (
                Format::CodeObject(origin.image_address),
                &origin.object.image.file()[..],
            ),
            None => match SfirFormat::of(source) {
                SfirFormat::V1 => (Format::SfirV1, source.text.as_bytes()),
                SfirFormat::Text => (Format::SfirText, source.text.as_bytes()),
            },
        };
        self.write(&Record::File {
            name: source.name.clone(),
            format,
            bytes: ByteBuf::from(bytes),
        });
        self.files.push(Arc::downgrade(source));
        self.files.len() - 1
    }

    /// Ends the file. What a packet that failed left in memory is unspecified, so that is not recorded.
    pub fn finish(mut self, halt: Option<&Halt>) -> Result<(), FileError> {
        let halt = halt.map(halt_record);
        self.write(&Record::End { halt });
        self.output.finish()
    }
}

fn halt_record(halt: &Halt) -> Halted {
    let mut recurs = false;
    let message = match &halt.cause {
        Cause::Refused(why) | Cause::Timeout(why) => why.clone(),
        Cause::Kernel(_, Failure::Fault(report)) => {
            recurs = report.kind != ReportKind::Timeout;
            report.title.clone()
        }
        Cause::Kernel(_, Failure::Compile(error)) => error.to_string(),
        Cause::Unchecked(_, error) => error.to_string(),
        Cause::Kernel(_, Failure::Cancelled) | Cause::Stopped => "the queue was stopped".into(),
    };
    Halted {
        packet: halt.index,
        message,
        recurs,
    }
}
