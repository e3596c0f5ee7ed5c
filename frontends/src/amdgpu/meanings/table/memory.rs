//! Loads, stores, atomics and fences.

use crate::amdgpu::instruction::Ty::{self, No};
use crate::amdgpu::meanings::alu::Alu;
use crate::amdgpu::meanings::memory::{Transfer::*, Update, Update::*, layouts};
use crate::amdgpu::meanings::row::Meaning::{self, Effect, Hint, Memory};
use crate::amdgpu::meanings::row::Row;
use crate::amdgpu::meanings::{control, lanes};
use wavejit_ir::AtomicOp::{Apply, CompareSwap, Swap};
use wavejit_ir::Cell::{self, *};
use wavejit_ir::{Op, Order, Scope};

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
    ($prefix:literal) => {
        rows!($prefix {
            load_u8 => Memory(Load(U8, 1));
            load_i8 => Memory(Load(I8, 1));
            load_u16 => Memory(Load(U16, 1));
            load_i16 => Memory(Load(I16, 1));
            load_b32 => Memory(Load(U32, 1));
            load_b64 => Memory(Load(U32, 2));
            load_b96 => Memory(Load(U32, 3));
            load_b128 => Memory(Load(U32, 4));
            store_b8 => Memory(Store(U8, 1));
            store_b16 => Memory(Store(U16, 1));
            store_b32 => Memory(Store(U32, 1));
            store_b64 => Memory(Store(U32, 2));
            store_b96 => Memory(Store(U32, 3));
            store_b128 => Memory(Store(U32, 4));
            load_d16_u8 => Memory(LoadHalf { cell: U8, high: false });
            load_d16_i8 => Memory(LoadHalf { cell: I8, high: false });
            load_d16_b16 => Memory(LoadHalf { cell: U16, high: false });
            load_d16_hi_u8 => Memory(LoadHalf { cell: U8, high: true });
            load_d16_hi_i8 => Memory(LoadHalf { cell: I8, high: true });
            load_d16_hi_b16 => Memory(LoadHalf { cell: U16, high: true });
            store_d16_hi_b8 => Memory(StoreHigh(U8));
            store_d16_hi_b16 => Memory(StoreHigh(U16));
        })
    };
}

macro_rules! atomics {
    ($prefix:literal) => {
        rows!($prefix {
            swap_b32 => atomic(U32, SWAP);
            cmpswap_b32 => atomic(U32, COMPARE_SWAP);
            add_u32 => atomic(U32, ADD);
            sub_u32 => atomic(U32, SUB);
            sub_clamp_u32 => atomic(U32, SUB_CLAMP);
            min_i32 => atomic(I32, MIN);
            min_u32 => atomic(U32, MIN);
            max_i32 => atomic(I32, MAX);
            max_u32 => atomic(U32, MAX);
            and_b32 => atomic(U32, AND);
            or_b32 => atomic(U32, OR);
            xor_b32 => atomic(U32, XOR);
            inc_u32 => atomic(U32, INC);
            dec_u32 => atomic(U32, DEC);
            swap_b64 => atomic(U64, SWAP);
            cmpswap_b64 => atomic(U64, COMPARE_SWAP);
            add_u64 => atomic(U64, ADD);
            sub_u64 => atomic(U64, SUB);
            min_i64 => atomic(I64, MIN);
            min_u64 => atomic(U64, MIN);
            max_i64 => atomic(I64, MAX);
            max_u64 => atomic(U64, MAX);
            and_b64 => atomic(U64, AND);
            or_b64 => atomic(U64, OR);
            xor_b64 => atomic(U64, XOR);
            inc_u64 => atomic(U64, INC);
            dec_u64 => atomic(U64, DEC);
            cond_sub_u32 => atomic(U32, SUB_IF_ENOUGH);
            min_num_f32 => atomic(F32, MIN);
            max_num_f32 => atomic(F32, MAX);
            add_f32 => atomic(F32, ADD);
            add_f64 => atomic(F64, ADD);
            min_f64 => atomic(F64, MIN);
            max_f64 => atomic(F64, MAX);
            pk_add_f16 => atomic(U32, ADD_F16_PAIR);
            pk_add_bf16 => atomic(U32, ADD_BF16_PAIR);
        })
    };
}

/// gfx942's loads into group memory. Its decoder marks them as it does a buffer load with `lds`.
macro_rules! to_group {
    ($prefix:literal) => {
        rows!($prefix {
            ubyte => Memory(Load(U8, 1));
            sbyte => Memory(Load(I8, 1));
            ushort => Memory(Load(U16, 1));
            sshort => Memory(Load(I16, 1));
            dword => Memory(Load(U32, 1));
        })
    };
}

/// Scalar loads: the form with an address, the form with a resource, and the cells that both load.
macro_rules! scalar_loads {
    ($($name:ident $buffer_name:ident $cell:ident $count:literal;)*) => {
        rows!("" {$(
            $name => Memory(Load($cell, $count));
            $buffer_name => Effect([No; 3], |s| layouts::scalar_through_resource(s, $cell, $count));
        )*})
    };
}

