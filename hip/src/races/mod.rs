//! Under `--check`, finds operations that race because nothing orders them.
//!
//! Each operation becomes a task of wavejit's [`Detector`]. `order` says which tasks it comes after, by what HIP
//! promises and not by what the scheduler happens to do. `origin` is what a report says of it, and `report` makes that.
//!
//! Noting what a kernel touches slows its check. So this begins only when the program first does something that can
//! leave work unordered: it makes a stream, uses a thread's own, or launches a graph.

pub mod order;
pub mod origin;
mod report;

use crate::call::{Address, Result};
use crate::copy::Transfer;
use crate::operation::Operation;
use crate::settings::settings;
use crate::{allocations, runtime};
use origin::{Label, Origin, Subject};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use wavejit::races::{Access, Detector, Task};
use wavejit::{Checks, Finding, Launch, Span};

static IS_LOOKING: AtomicBool = AtomicBool::new(false);

/// Whether the program runs under `--check`.
pub fn is_wanted() -> bool {
    settings().is_ok_and(|settings| settings.checks.is_some())
}

/// Notes that from now on the program can have unordered work.
pub fn begin() {
    if is_wanted() {
        IS_LOOKING.store(true, SeqCst);
    }
}

/// Whether new operations become tasks.
pub fn is_looking() -> bool {
    IS_LOOKING.load(SeqCst)
}

/// An operation's task. Dropping it ends that, if running it has not.
pub struct Tracked {
    detector: Arc<Detector<Label>>,
    task: Task,
    origin: Origin,
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.detector.end(&self.task);
    }
}

impl Tracked {
    fn label(&self, subject: Subject) -> Label {
        let origin = self.origin.clone();
        Label { subject, origin }
    }

    /// Checks a launch of the kernel called `name`, and reports its races with other operations.
    pub fn check(
        &self,
        name: &str,
        launch: &mut Launch<'_>,
        checks: &Checks,
    ) -> wavejit::Result<Vec<Finding>> {
        let label = self.label(Subject::Kernel(name.into()));
        let (findings, races) = self.detector.check(&self.task, label, launch, checks)?;
        races.into_iter().for_each(report::race);
        Ok(findings)
    }

    /// Runs an operation, and reports its races with others.
    pub fn run(&self, operation: &Operation) -> Result {
        let mut result = Ok(());
        let mut attempt = || result = operation.attempt();
        let mut accesses = Accesses::default();

        let subject = match operation {
            Operation::Launch(launch) => return launch.run(Some(self)),
            Operation::Action(_) | Operation::Nothing => return operation.attempt(),
            Operation::Callback(_) => {
                self.detector.call_host(&self.task, attempt);
                return result;
            }
            // Other tasks must be free to run while it waits, so it is noted afterwards.
            Operation::AwaitValue { at, size, .. } => {
                attempt();
                accesses.add(Access::AtomicRead, *at, *size);
                self.access(Subject::Value, &accesses, || {});
                return result;
            }
            Operation::WriteValue { to, bytes } => {
                accesses.add(Access::AtomicWrite, *to, bytes.len() as u64);
                Subject::Value
            }
            Operation::Upload { to, bytes } => {
                accesses.add(Access::Write, *to, bytes.len() as u64);
                Subject::Copy
            }
            Operation::Copy(transfer) => {
                accesses.add_transfer(transfer);
                Subject::Copy
            }
            Operation::PitchedCopy(copy) => {
                copy.rows().for_each(|row| accesses.add_transfer(&row));
                Subject::Copy
            }
            Operation::Fill(fill) => {
                accesses.add(Access::Write, fill.address, fill.len);
                Subject::Fill
            }
            Operation::PitchedFill(fill) => {
                for row in fill.rows() {
                    accesses.add(Access::Write, row.address, row.len);
                }
                Subject::Fill
            }
            Operation::Free { address, .. } => {
                accesses.add(Access::Free, *address, 1);
                Subject::Free
            }
        };
        self.access(subject, &accesses, attempt);
        result
    }

    fn access(&self, subject: Subject, accesses: &Accesses, body: impl FnOnce()) {
        let label = self.label(subject);
        let races = self.detector.access(&self.task, label, &accesses.0, body);
        races.into_iter().for_each(report::race);
    }
}

/// What an operation that is no kernel does to the device's buffers.
#[derive(Default)]
struct Accesses(Vec<(Access, Span)>);

impl Accesses {
    /// Pageable memory is left out. So is freed memory, of which the operation itself complains.
    fn add(&mut self, access: Access, address: Address, len: u64) {
        let address = allocations::find(address)
            .and_then(|found| Some(found.start + found.offset_of(address)?))
            .unwrap_or(address);
        if let Ok(device) = runtime::device()
            && let Ok(span) = device.span(address, len)
        {
            self.0.push((access, span));
        }
    }

    fn add_transfer(&mut self, transfer: &Transfer) {
        self.add(Access::Read, transfer.from.address, transfer.len);
        self.add(Access::Write, transfer.to.address, transfer.len);
    }
}
