//! The host's floating-point mode changes no result, and is left as it was.

use crate::{devices, kernel};
use std::arch::asm;
use wavejit::Grid;

const DEFAULT: u32 = 0x1f80;
const FLUSHES_DENORMALS: u32 = DEFAULT | 0x8040;
const ROUNDS_UP: u32 = DEFAULT | 0x4000;
const TRAPS_DIVISION_BY_ZERO: u32 = DEFAULT & !0x200;
/// The bits of MXCSR that record past exceptions.
const FLAGS: u32 = 0x3f;

/// Sets this thread's MXCSR, and gives the mode that it held.
fn swap_mode(new: u32) -> u32 {
    let mut old = 0u32;
    // SAFETY: the instructions touch only `old` and `new`. The test itself computes no floats.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new) };
    old & !FLAGS
}

#[test]
fn results_are_ieee_in_every_host_mode() {
    // Each of three operations is made on loaded values, and then on constants, which the JIT folds.
    let body = "i = global_id x; at = mul i, 6;
        tiny = load x[0]; one = load x[1]; zero = load x[2];
        r = mul tiny, 0.25; store out[at], r; at = add at, 1;
        r = add one, tiny; store out[at], r; at = add at, 1;
        r = div one, zero; store out[at], r; at = add at, 1;
        tiny = 1.17549435e-38; one = 1.0; zero = 0.0;
        r = mul tiny, 0.25; store out[at], r; at = add at, 1;
        r = add one, tiny; store out[at], r; at = add at, 1;
        r = div one, zero; store out[at], r";
    const ITEMS: usize = 1 << 14;
    let expected = [0x0020_0000, 0x3f80_0000, 0x7f80_0000].repeat(2 * ITEMS);

    for mode in [FLUSHES_DENORMALS, ROUNDS_UP, TRAPS_DIVISION_BY_ZERO] {
        swap_mode(mode);
        // The devices' threads inherit the mode.
        for device in devices(2) {
            let x = device.upload(&[f32::MIN_POSITIVE, 1.0, 0.0]).unwrap();
            let out = device.zeros::<f32>(expected.len()).unwrap();
            kernel(&device, "x: *f32, out: *f32", body)
                .launch(Grid::new(ITEMS as u32, 64), (&x, &out))
                .unwrap();

            let bits: Vec<_> = out.read().unwrap().into_iter().map(f32::to_bits).collect();
            assert!(bits == expected, "mode {mode:#x}: {:x?}", &bits[..6]);
        }
        assert_eq!(swap_mode(DEFAULT), mode);
    }
}
