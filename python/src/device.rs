//! Devices, modules and kernels.

use crate::failure;
use pyo3::prelude::*;
use std::path::PathBuf;
use wavejit::Engine;

#[pyclass(frozen, module = "wavejit._native")]
pub struct Device(pub wavejit::Device);

#[pymethods]
impl Device {
    /// `print` is called with the text of each device `printf`.
    #[new]
    fn new(
        interprets: bool,
        threads: Option<usize>,
        vector_bits: Option<u32>,
        gpu: Option<&str>,
        print: Py<PyAny>,
    ) -> PyResult<Self> {
        let sink = move |text: &str| {
            Python::attach(|py| {
                if let Err(error) = print.call1(py, (text,)) {
                    error.write_unraisable(py, None);
                }
            });
        };

        let mut builder = wavejit::Device::builder().on_printf(sink);
        if interprets {
            builder = builder.engine(Engine::Interpreter);
        }
        if let Some(threads) = threads {
            builder = builder.threads(threads);
        }
        if let Some(bits) = vector_bits {
            builder = builder.vector_bits(bits);
        }
        if let Some(name) = gpu {
            builder = builder.gpu(name);
        }
        builder.build().map(Self).map_err(failure)
    }

    fn threads(&self) -> usize {
        self.0.threads()
    }

    fn vector_bits(&self) -> Option<u32> {
        self.0.vector_bits()
    }

    fn load(&self, py: Python<'_>, path: PathBuf) -> PyResult<Module> {
        let module = py.detach(|| self.0.load(path));
        module.map(Module).map_err(failure)
    }

    fn load_bytes(&self, py: Python<'_>, name: &str, bytes: &[u8]) -> PyResult<Module> {
        let module = py.detach(|| self.0.load_bytes(name, bytes));
        module.map(Module).map_err(failure)
    }
}

#[pyclass(frozen, module = "wavejit._native")]
pub struct Module(wavejit::Module);

#[pymethods]
impl Module {
    fn kernel_names(&self) -> Vec<&str> {
        self.0.kernel_names().collect()
    }

    /// Without a name, the module's only kernel.
    fn kernel(&self, py: Python<'_>, name: Option<&str>) -> PyResult<Kernel> {
        let kernel = py.detach(|| match name {
            Some(name) => self.0.kernel(name),
            None => self.0.only_kernel(),
        });
        kernel.map(Kernel).map_err(failure)
    }

    fn read_variable(&self, name: &str) -> PyResult<Vec<u8>> {
        let variable = self.0.variable::<u8>(name).map_err(failure)?;
        variable.read().map_err(failure)
    }

    fn write_variable(&self, name: &str, bytes: &[u8]) -> PyResult<()> {
        let variable = self.0.variable::<u8>(name).map_err(failure)?;
        variable.write(bytes).map_err(failure)
    }
}

#[pyclass(frozen, module = "wavejit._native")]
pub struct Kernel(pub wavejit::Kernel);

/// Python receives it as a dictionary.
#[derive(IntoPyObject)]
struct Parameter<'a> {
    name: Option<&'a str>,
    size: usize,
    is_pointer: bool,
    element_type: Option<&'static str>,
}

#[pymethods]
impl Kernel {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn gpu(&self) -> Option<String> {
        self.0.gpu()
    }

    fn parameters(&self) -> Vec<Parameter<'_>> {
        let parameters = self.0.parameters().map(|parameter| Parameter {
            name: parameter.name,
            size: parameter.size,
            is_pointer: parameter.is_pointer,
            element_type: parameter.element_type,
        });
        parameters.collect()
    }
}
