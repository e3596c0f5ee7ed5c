//! The spelling of everything that the reader and the printer must agree on.

use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use wavejit_ir::{
    AtomicOp, Barrier, HiddenKind, Op, Order, Query, Scope, Sharing, Sync, TrapKind, WaveOp,
};

/// Starts every word that is outside the format's promise.
const UNSTABLE: &str = "unstable_";

pub const AXES: [(&str, u8); 3] = [("x", 0), ("y", 1), ("z", 2)];
pub const SHARINGS: [(&str, Sharing); 2] =
    [("group", Sharing::Group), ("private", Sharing::Private)];
pub const SCOPES: [(&str, Scope); 2] = [("workgroup", Scope::Workgroup), ("device", Scope::Device)];
pub const ORDERS: [(&str, Order); 4] = [
    ("relaxed", Order::Relaxed),
    ("acquire", Order::Acquire),
    ("release", Order::Release),
    ("acq_rel", Order::AcqRel),
];
pub const TRAP_KINDS: [(&str, TrapKind); 2] = [
    ("undefined_register", TrapKind::UndefinedRegister),
    ("unstable_unsupported", TrapKind::Unsupported),
];
pub const PADDED: &str = "unstable_padded";
pub const ALIGNED: &str = "unstable_aligned";
pub const BY_WAVE: &str = "unstable_by_wave";
pub const MATRIX_PRODUCT: &str = "unstable_matrix_product";
pub const KERNARG: &str = "@kernarg";

/// How a hidden argument is written: its word is followed by a dimension, a constant, or nothing.
#[derive(Clone, Copy)]
pub struct HiddenForm {
    /// Makes the kind from that number, which is 0 if there is none.
    pub make: fn(u64) -> HiddenKind,
    /// The greatest that the number may be.
    pub greatest: u64,
}

const fn form(greatest: u64, make: fn(u64) -> HiddenKind) -> HiddenForm {
    HiddenForm { make, greatest }
}

const LAST_AXIS: u64 = 2;

pub const HIDDEN: [(&str, HiddenForm); 8] = [
    (
        "full_groups",
        form(LAST_AXIS, |d| HiddenKind::FullGroups(d as u8)),
    ),
    (
        "workgroup_size",
        form(LAST_AXIS, |d| HiddenKind::WorkgroupSize(d as u8)),
    ),
    (
        "remainder",
        form(LAST_AXIS, |d| HiddenKind::Remainder(d as u8)),
    ),
    (
        "global_offset",
        form(LAST_AXIS, |d| HiddenKind::GlobalOffset(d as u8)),
    ),
    ("dimensions", form(0, |_| HiddenKind::Dimensions)),
    ("group_bytes", form(0, |_| HiddenKind::GroupBytes)),
    ("printf_buffer", form(0, |_| HiddenKind::PrintfBuffer)),
    ("constant", form(u64::MAX, HiddenKind::Constant)),
];

/// Makes a query from a dimension, which some ignore.
type MakeQuery = fn(u8) -> Query;

const QUERIES: [(&str, MakeQuery); 12] = [
    ("global_id", Query::GlobalId),
    ("local_id", Query::LocalId),
    ("workgroup_id", Query::WorkgroupId),
    ("workgroup_size", Query::WorkgroupSize),
    ("workgroup_count", Query::WorkgroupCount),
    ("grid_size", Query::GridSize),
    ("global_offset", Query::GlobalOffset),
    ("lane_id", |_| Query::LaneId),
    ("wave_id", |_| Query::WaveId),
    ("wave_size", |_| Query::WaveSize),
    ("group_bytes", |_| Query::GroupBytes),
    ("unstable_lane_exists", |_| Query::LaneExists),
];

/// What the word that starts an operation means.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Pure(Op),
    Wave(WaveOp),
    /// The query, about x if it has a dimension.
    Query(Query),
    Load {
        atomic: bool,
    },
    Store {
        atomic: bool,
    },
    Atomic(AtomicOp),
    Fence,
    Barrier(Barrier),
}

