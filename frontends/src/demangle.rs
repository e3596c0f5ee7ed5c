//! Turns a mangled symbol into its name in C++.

use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt;

/// A short symbol can stand for an exponentially long name.
const MAX_NAME_BYTES: usize = 1 << 14;

/// Text that fails to grow past [`MAX_NAME_BYTES`].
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

/// The name, if `symbol` is mangled.
pub fn spell(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix, a name such as `f` would be read as a type.
    if !symbol.starts_with("_Z") {
        return None;
    }

    let mut name = Bounded(String::new());
    let symbol = Symbol::new(symbol).ok()?;
    symbol.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}
