//! The programs of `sources/kernels.py` against plain references, with and without buffer instructions.

use crate::hip::{running_sums, small};
use crate::small_floats::encode;
use half::{bf16, f16};
use wavejit::{Arg, Dims, Element, FaultKind, Grid};

/// What ends the names of a program's objects for gfx1201.
const BOTH_WAYS: &[&str] = &["", "-buffer"];

/// [`run_each`] of [`BOTH_WAYS`].
fn run<T: Element, R: Element>(
    program: &str,
    groups: impl Into<Dims> + Copy,
    arguments: (&[&[T]], usize, &[usize]),
    check: impl Fn(Vec<R>),
) {
    run_each(program, BOTH_WAYS, groups, arguments, check);
}

/// Runs each object of `program` on `inputs`, an output of `len` elements and `sizes`, and checks the output.
fn run_each<T: Element, R: Element>(
    program: &str,
    suffixes: &[&str],
    groups: impl Into<Dims> + Copy,
    (inputs, len, sizes): (&[&[T]], usize, &[usize]),
    check: impl Fn(Vec<R>),
) {
    let objects = Vec::from_iter(
        suffixes
            .iter()
            .map(|suffix| format!("triton-{program}{suffix}.hsaco")),
    );
    crate::each_checked(
        &Vec::from_iter(objects.iter().map(String::as_str)),
        program.split('-').next().unwrap(),
        |device, kernel, run| {
            let inputs: Vec<_> = inputs
                .iter()
                .map(|values| device.upload(values).unwrap())
                .collect();
            let out = device.zeros::<R>(len).unwrap();
            let buffers = inputs.iter().map(Arg::from).chain([Arg::from(&out)]);
            let sizes = sizes.iter().map(|&size| Arg::from(size as u32));
            let args: Vec<_> = buffers
                .chain(sizes)
                .chain([Arg::null(), Arg::null()])
                .collect();
            run(kernel
                .configure(Grid::groups(groups, 128), args)
                .group_bytes(16384));
            check(out.read().unwrap());
        },
    );
}

fn assert_near(found: impl IntoIterator<Item = f64>, expected: &[f64], tolerance: f64) {
    for (index, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * expected.abs(),
            "{index}: {found}, not {expected}"
        );
    }
}

#[test]
fn masked_add() {
    let (x, y) = (
        small(1234, f32::from),
        (0..1234u16).map(f32::from).collect::<Vec<_>>(),
    );
    let sums: Vec<_> = x.iter().zip(&y).map(|(x, y)| x + y).collect();
    run("add", 3, (&[&x, &y], 1234, &[1234]), |out: Vec<f32>| {
        assert_eq!(out, sums)
    });
}

#[test]
fn softmax() {
    let x = small(3 * 333, |value| f32::from(value) * 1.5 + 90.0);
    let rows = x.chunks(333).flat_map(|row| {
        let powers = row.iter().map(|&x| f64::from(x).exp());
        let sum: f64 = powers.clone().sum();
        powers.map(move |power| power / sum)
    });
    let expected: Vec<_> = rows.collect();
    run("softmax", 3, (&[&x], x.len(), &[333]), |out: Vec<f32>| {
        assert_near(out.into_iter().map(f64::from), &expected, 2e-6);
    });
}

#[test]
fn normalisation() {
    let x = small(3 * 401, |value| bf16::from_f32(f32::from(value) + 2.5));
    let rows = x.chunks(401).flat_map(|row| {
        let row = row.iter().map(|x| x.to_f64());
        let mean = row.clone().sum::<f64>() / 401.0;
        let variance = row.clone().map(|x| (x - mean).powi(2)).sum::<f64>() / 401.0;
        row.map(move |x| (x - mean) / (variance + 1e-5).sqrt())
    });
    let expected: Vec<_> = rows.collect();
    run(
        "normalise",
        3,
        (&[&x], x.len(), &[401]),
        |out: Vec<bf16>| {
            assert_near(out.into_iter().map(f64::from), &expected, 0.004);
        },
    );
}

#[test]
fn scan() {
    let x = small(1024, i32::from);
    let expected: Vec<_> = x.chunks(512).flat_map(running_sums).collect();
    run("scan", 2, (&[&x], 1024, &[]), |out: Vec<i32>| {
        assert_eq!(out, expected)
    });
}

#[test]
fn casts_to_fp8_saturate() {
    let x = small(512, |value| f32::from(value).powi(5));
    // 243 rounds to 240, and 1024 is past the greatest, 448.
    let nearest = |&x: &f32| {
        if x.abs() == 243.0 {
            x / 243.0 * 240.0
        } else {
            x.clamp(-448.0, 448.0)
        }
    };
    let expected: Vec<_> = x.iter().map(|x| encode("fp8", nearest(x) as i32)).collect();
    run("cast", 1, (&[&x], 512, &[]), |out: Vec<u8>| {
        assert_eq!(out, expected)
    });
}

fn dot<T: Element>(program: &str, suffixes: &[&str], encodings: [fn(i8) -> T; 2]) {
    const SIZE: usize = 96;
    let values = small(2 * SIZE * SIZE, |value| value);
    let (a, b) = values.split_at(SIZE * SIZE);
    let element = |at: usize| {
        (0..SIZE)
            .map(|k| f32::from(a[at / SIZE * SIZE + k] * b[k * SIZE + at % SIZE]))
            .sum()
    };
    let expected: Vec<f32> = (0..SIZE * SIZE).map(element).collect();
    let [a, b] = [0, 1].map(|side| {
        [a, b][side]
            .iter()
            .copied()
            .map(encodings[side])
            .collect::<Vec<_>>()
    });
    run_each(
        program,
        suffixes,
        [3, 3],
        (&[&a, &b], SIZE * SIZE, &[SIZE]),
        |out: Vec<f32>| assert_eq!(out, expected),
    );
}

