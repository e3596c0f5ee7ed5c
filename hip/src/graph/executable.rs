//! Executable graphs: instantiating and launching them, and switching their nodes off and on.

use super::store::{Store, store};
use super::user_object::Share;
use super::work::{Kind, Work};
use crate::call::{Out, Result, call, require};
use crate::call_site::CallSite;
use crate::handles::{Handle, Handles, lock};
use crate::operation::Operation;
use crate::races::{self, order::Branch};
use crate::scheduler::Point;
use crate::status::Status;
use crate::stream::{Placement, Stream, per_thread_twins};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::{Arc, Mutex};
use wavejit::races::Task;

/// The four `hipGraphInstantiateFlags`. None of them changes what a launch does here.
const KNOWN_FLAGS: u64 = 0xf;
const UPLOAD: u64 = 0x2;

/// One node, as it was when its graph was instantiated or as it has been set since.
pub(super) struct Step {
    pub node: Handle,
    pub work: Work,
    /// Where its dependencies come among the nodes of its own graph, in increasing order.
    pub dependencies: Vec<usize>,
    /// For a child graph, how many of the following steps are that graph's.
    pub inner_steps: usize,
    pub added_at: Option<CallSite>,
    is_enabled: bool,
}

/// A graph and its children, as one list in the order of running.
#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub shares: Vec<Share>,
}

impl Plan {
    pub fn of(graph: Handle) -> Result<Self> {
        let mut plan = Self::default();
        plan.append(&store(), graph)?;
        Ok(plan)
    }

    fn append(&mut self, store: &Store, graph: Handle) -> Result {
        self.shares
            .extend(store.graph(graph)?.shares.iter().cloned());

        let mut places = BTreeMap::new();
        for (place, handle) in store.sorted(graph)?.into_iter().enumerate() {
            places.insert(handle, place);
            let node = store.node(handle)?;
            let mut dependencies: Vec<usize> = node
                .dependencies
                .iter()
                .map(|other| places[other])
                .collect();
            dependencies.sort_unstable();

            let index = self.steps.len();
            self.steps.push(Step {
                node: handle,
                work: node.work.clone(),
                dependencies,
                inner_steps: 0,
                added_at: node.added_at.clone(),
                is_enabled: true,
            });
            if let Work::Child(child) = node.work {
                self.append(store, child)?;
                self.steps[index].inner_steps = self.steps.len() - index - 1;
            }
        }
        Ok(())
    }
}

pub(super) struct Executable {
    pub plan: Plan,
    /// Each node's place in the plan.
    indices: BTreeMap<Handle, usize>,
    flags: u64,
    /// The end of its latest launch. The next comes after that, in whichever stream.
    latest: Option<Point>,
}

static EXECUTABLES: Handles<Mutex<Executable>> = Handles::new();

impl Executable {
    pub fn with<T>(handle: Handle, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let executable = EXECUTABLES.get(handle).ok_or(Status::InvalidValue)?;
        body(&mut lock(&executable))
    }

    pub fn index_of(&self, node: Handle) -> Result<usize> {
        store().node(node)?;
        self.indices.get(&node).copied().ok_or(Status::InvalidValue)
    }

    /// The switch of a node, which only kernels, copies and fills have.
    fn switch_of(&mut self, node: Handle) -> Result<&mut bool> {
        let index = self.index_of(node)?;
        let step = &mut self.plan.steps[index];
        require(
            matches!(step.work.kind(), Kind::Kernel | Kind::Copy | Kind::Fill),
            Status::InvalidValue,
        )?;
        Ok(&mut step.is_enabled)
    }

    fn launch(&mut self, stream: &Stream) -> Result {
        races::begin();
        let placement = Placement {
            after: self.latest.as_ref(),
            ..Placement::default()
        };
        let start = stream.place(Operation::Nothing, placement)?;

        if start.task.is_some() {
            let roots = Branch {
                launch: start.mark.ticket,
                after: &[],
            };
            submit_as_branches(&self.plan.steps, stream, roots)?;
        } else {
            for step in self.plan.steps.iter().filter(|step| step.is_enabled) {
                step.work.submit(stream, Placement::default())?;
            }
        }

        // The user objects must outlive the launch, even if the program destroys the graph at once.
        let shares = Mutex::new(self.plan.shares.clone());
        let release = move || lock(&shares).clear();
        self.latest = Some(stream.submit(Operation::Action(Arc::new(release)))?);
        Ok(())
    }
}

