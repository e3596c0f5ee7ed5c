//! Internal to `wavejit`, with no stable API: the reference interpreter.

#![forbid(unsafe_code)]
