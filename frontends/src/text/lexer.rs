//! Splits text into tokens, one at a time, so that the version line is judged before anything after it.

use std::fmt;
use std::iter::successors;
use std::ops::{Range, RangeInclusive};

/// Why a file was refused, and where.
pub struct Problem {
    pub message: String,
    pub span: Range<u32>,
}

impl Problem {
    /// Blames instead a character on the same line that no token can hold, such as a no-break space. It is hard
    /// to see, and it derails the parser into complaining of the words around it.
    pub fn or_stray_character(self, text: &str) -> Self {
        let line = text[..self.span.start as usize]
            .rfind(['\n', '\r'])
            .map_or(0, |end| end + 1);
        let stray = successors(Some(scan(text, line)), |token| {
            Some(scan(text, token.span().end as usize))
        })
        .take_while(|token| !matches!(token.kind, Kind::Newline | Kind::End))
        .find(|token| token.is_stray());
        stray.map_or(self, |token| Self {
            message: format!("{token} can only be in a comment or a string"),
            span: token.span(),
        })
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
        const SHOWN: usize = 60;
        match (self.kind, self.text.chars().next()) {
            (Kind::Newline, _) => f.write_str("the end of the line"),
            (_, None) => f.write_str("the end of the file"),
            (_, Some(mark)) if self.is_stray() => {
                write!(f, "the character U+{:04X}", u32::from(mark))
            }
            _ => {
                let visible = |c: char| {
                    if c.is_control() {
                        c.escape_debug().to_string()
                    } else {
                        c.into()
                    }
                };
                let shown: String = self.text.chars().take(SHOWN).map(visible).collect();
                write!(
                    f,
                    "`{shown}{}`",
                    if self.text.chars().nth(SHOWN).is_some() {
                        "..."
                    } else {
                        ""
                    }
                )
            }
        }
    }
}

/// Whether `text` can name a kernel, variable, array or label.
pub fn is_name(text: &str) -> bool {
    let token = scan(text, 0);
    token.kind == Kind::Word && token.text == text && !text.contains(['.', '@'])
}

/// The token that starts at or after byte `at`.
fn scan(text: &str, mut at: usize) -> Token<'_> {
    let bytes = text.as_bytes();
    let skip = |from: usize, keep: fn(&u8) -> bool| {
        from + bytes[from..].iter().take_while(|b| keep(b)).count()
    };
    let in_line = |byte: &u8| !matches!(byte, b'\n' | b'\r');
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.');
    at = skip(at, |byte| matches!(byte, b' ' | b'\t'));
    if bytes[at..].starts_with(b"//") {
        at = skip(at, in_line);
    }
    let (kind, end) = match bytes[at..] {
        [] => (Kind::End, at),
        [b'\n' | b'\r', ..] => (Kind::Newline, at + 1),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'@', ..] => {
            let end = skip(at + 1, in_word);
            let reserved = matches!(&text[at..end], "true" | "false" | "inf" | "nan");
            (if reserved { Kind::Literal } else { Kind::Word }, end)
        }
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9' | b'a'..=b'z', ..] => {
            let end = skip(at + 1, in_word);
            let signed_exponent = matches!(bytes[end - 1..], [b'e' | b'E', b'+' | b'-', ..]);
            let goes_on = signed_exponent && !text[at..end].contains('x');
            (
                Kind::Literal,
                if goes_on { skip(end + 1, in_word) } else { end },
            )
        }
        [b'"', ..] => {
            let (mut end, mut escaped, mut closed) = (at + 1, false, false);
            while let Some(&byte) = bytes.get(end).filter(|byte| !closed && in_line(byte)) {
                (end, closed, escaped) =
                    (end + 1, byte == b'"' && !escaped, byte == b'\\' && !escaped);
            }
            (Kind::String, end)
        }
        _ => (Kind::Mark, text.ceil_char_boundary(at + 1)),
    };
    Token {
        kind,
        text: &text[at..end],
        start: at as u32,
    }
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
        let (token, mut words) = (self.take(), Vec::new());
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
        let (mut rest, mut string) = (&token.text[1..], String::new());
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

const ESCAPES: [(char, char); 4] = [('"', '"'), ('\\', '\\'), ('n', '\n'), ('t', '\t')];

/// The character that `text` stands for after a backslash, and what follows it.
fn unescape(text: &str) -> Option<(char, &str)> {
    if let Some(code) = text.strip_prefix("u{") {
        let (digits, rest) = code.split_once('}').filter(|_| !code.starts_with('+'))?;
        return Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest));
    }
    ESCAPES
        .iter()
        .find_map(|&(letter, meaning)| Some((meaning, text.strip_prefix(letter)?)))
}

/// `text` as a string token, in printable ASCII.
pub fn quote(text: &str) -> String {
    let spell = |c: char| match ESCAPES.iter().find(|escape| escape.1 == c) {
        Some((letter, _)) => format!("\\{letter}"),
        None if c == ' ' || c.is_ascii_graphic() => c.into(),
        None => c.escape_unicode().to_string(),
    };
    format!("\"{}\"", text.chars().map(spell).collect::<String>())
}
