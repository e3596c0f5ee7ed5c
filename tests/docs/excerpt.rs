//! Compares what a page shows of an output with the output itself.

/// Stands for whatever the page leaves out.
const GAP: &str = "...";

/// The letters with which the compiler's listings name blocks, checks, values and registers.
const NAME_LETTERS: [char; 8] = ['b', 'c', 'q', 'r', 's', 'v', 'w', 'x'];

/// Whether the number counts in a name such as `r7`. One more register anywhere in a plan changes
/// all the later ones.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Numbering {
    #[default]
    Exact,
    Any,
}

pub fn matches(shown: &[&str], output: &str, numbering: Numbering) -> bool {
    let prepare = |line: &str| match numbering {
        Numbering::Exact => line.trim_end().to_owned(),
        Numbering::Any => without_numbering(line.trim_end()),
    };
    let shown: Vec<_> = shown.iter().copied().map(prepare).collect();
    let real: Vec<_> = output.trim_end().lines().map(prepare).collect();
    lines_match(&shown, &real)
}

fn without_numbering(line: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let mut result = String::new();
    for piece in line.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let number = word.strip_prefix(NAME_LETTERS);
        match number.filter(|number| number.parse::<u32>().is_ok()) {
            Some(number) => result.push_str(&piece.replacen(number, "#", 1)),
            None => result.push_str(piece),
        }
    }
    result
}

fn lines_match(shown: &[String], real: &[String]) -> bool {
    match (shown, real) {
        ([], _) => real.is_empty(),
        ([gap, rest @ ..], _) if gap.trim() == GAP => {
            (0..=real.len()).any(|skipped| lines_match(rest, &real[skipped..]))
        }
        ([first, rest @ ..], [real_first, real_rest @ ..]) => {
            line_matches(first, real_first) && lines_match(rest, real_rest)
        }
        (_, []) => false,
    }
}

fn line_matches(shown: &str, real: &str) -> bool {
    let Some((before, after)) = shown.split_once(GAP) else {
        return shown == real;
    };
    let Some(rest) = real.strip_prefix(before) else {
        return false;
    };
    let mut ends = (0..=rest.len()).filter_map(|skipped| rest.get(skipped..));
    ends.any(|end| line_matches(after, end))
}

#[test]
fn only_gaps_and_numbering_may_differ() {
    let output = "b0:\n  r1 = add.u32 r0, 4\n  return\n";
    let exactly = |shown: &[&str]| matches(shown, output, Numbering::Exact);
    assert!(exactly(&["...", "  r1 = ..., 4", "..."]));
    assert!(!exactly(&["...", "  r1 = ..., 4"]));
    assert!(!exactly(&["...", "  return", "...", "b0:", "..."]));
    assert!(!exactly(&["b1:", "..."]));

    let renumbered = |line| matches(&["...", line, "..."], output, Numbering::Any);
    assert!(renumbered("  r12 = add.u32 r7, 4"));
    assert!(!renumbered("  r1 = add.u64 r0, 4"));
    assert!(!renumbered("  r1 = add.u32 r0, 8"));
}
