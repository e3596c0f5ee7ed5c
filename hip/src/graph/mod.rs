//! Graphs: work that is described once, node by node or by capturing streams, and launched many times.
//!
//! The `store` holds every graph and node, and a node's `Work` is what it does. Instantiating a graph lists its
//! nodes in an order that respects their dependencies, and a launch submits them in that order to one stream. So
//! branches do not overlap, which HIP does not promise either. A missing edge is found all the same, by `--check`.

pub mod any_node;
pub mod capture;
pub mod capture_calls;
pub mod copy_node;
pub mod dot;
pub mod executable;
pub mod kernel_node;
pub mod memory_node;
pub mod plain_nodes;
pub mod structure;
pub mod update;
pub mod user_object;

mod store;
pub(crate) mod work;
