//! Where the text of device `printf` goes.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use wavejit_runtime::PrintfSink;

#[derive(Clone)]
pub(crate) struct Sink(pub PrintfSink);

impl Default for Sink {
    fn default() -> Self {
        Self(Arc::new(|text| show(io::stdout(), text)))
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Sink")
    }
}

/// Writes a kernel's text so that it cannot command a terminal.
pub(crate) fn show(mut stream: impl Write, text: &str) {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\n' && c != '\t' {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    // As in C, a closed stream is no failure of the kernel.
    let _ = stream
        .write_all(shown.as_bytes())
        .and_then(|()| stream.flush());
}
