//! Decides where calls and jumps through registers go, and which functions a pointer can lead to.
//!
//! Compilers make even a direct call by computing the callee's address. So a function counts as
//! *address-taken* only if data points to it, or if some code uses its address for more than a call
//! whose target is known. An indirect call may go to any such function of the code object, since
//! the pointer may come from the host or from another kernel.

use super::graph::{Block, End, Function, Site};
use super::pointers::{Pointer, Pointers};
use super::program::MAX_INSTRUCTIONS;
use crate::amdgpu::{Image, Refusal};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::sync::OnceLock;

/// Functions may share code, so exploring them all could take quadratic time. Real ones share little:
/// the search stops after this many instructions for each byte of the file.
const SEARCHED_INSTRUCTIONS_PER_BYTE: usize = 4;

/// Exploring a function takes each target from the first path to its instruction. This forgets those
/// on which the other paths disagree, and gives the `code_pointers` that are address-taken.
pub(super) fn settle(
    sites: &mut [Site],
    blocks: &[Block],
    ends: &[End],
    mut code_pointers: Vec<u32>,
    image: &Image,
) -> Result<Vec<u32>, Refusal> {
    if code_pointers.is_empty() {
        return Ok(code_pointers);
    }
    let starts = pointers_at_starts(sites, blocks, ends, image)?;

    let mut called = FxHashSet::default();
    let mut escaped = FxHashSet::default();
    // Whether the function uses a pointer that could be any of those that it computes.
    let mut lost_track = false;
    for (block, start) in blocks.iter().zip(starts) {
        let mut pointers = start.unwrap_or_default();
        for site in &mut sites[block.sites.clone()] {
            if site.goes_through_registers() {
                let on_all_paths = pointers.known_in_sgpr(site.decoded.first.instruction.src[0]);
                site.target = site.target.filter(|&target| on_all_paths == Some(target));
                called.extend(site.target);
                lost_track |= site.is_indirect();
            }

            for pointer in pointers.escaping(site) {
                match pointer {
                    Pointer::At(offset) => _ = escaped.insert(offset),
                    Pointer::Mixed => lost_track = true,
                }
            }
            pointers
                .step(site, image)
                .map_err(|why| site.refuse(&why))?;
        }
    }

    // The address of a long branch's target serves that branch alone.
    let jumps = sites.iter().filter(|site| site.ends_block());
    let jumped_to: FxHashSet<u32> = jumps.filter_map(|site| site.target).collect();
    code_pointers.retain(|pointer| {
        escaped.contains(pointer)
            || !called.contains(pointer)
            || (lost_track && !jumped_to.contains(pointer))
    });
    Ok(code_pointers)
}

/// What holds at the start of each block, over all the paths to it.
fn pointers_at_starts(
    sites: &[Site],
    blocks: &[Block],
    ends: &[End],
    image: &Image,
) -> Result<Vec<Option<Pointers>>, Refusal> {
    let mut starts = vec![None; blocks.len()];
    starts[0] = Some(Pointers::default());

    // In this order a block comes after its predecessors, so only loops need another sweep.
    let order = super::structure::reverse_postorder(ends);
    let mut is_stale = vec![true; blocks.len()];
    while order.iter().any(|&block| is_stale[block as usize]) {
        for &block in &order {
            let block = block as usize;
            if !std::mem::take(&mut is_stale[block]) {
                continue;
            }

            let mut pointers = starts[block].clone().unwrap_or_default();
            for site in &sites[blocks[block].sites.clone()] {
                pointers
                    .step(site, image)
                    .map_err(|why| site.refuse(&why))?;
            }
            for &target in ends[block].targets() {
                match &mut starts[target as usize] {
                    Some(start) => is_stale[target as usize] |= start.merge(&pointers),
                    unreached => *unreached = Some(pointers.clone()),
                }
            }
        }
    }
    Ok(starts)
}

/// The address-taken functions of a code object. Finding them means reading all of its code, so
/// that waits until a kernel has an indirect call.
pub struct AddressTaken {
    kernels: Vec<u32>,
    functions: OnceLock<Vec<u32>>,
}

impl AddressTaken {
    /// `kernels` has the entry of each kernel in the object.
    pub fn new(kernels: Vec<u32>) -> Self {
        Self {
            kernels,
            functions: OnceLock::new(),
        }
    }

    /// Their entries, in rising order.
    pub(super) fn functions(&self, image: &Image) -> &[u32] {
        self.functions.get_or_init(|| self.search(image))
    }

    fn search(&self, image: &Image) -> Vec<u32> {
        let mut taken: BTreeSet<u32> = image.pointed_to_code();
        let mut work: Vec<u32> = self.kernels.iter().chain(&taken).copied().collect();
        let mut seen = FxHashSet::default();
        let mut budget = image.file().len() * SEARCHED_INSTRUCTIONS_PER_BYTE;

        while let Some(entry) = work.pop() {
            if !seen.insert(entry) {
                continue;
            }
            // A function that cannot be explored never runs, and so gives out no pointers.
            let Ok(Some(function)) = Function::explore(image, entry, MAX_INSTRUCTIONS) else {
                continue;
            };
            let Some(left) = budget.checked_sub(function.sites.len()) else {
                break;
            };
            budget = left;

            let calls = function.sites.iter().filter(|site| site.is_call());
            work.extend(calls.filter_map(|site| site.target));
            work.extend(&function.address_taken);
            taken.extend(&function.address_taken);
        }
        taken.into_iter().collect()
    }
}
