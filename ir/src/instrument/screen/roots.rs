//! Finds the pointer that each address is made from.
//!
//! ```text
//! Unseen  <  Number, Pointer(root), HighHalf(root)  <  Unknown
//! ```
//!
//! A pointer stays one when numbers are added to it, and so does its high half, which machine code
//! often works on by itself. An address with a root aims at that root's buffer, unless the numbers
//! take it to another, which no language allows.
//!
//! An argument as plain as 128 can look like a high half. So that makes a pointer only where it is
//! packed above a low one.

use super::{Launch, Root};
use crate::*;

/// Loops make more rounds necessary. After this many, no address has a root.
const MAX_ROUNDS: usize = 12;
/// The bits of an address, of 48, that choose its window.
const WINDOW_FIELD: u64 = (1 << 48) - (1 << address::WINDOW_BITS);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Unseen,
    Number,
    Pointer(Root),
    HighHalf(Root),
    Unknown,
}

impl Kind {
    /// A value that is one or the other.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unseen, kind) | (kind, Self::Unseen) => kind,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unseen, _) | (_, Self::Unseen) => Self::Unseen,
            (Self::Number, kind) | (kind, Self::Number) => kind,
            _ => Self::Unknown,
        }
    }

    /// A value of which only these `bits` stay as they are.
    fn keeping(self, bits: u64) -> Self {
        let needed = match self {
            Self::Pointer(_) => WINDOW_FIELD,
            Self::HighHalf(_) => WINDOW_FIELD >> 32,
            _ => 0,
        };
        if bits & needed == needed {
            self
        } else {
            Self::Unknown
        }
    }
}

pub struct Roots {
    kinds: Vec<Kind>,
    pub constants: Vec<Option<u64>>,
    /// For each label: its construct's results, and its loop's parameters.
    receivers: Vec<[Vec<Value>; 2]>,
    has_changed: bool,
}

impl Roots {
    pub fn of(kernel: &Kernel, launch: &impl Launch) -> Self {
        let mut roots = Self {
            kinds: vec![Kind::Unseen; kernel.types.len()],
            constants: vec![None; kernel.types.len()],
            receivers: vec![Default::default(); kernel.labels as usize],
            has_changed: false,
        };
        for _ in 0..MAX_ROUNDS {
            roots.region(kernel, &kernel.body, launch);
            if !std::mem::take(&mut roots.has_changed) {
                return roots;
            }
        }
        roots.kinds.fill(Kind::Unknown);
        roots
    }

    /// The root of an access to global memory, if it has one.
    pub fn of_access(&self, access: &Access) -> Option<Root> {
        let index = access.index.map(|(index, _)| self.kind(index));
        match self.kind(access.base?).plus(index.unwrap_or(Kind::Number)) {
            Kind::Pointer(root) => Some(root),
            _ => None,
        }
    }

    fn kind(&self, value: Value) -> Kind {
        self.kinds[value.index()]
    }

    fn raise(&mut self, value: Value, kind: Kind) {
        let raised = self.kind(value).or(kind);
        self.has_changed |= raised != self.kind(value);
        self.kinds[value.index()] = raised;
    }

    fn pass(&mut self, args: &[Value], receivers: &[Value]) {
        for (&arg, &receiver) in args.iter().zip(receivers) {
            self.raise(receiver, self.kind(arg));
        }
    }

    fn region(&mut self, kernel: &Kernel, region: &Region, launch: &impl Launch) {
        for inst in &region.insts {
            let Some(label) = inst.kind.label() else {
                for &result in &inst.results {
                    let kind = self.result(kernel, &inst.kind, result, launch);
                    self.raise(result, kind);
                }
                continue;
            };

            self.receivers[label.index()][0] = inst.results.to_vec();
            if let InstKind::Loop { params, init, .. } = &inst.kind {
                self.receivers[label.index()][1].clone_from(params);
                self.pass(init, params);
            }
            for inner in inst.kind.regions() {
                self.region(kernel, inner, launch);
            }
        }

        let receivers = match region.exit {
            Exit::Break(label, _) => self.receivers[label.index()][0].clone(),
            Exit::Continue(label, _) => self.receivers[label.index()][1].clone(),
            Exit::Return | Exit::Trap(..) => return,
        };
        self.pass(region.exit.args(), &receivers);
    }

    fn result(
        &mut self,
        kernel: &Kernel,
        kind: &InstKind,
        result: Value,
        launch: &impl Launch,
    ) -> Kind {
        let width = kernel.type_of(result).bits();
        let root = match kind {
            &InstKind::Const(bits) => {
                self.constants[result.index()] = Some(bits);
                (width == 64).then_some(Root::Fixed(bits))
            }
            InstKind::Load(access) => self.argument(access),
            InstKind::Pure { op, ty, args } if ty.is_int() => return self.of_op(*op, args),
            InstKind::Wave {
                op: WaveOp::ReadFirst,
                args,
                ..
            } => return self.kind(args[0]),
            _ => None,
        };
        match root {
            Some(root) if launch.is_pointer(root) && width == 64 => Kind::Pointer(root),
            Some(root) if launch.is_pointer(root) => Kind::HighHalf(root),
            _ => Kind::Number,
        }
    }

    /// The word of the argument block of which `access` loads all, or the high half.
    fn argument(&self, access: &Access) -> Option<Root> {
        if access.space != Space::Kernarg || access.index.is_some() {
            return None;
        }
        let offset = u32::try_from(self.constants[access.base?.index()]?).ok()?;
        let size = access.cell.size();
        (size >= 4 && offset % 8 == 8 - size).then_some(Root::Argument(offset - offset % 8))
    }

    fn of_op(&self, op: Op, args: &[Value]) -> Kind {
        let kind = |position: usize| self.kind(args[position]);
        let constant = |position: usize| self.constants[args[position].index()];
        match op {
            Op::Add => kind(0).plus(kind(1)),
            Op::Sub if kind(1) == Kind::Number => kind(0),
            // These align a pointer, or put a buffer resource's fields beside it.
            Op::And | Op::Or if constant(0).or(constant(1)).is_some() => {
                let bits = constant(0).or(constant(1)).unwrap_or(0);
                let kept = if op == Op::And { bits } else { !bits };
                kind(0).plus(kind(1)).keeping(kept)
            }
            Op::Select => kind(1).or(kind(2)),
            Op::Pack => match kind(1) {
                Kind::HighHalf(root) => Kind::Pointer(root),
                other => other,
            },
            Op::High => match kind(0) {
                Kind::Pointer(root) => Kind::HighHalf(root),
                other => other,
            },
            Op::AsSigned | Op::AsUnsigned => kind(0),
            // The low half of a pointer is only an offset.
            Op::ToU32 | Op::ToI32 => Kind::Number,
            _ if args.iter().any(|&arg| self.kind(arg) == Kind::Unseen) => Kind::Unseen,
            _ if args.iter().all(|&arg| self.kind(arg) == Kind::Number) => Kind::Number,
            _ => Kind::Unknown,
        }
    }
}
