//! Each tensor command against a plain f64 reference, on both engines, on odd shapes as well as round ones.

use super::run;
use crate::devices;
use half::bf16;
use std::cell::RefCell;
use wavejit::queue::{Batch, Eltwise, GdnInputs, KvCache, Matrix, Reduce};
use wavejit::{Buffer, Device, FaultKind, Result};

const SHAPES: [(usize, usize); 6] = [(1, 1), (1, 576), (3, 31), (4, 64), (7, 333), (33, 2)];

/// A matrix on the device, and what it held at first. Its values are exact in `bf16` too.
struct Data {
    buffer: Buffer<f32>,
    narrow: Buffer<bf16>,
    values: Vec<f64>,
    rows: usize,
    cols: usize,
}

impl Data {
    fn view(&self) -> Matrix<'_> {
        Matrix::new(&self.buffer, self.rows, self.cols)
    }

    fn weights(&self) -> [Matrix<'_>; 2] {
        [self.view(), Matrix::new(&self.narrow, self.rows, self.cols)]
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.cols..][..self.cols]
    }

    /// Each element must be within `1e-5 * (|expected| + floor)`.
    #[track_caller]
    fn expect(&self, floor: f64, expected: impl Fn(usize, usize) -> f64) {
        for (n, got) in self.buffer.read().unwrap().into_iter().enumerate() {
            let (row, col) = (n / self.cols, n % self.cols);
            let want = expected(row, col);
            let close = (f64::from(got) - want).abs() <= 1e-5 * (want.abs() + floor);
            assert!(
                close,
                "({row}, {col}) of {}x{} is {got}, not {want}",
                self.rows, self.cols
            );
        }
    }
}

struct Rig(Device, RefCell<fastrand::Rng>);

impl Rig {
    fn within(&self, rows: usize, cols: usize, low: f32, high: f32) -> Data {
        let random = |_| bf16::from_f32(low + (high - low) * self.1.borrow_mut().f32());
        let narrow: Vec<_> = (0..rows * cols).map(random).collect();
        let wide: Vec<_> = narrow.iter().map(|x| x.to_f32()).collect();
        let values = wide.iter().map(|&x| x.into()).collect();
        Data {
            buffer: self.0.upload(&wide).unwrap(),
            narrow: self.0.upload(&narrow).unwrap(),
            values,
            rows,
            cols,
        }
    }

    fn data(&self, rows: usize, cols: usize) -> Data {
        self.within(rows, cols, -1., 1.)
    }

    #[track_caller]
    fn run(&self, stage: impl FnOnce(&mut Batch) -> Result<&mut Batch>) {
        run(&self.0, |batch| stage(batch).map(drop)).unwrap();
    }
}

/// Each case on each engine.
fn each<T: Copy>(cases: &[T], test: impl Fn(&Rig, T)) {
    for device in devices(2) {
        let rig = Rig(device, fastrand::Rng::with_seed(3).into());
        cases.iter().for_each(|&case| test(&rig, case));
    }
}

fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

fn sigmoid(x: f64) -> f64 {
    1. / (1. + (-x).exp())
}

#[test]
fn matmul() {
    let shapes = [
        (1, 1, 1),
        (1, 64, 576),
        (1, 37, 131),
        (3, 130, 33),
        (5, 3, 2),
        (2, 17, 258),
        (16, 128, 64),
    ];
    each(&shapes, |rig, (m, n, k)| {
        let (a, b, transposed) = (rig.data(m, k), rig.data(k, n), rig.data(n, k));
        for (b_view, transposed_view) in b.weights().into_iter().zip(transposed.weights()) {
            let (c, d) = (rig.data(m, n), rig.data(m, n));
            rig.run(|batch| {
                batch.matmul(c.view(), a.view(), b_view)?.matmul_transposed(
                    d.view(),
                    a.view(),
                    transposed_view,
                )
            });
            c.expect(1., |i, j| sum(k, |p| a.row(i)[p] * b.row(p)[j]));
            d.expect(1., |i, j| sum(k, |p| a.row(i)[p] * transposed.row(j)[p]));
        }
    });
}

