//! `wavejit._native`: the public Rust API, as plainly as Python can take it.
//!
//! Users never see this module. The package in `python/wavejit` turns their arrays and keywords into
//! what these functions take, and the JSON that they give into exceptions and findings.

mod arguments;
mod device;
mod launch;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use std::ffi::OsString;
use std::process::ExitCode;

pyo3::create_exception!(
    wavejit._native,
    Failure,
    PyException,
    "Its arguments are an error's JSON and its report."
);

fn failure(error: wavejit::Error) -> PyErr {
    Failure::new_err((error.to_json(), error.render()))
}

/// Runs the `wavejit` command, and gives its exit status. `restart` starts another like it.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>, restart: Vec<OsString>) -> u8 {
    let status = py.detach(|| wavejit::cli::main_with(arguments, Some(restart)));

    // An `ExitCode` does not tell its number.
    let is_status = |number: &u8| ExitCode::from(*number) == status;
    (0..=u8::MAX).find(is_status).unwrap_or(1)
}

#[pymodule]
#[pyo3(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("Failure", module.py().get_type::<Failure>())?;
    module.add_class::<arguments::Argument>()?;
    module.add_class::<device::Device>()?;
    module.add_class::<device::Module>()?;
    module.add_class::<device::Kernel>()?;
    module.add_class::<launch::Launch>()?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
