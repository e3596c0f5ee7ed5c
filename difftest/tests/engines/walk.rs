//! What the walks over the two operation tables share: one operation on columns of inputs, in every form.

use std::sync::Arc;
use wavejit_difftest::{Arg, Case, Ending, Engine, Machine};
use wavejit_ir::*;
use wavejit_jit::Options;

/// What the output holds where no lane wrote.
const UNTOUCHED: u64 = 0x5a5a_5a5a_5a5a_5a5a;

/// Which lanes of a wave run the operation. The wave's number picks one, so one kernel meets them all.
pub const MASKS: [fn(u32) -> bool; 4] = [
    |_| true,
    |lane| lane % 3 == 1,
    |_| false,
    |lane| lane % 3 != 1,
];

/// How an operand reaches the operation.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// Each lane loads its own.
    Varying,
    /// Each wave loads that of its first lane.
    Uniform,
    Constant(u64),
}

/// A launch with one wave per workgroup and one row of operands per work-item.
pub struct Walk {
    pub operands: Vec<(Type, Form)>,
    pub rows: Vec<[u64; 3]>,
    pub wave_size: u32,
    /// What the JIT compiles it for, in turn.
    pub machines: Vec<Machine>,
}

impl Walk {
    /// The operands that work-item `item` sees, if it is active.
    pub fn seen(&self, item: usize) -> Option<[u64; 3]> {
        let (wave, lane) = (
            item / self.wave_size as usize,
            item % self.wave_size as usize,
        );
        let operand = |n: usize| match self.operands.get(n) {
            Some((_, Form::Varying)) => self.rows[item][n],
            Some((_, Form::Uniform)) => self.rows[item - lane][n],
            Some(&(_, Form::Constant(bits))) => bits,
            None => 0,
        };
        (item < self.rows.len() && MASKS[wave % MASKS.len()](lane as u32))
            .then(|| [0, 1, 2].map(operand))
    }

    /// Checks on the interpreter and on each machine that `apply` gives `expected` in the active work-items and stores nothing in the
    /// others. With `any_nan`, one NaN is as good as another.
    pub fn check(
        &self,
        name: &str,
        apply: impl FnOnce(&mut Builder, &[Value]) -> Value,
        any_nan: bool,
        expected: impl Fn(usize) -> u64,
    ) {
        let (mut case, ty) = self.case(apply);
        let is_nan = |bits| any_nan && ty.is_float() && ty.float_value(bits).is_nan();
        let expected: Vec<_> = (0..self.rows.len())
            .map(|item| self.seen(item).map(|_| expected(item)))
            .collect();
        for machine in std::iter::once(None).chain(self.machines.iter().map(Some)) {
            let (outcome, engine) = match machine {
                None => (case.run(Engine::Interpreter), "the interpreter".into()),
                Some(machine) => {
                    case.options = machine.options();
                    (case.run(Engine::Jit), format!("{machine:?}"))
                }
            };
            let what = format!(
                "{name} {:x?} on {engine}, waves of {}",
                self.operands, self.wave_size
            );
            assert_eq!(outcome.ending, Ending::Finished, "{what}");
            for (item, (&bytes, &expected)) in outcome.buffers[0]
                .as_chunks()
                .0
                .iter()
                .zip(&expected)
                .enumerate()
            {
                let mask = if ty.bits() == 64 || expected.is_none() {
                    u64::MAX
                } else {
                    u32::MAX.into()
                };
                let (actual, expected) = (
                    u64::from_le_bytes(bytes) & mask,
                    expected.unwrap_or(UNTOUCHED),
                );
                assert!(
                    actual == expected || is_nan(actual) && is_nan(expected),
                    "{what}: work-item {item} with {:x?} gives {actual:#x}, not {expected:#x}",
                    self.seen(item)
                );
            }
        }
    }

    /// The arguments are the output, the active flags, and a column per operand.
    fn case(&self, apply: impl FnOnce(&mut Builder, &[Value]) -> Value) -> (Case, Type) {
        let items = 0..self.rows.len();
        let column = |cell: &dyn Fn(usize) -> u64| {
            Arg::Buffer(items.clone().flat_map(|i| cell(i).to_le_bytes()).collect())
        };
        let mut args = vec![
            column(&|_| UNTOUCHED),
            column(&|item| self.seen(item).is_some().into()),
        ];
        args.extend((0..self.operands.len()).map(|n| column(&|item| self.rows[item][n])));

        let mut b = Builder::new("walk");
        let param = |n| Param {
            name: format!("p{n}"),
            offset: 8 * n,
            size: 8,
            kind: ParamKind::Buffer(None),
        };
        b.signature.params = (0..args.len() as u32).map(param).collect();
        b.signature.kernarg_bytes = 8 * args.len() as u32;
        let (item, wave, size) = (
            b.query(Query::GlobalId(0)),
            b.query(Query::WorkgroupId(0)),
            b.query(Query::WaveSize),
        );
        let first_item = b.op(Op::Mul, Type::U32, &[wave, size]);
        let element = |b: &mut Builder, param: u32, index, ty| {
            let (base, cell) = (
                b.load_kernarg(Cell::U64, 8 * param),
                Cell::holding(ty).unwrap_or(Cell::U32),
            );
            Access {
                scale: 8,
                ..Access::element(Space::Global, cell, Some(base), index, Type::U32)
            }
        };
        let load = |b: &mut Builder, param, index, ty| {
            let access = element(b, param, index, ty);
            let (value, zero) = (b.load(access), b.constant(Type::U32, 0));
            if ty == Type::Bool {
                b.op(Op::Ne, Type::U32, &[value, zero])
            } else {
                value
            }
        };
        // Loaded outside the branch, so that the inactive lanes hold awkward operands too.
        let operand = |(param, &(ty, form))| match form {
            Form::Varying => load(&mut b, param, item, ty),
            Form::Uniform => load(&mut b, param, first_item, ty),
            Form::Constant(bits) => b.constant(ty, bits),
        };
        let operands: Vec<_> = (2..).zip(&self.operands).map(operand).collect();
        let is_active = load(&mut b, 1, item, Type::Bool);
        b.begin_if(is_active);
        let result = apply(&mut b, &operands);
        let ty = b.type_of(result);
        let stored = if ty == Type::Bool {
            b.op(Op::ToU32, ty, &[result])
        } else {
            result
        };
        let output = element(&mut b, 0, item, ty);
        b.store(output, stored);
        b.end();

        let (grid, workgroup) = ([self.rows.len() as u32, 1, 1], [self.wave_size, 1, 1]);
        let case = Case {
            kernel: Arc::new(b.finish(Arc::default()).unwrap()),
            geometry: Geometry {
                grid,
                workgroup,
                offset: [0; 3],
                dimensions: 1,
                wave_size: self.wave_size,
            },
            group_bytes: 0,
            args,
            options: Options::default(),
        };
        (case, ty)
    }
}
