//! Tests of reading and printing. What kernels compute is tested by the files under `tests/files`.

mod manual;
mod matrix;

use super::*;
use std::path::{Path, PathBuf};
use wavejit_ir::limits::MAX_DEPTH;
use wavejit_ir::*;

fn read(text: &str) -> Result<Vec<Kernel>, Error> {
    parse(Arc::new(Source::new("test.sfir", text)))
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn text_of(path: &str) -> String {
    std::fs::read_to_string(in_project(path)).unwrap()
}

fn samples() -> Vec<String> {
    let folders = [
        "benches/kernels",
        "tests/files/language",
        "tests/files/known",
        "tests/files/frozen",
    ];
    let entries = folders
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(in_project(folder)).unwrap());
    let mut texts: Vec<_> = entries
        .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
        .collect();
    texts.sort();
    texts
}

fn printed(text: &str) -> String {
    read(text)
        .unwrap()
        .iter()
        .map(print)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Prints `kernel`, reads it back, and checks that it asks the same of a launch.
fn reread(kernel: &Kernel) -> Kernel {
    let text = print(kernel);
    let again = read(&text)
        .unwrap_or_else(|error| panic!("{error}\n{text}"))
        .remove(0);
    let demands = |kernel: &Kernel| {
        let mut signature = kernel.signature.clone();
        signature
            .params
            .iter_mut()
            .for_each(|param| param.name.clear());
        let arrays: Vec<_> = kernel
            .arrays
            .iter()
            .map(|array| (array.sharing, array.bytes, array.extent))
            .collect();
        (kernel.name.clone(), signature, arrays, kernel.whole_waves)
    };
    assert_eq!(demands(&again), demands(kernel), "{text}");
    again
}

#[test]
fn mistakes_are_pointed_at() {
    let report = |case: &str| {
        let whole = case.starts_with("sfir") || case.starts_with("kernel");
        let wrapped =
            format!("sfir 2\nkernel k(p: *f32, f: f32, u: u32) {{\ngroup tile: f32[4]\n{case}\n}}");
        let text = if whole { case } else { &wrapped };
        let error = read(text).expect_err(case);
        let span = error.span.unwrap();
        let (before, rest) = text.split_at(span.start as usize);
        let before = before.rsplit('\n').next().unwrap();
        let (indent, marks) = (
            " ".repeat(before.chars().count()),
            rest[..span.len()].chars().count().max(1),
        );
        format!(
            "{before}{}\n{indent}{} {}\n",
            rest.lines().next().unwrap_or(""),
            "^".repeat(marks),
            error.message
        )
    };
    let cases = include_str!("tests/mistakes.txt")
        .trim_end()
        .split("\n---\n");
    insta::assert_snapshot!(cases.map(report).collect::<String>());
}

#[test]
fn printed_text() {
    let files = [
        "benches/kernels/reduce.sfir",
        "tests/files/language/control.sfir",
        "tests/files/language/unstable.sfir",
    ];
    insta::assert_snapshot!(files.map(|file| printed(&text_of(file))).join("\n"));
}

/// What no text gives rise to: names that are not names, and operands that have only the right
/// width.
#[test]
fn printed_text_of_an_untidy_kernel() {
    let mut b = Builder::new("a \"b\"\n\u{1b}[0m é");
    let param = |name: &str, offset, size, kind| Param {
        name: name.into(),
        offset,
        size,
        kind,
    };
    b.signature.params = vec![
        param("v0", 0, 8, ParamKind::Buffer(Some(Cell::F32))),
        param("lane_id", 8, 4, ParamKind::Scalar(Cell::F32)),
        param("", 13, 2, ParamKind::Bytes(Some(Cell::I16))),
        param("arg0", 16, 4, ParamKind::GroupOffset { align: 16 }),
    ];
    b.signature.kernarg_bytes = 64;
    let array = Array {
        name: "nan".into(),
        sharing: Sharing::Group,
        element: Cell::F32,
        bytes: 7,
        extent: Extent::AtLeast,
    };
    let array = Space::Array(b.array(array));
    let (pointer, float) = (b.load_kernarg(Cell::U64, 0), b.load_kernarg(Cell::F32, 8));
    let (lane, payload) = (b.query(Query::LaneId), b.constant(Type::I32, 0x7f80_0001));
    let sum = b.op(Op::Add, Type::F32, &[lane, payload]);
    b.op(Op::Neg, Type::F64, &[pointer]);
    b.store(
        Access::element(Space::Global, Cell::I8, Some(pointer), float, Type::I32),
        sum,
    );
    b.store(
        Access::element(array, Cell::F32, None, payload, Type::I32),
        payload,
    );
    b.load(Access::element(
        Space::Global,
        Cell::U8,
        None,
        pointer,
        Type::U64,
    ));
    b.load(Access {
        base: None,
        ..Access::at(Space::Global, Cell::U16, pointer)
    });
    b.trap(TrapKind::Unsupported, "// \"x\"\r\n}");
    let kernel = b.finish(Arc::default()).unwrap();
    assert_eq!(reread(&kernel).traps, kernel.traps);
    insta::assert_snapshot!(print(&kernel));
}

#[test]
fn every_literal_reads_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for ty in Type::ALL {
        let edges = (0..64).flat_map(|shift| [1 << shift, (1 << shift) - 1, u64::MAX << shift]);
        for bits in edges
            .chain((0..5000).map(|_| random.u64(..)))
            .map(|bits: u64| bits & ty.mask())
        {
            match literal::spell(bits, ty) {
                Some(text) => {
                    assert_eq!(
                        literal::bits(Tokens::new(&text).take(), ty).ok(),
                        Some(bits),
                        "{text}"
                    )
                }
                None => assert!(ty.float_value(bits).is_nan()),
            }
        }
    }
}

