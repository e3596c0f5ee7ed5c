//! Making, copying and destroying graphs, and changing and reading their edges.

use super::store::{store, work_of};
use crate::call::{Out, Result, call, require, slice_at};
use crate::handles::Handle;
use crate::status::Status;
use std::collections::BTreeSet;
use std::ffi::{c_int, c_uint};

/// Makes an empty graph.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphCreate(graph: Out<'_, Handle>, flags: c_uint) -> Status {
    call(|| {
        require(flags == 0, Status::InvalidValue)?;
        graph.set_with(|| Ok(store().create()))
    })
}

/// Destroys a graph. What was instantiated from it still works.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphDestroy(graph: Handle) -> Status {
    call(|| {
        require(graph != 0, Status::InvalidValue)?;
        let mut store = store();
        let is_child = store
            .graph(graph)
            .map_err(|_| Status::IllegalState)?
            .is_child;

        // A child graph goes with its node.
        let shares = if is_child {
            Vec::new()
        } else {
            store.remove_graph(graph)
        };
        drop(store);
        drop(shares);
        Ok(())
    })
}

/// Copies a graph.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphClone(clone: Out<'_, Handle>, original: Handle) -> Status {
    call(|| clone.set_with(|| store().clone_graph(original)))
}

/// The node of a clone that was copied from `original`.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphNodeFindInClone(
    node: Out<'_, Handle>,
    original: Handle,
    clone: Handle,
) -> Status {
    call(|| {
        let store = store();
        let copy = *store
            .graph(clone)?
            .clones
            .get(&original)
            .ok_or(Status::InvalidValue)?;
        store.node(original)?;
        store.node(copy)?;
        node.set(copy)
    })
}

/// Removes a node and its edges.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphDestroyNode(node: Handle) -> Status {
    call(|| {
        require(!work_of(node)?.manages_memory(), Status::NotSupported)?;
        let shares = store().remove_node(node)?;
        drop(shares);
        Ok(())
    })
}

/// The kind of a node.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphNodeGetType(node: Handle, kind: Out<'_, c_int>) -> Status {
    call(|| kind.set(work_of(node)?.kind().number()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Add,
    Remove,
}

/// Changes all of the edges, or none.
unsafe fn change_edges(
    graph: Handle,
    from: *const Handle,
    to: *const Handle,
    count: usize,
    change: Change,
) -> Result {
    // SAFETY: the program gives that many of each.
    let (from, to) = unsafe { (slice_at(from, count)?, slice_at(to, count)?) };
    let mut store = store();
    store.graph(graph)?;

    let mut seen = BTreeSet::new();
    for (&from, &to) in from.iter().zip(to) {
        store.require_members(graph, &[from, to])?;
        let exists = store.node(to)?.dependencies.contains(&from);
        require(
            exists == (change == Change::Remove) && seen.insert((from, to)),
            Status::InvalidValue,
        )?;
    }

    for (&from, &to) in from.iter().zip(to) {
        match change {
            Change::Add => store.connect(from, to)?,
            Change::Remove => store.disconnect(from, to)?,
        }
    }
    Ok(())
}

/// Makes each node of `to` depend on its partner in `from`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddDependencies(
    graph: Handle,
    from: *const Handle,
    to: *const Handle,
    count: usize,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { change_edges(graph, from, to, count, Change::Add) })
}

/// Removes edges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphRemoveDependencies(
    graph: Handle,
    from: *const Handle,
    to: *const Handle,
    count: usize,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { change_edges(graph, from, to, count, Change::Remove) })
}

/// Answers with a list. Given no array, it gives the length. Otherwise it fills the `count` places, with nulls if
/// the list is shorter, and says how many hold a node.
unsafe fn give_list(list: &[Handle], array: *mut Handle, count: *mut usize) -> Result {
    require(!count.is_null(), Status::InvalidValue)?;
    // SAFETY: the program gives a count, and if it gives an array, that has as many places.
    unsafe {
        if array.is_null() {
            count.write(list.len());
            return Ok(());
        }
        let places = count.read();
        for index in 0..places {
            array
                .add(index)
                .write(list.get(index).copied().unwrap_or(0));
        }
        count.write(places.min(list.len()));
    }
    Ok(())
}

/// A graph's nodes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphGetNodes(
    graph: Handle,
    nodes: *mut Handle,
    count: *mut usize,
) -> Status {
    call(|| {
        let list: Vec<Handle> = store().graph(graph)?.nodes.iter().copied().collect();
        // SAFETY: the program's promise.
        unsafe { give_list(&list, nodes, count) }
    })
}

/// A graph's nodes that depend on none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphGetRootNodes(
    graph: Handle,
    nodes: *mut Handle,
    count: *mut usize,
) -> Status {
    call(|| {
        let store = store();
        let roots = store
            .nodes_of(graph)?
            .filter(|(_, node)| node.dependencies.is_empty());
        let list: Vec<Handle> = roots.map(|(handle, _)| handle).collect();
        // SAFETY: the program's promise.
        unsafe { give_list(&list, nodes, count) }
    })
}

/// A graph's edges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphGetEdges(
    graph: Handle,
    from: *mut Handle,
    to: *mut Handle,
    count: *mut usize,
) -> Status {
    call(|| {
        require(
            from.is_null() == to.is_null() && !count.is_null(),
            Status::InvalidValue,
        )?;

        let (mut sources, mut targets) = (Vec::new(), Vec::new());
        for (handle, node) in store().nodes_of(graph)? {
            targets.extend(&node.dependents);
            sources.resize(targets.len(), handle);
        }

        // SAFETY: the program gives a count, and that many places in each array.
        unsafe {
            let mut places = if from.is_null() { 0 } else { count.read() };
            give_list(&sources, from, &mut places)?;
            give_list(&targets, to, count)
        }
    })
}

/// The nodes that a node depends on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphNodeGetDependencies(
    node: Handle,
    nodes: *mut Handle,
    count: *mut usize,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { give_list(&store().node(node)?.dependencies, nodes, count) })
}

/// The nodes that depend on a node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphNodeGetDependentNodes(
    node: Handle,
    nodes: *mut Handle,
    count: *mut usize,
) -> Status {
    // SAFETY: the program's promise.
    call(|| unsafe { give_list(&store().node(node)?.dependents, nodes, count) })
}
