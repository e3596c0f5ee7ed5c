//! Loads, stores, atomics and fences.

use super::Meaning::{self, Effect, Hint, Memory};
use super::Ty::No;
use super::{Row, Transfer::*, Unit, Update, Update::*};
use crate::amdgpu::lift::{control, lanes};
use wavejit_ir::AtomicOp::{Apply, CompareSwap, Swap};
use wavejit_ir::Cell::{self, *};
use wavejit_ir::{Op, Order};

const ADD: Update = Native(Apply(Op::Add));
const SUB: Update = Native(Apply(Op::Sub));
const MIN: Update = Native(Apply(Op::Min));
const MAX: Update = Native(Apply(Op::Max));
const AND: Update = Native(Apply(Op::And));
const OR: Update = Native(Apply(Op::Or));
const XOR: Update = Native(Apply(Op::Xor));
const SWAP: Update = Native(Swap);
const COMPARE_SWAP: Update = Native(CompareSwap);
const INC: Update = Computed(|[old, limit, _]| (old + 1).unless(old.ge(limit), 0));
const DEC: Update = Computed(|[old, limit, _]| (old - 1).unless(old.eq(0) | old.gt(limit), limit));
const SUB_FROM: Update = Computed(|[old, value, _]| value - old);
const SUB_CLAMP: Update = Computed(|[old, value, _]| (old - value).unless(old.lt(value), 0));
const SUB_IF_ENOUGH: Update = Computed(|[old, value, _]| (old - value).unless(old.lt(value), old));
const MASK_OR: Update = Computed(|[old, mask, value]| old & !mask | value);
const ADD_F16_PAIR: Update = Computed(|[old, value, _]| {
    old.gather(2, |old, half| {
        ((old >> (16 * half)).widen_f16() + (value >> (16 * half)).widen_f16()).to_f16()
            << (16 * half)
    })
});
const ADD_BF16_PAIR: Update = Computed(|[old, value, _]| {
    old.gather(2, |old, half| {
        ((old >> (16 * half)).widen_bf16() + (value >> (16 * half)).widen_bf16()).to_bf16()
            << (16 * half)
    })
});

const fn atomic(cell: Cell, update: Update) -> Meaning {
    Memory(Atomic {
        cell,
        update,
        returns: false,
    })
}

const fn returning(cell: Cell, update: Update) -> Meaning {
    Memory(Atomic {
        cell,
        update,
        returns: true,
    })
}

macro_rules! plain {
    ($unit:ident $prefix:literal) => {
        rows!($unit $prefix {
            16 load_u8 => Memory(Load(U8, 1));
            17 load_i8 => Memory(Load(I8, 1));
            18 load_u16 => Memory(Load(U16, 1));
            19 load_i16 => Memory(Load(I16, 1));
            20 load_b32 => Memory(Load(U32, 1));
            21 load_b64 => Memory(Load(U32, 2));
            22 load_b96 => Memory(Load(U32, 3));
            23 load_b128 => Memory(Load(U32, 4));
            24 store_b8 => Memory(Store(U8, 1));
            25 store_b16 => Memory(Store(U16, 1));
            26 store_b32 => Memory(Store(U32, 1));
            27 store_b64 => Memory(Store(U32, 2));
            28 store_b96 => Memory(Store(U32, 3));
            29 store_b128 => Memory(Store(U32, 4));
            30 load_d16_u8 => Memory(LoadHalf { cell: U8, high: false });
            31 load_d16_i8 => Memory(LoadHalf { cell: I8, high: false });
            32 load_d16_b16 => Memory(LoadHalf { cell: U16, high: false });
            33 load_d16_hi_u8 => Memory(LoadHalf { cell: U8, high: true });
            34 load_d16_hi_i8 => Memory(LoadHalf { cell: I8, high: true });
            35 load_d16_hi_b16 => Memory(LoadHalf { cell: U16, high: true });
            36 store_d16_hi_b8 => Memory(StoreHigh(U8));
            37 store_d16_hi_b16 => Memory(StoreHigh(U16));
        })
    };
}

