//! JSON values that know their place in the text. `serde_json` checks the syntax and reads strings and
//! numbers; it keeps no positions, so one more pass over the text finds those.

use super::{MAX_FILE_BYTES, MAX_NESTING};
use crate::Error;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::ops::Range;
use std::sync::Arc;
use wavejit_ir::Source;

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
        let (mut entries, mut open, mut at) = (Vec::<Entry>::new(), Vec::<usize>::new(), 0);
        while let Some(&byte) = text.get(at) {
            let start = at as u32;
            at += 1;
            match byte {
                b'[' | b'{' if open.len() == MAX_NESTING => {
                    let message = format!(
                        "lists and objects nest more than {MAX_NESTING} deep, which is the limit"
                    );
                    return Err(Error::new(source, Some(start..start + 1), message));
                }
                b'[' | b'{' => open.push(entries.len()),
                b']' | b'}' => {
                    let next = entries.len() as u32;
                    let closed = &mut entries[open.pop().expect("the syntax has been checked")];
                    (closed.span.end, closed.next) = (at as u32, next);
                    continue;
                }
                b'"' => {
                    while text[at] != b'"' {
                        at += if text[at] == b'\\' { 2 } else { 1 };
                    }
                    at += 1;
                }
                b',' | b':' | ..=b' ' => continue,
                _ => {
                    at += text[at..]
                        .iter()
                        .take_while(|byte| !b",]} \t\r\n".contains(byte))
                        .count()
                }
            }
            entries.push(Entry {
                span: start..at as u32,
                next: entries.len() as u32 + 1,
            });
        }
        Ok(Self { source, entries })
    }

    pub fn root(&self) -> Json<'_> {
        Json {
            index: self,
            entry: 0,
        }
    }
}

fn malformed(source: &Arc<Source>, error: &serde_json::Error) -> Error {
    let text = &source.text;
    let line: usize = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1))
        .map(str::len)
        .sum();
    let start = text.floor_char_boundary((line + error.column()).saturating_sub(1));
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
        // A whole list or object may be most of the file.
        let Range { start, end } = self.span();
        let is_long = self.text().starts_with(['[', '{']) && end - start > 200;
        Error::new(
            self.index.source,
            Some(start..if is_long { start + 1 } else { end }),
            message,
        )
    }

    /// A string or a number, if this is one of type `T`.
    pub fn read<T: DeserializeOwned>(self) -> Option<T> {
        serde_json::from_str(self.text()).ok()
    }

    /// Whether this is the string `word`, however it is escaped.
    pub fn is(self, word: &str) -> bool {
        match self
            .text()
            .strip_prefix('"')
            .and_then(|text| text.strip_suffix('"'))
        {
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
        let mut children = self.children();
        self.text()
            .starts_with('{')
            .then(|| std::iter::from_fn(move || children.next().zip(children.next())))
    }

    fn children(self) -> impl Iterator<Item = Json<'a>> {
        let Self { index, entry } = self;
        let next = move |entry: u32| index.entries[entry as usize].next;
        let inside = move |child: u32| (child < next(entry)).then_some(child);
        std::iter::successors(inside(entry + 1), move |&child| inside(next(child)))
            .map(move |entry| Json { index, entry })
    }
}
