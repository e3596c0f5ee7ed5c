//! Internal to `wavejit`, with no stable API: the intermediate representation.

#![forbid(unsafe_code)]
