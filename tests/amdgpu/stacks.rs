//! The stacks of the faults and races in `sources/stacks.cpp`.

use crate::{command, each};
use serde_json::{Value, json};
use wavejit::{Arg, Checks, Device, Fault, FaultKind, Finding, Grid, Kernel, Location};

const OPTIMISED: &str = "stacks.hsaco";
const BUILDS: [&str; 2] = [OPTIMISED, "stacks-O0-gfx942.hsaco"];
const SOURCE: &str = "./sources/stacks.cpp";
/// An odd index that is outside the buffer.
const FAR: i32 = 1001;

/// The line that ends with the comment `mark`.
fn line(mark: &str) -> usize {
    let comment = format!("// {mark}");
    let mut lines = include_str!("sources/stacks.cpp").lines();
    1 + lines.position(|text| text.ends_with(&comment)).unwrap()
}

fn lines(location: &Location) -> Vec<usize> {
    location.stack().iter().map(|frame| frame.line()).collect()
}

fn functions(location: &Location) -> Vec<&str> {
    let frames = location.stack().iter();
    frames.map(|frame| frame.function().unwrap()).collect()
}

/// Where the kernel `name` faults, in each of `builds`. It must be the same in a run and in a check.
fn faults(builds: &[&str], name: &str, path: Option<u64>, test: impl Fn(&Location)) {
    each(builds, name, |device, kernel| {
        let data = device.zeros::<i32>(64).unwrap();
        let mut arguments = vec![Arg::from(&data), FAR.into()];
        arguments.extend(path.map(Arg::from));
        let mut launch = kernel.configure(Grid::new(1, 1), &arguments[..]);

        let error = launch.run().unwrap_err();
        test(error.location().unwrap());
        let findings = launch.check(&Checks::new()).unwrap();
        assert_eq!(
            findings.last().unwrap().fault().location(),
            error.location()
        );
    });
}

fn findings(device: &Device, kernel: &Kernel, checks: &Checks) -> Vec<Finding> {
    let data = device.zeros::<i32>(3).unwrap();
    let mut launch = kernel.configure(Grid::new(128, 128), (&data,));
    launch.check(checks).unwrap()
}

/// The lines of a finding's earlier side, and of its later side.
fn sides(race: &Finding) -> [Vec<usize>; 2] {
    [race.earlier().unwrap(), race.fault()].map(|side: &Fault| lines(side.location().unwrap()))
}

/// When optimised, the two loads are in one clause, which the line tables give to the first call.
#[test]
fn the_stack_says_which_call_of_a_helper_went_wrong() {
    faults(&BUILDS, "second_call", None, |at| {
        assert_eq!(lines(at), ["fetch", "second call"].map(line));
        assert_eq!(functions(at), ["fetch", "second_call"]);
        assert_eq!(at.origin(), Some((SOURCE, line("fetch"))));
    });
}

#[test]
fn the_origin_is_the_users_line_and_not_a_librarys() {
    faults(&BUILDS, "in_header", None, |at| {
        assert_eq!(at.origin(), Some((SOURCE, line("in header"))));
        assert_eq!(at.stack()[0].file(), "./sources/include/hip/library.h");
    });
    faults(&BUILDS, "without_lines", None, |at| {
        assert_eq!(at.origin(), Some((SOURCE, line("without lines"))));
        assert_eq!(lines(at), [0, line("without lines")]);
        assert_eq!(functions(at), ["library_load", "without_lines"]);
    });
}

#[test]
fn an_instruction_without_a_line_takes_a_neighbours() {
    faults(&[OPTIMISED], "merged", None, |at| {
        let [frame] = at.stack() else {
            panic!("{at:?}")
        };
        assert!(frame.is_approximate());
        assert!(frame.line().abs_diff(line("merged")) <= 3, "{at:?}");
    });
}

#[test]
fn real_calls_are_in_the_stack() {
    faults(&BUILDS, "recursion", Some(0b1011), |at| {
        let marks = ["bottom", "even", "odd", "odd", "recursion"];
        assert_eq!(lines(at), marks.map(line));
        assert!(!at.stack().iter().any(|frame| frame.is_cut()));
    });
    faults(&BUILDS, "bad_pointer", None, |at| {
        assert_eq!(lines(at), [line("bad pointer")]);
    });
}

#[test]
fn a_function_that_has_left_by_a_tail_call_keeps_its_frame() {
    faults(&BUILDS, "through_tail_call", None, |at| {
        assert_eq!(
            lines(at),
            [0, line("tail call"), line("before the tail call")]
        );
    });
}

#[test]
fn a_stack_that_is_too_deep_says_where_it_is_cut() {
    faults(&BUILDS, "recursion", Some(1 << 35 | 1), |at| {
        let mut expected = vec![line("bottom")];
        expected.extend([line("even"); 28]);
        expected.extend(["odd", "recursion"].map(line));
        assert_eq!(lines(at), expected);

        let cuts = at.stack().iter().map(|frame| frame.is_cut());
        assert!(cuts.enumerate().all(|(depth, cut)| cut == (depth == 0)));
    });
}

#[test]
fn each_caller_has_its_own_finding_and_a_rule_matches_any_frame() {
    each(&BUILDS, "two_races", |device, kernel| {
        let found = |checks| Vec::from_iter(findings(device, &kernel, &checks).iter().map(sides));
        let through = |mark| [0, 1].map(|_| vec![line("put"), line(mark)]);
        let without = |mark| {
            let rule = format!("data_race@stacks.cpp:{}", line(mark));
            Checks::new().suppress(&rule).unwrap()
        };

        let [first, second] = ["first race", "second race"].map(through);
        assert_eq!(found(Checks::new()), [first, second.clone()]);
        assert_eq!(found(without("first race")), [second]);
        assert!(found(without("put")).is_empty());
    });
}

#[test]
fn both_sides_of_a_race_have_their_real_calls() {
    each(&BUILDS, "real_races", |device, kernel| {
        let found = findings(device, &kernel, &Checks::new());
        let earlier = ["bottom", "even", "earlier side"].map(line);
        let later = ["bottom", "odd", "later side"].map(line);
        assert_eq!(Vec::from_iter(found.iter().map(sides)), [[earlier, later]]);
    });
}

#[test]
fn a_barrier_is_another_one_when_other_calls_lead_to_it() {
    each(&BUILDS, "two_ways", |device, kernel| {
        let found = findings(device, &kernel, &Checks::new());
        let ways = ["first way", "second way"].map(|way| ["barrier", way].map(line));
        assert_eq!(Vec::from_iter(found.iter().map(sides)), [ways]);
        assert_eq!(found[0].kind(), FaultKind::BarrierDivergence);
    });
}

#[test]
fn the_command_lists_the_frames() {
    let flags = "--entry in_header --grid 1 --arg zeros:i32:1 --arg i32:9 --json";
    let output = command("run", OPTIMISED, &Vec::from_iter(flags.split(' ')));
    let (header, call) = ("./sources/include/hip/library.h", line("in header"));

    let text = String::from_utf8(output.stderr).unwrap();
    let listed = format!("     library_add ({header}:3)\n     in_header ({SOURCE}:{call})\n");
    assert!(text.ends_with(&listed), "{text}");

    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    let location = &answer["fault"]["location"];
    let offset = &location["instruction_offset"];
    let expected = json!([
        {"function": "library_add", "file": header, "line": 3, "instruction_offset": offset},
        {"function": "in_header", "file": SOURCE, "line": call, "instruction_offset": offset},
    ]);
    assert_eq!(location["stack"], expected);
}
