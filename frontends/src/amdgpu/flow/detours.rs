//! Finds the *detours* of a function: branches whose arms only compute, as those inside `tanh` do.
//!
//! Such a branch chooses a value and nothing else, and whether it is a branch or a select was up to
//! the compiler. So the checker takes it for a select. Any doubt counts against a detour.

use super::{End, Function, Site};
use crate::amdgpu::instruction::{CODES, Code, EXEC, Ty, Unit, V0};
use crate::amdgpu::meanings::memory::Transfer;
use crate::amdgpu::meanings::{Condition, Flow, Meaning};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// The most instructions that are followed from one branch.
const MAX_FOLLOWED: usize = 1024;

/// What an instruction does to EXEC, going by the forms that compilers use.
#[derive(Clone, Copy, PartialEq)]
enum ExecChange {
    /// It enters an `if`.
    Narrows,
    /// It goes on to the other arm, or some lanes leave a loop.
    Switches,
    /// The lanes meet again.
    Restores,
    Unknown,
}

fn exec_change(site: &Site) -> Option<ExecChange> {
    let operation = &site.decoded.first;
    let name = operation.row.name;
    let (stem, _width) = name.rsplit_once('_').unwrap_or((name, ""));
    let writes_exec = operation.instruction.dst == EXEC;

    Some(match stem {
        _ if operation.instruction.result_type == Ty::Exec => ExecChange::Narrows,
        "s_and_saveexec" => ExecChange::Narrows,
        "s_and" if writes_exec => ExecChange::Narrows,
        "s_or_saveexec" | "s_and_not1_saveexec" => ExecChange::Switches,
        "s_xor" | "s_and_not1" if writes_exec => ExecChange::Switches,
        "s_or" if writes_exec => ExecChange::Restores,
        _ if writes_exec || stem.ends_with("exec") => ExecChange::Unknown,
        _ => return None,
    })
}

/// Whether others can tell that an instruction has run, or it leads out of sight.
fn has_effect(site: &Site) -> bool {
    let operation = &site.decoded.first;
    match operation.row.meaning {
        Meaning::Memory(
            Transfer::Load(..) | Transfer::LoadHalf { .. } | Transfer::LoadPair { .. },
        ) => operation.instruction.to_group,
        Meaning::Memory(_) => operation.instruction.unit != Unit::Scratch,
        Meaning::Flow(flow) => !matches!(flow, Flow::Jump | Flow::Branch(..) | Flow::Stop),
        _ => operation.row.name.contains("barrier") || operation.row.name.contains("store"),
    }
}

/// The VGPRs that an instruction writes, as far as its row says.
fn written_vgprs(site: &Site) -> impl Iterator<Item = Code> {
    let operations = std::iter::once(&site.decoded.first).chain(site.decoded.second.as_deref());
    operations.flat_map(|operation| {
        let first = operation.instruction.dst;
        let end = first.saturating_add(operation.row.result_dwords());
        (first..end).filter(|code| (V0..CODES).contains(code))
    })
}

/// The part that an instruction has in a detour.
pub enum Part {
    /// It is a branch of the whole wave.
    Branches,
    /// It changes EXEC for arms that write these VGPRs.
    Opens(BTreeSet<Code>),
    /// It lies in such an arm.
    Inside,
    /// It restores EXEC. Whatever had made the lanes part has been judged there.
    Closes,
}

/// The parts of a function's instructions, by their offsets.
pub fn detours(function: &Function) -> FxHashMap<u32, Part> {
    let sites = function.sites.iter().map(|site| (site.offset, site));
    let search = Search {
        sites: sites.collect(),
    };

    let mut parts = FxHashMap::default();
    for site in &function.sites {
        let part = match (site.end, exec_change(site)) {
            (Some(End::Branch(Condition::Scc | Condition::AnyVcc, arms)), _) => {
                let [a, b] = arms.map(|arm| search.next_effects(arm));
                if a.is_none() || a != b {
                    continue;
                }
                Part::Branches
            }
            (_, Some(ExecChange::Narrows | ExecChange::Switches)) => {
                let Some(inside) = search.arms_after(site) else {
                    continue;
                };
                for inner in &inside {
                    parts.entry(inner.offset).or_insert(Part::Inside);
                }
                Part::Opens(inside.into_iter().flat_map(written_vgprs).collect())
            }
            (_, Some(ExecChange::Restores)) => Part::Closes,
            _ => continue,
        };
        parts.insert(site.offset, part);
    }
    parts
}

struct Search<'a> {
    /// By their offsets.
    sites: FxHashMap<u32, &'a Site>,
}

impl<'a> Search<'a> {
    fn successors(site: &Site) -> Vec<u32> {
        match &site.end {
            Some(end) => end.targets().to_vec(),
            None => vec![site.next()],
        }
    }

    /// The offsets of the first effects, and of the ends, on all paths from `start`.
    fn next_effects(&self, start: u32) -> Option<BTreeSet<u32>> {
        let mut effects = BTreeSet::new();
        let mut seen = FxHashSet::default();
        let mut work = vec![start];
        while let Some(offset) = work.pop() {
            let site = self.sites.get(&offset)?;
            if has_effect(site) || site.end == Some(End::Leave) {
                effects.insert(offset);
            } else if seen.len() == MAX_FOLLOWED {
                return None;
            } else if seen.insert(offset) {
                work.extend(Self::successors(site));
            }
        }
        Some(effects)
    }

    /// The instructions up to where the lanes that part at `start` meet again or end, unless one has
    /// an effect.
    fn arms_after(&self, start: &Site) -> Option<Vec<&'a Site>> {
        let mut inside = Vec::new();
        let mut seen = FxHashSet::default();
        // Each with the number of `if`s that it is in, counted from outside this one.
        let mut work = vec![(start.next(), 1)];
        while let Some((offset, depth)) = work.pop() {
            let site = *self.sites.get(&offset)?;
            let depth = match exec_change(site) {
                Some(ExecChange::Narrows) => depth + 1,
                Some(ExecChange::Restores) => depth - 1,
                Some(ExecChange::Unknown) => return None,
                Some(ExecChange::Switches) | None => depth,
            };
            if has_effect(site) || seen.len() == MAX_FOLLOWED {
                return None;
            }
            if depth > 0 && seen.insert((offset, depth)) {
                inside.push(site);
                work.extend(Self::successors(site).into_iter().map(|next| (next, depth)));
            }
        }
        Some(inside)
    }
}
