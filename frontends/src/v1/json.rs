//! JSON values that know their place in the text. `serde_json` checks the syntax and reads strings
//! and numbers; it keeps no positions, so one more pass over the text finds those.

use super::{MAX_FILE_BYTES, MAX_NESTING};
use crate::Error;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::ops::Range;
use std::sync::Arc;
use wavejit_ir::Source;

/// An error about a list or an object longer than this points only at its opening bracket.
const MAX_QUOTED_BYTES: u32 = 200;

/// One value or key.
struct Entry {
    span: Range<u32>,
    /// The first entry that is not inside this one.
    next: u32,
}

/// Every value and key of a file, in the order in which they start.
pub struct Index<'a> {
    source: &'a Arc<Source>,
    entries: Vec<Entry>,
}

impl<'a> Index<'a> {
    pub fn new(source: &'a Arc<Source>) -> Result<Self, Error> {
        let text = source.text.as_bytes();
        if text.len() > MAX_FILE_BYTES {
            let message = format!(
                "the file has {} bytes; the limit for SFIR v1 is {MAX_FILE_BYTES}",
                text.len()
            );
            return Err(Error::new(source, None, message));
        }

        serde_json::from_str::<IgnoredAny>(&source.text)
            .map_err(|error| malformed(source, &error))?;
        Ok(Self {
            source,
            entries: find_entries(source)?,
        })
    }

    pub fn root(&self) -> Json<'_> {
        Json {
            index: self,
            entry: 0,
        }
    }
}

/// Finds the values and keys of a text that is known to be JSON.
fn find_entries(source: &Arc<Source>) -> Result<Vec<Entry>, Error> {
    let text = source.text.as_bytes();
    let mut entries: Vec<Entry> = Vec::new();
    // The entries of the lists and objects that have not been closed.
    let mut open = Vec::new();

    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let start = at as u32;
        at += 1;
        match byte {
            b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => continue,
            b']' | b'}' => {
                let closed: usize = open.pop().expect("the syntax has been checked");
                entries[closed].span.end = at as u32;
                entries[closed].next = entries.len() as u32;
                continue;
            }
            b'[' | b'{' if open.len() == MAX_NESTING => {
                let message = format!(
                    "lists and objects nest more than {MAX_NESTING} deep, which is the limit"
                );
                return Err(Error::new(source, Some(start..start + 1), message));
            }
            b'[' | b'{' => open.push(entries.len()),
            b'"' => {
                while text[at] != b'"' {
                    at += if text[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
            }
            // A number, `true`, `false` or `null`.
            _ => {
                while at < text.len() && !b",]} \t\r\n".contains(&text[at]) {
                    at += 1;
                }
            }
        }
        entries.push(Entry {
            span: start..at as u32,
            next: entries.len() as u32 + 1,
        });
    }
    Ok(entries)
}

/// Turns the line and column of a syntax error into a span, and takes them out of its message.
fn malformed(source: &Arc<Source>, error: &serde_json::Error) -> Error {
    let text = &source.text;
    let lines_before = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let line_start: usize = lines_before.map(str::len).sum();
    let start = text.floor_char_boundary((line_start + error.column()).saturating_sub(1));
    let span = start as u32..text.ceil_char_boundary(start + 1) as u32;

    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause);
    Error::new(source, Some(span), format!("malformed JSON: {cause}"))
}

/// One value.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    index: &'a Index<'a>,
    entry: u32,
}

impl<'a> Json<'a> {
    pub fn span(self) -> Range<u32> {
        self.index.entries[self.entry as usize].span.clone()
    }

    pub fn text(self) -> &'a str {
        &self.index.source.text[self.span().start as usize..self.span().end as usize]
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        let mut span = self.span();
        if self.text().starts_with(['[', '{']) && span.end - span.start > MAX_QUOTED_BYTES {
            span.end = span.start + 1;
        }
        Error::new(self.index.source, Some(span), message)
    }

    /// A string or a number, if this is one of type `T`.
    pub fn read<T: DeserializeOwned>(self) -> Option<T> {
        serde_json::from_str(self.text()).ok()
    }

    /// Whether this is the string `word`, however it is escaped.
    pub fn is(self, word: &str) -> bool {
        let unquoted = self
            .text()
            .strip_prefix('"')
            .and_then(|text| text.strip_suffix('"'));
        match unquoted {
            Some(plain) if !plain.contains('\\') => plain == word,
            _ => self.read::<String>().is_some_and(|text| text == word),
        }
    }

    /// The elements, if this is a list.
    pub fn list(self) -> Option<impl Iterator<Item = Json<'a>>> {
        self.text().starts_with('[').then(|| self.children())
    }

    /// The keys and values, if this is an object.
    pub fn object(self) -> Option<impl Iterator<Item = (Json<'a>, Json<'a>)>> {
        if !self.text().starts_with('{') {
            return None;
        }
        let mut children = self.children();
        Some(std::iter::from_fn(move || {
            Some((children.next()?, children.next()?))
        }))
    }

    /// The entries that are directly inside this one.
    fn children(self) -> impl Iterator<Item = Json<'a>> {
        let index = self.index;
        let end = index.entries[self.entry as usize].next;
        let mut entry = self.entry + 1;
        std::iter::from_fn(move || {
            if entry >= end {
                return None;
            }
            let child = Json { index, entry };
            entry = index.entries[entry as usize].next;
            Some(child)
        })
    }
}
