//! Internal to `wavejit`, with no stable API: argument packing and launches.

#![forbid(unsafe_code)]