/// The verbs that have no row in one of the IR's tables.
const OTHER_VERBS: [(&str, Verb); 10] = [
    ("load", Verb::Load { atomic: false }),
    ("store", Verb::Store { atomic: false }),
    ("atomic_load", Verb::Load { atomic: true }),
    ("atomic_store", Verb::Store { atomic: true }),
    ("fence", Verb::Fence),
    ("barrier", Verb::Barrier(Barrier::Whole)),
    ("unstable_arrive", Verb::Barrier(Barrier::Arrive)),
    ("unstable_wait", Verb::Barrier(Barrier::Wait)),
    ("unstable_yield", Verb::Barrier(Barrier::Yield)),
    ("unstable_idle", Verb::Barrier(Barrier::Idle)),
];

/// Every verb, after its spelling.
static VERBS: LazyLock<Vec<(String, Verb)>> = LazyLock::new(|| {
    let marked = |name, stable| format!("{}{name}", if stable { "" } else { UNSTABLE });

    let mut verbs = Vec::new();
    for &op in Op::ALL {
        verbs.push((marked(op.info().name, op.is_stable()), Verb::Pure(op)));
    }
    for &op in WaveOp::ALL {
        verbs.push((marked(op.info().name, op.is_stable()), Verb::Wave(op)));
    }
    for (name, make) in QUERIES {
        verbs.push((name.into(), Verb::Query(make(0))));
    }
    for (name, verb) in OTHER_VERBS {
        verbs.push((name.into(), verb));
    }
    for op in AtomicOp::ALL {
        verbs.push((format!("atomic_{}", op.name()), Verb::Atomic(op)));
    }
    verbs
});

impl Verb {
    /// The operation that `word` names, and its spelling.
    pub fn find(word: &str) -> Option<(&'static str, Verb)> {
        static BY_NAME: LazyLock<FxHashMap<&str, Verb>> = LazyLock::new(|| {
            VERBS
                .iter()
                .map(|(name, verb)| (name.as_str(), *verb))
                .collect()
        });
        BY_NAME
            .get_key_value(word)
            .map(|(&name, &verb)| (name, verb))
    }

    pub fn name(self) -> &'static str {
        word_for(
            VERBS.iter().map(|(name, verb)| (name.as_str(), *verb)),
            self,
        )
    }

    /// How the operation synchronises when it has no modifiers.
    pub fn default_sync(self) -> Option<Sync> {
        let order = match self {
            Self::Fence => Order::AcqRel,
            Self::Load { atomic: true } | Self::Store { atomic: true } | Self::Atomic(_) => {
                Order::Relaxed
            }
            _ => return None,
        };
        Some(Sync {
            scope: Scope::Device,
            order,
        })
    }
}

/// The same query about another dimension.
pub fn along(query: Query, dimension: u8) -> Query {
    for (_, make) in QUERIES {
        let candidate = make(dimension);
        if std::mem::discriminant(&candidate) == std::mem::discriminant(&query) {
            return candidate;
        }
    }
    query
}

/// What `word` means in a table, if it is there.
pub fn meaning_of<'a, T>(table: impl IntoIterator<Item = (&'a str, T)>, word: &str) -> Option<T> {
    let (_, meaning) = table.into_iter().find(|(spelling, _)| *spelling == word)?;
    Some(meaning)
}

/// The word for `meaning` in a table that covers it.
pub fn word_for<'a, T: PartialEq>(
    table: impl IntoIterator<Item = (&'a str, T)>,
    meaning: T,
) -> &'a str {
    let (word, _) = table
        .into_iter()
        .find(|(_, listed)| *listed == meaning)
        .expect("the table covers its type");
    word
}

/// The word that starts each operation.
pub fn operation_names() -> impl Iterator<Item = &'static str> {
    VERBS.iter().map(|(name, _)| name.as_str())
}

/// Whether a word is part of the format's promise.
pub fn is_stable(word: &str) -> bool {
    !word.starts_with(UNSTABLE)
}
