//! Matrix products.

use crate::amdgpu::instruction::Ty;
use crate::amdgpu::meanings::matrix::mfma::{self, Shape};
use crate::amdgpu::meanings::matrix::{Factor, wmma};
use crate::amdgpu::meanings::row::{Meaning::Effect, Row};
use wavejit_ir::matrix::Element::{Bf8Fnuz, Bf16, F16, F32, Fp8Fnuz, I8};

pub const ROWS: &[&[Row]] = &[WMMA, GFX11_WMMA, SPARSE_WMMA, MFMA, SPARSE_MFMA];

const SOURCES: [Ty; 3] = [Ty::Raw; 3];

const WMMA: &[Row] = rows! {
    v_wmma_f32_16x16x16_f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::F16; 2], 16, Ty::F32));
    v_wmma_f32_16x16x16_bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Bf16; 2], 16, Ty::F32));
    v_wmma_f16_16x16x16_f16 ~"the sum is rounded to f32 after each product, and to f16 after every four"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::F16; 2], 16, Ty::F16));
    v_wmma_bf16_16x16x16_bf16 ~"the sum is rounded to f32 after each product, and cut to bf16 after every four"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Bf16; 2], 16, Ty::Bf16));
    v_wmma_i32_16x16x16_iu8
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Int(8); 2], 16, Ty::I32));
    v_wmma_i32_16x16x16_iu4
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Int(4); 2], 16, Ty::I32));
    v_wmma_f32_16x16x16_fp8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Fp8; 2], 16, Ty::F32));
    v_wmma_f32_16x16x16_fp8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Fp8, Factor::Bf8], 16, Ty::F32));
    v_wmma_f32_16x16x16_bf8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Bf8, Factor::Fp8], 16, Ty::F32));
    v_wmma_f32_16x16x16_bf8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Bf8; 2], 16, Ty::F32));
    v_wmma_i32_16x16x32_iu4
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Int(4); 2], 32, Ty::I32));
};

/// These have other layouts than gfx12's of the same names.
const GFX11_WMMA: &[Row] = rows! { "gfx11_" {
    v_wmma_f32_16x16x16_f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::F16; 2], 16, Ty::F32));
    v_wmma_f32_16x16x16_bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Bf16; 2], 16, Ty::F32));
    v_wmma_f16_16x16x16_f16 ~"the sum is rounded to f32 after each product, and to f16 after every two"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::F16; 2], 16, Ty::F16));
    v_wmma_bf16_16x16x16_bf16 ~"the sum is rounded to f32 after each product, and cut to bf16 after every two"
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Bf16; 2], 16, Ty::Bf16));
    v_wmma_i32_16x16x16_iu8
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Int(8); 2], 16, Ty::I32));
    v_wmma_i32_16x16x16_iu4
        => Effect(SOURCES, |s| wmma::dense(s, [Factor::Int(4); 2], 16, Ty::I32));
}};

const SPARSE_WMMA: &[Row] = rows! {
    v_swmmac_f32_16x16x32_f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::F16; 2], 32, Ty::F32));
    v_swmmac_f32_16x16x32_bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Bf16; 2], 32, Ty::F32));
    v_swmmac_f16_16x16x32_f16 ~"the sum is rounded to f32 after each product, and to f16 after every four"
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::F16; 2], 32, Ty::F16));
    v_swmmac_bf16_16x16x32_bf16 ~"the sum is rounded to f32 after each product, and cut to bf16 after every four"
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Bf16; 2], 32, Ty::Bf16));
    v_swmmac_i32_16x16x32_iu8
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Int(8); 2], 32, Ty::I32));
    v_swmmac_i32_16x16x32_iu4
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Int(4); 2], 32, Ty::I32));
    v_swmmac_f32_16x16x32_fp8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Fp8; 2], 32, Ty::F32));
    v_swmmac_f32_16x16x32_fp8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Fp8, Factor::Bf8], 32, Ty::F32));
    v_swmmac_f32_16x16x32_bf8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Bf8, Factor::Fp8], 32, Ty::F32));
    v_swmmac_f32_16x16x32_bf8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Bf8; 2], 32, Ty::F32));
    v_swmmac_i32_16x16x64_iu4
        => Effect(SOURCES, |s| wmma::sparse(s, [Factor::Int(4); 2], 64, Ty::I32));
};

