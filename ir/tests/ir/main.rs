//! The IR by itself: what operations mean, what the builder makes, and what the verifier refuses.

mod builder;
mod eval;
mod geometry;
mod verifier;
