//! Brings tensors from a folder's `.safetensors` files to the device.

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use wavejit::queue::Matrix;
use wavejit::{Buffer, Device};

/// The paths and bytes of the folder's `.safetensors` files.
pub fn read_files(folder: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "safetensors")
        {
            let bytes =
                std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            files.push((path, bytes));
        }
    }
    ensure!(
        !files.is_empty(),
        "{} has no .safetensors file",
        folder.display()
    );
    Ok(files)
}

enum Elements {
    Narrow(Buffer<bf16>),
    Wide(Buffer<f32>),
}

/// A matrix on the device.
pub struct Weight {
    elements: Elements,
    rows: usize,
    cols: usize,
}

impl Weight {
    pub fn matrix(&self) -> Matrix<'_> {
        match &self.elements {
            Elements::Narrow(buffer) => Matrix::new(buffer, self.rows, self.cols),
            Elements::Wide(buffer) => Matrix::new(buffer, self.rows, self.cols),
        }
    }

    pub fn bytes(&self) -> usize {
        let element = match self.elements {
            Elements::Narrow(_) => size_of::<bf16>(),
            Elements::Wide(_) => size_of::<f32>(),
        };
        self.rows * self.cols * element
    }
}

pub struct Weights<'a> {
    device: &'a Device,
    tensors: HashMap<String, TensorView<'a>>,
}

impl<'a> Weights<'a> {
    pub fn new(device: &'a Device, files: &'a [(PathBuf, Vec<u8>)]) -> Result<Self> {
        let mut tensors = HashMap::new();
        for (path, bytes) in files {
            let file = SafeTensors::deserialize(bytes)
                .with_context(|| format!("{} is damaged", path.display()))?;
            for (name, tensor) in file.tensors() {
                ensure!(
                    !tensors.contains_key(&name),
                    "`{name}` is in {} and in another file",
                    path.display()
                );
                tensors.insert(name, tensor);
            }
        }
        Ok(Self { device, tensors })
    }

    fn find(&self, name: &str, shape: &[usize]) -> Result<&TensorView<'a>> {
        let name = format!("{name}.weight");
        let tensor = self
            .tensors
            .get(&name)
            .with_context(|| format!("the model has no tensor `{name}`"))?;
        ensure!(
            tensor.shape() == shape,
            "`{name}` is {:?}, but config.json makes it {shape:?}",
            tensor.shape()
        );
        Ok(tensor)
    }

    pub fn vector(&self, name: &str, len: usize) -> Result<Buffer<f32>> {
        Ok(self.device.upload(&widen(self.find(name, &[len])?)?)?)
    }

    /// Matrices with these names and numbers of rows, one under another, so that one command
    /// multiplies by all.
    pub fn stack(&self, parts: &[(&str, usize)], cols: usize) -> Result<Weight> {
        let tensors = parts
            .iter()
            .map(|&(name, rows)| self.find(name, &[rows, cols]))
            .collect::<Result<Vec<_>>>()?;
        let elements = if tensors.iter().all(|tensor| tensor.dtype() == Dtype::BF16) {
            let parts: Vec<_> = tensors
                .iter()
                .map(|tensor| decode(tensor, bf16::from_le_bytes))
                .collect();
            Elements::Narrow(self.device.upload(&parts.concat())?)
        } else {
            let parts = tensors.into_iter().map(widen).collect::<Result<Vec<_>>>()?;
            Elements::Wide(self.device.upload(&parts.concat())?)
        };
        Ok(Weight {
            elements,
            rows: parts.iter().map(|&(_, rows)| rows).sum(),
            cols,
        })
    }
}

fn decode<T, const N: usize>(tensor: &TensorView, element: impl Fn([u8; N]) -> T) -> Vec<T> {
    tensor
        .data()
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(element)
        .collect()
}

fn widen(tensor: &TensorView) -> Result<Vec<f32>> {
    Ok(match tensor.dtype() {
        Dtype::F32 => decode(tensor, f32::from_le_bytes),
        Dtype::BF16 => decode(tensor, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        Dtype::F16 => decode(tensor, |bytes| f16::from_le_bytes(bytes).to_f32()),
        other => bail!("the model has {other:?} weights, but only F32, F16 and BF16 are supported"),
    })
}