macro_rules! atomics {
    ($unit:ident $prefix:literal) => {
        rows!($unit $prefix {
            51 swap_b32 => atomic(U32, SWAP);
            52 cmpswap_b32 => atomic(U32, COMPARE_SWAP);
            53 add_u32 => atomic(U32, ADD);
            54 sub_u32 => atomic(U32, SUB);
            55 sub_clamp_u32 => atomic(U32, SUB_CLAMP);
            56 min_i32 => atomic(I32, MIN);
            57 min_u32 => atomic(U32, MIN);
            58 max_i32 => atomic(I32, MAX);
            59 max_u32 => atomic(U32, MAX);
            60 and_b32 => atomic(U32, AND);
            61 or_b32 => atomic(U32, OR);
            62 xor_b32 => atomic(U32, XOR);
            63 inc_u32 => atomic(U32, INC);
            64 dec_u32 => atomic(U32, DEC);
            65 swap_b64 => atomic(U64, SWAP);
            66 cmpswap_b64 => atomic(U64, COMPARE_SWAP);
            67 add_u64 => atomic(U64, ADD);
            68 sub_u64 => atomic(U64, SUB);
            69 min_i64 => atomic(I64, MIN);
            70 min_u64 => atomic(U64, MIN);
            71 max_i64 => atomic(I64, MAX);
            72 max_u64 => atomic(U64, MAX);
            73 and_b64 => atomic(U64, AND);
            74 or_b64 => atomic(U64, OR);
            75 xor_b64 => atomic(U64, XOR);
            76 inc_u64 => atomic(U64, INC);
            77 dec_u64 => atomic(U64, DEC);
            80 cond_sub_u32 => atomic(U32, SUB_IF_ENOUGH);
            81 min_num_f32 => atomic(F32, MIN);
            82 max_num_f32 => atomic(F32, MAX);
            86 add_f32 => atomic(F32, ADD);
            89 pk_add_f16 => atomic(U32, ADD_F16_PAIR);
            90 pk_add_bf16 => atomic(U32, ADD_BF16_PAIR);
        })
    };
}

/// LDS atomics: the form that gives nothing, the form that gives the old value, and what both do.
macro_rules! group_atomics {
    ($($quiet:literal $quiet_name:ident $giving:literal $giving_name:ident $cell:ident $update:ident;)*) => {
        rows!(Ds {$(
            $quiet $quiet_name => atomic($cell, $update);
            $giving $giving_name => returning($cell, $update);
        )*})
    };
}

