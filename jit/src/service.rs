//! The exact paths: what generated code calls when a check fails, a fault is due or its fuel is gone.
//!
//! Library functions are calls too, since they are too long to emit.
//!
//! Generated code passes only the number of a [`Call`]. The plan says where that call's operands
//! are, and `state` reads them from the context.

mod access;
mod calls;
mod probe;
mod routine;
mod state;

pub use calls::{Callee, Calls};
pub use probe::Shortcut;

use crate::context;
use crate::plan::{Call, Service};
use crate::program::Compiled;
use access::LaneFault;
use state::State;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use wavejit_ir::{Fault, FaultCause, Loc, Op, Type};
use wavejit_memory::{Dispatch, Poll, Stop, Supervision};

/// The work between two polls, in lane operations.
pub const FULL_TANK: i64 = 8192;

/// What the service needs beside the context.
pub struct Environment<'a, 's> {
    pub compiled: &'a Compiled,
    pub dispatch: &'a Dispatch<'a>,
    pub poll: &'a mut Poll<'a>,
    pub supervision: &'a mut Supervision<'s>,
    pub workgroup: u64,
    pub stopped: Option<Stopped>,
}

/// Why a workgroup did not finish.
pub enum Stopped {
    Normally(Stop),
    /// A panic, as in `poll`, cannot unwind through generated code. The runner resumes it.
    ByPanic(Box<dyn Any + Send>),
}

impl Environment<'_, '_> {
    fn interrupt_unless(&self, goes_on: bool) -> Result<(), Stop> {
        if goes_on {
            Ok(())
        } else {
            Err(Stop::Interrupted(self.workgroup))
        }
    }
}

/// The entry from generated code.
///
/// # Safety
/// `context` must be the context of a running workgroup, whose environment nothing else is using.
pub unsafe extern "C" fn serve(context: *mut u8, number: u32) {
    // SAFETY: the runner stores the address of a live environment here, and does not touch it while
    // code runs.
    let environment = unsafe {
        let field = context.add(context::ENVIRONMENT as usize).cast::<u64>();
        &mut *std::ptr::with_exposed_provenance_mut::<Environment>(field.read() as usize)
    };
    let compiled = environment.compiled;
    if let Some(extension) = compiled.variant.capabilities.extension {
        extension.clear_upper_parts();
    }
    // SAFETY: the context has this size, and the generated code that shares it is waiting for this
    // call.
    let bytes = unsafe { std::slice::from_raw_parts_mut(context, compiled.total_bytes()) };
    let mut state = State::new(compiled, bytes);

    let number = number as usize;
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        if let Some(shortcut) = &compiled.shortcuts[number]
            && let Some(goes_on) = shortcut.take(&mut state, environment, number)
        {
            return environment.interrupt_unless(goes_on);
        }
        serve_call(&mut state, environment, &compiled.machine.calls.all[number])
    }));

    if let Ok(Err(Stop::Fault(fault))) = outcome {
        let local = compiled.arrays.within(state.bytes);
        environment.dispatch.note_calls(fault, &local);
    }
    environment.stopped = match outcome {
        Ok(Ok(())) => return,
        Ok(Err(stop)) => Some(Stopped::Normally(stop)),
        Err(panic) => Some(Stopped::ByPanic(panic)),
    };
    state.write(context::STOPPED as usize, size_of::<u32>(), 1);
}

/// It is kept out of line, so that a probe's shortcut does not pay for its stack frame.
#[inline(never)]
fn serve_call(state: &mut State, environment: &mut Environment, call: &Call) -> Result<(), Stop> {
    state.find_frame();
    let mask = state.scalar(call.mask, context::CALL_MASK);
    let (workgroup, wave) = (environment.workgroup, state.wave());
    let fault = |cause, lane| {
        Stop::Fault(Fault {
            cause,
            loc: call.loc,
            workgroup,
            wave,
            lane,
        })
    };

    match call.service {
        Service::Poll => {
            state.write(context::FUEL as usize, size_of::<i64>(), FULL_TANK as u64);
            let goes_on = (environment.poll)(workgroup);
            environment.interrupt_unless(goes_on)
        }
        Service::Probe { site, address, .. } => {
            let goes_on = state.probe(environment, call, site, address, mask);
            environment.interrupt_unless(goes_on)
        }
        Service::Access(ref access) => state
            .access(environment.dispatch, call, access, mask)
            .map_err(|LaneFault { cause, loc, lane }| {
                Stop::Fault(Fault {
                    cause,
                    loc,
                    workgroup,
                    wave,
                    lane: if access.by_wave { 0 } else { lane },
                })
            }),
        Service::Library(op, ty) => {
            library(state, call, op, ty, mask);
            Ok(())
        }
        Service::Matrix(_) => unreachable!("a routine makes every product"),
        Service::Trap(trap) => Err(fault(FaultCause::Trap(trap), mask.trailing_zeros())),
        Service::MaskedAtBarrier => Err(fault(FaultCause::MaskedAtBarrier, mask.trailing_zeros())),
        Service::DifferentBarrier => {
            let [waiting, ..] = state.operands(call, 0);
            let other = Loc(waiting as u32);
            Err(fault(FaultCause::DifferentBarrier { other }, 0))
        }
    }
}

fn library(state: &mut State, call: &Call, op: Op, ty: Type, mask: u128) {
    let output = state.slot(call.output.expect("a function has a result"));
    for lane in lanes_of(mask) {
        let [argument, ..] = state.operands(call, lane);
        let result = op.eval(ty, [argument, 0, 0]);
        state.write(output.lane(lane), output.size, result);
    }
}

/// The lanes of a mask, in order.
fn lanes_of(mut mask: u128) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let lane = mask.trailing_zeros();
        mask &= mask - 1;
        Some(lane)
    })
}
