//! Narrows down which missing service a kernel's null pointer can stand for.
//!
//! Metadata lists every hidden argument that the compiler could not rule out, and all the missing ones are null.

use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::address::KERNARG;
use wavejit_ir::{Access, Hidden, HiddenKind, InstKind, Kernel, Space};

/// The constant addresses that `kernel` loads from.
fn constant_loads(kernel: &Kernel) -> FxHashSet<u64> {
    let (mut known, mut addresses) = (FxHashMap::default(), FxHashSet::default());
    kernel.body.each_inst(&mut |inst| match &inst.kind {
        InstKind::Const(bits) => _ = known.insert(inst.results[0], *bits),
        InstKind::Pure { op, ty, args } if args.iter().all(|arg| known.contains_key(arg)) => {
            let bits = std::array::from_fn(|n| args.get(n).map_or(0, |arg| known[arg]));
            known.insert(inst.results[0], op.eval(*ty, bits));
        }
        InstKind::Load(Access {
            space: Space::Global,
            base: Some(base),
            ..
        }) => addresses.extend(known.get(base)),
        _ => {}
    });
    addresses
}

/// If the kernel plainly loads some of its missing services, the others become mere zeros.
pub fn forget_unused(kernel: &mut Kernel) {
    let is_missing = |hidden: &Hidden| matches!(hidden.kind, HiddenKind::Missing(_));
    if kernel
        .signature
        .hidden
        .iter()
        .filter(|hidden| is_missing(hidden))
        .count()
        < 2
    {
        return;
    }
    let loads = constant_loads(kernel);
    let (used, unused): (Vec<_>, Vec<_>) = (kernel.signature.hidden.iter_mut())
        .filter(|hidden| is_missing(hidden))
        .partition(|hidden| loads.contains(&(KERNARG + u64::from(hidden.offset))));
    if !used.is_empty() {
        unused
            .into_iter()
            .for_each(|hidden| hidden.kind = HiddenKind::Constant(0));
    }
}
