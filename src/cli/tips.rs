//! Advice for the mistakes that come of knowing other tools, where the usual message would mislead.

use crate::{Error, ErrorKind};
use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue};
use std::path::Path;

/// Replaces clap's guess, which goes by spelling, where the word itself says what was meant.
pub fn for_usage(mut error: clap::Error) -> clap::Error {
    let word = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (flag, command) = (
        word(ContextKind::InvalidArg),
        word(ContextKind::InvalidSubcommand),
    );

    let tip = match flag.as_str() {
        "--kernel" => "--entry NAME chooses one of a file's kernels".into(),
        "--block" => "a block is a workgroup here: <<<G, W>>> is --groups G --workgroup W".into(),
        _ if command.contains('/') => {
            format!(
                "run a program with `wavejit exec -- {command}`, or a kernel with `wavejit run`"
            )
        }
        _ => return error,
    };

    // The usage line is built round the guess.
    error.remove(ContextKind::Usage);
    error.remove(ContextKind::SuggestedArg);
    let tips = ContextValue::StyledStrs(vec![StyledStr::from(tip)]);
    error.insert(ContextKind::Suggested, tips);
    error
}

/// Says what to do with source code, which fails to load as if it were wrong SFIR.
pub fn for_load(error: Error, file: &Path) -> Error {
    let advice = match file.extension().and_then(|extension| extension.to_str()) {
        Some("hip" | "cu" | "cpp") => {
            "give it what `hipcc --genco` makes, or run the whole program with `wavejit exec`"
        }
        Some("cl") => "give it what `clang --target=amdgcn-amd-amdhsa -mcpu=gfx1201` makes",
        Some("py") => "run Triton with `wavejit exec -- python3 FILE`",
        _ => return error,
    };
    match error.kind() {
        ErrorKind::Program => error.note(format!("wavejit compiles no source code; {advice}")),
        _ => error,
    }
}
