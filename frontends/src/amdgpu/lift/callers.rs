//! Finds the functions that are not inlined, and that only one chain of calls can lead to.
//!
//! Their places name all their callers. So a report needs no call record for them, and it has none
//! for an instruction that ran at a time which nobody noted.

use crate::amdgpu::flow::{Entry, Fragment, Program};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use wavejit_ir::calls::Caller;

/// Each function has its own copy of its chain, so long chains would take quadratic memory.
const MAX_CHAIN: usize = 32;

/// The only chain of calls to each function that has one, by the function's entry.
pub(super) struct KnownCallers(FxHashMap<u32, Arc<[Caller]>>);

impl KnownCallers {
    /// `fragments` are in the order that [`Program::fragments`] gives, with a caller before what only
    /// it calls.
    pub fn of(program: &Program, fragments: &[Fragment]) -> Self {
        let functions = (fragments.iter()).filter(|it| matches!(it.entry, Entry::Function(_)));
        let real_calls = |fragment: &Fragment<'_>| -> Vec<(u32, Option<u32>)> {
            let sites = fragment.function.sites.iter();
            let calls = sites.filter(|site| program.is_real_call(site));
            calls.map(|site| (site.offset, site.target)).collect()
        };

        let mut is_open = sharing_code(fragments);
        let mut called = FxHashSet::default();
        for (_, callee) in functions.clone().flat_map(real_calls) {
            is_open.extend(callee.filter(|&callee| !called.insert(callee)));
        }
        if let Some(indirect) = program.sites().find(|site| site.is_indirect()) {
            is_open.extend(program.callees(indirect));
        }

        let kernel = entry_of(&fragments[0]);
        let mut chains = FxHashMap::<u32, Arc<[Caller]>>::default();
        if !is_open.contains(&kernel) && !called.contains(&kernel) {
            chains.insert(kernel, Arc::default());
        }
        for caller in functions {
            let chain = chains.get(&entry_of(caller)).cloned();
            let Some(chain) = chain.filter(|chain| chain.len() < MAX_CHAIN) else {
                continue;
            };
            for (call, callee) in real_calls(caller) {
                if let Some(callee) = callee.filter(|callee| !is_open.contains(callee)) {
                    chains.insert(callee, [&[Caller::At(call)], &*chain].concat().into());
                }
            }
        }
        Self(chains)
    }

    /// The calls that lead to `fragment`, innermost first.
    pub fn leading_to(&self, fragment: &Fragment) -> Arc<[Caller]> {
        let chain = self.0.get(&entry_of(fragment)).cloned();
        chain.unwrap_or_else(|| [Caller::Unknown].into())
    }
}

fn entry_of(fragment: &Fragment) -> u32 {
    fragment.function.sites[0].offset
}

/// The functions with a fragment that starts where another function's does. Either may run for both.
fn sharing_code(fragments: &[Fragment]) -> FxHashSet<u32> {
    let mut owners = FxHashMap::default();
    let mut sharing = FxHashSet::default();
    for fragment in fragments {
        if let Entry::Middle(offset) = fragment.entry
            && let Some(other) = owners.insert(offset, entry_of(fragment))
        {
            sharing.extend([other, entry_of(fragment)]);
        }
    }
    sharing
}
