//! Joins the blocks of all of a program's functions into one graph.
//!
//! Loads stay in flight across calls and returns, whether or not the lifter inlines them. To keep the
//! edges few, every return leads to the instruction after every call. That adds no suspect to a
//! compiler's output, whose functions wait for everything before they return.

use crate::amdgpu::flow::{End, Program, Site};
use rustc_hash::FxHashMap;

/// The empty node that every return leads to.
const RETURNS: usize = 0;
/// The empty node that every call through a pointer leads to.
const POINTERS: usize = 1;

/// Instructions that run one after the other. Only the last can be a call.
#[derive(Clone, Default)]
pub struct Node<'a> {
    pub sites: &'a [Site],
    pub successors: Vec<usize>,
}

pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The node at which the kernel starts.
    pub start: usize,
}

impl<'a> Graph<'a> {
    pub fn new(program: &'a Program, entry: u32) -> Self {
        let mut joiner = Joiner {
            program,
            nodes: vec![Node::default(); 2],
            first_nodes: FxHashMap::default(),
            unjoined: Vec::new(),
        };

        let start = joiner.first_node(entry);
        while let Some(function) = joiner.unjoined.pop() {
            joiner.join(function);
        }
        let nodes = joiner.nodes;
        Self { nodes, start }
    }

    /// A key that sorts nodes in the order of their code, and ends with `node` itself. Most branches
    /// go forwards, so an analysis that keeps to this order visits few nodes twice.
    pub fn rank(&self, node: usize) -> (Option<u32>, usize) {
        let first = self.nodes[node].sites.first();
        (first.map(|site| site.offset), node)
    }
}

struct Joiner<'a> {
    program: &'a Program,
    nodes: Vec<Node<'a>>,
    /// The node of each function's first block, which those of its other blocks follow.
    first_nodes: FxHashMap<u32, usize>,
    /// The functions whose nodes are still empty.
    unjoined: Vec<u32>,
}

impl Joiner<'_> {
    fn first_node(&mut self, function: u32) -> usize {
        *self.first_nodes.entry(function).or_insert_with(|| {
            let first = self.nodes.len();
            let blocks = self.program.function(function).body.blocks.len();
            self.nodes.resize(first + blocks, Node::default());
            self.unjoined.push(function);
            first
        })
    }

    fn join(&mut self, entry: u32) {
        let function = self.program.function(entry);
        let first = self.first_node(entry);

        for (index, block) in function.body.blocks.iter().enumerate() {
            let sites = &function.sites[block.sites.clone()];
            let mut node = first + index;
            for run in sites.split_inclusive(Site::is_call) {
                self.nodes[node].sites = run;
                if let Some(call) = run.last().filter(|site| site.is_call()) {
                    self.call(node, call);
                    node = self.nodes.len();
                    self.nodes.push(Node::default());
                    self.nodes[RETURNS].successors.push(node);
                }
            }

            match (function.body.ends[index], sites.last()) {
                (End::Leave, Some(last)) if last.is_return() => {
                    self.nodes[node].successors.push(RETURNS);
                }
                (End::Leave, Some(last)) if last.is_indirect() => self.call(node, last),
                (end, _) => {
                    let targets = end.targets().iter().map(|&block| first + block as usize);
                    self.nodes[node].successors.extend(targets);
                }
            }
        }
    }

    /// Leads from `node` to the functions that its last instruction, at `site`, may call.
    fn call(&mut self, node: usize, site: &Site) {
        let program = self.program;
        if program.fails_assertion(site) {
            return;
        }

        let mut caller = node;
        if site.is_indirect() {
            self.nodes[node].successors.push(POINTERS);
            caller = POINTERS;
        }
        if self.nodes[caller].successors.is_empty() {
            for &callee in program.callees(site) {
                let first = self.first_node(callee);
                self.nodes[caller].successors.push(first);
            }
        }
    }
}
