//! The checker against the definition of a race: random kernels, with every pair of accesses compared.

use crate::{devices, kernel};
use fastrand::Rng;
use softgpu_functional::{self as reference, FindingKind, kernels};
use wavejit::{Args, Checks, Fault, FaultKind, Grid};

const WAVE: u32 = 8;
const GROUP: u32 = 24;
const GROUPS: u32 = 2;
/// Puts the accesses astride the end of a page.
const START: u32 = 4096 - 64;

struct Access {
    line: usize,
    item: u32,
    barriers: usize,
    in_group: bool,
    bytes: std::ops::Range<u32>,
    writes: bool,
    atomic: bool,
}

impl Access {
    fn races(&self, other: &Self, agent: u32) -> bool {
        let is_near = self.item / GROUP == other.item / GROUP;
        (self.in_group == other.in_group
            && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end)
            && (self.writes || other.writes)
            && !(self.atomic && other.atomic)
            && if is_near {
                self.barriers == other.barriers && self.item / agent != other.item / agent
            } else {
                !self.in_group
            }
    }

    fn is(&self, fault: &Fault) -> bool {
        fault.location().unwrap().line() == Some(self.line)
            && fault.work_item() == Some([self.item, 0, 0])
    }
}

/// The statements of a kernel, and every access that it makes.
fn generate(rng: &mut Rng, lockstep: bool) -> (Vec<String>, Vec<Access>) {
    let mut lines = [
        "group tile: u8[8192]",
        "i = global_id x",
        "at: u32 = 0",
        "c = true",
    ]
    .map(String::from)
    .to_vec();
    lines.extend(lockstep.then(|| "require unstable_whole_waves".into()));
    let (mut accesses, mut barriers, usual) = (Vec::new(), 0, rng.choice([4, 4, 8]).unwrap());
    for _ in 0..rng.usize(2..7) {
        if rng.u8(..3) == 0 {
            lines.push("barrier".into());
            barriers += 1;
        }
        let (verb, value) = [
            ("load", ""),
            ("load", ""),
            ("atomic_load", ""),
            ("store", ", 1"),
            ("atomic_add", ", 1"),
        ][rng.usize(..5)];
        let (writes, atomic, in_group) = (
            !value.is_empty(),
            verb.starts_with("atomic"),
            rng.u8(..3) == 0,
        );
        let size = if atomic || rng.u8(..4) > 0 {
            usual
        } else {
            1 << rng.u32(..4)
        };
        let step = if rng.u8(..4) > 0 {
            usual
        } else {
            rng.choice([0, 0, size, 2 * size]).unwrap()
        };
        let (flip, skip) = (
            rng.choice([0, 0, 0, 0, 1, 8]).unwrap(),
            rng.choice([0, 0, 0, 0, 0, 1, usual]).unwrap(),
        );
        let from = if rng.bool() {
            0
        } else {
            rng.u32(..GROUP * GROUPS)
        };
        let count = rng.choice([1, 3, 100]).unwrap();
        let place = format!(
            "[{} + at]:u{}",
            if in_group { "tile" } else { "x" },
            8 * size
        );
        lines.extend([
            format!("at = sub i, {from}"),
            format!("c = lt at, {count}"),
            format!("at = xor i, {flip}"),
            format!("at = mul at, {step}"),
            format!("at = add at, {}", START + skip),
            format!(
                "if c {{ {}{verb} {place}{value} }}",
                if writes { "" } else { "v = " }
            ),
        ]);
        accesses.extend((from..(from + count).min(GROUP * GROUPS)).map(|item| {
            let at = (item ^ flip) * step + START + skip;
            Access {
                line: lines.len() + 2,
                item,
                barriers,
                in_group,
                bytes: at..at + size,
                writes,
                atomic,
            }
        }));
    }
    (lines, accesses)
}

