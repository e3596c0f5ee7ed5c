//! The launch of each suite kernel, with the output that plain Rust computes for it.

use fastrand::Rng;
use std::rc::Rc;
use wavejit::{Arg, Args, Buffer, Device, Element, Grid};

type Make = fn(Case) -> Case;

pub const CASES: [(&str, Make); 12] = [
    ("saxpy", saxpy),
    ("stencil", stencil),
    ("transpose", transpose),
    ("reduce", reduce),
    ("bitonic", bitonic),
    ("histogram", histogram),
    ("matmul", matmul),
    ("nbody", nbody),
    ("mandelbrot", mandelbrot),
    ("spmv", spmv),
    ("hash", hash),
    ("softmax", softmax),
];

/// A buffer of any type, or a scalar.
trait Held {
    fn arg(&self) -> Arg<'_>;
}

impl<T: Element> Held for Buffer<T> {
    fn arg(&self) -> Arg<'_> {
        self.into()
    }
}

impl Held for Arg<'static> {
    fn arg(&self) -> Arg<'_> {
        *self
    }
}

/// A launch, built argument by argument.
pub struct Case {
    device: Device,
    held: Vec<Rc<dyn Held>>,
    pub grid: Grid,
    /// Checks the output of the first launch.
    pub is_right: Box<dyn Fn() -> bool>,
}

impl Case {
    pub fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            held: Vec::new(),
            grid: Grid::items(0),
            is_right: Box::new(|| false),
        }
    }

    pub fn args(&self) -> Args<'_> {
        self.held.iter().map(|held| held.arg()).collect()
    }

    fn over(self, grid: Grid) -> Self {
        Self { grid, ..self }
    }

    fn scalar(mut self, value: impl Element) -> Self {
        self.held.push(Rc::new(Arg::from(value)));
        self
    }

    fn input(mut self, values: &[impl Element]) -> Self {
        self.held.push(Rc::new(self.device.upload(values).unwrap()));
        self
    }

    /// Elements may be off by `tolerance` times the largest one.
    fn output<T: Element + Into<f64>>(mut self, expected: Vec<T>, tolerance: f64) -> Self {
        let buffer = Rc::new(self.device.zeros::<T>(expected.len()).unwrap());
        self.held.push(buffer.clone());
        let slack = tolerance * expected.iter().map(|&x| x.into().abs()).fold(0., f64::max);
        let close = move |(&got, &want): (&T, &T)| (got.into() - want.into()).abs() <= slack;
        self.is_right = Box::new(move || buffer.read().unwrap().iter().zip(&expected).all(close));
        self
    }
}

fn random<T>(len: usize, seed: u64, mut element: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(|_| element(&mut rng)).collect()
}

/// The `n` by `n` matrix with `element(row, column)`.
fn matrix<T>(n: usize, element: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..n * n).map(|at| element(at / n, at % n)).collect()
}

fn saxpy(case: Case) -> Case {
    let n = 1 << 23;
    let [x, y] = [1, 2].map(|seed| random(n, seed, Rng::f32));
    let out = (0..n)
        .map(|i| if i < n - 3 { 2.5 * x[i] + y[i] } else { 0. })
        .collect();
    case.over(Grid::new(n, 256))
        .input(&x)
        .input(&y)
        .output(out, 1e-5)
        .scalar(2.5f32)
        .scalar(n as u32 - 3)
}

fn stencil(case: Case) -> Case {
    let n = 2048;
    let a = random(n * n, 1, Rng::f32);
    let out = matrix(n, |y, x| match y * n + x {
        at if x == 0 || y == 0 || x == n - 1 || y == n - 1 => a[at],
        at => 0.5 * a[at] + 0.125 * (a[at - 1] + a[at + 1] + a[at - n] + a[at + n]),
    });
    case.over(Grid::new([n, n], [64, 4]))
        .input(&a)
        .output(out, 1e-5)
        .scalar(n as i32)
        .scalar(n as i32)
}

fn transpose(case: Case) -> Case {
    let n = 2000;
    let a = random(n * n, 1, Rng::f32);
    case.over(Grid::new([n, n], [16, 16]))
        .input(&a)
        .output(matrix(n, |y, x| a[x * n + y]), 0.)
        .scalar(n as u32)
}

fn reduce(case: Case) -> Case {
    let a = random(1 << 22, 1, |rng| rng.i32(-1000..1000));
    let sums: Vec<i32> = a.chunks(256).map(|part| part.iter().sum()).collect();
    case.over(Grid::new(a.len(), 256))
        .input(&a)
        .output(sums, 0.)
}

