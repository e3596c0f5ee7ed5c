//! Files and kernels that cannot run are refused by name, and damaged ones do no harm.

use crate::{DEVICES, path};
use std::time::Duration;
use wavejit::{Arg, ErrorKind, Grid};
use wavejit_frontends::amdgpu::{CodeObject, ValueKind};

fn refusal(bytes: &[u8], kernel: &str) -> String {
    let error = DEVICES[0]
        .load_bytes("file", bytes)
        .and_then(|module| module.kernel(kernel))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Program, "{error}");
    error.to_string()
}

#[test]
fn refusals_name_their_cause() {
    for (object, kernel, words) in [
        ("gfx1030.hsaco", "first", &["gfx1030", "-mcpu=gfx1201"][..]),
        ("unlinked.o", "divide_float", &["not linked"]),
        (
            "refused.hsaco",
            "with_image",
            &["argument 1, at offset 8, is an image"],
        ),
        ("refused.hsaco", "with_sampler", &["a sampler"]),
        ("refused.hsaco", "with_pipe", &["a pipe"]),
        ("refused.hsaco", "with_queue", &["a device queue"]),
        (
            "refused.hsaco",
            "unlinked",
            &["at offset 0x", "undefined symbol `elsewhere`"],
        ),
        ("refused.hsaco", "cube", &["`v_cubeid_f32` at offset 0x"]),
    ] {
        let message = refusal(&std::fs::read(path(object)).unwrap(), kernel);
        assert!(
            words.iter().all(|words| message.contains(words)),
            "{message}"
        );
    }
}

#[test]
fn unknown_versions_and_kinds_are_named() {
    let edits: [(&[u8], &[u8], &str); 4] = [
        (
            b"amdhsa.version\x92\x01\x02",
            b"amdhsa.version\x92\x02\x00",
            "metadata version 2.0",
        ),
        (
            b"\x7fELF\x02\x01\x01\x40\x04",
            b"\x7fELF\x02\x01\x01\x40\x01",
            "code object version 3",
        ),
        (
            b"\x03\x00\xe0\x00",
            b"\x03\x00\x3e\x00",
            "not an AMDGPU code object",
        ),
        (
            b"global_buffer",
            b"future_buffer",
            "unknown kind `future_buffer`",
        ),
    ];
    for (old, new, words) in edits {
        let mut bytes = std::fs::read(path("probe.hsaco")).unwrap();
        let at = bytes
            .windows(old.len())
            .position(|window| window == old)
            .unwrap();
        bytes[at..][..new.len()].copy_from_slice(new);
        let message = refusal(&bytes, "probe");
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn refused_kernels_do_not_block_the_others() {
    let out = DEVICES[0].zeros::<i32>(1).unwrap();
    DEVICES[0]
        .load(path("refused.hsaco"))
        .unwrap()
        .kernel("fine")
        .unwrap()
        .launch(Grid::new(1, 1), (&out,))
        .unwrap();
    assert_eq!(out.read().unwrap(), [7]);
}

/// Loads and runs whatever can be, and gives the number of launches that were made.
fn exercise(bytes: &[u8], only: usize) -> usize {
    let Ok(object) = CodeObject::parse("mutant", bytes.into()) else {
        return 0;
    };
    let Some(kernel) = object.metadata.kernels.get(only) else {
        return 0;
    };
    let launched = DEVICES.iter().filter_map(|device| {
        let out = device.zeros::<u32>(4096).unwrap();
        let args = kernel
            .args
            .iter()
            .filter_map(|argument| match argument.value_kind {
                ValueKind::GlobalBuffer => Some(Arg::from(&out)),
                ValueKind::DynamicSharedPointer => Some(Arg::group(512)),
                ValueKind::ByValue => Some(Arg::from(40u32)),
                _ => None,
            });
        let outcome = device.load_bytes("mutant", bytes).and_then(|module| {
            let kernel = module.kernel(&kernel.name)?;
            kernel
                .configure(Grid::new(40, 40), args.collect::<Vec<_>>())
                .timeout(Duration::from_millis(5))
                .run()
        });
        assert!(
            !format!("{outcome:?}").contains("internal error"),
            "{outcome:?}"
        );
        outcome.map_or_else(|error| error.fault().map(drop), Some)
    });
    launched.count()
}

#[test]
fn damaged_objects_are_refused_or_run_safely() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut launches = 0;
    for object in [
        "programs.hsaco",
        "launch-v4.hsaco",
        "refused.hsaco",
        "probe.hsaco",
    ] {
        let original = std::fs::read(path(object)).unwrap();
        let kernels = CodeObject::parse(object, original[..].into())
            .unwrap()
            .metadata
            .kernels
            .len();
        for _ in 0..300 {
            let mut bytes = original.clone();
            // The headers are a small part of the file, and deserve more of the damage.
            let reach = if random.u8(..4) == 0 {
                600
            } else {
                bytes.len()
            };
            for _ in 0..random.usize(1..6) {
                let at = random.usize(..reach);
                bytes[at] =
                    [random.u8(..), 0xff, bytes[at] ^ 1 << random.u8(..8)][random.usize(..3)];
            }
            launches += exercise(&bytes, random.usize(..kernels));
            assert_eq!(exercise(&original[..random.usize(..original.len())], 0), 0);
        }
    }
    assert!(launches > 200, "{launches}");
}

#[test]
fn instructions_with_any_operands_are_refused_or_lifted() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut ran = 0;
    for (_, text, mut code) in
        crate::standard_encodings().filter(|(name, ..)| !name.contains("branch"))
    {
        code.push(random.u32(..));
        code.iter_mut()
            .skip(1)
            .for_each(|dword| *dword ^= random.u32(..) & random.u32(..));
        code[0] ^= random.u32(..0x200);
        match crate::probe::run(&DEVICES[0], &code, &[crate::probe::blank()]) {
            Ok(_) => ran += 1,
            Err(error) => assert!(
                !error.to_string().contains("internal error"),
                "{text} {code:x?}: {error}"
            ),
        }
    }
    assert!(ran > 200, "{ran}");
}
