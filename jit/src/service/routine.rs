//! The calls that go straight to a routine of `wavejit-routines`, and to the service only if that
//! gives up.

use crate::plan::{Call, Home, MatrixStep, Plan, Service, Slot};
use std::any::Any;
use wavejit_routines::{Entry, Place, matrix};

/// A routine, with the site of one step.
pub struct Routine {
    /// The address of an [`Entry`].
    pub entry: usize,
    site: Box<dyn Any + Send + Sync>,
}

impl Routine {
    fn new<Site: Any + Send + Sync>(entry: Entry<Site>, site: Site) -> Self {
        Self {
            entry: (entry as *const ()).expose_provenance(),
            site: Box::new(site),
        }
    }

    /// The routine for a call, if it has one. `number` is what the service knows the call by.
    pub fn of(call: &Call, number: u32, plan: &Plan) -> Option<Self> {
        if let Service::Matrix(step) = &call.service {
            return Some(Self::for_product(step, plan));
        }
        #[cfg(target_arch = "x86_64")]
        if let Service::Access(access) = &call.service {
            return scattered::routine(call, access, number, plan);
        }
        None
    }

    fn for_product(step: &MatrixStep, plan: &Plan) -> Self {
        let operands: Vec<_> = step.operands().map(|slot| place(plan, slot)).collect();
        let results: Vec<_> = step.results.iter().map(|&slot| place(plan, slot)).collect();
        let lanes = plan.variant.lanes() as usize;

        let site = matrix::Site::new(&step.product, &operands, &results, lanes);
        Self::new(site.entry(plan.variant.capabilities.extension), site)
    }

    /// The address of the site. It stays valid for as long as the routine lives, wherever that moves.
    pub fn site(&self) -> usize {
        (&raw const *self.site).expose_provenance()
    }
}

fn place(plan: &Plan, slot: Slot) -> Place {
    let (in_frame, offset) = match plan.slot(slot).home {
        Home::Context(offset) => (false, offset),
        Home::Frame(offset) => (true, offset),
        Home::Local | Home::Function | Home::Const(_) => {
            unreachable!("a call's slots are in memory")
        }
    };
    Place { in_frame, offset }
}

#[cfg(target_arch = "x86_64")]
mod scattered {
    use super::{Routine, place};
    use crate::context;
    use crate::plan::{Call, ExactAccess, Lanes, Plan};
    use wavejit_ir::AccessKind;
    use wavejit_routines::Wave;
    use wavejit_routines::scattered::Site;

    pub fn routine(call: &Call, exact: &ExactAccess, number: u32, plan: &Plan) -> Option<Routine> {
        let memory = exact.by_routine?;
        let mut slots = call.operands[1..].iter().map(|operand| match *operand {
            Lanes::Slot(slot) => slot,
            _ => unreachable!("a routine takes its indices and values in slots"),
        });
        let indices = slots.next().expect("an access has an index");
        let values: Vec<_> = slots.chain(call.output).chain(call.second_output).collect();

        let site = Site {
            memory,
            indices: place(plan, indices),
            index_type: exact.address.index_type,
            scale: exact.address.scale,
            cell: exact.location.cell,
            size: exact.size(),
            values: [values[0], values[values.len() - 1]].map(|slot| place(plan, slot)),
            lanes: plan.variant.slot_lanes(),
            exact: serve_exactly,
            number,
        };

        let extension = plan.variant.capabilities.extension;
        let extension = extension.expect("only then does the lowering choose a routine");
        Some(Routine::new(
            site.entry(extension, exact.kind == AccessKind::Write),
            site,
        ))
    }

    /// Passes the call's registers as generated code would, and calls the service.
    unsafe extern "C" fn serve_exactly(site: &Site, wave: Wave, base: u64, mask: u64) -> bool {
        let field = |offset: u32| wave.context.wrapping_add(offset as usize);

        // SAFETY: a routine runs in the context of a running workgroup, whose code waits for it.
        // These are aligned fields of that context.
        unsafe {
            let frame = wave.frame.expose_provenance() as u64;
            field(context::CALL_FRAME).cast::<u64>().write(frame);
            field(context::CALL_MASK).cast::<u64>().write(mask);
            field(context::call_scalar(0)).cast::<u64>().write(base);

            crate::service::serve(wave.context, site.number);
            field(context::STOPPED).cast::<u32>().read() != 0
        }
    }
}
