//! Why a file was refused.

use std::ops::Range;
use std::sync::Arc;
use wavejit_ir::Source;

/// A mistake in a file, or a limit that the file is past.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// What is wrong, and what to do about it. It may quote the file, control characters included.
    pub message: String,
    /// The file.
    pub source: Arc<Source>,
    /// The bytes of [`Source::text`] at fault, on character boundaries; none if it is the file as a
    /// whole.
    pub span: Option<Range<u32>>,
}

impl Error {
    /// An error about `span` of `source`.
    pub fn new(source: &Arc<Source>, span: Option<Range<u32>>, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            source: source.clone(),
            span,
        }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.source.name)?;
        if let Some(span) = &self.span
            && self.source.text.is_char_boundary(span.start as usize)
        {
            let (line, column) = self.source.line_and_column(span.start as usize);
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for Error {}
