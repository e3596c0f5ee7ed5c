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
            cases[first_sharing..]
                .iter_mut()
                .for_each(|case| case.expectations.push(expectation.clone()));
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

fn expectation(comment: &str) -> Option<Expectation> {
    Some(match comment.split_once(": ").unwrap_or((comment, "")) {
        ("succeeds", "") => Expectation::Success,
        ("finds nothing", "") => Expectation::Findings(Vec::new()),
        ("finds", findings) => {
            let finding = |text: &str| {
                let (kind, statements) = split_off(text, ": ");
                (
                    kind.into(),
                    statements
                        .iter()
                        .flat_map(|both| both.split(" after "))
                        .map(String::from)
                        .collect(),
                )
            };
            Expectation::Findings(findings.split("; ").map(finding).collect())
        }
        ("refused", words) => Expectation::Refusal(words.into()),
        ("fault", fault) => {
            let (head, statement) = split_off(fault, ": ");
            let (kind, item) = split_off(head, " at ");
            let work_item = item.map(|item| format!("[{item}]").parse().unwrap());
            Expectation::Fault {
                kind: kind.into(),
                work_item,
                statement: statement.map(String::from),
            }
        }
        (key, values) => {
            Expectation::Buffer(key.strip_prefix("arg ")?.parse().unwrap(), values.into())
        }
    })
}

fn split_off<'a>(text: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
    text.split_once(separator)
        .map_or((text, None), |(head, rest)| (head, Some(rest)))
}
