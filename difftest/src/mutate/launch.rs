//! Makes up a small launch for a kernel of which only the signature is known.

use crate::generate::{launch, pick};
use crate::{Arg, Case};
use fastrand::Rng;
use std::sync::Arc;
use wavejit_ir::limits::MAX_GROUP_BYTES;
use wavejit_ir::*;

/// Room for a matrix of 64 by 64 words, and no made-up size is larger than 64.
const BUFFER_BYTES: usize = 16 << 10;
const GROUP_ARGUMENT_BYTES: u32 = 2 << 10;
const DYNAMIC_GROUP_BYTES: u32 = 8 << 10;
const WORKGROUPS: [[u32; 3]; 7] = [
    [32, 1, 1],
    [32, 1, 1],
    [64, 1, 1],
    [64, 1, 1],
    [40, 1, 1],
    [8, 4, 1],
    [4, 4, 3],
];

pub fn make_up(rng: &mut Rng, kernel: &Arc<Kernel>) -> Case {
    // Any buffer may hold indices, so in some launches all of them could.
    let only_indices = rng.u32(..3) == 0;
    let args = kernel
        .signature
        .params
        .iter()
        .map(|param| match param.kind {
            ParamKind::Buffer(_) => Arg::Buffer(buffer(rng, only_indices)),
            ParamKind::GroupOffset { .. } => Arg::Group(GROUP_ARGUMENT_BYTES),
            ParamKind::Scalar(cell) => Arg::Bytes(by_value(rng, Some(cell), param.size)),
            ParamKind::Bytes(cell) => Arg::Bytes(by_value(rng, cell, param.size)),
        });
    let args = args.collect();

    let dynamic = kernel
        .arrays
        .iter()
        .find(|array| array.extent == Extent::Plus);
    let has_room = dynamic.is_some_and(|array| array.bytes <= MAX_GROUP_BYTES / 2);
    Case {
        kernel: kernel.clone(),
        geometry: geometry(rng, &kernel.signature),
        group_bytes: if has_room { DYNAMIC_GROUP_BYTES } else { 0 },
        args,
        options: Default::default(),
    }
}

/// Two or three workgroups, the last of them partial now and then.
fn geometry(rng: &mut Rng, signature: &Signature) -> Geometry {
    let mut workgroup = signature
        .required_workgroup
        .unwrap_or_else(|| pick(rng, &WORKGROUPS));
    if let (None, Some(limit)) = (signature.required_workgroup, signature.max_workgroup_items)
        && workgroup.iter().product::<u32>() > limit
    {
        workgroup = [limit, 1, 1];
    }

    let mut grid = workgroup;
    grid[0] = grid[0].saturating_mul(rng.u32(2..4));
    if !signature.whole_workgroups && rng.u32(..3) == 0 {
        grid[0] -= rng.u32(..workgroup[0].max(1));
    }
    let last_used = workgroup.iter().rposition(|&size| size > 1);
    Geometry {
        grid,
        workgroup,
        offset: [0; 3],
        dimensions: last_used.unwrap_or(0) as u8 + 1,
        wave_size: signature.wave_size.unwrap_or(32),
    }
}

fn buffer(rng: &mut Rng, only_indices: bool) -> Vec<u8> {
    // A stretch that repeats is quick to make, and is longer than a wave's reach.
    const STRETCH: usize = BUFFER_BYTES / 8;
    let stretch: Vec<u8> = match rng.u32(..3) {
        choice if choice == 0 || only_indices => (0..STRETCH / 4)
            .flat_map(|_| rng.u32(..32).to_le_bytes())
            .collect(),
        1 => (0..STRETCH / 4)
            .flat_map(|_| (rng.f32() * 8.0 - 3.0).to_le_bytes())
            .collect(),
        _ => launch::bytes(rng, STRETCH, &[Type::U32, Type::F32, Type::F64]),
    };
    stretch.repeat(BUFFER_BYTES / STRETCH)
}

/// A float if it is known to be one, and otherwise numbers that would do as sizes and strides.
fn by_value(rng: &mut Rng, cell: Option<Cell>, size: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < size as usize {
        let count: u32 = pick(rng, &[1, 3, 8, 16, 32, 32, 50, 64]);
        match cell {
            Some(Cell::F32) => bytes.extend((count as f32 / 7.0).to_le_bytes()),
            Some(Cell::F64) => bytes.extend((f64::from(count) / 7.0).to_le_bytes()),
            _ if size == 8 => bytes.extend(u64::from(count).to_le_bytes()),
            _ => bytes.extend(count.to_le_bytes()),
        }
    }
    bytes.truncate(size as usize);
    bytes
}
