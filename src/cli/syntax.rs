//! The grammar of `--arg`: structs, lists, patches and offsets around the simple forms.
//!
//! ```text
//! value   = form [ "+" BYTES ]
//! form    = "{" values "}" | "[" values "]" | SIMPLE [ "{" patches "}" ]
//! values  = value { "," value }
//! patches = BYTES "=" value { "," BYTES "=" value }
//! ```
//!
//! What a simple form such as `x.npy` or `f32:2.5` means is for `argument.rs` to say.

use super::number::whole_number;
use std::path::Path;

/// How deeply brackets may nest, since both parsing and building recurse.
const MAX_DEPTH: usize = 32;
const PUNCTUATION: [char; 5] = [',', '{', '}', '[', ']'];
/// The words that start a simple form which gives a buffer.
const BUFFER_WORDS: [&str; 5] = ["zeros", "empty", "iota", "random", "same"];

/// One argument, or one part of it.
pub struct Value<'a> {
    pub form: Form<'a>,
    /// The bytes after `+`.
    pub offset: Option<u64>,
}

pub enum Form<'a> {
    Simple(&'a str),
    /// `{a, b}`
    Struct(Vec<Value<'a>>),
    /// `[a, b]`
    List(Vec<Value<'a>>),
    /// `base{8=a, 24=b}`
    Patched {
        base: &'a str,
        patches: Vec<Patch<'a>>,
    },
}

pub struct Patch<'a> {
    pub at: u64,
    pub value: Value<'a>,
}

pub fn parse(text: &str) -> Result<Value<'_>, String> {
    // A file's name may hold any punctuation.
    if names_a_file(text) {
        return Ok(Value {
            form: Form::Simple(text),
            offset: None,
        });
    }
    if !text.contains(['{', '[']) {
        return simple(text.trim());
    }

    let mut parser = Parser { rest: text };
    let value = parser.value(0)?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.unexpected("the end"));
    }
    Ok(value)
}

fn names_a_file(text: &str) -> bool {
    text.ends_with(".npy") || Path::new(text).exists()
}

/// A simple form and its offset. Only a buffer takes one, so the `+` of `f32:1e+5` starts none.
fn simple(text: &str) -> Result<Value<'_>, String> {
    if let Some((buffer, offset)) = text.rsplit_once('+')
        && !names_a_file(text)
    {
        let buffer = buffer.trim_end();
        let is_generated = buffer
            .split_once(':')
            .is_some_and(|(word, _)| BUFFER_WORDS.contains(&word));
        if is_generated || names_a_file(buffer) {
            return Ok(Value {
                form: Form::Simple(buffer),
                offset: Some(byte_offset(offset)?),
            });
        }
    }
    Ok(Value {
        form: Form::Simple(text),
        offset: None,
    })
}

fn byte_offset(text: &str) -> Result<u64, String> {
    whole_number(text).ok_or_else(|| format!("`{}` is not an offset in bytes", text.trim()))
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Value<'a>, String> {
        if depth > MAX_DEPTH {
            return Err(format!("brackets nest past the limit of {MAX_DEPTH}"));
        }

        let form = if self.eat('{') {
            Form::Struct(self.items('}', |parser| parser.value(depth + 1))?)
        } else if self.eat('[') {
            Form::List(self.items(']', |parser| parser.value(depth + 1))?)
        } else {
            let base = self.word();
            if base.is_empty() {
                return Err(self.unexpected("a value"));
            }
            if !self.eat('{') {
                return simple(base);
            }
            let patches = self.items('}', |parser| parser.patch(depth + 1))?;
            Form::Patched { base, patches }
        };

        let mut offset = None;
        if self.eat('+') {
            offset = Some(byte_offset(self.word())?);
        }
        Ok(Value { form, offset })
    }

    fn patch(&mut self, depth: usize) -> Result<Patch<'a>, String> {
        let parts = self.rest.split_once('=');
        let Some((at, rest)) = parts.filter(|(at, _)| !at.contains(PUNCTUATION)) else {
            return Err(self.unexpected("OFFSET=VALUE"));
        };
        self.rest = rest;
        Ok(Patch {
            at: byte_offset(at)?,
            value: self.value(depth)?,
        })
    }

    /// Items up to `close`, with a comma after each but perhaps the last.
    fn items<T>(
        &mut self,
        close: char,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(',') && !self.rest.starts_with(close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// The text up to the next punctuation.
    fn word(&mut self) -> &'a str {
        let end = self.rest.find(PUNCTUATION).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        word.trim()
    }

    /// Skips white space, and then `mark` if it comes next.
    fn eat(&mut self, mark: char) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(mark) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn unexpected(&self, wanted: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {wanted}, found the end"),
            rest => format!("expected {wanted}, found `{rest}`"),
        }
    }
}
