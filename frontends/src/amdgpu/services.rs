//! Narrows down which missing service a kernel's null pointer can stand for.
//!
//! Metadata lists every hidden argument that the compiler could not rule out, and all the missing
//! ones are null.

use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::address::KERNARG;
use wavejit_ir::{Access, Hidden, HiddenKind, InstKind, Kernel, Space};

/// The constant addresses that `kernel` loads from.
fn constant_loads(kernel: &Kernel) -> FxHashSet<u64> {
    let mut constants = FxHashMap::default();
    let mut addresses = FxHashSet::default();

    kernel.body.each_inst(&mut |inst| match &inst.kind {
        InstKind::Const(bits) => {
            constants.insert(inst.results[0], *bits);
        }
        InstKind::Pure { op, ty, args } if args.iter().all(|arg| constants.contains_key(arg)) => {
            let bits = std::array::from_fn(|n| args.get(n).map_or(0, |arg| constants[arg]));
            constants.insert(inst.results[0], op.eval(*ty, bits));
        }
        InstKind::Load(Access {
            space: Space::Global,
            base: Some(base),
            ..
        }) => {
            if let Some(&address) = constants.get(base) {
                addresses.insert(address);
            }
        }
        _ => {}
    });
    addresses
}

/// If the kernel plainly loads some of its missing services, the others become mere zeros.
pub fn forget_unused(kernel: &mut Kernel) {
    let is_missing = |hidden: &Hidden| matches!(hidden.kind, HiddenKind::Missing(_));
    let missing = || {
        kernel
            .signature
            .hidden
            .iter()
            .filter(|hidden| is_missing(hidden))
    };
    if missing().count() < 2 {
        return;
    }

    let loads = constant_loads(kernel);
    let is_loaded = |hidden: &Hidden| loads.contains(&(KERNARG + u64::from(hidden.offset)));
    if !missing().any(is_loaded) {
        // The kernel may reach any of them through a computed address.
        return;
    }

    for hidden in &mut kernel.signature.hidden {
        if is_missing(hidden) && !is_loaded(hidden) {
            hidden.kind = HiddenKind::Constant(0);
        }
    }
}
