//! The choices that hold for a whole program: its geometry, the JIT's options, and its data.

use super::pick;
use crate::awkward;
use fastrand::Rng;
use std::sync::LazyLock;
use wavejit_ir::{Geometry, Type};
use wavejit_jit::{Optimisation, Options, Target, VectorBits};

const COMMON_WORKGROUPS: [[u32; 3]; 12] = [
    [8, 1, 1],
    [16, 1, 1],
    [32, 1, 1],
    [64, 1, 1],
    [64, 1, 1],
    [128, 1, 1],
    [256, 1, 1],
    [16, 16, 1],
    [8, 8, 1],
    [64, 4, 1],
    [4, 4, 4],
    [32, 2, 2],
];

pub fn geometry(rng: &mut Rng, is_lifted: bool) -> Geometry {
    let wave_size = match rng.u32(..16) {
        0..12 if is_lifted => pick(rng, &[32, 32, 32, 64]),
        0..5 => 32,
        5..9 => pick(rng, &[4, 8, 16]),
        9..13 => rng.u32(1..20),
        13 => pick(rng, &[64, 64, 128]),
        _ => rng.u32(1..=128),
    };
    let workgroup = match rng.u32(..100) {
        0 => pick(rng, &[[1024, 1, 1], [32, 32, 1], [1, 1, 200]]),
        1..50 => pick(rng, &COMMON_WORKGROUPS),
        50..60 => [wave_size * rng.u32(1..4), 1, 1],
        60..80 => [rng.u32(1..100), 1, 1],
        80..92 => [rng.u32(1..20), rng.u32(1..7), 1],
        _ => [rng.u32(1..7), rng.u32(1..5), rng.u32(1..5)],
    };

    let needed = workgroup.iter().rposition(|&size| size > 1).unwrap_or(0) + 1;
    let dimensions = if rng.u32(..8) == 0 {
        rng.usize(needed..=3)
    } else {
        needed
    };

    let mut grid = workgroup;
    let mut offset = [0; 3];
    let is_partial = rng.u32(..3) == 0;
    let has_offset = rng.u32(..6) == 0;
    for d in 0..dimensions {
        // The smaller the grid is so far, the more workgroups it can afford.
        if grid.iter().product::<u32>() <= 256 {
            grid[d] *= pick(rng, &[1, 1, 2, 2, 3]);
        }
        if grid.iter().product::<u32>() <= 32 && rng.u32(..4) == 0 {
            grid[d] *= rng.u32(2..8);
        }

        if is_partial {
            // The JIT specialises on which dimensions are partial, and on whether waves and vectors
            // stay whole.
            let any = rng.u32(..workgroup[d]);
            let missing = [
                any,
                any,
                0,
                workgroup[d] - 1,
                any - any % 4,
                any - any % wave_size,
            ];
            grid[d] -= pick(rng, &missing);
        }

        if has_offset {
            // Small ids, ids that pass 2^31, or ids that end at 2^32.
            let choices = [
                rng.u32(..40),
                (1 << 31) - rng.u32(..grid[d]),
                grid[d].wrapping_neg(),
            ];
            offset[d] = pick(rng, &choices);
        }
    }
    Geometry {
        grid,
        workgroup,
        offset,
        dimensions: dimensions as u8,
        wave_size,
    }
}

pub fn options(rng: &mut Rng) -> Options {
    let off_in_eight = pick(rng, &[0, 0, 0, 0, 1, 1, 4, 8]);
    // With a generator of its own, a new optimisation does not change the program that a seed
    // stands for.
    let mut switches = rng.fork();
    let disabled = Optimisation::ALL
        .iter()
        .copied()
        .filter(|_| switches.u32(..8) < off_in_eight)
        .collect();
    // A machine that lacks a width uses its widest, so a seed gives the same program everywhere.
    let (target, max_vector_bits) = match rng.u32(..16) {
        0 => (Target::Host, VectorBits::Bits128),
        1 => (Target::NoAvx512, VectorBits::Bits128),
        2..4 => (Target::NoAvx2, VectorBits::Bits128),
        4..8 => (Target::NoAvx512, VectorBits::Bits256),
        8..10 => (Target::Host, VectorBits::Bits256),
        _ => (Target::Host, VectorBits::Bits512),
    };
    Options {
        disabled,
        target,
        max_vector_bits: Some(max_vector_bits),
        verify: true,
    }
}

/// The types that a program favours.
pub fn types(rng: &mut Rng) -> Vec<Type> {
    vec![Type::U32, pick(rng, &Type::ALL), pick(rng, &Type::ALL)]
}

/// The bits of a value of `ty`: awkward, ordinary or arbitrary.
pub fn bits(rng: &mut Rng, ty: Type) -> u64 {
    static AWKWARD: LazyLock<[Vec<u64>; Type::ALL.len()]> =
        LazyLock::new(|| Type::ALL.map(awkward));
    let bits = match rng.u32(..8) {
        0..3 => pick(rng, &AWKWARD[ty as usize]),
        3..7 if ty.is_float() => ty.float_bits((rng.f64() - 0.4) * 20.0),
        3..6 => rng.i64(-2..20) as u64,
        6 => 1 << rng.u32(..ty.bits()),
        _ => rng.u64(..),
    };
    bits & ty.mask()
}

/// `len` bytes that hold values of `types`, in runs.
pub fn bytes(rng: &mut Rng, len: usize, types: &[Type]) -> Vec<u8> {
    const RUN_BYTES: usize = 64;

    let mut bytes = Vec::with_capacity(len + RUN_BYTES);
    while bytes.len() < len {
        let ty = pick(rng, types);
        let size = ty.bits().div_ceil(8) as usize;
        for _ in 0..RUN_BYTES / size {
            bytes.extend(&bits(rng, ty).to_le_bytes()[..size]);
        }
    }
    bytes.truncate(len);
    bytes
}
