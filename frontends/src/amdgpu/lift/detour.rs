//! Tells the checker which instructions have a part in a detour, a branch whose arms only compute.

use super::Lifter;
use crate::amdgpu::flow::{Part, Site};
use crate::amdgpu::meanings::Meaning;
use wavejit_ir::{Detour, Mark, Op, Type};

impl Lifter<'_> {
    /// Lifts the instruction at `site`, by `lift`.
    pub(super) fn in_detour<T>(
        &self,
        site: &Site,
        part: Option<&Part>,
        lift: impl FnOnce() -> T,
    ) -> T {
        let (wave, Some(part)) = (self.wave, part) else {
            return lift();
        };
        let detour = match part {
            Part::Branches => Detour::OfWave,
            Part::Opens(_) | Part::Inside | Part::Closes => Detour::OfLanes,
        };

        // Only these are lifted to a branch, or to a change of EXEC.
        let may_branch = matches!(
            site.decoded.first.row.meaning,
            Meaning::Flow(_) | Meaning::Memory(_)
        );
        if may_branch || !matches!(part, Part::Inside) {
            self.blame(site);
            wave.ir.builder().mark(Mark::Detour(detour), None);
        }

        wave.is_in_detour
            .set(matches!(part, Part::Opens(_) | Part::Inside));
        let lifted = lift();
        wave.is_in_detour.set(false);

        // What the arms write is chosen by EXEC, also if they are jumped over. This select changes
        // nothing, but gives each such register the shadow of its condition.
        if let Part::Opens(vgprs) = part {
            for &code in vgprs {
                let value = wave.dword(code);
                let copy = value.value();
                let copy = wave
                    .ir
                    .emit(Type::U32, |ir| ir.op(Op::AsUnsigned, Type::U32, &[copy]));
                wave.set(code, wave.exec().pick(value, copy), None);
            }
        }
        lifted
    }
}
