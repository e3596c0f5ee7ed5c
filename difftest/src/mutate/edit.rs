//! Changes to machine instructions.
//!
//! All that is known here of encodings is one `s_nop`. Operands, modifiers and opcodes are changed as bits, and the
//! decoder says whether the result is still an instruction. Code never moves far, so branches keep their targets.

use crate::generate::pick;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use wavejit_frontends::amdgpu::CodeObject;
use wavejit_ir::Kernel;

/// `s_nop 0`, which is the same in every generation.
const NOP: [u8; 4] = 0xbf80_0000_u32.to_le_bytes();
/// The widest operand or opcode field, in bits.
const MAX_FIELD_BITS: u32 = 9;
/// Two instructions are neighbours if no more bytes of hints and waits lie between them.
const MAX_GAP: usize = 32;
/// How often a change of bits is tried before the instruction is deleted instead.
const ATTEMPTS: u32 = 20;

struct Instruction {
    name: String,
    /// Its address, as `llvm-objdump` prints it.
    offset: u64,
    /// Its bytes in the object's file.
    bytes: Range<usize>,
}

/// The instructions that a kernel can reach, less those that do nothing.
pub struct Listing {
    object: Arc<CodeObject>,
    instructions: Vec<Instruction>,
    /// Positions in `instructions`, grouped by name.
    by_name: Vec<Vec<usize>>,
}

impl Listing {
    /// `kernel` was lifted from `object`.
    pub fn of(object: &Arc<CodeObject>, kernel: &Kernel) -> Self {
        let (mut instructions, mut seen) = (Vec::new(), BTreeSet::new());
        for place in kernel.places.iter() {
            if let Some(offset) = place.offset
                && seen.insert(offset)
                && let Some(bytes) = object.instruction_in_file(offset)
            {
                let name = place.operation.to_string();
                instructions.push(Instruction {
                    name,
                    offset,
                    bytes,
                });
            }
        }
        instructions.sort_by_key(|instruction| instruction.offset);

        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (position, instruction) in instructions.iter().enumerate() {
            by_name.entry(&instruction.name).or_default().push(position);
        }
        Self {
            object: object.clone(),
            by_name: by_name.into_values().collect(),
            instructions,
        }
    }

    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    /// Makes one change to `file`, a copy of the object's, and says what it was. `donor` may give an instruction.
    pub fn edit(&self, rng: &mut Rng, file: &mut [u8], donor: &Listing) -> String {
        let position = self.pick(rng);
        let Instruction {
            name,
            offset,
            bytes,
        } = &self.instructions[position];
        let next = self.instructions.get(position + 1).map(|next| &next.bytes);
        let neighbour = next.filter(|next| (bytes.end..=bytes.end + MAX_GAP).contains(&next.start));

        let done = match (rng.u32(..16), neighbour) {
            (0..9, _) => self
                .change_bits(rng, &mut file[bytes.clone()])
                .then_some("changed"),
            (9 | 10, Some(neighbour)) => {
                file[bytes.start..neighbour.end].rotate_left(bytes.len());
                Some("swapped with the next")
            }
            (11, Some(_)) => self
                .overwrite(file, bytes.end, self.code(position))
                .then_some("repeated"),
            (12 | 13, _) => self
                .overwrite(file, bytes.start, donor.code(donor.pick(rng)))
                .then_some("replaced"),
            _ => None,
        };
        let done = done.unwrap_or_else(|| {
            fill_with_nops(&mut file[bytes.clone()]);
            "deleted"
        });
        format!("`{name}` at {offset:#x} {done}")
    }

    /// Half of the time every name is as likely as any other, which favours rare instructions, such as barriers.
    fn pick(&self, rng: &mut Rng) -> usize {
        if rng.bool() {
            return rng.usize(..self.len());
        }
        let namesakes = &self.by_name[rng.usize(..self.by_name.len())];
        pick(rng, namesakes)
    }

    fn code(&self, position: usize) -> &[u8] {
        &self.object.image.file()[self.instructions[position].bytes.clone()]
    }

    /// Turns `code` into another instruction of the same size, if it finds one.
    fn change_bits(&self, rng: &mut Rng, code: &mut [u8]) -> bool {
        let old = as_number(code);
        for _ in 0..ATTEMPTS {
            let low = rng.u32(..8 * code.len() as u32);
            let field = ((1 << rng.u32(1..=MAX_FIELD_BITS)) - 1) << low;
            let bits = match rng.u32(..6) {
                0 | 1 => old ^ 1 << low,
                2 => old.wrapping_add(1 << low),
                3 => rng.u128(..),
                // Another instruction's field tends to name a register that holds something.
                _ => as_number(self.code(self.pick(rng))),
            };
            let new = &(old & !field | bits & field).to_le_bytes()[..code.len()];
            if new != code && self.object.instruction_size(new) == Some(code.len()) {
                code.copy_from_slice(new);
                return true;
            }
        }
        false
    }

    /// Writes `code` at `start`, over as many whole instructions as it takes, unless there are not enough.
    fn overwrite(&self, file: &mut [u8], start: usize, code: &[u8]) -> bool {
        let mut end = start;
        while end < start + code.len() {
            let Some(size) = self.object.instruction_size(&file[end..]) else {
                return false;
            };
            end += size;
        }
        fill_with_nops(&mut file[start..end]);
        file[start..][..code.len()].copy_from_slice(code);
        true
    }
}

fn fill_with_nops(code: &mut [u8]) {
    code.as_chunks_mut().0.fill(NOP);
}

/// An instruction's bits; none has more than 128.
fn as_number(code: &[u8]) -> u128 {
    code.iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}
