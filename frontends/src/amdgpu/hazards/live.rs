//! Finds the writes whose values may be read.
//!
//! Loads that only warm a cache share a register, and it does not matter which of them lands last.
//! So overwriting a register too early is a mistake only if the new value is wanted.
//!
//! It is the usual backward analysis of live registers. A write of a whole register is taken to
//! replace it in every lane, which can only hide a mistake.

use super::footprint::{Footprints, GROUP_MEMORY, Width};
use super::graph::{Graph, Node};
use crate::amdgpu::instruction::Code;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// A bit for each register, and one for group memory.
type Live = [u64; GROUP_MEMORY as usize / 64 + 1];

/// The offset and the register of each such write.
pub fn wanted_writes(graph: &Graph, footprints: &Footprints) -> FxHashSet<(u32, Code)> {
    let mut predecessors = vec![Vec::new(); graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        for &next in &node.successors {
            predecessors[next].push(index);
        }
    }

    // The sets only grow, so a write that one visit finds wanted stays so.
    let mut wanted = FxHashSet::default();
    let mut live_at_ends = vec![Live::default(); graph.nodes.len()];
    let mut work: BTreeSet<_> = (0..graph.nodes.len())
        .map(|node| graph.rank(node))
        .collect();

    while let Some((_, index)) = work.pop_last() {
        let mut live = live_at_ends[index];
        walk_back(&graph.nodes[index], footprints, &mut live, &mut wanted);

        for &previous in &predecessors[index] {
            let united = std::array::from_fn(|word| live[word] | live_at_ends[previous][word]);
            if united != live_at_ends[previous] {
                live_at_ends[previous] = united;
                work.insert(graph.rank(previous));
            }
        }
    }
    wanted
}

/// Moves `live` from the end of `node` to its start.
fn walk_back(
    node: &Node,
    footprints: &Footprints,
    live: &mut Live,
    wanted: &mut FxHashSet<(u32, Code)>,
) {
    for site in node.sites.iter().rev() {
        for touch in footprints.get(&site.offset).into_iter().flatten().rev() {
            // The lifter has refused any code past the last register.
            let word = &mut live[usize::from(touch.code / 64)];
            let bit = 1 << (touch.code % 64);

            if !touch.is_write {
                *word |= bit;
            } else if *word & bit != 0 {
                wanted.insert((site.offset, touch.code));
                if touch.width == Width::Whole {
                    *word &= !bit;
                }
            }
        }
    }
}