#[test]
fn line_ends_and_tabs_change_nothing() {
    for text in samples() {
        let (clean, tabbed) = (printed(&text), text.replace("  ", "\t"));
        for variant in [
            text.replace('\n', " \r\n"),
            text.replace('\n', "\r"),
            tabbed,
            text.trim_end().into(),
        ] {
            assert_eq!(printed(&variant), clean);
        }
    }
}

#[test]
fn mutated_text_is_refused_in_place_or_prints_and_reads_back() {
    let samples = samples();
    let pieces = |text| str::split_inclusive(text, [' ', '\n', '[', ']', '(', ')', ',', ':', '.']);
    let odd = [
        "\"",
        "\\u{",
        "é",
        "\0",
        "-",
        "{",
        "}",
        "\u{feff}",
        "99999999999999999999999",
        "0x",
        "1e",
        "@",
        "*",
    ];
    let stock: Vec<_> = samples
        .iter()
        .flat_map(|text| text.lines())
        .filter(|line| !line.starts_with("//"))
        .flat_map(pieces)
        .collect();
    let mut random = fastrand::Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut text: Vec<_> = pieces(random.choice(&samples).unwrap()).collect();
        for _ in 0..random.usize(1..4) {
            let [at, other] = [(); 2].map(|()| random.usize(..text.len()));
            match random.u8(..12) {
                0 => text.truncate(at + 1),
                1 | 2 => text.insert(at, random.choice(odd).unwrap()),
                3 | 4 => text[at] = "",
                5..=8 => text[at] = text[other],
                _ => text[at] = random.choice(&stock).unwrap(),
            }
        }
        let text = text.concat();
        match read(&text) {
            Ok(kernels) => accepted += kernels.iter().map(reread).count(),
            Err(Error { message, span, .. }) => {
                let span = span.unwrap();
                assert!(
                    text.get(span.start as usize..span.end as usize).is_some(),
                    "{message}\n{text}"
                );
                assert!(!message.contains("internal error"), "{message}\n{text}");
            }
        }
    }
    assert!(accepted > 1000, "only {accepted} mutants were accepted");
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| {
        format!(
            "sfir 2\nkernel k() {{\n{}{}}}",
            "if true {\n".repeat(depth),
            "}\n".repeat(depth)
        )
    };
    let chained = |depth| {
        format!(
            "sfir 2\nkernel k() {{\n{}{{}}\n}}",
            "if true {} else ".repeat(depth)
        )
    };
    for make in [&nested as &dyn Fn(usize) -> String, &chained] {
        reread(&read(&make(MAX_DEPTH)).unwrap()[0]);
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert_eq!(
                read(&make(depth)).unwrap_err().message,
                "control flow nests more than 512 deep"
            );
        }
    }
}

#[test]
fn size_is_limited() {
    let error = read(&" ".repeat(MAX_BYTES + 1)).unwrap_err();
    assert_eq!(
        error.message,
        "the file has 134217729 bytes; the limit is 134217728"
    );
}

/// Were each jump to carry each of these variables, the kernel would be past the limit on jumps.
#[test]
fn jumps_do_not_carry_the_variables_of_inner_scopes() {
    let step =
        |n| format!("a{n} = u\nif c {{ a{n} = 0 }}\nstore p[0], a{n}\nif c {{ continue }}\n");
    let steps: String = (0..5000).map(step).collect();
    let kernels = read(&format!(
        "sfir 2\nkernel k(p: *u32, u: u32) {{\nc = eq u, 0\nloop {{\n{steps}}}\n}}"
    ))
    .unwrap();
    kernels[0]
        .body
        .each_exit(&mut |exit| assert!(exit.args().len() <= 1));
}
