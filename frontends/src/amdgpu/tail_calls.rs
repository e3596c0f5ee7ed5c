//! Recovers the frames of functions that have left by a tail call.
//!
//! Such a call is a mere jump, which leaves no trace while the kernel runs. But if a call goes to one
//! function and the wave is then found in another, there is usually one chain of jumps between them.

use super::Image;
use super::flow::Function;
use wavejit_ir::calls::Caller;

/// Longer chains are taken as unknown, as are those that go round.
const MAX_CHAIN: usize = 16;
/// As for a kernel with all its functions.
const MAX_INSTRUCTIONS: usize = 500_000;

/// The functions of an image, each known by its entry.
pub struct Functions<'a> {
    pub image: &'a Image,
    /// The entry of the function that an offset lies in.
    pub entry_of: &'a dyn Fn(u64) -> Option<u64>,
}

impl Functions<'_> {
    /// The tail calls, innermost first, between the instruction `call` and the function of `reached`.
    /// Gives nothing if it is not known where the call goes.
    pub fn between(&self, call: u32, reached: u64) -> Option<Vec<Caller>> {
        let caller = self.explore((self.entry_of)(call.into())?)?;
        let site = caller.sites.iter().find(|site| site.offset == call)?;
        let called = (self.entry_of)(site.target?.into())?;

        let mut reached = (self.entry_of)(reached)?;
        let mut chain = Vec::new();
        if reached == called {
            return Some(chain);
        }

        // A function's code includes all that it reaches by jumps.
        let callee = self.explore(called)?;
        while reached != called {
            let mut jumps = callee.sites.iter().filter(|site| {
                !site.is_call()
                    && site.target.is_some_and(|to| u64::from(to) == reached)
                    && (self.entry_of)(site.offset.into()) != Some(reached)
            });
            let only = jumps.next().filter(|_| jumps.next().is_none());
            let Some(jump) = only.filter(|_| chain.len() < MAX_CHAIN) else {
                chain.push(Caller::Unknown);
                break;
            };
            chain.push(Caller::At(jump.offset));
            reached = (self.entry_of)(jump.offset.into())?;
        }
        Some(chain)
    }

    fn explore(&self, entry: u64) -> Option<Function> {
        Function::explore(self.image, entry.try_into().ok()?, MAX_INSTRUCTIONS).ok()?
    }
}
