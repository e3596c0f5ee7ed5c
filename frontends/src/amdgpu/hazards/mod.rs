//! Finds mistakes that a card punishes, but that do no harm where each instruction ends before the
//! next begins: a missing wait for a load, and a register that the descriptor does not declare.
//!
//! It is only for the checker, and has three steps.
//!
//! 1. While the kernel is lifted, a [`Survey`] notes the registers that each instruction touches.
//! 2. A static analysis finds the *suspects*: instructions that are wrong on some path. A compiler's
//!    output has none, and that is the end of it.
//! 3. Otherwise the kernel is lifted again, and a [`Watch`] adds code that reports a suspect if it is
//!    wrong on the path that the wave really takes, in a lane that is active.
//!
//! So only the third step must be exact. Where the manuals leave a doubt, all three take the code to
//! be right.
//!
//! | File | Its job |
//! |---|---|
//! | `footprint` | The registers, and halves of them, that an instruction reads and writes |
//! | `queue` | What each generation counts, what returns in order, and what each wait waits for |
//! | `graph` | Joins the blocks of all functions into one graph |
//! | `live` | Finds the writes whose values may be read |
//! | `flight` | Finds the instructions that may touch what a load has yet to deliver |
//! | `undeclared` | Finds those that touch a register which the wave does not have |
//! | `watch` | Emits the tests for both |

mod flight;
mod footprint;
mod graph;
mod live;
mod queue;
mod undeclared;
mod watch;

pub use footprint::Survey;
pub use watch::Watch;

use super::Descriptor;
use super::flow::Program;
use super::wave::WaveState;
use std::collections::BTreeMap;

/// The most suspects of each kind that are tested, so that a kernel with no waits at all still fits
/// the limit on its size.
const MAX_SUSPECTS: usize = 2048;

/// The instructions that may be wrong, by their offsets.
pub struct Suspects<'a> {
    early: BTreeMap<u32, Vec<flight::EarlyUse<'a>>>,
    /// What to say of each that touches an undeclared register.
    undeclared: BTreeMap<u32, String>,
}

impl<'a> Suspects<'a> {
    /// Those of the `program` that starts at `entry`, if it has any. It has been lifted into `wave`
    /// under `survey`.
    pub fn find(
        program: &'a Program,
        entry: u32,
        descriptor: &Descriptor,
        wave: &WaveState,
        survey: &Survey,
    ) -> Option<Self> {
        let footprints = survey.finish();
        let graph = graph::Graph::new(program, entry);
        let early = flight::early_uses(wave.isa, descriptor, &graph, &footprints);
        let undeclared = undeclared::find(wave, descriptor, &footprints);

        (!early.is_empty() || !undeclared.is_empty()).then_some(Self { early, undeclared })
    }
}
