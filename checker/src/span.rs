//! Cuts a wave's access into spans of lanes that can be checked together.

use wavejit_memory::Addresses;

/// Adjacent active lanes, with one address or with elements side by side.
#[derive(Clone, Copy)]
pub struct Span {
    pub lane: u32,
    pub count: u32,
    pub address: u64,
    /// 0, or the size of an element.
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

    /// Its `n`th lane.
    pub fn nth(self, n: u32) -> Self {
        Self::single(
            self.lane + n,
            self.address
                .wrapping_add(self.stride.wrapping_mul(n.into())),
        )
    }
}

/// The lanes of a mask, in order.
pub fn lanes(mask: u128) -> impl DoubleEndedIterator<Item = u32> {
    (0..128 - mask.leading_zeros()).filter(move |lane| mask >> lane & 1 != 0)
}

/// Visits the spans in lane order, up to the first error.
#[inline(always)]
pub fn each_span<E>(
    addresses: Addresses<'_>,
    mut mask: u128,
    size: u64,
    mut visit: impl FnMut(Span) -> Result<(), E>,
) -> Result<(), E> {
    let (mut run, mut run_start) = (0, 0);
    while mask != 0 {
        let mut lane = mask.trailing_zeros();
        let end = lane + (mask >> lane).trailing_ones();
        mask &= u128::MAX.checked_shl(end).unwrap_or(0);
        while lane < end {
            let span = match addresses {
                Addresses::Runs {
                    firsts,
                    lanes,
                    stride,
                } => {
                    while lane >= run_start + lanes {
                        (run, run_start) = (run + 1, run_start + lanes);
                    }
                    let address =
                        firsts[run].wrapping_add(stride.wrapping_mul((lane - run_start).into()));
                    let count = end.min(run_start + lanes) - lane;
                    if stride == 0 || stride == size {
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
                Addresses::Each(all) => {
                    let rest = &all[lane as usize..end as usize];
                    let mut steps = rest.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
                    match steps.next().filter(|&step| step == 0 || step == size) {
                        Some(stride) => {
                            let count = 2 + steps.take_while(|&step| step == stride).count() as u32;
                            Span {
                                lane,
                                count,
                                address: rest[0],
                                stride,
                            }
                        }
                        None => Span::single(lane, rest[0]),
                    }
                }
            };
            visit(span)?;
            lane += span.count;
        }
    }
    Ok(())
}
