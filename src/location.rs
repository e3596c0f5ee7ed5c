//! Places in a kernel's file, with enough of the text to show them.

use std::fmt;
use std::ops::Range;
use wavejit_ir::{Place, Source};

/// The characters of a line that is shown whole. Minified JSON is all one line.
const LINE_SHOWN: usize = 120;
/// The characters shown on either side of a span in a longer one.
const CONTEXT_SHOWN: usize = 30;
const LINES_SHOWN: usize = 7;

/// The text around a span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Excerpt {
    pub line: usize,
    pub column: usize,
    /// Starts in `line`.
    pub text: String,
    pub span: Range<usize>,
}

impl Excerpt {
    fn of(source: &Source, span: &Range<u32>) -> Option<Self> {
        let (before, rest) = source.text.split_at_checked(span.start as usize)?;
        let (spanned, after) = rest.split_at_checked(span.len())?;
        let (line, column) = source.line_and_column(before.len());

        // Clipped first, so that a huge line is not scanned to its end.
        let after = clip(after, 2 * LINE_SHOWN);
        let after_in_line = after.lines().next().unwrap_or_default();
        let is_long = column + after_in_line.chars().count() > LINE_SHOWN;
        let context = if is_long { CONTEXT_SHOWN } else { LINE_SHOWN };

        // What comes before the span in its line.
        let mut shown = String::new();
        let chars_before = column - 1;
        if chars_before > context {
            shown += "...";
        }
        shown += last_chars(before, chars_before.min(context));

        // The first lines of the span.
        let mut lines = spanned.lines();
        let head: Vec<_> = lines
            .by_ref()
            .take(LINES_SHOWN)
            .map(|line| clip(line, LINE_SHOWN))
            .collect();
        let start = shown.len();
        shown += &head.join("\n");
        let span = start..shown.len();

        // What follows them.
        if lines.next().is_some() {
            shown += " ...";
        } else if !spanned.ends_with('\n') {
            shown += &clip(after_in_line, context);
        }

        Some(Self {
            line,
            column,
            text: shown,
            span,
        })
    }
}

/// At most `limit` characters of `text`, with dots if there were more.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.into(),
    }
}

fn last_chars(text: &str, count: usize) -> &str {
    match text.char_indices().rev().take(count).last() {
        Some((start, _)) => &text[start..],
        None => "",
    }
}

/// Where in a file an error or a fault lies: a line of text, or a machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    file: String,
    place: Place,
    pub(crate) excerpt: Option<Excerpt>,
}

impl Location {
    pub(crate) fn new(source: &Source, place: Place) -> Self {
        let excerpt = place
            .span
            .as_ref()
            .and_then(|span| Excerpt::of(source, span));
        Self {
            file: source.name.clone(),
            place,
            excerpt,
        }
    }

    /// The path or name that the module was loaded by.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line of a text file, from 1.
    pub fn line(&self) -> Option<usize> {
        self.excerpt.as_ref().map(|excerpt| excerpt.line)
    }

    /// The character in that line, from 1.
    pub fn column(&self) -> Option<usize> {
        self.excerpt.as_ref().map(|excerpt| excerpt.column)
    }

    /// The operation or instruction, as the file spells it.
    pub fn operation(&self) -> Option<&str> {
        Some(&*self.place.operation).filter(|operation| !operation.is_empty())
    }

    /// The address of a machine instruction in its code object.
    pub fn instruction_offset(&self) -> Option<u64> {
        self.place.offset
    }

    /// The source file and line that a compiler made the instruction from, if the code object says.
    pub fn origin(&self) -> Option<(&str, usize)> {
        self.place
            .origin
            .as_ref()
            .map(|(file, line)| (&**file, *line as usize))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(Excerpt { line, column, .. }) = &self.excerpt {
            write!(f, ":{line}:{column}")?;
        }
        if let Some(offset) = self.instruction_offset() {
            write!(f, "+{offset:#x}")?;
        }
        if let Some((file, line)) = self.origin() {
            write!(f, " ({file}:{line})")?;
        }
        Ok(())
    }
}
