//! Calls HIP's functions as a program does.

#![cfg(target_os = "linux")]

mod code;
mod device;
mod faults;
mod functions;
mod graphs;
mod memory;
mod memory_kinds;
mod program;
mod races;
mod streams;
