//! Runs workgroups on one thread: fills in a context, and calls the generated code.

use crate::context::{self, CACHE_LINE, frame, pause};
use crate::plan::first_lanes;
use crate::program::{Code, Compiled};
use crate::service::{Environment, FULL_TANK, Stopped};
use crate::variant::Variant;
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavejit_ir::Workgroup;
use wavejit_memory::{Dispatch, Poll, Stop, Supervision, with_ieee_floats};

/// Contexts past this size are not kept for the next launch.
const MAX_SPARE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; CACHE_LINE as usize]);

/// The memory that one thread's workgroups run in, as the `context` module lays it out.
pub(crate) struct Context {
    lines: Vec<CacheLine>,
    /// The size of the workgroups that the frames describe, if the next can use them as they are.
    described: Option<[u32; 3]>,
    /// The frames in use.
    waves: u32,
}

impl Context {
    fn new(compiled: &Compiled) -> Self {
        let lines = compiled.total_bytes() / size_of::<CacheLine>();
        let mut context = Self {
            lines: vec![CacheLine([0; _]); lines],
            described: None,
            waves: 0,
        };
        for table in &compiled.tables {
            let offsets = (table.offset..).step_by(size_of::<u32>());
            for (at, &bits) in offsets.zip(&table.lanes) {
                context.put_u32(at, bits);
            }
        }
        context
    }

    fn bytes(&mut self) -> &mut [u8] {
        let len = size_of_val(&self.lines[..]);
        // SAFETY: a cache line is initialised bytes with no padding, and any bytes are valid in it.
        unsafe { std::slice::from_raw_parts_mut(self.lines.as_mut_ptr().cast(), len) }
    }

    fn field<const N: usize>(&mut self, at: u32) -> &mut [u8; N] {
        let field = self.bytes()[at as usize..].first_chunk_mut();
        field.expect("fields lie inside the context")
    }

    fn put_u32(&mut self, at: u32, value: u32) {
        *self.field(at) = value.to_le_bytes();
    }

    fn put_triple(&mut self, at: u32, values: [u32; 3]) {
        for (dimension, value) in values.into_iter().enumerate() {
            self.put_u32(context::component(at, dimension), value);
        }
    }

    fn put_pointer<T>(&mut self, at: u32, pointer: *const T) {
        *self.field(at) = (pointer.expose_provenance() as u64).to_le_bytes();
    }

    /// A spare context or a new one, with the fields that hold for a whole launch.
    fn for_launch(compiled: &Compiled, dispatch: &Dispatch) -> Self {
        let spare = compiled.spare_contexts().pop();
        let mut context = spare.unwrap_or_else(|| Self::new(compiled));

        *context.field(context::FUEL) = FULL_TANK.to_le_bytes();
        context.put_u32(context::STOPPED, 0);
        context.put_u32(context::FRESH, 1);

        let windows = dispatch.memory.windows();
        context.put_pointer(context::WINDOWS, windows.as_ptr());
        *context.field(context::LAST_WINDOW) = (windows.len() as u64 - 1).to_le_bytes();

        let geometry = &dispatch.geometry;
        context.put_triple(context::WORKGROUP_COUNT, geometry.workgroup_counts());
        context.put_triple(context::GRID_SIZE, geometry.grid);
        context.put_triple(context::GLOBAL_OFFSET, geometry.offset);

        let kernarg = &mut context.bytes()[context::KERNARG as usize..];
        kernarg[..dispatch.kernarg.len()].copy_from_slice(dispatch.kernarg);
        context
    }

    /// Fills in the frames, in the order in which the waves take turns, for workgroups of this size.
    fn describe_waves(
        &mut self,
        compiled: &Compiled,
        workgroup: &Workgroup,
        supervision: &Supervision,
    ) {
        // A supervisor's order of the waves holds for this call only.
        self.described = supervision.waves.is_none().then_some(workgroup.size);
        self.waves = workgroup.items().div_ceil(compiled.variant.wave_size);

        let start = self.bytes().as_mut_ptr();
        let frame_address = |turn| start.wrapping_add(compiled.frame_at(turn) as usize);
        self.put_pointer(context::FRAMES, frame_address(0));
        self.put_pointer(context::FRAMES_END, frame_address(self.waves));

        for turn in 0..self.waves {
            let wave = supervision.wave(turn);
            assert!(wave < self.waves, "the workgroup has no such wave");
            self.describe_wave(compiled.frame_at(turn), &compiled.variant, workgroup, wave);
        }
    }

