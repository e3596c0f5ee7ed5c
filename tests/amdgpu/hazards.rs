//! The checker on missing waits and undeclared registers.

use crate::{DEVICES, path};
use wavejit::{Checks, FaultKind, Finding, Grid};
use wavejit_frontends::amdgpu::CodeObject;
use wavejit_ir::{InstKind, Mark};

const GPUS: [&str; 4] = ["gfx1201", "gfx1100", "gfx942", "gfx90a"];

/// What a case of `sources/hazards.S` gives until it is mended.
enum Expected {
    Nothing,
    /// How the message starts, and the counter of gfx12 and the count that it asks to wait for.
    Wait(&'static str, &'static str, u32),
    /// The register, and the directive that the message asks for.
    Undeclared(&'static str, &'static str),
}

fn expected(case: &str, gpu: &str) -> Expected {
    use Expected::*;
    let is_gfx9 = gpu.starts_with("gfx9");

    match case {
        "read twice" | "returning atomic" | "next round of a loop" | "into a function" => {
            Wait("`v1` is read", "loadcnt", 0)
        }
        "overwritten" => Wait("`v1` is overwritten", "loadcnt", 0),
        "count too high" => Wait("`v2` is read", "loadcnt", 1),
        "scalar loads have no order" => Wait("`s8` is read", "kmcnt", 0),
        "group loads keep their order beside a scalar load" => Wait("`v1` is read", "dscnt", 1),
        "permute" => Wait("`v1` is read", "dscnt", 0),
        "clock" => Wait("`s9` is read", "kmcnt", 0),
        "out of a function" => Wait("`v2` is read", "loadcnt", 0),
        "flat load from group memory" => Wait("`v2` is read", "dscnt", 0),
        "half of a register" => Wait("`v1` is read", "loadcnt", 0),
        "a store behind the load" if !is_gfx9 => Wait("`v1` is read", "loadcnt", 0),
        "a load over a load" if gpu == "gfx1201" => Wait("`v1` is overwritten", "loadcnt", 0),
        "a load into group memory" if is_gfx9 => Wait("group memory is read", "loadcnt", 0),
        "undeclared VGPR" => Undeclared("`v20`", "`.amdhsa_next_free_vgpr` to 21"),
        "undeclared AGPR" if is_gfx9 => Undeclared("`a8`", "`.amdhsa_next_free_vgpr` to 17"),
        "undeclared SGPR" if is_gfx9 => Undeclared("`s60`", "`.amdhsa_next_free_sgpr` to 61"),
        _ => Nothing,
    }
}

fn assert_is(findings: &[Finding], expected: Expected, gpu: &str) {
    let (kind, phrases) = match expected {
        Expected::Nothing => return assert_eq!(findings, []),
        Expected::Undeclared(register, advice) => (
            FaultKind::UndefinedRegister,
            [register, advice].map(String::from),
        ),
        Expected::Wait(start, counter, count) => {
            let wait = match (gpu, counter) {
                ("gfx1201", _) => format!("`s_wait_{counter} {count}`"),
                (_, "loadcnt") => format!("`s_waitcnt vmcnt({count})`"),
                _ => format!("`s_waitcnt lgkmcnt({count})`"),
            };
            (FaultKind::MissingWait, [start.into(), wait])
        }
    };

    let [finding] = findings else {
        panic!("{findings:#?}")
    };
    let text = finding.render();
    assert_eq!(finding.kind(), kind, "{text}");
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{text}");
    assert_eq!(finding.earlier().is_some(), kind == FaultKind::MissingWait);
}

#[test]
fn each_mistake_is_one_finding_and_only_on_the_path_that_makes_it() {
    let lines = include_str!("sources/hazards.S").lines();
    let cases: Vec<_> = lines
        .filter_map(|line| line.strip_prefix("case // "))
        .collect();

    for device in DEVICES.iter() {
        for gpu in GPUS {
            let module = device.load(path(&format!("hazards-{gpu}.hsaco"))).unwrap();
            let kernel = module.kernel("hazards").unwrap();
            let check = |number: u32, is_mended: bool| {
                let x = device.upload(&[0u32; 128]).unwrap();
                let arguments = (&x, number, u32::from(is_mended));
                let mut launch = kernel.configure(Grid::new(32, 32), arguments);
                launch.check(&Checks::new()).unwrap()
            };

            for (number, case) in (0..).zip(&cases) {
                println!("{case}, for {gpu} on {:?}", device.engine());
                assert_is(&check(number, false), expected(case, gpu), gpu);
                assert_eq!(check(number, true), []);
            }
        }
    }
}

/// How many instructions the checker would watch in all the kernels of `file`.
fn suspects(file: &[u8]) -> usize {
    let object = CodeObject::parse("object", file.into()).unwrap();
    let mut count = 0;
    for position in 0..object.metadata.kernels.len() {
        let kernel = object.lift_for_checking(position, 0).unwrap();
        kernel.body.each_inst(&mut |inst| {
            count += usize::from(matches!(inst.kind, InstKind::Mark(Mark::Mistake(_), _)));
        });
    }
    count
}

/// A suspect would cost time, even if it never became a finding.
#[test]
fn compiled_code_has_no_suspect() {
    let objects = [
        "atomics",
        "calls",
        "calls-gfx90a",
        "programs-gfx11",
        "programs-gfx942",
        "triton-dot",
        "triton-dot-i8-gfx1100",
    ];
    for name in objects {
        let file = std::fs::read(path(&format!("{name}.hsaco"))).unwrap();
        assert_eq!(suspects(&file), 0, "{name}");
    }
}

#[test]
fn compiled_code_needs_each_of_its_waits_and_no_higher_count() {
    const NOP: u32 = 0xbf80_0000;

    for gpu in GPUS {
        let file = std::fs::read(path(&format!("gather-{gpu}.hsaco"))).unwrap();
        assert_eq!(suspects(&file), 0, "{gpu}");

        let mut waits = 0;
        for (index, &bytes) in file.as_chunks().0.iter().enumerate() {
            // What adds 1 to the count of the counter that it waits for.
            let wait = u32::from_le_bytes(bytes);
            let step = match (gpu, wait >> 16) {
                ("gfx1201", 0xbfc0 | 0xbfc6 | 0xbfc7) => 1,
                ("gfx1100", 0xbf89) if wait & 0xfc00 == 0xfc00 => 1 << 4,
                ("gfx1100", 0xbf89) => 1 << 10,
                ("gfx942" | "gfx90a", 0xbf8c) if wait & 0xc00f == 0xc00f => 1 << 8,
                ("gfx942" | "gfx90a", 0xbf8c) => 1,
                _ => continue,
            };

            waits += 1;
            for instead in [NOP, wait + step] {
                let mut damaged = file.clone();
                damaged[4 * index..][..4].copy_from_slice(&instead.to_le_bytes());
                assert_ne!(
                    suspects(&damaged),
                    0,
                    "{gpu}: {instead:#x} at dword {index}"
                );
            }
        }
        assert_eq!(waits, 5, "{gpu}");
    }
}
