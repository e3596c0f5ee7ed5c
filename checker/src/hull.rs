//! The least range of addresses that holds some accesses.

use crate::span::lanes;
use wavejit_memory::{Addresses, Probed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hull {
    pub start: u64,
    /// It stops at the greatest address.
    pub end: u64,
}

impl Hull {
    pub const EMPTY: Self = Self {
        start: u64::MAX,
        end: 0,
    };

    /// That of the elements of `size` bytes that a probe's active lanes aim at.
    #[inline(always)]
    pub fn of(probed: &Probed<'_>, size: u64) -> Self {
        Self::of_whole_wave(probed, size).unwrap_or_else(|| {
            let starts = lanes(probed.mask).map(|lane| probed.addresses.at(lane));
            Self::of_elements(starts, size)
        })
    }

    /// A quicker way, if all lanes are active and no run wraps.
    #[inline(always)]
    fn of_whole_wave(probed: &Probed<'_>, size: u64) -> Option<Self> {
        let are_active = |count: u32| probed.mask.trailing_ones() == count;
        match probed.addresses {
            Addresses::Each(each) => {
                are_active(each.len() as u32).then(|| Self::of_elements(each.iter().copied(), size))
            }
            Addresses::Runs {
                firsts,
                lanes,
                stride,
            } if are_active(firsts.len() as u32 * lanes) => {
                let reach = stride.cast_signed().checked_mul((lanes - 1).into())?;
                let mut hull = Self::EMPTY;
                for &first in firsts {
                    hull.include(first, size);
                    hull.include(first.checked_add_signed(reach)?, size);
                }
                Some(hull)
            }
            Addresses::Runs { .. } => None,
        }
    }

    #[inline(always)]
    fn of_elements(starts: impl Iterator<Item = u64>, size: u64) -> Self {
        let (least, greatest) = starts.fold((u64::MAX, 0), |(least, greatest), start| {
            (start.min(least), start.max(greatest))
        });
        Self {
            start: least,
            end: greatest.saturating_add(size),
        }
    }

    #[inline(always)]
    pub fn include(&mut self, address: u64, bytes: u64) {
        self.start = self.start.min(address);
        self.end = self.end.max(address.saturating_add(bytes));
    }

    /// It must not be empty.
    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self.end - self.start
    }
}

#[test]
fn runs_have_the_hull_of_their_active_lanes() {
    let hull = |firsts: &[u64], stride: i64, mask| {
        let probed = Probed {
            site: 0,
            workgroup: 0,
            wave: 0,
            mask,
            addresses: Addresses::Runs {
                firsts,
                lanes: 4,
                stride: stride.cast_unsigned(),
            },
            value: &|_| 0,
            local: &[],
        };
        let Hull { start, end } = Hull::of(&probed, 4);
        start..end
    };
    assert_eq!(hull(&[200, 100], 16, 0xff), 100..252);
    assert_eq!(hull(&[200, 100], 16, 0x0f), 200..252);
    assert_eq!(hull(&[200, 100], 16, 0x42), 132..220);
    assert_eq!(hull(&[200], -8, 0x0f), 176..204);
    assert_eq!(hull(&[8], -8, 0x0f), 0..u64::MAX - 3);
}
