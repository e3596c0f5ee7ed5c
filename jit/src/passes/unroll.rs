//! Decides whether a loop is short and counted, by running the part of it that is constant.

use crate::analysis::index::{padded, target};
use rustc_hash::FxHashMap;
use wavejit_ir::{Exit, InstKind, Label, Region, Value};

const MAX_ROUNDS: usize = 32;
const MAX_UNROLLED_INSTS: usize = 256;

/// Whether copying `body` round by round, with constant branches folded, soon leaves the loop and leaves no jump
/// to `label` behind. `outside` gives the constants that are defined before the loop.
pub fn is_worthwhile(
    label: Label,
    params: &[Value],
    mut carried: Vec<Option<u64>>,
    body: &Region,
    outside: impl Fn(Value) -> Option<u64>,
) -> bool {
    if body.insts.len() > MAX_UNROLLED_INSTS || carried.iter().all(Option::is_none) {
        return false;
    }
    let mut inside: FxHashMap<Value, Option<u64>> = FxHashMap::default();
    let mut size = 0;
    for _ in 0..=MAX_ROUNDS {
        inside.extend(params.iter().copied().zip(carried));
        let mut exit = &body.exit;
        for inst in &body.insts {
            let known = |value: &Value| {
                inside
                    .get(value)
                    .copied()
                    .unwrap_or_else(|| outside(*value))
            };
            let result = match &inst.kind {
                InstKind::Const(bits) => Some(*bits),
                InstKind::Pure { op, ty, args } => {
                    let bits: Option<Vec<_>> = args.iter().map(known).collect();
                    bits.map(|bits| op.eval(*ty, padded(&bits)))
                }
                InstKind::If {
                    label: own,
                    cond,
                    then,
                    otherwise,
                } => {
                    let Some(cond) = known(cond) else {
                        return false;
                    };
                    let arm = if cond != 0 { then } else { otherwise };
                    if !then.insts.is_empty()
                        || !otherwise.insts.is_empty()
                        || !inst.results.is_empty()
                    {
                        return false;
                    }
                    if target(&arm.exit).map(|target| target.0) != Some(*own) {
                        exit = &arm.exit;
                        break;
                    }
                    continue;
                }
                // Copies of a barrier would be different barriers.
                InstKind::Barrier(_) | InstKind::Block { .. } | InstKind::Loop { .. } => {
                    return false;
                }
                _ => None,
            };
            size += usize::from(result.is_none());
            inside.extend(inst.results.first().map(|&value| (value, result)));
        }
        match exit {
            _ if size > MAX_UNROLLED_INSTS => return false,
            Exit::Continue(target, args) if *target == label => {
                carried = args
                    .iter()
                    .map(|arg| inside.get(arg).copied().unwrap_or_else(|| outside(*arg)))
                    .collect();
            }
            _ => return true,
        }
    }
    false
}
