//! Does the packets that touch memory, for a queue and for a replay. Nothing in a packet is trusted.

use crate::agent::{Agent, Arena};
use crate::checking::Inspection;
use crate::command::Command;
use crate::tensor::{OperandAddresses, Tensor, TensorWords};
use std::sync::Arc;
use wavejit_checker::CheckError;
use wavejit_ir::limits::MAX_KERNARG_BYTES;
use wavejit_ir::{Geometry, Kernel, Sharing};
use wavejit_memory::{Aim, Allocation, Snapshot};
use wavejit_runtime::aql::{KernelDispatch, PACKET_BYTES, Words, to_bytes, to_words};
use wavejit_runtime::{Control, Failure, Launch, LaunchError, Request, array_bytes, byte_count};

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
    /// Its kernel could not be checked to its end.
    Unchecked(Arc<Kernel>, CheckError),
    /// The queue was asked to stop.
    Stopped,
}

impl From<String> for Cause {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

impl From<LaunchError> for Cause {
    fn from(error: LaunchError) -> Self {
        Self::Refused(error.to_string())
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

    /// Runs a kernel dispatch. `words` is the whole packet, which machine code can read.
    pub(crate) fn dispatch(
        &self,
        packet: &KernelDispatch,
        words: &Words,
        control: &mut Control,
        inspection: Option<Inspection<'_>>,
    ) -> Result<(), Cause> {
        let (executable, variant) = self.kernel(packet.kernel_object)?;
        let kernel = executable.kernel();

        // A packet counts the kernel's own group memory, and a request does not.
        let fixed = array_bytes(kernel, Sharing::Group, 0) as u32;
        let Some(group_bytes) = packet.group_bytes.checked_sub(fixed) else {
            let given = packet.group_bytes;
            let why = format!("it has {fixed} bytes of group memory, but the packet gives {given}");
            return Err(Cause::Refused(why));
        };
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

        let launch = match variant.arena {
            Some(arena) => self.raw_launch(kernel, request, arena, packet.kernarg)?,
            None => {
                // The producer need not make room for the hidden arguments, which the launch fills in.
                let signature = &kernel.signature;
                let ends = signature
                    .params
                    .iter()
                    .map(|param| param.offset + param.size);
                let explicit_bytes = ends.max().unwrap_or(0);
                let kernarg =
                    self.read_kernarg(packet.kernarg, explicit_bytes, signature.kernarg_bytes)?;
                Launch::packed(&executable, request, kernarg, to_bytes(words), &self.memory)?
            }
        };
        executable.run(launch, &self.workers, control, inspection)
    }

    fn raw_launch(
        &self,
        kernel: &Kernel,
        request: Request,
        arena: Arena,
        kernarg_address: u64,
    ) -> Result<Launch, Cause> {
        // One byte past the limit is enough for the launch to refuse it.
        let bytes = arena.kernarg_bytes.min(MAX_KERNARG_BYTES + 1);
        let kernarg = self.read_kernarg(kernarg_address, bytes, bytes)?;

        let memory = self.memory.snapshot();
        let arena = locate(&memory, "the arena", arena.address, 0, true)?;
        Ok(Launch::raw(
            kernel,
            request,
            arena.allocation.clone(),
            &kernarg,
        )?)
    }

    /// Copies an argument block of `bytes`, of which the first `needed` must exist and the rest count as zeros.
    fn read_kernarg(&self, address: u64, needed: u32, bytes: u32) -> Result<Vec<u8>, String> {
        let mut kernarg = vec![0; bytes as usize];
        if needed == 0 && address == 0 {
            return Ok(kernarg);
        }

        // The snapshot must not outlive this: a kernel that prints gets a buffer, which would then copy the table.
        let memory = self.memory.snapshot();
        let block = locate(&memory, "the argument block", address, needed.into(), false)?;
        let present = (block.allocation.len() - block.offset).min(bytes.into());
        block
            .allocation
            .read(block.offset, &mut kernarg[..present as usize]);
        Ok(kernarg)
    }

    /// Does what `command` does to memory, which for some is nothing.
    pub(crate) fn apply(
        &self,
        command: Command,
        control: &mut Control,
        inspection: Option<Inspection<'_>>,
    ) -> Result<(), Cause> {
        match command {
            Command::WriteWord {
                address,
                value,
                size,
            } => self.write_word(address, value, size),
            Command::Copy { to, from, bytes } => self.copy(to, from, bytes, control),
            Command::Tensor {
                tensor,
                block,
                words,
            } => self.tensor(tensor, block, words, control, inspection),
            _ => Ok(()),
        }
    }

    fn write_word(&self, address: u64, value: u64, size: u64) -> Result<(), Cause> {
        if !matches!(size, 1 | 2 | 4 | 8) {
            return Err(format!("a word has 1, 2, 4 or 8 bytes, not {size}").into());
        }

        let memory = self.memory.snapshot();
        let word = locate(&memory, "the word", address, size, true)?;
        word.allocation
            .write(word.offset, &value.to_le_bytes()[..size as usize]);
        Ok(())
    }

    fn copy(&self, to: u64, from: u64, bytes: u64, control: &Control) -> Result<(), Cause> {
        let memory = self.memory.snapshot();
        let source = locate(&memory, "the source", from, bytes, false)?;
        let target = locate(&memory, "the destination", to, bytes, true)?;

        let chunks = bytes.div_ceil(COPY_CHUNK);
        for step in 0..chunks {
            if control.is_cancelled() {
                return Err(Cause::Stopped);
            }

            // Backwards when copying upwards, so that the ranges may overlap.
            let index = if to > from { chunks - 1 - step } else { step };
            let start = index * COPY_CHUNK;
            let end = bytes.min(start + COPY_CHUNK);
            let chunk = source.offset + start..source.offset + end;
            target
                .allocation
                .copy_from(target.offset + start, source.allocation, chunk);
        }
        Ok(())
    }

    fn tensor(
        &self,
        tensor: Tensor,
        block: u64,
        words: TensorWords,
        control: &mut Control,
        inspection: Option<Inspection<'_>>,
    ) -> Result<(), Cause> {
        let memory = self.memory.snapshot();
        let mut bytes = [0; size_of::<OperandAddresses>()];
        let block = locate(
            &memory,
            "the parameter block",
            block,
            bytes.len() as u64,
            false,
        )?;
        block.allocation.read(block.offset, &mut bytes);
        let addresses = to_words(&bytes).expect("a block is as long as a packet");

        // Staging checked these too, but a packet may be made by hand, and its block may have changed since.
        let plan = tensor.plan(words)?;
        plan.check(&addresses, &memory)?;

        let executable = self
            .tensor_kernels
            .get(plan.file, plan.weights, &self.engine);
        let request = plan.request(executable.kernel());
        let kernarg = plan.kernarg(executable.kernel(), &addresses, words);
        let unread_packet = [0; PACKET_BYTES];
        let launch = Launch::packed(executable, request, kernarg, unread_packet, &self.memory)?;
        executable.run(launch, &self.workers, control, inspection)
    }
}
