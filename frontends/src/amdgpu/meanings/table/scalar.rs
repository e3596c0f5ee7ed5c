//! Scalar arithmetic and program control.

use crate::amdgpu::instruction::Ty::{self, F16, I32, K32, No, U32, U64};
use crate::amdgpu::meanings::alu::Alu;
use crate::amdgpu::meanings::extrema::Extremum::{Greatest, Least};
use crate::amdgpu::meanings::row::{Condition::*, Flow::*, Meaning, Meaning::*, Row};
use crate::amdgpu::meanings::{control, lanes};

pub const ROWS: &[&[Row]] = &[
    computing! { Value |s, a, b, c|
        s_mov_b32 [U32] U32 | s_mov_b64 [U64] U64 => a;
        s_cmov_b32 [U32] U32 | s_cmov_b64 [U64] U64 => s.scc().pick(a, s.old());
        s_brev_b32 [U32] U32 | s_brev_b64 [U64] U64 => a.bit_reverse();
        s_ctz_i32_b32 [U32] U32 | s_ctz_i32_b64 [U64] U32 => a.lowest_one();
        s_clz_i32_u32 [U32] U32 | s_clz_i32_u64 [U64] U32 => a.leading_zeros();
        s_cls_i32 [I32] U32 | s_cls_i32_i64 [I64] U32 => a.leading_signs();
        s_sext_i32_i8 [I32] I32 => a.to_i8();
        s_sext_i32_i16 [I32] I32 => a.to_i16();
        s_bitset0_b32 [U32] U32 | s_bitset0_b64 [U32] U64 => s.old() & !(s.old().constant(1) << a);
        s_bitset1_b32 [U32] U32 | s_bitset1_b64 [U32] U64 => s.old() | s.old().constant(1) << a;
        s_bitreplicate_b64_b32 [U32] U64
            => a.to_u64().gather(32, |a, bit| (a >> bit & 1) * (3 << (2 * bit)));
        s_abs_i32 [I32] I32 => s.flag_nonzero(a.abs());
        s_bcnt0_i32_b32 [U32] U32 | s_bcnt0_i32_b64 [U64] U32
            => s.flag_nonzero((!a).popcount().to_u32());
        s_bcnt1_i32_b32 [U32] U32 | s_bcnt1_i32_b64 [U64] U32
            => s.flag_nonzero(a.popcount().to_u32());
        s_quadmask_b32 [U32] U32 | s_quadmask_b64 [U64] U64
            => s.flag_nonzero(a.any_in_quads().gather(a.bits() / 4, |a, quad| (a >> (4 * quad) & 1) << quad));
        s_wqm_b32 [U32] U32 | s_wqm_b64 [U64] U64 => s.flag_nonzero(a.any_in_quads() * 15);
        s_not_b32 [U32] U32 | s_not_b64 [U64] U64 => s.flag_nonzero(!a);
        s_and_saveexec_b32 [U32] U32 | s_and_saveexec_b64 [U64] U64
            => s.change_exec(|exec| a & exec).old;
        s_or_saveexec_b32 [U32] U32 | s_or_saveexec_b64 [U64] U64
            => s.change_exec(|exec| a | exec).old;
        s_xor_saveexec_b32 [U32] U32 | s_xor_saveexec_b64 [U64] U64
            => s.change_exec(|exec| a ^ exec).old;
        s_nand_saveexec_b32 [U32] U32 | s_nand_saveexec_b64 [U64] U64
            => s.change_exec(|exec| !(a & exec)).old;
        s_nor_saveexec_b32 [U32] U32 | s_nor_saveexec_b64 [U64] U64
            => s.change_exec(|exec| !(a | exec)).old;
        s_xnor_saveexec_b32 [U32] U32 | s_xnor_saveexec_b64 [U64] U64
            => s.change_exec(|exec| !(a ^ exec)).old;
        s_and_not0_saveexec_b32 [U32] U32 | s_and_not0_saveexec_b64 [U64] U64
            => s.change_exec(|exec| !a & exec).old;
        s_or_not0_saveexec_b32 [U32] U32 | s_or_not0_saveexec_b64 [U64] U64
            => s.change_exec(|exec| !a | exec).old;
        s_and_not1_saveexec_b32 [U32] U32 | s_and_not1_saveexec_b64 [U64] U64
            => s.change_exec(|exec| a & !exec).old;
        s_or_not1_saveexec_b32 [U32] U32 | s_or_not1_saveexec_b64 [U64] U64
            => s.change_exec(|exec| a | !exec).old;
        s_and_not0_wrexec_b32 [U32] U32 | s_and_not0_wrexec_b64 [U64] U64
            => s.change_exec(|exec| !a & exec).new;
        s_and_not1_wrexec_b32 [U32] U32 | s_and_not1_wrexec_b64 [U64] U64
            => s.change_exec(|exec| a & !exec).new;
        s_movrels_b32 [U32] U32 | s_movrels_b64 [U64] U64 => lanes::read_relative(s, a, s.m0());
        s_getpc_b64 [] U64 => s.next_address();
        s_sendmsg_rtn_b32 [] U32 ~"time passes only when it is read" => control::ask(s).low();
        s_sendmsg_rtn_b64 [] U64 ~"time passes only when it is read" => control::ask(s);
        s_ceil_f32 [F32] F32 | s_ceil_f16 [F16] F16 => a.ceil();
        s_floor_f32 [F32] F32 | s_floor_f16 [F16] F16 => a.floor();
        s_trunc_f32 [F32] F32 | s_trunc_f16 [F16] F16 => a.trunc();
        s_rndne_f32 [F32] F32 | s_rndne_f16 [F16] F16 => a.round();
        s_cvt_f32_i32 [I32] F32 | s_cvt_f32_u32 [U32] F32 => s.single(a);
        s_cvt_i32_f32 [F32] I32 => a.to_i32();
        s_cvt_u32_f32 [F32] U32 => a.to_u32();
        s_cvt_f16_f32 [F32] F16 | s_cvt_f32_f16 [F16] F32 => a;
        s_cvt_hi_f32_f16 [Pair] F32 => s.half(0, F16, true);
    },
    rows! {
        s_movreld_b32 => Effect([U32, No, No], |s| lanes::write_relative(s, s.source(0), s.m0()));
        s_movreld_b64 => Effect([U64, No, No], |s| lanes::write_relative(s, s.source(0), s.m0()));
        s_movrelsd_2_b32
            => Effect([U32, No, No], |s| lanes::move_relative(s, s.m0() & 0x3ff, s.m0() >> 16 & 0x3ff));
        s_setpc_b64 => Flow(JumpRegister);
        s_swappc_b64 => Flow(CallRegister);
        s_barrier_signal => Effect([I32, No, No], control::barrier_signal);
        s_sleep_var => Hint;
    },
    computing! { Value |s, a, b, c|
        s_add_co_u32 [U32 U32] U32 => s.add_carrying(a, b, None);
        s_sub_co_u32 [U32 U32] U32 => s.sub_borrowing(a, b, None);
        s_add_co_i32 [I32 I32] I32 => s.flag(a + b, |sum| ((a ^ sum) & (b ^ sum)).lt(0));
        s_sub_co_i32 [I32 I32] I32 => s.flag(a - b, |rest| ((a ^ b) & (a ^ rest)).lt(0));
        s_add_co_ci_u32 [U32 U32] U32 => s.add_carrying(a, b, Some(s.scc()));
        s_sub_co_ci_u32 [U32 U32] U32 => s.sub_borrowing(a, b, Some(s.scc()));
        s_absdiff_i32 [I32 I32] I32 => s.flag_nonzero((a - b).abs());
        s_lshl_b32 [U32 U32] U32 | s_lshl_b64 [U64 U32] U64 => s.flag_nonzero(a << b);
        s_lshr_b32 [U32 U32] U32 | s_lshr_b64 [U64 U32] U64 | s_ashr_i32 [I32 U32] I32
            | s_ashr_i64 [I64 U32] I64 => s.flag_nonzero(a >> b);
        s_lshl1_add_u32 [U32 U32] U32 => s.flag((a << 1) + b, |sum| sum.lt(b) | (a >> 31).ne(0));
        s_lshl2_add_u32 [U32 U32] U32 => s.flag((a << 2) + b, |sum| sum.lt(b) | (a >> 30).ne(0));
        s_lshl3_add_u32 [U32 U32] U32 => s.flag((a << 3) + b, |sum| sum.lt(b) | (a >> 29).ne(0));
        s_lshl4_add_u32 [U32 U32] U32 => s.flag((a << 4) + b, |sum| sum.lt(b) | (a >> 28).ne(0));
        s_min_i32 [I32 I32] I32 | s_min_u32 [U32 U32] U32 => s.flag(a.min(b), |_| a.lt(b));
        s_max_i32 [I32 I32] I32 | s_max_u32 [U32 U32] U32 => s.flag(a.max(b), |_| a.ge(b));
        s_and_b32 [U32 U32] U32 | s_and_b64 [U64 U64] U64 => s.flag_nonzero(a & b);
        s_or_b32 [U32 U32] U32 | s_or_b64 [U64 U64] U64 => s.flag_nonzero(a | b);
        s_xor_b32 [U32 U32] U32 | s_xor_b64 [U64 U64] U64 => s.flag_nonzero(a ^ b);
        s_nand_b32 [U32 U32] U32 | s_nand_b64 [U64 U64] U64 => s.flag_nonzero(!(a & b));
        s_nor_b32 [U32 U32] U32 | s_nor_b64 [U64 U64] U64 => s.flag_nonzero(!(a | b));
        s_xnor_b32 [U32 U32] U32 | s_xnor_b64 [U64 U64] U64 => s.flag_nonzero(!(a ^ b));
        s_and_not1_b32 [U32 U32] U32 | s_and_not1_b64 [U64 U64] U64 => s.flag_nonzero(a & !b);
        s_or_not1_b32 [U32 U32] U32 | s_or_not1_b64 [U64 U64] U64 => s.flag_nonzero(a | !b);
        s_bfe_u32 [U32 U32] U32 | s_bfe_i32 [I32 U32] I32 | s_bfe_u64 [U64 U32] U64
            | s_bfe_i64 [I64 U32] I64 => {
                let (offset, width) = (b & (a.bits() - 1), b >> 16 & 0x7f);
                s.flag_nonzero(width.lt(a.bits()).choose(|| a.field(offset, width), || a >> offset))
            };
        s_bfm_b32 [U32 U32] U32 => ((a.constant(1) << a) - 1) << b;
        s_bfm_b64 [U32 U32] U64 => ((a.constant(1).to_u64() << a) - 1) << b;
        s_mul_i32 [I32 I32] I32 | s_mul_u64 [U64 U64] U64 | s_mul_f16 [F16 F16] F16 => a * b;
        s_mul_f32 [F32 F32] F32 => s.product(a, b);
        s_mul_hi_u32 [U32 U32] U32 | s_mul_hi_i32 [I32 I32] I32 => a.mul_high(b);
        s_cselect_b32 [U32 U32] U32 | s_cselect_b64 [U64 U64] U64 => s.scc().pick(a, b);
        s_pack_ll_b32_b16 [U32 U32] U32 => a.join_halves(b);
        s_pack_lh_b32_b16 [U32 U32] U32 => a.join_halves(b >> 16);
        s_pack_hh_b32_b16 [U32 U32] U32 => (a >> 16).join_halves(b >> 16);
        s_pack_hl_b32_b16 [U32 U32] U32 => (a >> 16).join_halves(b);
        s_add_f32 [F32 F32] F32 | s_add_f16 [F16 F16] F16 => s.sum(a, b);
        s_add_nc_u64 [U64 U64] U64 => a + b;
        s_sub_f32 [F32 F32] F32 | s_sub_f16 [F16 F16] F16 => s.difference(a, b);
        s_sub_nc_u64 [U64 U64] U64 => a - b;
        s_min_num_f32 [F32 F32] F32 | s_min_num_f16 [F16 F16] F16 => Least.of_two(s, a, b);
        s_max_num_f32 [F32 F32] F32 | s_max_num_f16 [F16 F16] F16 => Greatest.of_two(s, a, b);
        s_fmaak_f32 [F32 F32 K32] F32 => s.fma(a, b, c);
        s_fmamk_f32 [F32 F32 K32] F32 => s.fma(a, c, b);
        s_fmac_f32 [F32 F32] F32 => s.fma(a, b, s.old());
        s_cvt_pk_rtz_f16_f32 [F32 F32] U32
            => s.half_towards_zero(a).join_halves(s.half_towards_zero(b));
        s_fmac_f16 [F16 F16] F16 => s.half_fma(a, b, s.old());
        s_minimum_f32 [F32 F32] F32 | s_minimum_f16 [F16 F16] F16 => s.selected(a.minimum(b));
        s_maximum_f32 [F32 F32] F32 | s_maximum_f16 [F16 F16] F16 => s.selected(a.maximum(b));
    },
    // Source 0 is the immediate, and source 1 the register.
    computing! { Value |s, a, b, c|
        s_movk_i32 [I32] I32 => a;
        s_cmovk_i32 [I32 I32] I32 => s.scc().pick(a, b);
        s_addk_co_i32 [I32 I32] I32 => s.flag(b + a, |sum| ((a ^ sum) & (b ^ sum)).lt(0));
        s_mulk_i32 [I32 I32] I32 => b * a;
        s_getreg_b32 [] U32 => control::get_field(s);
    },
    rows! {
        s_version => Hint;
        s_setreg_b32 => Effect([No, U32, No], control::set_mode_field);
        s_setreg_imm32_b32 => Effect([No, K32, No], control::set_mode_field);
        s_call_b64 => Flow(Call);
    },
    rows! {
        s_nop | s_sleep | s_clause | s_delay_alu | s_wait_alu | s_waitcnt | s_wait_idle
            | s_wait_event | s_wakeup | s_setprio | s_incperflevel | s_decperflevel | s_ttracedata
            | s_ttracedata_imm | s_icache_inv | s_wait_loadcnt | s_wait_storecnt | s_wait_samplecnt
            | s_wait_bvhcnt | s_wait_expcnt | s_wait_dscnt | s_wait_kmcnt | s_wait_loadcnt_dscnt
            | s_wait_storecnt_dscnt => Hint;
        s_trap => Flow(Trap);
        s_round_mode => Effect([U32, No, No], |s| control::set_mode(s, 0, 4, s.source(0)));
        s_denorm_mode => Effect([U32, No, No], |s| control::set_mode(s, 4, 4, s.source(0)));
        s_barrier_wait => Effect([I32, No, No], control::barrier_wait);
        s_code_end => Flow(Padding);
        s_branch => Flow(Jump);
        s_cbranch_scc0 => Flow(Branch(Scc, false));
        s_cbranch_scc1 => Flow(Branch(Scc, true));
        s_cbranch_vccz => Flow(Branch(AnyVcc, false));
        s_cbranch_vccnz => Flow(Branch(AnyVcc, true));
        s_cbranch_execz => Flow(Branch(AnyExec, false));
        s_cbranch_execnz => Flow(Branch(AnyExec, true));
        s_endpgm => Flow(Stop);
        s_sendmsg | s_sendmsghalt => Effect([U32, No, No], control::send_message);
    },
];