fn bitonic(case: Case) -> Case {
    let a = random(1 << 19, 1, |rng| rng.u32(..));
    let mut sorted = a.clone();
    sorted.chunks_mut(256).for_each(<[u32]>::sort_unstable);
    case.over(Grid::new(a.len(), 256))
        .input(&a)
        .output(sorted, 0.)
}

fn histogram(case: Case) -> Case {
    let (a, mut bins) = (random(1 << 22, 1, |rng| rng.u8(..)), vec![0u32; 256]);
    a.iter().for_each(|&byte| bins[usize::from(byte)] += 1);
    case.over(Grid::new(a.len() / 16, 256))
        .input(&a)
        .output(bins, 0.)
        .scalar(a.len() as u32)
}

fn matmul(case: Case) -> Case {
    let n = 512;
    let [a, b] = [1, 2].map(|seed| random(n * n, seed, Rng::f32));
    let c = matrix(n, |y, x| {
        (0..n)
            .map(|k| f64::from(a[y * n + k] * b[k * n + x]))
            .sum::<f64>() as f32
    });
    case.over(Grid::new([n, n], [16, 16]))
        .input(&a)
        .input(&b)
        .output(c, 1e-5)
        .scalar(n as u32)
}

fn nbody(case: Case) -> Case {
    let n = 4096;
    let [x, y, z] = [1, 2, 3].map(|seed| random(n, seed, Rng::f32));
    let pull = |i: usize, j: usize| {
        let [dx, dy, dz] = [&x, &y, &z].map(|axis| f64::from(axis[j] - axis[i]));
        dx * (dx * dx + dy * dy + dz * dz + 0.01).powf(-1.5)
    };
    let force = (0..n)
        .map(|i| (0..n).map(|j| pull(i, j)).sum::<f64>() as f32)
        .collect();
    case.over(Grid::new(n, 256))
        .input(&x)
        .input(&y)
        .input(&z)
        .output(force, 1e-4)
        .scalar(n as u32)
}

fn mandelbrot(case: Case) -> Case {
    let (n, limit) = (512, 256);
    let (left, top, step) = (-2f32, -1.25f32, 2.5 / n as f32);
    let out = matrix(n, |row, column| {
        let (cx, cy) = (left + column as f32 * step, top + row as f32 * step);
        let orbit = std::iter::successors(Some((0f32, 0f32)), |(x, y)| {
            Some((x * x - y * y + cx, 2. * x * y + cy))
        });
        orbit
            .take(limit)
            .take_while(|(x, y)| x * x + y * y <= 4.)
            .count() as u32
    });
    case.over(Grid::new([n, n], [32, 8]))
        .output(out, 0.)
        .scalar(left)
        .scalar(top)
        .scalar(step)
        .scalar(limit as u32)
}

fn spmv(case: Case) -> Case {
    let (rows, mut end) = (1 << 17, 0);
    let starts = random(rows + 1, 1, |rng| {
        let start = end;
        end += rng.u32(1..32);
        start
    });
    let cols = random(starts[rows] as usize, 2, |rng| rng.u32(..rows as u32));
    let (values, x) = (random(cols.len(), 3, Rng::f32), random(rows, 4, Rng::f32));
    let term = |k: u32| values[k as usize] * x[cols[k as usize] as usize];
    let y: Vec<f32> = starts
        .windows(2)
        .map(|row| (row[0]..row[1]).map(term).sum())
        .collect();
    case.over(Grid::new(rows, 128))
        .input(&starts)
        .input(&cols)
        .input(&values)
        .input(&x)
        .output(y, 1e-5)
}

fn hash(case: Case) -> Case {
    let (n, seed, rounds) = (1u32 << 19, 0x9e37_79b9u32, 64u32);
    let round = |(a, b): (u32, u32), round: u32| {
        let a = (a ^ a >> 15).wrapping_mul(0x2c1b_3c6d).wrapping_add(b);
        (a, b.rotate_left(13) ^ a.wrapping_add(round))
    };
    let out = (0..n)
        .map(|i| (0..rounds).fold((i, seed), round))
        .map(|(a, b)| a ^ b)
        .collect();
    case.over(Grid::new(n, 256))
        .output(out, 0.)
        .scalar(seed)
        .scalar(rounds)
}

fn softmax(case: Case) -> Case {
    let (rows, width) = (2048, 1000);
    // Twelve uniform numbers sum to a nearly normal one.
    let a = random(rows * width, 1, |rng| {
        3. * ((0..12).map(|_| rng.f32()).sum::<f32>() - 6.)
    });
    let out = a.chunks(width).flat_map(|row| {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        row.iter()
            .map(move |&x| (f64::from(x).exp() / total) as f32)
    });
    case.over(Grid::new(rows * 64, 64))
        .input(&a)
        .output(out.collect(), 1e-5)
        .scalar(width as u32)
}
