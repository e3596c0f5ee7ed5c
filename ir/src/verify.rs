//! The verifier. Later stages rely on what it guarantees:
//!
//! - Every value is defined once, and used only where it is visible.
//! - Every operand, result and jump argument has the width that its place needs, and every
//!   operation works on a type of its class.
//! - A matrix product has sound tables, and the operands and results that they call for.
//! - Every label is defined once; a jump goes to an enclosing construct, and `Continue` to a loop.
//! - Arrays, traps and dimensions exist. Atomics work on cells that they accept. Nothing writes the
//!   argument block, and every argument lies inside it.
//! - Arrays and the argument block are within the limits, and at most one array, a group one, is
//!   dynamic.

use crate::limits::*;
use crate::matrix::MatrixProduct;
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
    check_sizes(kernel)?;
    check_dynamic_arrays(kernel)?;
    check_arguments(&kernel.signature)?;

    let mut verifier = Verifier {
        kernel,
        values: vec![State::Undefined; kernel.types.len()],
        labels: vec![false; kernel.labels as usize],
        open: Vec::new(),
    };
    verifier.region(&kernel.body, &[])
}

fn check_sizes(kernel: &Kernel) -> Result<(), VerifyError> {
    let array_bytes = |sharing| -> u64 {
        let arrays = kernel
            .arrays
            .iter()
            .filter(|array| array.sharing == sharing && !array.is_call_record());
        arrays.map(|array| u64::from(array.bytes)).sum()
    };
    let check = |what: &str, bytes: u64, limit: u32| {
        if bytes > u64::from(limit) {
            return Err(VerifyError::Limit(format!(
                "the kernel has {bytes} bytes of {what}; the limit is {limit}"
            )));
        }
        Ok(())
    };

    check("group memory", array_bytes(Sharing::Group), MAX_GROUP_BYTES)?;
    check(
        "private memory per work-item",
        array_bytes(Sharing::Private),
        MAX_PRIVATE_BYTES,
    )?;
    check(
        "arguments",
        kernel.signature.kernarg_bytes.into(),
        MAX_KERNARG_BYTES,
    )
}

fn check_dynamic_arrays(kernel: &Kernel) -> Result<(), VerifyError> {
    let dynamic: Vec<_> = kernel
        .arrays
        .iter()
        .filter(|array| array.extent != Extent::Fixed)
        .collect();
    let is_allowed = match dynamic[..] {
        [] => true,
        [only] => only.sharing == Sharing::Group,
        _ => false,
    };
    require(is_allowed, || {
        "only one array, a group one, may be dynamic".into()
    })
}

fn check_arguments(signature: &Signature) -> Result<(), VerifyError> {
    let check = |offset: u32, size: u32| {
        let end = u64::from(offset) + u64::from(size);
        require(end <= signature.kernarg_bytes.into(), || {
            "an argument lies outside the argument block".into()
        })
    };

    for param in &signature.params {
        check(param.offset, param.size)?;
    }
    for hidden in &signature.hidden {
        check(hidden.offset, hidden.size)?;
    }
    Ok(())
}

/// Where a value stands at the place that the verifier has reached.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    /// The region that defined it has ended.
    OutOfScope,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    values: Vec<State>,
    /// Whether each label has been defined.
    labels: Vec<bool>,
    /// The enclosing constructs, outermost first.
    open: Vec<&'a Inst>,
}

impl<'a> Verifier<'a> {
    fn region(&mut self, region: &'a Region, params: &[Value]) -> Result<(), VerifyError> {
        self.define(params)?;
        for inst in &region.insts {
            match inst.kind.label() {
                Some(label) => self.construct(inst, label)?,
                None => self.simple(inst)?,
            }
            self.define(&inst.results)?;
        }
        self.exit(&region.exit)?;

        let results = region.insts.iter().flat_map(|inst| &inst.results);
        for value in results.chain(params) {
            self.values[value.index()] = State::OutOfScope;
        }
        Ok(())
    }

    fn define(&mut self, values: &[Value]) -> Result<(), VerifyError> {
        for value in values {
            let is_new = self.values.get(value.index()) == Some(&State::Undefined);
            require(is_new, || format!("{value:?} is redefined"))?;
            self.values[value.index()] = State::Visible;
        }
        Ok(())
    }

    fn is_visible(&self, value: Value) -> bool {
        self.values.get(value.index()) == Some(&State::Visible)
    }

    /// Checks that `value` can be used here as a `ty`. Only the widths must agree.
    fn operand(&self, value: Value, ty: Type) -> Result<(), VerifyError> {
        require(self.is_visible(value), || {
            format!("{value:?} is not visible")
        })?;
        let actual = self.kernel.type_of(value);
        require(actual.bits() == ty.bits(), || {
            format!("{value:?} is {actual} where {ty} is needed")
        })
    }

    fn jump_args(&self, args: &[Value], receivers: &[Value]) -> Result<(), VerifyError> {
        require(args.len() == receivers.len(), || {
            format!("{args:?} are passed to {receivers:?}")
        })?;
        for (&arg, &receiver) in args.iter().zip(receivers) {
            self.operand(arg, self.kernel.type_of(receiver))?;
        }
        Ok(())
    }

    fn construct(&mut self, inst: &'a Inst, label: Label) -> Result<(), VerifyError> {
        let is_new = self.labels.get(label.index()) == Some(&false);
        require(is_new, || format!("{label:?} is redefined"))?;
        self.labels[label.index()] = true;

        let mut region_params: &[Value] = &[];
        match &inst.kind {
            InstKind::If { cond, .. } => self.operand(*cond, Type::Bool)?,
            InstKind::Loop { params, init, .. } => {
                self.jump_args(init, params)?;
                region_params = params;
            }
            _ => {}
        }

        self.open.push(inst);
        for region in inst.kind.regions() {
            self.region(region, region_params)?;
        }
        self.open.pop();
        Ok(())
    }

