//! Scalar arithmetic and program control.

use super::Ty::{F16, I32, K32, No, U32, U64};
use super::{Alu, Condition::*, Flow::*, Meaning, Meaning::*, Row, Ty, Unit};
use crate::amdgpu::lift::{control, lanes};

pub const ROWS: &[&[Row]] = &[
    computing! { Sop1 Value |s, a, b, c|
        0 s_mov_b32 [U32] U32 | 1 s_mov_b64 [U64] U64 => a;
        2 s_cmov_b32 [U32] U32 | 3 s_cmov_b64 [U64] U64 => s.scc().pick(a, s.old());
        4 s_brev_b32 [U32] U32 | 5 s_brev_b64 [U64] U64 => a.bit_reverse();
        8 s_ctz_i32_b32 [U32] U32 | 9 s_ctz_i32_b64 [U64] U32 => a.lowest_one();
        10 s_clz_i32_u32 [U32] U32 | 11 s_clz_i32_u64 [U64] U32 => a.leading_zeros();
        12 s_cls_i32 [I32] U32 | 13 s_cls_i32_i64 [I64] U32 => a.leading_signs();
        14 s_sext_i32_i8 [I32] I32 => a.to_i8();
        15 s_sext_i32_i16 [I32] I32 => a.to_i16();
        16 s_bitset0_b32 [U32] U32 | 17 s_bitset0_b64 [U32] U64 => s.old() & !(s.old().constant(1) << a);
        18 s_bitset1_b32 [U32] U32 | 19 s_bitset1_b64 [U32] U64 => s.old() | s.old().constant(1) << a;
        20 s_bitreplicate_b64_b32 [U32] U64 => a.to_u64().gather(32, |a, bit| (a >> bit & 1) * (3 << (2 * bit)));
        21 s_abs_i32 [I32] I32 => s.flag_nonzero(a.abs());
        22 s_bcnt0_i32_b32 [U32] U32 | 23 s_bcnt0_i32_b64 [U64] U32 => s.flag_nonzero((!a).popcount().to_u32());
        24 s_bcnt1_i32_b32 [U32] U32 | 25 s_bcnt1_i32_b64 [U64] U32 => s.flag_nonzero(a.popcount().to_u32());
        26 s_quadmask_b32 [U32] U32 | 27 s_quadmask_b64 [U64] U64
            => s.flag_nonzero(a.any_in_quads().gather(a.bits() / 4, |a, quad| (a >> (4 * quad) & 1) << quad));
        28 s_wqm_b32 [U32] U32 | 29 s_wqm_b64 [U64] U64 => s.flag_nonzero(a.any_in_quads() * 15);
        30 s_not_b32 [U32] U32 | 31 s_not_b64 [U64] U64 => s.flag_nonzero(!a);
        32 s_and_saveexec_b32 [U32] U32 | 33 s_and_saveexec_b64 [U64] U64 => s.change_exec(|exec| a & exec).0;
        34 s_or_saveexec_b32 [U32] U32 | 35 s_or_saveexec_b64 [U64] U64 => s.change_exec(|exec| a | exec).0;
        36 s_xor_saveexec_b32 [U32] U32 | 37 s_xor_saveexec_b64 [U64] U64 => s.change_exec(|exec| a ^ exec).0;
        38 s_nand_saveexec_b32 [U32] U32 | 39 s_nand_saveexec_b64 [U64] U64 => s.change_exec(|exec| !(a & exec)).0;
        40 s_nor_saveexec_b32 [U32] U32 | 41 s_nor_saveexec_b64 [U64] U64 => s.change_exec(|exec| !(a | exec)).0;
        42 s_xnor_saveexec_b32 [U32] U32 | 43 s_xnor_saveexec_b64 [U64] U64 => s.change_exec(|exec| !(a ^ exec)).0;
        44 s_and_not0_saveexec_b32 [U32] U32 | 45 s_and_not0_saveexec_b64 [U64] U64
            => s.change_exec(|exec| !a & exec).0;
        46 s_or_not0_saveexec_b32 [U32] U32 | 47 s_or_not0_saveexec_b64 [U64] U64
            => s.change_exec(|exec| !a | exec).0;
        48 s_and_not1_saveexec_b32 [U32] U32 | 49 s_and_not1_saveexec_b64 [U64] U64
            => s.change_exec(|exec| a & !exec).0;
        50 s_or_not1_saveexec_b32 [U32] U32 | 51 s_or_not1_saveexec_b64 [U64] U64
            => s.change_exec(|exec| a | !exec).0;
        52 s_and_not0_wrexec_b32 [U32] U32 | 53 s_and_not0_wrexec_b64 [U64] U64 => s.change_exec(|exec| !a & exec).1;
        54 s_and_not1_wrexec_b32 [U32] U32 | 55 s_and_not1_wrexec_b64 [U64] U64 => s.change_exec(|exec| a & !exec).1;
        64 s_movrels_b32 [U32] U32 | 65 s_movrels_b64 [U64] U64 => lanes::read_relative(s, a, s.m0());
        71 s_getpc_b64 [] U64 => s.next_address();
        76 s_sendmsg_rtn_b32 [] U32 ~"time passes only when it is read" => control::ask(s).low();
        77 s_sendmsg_rtn_b64 [] U64 ~"time passes only when it is read" => control::ask(s);
        96 s_ceil_f32 [F32] F32 | 107 s_ceil_f16 [F16] F16 => a.ceil();
        97 s_floor_f32 [F32] F32 | 108 s_floor_f16 [F16] F16 => a.floor();
        98 s_trunc_f32 [F32] F32 | 109 s_trunc_f16 [F16] F16 => a.trunc();
        99 s_rndne_f32 [F32] F32 | 110 s_rndne_f16 [F16] F16 => a.round();
        100 s_cvt_f32_i32 [I32] F32 | 101 s_cvt_f32_u32 [U32] F32 => s.single(a);
        102 s_cvt_i32_f32 [F32] I32 => a.to_i32();
        103 s_cvt_u32_f32 [F32] U32 => a.to_u32();
        104 s_cvt_f16_f32 [F32] F16 | 105 s_cvt_f32_f16 [F16] F32 => a;
        106 s_cvt_hi_f32_f16 [Pair] F32 => s.half(0, F16, true);
    },
    rows!(Sop1 {
        66 s_movreld_b32 => Effect([U32, No, No], |s| lanes::write_relative(s, s.source(0), s.m0()));
        67 s_movreld_b64 => Effect([U64, No, No], |s| lanes::write_relative(s, s.source(0), s.m0()));
        68 s_movrelsd_2_b32 => Effect([U32, No, No], |s| lanes::move_relative(s, s.m0() & 0x3ff, s.m0() >> 16 & 0x3ff));
        72 s_setpc_b64 => Flow(JumpRegister);
        73 s_swappc_b64 => Flow(CallRegister);
        78 s_barrier_signal => Effect([I32, No, No], control::barrier_signal);
        88 s_sleep_var => Hint;
    }),
    computing! { Sop2 Value |s, a, b, c|
        0 s_add_co_u32 [U32 U32] U32 => s.add_carrying(a, b, None);
        1 s_sub_co_u32 [U32 U32] U32 => s.sub_borrowing(a, b, None);
        2 s_add_co_i32 [I32 I32] I32 => s.flag(a + b, |sum| ((a ^ sum) & (b ^ sum)).lt(0));
        3 s_sub_co_i32 [I32 I32] I32 => s.flag(a - b, |rest| ((a ^ b) & (a ^ rest)).lt(0));
        4 s_add_co_ci_u32 [U32 U32] U32 => s.add_carrying(a, b, Some(s.scc()));
        5 s_sub_co_ci_u32 [U32 U32] U32 => s.sub_borrowing(a, b, Some(s.scc()));
        6 s_absdiff_i32 [I32 I32] I32 => s.flag_nonzero((a - b).abs());
        8 s_lshl_b32 [U32 U32] U32 | 9 s_lshl_b64 [U64 U32] U64 => s.flag_nonzero(a << b);
        10 s_lshr_b32 [U32 U32] U32 | 11 s_lshr_b64 [U64 U32] U64
            | 12 s_ashr_i32 [I32 U32] I32 | 13 s_ashr_i64 [I64 U32] I64 => s.flag_nonzero(a >> b);
        14 s_lshl1_add_u32 [U32 U32] U32 => s.flag((a << 1) + b, |sum| sum.lt(b) | (a >> 31).ne(0));
        15 s_lshl2_add_u32 [U32 U32] U32 => s.flag((a << 2) + b, |sum| sum.lt(b) | (a >> 30).ne(0));
        16 s_lshl3_add_u32 [U32 U32] U32 => s.flag((a << 3) + b, |sum| sum.lt(b) | (a >> 29).ne(0));
        17 s_lshl4_add_u32 [U32 U32] U32 => s.flag((a << 4) + b, |sum| sum.lt(b) | (a >> 28).ne(0));
        18 s_min_i32 [I32 I32] I32 | 19 s_min_u32 [U32 U32] U32 => s.flag(a.min(b), |_| a.lt(b));
        20 s_max_i32 [I32 I32] I32 | 21 s_max_u32 [U32 U32] U32 => s.flag(a.max(b), |_| a.ge(b));
        22 s_and_b32 [U32 U32] U32 | 23 s_and_b64 [U64 U64] U64 => s.flag_nonzero(a & b);
        24 s_or_b32 [U32 U32] U32 | 25 s_or_b64 [U64 U64] U64 => s.flag_nonzero(a | b);
        26 s_xor_b32 [U32 U32] U32 | 27 s_xor_b64 [U64 U64] U64 => s.flag_nonzero(a ^ b);
        28 s_nand_b32 [U32 U32] U32 | 29 s_nand_b64 [U64 U64] U64 => s.flag_nonzero(!(a & b));
        30 s_nor_b32 [U32 U32] U32 | 31 s_nor_b64 [U64 U64] U64 => s.flag_nonzero(!(a | b));
        32 s_xnor_b32 [U32 U32] U32 | 33 s_xnor_b64 [U64 U64] U64 => s.flag_nonzero(!(a ^ b));
        34 s_and_not1_b32 [U32 U32] U32 | 35 s_and_not1_b64 [U64 U64] U64 => s.flag_nonzero(a & !b);
        36 s_or_not1_b32 [U32 U32] U32 | 37 s_or_not1_b64 [U64 U64] U64 => s.flag_nonzero(a | !b);
        38 s_bfe_u32 [U32 U32] U32 | 39 s_bfe_i32 [I32 U32] I32 | 40 s_bfe_u64 [U64 U32] U64
            | 41 s_bfe_i64 [I64 U32] I64 => {
                let (offset, width) = (b & (a.bits() - 1), b >> 16 & 0x7f);
                s.flag_nonzero(width.lt(a.bits()).choose(|| a.field(offset, width), || a >> offset))
            };
        42 s_bfm_b32 [U32 U32] U32 => ((a.constant(1) << a) - 1) << b;
        43 s_bfm_b64 [U32 U32] U64 => ((a.constant(1).to_u64() << a) - 1) << b;
        44 s_mul_i32 [I32 I32] I32 | 85 s_mul_u64 [U64 U64] U64 | 77 s_mul_f16 [F16 F16] F16 => a * b;
        68 s_mul_f32 [F32 F32] F32 => s.product(a, b);
        45 s_mul_hi_u32 [U32 U32] U32 | 46 s_mul_hi_i32 [I32 I32] I32 => a.mul_high(b);
        48 s_cselect_b32 [U32 U32] U32 | 49 s_cselect_b64 [U64 U64] U64 => s.scc().pick(a, b);
        50 s_pack_ll_b32_b16 [U32 U32] U32 => a.join_halves(b);
        51 s_pack_lh_b32_b16 [U32 U32] U32 => a.join_halves(b >> 16);
        52 s_pack_hh_b32_b16 [U32 U32] U32 => (a >> 16).join_halves(b >> 16);
        53 s_pack_hl_b32_b16 [U32 U32] U32 => (a >> 16).join_halves(b);
        64 s_add_f32 [F32 F32] F32 | 73 s_add_f16 [F16 F16] F16 => s.sum(a, b);
        83 s_add_nc_u64 [U64 U64] U64 => a + b;
        65 s_sub_f32 [F32 F32] F32 | 74 s_sub_f16 [F16 F16] F16 => s.difference(a, b);
        84 s_sub_nc_u64 [U64 U64] U64 => a - b;
        66 s_min_num_f32 [F32 F32] F32 | 75 s_min_num_f16 [F16 F16] F16 => s.selected(a.min(b));
        67 s_max_num_f32 [F32 F32] F32 | 76 s_max_num_f16 [F16 F16] F16 => s.selected(a.max(b));
        69 s_fmaak_f32 [F32 F32 K32] F32 => s.fma(a, b, c);
        70 s_fmamk_f32 [F32 F32 K32] F32 => s.fma(a, c, b);
        71 s_fmac_f32 [F32 F32] F32 => s.fma(a, b, s.old());
        72 s_cvt_pk_rtz_f16_f32 [F32 F32] U32 => s.half_towards_zero(a).join_halves(s.half_towards_zero(b));
        78 s_fmac_f16 [F16 F16] F16 => s.half_fma(a, b, s.old());
        79 s_minimum_f32 [F32 F32] F32 | 81 s_minimum_f16 [F16 F16] F16 => s.selected(a.minimum(b));
        80 s_maximum_f32 [F32 F32] F32 | 82 s_maximum_f16 [F16 F16] F16 => s.selected(a.maximum(b));
    },
    // Source 0 is the immediate, and source 1 the register.
    computing! { Sopk Value |s, a, b, c|
        0 s_movk_i32 [I32] I32 => a;
        2 s_cmovk_i32 [I32 I32] I32 => s.scc().pick(a, b);
        15 s_addk_co_i32 [I32 I32] I32 => s.flag(b + a, |sum| ((a ^ sum) & (b ^ sum)).lt(0));
        16 s_mulk_i32 [I32 I32] I32 => b * a;
        17 s_getreg_b32 [] U32 => control::get_field(s);
    },
    rows!(Sopk {
        1 s_version => Hint;
        18 s_setreg_b32 => Effect([No, U32, No], control::set_mode_field);
        19 s_setreg_imm32_b32 => Effect([No, K32, No], control::set_mode_field);
        20 s_call_b64 => Flow(Call);
    }),
    rows!(Sopp {
        0 s_nop | 3 s_sleep | 5 s_clause | 7 s_delay_alu | 8 s_wait_alu | 9 s_waitcnt | 10 s_wait_idle
            | 11 s_wait_event | 52 s_wakeup | 53 s_setprio | 56 s_incperflevel | 57 s_decperflevel
            | 58 s_ttracedata | 59 s_ttracedata_imm | 60 s_icache_inv | 64 s_wait_loadcnt | 65 s_wait_storecnt
            | 66 s_wait_samplecnt | 67 s_wait_bvhcnt | 68 s_wait_expcnt | 70 s_wait_dscnt | 71 s_wait_kmcnt
            | 72 s_wait_loadcnt_dscnt | 73 s_wait_storecnt_dscnt => Hint;
        16 s_trap => Flow(Trap);
        17 s_round_mode => Effect([U32, No, No], |s| control::set_mode(s, 0, 4, s.source(0)));
        18 s_denorm_mode => Effect([U32, No, No], |s| control::set_mode(s, 4, 4, s.source(0)));
        20 s_barrier_wait => Effect([I32, No, No], control::barrier_wait);
        31 s_code_end => Flow(Padding);
        32 s_branch => Flow(Jump);
        33 s_cbranch_scc0 => Flow(Branch(Scc, false));
        34 s_cbranch_scc1 => Flow(Branch(Scc, true));
        35 s_cbranch_vccz => Flow(Branch(AnyVcc, false));
        36 s_cbranch_vccnz => Flow(Branch(AnyVcc, true));
        37 s_cbranch_execz => Flow(Branch(AnyExec, false));
        38 s_cbranch_execnz => Flow(Branch(AnyExec, true));
        48 s_endpgm => Flow(Stop);
        54 s_sendmsg | 55 s_sendmsghalt => Effect([U32, No, No], control::send_message);
    }),
];
