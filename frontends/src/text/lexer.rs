//! Splits text into tokens, one at a time, so that the version line is judged before anything after
//! it.

mod scan;

use scan::scan;
use std::fmt;
use std::ops::{Range, RangeInclusive};

/// Why a file was refused, and where.
pub struct Problem {
    pub message: String,
    pub span: Range<u32>,
}

impl Problem {
    /// Blames instead a character on the same line that no token can hold, such as a no-break
    /// space. It is hard to see, and it derails the parser into complaining of the words around it.
    pub fn or_stray_character(self, text: &str) -> Self {
        let before = &text[..self.span.start as usize];
        let line_start = before.rfind(['\n', '\r']).map_or(0, |end| end + 1);

        let mut token = scan(text, line_start);
        while !matches!(token.kind, Kind::Newline | Kind::End) {
            if token.is_stray() {
                return Self {
                    message: format!("{token} can only be in a comment or a string"),
                    span: token.span(),
                };
            }
            token = scan(text, token.span().end as usize);
        }
        self
    }
}

pub type Parsed<T> = Result<T, Problem>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A name or an operation, with its `.modifiers`.
    Word,
    Literal,
    /// From a quote to the next one or, if there is none, to the end of the line.
    String,
    /// Any other character.
    Mark,
    Newline,
    End,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: u32,
}

impl Token<'_> {
    pub fn span(self) -> Range<u32> {
        self.start..self.start + self.text.len() as u32
    }

    fn is_stray(self) -> bool {
        self.kind == Kind::Mark && !self.text.as_bytes()[0].is_ascii_graphic()
    }

    pub fn ends_statement(self) -> bool {
        matches!(self.kind, Kind::Newline | Kind::End) || self.text == "}"
    }

    pub fn refuse<T>(self, message: impl Into<String>) -> Parsed<T> {
        // A line's end is pointed at without covering it, so that the report shows one line.
        let span = if self.kind == Kind::Newline {
            self.start..self.start
        } else {
            self.span()
        };
        Err(Problem {
            message: message.into(),
            span,
        })
    }

    pub fn unexpected<T>(self, wanted: &str) -> Parsed<T> {
        let hint = match self.text {
            "#" => "; a comment starts with `//`",
            ";" => "; a statement ends with its line, and a comment starts with `//`",
            "+" | "-" | "*" | "/" | "<" | ">" => {
                "; a statement is one operation, such as `c = add a, b`"
            }
            _ => "",
        };
        self.refuse(format!("expected {wanted}, found {self}{hint}"))
    }
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_CHARACTERS: usize = 60;

        if self.kind == Kind::Newline {
            return f.write_str("the end of the line");
        }
        let Some(first) = self.text.chars().next() else {
            return f.write_str("the end of the file");
        };
        if self.is_stray() {
            return write!(f, "the character U+{:04X}", u32::from(first));
        }

        f.write_str("`")?;
        for (position, character) in self.text.chars().enumerate() {
            if position == SHOWN_CHARACTERS {
                f.write_str("...")?;
                break;
            }
            if character.is_control() {
                write!(f, "{}", character.escape_debug())?;
            } else {
                write!(f, "{character}")?;
            }
        }
        f.write_str("`")
    }
}

/// Whether `text` can name a kernel, variable, array or label.
pub fn is_name(text: &str) -> bool {
    let token = scan(text, 0);
    token.kind == Kind::Word && token.text == text && !text.contains(['.', '@'])
}

