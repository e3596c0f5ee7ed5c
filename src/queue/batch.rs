//! Staging: dispatches, barriers and control commands.

use super::{Group, Packet, Signal};
use crate::args::Form;
use crate::{Args, Buffer, Device, Element, Error, ErrorKind, Grid, Kernel, Launch, Result};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use wavejit_queue::{Command, Named, Stage};
use wavejit_runtime::Argument;
use wavejit_runtime::aql::{BARRIER_SIGNALS, Body, NO_SIGNAL};

/// Packets that are staged privately, to be [published](super::Queue::publish) together, any number of times.
///
/// Each method checks what it can at once, and after an error has added no packet. The batch, and then each
/// publication of it, keeps alive the kernels, buffers and signals that it was given.
#[derive(Clone)]
pub struct Batch {
    pub(super) device: Device,
    pub(super) stage: Stage,
}

pub(super) fn usage(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, message)
}

impl Batch {
    /// An empty batch for the queues of `device`.
    pub fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            stage: Stage::default(),
        }
    }

    /// The number of packets.
    pub fn len(&self) -> usize {
        self.stage.packets().len()
    }

    /// Whether there are no packets.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Empties it. What has been published is not affected.
    pub fn clear(&mut self) -> &mut Self {
        self.stage.clear();
        self
    }

    /// Its packets. A pointer to arguments or parameters is null until the batch is [cached](Batch::cache).
    pub fn packets(&self) -> impl ExactSizeIterator<Item = Packet> {
        self.stage
            .packets()
            .map(|words| Packet::of(words).expect("only valid packets are staged"))
    }

    /// Writes the arguments and parameters of the packets so far to the device, once. Otherwise each publication
    /// copies them into blocks that the queue reuses.
    pub fn cache(&mut self) -> Result<&mut Self> {
        self.stage
            .cache(&self.device.0.agent)
            .map_err(|error| Error::new(ErrorKind::Memory, error))?;
        Ok(self)
    }

    /// Adds a kernel dispatch, as [`Kernel::launch`] would run it. AQL forbids a grid that is smaller than the
    /// workgroup; [`Grid::items`] picks a workgroup that is not.
    pub fn dispatch<'a>(
        &mut self,
        kernel: &'a Kernel,
        grid: Grid,
        args: impl Into<Args<'a>>,
    ) -> Result<&mut Self> {
        self.launch(&kernel.configure(grid, args))
    }

    /// Adds a kernel dispatch with a wave size or group memory of its own. Timing out, cancelling, progress and
    /// scheduling are the queue's business, and a launch that asks for them is refused.
    pub fn launch(&mut self, launch: &Launch<'_>) -> Result<&mut Self> {
        let kernel = launch.kernel;
        if !kernel.device().is(&self.device) {
            return Err(kernel.refusal("it is on another device than the batch's"));
        }
        if launch.options.any_is_set() {
            return Err(kernel.refusal(
                "a queued launch takes no timeout, cancellation, progress or schedule seed",
            ));
        }
        if launch.is_cooperative {
            return Err(kernel.refusal("a queued launch cannot be cooperative; run it directly"));
        }

        let validated = launch.validate()?;
        let arena = if let Form::Arena(arena, _) = launch.args.0 {
            Some(arena)
        } else {
            None
        };
        let agent = &self.device.0.agent;
        let staged = self
            .stage
            .push_launch(agent, kernel.dispatchable(), &validated, arena);
        staged.map_err(|why| kernel.refusal(why))?;

        // The packet names these only by handle and by address.
        self.stage.hold(&kernel.module.0);
        if let Form::List(list) = &launch.args.0 {
            for argument in list {
                if let Argument::Buffer(buffer, _) = argument {
                    self.stage.hold_buffer(buffer);
                }
            }
        }
        Ok(self)
    }

    /// Adds a packet as it is. Nothing that it names is kept alive, and if something is gone when it runs, the
    /// queue halts.
    pub fn packet(&mut self, packet: Packet) -> &mut Self {
        self.stage.push_words(packet.words);
        self
    }

    /// Keeps a buffer alive that packets reach only by its address.
    pub fn hold<T: Element>(&mut self, buffer: &Buffer<T>) -> Result<&mut Self> {
        self.address("the buffer", &buffer.raw)?;
        Ok(self)
    }

    /// Subtracts 1 from `signal` once the packets so far are complete. It becomes the last packet's completion
    /// signal, or if that has one, a NOP's.
    pub fn signal(&mut self, signal: &Signal) -> Result<&mut Self> {
        let handle = self.handle("signal", &signal.0)?;
        self.stage.complete_with(handle);
        Ok(self)
    }

    /// Holds back later packets until each of up to five signals has been seen at 0.
    pub fn barrier_and(&mut self, signals: &[&Signal]) -> Result<&mut Self> {
        self.barrier(Body::BarrierAnd, signals, 0)
    }

    /// Holds back later packets until one of up to five signals is seen at 0.
    pub fn barrier_or(&mut self, signals: &[&Signal]) -> Result<&mut Self> {
        self.barrier(Body::BarrierOr, signals, 1)
    }

    fn barrier(
        &mut self,
        body: fn([u64; BARRIER_SIGNALS]) -> Body,
        signals: &[&Signal],
        fewest: usize,
    ) -> Result<&mut Self> {
        if !(fewest..=BARRIER_SIGNALS).contains(&signals.len()) {
            return Err(usage(format!(
                "this barrier takes {fewest} to {BARRIER_SIGNALS} signals, not {}",
                signals.len()
            )));
        }
        let mut handles = [NO_SIGNAL; BARRIER_SIGNALS];
        for (handle, signal) in handles.iter_mut().zip(signals) {
            *handle = self.handle("signal", &signal.0)?;
        }
        Ok(self.push(body(handles)))
    }

    /// NOP: does nothing.
    pub fn nop(&mut self) -> &mut Self {
        self.push(Command::Nop)
    }

    /// DELAY: pauses for `time`, which must be within the queue's wait timeout.
    pub fn delay(&mut self, time: Duration) -> &mut Self {
        self.push(Command::Delay(time))
    }

    /// STOP: ends the queue. Later packets do not run.
    pub fn stop(&mut self) -> &mut Self {
        self.push(Command::Stop)
    }

    /// WRITE_WORD: sets one element.
    pub fn write_word<T: Element>(
        &mut self,
        buffer: &Buffer<T>,
        index: usize,
        value: T,
    ) -> Result<&mut Self> {
        let address = buffer.offset(index, 1)? + self.address("the buffer", &buffer.raw)?;
        let size = size_of::<T>();
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(bytemuck::bytes_of(&value));
        Ok(self.push(Command::WriteWord {
            address,
            value: u64::from_le_bytes(bytes),
            size: size as u64,
        }))
    }

    /// COPY: copies the elements `range` of `from` into `to`, from index `at` on. They may overlap.
    pub fn copy<T: Element>(
        &mut self,
        to: &Buffer<T>,
        at: usize,
        from: &Buffer<T>,
        range: Range<usize>,
    ) -> Result<&mut Self> {
        let count = range
            .end
            .checked_sub(range.start)
            .ok_or_else(|| usage(format!("{range:?} runs backwards")))?;
        let to = to.offset(at, count)? + self.address("the destination", &to.raw)?;
        let from = from.offset(range.start, count)? + self.address("the source", &from.raw)?;
        Ok(self.push(Command::Copy {
            to,
            from,
            bytes: (count * size_of::<T>()) as u64,
        }))
    }

    /// SEM_POST: adds `amount` to a signal.
    pub fn sem_post(&mut self, signal: &Signal, amount: i64) -> Result<&mut Self> {
        let signal = self.handle("signal", &signal.0)?;
        Ok(self.push(Command::SemPost { signal, amount }))
    }

    /// SEM_WAIT: holds back later packets until a signal is at least `value`. The signal is not changed.
    pub fn sem_wait(&mut self, signal: &Signal, value: i64) -> Result<&mut Self> {
        let signal = self.handle("signal", &signal.0)?;
        Ok(self.push(Command::SemWait { signal, value }))
    }

    /// GROUP_POST: says that `member` of a group has reached `sequence`.
    pub fn group_post(&mut self, group: &Group, member: usize, sequence: u64) -> Result<&mut Self> {
        group.0.check_member(member as u64).map_err(usage)?;
        let group = self.handle("group", &group.0)?;
        Ok(self.push(Command::GroupPost {
            group,
            member: member as u64,
            sequence,
        }))
    }

    fn push(&mut self, body: impl Into<Body>) -> &mut Self {
        self.stage.push(body);
        self
    }

    /// Holds a buffer of this device, and gives its address.
    pub(super) fn address(&mut self, what: &str, buffer: &wavejit_memory::Buffer) -> Result<u64> {
        if !self.device.0.context.memory.owns(buffer) {
            return Err(usage(format!(
                "{what} is on another device than the batch's"
            )));
        }
        self.stage.hold_buffer(buffer);
        Ok(buffer.address())
    }

    /// Holds an object of this device, and gives its handle.
    fn handle<T: Send + Sync + 'static>(
        &mut self,
        what: &str,
        object: &Arc<Named<T>>,
    ) -> Result<u64> {
        if !self.device.0.agent.owns(object) {
            return Err(usage(format!(
                "the {what} is on another device than the batch's"
            )));
        }
        self.stage.hold(object);
        Ok(object.handle())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.packets()).finish()
    }
}
