//! Prints one operation: its verb, its modifiers and its operands.

use super::{Printer, Shown, header};
use crate::text::scope::TextType;
use crate::text::words::{
    self, ALIGNED, AXES, BY_WAVE, KERNARG, ORDERS, PADDED, SCOPES, Verb, word_for,
};
use wavejit_ir::{Access, InstKind, OpInfo, Operand, Query, Space, Sync, Type, Value};

/// The type of the variable that an operation's text is assigned to, if it has a result.
pub(super) fn result_type(kind: &InstKind) -> Option<Type> {
    match kind {
        InstKind::Pure { op, ty, .. } => Some(op.result_type(*ty)),
        InstKind::Wave { op, ty, .. } => Some(op.result_type(*ty)),
        InstKind::Query(query) => Some(query.result_type()),
        InstKind::Load(access) | InstKind::Atomic { access, .. } => Some(access.cell.value_type()),
        _ => None,
    }
}

impl Printer<'_> {
    /// The text of an instruction that is neither a constant nor a construct. The casts that its
    /// operands need are printed first, as lines of their own.
    pub(super) fn operation(&mut self, kind: &InstKind) -> String {
        match *kind {
            InstKind::Pure { op, ty, ref args } => self.row(Verb::Pure(op), op.info(), ty, args),
            InstKind::Wave { op, ty, ref args } => self.row(Verb::Wave(op), op.info(), ty, args),
            InstKind::Query(Query::Undefined(register)) => format!("0 // undefined {register}"),
            InstKind::Query(query) => {
                let name = Verb::Query(words::along(query, 0)).name();
                match query.dimension() {
                    Some(dimension) => format!("{name} {}", word_for(AXES, dimension)),
                    None => name.into(),
                }
            }
            InstKind::Load(access) => {
                let atomic = access.sync.is_some();
                self.memory(Verb::Load { atomic }, access, &[])
            }
            InstKind::Store(access, value) => {
                let atomic = access.sync.is_some();
                self.memory(Verb::Store { atomic }, access, &[value])
            }
            InstKind::Atomic {
                access,
                op,
                value,
                expected,
            } => match expected {
                Some(expected) => self.memory(Verb::Atomic(op), access, &[expected, value]),
                None => self.memory(Verb::Atomic(op), access, &[value]),
            },
            InstKind::Fence(sync) => with_modifiers(Verb::Fence, Some(sync)),
            InstKind::Barrier(barrier) => Verb::Barrier(barrier).name().into(),
            InstKind::Probe { site, .. } => format!("// probe {site}"),
            InstKind::Mark(ref mark, _) => format!("// {mark:?}"),
            InstKind::Const(_)
            | InstKind::Matrix { .. }
            | InstKind::If { .. }
            | InstKind::Block { .. }
            | InstKind::Loop { .. } => {
                unreachable!("the callers print constants, matrix products and constructs")
            }
        }
    }

    /// An operation from one of the IR's tables, which works on `ty`.
    fn row(&mut self, verb: Verb, info: &OpInfo, ty: Type, args: &[Value]) -> String {
        // The reader learns `ty` from an operand. If only literals have it, the first must state
        // it.
        let mut is_type_shown = args
            .iter()
            .zip(info.operands)
            .any(|(&arg, &operand)| operand == Operand::Same && self.constant(arg).is_none());

        let mut operands = Vec::new();
        for (&arg, &operand) in args.iter().zip(info.operands) {
            if operand == Operand::Same && !is_type_shown {
                operands.push(self.typed_operand(arg, ty));
                is_type_shown = true;
            } else {
                operands.push(self.operand(arg, operand.resolve(ty)));
            }
        }
        format!("{} {}", verb.name(), operands.join(", "))
    }

    fn memory(&mut self, verb: Verb, access: Access, values: &[Value]) -> String {
        let mut text = with_modifiers(verb, access.sync);
        if access.padded {
            text = format!("{text}.{PADDED}");
        }
        if access.by_wave {
            text = format!("{text}.{BY_WAVE}");
        }
        if access.aligned {
            text = format!("{text}.{ALIGNED}");
        }

        text = format!("{text} {}", self.address(access));
        for &value in values {
            text = format!("{text}, {}", self.operand(value, access.cell.value_type()));
        }
        text
    }

    /// `NAME[INDEX]` if that says the same, and else `[SPACE + BASE + INDEX * SCALE]:CELL`.
    fn address(&mut self, access: Access) -> String {
        let mut terms = Vec::new();
        // The declared element type, if the terms before the index are just an array or a pointer.
        let mut element = None;

        match access.space {
            Space::Global => {}
            Space::Kernarg => terms.push(KERNARG.to_owned()),
            Space::Array(id) => {
                terms.push(self.arrays[id.0 as usize].clone());
                if access.base.is_none() {
                    element = Some(header::element(self.kernel.array(id)));
                }
            }
        }

        if let Some(base) = access.base {
            match &self.shown[base.index()] {
                Shown::Variable(name, TextType::Pointer(cell)) if access.space == Space::Global => {
                    terms.push(name.to_string());
                    element = Some(*cell);
                }
                _ => terms.push(self.operand(base, Type::U64)),
            }
        }

        if let Some((index, ty)) = access.index {
            let text = if ty == Type::U32 {
                self.operand(index, ty)
            } else {
                self.typed_operand(index, ty)
            };
            if element == Some(access.cell) && access.scale == access.cell.size() {
                return format!("{}[{text}]", terms[0]);
            }

            // Without its scale, a leading literal or `u64` would be read as the base.
            let looks_like_base = ty == Type::U64 || self.constant(index).is_some();
            if access.scale != 1 || looks_like_base {
                terms.push(format!("{text} * {}", access.scale));
            } else {
                terms.push(text);
            }
        }

        if terms.is_empty() {
            terms.push("0".into());
        }
        format!("[{}]:{}", terms.join(" + "), access.cell)
    }
}

/// The verb, with its order and its scope unless they are its defaults.
fn with_modifiers(verb: Verb, sync: Option<Sync>) -> String {
    let mut words = vec![verb.name()];
    if let (Some(sync), Some(default)) = (sync, verb.default_sync()) {
        if sync.order != default.order {
            words.push(word_for(ORDERS, sync.order));
        }
        if sync.scope != default.scope {
            words.push(word_for(SCOPES, sync.scope));
        }
    }
    words.join(".")
}
