//! Bundles and fat binaries, their targets, and the names of what is in them.

use crate::{DEVICES, command, each, inspect, path};
use serde_json::{Value, json};
use wavejit::{Device, ErrorKind, Grid};

fn refusal(bytes: &[u8]) -> String {
    let error = DEVICES[0].load_bytes("file", bytes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Program, "{error}");
    error.to_string()
}

fn read(object: &str) -> Vec<u8> {
    std::fs::read(path(object)).unwrap()
}

#[test]
fn every_container_and_target_runs() {
    each(
        &["gfx1200.bundle", "generic.bundle", "host.o", "host.so"],
        "fill",
        |device, kernel| {
            let out = device.zeros::<i32>(3).unwrap();
            kernel.launch(Grid::new(3, 3), (&out, 40)).unwrap();
            assert_eq!(out.read().unwrap(), [40, 41, 42]);
        },
    );
}

#[test]
fn files_that_are_not_linked_yet_are_named() {
    assert!(refusal(b"BC\xc0\xde\x35\x14").contains("LLVM bitcode"));
    assert!(refusal(b"!<arch>\n").contains("static library"));
}

#[test]
fn version_2_and_zlib_unpack() {
    let plain = read("gfx1200.bundle");
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(&plain, 6);
    let bundle = |size: usize| {
        let sizes = [24 + packed.len(), size].map(|size| (size as u32).to_le_bytes());
        [
            b"CCOB\x02\0\0\0",
            sizes.as_flattened(),
            &md5::compute(&plain)[..8],
            &packed,
        ]
        .concat()
    };
    assert_eq!(
        DEVICES[0]
            .load_bytes("zlib", bundle(plain.len()))
            .unwrap()
            .kernel_names()
            .len(),
        1
    );
    assert!(refusal(&bundle(plain.len() - 1)).contains("damaged"));
}

#[test]
fn a_library_has_the_kernels_and_variables_of_all_its_source_files() {
    let module = DEVICES[0].load(path("host.so")).unwrap();
    module
        .kernel("weigh")
        .unwrap()
        .launch(Grid::new(4, 4), ())
        .unwrap();
    assert_eq!(
        module
            .variable::<u64>("tally::weighed")
            .unwrap()
            .read()
            .unwrap(),
        [10]
    );
    assert_eq!(module.kernel_names().len(), 9);
}

#[test]
fn inspect_lists_targets_and_takes_the_best() {
    for (file, format, targets, chosen) in [
        (
            "gfx1200.bundle",
            "offload bundle",
            json!(["gfx1100", "gfx1200"]),
            "gfx1200",
        ),
        (
            "generic.bundle",
            "offload bundle",
            json!(["gfx12-generic"]),
            "gfx12-generic",
        ),
        (
            "host.o",
            "HIP fat binary",
            json!(["gfx1200", "gfx1201"]),
            "gfx1201",
        ),
    ] {
        let found: Value =
            serde_json::from_str(&inspect(file, &["--json", "--entry", "fill"])).unwrap();
        assert_eq!(
            (&found["format"], &found["targets"]),
            (&json!(format), &targets)
        );
        assert_eq!(found["code_objects"][0]["target"], chosen);
        assert_eq!(found["kernels"][0]["demangled"], "fill(int*, int)");
    }
    assert!(inspect("host.o", &[]).contains("targets: gfx1200, gfx1201"));
}

#[test]
fn the_named_gpu_or_else_the_best_is_chosen() {
    for (file, gpu, chosen) in [
        ("several.bundle", None, "gfx942:xnack-"),
        ("several.bundle", Some("gfx942"), "gfx942:xnack-"),
        (
            "several.bundle",
            Some("gfx942:xnack+:sramecc-"),
            "gfx942:xnack+",
        ),
        ("several.bundle", Some("gfx90a:xnack+"), "gfx90a"),
        ("several.bundle", Some("gfx1100"), "gfx1100"),
        ("several.bundle", Some("gfx1151"), "gfx11-generic"),
        ("several.bundle", Some("gfx11-generic"), "gfx11-generic"),
        ("host.o", Some("gfx1200"), "gfx1200"),
        ("gfx1200.bundle", Some("gfx1201"), "gfx1200"),
    ] {
        let mut flags = vec!["--json"];
        flags.extend(gpu.into_iter().flat_map(|name| ["--gpu", name]));
        let found: Value = serde_json::from_str(&inspect(file, &flags)).unwrap();
        assert_eq!(found["gpu"], chosen, "{file} on {gpu:?}");
    }
}

#[test]
fn each_command_says_which_target_it_took() {
    let launch = "--gpu gfx1151 --grid 3 --arg zeros:i32:3 --arg i32:4";
    let mut flags: Vec<_> = launch.split(' ').collect();
    let printed = |verb, flags: &[&str]| command(verb, "several.bundle", flags).stdout;

    let text = String::from_utf8(printed("run", &flags)).unwrap();
    assert!(text.contains("code for gfx11-generic, of 5"), "{text}");
    assert!(text.contains("[4, 5, 6]"), "{text}");

    flags.push("--json");
    for verb in ["run", "check", "bench", "diff"] {
        let found: Value = serde_json::from_slice(&printed(verb, &flags)).unwrap();
        assert_eq!(found["gpu"], "gfx11-generic", "{verb}");
    }
}

