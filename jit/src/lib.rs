//! Internal to `wavejit`, with no stable API: the Cranelift compiler.
