//! A batch as its producer stages it: packets, their blocks, and what they keep alive.
//!
//! A *block* is the memory that a packet points to: a kernel's arguments, or a tensor command's addresses. It waits
//! here on the host until the batch is cached, or else is copied, at each publication, to the block of the packet's
//! slot.

use crate::agent::{Agent, Arena, Dispatchable, Variant};
use crate::command::Command;
use crate::tensor::{OperandAddresses, Tensor, TensorWords};
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use wavejit_ir::Sharing;
use wavejit_memory::{AllocError, Allocation, Buffer, Memory};
use wavejit_runtime::aql::{
    Body, COMPLETION_WORD, FIRST_ARG_WORD, KERNARG_WORD, KernelDispatch, NO_SIGNAL, Packet, Words,
    to_bytes,
};
use wavejit_runtime::{Launch, array_bytes};

/// The bytes of each slot's block. A larger argument block gets a buffer to itself.
pub(crate) const SLOT_BLOCK_BYTES: u64 = 512;
/// Blocks are aligned as hardware aligns arguments. That also makes them whole words, as the device writes them.
const BLOCK_ALIGN: usize = 16;
/// Repeats further apart than this are retained twice, which is cheaper than searching.
const RECENT: usize = 8;

/// What must outlive a batch's last packet.
#[derive(Clone, Default)]
pub(crate) struct Retained {
    buffers: Vec<Buffer>,
    others: Vec<Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone)]
struct StagedPacket {
    words: Words,
    block: Option<HostBlock>,
}

/// A block that has no device address yet.
#[derive(Clone)]
struct HostBlock {
    /// The word of the packet that is to point to it.
    pointer_word: usize,
    /// Its place in [`Stage::blocks`].
    bytes: Range<usize>,
}

/// Packets that no queue has seen. Publishing copies them, so they can be published again.
#[derive(Clone, Default)]
pub struct Stage {
    packets: Vec<StagedPacket>,
    blocks: Vec<u8>,
    /// Shared with the publications that are pending, and copied if it must change meanwhile.
    pub(crate) retained: Arc<Retained>,
}

/// Device memory that kernels cannot write.
pub(crate) fn constant_memory(memory: &Memory, bytes: u64) -> Result<Buffer, AllocError> {
    memory.map(Arc::new(Allocation::zeroed(bytes)?), bytes)
}

impl Stage {
    /// Its packets, with null pointers to the blocks that are not cached.
    pub fn packets(&self) -> impl ExactSizeIterator<Item = Words> {
        self.packets.iter().map(|staged| staged.words)
    }

    /// Empties it.
    pub fn clear(&mut self) {
        self.packets.clear();
        self.blocks.clear();
        self.retained = Arc::default();
    }

    /// Keeps `buffer` at its address for as long as these packets may run.
    pub fn hold_buffer(&mut self, buffer: &Buffer) {
        let mut recent = self.retained.buffers.iter().rev().take(RECENT);
        if !recent.any(|held| held.address() == buffer.address()) {
            Arc::make_mut(&mut self.retained)
                .buffers
                .push(buffer.clone());
        }
    }

    /// Keeps `object` alive for as long as these packets may run.
    pub fn hold(&mut self, object: &Arc<impl Any + Send + Sync>) {
        let mut recent = self.retained.others.iter().rev().take(RECENT);
        if !recent.any(|held| std::ptr::addr_eq(Arc::as_ptr(held), Arc::as_ptr(object))) {
            Arc::make_mut(&mut self.retained)
                .others
                .push(object.clone());
        }
    }

    /// Adds a packet that [`Packet::decode`] accepts.
    pub fn push_words(&mut self, words: Words) {
        self.packets.push(StagedPacket { words, block: None });
    }

    /// Adds a barrier or a control command.
    pub fn push(&mut self, body: impl Into<Body>) {
        self.push_words(Packet::from(body.into()).encode());
    }

    fn push_with_block(&mut self, body: Body, pointer_word: usize, block: &[u8]) {
        let start = self.blocks.len();
        let end = (start + block.len()).next_multiple_of(BLOCK_ALIGN);
        self.blocks.extend(block);
        self.blocks.resize(end, 0);

        self.packets.push(StagedPacket {
            words: Packet::from(body).encode(),
            block: Some(HostBlock {
                pointer_word,
                bytes: start..end,
            }),
        });
    }

