//! Probes: a call of the service, with the address in the form that an access would check.

use super::Lowering;
use super::check::Needs;
use crate::plan::Service;
use wavejit_ir::{Access, Value};

impl Lowering<'_> {
    pub fn probe(&mut self, site: u32, access: Option<&Access>, value: Option<Value>) {
        let mut operands: Vec<_> = value
            .map(|value| self.held(value).lanes.clone())
            .into_iter()
            .collect();
        let address = access.map(|access| {
            // Nothing uses the check itself, so its steps are removed from the plan.
            let checked = self.check(
                access,
                Needs {
                    writes: false,
                    one_by_one: false,
                    aligned: false,
                },
            );
            operands.splice(..0, [checked.base, checked.index.0]);
            (access.space, checked.index.1, checked.scale)
        });
        self.push_call(
            self.call(None, Service::Probe { site, address }, operands),
            None,
        );
    }
}
