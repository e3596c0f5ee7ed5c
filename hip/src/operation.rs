//! One piece of a stream's work. It has been checked, owns what it needs, and can run any number of times.

use crate::call::{Address, Result, contained};
use crate::call_site::CallSite;
use crate::copy::Transfer;
use crate::fill::Fill;
use crate::launch::KernelLaunch;
use crate::pitched::{PitchedCopy, PitchedFill};
use crate::races::Tracked;
use crate::status::Status;
use crate::{allocations, runtime};
use std::sync::Arc;

#[derive(Clone)]
pub enum Operation {
    Launch(KernelLaunch),
    Copy(Transfer),
    /// A copy to the device of bytes that were taken from the program when it asked for it.
    Upload {
        to: Address,
        bytes: Arc<[u8]>,
    },
    Fill(Fill),
    PitchedCopy(Arc<PitchedCopy>),
    PitchedFill(PitchedFill),
    /// `hipStreamWriteValue32` or its twin.
    WriteValue {
        to: Address,
        bytes: Arc<[u8]>,
    },
    /// `wait` returns once the `size` bytes at `at` have the value that the program asked for.
    AwaitValue {
        at: Address,
        size: u64,
        wait: Arc<dyn Fn() + Send + Sync>,
    },
    /// `hipFreeAsync`. It runs on a halted device too.
    Free {
        address: Address,
        freed_by: CallSite,
    },
    /// A function of the program's. It is told whether the device has halted, and runs even then.
    Callback(Arc<dyn Fn(Status) + Send + Sync>),
    /// Bookkeeping of ours, such as noting the time. It too runs on a halted device.
    Action(Arc<dyn Fn() + Send + Sync>),
    /// Only its place in the stream matters.
    Nothing,
}

impl Operation {
    /// Whether it must have a thread of ours. Programs expect that of their callbacks.
    pub fn needs_runner(&self) -> bool {
        matches!(self, Self::Callback(_))
    }

    /// Does the work. If that fails, the device halts.
    pub fn run(&self, tracked: Option<Box<Tracked>>) {
        let body = || match &tracked {
            Some(tracked) => tracked.run(self),
            None => self.attempt(),
        };
        if let Err(status) = contained(body) {
            runtime::halt(status);
        }
    }

    /// Does the work, and looks for no race with other operations.
    pub fn attempt(&self) -> Result {
        match self {
            Self::Launch(launch) => launch.run(None)?,
            Self::Copy(transfer) => transfer.run()?,
            Self::Upload { to, bytes } | Self::WriteValue { to, bytes } => {
                crate::copy::upload(*to, bytes)?
            }
            Self::Fill(fill) => fill.run()?,
            Self::PitchedCopy(copy) => copy.run()?,
            Self::PitchedFill(fill) => fill.run()?,
            Self::Callback(callback) => callback(runtime::health().into()),
            Self::Action(action) | Self::AwaitValue { wait: action, .. } => action(),
            // It is gone already if the device has been reset.
            Self::Free { address, freed_by } => {
                allocations::remove(*address, freed_by.clone()).unwrap_or(())
            }
            Self::Nothing => {}
        }
        Ok(())
    }
}