pub const ROWS: &[&[Row]] = &[
    plain!(Flat "flat_"),
    plain!(Global "global_"),
    plain!(Scratch "scratch_"),
    plain!(Buffer "buffer_"),
    atomics!(Flat "flat_atomic_"),
    atomics!(Global "global_atomic_"),
    atomics!(Buffer "buffer_atomic_"),
    rows!(Global {
        43 global_inv => Effect([No; 3], |s| control::fence(s, Order::Acquire));
        44 global_wb => Effect([No; 3], |s| control::fence(s, Order::Release));
        79 global_wbinv => Effect([No; 3], |s| control::fence(s, Order::AcqRel));
    }),
    rows!(Smem {
        0 s_load_b32 => Memory(Load(U32, 1));
        1 s_load_b64 => Memory(Load(U32, 2));
        2 s_load_b128 => Memory(Load(U32, 4));
        3 s_load_b256 => Memory(Load(U32, 8));
        4 s_load_b512 => Memory(Load(U32, 16));
        5 s_load_b96 => Memory(Load(U32, 3));
        8 s_load_i8 => Memory(Load(I8, 1));
        9 s_load_u8 => Memory(Load(U8, 1));
        10 s_load_i16 => Memory(Load(I16, 1));
        11 s_load_u16 => Memory(Load(U16, 1));
        33 s_dcache_inv | 34 s_atc_probe | 35 s_atc_probe_buffer | 36 s_prefetch_inst | 37 s_prefetch_inst_pc_rel
            | 38 s_prefetch_data | 39 s_buffer_prefetch_data | 40 s_prefetch_data_pc_rel => Hint;
    }),
    rows!(Ds {
        58 ds_load_u8 => Memory(Load(U8, 1));
        57 ds_load_i8 => Memory(Load(I8, 1));
        60 ds_load_u16 => Memory(Load(U16, 1));
        59 ds_load_i16 => Memory(Load(I16, 1));
        54 ds_load_b32 => Memory(Load(U32, 1));
        118 ds_load_b64 => Memory(Load(U32, 2));
        254 ds_load_b96 => Memory(Load(U32, 3));
        255 ds_load_b128 => Memory(Load(U32, 4));
        162 ds_load_u8_d16 => Memory(LoadHalf { cell: U8, high: false });
        163 ds_load_u8_d16_hi => Memory(LoadHalf { cell: U8, high: true });
        164 ds_load_i8_d16 => Memory(LoadHalf { cell: I8, high: false });
        165 ds_load_i8_d16_hi => Memory(LoadHalf { cell: I8, high: true });
        166 ds_load_u16_d16 => Memory(LoadHalf { cell: U16, high: false });
        167 ds_load_u16_d16_hi => Memory(LoadHalf { cell: U16, high: true });
        55 ds_load_2addr_b32 => Memory(LoadPair { dwords: 1, stride: 1 });
        56 ds_load_2addr_stride64_b32 => Memory(LoadPair { dwords: 1, stride: 64 });
        119 ds_load_2addr_b64 => Memory(LoadPair { dwords: 2, stride: 1 });
        120 ds_load_2addr_stride64_b64 => Memory(LoadPair { dwords: 2, stride: 64 });
        30 ds_store_b8 => Memory(Store(U8, 1));
        31 ds_store_b16 => Memory(Store(U16, 1));
        13 ds_store_b32 => Memory(Store(U32, 1));
        77 ds_store_b64 => Memory(Store(U32, 2));
        222 ds_store_b96 => Memory(Store(U32, 3));
        223 ds_store_b128 => Memory(Store(U32, 4));
        160 ds_store_b8_d16_hi => Memory(StoreHigh(U8));
        161 ds_store_b16_d16_hi => Memory(StoreHigh(U16));
        14 ds_store_2addr_b32 => Memory(StorePair { dwords: 1, stride: 1 });
        15 ds_store_2addr_stride64_b32 => Memory(StorePair { dwords: 1, stride: 64 });
        78 ds_store_2addr_b64 => Memory(StorePair { dwords: 2, stride: 1 });
        79 ds_store_2addr_stride64_b64 => Memory(StorePair { dwords: 2, stride: 64 });
        45 ds_storexchg_rtn_b32 => returning(U32, SWAP);
        109 ds_storexchg_rtn_b64 => returning(U64, SWAP);
        20 ds_nop => Hint;
        53 ds_swizzle_b32 => Effect([No; 3], lanes::swizzle);
        178 ds_permute_b32 => Effect([No; 3], lanes::send);
        179 ds_bpermute_b32 => Effect([No; 3], |s| lanes::fetch(s, false));
        205 ds_bpermute_fi_b32 => Effect([No; 3], |s| lanes::fetch(s, true));
    }),
    group_atomics! {
        0 ds_add_u32 32 ds_add_rtn_u32 U32 ADD;
        1 ds_sub_u32 33 ds_sub_rtn_u32 U32 SUB;
        2 ds_rsub_u32 34 ds_rsub_rtn_u32 U32 SUB_FROM;
        3 ds_inc_u32 35 ds_inc_rtn_u32 U32 INC;
        4 ds_dec_u32 36 ds_dec_rtn_u32 U32 DEC;
        5 ds_min_i32 37 ds_min_rtn_i32 I32 MIN;
        6 ds_max_i32 38 ds_max_rtn_i32 I32 MAX;
        7 ds_min_u32 39 ds_min_rtn_u32 U32 MIN;
        8 ds_max_u32 40 ds_max_rtn_u32 U32 MAX;
        9 ds_and_b32 41 ds_and_rtn_b32 U32 AND;
        10 ds_or_b32 42 ds_or_rtn_b32 U32 OR;
        11 ds_xor_b32 43 ds_xor_rtn_b32 U32 XOR;
        12 ds_mskor_b32 44 ds_mskor_rtn_b32 U32 MASK_OR;
        16 ds_cmpstore_b32 48 ds_cmpstore_rtn_b32 U32 COMPARE_SWAP;
        18 ds_min_num_f32 50 ds_min_num_rtn_f32 F32 MIN;
        19 ds_max_num_f32 51 ds_max_num_rtn_f32 F32 MAX;
        21 ds_add_f32 121 ds_add_rtn_f32 F32 ADD;
        64 ds_add_u64 96 ds_add_rtn_u64 U64 ADD;
        65 ds_sub_u64 97 ds_sub_rtn_u64 U64 SUB;
        66 ds_rsub_u64 98 ds_rsub_rtn_u64 U64 SUB_FROM;
        67 ds_inc_u64 99 ds_inc_rtn_u64 U64 INC;
        68 ds_dec_u64 100 ds_dec_rtn_u64 U64 DEC;
        69 ds_min_i64 101 ds_min_rtn_i64 I64 MIN;
        70 ds_max_i64 102 ds_max_rtn_i64 I64 MAX;
        71 ds_min_u64 103 ds_min_rtn_u64 U64 MIN;
        72 ds_max_u64 104 ds_max_rtn_u64 U64 MAX;
        73 ds_and_b64 105 ds_and_rtn_b64 U64 AND;
        74 ds_or_b64 106 ds_or_rtn_b64 U64 OR;
        75 ds_xor_b64 107 ds_xor_rtn_b64 U64 XOR;
        76 ds_mskor_b64 108 ds_mskor_rtn_b64 U64 MASK_OR;
        80 ds_cmpstore_b64 112 ds_cmpstore_rtn_b64 U64 COMPARE_SWAP;
        82 ds_min_num_f64 114 ds_min_num_rtn_f64 F64 MIN;
        83 ds_max_num_f64 115 ds_max_num_rtn_f64 F64 MAX;
        152 ds_cond_sub_u32 168 ds_cond_sub_rtn_u32 U32 SUB_IF_ENOUGH;
        153 ds_sub_clamp_u32 169 ds_sub_clamp_rtn_u32 U32 SUB_CLAMP;
        154 ds_pk_add_f16 170 ds_pk_add_rtn_f16 U32 ADD_F16_PAIR;
        155 ds_pk_add_bf16 171 ds_pk_add_rtn_bf16 U32 ADD_BF16_PAIR;
    },
];