/// A position in the text. A copy looks ahead.
#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    text: &'a str,
    current: Token<'a>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            current: scan(text, 0),
        }
    }

    pub fn peek(&self) -> Token<'a> {
        self.current
    }

    /// The token after the next.
    pub fn peek_second(&self) -> Token<'a> {
        scan(self.text, self.current.span().end as usize)
    }

    pub fn take(&mut self) -> Token<'a> {
        let second = self.peek_second();
        std::mem::replace(&mut self.current, second)
    }

    /// Takes the next token if it is `text`, and says whether it was.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.current.text == text;
        if found {
            self.take();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) {
            Ok(())
        } else {
            self.current.unexpected(&format!("`{text}`"))
        }
    }

    pub fn skip_lines(&mut self) {
        while self.current.kind == Kind::Newline {
            self.take();
        }
    }

    pub fn end_of_line(&self) -> Parsed<()> {
        match self.current.kind {
            Kind::Newline | Kind::End => Ok(()),
            _ => self.current.unexpected("the end of the line"),
        }
    }

    /// The bytes from here to the end of the statement, or to the brace that opens its body.
    pub fn rest_of_statement(mut self) -> Range<u32> {
        let mut span = self.take().span();
        while !self.current.ends_statement() && self.current.text != "{" {
            span.end = self.take().span().end;
        }
        span
    }

    pub fn name(&mut self) -> Parsed<Token<'a>> {
        let token = self.take();
        if is_name(token.text) {
            Ok(token)
        } else {
            token.unexpected("a name")
        }
    }

    /// One of the words of a table.
    pub fn choice<T>(
        &mut self,
        what: &str,
        table: impl IntoIterator<Item = (&'a str, T)>,
    ) -> Parsed<T> {
        let token = self.take();
        let mut words = Vec::new();
        for (word, meaning) in table {
            if word == token.text {
                return Ok(meaning);
            }
            words.push(word);
        }
        words.retain(|word| super::words::is_stable(word));
        token.unexpected(&format!("{what} ({})", words.join(", ")))
    }

    /// A decimal size or count.
    pub fn count(&mut self, range: RangeInclusive<u32>, what: &str) -> Parsed<u32> {
        let token = self.take();
        if token.kind != Kind::Literal {
            return token.unexpected(what);
        }
        match token.text.parse() {
            Ok(count) if range.contains(&count) => Ok(count),
            _ => token.unexpected(&format!("{what} from {} to {}", range.start(), range.end())),
        }
    }

    /// The next token, a string, without its quotes and escapes.
    pub fn string(&mut self) -> Parsed<String> {
        let token = self.take();
        let mut rest = &token.text[1..];
        let mut string = String::new();
        while let Some(special) = rest.find(['"', '\\']) {
            string += &rest[..special];
            if rest[special..].starts_with('"') {
                return Ok(string);
            }
            let Some((escaped, after)) = unescape(&rest[special + 1..]) else {
                return token
                    .refuse(r#"unknown escape; a string may have \", \\, \n, \t and \u{HEX}"#);
            };
            string.push(escaped);
            rest = after;
        }
        token.refuse("this string is not closed on its line")
    }
}

/// Each letter that can follow a backslash, and the character that the two stand for.
const ESCAPES: [(char, char); 4] = [('"', '"'), ('\\', '\\'), ('n', '\n'), ('t', '\t')];

/// The character that `text` stands for after a backslash, and what follows it.
fn unescape(text: &str) -> Option<(char, &str)> {
    if let Some(code) = text.strip_prefix("u{") {
        let (digits, rest) = code.split_once('}')?;
        // `from_str_radix` would accept a sign.
        if digits.starts_with('+') {
            return None;
        }
        let code_point = u32::from_str_radix(digits, 16).ok()?;
        return Some((char::from_u32(code_point)?, rest));
    }

    for (letter, meaning) in ESCAPES {
        if let Some(rest) = text.strip_prefix(letter) {
            return Some((meaning, rest));
        }
    }
    None
}

/// `text` as a string token, in printable ASCII.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        if let Some(&(letter, _)) = ESCAPES.iter().find(|(_, meaning)| *meaning == character) {
            quoted.extend(['\\', letter]);
        } else if character == ' ' || character.is_ascii_graphic() {
            quoted.push(character);
        } else {
            quoted.extend(character.escape_unicode());
        }
    }
    quoted.push('"');
    quoted
}
