//! Hands a probe's operands to the observer: as runs where the plan has them so, and otherwise lane
//! by lane.
//!
//! A checked launch makes a probe for each access, so this is its hot path.

use super::Environment;
use super::state::State;
use crate::context::{self, call_scalar};
use crate::plan::{AddressForm, Call, Home, Lanes, Reg, RegInfo, Service};
use crate::variant::{MAX_RUNS, Variant};
use wavejit_ir::Type;
use wavejit_ir::limits::MAX_WAVE_SIZE;
use wavejit_memory::{Addresses, Probed};

/// Most waves have no more lanes than this, and need not fill a buffer for the widest.
const USUAL_LANES: usize = 32;

/// An integer's bits, extended to 64.
fn extended(ty: Type, bits: u64) -> u64 {
    match ty {
        Type::U32 => (bits as u32).into(),
        Type::I32 => bits as i32 as u64,
        _ => bits,
    }
}

/// How to get a scalar without a branch, whatever its home: some bits of the 8 bytes at an offset,
/// plus a constant.
#[derive(Clone, Copy, Default)]
struct ScalarSource {
    offset: u32,
    /// All ones if the offset counts from the frame, and otherwise 0.
    in_frame: u32,
    mask: u64,
    addend: u64,
}

impl ScalarSource {
    fn new(info: RegInfo, passed_at: u32) -> Self {
        let in_memory = |offset, in_frame| Self {
            offset,
            in_frame,
            mask: info.ty.mask(),
            addend: 0,
        };
        match info.home {
            Home::Const(bits) => Self::default().plus(bits as u64),
            Home::Context(offset) => in_memory(offset, 0),
            Home::Frame(offset) => in_memory(offset, u32::MAX),
            Home::Local | Home::Function => in_memory(passed_at, 0),
        }
    }

    fn plus(mut self, addend: u64) -> Self {
        self.addend = self.addend.wrapping_add(addend);
        self
    }

    #[inline(always)]
    fn get(self, state: &State) -> u64 {
        let at = self.offset as usize + (state.frame & self.in_frame as usize);
        let bytes = state.bytes[at..]
            .first_chunk()
            .expect("no scalar lies in the last bytes of a frame");
        (u64::from_le_bytes(*bytes) & self.mask).wrapping_add(self.addend)
    }
}

/// The operands in the first lane of a run.
#[derive(Clone, Copy)]
struct RunSource {
    base: ScalarSource,
    index: ScalarSource,
}

/// A probe whose mask and address are in scalars, with all that can be worked out in advance.
pub struct Shortcut {
    site: u32,
    frame: ScalarSource,
    mask: ScalarSource,
    /// Empty if the probe has no address.
    runs: Vec<RunSource>,
    run_lanes: u32,
    /// The bytes from one lane's address to the next.
    stride: u64,
    scale: u64,
    index_type: Type,
    /// From the index of a run's first lane to that of its last.
    index_span: u64,
}

impl Shortcut {
    pub fn of(call: &Call, regs: &[RegInfo], variant: &Variant) -> Option<Box<Self>> {
        let Service::Probe { site, address, .. } = call.service else {
            return None;
        };
        if regs[call.mask.0 as usize].wide {
            return None;
        }

        let source = |reg: Reg, passed_at| ScalarSource::new(regs[reg.0 as usize], passed_at);
        let without_address = Self {
            site,
            frame: source(Reg::FRAME, context::CALL_FRAME),
            mask: source(call.mask, context::CALL_MASK),
            runs: Vec::new(),
            run_lanes: variant.lanes(),
            stride: 0,
            scale: 0,
            index_type: Type::U64,
            index_span: 0,
        };
        let Some(AddressForm { index_type, scale }) = address else {
            return Some(Box::new(without_address));
        };
        let [
            Lanes::Runs(bases, base_step),
            Lanes::Runs(indices, index_step),
            ..,
        ] = &call.operands[..]
        else {
            return None;
        };

        let runs = bases.len().max(indices.len());
        let run_lanes = variant.lanes() / runs as u32;
        let index_step = extended(index_type.signed(), *index_step);

        // One scalar may stand for the whole wave. Then a later run starts some steps on from it.
        let in_run = |scalars: &[Reg], step: u64, regs_before: usize, run: usize| {
            let own = run % scalars.len();
            let lanes_on = (run - own) as u64 * u64::from(run_lanes);
            source(scalars[own], call_scalar(regs_before + own)).plus(step.wrapping_mul(lanes_on))
        };
        let run_source = |run| RunSource {
            base: in_run(bases, *base_step, 0, run),
            index: in_run(indices, index_step, bases.len(), run),
        };
        Some(Box::new(Self {
            runs: (0..runs).map(run_source).collect(),
            run_lanes,
            stride: base_step.wrapping_add(index_step.wrapping_mul(scale.into())),
            scale: scale.into(),
            index_type,
            index_span: index_step.wrapping_mul((run_lanes - 1).into()),
            ..without_address
        }))
    }

