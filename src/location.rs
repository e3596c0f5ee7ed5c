//! Places in a kernel's file, with enough of the text to show them.

use crate::frame::{self, Frame, Stacks};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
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
#[derive(Clone)]
pub struct Location(Arc<Inner>);

/// A check may make very many locations and show few, so all else is worked out when it is asked for.
struct Inner {
    source: Arc<Source>,
    place: Place,
    stacks: OnceLock<Stacks>,
}

impl Location {
    pub(crate) fn new(source: &Arc<Source>, place: Place) -> Self {
        Self(Arc::new(Inner {
            source: source.clone(),
            place,
            stacks: OnceLock::new(),
        }))
    }

    pub(crate) fn excerpt(&self) -> Option<Excerpt> {
        Excerpt::of(&self.0.source, self.0.place.span.as_ref()?)
    }

    fn line_and_column(&self) -> Option<(usize, usize)> {
        let Inner { source, place, .. } = &*self.0;
        let start = place.span.as_ref()?.start as usize;
        (source.text.is_char_boundary(start)).then(|| source.line_and_column(start))
    }

    /// The path or name that the module was loaded by.
    pub fn file(&self) -> &str {
        &self.0.source.name
    }

    /// The line of a text file, from 1.
    pub fn line(&self) -> Option<usize> {
        self.line_and_column().map(|(line, _)| line)
    }

    /// The character in that line, from 1.
    pub fn column(&self) -> Option<usize> {
        self.line_and_column().map(|(_, column)| column)
    }

    /// The operation or instruction, as the file spells it.
    pub fn operation(&self) -> Option<&str> {
        Some(&*self.0.place.operation).filter(|operation| !operation.is_empty())
    }

    /// The address of a machine instruction in its code object.
    pub fn instruction_offset(&self) -> Option<u64> {
        self.0.place.offset
    }

    /// The source file and line that a compiler made the instruction from, if the code object says. For an
    /// instruction in a library, such as HIP's headers, it is the user's own line that led there.
    pub fn origin(&self) -> Option<(&str, usize)> {
        frame::users_own(self.stack()).map(|frame| (frame.file(), frame.line()))
    }

    /// The function that a machine instruction is in, and then each of its callers out to the kernel, whether they
    /// were inlined or not. A line of text has none.
    pub fn stack(&self) -> &[Frame] {
        &self.stacks().likely
    }

    /// Empty, unless the line tables leave room for a second stack.
    pub(crate) fn other_stack(&self) -> &[Frame] {
        &self.stacks().other
    }

    fn stacks(&self) -> &Stacks {
        let Inner { source, place, .. } = &*self.0;
        self.0.stacks.get_or_init(|| Stacks::of(source, place))
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        (self.file(), &self.0.place) == (other.file(), &other.0.place)
            && self.excerpt() == other.excerpt()
            && self.stack() == other.stack()
    }
}

impl Eq for Location {}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location")
            .field("at", &self.to_string())
            .field("operation", &self.operation())
            .field("stack", &self.stack())
            .finish()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file())?;
        if let Some((line, column)) = self.line_and_column() {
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
