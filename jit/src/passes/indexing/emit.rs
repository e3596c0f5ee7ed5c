//! Declares the new arrays, and makes the instructions that access them. The next round of
//! `simplify` shares and folds what is made here.

use super::place::{CELL_BYTES, Placement, Site};
use super::recognise::{Guard, Indexing};
use super::words::Word;
use crate::passes::rewrite::bare_break;
use wavejit_ir::Type::U32;
use wavejit_ir::{
    Access, Array, ArrayId, Cell, Extent, Inst, InstKind, Kernel, Loc, Op, Sharing, Space, Type,
    Value,
};

pub struct Emitter<'a> {
    kernel: &'a mut Kernel,
    placement: &'a Placement,
    /// The number of the first new array.
    first_array: usize,
    /// The region being built.
    pub insts: Vec<Inst>,
    /// The place that new instructions are said to come from.
    pub loc: Loc,
}

impl<'a> Emitter<'a> {
    pub fn new(kernel: &'a mut Kernel, placement: &'a Placement) -> Self {
        let first_array = kernel.arrays.len();
        for (number, cells) in placement.arrays.iter().enumerate() {
            kernel.arrays.push(Array {
                name: format!("registers{number}"),
                sharing: Sharing::Private,
                element: Cell::U32,
                bytes: cells.len() as u32 * CELL_BYTES,
                extent: Extent::Fixed,
            });
        }
        Self {
            kernel,
            placement,
            first_array,
            insts: Vec::new(),
            loc: Loc::default(),
        }
    }

    fn inst(&self, kind: InstKind, results: &[Value]) -> Inst {
        Inst {
            kind,
            results: results.into(),
            loc: self.loc,
        }
    }

    fn define(&mut self, kind: InstKind, ty: Type) -> Value {
        let value = self.kernel.new_value(ty);
        self.insts.push(self.inst(kind, &[value]));
        value
    }

    /// The low 32 bits of a number.
    fn constant(&mut self, number: i64) -> Value {
        self.define(InstKind::Const((number as u32).into()), U32)
    }

    fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let args = args.into();
        self.define(InstKind::Pure { op, ty, args }, op.result_type(ty))
    }

    pub fn op_with(&mut self, op: Op, value: Value, number: i64) -> Value {
        let constant = self.constant(number);
        self.op(op, U32, &[value, constant])
    }

    /// Whether a lane passes a guard.
    fn passes(&mut self, guard: Guard) -> Value {
        if guard.passes_if {
            return guard.cond;
        }
        self.op(Op::Not, Type::Bool, &[guard.cond])
    }

    /// `yes` in the lanes that pass a guard, and `no` in the others.
    pub fn select(&mut self, guard: Guard, yes: Value, no: Value) -> Value {
        let cond = self.passes(guard);
        self.op(Op::Select, U32, &[cond, yes, no])
    }

    pub fn pack(&mut self, low: Value, high: Value) -> Value {
        self.op(Op::Pack, U32, &[low, high])
    }

    /// A word, from the value that defines it.
    pub fn extract(&mut self, word: Word) -> Value {
        if self.kernel.type_of(word.value).bits() == 32 {
            return word.value;
        }
        let op = if word.is_high { Op::High } else { Op::ToU32 };
        self.op(op, Type::U64, &[word.value])
    }

    fn element(&self, array: usize, position: Value) -> Access {
        let space = Space::Array(ArrayId((self.first_array + array) as u32));
        Access::element(space, Cell::U32, None, position, U32)
    }

    /// The position of a cell in its array.
    fn position(&self, array: usize, cell: usize) -> i64 {
        (cell - self.placement.arrays[array].start) as i64
    }

    fn cell(&mut self, cell: usize) -> Access {
        let array = self
            .placement
            .arrays
            .partition_point(|cells| cells.end <= cell);
        let position = self.constant(self.position(array, cell));
        self.element(array, position)
    }

    pub fn load_cell(&mut self, cell: usize) -> Value {
        let access = self.cell(cell);
        self.define(InstKind::Load(access), U32)
    }

    pub fn store_cell(&mut self, cell: usize, value: Value) {
        let access = self.cell(cell);
        self.insts
            .push(self.inst(InstKind::Store(access, value), &[]));
    }

    /// The cell whose key is `index`, or `fallback` if the index lies outside the keys.
    fn indexed(
        &mut self,
        indexing: &Indexing,
        site: Site,
        index: Value,
        fallback: usize,
    ) -> Access {
        let (least, greatest) = indexing.keys().into_inner();
        let first = self.position(site.array, site.cell(greatest));
        let last_step = greatest - least;
        let fallback = self.position(site.array, fallback);

        let greatest = self.constant(greatest);
        let steps = self.op(Op::Sub, U32, &[greatest, index]);
        let position = if indexing.is_within_keys() {
            self.op_with(Op::Add, steps, first)
        } else if (last_step..=last_step + 1).contains(&(fallback - first)) {
            let clamped = self.op_with(Op::Min, steps, fallback - first);
            self.op_with(Op::Add, clamped, first)
        } else {
            // The minimum is needless beside the select, but it lets ranges prove the access.
            let clamped = self.op_with(Op::Min, steps, last_step);
            let position = self.op_with(Op::Add, clamped, first);
            let is_within = self.op_with(Op::Le, steps, last_step);
            let fallback = self.constant(fallback);
            self.op(Op::Select, U32, &[is_within, position, fallback])
        };
        self.element(site.array, position)
    }

    /// Makes a read, but for its guard.
    pub fn load_indexed(&mut self, read: &Indexing, site: Site, index: Value) -> Value {
        let default = site.cell(*read.keys().start());
        let access = self.indexed(read, site, index, default);
        self.define(InstKind::Load(access), U32)
    }

    pub fn store_indexed(&mut self, write: &Indexing, site: Site, index: Value, value: Value) {
        let spare = self.placement.arrays[site.array].end - 1;
        let access = self.indexed(write, site, index, spare);
        let store = self.inst(InstKind::Store(access, value), &[]);

        let Some(guard) = write.guard else {
            return self.insts.push(store);
        };
        let cond = self.passes(guard);
        let label = self.kernel.new_label();
        let mut then = bare_break(label, Vec::new());
        then.insts.push(store);
        let otherwise = bare_break(label, Vec::new());
        let guarded = InstKind::If {
            label,
            cond,
            then,
            otherwise,
        };
        self.insts.push(self.inst(guarded, &[]));
    }
}
