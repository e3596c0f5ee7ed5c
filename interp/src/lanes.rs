//! Sets of lanes, and the values that a wave holds in them.

use wavejit_ir::Value;

/// A set of lanes: bit n stands for lane n.
pub type Mask = u128;

/// The lanes of `mask`, in order.
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let lane = first(mask);
        mask &= mask - 1;
        Some(lane)
    })
}

/// The first lane of a mask that is not empty.
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize
}

/// The bits of every value in every lane. They are never cleared: a lane reads only values that it
/// has defined.
pub struct Values {
    bits: Vec<u64>,
    width: usize,
}

impl Values {
    pub fn new(count: usize, width: usize) -> Self {
        Self {
            bits: vec![0; count * width],
            width,
        }
    }

    pub fn get(&self, value: Value, lane: usize) -> u64 {
        self.bits[value.index() * self.width + lane]
    }

    pub fn set(&mut self, value: Value, lane: usize, bits: u64) {
        self.bits[value.index() * self.width + lane] = bits;
    }

    /// Gives `value` its bits in each lane of `mask`, in order.
    pub fn define(&mut self, value: Value, mask: Mask, mut bits: impl FnMut(&Self, usize) -> u64) {
        for lane in lanes(mask) {
            let bits = bits(self, lane);
            self.set(value, lane, bits);
        }
    }

    /// The lanes of `mask` in which `condition` holds.
    pub fn ballot(&self, condition: Value, mask: Mask) -> Mask {
        let mut ballot = 0;
        for lane in lanes(mask) {
            ballot |= Mask::from(self.get(condition, lane)) << lane;
        }
        ballot
    }

    /// Assigns `args` to `targets` all at once, since a loop may pass its parameters to one
    /// another.
    pub fn pass(&mut self, targets: &[Value], args: &[Value], mask: Mask) {
        if args.is_empty() {
            return;
        }

        let mut passed = Vec::with_capacity(args.len());
        for lane in lanes(mask) {
            passed.clear();
            passed.extend(args.iter().map(|&arg| self.get(arg, lane)));
            for (&target, &bits) in targets.iter().zip(&passed) {
                self.set(target, lane, bits);
            }
        }
    }
}
