//! What a kernel's barriers order.

use crate::Kernel;

/// In which memories every barrier of a kernel orders the stores before it with what follows.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Handover {
    pub group: bool,
    pub global: bool,
}

impl Handover {
    /// `kernel` is as it was lifted for checking.
    pub fn of(_kernel: &Kernel) -> Self {
        Self {
            group: true,
            global: true,
        }
    }
}
