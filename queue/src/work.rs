//! Does the packets that touch memory, for a queue and for a replay. Nothing in a packet is trusted.

use crate::agent::Agent;
use crate::command::Command;
use crate::tensor::Tensor;
use std::sync::Arc;
use wavejit_ir::limits::MAX_KERNARG_BYTES;
use wavejit_ir::{Geometry, Kernel, Sharing};
use wavejit_memory::{Aim, Allocation, Snapshot};
use wavejit_runtime::aql::{KernelDispatch, Words, to_bytes, to_words};
use wavejit_runtime::byte_count;
use wavejit_runtime::{Control, Executable, Failure, Launch, LaunchError, Request, array_bytes};

/// A copy looks at the stop request after this many bytes.
const COPY_CHUNK: u64 = 1 << 16;

/// Why a packet did not complete.
#[derive(Debug)]
pub enum Cause {
    /// It makes no sense.
    Refused(String),
    /// It waited for this long enough.
    Timeout(String),
    /// Its kernel faulted, ran out of time or could not be compiled.
    Kernel(Arc<Kernel>, Failure),
    /// The queue was asked to stop.
    Stopped,
}

impl From<String> for Cause {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

/// Bytes of a live allocation.
pub(crate) struct Span<'a> {
    pub allocation: &'a Arc<Allocation>,
    pub offset: u64,
}

/// Finds `bytes` at `address`. `what` names them in the refusal.
pub(crate) fn locate<'a>(
    memory: &'a Snapshot,
    what: &str,
    address: u64,
    bytes: u64,
    written: bool,
) -> Result<Span<'a>, String> {
    let problem = match memory.aim(address) {
        Aim::Live(region) => match region.offset_of(address, bytes) {
            Some(offset) if written && offset < region.read_only => "is read-only".into(),
            Some(offset) => {
                let allocation = region.allocation;
                return Ok(Span { allocation, offset });
            }
            None => format!(
                "needs {} at offset {} of a buffer that has {}",
                byte_count(bytes),
                address.wrapping_sub(region.start) as i64,
                region.allocation.len()
            ),
        },
        Aim::Freed { .. } => format!("is at {address:#x}, in a buffer that has been dropped"),
        Aim::Nothing if address == 0 => "is a null pointer".into(),
        Aim::Nothing => {
            format!("is at the foreign address {address:#x}, which is in no buffer of this device")
        }
    };
    Err(format!("{what} {problem}"))
}

impl Agent {
    /// Whether `address` is in a live buffer, or just past its end.
    pub fn has_address(&self, address: u64) -> bool {
        locate(&self.memory.snapshot(), "", address, 0, false).is_ok()
    }

    pub(crate) fn dispatch(
        &self,
        packet: &KernelDispatch,
        words: &Words,
        control: &mut Control,
    ) -> Result<(), Cause> {
        let (executable, variant) = self.kernel(packet.kernel_object)?;
        let (kernel, memory) = (executable.kernel(), self.memory.snapshot());
        let fixed = array_bytes(kernel, Sharing::Group, 0) as u32;
        let group_bytes = packet.group_bytes.checked_sub(fixed).ok_or_else(|| {
            format!(
                "it has {fixed} bytes of group memory, but the packet gives {}",
                packet.group_bytes
            )
        })?;
        let geometry = Geometry {
            grid: packet.grid,
            workgroup: packet.workgroup.map(u32::from),
            offset: variant.offset,
            dimensions: packet.dimensions,
            wave_size: variant.wave_size,
        };
        let request = Request {
            geometry,
            group_bytes,
        };
        let launch = if let Some((arena, bytes)) = variant.arena {
            let bytes = bytes.min(MAX_KERNARG_BYTES + 1);
            let kernarg = read_kernarg(&memory, packet.kernarg, bytes, bytes)?;
            Launch::raw(
                kernel,
                request,
                locate(&memory, "the arena", arena, 0, true)?
                    .allocation
                    .clone(),
                &kernarg,
            )
        } else {
            let explicit = kernel
                .signature
                .params
                .iter()
                .map(|param| param.offset + param.size)
                .max();
            let kernarg = read_kernarg(
                &memory,
                packet.kernarg,
                explicit.unwrap_or(0),
                kernel.signature.kernarg_bytes,
            )?;
            // A kernel that prints gets a buffer, which would copy the table while this holds it.
            drop(memory);
            Launch::packed(&executable, request, kernarg, to_bytes(words), &self.memory)
        };
        self.launch(&executable, launch, control)
    }

