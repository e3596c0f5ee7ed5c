//! Matrix products that a whole wave computes together, whatever EXEC holds.
//!
//! With 16-bit inputs, `A[m][k]` and `B[k][n]` are in lane `m` or `n`, plus 16 if bit 2 of `k` is set, and there
//! in half-register `(k & 3) + 4 * (k >> 3)`. `C[m][n]` and the result are in lane `n + 16 * (m >> 3)`, in
//! register `m & 7`.

use super::{Expr, Step};
use crate::amdgpu::decode::{Code, Instruction, V0};
use crate::amdgpu::table::Ty;
use wavejit_ir::{Query, Type};

/// A 16×16×16 product into f32. `widen` reads the input in a register's low half.
pub fn product<'a>(s: &Step<'a>, widen: fn(Expr<'a>) -> Expr<'a>) {
    let Instruction { dst, src: [a, b, c], neg, abs, .. } = *s.instruction;
    let wave = s.wave;
    if wave.lanes != 32 || neg | abs != 0 || a.min(b) < V0 {
        return wave.refuse("is supported only with VGPRs as factors, and without `neg`");
    }
    let lane = wave.ir.query(Query::LaneId);
    let is_upper = lane.ge(16);
    let start = |row| if c < V0 { s.half(2, Ty::F32, false) } else { wave.get(c + row, Type::F32) };
    let mut sums: [_; 8] = std::array::from_fn(|row| start(row as Code));
    for k in (0..16).step_by(2) {
        let (register, from) = ((k >> 1 & 1) + 2 * (k >> 3), 16 * u32::from(k >> 2 & 1));
        let (left, right) = (wave.dword(a + register), wave.dword(b + register));
        let right = right.shuffle(lane & 15 | i64::from(from));
        let (right_low, right_high) = (widen(right), widen(right >> 16));
        for (sum, row) in sums.iter_mut().zip(from..) {
            // Half a wave shares each element of A, so it is read as a scalar and not shuffled.
            let [lower, upper] = [row, row + 8].map(|lane| left.read_lane(wave.ir.u32(lane)));
            let element = |shift| is_upper.pick(widen(upper >> shift), widen(lower >> shift));
            *sum = element(16).fma(right_high, element(0).fma(right_low, *sum));
        }
    }
    sums.into_iter().zip(dst..).for_each(|(sum, register)| wave.set(register, sum, None));
}
