//! Reads loads, stores and atomics: their modifiers and the two forms of address.

use super::body::Parser;
use super::lexer::{Parsed, Token};
use super::literal;
use super::operation::Term;
use super::scope::{Binding, TextType};
use super::words::{ALIGNED, KERNARG, ORDERS, PADDED, SCOPES, Verb};
use wavejit_ir::{Access, AtomicOp, Cell, Space, Sync, Type, Value};

/// What the `.words` after an operation's name say.
pub struct Modifiers {
    pub sync: Option<Sync>,
    padded: bool,
    aligned: bool,
}

pub fn modifiers(token: Token, verb: Verb) -> Parsed<Modifiers> {
    let mut words = token.text.split('.').skip(1).peekable();
    let mut sync = verb.default_sync();
    if let Some(sync) = &mut sync {
        sync.order = ORDERS
            .iter()
            .find(|row| words.next_if_eq(&row.0).is_some())
            .map_or(sync.order, |row| row.1);
        sync.scope = SCOPES
            .iter()
            .find(|row| words.next_if_eq(&row.0).is_some())
            .map_or(sync.scope, |row| row.1);
    }

    let is_update = matches!(verb, Verb::Atomic(_));
    let reads = is_update || matches!(verb, Verb::Load { .. });
    let padded = reads && words.next_if_eq(&PADDED).is_some();
    let aligned = is_update && words.next_if_eq(&ALIGNED).is_some();

    match words.next() {
        None => Ok(Modifiers {
            sync,
            padded,
            aligned,
        }),
        Some(_) if sync.is_none() => token.refuse(format!("`{}` takes no modifiers", verb.name())),
        Some(_) => token.refuse(format!(
            "`{}` takes an order ({}) and then a scope ({}), each optional",
            verb.name(),
            ORDERS.map(|row| row.0).join(", "),
            SCOPES.map(|row| row.0).join(", "),
        )),
    }
}

impl Parser<'_, '_> {
    pub fn memory(
        &mut self,
        token: Token,
        verb: Verb,
        modifiers: Modifiers,
    ) -> Parsed<Option<Value>> {
        let access = if self.tokens.eat("[") {
            self.byte_address()?
        } else {
            self.element()?
        };
        let access = Access {
            sync: modifiers.sync,
            padded: modifiers.padded,
            aligned: modifiers.aligned,
            ..access
        };
        if access.padded && access.space == Space::Kernarg {
            return token.refuse("only an access to a buffer or an array can be padded");
        }
        let mut operand = || {
            self.tokens
                .expect(",")
                .and_then(|()| self.value(access.cell.value_type()))
        };
        match verb {
            Verb::Load { .. } => Ok(Some(self.b.load(access))),
            _ if access.space == Space::Kernarg => {
                token.refuse(format!("`{KERNARG}` is read-only"))
            }
            Verb::Atomic(op) if !op.accepts(access.cell) => {
                let cells: Vec<_> = Cell::ALL
                    .into_iter()
                    .filter(|&cell| op.accepts(cell))
                    .map(Cell::name)
                    .collect();
                token.refuse(format!(
                    "{token} does not work on {}, only on {}",
                    access.cell,
                    cells.join(", ")
                ))
            }
            Verb::Atomic(op) => {
                let expected = (op == AtomicOp::CompareSwap)
                    .then(&mut operand)
                    .transpose()?;
                let value = operand()?;
                Ok(Some(self.b.atomic(access, op, value, expected)))
            }
            _ => {
                let value = operand()?;
                self.b.store(access, value);
                Ok(None)
            }
        }
    }

    /// `NAME[INDEX]`
    fn element(&mut self) -> Parsed<Access> {
        let name = self.tokens.name()?;
        let (space, base, cell) = match self.scope.find(name)? {
            Binding::Array(id, cell) => (Space::Array(id), None, cell),
            Binding::Fixed(value, TextType::Pointer(cell)) => (Space::Global, Some(value), cell),
            Binding::Mutable(var, TextType::Pointer(cell)) => {
                (Space::Global, Some(self.b.get(var)), cell)
            }
            other => {
                let ty = other
                    .variable_type()
                    .map_or("no type".into(), |ty| format!("type {ty}"));
                return name.refuse(format!(
                    "{name} has {ty}; only a pointer or an array can be indexed"
                ));
            }
        };
        self.tokens.expect("[")?;
        let term = self.term()?;
        let (index, index_type) = self.index(term)?;
        self.tokens.expect("]")?;
        Ok(Access::element(space, cell, base, index, index_type))
    }

    fn index(&mut self, term: Term) -> Parsed<(Value, Type)> {
        let fits = |&ty: &Type| literal::bits(term.token, ty).is_ok();
        let ty = match term.typed {
            Some((_, TextType::Plain(ty))) if ty.is_int() => ty,
            Some((_, ty)) => {
                return term
                    .token
                    .refuse(format!("an index must be an integer, not {ty}"));
            }
            None => [Type::U32, Type::I32, Type::U64]
                .into_iter()
                .find(fits)
                .unwrap_or(Type::I64),
        };
        Ok((self.coerce(term, ty)?, ty))
    }

    /// `[SPACE + BASE + INDEX * SCALE]:CELL`, after the bracket. Any of the three parts may be left out.
    fn byte_address(&mut self) -> Parsed<Access> {
        let first = self.tokens.peek().text;
        let space = match self.scope.get(first) {
            Some(Binding::Array(id, _)) => Space::Array(id),
            _ if first == KERNARG => Space::Kernarg,
            _ => Space::Global,
        };
        let (mut base, mut index, mut scale) = (None, None, 1);
        let mut more = space == Space::Global || self.tokens.eat(first) && self.tokens.eat("+");
        while more {
            let term = self.term()?;
            let may_be_base = base.is_none() && self.tokens.peek().text != "*";
            match term.typed {
                Some((value, TextType::Pointer(_))) if may_be_base && space == Space::Global => {
                    base = Some(value)
                }
                None | Some((_, TextType::Plain(Type::U64))) if may_be_base => {
                    base = Some(self.coerce(term, Type::U64)?)
                }
                _ => index = Some(self.index(term)?),
            }
            more = index.is_none() && self.tokens.eat("+");
        }
        if index.is_some() && self.tokens.eat("*") {
            scale = self.tokens.count(0..=u32::MAX, "a scale")?;
        }
        self.tokens.expect("]")?;
        if !self.tokens.eat(":") {
            return self
                .tokens
                .peek()
                .unexpected("the element's type, as in `[address]:f32`");
        }
        Ok(Access {
            space,
            cell: self.cell()?,
            base,
            index,
            scale,
            sync: None,
            padded: false,
            aligned: false,
        })
    }
}
