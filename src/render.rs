//! Lays out an error or a finding over several lines, as a compiler would.

use crate::Location;
use crate::error::printable;
use crate::location::Excerpt;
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
        let excerpt = self.location.and_then(|location| location.excerpt.as_ref());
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

        // Excerpts are short already, so the renderer need not cut them.
        let renderer = renderer.clone().term_width(u16::MAX.into());
        let text = renderer.render(&[group]);
        match excerpt {
            Some(excerpt) => with_true_column(&text, excerpt),
            None => text,
        }
    }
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
