//! Random programs over the whole IR. This file has the generator's state and the outline of a
//! program.
//!
//! Every program ends, since each loop counts to a bound or waits for what must come. Every value
//! reaches memory: one that nothing has used by the end of its region is folded into a digest,
//! which each work-item stores. Programs race freely, since one thread is deterministic. Only
//! *reckless* ones are meant to fault.
//!
//! A seed stands for its program only as long as the same random numbers are drawn in the same
//! order. So the order of operands matters here, even in a condition.

mod address;
mod barrier;
mod control;
mod flags;
mod formula;
mod hidden;
mod large;
pub(crate) mod launch;
mod library;
mod lifted;
mod loops;
mod matrix;
mod memory;
mod objects;
mod pairs;
mod records;
mod registers;
mod skips;
mod values;
mod waiting;

use crate::{Arg, Case};
use address::{Index, Pointer};
use control::Enclosing;
use fastrand::Rng;
use large::LargeBuffer;
use objects::Object;
use std::sync::Arc;
use values::{Known, Spread, Variable};
use wavejit_ir::*;
use wavejit_memory::ArrayLayout;

/// Roughly the most loop rounds that all lanes of a launch make together, so that a run is quick.
const LANE_ROUNDS: u32 = 12_000;
/// The rounds that even the largest launch may make.
const MIN_ROUNDS: u32 = 4;
/// How deep constructs nest.
const MAX_DEPTH: usize = 4;

/// The case that `seed` stands for.
pub fn generate(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let reckless = rng.u32(..6) == 0;
    case(rng, reckless)
}

fn case(mut rng: Rng, reckless: bool) -> Case {
    let is_lifted = rng.u32(..4) == 0;
    let geometry = launch::geometry(&mut rng, is_lifted);
    let options = launch::options(&mut rng);
    let lanes = geometry.workgroup_total() as u32 * ArrayLayout::lanes(&geometry);

    // Most programs are short, since those compile quickly and show as much.
    let statements_left = match rng.u32(..600) {
        0 => rng.u32(100..400),
        1..15 => rng.u32(20..60),
        _ => rng.u32(2..14),
    };

    let mut b = Builder::new("fuzz");
    b.whole_waves = is_lifted;
    b.signature.amd_abi = is_lifted;
    let mut generator = Generator {
        reckless,
        statements_left,
        rounds_left: (LANE_ROUNDS / lanes).max(MIN_ROUNDS),
        types: launch::types(&mut rng),
        digest: b.var(Type::U32),
        exec: is_lifted.then(|| b.var(Type::Bool)),
        converged: true,
        rng,
        b,
        geometry,
        args: Vec::new(),
        objects: Vec::new(),
        large: None,
        vars: Vec::new(),
        values: Vec::new(),
        indices: Vec::new(),
        pointers: Vec::new(),
        enclosing: Vec::new(),
    };
    generator.program();

    let Generator {
        mut rng,
        b,
        mut args,
        objects,
        ..
    } = generator;
    let mut kernel = b
        .finish(Arc::default())
        .expect("the generator makes valid kernels");
    let group_bytes = objects::fit(&mut rng, &objects, reckless, &mut kernel, &mut args);
    Case {
        kernel: Arc::new(kernel),
        geometry,
        group_bytes,
        args,
        options,
    }
}

struct Generator {
    rng: Rng,
    b: Builder,
    geometry: Geometry,
    args: Vec<Arg>,
    /// Whether accesses may go astray, barriers diverge and traps be reached.
    reckless: bool,
    /// The types that this program favours. With few, its operations feed one another.
    types: Vec<Type>,
    statements_left: u32,
    /// How many times more the code being made may be repeated by loops.
    rounds_left: u32,
    /// Whether all of the workgroup that has not returned comes here together.
    converged: bool,
    digest: Var,
    /// The EXEC mask, in a program in the style of lifted machine code.
    exec: Option<Var>,
    /// The output, and then the other buffers and the arrays.
    objects: Vec<Object>,
    large: Option<LargeBuffer>,
    vars: Vec<Variable>,

    // What is in scope.
    values: Vec<Known>,
    indices: Vec<Index>,
    pointers: Vec<Pointer>,
    enclosing: Vec<Enclosing>,
}

/// How much was in scope at some point.
#[derive(Clone, Copy)]
struct ScopeMark {
    values: usize,
    indices: usize,
    pointers: usize,
}

