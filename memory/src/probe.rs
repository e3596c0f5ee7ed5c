//! What a probe shows, and how the caller of an engine watches and orders a workgroup's waves.

/// The address in each lane of a wave. Those of inactive lanes mean nothing.
#[derive(Clone, Copy, Debug)]
pub enum Addresses<'a> {
    /// The wave is cut into runs, in each of which the addresses are evenly spaced.
    Runs {
        /// The address in each run's first lane.
        firsts: &'a [u64],
        /// Lanes in a run.
        lanes: u32,
        /// The step from lane to lane, which wraps.
        stride: u64,
    },
    /// One per lane.
    Each(&'a [u64]),
}

impl Addresses<'_> {
    /// The address in one lane.
    #[inline]
    pub fn at(&self, lane: u32) -> u64 {
        match *self {
            // The usual case needs no division.
            Self::Runs {
                firsts: &[first],
                stride,
                ..
            } => first.wrapping_add(stride.wrapping_mul(lane.into())),
            Self::Runs {
                firsts,
                lanes,
                stride,
            } => firsts[(lane / lanes) as usize]
                .wrapping_add(stride.wrapping_mul((lane % lanes).into())),
            Self::Each(addresses) => addresses[lane as usize],
        }
    }
}

/// One wave at one probe. The engines may differ in the form of the addresses, and in nothing else.
pub struct Probed<'a> {
    /// The probe's number.
    pub site: u32,
    /// The workgroup's index.
    pub workgroup: u64,
    /// The wave's position in its workgroup.
    pub wave: u32,
    /// The active lanes; never empty.
    pub mask: u128,
    /// Where the probe's access aims, if it has one. Nothing has checked these.
    pub addresses: Addresses<'a>,
    /// The probe's value in an active lane, if it has one.
    pub value: &'a dyn Fn(u32) -> u64,
    /// The bytes of the workgroup's arrays; see [`crate::ArrayLayout`]. Only group arrays and a record of calls lie alike on both engines.
    pub local: &'a [u8],
}

/// Hears every probe.
pub trait Observer {
    /// Says whether to go on. If not, the engine stops as it does when it is interrupted.
    fn observe(&mut self, probed: &Probed<'_>) -> bool;

    /// The answer to the last probe, for each lane. Lanes past the end get 0.
    fn answers(&self) -> &[u64] {
        &[]
    }
}

/// How workgroups are run, beyond the default: waves in order, and probes that do nothing.
#[derive(Default)]
pub struct Supervision<'a> {
    /// The ids of all the workgroup's waves, in the order in which they take their turns.
    pub waves: Option<&'a [u32]>,
    /// Who hears the probes.
    pub observer: Option<&'a mut dyn Observer>,
}

impl Supervision<'_> {
    /// The wave whose turn is the `turn`th.
    pub fn wave(&self, turn: u32) -> u32 {
        self.waves.map_or(turn, |waves| waves[turn as usize])
    }

    /// See [`Observer::answers`].
    pub fn answers(&self) -> &[u64] {
        self.observer
            .as_ref()
            .map_or(&[], |observer| observer.answers())
    }

    /// Tells the observer, and says whether to go on.
    #[inline]
    pub fn observe(&mut self, probed: &Probed<'_>) -> bool {
        self.observer
            .as_mut()
            .is_none_or(|observer| observer.observe(probed))
    }
}
