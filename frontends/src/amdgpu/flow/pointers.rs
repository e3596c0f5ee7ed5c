//! Follows addresses from `s_getpc_b64` to the calls and jumps that use them.
//!
//! Only an address's low half is followed, through copies and through spills to VGPR lanes and on
//! to scratch. The code is trusted to keep to the calling convention, so the answer is a guess, and
//! need be no more: the lifted code compares the real address with it, and faults if they differ.

use super::Site;
use crate::amdgpu::decoded::Decoded;
use crate::amdgpu::instruction::{Code, Instruction, LITERAL, NULL, V0};
use crate::amdgpu::{Image, Refusal};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Bounds the work per instruction. The oldest fact gives way.
const MAX_FACTS: usize = 256;

/// The operand codes of the inline integers: 0 up to 64, and then -1 down to -16.
const INLINE_ZERO: Code = 128;
const INLINE_64: Code = 192;
const INLINE_MINUS_1: Code = 193;
const INLINE_MINUS_16: Code = 208;

/// The value of an operand that is an integer constant.
fn integer_constant(code: Code, literal: u32) -> Option<u32> {
    match code {
        LITERAL => Some(literal),
        INLINE_ZERO..=INLINE_64 => Some(u32::from(code - INLINE_ZERO)),
        INLINE_MINUS_1..=INLINE_MINUS_16 => Some(u32::from(code - INLINE_64).wrapping_neg()),
        _ => None,
    }
}

/// What is known of an address.
#[derive(Clone, Copy, PartialEq)]
pub enum Pointer {
    /// It is this offset in the image.
    At(u32),
    /// It is an offset in the image on some path to here, and something else on another.
    Mixed,
}

/// Where a pointer can be kept.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(Code),
    /// A dword of scratch, by its base register and offset.
    Slot(Code, i32),
}

#[derive(Clone, Copy)]
struct Fact {
    holder: Holder,
    /// The operand code of a VGPR's lane; [`NULL`] for an SGPR.
    lane: Code,
    pointer: Pointer,
}

/// The offsets in the image that registers are thought to hold. Each branch takes a copy, so the
/// facts are shared until they change.
#[derive(Clone, Default)]
pub struct Pointers(Rc<Vec<Fact>>);

impl Pointers {
    fn in_sgpr(&self, code: Code) -> Option<Pointer> {
        self.get(code, NULL)
    }

    pub fn known_in_sgpr(&self, code: Code) -> Option<u32> {
        match self.in_sgpr(code)? {
            Pointer::At(offset) => Some(offset),
            Pointer::Mixed => None,
        }
    }

    /// Takes in another path to the same place, and says whether that changed anything. Facts only
    /// ever become mixed, so repeating this comes to an end.
    pub fn merge(&mut self, other: &Self) -> bool {
        if Rc::ptr_eq(&self.0, &other.0) {
            return false;
        }
        let key = |fact: &Fact| (fact.holder, fact.lane);
        let mut theirs: FxHashMap<_, _> = other
            .0
            .iter()
            .map(|fact| (key(fact), fact.pointer))
            .collect();

        let mut changed = false;
        let mut facts = self.0.to_vec();
        for fact in &mut facts {
            let agrees = theirs.remove(&key(fact)) == Some(fact.pointer);
            if !agrees && fact.pointer != Pointer::Mixed {
                fact.pointer = Pointer::Mixed;
                changed = true;
            }
        }
        for &fact in other.0.iter() {
            if theirs.contains_key(&key(&fact)) && facts.len() < MAX_FACTS {
                facts.push(Fact {
                    pointer: Pointer::Mixed,
                    ..fact
                });
                changed = true;
            }
        }

        if changed {
            self.0 = Rc::new(facts);
        }
        changed
    }

    /// The pointers that `site` reads as data, after which they can end up anywhere.
    pub fn escaping(&self, site: &Site) -> Vec<Pointer> {
        let Decoded { first, second, .. } = &site.decoded;
        let is_followed = matches!(
            first.row.name,
            "s_mov_b32" | "s_mov_b64" | "v_writelane_b32"
        );
        if is_followed || site.goes_through_registers() {
            return Vec::new();
        }

        let operations = std::iter::once(first).chain(second.as_deref());
        operations
            .flat_map(|operation| operation.instruction.src)
            .filter_map(|source| self.in_sgpr(source))
            .collect()
    }

