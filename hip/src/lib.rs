//! Internal to `wavejit`, with no stable Rust API: a `libamdhip64` that runs HIP programs on wavejit.
//!
//! The public modules are HIP's C functions, by subject. Each function checks its arguments, and turns a request
//! for work into an `Operation`. A `Stream` hands that to the `scheduler`, which runs it when its turn comes. What
//! a kernel does wrong goes to `report`, and halts the `runtime`'s one device until the program resets it. Under
//! `--check`, `races` looks for operations that nothing orders.
//!
//! Handles are numbers that are never used twice, and device pointers are addresses that are looked up, so a bad
//! one of either is an error code. Pointers to the program's own memory are trusted, as they are by any C library:
//! the contract of each `unsafe` function here is the one in HIP's headers.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]
#![allow(
    non_snake_case,
    non_upper_case_globals,
    clippy::missing_safety_doc,
    reason = "the names and the contracts are HIP's"
)]

pub mod advice;
pub mod allocate;
pub mod attributes;
pub mod call;
pub mod context;
pub mod copy;
pub mod device;
pub mod driver_copy;
pub mod event;
pub mod fat_binary;
pub mod fill;
pub mod function;
pub mod graph;
pub mod half_floats;
pub mod launch;
pub mod launch_config;
pub mod launch_forms;
pub mod lookup;
pub mod module;
pub mod peer;
pub mod pitched;
pub mod pitched_calls;
pub mod pointer;
pub mod pool;
pub mod properties;
pub mod python;
pub mod rtc;
pub mod status;
pub mod stream;
pub mod stream_work;
pub mod symbol;
pub mod unsupported;

mod allocations;
mod call_site;
mod code;
mod gpu;
mod handles;
mod image;
mod loaded_object;
mod loader;
mod operation;
mod process;
mod races;
mod report;
mod runtime;
mod scheduler;
mod settings;
