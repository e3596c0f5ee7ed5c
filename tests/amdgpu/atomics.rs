//! Atomics that a compiler widened to a word at the end of their memory, and atomics that are not aligned.

use crate::{DEVICES, each, each_checked, inspect};
use wavejit::{Arg, FaultKind, Grid, Result};

const OBJECTS: [&str; 2] = ["atomics.hsaco", "atomics-O0.hsaco"];

fn fault_kind(outcome: Result<()>) -> FaultKind {
    outcome.unwrap_err().fault().unwrap().kind()
}

#[test]
fn narrow_atomics_reach_the_last_element() {
    each_checked(&OBJECTS, "bytes", |device, kernel, run| {
        for count in [1, 6, 7] {
            let counts = device.zeros::<u8>(count).unwrap();
            run(kernel.configure(Grid::groups(1, 4 * count), (&counts, count as u32)));
            assert_eq!(counts.read().unwrap(), vec![4; count]);
        }
    });
    each_checked(&OBJECTS, "shorts", |device, kernel, run| {
        let counts = device.zeros::<u16>(3).unwrap();
        run(kernel.configure(Grid::groups(1, 12), (&counts, 3u32)));
        assert_eq!(counts.read().unwrap(), [800; 3]);
    });
    each_checked(&OBJECTS, "bits", |device, kernel, run| {
        let flags = device.upload(&[0x30u8; 6]).unwrap();
        run(kernel.configure(Grid::groups(1, 1), (&flags, 5u32)));
        assert_eq!(flags.read().unwrap()[4..], [0x30, 0xbc]);
    });
    each(&OBJECTS, "group_bytes", |device, kernel| {
        let out = device.zeros::<u8>(7).unwrap();
        kernel.launch(Grid::groups(1, 28), (&out,)).unwrap();
        assert_eq!(out.read().unwrap(), [4; 7]);
    });
}

#[test]
fn overruns_within_the_last_word_still_fault() {
    let overruns = [
        ("bytes", 8, &[8u32][..]),
        ("bits", 1, &[7]),
        ("or_word", 1, &[1, 1 << 24]),
        ("add_word", 1, &[1, 1]),
        ("read_word", 1, &[]),
    ];
    for (name, items, scalars) in overruns {
        each(&OBJECTS, name, |device, kernel| {
            let bytes = device.zeros::<u8>(7).unwrap();
            let mut args = vec![Arg::from(&bytes)];
            args.extend(scalars.iter().copied().map(Arg::from));
            let outcome = kernel.launch(Grid::groups(1, items), args);
            assert_eq!(fault_kind(outcome), FaultKind::OutOfBounds, "{name}");
        });
    }
}

#[test]
fn printed_machine_code_keeps_its_padding_and_its_alignment() {
    for engine in DEVICES.iter().map(wavejit::Device::engine) {
        // Printed machine code must be the first thing on its device.
        let load = |name| {
            let text = inspect(OBJECTS[0], &["--entry", name, "--emit", "sfir"]);
            let device = wavejit::Device::builder().engine(engine).build().unwrap();
            let module = device
                .load_bytes("printed.sfir", text.into_bytes())
                .unwrap();
            (device, module.only_kernel().unwrap())
        };

        let (device, kernel) = load("bytes");
        let counts = device.zeros::<u8>(7).unwrap();
        kernel.launch(Grid::groups(1, 14), (&counts, 7u32)).unwrap();
        assert_eq!(counts.read().unwrap(), [2; 7]);

        let (device, kernel) = load("add_at_byte");
        let bytes = device.zeros::<u8>(16).unwrap();
        let add_at = |offset: u32| kernel.launch(Grid::groups(1, 1), (&bytes, offset));
        add_at(4).unwrap();
        assert_eq!(fault_kind(add_at(2)), FaultKind::Misaligned);
    }
}
