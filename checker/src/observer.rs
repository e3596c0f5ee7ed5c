//! The state of one check, and what each of the kernel's probes does to it.

use crate::calls::Calls;
use crate::class::Class;
use crate::finding::{Findings, Problem, Witness};
use crate::footprint::Footprint;
use crate::hull::Hull;
use crate::location::{Buffer, GlobalObjects};
use crate::log::Log;
use crate::order::Order;
use crate::overrun::Overruns;
use crate::racing::Racing;
use crate::set_aside::SetAside;
use crate::shadow::{Full, Shadow};
use crate::span::{each_span, lanes};
use crate::stamp::{MAX_SITES, MAX_TIME, Stamp};
use crate::values::Values;
use crate::{CheckError, CheckSettings, Job};
use rustc_hash::FxHashSet;
use std::ops::Range;
use wavejit_ir::address::{HEAP, HOST_CALLS, LAUNCH_WINDOWS};
use wavejit_ir::instrument::{Event, Instrumented, Touch};
use wavejit_ir::{AccessKind, Scope, Space, Sync};
use wavejit_memory::{Allocation, ArrayLayout, Dispatch, Observer, Probed, Written, window_centre};
use wavejit_runtime::{InstrumentedKernel, LaunchObserver};

const SMALLEST_SHADOW: u64 = 4096;
const ACCESSES_PER_LOOK: u64 = 256;

/// Whether the host may act on a write while the launch runs, given that the kernel can signal.
///
/// Pinned memory is there for that. Other host memory is mostly lent to a launch that its owner
/// waits for, so there only the setting of a flag counts.
pub fn may_tell_the_host(allocation: &Allocation, sets_flag: bool) -> bool {
    allocation.is_pinned() || allocation.is_borrowed() && sets_flag
}

/// Most kernels read their workgroup's size there, at an offset that they compute.
#[inline(always)]
fn reads_launch_constants(touch: &Touch, hull: Hull) -> bool {
    let is_inside = LAUNCH_WINDOWS.start <= hull.start && hull.end <= LAUNCH_WINDOWS.end;
    touch.space == Space::Global && touch.kind == AccessKind::Read && is_inside
}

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
    pub global_objects: GlobalObjects<'a>,

    pub order: Order,
    /// The addresses of what a cooperative launch keeps for the barrier of its grid.
    pub grid_sync: Range<u64>,
    /// The sites whose accesses pair with unmarked stores as atomics.
    pub pairing_sites: FxHashSet<usize>,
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

    pub values: Values,
    pub racing: Racing,
    pub overruns: Overruns,
    pub footprint: Footprint,
    /// Whether the kernel can signal to the host.
    can_signal: bool,
    /// Whether `footprint` can undo all that the launch has done, and nobody can have seen it.
    pub can_be_undone: bool,
    /// How many accesses there have been, and at which the launch is stopped.
    pub probes: u64,
    pub probe_limit: u64,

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
    pub fn new(kernel: &'a InstrumentedKernel, job: &Job<'a>) -> Result<Self, CheckError> {
        let (program, yields) = (kernel.program(), kernel.yields());
        let (dispatch, settings) = (job.launch.dispatch(), job.settings);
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
        // A log keeps neither arrivals nor values.
        let is_beyond_a_log = program.sites.iter().any(|site| match &site.event {
            Event::Access(touch) => touch.is_masked,
            event => matches!(event, Event::Arrive),
        });

        let calls = Calls::new(program, &arrays, wave_size);

        Ok(Self {
            program,
            yields,
            dispatch,
            settings,
            logs: arrays.iter().map(|_| Log::default()).collect(),
            arrays,
            written,
            global_objects: GlobalObjects::default(),
            order: Order::new(agent_lanes, program.followed),
            grid_sync: job.launch.grid_sync(),
            pairing_sites: FxHashSet::default(),
            shadow,
            barriers: Barriers {
                passed: vec![0; (lanes / wave_size) as usize],
                opened: 0,
                opener: Stamp::NONE,
            },
            set_aside: SetAside::new(bytes as u64),
            can_defer: !program.acquires
                && !is_beyond_a_log
                && !yields
                && !program.followed.has_any(),
            log_bytes: 0,
            replayed_addresses: Vec::new(),
            values: Values::default(),
            racing: Racing::default(),
            overruns: Overruns::default(),
            footprint: Footprint::default(),
            can_signal: job.presence.is_some(),
            can_be_undone: program.has_shadows,
            probes: 0,
            probe_limit: u64::MAX,
            findings: Findings::new(program, calls),
            error: None,
        })
    }

    /// Gives back the memory of a run that has ended, but for what its findings need.
    pub fn free_shadow(&mut self) -> Result<(), CheckError> {
        let no_room = |why: std::io::Error| CheckError::Host(SMALLEST_SHADOW, why.to_string());
        self.shadow = Shadow::new(SMALLEST_SHADOW).map_err(no_room)?;
        self.logs = Vec::new();
        self.values = Values::default();
        Ok(())
    }

    /// The position in the workgroup of the wave's first lane.
    #[inline(always)]
    pub fn first_lane(&self, probed: &Probed<'_>) -> u32 {
        probed.wave * self.dispatch.geometry.wave_size
    }

    /// Says whether the launch may go on, and sets `self.error` if it has reached a limit.
    fn enforce_limits(&mut self) -> bool {
        let of_races = self.shadow.bytes() + self.log_bytes + self.order.bytes();
        let bytes = of_races + self.values.bytes() + self.racing.bytes() + self.findings.bytes();
        let bytes = bytes + self.footprint.bytes();
        if self.order.now() > MAX_TIME {
            self.error = Some(CheckError::Time);
        } else if bytes > self.settings.memory_limit {
            self.error = Some(CheckError::Memory(self.settings.memory_limit));
        }
        self.error.is_none()
    }

    /// All that an access does to the check.
    #[inline(always)]
    fn access(&mut self, probed: &Probed<'_>, touch: &Touch) -> Result<(), Full> {
        let hull = Hull::of(probed, touch.cell.size().into());
        if reads_launch_constants(touch, hull) && self.values.misaimed.is_empty() {
            self.values.answer_defined();
            return Ok(());
        }

        if !(self.can_defer && self.try_defer(probed, touch, hull)?) {
            self.check_access(probed, touch)?;
        }

        let is_plain_store =
            Class::of(touch) == Class::Write && touch.role.unmarked != Some(Scope::Device);
        if self.program.has_shadows && is_plain_store {
            self.check_collisions(probed, touch);
        }
        if touch.space == Space::Global {
            self.leave_footprint(probed, touch)?;
        }
        self.follow_values(probed, touch, hull);
        Ok(())
    }

    /// Notes which bytes of buffers an access touches, as far as anybody needs to know.
    fn leave_footprint(&mut self, probed: &Probed<'_>, touch: &Touch) -> Result<(), Full> {
        let writes = touch.kind != AccessKind::Read;
        if !(self.settings.footprint || writes && self.program.has_shadows) {
            return Ok(());
        }

        let (class, size) = (Class::of(touch), touch.cell.size().into());
        let loc = self.program.sites[probed.site as usize].loc;
        let sets_flag = touch.kind == AccessKind::Write && touch.sync.is_some();
        let saves = writes && self.program.has_shadows;
        each_span(probed.addresses, probed.mask, size, |span| {
            let Some(Buffer { region, .. }) = self.buffer_at(span.address) else {
                // The heap's blocks come from the host, which cannot take them back.
                let is_heap = window_centre(span.address) == HOST_CALLS && span.address >= HEAP;
                self.can_be_undone &= !is_heap;
                return Ok(());
            };
            if writes && self.can_signal && may_tell_the_host(region.allocation, sets_flag) {
                self.can_be_undone = false;
            }

            // Whatever lies outside is about to fault, or is padding.
            let (start, len) = (
                span.address.wrapping_sub(region.start),
                region.allocation.len(),
            );
            let first = if writes {
                start.max(region.read_only)
            } else {
                start
            };
            let bytes = first..start.saturating_add(span.bytes(size)).min(len);
            let added = self.footprint.add(&region, bytes, class, loc, saves);
            added.map_err(|_| Full)
        })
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

        // Each other wave must have waited at the same place as that one, and by the same calls.
        let (later, earlier) = (Witness::at(stamp), Witness::at(self.barriers.opener));
        let path_of = |witness| self.findings.calls.path_of(witness);
        if stamp.site() != earlier.stamp.site() || path_of(later) != path_of(earlier) {
            self.findings.next_access();
            self.findings
                .add(Problem::DifferentBarrier, later, Some(earlier));
        }
        true
    }
}

