//! Finds where the next token starts and ends, and what kind it is.

use super::{Kind, Token};

/// The words that are literals, and so cannot be names.
const RESERVED: [&str; 4] = ["true", "false", "inf", "nan"];

/// The token that starts at or after byte `from`.
pub fn scan(text: &str, from: usize) -> Token<'_> {
    let bytes = text.as_bytes();
    let mut start = skip_while(bytes, from, |byte| matches!(byte, b' ' | b'\t'));
    if bytes[start..].starts_with(b"//") {
        start = skip_while(bytes, start, is_in_line);
    }

    let (kind, end) = match bytes[start..] {
        [] => (Kind::End, start),
        [b'\n' | b'\r', ..] => (Kind::Newline, start + 1),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'@', ..] => {
            let end = skip_while(bytes, start + 1, is_in_word);
            if RESERVED.contains(&&text[start..end]) {
                (Kind::Literal, end)
            } else {
                (Kind::Word, end)
            }
        }
        // A letter may follow the minus sign, as in `-inf`.
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9' | b'a'..=b'z', ..] => {
            (Kind::Literal, end_of_number(bytes, start))
        }
        [b'"', ..] => (Kind::String, end_of_string(bytes, start)),
        _ => (Kind::Mark, text.ceil_char_boundary(start + 1)),
    };
    Token {
        kind,
        text: &text[start..end],
        start: start as u32,
    }
}

fn is_in_line(byte: u8) -> bool {
    !matches!(byte, b'\n' | b'\r')
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.')
}

/// The position of the first byte from `from` on that `skip` does not hold for.
fn skip_while(bytes: &[u8], from: usize, skip: impl Fn(u8) -> bool) -> usize {
    from + bytes[from..].iter().take_while(|&&byte| skip(byte)).count()
}

fn end_of_number(bytes: &[u8], start: usize) -> usize {
    let end = skip_while(bytes, start + 1, is_in_word);

    // The sign belongs to `1e-3`, but not to `0x1e+i`, where `e` is a digit.
    let at_signed_exponent = matches!(bytes[end - 1..], [b'e' | b'E', b'+' | b'-', ..]);
    if at_signed_exponent && !bytes[start..end].contains(&b'x') {
        return skip_while(bytes, end + 1, is_in_word);
    }
    end
}

/// Just after the closing quote or, if there is none, the end of the line.
fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let mut end = start + 1;
    let mut is_escaped = false;
    while let Some(&byte) = bytes.get(end)
        && is_in_line(byte)
    {
        end += 1;
        if byte == b'"' && !is_escaped {
            break;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    end
}
