//! SFIR v1 three ways: the JIT, the interpreter and `softgpu-functional`.

use crate::v1_programs::{ARENA_BYTES, KERNARG_BYTES, program};
use fastrand::Rng;
use rayon::prelude::*;
use softgpu_functional::{self as reference, FunctionalError, kernels};
use std::sync::Arc;
use wavejit_difftest::{Ending, Engine};
use wavejit_ir::{FaultCause, Geometry, Source, TrapKind};
use wavejit_jit::{Options, Program, Target};
use wavejit_memory::{Allocation, Dispatch, Snapshot};

const TARGETS: [Target; 4] = [
    Target::Host,
    Target::NoAvx512,
    Target::NoAvx2,
    Target::Aarch64,
];

#[derive(Debug, PartialEq)]
enum Verdict {
    Arena(Vec<u8>),
    OutOfBounds { address: u64, size: usize },
    Undefined { message: String },
}

struct Launch<'a> {
    json: String,
    geometry: Geometry,
    arena: &'a [u8],
    kernarg: &'a [u8],
}

fn geometry(grid: [u32; 3], workgroup: [u32; 3], wave_size: u32) -> Geometry {
    Geometry {
        grid,
        workgroup,
        offset: [0; 3],
        dimensions: 3,
        wave_size,
    }
}

impl Launch<'_> {
    fn on_reference(&self) -> Verdict {
        let Geometry {
            grid,
            workgroup,
            wave_size,
            ..
        } = self.geometry;
        let defaults =
            reference::ExecConfig::from_launch(reference::LaunchConfig { grid, workgroup });
        let config = reference::ExecConfig {
            wave_size,
            schedule: reference::SchedulePolicy::WaveBarrier,
            ..defaults
        };
        let mut arena = reference::GlobalArena::from_bytes(self.arena.to_vec());
        let program = reference::load_program_str(&self.json).unwrap();
        match reference::run_with_config(&program, config, &mut arena, self.kernarg) {
            Ok(_) => Verdict::Arena(arena.as_slice().to_vec()),
            Err(FunctionalError::Bounds { addr, size, .. }) => Verdict::OutOfBounds {
                address: addr,
                size,
            },
            Err(FunctionalError::UndefinedReg { name }) => Verdict::Undefined {
                message: format!("register `{name}` is read before it is written"),
            },
            Err(error) => panic!("{error}"),
        }
    }

    /// Checks both engines against the reference, and gives its verdict. Aarch64 is only compiled for.
    fn check(&self, target: Target) -> Verdict {
        let expected = self.on_reference();
        let what = format!("{target:?}, {:?}: {}", self.geometry, self.json);
        let source = Source::new("test.json", self.json.clone());
        let kernel = Arc::new(wavejit_frontends::v1::parse(source.into()).unwrap());
        let options = Options {
            target,
            verify: true,
            ..Options::default()
        };
        for engine in Engine::ALL {
            let arena = Arc::new(Allocation::zeroed(self.arena.len() as u64).unwrap());
            arena.write(0, self.arena);
            let (geometry, kernarg, memory) =
                (self.geometry, self.kernarg, &Snapshot::arena(arena.clone()));
            let dispatch = Dispatch {
                geometry,
                group_bytes: 0,
                group_parts: &[],
                kernarg,
                packet: &[],
                queue: &[],
                memory,
                host: None,
            };
            if (engine, target) == (Engine::Jit, Target::Aarch64) {
                let explanation = Program::new(kernel.clone(), options.clone()).explain(&dispatch);
                assert!(explanation.expect(&what).asm.contains("ret"), "{what}");
                continue;
            }
            let actual = match engine.run(&kernel, &options, dispatch).0 {
                Ending::Finished => {
                    let mut bytes = vec![0; self.arena.len()];
                    arena.read(0, &mut bytes);
                    Verdict::Arena(bytes)
                }
                Ending::Fault(fault) => match fault.cause {
                    FaultCause::OutOfBounds { address, size, .. } => Verdict::OutOfBounds {
                        address,
                        size: size as usize,
                    },
                    FaultCause::Trap(trap)
                        if kernel.traps[trap as usize].kind == TrapKind::UndefinedRegister =>
                    {
                        Verdict::Undefined {
                            message: kernel.traps[trap as usize].message.clone(),
                        }
                    }
                    _ => panic!("{fault:?} on {engine:?}, {what}"),
                },
                ending => panic!("{ending:?} on {engine:?}, {what}"),
            };
            assert_eq!(actual, expected, "{engine:?}, {what}");
        }
        expected
    }
}

