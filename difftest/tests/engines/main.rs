//! Both engines against each other, against the operation tables and against `softgpu-functional`.

mod bounds;
mod checker;
#[cfg(unix)]
mod crash;
mod fuzzer;
mod idioms;
mod operations;
mod scheduling;
mod sequences;
mod v1;
mod v1_programs;
mod walk;
mod wave_operations;
mod whole_loops;
