//! Reports an access that has left its variable.

use super::Report;
use super::target::AccessTarget;
use wavejit_ir::{Fault, FaultCause, Kernel};
use wavejit_memory::Dispatch;

impl Report {
    /// The report of an access that is out of bounds of the piece `home` of the kernel's variables.
    pub fn of_overrun(kernel: &Kernel, dispatch: &Dispatch<'_>, fault: Fault, home: usize) -> Self {
        let mut report = Self::of_fault(kernel, dispatch, fault);
        if let FaultCause::OutOfBounds {
            kind,
            address,
            size,
            ..
        } = fault.cause
            && let Some(variables) = &kernel.signature.variables
            && let Some(target) =
                AccessTarget::variable(variables, &variables.pieces[home], address)
        {
            let explanation = target.explain(kind, size);
            report.title = format!("{} in kernel `{}`", explanation.what, kernel.name);
            report.detail = explanation.detail;
            report.access = Some(target.access(size));

            let landing = variables.piece_at(variables.offset_of(address));
            if let Some(name) = variables.pieces[landing].name().filter(|_| landing != home) {
                report.detail += &format!("; `{name}` lies there");
            }
        }
        report
    }
}
