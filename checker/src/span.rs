//! Cuts a wave's access into spans of lanes that can be checked together.

use wavejit_memory::Addresses;

/// Adjacent active lanes, with one address or with elements side by side.
#[derive(Clone, Copy)]
pub struct Span {
    /// Its first lane, within the wave.
    pub lane: u32,
    pub count: u32,
    /// The address in its first lane.
    pub address: u64,
    /// 0, or the size of an element. Only [`each_span_with_gaps`] gives a greater one.
    pub stride: u64,
}

impl Span {
    pub fn single(lane: u32, address: u64) -> Self {
        Self {
            lane,
            count: 1,
            address,
            stride: 0,
        }
    }

    /// The address in its `n`th lane.
    pub fn address_of(self, n: u32) -> u64 {
        self.address
            .wrapping_add(self.stride.wrapping_mul(n.into()))
    }

    /// The bytes that it covers, if an element has `size`.
    #[inline(always)]
    pub fn bytes(self, size: u64) -> u64 {
        size + self.stride * u64::from(self.count - 1)
    }

    /// The longest span that starts at `lane`, given the addresses from that lane on.
    #[inline(always)]
    fn longest(lane: u32, addresses: &[u64], size: u64) -> Self {
        let address = addresses[0];
        let mut steps = addresses
            .windows(2)
            .map(|pair| pair[1].wrapping_sub(pair[0]));
        match steps.next() {
            Some(stride) if stride == 0 || stride == size => {
                // The first step joins two lanes, and each that is like it adds another.
                let count = 2 + steps.take_while(|&step| step == stride).count() as u32;
                Self {
                    lane,
                    count,
                    address,
                    stride,
                }
            }
            _ => Self::single(lane, address),
        }
    }
}

/// The lanes of a mask, in order.
#[inline(always)]
pub fn lanes(mut mask: u128) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros())?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Visits the spans of an access to elements of `size` bytes, in lane order, up to the first error.
#[inline(always)]
pub fn each_span<E>(
    addresses: Addresses<'_>,
    mask: u128,
    size: u64,
    visit: impl FnMut(Span) -> Result<(), E>,
) -> Result<(), E> {
    each_span_with_gaps(addresses, mask, size, size, visit)
}

/// The same, but a run whose elements have gaps between them is a span too, up to this stride.
#[inline(always)]
pub fn each_span_with_gaps<E>(
    addresses: Addresses<'_>,
    mut mask: u128,
    size: u64,
    widest_stride: u64,
    mut visit: impl FnMut(Span) -> Result<(), E>,
) -> Result<(), E> {
    // The run that the current lane is in, and its first lane. Following them spares a division.
    let mut run = 0;
    let mut run_start = 0;

    while mask != 0 {
        // Take the lowest adjacent active lanes, `lane..end`, off the mask.
        let mut lane = mask.trailing_zeros();
        let end = lane + (mask >> lane).trailing_ones();
        mask &= u128::MAX.checked_shl(end).unwrap_or(0);

        while lane < end {
            let span = match addresses {
                Addresses::Each(all) => {
                    Span::longest(lane, &all[lane as usize..end as usize], size)
                }
                Addresses::Runs {
                    firsts,
                    lanes,
                    stride,
                } => {
                    while lane >= run_start + lanes {
                        run += 1;
                        run_start += lanes;
                    }
                    let distance = stride.wrapping_mul((lane - run_start).into());
                    let address = firsts[run].wrapping_add(distance);

                    if stride == 0 || (size..=widest_stride).contains(&stride) {
                        let count = end.min(run_start + lanes) - lane;
                        Span {
                            lane,
                            count,
                            address,
                            stride,
                        }
                    } else {
                        Span::single(lane, address)
                    }
                }
            };
            visit(span)?;
            lane += span.count;
        }
    }
    Ok(())
}