impl Generator {
    fn program(&mut self) {
        self.declare_memory();
        if self.one_in(12) {
            self.declare_large_buffer();
        }
        if let Some(exec) = self.exec {
            let exists = self.b.query(Query::LaneExists);
            self.b.set(exec, exists);
        }
        for _ in 0..self.rng.u32(1..4) {
            self.declare_variable();
        }
        if self.one_in(10) {
            self.declare_register_array();
        }

        let waits = self.may_wait() && self.one_in(12);
        if waits && self.rng.bool() {
            self.wait_for_all();
        }
        while self.statements_left > 0 {
            self.statement();
            if waits && self.one_in(5) {
                self.wait_for_some();
            }
        }

        // Whatever has not reached memory yet does so through the digest.
        self.digest_unused(0);
        for Variable { var, ty, .. } in self.vars.clone() {
            let value = self.b.get(var);
            self.digest(Known::computed(value, ty, Spread::Lane));
        }
        self.digest_arrays();
        self.store_digest();
    }

    fn declare_variable(&mut self) {
        let ty = self.some_type();
        let spread = self.some_spread();
        let var = self.b.var(ty);
        let first = self.operand(ty, spread);
        self.b.set(var, first.value);
        self.vars.push(Variable { var, ty, spread });
    }

    /// Any statement. Here and elsewhere, the width of an arm's range is how likely it is.
    fn statement(&mut self) {
        self.statements_left = self.statements_left.saturating_sub(1);
        if self.maybe_index_registers() {
            return;
        }
        let may_nest = self.enclosing.len() < MAX_DEPTH && self.statements_left > 0;
        let is_masked = self.exec.is_some() && self.rng.u32(..3) > 0;
        match self.rng.u32(..36) {
            0 if may_nest && is_masked && self.one_in(2) => self.skip_that_sets_scalars(),
            1 if may_nest && is_masked && self.one_in(2) => self.skips_that_set_flags(),
            0..4 if may_nest && is_masked => self.masked_branch(),
            0 if may_nest => self.branches_on_one_condition(),
            0..4 if may_nest => self.branch(),
            4..7 if may_nest && is_masked => self.masked_loop(),
            4..7 if may_nest => self.counted_loop(),
            7 if may_nest => self.block(),
            8..11 => self.jump(),
            11..13 => self.barrier(),
            13 if self.one_in(2) => self.record_access(),
            13..20 => self.access(),
            20..22 => self.wave_operation(),
            22..25 => self.assign(),
            25 if self.exec.is_some() => self.mask_arithmetic(),
            26 => self.halves(),
            27 if self.one_in(6) => self.matrix_product(),
            28 if self.one_in(5) => self.double_in_halves(),
            28 if self.one_in(2) => self.library_sequence(),
            27..32 => self.formula(),
            _ => {
                for _ in 0..self.rng.u32(1..4) {
                    self.operation();
                }
            }
        }
    }

    /// A few statements, whose values go out of scope at the end.
    fn statements(&mut self) {
        let outside = self.scope_mark();
        for _ in 0..self.rng.u32(1..5).min(self.statements_left.max(1)) {
            self.statement();
        }
        if self.rng.bool() {
            self.assign();
        }
        self.digest_unused(outside.values);
        self.leave_scope(outside);
    }

    fn scope_mark(&self) -> ScopeMark {
        ScopeMark {
            values: self.values.len(),
            indices: self.indices.len(),
            pointers: self.pointers.len(),
        }
    }

    /// Forgets all that has come into scope since `mark`.
    fn leave_scope(&mut self, mark: ScopeMark) {
        self.values.truncate(mark.values);
        self.indices.truncate(mark.indices);
        self.pointers.truncate(mark.pointers);
    }

    /// Adds a parameter. A buffer's type and bytes are settled by [`objects::fit`].
    fn parameter(&mut self, cell: Cell, arg: Arg) -> usize {
        let position = self.args.len();
        let size = cell.size();
        let kind = if let Arg::Scalar(_) = arg {
            ParamKind::Scalar(cell)
        } else {
            ParamKind::Buffer(None)
        };

        let signature = &mut self.b.signature;
        let offset = signature.kernarg_bytes.next_multiple_of(size);
        signature.params.push(Param {
            name: format!("p{position}"),
            offset,
            size,
            kind,
        });
        signature.kernarg_bytes = offset + size;
        self.args.push(arg);
        position
    }

    fn load_parameter(&mut self, position: usize) -> Value {
        let Param { offset, size, .. } = self.b.signature.params[position];
        let cell = if size == 8 { Cell::U64 } else { Cell::U32 };
        self.b.load_kernarg(cell, offset)
    }

    /// Gives the next instructions a place of their own, so that a fault in the wrong one shows.
    fn new_place(&mut self, operation: &'static str) {
        self.b.at(Place {
            operation: operation.into(),
            ..Place::default()
        });
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.rng, choices)
    }
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize]
}

#[cfg(test)]
mod tests {
    use crate::{Ending, Engine};

    /// A fault hides every byte from the comparison, so one that is not meant wastes a program.
    #[test]
    fn only_reckless_programs_fault() {
        for seed in 0..2000 {
            let outcome =
                super::case(fastrand::Rng::with_seed(seed), false).run(Engine::Interpreter);
            assert_eq!(outcome.ending, Ending::Finished, "seed {seed}");
        }
    }
}
