//! The checker judges an undefined or racing value by its uses. The kernels are in `sources/uses.cl`.

use crate::{each, path};
use wavejit::{Checks, Device, Engine, Fault, FaultKind, Finding, Grid, Kernel};

const BUILDS: [&str; 4] = [
    "uses.hsaco",
    "uses-gfx942.hsaco",
    "uses-gfx1100.hsaco",
    "uses-O0-gfx90a.hsaco",
];
/// The other bad kernels have an uninitialised read.
const RACES: [&str; 10] = [
    "bad_narrow_atomic",
    "bad_early_read",
    "bad_detour",
    "bad_gather",
    "bad_gather_skips_store",
    "bad_skipped_store",
    "bad_lost_update",
    "bad_collision",
    "bad_shifted_sum",
    "bad_sums_of_waves",
];
const INPUTS: i32 = 2047;
const ELEMENTS: usize = 2048;

fn each_kernel(is_bad: bool, test: impl Fn(&Device, &Kernel)) {
    // A plain launch makes all memory of its device count as written, so each test has its own.
    let devices = [Engine::Interpreter, Engine::Jit]
        .map(|engine| Device::builder().engine(engine).threads(1).build().unwrap());
    for (device, object) in devices
        .iter()
        .flat_map(|device| BUILDS.map(|it| (device, it)))
    {
        let module = device.load(path(object)).unwrap();
        for name in module.kernel_names() {
            if name.starts_with("bad_") == is_bad {
                println!("{name} of {object} on {:?}", device.engine());
                test(device, &module.kernel(name).unwrap());
            }
        }
    }
}

/// The findings. The check must leave what a plain run does, however often it runs the kernel.
fn check(device: &Device, kernel: &Kernel) -> Vec<Finding> {
    let input = device.upload(&Vec::from_iter(0..INPUTS)).unwrap();
    let mut findings = Vec::new();
    let [checked, plain] = [true, false].map(|is_checked| {
        let out = device.zeros::<i32>(ELEMENTS).unwrap();
        let fresh = device.empty::<i32>(ELEMENTS).unwrap();
        let mut launch = kernel.configure(Grid::groups(2, 128), (&input, &out, &fresh, 100));
        match is_checked {
            true => findings = launch.check(&Checks::new()).unwrap(),
            false => launch.run().unwrap(),
        }
        (out.read().unwrap(), fresh.read().unwrap())
    });
    assert!(checked == plain);
    findings
}

/// Whether a side of a finding lies in the line with this mark, if there is such a line.
fn is_at(side: &Fault, mark: &str) -> bool {
    let mut lines = include_str!("sources/uses.cl").lines();
    let Some(index) = lines.position(|line| line.contains(mark)) else {
        return true;
    };
    let mut stack = side.location().unwrap().stack().iter();
    stack.any(|frame| frame.line() == index + 1)
}

#[test]
fn a_value_that_does_no_harm_is_no_finding() {
    each_kernel(false, |device, kernel| {
        assert_eq!(check(device, kernel), [])
    });
}

#[test]
fn a_value_that_does_harm_is_shown_with_its_read_and_its_use() {
    each_kernel(true, |device, kernel| {
        let findings = check(device, kernel);
        let [finding] = &findings[..] else {
            panic!("{findings:?}")
        };

        let name = kernel.name();
        let is_race = RACES.contains(&name);
        let kind = match is_race {
            true => FaultKind::DataRace,
            false => FaultKind::UninitializedRead,
        };
        assert_eq!(
            (finding.kind(), finding.earlier().is_some()),
            (kind, is_race)
        );

        let mut accesses = finding.earlier().into_iter().chain([finding.fault()]);
        let used = finding.used().unwrap_or(finding.fault());
        assert!(
            accesses.any(|side| is_at(side, &format!("{name} read"))),
            "{finding:?}"
        );
        assert!(is_at(used, &format!("{name} use")), "{finding:?}");
    });
}

#[test]
fn a_race_that_leads_to_a_fault_is_shown_with_it() {
    each(&BUILDS, "racing_index", |device, kernel| {
        let [input, out, fresh] = [(); 3].map(|()| device.zeros::<i32>(ELEMENTS).unwrap());
        let mut launch = kernel.configure(Grid::groups(2, 128), (&input, &out, &fresh, -1));

        let findings = launch.check(&Checks::new()).unwrap();
        let kinds: Vec<_> = findings.iter().map(Finding::kind).collect();
        assert_eq!(kinds, [FaultKind::DataRace, FaultKind::OutOfBounds]);
    });
}

#[test]
fn the_last_dword_of_a_scalar_load_faults_if_it_is_used() {
    each(&BUILDS, "four_dwords", |device, kernel| {
        let input = device.zeros::<i32>(INPUTS as usize).unwrap();
        let out = device.zeros::<i32>(ELEMENTS).unwrap();
        let launch = |first: i32| kernel.launch(Grid::groups(1, 128), (&input, &out, &out, first));

        launch(INPUTS - 7).unwrap();
        let error = launch(INPUTS - 3).unwrap_err();
        assert_eq!(error.fault().unwrap().kind(), FaultKind::OutOfBounds);
    });
}
