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
pub const KERNARG: &str = "@kernarg";

/// Makes a hidden argument's kind from its number: a dimension, a constant, or 0 if it has neither.
pub type MakeHidden = fn(u64) -> HiddenKind;

/// Each hidden argument, and the greatest number that it takes.
pub const HIDDEN: [(&str, (MakeHidden, u64)); 8] = [
    ("full_groups", (|d| HiddenKind::FullGroups(d as u8), 2)),
    (
        "workgroup_size",
        (|d| HiddenKind::WorkgroupSize(d as u8), 2),
    ),
    ("remainder", (|d| HiddenKind::Remainder(d as u8), 2)),
    ("global_offset", (|d| HiddenKind::GlobalOffset(d as u8), 2)),
    ("dimensions", (|_| HiddenKind::Dimensions, 0)),
    ("group_bytes", (|_| HiddenKind::GroupBytes, 0)),
    ("printf_buffer", (|_| HiddenKind::PrintfBuffer, 0)),
    ("constant", (HiddenKind::Constant, u64::MAX)),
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

static VERBS: LazyLock<Vec<(String, Verb)>> = LazyLock::new(|| {
    let marked = |name, stable| format!("{}{name}", if stable { "" } else { UNSTABLE });
    let pure = Op::ALL
        .iter()
        .map(|&op| (marked(op.info().name, op.is_stable()), Verb::Pure(op)));
    let wave = WaveOp::ALL
        .iter()
        .map(|&op| (marked(op.info().name, op.is_stable()), Verb::Wave(op)));
    let atomic = AtomicOp::ALL.map(|op| (format!("atomic_{}", op.name()), Verb::Atomic(op)));
    let queries = QUERIES.map(|(name, make)| (name, Verb::Query(make(0))));
    let others = [
        ("load", Verb::Load { atomic: false }),
        ("store", Verb::Store { atomic: false }),
        ("atomic_load", Verb::Load { atomic: true }),
        ("atomic_store", Verb::Store { atomic: true }),
        ("fence", Verb::Fence),
        ("barrier", Verb::Barrier(Barrier::Whole)),
        ("unstable_arrive", Verb::Barrier(Barrier::Arrive)),
        ("unstable_wait", Verb::Barrier(Barrier::Wait)),
    ];
    let named = queries
        .into_iter()
        .chain(others)
        .map(|(name, verb)| (name.to_owned(), verb));
    pure.chain(wave).chain(named).chain(atomic).collect()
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
    let same_kind =
        |make: &MakeQuery| std::mem::discriminant(&make(0)) == std::mem::discriminant(&query);
    QUERIES
        .into_iter()
        .map(|row| row.1)
        .find(same_kind)
        .map_or(query, |make| make(dimension))
}

/// The word for `meaning` in a table that covers it.
pub fn word_for<'a, T: PartialEq>(
    table: impl IntoIterator<Item = (&'a str, T)>,
    meaning: T,
) -> &'a str {
    table
        .into_iter()
        .find(|row| row.1 == meaning)
        .expect("the table covers its type")
        .0
}

/// The word that starts each operation.
pub fn operation_names() -> impl Iterator<Item = &'static str> {
    VERBS.iter().map(|(name, _)| name.as_str())
}

/// Whether a word is part of the format's promise.
pub fn is_stable(word: &str) -> bool {
    !word.starts_with(UNSTABLE)
}
