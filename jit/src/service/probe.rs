//! Hands a probe's operands to the observer: as runs where the plan has them so, and else lane by lane.

use super::Server;
use crate::context::CALL_SCALARS;
use crate::plan::{Call, Lanes};
use crate::variant::MAX_RUNS;
use wavejit_ir::limits::MAX_WAVE_SIZE;
use wavejit_ir::{Space, Type};
use wavejit_memory::{Addresses, Probed, Supervision};

type Firsts = [u64; MAX_RUNS as usize];

/// An integer's bits, extended to 64.
fn extended(ty: Type, bits: u64) -> u64 {
    match ty {
        Type::U32 => (bits as u32).into(),
        Type::I32 => bits as i32 as u64,
        _ => bits,
    }
}

impl Server<'_> {
    /// Says whether to go on.
    pub(super) fn probe(
        &self,
        supervision: &mut Supervision,
        call: &Call,
        site: u32,
        address: Option<(Space, Type, u32)>,
        wave: u32,
        mask: u128,
    ) -> bool {
        let arrays = &self.compiled.arrays;
        let local = &self.bytes[arrays.start as usize..][..arrays.bytes as usize];
        let value = &|lane| self.operands(call, lane)[if address.is_some() { 2 } else { 0 }];
        let mut tell =
            |addresses: Addresses| supervision.observe(&Probed { site, wave, mask, addresses, value, local });
        let (Some((_, ty, scale)), [base, index, ..]) = (address, &call.operands[..]) else {
            return tell(Addresses::Each(&[]));
        };
        let (scale, index_at) = (u64::from(scale), CALL_SCALARS + 8 * base.regs().len() as u32);
        let all = self.compiled.variant.lanes();
        if let (Lanes::Runs(bases, base_step), Lanes::Runs(indices, index_step)) = (base, index) {
            let runs = bases.len().max(indices.len());
            let (lanes, step) = (
                if runs == 1 { all } else { self.compiled.variant.run_lanes() },
                extended(ty.signed(), *index_step),
            );
            let (mut firsts, mut wraps) = (Firsts::default(), false);
            for (run, first) in firsts[..runs].iter_mut().enumerate() {
                let index = extended(ty, self.in_run(index, index_at, run, runs));
                let last = index.wrapping_add(step.wrapping_mul((lanes - 1).into()));
                wraps |= extended(ty, last) != last;
                *first = self.in_run(base, CALL_SCALARS, run, runs).wrapping_add(index.wrapping_mul(scale));
            }
            if !wraps {
                let stride = base_step.wrapping_add(step.wrapping_mul(scale));
                return tell(Addresses::Runs { firsts: &firsts[..runs], lanes, stride });
            }
        }
        self.lane_by_lane([base, index], ty, scale, &mut tell)
    }

    #[inline(never)]
    fn lane_by_lane(
        &self,
        [base, index]: [&Lanes; 2],
        ty: Type,
        scale: u64,
        tell: &mut impl FnMut(Addresses) -> bool,
    ) -> bool {
        let (lanes, index_at) =
            (self.compiled.variant.lanes() as usize, CALL_SCALARS + 8 * base.regs().len() as u32);
        let shared = matches!(base, Lanes::Runs(regs, 0) if regs.len() == 1)
            .then(|| self.in_run(base, CALL_SCALARS, 0, 1));
        let (mut narrow, mut wide);
        let each = if lanes <= 32 {
            narrow = [shared.unwrap_or(0); 32];
            &mut narrow[..lanes]
        } else {
            wide = [shared.unwrap_or(0); MAX_WAVE_SIZE as usize];
            &mut wide[..lanes]
        };
        if shared.is_none() {
            self.add_lanes(each, base, CALL_SCALARS, |bits| bits);
        }
        match ty {
            _ if scale == 0 => {}
            Type::U32 => {
                self.add_lanes(each, index, index_at, |bits| u64::from(bits as u32) * u64::from(scale as u32))
            }
            _ => self.add_lanes(each, index, index_at, |bits| extended(ty, bits).wrapping_mul(scale)),
        }
        tell(Addresses::Each(each))
    }

    /// An operand that is held in scalars, in the first lane of the `run`th of `runs`.
    #[inline(always)]
    fn in_run(&self, operand: &Lanes, passed_at: u32, run: usize, runs: usize) -> u64 {
        match operand {
            Lanes::Runs(regs, _) if regs.len() == runs => {
                self.scalar(regs[run], passed_at + 8 * run as u32) as u64
            }
            // One scalar stands for the whole wave.
            Lanes::Runs(regs, stride) => {
                let lane =
                    if *stride == 0 { 0 } else { self.compiled.variant.run_lanes() as u64 * run as u64 };
                (self.scalar(regs[0], passed_at) as u64).wrapping_add(stride.wrapping_mul(lane))
            }
            _ => unreachable!("the callers pass scalars"),
        }
    }

    /// Adds a function of an operand to each lane's sum.
    fn add_lanes(&self, sums: &mut [u64], operand: &Lanes, passed_at: u32, term: impl Fn(u64) -> u64) {
        let add = |sum: &mut u64, bits| *sum = sum.wrapping_add(term(bits));
        match operand {
            Lanes::Slot(slot) => match self.slot(*slot) {
                (at, 4) => (sums.iter_mut().zip(self.bytes[at..].as_chunks().0))
                    .for_each(|(sum, bytes)| add(sum, u32::from_le_bytes(*bytes).into())),
                (at, _) => (sums.iter_mut().zip(self.bytes[at..].as_chunks().0))
                    .for_each(|(sum, bytes)| add(sum, u64::from_le_bytes(*bytes))),
            },
            Lanes::Runs(regs, stride) => {
                for (run, sums) in sums.chunks_mut(sums.len() / regs.len()).enumerate() {
                    let mut bits = self.in_run(operand, passed_at, run, regs.len());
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
