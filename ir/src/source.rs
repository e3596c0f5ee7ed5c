//! The file that a kernel was read from, and its lines and columns.

use std::sync::OnceLock;

/// Bytes between marks, which is the most that finding a position reads.
const MARK_BYTES: usize = 256;

/// The file that a kernel was read from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Its name in messages.
    pub name: String,
    /// Its text; empty for a binary file.
    pub text: String,
    /// The line and column at each multiple of [`MARK_BYTES`].
    marks: OnceLock<Vec<(usize, usize)>>,
}

fn advance(start: (usize, usize), bytes: &[u8]) -> (usize, usize) {
    bytes
        .iter()
        .fold(start, |(line, column), &byte| match byte {
            b'\n' => (line + 1, 1),
            // The rest of a character.
            0x80..0xc0 => (line, column),
            _ => (line, column + 1),
        })
}

impl Source {
    /// `text` is empty for a binary file.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            marks: OnceLock::new(),
        }
    }

    /// The line of the character at byte `offset`, and its number in that line, both from 1.
    pub fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let bytes = self.text.as_bytes();
        let marks = self.marks.get_or_init(|| {
            let mut chunks = bytes.chunks(MARK_BYTES);
            std::iter::successors(Some((1, 1)), |&mark| Some(advance(mark, chunks.next()?)))
                .collect()
        });
        advance(
            marks[offset / MARK_BYTES],
            &bytes[offset / MARK_BYTES * MARK_BYTES..offset],
        )
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.text) == (&other.name, &other.text)
    }
}

impl Eq for Source {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_characters_across_marks() {
        let source = Source::new(
            "",
            format!("{}\n\n{}", "é€x".repeat(200), "ab\n".repeat(112)),
        );
        for offset in source
            .text
            .char_indices()
            .map(|(offset, _)| offset)
            .chain([source.text.len()])
        {
            let lines: Vec<_> = source.text[..offset].split('\n').collect();
            assert_eq!(
                source.line_and_column(offset),
                (lines.len(), lines[lines.len() - 1].chars().count() + 1)
            );
        }
    }
}