    fn exit(&self, exit: &Exit) -> Result<(), VerifyError> {
        let no_target = || VerifyError::Malformed(format!("{exit:?} has no target"));
        let enclosing = |label: Label| {
            let found = self
                .open
                .iter()
                .rfind(|inst| inst.kind.label() == Some(label));
            found.ok_or_else(no_target)
        };

        match exit {
            Exit::Return => Ok(()),
            Exit::Trap(..) => match exit.trap(&self.kernel.traps) {
                Some(_) => Ok(()),
                None => Err(no_target()),
            },
            Exit::Break(label, args) => self.jump_args(args, &enclosing(*label)?.results),
            Exit::Continue(label, args) => match &enclosing(*label)?.kind {
                InstKind::Loop { params, .. } => self.jump_args(args, params),
                _ => Err(no_target()),
            },
        }
    }

    /// Fails, quoting `inst`, unless `holds`.
    fn require_of(&self, inst: &Inst, holds: bool) -> Result<(), VerifyError> {
        require(holds, || {
            format!("{inst:?} in `{}`", self.kernel.place(inst.loc).operation)
        })
    }

    /// Checks an instruction that is not a construct.
    fn simple(&self, inst: &Inst) -> Result<(), VerifyError> {
        if let Some((access, kind)) = inst.kind.access() {
            self.access(inst, access, kind)?;
        }

        // Each arm checks the operands, and gives the type of the result if there should be one.
        let actual = inst
            .results
            .first()
            .map(|&result| self.kernel.type_of(result));
        let expected = match &inst.kind {
            InstKind::Const(bits) => {
                self.require_of(inst, actual.is_some_and(|ty| bits & !ty.mask() == 0))?;
                actual
            }
            InstKind::Pure { op, ty, args } => Some(self.operation(inst, op.info(), *ty, args)?),
            InstKind::Wave { op, ty, args } => Some(self.operation(inst, op.info(), *ty, args)?),
            InstKind::Matrix { product, args } => return self.matrix(inst, product, args),
            InstKind::Query(query) => {
                self.require_of(inst, matches!(query.dimension(), None | Some(0..=2)))?;
                Some(query.result_type())
            }
            InstKind::Load(access) => Some(access.cell.value_type()),
            InstKind::Store(access, value) => {
                self.operand(*value, access.cell.value_type())?;
                None
            }
            InstKind::Atomic {
                access,
                op,
                value,
                expected,
            } => {
                self.require_of(inst, op.accepts(access.cell) && access.sync.is_some())?;
                self.require_of(inst, expected.is_some() == (*op == AtomicOp::CompareSwap))?;

                let ty = access.cell.value_type();
                if let Some(expected) = expected {
                    self.operand(*expected, ty)?;
                }
                self.operand(*value, ty)?;
                Some(ty)
            }
            InstKind::Probe { .. } => {
                let mut are_numbers = true;
                inst.kind.each_operand(|value| {
                    are_numbers &=
                        self.is_visible(value) && self.kernel.type_of(value) != Type::Bool;
                });
                self.require_of(inst, are_numbers)?;
                actual.and(Some(Type::U64))
            }
            InstKind::Mark(_, value) => {
                self.require_of(inst, value.is_none_or(|value| self.is_visible(value)))?;
                None
            }
            _ => None,
        };

        let widths_agree = actual.map(Type::bits) == expected.map(Type::bits);
        self.require_of(inst, inst.results.len() <= 1 && widths_agree)
    }

    fn matrix(
        &self,
        inst: &Inst,
        product: &MatrixProduct,
        args: &[Value],
    ) -> Result<(), VerifyError> {
        product.check().map_err(VerifyError::Malformed)?;
        self.require_of(inst, args.len() == product.operand_count())?;
        for &arg in args {
            self.operand(arg, Type::U32)?;
        }

        let is_dword = |&result: &Value| self.kernel.type_of(result).bits() == 32;
        self.require_of(inst, inst.results.len() == product.result_count())?;
        self.require_of(inst, inst.results.iter().all(is_dword))
    }

    /// Checks an operation against its row of the table, and gives the type of its result.
    fn operation(
        &self,
        inst: &Inst,
        info: &OpInfo,
        ty: Type,
        args: &[Value],
    ) -> Result<Type, VerifyError> {
        self.require_of(
            inst,
            info.class.contains(ty) && args.len() == info.operands.len(),
        )?;
        for (&arg, operand) in args.iter().zip(info.operands) {
            self.operand(arg, operand.resolve(ty))?;
        }
        Ok(info.result.resolve(ty))
    }

    fn access(&self, inst: &Inst, access: &Access, kind: AccessKind) -> Result<(), VerifyError> {
        if let Some(base) = access.base {
            self.operand(base, Type::U64)?;
        }
        if let Some((index, ty)) = access.index {
            self.operand(index, ty)?;
            self.require_of(inst, ty.is_int())?;
        }

        let space_allows = match access.space {
            Space::Global => true,
            Space::Kernarg => kind == AccessKind::Read,
            Space::Array(id) => (id.0 as usize) < self.kernel.arrays.len(),
        };
        self.require_of(inst, space_allows)?;

        if access.padded {
            self.require_of(
                inst,
                kind != AccessKind::Write && access.space != Space::Kernarg,
            )?;
        }
        if access.aligned {
            self.require_of(inst, kind == AccessKind::Update)?;
        }
        Ok(())
    }
}
