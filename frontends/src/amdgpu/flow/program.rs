//! Finds the functions that a kernel can reach, and chooses how each is called.
//!
//! An *inlined* function is lifted again at each call. That runs fastest, but cannot recurse, and
//! the copies can multiply. A *shared* function is lifted once, and reached by *real* calls.
//!
//! A function can be inlined only if it makes no real call itself. All such functions are, if the
//! copies fit a budget that is linear in the size of the code. Otherwise the largest of those that
//! have several callers are shared, until the rest fit.

use super::fragments::{self, Fragment};
use super::graph::{Function, Site};
use super::structure;
use super::targets::AddressTaken;
use crate::amdgpu::{Image, Refusal};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most machine instructions in a kernel and the functions that it can reach.
pub(super) const MAX_INSTRUCTIONS: usize = 500_000;

/// Inlining may double a kernel, and add this many instructions besides.
const FREE_COPIED_INSTRUCTIONS: usize = 20_000;
/// Limits to try on the size of a function that is inlined more than once, its own inlined callees
/// included. The last copies nothing, and so always fits.
const COPY_LIMITS: [usize; 6] = [usize::MAX, 4096, 1024, 256, 64, 0];
/// An indirect call is inlined only if it has at most this many functions to choose among.
const MAX_INLINED_CHOICES: usize = 32;

/// How deep an inlined function and its callees may nest. The rest of the IR's limit is for the
/// caller and the dispatch loop.
const MAX_INLINED_NESTING: usize = 320;
/// What a call counts for in that, which also bounds the lifter's own recursion.
const NESTING_PER_CALL: usize = 5;

/// A kernel and its functions, each known by the offset of its entry.
pub struct Program {
    kernel: u32,
    functions: FxHashMap<u32, Function>,
    /// The functions that an indirect call may go to; none if the program has no such call.
    address_taken: Vec<u32>,
    /// The function that reports a failed assertion. A call of it is a trap.
    assert_fail: Option<u64>,
    inlining: Inlining,
}

/// The functions that are inlined.
#[derive(Default)]
struct Inlining(FxHashMap<u32, Extent>);

/// The measures of a function with its callees inlined.
#[derive(Clone, Copy)]
struct Extent {
    instructions: usize,
    nesting: usize,
}

impl Program {
    pub fn explore(
        image: &Image,
        kernel: u32,
        address_taken: &AddressTaken,
        assert_fail: Option<u64>,
    ) -> Result<Self, Refusal> {
        let mut program = Self {
            kernel,
            functions: FxHashMap::default(),
            address_taken: Vec::new(),
            assert_fail,
            inlining: Inlining::default(),
        };

        let mut instructions = 0;
        let mut work = vec![kernel];
        while let Some(entry) = work.pop() {
            if program.functions.contains_key(&entry) {
                continue;
            }
            let Some(function) = Function::explore(image, entry, MAX_INSTRUCTIONS - instructions)?
            else {
                return Err(format!(
                    "with the functions that it can call it has more than {MAX_INSTRUCTIONS} \
                     instructions, which is the limit"
                ));
            };
            instructions += function.sites.len();

            if program.address_taken.is_empty() && function.sites.iter().any(Site::is_indirect) {
                program.address_taken = address_taken.functions(image).to_vec();
                work.extend(&program.address_taken);
            }
            work.extend(program.calls(&function).filter_map(|site| site.target));
            program.functions.insert(entry, function);
        }

        program.choose_inlining(2 * instructions + FREE_COPIED_INSTRUCTIONS);
        Ok(program)
    }

    pub fn function(&self, entry: u32) -> &Function {
        &self.functions[&entry]
    }

