//! Chooses the slots that a loop keeps in vector registers.
//!
//! What is *pinned* is one vector of a home, whichever slots use that home in turn. The register
//! stands in for that memory until the loop ends, and the two are made equal around each call.

use super::Loop;
use super::find::always_calls;
use super::spans::Spans;
use crate::plan::{Home, Plan, Slot, Step, Touch};
use crate::wide::code::{Address, Field};
use crate::wide::translate::most_alive;
use crate::wide::unit::{FRAME, field_of, pieces};
use rustc_hash::{FxHashMap, FxHashSet};

/// The registers that one operation may need for itself.
const SPARE: u32 = 2;

#[derive(Clone, Copy)]
pub struct Pin {
    pub address: Address,
    /// The number of the vector register.
    pub register: u8,
    /// The home may hold something that the loop needs.
    pub enters: bool,
    /// It must be up to date when the loop ends.
    pub leaves: bool,
}

/// What a loop does with one home.
#[derive(Default)]
struct Usage {
    bytes: u32,
    /// The loads and stores that pinning would save in each round.
    traffic: u32,
    is_written: bool,
    enters: bool,
    leaves: bool,
    /// Something reaches it through a pointer.
    needs_memory: bool,
}

/// `must_save` is that of [`crate::wide::unit::slots_to_save`].
pub fn choose(plan: &Plan, spans: &Spans, lp: &Loop, must_save: &[bool]) -> Vec<Pin> {
    let hot_steps = || {
        lp.blocks(plan)
            .filter(|block| !block.cold)
            .flat_map(|block| &block.steps)
    };

    // A callee may overwrite every vector register.
    if hot_steps().any(always_calls) {
        return Vec::new();
    }

    let mut homes = usages(plan, spans, lp, must_save);
    // In the loop over the waves, each round has another frame.
    if !plan.loops.contains(&lp.positions) {
        homes.retain(|(field, _)| field.area != FRAME);
    }

    // An instruction reads an operand from memory at little cost, and waits long for one that has
    // just been stored. So what the loop only reads comes last.
    homes.retain(|(_, usage)| !usage.needs_memory && usage.traffic > 0);
    homes.sort_by_key(|(_, usage)| std::cmp::Reverse((usage.is_written, usage.traffic)));

    let bytes = plan.variant.capabilities.vector_bytes();
    let registers = if bytes == 64 { 32 } else { 16 };
    let most_of = |counts: &dyn Fn(Slot) -> bool| {
        let of_steps = hot_steps().map(|step| most_alive(plan, step.lane_ops(), counts));
        of_steps.max().unwrap_or(0)
    };

    // One strip needs registers for the values on their way through a stretch. If the loop's own
    // slots do not all fit beside those, it needs some for them too.
    let passing = most_of(&|slot| !must_save[slot.0 as usize]);
    let written = homes.iter().filter(|(_, usage)| usage.is_written);
    let written: u32 = written.map(|(_, usage)| usage.bytes / bytes).sum();
    let mut least_left = (passing + SPARE).max(registers / 4);
    if written + least_left > registers {
        least_left = least_left.max(most_of(&|_| true) + SPARE);
    }
    // Two strips side by side gain more than a load that is saved.
    let left_by_invariants = least_left.max(2 * (passing + SPARE));

    let mut pins = Vec::new();
    for (field, usage) in homes {
        let left = if usage.is_written {
            least_left
        } else {
            left_by_invariants
        };
        for offset in (0..usage.bytes).step_by(bytes as usize) {
            if pins.len() as u32 + left >= registers {
                return pins;
            }
            pins.push(Pin {
                address: Address::from(field).plus(offset),
                register: (registers as usize - 1 - pins.len()) as u8,
                enters: usage.enters,
                leaves: usage.leaves && usage.is_written,
            });
        }
    }
    pins
}

/// In the order of their first mentions.
fn usages(plan: &Plan, spans: &Spans, lp: &Loop, must_save: &[bool]) -> Vec<(Field, Usage)> {
    let mut homes: Vec<(Field, Usage)> = Vec::new();
    let mut numbers: FxHashMap<Field, usize> = FxHashMap::default();

    for block in lp.blocks(plan) {
        for piece in pieces(&block.steps) {
            // Within a unit a slot is loaded at most once, and not if it was written before.
            let mut seen: FxHashSet<(Slot, bool)> = FxHashSet::default();
            for step in piece {
                step.touches(&mut |touch| {
                    let Some(slot) = touch.slot() else { return };
                    let info = plan.slot(slot);
                    if info.home == Home::Local || !must_save[slot.0 as usize] {
                        return;
                    }
                    let field = field_of(info.home).expect("any other home is in memory");
                    let number = *numbers.entry(field).or_insert(homes.len());
                    if number == homes.len() {
                        homes.push((field, Usage::default()));
                    }

                    let usage = &mut homes[number].1;
                    let sharing = spans.of_slot(plan, slot, &lp.positions);
                    let writes = matches!(touch, Touch::WriteLanes(_));
                    usage.bytes = info.size * plan.variant.slot_lanes();
                    usage.enters |= sharing.enters;
                    usage.leaves |= sharing.leaves;
                    usage.is_written |= writes;
                    usage.needs_memory |= match step {
                        Step::Stretch(_) => matches!(touch, Touch::ReadStored(_)),
                        Step::Extract { .. } | Step::Insert { .. } | Step::Address { .. } => true,
                        _ => false,
                    };

                    let is_in_unit = !matches!(step, Step::Call(_) | Step::Declare(_));
                    let is_new = !seen.contains(&(slot, true)) && seen.insert((slot, writes));
                    usage.traffic += u32::from(is_in_unit && is_new && !block.cold);
                });
            }
        }
    }
    homes
}
