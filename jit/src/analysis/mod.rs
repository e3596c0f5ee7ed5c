//! What the compiler can know about a kernel without changing it. The passes and the lowering share
//! these.
//!
//! | Module | Answers |
//! |---|---|
//! | `index` | How is this value made, and which jumps feed this construct? |
//! | `range` | Which numbers can this integer be? |
//! | `shape` | How does this value differ between lanes, and where do lanes part? |
//! | `boolean` | Is this formula a simpler one? Does this mask lie within that? |
//! | `loops` | What does this loop carry, and where are its tests? |
//! | `cost` | Is this cheap enough to run for nothing, or to copy? |

pub mod boolean;
pub mod cost;
pub mod guess;
pub mod index;
pub mod loops;
pub mod range;
pub mod shape;
