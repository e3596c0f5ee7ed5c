//! Finds a kernel or a variable by its symbol, or by its name in C++.

use crate::Error;
use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt;

/// How many names a message lists.
const NAMES_SHOWN: usize = 20;
/// A short symbol can stand for an exponentially long name.
const MAX_NAME_BYTES: usize = 1 << 14;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

fn spell(symbol: &str, options: DemangleOptions) -> Option<String> {
    let mut name = Bounded(String::new());
    // Without the prefix, a name such as `f` would be read as a type.
    let symbol = Symbol::new(Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?).ok()?;
    symbol
        .structured_demangle(&mut name, &options)
        .ok()
        .map(|()| name.0)
}

/// The name in C++, with its parameters, if `symbol` is mangled.
pub(crate) fn demangled(symbol: &str) -> Option<String> {
    spell(symbol, DemangleOptions::new().no_return_type())
}

/// `error`, with a note of what there is to choose from.
pub(crate) fn listed(error: Error, symbols: &[&str]) -> Error {
    let quoted = |&symbol: &&str| format!("`{}`", demangled(symbol).as_deref().unwrap_or(symbol));
    let mut names: Vec<_> = symbols.iter().take(NAMES_SHOWN).map(quoted).collect();
    if symbols.len() > NAMES_SHOWN {
        names.push(format!("and {} more", symbols.len() - NAMES_SHOWN));
    }
    if names.is_empty() {
        error
    } else {
        error.note(format!("it has {}", names.join(", ")))
    }
}

/// Whether two source files may each mean something else by `symbol`.
pub(crate) fn is_local(symbol: &str) -> bool {
    // In a mangled name, an `L` before the length of the last identifier marks it as `static`.
    let bare =
        spell(symbol, DemangleOptions::new().no_return_type().no_params()).unwrap_or_default();
    let last = bare
        .split('<')
        .next()
        .and_then(|name| name.rsplit("::").next())
        .unwrap_or_default();
    symbol.contains("_GLOBAL__N") || symbol.contains(&format!("L{}{last}", last.len()))
}

/// The positions of the symbols that `wanted` stands for. It may leave out the return type, then the parameters,
/// then the template arguments, and spaces do not count.
pub(crate) fn find(symbols: &[&str], wanted: &str) -> Vec<usize> {
    let matching = |is_it: &dyn Fn(&str) -> bool| -> Vec<_> {
        (0..symbols.len())
            .filter(|&position| is_it(symbols[position]))
            .collect()
    };
    let exact = matching(&|symbol| symbol == wanted);
    if !exact.is_empty() {
        return exact;
    }
    let (wanted, whole) = (wanted.replace(' ', ""), DemangleOptions::new());
    matching(&|symbol| {
        let forms = [
            whole,
            whole.no_return_type(),
            whole.no_return_type().no_params(),
        ];
        forms
            .into_iter()
            .filter_map(|form| spell(symbol, form))
            .any(|name| {
                let name = name.replace(' ', "");
                name == wanted || name.split('<').next() == Some(&wanted)
            })
    })
}
