//! Hands a probe's operands to the observer: as runs where the plan has them so, and else lane by lane.

use super::{Environment, Server};
use crate::context::{self, CALL_SCALARS};
use crate::plan::{Call, Home, Lanes, Reg, RegInfo, Service};
use crate::variant::{MAX_RUNS, Variant};
use wavejit_ir::Type;
use wavejit_ir::limits::MAX_WAVE_SIZE;
use wavejit_memory::{Addresses, Probed};

/// An integer's bits, extended to 64.
fn extended(ty: Type, bits: u64) -> u64 {
    match ty {
        Type::U32 => (bits as u32).into(),
        Type::I32 => bits as i32 as u64,
        _ => bits,
    }
}

/// How to get a scalar without a branch: some bits of the 8 bytes at an offset, plus a constant.
#[derive(Clone, Copy, Default)]
struct Source {
    at: u32,
    /// All ones if the offset counts from the frame.
    in_frame: u32,
    bits: u64,
    plus: u64,
}

impl Source {
    fn new(info: RegInfo, passed_at: u32) -> Self {
        let (bits, own) = (info.ty.mask(), Self::default());
        match info.home {
            Home::Const(constant) => Self {
                plus: constant as u64,
                ..own
            },
            Home::Context(at) => Self { at, bits, ..own },
            Home::Frame(at) => Self {
                at,
                in_frame: u32::MAX,
                bits,
                ..own
            },
            Home::Local | Home::Function => Self {
                at: passed_at,
                bits,
                ..own
            },
        }
    }

    #[inline(always)]
    fn get(self, context: &[u8], frame: usize) -> u64 {
        let at = self.at as usize + (frame & self.in_frame as usize);
        let bytes = context[at..]
            .first_chunk()
            .expect("no scalar lies in the last bytes of a frame");
        (u64::from_le_bytes(*bytes) & self.bits).wrapping_add(self.plus)
    }
}

/// A probe whose mask and address are in scalars, with all that can be worked out in advance.
pub struct Shortcut {
    site: u32,
    frame: Source,
    mask: Source,
    /// The base and the index of each run.
    runs: Vec<[Source; 2]>,
    lanes: u32,
    stride: u64,
    scale: u64,
    index_type: Type,
    /// From the index of a run's first lane to that of its last.
    reach: u64,
}

impl Shortcut {
    pub fn of(call: &Call, regs: &[RegInfo], variant: &Variant) -> Option<Box<Self>> {
        let info = |reg: Reg| regs[reg.0 as usize];
        let Service::Probe { site, address } = call.service else {
            return None;
        };
        let (_, index_type, scale) = address.unwrap_or((wavejit_ir::Space::Global, Type::U64, 0));
        let [(bases, base_step), (indices, index_step)] = match (address, &call.operands[..]) {
            _ if info(call.mask).wide => return None,
            (None, _) => [(&[][..], 0); 2],
            (_, [Lanes::Runs(bases, a), Lanes::Runs(indices, b), ..]) => {
                [(&bases[..], *a), (&indices[..], *b)]
            }
            _ => return None,
        };
        let count = bases.len().max(indices.len()) as u32;
        let (lanes, step) = (
            variant.lanes() / count.max(1),
            extended(index_type.signed(), index_step),
        );
        let in_run = |regs: &[Reg], step: u64, passed_at: u32, run: u32| {
            // One scalar may stand for the whole wave.
            let own = run % regs.len() as u32;
            let source = Source::new(info(regs[own as usize]), passed_at + 8 * own);
            Source {
                plus: source
                    .plus
                    .wrapping_add(step.wrapping_mul(((run - own) * lanes).into())),
                ..source
            }
        };
        let index_at = CALL_SCALARS + 8 * bases.len() as u32;
        let run = |run| {
            [
                in_run(bases, base_step, CALL_SCALARS, run),
                in_run(indices, step, index_at, run),
            ]
        };
        Some(Box::new(Self {
            site,
            frame: Source::new(info(Reg::FRAME), context::CALL_FRAME),
            mask: Source::new(info(call.mask), context::CALL_MASK),
            runs: (0..count).map(run).collect(),
            lanes,
            stride: base_step.wrapping_add(step.wrapping_mul(scale.into())),
            scale: scale.into(),
            index_type,
            reach: step.wrapping_mul((lanes - 1).into()),
        }))
    }

    /// Says whether to go on, unless an index wraps within a run.
    #[inline(always)]
    pub(super) fn take(
        &self,
        server: &mut Server,
        environment: &mut Environment,
        call: usize,
    ) -> Option<bool> {
        server.frame = self.frame.get(server.bytes, 0) as usize - server.bytes.as_ptr().addr();
        let (mut firsts, get) = ([0; MAX_RUNS as usize], |source: Source| {
            source.get(server.bytes, server.frame)
        });
        for (first, &[base, index]) in firsts.iter_mut().zip(&self.runs) {
            let index = extended(self.index_type, get(index));
            let last = index.wrapping_add(self.reach);
            (extended(self.index_type, last) == last).then_some(())?;
            *first = get(base).wrapping_add(index.wrapping_mul(self.scale));
        }
        let addresses = Addresses::Runs {
            firsts: &firsts[..self.runs.len()],
            lanes: self.lanes,
            stride: self.stride,
        };
        Some(server.tell(
            environment,
            &server.compiled.machine.calls[call],
            self.site,
            get(self.mask).into(),
            addresses,
        ))
    }
}

impl Server<'_> {
    #[inline(always)]
    fn tell(
        &self,
        environment: &mut Environment,
        call: &Call,
        site: u32,
        mask: u128,
        addresses: Addresses,
    ) -> bool {
        let arrays = &self.compiled.arrays;
        let local = &self.bytes[arrays.start as usize..][..arrays.bytes as usize];
        let value = &|lane| self.operands(call, lane)[call.operands.len() - 1];
        let wave = self.get(self.frame + context::frame::WAVE_ID as usize, 4) as u32;
        environment.supervision.observe(&Probed {
            site,
            wave,
            mask,
            addresses,
            value,
            local,
        })
    }

    /// Works out each lane's address, and says whether to go on.
    #[inline(never)]
    pub(super) fn probe(
        &self,
        environment: &mut Environment,
        call: &Call,
        site: u32,
        address: Option<(Type, u32)>,
        mask: u128,
    ) -> bool {
        let (Some((ty, scale)), [base, index, ..]) = (address, &call.operands[..]) else {
            return self.tell(environment, call, site, mask, Addresses::Each(&[]));
        };
        let (lanes, index_at) = (
            self.compiled.variant.lanes() as usize,
            CALL_SCALARS + 8 * base.regs().len() as u32,
        );
        let shared = match base {
            Lanes::Runs(regs, 0) if regs.len() == 1 => {
                Some(self.scalar(regs[0], CALL_SCALARS) as u64)
            }
            _ => None,
        };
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
            Type::U32 => self.add_lanes(each, index, index_at, |bits| {
                u64::from(bits as u32) * u64::from(scale)
            }),
            _ => self.add_lanes(each, index, index_at, |bits| {
                extended(ty, bits).wrapping_mul(scale.into())
            }),
        }
        self.tell(environment, call, site, mask, Addresses::Each(each))
    }

    /// Adds a function of an operand to each lane's sum.
    fn add_lanes(
        &self,
        sums: &mut [u64],
        operand: &Lanes,
        passed_at: u32,
        term: impl Fn(u64) -> u64,
    ) {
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
                    let mut bits = self.scalar(regs[run], passed_at + 8 * run as u32) as u64;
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