#[test]
fn eltwise() {
    each(&SHAPES, |rig, (rows, cols)| {
        let (a, out) = (rig.within(rows, cols, -100., 100.), rig.data(rows, cols));
        for b in
            [(rows, cols), (1, cols), (rows, 1), (1, 1)].map(|(rows, cols)| rig.data(rows, cols))
        {
            let binary = |operation, exact: fn(f64, f64) -> f64| {
                rig.run(|batch| batch.eltwise(out.view(), a.view(), operation));
                out.expect(0., |i, j| exact(a.row(i)[j], b.row(i % b.rows)[j % b.cols]));
            };
            binary(Eltwise::Add(b.view()), |x, y| x + y);
            binary(Eltwise::Subtract(b.view()), |x, y| x - y);
            binary(Eltwise::Multiply(b.view()), |x, y| x * y);
        }
        let in_place = |operation, low, exact: fn(f64) -> f64| {
            for a in [
                rig.within(rows, cols, low, 4.),
                rig.within(rows, cols, low * 50., 200.),
            ] {
                rig.run(|batch| batch.eltwise(a.view(), a.view(), operation));
                a.expect(1e-6, |i, j| exact(a.row(i)[j]));
            }
        };
        in_place(Eltwise::Scale(-0.375), -4., |x| x * -0.375);
        in_place(Eltwise::Silu, -4., |x| x * sigmoid(x));
        in_place(Eltwise::Sigmoid, -4., sigmoid);
        in_place(Eltwise::Rsqrt, 0.01, |x| 1. / x.sqrt());
        in_place(Eltwise::Gelu, -4., |x| {
            x / 2. * (1. + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        });
    });
}

#[test]
fn reduce() {
    each(&SHAPES, |rig, (rows, cols)| {
        // All negative, so that a lane with no element must not count as 0; and with ties, being `bf16`.
        let (a, out, places) = (
            rig.within(rows, cols, -3., -2.),
            rig.data(rows, 1),
            rig.0.zeros::<u32>(rows).unwrap(),
        );
        let max = |row: &[f64]| row.iter().copied().fold(f64::MIN, f64::max);
        let check = |operation, exact: &dyn Fn(&[f64]) -> f64| {
            rig.run(|batch| batch.reduce(out.view(), a.view(), operation));
            out.expect(0., |i, _| exact(a.row(i)));
        };
        check(Reduce::Sum, &|row| row.iter().sum());
        check(Reduce::SumOfSquares, &|row| row.iter().map(|x| x * x).sum());
        check(Reduce::Max, &max);
        rig.run(|batch| batch.reduce(&places, a.view(), Reduce::ArgMax));
        let first = |i| a.row(i).iter().position(|&x| x == max(a.row(i))).unwrap() as u32;
        assert_eq!(
            places.read().unwrap(),
            (0..rows).map(first).collect::<Vec<_>>()
        );
    });
    each(&[()], |rig, ()| {
        let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
        let a = rig
            .0
            .upload(&[nan, nan, nan, nan, low, low, 1., nan, 2.])
            .unwrap();
        let (a, tops, places) = (
            Matrix::new(&a, 3, 3),
            rig.data(3, 1),
            rig.0.zeros::<u32>(3).unwrap(),
        );
        rig.run(|batch| {
            batch
                .reduce(&places, a, Reduce::ArgMax)?
                .reduce(tops.view(), a, Reduce::Max)
        });
        assert_eq!(
            format!("{:?} {:?}", places.read(), tops.buffer.read()),
            "Ok([0, 1, 2]) Ok([NaN, -inf, 2.0])"
        );
    });
}

#[test]
fn softmax() {
    each(&SHAPES, |rig, (rows, cols)| {
        for centre in [0., 500., -500.] {
            let a = rig.within(rows, cols, centre - 8., centre + 8.);
            rig.run(|batch| batch.softmax(a.view(), a.view()));
            a.expect(0., |i, j| {
                1. / sum(cols, |p| (a.row(i)[p] - a.row(i)[j]).exp())
            });
        }
    });
}

#[test]
fn embedding() {
    each(&SHAPES, |rig, (rows, cols)| {
        let (table, picks) = (rig.data(rows, cols), [rows - 1, 0, rows / 2]);
        let indices = rig.0.upload(&picks.map(|row| row as u32)).unwrap();
        for view in table.weights() {
            let out = rig.data(3, cols);
            rig.run(|batch| batch.embedding(out.view(), &indices, view));
            out.expect(0., |i, j| table.row(picks[i])[j]);
        }
    });
}

#[test]
fn rope() {
    each(
        &[
            (1, 1, 2, 0),
            (1, 9, 64, 8000),
            (3, 2, 70, 5),
            (2, 5, 6, 1 << 20),
        ],
        |rig, (tokens, heads, d, first)| {
            let (x, position) = (
                rig.data(tokens, heads * d),
                rig.0.upload(&[first as u32]).unwrap(),
            );
            rig.run(|batch| batch.rope(x.view(), &position, d, 1e4));
            x.expect(0.1, |t, j| {
                let (head, i) = (&x.row(t)[j / d * d..], j % (d / 2));
                let (sin, cos) =
                    ((first + t) as f64 * 1e4f64.powf(-2. * i as f64 / d as f64)).sin_cos();
                let (u, v) = (head[i], head[i + d / 2]);
                if j % d < d / 2 {
                    u * cos - v * sin
                } else {
                    v * cos + u * sin
                }
            });
        },
    );
}

#[test]
fn kv_append_and_attention() {
    let shapes = [
        (1, 1, 1, 1, 0),
        (1, 9, 3, 64, 63),
        (3, 4, 2, 35, 30),
        (5, 3, 3, 7, 0),
        (2, 5, 1, 130, 70),
    ];
    each(&shapes, |rig, (tokens, heads, kv_heads, d, first)| {
        let [keys, values] = [(); 2].map(|()| rig.data(first + tokens + heads % 2, kv_heads * d));
        let [k, v] = [(); 2].map(|()| rig.data(tokens, kv_heads * d));
        let (q, out) = (
            rig.within(tokens, heads * d, -8., 8.),
            rig.data(tokens, heads * d),
        );
        let position = rig.0.upload(&[first as u32]).unwrap();
        let cache = KvCache::new(keys.view(), values.view(), &position);
        rig.run(|batch| {
            batch
                .kv_append(cache, k.view(), v.view())?
                .attention(out.view(), q.view(), cache, d)
        });
        let cached = |old: &Data, new: &Data, p: usize, j: usize| {
            if (first..first + tokens).contains(&p) {
                new.row(p - first)[j]
            } else {
                old.row(p)[j]
            }
        };
        keys.expect(0., |p, j| cached(&keys, &k, p, j));
        values.expect(0., |p, j| cached(&values, &v, p, j));
        out.expect(1., |t, j| {
            let (head, shared, seen) = (j / d * d, j / d / (heads / kv_heads) * d, first + t + 1);
            let score = |p| {
                sum(d, |i| q.row(t)[head + i] * cached(&keys, &k, p, shared + i))
                    / (d as f64).sqrt()
            };
            sum(seen, |p| {
                score(p).exp() * cached(&values, &v, p, shared + j % d)
            }) / sum(seen, |p| score(p).exp())
        });
    });
}

#[test]
fn gdn_gate() {
    each(&SHAPES, |rig, (tokens, heads)| {
        let [g, beta, a, b] = [1., 1., 30., 30.].map(|size| rig.within(tokens, heads, -size, size));
        let (a_log, bias) = (rig.data(1, heads), rig.data(1, heads));
        rig.run(|batch| {
            batch.gdn_gate(
                [g.view(), beta.view()],
                [a.view(), b.view()],
                a_log.view(),
                bias.view(),
            )
        });
        g.expect(0., |t, h| {
            -a_log.values[h].exp() * (a.row(t)[h] + bias.values[h]).exp().ln_1p()
        });
        beta.expect(0., |t, h| sigmoid(b.row(t)[h]));
    });
}

#[test]
fn gdn_and_gdn_chunk() {
    each(
        &[(1, 1, 1, 1), (4, 2, 64, 64), (5, 3, 7, 67), (2, 1, 33, 5)],
        |rig, (tokens, heads, dk, dv)| {
            let [q, k, v] = [dk, dk, dv].map(|d| rig.within(tokens, heads * d, -0.3, 0.3));
            let (g, beta) = (
                rig.within(tokens, heads, -1., 0.),
                rig.within(tokens, heads, 0., 1.),
            );
            let (state, out, stepped) = (
                rig.data(heads * dk, dv),
                rig.data(tokens, heads * dv),
                rig.data(tokens, heads * dv),
            );
            let copy = rig.0.upload(&state.buffer.read().unwrap()).unwrap();
            rig.run(|batch| {
                for t in 0..tokens {
                    let [q, k, v, g, beta, out] = [&q, &k, &v, &g, &beta, &stepped]
                        .map(|it| Matrix::new(&it.buffer, 1, it.cols).at(t * it.cols));
                    batch.gdn(
                        out,
                        Matrix::new(&copy, heads * dk, dv),
                        GdnInputs::new(q, k, v, g, beta),
                    )?;
                }
                let inputs = GdnInputs::new(q.view(), k.view(), v.view(), g.view(), beta.view());
                batch.gdn_chunk(out.view(), state.view(), inputs)
            });
            assert_eq!(stepped.buffer.read().unwrap(), out.buffer.read().unwrap());
            assert_eq!(copy.read().unwrap(), state.buffer.read().unwrap());

            let (mut s, mut expected) = (state.values.clone(), Vec::new());
            for t in 0..tokens {
                for (h, s) in s.chunks_mut(dk * dv).enumerate() {
                    let (q, k, v) = (
                        &q.row(t)[h * dk..],
                        &k.row(t)[h * dk..],
                        &v.row(t)[h * dv..],
                    );
                    s.iter_mut().for_each(|x| *x *= g.row(t)[h].exp());
                    for j in 0..dv {
                        let delta = beta.row(t)[h] * (v[j] - sum(dk, |i| s[i * dv + j] * k[i]));
                        (0..dk).for_each(|i| s[i * dv + j] += k[i] * delta);
                        expected.push(sum(dk, |i| s[i * dv + j] * q[i]));
                    }
                }
            }
            out.expect(1., |t, j| expected[t * heads * dv + j]);
            state.expect(1., |i, j| s[i * dv + j]);
        },
    );
}

#[test]
fn an_index_or_a_position_past_the_end_is_a_fault_though_the_buffer_goes_on() {
    each(&[2, u32::MAX], |rig, index| {
        let (wide, index) = (
            [(); 2].map(|()| rig.data(9, 4)),
            rig.0.upload(&[index]).unwrap(),
        );
        let ([keys, values], x, y) = (
            [0, 1].map(|n| Matrix::new(&wide[n].buffer, 2, 4)),
            rig.data(1, 4),
            rig.data(1, 4),
        );
        let cache = KvCache::new(keys, values, &index);
        for result in [
            run(&rig.0, |batch| {
                batch.embedding(x.view(), &index, keys).map(drop)
            }),
            run(&rig.0, |batch| {
                batch.kv_append(cache, x.view(), y.view()).map(drop)
            }),
            run(&rig.0, |batch| {
                batch.attention(x.view(), y.view(), cache, 2).map(drop)
            }),
        ] {
            assert_eq!(result.unwrap_err().fault().unwrap().kind(), FaultKind::Trap);
        }
    });
}

#[test]
fn operands_that_do_not_fit_are_refused() -> Result<()> {
    let device = Device::new()?;
    let (a, b, whole) = (
        device.zeros::<f32>(12)?,
        device.zeros::<f32>(12)?,
        device.zeros::<u32>(1)?,
    );
    let (mut batch, grid) = (Batch::new(&device), |buffer, rows, cols| {
        Matrix::new::<f32>(buffer, rows, cols)
    });
    let (two, cache) = (
        grid(&b, 2, 1),
        KvCache::new(grid(&a, 1, 4), grid(&a, 1, 4).at(4), &whole),
    );
    let errors = [
        batch
            .matmul(grid(&a, 1, 3), grid(&b, 1, 4), grid(&b, 3, 3))
            .unwrap_err(),
        batch
            .matmul(grid(&a, 1, 3), grid(&a, 1, 3), grid(&b, 3, 3))
            .unwrap_err(),
        batch
            .softmax(grid(&a, 1, 4).at(1), grid(&a, 1, 4))
            .unwrap_err(),
        batch.softmax(grid(&a, 4, 4), grid(&b, 4, 4)).unwrap_err(),
        batch.softmax(grid(&a, 0, 4), grid(&b, 0, 4)).unwrap_err(),
        batch
            .softmax(grid(&a, 1, usize::MAX), grid(&b, 1, usize::MAX))
            .unwrap_err(),
        batch
            .softmax(Matrix::from(&a).at(usize::MAX), &b)
            .unwrap_err(),
        batch
            .eltwise(&a, &a, Eltwise::Add(grid(&b, 1, 6)))
            .unwrap_err(),
        batch
            .eltwise(&a, &a, Eltwise::Add(grid(&a, 1, 1)))
            .unwrap_err(),
        batch.reduce(&whole, &a, Reduce::Max).unwrap_err(),
        batch.rope(&a, &whole, 0, 1e4).unwrap_err(),
        batch.rope(&a, &whole, 3, 1e4).unwrap_err(),
        batch.rope(&a, &whole, 4, f32::NAN).unwrap_err(),
        batch
            .attention(grid(&b, 1, 6), grid(&b, 1, 6).at(6), cache, 2)
            .unwrap_err(),
        batch
            .gdn(
                grid(&a, 2, 1),
                grid(&a, 1, 1).at(2),
                GdnInputs::new(two, two, two, two, two),
            )
            .unwrap_err(),
    ];
    assert!(batch.is_empty());
    insta::assert_snapshot!(errors.map(|error| error.to_string()).join("\n"));
    Ok(())
}
