//! Runs GPU kernels on a CPU, fast and with every access checked.
//!
//! A [`Device`] holds [`Buffer`]s and loads [`Module`]s, whose [`Kernel`]s are launched over a [`Grid`]:
//!
//! ```
//! use wavejit::{Device, Grid};
//!
//! let device = Device::new()?;
//! let kernel = device.load("examples/saxpy.sfir")?.kernel("saxpy")?;
//! let (x, y) = (device.upload(&[1f32, 2., 3.])?, device.upload(&[10f32, 20., 30.])?);
//! let out = device.zeros::<f32>(3)?;
//! kernel.launch(Grid::new(3, 256), (&x, &y, &out, 2f32, 3u32))?;
//! assert_eq!(out.read()?, [12., 24., 36.]);
//! # Ok::<(), wavejit::Error>(())
//! ```
//!
//! A launch returns when the kernel has finished. [`Kernel::configure`] adds a timeout, cancellation and
//! progress. Whatever a kernel does, it cannot hurt the host: an access outside its buffer is a [`Fault`], after
//! which the device is still usable. Devices, modules, kernels and buffers can be shared between threads.
//! The [`queue`] module runs work asynchronously.
//!
//! The default feature `cli` is the `wavejit` command. A program that needs only the library can turn it off.

#![deny(unsafe_code)]

mod args;
mod buffer;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod device;
mod error;
mod fault;
mod finding;
mod frame;
mod grid;
mod host_memory;
mod json;
mod launch;
mod load_error;
mod location;
mod module;
mod names;
mod printf;
mod progress;
pub mod queue;
// Only the HIP library uses this, and it is no part of the API.
#[doc(hidden)]
pub mod races;
mod render;
mod signature;
mod span;
mod variable;
mod vector_bits;

pub use args::{Arg, Args};
pub use buffer::{Buffer, Element};
pub use check::Checks;
pub use device::{Device, DeviceBuilder, Engine};
pub use error::{Error, ErrorKind, Result};
pub use fault::{Fault, FaultKind};
pub use finding::Finding;
pub use frame::Frame;
pub use grid::{Dims, Grid};
/// The crate whose `f16` and `bf16` are [`Element`]s.
pub use half;
pub use host_memory::Loan;
pub use launch::Launch;
pub use location::Location;
pub use module::{Kernel, Module};
pub use signature::{Parameter, Resources};
pub use span::{Pointee, Span};
pub use variable::Variable;

/// The manual's Rust examples run as tests.
#[cfg(doctest)]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/library.md"), include_str!("../docs/checking.md"))]
#[doc = include_str!("../docs/hip.md")]
#[doc = include_str!("../docs/queues.md")]
struct Manual;