    /// Writes a wave's number, its live lanes and its local ids to the frame at `at`.
    fn describe_wave(&mut self, at: u32, variant: &Variant, workgroup: &Workgroup, wave: u32) {
        let first_item = wave * variant.wave_size;
        let live = variant.wave_size.min(workgroup.items() - first_item);
        *self.field(at + frame::LIVE) = first_lanes(live).to_le_bytes();
        self.put_u32(at + frame::WAVE_ID, wave);

        // A run needs the ids of its first lane only.
        let lanes = (0..variant.lanes()).step_by(variant.run.unwrap_or(1) as usize);
        for (entry, lane) in lanes.enumerate() {
            let ids = workgroup.local_id(first_item + lane).unwrap_or_default();
            for (dimension, id) in ids.into_iter().enumerate() {
                self.put_u32(at + frame::local_id(variant, dimension, entry), id);
            }
        }
    }

    /// Gets ready for the workgroup at `x` in its row.
    fn start_workgroup(&mut self, compiled: &Compiled, x: u32) {
        self.put_u32(context::WORKGROUP_ID, x);
        if compiled.has_segments {
            for turn in 0..self.waves {
                self.put_u32(compiled.frame_at(turn) + frame::SEGMENT, 0);
            }
        }
        if compiled.yields {
            self.put_u32(pause::yielded(&compiled.variant), 0);
            for turn in 0..self.waves {
                self.put_u32(compiled.frame_at(turn) + frame::HAS_YIELDED, 0);
            }
        }
        if compiled.arrays.bytes != 0 {
            self.bytes()[compiled.arrays.range()].fill(0);
        }
    }

    /// Pays for a workgroup, and says whether it is time to poll. Then the tank is filled again.
    fn burn_fuel(&mut self, cost: i64) -> bool {
        let field = self.field(context::FUEL);
        let fuel = i64::from_le_bytes(*field);
        let is_empty = fuel < 0;
        let left = if is_empty { FULL_TANK } else { fuel - cost };
        *field = left.to_le_bytes();
        is_empty
    }

    /// Calls the code, which starts the workgroup or goes on with it.
    #[inline(always)]
    fn run(&mut self, mut environment: Environment) -> Result<(), Stop> {
        let compiled = environment.compiled;
        self.put_pointer(context::ENVIRONMENT, &raw mut environment);
        // SAFETY: the context was laid out by this code's plan, and filled in for this launch by the runner, which
        // alone has had it since. The windows belong to the snapshot that the runner's `dispatch` borrows, which
        // keeps their allocations alive, and `fits` has checked that the launch has the shape that the code assumes.
        unsafe { compiled.machine.run(self.bytes().as_mut_ptr()) };
        self.put_u32(context::FRESH, 0);

        if let Some(stopped) = environment.stopped {
            self.put_u32(context::STOPPED, 0);
            match stopped {
                Stopped::Normally(stop) => return Err(stop),
                Stopped::ByPanic(panic) => std::panic::resume_unwind(panic),
            }
        }
        if compiled.yields {
            let yielded = u32::from_le_bytes(*self.field(pause::yielded(&compiled.variant)));
            if yielded != 0 {
                return Err(Stop::Yielded {
                    workgroup: environment.workgroup,
                    is_idle: yielded == pause::IDLE,
                });
            }
        }
        Ok(())
    }

    /// Keeps the context for the next launch, unless it is large.
    fn put_back(self, compiled: &Compiled) {
        if compiled.total_bytes() <= MAX_SPARE_BYTES {
            compiled.spare_contexts().push(self);
        }
    }
}

/// One thread's contexts for one of the code's variants.
#[derive(Default)]
struct Contexts {
    /// That of the running workgroup, or the one for the next to start.
    in_hand: Option<Context>,
    /// Those that workgroups have finished in, beside that one.
    free: Vec<Context>,
    /// Those of the workgroups that have yielded, by index.
    yielded: FxHashMap<u64, Context>,
}

impl Contexts {
    /// Leaves the context in hand to a workgroup that has yielded in it.
    fn set_aside(&mut self, workgroup: u64) {
        if let Some(context) = std::mem::replace(&mut self.in_hand, self.free.pop()) {
            self.yielded.insert(workgroup, context);
        }
    }

