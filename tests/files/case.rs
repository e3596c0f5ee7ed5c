//! Reads the launches and expectations in a file's comments.

use std::path::Path;

#[derive(Clone)]
pub enum Expectation {
    Success,
    Buffer(usize, String),
    Fault {
        kind: String,
        work_item: Option<serde_json::Value>,
        statement: Option<String>,
    },
    Refusal(String),
    /// Each finding's kind, and the statements at its one or two places.
    Findings(Vec<(String, Vec<String>)>),
}

pub struct Case {
    pub line: usize,
    pub flags: Vec<String>,
    pub expectations: Vec<Expectation>,
}

pub fn read(file: &Path) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    // Runs with no expectation between them share those that follow. This is the first of them.
    let mut first_sharing = 0;
    for (line, text) in (1..).zip(std::fs::read_to_string(file).unwrap().lines()) {
        let Some(comment) = text.strip_prefix("// ") else {
            continue;
        };
        if let Some(flags) = comment.strip_prefix("run: ") {
            if cases
                .last()
                .is_some_and(|case| !case.expectations.is_empty())
            {
                first_sharing = cases.len();
            }
            cases.push(Case {
                line,
                flags: flags.split_whitespace().map(String::from).collect(),
                expectations: Vec::new(),
            });
        } else if let Some(expectation) = expectation(comment) {
            assert!(
                !cases.is_empty(),
                "{}:{line}: an expectation before any run",
                file.display()
            );
            for case in &mut cases[first_sharing..] {
                case.expectations.push(expectation.clone());
            }
        }
    }

    let complete = cases
        .last()
        .is_some_and(|case| !case.expectations.is_empty());
    assert!(
        complete,
        "{} needs a run, and an expectation after its last",
        file.display()
    );
    cases
}

/// What a comment expects. None if it is only a comment.
fn expectation(comment: &str) -> Option<Expectation> {
    let expectation = match comment.split_once(": ").unwrap_or((comment, "")) {
        ("succeeds", "") => Expectation::Success,
        ("finds nothing", "") => Expectation::Findings(Vec::new()),
        ("finds", findings) => Expectation::Findings(findings.split("; ").map(finding).collect()),
        ("refused", words) => Expectation::Refusal(words.into()),
        ("fault", text) => fault(text),
        (key, values) => {
            let position = key.strip_prefix("arg ")?.parse().unwrap();
            Expectation::Buffer(position, values.into())
        }
    };
    Some(expectation)
}

/// Reads `KIND[: STATEMENT[ after STATEMENT]]`.
fn finding(text: &str) -> (String, Vec<String>) {
    let (kind, places) = split_off(text, ": ");
    let statements = match places {
        Some(places) => places.split(" after ").map(String::from).collect(),
        None => Vec::new(),
    };
    (kind.into(), statements)
}

/// Reads `KIND[ at X, Y, Z][: STATEMENT]`.
fn fault(text: &str) -> Expectation {
    let (head, statement) = split_off(text, ": ");
    let (kind, work_item) = split_off(head, " at ");
    Expectation::Fault {
        kind: kind.into(),
        work_item: work_item.map(|id| format!("[{id}]").parse().unwrap()),
        statement: statement.map(String::from),
    }
}

/// What comes before `separator`, and what comes after it if it is there.
fn split_off<'a>(text: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
    text.split_once(separator)
        .map_or((text, None), |(head, rest)| (head, Some(rest)))
}
