//! Lays out an error or a finding over several lines, as a compiler would.

use crate::error::printable;
use crate::location::Excerpt;
use crate::{Frame, Location};
use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

/// The parts of a report. Their text is printable already, except the location's.
pub(crate) struct Message<'a> {
    pub title: &'a str,
    /// May be empty.
    pub detail: &'a str,
    pub location: Option<&'a Location>,
    pub notes: &'a [String],
}

impl Message<'_> {
    pub fn render(&self, level: Level<'_>, renderer: &Renderer) -> String {
        let note = |text: String| Level::NOTE.no_name().message(text);
        let excerpt = self.location.and_then(Location::excerpt);
        let excerpt = excerpt.as_ref();
        let mut group = Group::with_title(level.primary_title(self.title));

        // The detail labels the source text if there is some, and is otherwise the first note.
        let mut detail = (!self.detail.is_empty()).then(|| self.detail.to_owned());
        match (self.location, excerpt) {
            (Some(location), Some(excerpt)) => {
                let mark = AnnotationKind::Primary
                    .span(excerpt.span.clone())
                    .label(detail.take());
                let snippet = Snippet::source(&excerpt.text)
                    .path(printable(location.file()))
                    .line_start(excerpt.line)
                    .annotation(mark);
                group = group.element(snippet);
            }
            (Some(location), None) => {
                group = group.element(Origin::path(printable(&location.to_string())));
                if let Some(operation) = location.operation() {
                    group = group.element(note(format!("in `{}`", printable(operation))));
                }
            }
            (None, _) => {}
        }
        if let Some(detail) = detail {
            group = group.element(note(detail));
        }
        group = group.elements(self.notes.iter().cloned().map(note));
        group = group.elements(self.location.into_iter().flat_map(stack_notes).map(note));

        // Excerpts are short already, so the renderer need not cut them.
        let renderer = renderer.clone().term_width(u16::MAX.into());
        let text = renderer.render(&[group]);
        match excerpt {
            Some(excerpt) => with_true_column(&text, excerpt),
            None => text,
        }
    }
}

/// The stack of a location, unless its one line has said it all.
fn stack_notes(location: &Location) -> Vec<String> {
    let (stack, other) = (location.stack(), location.other_stack());
    let mut notes = Vec::new();
    if stack.len() > 1
        || stack
            .iter()
            .any(|frame| frame.is_cut() || frame.is_approximate())
    {
        notes.push(list("the stack, innermost first:", stack));
    }
    if !other.is_empty() {
        notes.push(list(
            "the compiler gave one line to several accesses, so it may also be:",
            other,
        ));
    }
    notes
}

/// A line for each frame, or for each run of one frame that recursion has made.
fn list(heading: &str, stack: &[Frame]) -> String {
    let mut lines = vec![heading.to_owned()];
    for repeats in stack.chunk_by(Frame::eq) {
        let frame = &repeats[0];
        let mut line = format!("  {}", printable(&frame.to_string()));
        if repeats.len() > 1 {
            line += &format!(", {} times", repeats.len());
        }
        lines.push(line);
        if frame.is_cut() {
            lines.push("  ... the stack is cut here: calls are missing".into());
        }
    }
    lines.join("\n")
}

/// The renderer counts the column in the excerpt, which may start in the middle of a line.
fn with_true_column(rendered: &str, excerpt: &Excerpt) -> String {
    let Excerpt { line, column, .. } = excerpt;
    let counted = excerpt.text[..excerpt.span.start].chars().count() + 1;
    rendered.replacen(
        &format!(":{line}:{counted}\n"),
        &format!(":{line}:{column}\n"),
        1,
    )
}
