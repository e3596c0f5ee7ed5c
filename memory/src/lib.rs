//! Internal to `wavejit`, with no stable API: device allocations and checked access to them.
