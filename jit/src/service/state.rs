//! Reads and writes a plan's variables in the context, while generated code waits for a call.

use crate::context::{self, MAX_CALL_OPERANDS, frame};
use crate::plan::{Call, Home, Lanes, Reg, Slot};
use crate::program::Compiled;

pub struct State<'a> {
    pub compiled: &'a Compiled,
    /// The whole context.
    pub bytes: &'a mut [u8],
    /// The offset of the calling wave's frame, once it has been found.
    pub frame: usize,
}

/// Where a slot lies in the context.
#[derive(Clone, Copy)]
pub struct SlotPlace {
    pub offset: usize,
    /// Bytes per lane.
    pub size: usize,
}

impl SlotPlace {
    pub fn lane(self, lane: u32) -> usize {
        self.offset + lane as usize * self.size
    }
}

/// Up to 16 little-endian bytes as a number.
#[cold]
fn from_bytes(bytes: &[u8]) -> u128 {
    let mut all = [0; 16];
    all[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(all)
}

impl<'a> State<'a> {
    pub fn new(compiled: &'a Compiled, bytes: &'a mut [u8]) -> Self {
        Self {
            compiled,
            bytes,
            frame: 0,
        }
    }

    pub fn find_frame(&mut self) {
        self.set_frame(self.scalar(Reg::FRAME, context::CALL_FRAME) as u64);
    }

    #[inline(always)]
    pub fn set_frame(&mut self, address: u64) {
        self.frame = address as usize - self.bytes.as_ptr().addr();
    }

    /// The number of the calling wave.
    #[inline(always)]
    pub fn wave(&self) -> u32 {
        self.read(self.frame + frame::WAVE_ID as usize, size_of::<u32>()) as u32
    }

    #[inline(always)]
    fn read(&self, at: usize, size: usize) -> u128 {
        // A copy of a known size is one load, where any other is a call.
        match self.bytes[at..at + size] {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]).into(),
            ref bytes => from_bytes(bytes),
        }
    }

    pub fn write(&mut self, at: usize, size: usize, bits: u64) {
        self.bytes[at..at + size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    fn offset_of(&self, home: Home) -> Option<usize> {
        match home {
            Home::Context(offset) => Some(offset as usize),
            Home::Frame(offset) => Some(self.frame + offset as usize),
            Home::Local | Home::Function | Home::Const(_) => None,
        }
    }

    /// A register, which the caller has put at `passed_at` if it has no home in memory.
    #[inline(always)]
    pub fn scalar(&self, reg: Reg, passed_at: u32) -> u128 {
        let info = &self.compiled.regs[reg.0 as usize];
        if let Home::Const(bits) = info.home {
            return bits;
        }

        let at = self.offset_of(info.home).unwrap_or(passed_at as usize);
        match info.ty.bits() {
            _ if info.wide => self.read(at, 16),
            64 => self.read(at, 8),
            32 => self.read(at, 4),
            _ => self.read(at, 1),
        }
    }

    pub fn slot(&self, slot: Slot) -> SlotPlace {
        let info = self.compiled.slots[slot.0 as usize];
        let offset = self.offset_of(info.home);
        SlotPlace {
            offset: offset.expect("a call's slots are in memory"),
            size: info.size as usize,
        }
    }

    /// A call's operands in one lane, followed by zeros.
    pub fn operands(&self, call: &Call, lane: u32) -> [u64; MAX_CALL_OPERANDS] {
        let mut values = [0; MAX_CALL_OPERANDS];
        for (position, value) in values.iter_mut().enumerate().take(call.operands.len()) {
            *value = self.operand(call, position, lane);
        }
        values
    }

    /// One of them.
    #[inline]
    pub fn operand(&self, call: &Call, position: usize, lane: u32) -> u64 {
        match &call.operands[position] {
            Lanes::Slot(slot) => {
                let place = self.slot(*slot);
                self.read(place.lane(lane), place.size) as u64
            }
            Lanes::Runs(runs, stride) => {
                let earlier = call.operands[..position].iter();
                let regs_before: usize = earlier.map(|operand| operand.regs().len()).sum();

                let run_lanes = self.compiled.variant.lanes() / runs.len() as u32;
                let run = (lane / run_lanes) as usize;
                let first = self.scalar(runs[run], context::call_scalar(regs_before + run));
                let further = stride.wrapping_mul((lane % run_lanes).into());
                let ty = self.compiled.regs[runs[run].0 as usize].ty;
                (first as u64).wrapping_add(further) & ty.mask()
            }
            Lanes::Bits(_) => unreachable!("no service takes a boolean"),
        }
    }
}
