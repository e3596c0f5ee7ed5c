//! Makes a kernel's results independent of which NaN an operation gives, on which the engines may differ.

use wavejit_ir::*;

/// The place of the instructions that replace any NaN by one fixed NaN.
pub(crate) const CANONICALISE: &str = "canonicalise";

/// `original`, with each NaN that it computes replaced at once by a fixed one. NaNs that are only moved keep
/// their bits. The result is right on one thread only, since it tidies up after a float atomic with a plain store.
pub fn canonicalise_nans(original: &Kernel) -> Kernel {
    let mut kernel = original.clone();
    let loc = Loc(kernel.places.len() as u32);
    let place = Place {
        operation: CANONICALISE.into(),
        ..Place::default()
    };
    kernel.places = kernel.places.iter().cloned().chain([place]).collect();

    let mut body = original.body.clone();
    Rewriter {
        kernel: &mut kernel,
        loc,
    }
    .region(&mut body);
    kernel.body = body;
    kernel
}

/// Whether a float that this instruction gives may be any NaN.
fn may_compute_nan(kind: &InstKind) -> bool {
    use Op::*;
    match kind {
        InstKind::Pure { op, .. } => {
            !matches!(op, Neg | Abs | CopySign | Select | AsFloat | FromBf16)
        }
        InstKind::Wave { op, ty, .. } => op.fold(*ty).is_some(),
        InstKind::Matrix { .. } => true,
        InstKind::Load(access) => matches!(access.cell, Cell::F16 | Cell::Bf16),
        // A lane's old value may be the sum that the lane before it left.
        InstKind::Atomic { op, .. } => matches!(op, AtomicOp::Apply(_)),
        _ => false,
    }
}

struct Rewriter<'a> {
    kernel: &'a mut Kernel,
    loc: Loc,
}

impl Rewriter<'_> {
    fn region(&mut self, region: &mut Region) {
        let out = &mut region.insts;
        for mut inst in std::mem::take(out) {
            for inner in inst.kind.regions_mut() {
                self.region(inner);
            }
            // The results of one instruction all have one type.
            let ty = inst
                .results
                .first()
                .map(|&result| self.kernel.type_of(result));
            let Some(ty) = ty.filter(|ty| ty.is_float() && may_compute_nan(&inst.kind)) else {
                out.push(inst);
                continue;
            };

            let updated = match inst.kind {
                InstKind::Atomic { access, .. } => Some(access),
                _ => None,
            };
            let raw: Args = inst
                .results
                .iter()
                .map(|_| self.kernel.new_value(ty))
                .collect();
            let results = std::mem::replace(&mut inst.results, raw.clone());
            out.push(inst);
            for (raw, result) in raw.into_iter().zip(results) {
                self.canonicalise(raw, result, out);
            }

            if let Some(access) = updated {
                let [left, canonical] = [(); 2].map(|()| self.kernel.new_value(ty));
                let access = Access {
                    sync: None,
                    padded: false,
                    aligned: false,
                    by_wave: false,
                    ..access
                };
                out.push(self.inst(InstKind::Load(access), &[left]));
                self.canonicalise(left, canonical, out);
                out.push(self.inst(InstKind::Store(access, canonical), &[]));
            }
        }
    }

    /// Defines `result` as `raw`, or as the fixed NaN if that is any NaN.
    fn canonicalise(&mut self, raw: Value, result: Value, out: &mut Vec<Inst>) {
        let ty = self.kernel.type_of(raw);
        let (is_nan, nan) = (self.kernel.new_value(Type::Bool), self.kernel.new_value(ty));
        let pure = |op, args: &[Value]| InstKind::Pure {
            op,
            ty,
            args: Args::from_slice(args),
        };
        out.extend([
            self.inst(pure(Op::Ne, &[raw, raw]), &[is_nan]),
            self.inst(InstKind::Const(ty.float_bits(f64::NAN)), &[nan]),
            self.inst(pure(Op::Select, &[is_nan, nan, raw]), &[result]),
        ]);
    }

    fn inst(&self, kind: InstKind, results: &[Value]) -> Inst {
        Inst {
            kind,
            results: Args::from_slice(results),
            loc: self.loc,
        }
    }
}
