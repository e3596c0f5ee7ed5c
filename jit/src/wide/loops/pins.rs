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
use crate::wide::unit::{field_of, pieces};
use rustc_hash::{FxHashMap, FxHashSet};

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
    // An instruction reads an operand from memory at little cost, and waits long for one that has
    // just been stored. So what the loop only reads comes last.
    homes.retain(|(_, usage)| !usage.needs_memory && usage.traffic > 0);
    homes.sort_by_key(|(_, usage)| std::cmp::Reverse((usage.is_written, usage.traffic)));

    // Leave enough for the values that one strip has on its way through a stretch.
    let bytes = plan.variant.capabilities.vector_bytes();
    let registers = bytes / 2;
    let is_passing = |slot: Slot| !must_save[slot.0 as usize];
    let passing = hot_steps().map(|step| most_alive(plan, step.lane_ops(), is_passing));
    let needed = passing.max().unwrap_or(0);
    let least_left = (needed + 2).clamp(registers / 4, registers);
    let left_by_invariants = (2 * needed + 4).min(registers);

    let mut pins = Vec::new();
    for (field, usage) in homes {
        let left = if usage.is_written {
            least_left
        } else {
            left_by_invariants.max(least_left)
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
