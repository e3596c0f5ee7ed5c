//! Tests that each optimisation does its work. A wrong result shows in any test, but an
//! optimisation that stops matching only loses speed.
//!
//! `passes/NAME.sfir` tests the optimisation that `--disable NAME` switches off. Beside its runs,
//! it has comments about what `wavejit inspect` prints:
//!
//! ```text
//! // inspect: --entry k --emit optimised       flags of `wavejit inspect`
//! // has: shl                                  some line has this text
//! // lacks: select                             no line has it
//! // fewer: load                               fewer lines have it than with the optimisation off
//! // more: fma                                 more lines do
//! ```
//!
//! After each `inspect`, some expectation must fail with the optimisation off. All of this must
//! hold at every width of vectors, unless the flags have `--target aarch64`, which any host can
//! show, or a `--vector-bits`, which is left out on a host that lacks it.

use crate::{at_each_width, wavejit};
use std::path::{Path, PathBuf};
use wavejit_jit::Optimisation;

/// One `// inspect:` comment, and the expectations after it.
struct Inspection<'a> {
    line: usize,
    flags: &'a str,
    expectations: Vec<Expectation<'a>>,
}

struct Expectation<'a> {
    comment: &'a str,
    text: &'a str,
    /// Is given the number of lines that have the text, and that number with the optimisation off.
    holds: fn(usize, usize) -> bool,
}

impl Expectation<'_> {
    fn is_met(&self, output: &str, when_off: &str) -> bool {
        let count = |output: &str| {
            let lines = output.lines();
            lines.filter(|line| line.contains(self.text)).count()
        };
        (self.holds)(count(output), count(when_off))
    }
}

fn inspections(source: &str) -> Vec<Inspection<'_>> {
    let mut found: Vec<Inspection> = Vec::new();
    for (line, comment) in (1..).zip(source.lines()) {
        let Some((key, text)) = comment.split_once(": ") else {
            continue;
        };
        let holds: fn(usize, usize) -> bool = match key {
            "// inspect" => {
                found.push(Inspection {
                    line,
                    flags: text,
                    expectations: Vec::new(),
                });
                continue;
            }
            "// has" => |count, _| count > 0,
            "// lacks" => |count, _| count == 0,
            "// fewer" => |count, when_off| count < when_off,
            "// more" => |count, when_off| count > when_off,
            _ => continue,
        };

        let inspection = found.last_mut().expect("an `inspect` comes first");
        inspection.expectations.push(Expectation {
            comment,
            text,
            holds,
        });
    }
    found
}

/// What `wavejit inspect` prints.
pub fn inspect(file: &Path, flags: &str) -> String {
    let flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
    let output = wavejit("inspect", file, &flags);
    assert!(output.status.success(), "{}: {output:?}", file.display());
    String::from_utf8(output.stdout).unwrap()
}

/// What is wrong with the tests of one optimisation.
fn failures_of(name: &str) -> Vec<String> {
    let file = PathBuf::from(format!("tests/files/passes/{name}.sfir"));
    let source = std::fs::read_to_string(&file).unwrap_or_default();
    let inspections = inspections(&source);
    if inspections.is_empty() {
        return vec![format!("{} needs an `// inspect:` test", file.display())];
    }

    let mut failures = Vec::new();
    for inspection in inspections {
        let flags: Vec<_> = inspection
            .flags
            .split_whitespace()
            .map(String::from)
            .collect();
        for flags in at_each_width(&flags) {
            let flags = flags.join(" ");
            let place = format!("{}:{}: {flags}", file.display(), inspection.line);
            let output = inspect(&file, &flags);
            let when_off = inspect(&file, &format!("{flags} --disable {name}"));

            let mut needs_optimisation = false;
            for expectation in &inspection.expectations {
                if !expectation.is_met(&output, &when_off) {
                    let comment = expectation.comment;
                    failures.push(format!("{place}: `{comment}` fails on:\n{output}"));
                }
                needs_optimisation |= !expectation.is_met(&when_off, &when_off);
            }
            if !needs_optimisation {
                failures.push(format!("{place}: this holds with `{name}` off too"));
            }
        }
    }
    failures
}

#[test]
fn each_optimisation_does_its_work() {
    let names = Optimisation::ALL.iter().map(|each| each.name());
    let failures: Vec<_> = names.flat_map(failures_of).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
