//! Cuts a function into *fragments*: the parts that run between real calls.
//!
//! Structured control flow cannot be entered in the middle, but a return comes back to the middle
//! of its caller. So a fragment starts at the function's entry, after each real call, and wherever
//! paths from two fragments meet. Each then has a single entry and is structured by itself, and no
//! block is in two of them. A loop without a real call stays a loop within one fragment.

use super::graph::{Block, Body, End, Function, Site};
use super::structure::reverse_postorder;
use rustc_hash::FxHashMap;

/// Each sweep for the starts of fragments settles one more level of nested loops. After this many,
/// every block becomes a fragment, which keeps the time linear.
const MAX_SWEEPS: usize = 32;

/// Where a fragment starts, as an offset. A call can enter only the first kind, and a return only
/// the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Function(u32),
    Middle(u32),
}

pub struct Fragment<'a> {
    pub entry: Entry,
    pub function: &'a Function,
    pub body: Body,
}

/// A function's blocks, cut once more after each real call.
struct Graph {
    blocks: Vec<Block>,
    /// A real call counts here as a jump to the block that it returns to.
    ends: Vec<End>,
    ends_in_call: Vec<bool>,
}

/// The fragments of `function`, with that of its entry first.
pub(super) fn cut(function: &Function, is_real_call: impl Fn(&Site) -> bool) -> Vec<Fragment<'_>> {
    let graph = Graph::new(function, |site| site.is_call() && is_real_call(site));
    let order = reverse_postorder(&graph.ends);
    let is_start = graph.find_starts(&order);

    let entry_at = |block: u32| {
        let offset = function.sites[graph.blocks[block as usize].sites.start].offset;
        if block == 0 {
            Entry::Function(offset)
        } else {
            Entry::Middle(offset)
        }
    };
    let starts = order.iter().filter(|&&block| is_start[block as usize]);
    starts
        .map(|&start| Fragment {
            entry: entry_at(start),
            function,
            body: graph.body_from(start, &is_start, entry_at),
        })
        .collect()
}

/// `end`, with each target replaced by what `rename` gives for it.
fn retarget(end: End, mut rename: impl FnMut(u32) -> u32) -> End {
    match end {
        End::Jump(target) => End::Jump(rename(target)),
        End::Branch(condition, targets) => End::Branch(condition, targets.map(rename)),
        End::Leave => End::Leave,
    }
}

impl Graph {
    fn new(function: &Function, is_real_call: impl Fn(&Site) -> bool) -> Self {
        // The function's own blocks keep their numbers, and what is cut off them comes after.
        let mut blocks = function.body.blocks.clone();
        let mut ends = function.body.ends.clone();
        let mut ends_in_call = Vec::new();

        while let Some(block) = blocks.get(ends_in_call.len()) {
            let index = ends_in_call.len();
            let sites = block.sites.clone();
            let call = sites
                .clone()
                .find(|&site| is_real_call(&function.sites[site]));
            ends_in_call.push(call.is_some());

            if let Some(call) = call
                && call + 1 < sites.end
            {
                ends.push(ends[index]);
                ends[index] = End::Jump(blocks.len() as u32);
                blocks[index].sites.end = call + 1;
                blocks.push(Block {
                    sites: call + 1..sites.end,
                    goes_on_at: None,
                });
            }
        }
        Self {
            blocks,
            ends,
            ends_in_call,
        }
    }

    /// Whether each block starts a fragment. `order` is the reverse postorder.
    fn find_starts(&self, order: &[u32]) -> Vec<bool> {
        let mut is_start = vec![false; self.blocks.len()];
        is_start[0] = true;

        for _ in 0..MAX_SWEEPS {
            // The start of the fragment that each block is in.
            let mut owners = vec![None; self.blocks.len()];
            let mut is_swept = vec![false; self.blocks.len()];
            let mut is_settled = true;

            for &block in order {
                let block = block as usize;
                if is_start[block] {
                    owners[block] = Some(block);
                }
                is_swept[block] = true;

                let owner = owners[block];
                for &target in self.ends[block].targets() {
                    let target = target as usize;
                    let paths_meet = owners[target].is_some() && owners[target] != owner;
                    if is_start[target] {
                        continue;
                    } else if paths_meet || self.ends_in_call[block] {
                        // Past a loop's header, the sweep has already handed on the wrong owner.
                        is_start[target] = true;
                        is_settled &= !is_swept[target];
                    } else {
                        owners[target] = owner;
                    }
                }
            }
            if is_settled {
                return is_start;
            }
        }
        vec![true; self.blocks.len()]
    }

    /// The fragment at `start`. A jump to another goes to an empty block that names its entry.
    fn body_from(&self, start: u32, is_start: &[bool], entry_at: impl Fn(u32) -> Entry) -> Body {
        // The graph's blocks in the order of their new numbers, and the reverse.
        let mut members = vec![start];
        let mut numbers = FxHashMap::from_iter([(start, 0)]);
        let mut blocks = Vec::new();
        let mut ends = Vec::new();

        while let Some(&member) = members.get(blocks.len()) {
            let index = member as usize;
            if is_start[index] && member != start {
                blocks.push(Block {
                    sites: 0..0,
                    goes_on_at: Some(entry_at(member)),
                });
                ends.push(End::Leave);
                continue;
            }

            let end = if self.ends_in_call[index] {
                End::Leave
            } else {
                self.ends[index]
            };
            blocks.push(self.blocks[index].clone());
            ends.push(retarget(end, |target| {
                *numbers.entry(target).or_insert_with(|| {
                    members.push(target);
                    members.len() as u32 - 1
                })
            }));
        }
        Body::new(blocks, ends)
    }
}
