//! Writes a capture, on the consumer's thread.

use super::format::{self, Format, Halted, MAX_MEMORY, Record};
use super::shadow::{PAGE, Shadow};
use crate::output::{FileError, Output};
use crate::{Agent, Cause, Halt};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};
use wavejit_ir::Source;
use wavejit_memory::{Allocation, Region};
use wavejit_runtime::aql::{Body, Packet, Words};
use wavejit_runtime::{Executable, Failure, ReportKind};

pub(crate) struct Recorder {
    output: Output,
    /// A weak pointer tells the buffer from a later one at the same address.
    buffers: BTreeMap<u64, (Weak<Allocation>, Shadow)>,
    kernels: BTreeMap<u64, Weak<Executable>>,
    files: Vec<Weak<Source>>,
    /// Packets have run since memory was last recorded.
    in_run: bool,
}

impl Recorder {
    pub fn create(path: &Path) -> Result<Self, FileError> {
        let mut output = Output::create(path)?;
        output.write(format::write_header);
        let (buffers, kernels, files) = Default::default();
        Ok(Self {
            output,
            buffers,
            kernels,
            files,
            in_run: false,
        })
    }

    fn write(&mut self, record: &Record) {
        self.output.write(|file| format::write(file, record));
    }

    /// Records a packet that is about to run, after all that it needs.
    pub fn packet(&mut self, agent: &Agent, words: &Words, packet: &Packet) {
        if !std::mem::replace(&mut self.in_run, true) {
            self.memory(agent, |address, bytes| Record::Input { address, bytes });
        }
        if let Body::Dispatch(dispatch) = packet.body {
            self.kernel(agent, dispatch.kernel_object);
        }
        self.write(&Record::Packet(*words));
    }

    /// Ends the run, if there is one.
    pub fn results(&mut self, agent: &Agent) {
        if std::mem::take(&mut self.in_run) {
            self.memory(agent, |address, bytes| Record::Result { address, bytes });
            self.write(&Record::Compare);
        }
    }

    /// Brings the shadows up to date, and records how.
    fn memory(&mut self, agent: &Agent, page: fn(u64, ByteBuf) -> Record) {
        let memory = agent.memory.snapshot();
        let live_bytes: u64 = memory.regions().map(|region| region.allocation.len()).sum();
        if live_bytes > MAX_MEMORY {
            let why =
                format!("the device's buffers are past a capture's limit of {MAX_MEMORY} bytes");
            return self.output.write(|_| Err(io::Error::other(why)));
        }
        let mut kept = BTreeMap::new();
        for (address, known) in std::mem::take(&mut self.buffers) {
            if memory
                .region(address)
                .is_some_and(|now| Arc::as_ptr(now.allocation) == known.0.as_ptr())
            {
                kept.insert(address, known);
            } else {
                self.write(&Record::Free { address });
            }
        }
        for Region {
            start: address,
            allocation,
            read_only,
            ..
        } in memory.regions()
        {
            let (_, shadow) = kept.entry(address).or_insert_with(|| {
                self.write(&Record::Buffer {
                    address,
                    bytes: allocation.len(),
                    read_only,
                });
                (Arc::downgrade(allocation), Shadow::default())
            });
            let mut from = 0;
            while let Some((offset, bytes)) = shadow.next_change(allocation, from) {
                self.write(&page(address + offset, bytes.clone().into()));
                shadow.set(offset, bytes);
                from = offset + PAGE;
            }
        }
        self.buffers = kept;
    }

    fn kernel(&mut self, agent: &Agent, handle: u64) {
        // An unknown handle stays unknown in the replay.
        let Ok((executable, variant)) = agent.kernel(handle) else {
            return;
        };
        let known = self.kernels.insert(handle, Arc::downgrade(&executable));
        if known.is_some_and(|known| known.as_ptr() == Arc::as_ptr(&executable)) {
            return;
        }
        let (name, source) = (
            executable.kernel().name.clone(),
            &executable.kernel().source,
        );
        let file = self
            .files
            .iter()
            .position(|file| file.as_ptr() == Arc::as_ptr(source))
            .unwrap_or_else(|| {
                let (format, bytes) = match &executable.object {
                    Some((file, image)) => (Format::CodeObject(*image), &file[..]),
                    None if source.text.trim_start().starts_with('{') => {
                        (Format::SfirV1, source.text.as_bytes())
                    }
                    None => (Format::SfirText, source.text.as_bytes()),
                };
                self.write(&Record::File {
                    name: source.name.clone(),
                    format,
                    bytes: ByteBuf::from(bytes),
                });
                self.files.push(Arc::downgrade(source));
                self.files.len() - 1
            });
        self.write(&Record::Kernel {
            handle,
            file,
            name,
            variant,
        });
    }

    /// Ends the file. What a packet that failed left in memory is unspecified, so that is not recorded.
    pub fn finish(mut self, halt: Option<&Halt>) -> Result<(), FileError> {
        let halt = halt.map(|halt| {
            let message = match &halt.cause {
                Cause::Refused(why) | Cause::Timeout(why) => why.clone(),
                Cause::Kernel(_, Failure::Fault(report)) => report.title.clone(),
                Cause::Kernel(_, Failure::Compile(error)) => error.to_string(),
                Cause::Kernel(..) | Cause::Stopped => "the queue was stopped".into(),
            };
            let recurs =
                matches!(&halt.cause, Cause::Kernel(_, Failure::Fault(report)) if report.kind != ReportKind::Timeout);
            Halted { packet: halt.index, message, recurs }
        });
        self.write(&Record::End { halt });
        self.output.finish()
    }
}
