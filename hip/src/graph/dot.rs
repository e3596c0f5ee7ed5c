//! Drawing a graph in Graphviz's DOT language.

use super::store::{Store, store};
use super::work::Work;
use crate::call::{Result, call, name_at};
use crate::handles::Handle;
use crate::status::Status;
use std::ffi::{OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;

/// A child graph is a cluster of its own, whose name its node gives.
fn draw(store: &Store, graph: Handle, lines: &mut Vec<String>) -> Result {
    lines.push(format!("subgraph cluster_{graph:x} {{"));
    lines.push(format!("label=\"graph_{graph:x}\";"));

    let mut children = Vec::new();
    for (handle, node) in store.nodes_of(graph)? {
        let label = node.work.label().replace('\\', "\\\\").replace('"', "\\\"");
        lines.push(format!("node_{handle:x} [shape=box, label=\"{label}\"];"));
        for dependent in &node.dependents {
            lines.push(format!("node_{handle:x} -> node_{dependent:x};"));
        }
        if let Work::Child(child) = node.work {
            children.push(child);
        }
    }
    lines.push("}".into());

    children
        .into_iter()
        .try_for_each(|child| draw(store, child, lines))
}

/// Writes a drawing of a graph to a file. It has the same detail whatever the flags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphDebugDotPrint(
    graph: Handle,
    path: *const c_char,
    _flags: c_uint,
) -> Status {
    call(|| {
        // SAFETY: the program gives a C string.
        let path = OsStr::from_bytes(unsafe { name_at(path) }?.to_bytes());
        let mut lines = Vec::new();
        draw(&store(), graph, &mut lines)?;

        let text = format!("digraph dot {{\n{}\n}}\n", lines.join("\n"));
        std::fs::write(path, text).map_err(|_| Status::OperatingSystem)
    })
}
