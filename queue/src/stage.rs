//! A batch as its producer stages it: packets, their parameter blocks, and what they keep alive.

use crate::agent::{Agent, Dispatchable, Variant};
use crate::command::Command;
use crate::tensor::Tensor;
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use wavejit_ir::Sharing;
use wavejit_memory::{AllocError, Allocation, Buffer, Memory};
use wavejit_runtime::aql::{Body, KernelDispatch, Packet, Words, to_bytes};
use wavejit_runtime::{Launch, array_bytes};

/// The bytes of each slot's rotating block. A larger argument block gets a buffer to itself.
pub(crate) const ROTATING_BYTES: u64 = 512;
/// Repeats further apart than this are held twice, which is cheaper than searching.
const RECENT: usize = 8;
/// Which word of a packet points to its block.
const KERNARG_WORD: usize = 5;
const DESCRIPTOR_WORD: usize = 2;

/// What must outlive a batch's last packet.
#[derive(Clone, Default)]
pub(crate) struct Held {
    buffers: Vec<Buffer>,
    others: Vec<Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone)]
struct Staged {
    words: Words,
    /// Which word is to point to which bytes of [`Stage::blocks`], once they are on the device.
    block: Option<(usize, Range<usize>)>,
}

/// Packets that no queue has seen. Publishing copies them, so they can be published again.
#[derive(Clone, Default)]
pub struct Stage {
    packets: Vec<Staged>,
    blocks: Vec<u8>,
    pub(crate) held: Arc<Held>,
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
        self.held = Arc::default();
    }

    /// Keeps `buffer` at its address for as long as these packets may run.
    pub fn hold_buffer(&mut self, buffer: &Buffer) {
        if !self
            .held
            .buffers
            .iter()
            .rev()
            .take(RECENT)
            .any(|held| held.address() == buffer.address())
        {
            Arc::make_mut(&mut self.held).buffers.push(buffer.clone());
        }
    }

    /// Keeps `object` alive for as long as these packets may run.
    pub fn hold(&mut self, object: &Arc<impl Any + Send + Sync>) {
        let same = |held| std::ptr::addr_eq(Arc::as_ptr(held), Arc::as_ptr(object));
        if !self.held.others.iter().rev().take(RECENT).any(same) {
            Arc::make_mut(&mut self.held).others.push(object.clone());
        }
    }

    /// Adds a packet that [`Packet::decode`] accepts.
    pub fn push_words(&mut self, words: Words) {
        self.packets.push(Staged { words, block: None });
    }

    /// Adds a barrier or a control command.
    pub fn push(&mut self, body: impl Into<Body>) {
        self.push_words(Packet::from(body.into()).encode());
    }

    fn push_with_block(&mut self, body: Body, pointer: usize, bytes: &[u8]) {
        let start = self.blocks.len();
        self.blocks.extend(bytes);
        // Whole words, as the device writes them, and aligned as hardware aligns an argument block.
        self.blocks
            .resize(self.blocks.len().next_multiple_of(16), 0);
        let block = Some((pointer, start..self.blocks.len()));
        self.packets.push(Staged {
            words: Packet::from(body).encode(),
            block,
        });
    }

    /// Gives the last packet a completion signal. If it has one, or there is none, a NOP carries it.
    pub fn complete_with(&mut self, signal: u64) {
        match self.packets.last_mut() {
            Some(Staged {
                words: [.., completion @ 0],
                ..
            }) => *completion = signal,
            _ => self.push_words(
                Packet {
                    completion: signal,
                    ..Body::from(Command::Nop).into()
                }
                .encode(),
            ),
        }
    }

    /// Adds a tensor command, if its operands suit it.
    pub fn push_tensor(
        &mut self,
        agent: &Agent,
        tensor: Tensor,
        block: Words,
        words: [u32; 6],
    ) -> Result<(), String> {
        tensor
            .plan(words)?
            .check(&block, &agent.memory.snapshot())?;
        self.push_with_block(
            Command::Tensor {
                tensor,
                block: 0,
                words,
            }
            .into(),
            DESCRIPTOR_WORD,
            &to_bytes(&block),
        );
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
        let executable = &dispatchable.executable;
        let (kernel, launch) = (executable.kernel(), launch.dispatch());
        let (geometry, kernarg) = (launch.geometry, launch.kernarg);
        let mut dispatch = KernelDispatch {
            private_bytes: array_bytes(kernel, Sharing::Private, 0) as u32,
            group_bytes: array_bytes(kernel, Sharing::Group, 0) as u32 + launch.group_bytes,
            ..KernelDispatch::of(&geometry)
        };
        dispatch.validate().map_err(|error| error.to_string())?;
        let arena = arena
            .inspect(|arena| self.hold_buffer(arena))
            .map(|arena| (arena.address(), kernarg.len() as u32));
        let variant = Variant {
            wave_size: geometry.wave_size,
            offset: geometry.offset,
            arena,
        };
        dispatch.kernel_object = if variant == Variant::usual(kernel) {
            agent.kernel_handle(dispatchable)
        } else {
            let (value, handle) = agent.variant_handle(executable, variant);
            self.hold(&Arc::new(handle));
            value
        };
        if kernarg.len() as u64 > ROTATING_BYTES {
            dispatch.kernarg = self
                .upload(&agent.memory, kernarg)
                .map_err(|error| error.to_string())?;
        }
        if dispatch.kernarg == 0 && !kernarg.is_empty() {
            self.push_with_block(Body::Dispatch(dispatch), KERNARG_WORD, kernarg);
        } else {
            self.push(Body::Dispatch(dispatch));
        }
        Ok(())
    }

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
            if let Some((pointer, bytes)) = staged.block.take() {
                staged.words[pointer] = address + bytes.start as u64;
            }
        }
        self.blocks.clear();
        Ok(())
    }

    /// The `n`th packet as it goes into a slot, after writing its block, if it has one, to `offset` in `rotating`.
    pub(crate) fn place(&self, n: usize, rotating: &Buffer, offset: u64) -> Words {
        let Staged {
            mut words,
            ref block,
        } = self.packets[n];
        if let Some((pointer, bytes)) = block {
            rotating
                .allocation()
                .write(offset, &self.blocks[bytes.clone()]);
            words[*pointer] = rotating.address() + offset;
        }
        words
    }
}
