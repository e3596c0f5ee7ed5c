//! Stamps: who made an access, where and when, in the one word that the shadow keeps of it.

/// Enough for a lane's position in the largest workgroup, with numbers to spare.
pub const LANE_BITS: u32 = 11;
pub const LANE_MASK: u32 = (1 << LANE_BITS) - 1;
/// The sites that a stamp can tell apart.
pub const MAX_SITES: usize = 1 << (u32::BITS - LANE_BITS);
/// The limit is enforced between probes, so this leaves room for the steps of one.
pub const MAX_TIME: u32 = u32::MAX - 1024;
/// A time before the launch. The first workgroup starts at 1.
pub const NEVER: u32 = 0;

/// One lane's access. The high half is its time. The low half is its site, and below that its lane
/// within the workgroup.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(pub u64);

impl Stamp {
    /// No access. It is all zeros, as fresh shadow memory is.
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn new(time: u32, site: u32, lane: u32) -> Self {
        Self(u64::from(time) << u32::BITS | u64::from(site << LANE_BITS | lane))
    }

    pub fn time(self) -> u32 {
        (self.0 >> u32::BITS) as u32
    }

    pub fn site(self) -> usize {
        self.0 as u32 as usize >> LANE_BITS
    }

    pub fn lane(self) -> u32 {
        self.0 as u32 & LANE_MASK
    }

    /// The same access, by the lane that is `lanes` further on in the workgroup.
    #[inline]
    pub fn plus_lanes(self, lanes: u64) -> Self {
        Self(self.0 + lanes)
    }
}

/// The times of accesses that nothing in the running workgroup can race with any more.
#[derive(Clone, Copy)]
pub struct Settled {
    pub from: u32,
    pub count: u32,
}

impl Settled {
    /// It has no branch, so that loops over stamps are vectorised.
    #[inline]
    pub fn contains(self, stamp: Stamp) -> bool {
        (stamp.time() == NEVER) | (stamp.time().wrapping_sub(self.from) < self.count)
    }

    /// Whether it contains every stamp. It has no early exit, so that it is vectorised.
    #[inline(always)]
    pub fn contains_all(self, stamps: &[u64]) -> bool {
        stamps
            .iter()
            .fold(true, |all, &stamp| all & self.contains(Stamp(stamp)))
    }

    /// Whether every time up to `time` is settled.
    #[inline]
    pub fn covers_up_to(self, time: u32) -> bool {
        time == NEVER || (self.from == NEVER && time < self.count)
    }
}
