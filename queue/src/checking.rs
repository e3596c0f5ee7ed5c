//! Checked dispatches: the kernels that a queue runs, and what its checks of them have found.

use crate::Cause;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use wavejit_checker::{CheckError, CheckSettings, CheckedKernel, Finding};
use wavejit_ir::Kernel;
use wavejit_runtime::{Control, Executable, Failure, Launch, Workers};

/// A kernel that can run plainly or checked. Every queue, and direct launches, share its compiled code.
pub(crate) struct Runnable {
    executable: Arc<Executable>,
    pub checked: CheckedKernel,
}

impl Runnable {
    pub fn new(executable: Arc<Executable>) -> Self {
        Self {
            checked: CheckedKernel::new(executable.clone()),
            executable,
        }
    }

    /// Runs a launch, which is checked if there is an `inspection`.
    pub fn run(
        &self,
        launch: Launch,
        workers: &Workers,
        control: &mut Control,
        inspection: Option<Inspection<'_>>,
    ) -> Result<(), Cause> {
        let kernel = self.executable.kernel();
        let failed = |failure| match failure {
            Failure::Cancelled => Cause::Stopped,
            failure => Cause::Kernel(kernel.clone(), failure),
        };
        let Some(Inspection { checking, packet }) = inspection else {
            return self
                .executable
                .run(launch, workers, control)
                .map_err(failed);
        };

        let checked = match self
            .checked
            .check(launch, checking.settings, workers, control)
        {
            Ok(checked) => checked,
            Err(CheckError::Stopped(failure)) => return Err(failed(failure)),
            Err(error) => return Err(Cause::Unchecked(kernel.clone(), error)),
        };
        let found = checked.findings.into_iter().map(|finding| Found {
            packet,
            kernel: kernel.clone(),
            finding,
        });
        checking
            .found
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(found);

        match checked.fault {
            Some(report) => Err(failed(Failure::Fault(Box::new(report)))),
            None => Ok(()),
        }
    }
}

impl Deref for Runnable {
    type Target = Executable;

    fn deref(&self) -> &Executable {
        &self.executable
    }
}

/// What the check of one packet found.
pub struct Found {
    /// The packet's index.
    pub packet: u64,
    /// The kernel that it ran.
    pub kernel: Arc<Kernel>,
    /// One of its findings.
    pub finding: Finding,
}

/// How a queue or a replay checks its kernels, and what it has found.
pub struct Checking {
    settings: CheckSettings,
    found: Mutex<Vec<Found>>,
}

/// The check of one packet.
#[derive(Clone, Copy)]
pub(crate) struct Inspection<'a> {
    checking: &'a Checking,
    packet: u64,
}

impl Checking {
    /// Nothing has been found yet.
    pub fn new(settings: CheckSettings) -> Self {
        Self {
            settings,
            found: Mutex::default(),
        }
    }

    pub(crate) fn of_packet(&self, packet: u64) -> Inspection<'_> {
        Inspection {
            checking: self,
            packet,
        }
    }

    /// What has been found since the last call, in the order of the packets.
    pub fn take(&self) -> Vec<Found> {
        std::mem::take(&mut self.found.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
