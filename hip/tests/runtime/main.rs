//! Calls HIP's functions as a program does.

#![cfg(target_os = "linux")]

mod code;
mod device;
mod faults;
mod memory;
mod program;
mod streams;