#[test]
fn matrix_products() {
    dot("dot", BOTH_WAYS, [f16::from; 2]);
    dot(
        "dot-i8",
        &["", "-buffer", "-gfx1100", "-gfx90a"],
        [|value| value; 2],
    );
    dot(
        "dot-fp8",
        BOTH_WAYS,
        [
            |value| encode("fp8", value.into()),
            |value| encode("bf8", value.into()),
        ],
    );
}

#[test]
fn matrix_products_in_types_of_mi300() {
    dot("dot-f64", &["-gfx942"], [f64::from; 2]);
    // Its 8-bit floats have a bias that is greater by 1.
    dot(
        "dot-fp8",
        &["-gfx942"],
        [
            |value| encode("fp8", 2 * i32::from(value)),
            |value| encode("bf8", 2 * i32::from(value)),
        ],
    );
}

#[test]
fn attention() {
    const LENGTH: usize = 64;
    const HEAD: usize = 32;
    let mut random = fastrand::Rng::with_seed(5);
    // The values are positive, so that no sum cancels and the error is a relative one.
    let [queries, keys, values] = [-4..5, -4..5, 1..9]
        .map(|range| [(); LENGTH * HEAD].map(|()| f16::from(random.i8(range.clone()))));

    let mut expected = Vec::new();
    for (row, query) in queries.chunks(HEAD).enumerate() {
        let weight = |key: &[f16]| {
            let products = query.iter().zip(key).map(|(a, b)| a.to_f64() * b.to_f64());
            (products.sum::<f64>() / 32.0).exp()
        };
        let weights = Vec::from_iter(keys.chunks(HEAD).take(row + 1).map(weight));
        for column in 0..HEAD {
            let terms = weights.iter().zip(values.chunks(HEAD));
            let total: f64 = terms
                .map(|(weight, value)| weight * value[column].to_f64())
                .sum();
            expected.push(total / weights.iter().sum::<f64>());
        }
    }

    run_each(
        "attend",
        &["-gfx1201", "-gfx1100", "-gfx942", "-gfx90a"],
        LENGTH / 32,
        (&[&queries, &keys, &values], LENGTH * HEAD, &[LENGTH]),
        |out: Vec<f32>| assert_near(out.into_iter().map(f64::from), &expected, 1e-3),
    );
}

#[test]
fn a_row_of_minus_one_faults_unless_it_is_masked() {
    let objects = ["triton-indirect.hsaco", "triton-indirect-buffer.hsaco"];
    crate::each(&objects, "indirect", |device, kernel| {
        let table = device.upload(&(1..=128).collect::<Vec<i32>>()).unwrap();

        // What the load, the store and the atomic leave in element 37 when that row of theirs is masked.
        for (list, verb, masked) in [
            (0, "read", 1000),
            (1, "write", 1000),
            (2, "atomic update", 38),
        ] {
            let mut rows = (0..128).collect::<Vec<i32>>().repeat(3);
            rows[128 * list + 37] = -1;
            let rows = device.upload(&rows).unwrap();
            let out = device.zeros::<i32>(128).unwrap();
            let launch = |least: i32| {
                let args = (&table, &rows, &out, least, Arg::null(), Arg::null());
                kernel.launch(Grid::groups(1, 128), args)
            };

            launch(0).unwrap();
            assert_eq!(out.read().unwrap()[36..39], [1037, masked, 1039]);

            let error = launch(-1).unwrap_err();
            let fault = error.fault().unwrap();
            assert_eq!(fault.kind(), FaultKind::OutOfBounds);
            assert_eq!(fault.work_item(), Some([37, 0, 0]));
            let message = error.render();
            assert!(
                message.contains(verb) && message.contains(" -4"),
                "{message}"
            );
        }
    });
}

#[test]
fn buffer_instructions_never_mistake_one_of_many_buffers_for_another() -> wavejit::Result<()> {
    let device = wavejit::Device::new()?;
    let [plain, short] =
        ["", "-buffer"].map(|suffix| crate::path(&format!("triton-add{suffix}.hsaco")));
    let (plain, short) = (
        device.load(plain)?.kernel("add")?,
        device.load(short)?.kernel("add")?,
    );
    let mut buffers = (0..5000)
        .map(|_| device.upload(&[1f32]))
        .collect::<Result<Vec<_>, _>>()?;
    let double = |kernel: &wavejit::Kernel, x: &wavejit::Buffer<f32>| {
        kernel
            .launch(
                Grid::groups(1, 128),
                (x, x, x, 1u32, Arg::null(), Arg::null()),
            )
            .and_then(|()| x.read())
    };
    assert_eq!(double(&plain, &buffers[4999])?, [2.0]);
    assert_eq!(double(&short, &buffers[4998])?, [2.0]);
    assert_eq!(buffers[4997].read()?, [1.0]);

    // Only the first thousand or so can be this large and still have a short address.
    buffers.push(device.zeros(3 << 28)?);
    let refusal = double(&short, &buffers[0]).unwrap_err();
    assert!(refusal.to_string().contains("only 47 bits"), "{refusal}");
    buffers.pop();
    assert_eq!(double(&short, &buffers[0])?, [2.0]);
    Ok(())
}