    /// Takes a workgroup's context in hand again, if it has yielded.
    fn resume(&mut self, workgroup: u64) -> bool {
        let Some(context) = self.yielded.remove(&workgroup) else {
            return false;
        };
        self.free.extend(self.in_hand.replace(context));
        true
    }
}

/// One thread's part in a launch.
pub struct Runner<'a> {
    code: &'a Code,
    dispatch: Dispatch<'a>,
    main: Contexts,
    edge: Contexts,
}

impl<'a> Runner<'a> {
    /// # Panics
    /// If `code` was not specialised for a launch like `dispatch`.
    pub fn new(code: &'a Code, dispatch: Dispatch<'a>) -> Self {
        assert!(
            code.fits(&dispatch),
            "the code was specialised for another launch"
        );
        Self {
            code,
            dispatch,
            main: Contexts::default(),
            edge: Contexts::default(),
        }
    }

    /// Runs these workgroups in order, up to the first that stops. One that has yielded goes on from there.
    pub fn run(&mut self, workgroups: Range<u64>, poll: &mut Poll) -> Result<(), Stop> {
        self.supervised(workgroups, poll, &mut Supervision::default())
    }

    /// As [`Runner::run`], with an observer or an order for the waves.
    pub fn supervised(
        &mut self,
        workgroups: Range<u64>,
        poll: &mut Poll,
        supervision: &mut Supervision,
    ) -> Result<(), Stop> {
        with_ieee_floats(|| self.run_rows(workgroups, poll, supervision))
    }

    fn run_rows(
        &mut self,
        workgroups: Range<u64>,
        poll: &mut Poll,
        supervision: &mut Supervision,
    ) -> Result<(), Stop> {
        let geometry = self.dispatch.geometry;
        assert!(
            workgroups.end <= geometry.workgroup_total(),
            "the launch has no such workgroups"
        );

        let mut next = workgroups.start;
        while next < workgroups.end {
            // Finding an id divides, which the smallest launches would feel.
            let first = if next == 0 {
                geometry.workgroup_with_id([0; 3])
            } else {
                geometry.workgroup_at(next)
            };

            // The whole workgroups of a row go together, and a partial one goes by itself.
            let whole_per_row = geometry.grid[0] / geometry.workgroup[0];
            let alike = whole_per_row.saturating_sub(first.id[0]).max(1);
            let row = next..workgroups.end.min(next + u64::from(alike));
            next = row.end;
            self.run_row(&first, row, poll, supervision)?;
        }
        Ok(())
    }

    /// Runs workgroups that differ from `first` only in x.
    fn run_row(
        &mut self,
        first: &Workgroup,
        row: Range<u64>,
        poll: &mut Poll,
        supervision: &mut Supervision,
    ) -> Result<(), Stop> {
        let axis = self.code.main.variant.axis();
        let is_partial = first.size[axis] != self.dispatch.geometry.workgroup[axis];
        let (compiled, contexts) = match &self.code.edge {
            Some(edge) if is_partial => (edge, &mut self.edge),
            _ => (&self.code.main, &mut self.main),
        };
        let dispatch = &self.dispatch;

        // Whether the context in hand has been made ready for this row.
        let mut is_described = false;
        for (index, x) in row.zip(first.id[0]..=u32::MAX) {
            if compiled.yields && contexts.resume(index) {
                is_described = false;
            } else {
                let context = contexts
                    .in_hand
                    .get_or_insert_with(|| Context::for_launch(compiled, dispatch));
                if !is_described {
                    if context.described != Some(first.size) || supervision.waves.is_some() {
                        context.describe_waves(compiled, first, supervision);
                    }
                    context.put_triple(context::WORKGROUP_ID, first.id);
                    is_described = true;
                }
                context.start_workgroup(compiled, x);
            }

            let context = contexts.in_hand.as_mut().expect("it was put there above");
            if context.burn_fuel(compiled.workgroup_cost) && !poll(index) {
                return Err(Stop::Interrupted(index));
            }
            let result = context.run(Environment {
                compiled,
                dispatch,
                poll,
                supervision,
                workgroup: index,
                stopped: None,
            });
            if let Err(Stop::Yielded { .. }) = result {
                contexts.set_aside(index);
            }
            result?;
        }
        Ok(())
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        // One of each is kept, however many workgroups were in flight.
        if let Some(context) = self.main.in_hand.take() {
            context.put_back(&self.code.main);
        }
        if let (Some(context), Some(edge)) = (self.edge.in_hand.take(), &self.code.edge) {
            context.put_back(edge);
        }
    }
}
