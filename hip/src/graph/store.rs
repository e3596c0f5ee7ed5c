//! Every graph and node of the process, and the edges between nodes.

use super::user_object::Share;
use super::work::Work;
use crate::call::{Out, Result, require, slice_at};
use crate::call_site::CallSite;
use crate::handles::{Handle, lock, new_handle};
use crate::races::origin;
use crate::status::Status;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Graph {
    /// Handles grow, so this is the order in which the nodes were added.
    pub nodes: BTreeSet<Handle>,
    /// For a clone, its node for each node of the original.
    pub clones: BTreeMap<Handle, Handle>,
    /// Its references to user objects.
    pub shares: Vec<Share>,
    /// Whether it belongs to a node of another graph.
    pub is_child: bool,
}

pub struct Node {
    pub graph: Handle,
    pub work: Work,
    pub dependencies: Vec<Handle>,
    pub dependents: Vec<Handle>,
    /// For a report of a race.
    pub added_at: Option<CallSite>,
}

pub struct Store {
    graphs: BTreeMap<Handle, Graph>,
    nodes: BTreeMap<Handle, Node>,
}

/// Locks the store.
pub fn store() -> MutexGuard<'static, Store> {
    static STORE: Mutex<Store> = Mutex::new(Store {
        graphs: BTreeMap::new(),
        nodes: BTreeMap::new(),
    });
    lock(&STORE)
}

impl Store {
    pub fn graph(&self, graph: Handle) -> Result<&Graph> {
        self.graphs.get(&graph).ok_or(Status::InvalidValue)
    }

    pub fn graph_mut(&mut self, graph: Handle) -> Result<&mut Graph> {
        self.graphs.get_mut(&graph).ok_or(Status::InvalidValue)
    }

    pub fn node(&self, node: Handle) -> Result<&Node> {
        self.nodes.get(&node).ok_or(Status::InvalidValue)
    }

    pub fn node_mut(&mut self, node: Handle) -> Result<&mut Node> {
        self.nodes.get_mut(&node).ok_or(Status::InvalidValue)
    }

    /// The nodes of a graph, in the order in which they were added.
    pub fn nodes_of(&self, graph: Handle) -> Result<impl Iterator<Item = (Handle, &Node)>> {
        Ok(self
            .graph(graph)?
            .nodes
            .iter()
            .map(|handle| (*handle, &self.nodes[handle])))
    }

    /// Fails unless `nodes` are distinct nodes of `graph`.
    pub fn require_members(&self, graph: Handle, nodes: &[Handle]) -> Result {
        let members = &self.graph(graph)?.nodes;
        let mut seen = BTreeSet::new();
        let are_members = nodes
            .iter()
            .all(|node| members.contains(node) && seen.insert(node));
        require(are_members, Status::InvalidValue)
    }

    pub fn create(&mut self) -> Handle {
        let handle = new_handle();
        self.graphs.insert(handle, Graph::default());
        handle
    }

    pub fn add(&mut self, graph: Handle, dependencies: &[Handle], work: Work) -> Result<Handle> {
        self.require_members(graph, dependencies)?;

        let handle = new_handle();
        self.graph_mut(graph)?.nodes.insert(handle);
        let node = Node {
            graph,
            work,
            dependencies: Vec::new(),
            dependents: Vec::new(),
            added_at: origin::call_site(),
        };
        self.nodes.insert(handle, node);

        for &dependency in dependencies {
            self.connect(dependency, handle)?;
        }
        Ok(handle)
    }

    /// Makes `to` depend on `from`.
    pub fn connect(&mut self, from: Handle, to: Handle) -> Result {
        self.node_mut(from)?.dependents.push(to);
        self.node_mut(to)?.dependencies.push(from);
        Ok(())
    }

    pub fn disconnect(&mut self, from: Handle, to: Handle) -> Result {
        self.node_mut(from)?.dependents.retain(|&other| other != to);
        self.node_mut(to)?
            .dependencies
            .retain(|&other| other != from);
        Ok(())
    }

    /// Removes a graph. Dropping the result may run the program's code, so the store must be unlocked first.
    pub fn remove_graph(&mut self, graph: Handle) -> Vec<Share> {
        let Some(Graph {
            nodes, mut shares, ..
        }) = self.graphs.remove(&graph)
        else {
            return Vec::new();
        };
        for node in nodes {
            if let Some(Node {
                work: Work::Child(child),
                ..
            }) = self.nodes.remove(&node)
            {
                shares.extend(self.remove_graph(child));
            }
        }
        shares
    }

