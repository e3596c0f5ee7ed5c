//! Finds the instructions at which a program takes the address of a variable.
//!
//! Compilers add a literal to the program counter, in place. That gives the address, or else the entry
//! of the global offset table that holds it. Code that does anything else is not followed.

use super::{Program, Site};
use crate::amdgpu::Image;
use crate::amdgpu::instruction::{Instruction, LITERAL};
use wavejit_ir::variables::{Holds, Origin, Variables};

/// How many instructions after the one that reads the program counter are searched.
const SEARCHED_INSTRUCTIONS: usize = 64;
/// An address that is further than this from every variable is taken to be that of something else.
const NEAR_BYTES: i64 = 1024;

/// The origins of `program`, in the order of their instructions.
pub fn origins(program: &Program, image: &Image, variables: &Variables) -> Vec<Origin> {
    let sites: Vec<&Site> = program.sites().collect();
    let mut origins = Vec::new();
    for (position, site) in sites.iter().enumerate() {
        if site.decoded.first.row.name == "s_getpc_b64" {
            origins.extend(origin(&sites[position..], image, variables));
        }
    }
    origins.sort_by_key(|origin| origin.instruction);
    origins.dedup();
    origins
}

/// The origin that the first of `sites` leads to.
fn origin(sites: &[&Site], image: &Image, variables: &Variables) -> Option<Origin> {
    let first = sites[0];
    let register = first.decoded.first.instruction.dst;

    // The instructions that follow in a straight line and name the low half, as their result or their base.
    let line = sites.windows(2).take(SEARCHED_INSTRUCTIONS);
    let mut users = line
        .map_while(|pair| (pair[0].next() == pair[1].offset).then_some(pair[1]))
        .filter(|site| {
            let Instruction { dst, base, .. } = site.decoded.first.instruction;
            let row = site.decoded.first.row;
            let writes_it = (dst..dst + row.result_dwords()).contains(&register);
            writes_it || row.name == "s_load_b64" && base == register
        });

    let sum = &users.next()?.decoded.first;
    if sum.row.name != "s_add_co_u32" || sum.instruction.src[..2] != [register, LITERAL] {
        return None;
    }
    let address = first.next().wrapping_add(sum.instruction.literal);

    let (site, target, is_certain) = match image.table_entry(address).ok()? {
        Some(target) => {
            let load = users.next()?;
            let Instruction { base, offset, .. } = load.decoded.first.instruction;
            let reads_entry =
                load.decoded.first.row.name == "s_load_b64" && base == register && offset == 0;
            (reads_entry.then_some(load)?, target, true)
        }
        None => (first, address, false),
    };
    if image.code(target).is_some() {
        return None;
    }

    let target = target.cast_signed().into();
    Some(Origin {
        instruction: site.offset.into(),
        target,
        presumed: presumed_piece(variables, target)?,
        is_certain,
    })
}

/// The piece that an address at `target` most likely stands for, if a variable is near.
fn presumed_piece(variables: &Variables, target: i64) -> Option<usize> {
    let pieces = &variables.pieces;
    let near = variables.piece_at(target - NEAR_BYTES)..=variables.piece_at(target + NEAR_BYTES);
    let distance = |&piece: &usize| {
        let offsets = &pieces[piece].offsets;
        (offsets.start - target).max(target - offsets.end)
    };
    let named = near.filter(|&piece| pieces[piece].name().is_some());
    let nearest = named.min_by_key(distance)?;

    let there = variables.piece_at(target);
    if pieces[there].holds == Holds::NoData {
        Some(nearest)
    } else {
        Some(there)
    }
}
