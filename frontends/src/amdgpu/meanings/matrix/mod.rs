//! Matrix products that a whole wave computes together, whatever EXEC holds: D = A × B + C.
//!
//! `wmma` has those of RDNA, and `mfma` those of CDNA. In all of them a *group* has a lane for each
//! row of A and each column of B, and holds a *share* of the inner dimension, packed into registers.
//!
//! A sparse A has only two of each four elements of a row. Two bits for each, in the third source,
//! say which of the four it is. The destination is then C as well.

mod factor;
pub mod mfma;
pub mod wmma;

pub use factor::Factor;

use crate::amdgpu::instruction::{A0, Code, V0};
use crate::amdgpu::wave::{Expr, Step};
use wavejit_ir::matrix::{MatrixProduct, SELECTOR_BITS};

/// This lane's part of A and B.
struct Factors<'a> {
    dwords: [Vec<Expr<'a>>; 2],
    /// Those of a sparse A, from the low bits up.
    selectors: Option<Expr<'a>>,
}

/// The VGPRs or AGPRs from `first` on.
fn registers<'a>(s: &Step<'a>, first: Code, count: usize) -> Vec<Expr<'a>> {
    let end = first + count as Code;
    if first < V0 || (first < A0 && end > A0) {
        s.wave.refuse("needs vector registers for its matrices");
    }
    (first..end).map(|code| s.wave.dword(code)).collect()
}

/// The selectors of a lane's `share` of a sparse A. Their register has room for several such sets,
/// and the low bits of `key` pick one.
fn selectors<'a>(s: &Step<'a>, share: usize, key: u8) -> Expr<'a> {
    let first_bit = usize::from(key) * share * SELECTOR_BITS % 32;
    registers(s, s.instruction.src[2], 1)[0] >> first_bit as i64
}

/// This lane's sums, of `addends` and the terms of `product`.
fn multiply<'a>(
    s: &Step<'a>,
    product: MatrixProduct,
    factors: &Factors<'a>,
    addends: &[Expr<'a>],
) -> Vec<Expr<'a>> {
    // The terms may lie in only the first dwords.
    let [a, b] = &factors.dwords;
    let a = &a[..product.factor_dwords(0) - usize::from(product.is_sparse)];
    let b = &b[..product.factor_dwords(1)];
    let operands = a.iter().chain(&factors.selectors).chain(b).chain(addends);
    let args: Vec<_> = operands.map(|operand| operand.value()).collect();

    let (ir, ty) = (&s.wave.ir, product.sum_type());
    let sums = ir.builder().matrix(product, &args);
    sums.into_iter().map(|sum| ir.emit(ty, |_| sum)).collect()
}

/// Writes the registers from the destination on, in every lane.
fn write<'a>(s: &Step<'a>, dwords: Vec<Expr<'a>>) {
    for (dword, register) in dwords.into_iter().zip(s.instruction.dst..) {
        s.wave.set(register, dword, None);
    }
}