impl Observer for Checker<'_> {
    fn observe(&mut self, probed: &Probed<'_>) -> bool {
        self.findings.calls.hear(probed, self.order.now());
        let first_lane = self.first_lane(probed);
        match &self.program.sites[probed.site as usize].event {
            Event::Access(_) if self.probes == self.probe_limit => {
                self.probes += 1;
                return false;
            }
            Event::Access(touch) => {
                self.probes += 1;
                if !self.avoids_gaps(probed, touch) {
                    return false;
                }
                if let Err(Full) = self.access(probed, touch) {
                    self.error = Some(CheckError::Memory(self.settings.memory_limit));
                }
                // Only an access that may order others can step the time or add clocks. The rest
                // are too frequent for each to pay for a look at the limits.
                let may_order = touch.sync.is_some() || touch.role.unmarked.is_some();
                let is_due = self.probes.is_multiple_of(ACCESSES_PER_LOOK);
                if !is_due && (self.can_defer || !may_order) {
                    return self.error.is_none();
                }
            }
            &Event::StoresUndefined { is_high } => self.values.expect_store(probed, is_high),
            Event::AsksHighBits => self.values.answer(true),
            &Event::Uses(usage) => self.uses(probed, usage),
            Event::Mistake(_) => {
                let lane = first_lane + probed.mask.trailing_zeros();
                let witness = Witness::at(self.order.stamp(probed.site, lane));
                self.findings.next_access();
                self.findings.add(Problem::Mistake, witness, None);
            }
            &Event::Reach(reach) => return self.reaches_one_variable(probed, reach),
            Event::SubtractsPointers => self.note_distances(probed),
            Event::Resume => return self.pass_barrier(probed, first_lane),
            Event::Fence(sync) => self.fence(probed, first_lane, *sync),
            &Event::Upkeep(upkeep) => self.order.keep_up(first_lane, upkeep),
            Event::Arrive => self.order.arrive(first_lane),
            Event::Step(..) => {}
        }
        self.enforce_limits()
    }

    fn answers(&self) -> &[u64] {
        &self.values.answers
    }
}

impl LaunchObserver for Checker<'_> {
    fn enter_workgroup(&mut self, position: u64) -> bool {
        if !(self.yields && self.try_resume(position)) {
            self.order.begin_workgroup();
            self.written.clear();
            self.values.in_arrays.clear();
            self.values.detours.clear();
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
