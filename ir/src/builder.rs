//! Builds a kernel from statements and mutable variables. Every front end goes through here.

use crate::limits::{MAX_DEPTH, MAX_INSTS};
use crate::matrix::MatrixProduct;
use crate::ssa::{self, Event};
use crate::*;
use std::sync::Arc;

/// A mutable variable with one value per lane. It starts as zero and is visible everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub(crate) u32);

impl Var {
    /// The index into tables of variables.
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A variable's value, which holds until the basic block that it was read or assigned in ends.
#[derive(Clone, Copy)]
struct Known {
    basic_block: u32,
    value: Value,
}

/// Records a kernel in program order.
///
/// A [`Value`] may be used until the region that it was made in ends; a [`Var`] carries values
/// further. Statements after a jump, up to the end of its region, are dropped. Mistakes and limits
/// are reported by [`Builder::finish`].
pub struct Builder {
    /// The kernel's signature, for the front end to fill in.
    pub signature: Signature,
    /// See [`Kernel::whole_waves`].
    pub whole_waves: bool,
    name: String,
    arrays: Vec<Array>,
    traps: Vec<Trap>,
    types: Vec<Type>,
    places: Vec<Place>,
    loc: Loc,
    labels: u32,
    events: Vec<Event>,
    var_types: Vec<Type>,
    /// The position in `events` from which each variable exists.
    var_starts: Vec<usize>,
    /// Each variable's latest value, which saves recording a read.
    known: Vec<Option<Known>>,
    /// The number of the run of straight-line code that is being recorded.
    basic_block: u32,
    /// How many constructs are open, and the most that have been.
    depth: usize,
    deepest: usize,
}

impl Builder {
    /// Starts an empty kernel.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            signature: Signature::default(),
            whole_waves: false,
            name: name.into(),
            arrays: Vec::new(),
            traps: Vec::new(),
            types: Vec::new(),
            places: vec![Place::default()],
            loc: Loc::default(),
            labels: 0,
            events: Vec::new(),
            var_types: Vec::new(),
            var_starts: Vec::new(),
            known: Vec::new(),
            basic_block: 0,
            depth: 0,
            deepest: 0,
        }
    }

    /// Says where the instructions that follow come from.
    pub fn at(&mut self, place: Place) -> Loc {
        self.places.push(place);
        self.loc = Loc(self.places.len() as u32 - 1);
        self.loc
    }

    /// Declares a group or private array.
    pub fn array(&mut self, array: Array) -> ArrayId {
        self.arrays.push(array);
        ArrayId(self.arrays.len() as u32 - 1)
    }

    /// The type that `value` was made with.
    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    /// Whether the kernel is already past a limit, so that a front end can stop early.
    pub fn is_past_limits(&self) -> bool {
        self.events.len() > MAX_INSTS || self.deepest > MAX_DEPTH
    }

    /// Declares a variable.
    pub fn var(&mut self, ty: Type) -> Var {
        self.var_types.push(ty);
        self.var_starts.push(0);
        self.known.push(None);
        Var(self.var_types.len() as u32 - 1)
    }

    /// Declares a variable that starts as `value` and is not used after this region ends. The jumps
    /// of the constructs around it need not carry it.
    pub fn local_var(&mut self, value: Value) -> Var {
        let var = self.var(self.type_of(value));
        self.var_starts[var.index()] = self.events.len();
        self.set(var, value);
        var
    }

    /// Reads a variable. The value has the variable's width, but may have the type that was
    /// assigned.
    pub fn get(&mut self, var: Var) -> Value {
        if let Some(known) = self.known[var.index()]
            && known.basic_block == self.basic_block
        {
            return known.value;
        }

        let value = self.new_value(self.var_types[var.index()]);
        self.events.push(Event::Get(var, value));
        self.remember(var, value);
        value
    }

    /// Assigns to a variable in the active lanes.
    pub fn set(&mut self, var: Var, value: Value) {
        self.remember(var, value);
        self.events.push(Event::Set(var, value));
    }

    fn remember(&mut self, var: Var, value: Value) {
        self.known[var.index()] = Some(Known {
            basic_block: self.basic_block,
            value,
        });
    }

    /// A constant; `bits` is cut to the type's width.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.define(ty, InstKind::Const(bits & ty.mask()))
    }

    /// A pure operation that works on `ty`.
    pub fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.define(
            op.result_type(ty),
            InstKind::Pure {
                op,
                ty,
                args: args.into(),
            },
        )
    }

    /// An operation across lanes that works on `ty`.
    pub fn wave(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> Value {
        self.define(
            op.result_type(ty),
            InstKind::Wave {
                op,
                ty,
                args: args.into(),
            },
        )
    }

    /// A matrix product across the wave, which gives each lane's elements of the result.
    pub fn matrix(&mut self, product: MatrixProduct, args: &[Value]) -> Args {
        let results: Args = (0..product.result_count())
            .map(|_| self.new_value(product.sum_type()))
            .collect();
        let kind = InstKind::Matrix {
            product: Arc::new(product),
            args: args.into(),
        };
        self.push(kind, results.clone());
        results
    }

    /// An id or a size.
    pub fn query(&mut self, query: Query) -> Value {
        self.define(query.result_type(), InstKind::Query(query))
    }

    /// Reads memory.
    pub fn load(&mut self, access: Access) -> Value {
        self.define(access.cell.value_type(), InstKind::Load(access))
    }

    /// Reads the argument block at a fixed offset.
    pub fn load_kernarg(&mut self, cell: Cell, offset: u32) -> Value {
        let address = self.constant(Type::U64, offset.into());
        self.load(Access::at(Space::Kernarg, cell, address))
    }

    /// Writes memory.
    pub fn store(&mut self, access: Access, value: Value) {
        self.push(InstKind::Store(access, value), Args::new());
    }

    /// Updates memory and gives the old value.
    pub fn atomic(
        &mut self,
        access: Access,
        op: AtomicOp,
        value: Value,
        expected: Option<Value>,
    ) -> Value {
        self.define(
            access.cell.value_type(),
            InstKind::Atomic {
                access,
                op,
                value,
                expected,
            },
        )
    }

    /// Orders the accesses around it.
    pub fn fence(&mut self, sync: Sync) {
        self.push(InstKind::Fence(sync), Args::new());
    }

    /// Tells the checker something.
    pub fn mark(&mut self, mark: Mark, value: Option<Value>) {
        self.push(InstKind::Mark(mark, value), Args::new());
    }

    /// Meets the other waves of the workgroup.
    pub fn barrier(&mut self, barrier: Barrier) {
        self.push(InstKind::Barrier(barrier), Args::new());
    }

    /// Opens an `if`; [`Builder::otherwise`] may follow, and [`Builder::end`] must.
    pub fn begin_if(&mut self, cond: Value) -> Label {
        self.begin(ssa::Construct::If(cond))
    }

    /// Opens a block, which [`Builder::end`] closes.
    pub fn begin_block(&mut self) -> Label {
        self.begin(ssa::Construct::Block)
    }

    /// Opens a loop, which [`Builder::end`] closes. Lanes that reach its end go round again.
    pub fn begin_loop(&mut self) -> Label {
        self.begin(ssa::Construct::Loop)
    }

    /// Starts the second arm of the innermost construct, an `if`.
    pub fn otherwise(&mut self) {
        self.control(Event::Otherwise);
    }

    /// Closes the innermost construct.
    pub fn end(&mut self) {
        self.depth = self.depth.saturating_sub(1);
        self.control(Event::End);
    }

    /// Jumps to the end of an open construct.
    pub fn break_to(&mut self, label: Label) {
        self.control(Event::Exit(Exit::Break(label, Vec::new())));
    }

    /// Jumps to the next round of an open loop.
    pub fn continue_to(&mut self, label: Label) {
        self.control(Event::Exit(Exit::Continue(label, Vec::new())));
    }

    /// Leaves the kernel.
    pub fn ret(&mut self) {
        self.control(Event::Exit(Exit::Return));
    }

    /// Faults.
    pub fn trap(&mut self, kind: TrapKind, message: impl Into<String>) {
        let index = self.traps.len() as u32;
        self.traps.push(Trap {
            kind,
            message: message.into(),
        });
        self.control(Event::Exit(Exit::Trap(index, self.loc)));
    }

    /// Turns the variables into SSA values and verifies the kernel.
    pub fn finish(self, source: Arc<Source>) -> Result<Kernel, VerifyError> {
        if self.deepest > MAX_DEPTH {
            return Err(VerifyError::Limit(format!(
                "control flow nests more than {MAX_DEPTH} deep"
            )));
        }
        if self.is_past_limits() {
            return Err(VerifyError::Limit(format!(
                "the kernel has more than {MAX_INSTS} operations"
            )));
        }

        let mut kernel = Kernel {
            name: self.name,
            signature: self.signature,
            arrays: self.arrays,
            traps: self.traps,
            whole_waves: self.whole_waves,
            body: Region {
                insts: Vec::new(),
                exit: Exit::Return,
            },
            types: self.types,
            labels: self.labels,
            places: self.places.into(),
            source,
        };
        ssa::construct(&mut kernel, self.events, &self.var_types, &self.var_starts)?;
        verify(&kernel)?;
        prune(&mut kernel, Prune::JumpValues);
        Ok(kernel)
    }

    fn new_value(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value(self.types.len() as u32 - 1)
    }

    fn define(&mut self, ty: Type, kind: InstKind) -> Value {
        let value = self.new_value(ty);
        self.push(kind, Args::from_slice(&[value]));
        value
    }

    fn push(&mut self, kind: InstKind, results: Args) {
        self.events.push(Event::Inst(Inst {
            kind,
            results,
            loc: self.loc,
        }));
    }

    fn begin(&mut self, construct: ssa::Construct) -> Label {
        let label = Label(self.labels);
        self.labels += 1;
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        self.control(Event::Begin(construct, label, self.loc));
        label
    }

    /// Records an event that ends the basic block.
    fn control(&mut self, event: Event) {
        self.basic_block += 1;
        self.events.push(event);
    }
}
