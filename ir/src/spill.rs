//! Keeps in private memory the variables that would make SSA form quadratic.
//!
//! Every jump to a label carries every variable that the label's construct assigns. So a block that
//! assigns `n` variables and has `n` breaks costs `n²` moves, though its text grows only with `n`.
//! In memory, a variable costs one access each time it is mentioned, and nothing at a jump.
//!
//! A variable is spilled if jumps would carry it far more often than it is mentioned. What the
//! jumps then carry is at most [`CARRIES_PER_MENTION`] times the length of the kernel.

use crate::limits::MAX_PRIVATE_BYTES;
use crate::{
    Access, Args, Array, ArrayId, Cell, Extent, Inst, InstKind, Kernel, Loc, Op, Sharing, Space,
    Type, Value, Var, VerifyError,
};

/// Up to this many carried values in all, a kernel compiles quickly, and nothing is spilled.
const HARMLESS_CARRIES: u64 = 1 << 16;
/// About how many carried values it takes to cost as much as a private access, when running.
const CARRIES_PER_MENTION: u64 = 16;

/// How much one variable is used.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// Its reads and assignments.
    pub mentions: u64,
    /// The jumps that would carry it.
    pub carries: u64,
}

/// Where a spilled variable is kept.
#[derive(Clone, Copy)]
pub(crate) struct Spill {
    array: ArrayId,
    offset: u32,
    ty: Type,
}

/// Chooses the variables to spill, and gives the kernel an array for them.
pub(crate) fn choose(
    kernel: &mut Kernel,
    var_types: &[Type],
    usage: &[Usage],
) -> Result<Vec<Option<Spill>>, VerifyError> {
    let mut spills = vec![None; var_types.len()];

    // The variables of machine code are a wave's registers. There are few of them, so its jumps are
    // linear already, and the passes that tidy lifted code could not see through memory.
    let carries: u64 = usage.iter().map(|usage| usage.carries).sum();
    if kernel.whole_waves || carries <= HARMLESS_CARRIES {
        return Ok(spills);
    }

    let array = ArrayId(kernel.arrays.len() as u32);
    let mut bytes: u32 = 0;
    for (var, (&ty, usage)) in var_types.iter().zip(usage).enumerate() {
        if usage.carries > CARRIES_PER_MENTION * usage.mentions {
            let size = cell_for(ty).size();
            let offset = bytes.next_multiple_of(size);
            spills[var] = Some(Spill { array, offset, ty });
            bytes = offset + size;
        }
    }

    if bytes > MAX_PRIVATE_BYTES {
        return Err(VerifyError::Limit(format!(
            "the kernel's jumps carry so many variables that they need {bytes} bytes of private \
             memory per work-item; the limit is {MAX_PRIVATE_BYTES}"
        )));
    }
    if bytes > 0 {
        kernel.arrays.push(Array {
            name: "spilled_variables".into(),
            sharing: Sharing::Private,
            element: Cell::U32,
            bytes,
            extent: Extent::Fixed,
        });
    }
    Ok(spills)
}

/// Removes the spilled variables from a list of those that a jump carries.
pub(crate) fn drop_spilled(vars: &mut Vec<Var>, spills: &[Option<Spill>]) {
    vars.retain(|var| spills[var.index()].is_none());
}

/// A boolean is kept as a `u32`.
fn cell_for(ty: Type) -> Cell {
    Cell::holding(ty).unwrap_or(Cell::U32)
}

impl Spill {
    /// The type of the variable.
    pub fn ty(self) -> Type {
        self.ty
    }

    /// Appends a read of the variable to `insts`.
    pub fn load(self, kernel: &mut Kernel, insts: &mut Vec<Inst>) -> Value {
        let access = self.access(kernel, insts);
        let stored_type = access.cell.value_type();
        let stored = define(kernel, insts, stored_type, InstKind::Load(access));
        if self.ty != Type::Bool {
            return stored;
        }

        let zero = define(kernel, insts, Type::U32, InstKind::Const(0));
        let is_set = InstKind::Pure {
            op: Op::Ne,
            ty: Type::U32,
            args: Args::from_slice(&[stored, zero]),
        };
        define(kernel, insts, Type::Bool, is_set)
    }

    /// Appends an assignment to the variable to `insts`.
    pub fn store(self, kernel: &mut Kernel, insts: &mut Vec<Inst>, mut value: Value) {
        if self.ty == Type::Bool {
            let widen = InstKind::Pure {
                op: Op::ToU32,
                ty: Type::Bool,
                args: Args::from_slice(&[value]),
            };
            value = define(kernel, insts, Type::U32, widen);
        }

        let access = self.access(kernel, insts);
        insts.push(Inst {
            kind: InstKind::Store(access, value),
            results: Args::new(),
            loc: Loc::default(),
        });
    }

    fn access(self, kernel: &mut Kernel, insts: &mut Vec<Inst>) -> Access {
        let offset = InstKind::Const(self.offset.into());
        let offset = define(kernel, insts, Type::U64, offset);
        Access::at(Space::Array(self.array), cell_for(self.ty), offset)
    }
}

fn define(kernel: &mut Kernel, insts: &mut Vec<Inst>, ty: Type, kind: InstKind) -> Value {
    let value = kernel.new_value(ty);
    insts.push(Inst {
        kind,
        results: Args::from_slice(&[value]),
        loc: Loc::default(),
    });
    value
}