    /// Gives the last packet a completion signal. If it has one, or there is none, a NOP carries it.
    pub fn complete_with(&mut self, signal: u64) {
        if let Some(last) = self.packets.last_mut()
            && last.words[COMPLETION_WORD] == NO_SIGNAL
        {
            last.words[COMPLETION_WORD] = signal;
            return;
        }

        let mut nop = Packet::from(Body::from(Command::Nop));
        nop.completion = signal;
        self.push_words(nop.encode());
    }

    /// Adds a tensor command, if its operands suit it.
    pub fn push_tensor(
        &mut self,
        agent: &Agent,
        tensor: Tensor,
        addresses: OperandAddresses,
        words: TensorWords,
    ) -> Result<(), String> {
        let plan = tensor.plan(words)?;
        plan.check(&addresses, &agent.memory.snapshot())?;

        let command = Command::Tensor {
            tensor,
            block: 0,
            words,
        };
        self.push_with_block(command.into(), FIRST_ARG_WORD, &to_bytes(&addresses));
        Ok(())
    }

    /// Adds a launch, if a packet can say it. The caller holds its kernel and its arguments' buffers.
    pub fn push_launch(
        &mut self,
        agent: &Agent,
        dispatchable: &Dispatchable,
        launch: &Launch,
        arena: Option<&Buffer>,
    ) -> Result<(), String> {
        let kernel = dispatchable.executable.kernel();
        let launch = launch.dispatch();
        let kernarg = launch.kernarg;
        let mut dispatch = KernelDispatch {
            private_bytes: array_bytes(kernel, Sharing::Private, 0) as u32,
            group_bytes: array_bytes(kernel, Sharing::Group, 0) as u32 + launch.group_bytes,
            ..KernelDispatch::of(&launch.geometry)
        };
        dispatch.validate().map_err(|error| error.to_string())?;

        // What the packet has no field for goes into the handle.
        let mut variant = Variant {
            wave_size: launch.geometry.wave_size,
            offset: launch.geometry.offset,
            arena: None,
        };
        if let Some(arena) = arena {
            self.hold_buffer(arena);
            variant.arena = Some(Arena {
                address: arena.address(),
                kernarg_bytes: kernarg.len() as u32,
            });
        }
        dispatch.kernel_object = self.kernel_handle(agent, dispatchable, variant);

        if kernarg.is_empty() {
            self.push(Body::Dispatch(dispatch));
        } else if kernarg.len() as u64 <= SLOT_BLOCK_BYTES {
            self.push_with_block(Body::Dispatch(dispatch), KERNARG_WORD, kernarg);
        } else {
            dispatch.kernarg = self
                .upload(&agent.memory, kernarg)
                .map_err(|error| error.to_string())?;
            self.push(Body::Dispatch(dispatch));
        }
        Ok(())
    }

    /// A handle for one variant of a kernel, which lasts as long as these packets may run.
    fn kernel_handle(&mut self, agent: &Agent, kernel: &Dispatchable, variant: Variant) -> u64 {
        if variant == Variant::usual(kernel.executable.kernel()) {
            return agent.kernel_handle(kernel);
        }

        let handle = Arc::new(agent.variant_handle(&kernel.executable, variant));
        self.hold(&handle);
        handle.value
    }

    /// Copies `bytes` to a new buffer that this holds, and gives its address.
    fn upload(&mut self, memory: &Memory, bytes: &[u8]) -> Result<u64, AllocError> {
        let buffer = constant_memory(memory, bytes.len() as u64)?;
        buffer.allocation().write(0, bytes);
        self.hold_buffer(&buffer);
        Ok(buffer.address())
    }

    /// Writes the blocks so far to the device, once, so that publishing copies only packets.
    pub fn cache(&mut self, agent: &Agent) -> Result<(), AllocError> {
        if self.blocks.is_empty() {
            return Ok(());
        }

        let address = self.upload(&agent.memory, &self.blocks.clone())?;
        for staged in &mut self.packets {
            if let Some(block) = staged.block.take() {
                staged.words[block.pointer_word] = address + block.bytes.start as u64;
            }
        }
        self.blocks.clear();
        Ok(())
    }

    /// The `n`th packet as it goes into a slot, after writing its block, if it has one, to `offset` in `slot_blocks`.
    pub(crate) fn place(&self, n: usize, slot_blocks: &Buffer, offset: u64) -> Words {
        let staged = &self.packets[n];
        let mut words = staged.words;
        if let Some(block) = &staged.block {
            slot_blocks
                .allocation()
                .write(offset, &self.blocks[block.bytes.clone()]);
            words[block.pointer_word] = slot_blocks.address() + offset;
        }
        words
    }
}
