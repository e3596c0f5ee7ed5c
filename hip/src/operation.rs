//! One piece of a stream's work. It has been checked, owns what it needs, and can run any number of times.

use crate::call::{Address, Result, contained};
use crate::copy::Transfer;
use crate::fill::Fill;
use crate::launch::KernelLaunch;
use crate::pitched::{PitchedCopy, PitchedFill};
use crate::runtime;
use crate::status::Status;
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
    pub fn run(&self) {
        if let Err(status) = contained(|| self.attempt()) {
            runtime::halt(status);
        }
    }

    fn attempt(&self) -> Result {
        match self {
            Self::Launch(launch) => launch.run()?,
            Self::Copy(transfer) => transfer.run()?,
            Self::Upload { to, bytes } => crate::copy::upload(*to, bytes)?,
            Self::Fill(fill) => fill.run()?,
            Self::PitchedCopy(copy) => copy.run()?,
            Self::PitchedFill(fill) => fill.run()?,
            Self::Callback(callback) => callback(runtime::health().into()),
            Self::Action(action) => action(),
            Self::Nothing => {}
        }
        Ok(())
    }
}
