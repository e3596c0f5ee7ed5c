//! Seeded orders for a launch's workgroups, and for the waves of each.

use wavejit_ir::Geometry;

const FEISTEL_ROUNDS: u64 = 6;
/// The bits that a round's number takes.
const ROUND_BITS: u32 = 3;

/// An order for a launch's workgroups and for the waves of each. It takes no memory, however many there are.
pub struct Shuffle {
    geometry: Geometry,
    seed: Option<u64>,
}

impl Shuffle {
    /// Without a seed, everything stays in order.
    pub fn new(geometry: &Geometry, seed: Option<u64>) -> Self {
        Self {
            geometry: *geometry,
            seed,
        }
    }

    pub(crate) fn workgroup_total(&self) -> u64 {
        self.geometry.workgroup_total()
    }

    /// The workgroup that runs after `turn` others.
    pub fn workgroup(&self, turn: u64) -> u64 {
        match self.seed {
            Some(seed) => permuted(seed, self.workgroup_total(), turn),
            None => turn,
        }
    }

    /// The order of a workgroup's waves, unless it is the usual one.
    pub(crate) fn waves(&self, workgroup: u64) -> Option<Vec<u32>> {
        let seed = mix(self.seed?) ^ workgroup;
        let items = self.geometry.workgroup_at(workgroup).items();
        let waves = u64::from(items.div_ceil(self.geometry.wave_size));

        let order = (0..waves).map(|turn| permuted(seed, waves, turn) as u32);
        Some(order.collect())
    }
}

/// Spreads each bit of `x` over the result. The constants need only be odd and irregular, but users keep seeds that
/// showed a bug, and other constants would give those other orders.
fn mix(x: u64) -> u64 {
    let folded_product = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        (product >> 64) as u64 ^ product as u64
    };
    let once = folded_product(x ^ 0x9e37_79b9_7f4a_7c15, 0xd134_2543_de82_ef95);
    folded_product(once, 0xaf25_1af3_b0f0_25b5)
}

/// The `n`th of the numbers below `count` in the order that `seed` gives.
///
/// A Feistel network permutes the numbers below the next power of four. Applying it again until it lands below
/// `count` ("cycle walking") permutes those, and takes about four tries at most on average.
fn permuted(seed: u64, count: u64, mut n: u64) -> u64 {
    let half_bits = (u64::BITS - count.leading_zeros()).div_ceil(2);
    let half_mask = (1 << half_bits) - 1;
    let key = mix(seed);

    loop {
        for round in 0..FEISTEL_ROUNDS {
            let high = n >> half_bits;
            let low = n & half_mask;
            let noise = mix(key ^ (low << ROUND_BITS) ^ round);
            n = (low << half_bits) | ((high ^ noise) & half_mask);
        }
        if n < count {
            return n;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_give_different_permutations() {
        for count in [1, 2, 3, 4, 5, 16, 17, 1000] {
            let order = |seed| {
                (0..count)
                    .map(|n| permuted(seed, count, n))
                    .collect::<Vec<_>>()
            };
            for mut order in (0..20).map(order) {
                order.sort_unstable();
                assert!(order.into_iter().eq(0..count));
            }
            assert_eq!((1..20).any(|seed| order(seed) != order(0)), count > 1);
        }
        assert!(permuted(7, 1 << 63, (1 << 63) - 1) < 1 << 63);
    }
}