/// Submits the steps of one graph so that, to the search for races, each comes only after its dependencies. One that
/// has none is at `roots`. Gives the task of each of the graph's own nodes.
fn submit_as_branches(mut steps: &[Step], stream: &Stream, roots: Branch<'_>) -> Result<Vec<Task>> {
    let mut tasks: Vec<Task> = Vec::new();
    while let Some((step, rest)) = steps.split_first() {
        let inner_steps;
        (inner_steps, steps) = rest.split_at(step.inner_steps);

        let mut after = match &step.dependencies[..] {
            [] => roots.after.to_vec(),
            places => places.iter().map(|&place| tasks[place].clone()).collect(),
        };
        let inner_roots = Branch {
            after: &after,
            ..roots
        };
        after.extend(submit_as_branches(inner_steps, stream, inner_roots)?);

        let placement = Placement {
            branch: Some(Branch {
                after: &after,
                ..roots
            }),
            node_added_at: step.added_at.as_ref(),
            ..Placement::default()
        };
        let point = match step.is_enabled {
            true => step.work.submit(stream, placement)?,
            false => None,
        };
        // A node that does nothing still passes its order on.
        let point = match point {
            Some(point) => point,
            None => stream.place(Operation::Nothing, placement)?,
        };
        tasks.extend(point.task);
    }
    Ok(tasks)
}

/// Gives the executable graph's copy of a node other work of the same kind.
pub(super) fn set_step(executable: Handle, node: Handle, work: Work) -> Result {
    Executable::with(executable, |executable| {
        let index = executable.index_of(node)?;
        let old = &mut executable.plan.steps[index].work;
        require(old.has_same_direction(&work), Status::InvalidValue)?;
        old.replace(work)
    })
}

fn instantiate(executable: Out<'_, Handle>, graph: Handle, flags: u64) -> Result {
    require(flags & !KNOWN_FLAGS == 0, Status::InvalidValue)?;
    executable.set_with(|| {
        let plan = Plan::of(graph)?;
        let indices = plan
            .steps
            .iter()
            .enumerate()
            .map(|(index, step)| (step.node, index))
            .collect();
        Ok(EXECUTABLES.insert(Mutex::new(Executable {
            plan,
            indices,
            flags,
            latest: None,
        })))
    })
}

/// Makes an executable graph. Later changes to `graph` do not affect it.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphInstantiate(
    executable: Out<'_, Handle>,
    graph: Handle,
    mut bad_node: Out<'_, Handle>,
    mut log: Out<'_, c_char>,
    log_bytes: usize,
) -> Status {
    call(|| {
        bad_node.offer(0);
        if log_bytes > 0 {
            log.offer(0);
        }
        instantiate(executable, graph, 0)
    })
}

/// [`hipGraphInstantiate`], with flags.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphInstantiateWithFlags(
    executable: Out<'_, Handle>,
    graph: Handle,
    flags: u64,
) -> Status {
    call(|| {
        require(flags & UPLOAD == 0, Status::InvalidValue)?;
        instantiate(executable, graph, flags)
    })
}

/// `hipGraphInstantiateParams`.
#[repr(C)]
pub struct InstantiateParams {
    bad_node: Handle,
    flags: u64,
    /// 0 for success, 1 for an error that the status describes.
    result: c_int,
    upload_stream: Handle,
}

/// [`hipGraphInstantiate`], with its options and results in a struct.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphInstantiateWithParams(
    executable: Out<'_, Handle>,
    graph: Handle,
    params: Option<&mut InstantiateParams>,
) -> Status {
    call(|| {
        let params = params.ok_or(Status::InvalidValue)?;
        let result = instantiate(executable, graph, params.flags);
        params.bad_node = 0;
        params.result = result.is_err().into();
        result
    })
}

/// The flags that an executable graph was made with.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphExecGetFlags(executable: Handle, flags: Out<'_, u64>) -> Status {
    call(|| Executable::with(executable, |executable| flags.set(executable.flags)))
}

/// Destroys an executable graph. Its pending launches still run.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphExecDestroy(executable: Handle) -> Status {
    call(|| {
        EXECUTABLES
            .remove(executable)
            .map(drop)
            .ok_or(Status::InvalidValue)
    })
}

/// Adds a graph's work to a stream.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphLaunch(executable: Handle, stream: Handle) -> Status {
    call(|| {
        Executable::with(executable, |executable| {
            executable.launch(&*Stream::get(stream)?)
        })
    })
}

/// Prepares a graph for launching. It is ready from the start, so this only checks the handles.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphUpload(executable: Handle, stream: Handle) -> Status {
    call(|| Executable::with(executable, |_| Stream::get(stream).map(drop)))
}

/// Says whether later launches run a node.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphNodeSetEnabled(
    executable: Handle,
    node: Handle,
    is_enabled: c_uint,
) -> Status {
    call(|| {
        Executable::with(executable, |executable| {
            *executable.switch_of(node)? = is_enabled != 0;
            Ok(())
        })
    })
}

/// Whether launches run a node.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphNodeGetEnabled(
    executable: Handle,
    node: Handle,
    is_enabled: Out<'_, c_uint>,
) -> Status {
    call(|| {
        Executable::with(executable, |executable| {
            is_enabled.set((*executable.switch_of(node)?).into())
        })
    })
}

per_thread_twins! {
    hipGraphLaunch_spt = hipGraphLaunch[stream](executable: Handle, stream: Handle);
}
