//! The verifier. Later stages rely on what it guarantees:
//!
//! - Every value is defined once, and used only where it is visible.
//! - Every operand, result and jump argument has the width that its place needs, and every operation works on
//!   a type of its class.
//! - Every label is defined once; a jump goes to an enclosing construct, and `Continue` to a loop.
//! - Arrays, traps and dimensions exist. Atomics work on cells that they accept. Nothing writes the argument
//!   block, and every argument lies inside it.
//! - Arrays and the argument block are within the limits, and at most one array, a group one, is dynamic.

use crate::limits::*;
use crate::*;

/// Why a kernel was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    /// The input is past a stated limit.
    #[error("{0}")]
    Limit(String),
    /// A front end or a pass has a bug.
    #[error("internal error, please report it: malformed IR: {0}")]
    Malformed(String),
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), VerifyError> {
    if holds {
        Ok(())
    } else {
        Err(VerifyError::Malformed(otherwise()))
    }
}

/// Checks everything that this module's header lists.
pub fn verify(kernel: &Kernel) -> Result<(), VerifyError> {
    declarations(kernel)?;
    let mut verifier = Verifier {
        kernel,
        values: vec![State::Undefined; kernel.types.len()],
        labels: vec![false; kernel.labels as usize],
        open: Vec::new(),
    };
    verifier.region(&kernel.body, &[])
}

fn declarations(kernel: &Kernel) -> Result<(), VerifyError> {
    let signature = &kernel.signature;
    let bytes_of = |sharing| {
        kernel
            .arrays
            .iter()
            .filter(|array| array.sharing == sharing)
            .map(|array| u64::from(array.bytes))
            .sum::<u64>()
    };
    for (what, bytes, limit) in [
        ("group memory", bytes_of(Sharing::Group), MAX_GROUP_BYTES),
        (
            "private memory per work-item",
            bytes_of(Sharing::Private),
            MAX_PRIVATE_BYTES,
        ),
        (
            "arguments",
            signature.kernarg_bytes.into(),
            MAX_KERNARG_BYTES,
        ),
    ] {
        if bytes > u64::from(limit) {
            return Err(VerifyError::Limit(format!(
                "the kernel has {bytes} bytes of {what}; the limit is {limit}"
            )));
        }
    }
    let mut dynamic = kernel
        .arrays
        .iter()
        .filter(|array| array.extent != Extent::Fixed);
    require(
        dynamic
            .next()
            .is_none_or(|array| array.sharing == Sharing::Group)
            && dynamic.next().is_none(),
        || "only one array, a group one, may be dynamic".into(),
    )?;
    let explicit = signature
        .params
        .iter()
        .map(|param| (param.offset, param.size));
    let mut fields = explicit.chain(
        signature
            .hidden
            .iter()
            .map(|hidden| (hidden.offset, hidden.size)),
    );
    let inside = |(offset, size): (u32, u32)| {
        u64::from(offset) + u64::from(size) <= signature.kernarg_bytes.into()
    };
    require(fields.all(inside), || {
        "an argument lies outside the argument block".into()
    })
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    Gone,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    values: Vec<State>,
    labels: Vec<bool>,
    open: Vec<&'a Inst>,
}

impl<'a> Verifier<'a> {
    fn region(&mut self, region: &'a Region, params: &[Value]) -> Result<(), VerifyError> {
        self.define(params)?;
        for inst in &region.insts {
            if let Some(label) = inst.kind.label() {
                self.construct(inst, label)?;
            } else {
                self.simple(inst)?;
            }
            self.define(&inst.results)?;
        }
        self.exit(&region.exit)?;
        let defined = region
            .insts
            .iter()
            .flat_map(|inst| &inst.results)
            .chain(params);
        defined.for_each(|value| self.values[value.index()] = State::Gone);
        Ok(())
    }

    fn define(&mut self, values: &[Value]) -> Result<(), VerifyError> {
        values.iter().try_for_each(|value| {
            require(
                self.values.get(value.index()) == Some(&State::Undefined),
                || format!("{value:?} is redefined"),
            )?;
            self.values[value.index()] = State::Visible;
            Ok(())
        })
    }

    fn operand(&self, value: Value, ty: Type) -> Result<(), VerifyError> {
        require(
            self.values.get(value.index()) == Some(&State::Visible),
            || format!("{value:?} is not visible"),
        )?;
        let actual = self.kernel.type_of(value);
        require(actual.bits() == ty.bits(), || {
            format!("{value:?} is {actual} where {ty} is needed")
        })
    }

    fn passes(&self, args: &[Value], targets: &[Value]) -> Result<(), VerifyError> {
        require(args.len() == targets.len(), || {
            format!("{args:?} are passed to {targets:?}")
        })?;
        args.iter()
            .zip(targets)
            .try_for_each(|(&arg, &target)| self.operand(arg, self.kernel.type_of(target)))
    }

