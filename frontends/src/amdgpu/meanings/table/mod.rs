//! The table of meanings. One row gives an instruction's name, operand types and meaning.

// A meaning names only the operands that its row has.
#![allow(unused_variables)]

use super::row::Row;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// Rows that compute a value: `name [source types] result type => expression;`.
///
/// The expression is in the [`Step`](crate::amdgpu::wave::Step) `s` and the sources `a`, `b` and
/// `c`. Instructions that share it are joined by `|`. One that is approximate states its error
/// after its result type, as `~"1 ulp"`.
macro_rules! computing {
    ($kind:ident |$s:ident, $a:ident, $b:ident, $c:ident| $(
        $($name:ident [$($source:ident)*] $result:ident $(~ $error:literal)?)|+ => $meaning:expr;
    )*) => {
        &[$($(Row {
            name: stringify!($name),
            error: concat!($($error)?),
            meaning: Meaning::$kind(Alu::new(
                &[$(Ty::$source),*],
                Ty::$result,
                |$s, [$a, $b, $c]| $meaning,
            )),
        },)+)*]
    };
}

/// Rows of any other kind: `name => meaning;`. A prefix, if one is given, goes before each name.
macro_rules! rows {
    ($prefix:literal {$($($name:ident $(~ $error:literal)?)|+ => $meaning:expr;)*}) => {
        &[$($(Row {
            name: concat!($prefix, stringify!($name)),
            error: concat!($($error)?),
            meaning: $meaning,
        },)+)*]
    };
    ($($rows:tt)*) => { rows!("" { $($rows)* }) };
}

mod compare;
mod matrix;
mod memory;
mod older;
mod scalar;
mod unsupported;
mod vector;

/// Every row, whichever generations have it.
pub fn rows() -> impl Iterator<Item = &'static Row> {
    let files = [
        scalar::ROWS,
        compare::ROWS,
        vector::ROWS,
        older::ROWS,
        matrix::ROWS,
        memory::ROWS,
        unsupported::ROWS,
    ];
    files.into_iter().flatten().copied().flatten()
}

/// The row of the instruction called `name`.
pub fn find(name: &str) -> Option<&'static Row> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Row>> = LazyLock::new(|| {
        let mut by_name = FxHashMap::default();
        by_name.reserve(rows().count());
        by_name.extend(rows().map(|row| (row.name, row)));
        by_name
    });

    BY_NAME.get(name).copied()
}
