//! Keeps `docs/instructions.md` true. `UPDATE_DOCS=1 cargo test --test amdgpu manual` rewrites it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use wavejit_frontends::amdgpu::{Isa, Support};

const PAGE: &str = "docs/instructions.md";

const EVIDENCE: &str = "\
No test of wavejit's runs on a card.

| Set | Its results rest on |
|---|---|
| gfx12 | AMD's RDNA4 manual, and values that others captured on a gfx1201. Where those contradict the manual, wavejit follows the card: in the steps of a division, the inner rounding of dot products, and the saturation of integer matrix products. Swizzled buffers, `s_buffer_load`, block loads and stores and the sparse products rest on the manual alone. Transposing loads follow a published measurement in waves of 32, from which those in waves of 64 are inferred |
| gfx942, gfx90a, gfx11 | **Manuals alone, with no value from a card behind them**: AMD's for CDNA3, CDNA2 and RDNA3, its matrix instruction calculator, and LLVM's guide and sources. An instruction that gfx12 has too is taken to behave as it does there, unless those say otherwise. A few rules come from others' experiments instead: the rounding of gfx11's float dot products (AMD's rocjitsu, fitted to a gfx1100), which 16-bit results clear a register's high half on gfx942 and gfx90a (LLVM), and `v_cvt_pk_u8_f32` rounding to nearest |

On every set, compiled programs are tested against results that were worked out on the host. That covers what compilers
rely on. It does not cover the last bits of a matrix product, nor a corner that only a manual describes.
";

/// Patterns that stand for their instructions in a list, in each set where all of them belong there.
const FAMILIES: [&str; 17] = [
    "buffer_*_format_*",
    "tbuffer_*",
    "ds_bvh_*",
    "ds_gws_*",
    "s_atomic_*",
    "s_buffer_atomic_*",
    "s_buffer_store_*",
    "s_cbranch_cdbg*",
    "s_dcache_*",
    "s_prefetch_*",
    "s_scratch_*",
    "s_store_*",
    "v_mfma_f32_*",
    "v_smfmac_f32_*",
    "v_swmmac_f32_*",
    "v_wmma_f32_*",
    "v_cube*",
];

const APPROXIMATE: &str = "\
A card approximates these in its own way, so its last bits may differ from wavejit's. Both engines give the same
bits on every host. Like a card, they ignore the rounding mode, and the f32 functions flush denormals in every
mode, `v_sin_f32` aside.

The two results differ by at most the sum of their errors. An RDNA4 card's are:

| Instructions | A card's error | Source |
|---|---|---|
| f16 reciprocals, roots, exponentials and logarithms | 0.51 ulp | AMD's RDNA4 instruction set manual, under each instruction |
| Those of f32 | 1 ulp | The same |
| `v_rcp_f64` `v_rsq_f64` `v_sqrt_f64` | 2²⁹ ulp; compilers refine the result | The same. A card's 1/3 is 112,984,064 ulp off in `tests/isa` of yoshou/amdgpu-sim |
| Sines and cosines | We know of no published bound | |
| Float matrix products | Each step adds four products (eight of 8-bit floats), cut to 24 bits below the greatest, and rounds once. So a step may differ from wavejit's by a few f32 ulp of its greatest term | `gfx12_dot.h` of AMD's rocjitsu, a model fitted to a gfx1201 |

wavejit's own errors, from the mathematical result, are:
";

/// Whether `name` fits `pattern`, in which `*` stands for any letters.
fn fits(name: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return name == pattern;
    };
    name.strip_prefix(start)
        .is_some_and(|tail| (0..=tail.len()).any(|skipped| fits(&tail[skipped..], rest)))
}

/// What the page lists for one set: its instructions that are not exact, or their families.
fn listed(isa: Isa) -> BTreeSet<(Support, &'static str)> {
    let all: Vec<_> = isa.instructions().collect();
    let is_uniform = |family: &str, support| {
        let mut members = all.iter().filter(|(name, _)| fits(name, family));
        members.all(|member| member.1 == support)
    };

    let inexact = all.iter().filter(|(_, support)| *support != Support::Exact);
    let entries = inexact.map(|&(name, support)| {
        let mut families = FAMILIES.into_iter();
        let family = families.find(|family| fits(name, family) && is_uniform(family, support));
        (support, family.unwrap_or(name))
    });
    entries.collect()
}

/// A table's row for each kind of support and each group of sets, after that kind.
fn rows() -> Vec<(Support, String)> {
    let mut sets_of = BTreeMap::<_, Vec<_>>::new();
    for isa in Isa::ALL {
        for entry in listed(isa) {
            sets_of.entry(entry).or_default().push(isa);
        }
    }

    // What more sets share comes first.
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for ((support, name), sets) in sets_of {
        let key = (support, Reverse(sets.len()), sets);
        groups.entry(key).or_default().push(name);
    }

    let rows = groups.into_iter().map(|((support, _, sets), names)| {
        let sets = if sets == Isa::ALL {
            "All".into()
        } else {
            Vec::from_iter(sets.into_iter().map(Isa::name)).join(", ")
        };
        (support, format!("| {sets} | `{}` |\n", names.join("` `")))
    });
    rows.collect()
}

fn page() -> String {
    let mut counts = String::new();
    for isa in Isa::ALL {
        let running = isa
            .instructions()
            .filter(|row| row.1 != Support::Unsupported);
        let (running, known) = (running.count(), isa.instructions().count());
        counts += &format!("| {} | {known} | {running} |\n", isa.name());
    }

    let [mut unsupported, mut approximate, mut hints] = [const { String::new() }; 3];
    for (support, row) in rows() {
        match support {
            Support::Unsupported => unsupported += &row,
            Support::Approximate(error) => approximate += &format!("| {error} {row}"),
            Support::Hint => hints += &row,
            Support::Exact => unreachable!("these are not listed"),
        }
    }

    format!(
        "# Instructions\n\n\
         This page is made from the decoders' tables. An instruction that it does not list is exact: it gives the bits that\n\
         its definition states, in each of its encodings, except that a computed NaN may be any NaN. Image, export and\n\
         interpolation instructions are not counted, and are refused. [Code objects](code-objects.md#limits) lists the\n\
         operands and modes that are refused.\n\n\
         | [Set](code-objects.md#gpus) | Compute instructions that `llvm-mc` 22 knows | Those that run |\n\
         |---|--:|--:|\n{counts}\n\
         ## What the results rest on\n\n{EVIDENCE}\n\
         ## Unsupported\n\nA kernel that can reach one of these is refused before it runs.\n\n\
         | Sets | Instructions |\n|---|---|\n{unsupported}\n\
         ## Approximate\n\n{APPROXIMATE}\n\
         | Greatest error | Sets | Instructions |\n|---|---|---|\n{approximate}\n\
         ## Without effect\n\nThese change no result when a wave runs in order. A [check](checking.md) reports a wait that is missing.\n\n\
         | Sets | Instructions |\n|---|---|\n{hints}"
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
