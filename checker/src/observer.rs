//! The state of one check, and what each of the kernel's probes does to it.

use crate::finding::{Findings, Problem, Witness};
use crate::location::HeapObjects;
use crate::log::Log;
use crate::order::Order;
use crate::set_aside::SetAside;
use crate::shadow::{Full, Shadow};
use crate::span::lanes;
use crate::stamp::{MAX_SITES, MAX_TIME, Stamp};
use crate::{CheckError, CheckSettings};
use wavejit_ir::Sync;
use wavejit_ir::instrument::{Event, Instrumented, Touch};
use wavejit_memory::{ArrayLayout, Dispatch, Observer, Probed, Written};
use wavejit_runtime::LaunchObserver;

/// Observes one launch.
pub struct Checker<'a> {
    pub program: &'a Instrumented,
    /// Whether a workgroup may be set aside while others run.
    pub yields: bool,
    pub dispatch: Dispatch<'a>,
    pub settings: CheckSettings,
    /// Where each of the kernel's arrays lies among a workgroup's bytes.
    pub arrays: Vec<ArrayLayout>,
    /// Those of the running workgroup's bytes that it has written.
    pub written: Written,
    pub heap_objects: HeapObjects,

    pub order: Order,
    pub shadow: Shadow,
    pub barriers: Barriers,
    pub set_aside: SetAside,

    /// Whether only whole barriers order the kernel's accesses, and its workgroups run one after
    /// another, so that checks can be deferred.
    can_defer: bool,
    /// The deferred accesses to each object.
    pub logs: Vec<Log>,
    /// The size of all logs together.
    pub log_bytes: u64,
    /// Room for the addresses of an access that is replayed, kept to save allocations.
    pub replayed_addresses: Vec<u64>,

    pub findings: Findings<'a>,
    /// Why the checker stopped the launch, if it did.
    pub error: Option<CheckError>,
}

/// Follows the waves through their barriers. The counts run on from one workgroup to the next.
#[derive(Clone)]
pub struct Barriers {
    /// How many each wave has passed.
    passed: Vec<u64>,
    /// The most that any wave has passed.
    opened: u64,
    /// The first wave to pass the latest one.
    opener: Stamp,
}

impl<'a> Checker<'a> {
    pub fn new(
        program: &'a Instrumented,
        yields: bool,
        dispatch: Dispatch<'a>,
        settings: CheckSettings,
    ) -> Result<Self, CheckError> {
        if program.sites.len() > MAX_SITES {
            return Err(CheckError::Sites);
        }

        let lanes = ArrayLayout::lanes(&dispatch.geometry);
        let wave_size = dispatch.geometry.wave_size;
        let (arrays, bytes) = ArrayLayout::of(&program.kernel.arrays, lanes, dispatch.group_bytes);

        let no_room = |why: String| CheckError::Host(settings.memory_limit, why);
        let shadow = Shadow::new(settings.memory_limit).map_err(|why| no_room(why.to_string()))?;
        let written = Written::new(bytes as u64).map_err(|why| no_room(why.to_string()))?;

        let agent_lanes = if program.kernel.whole_waves {
            wave_size
        } else {
            1
        };
        let mut sites = program.sites.iter();
        let has_split_barriers = sites.any(|site| matches!(site.event, Event::Arrive));

        Ok(Self {
            program,
            yields,
            dispatch,
            settings,
            logs: arrays.iter().map(|_| Log::default()).collect(),
            arrays,
            written,
            heap_objects: HeapObjects::default(),
            order: Order::new(agent_lanes),
            shadow,
            barriers: Barriers {
                passed: vec![0; (lanes / wave_size) as usize],
                opened: 0,
                opener: Stamp::NONE,
            },
            set_aside: SetAside::new(bytes as u64),
            can_defer: !program.acquires && !has_split_barriers && !yields,
            log_bytes: 0,
            replayed_addresses: Vec::new(),
            findings: Findings::new(program),
            error: None,
        })
    }

