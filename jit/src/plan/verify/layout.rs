//! The rules for a finished plan: legal steps, stretches, and homes.

use super::flow::{Point, touches};
use super::{Verdict, Verifier, require};
use crate::plan::legalise::is_legal;
use crate::plan::*;

impl Verifier<'_> {
    pub(super) fn finished_step(&self, step: &Step) -> Verdict {
        require(is_legal(step, self.plan), "the code generator lacks a step")?;
        match step {
            Step::Lane(_) => Err("a lane operation is outside any stretch"),
            Step::Stretch(_) => lanes_are_independent(step, self.plan.variant.lanes()),
            _ => Ok(()),
        }
    }

    /// The home of a variable must still hold at `at` what was written at `first_write`.
    pub(super) fn home(&self, touch: Touch, first_write: Point, at: Point) -> Verdict {
        const TOO_SHORT: &str = "a variable outlives its home";
        let part = |point: Point| self.plan.block(self.plan.order[point.block]).part;

        match touch {
            Touch::Read(reg) | Touch::Write(reg) => {
                let info = self.plan.reg(reg);
                match info.home {
                    Home::Local => require(first_write.block == at.block, TOO_SHORT),
                    Home::Function => require(part(first_write) == part(at), TOO_SHORT),
                    home => self.fits(home, if info.wide { 16 } else { 8 }),
                }
            }
            Touch::ReadLanes(slot) | Touch::ReadStored(slot) | Touch::WriteLanes(slot) => {
                let info = self.plan.slot(slot);
                if info.home != Home::Local {
                    return self.fits(info.home, info.size * self.plan.variant.slot_lanes());
                }
                let is_one_stretch = (first_write.block, first_write.step) == (at.block, at.step)
                    && matches!(self.flow.step(at), Step::Stretch(_));
                require(
                    is_one_stretch && !matches!(touch, Touch::ReadStored(_)),
                    TOO_SHORT,
                )
            }
            Touch::ReadMemory(_) | Touch::WriteMemory(_) | Touch::Effect => Ok(()),
        }
    }

    /// A home in memory must be aligned, and inside its area.
    fn fits(&self, home: Home, bytes: u32) -> Verdict {
        const MISPLACED: &str = "a home is misaligned or outside its area";
        let (offset, area) = match home {
            Home::Context(offset) => (offset, self.plan.context_bytes),
            Home::Frame(offset) => (offset, self.plan.frame_bytes),
            Home::Local | Home::Function | Home::Const(_) => return Err(MISPLACED),
        };
        let alignment = bytes.min(self.plan.variant.capabilities.vector_bytes());
        require(
            offset.is_multiple_of(alignment) && offset + bytes <= area,
            MISPLACED,
        )
    }
}

/// Whatever one operation of a stretch writes, another may use only in the same lane.
fn lanes_are_independent(stretch: &Step, lanes: u32) -> Verdict {
    let ops = stretch.lane_ops();
    let touches = touches(stretch);
    for &(writer, write) in touches.iter().filter(|(_, touch)| touch.writes()) {
        for &(user, used) in &touches {
            let is_shared = match (write, used) {
                (Touch::Write(a), Touch::Read(b)) => a == b,
                (Touch::WriteLanes(a), Touch::ReadStored(b)) => a == b,
                (Touch::WriteMemory(a), Touch::ReadMemory(b) | Touch::WriteMemory(b)) => {
                    a == b && writer != user && !ops[writer].keeps_lanes_apart(&ops[user], lanes)
                }
                _ => false,
            };
            require(!is_shared, "lanes of a stretch can see each other")?;
        }
    }
    Ok(())
}
