//! Asynchronous work: HSA queues, signals, and built-in control and tensor commands.
//!
//! Stage packets in a [`Batch`] and publish it to a [`Queue`], whose thread runs them in order:
//!
//! ```
//! use std::time::Duration;
//! use wavejit::queue::{Batch, Eltwise, Queue};
//! use wavejit::{Device, Grid};
//!
//! let device = Device::new()?;
//! let saxpy = device.load("examples/saxpy.sfir")?.only_kernel()?;
//! let (x, out) = (device.upload(&[1f32, 2., 3.])?, device.zeros::<f32>(3)?);
//!
//! let mut batch = Batch::new(&device);
//! batch.dispatch(&saxpy, Grid::items(3), (&x, &x, &out, 2f32, 3u32))?;
//! batch.eltwise(&out, &out, Eltwise::Scale(10.))?;
//!
//! let queue = Queue::new(&device)?;
//! let ticket = queue.publish(&batch)?;
//! queue.wait(ticket, Duration::from_secs(60))?;
//! assert_eq!(out.read()?, [30., 60., 90.]);
//! # Ok::<(), wavejit::Error>(())
//! ```
//!
//! A pending packet keeps its kernel, buffers and signals alive. A packet that fails halts its queue and no other.
//! `docs/queues.md` is the manual.

mod batch;
mod matrix;
mod packet;
mod signal;
mod status;
mod tensor;

pub use batch::Batch;
pub use matrix::Matrix;
pub use packet::{Flaw, Kernarg, Packet, PacketKind};
pub use signal::{Condition, Group, Signal};
pub(crate) use status::halt_error;
pub use status::{State, Status};
pub use tensor::{Eltwise, GdnInputs, KvCache, Reduce};

use crate::{Checks, Device, Error, ErrorKind, Finding, Result};
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use wavejit_queue::{self as inner, Found, Incomplete, Settings, StartError, Unpublished};

/// The settings of a [`Queue`].
#[derive(Clone, Debug)]
#[must_use]
pub struct QueueBuilder {
    settings: Settings,
    checks: Checks,
}

impl Default for QueueBuilder {
    fn default() -> Self {
        let settings = Settings {
            capacity: 1024,
            kernel_timeout: Duration::from_secs(600),
            wait_timeout: Duration::from_secs(60),
            check: None,
            capture: None,
            timeline: None,
        };
        let checks = Checks::new();
        Self { settings, checks }
    }
}

impl QueueBuilder {
    /// Sets the slots in the ring, and so the longest batch: a power of two from 2 to 65,536, by default 1,024.
    pub fn capacity(mut self, capacity: usize) -> Self {
        self.settings.capacity = capacity;
        self
    }

    /// Halts the queue when a kernel or a tensor command has run this long; by default 600 seconds.
    pub fn kernel_timeout(mut self, kernel_timeout: Duration) -> Self {
        self.settings.kernel_timeout = kernel_timeout;
        self
    }

    /// Halts the queue when a packet has waited this long; by default 60 seconds. It also bounds a delay, and how
    /// long [`Queue::publish`] waits for room.
    pub fn wait_timeout(mut self, wait_timeout: Duration) -> Self {
        self.settings.wait_timeout = wait_timeout;
        self
    }

    /// Makes each kernel dispatch and tensor command a [checked launch](crate::Launch::check), whose findings
    /// [`Queue::take_findings`] gives. They do not halt the queue; a fault still does.
    pub fn check(mut self, checks: Checks) -> Self {
        self.settings.check = Some(checks.settings);
        Self { checks, ..self }
    }

    /// Records the queue's packets and kernels, and all of the device's memory, for `wavejit replay`. Each batch
    /// then costs two passes over that memory.
    pub fn capture(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.capture = Some(path.into());
        self
    }

    /// Writes when each packet ran, in Chrome's trace format.
    pub fn timeline(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.timeline = Some(path.into());
        self
    }

    /// Creates the queue's files, replacing any that exist, and starts its thread.
    pub fn build(self, device: &Device) -> Result<Queue> {
        let inner = inner::Queue::new(device.0.agent.clone(), self.settings).map_err(|error| {
            let kind = match error {
                StartError::Capacity(_) | StartError::SameFile => ErrorKind::Usage,
                StartError::Memory(_) | StartError::Thread(_) => ErrorKind::Memory,
                StartError::File(_) => ErrorKind::Io,
            };
            Error::new(kind, error)
        })?;
        Ok(Queue {
            inner,
            device: device.clone(),
            checks: self.checks,
        })
    }
}

/// Stands for one publication of a batch; see [`Queue::wait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(inner::Ticket);

impl Ticket {
    /// The index of the batch's last packet. A queue numbers its packets from 0.
    pub fn last_packet(&self) -> u64 {
        self.0.count - 1
    }
}

/// A ring of packets, and a thread that runs them in order. Any number of threads may publish to it.
///
/// Dropping it stops it at once, even inside a kernel, and joins its thread; [`Queue::finish`] lets it drain first.
pub struct Queue {
    inner: inner::Queue,
    device: Device,
    checks: Checks,
}

impl Queue {
    /// A queue with the default settings.
    pub fn new(device: &Device) -> Result<Self> {
        Self::builder().build(device)
    }

    /// Starts from the settings of [`Queue::new`].
    pub fn builder() -> QueueBuilder {
        QueueBuilder::default()
    }

