//! What is accepted, what is refused and where, and what is tracked at run time.

use super::*;
use softgpu_functional::load_program_str;
use wavejit_ir::{Cell, ParamKind};

const HEAD: &str = r#""schema": "softgpu-sfir-v1", "fidelity": "functional", "note": "not_gfx1201_isa_emulation",
    "name": "k\u00e9", "source_provenance": "a \" and a \\""#;

fn document(extra: &str, operations: &str) -> String {
    format!(r#"{{{HEAD}, {extra} "body": [{operations} {{"op": "ret"}}]}}"#)
}

fn read(text: &str) -> Result<Kernel, Error> {
    parse(Arc::new(Source::new("k.json", text)))
}

fn nested(depth: usize) -> String {
    document(
        "",
        &format!(
            "{}{},",
            r#"{"op": "if", "cond": "c", "then_body": ["#.repeat(depth),
            "]}".repeat(depth)
        ),
    )
}

#[test]
fn refusals_point_at_the_cause() {
    let operation = |text: &str| document("", &format!("{text},"));
    for (text, culprit, message) in [
        (
            operation(r#"{"op": "div"}"#),
            r#""div""#,
            "unknown operation",
        ),
        (
            operation(r#"{"op": "lane_id"}"#),
            r#"{"op": "lane_id"}"#,
            "lacks the field `dst`",
        ),
        (
            operation(r#"{"op": "lane_id", "dst": 7}"#),
            "7",
            "`dst` must be a string",
        ),
        (
            operation(r#"{"op": "lane_id", "dst": "a", "d\u0073t": "b"}"#),
            r#""d\u0073t""#,
            "given twice",
        ),
        (
            operation(r#"{"op": "local_id", "dst": "a", "dim": 3}"#),
            "3",
            "0, 1 or 2",
        ),
        (
            operation(r#"{"op": "const", "dst": "a", "ty": "f32", "value": 1}"#),
            r#""f32""#,
            r#""i32", "u32", "u64""#,
        ),
        (
            operation(r#"{"op": "const", "dst": "a", "ty": "u64", "value": 1.0}"#),
            "1.0",
            "an integer",
        ),
        (
            operation(r#"{"op": "while", "cond": "a", "body": [{"op": "barrier"}]}"#),
            r#"{"op": "barrier"}"#,
            "inside",
        ),
        (
            operation(r#"{"op": "if", "cond": "a", "then_body": [], "else_body": null}"#),
            "null",
            "must be a list",
        ),
        (
            operation("{\"op\"\r\n é}"),
            "é",
            "malformed JSON: expected `:`",
        ),
        (operation("true"), "true", "must be an object"),
        (
            document("", "").replace("ret", "barrier"),
            r#"{"op": "barrier"}"#,
            "must end with",
        ),
        (
            document("", "").replace("-v1", "-v2"),
            r#""softgpu-sfir-v2""#,
            "`schema` must be",
        ),
        (nested(63), "[", "nest more than 127"),
        (
            "[".repeat(100_000) + &"]".repeat(100_000),
            "[",
            "nest more than 127",
        ),
        (String::new(), "", "malformed JSON"),
    ] {
        assert!(load_program_str(&text).is_err(), "{text}");
        let error = read(&text).unwrap_err();
        let span = error.span.clone().unwrap();
        assert!(error.message.contains(message), "{error}");
        assert_eq!(
            &text[span.start as usize..span.end as usize],
            culprit,
            "{error}"
        );
    }
}

#[test]
fn limits() {
    assert!(read(&nested(62)).is_ok() && load_program_str(&nested(62)).is_ok());
    assert_eq!(
        read(&document(r#""group_bytes": 65536,"#, ""))
            .unwrap()
            .arrays[0]
            .bytes,
        65536
    );
    assert!(
        read(&document(r#""group_bytes": 65537,"#, ""))
            .unwrap_err()
            .message
            .contains("0 to 65536")
    );
    assert!(
        read(&" ".repeat(MAX_FILE_BYTES + 1))
            .unwrap_err()
            .message
            .contains("the limit")
    );
}

#[test]
fn the_layout_becomes_parameters_if_it_can() {
    let signature = |offset: u32| {
        let layout = format!(
            r#""kernarg_layout": [{{"name": "x", "offset": 0, "size": 8, "kind": "global_ptr"}},
            {{"name": "short", "offset": 8, "size": 4, "kind": "global_ptr"}},
            {{"name": "n", "offset": {offset}, "size": 4, "kind": "u32"}}],"#
        );
        read(&document(&layout, "")).unwrap().signature
    };
    let kinds: Vec<_> = signature(12)
        .params
        .iter()
        .map(|param| param.kind)
        .collect();
    assert_eq!(
        kinds,
        [
            ParamKind::Buffer(None),
            ParamKind::Bytes(None),
            ParamKind::Bytes(Some(Cell::U32))
        ]
    );
    assert_eq!(signature(12).kernarg_bytes, 16);
    assert_eq!(signature(u32::MAX), Default::default());
}

#[test]
fn only_reads_that_may_fail_are_tested() {
    let (write, use_it) = (
        r#"{"op": "lane_id", "dst": "x"}"#,
        r#"{"op": "if", "cond": "x", "then_body": []}"#,
    );
    let tests = |before: String| {
        let operations =
            format!(r#"{{"op": "lane_id", "dst": "c"}}, {before}, {use_it}, {use_it},"#);
        read(&document("", &operations)).unwrap().traps.len()
    };
    let branch = |then, otherwise| {
        format!(r#"{{"op": "if", "cond": "c", "then_body": [{then}], "else_body": [{otherwise}]}}"#)
    };
    assert_eq!(tests(write.into()), 0);
    assert_eq!(tests(branch(write, write)), 0);
    assert_eq!(tests(branch(write, "")), 1);
    assert_eq!(tests(branch(write, use_it)), 1);
    assert_eq!(
        tests(format!(
            r#"{{"op": "while", "cond": "c", "body": [{write}]}}"#
        )),
        1
    );
}

#[test]
fn mutated_documents_are_accepted_exactly_when_the_reference_accepts_them() {
    const SPLICES: [&str; 22] = [
        "",
        "0",
        "2",
        "18",
        "-1",
        "-0",
        "256",
        "4294967296",
        "9223372036854775808",
        "1e2",
        "null",
        "[]",
        "{}",
        ",",
        "\"",
        "\\",
        "é",
        "\"ret\"",
        "\"barrier\"",
        "\"body\"",
        "{\"u32\": null}",
        "[\"wave_id\", \"w\"]",
    ];
    let original = document(
        r#""group_bytes": 8, "unknown": [{}], "kernarg_layout": [{"name": "p", "offset": 0, "size": 8, "kind": ""}, ["q", 8, 4, ""]],"#,
        r#"{"op": "const", "dst": "a", "ty": "i32", "value": -5}, {"dim": 1, "dst": "b", "op": "global_id", "body": 1},
        {"op": "kernarg_load", "dst": "p", "offset": 0, "ty": {"u64": null}}, {"op": "barrier"},
        {"op": "if", "cond": "a", "else_body": [{"op": 4, "dst": "l"}, {"op": "ret"}], "then_body": [
            {"op": "while", "cond": "b", "body": [["sub", "b", "b", "a", "u32"], ["if", "a", []]]},
            {"op": "store_group", "addr": "p", "src": "l", "ty": "u64"}]},
        {"op": "atomic_add", "dst": "a", "addr": "p", "src": "b", "space": "group", "scope": "device", "order": "acq_rel"},"#,
    );
    let pieces: Vec<_> = original
        .split_inclusive(|c| ",:[]{}".contains(c))
        .flat_map(|piece| {
            let (token, punctuation) = piece.split_at(piece.len() - 1);
            [token, punctuation]
        })
        .filter(|piece| !piece.trim().is_empty())
        .collect();
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut mutant = pieces.clone();
        for _ in 0..rng.u32(..3) {
            let at = rng.usize(..mutant.len());
            match rng.u32(..8) {
                0 => drop(mutant.drain(at..mutant.len().min(at + rng.usize(..6)))),
                1..4 => mutant[at] = rng.choice(&pieces).unwrap(),
                _ => mutant[at] = rng.choice(SPLICES).unwrap(),
            }
        }
        let text = mutant.concat();
        let (ours, theirs) = (read(&text), load_program_str(&text));
        assert_eq!(
            ours.is_ok(),
            theirs.is_ok(),
            "{text}\n{:?}\n{:?}",
            ours.map(drop).map_err(|e| e.message),
            theirs.err()
        );
        match ours {
            Ok(_) => accepted += 1,
            Err(Error { span, .. }) => {
                assert!(
                    span.and_then(|s| text.get(s.start as usize..s.end as usize))
                        .is_some()
                )
            }
        }
    }
    assert!((5_000..15_000).contains(&accepted), "{accepted}");
}