    fn construct(&mut self, inst: &'a Inst, label: Label) -> Result<(), VerifyError> {
        require(self.labels.get(label.index()) == Some(&false), || {
            format!("{label:?} is redefined")
        })?;
        self.labels[label.index()] = true;
        let mut region_params: &[Value] = &[];
        match &inst.kind {
            InstKind::If { cond, .. } => self.operand(*cond, Type::Bool)?,
            InstKind::Loop { params, init, .. } => {
                self.passes(init, params)?;
                region_params = params;
            }
            _ => {}
        }
        self.open.push(inst);
        inst.kind
            .regions()
            .try_for_each(|region| self.region(region, region_params))?;
        self.open.pop();
        Ok(())
    }

    fn exit(&self, exit: &Exit) -> Result<(), VerifyError> {
        let target = |label| {
            self.open
                .iter()
                .rev()
                .find(|inst| inst.kind.label() == Some(label))
        };
        let targets = match exit {
            Exit::Return => return Ok(()),
            Exit::Trap(..) => exit.trap(&self.kernel.traps).map(|_| &[][..]),
            Exit::Break(label, _) => target(*label).map(|inst| &inst.results[..]),
            Exit::Continue(label, _) => match target(*label).map(|inst| &inst.kind) {
                Some(InstKind::Loop { params, .. }) => Some(&params[..]),
                _ => None,
            },
        };
        let targets =
            targets.ok_or_else(|| VerifyError::Malformed(format!("{exit:?} has no target")))?;
        self.passes(exit.args(), targets)
    }

    fn simple(&self, inst: &Inst) -> Result<(), VerifyError> {
        let describe = || format!("{inst:?} in `{}`", self.kernel.place(inst.loc).operation);
        let actual = inst
            .results
            .first()
            .map(|&result| self.kernel.type_of(result));
        let operation = |info: &OpInfo, ty, args: &[Value]| {
            require(
                info.class.contains(ty) && args.len() == info.operands.len(),
                describe,
            )?;
            args.iter()
                .zip(info.operands)
                .try_for_each(|(&arg, operand)| self.operand(arg, operand.resolve(ty)))?;
            Ok(Some(info.result.resolve(ty)))
        };
        if let Some((access, kind)) = inst.kind.access() {
            access
                .base
                .map_or(Ok(()), |base| self.operand(base, Type::U64))?;
            access
                .index
                .map_or(Ok(()), |(index, ty)| self.operand(index, ty))?;
            let space_allows = match access.space {
                Space::Global => true,
                Space::Kernarg => kind == AccessKind::Read,
                Space::Array(id) => (id.0 as usize) < self.kernel.arrays.len(),
            };
            let padding_allowed =
                !access.padded || kind != AccessKind::Write && access.space != Space::Kernarg;
            let alignment_allowed = !access.aligned || kind == AccessKind::Update;
            require(
                space_allows
                    && padding_allowed
                    && alignment_allowed
                    && access.index.is_none_or(|index| index.1.is_int()),
                describe,
            )?;
        }
        let expected = match &inst.kind {
            InstKind::Const(bits) => {
                require(actual.is_some_and(|ty| bits & !ty.mask() == 0), describe)?;
                actual
            }
            InstKind::Pure { op, ty, args } => operation(op.info(), *ty, args)?,
            InstKind::Wave { op, ty, args } => operation(op.info(), *ty, args)?,
            InstKind::Query(query) => {
                require(
                    query.dimension().is_none_or(|dimension| dimension < 3),
                    describe,
                )?;
                Some(query.result_type())
            }
            InstKind::Load(access) => Some(access.cell.value_type()),
            InstKind::Store(access, value) => self
                .operand(*value, access.cell.value_type())
                .map(|()| None)?,
            InstKind::Atomic {
                access,
                op,
                value,
                expected,
            } => {
                let compares = *op == AtomicOp::CompareSwap;
                require(
                    op.accepts(access.cell)
                        && access.sync.is_some()
                        && expected.is_some() == compares,
                    describe,
                )?;
                let ty = access.cell.value_type();
                expected
                    .iter()
                    .chain([value])
                    .try_for_each(|&operand| self.operand(operand, ty))?;
                Some(ty)
            }
            InstKind::Probe { .. } => {
                let mut numbers = Ok(());
                inst.kind.each_operand(|value| {
                    let visible = self.values.get(value.index()) == Some(&State::Visible);
                    if !visible || self.kernel.type_of(value) == Type::Bool {
                        numbers = require(false, describe);
                    }
                });
                numbers.map(|()| None)?
            }
            _ => None,
        };
        require(
            inst.results.len() <= 1 && actual.map(Type::bits) == expected.map(Type::bits),
            describe,
        )
    }
}
