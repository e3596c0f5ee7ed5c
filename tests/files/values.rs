//! Lists of numbers in comments, to and from NumPy files.

use npyz::{AutoSerialize, NpyFile};
use std::fmt::Debug;
use std::path::Path;
use std::str::FromStr;

/// Runs `$body` with `$T` standing for each element type, until it gives something.
macro_rules! find_type {
    ($T:ident => $body:expr) => { find_type!($T => $body; i8 u8 i16 u16 i32 u32 i64 u64 f32 f64) };
    ($T:ident => $body:expr; $($ty:ty)*) => { None$(.or_else(|| { type $T = $ty; $body }))* };
}

/// Reads numbers, repeats such as `0*3`, and ranges such as `1..4`.
fn list<T: FromStr<Err: Debug>>(text: &str) -> Vec<T> {
    let numbers = text.split([' ', ',']).flat_map(expand);
    numbers.map(|number| number.parse().unwrap()).collect()
}

/// The numbers that one item of a list stands for.
fn expand(item: &str) -> Vec<String> {
    if let Some((number, count)) = item.split_once('*') {
        return vec![number.to_owned(); count.parse().unwrap()];
    }
    if let Some((start, end)) = item.split_once("..") {
        let range = start.parse::<i64>().unwrap()..end.parse().unwrap();
        return range.map(|n| n.to_string()).collect();
    }
    vec![item.to_owned()]
}

/// A flag as `wavejit` takes it: `TYPE[...]` is written to `path`, and becomes that path.
pub fn stage(flag: &str, path: &Path) -> String {
    let Some((ty, numbers)) = flag.strip_suffix(']').and_then(|flag| flag.split_once('[')) else {
        return flag.into();
    };
    let written = find_type!(T => {
        let is_named = std::any::type_name::<T>() == ty;
        is_named.then(|| npyz::to_file_1d(path, list::<T>(numbers)))
    });
    written.expect("an element type").unwrap();
    path.to_str().unwrap().into()
}

pub fn compare(path: &Path, expected: &str) -> Result<(), String> {
    let open = || NpyFile::new(std::fs::File::open(path).unwrap()).unwrap();
    let dtype = open().dtype();
    // As text, -0 differs from 0 and all NaNs are the same.
    let shown = find_type!(T => (T::default_dtype() == dtype).then(|| {
        [open().into_vec::<T>().unwrap(), list(expected)].map(|numbers| format!("{numbers:?}"))
    }));
    let [actual, expected] = shown.expect("an element type");
    if actual == expected {
        Ok(())
    } else {
        Err(format!("{actual}, but expected {expected}"))
    }
}