    /// Tells the observer, and says whether to go on. It does nothing if an index wraps within a
    /// run, since that run's addresses are not evenly spaced.
    #[inline(always)]
    pub(super) fn take(
        &self,
        state: &mut State,
        environment: &mut Environment,
        call: usize,
    ) -> Option<bool> {
        state.set_frame(self.frame.get(state));

        let mut firsts = [0; MAX_RUNS as usize];
        for (first, run) in firsts.iter_mut().zip(&self.runs) {
            let index = extended(self.index_type, run.index.get(state));
            let last_index = index.wrapping_add(self.index_span);
            if extended(self.index_type, last_index) != last_index {
                return None;
            }
            let offset = index.wrapping_mul(self.scale);
            *first = run.base.get(state).wrapping_add(offset);
        }

        let addresses = Addresses::Runs {
            firsts: &firsts[..self.runs.len()],
            lanes: self.run_lanes,
            stride: self.stride,
        };
        let call = &environment.compiled.machine.calls.all[call];
        let mask = self.mask.get(state).into();
        Some(state.tell(environment, call, self.site, mask, addresses))
    }
}

impl State<'_> {
    /// Tells the observer, and says whether to go on.
    #[inline(always)]
    fn tell(
        &mut self,
        environment: &mut Environment,
        call: &Call,
        site: u32,
        mask: u128,
        addresses: Addresses,
    ) -> bool {
        let goes_on = environment.supervision.observe(&Probed {
            site,
            workgroup: environment.workgroup,
            wave: self.wave(),
            mask,
            addresses,
            value: &|lane| self.operand(call, call.operands.len() - 1, lane),
            local: &self.bytes[self.compiled.arrays.range()],
        });

        if let Some(output) = call.output {
            let lanes = self.compiled.variant.lanes() as usize;
            let offset = self.slot(output).offset;
            let (slot, _) = self.bytes[offset..][..lanes * size_of::<u64>()].as_chunks_mut();
            slot.fill([0; _]);
            for (lane, answer) in slot.iter_mut().zip(environment.supervision.answers()) {
                *lane = answer.to_le_bytes();
            }
        }
        goes_on
    }

    /// Works out each lane's address, tells the observer, and says whether to go on.
    #[inline(never)]
    pub(super) fn probe(
        &mut self,
        environment: &mut Environment,
        call: &Call,
        site: u32,
        address: Option<AddressForm>,
        mask: u128,
    ) -> bool {
        let (Some(form), [base, index, ..]) = (address, &call.operands[..]) else {
            return self.tell(environment, call, site, mask, Addresses::Each(&[]));
        };

        // Start every lane's address from the base.
        let lanes = self.compiled.variant.lanes() as usize;
        let shared_base = base.as_splat().map(|reg| self.scalar(reg, call_scalar(0)));
        let start = shared_base.unwrap_or(0) as u64;
        let (mut usual, mut widest);
        let addresses = if lanes <= USUAL_LANES {
            usual = [start; USUAL_LANES];
            &mut usual[..lanes]
        } else {
            widest = [start; MAX_WAVE_SIZE as usize];
            &mut widest[..lanes]
        };
        if shared_base.is_none() {
            self.add_lanes(addresses, base, 0, |bits| bits);
        }

        // The usual type of index has a loop of its own, which the compiler can vectorise.
        let regs_before = base.regs().len();
        let scale = u64::from(form.scale);
        match form.index_type {
            Type::U32 => self.add_lanes(addresses, index, regs_before, |bits| {
                u64::from(bits as u32) * scale
            }),
            ty => self.add_lanes(addresses, index, regs_before, |bits| {
                extended(ty, bits).wrapping_mul(scale)
            }),
        }
        self.tell(environment, call, site, mask, Addresses::Each(addresses))
    }

    /// Adds a function of an operand to each lane's sum. The call passes `regs_before` registers
    /// before this operand's.
    fn add_lanes(
        &self,
        sums: &mut [u64],
        operand: &Lanes,
        regs_before: usize,
        term: impl Fn(u64) -> u64,
    ) {
        let add = |sum: &mut u64, bits| *sum = sum.wrapping_add(term(bits));
        match operand {
            Lanes::Slot(slot) => {
                let place = self.slot(*slot);
                let bytes = &self.bytes[place.offset..];
                if place.size == size_of::<u32>() {
                    for (sum, lane) in sums.iter_mut().zip(bytes.as_chunks().0) {
                        add(sum, u32::from_le_bytes(*lane).into());
                    }
                } else {
                    for (sum, lane) in sums.iter_mut().zip(bytes.as_chunks().0) {
                        add(sum, u64::from_le_bytes(*lane));
                    }
                }
            }
            Lanes::Runs(regs, stride) => {
                for (run, sums) in sums.chunks_mut(sums.len() / regs.len()).enumerate() {
                    let mut bits = self.scalar(regs[run], call_scalar(regs_before + run)) as u64;
                    for sum in sums {
                        add(sum, bits);
                        bits = bits.wrapping_add(*stride);
                    }
                }
            }
            Lanes::Bits(_) => unreachable!("no address is a boolean"),
        }
    }
}