    /// Says whether the launch may go on, and sets `self.error` if it has reached a limit.
    fn enforce_limits(&mut self) -> bool {
        let bytes =
            self.shadow.bytes() + self.log_bytes + self.order.bytes() + self.findings.bytes();
        if self.order.now() > MAX_TIME {
            self.error = Some(CheckError::Time);
        } else if bytes > self.settings.memory_limit {
            self.error = Some(CheckError::Memory(self.settings.memory_limit));
        }
        self.error.is_none()
    }

    #[inline(always)]
    fn defer_or_check(&mut self, probed: &Probed<'_>, touch: &Touch) -> Result<(), Full> {
        if self.can_defer && self.try_defer(probed, touch)? {
            return Ok(());
        }
        self.check_access(probed, touch)?;
        if self.may_be_atomic(touch) {
            let first_lane = probed.wave * self.dispatch.geometry.wave_size;
            self.order.may_have_released(first_lane);
        }
        Ok(())
    }

    fn fence(&mut self, probed: &Probed<'_>, first_lane: u32, sync: Sync) {
        if self.program.kernel.whole_waves {
            self.order.fence(first_lane, sync);
        } else {
            for lane in lanes(probed.mask) {
                self.order.fence(first_lane + lane, sync);
            }
        }
    }

    /// Notes that a wave has passed a barrier, and says whether the launch may go on.
    fn pass_barrier(&mut self, probed: &Probed<'_>, first_lane: u32) -> bool {
        let stamp = self.order.stamp(probed.site, first_lane);
        let passed = &mut self.barriers.passed[probed.wave as usize];
        *passed += 1;

        // No wave passes a barrier before all have reached it, so the first to pass opens it.
        if *passed > self.barriers.opened {
            self.barriers.opened = *passed;
            self.barriers.opener = stamp;
            self.order
                .open_barrier(ArrayLayout::lanes(&self.dispatch.geometry));
            return self.enforce_limits();
        }

        // Each other wave must have waited at the same place as that one.
        if stamp.site() != self.barriers.opener.site() {
            let later = Witness::at_barrier(stamp);
            let earlier = Witness::at_barrier(self.barriers.opener);
            self.findings.next_access();
            self.findings
                .add(Problem::DifferentBarrier, later, Some(earlier));
        }
        true
    }
}

impl Observer for Checker<'_> {
    fn observe(&mut self, probed: &Probed<'_>) -> bool {
        let first_lane = probed.wave * self.dispatch.geometry.wave_size;
        match &self.program.sites[probed.site as usize].event {
            Event::Access(touch) => match self.defer_or_check(probed, touch) {
                // Only an access that may order others can step the time or add clocks. The rest
                // are too frequent to pay for a look at the limits.
                Ok(()) if self.can_defer => return true,
                Ok(()) if touch.sync.is_none() && !self.may_be_atomic(touch) => return true,
                Ok(()) => {}
                Err(Full) => self.error = Some(CheckError::Memory(self.settings.memory_limit)),
            },
            Event::Resume => return self.pass_barrier(probed, first_lane),
            Event::Fence(sync) => self.fence(probed, first_lane, *sync),
            Event::Arrive => self.order.arrive(first_lane),
            Event::Step(..) => {}
        }
        self.enforce_limits()
    }
}

impl LaunchObserver for Checker<'_> {
    fn enter_workgroup(&mut self, position: u64) -> bool {
        if !(self.yields && self.try_resume(position)) {
            self.order.begin_workgroup();
            self.written.clear();
            self.barriers.passed.fill(self.barriers.opened);
        }
        self.enforce_limits()
    }

    fn set_aside(&mut self, position: u64) -> bool {
        if let Err(why) = self.put_aside(position) {
            self.error = Some(CheckError::Host(
                self.settings.memory_limit,
                why.to_string(),
            ));
        }
        self.error.is_none()
    }
}
