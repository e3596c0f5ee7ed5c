//! The exact paths: what generated code calls when a check fails, a fault is due or its fuel is gone.

mod probe;

pub use probe::Shortcut;

use crate::context;
use crate::plan::{Call, Home, Landing, Lanes, Reg, Service, Slot, Transfer};
use crate::program::Compiled;
use std::any::Any;
use wavejit_ir::{AccessKind, Fault, FaultCause, Loc};
use wavejit_memory::{Action, Dispatch, Poll, Stop, Supervision};

/// The work between two polls, in lane operations.
pub const FULL_TANK: i64 = 8192;

/// What the service needs beside the context.
pub struct Environment<'a, 's> {
    pub compiled: &'a Compiled,
    pub dispatch: &'a Dispatch<'a>,
    pub poll: &'a mut Poll<'a>,
    pub supervision: &'a mut Supervision<'s>,
    pub workgroup: u64,
    /// Why the workgroup stopped: a fault, an interruption, or a panic in `poll`.
    pub stopped: Option<Result<Stop, Box<dyn Any + Send>>>,
}

/// The entry from generated code.
///
/// # Safety
/// `context` must be the context of a running workgroup, whose environment nothing else is using.
pub unsafe extern "C" fn serve(context: *mut u8, call: u32) {
    // SAFETY: the runner stores the address of a live environment here, and does not touch it while code runs.
    let environment = unsafe {
        let address = context
            .add(context::ENVIRONMENT as usize)
            .cast::<u64>()
            .read();
        &mut *std::ptr::with_exposed_provenance_mut::<Environment>(address as usize)
    };
    let compiled = environment.compiled;
    // SAFETY: the context has this size, and the generated code that shares it is waiting for this call.
    let bytes = unsafe { std::slice::from_raw_parts_mut(context, compiled.total_bytes()) };
    let mut server = Server {
        compiled,
        bytes,
        frame: 0,
    };
    let serve = std::panic::AssertUnwindSafe(|| {
        let shortcut = compiled.shortcuts[call as usize].as_ref();
        match shortcut.and_then(|shortcut| shortcut.take(&mut server, environment, call as usize)) {
            Some(true) => Ok(()),
            Some(false) => Err(Stop::Interrupted(environment.workgroup)),
            None => server.serve(environment, &compiled.machine.calls[call as usize]),
        }
    });
    if let Some(stopped) = std::panic::catch_unwind(serve).map(Result::err).transpose() {
        environment.stopped = Some(stopped);
        server.put(context::STOPPED as usize, 4, 1);
    }
}

/// The lanes that make an access.
struct Wave<'a> {
    dispatch: &'a Dispatch<'a>,
    /// The position of its lane 0 in the workgroup.
    first_lane: u32,
    mask: u128,
}

fn lanes_of(mask: u128) -> impl Iterator<Item = u32> {
    let rest = |mask: &u128| Some(mask & (mask - 1)).filter(|&rest| rest != 0);
    std::iter::successors((mask != 0).then_some(mask), rest).map(u128::trailing_zeros)
}

#[cold]
fn from_bytes(bytes: &[u8]) -> u128 {
    bytes
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

struct Server<'a> {
    compiled: &'a Compiled,
    bytes: &'a mut [u8],
    /// The offset of the running wave's frame.
    frame: usize,
}

