//! Runs workgroups on one thread: fills in a context, and calls the generated code.

use crate::context::{self, frame};
use crate::program::{Code, Compiled};
use crate::service::{Environment, FULL_TANK, Stopped};
use std::ops::Range;
use std::sync::PoisonError;
use wavejit_ir::Workgroup;
use wavejit_memory::{Dispatch, Poll, Stop, Supervision, with_ieee_floats};

/// Contexts past this size are not kept for the next launch.
const MAX_SPARE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// The memory that one thread's workgroups run in.
pub(crate) struct Context {
    lines: Vec<CacheLine>,
    /// The size of the workgroup that the frames describe, and its waves.
    size: [u32; 3],
    waves: u32,
}

impl Context {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: a cache line is 64 initialised bytes with no padding, and any bytes are valid in it.
        unsafe {
            std::slice::from_raw_parts_mut(self.lines.as_mut_ptr().cast(), self.lines.len() * 64)
        }
    }

    fn put<const N: usize>(&mut self, at: u32, bytes: [u8; N]) {
        self.bytes()[at as usize..][..N].copy_from_slice(&bytes);
    }

    fn put_triple(&mut self, at: u32, values: [u32; 3]) {
        (0..3).for_each(|d| self.put(at + 4 * d, values[d as usize].to_le_bytes()));
    }

    fn put_address_of(&mut self, at: u32, offset: u32) {
        let address = self.bytes().as_mut_ptr().expose_provenance() as u64 + u64::from(offset);
        self.put(at, address.to_le_bytes());
    }

    fn new(compiled: &Compiled) -> Self {
        let mut context = Self {
            lines: vec![CacheLine([0; 64]); compiled.total_bytes() / 64],
            size: [0; 3],
            waves: 0,
        };
        for crate::plan::ConstantLanes { offset, lanes } in &compiled.tables {
            lanes
                .iter()
                .zip((*offset..).step_by(4))
                .for_each(|(bits, at)| context.put(at, bits.to_le_bytes()));
        }
        context
    }

    fn for_launch(compiled: &Compiled, dispatch: &Dispatch) -> Self {
        let spare = compiled
            .spare_contexts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop();
        let mut context = spare.unwrap_or_else(|| Self::new(compiled));
        let (windows, geometry) = (dispatch.memory.windows(), &dispatch.geometry);
        context.put(context::FUEL, FULL_TANK.to_le_bytes());
        context.put(context::STOPPED, 0u32.to_le_bytes());
        context.put(context::FRESH, 1u32.to_le_bytes());
        context.put(
            context::WINDOWS,
            (windows.as_ptr().expose_provenance() as u64).to_le_bytes(),
        );
        context.put(
            context::LAST_WINDOW,
            (windows.len() as u64 - 1).to_le_bytes(),
        );
        context.put_triple(context::WORKGROUP_COUNT, geometry.workgroup_counts());
        context.put_triple(context::GRID_SIZE, geometry.grid);
        context.put_triple(context::GLOBAL_OFFSET, geometry.offset);
        context.bytes()[context::KERNARG as usize..][..dispatch.kernarg.len()]
            .copy_from_slice(dispatch.kernarg);
        context
    }

    /// Writes each wave's ids and live lanes for workgroups of this size.
    fn describe_waves(
        &mut self,
        compiled: &Compiled,
        workgroup: &Workgroup,
        supervision: &Supervision,
    ) {
        let variant = &compiled.variant;
        (self.size, self.waves) = (
            workgroup.size,
            workgroup.items().div_ceil(variant.wave_size),
        );
        self.put_address_of(context::FRAMES, compiled.frame_at(0));
        self.put_address_of(context::FRAMES_END, compiled.frame_at(self.waves));
        if supervision.waves.is_some() {
            // No workgroup has this size, so the next one describes its waves afresh.
            self.size = [0; 3];
        }
        for turn in 0..self.waves {
            let wave = supervision.wave(turn);
            assert!(wave < self.waves, "the workgroup has no such wave");
            let (at, first) = (compiled.frame_at(turn), wave * variant.wave_size);
            let live = variant.wave_size.min(workgroup.items() - first);
            self.put(at + frame::LIVE, (u128::MAX >> (128 - live)).to_le_bytes());
            self.put(at + frame::WAVE_ID, wave.to_le_bytes());
            for (entry, lane) in (0..variant.lanes())
                .step_by(variant.run.unwrap_or(1) as usize)
                .enumerate()
            {
                for (d, id) in workgroup
                    .local_id(first + lane)
                    .unwrap_or_default()
                    .into_iter()
                    .enumerate()
                {
                    self.put(at + frame::local_id(variant, d, entry), id.to_le_bytes());
                }
            }
        }
    }

    /// Gets ready for the workgroup at `x` in its row, and says whether it is time to poll.
    fn for_workgroup(&mut self, compiled: &Compiled, x: u32) -> bool {
        self.put(context::WORKGROUP_ID, x.to_le_bytes());
        if compiled.has_segments {
            (0..self.waves).for_each(|wave| {
                self.put(compiled.frame_at(wave) + frame::SEGMENT, 0u32.to_le_bytes())
            });
        }
        if compiled.arrays.bytes != 0 {
            self.bytes()[compiled.arrays.start as usize..][..compiled.arrays.bytes as usize]
                .fill(0);
        }
        let fuel = self.lines[0].0[context::FUEL as usize..]
            .first_chunk()
            .map_or(0, |bytes| i64::from_le_bytes(*bytes));
        let left = fuel - compiled.workgroup_cost;
        self.put(
            context::FUEL,
            if fuel < 0 { FULL_TANK } else { left }.to_le_bytes(),
        );
        fuel < 0
    }
}