    fn launch(
        &self,
        executable: &Executable,
        launch: Result<Launch, LaunchError>,
        control: &mut Control,
    ) -> Result<(), Cause> {
        let launch = launch.map_err(|error| error.to_string())?;
        executable
            .run(launch, &self.workers, control)
            .map_err(|failure| match failure {
                Failure::Cancelled => Cause::Stopped,
                failure => Cause::Kernel(executable.kernel().clone(), failure),
            })
    }

    /// Does what `command` does to memory, which for some is nothing.
    pub(crate) fn apply(&self, command: Command, control: &mut Control) -> Result<(), Cause> {
        match command {
            Command::WriteWord {
                address,
                value,
                size: size @ (1 | 2 | 4 | 8),
            } => {
                let memory = self.memory.snapshot();
                let word = locate(&memory, "the word", address, size, true)?;
                word.allocation
                    .write(word.offset, &value.to_le_bytes()[..size as usize]);
                Ok(())
            }
            Command::WriteWord { size, .. } => {
                Err(format!("a word has 1, 2, 4 or 8 bytes, not {size}").into())
            }
            Command::Copy { to, from, bytes } => self.copy(to, from, bytes, control),
            Command::Tensor {
                tensor,
                block,
                words,
            } => self.tensor(tensor, block, words, control),
            _ => Ok(()),
        }
    }

    fn copy(&self, to: u64, from: u64, bytes: u64, control: &Control) -> Result<(), Cause> {
        let memory = self.memory.snapshot();
        let source = locate(&memory, "the source", from, bytes, false)?;
        let target = locate(&memory, "the destination", to, bytes, true)?;
        let (mut chunk, chunks) = (
            vec![0; bytes.min(COPY_CHUNK) as usize],
            bytes.div_ceil(COPY_CHUNK),
        );
        for n in 0..chunks {
            if control.is_cancelled() {
                return Err(Cause::Stopped);
            }
            // Backwards when copying upwards, so that ranges may overlap.
            let start = COPY_CHUNK * if to > from { chunks - 1 - n } else { n };
            let chunk = &mut chunk[..(bytes - start).min(COPY_CHUNK) as usize];
            source.allocation.read(source.offset + start, chunk);
            target.allocation.write(target.offset + start, chunk);
        }
        Ok(())
    }

    fn tensor(
        &self,
        tensor: Tensor,
        block: u64,
        words: [u32; 6],
        control: &mut Control,
    ) -> Result<(), Cause> {
        let (memory, mut bytes) = (self.memory.snapshot(), [0; 64]);
        let block = locate(&memory, "the parameter block", block, 64, false)?;
        block.allocation.read(block.offset, &mut bytes);
        let (plan, addresses) = (
            tensor.plan(words)?,
            to_words(&bytes).expect("a block has 64 bytes"),
        );
        plan.check(&addresses, &memory)?;
        let executable = self.tensor_kernels.get(plan.kernel, &self.engine);
        let (request, kernarg) = plan.launch(executable.kernel(), &addresses, words);
        self.launch(
            executable,
            Launch::packed(executable, request, kernarg, [0; 64], &self.memory),
            control,
        )
    }
}

/// Copies an argument block of `bytes`, of which the first `needed` must exist and the rest count as zeros.
fn read_kernarg(
    memory: &Snapshot,
    address: u64,
    needed: u32,
    bytes: u32,
) -> Result<Vec<u8>, String> {
    let mut kernarg = vec![0; bytes as usize];
    if needed > 0 || address != 0 {
        let block = locate(memory, "the argument block", address, needed.into(), false)?;
        let present = (block.allocation.len() - block.offset).min(bytes.into());
        block
            .allocation
            .read(block.offset, &mut kernarg[..present as usize]);
    }
    Ok(kernarg)
}
