//! Finds where the accesses of a clause got their addresses, as a hint of their lines.
//!
//! `s_clause` ties the next few memory instructions together. LLVM emits them as one bundle, and
//! its line tables give them all the line of the first, wherever the others were written. But an
//! address is usually computed in the line that uses it.

use super::Image;
use super::instruction::{Code, Instruction, NULL, Unit, is_register};
use super::meanings::Meaning;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The bits of `s_clause`'s immediate that count its instructions after the first.
const LENGTH_BITS: u32 = 0x3f;

/// An instruction of a clause, other than its first.
#[derive(Clone, Copy)]
pub struct Follower {
    /// The offset of the latest instruction that computed a part of its address which the clause's
    /// first does not share.
    pub own_address: Option<u64>,
    /// The same the other way round.
    pub first_address: Option<u64>,
}

/// The followers among the instructions of one function, by offset.
pub fn followers(image: &Image, function: &Range<u64>) -> FxHashMap<u64, Follower> {
    let mut followers = FxHashMap::default();
    // The arithmetic that each register's value comes from, since the last branch.
    let mut writers = FxHashMap::<Code, u64>::default();

    let mut instructions = decode(image, function.clone());
    while let Some((offset, decoded)) = instructions.next() {
        if decoded.first.name == "s_clause" {
            let length = (decoded.first.instruction.literal & LENGTH_BITS) as usize + 1;
            let members: Vec<_> = (instructions.by_ref().take(length))
                .map(|(offset, member)| (offset, member.first.instruction))
                .collect();

            let latest_writer = |access, other| {
                let shared = address_registers(other);
                let own = address_registers(access).into_iter();
                let own = own.filter(|code| !shared.contains(code));
                own.filter_map(|code| writers.get(&code).copied()).max()
            };
            for (offset, member) in members.iter().skip(1) {
                let (_, first) = &members[0];
                let follower = Follower {
                    own_address: latest_writer(member, first),
                    first_address: latest_writer(first, member),
                };
                followers.insert(*offset, follower);
            }
            for (_, member) in members {
                writers.remove(&member.dst);
            }
            continue;
        }

        for operation in std::iter::once(&decoded.first).chain(decoded.second.as_deref()) {
            let destination = operation.instruction.dst;
            match operation.row.meaning {
                Meaning::Flow(_) => writers.clear(),
                Meaning::Memory(_) => _ = writers.remove(&destination),
                _ => _ = writers.insert(destination, offset),
            }
        }
    }
    followers
}

/// The instructions in `offsets`, up to the first that is none.
fn decode(
    image: &Image,
    mut offsets: Range<u64>,
) -> impl Iterator<Item = (u64, super::decoded::Decoded)> {
    std::iter::from_fn(move || {
        let offset = Some(offsets.start).filter(|offset| offsets.contains(offset))?;
        let code = image.code(offset.try_into().ok()?)?;
        let decoded = image.isa.decode(code).ok()?;
        offsets.start += u64::from(decoded.size);
        Some((offset, decoded))
    })
}

/// The first register of each part of an access's address.
fn address_registers(access: &Instruction) -> Vec<Code> {
    let mut codes = vec![access.src[0], access.base, access.scalar_offset];
    if access.unit == Unit::Buffer {
        // A resource is made of a pointer by masking the high half, and the low half stays put.
        codes.push(access.base + 1);
    }
    codes.retain(|&code| code != NULL && is_register(code));
    codes
}
