//! Keeps `docs/sfir.md` true to the tables of operations and to the limits.

use super::{read, text_of};
use crate::text::words::{Verb, is_stable, operation_names};
use wavejit_ir::{Class, Op, OpInfo, Operand, WaveOp, limits, math};

fn manual() -> String {
    text_of("docs/sfir.md")
}

fn row(name: &str, info: &OpInfo, note: &str) -> String {
    let shown = |operand: &Operand| match (*operand, info.class) {
        (Operand::Is(ty), _) | (Operand::Same, Class::Only(ty)) => ty.name(),
        (Operand::Same, _) => "T",
        (Operand::Signed, _) => "signed",
        (Operand::Unsigned, _) => "unsigned",
        (Operand::Floating, _) => "float",
    };
    let class = match info.class {
        Class::Any => "any",
        Class::Number => "number",
        Class::Int => "integer",
        Class::Bits => "integer, bool",
        Class::Float => "float",
        Class::Only(_) => "",
    };
    let operands: Vec<_> = info.operands.iter().map(shown).collect();
    format!(
        "| `{name}` | {} → {} | {class} | {}{note} |\n",
        operands.join(", "),
        shown(&info.result),
        info.doc
    )
}

#[test]
fn tables_are_the_operation_tables() {
    let error =
        |op| math::error_bound(op).map_or(String::new(), |bound| format!(": within {bound} ulp"));
    let pure = Op::ALL
        .iter()
        .map(|&op| row(Verb::Pure(op).name(), op.info(), &error(op)));
    let wave = WaveOp::ALL
        .iter()
        .map(|&op| row(Verb::Wave(op).name(), op.info(), ""));
    for rows in [pure.collect::<String>(), wave.collect()] {
        assert!(
            manual().contains(&format!("|---|\n{rows}\n")),
            "docs/sfir.md needs this table:\n{rows}"
        );
    }
}

#[test]
fn every_operation_is_described() {
    let manual = manual();
    let described = |name: &str| {
        ["`", " "]
            .iter()
            .any(|end| manual.contains(&format!("`{name}{end}")))
    };
    assert_eq!(
        operation_names()
            .filter(|name| !described(name))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn frozen_samples_have_exactly_the_stable_operations() {
    let files = std::fs::read_dir(super::in_project("tests/files/frozen")).unwrap();
    let text: String = files
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let used = |name| text.split([' ', '.', '\n']).any(|word| word == name);
    assert_eq!(
        operation_names()
            .filter(|&name| is_stable(name) != used(name))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn limits_are_stated() {
    let manual = manual().replace(',', "");
    for (what, limit) in [
        ("Bytes in a file", crate::text::MAX_BYTES),
        ("Operations in a kernel", limits::MAX_INSTS),
        ("Depth of nesting", limits::MAX_DEPTH),
        (
            "Variables carried by a kernel's jumps",
            limits::MAX_JUMP_VALUES,
        ),
        ("Bytes of arguments", limits::MAX_KERNARG_BYTES as usize),
        ("Bytes of group memory", limits::MAX_GROUP_BYTES as usize),
        (
            "Bytes of private memory",
            limits::MAX_PRIVATE_BYTES as usize,
        ),
        (
            "Work-items in a workgroup",
            limits::MAX_WORKGROUP_ITEMS as usize,
        ),
        ("Lanes in a wave", limits::MAX_WAVE_SIZE as usize),
    ] {
        let stated = |line: &str| {
            line.starts_with(&format!("| {what}")) && line.ends_with(&format!("| {limit} |"))
        };
        assert!(manual.lines().any(stated), "{what}: {limit}");
    }
}

#[test]
fn examples_are_accepted() {
    let manual = manual();
    let examples: Vec<_> = manual
        .split("```sfir\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0)
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        read(example).unwrap_or_else(|error| panic!("{error}\n{example}"));
    }
}
