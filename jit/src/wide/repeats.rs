//! Lets a unit use one result for instructions and fetches that are alike.
//!
//! The plan has none such. They come from strips and runs that read the same memory, as when each row
//! of a workgroup reads one row of a tile, and from values that differ only from run to run.

use super::code::{Code, Lasts, Operand, Step, Stored, Value};
use iced_x86::Code as Encoding;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavejit_ir::Space;

/// What decides a step's result.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Inst {
        encodings: [Encoding; 2],
        /// With [`RESULT`] for the value that it defines.
        operands: SmallVec<[Operand; 4]>,
        mask: Option<Value>,
        /// If it reads memory, the settles before it.
        settles: Option<u32>,
    },
    Logic(SmallVec<[Value; 3]>, u8),
    /// With the settles before it that may have changed that memory.
    Fetch(Stored, u32),
}

const RESULT: Value = Value(u32::MAX);

/// Counts the times that memory has been about to change.
#[derive(Default)]
struct Settles {
    total: u32,
    by_space: FxHashMap<Option<Space>, u32>,
}

impl Settles {
    fn affecting(&self, space: Option<Space>) -> u32 {
        let count = |space| self.by_space.get(&space).copied().unwrap_or(0);
        count(None) + count(space)
    }
}

pub fn share(code: &mut Code) {
    let mut firsts: Vec<Value> = (0..code.values.len() as u32).map(Value).collect();
    let mut known: FxHashMap<Key, Value> = FxHashMap::default();
    let mut settles = Settles::default();

    for step in &mut code.steps {
        step.rename_uses(|value| firsts[value.index()]);
        let key = match step {
            Step::Inst(inst) => {
                let mut operands = inst.operands.clone();
                match &mut operands[0] {
                    Operand::Def(value, _) | Operand::Update { new: value, .. } => *value = RESULT,
                    _ => continue,
                }
                // Nothing here knows what a general register holds.
                let is_unknown =
                    |each: &_| matches!(each, Operand::General(_) | Operand::Indexed(..));
                if operands.iter().any(is_unknown) {
                    continue;
                }
                let reads_memory = operands
                    .iter()
                    .any(|each| matches!(each, Operand::Memory(_)));
                Key::Inst {
                    encodings: [inst.form.avx2, inst.form.avx512],
                    operands,
                    mask: inst.mask,
                    settles: reads_memory.then_some(settles.total),
                }
            }
            Step::Logic { inputs, table, .. } => Key::Logic(inputs.clone(), *table),
            Step::Fetch(value) => match code.values[value.index()].stored {
                Some(
                    stored @ Stored {
                        lasts: Lasts::UntilSettled(space),
                        ..
                    },
                ) => Key::Fetch(stored, settles.affecting(space)),
                _ => continue,
            },
            Step::Settle(space) => {
                settles.total += 1;
                *settles.by_space.entry(*space).or_default() += 1;
                continue;
            }
            Step::Save(..) => continue,
        };

        // The later step stays for now, and is pruned as unused.
        let value = step.def().expect("each step with a key has a result");
        firsts[value.index()] = *known.entry(key).or_insert(value);
    }
}
