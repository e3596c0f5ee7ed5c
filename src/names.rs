//! Finds a kernel or a variable by its symbol, or by its name in C++.

use crate::Error;
use cpp_demangle::DemangleOptions;
use wavejit_frontends::demangle::spell;

/// How many names a message lists.
const NAMES_SHOWN: usize = 20;

/// The name in C++, with its parameters, if `symbol` is mangled.
pub(crate) fn demangled(symbol: &str) -> Option<String> {
    spell(symbol, DemangleOptions::new().no_return_type())
}

/// The name of a function as a stack shows it: without its parameters.
pub(crate) fn function_name(symbol: &str) -> String {
    let options = DemangleOptions::new().no_return_type().no_params();
    spell(symbol, options).unwrap_or_else(|| symbol.into())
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
    let in_anonymous_namespace = symbol.contains("_GLOBAL__N");

    // In a mangled name, an `L` before the length of the last identifier marks it as `static`.
    let options = DemangleOptions::new().no_return_type().no_params();
    let name = spell(symbol, options).unwrap_or_default();
    let identifier = without_template_arguments(&name)
        .rsplit("::")
        .next()
        .unwrap_or_default();
    let is_static = symbol.contains(&format!("L{}{identifier}", identifier.len()));

    in_anonymous_namespace || is_static
}

fn without_template_arguments(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}

/// The positions of the symbols that `wanted` stands for. It may leave out the return type, then the parameters,
/// then the template arguments, and spaces do not count.
pub(crate) fn find(symbols: &[&str], wanted: &str) -> Vec<usize> {
    let positions = 0..symbols.len();
    let exact: Vec<_> = positions
        .clone()
        .filter(|&at| symbols[at] == wanted)
        .collect();
    if !exact.is_empty() {
        return exact;
    }

    let wanted = wanted.replace(' ', "");
    positions
        .filter(|&at| answers_to(symbols[at], &wanted))
        .collect()
}

/// Whether `wanted`, which has no spaces, is one of the ways to write `symbol` in C++.
fn answers_to(symbol: &str, wanted: &str) -> bool {
    let whole = DemangleOptions::new();
    for form in [
        whole,
        whole.no_return_type(),
        whole.no_return_type().no_params(),
    ] {
        if let Some(name) = spell(symbol, form) {
            let name = name.replace(' ', "");
            if name == wanted || without_template_arguments(&name) == wanted {
                return true;
            }
        }
    }
    false
}
