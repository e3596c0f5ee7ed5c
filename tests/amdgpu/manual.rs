//! Keeps `docs/instructions.md` true. `UPDATE_DOCS=1 cargo test --test amdgpu manual` rewrites it.

use std::collections::{BTreeMap, BTreeSet};
use wavejit_frontends::amdgpu::{Isa, Support};

const PAGE: &str = "docs/instructions.md";

const APPROXIMATE: &str = "\
A card approximates these in its own way, so its last bits may differ from wavejit's. Both engines give the same
bits on every host. Like a card, they ignore the rounding mode, and the f32 functions flush denormals in every
mode, `v_sin_f32` aside.

The two results differ by at most the sum of their errors. A card's are:

| Instructions | A card's error | Source |
|---|---|---|
| f16 reciprocals, roots, exponentials and logarithms | 0.51 ulp | AMD's RDNA4 instruction set manual, under each instruction |
| Those of f32 | 1 ulp | The same |
| `v_rcp_f64` `v_rsq_f64` `v_sqrt_f64` | 2²⁹ ulp; compilers refine the result | The same. A card's 1/3 is 112,984,064 ulp off in `tests/isa` of yoshou/amdgpu-sim |
| Sines and cosines | We know of no published bound | |
| Float matrix products | Each step adds four products (eight of 8-bit floats), cut to 24 bits below the greatest, and rounds once. So a step may differ from wavejit's by a few f32 ulp of its greatest term | `gfx12_dot.h` of AMD's rocjitsu, a model fitted to a gfx1201 |

wavejit's own errors, from the mathematical result, are:
";

fn paragraph(names: &[&str]) -> String {
    let lines: Vec<_> = names
        .chunks(4)
        .map(|line| format!("`{}`", line.join("` `")))
        .collect();
    lines.join("\n")
}

fn page() -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    Isa::Gfx12
        .instructions()
        .for_each(|(name, support)| groups.entry(support).or_default().push(name));
    groups.values_mut().for_each(|names| names.sort_unstable());
    let (all, unsupported) = (
        Isa::Gfx12.instructions().count(),
        &groups[&Support::Unsupported],
    );
    let mut page = format!(
        "# gfx1201 instructions\n\n\
         This page is made from the decoder's table. wavejit runs {} of the {all} compute instructions that\n\
         `llvm-mc` 22 knows, in each of their encodings: with modifiers, DPP, 16-bit register halves and dual issue.\n\
         Image, export and interpolation instructions are not counted, and are refused too.\n\
         [Code objects](code-objects.md#limits) lists the operands and modes that are refused.\n\n\
         ## Unsupported\n\nA kernel that can reach one of these is refused before it runs.\n\n{}\n\n\
         ## Approximate\n\n{APPROXIMATE}\n| Greatest error | Instructions |\n|---|---|\n",
        all - unsupported.len(),
        paragraph(unsupported),
    );
    for (support, names) in &groups {
        if let Support::Approximate(error) = support {
            page += &format!("| {error} | `{}` |\n", names.join("` `"));
        }
    }
    page + &format!(
        "\n## Without effect\n\nThese change no result when a wave runs in order.\n\n{}\n\n\
         ## Exact\n\nThese give the bits that their definitions state, except that a computed NaN may be any NaN. Where\n\
         values captured on cards contradict AMD's manual, they follow the cards: so do the steps of a division, the\n\
         inner rounding of dot products, and the saturation of integer matrix products.\n\n{}\n",
        paragraph(&groups[&Support::Hint]),
        paragraph(&groups[&Support::Exact]),
    )
}

#[test]
fn the_table_has_what_llvm_knows_and_nine_tenths_of_it_runs() {
    let (table, known): (BTreeSet<_>, BTreeSet<_>) = (
        Isa::Gfx12.instructions().map(|row| row.0).collect(),
        include_str!("known-to-llvm.txt").lines().collect(),
    );
    assert_eq!(Vec::from_iter(table.symmetric_difference(&known)), [&""; 0]);
    assert!(
        Isa::Gfx12
            .instructions()
            .filter(|row| row.1 != Support::Unsupported)
            .count()
            * 10
            >= known.len() * 9
    );
}

#[test]
fn the_page_of_instructions_is_current() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).unwrap() == page(),
        "{PAGE} is stale; see the top of this file"
    );
}