impl Server<'_> {
    #[inline(always)]
    fn get(&self, at: usize, size: usize) -> u128 {
        // A copy of a known size is one load, where any other is a call.
        match self.bytes[at..at + size] {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]).into(),
            ref bytes => from_bytes(bytes),
        }
    }

    fn put(&mut self, at: usize, size: usize, bits: u64) {
        self.bytes[at..at + size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    fn offset_of(&self, home: Home) -> Option<usize> {
        match home {
            Home::Context(offset) => Some(offset as usize),
            Home::Frame(offset) => Some(self.frame + offset as usize),
            _ => None,
        }
    }

    /// A register, which the caller has put at `passed_at` if it has no home in memory.
    #[inline(always)]
    fn scalar(&self, reg: Reg, passed_at: u32) -> u128 {
        let info = &self.compiled.regs[reg.0 as usize];
        let at = self.offset_of(info.home).unwrap_or(passed_at as usize);
        match (info.home, info.ty.bits()) {
            (Home::Const(bits), _) => bits,
            _ if info.wide => self.get(at, 16),
            (_, 64) => self.get(at, 8),
            (_, 32) => self.get(at, 4),
            _ => self.get(at, 1),
        }
    }

    /// The offset of a slot, and its bytes per lane.
    fn slot(&self, slot: Slot) -> (usize, usize) {
        let info = self.compiled.slots[slot.0 as usize];
        (
            self.offset_of(info.home)
                .expect("a call's slots are in memory"),
            info.size as usize,
        )
    }

    fn output(&self, call: &Call) -> (usize, usize) {
        call.output.map_or((0, 0), |slot| self.slot(slot))
    }

    fn operands(&self, call: &Call, lane: u32) -> [u64; 4] {
        let mut values = [0; 4];
        let mut passed_at = context::CALL_SCALARS;
        for (value, operand) in values.iter_mut().zip(&call.operands) {
            *value = match operand {
                Lanes::Slot(slot) => {
                    let (offset, size) = self.slot(*slot);
                    self.get(offset + lane as usize * size, size) as u64
                }
                Lanes::Runs(runs, stride) => {
                    let lanes = self.compiled.variant.lanes() / runs.len() as u32;
                    let reg = runs[(lane / lanes) as usize];
                    let first = self.scalar(reg, passed_at + lane / lanes * 8) as u64;
                    first.wrapping_add(stride.wrapping_mul((lane % lanes).into()))
                        & self.compiled.regs[reg.0 as usize].ty.mask()
                }
                Lanes::Bits(_) => unreachable!("no service takes a boolean"),
            };
            passed_at += 8 * operand.regs().len() as u32;
        }
        values
    }

    #[inline(never)]
    fn serve(&mut self, environment: &mut Environment, call: &Call) -> Result<(), Stop> {
        self.frame =
            self.scalar(Reg::FRAME, context::CALL_FRAME) as usize - self.bytes.as_ptr().addr();
        let mask = self.scalar(call.mask, context::CALL_MASK);
        let wave = self.get(self.frame + context::frame::WAVE_ID as usize, 4) as u32;
        let workgroup = environment.workgroup;
        let fault = |cause, lane| {
            Stop::Fault(Fault {
                cause,
                loc: call.loc,
                workgroup,
                wave,
                lane,
            })
        };

        match call.service {
            Service::Poll => {
                self.put(context::FUEL as usize, 8, FULL_TANK as u64);
                return if (environment.poll)(workgroup) {
                    Ok(())
                } else {
                    Err(Stop::Interrupted(workgroup))
                };
            }
            Service::Probe { site, address } => {
                let goes_on = self.probe(
                    environment,
                    call,
                    site,
                    address.map(|(_, ty, scale)| (ty, scale)),
                    mask,
                );
                return if goes_on {
                    Ok(())
                } else {
                    Err(Stop::Interrupted(workgroup))
                };
            }
            Service::Trap(trap) => {
                return Err(fault(FaultCause::Trap(trap), mask.trailing_zeros()));
            }
            Service::MaskedAtBarrier => {
                return Err(fault(FaultCause::MaskedAtBarrier, mask.trailing_zeros()));
            }
            Service::DifferentBarrier => {
                return Err(fault(
                    FaultCause::DifferentBarrier {
                        other: Loc(self.operands(call, 0)[0] as u32),
                    },
                    0,
                ));
            }
            Service::Library(op, ty) => lanes_of(mask).for_each(|lane| {
                let (output, lane_bytes) = self.output(call);
                let result = op.eval(ty, [self.operands(call, lane)[0], 0, 0]);
                self.put(output + lane as usize * lane_bytes, lane_bytes, result);
            }),
            Service::Access(ref transfer) => {
                let first_lane = wave * self.compiled.variant.wave_size;
                let wave = Wave {
                    dispatch: environment.dispatch,
                    first_lane,
                    mask,
                };
                if !self.read_row(&wave, call, transfer) {
                    self.access(&wave, call, transfer)
                        .map_err(|(cause, lane)| fault(cause, lane))?;
                }
            }
        }
        Ok(())
    }

    /// Serves a strided load by one copy, if only inactive lanes lie outside the bounds, as at the edge of a buffer.
    fn read_row(&mut self, wave: &Wave, call: &Call, transfer: &Transfer) -> bool {
        let (Landing::Strided(stride), 1.., 1) =
            (transfer.result, wave.mask, self.compiled.variant.runs())
        else {
            return false;
        };
        let [low, high] = [wave.mask.trailing_zeros(), wave.mask.ilog2()];
        let [start, last] = [low, high].map(|lane| transfer.address(self.operands(call, lane)));
        let (output, _) = self.output(call);
        let (before, spare) = self.bytes.split_at_mut(output);
        let row = &mut spare
            [(low * stride) as usize..(high * stride + transfer.location.cell.size()) as usize];
        last.wrapping_sub(start) == u64::from((high - low) * stride)
            && wave.dispatch.read(
                &self.compiled.arrays.within(before),
                wave.first_lane + low,
                transfer.location.space,
                start,
                row,
            )
    }

    /// Makes an access lane by lane, up to the first lane that faults.
    fn access(
        &mut self,
        wave: &Wave,
        call: &Call,
        transfer: &Transfer,
    ) -> Result<(), (FaultCause, u32)> {
        let ((output, lane_bytes), size) = (self.output(call), transfer.location.cell.size());
        let (stride, bytes) = match transfer.result {
            Landing::Values => (lane_bytes, lane_bytes),
            Landing::Strided(stride) => (stride as usize, size as usize),
            Landing::Shared(_) | Landing::Indexed(..) => (size as usize, size as usize),
        };
        let mut served = None;
        for lane in lanes_of(wave.mask) {
            let position = if let Landing::Shared(lanes) = transfer.result {
                lane - lane % lanes
            } else {
                lane
            };
            if served.replace(position) == Some(position) {
                continue;
            }
            let operands @ [.., value, expected] = self.operands(call, lane);
            let action = match (transfer.kind, transfer.op) {
                (AccessKind::Read, _) => Action::Load,
                (_, Some(op)) => Action::Atomic {
                    op,
                    value,
                    expected,
                },
                _ => Action::Store(value),
            };
            let (local, address) = (
                &mut self.compiled.arrays.within(self.bytes),
                transfer.address(operands),
            );
            let old = wave.dispatch.access(
                local,
                wave.first_lane + lane,
                transfer.location,
                address,
                action,
            );
            self.put(
                output + position as usize * stride,
                bytes,
                old.map_err(|cause| (cause, lane))?,
            );
        }
        if let Landing::Indexed(scale) = transfer.result {
            let offset = output + 8 * self.compiled.variant.lanes() as usize;
            for lane in 0..self.compiled.variant.lanes() {
                self.put(offset + 4 * lane as usize, 4, (lane * size / scale).into());
            }
        }
        Ok(())
    }
}
