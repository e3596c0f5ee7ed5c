//! The calls that the code of one plan makes.

use super::routine::Routine;
use crate::plan::{Call, Plan};

/// They must last as long as the code.
#[derive(Default)]
pub struct Calls {
    /// By the number that the code passes.
    pub all: Vec<Call>,
    /// The code holds the addresses of their sites.
    routines: Vec<Routine>,
}

/// The addresses that the call of a routine needs.
#[derive(Clone, Copy)]
pub struct Callee {
    /// That of a [`wavejit_routines::Entry`].
    pub entry: usize,
    pub site: usize,
}

impl Calls {
    /// Gives the call's number, and its routine if it does not go to the service.
    pub fn add(&mut self, call: &Call, plan: &Plan) -> (u32, Option<Callee>) {
        let number = self.all.len() as u32;
        self.all.push(call.clone());

        let routine = Routine::of(call, number, plan);
        let callee = routine.as_ref().map(|routine| Callee {
            entry: routine.entry,
            site: routine.site(),
        });
        self.routines.extend(routine);
        (number, callee)
    }
}
