//! The order of gfx9's operands, and its modifiers, against what `llvm-mc` prints. The test that all
//! decoders share compares only which registers an instruction names.

use crate::amdgpu::Isa;
use crate::amdgpu::decoded::Operation;
use crate::amdgpu::encoding::tests::{listing, number, registers_of};
use crate::amdgpu::instruction::{Code, Dpp, Instruction, Part, Unit, Unused, has_bit};
use crate::amdgpu::meanings::Meaning;

/// Calls `check` with the words after the mnemonic, for each listed instruction that runs.
fn for_each_instruction(check: impl Fn(Isa, &[&str], &Operation) -> bool) {
    for isa in [Isa::Gfx90a, Isa::Gfx942] {
        for (text, code) in listing(&format!("encodings-{}.txt", isa.name())) {
            let decoded = isa.decode(&code);
            let operation = decoded.unwrap_or_else(|why| panic!("{text}: {why}")).first;
            let words = text.split(' ').skip(1);
            let words: Vec<_> = words.map(|word| word.trim_end_matches(',')).collect();

            if !matches!(operation.row.meaning, Meaning::Unsupported | Meaning::Hint) {
                assert!(check(isa, &words, &operation), "{}: {text}", isa.name());
            }
        }
    }
}

/// Every operand that an instruction may have, in the order in which LLVM writes them.
fn written_order(instruction: &Instruction) -> Vec<Code> {
    let Instruction {
        dst,
        carry,
        src: [a, b, c],
        base,
        scalar_offset,
        record,
        ..
    } = *instruction;

    match instruction.unit {
        Unit::Scalar | Unit::Vector | Unit::Packed => vec![dst, carry, a, b, c],
        Unit::Buffer => vec![b, record, a, base, scalar_offset],
        _ => vec![dst, a, b, c, base, scalar_offset],
    }
}

#[test]
fn operands_are_in_llvms_order() {
    for_each_instruction(|_, words, operation| {
        let mut decoded = written_order(&operation.instruction).into_iter();
        let written = words.iter().filter_map(|word| registers_of(word).next());
        written
            .into_iter()
            .all(|first| decoded.any(|code| code == first))
    });
}

/// What follows `name` and a colon.
fn value<'a>(words: &[&'a str], name: &str) -> Option<&'a str> {
    let mut values = words.iter();
    values.find_map(|word| word.strip_prefix(name)?.strip_prefix(':'))
}

fn number_or_zero(words: &[&str], name: &str) -> i64 {
    value(words, name).and_then(number).unwrap_or(0)
}

/// The bits of a list such as `op_sel:[1,0,1]`, the first of them lowest.
fn flags(words: &[&str], name: &str) -> Option<u8> {
    let list = value(words, name)?.trim_matches(['[', ']']).rsplit(',');
    Some(list.fold(0, |bits, flag| bits << 1 | u8::from(flag == "1")))
}

/// One bit for each source whose word passes `test`.
fn marked_sources(words: &[&str], instruction: &Instruction, test: fn(&str) -> bool) -> u8 {
    let is_marked = |&source: &usize| {
        let is_source = |word: &str| registers_of(word).next() == Some(instruction.src[source]);
        words.iter().any(|word| is_source(word) && test(word))
    };
    (0..3).filter(is_marked).map(|source| 1 << source).sum()
}

#[test]
fn modifiers_of_arithmetic_are_llvms() {
    for_each_instruction(|_, words, operation| {
        let instruction = &operation.instruction;
        let marked = |test| marked_sources(words, instruction, test);
        let neg = flags(words, "neg_lo").unwrap_or(marked(|word| word.starts_with('-')));
        let abs = flags(words, "neg_hi").unwrap_or(marked(|word| word.ends_with('|')));
        let omod = ["mul:2", "mul:4", "div:2"].map(|word| words.contains(&word));

        // LLVM lists the destination's half right after those of the sources that there are.
        let opsel = match value(words, "op_sel") {
            Some("[0,0,1]") if instruction.unit == Unit::Vector => 0b1000,
            _ => flags(words, "op_sel").unwrap_or(0),
        };

        (instruction.neg, instruction.abs, instruction.opsel) == (neg, abs, opsel)
            && flags(words, "op_sel_hi").is_none_or(|bits| bits == instruction.opsel_hi)
            && instruction.clamp == words.contains(&"clamp")
            && [1, 2, 3].map(|code| instruction.omod == code) == omod
    });
}

