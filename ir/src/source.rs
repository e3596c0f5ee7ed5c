//! The file that a kernel was read from, and its lines and columns.

use crate::calls::DebugInfo;
use std::sync::{Arc, OnceLock};

/// Bytes between marks, which is the most that finding a position reads.
const MARK_BYTES: usize = 256;

/// The file that a kernel was read from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Its name in messages.
    pub name: String,
    /// Its text; empty for a binary file.
    pub text: String,
    /// What a file of machine code says of its own source.
    pub debug_info: Option<Arc<dyn DebugInfo>>,
    /// The line and column at each multiple of [`MARK_BYTES`].
    marks: OnceLock<Vec<Position>>,
}

/// A line and a character in it, both from 1.
#[derive(Clone, Copy, Debug)]
struct Position {
    line: usize,
    column: usize,
}

impl Position {
    const START: Self = Self { line: 1, column: 1 };

    /// The position after `bytes` of UTF-8, which may begin or end inside a character.
    fn after(mut self, bytes: &[u8]) -> Self {
        for &byte in bytes {
            match byte {
                b'\n' => {
                    self.line += 1;
                    self.column = 1;
                }
                // A continuation byte: its character has been counted.
                0x80..0xc0 => {}
                _ => self.column += 1,
            }
        }
        self
    }
}

impl Source {
    /// `text` is empty for a binary file.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            debug_info: None,
            marks: OnceLock::new(),
        }
    }

    /// The line of the character at byte `offset`, and its number in that line, both from 1.
    pub fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let bytes = self.text.as_bytes();
        let marks = self.marks.get_or_init(|| {
            let mut position = Position::START;
            let mut marks = vec![position];
            for chunk in bytes.chunks(MARK_BYTES) {
                position = position.after(chunk);
                marks.push(position);
            }
            marks
        });

        let mark = offset / MARK_BYTES;
        let position = marks[mark].after(&bytes[mark * MARK_BYTES..offset]);
        (position.line, position.column)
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
