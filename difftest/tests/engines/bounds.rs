//! Guarded accesses in counted loops, in memory that just fits them or is just too small.
//!
//! Ranges drop such checks, and neighbours share them. A mistake by one element shows only at the
//! very end of an array, where random programs seldom are.

use fastrand::Rng;
use rayon::prelude::*;
use std::sync::Arc;
use wavejit_difftest::{Arg, Case, Difference, Ending, Engine, Machine};
use wavejit_ir::{Geometry, Source};
use wavejit_jit::Options;

const MAX_ELEMENTS: u32 = 1 << 13;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A loop's counter `k`: how it starts, how it makes `next`, and when it is `done`.
fn counter(rng: &mut Rng) -> [String; 3] {
    let (step, rounds) = (pick(rng, &[1, 2, 3, 32]), rng.u32(9..14));
    let (end, about_end) = (step * rounds, step * rounds + rng.u32(..3));
    let up = format!("add k, {step}");
    match rng.u32(..6) {
        0 => ["0".into(), up, format!("eq next, {end}")],
        1 => ["0".into(), up, format!("ge next, {about_end}")],
        2 => ["and id, 7".into(), up, format!("gt k, {about_end}")],
        3 => ["id".into(), up, format!("ge next, {about_end}")],
        4 => [
            end.to_string(),
            format!("sub k, {step}"),
            "eq next, 0".into(),
        ],
        _ => [
            about_end.to_string(),
            "shr k, 1".into(),
            "eq next, 0".into(),
        ],
    }
}

/// Defines the boolean `name` by a comparison of the id, signed or not.
fn guard(rng: &mut Rng, name: &str) -> String {
    let op = pick(rng, &["lt", "lt", "le", "gt", "ge", "ne", "eq"]);
    let bound = pick(rng, &["k", "0", "1", "5", "31", "32", "40", "63", "64"]);
    match (rng.bool(), bound) {
        (true, "k") => format!("signed_k = as_signed k\n{name} = {op} signed_id, signed_k"),
        (true, _) => format!("{name} = {op} signed_id, {bound}"),
        (false, _) => format!("{name} = {op} id, {bound}"),
    }
}

/// Loads and stores at a few constant distances from the byte `at`.
fn accesses(rng: &mut Rng, is_global: bool) -> String {
    let mut text = String::new();
    for _ in 0..rng.u32(1..5) {
        let bytes = pick(rng, &[0i64, 0, 4, 8, 128, 1024, 12, -4]);
        let address = if is_global {
            text += &format!(
                "far = to_u64 at\nrow = add start, far\nwide = add row, {}\n",
                bytes as u64
            );
            "[wide]:u32"
        } else {
            text += &format!("near = add at, {}\n", bytes as u32);
            "[tile + near]:u32"
        };
        text += &match rng.u32(..5) {
            0..2 => format!("x = load {address}\nsum = mul sum, 3\nsum = add sum, x\n"),
            2..4 => format!("store {address}, sum\n"),
            _ => format!("x = atomic_add {address}, id\nsum = add sum, x\n"),
        };
    }
    text
}

fn kernel(rng: &mut Rng, is_global: bool) -> String {
    let id = pick(rng, &["local_id x", "global_id x"]);
    let [first, next, done] = counter(rng);
    let [one, other] = ["one", "other"].map(|name| guard(rng, name));
    let joined = pick(rng, &["one", "and one, other", "or one, other", "true"]);
    let lane = pick(
        rng,
        &["id", "id", "id", "and id, 7", "shr id, 3", "xor id, 5"],
    );
    let (lane_bytes, round_bytes) = (pick(rng, &[4, 4, 8, 64]), pick(rng, &[0, 4, 4, 8]));
    let accesses = accesses(rng, is_global);
    let body = match rng.u32(..3) {
        0 => format!("if taken {{\n{accesses}}}"),
        1 => format!("if taken {{\nsum = add sum, 1\n}} else {{\n{accesses}}}"),
        _ => format!("rest: block {{\nif taken {{ break rest }}\n{accesses}}}"),
    };
    format!(
        "sfir 2
        kernel guarded(out: *u32, data: *u32) {{
          group tile: u32[dynamic]
          start = as_unsigned data
          id = {id}
          signed_id = as_signed id
          lane = {lane}
          own = mul lane, {lane_bytes}
          sum: u32 = id
          k: u32 = {first}
          loop {{
            {one}
            {other}
            taken: bool = {joined}
            moved = mul k, {round_bytes}
            at = add own, moved
            {body}
            next = {next}
            done = {done}
            if done {{ break }}
            k = next
          }}
          item = global_id x
          store out[item], sum
        }}"
    )
}

/// Compares the engines in the least memory that the kernel fits, and in one element less. Says
/// whether it fits in any.
fn compare_at_the_edge(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let is_global = rng.u32(..4) == 0;
    let text = kernel(&mut rng, is_global);
    let source = Arc::new(Source::new("guarded.sfir", text.clone()));
    let kernel = Arc::new(wavejit_frontends::text::parse(source).unwrap().remove(0));

    let width = pick(&mut rng, &[16, 32, 48, 64]);
    let rows = pick(&mut rng, &[1, 1, 2]);
    let geometry = Geometry {
        grid: [2 * width, rows, 1],
        workgroup: [width, rows, 1],
        offset: [0; 3],
        dimensions: 2,
        wave_size: 32,
    };
    let bytes = |elements: u32| Arg::Buffer((0..elements).flat_map(u32::to_le_bytes).collect());
    let with_room = |elements: u32| Case {
        kernel: Arc::clone(&kernel),
        geometry,
        group_bytes: if is_global { 0 } else { 4 * elements },
        args: vec![
            bytes(2 * width),
            bytes(if is_global { elements } else { 1 }),
        ],
        options: Options::default(),
    };

    let faults =
        |&elements: &u32| with_room(elements).run(Engine::Interpreter).ending != Ending::Finished;
    let sizes: Vec<u32> = (1..=MAX_ELEMENTS).collect();
    let too_small = sizes.partition_point(faults) as u32;
    for elements in [too_small.max(1), too_small + 1] {
        let mut case = with_room(elements);
        let expected = case.run(Engine::Interpreter);
        for machine in Machine::each_width() {
            case.options = machine.options();
            let difference = Difference::between(&expected, &case.run(Engine::Jit));
            assert!(
                difference.is_none(),
                "seed {seed}, {elements} elements, {machine:?}: {difference:?}\n{text}"
            );
        }
    }
    too_small < MAX_ELEMENTS
}

#[test]
fn the_engines_agree_at_the_end_of_an_array() {
    let fitting = (0..200)
        .into_par_iter()
        .filter(|&seed| compare_at_the_edge(seed));
    assert!(fitting.count() > 100);
}
