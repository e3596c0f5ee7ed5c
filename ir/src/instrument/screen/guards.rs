//! Makes the kernel trap wherever the exact check might report an undefined value.
//!
//! Here only registers and private memory give undefined values. The screen's observer doubts any
//! read of unwritten bytes in memory that is shared, and an undefined value traps before it gets
//! there. Each private array gets a *twin* of its size, with a 1 for each bit that is defined. So the
//! twin starts as it should, all zeros, and following it costs about as much as the array does.

use crate::instrument::has_shadows;
use crate::instrument::undefined::{Client, Shadow, Usage, follow};
use crate::*;

struct Guards {
    /// For each of the original arrays, if it is private and something reads it.
    twins: Vec<Option<ArrayId>>,
    trap: u32,
    /// Whether reading an undefined value is as bad as using it.
    judges_reads: bool,
}

/// Guards the uses of undefined values in machine code, and says whether it has changed anything.
pub fn guard_undefined(kernel: &mut Kernel) -> bool {
    let mut has_source = false;
    kernel.body.each_inst(&mut |inst| {
        has_source |= match (&inst.kind, inst.kind.access()) {
            (InstKind::Query(Query::Undefined(_)), _) => true,
            (_, Some((access, _))) => kernel.is_private(access.space),
            _ => false,
        };
    });

    let needs_guards = has_source && has_shadows(kernel);
    if needs_guards {
        guard(kernel, false);
    }
    needs_guards
}

/// Guards the reads of private memory.
pub fn guard_reads(kernel: &mut Kernel) {
    guard(kernel, true);
}

fn guard(kernel: &mut Kernel, judges_reads: bool) {
    let mut needs_twin = vec![false; kernel.arrays.len()];
    kernel.body.each_inst(&mut |inst| {
        if let Some((access, AccessKind::Read | AccessKind::Update)) = inst.kind.access()
            && let Space::Array(array) = access.space
        {
            needs_twin[array.0 as usize] = kernel.is_private(access.space);
        }
    });

    let mut twins = Vec::new();
    for (position, needs_twin) in needs_twin.into_iter().enumerate() {
        let array = kernel.arrays[position].clone();
        twins.push(needs_twin.then(|| {
            kernel.arrays.push(array);
            ArrayId(kernel.arrays.len() as u32 - 1)
        }));
    }
    kernel.traps.push(Trap {
        kind: TrapKind::Trap,
        message: "a value is undefined".into(),
    });

    let mut guards = Guards {
        twins,
        trap: kernel.traps.len() as u32 - 1,
        judges_reads,
    };
    follow(kernel, &mut guards);
}

impl Guards {
    /// The same element of the array's twin, as an integer.
    fn in_twin(&self, access: &Access) -> Option<Access> {
        let Space::Array(array) = access.space else {
            return None;
        };
        let cell = match access.cell {
            Cell::F16 | Cell::Bf16 => Cell::U16,
            Cell::F32 | Cell::I32 => Cell::U32,
            Cell::F64 | Cell::I64 => Cell::U64,
            cell => cell,
        };
        Some(Access {
            space: Space::Array(self.twins[array.0 as usize]?),
            cell,
            sync: None,
            aligned: false,
            ..*access
        })
    }

    /// Traps where `bits` is not 0.
    fn require_none(&self, out: &mut Writer, bits: Value) {
        let ty = out.kernel.type_of(bits).unsigned();
        let is_undefined = out.op_with(Op::Ne, ty, bits, 0);
        out.trap_if(is_undefined, self.trap);
    }
}

/// The undefined bits of the element whose twin is at `twin`.
fn undefined_bits(out: &mut Writer, twin: Access) -> Value {
    let ty = twin.cell.value_type().unsigned();
    let defined = out.define(twin.cell.value_type(), InstKind::Load(twin));
    // A load that extends with zeros gives defined bits there.
    let loaded = twin.cell.widen(twin.cell.narrow(u64::MAX));
    out.op_with(Op::Xor, ty, defined, loaded)
}

impl Client for Guards {
    fn may_load_undefined(&self, kernel: &Kernel, access: &Access) -> bool {
        !self.judges_reads && kernel.is_private(access.space)
    }

    fn access(&mut self, out: &mut Writer, inst: &Inst, stored: Option<Shadow>) -> Option<Shadow> {
        let (access, kind) = inst.kind.access()?;
        let ty = access.cell.value_type().unsigned();

        let twin = self.in_twin(access);
        if let (Some(twin), AccessKind::Write) = (twin, kind) {
            let defined = match stored {
                Some(shadow) => out.op(Op::Not, ty, &[shadow.bits]),
                None => out.constant(ty, u64::MAX),
            };
            out.effect(InstKind::Store(twin, defined));
            return None;
        }
        if twin.is_none() && out.kernel.is_private(access.space) {
            return None;
        }
        if let Some(shadow) = stored {
            let bits = out.op_with(Op::And, ty, shadow.bits, ones(access.cell));
            self.require_none(out, bits);
        }

        let bits = undefined_bits(out, twin?);
        if self.judges_reads || kind == AccessKind::Update {
            self.require_none(out, bits);
            return None;
        }
        // No origin is wanted, so any tag will do.
        let is_undefined = out.op_with(Op::Ne, ty, bits, 0);
        let tag = out.op(Op::ToU32, Type::Bool, &[is_undefined]);
        Some(Shadow { bits, tag })
    }

    fn used(&mut self, out: &mut Writer, _: Usage, tag: Value) {
        self.require_none(out, tag);
    }
}

/// The bits of a value that a store of `cell` keeps.
fn ones(cell: Cell) -> u64 {
    u64::MAX >> (64 - 8 * cell.size())
}