#[test]
fn a_race_is_found_exactly_when_there_is_one() {
    let devices: Vec<_> = devices(1).collect();
    let checks = Checks::new()
        .same_value_stores(true)
        .suppress("uninitialized_read")
        .unwrap();
    let mut racy = 0;
    for seed in 0..400 {
        let agent = if seed % 3 == 0 { WAVE } else { 1 };
        let (lines, accesses) = generate(&mut Rng::with_seed(seed), agent == WAVE);
        let [findings, others] = [0, 1].map(|engine| {
            let (kernel, x) = (
                kernel(&devices[engine], "x: *u8", &lines.join(";")),
                devices[engine].zeros::<u8>(8192).unwrap(),
            );
            let launch = kernel
                .configure(Grid::groups(GROUPS, GROUP), (&x,))
                .wave_size(WAVE);
            if seed % 2 == 0 {
                launch
            } else {
                launch.schedule_seed(seed)
            }
            .check(&checks)
            .unwrap()
        });
        assert_eq!(findings, others, "seed {seed}");
        let has_race = accesses
            .iter()
            .any(|a| accesses.iter().any(|b| a.races(b, agent)));
        assert_eq!(!findings.is_empty(), has_race, "seed {seed}: {lines:#?}");
        for finding in &findings {
            let [a, b] = [finding.fault(), finding.earlier().unwrap()]
                .map(|side| accesses.iter().find(|access| access.is(side)).unwrap());
            assert!(a.races(b, agent), "seed {seed}: {finding:?}");
        }
        racy += u32::from(has_race);
    }
    assert!(
        (80..320).contains(&racy),
        "{racy} of the kernels have a race"
    );
}

#[test]
fn softgpus_sanitizer_agrees_on_its_samples() {
    use FaultKind::*;
    // Each with its work-items, its workgroup, and what is found without and with stores of the same value.
    let samples = [
        (kernels::tiny_add(), 64, 32, [None; 2]),
        (kernels::group_exchange(16), 16, 16, [None; 2]),
        (kernels::atomic_inc_reduce(), 32, 32, [None; 2]),
        (kernels::sanitize_clean_index(), 64, 16, [None; 2]),
        (
            kernels::race_all_store_global_zero(),
            8,
            8,
            [None, Some(DataRace)],
        ),
        (
            kernels::cross_workgroup_store_zero(),
            2,
            1,
            [Some(DataRace); 2],
        ),
        (
            kernels::group_exchange_missing_barrier(8),
            8,
            8,
            [Some(DataRace); 2],
        ),
        (
            kernels::uninit_group_read(),
            1,
            1,
            [Some(UninitializedRead); 2],
        ),
        (
            kernels::oob_store_past_end(128),
            1,
            1,
            [Some(OutOfBounds); 2],
        ),
    ];
    for (program, items, workgroup, expected) in samples {
        let kernarg = kernels::kernarg_two_ptrs(0, 256);
        let launch = reference::LaunchConfig {
            grid: [items, 1, 1],
            workgroup: [workgroup, 1, 1],
        };
        let config = reference::ExecConfig {
            sanitize: reference::SanitizeMode::FailFast,
            schedule: reference::SchedulePolicy::WaveBarrier,
            ..reference::ExecConfig::from_launch(launch)
        };
        let theirs = match reference::run_with_config_sanitized(
            &program,
            config,
            &mut reference::GlobalArena::new(512),
            &kernarg,
        ) {
            Ok(_) => None,
            Err(reference::FunctionalError::Sanitize(finding)) => Some(match finding.kind {
                FindingKind::Race
                | FindingKind::MissingBarrier
                | FindingKind::CrossWorkgroupRace => DataRace,
                FindingKind::UninitializedRead => UninitializedRead,
                FindingKind::OutOfBounds => OutOfBounds,
                other => panic!("{other:?}"),
            }),
            Err(error) => panic!("{error}"),
        };
        assert_eq!(theirs, expected[1], "{}", program.name);
        for device in devices(1) {
            let kernel = device
                .load_bytes("sample.json", serde_json::to_vec(&program).unwrap())
                .unwrap()
                .only_kernel()
                .unwrap();
            let ours = [false, true].map(|same_value| {
                let arena = device.zeros::<u8>(512).unwrap();
                let mut launch =
                    kernel.configure(Grid::new(items, workgroup), Args::arena(&arena, &kernarg));
                launch
                    .check(&Checks::new().same_value_stores(same_value))
                    .unwrap()
                    .first()
                    .map(|finding| finding.kind())
            });
            assert_eq!(ours, expected, "{}", program.name);
        }
    }
}