    /// Removes a node and its edges. The result is as for [`Store::remove_graph`].
    pub fn remove_node(&mut self, handle: Handle) -> Result<Vec<Share>> {
        let node = self.nodes.remove(&handle).ok_or(Status::InvalidValue)?;
        self.graph_mut(node.graph)?.nodes.remove(&handle);

        for dependency in node.dependencies {
            self.node_mut(dependency)?
                .dependents
                .retain(|&other| other != handle);
        }
        for dependent in node.dependents {
            self.node_mut(dependent)?
                .dependencies
                .retain(|&other| other != handle);
        }

        match node.work {
            Work::Child(child) => Ok(self.remove_graph(child)),
            _ => Ok(Vec::new()),
        }
    }

    /// Copies a graph, with its children. One that allocates or frees memory cannot be copied.
    pub fn clone_graph(&mut self, original: Handle) -> Result<Handle> {
        let mut works = Vec::new();
        for (handle, node) in self.nodes_of(original)? {
            require(!node.work.manages_memory(), Status::NotSupported)?;
            works.push((handle, node.work.clone()));
        }

        let clone = self.create();
        let mut clones = BTreeMap::new();
        for (handle, work) in works {
            let work = match work {
                Work::Child(child) => self.embed(child)?,
                other => other,
            };
            clones.insert(handle, self.add(clone, &[], work)?);
        }

        for (&node, &copy) in &clones {
            self.node_mut(copy)?.added_at = self.node(node)?.added_at.clone();
            for dependency in self.node(node)?.dependencies.clone() {
                self.connect(clones[&dependency], copy)?;
            }
        }

        let shares = self.graph(original)?.shares.clone();
        let graph = self.graph_mut(clone)?;
        graph.shares = shares;
        graph.clones = clones;
        Ok(clone)
    }

    /// The work of a node that has its own copy of `graph`.
    pub fn embed(&mut self, graph: Handle) -> Result<Work> {
        let child = self.clone_graph(graph)?;
        self.graph_mut(child)?.is_child = true;
        Ok(Work::Child(child))
    }

    /// A graph's nodes, each after its dependencies and otherwise oldest first. Fails if there is a cycle.
    pub fn sorted(&self, graph: Handle) -> Result<Vec<Handle>> {
        let mut unmet = BTreeMap::new();
        let mut ready = BTreeSet::new();
        for (handle, node) in self.nodes_of(graph)? {
            unmet.insert(handle, node.dependencies.len());
            if node.dependencies.is_empty() {
                ready.insert(handle);
            }
        }

        let mut order = Vec::new();
        while let Some(handle) = ready.pop_first() {
            order.push(handle);
            for &dependent in &self.node(handle)?.dependents {
                let count = unmet
                    .entry(dependent)
                    .and_modify(|count| *count -= 1)
                    .or_default();
                if *count == 0 {
                    ready.insert(dependent);
                }
            }
        }

        require(order.len() == unmet.len(), Status::InvalidValue)?;
        Ok(order)
    }

    /// `nodes`, and all that they depend on, directly or not.
    pub fn with_ancestors(&self, mut nodes: Vec<Handle>) -> BTreeSet<Handle> {
        let mut found = BTreeSet::new();
        while let Some(handle) = nodes.pop() {
            if found.insert(handle)
                && let Ok(node) = self.node(handle)
            {
                nodes.extend(&node.dependencies);
            }
        }
        found
    }
}

/// The body of a function that adds a node.
///
/// # Safety
/// `dependencies` is null or has `count` elements.
pub unsafe fn add_node(
    node: Out<'_, Handle>,
    graph: Handle,
    dependencies: *const Handle,
    count: usize,
    work: impl FnOnce() -> Result<Work>,
) -> Result {
    node.set_with(|| {
        // SAFETY: the caller's promise.
        let dependencies = unsafe { slice_at(dependencies, count) }?;
        store().require_members(graph, dependencies)?;

        let work = work()?;
        store().add(graph, dependencies, work)
    })
}

/// What a node does.
pub fn work_of(node: Handle) -> Result<Work> {
    Ok(store().node(node)?.work.clone())
}

/// Gives a node other work of the same kind.
pub fn set_work(node: Handle, work: Work) -> Result {
    store().node_mut(node)?.work.replace(work)
}