/// LDS atomics: the form that gives nothing, the form that gives the old value, and what both do.
macro_rules! group_atomics {
    ($($quiet_name:ident $giving_name:ident $cell:ident $update:ident;)*) => {
        rows!("" {$(
            $quiet_name => atomic($cell, $update);
            $giving_name => returning($cell, $update);
        )*})
    };
}

pub const ROWS: &[&[Row]] = &[
    plain!("flat_"),
    plain!("global_"),
    plain!("scratch_"),
    plain!("buffer_"),
    atomics!("flat_atomic_"),
    atomics!("global_atomic_"),
    atomics!("buffer_atomic_"),
    rows! {
        global_load_addtid_b32 | ds_load_addtid_b32
            => Effect([No; 3], |s| layouts::by_lane(s, Load(U32, 1)));
        global_store_addtid_b32 | ds_store_addtid_b32
            => Effect([No; 3], |s| layouts::by_lane(s, Store(U32, 1)));
        global_load_block | scratch_load_block => Effect([No; 3], layouts::load_block);
        global_store_block | scratch_store_block => Effect([No; 3], layouts::store_block);
        global_load_tr_b128 => Effect([No; 3], |s| layouts::load_transposed(s, U16));
        global_load_tr_b64 => Effect([No; 3], |s| layouts::load_transposed(s, U8));
    },
    to_group!("global_load_lds_"),
    to_group!("scratch_load_lds_"),
    rows! {
        global_inv | buffer_inv => Effect([No; 3], |s| control::fence(s, Order::Acquire));
        global_wb => Effect([No; 3], |s| control::fence(s, Order::Release));
        global_wbinv => Effect([No; 3], |s| control::fence(s, Order::AcqRel));
        buffer_wbl2 => Effect([No; 3], control::write_back);
        buffer_gl0_inv => Effect([No; 3], |s| control::acquire(s, Scope::Workgroup));
        buffer_gl1_inv | buffer_invl2 | buffer_wbinvl1 | buffer_wbinvl1_vol
            => Effect([No; 3], |s| control::acquire(s, Scope::Device));
        s_waitcnt_vscnt | s_waitcnt_vmcnt | s_waitcnt_expcnt | s_waitcnt_lgkmcnt => Hint;
        s_barrier => Effect([No; 3], control::whole_barrier);
        ds_gws_barrier => Memory(Meet);
    },
    computing! { Value |s, a, b, c|
        s_memtime [] U64 ~"time passes only when it is read"
            | s_memrealtime [] U64 ~"time passes only when it is read" => control::time(s);
    },
    scalar_loads! {
        s_load_b32 s_buffer_load_b32 U32 1;
        s_load_b64 s_buffer_load_b64 U32 2;
        s_load_b128 s_buffer_load_b128 U32 4;
        s_load_b256 s_buffer_load_b256 U32 8;
        s_load_b512 s_buffer_load_b512 U32 16;
        s_load_b96 s_buffer_load_b96 U32 3;
        s_load_i8 s_buffer_load_i8 I8 1;
        s_load_u8 s_buffer_load_u8 U8 1;
        s_load_i16 s_buffer_load_i16 I16 1;
        s_load_u16 s_buffer_load_u16 U16 1;
    },
    rows! {
        s_dcache_wb | s_dcache_inv_vol | s_dcache_wb_vol | s_gl1_inv => Hint;
        s_dcache_inv | s_atc_probe | s_atc_probe_buffer | s_prefetch_inst | s_prefetch_inst_pc_rel
            | s_prefetch_data | s_buffer_prefetch_data | s_prefetch_data_pc_rel => Hint;
    },
    rows! {
        ds_load_u8 => Memory(Load(U8, 1));
        ds_load_i8 => Memory(Load(I8, 1));
        ds_load_u16 => Memory(Load(U16, 1));
        ds_load_i16 => Memory(Load(I16, 1));
        ds_load_b32 => Memory(Load(U32, 1));
        ds_load_b64 => Memory(Load(U32, 2));
        ds_load_b96 => Memory(Load(U32, 3));
        ds_load_b128 => Memory(Load(U32, 4));
        ds_load_u8_d16 => Memory(LoadHalf { cell: U8, high: false });
        ds_load_u8_d16_hi => Memory(LoadHalf { cell: U8, high: true });
        ds_load_i8_d16 => Memory(LoadHalf { cell: I8, high: false });
        ds_load_i8_d16_hi => Memory(LoadHalf { cell: I8, high: true });
        ds_load_u16_d16 => Memory(LoadHalf { cell: U16, high: false });
        ds_load_u16_d16_hi => Memory(LoadHalf { cell: U16, high: true });
        ds_load_2addr_b32 => Memory(LoadPair { dwords: 1, stride: 1 });
        ds_load_2addr_stride64_b32 => Memory(LoadPair { dwords: 1, stride: 64 });
        ds_load_2addr_b64 => Memory(LoadPair { dwords: 2, stride: 1 });
        ds_load_2addr_stride64_b64 => Memory(LoadPair { dwords: 2, stride: 64 });
        ds_store_b8 => Memory(Store(U8, 1));
        ds_store_b16 => Memory(Store(U16, 1));
        ds_store_b32 => Memory(Store(U32, 1));
        ds_store_b64 => Memory(Store(U32, 2));
        ds_store_b96 => Memory(Store(U32, 3));
        ds_store_b128 => Memory(Store(U32, 4));
        ds_store_b8_d16_hi => Memory(StoreHigh(U8));
        ds_store_b16_d16_hi => Memory(StoreHigh(U16));
        ds_store_2addr_b32 => Memory(StorePair { dwords: 1, stride: 1 });
        ds_store_2addr_stride64_b32 => Memory(StorePair { dwords: 1, stride: 64 });
        ds_store_2addr_b64 => Memory(StorePair { dwords: 2, stride: 1 });
        ds_store_2addr_stride64_b64 => Memory(StorePair { dwords: 2, stride: 64 });
        ds_storexchg_rtn_b32 => returning(U32, SWAP);
        ds_storexchg_rtn_b64 => returning(U64, SWAP);
        ds_nop => Hint;
        ds_swizzle_b32 => Effect([No; 3], lanes::swizzle);
        ds_permute_b32 => Effect([No; 3], lanes::send);
        ds_bpermute_b32 => Effect([No; 3], |s| lanes::fetch(s, false));
        ds_bpermute_fi_b32 => Effect([No; 3], |s| lanes::fetch(s, true));
    },
    group_atomics! {
        ds_add_u32 ds_add_rtn_u32 U32 ADD;
        ds_sub_u32 ds_sub_rtn_u32 U32 SUB;
        ds_rsub_u32 ds_rsub_rtn_u32 U32 SUB_FROM;
        ds_inc_u32 ds_inc_rtn_u32 U32 INC;
        ds_dec_u32 ds_dec_rtn_u32 U32 DEC;
        ds_min_i32 ds_min_rtn_i32 I32 MIN;
        ds_max_i32 ds_max_rtn_i32 I32 MAX;
        ds_min_u32 ds_min_rtn_u32 U32 MIN;
        ds_max_u32 ds_max_rtn_u32 U32 MAX;
        ds_and_b32 ds_and_rtn_b32 U32 AND;
        ds_or_b32 ds_or_rtn_b32 U32 OR;
        ds_xor_b32 ds_xor_rtn_b32 U32 XOR;
        ds_mskor_b32 ds_mskor_rtn_b32 U32 MASK_OR;
        ds_cmpstore_b32 ds_cmpstore_rtn_b32 U32 COMPARE_SWAP;
        ds_min_num_f32 ds_min_num_rtn_f32 F32 MIN;
        ds_max_num_f32 ds_max_num_rtn_f32 F32 MAX;
        ds_add_f32 ds_add_rtn_f32 F32 ADD;
        ds_add_u64 ds_add_rtn_u64 U64 ADD;
        ds_sub_u64 ds_sub_rtn_u64 U64 SUB;
        ds_rsub_u64 ds_rsub_rtn_u64 U64 SUB_FROM;
        ds_inc_u64 ds_inc_rtn_u64 U64 INC;
        ds_dec_u64 ds_dec_rtn_u64 U64 DEC;
        ds_min_i64 ds_min_rtn_i64 I64 MIN;
        ds_max_i64 ds_max_rtn_i64 I64 MAX;
        ds_min_u64 ds_min_rtn_u64 U64 MIN;
        ds_max_u64 ds_max_rtn_u64 U64 MAX;
        ds_and_b64 ds_and_rtn_b64 U64 AND;
        ds_or_b64 ds_or_rtn_b64 U64 OR;
        ds_xor_b64 ds_xor_rtn_b64 U64 XOR;
        ds_mskor_b64 ds_mskor_rtn_b64 U64 MASK_OR;
        ds_cmpstore_b64 ds_cmpstore_rtn_b64 U64 COMPARE_SWAP;
        ds_cmpst_b32 ds_cmpst_rtn_b32 U32 CompareWithFirst;
        ds_cmpst_b64 ds_cmpst_rtn_b64 U64 CompareWithFirst;
        ds_add_f64 ds_add_rtn_f64 F64 ADD;
        ds_min_num_f64 ds_min_num_rtn_f64 F64 MIN;
        ds_max_num_f64 ds_max_num_rtn_f64 F64 MAX;
        ds_cond_sub_u32 ds_cond_sub_rtn_u32 U32 SUB_IF_ENOUGH;
        ds_sub_clamp_u32 ds_sub_clamp_rtn_u32 U32 SUB_CLAMP;
        ds_pk_add_f16 ds_pk_add_rtn_f16 U32 ADD_F16_PAIR;
        ds_pk_add_bf16 ds_pk_add_rtn_bf16 U32 ADD_BF16_PAIR;
    },
];