#[test]
fn the_reference_crates_samples() {
    let samples = [
        kernels::tiny_add(),
        kernels::tiny_copy(),
        kernels::tiny_index(),
        kernels::wave_lane_ids(),
        kernels::predicated_inc(),
        kernels::group_exchange(64),
        kernels::atomic_inc_reduce(),
        kernels::race_all_store_global_zero(),
        kernels::oob_store_past_end(512),
        kernels::group_exchange_missing_barrier(64),
        kernels::uninit_group_read(),
        kernels::cross_workgroup_store_zero(),
    ];
    let arena: Vec<u8> = (0..2048u32).map(|n| (n * n / 7) as u8).collect();
    let kernarg = &kernels::kernarg_two_ptrs(0, 1024);
    samples.par_iter().for_each(|sample| {
        let odd = [1, 3, 7, 33, 64, 128].map(|wave_size| (wave_size, Target::Host));
        for (wave_size, target) in TARGETS.map(|target| (32, target)).into_iter().chain(odd) {
            let (json, geometry) = (
                serde_json::to_string(sample).unwrap(),
                geometry([192, 1, 1], [64, 1, 1], wave_size),
            );
            let verdict = Launch {
                json,
                geometry,
                arena: &arena,
                kernarg,
            }
            .check(target);
            assert_eq!(
                matches!(verdict, Verdict::Arena(_)),
                sample.name != "oob_store_past_end",
                "{}",
                sample.name
            );
        }
    });
}

#[test]
fn random_programs() {
    let verdict = |seed: u64| {
        let rng = &mut Rng::with_seed(seed);
        let json = program(rng, seed.is_multiple_of(3)).to_string();
        let workgroup = rng
            .choice([
                [1, 1, 1],
                [5, 1, 1],
                [32, 1, 1],
                [33, 1, 1],
                [70, 1, 1],
                [8, 4, 1],
                [3, 3, 2],
            ])
            .unwrap();
        let grid = [
            workgroup[0] * rng.u32(1..3),
            workgroup[1] * rng.u32(1..3),
            workgroup[2],
        ];
        let geometry = geometry(
            grid,
            workgroup,
            rng.choice([1, 3, 4, 7, 8, 13, 16, 32, 32, 33, 64, 128])
                .unwrap(),
        );
        let bytes: Vec<u8> = (0..ARENA_BYTES + KERNARG_BYTES)
            .map(|_| rng.choice([0, 0, 1, 0x80, 0xff, 0x35]).unwrap())
            .collect();
        let (arena, kernarg) = bytes.split_at(ARENA_BYTES);
        Launch {
            json,
            geometry,
            arena,
            kernarg,
        }
        .check(TARGETS[seed as usize % TARGETS.len()])
    };
    let mut counts = [0; 3];
    for verdict in (0..600).into_par_iter().map(verdict).collect::<Vec<_>>() {
        counts[match verdict {
            Verdict::Arena(_) => 0,
            Verdict::OutOfBounds { .. } => 1,
            Verdict::Undefined { .. } => 2,
        }] += 1;
    }
    assert!(
        counts[0] > 400 && counts[1] > 10 && counts[2] > 10,
        "{counts:?}"
    );
}

/// The reference takes each lane through a whole operation, so the first lane that fails in any way decides.
#[test]
fn faults_come_in_lane_order() {
    let verdict = |written_in: u32, last: &str| {
        let json = format!(
            r#"{{"schema": "softgpu-sfir-v1", "fidelity": "functional", "note": "not_gfx1201_isa_emulation",
            "name": "order", "source_provenance": "", "body": [
                {{"op": "lane_id", "dst": "lane"}},
                {{"op": "const", "dst": "k", "ty": "u32", "value": {written_in}}},
                {{"op": "cmp_eq", "dst": "c", "lhs": "lane", "rhs": "k", "ty": "u32"}},
                {{"op": "if", "cond": "c", "then_body": [{{"op": "const", "dst": "x", "ty": "u32", "value": 99}}]}},
                {last}, {{"op": "ret"}}]}}"#
        );
        Launch {
            json,
            geometry: geometry([4, 1, 1], [4, 1, 1], 4),
            arena: &[0; 8],
            kernarg: &[],
        }
        .check(Target::Host)
    };
    let undefined = |name| Verdict::Undefined {
        message: format!("register `{name}` is read before it is written"),
    };
    let load = r#"{"op": "load_global", "dst": "y", "addr": "x", "ty": "u32"}"#;
    assert_eq!(
        verdict(0, load),
        Verdict::OutOfBounds {
            address: 99,
            size: 4
        }
    );
    assert_eq!(verdict(1, load), undefined("x"));
    let add = r#"{"op": "add", "dst": "y", "lhs": "x", "rhs": "never", "ty": "u32"}"#;
    assert_eq!(verdict(0, add), undefined("never"));
    assert_eq!(verdict(1, add), undefined("x"));
}
