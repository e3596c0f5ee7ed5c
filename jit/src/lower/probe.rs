//! Probes: a call of the service, with the address in the form that an access would check.

use super::Lowering;
use super::check::Needs;
use super::values::LoweredValue;
use crate::plan::{Lanes, Service};
use wavejit_ir::{Access, Type, Value};

impl Lowering<'_> {
    pub fn probe(
        &mut self,
        site: u32,
        access: Option<&Access>,
        value: Option<Value>,
        is_answered: bool,
    ) -> Option<LoweredValue> {
        let mut operands = Vec::new();
        let mut address = None;
        if let Some(access) = access {
            // Nothing uses the check itself, so its steps are removed from the plan.
            let exact = self
                .check(access, &self.sum_of(access), Needs::default())
                .exact;
            operands.extend([exact.base, exact.index]);
            address = Some(exact.form);
        }
        if let Some(value) = value {
            operands.push(self.lowered(value).lanes.clone());
        }

        let call = self.call(
            None,
            Service::Probe {
                site,
                address,
                space: access.map(|access| access.space),
            },
            operands,
        );
        let output = is_answered.then(|| self.b.new_slot(Type::U64));
        self.push_call(call, output);
        output.map(|slot| Lanes::Slot(slot).into())
    }
}