    /// The instructions of all its functions.
    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        self.functions.values().flat_map(|function| &function.sites)
    }

    pub fn fails_assertion(&self, site: &Site) -> bool {
        site.target
            .is_some_and(|callee| self.assert_fail == Some(callee.into()))
    }

    /// The functions that the call at `site` may go to.
    pub fn callees<'a>(&'a self, site: &'a Site) -> &'a [u32] {
        match &site.target {
            Some(callee) => std::slice::from_ref(callee),
            None => &self.address_taken,
        }
    }

    /// Whether `site` is a call, or an indirect tail call, that is not inlined.
    pub fn is_real_call(&self, site: &Site) -> bool {
        if !site.is_call() {
            return site.is_indirect();
        }
        let callees = self.callees(site);
        let is_inlined = callees.len() <= MAX_INLINED_CHOICES
            && callees
                .iter()
                .all(|callee| self.inlining.0.contains_key(callee));
        !is_inlined && !self.fails_assertion(site)
    }

    pub fn has_real_calls(&self) -> bool {
        self.makes_real_calls(self.function(self.kernel))
    }

    /// The fragments of the kernel and of the shared functions. The kernel starts in the first.
    pub fn fragments(&self) -> Vec<Fragment<'_>> {
        let mut all = Vec::new();
        for entry in self.lifted_once() {
            let is_real_call = |site: &Site| self.is_real_call(site);
            all.extend(fragments::cut(self.function(entry), is_real_call));
        }
        all
    }

    fn calls<'a>(&self, function: &'a Function) -> impl Iterator<Item = &'a Site> {
        let sites = function.sites.iter();
        sites.filter(|site| site.is_call() && !self.fails_assertion(site))
    }

    fn makes_real_calls(&self, function: &Function) -> bool {
        function.sites.iter().any(|site| self.is_real_call(site))
    }

    /// The callees that might be inlined in the function at `entry`, once for each call.
    fn inlinable_callees(&self, entry: u32) -> impl Iterator<Item = u32> {
        self.calls(self.function(entry))
            .map(|site| self.callees(site))
            .filter(|callees| callees.len() <= MAX_INLINED_CHOICES)
            .flatten()
            .copied()
    }

    /// The kernel, and then the shared functions.
    fn lifted_once(&self) -> Vec<u32> {
        let mut entries = vec![self.kernel];
        let mut seen = FxHashSet::default();
        let mut has_indirect_call = false;

        let mut next = 0;
        while let Some(&entry) = entries.get(next) {
            next += 1;
            for site in &self.function(entry).sites {
                // All indirect calls have the same callees, so the first speaks for the rest.
                if !self.is_real_call(site) || (site.is_indirect() && has_indirect_call) {
                    continue;
                }
                has_indirect_call |= site.is_indirect();
                entries.extend(
                    self.callees(site)
                        .iter()
                        .filter(|&&callee| seen.insert(callee)),
                );
            }
        }
        entries
    }

    /// Inlines as much as keeps the lifted instructions within `budget`.
    fn choose_inlining(&mut self, budget: usize) {
        let order = self.callees_first();
        let mut call_counts: FxHashMap<u32, usize> = FxHashMap::default();
        for &entry in &order {
            for callee in self.inlinable_callees(entry) {
                *call_counts.entry(callee).or_default() += 1;
            }
        }

        for copy_limit in COPY_LIMITS {
            // In a cycle of calls, some function comes before its callee. That is not yet inlined,
            // so the call is real, and then so are the others in the cycle.
            self.inlining = Inlining::default();
            for &entry in &order {
                let extent = self.extent(entry);
                let is_cheap =
                    extent.instructions <= copy_limit || call_counts.get(&entry) == Some(&1);
                if is_cheap
                    && extent.nesting <= MAX_INLINED_NESTING
                    && !self.makes_real_calls(self.function(entry))
                {
                    self.inlining.0.insert(entry, extent);
                }
            }

            let sizes = self
                .lifted_once()
                .into_iter()
                .map(|entry| self.extent(entry).instructions);
            if sizes.fold(0, usize::saturating_add) <= budget {
                return;
            }
        }
    }

    fn extent(&self, entry: u32) -> Extent {
        let function = self.function(entry);
        let mut instructions = function.sites.len();
        let mut deepest_callee = 0;

        for site in self.calls(function).filter(|site| !self.is_real_call(site)) {
            for callee in self.callees(site) {
                let callee = self.inlining.0[callee];
                instructions = instructions.saturating_add(callee.instructions);
                deepest_callee = deepest_callee.max(callee.nesting);
            }
        }
        Extent {
            instructions,
            nesting: NESTING_PER_CALL + structure::nesting(&function.body.pieces) + deepest_callee,
        }
    }

    /// Every function, after those that it might inline unless they form a cycle with it.
    fn callees_first(&self) -> Vec<u32> {
        let mut roots: Vec<u32> = self.functions.keys().copied().collect();
        roots.sort_unstable();

        let mut order = Vec::new();
        let mut seen = FxHashSet::default();
        for root in roots {
            if !seen.insert(root) {
                continue;
            }
            let mut path = vec![(root, self.inlinable_callees(root))];
            while let Some((entry, callees)) = path.last_mut() {
                if let Some(callee) = callees.find(|&callee| seen.insert(callee)) {
                    path.push((callee, self.inlinable_callees(callee)));
                } else {
                    order.push(*entry);
                    path.pop();
                }
            }
        }
        order
    }
}
