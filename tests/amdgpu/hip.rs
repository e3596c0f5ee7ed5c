//! The programs of `sources/programs.hip` against plain references: optimised and not, in waves of 32 and of 64.

use crate::{each_checked, path};
use half::f16;
use wavejit::{Arg, Device, Element, Grid, Kernel, Launch};

pub const BUILDS: [&str; 4] = [
    "hip-O3-32.hsaco",
    "hip-O3-64.hsaco",
    "hip-O0-32.bundle",
    "hip-O0-64.bundle",
];

/// Integers that every format holds exactly, and their sums too.
pub fn small<T>(count: usize, convert: impl Fn(i8) -> T) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| convert(random.i8(-4..5))).collect()
}

pub fn running_sums<T: std::ops::AddAssign + Copy + Default>(values: &[T]) -> Vec<T> {
    let mut sum = T::default();
    let add = |&value| {
        sum += value;
        sum
    };
    values.iter().map(add).collect()
}

#[test]
fn shuffle_reduction() {
    let values = small(3001, f32::from);
    each_checked(&BUILDS, "reduce", |device, kernel, run| {
        let (input, total) = (
            device.upload(&values).unwrap(),
            device.zeros::<f32>(1).unwrap(),
        );
        run(kernel.configure(Grid::groups(3, 256), (&input, &total, 3001u32)));
        assert_eq!(total.read().unwrap(), [values.iter().sum::<f32>()]);
    });
}

#[test]
fn ballot_compaction() {
    let values: Vec<_> = small(1000, i32::from)
        .into_iter()
        .zip(1..)
        .map(|(value, i)| value * i)
        .collect();
    let kept: Vec<_> = values.iter().copied().filter(|&value| value > 0).collect();
    each_checked(&BUILDS, "compact", |device, kernel, run| {
        let (input, count) = (
            device.upload(&values).unwrap(),
            device.zeros::<u32>(1).unwrap(),
        );
        let out = device.zeros::<i32>(kept.len()).unwrap();
        // The last wave of each workgroup is partial.
        run(kernel.configure(Grid::groups(7, 150), (&input, &out, &count, 1000u32)));
        assert_eq!(
            (count.read().unwrap(), out.read().unwrap()),
            (vec![kept.len() as u32], kept.clone())
        );
    });
}

fn scan(device: &Device, kernel: Kernel, run: fn(Launch<'_>), blocks: usize) {
    let values = small(blocks * 192, |value| value.unsigned_abs().into());
    let [out, totals, ready] =
        [values.len(), blocks, blocks].map(|len| device.zeros::<u32>(len).unwrap());
    let input = device.upload(&values).unwrap();
    run(kernel.configure(Grid::groups(blocks, 192), (&input, &out, &totals, &ready)));
    assert_eq!(out.read().unwrap(), running_sums::<u32>(&values));
}

#[test]
fn scan_whose_blocks_wait_on_earlier_blocks() {
    each_checked(&BUILDS, "scan", |device, kernel, run| {
        scan(device, kernel, run, 5)
    });
    let device = Device::builder().threads(4).build().unwrap();
    scan(
        &device,
        device
            .load(path(BUILDS[0]))
            .unwrap()
            .kernel("scan")
            .unwrap(),
        |mut launch| launch.run().unwrap(),
        500,
    );
}

#[test]
fn half_precision_product() {
    let (rows, columns, inner) = (16, 24, 10);
    let [a, b] = [rows, columns]
        .map(|lines| small(lines * inner, |value| f16::from_f32(f32::from(value) / 4.0)));
    let dot =
        |(row, column): (&[f16], &[f16])| row.iter().zip(column).map(|(a, b)| a * b).sum::<f16>();
    let expected: Vec<_> = a
        .chunks(inner)
        .flat_map(|row| b.chunks(inner).map(move |column| (row, column)))
        .map(dot)
        .collect();
    each_checked(&BUILDS, "half_product", |device, kernel, run| {
        let [a, b] = [&a, &b].map(|values| device.upload(values).unwrap());
        let c = device.zeros::<f16>(rows * columns).unwrap();
        run(kernel.configure(Grid::groups([2, 2], [12, 8]), (&a, &b, &c, 5u32)));
        assert_eq!(c.read().unwrap(), expected);
    });
}

#[test]
fn dynamic_shared_memory() {
    fn reverse<T: Element + From<i16> + PartialEq + std::fmt::Debug>(name: &str) {
        let values: Vec<_> = (0..300).map(T::from).collect();
        let expected: Vec<_> = values
            .chunks(100)
            .flat_map(|tile| tile.iter().rev().copied())
            .collect();
        each_checked(&BUILDS, name, |device, kernel, run| {
            let buffer = device.upload(&values).unwrap();
            let launch = kernel.configure(Grid::groups(3, 100), (&buffer,));
            run(launch.group_bytes(100 * size_of::<T>() as u32));
            assert_eq!(buffer.read().unwrap(), expected);
        });
    }
    reverse::<i16>("tiles::reverse<short>");
    reverse::<f64>("tiles::reverse<double>(double *)");
}

#[test]
fn struct_by_value() {
    let values = small(140, f32::from);
    let expected: Vec<_> = values
        .iter()
        .map(|x| 3.0 * x * x - 2.0 * x + 1.0 + 0.25)
        .collect();
    each_checked(&BUILDS, "evaluate", |device, kernel, run| {
        let buffer = device.upload(&values).unwrap();
        let fields = [buffer.address().to_le_bytes(), 0.25f64.to_le_bytes()].concat();
        let polynomial = [
            &fields,
            bytemuck::bytes_of(&[1f32, -2.0, 3.0]),
            &[3, 0xff, 0xff, 0xff],
        ]
        .concat();
        run(kernel.configure(Grid::groups(2, 70), (Arg::bytes(&polynomial),)));
        assert_eq!(buffer.read().unwrap(), expected);
    });
}

#[test]
fn variables_are_read_and_written() {
    for (device, build) in crate::DEVICES
        .iter()
        .flat_map(|device| BUILDS.map(|build| (device, build)))
    {
        let module = device.load(path(build)).unwrap();
        let weigh = || {
            module
                .kernel("weigh")
                .unwrap()
                .launch(Grid::new(72, 72), ())
                .unwrap()
        };
        let weights = module.variable::<i32>("weights").unwrap();
        let weighed = module.variable::<u64>("tally::weighed").unwrap();
        assert_eq!(weights.read().unwrap(), [1, 2, 3, 4]);
        weigh();
        assert_eq!(weighed.read().unwrap(), [180]);
        weights.write(&[100, 0, 0, 0]).unwrap();
        weighed.write(&[1 << 40]).unwrap();
        weigh();
        assert_eq!(weighed.read().unwrap(), [(1 << 40) + 1800]);

        assert!(
            weights
                .write(&[1])
                .unwrap_err()
                .to_string()
                .contains("1 elements over a variable of 4")
        );
        assert!(
            module
                .variable::<u8>("weighed")
                .unwrap_err()
                .render()
                .contains("`tally::weighed`")
        );
    }
}