    fn get(&self, code: Code, lane: Code) -> Option<Pointer> {
        let fact = self
            .0
            .iter()
            .find(|fact| fact.holder == Holder::Register(code) && fact.lane == lane);
        fact.map(|fact| fact.pointer)
    }

    /// Forgets the stale facts, and learns the new ones.
    fn replace(&mut self, is_stale: impl Fn(&Fact) -> bool, new: &[Fact]) {
        if new.is_empty() && !self.0.iter().any(&is_stale) {
            return;
        }

        let facts = Rc::make_mut(&mut self.0);
        facts.retain(|fact| !is_stale(fact));
        facts.extend(new);
        facts.drain(..facts.len().saturating_sub(MAX_FACTS));
    }

    fn set(&mut self, code: Code, lane: Code, pointer: Option<Pointer>) {
        let holder = Holder::Register(code);
        let new = pointer.map(|pointer| Fact {
            holder,
            lane,
            pointer,
        });
        self.replace(
            |fact| fact.holder == holder && fact.lane == lane,
            new.as_slice(),
        );
    }

    fn copy_lanes(&mut self, from: Holder, to: Holder) {
        let lanes = self
            .0
            .iter()
            .filter(|fact| fact.holder == from && fact.lane != NULL);
        let copies: Vec<_> = lanes.map(|&fact| Fact { holder: to, ..fact }).collect();
        self.replace(|fact| fact.holder == to, &copies);
    }

    /// Moves past `site`, and gives the address that it finishes computing, if it does.
    pub fn step(&mut self, site: &Site, image: &Image) -> Result<Option<u32>, Refusal> {
        let row = site.decoded.first.row;
        let Instruction {
            dst,
            src: [a, b, _],
            literal,
            base,
            scalar_offset,
            offset,
            ..
        } = site.decoded.first.instruction;
        if self.0.is_empty() && row.name != "s_getpc_b64" {
            return Ok(None);
        }

        // The pointer that the instruction leaves in an SGPR: a finished one, or a copy.
        let mut made = None;
        let mut copied = None;
        match row.name {
            "s_getpc_b64" => copied = Some(Pointer::At(site.next())),
            "s_mov_b32" | "s_mov_b64" => copied = self.in_sgpr(a),
            "v_readlane_b32" => copied = self.get(a, b),
            "s_add_co_u32" => {
                if let Some(pointer) = self.known_in_sgpr(a)
                    && let Some(addend) = integer_constant(b, literal)
                {
                    made = Some(pointer.wrapping_add(addend));
                }
            }
            "s_load_b64" if let Some(table) = self.known_in_sgpr(base) => {
                made = image.table_entry(table.wrapping_add_signed(offset))?;
            }
            "v_writelane_b32" => self.set(dst, b, self.in_sgpr(a)),
            "v_mov_b32" => self.copy_lanes(Holder::Register(a), Holder::Register(dst)),
            "scratch_store_b32" => self.copy_lanes(Holder::Register(b), Holder::Slot(base, offset)),
            "scratch_load_b32" => {
                self.copy_lanes(Holder::Slot(base, offset), Holder::Register(dst))
            }
            // gfx90a reaches scratch through a buffer resource, with the frame in the scalar offset.
            "buffer_store_b32" => {
                self.copy_lanes(Holder::Register(b), Holder::Slot(scalar_offset, offset))
            }
            "buffer_load_b32" => {
                self.copy_lanes(Holder::Slot(scalar_offset, offset), Holder::Register(dst))
            }
            _ => {}
        }

        // Whatever writes SGPRs ends what was known of them.
        if dst < V0 && dst != NULL {
            let written = dst..dst + row.result_dwords();
            self.replace(
                |fact| matches!(fact.holder, Holder::Register(code) if written.contains(&code)),
                &[],
            );
            self.set(dst, NULL, made.map(Pointer::At).or(copied));
        }
        Ok(made)
    }
}
