//! SFIR text, version 2: the reader and the printer. `docs/sfir.md` defines the format.
//!
//! Files are stored, so whatever is accepted today must keep its meaning. That is why the only
//! reserved words are the four literals, why a variable wins over an operation of the same name,
//! and why a literal has no default type: new operations and types can then be added without
//! changing any old file.

mod access;
mod body;
mod declaration;
mod lexer;
mod literal;
mod matrix;
mod operation;
mod print;
mod scope;
mod words;

pub use print::print;

use crate::Error;
use lexer::{Kind, Parsed, Tokens};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use wavejit_ir::{Kernel, Source};

/// The version that [`print()`] writes, and the latest that [`parse`] reads.
pub const VERSION: u32 = 2;
/// Bytes in one file.
pub const MAX_BYTES: usize = 1 << 27;

/// Reads every kernel of a file.
pub fn parse(source: Arc<Source>) -> Result<Vec<Kernel>, Error> {
    if source.text.len() > MAX_BYTES {
        let message = format!(
            "the file has {} bytes; the limit is {MAX_BYTES}",
            source.text.len()
        );
        return Err(Error {
            message,
            source,
            span: None,
        });
    }
    file(&source).map_err(|problem| Error {
        message: problem.message,
        source,
        span: Some(problem.span),
    })
}

fn file(source: &Arc<Source>) -> Parsed<Vec<Kernel>> {
    let mut tokens = Tokens::new(&source.text);
    version(&mut tokens)?;
    kernels(tokens, source).map_err(|problem| problem.or_stray_character(&source.text))
}

fn kernels(mut tokens: Tokens, source: &Arc<Source>) -> Parsed<Vec<Kernel>> {
    let mut kernels = Vec::new();
    let mut names = FxHashSet::default();
    loop {
        tokens.skip_lines();
        if tokens.peek().kind == Kind::End && !kernels.is_empty() {
            return Ok(kernels);
        }

        tokens.expect("kernel")?;
        let token = tokens.peek();
        let name = if token.kind == Kind::String {
            tokens.string()?
        } else {
            tokens.name()?.text.into()
        };
        if !names.insert(name.clone()) {
            return token.refuse(format!("there is already a kernel named {token}"));
        }

        let builder = body::Parser::kernel(&mut tokens, name)?;
        match builder.finish(source.clone()) {
            Ok(kernel) => kernels.push(kernel),
            Err(error) => return token.refuse(error.to_string()),
        }
        tokens.end_of_line()?;
    }
}

fn version(tokens: &mut Tokens) -> Parsed<()> {
    tokens.skip_lines();
    if !tokens.eat("sfir") {
        return tokens
            .peek()
            .unexpected(&format!("the version line `sfir {VERSION}`"));
    }
    let token = tokens.peek();
    match tokens.count(0..=u32::MAX, "a version number")? {
        VERSION => tokens.end_of_line(),
        0 | 1 => token.refuse("SFIR text starts at version 2 (version 1 is JSON); write `sfir 2`"),
        later => token.refuse(format!(
            "this file is SFIR version {later}, and this wavejit reads up to version {VERSION}; \
             upgrade wavejit"
        )),
    }
}

#[cfg(test)]
mod tests;
