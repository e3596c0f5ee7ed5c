//! Internal to `wavejit`, with no stable API: random programs, comparison of the engines, and shrinking.

#![forbid(unsafe_code)]