#[test]
fn a_file_is_loaded_for_one_instruction_set() {
    let mixed = [read("several.bundle"), read("generic.bundle")].concat();
    let module = DEVICES[0].load_bytes("mixed", mixed).unwrap();
    assert_eq!(
        module.only_kernel().unwrap().gpu().unwrap(),
        "gfx12-generic"
    );
}

#[test]
fn code_for_another_gpu_is_refused_with_the_flag_to_give() {
    for (file, gpu, flag) in [
        ("several.bundle", "gfx1201", "`--gpu gfx942:xnack-`"),
        ("generic.bundle", "gfx90a", "`--gpu gfx1201`"),
        (
            "gfx1200.bundle",
            "gfx1101",
            "`gfx1100`, `gfx1200`, and none",
        ),
        ("division.hsaco", "gfx942", "`--gpu gfx1201`"),
    ] {
        let device = Device::builder().threads(1).gpu(gpu).build().unwrap();
        let message = device.load(path(file)).unwrap_err().to_string();
        assert!(message.contains(flag), "{message}");
    }

    for name in [
        "gfx1030",
        "",
        "gfx942:xnack",
        "gfx942:xnack+:xnack-",
        "gfx1100:xnack-",
    ] {
        let error = Device::builder().gpu(name).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage, "{name}");
    }
}

#[test]
fn kernels_answer_to_mangled_and_demangled_names() {
    let module = DEVICES[0].load(path("hip-O3-32.hsaco")).unwrap();
    let symbol = "_ZN5tiles7reverseIsEEvPT_";
    for name in [
        symbol,
        "tiles::reverse<short>",
        "void tiles::reverse<short>(short *)",
    ] {
        assert_eq!(module.kernel(name).unwrap().name(), symbol);
    }
    let ambiguous = module.kernel("tiles::reverse").unwrap_err().render();
    assert!(
        ambiguous.contains("`tiles::reverse<short>(short*)`, `tiles::reverse<double>(double*)`"),
        "{ambiguous}"
    );
    assert!(
        module
            .kernel("reduc")
            .unwrap_err()
            .render()
            .contains("`reduce(float const*, float*, unsigned int)`")
    );
}

#[test]
fn source_files_share_a_kernel_unless_it_is_static() {
    let twice = read("gfx1200.bundle").repeat(2);
    let module = DEVICES[0].load_bytes("twice", twice).unwrap();
    assert_eq!(module.kernel("fill").unwrap().name(), "_Z4fillPii");
    let mut local = read("gfx1200.bundle");
    while let Some(at) = local.windows(10).position(|window| window == b"_Z4fillPii") {
        local[at..][..10].copy_from_slice(b"_ZL3filPii");
    }
    let module = DEVICES[0].load_bytes("twice", local.repeat(2)).unwrap();
    assert!(
        module
            .kernel("fil")
            .unwrap_err()
            .to_string()
            .contains("2 kernels called `fil`")
    );
}

#[test]
fn a_bundle_without_a_usable_target_lists_those_that_it_has() {
    let message = refusal(&read("others.bundle"));
    assert!(
        message.contains("`gfx1030`, `gfx906`") && message.contains("--offload-arch=gfx1201"),
        "{message}"
    );
    let module = DEVICES[0]
        .load_bytes(
            "mixed",
            [read("others.bundle"), read("generic.bundle")].concat(),
        )
        .unwrap();
    assert!(
        module
            .kernel("absent")
            .unwrap_err()
            .render()
            .contains("1 of its bundles")
    );
}

#[test]
fn damaged_and_huge_bundles_are_refused() {
    let edits: [(&str, usize, &[u8], &str); 7] = [
        ("generic.bundle", 4, &[9], "version 9"),
        ("generic.bundle", 6, &[7], "method 7"),
        ("generic.bundle", 12, &[1], "claims"),
        (
            "generic.bundle",
            20,
            &[1],
            "unpack to more than 268435456 bytes",
        ),
        ("generic.bundle", 24, &[0; 8], "checksum"),
        ("gfx1200.bundle", 24, &[0xff; 8], "entries"),
        ("gfx1200.bundle", 40, &[0xff; 8], "past its end"),
    ];
    for (file, at, new, words) in edits {
        let mut bytes = read(file);
        bytes[at..][..new.len()].copy_from_slice(new);
        assert!(refusal(&bytes).contains(words), "{}", refusal(&bytes));
    }
    let mut random = fastrand::Rng::with_seed(6);
    for file in ["generic.bundle", "gfx1200.bundle", "host.o", "host.so"] {
        let original = read(file);
        for _ in 0..300 {
            refusal(&original[..random.usize(24..original.len() - 1)]);
            let mut bytes = original.clone();
            let reach = if random.bool() { 200 } else { bytes.len() };
            bytes[random.usize(..reach)] ^= random.u8(1..);
            let outcome = DEVICES[0].load_bytes("mutant", bytes);
            assert!(
                outcome
                    .err()
                    .is_none_or(|error| error.kind() == ErrorKind::Program)
            );
        }
    }
}