/// One thread's part in a launch.
pub struct Runner<'a> {
    code: &'a Code,
    dispatch: Dispatch<'a>,
    /// For each of the code's variants, once it has been used.
    contexts: [Option<Context>; 2],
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
            contexts: [None, None],
        }
    }

    /// Runs these workgroups, in order.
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
            let first = if next == 0 {
                geometry.workgroup_with_id([0; 3])
            } else {
                geometry.workgroup_at(next)
            };
            let alike = (geometry.grid[0] / geometry.workgroup[0])
                .saturating_sub(first.id[0])
                .max(1);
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
        let edge = self
            .code
            .edge
            .as_ref()
            .filter(|_| first.size[0] != self.dispatch.geometry.workgroup[0]);
        let compiled = edge.unwrap_or(&self.code.main);
        let context = self.contexts[usize::from(edge.is_some())]
            .get_or_insert_with(|| Context::for_launch(compiled, &self.dispatch));
        if context.size != first.size || supervision.waves.is_some() {
            context.describe_waves(compiled, first, supervision);
        }
        context.put_triple(context::WORKGROUP_ID, first.id);
        for (index, x) in row.zip(first.id[0]..=u32::MAX) {
            if context.for_workgroup(compiled, x) && !poll(index) {
                return Err(Stop::Interrupted(index));
            }
            let mut environment = Environment {
                compiled,
                dispatch: &self.dispatch,
                poll,
                supervision,
                workgroup: index,
                stopped: None,
            };
            context.put(
                context::ENVIRONMENT,
                ((&raw mut environment).expose_provenance() as u64).to_le_bytes(),
            );
            // SAFETY: the context was laid out by this code's plan and filled in just now. The windows belong to
            // the snapshot that `dispatch` borrows, which keeps their allocations alive, and `fits` has checked
            // that the launch has the shape that the code assumes.
            unsafe { compiled.machine.run(context.bytes().as_mut_ptr()) };
            context.put(context::FRESH, 0u32.to_le_bytes());
            if let Some(stopped) = environment.stopped {
                context.put(context::STOPPED, 0u32.to_le_bytes());
                match stopped {
                    Stopped::Normally(stop) => return Err(stop),
                    Stopped::ByPanic(panic) => std::panic::resume_unwind(panic),
                }
            }
        }
        Ok(())
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        for (context, compiled) in self
            .contexts
            .iter_mut()
            .zip([Some(&self.code.main), self.code.edge.as_ref()])
        {
            if let Some((context, compiled)) = context
                .take()
                .zip(compiled)
                .filter(|pair| pair.1.total_bytes() <= MAX_SPARE_BYTES)
            {
                compiled
                    .spare_contexts
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(context);
            }
        }
    }
}