/// A name with an underscore before the factors' type is gfx942's, and one without is gfx90a's.
const MFMA: &[Row] = rows! {
    v_mfma_f32_32x32x1_2b_f32 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_32x32x1f32 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 1, 2), [F32; 2]));
    v_mfma_f32_16x16x1_4b_f32 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_16x16x1f32 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 1, 4), [F32; 2]));
    v_mfma_f32_4x4x1_16b_f32 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_4x4x1f32 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(4, 1, 16), [F32; 2]));
    v_mfma_f32_32x32x2_f32 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_32x32x2f32 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 2, 1), [F32; 2]));
    v_mfma_f32_16x16x4_f32 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_16x16x4f32 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 4, 1), [F32; 2]));
    v_mfma_f32_32x32x4_xf32 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::truncating(s, Shape::new(32, 4, 1)));
    v_mfma_f32_16x16x8_xf32 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::truncating(s, Shape::new(16, 8, 1)));

    v_mfma_f32_32x32x4_2b_f16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_32x32x4f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 4, 2), [F16; 2]));
    v_mfma_f32_16x16x4_4b_f16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_16x16x4f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 4, 4), [F16; 2]));
    v_mfma_f32_4x4x4_16b_f16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_4x4x4f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(4, 4, 16), [F16; 2]));
    v_mfma_f32_32x32x8_f16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_32x32x8f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 8, 1), [F16; 2]));
    v_mfma_f32_16x16x16_f16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_16x16x16f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 16, 1), [F16; 2]));

    v_mfma_f32_32x32x4_2b_bf16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_32x32x4bf16_1k ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 4, 2), [Bf16; 2]));
    v_mfma_f32_16x16x4_4b_bf16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_16x16x4bf16_1k ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 4, 4), [Bf16; 2]));
    v_mfma_f32_4x4x4_16b_bf16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_4x4x4bf16_1k ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(4, 4, 16), [Bf16; 2]));
    v_mfma_f32_32x32x8_bf16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_32x32x8bf16_1k ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 8, 1), [Bf16; 2]));
    v_mfma_f32_16x16x16_bf16 ~"the sum is rounded to f32 after each product"
        | v_mfma_f32_16x16x16bf16_1k ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 16, 1), [Bf16; 2]));
    v_mfma_f32_32x32x2bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 2, 2), [Bf16; 2]));
    v_mfma_f32_16x16x2bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 2, 4), [Bf16; 2]));
    v_mfma_f32_4x4x2bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(4, 2, 16), [Bf16; 2]));
    v_mfma_f32_32x32x4bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 4, 1), [Bf16; 2]));
    v_mfma_f32_16x16x8bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 8, 1), [Bf16; 2]));

    v_mfma_i32_32x32x4_2b_i8
        | v_mfma_i32_32x32x4i8
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 4, 2), [I8; 2]));
    v_mfma_i32_16x16x4_4b_i8
        | v_mfma_i32_16x16x4i8
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 4, 4), [I8; 2]));
    v_mfma_i32_4x4x4_16b_i8
        | v_mfma_i32_4x4x4i8
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(4, 4, 16), [I8; 2]));
    v_mfma_i32_32x32x8i8
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 8, 1), [I8; 2]));
    v_mfma_i32_16x16x16i8
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 16, 1), [I8; 2]));
    v_mfma_i32_32x32x16_i8
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 16, 1), [I8; 2]));
    v_mfma_i32_16x16x32_i8
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 32, 1), [I8; 2]));

    v_mfma_f32_32x32x16_fp8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 16, 1), [Fp8Fnuz; 2]));
    v_mfma_f32_16x16x32_fp8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 32, 1), [Fp8Fnuz; 2]));
    v_mfma_f32_32x32x16_fp8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 16, 1), [Fp8Fnuz, Bf8Fnuz]));
    v_mfma_f32_16x16x32_fp8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 32, 1), [Fp8Fnuz, Bf8Fnuz]));
    v_mfma_f32_32x32x16_bf8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 16, 1), [Bf8Fnuz, Fp8Fnuz]));
    v_mfma_f32_16x16x32_bf8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 32, 1), [Bf8Fnuz, Fp8Fnuz]));
    v_mfma_f32_32x32x16_bf8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(32, 16, 1), [Bf8Fnuz; 2]));
    v_mfma_f32_16x16x32_bf8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::dense(s, Shape::new(16, 32, 1), [Bf8Fnuz; 2]));

    v_mfma_f64_16x16x4_f64 ~"the sum is rounded to f64 after each product"
        | v_mfma_f64_16x16x4f64 ~"the sum is rounded to f64 after each product"
        => Effect(SOURCES, |s| mfma::double(s, Shape::new(16, 4, 1)));
    v_mfma_f64_4x4x4_4b_f64 ~"the sum is rounded to f64 after each product"
        | v_mfma_f64_4x4x4f64 ~"the sum is rounded to f64 after each product"
        => Effect(SOURCES, |s| mfma::double(s, Shape::new(4, 4, 4)));
};

const SPARSE_MFMA: &[Row] = rows! {
    v_smfmac_f32_32x32x16_f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(32, 16, 1), [F16; 2]));
    v_smfmac_f32_16x16x32_f16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(16, 32, 1), [F16; 2]));
    v_smfmac_f32_32x32x16_bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(32, 16, 1), [Bf16; 2]));
    v_smfmac_f32_16x16x32_bf16 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(16, 32, 1), [Bf16; 2]));
    v_smfmac_i32_32x32x32_i8
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(32, 32, 1), [I8; 2]));
    v_smfmac_i32_16x16x64_i8
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(16, 64, 1), [I8; 2]));
    v_smfmac_f32_32x32x32_fp8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(32, 32, 1), [Fp8Fnuz; 2]));
    v_smfmac_f32_16x16x64_fp8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(16, 64, 1), [Fp8Fnuz; 2]));
    v_smfmac_f32_32x32x32_fp8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(32, 32, 1), [Fp8Fnuz, Bf8Fnuz]));
    v_smfmac_f32_16x16x64_fp8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(16, 64, 1), [Fp8Fnuz, Bf8Fnuz]));
    v_smfmac_f32_32x32x32_bf8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(32, 32, 1), [Bf8Fnuz, Fp8Fnuz]));
    v_smfmac_f32_16x16x64_bf8_fp8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(16, 64, 1), [Bf8Fnuz, Fp8Fnuz]));
    v_smfmac_f32_32x32x32_bf8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(32, 32, 1), [Bf8Fnuz; 2]));
    v_smfmac_f32_16x16x64_bf8_bf8 ~"the sum is rounded to f32 after each product"
        => Effect(SOURCES, |s| mfma::sparse(s, Shape::new(16, 64, 1), [Bf8Fnuz; 2]));
};
