//! Sums up what a kernel does through each root, to find the accesses that cannot conflict.

use super::roots::Roots;
use super::{Launch, Probes, Root};
use crate::*;

/// The writes through one root.
#[derive(Clone, Copy, PartialEq)]
enum Writes {
    /// Plain stores of this value, which is the same in every work-item of the launch.
    Only(Cell, Value),
    Various,
}

/// The roots whose accesses need less care in one variant of a kernel.
pub struct Traffic {
    /// See [`Probes::quiet`].
    pub quiet: Vec<Root>,
    /// See [`Probes::repeating`].
    pub repeating: Vec<Root>,
}

impl Traffic {
    /// Adds to `probes` what the result assumes of a launch.
    pub fn of(kernel: &Kernel, roots: &Roots, launch: &impl Launch, probes: &mut Probes) -> Self {
        let mut is_launch_wide = vec![false; kernel.types.len()];
        let mut read = Vec::new();
        let mut written: Vec<(Root, Writes)> = Vec::new();
        let mut has_stray_atomics = false;

        kernel.body.each_inst(&mut |inst| {
            let is_from_arguments = match &inst.kind {
                InstKind::Load(access) => access.space == Space::Kernarg,
                kind => matches!(kind, InstKind::Const(_) | InstKind::Pure { .. }),
            };
            if is_from_arguments {
                let mut all = true;
                inst.kind
                    .each_operand(|arg| all &= is_launch_wide[arg.index()]);
                is_launch_wide[inst.results[0].index()] = all;
            }

            let access = inst.kind.access();
            let Some((access, kind)) = access.filter(|(access, _)| access.space == Space::Global)
            else {
                return;
            };
            let writes = match inst.kind {
                InstKind::Store(_, value)
                    if access.sync.is_none() && is_launch_wide[value.index()] =>
                {
                    Writes::Only(access.cell, value)
                }
                _ => Writes::Various,
            };
            match (roots.of_access(access), kind) {
                (None, _) => has_stray_atomics |= access.sync.is_some(),
                (Some(root), AccessKind::Read) if read.contains(&root) => {}
                (Some(root), AccessKind::Read) => read.push(root),
                (Some(root), _) => match written.iter_mut().find(|(other, _)| *other == root) {
                    Some((_, known)) if *known != writes => *known = Writes::Various,
                    Some(_) => {}
                    None => written.push((root, writes)),
                },
            }
        });

        probes.written.extend(written.iter().map(|&(root, _)| root));
        read.retain(|&root| launch.is_quiet(root, &probes.written));
        written.retain(|&(root, writes)| {
            writes != Writes::Various
                && !has_stray_atomics
                && launch.may_repeat_stores(root, &probes.written)
        });

        let traffic = Self {
            quiet: read,
            repeating: written.into_iter().map(|(root, _)| root).collect(),
        };
        probes.quiet.extend(&traffic.quiet);
        probes.repeating.extend(&traffic.repeating);
        traffic
    }
}