#[test]
fn sdwa_is_llvms() {
    let name = |part| match part {
        Part::Byte(byte) => format!("BYTE_{byte}"),
        Part::Word(word) => format!("WORD_{word}"),
        Part::Dword => "DWORD".into(),
    };

    for_each_instruction(|_, words, operation| {
        let instruction = &operation.instruction;
        let Some(sdwa) = instruction.sdwa else {
            return value(words, "src0_sel").is_none();
        };

        let parts = [sdwa.destination, sdwa.sources[0], sdwa.sources[1]];
        let written = ["dst_sel", "src0_sel", "src1_sel"].map(|key| value(words, key));
        let extended = marked_sources(words, instruction, |word| word.starts_with("sext"));
        let unused = match sdwa.unused {
            Unused::Zeros => "UNUSED_PAD",
            Unused::Sign => "UNUSED_SEXT",
            Unused::Kept => "UNUSED_PRESERVE",
        };
        parts.map(name) == written.map(|part| part.unwrap_or("DWORD"))
            && value(words, "dst_unused").unwrap_or("UNUSED_PAD") == unused
            && sdwa.extends_sign == [0, 1].map(|source| has_bit(extended, source))
    });
}

#[test]
fn dpp_is_llvms() {
    const CONTROLS: [(&str, u16); 6] = [
        ("row_shr:1", 0x111),
        ("wave_shr:1", 0x138),
        ("row_mirror", 0x140),
        ("row_bcast:31", 0x143),
        ("row_newbcast:1", 0x151),
        ("row_newbcast:3", 0x153),
    ];

    for_each_instruction(|_, words, operation| {
        let control = CONTROLS.iter().find(|(word, _)| words.contains(word));
        let written = control.map(|&(_, control)| Dpp::Row {
            control,
            fetch_inactive: false,
            zero_invalid: words.contains(&"bound_ctrl:1"),
            row_mask: number_or_zero(words, "row_mask") as u8,
            bank_mask: number_or_zero(words, "bank_mask") as u8,
        });
        operation.instruction.dpp == written
    });
}

#[test]
fn broadcasts_of_matrices_are_llvms() {
    for_each_instruction(|_, words, operation| {
        let broadcast = operation.instruction.broadcast;
        let field = |name| number_or_zero(words, name) as u8;

        // A product of f64s negates its sources by the bits of `blgp`.
        let blgp = flags(words, "neg").unwrap_or(field("blgp"));
        [broadcast.cbsz, broadcast.abid, broadcast.blgp] == [field("cbsz"), field("abid"), blgp]
    });
}

#[test]
fn cache_bits_give_the_scopes_of_llvms_memory_model() {
    for_each_instruction(|isa, words, operation| {
        let instruction = &operation.instruction;
        let has = |word| words.contains(&word);
        let scope = match isa {
            Isa::Gfx942 => u8::from(has("sc0")) + 2 * u8::from(has("sc1")),
            _ => 2 * u8::from(has("glc") && !has("slc")),
        };

        instruction.scope == scope
            && instruction.returns == (has("sc0") || has("glc"))
            && instruction.to_group == (has("lds") || operation.name.contains("_load_lds_"))
    });
}

#[test]
fn immediates_are_extended_as_their_types_are() {
    let decode = |dwords: &[u32]| {
        let code: Vec<_> = dwords
            .iter()
            .flat_map(|dword| dword.to_le_bytes())
            .collect();
        Isa::Gfx942.decode(&code).unwrap().first.instruction
    };

    // `s_cmpk_lt_i32` and `s_cmpk_lt_u32` with 0x8001, and `s_load_dword` from -0x100000.
    assert_eq!(decode(&[0xb300_8001]).literal, 0xffff_8001);
    assert_eq!(decode(&[0xb600_8001]).literal, 0x8001);
    assert_eq!(decode(&[0xc002_0104, 0x0010_0000]).offset, -0x10_0000);
}

#[test]
fn the_tables_have_what_llvm_knows() {
    let known = [
        (
            Isa::Gfx90a,
            include_str!("../../../../tests/amdgpu/known-to-llvm-gfx90a.txt"),
        ),
        (
            Isa::Gfx942,
            include_str!("../../../../tests/amdgpu/known-to-llvm-gfx942.txt"),
        ),
    ];
    for (isa, known) in known {
        let mut names: Vec<_> = isa.entries().map(|entry| entry.name).collect();
        names.sort_unstable();
        assert_eq!(names, Vec::from_iter(known.lines()));
    }
}
