//! Marks the loads that all lanes of the wave make together, from one address: the scalar loads of
//! machine code.
//!
//! One lane is enough to make such a load. Only its fault would tell that the others have been left
//! out, by naming another lane than 0, and [`wavejit_ir::Access::by_wave`] prevents that.

use crate::analysis::index::{Def, Index, Side};
use crate::analysis::shape::Shapes;
use wavejit_ir::{InstKind, Region};

/// Every lane of the wave must enter `region`.
pub fn mark(region: &mut Region, index: &Index, shapes: &Shapes) {
    for inst in &mut region.insts {
        // Arguments are loaded before any branch.
        if let InstKind::Load(access) = &mut inst.kind
            && !matches!(index.def(inst.results[0]), Def::Kernarg(_))
        {
            access.by_wave |= shapes.is_uniform(inst.results[0]);
        }

        let Some(label) = inst.kind.label() else {
            continue;
        };
        let flow = shapes.flow(label);
        if !flow.has_divergent_exit && !flow.is_divergent(Side::End) {
            for inner in inst.kind.regions_mut() {
                mark(inner, index, shapes);
            }
        } else if flow.has_outward_jump {
            return;
        }
    }
}