    /// Copies a batch into the ring, whole and unmixed with others. If the ring is full, it waits for up to the
    /// queue's [wait timeout](QueueBuilder::wait_timeout).
    pub fn publish(&self, batch: &Batch) -> Result<Ticket> {
        self.publish_within(batch, self.inner.settings().wait_timeout)
    }

    /// Like [`Queue::publish`], but gives up with [`ErrorKind::QueueFull`] after `timeout`, which may be zero.
    /// After any error, nothing of the batch has been published.
    pub fn publish_within(&self, batch: &Batch, timeout: Duration) -> Result<Ticket> {
        if !batch.device.is(&self.device) {
            return Err(Error::new(
                ErrorKind::Usage,
                "the batch is for another device than the queue's",
            ));
        }

        match self.inner.publish(&batch.stage, timeout) {
            Ok(ticket) => Ok(Ticket(ticket)),
            Err(why) => Err(self.unpublished(why, batch.len(), timeout)),
        }
    }

    fn unpublished(&self, why: Unpublished, len: usize, timeout: Duration) -> Error {
        let capacity = self.inner.settings().capacity;
        let status = self.inner.status();
        match why {
            Unpublished::Size => {
                let message = format!(
                    "the batch has {len} packets, but it must have 1 to the queue's capacity, {capacity}"
                );
                Error::new(ErrorKind::Usage, message)
            }
            Unpublished::Full => {
                let message = format!(
                    "the ring of {capacity} had no room for {len} more within {timeout:?}: {status}"
                );
                Error::new(ErrorKind::QueueFull, message)
            }
            Unpublished::Closed => match &status.halt {
                Some(halt) => halt_error(halt),
                None => ended_early(&status),
            },
        }
    }

    /// Waits until a batch, and so every earlier one, is complete. A `timeout` of zero only looks.
    ///
    /// The error is that of the packet that halted the queue, with its index in [`Error::packet`]; or else
    /// [`ErrorKind::WaitTimeout`], which says how far the queue has got and leaves it running.
    pub fn wait(&self, ticket: Ticket, timeout: Duration) -> Result<()> {
        let result = self.inner.wait(ticket.0, timeout);
        result.map_err(|why| self.incomplete(why, ticket.last_packet(), timeout))
    }

    /// The error for a batch that ends with packet `last`.
    fn incomplete(&self, why: Incomplete, last: u64, timeout: Duration) -> Error {
        let nothing_ran = match why {
            Incomplete::Token => {
                return Error::new(ErrorKind::Usage, "the ticket's token is not this queue's");
            }
            Incomplete::Halted(halt) => return halt_error(&halt),
            Incomplete::Poison => true,
            Incomplete::Count => false,
        };

        // The queue may have ended without running anything, or since it was judged.
        let status = self.inner.status();
        if let Some(halt) = &status.halt
            && halt.index <= last
        {
            let error = halt_error(halt);
            return if nothing_ran {
                error.context("the queue never ran a packet")
            } else {
                error
            };
        }
        if status.state == inner::State::Exited && status.completed <= last {
            return ended_early(&status);
        }

        let what = if nothing_ran {
            "no packet has run to its end".into()
        } else {
            format!("packet {last} is not complete")
        };
        Error::new(
            ErrorKind::WaitTimeout,
            format!("{what} after {timeout:?}: {status}"),
        )
    }

    /// What it is doing, and how far it has got.
    pub fn status(&self) -> Status {
        Status(self.inner.status())
    }

    /// What a queue that [checks](QueueBuilder::check) has found since the last call, in the order of the packets.
    /// That includes all findings of the packets that are complete, and of one that has halted the queue.
    #[must_use]
    pub fn take_findings(&self) -> Vec<Finding> {
        findings(self.inner.take_found(), &self.checks)
    }

    /// Halts it at once, even inside a kernel or a wait, without waiting for that. Batches that are not complete
    /// fail with [`ErrorKind::Cancelled`].
    pub fn stop(&self) {
        self.inner.stop();
    }

    /// Lets it run all that has been published, for up to `timeout`, and then ends it. Unlike a drop, this reports
    /// a packet that failed or did not run, and a capture or timeline that could not be written.
    pub fn finish(mut self, timeout: Duration) -> Result<()> {
        let start = Instant::now();
        let published = self.inner.status().published;

        let mut drained = self
            .publish_within(Batch::new(&self.device).stop(), timeout)
            .and_then(|ticket| self.wait(ticket, timeout.saturating_sub(start.elapsed())));
        // The caller's own STOP may have come first, and then ours does not count.
        if self.inner.status().completed >= published {
            drained = Ok(());
        }

        // The files are finished whether or not it drained.
        let written = self.inner.join();
        drained?;
        written.map_err(|error| Error::new(ErrorKind::Io, error))
    }
}

/// The findings that `checks` does not suppress.
pub(crate) fn findings(found: Vec<Found>, checks: &Checks) -> Vec<Finding> {
    let findings = found.into_iter().map(|found| {
        let mut finding = Finding::new(&found.kernel, found.finding);
        finding.packet = Some(found.packet);
        finding
    });
    checks.sift(findings)
}

fn ended_early(status: &inner::Status) -> Error {
    Error::new(
        ErrorKind::Cancelled,
        format!(
            "the queue ended at the STOP in packet {}",
            status.completed - 1
        ),
    )
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.status()).finish()
    }
}
