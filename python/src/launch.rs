//! Runs launches with the GIL released, and stops them on Ctrl-C.

use crate::arguments::Argument;
use crate::device::Kernel;
use crate::failure;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use wavejit::{Args, Checks, Dims, Grid};

/// The attributes of `_options.Options`.
#[derive(FromPyObject)]
struct Options {
    grid: Option<Vec<u32>>,
    groups: Option<Vec<u32>>,
    workgroup: Option<Vec<u32>>,
    offset: Option<Vec<u32>>,
    wave_size: Option<u32>,
    group_bytes: u32,
    timeout: Option<f64>,
    schedule_seed: Option<u64>,
}

impl Options {
    fn grid(&self) -> PyResult<Grid> {
        let grid = match (&self.grid, &self.groups, &self.workgroup) {
            (Some(items), None, Some(workgroup)) => Grid::new(dims(items)?, dims(workgroup)?),
            (Some(items), None, None) => Grid::items(dims(items)?),
            (None, Some(groups), Some(workgroup)) => Grid::groups(dims(groups)?, dims(workgroup)?),
            (None, Some(_), None) => {
                return Err(PyValueError::new_err("`groups` needs `workgroup` too"));
            }
            _ => {
                let message = "give either `grid`, in work-items, or `groups`, in workgroups";
                return Err(PyValueError::new_err(message));
            }
        };
        match &self.offset {
            Some(offset) => Ok(grid.offset(dims(offset)?)),
            None => Ok(grid),
        }
    }

    fn timeout(&self) -> PyResult<Option<Duration>> {
        let timeout = self.timeout.map(Duration::try_from_secs_f64).transpose();
        timeout.map_err(|error| PyValueError::new_err(format!("`timeout`: {error}")))
    }
}

fn dims(sizes: &[u32]) -> PyResult<Dims> {
    match *sizes {
        [x] => Ok([x].into()),
        [x, y] => Ok([x, y].into()),
        [x, y, z] => Ok([x, y, z].into()),
        _ => Err(PyValueError::new_err("a launch has 1 to 3 dimensions")),
    }
}

/// A finding as Python receives it, in a dictionary.
#[derive(IntoPyObject)]
struct Finding {
    json: String,
    report: String,
}

#[pyclass(frozen, module = "wavejit._native")]
pub struct Launch {
    kernel: Py<Kernel>,
    arguments: Vec<Py<Argument>>,
    grid: Grid,
    timeout: Option<Duration>,
    options: Options,
}

#[pymethods]
impl Launch {
    #[new]
    fn new(kernel: Py<Kernel>, arguments: Vec<Py<Argument>>, options: Options) -> PyResult<Self> {
        Ok(Self {
            kernel,
            arguments,
            grid: options.grid()?,
            timeout: options.timeout()?,
            options,
        })
    }

    fn compile(&self, py: Python<'_>) -> PyResult<()> {
        self.detached(py, |launch| launch.compile())
    }

    /// Gives the seconds that it took.
    fn run(&self, py: Python<'_>) -> PyResult<f64> {
        self.detached(py, |launch| {
            let start = Instant::now();
            launch.run()?;
            Ok(start.elapsed().as_secs_f64())
        })
    }

    fn check(&self, py: Python<'_>, suppress: Vec<String>) -> PyResult<Vec<Finding>> {
        let mut checks = Checks::new();
        for rule in &suppress {
            checks = checks.suppress(rule).map_err(failure)?;
        }

        let found = self.detached(py, |launch| launch.check(&checks))?;
        let findings = found.iter().map(|finding| Finding {
            json: finding.to_json(),
            report: finding.render(),
        });
        Ok(findings.collect())
    }
}

impl Launch {
    fn configure(&self) -> wavejit::Launch<'_> {
        let args: Args = self.arguments.iter().map(|it| it.get().as_arg()).collect();
        let mut launch = self.kernel.get().0.configure(self.grid, args);

        launch = launch.group_bytes(self.options.group_bytes);
        if let Some(lanes) = self.options.wave_size {
            launch = launch.wave_size(lanes);
        }
        if let Some(timeout) = self.timeout {
            launch = launch.timeout(timeout);
        }
        if let Some(seed) = self.options.schedule_seed {
            launch = launch.schedule_seed(seed);
        }
        launch
    }

    /// Does `work` without the GIL. Python runs a signal's handler only when it is asked to, so
    /// each report of progress asks, and the launch is cancelled if the handler raises.
    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut wavejit::Launch<'_>) -> wavejit::Result<T> + Send,
    ) -> PyResult<T> {
        let cancel = AtomicBool::new(false);
        let raised = OnceLock::new();
        let check_signals = |done, total| {
            if done < total
                && let Err(error) = Python::attach(|py| py.check_signals())
            {
                raised.get_or_init(|| error);
                cancel.store(true, Relaxed);
            }
        };

        let result = py.detach(|| {
            let launch = self.configure().cancel_on(&cancel);
            work(&mut launch.progress_send(check_signals))
        });
        match raised.into_inner() {
            Some(error) => Err(error),
            None => result.map_err(failure),
        }
    }
}
