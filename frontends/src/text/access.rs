//! Reads loads, stores and atomics: their modifiers and the two forms of address.

use super::body::Parser;
use super::lexer::{Parsed, Token};
use super::literal;
use super::operation::Term;
use super::scope::{Binding, TextType};
use super::words::{ALIGNED, BY_WAVE, KERNARG, ORDERS, PADDED, SCOPES, Verb, meaning_of};
use wavejit_ir::{Access, AtomicOp, Cell, Space, Sync, Type, Value};

/// What the `.words` after an operation's name say.
pub struct Modifiers {
    pub sync: Option<Sync>,
    padded: bool,
    aligned: bool,
    by_wave: bool,
}

/// Reads the modifiers of `token`. Each is optional, but their order is fixed.
pub fn modifiers(token: Token, verb: Verb) -> Parsed<Modifiers> {
    let mut words = token.text.split('.').skip(1).peekable();

    let mut sync = verb.default_sync();
    if let Some(sync) = &mut sync {
        if let Some(order) = words.peek().and_then(|word| meaning_of(ORDERS, word)) {
            sync.order = order;
            words.next();
        }
        if let Some(scope) = words.peek().and_then(|word| meaning_of(SCOPES, word)) {
            sync.scope = scope;
            words.next();
        }
    }

    let is_update = matches!(verb, Verb::Atomic(_));
    let reads = is_update || matches!(verb, Verb::Load { .. });
    let padded = reads && words.next_if_eq(&PADDED).is_some();
    let aligned = is_update && words.next_if_eq(&ALIGNED).is_some();
    let by_wave = reads && !is_update && words.next_if_eq(&BY_WAVE).is_some();

    match words.next() {
        None => Ok(Modifiers {
            sync,
            padded,
            aligned,
            by_wave,
        }),
        Some(_) if sync.is_none() => token.refuse(format!("`{}` takes no modifiers", verb.name())),
        Some(_) => token.refuse(format!(
            "`{}` takes an order ({}) and then a scope ({}), each optional",
            verb.name(),
            ORDERS.map(|(word, _)| word).join(", "),
            SCOPES.map(|(word, _)| word).join(", "),
        )),
    }
}

impl Parser<'_, '_> {
    /// Reads the operands of a load, a store or an atomic, and gives its result if it has one.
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
            by_wave: modifiers.by_wave,
            ..access
        };
        if access.padded && access.space == Space::Kernarg {
            return token.refuse("only an access to a buffer or an array can be padded");
        }
        if access.space == Space::Kernarg && !matches!(verb, Verb::Load { .. }) {
            return token.refuse(format!("`{KERNARG}` is read-only"));
        }

        match verb {
            Verb::Load { .. } => Ok(Some(self.b.load(access))),
            Verb::Atomic(op) => self.atomic(token, op, access).map(Some),
            _ => {
                let value = self.data_operand(access)?;
                self.b.store(access, value);
                Ok(None)
            }
        }
    }

    fn atomic(&mut self, token: Token, op: AtomicOp, access: Access) -> Parsed<Value> {
        if !op.accepts(access.cell) {
            let accepted = Cell::ALL.into_iter().filter(|&cell| op.accepts(cell));
            let names: Vec<_> = accepted.map(Cell::name).collect();
            return token.refuse(format!(
                "{token} does not work on {}, only on {}",
                access.cell,
                names.join(", ")
            ));
        }

        let mut expected = None;
        if op == AtomicOp::CompareSwap {
            expected = Some(self.data_operand(access)?);
        }
        let value = self.data_operand(access)?;
        Ok(self.b.atomic(access, op, value, expected))
    }

    /// `, VALUE`, of the type that `access` stores.
    fn data_operand(&mut self, access: Access) -> Parsed<Value> {
        self.tokens.expect(",")?;
        self.value(access.cell.value_type())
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

    /// An index and its type. A bare literal has the first type that it fits.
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

    /// `[SPACE + BASE + INDEX * SCALE]:CELL`, after the bracket. Any of the three parts may be left
    /// out.
    fn byte_address(&mut self) -> Parsed<Access> {
        let space = self.space();
        let mut base = None;
        let mut index = None;
        let mut scale = 1;

        let mut has_term = space == Space::Global || self.tokens.eat("+");
        while has_term {
            let term = self.term()?;
            if base.is_none()
                && let Some(value) = self.base_from(term, space)?
            {
                base = Some(value);
                has_term = self.tokens.eat("+");
                continue;
            }

            index = Some(self.index(term)?);
            if self.tokens.eat("*") {
                scale = self.tokens.count(0..=u32::MAX, "a scale")?;
            }
            break;
        }

        self.tokens.expect("]")?;
        if !self.tokens.eat(":") {
            return self
                .tokens
                .peek()
                .unexpected("the element's type, as in `[address]:f32`");
        }
        let cell = self.cell()?;
        Ok(Access {
            space,
            cell,
            base,
            index,
            scale,
            sync: None,
            padded: false,
            aligned: false,
            by_wave: false,
        })
    }

    /// Takes the array's name or the `@kernarg` that starts an address. Without one it is global.
    fn space(&mut self) -> Space {
        let word = self.tokens.peek().text;
        let space = match self.scope.get(word) {
            Some(Binding::Array(id, _)) => Space::Array(id),
            _ if word == KERNARG => Space::Kernarg,
            _ => return Space::Global,
        };
        self.tokens.take();
        space
    }

    /// The term just read, if it can be a base: a pointer, a `u64` or a bare literal, with no
    /// scale.
    fn base_from(&mut self, term: Term, space: Space) -> Parsed<Option<Value>> {
        if self.tokens.peek().text == "*" {
            return Ok(None);
        }
        match term.typed {
            Some((pointer, TextType::Pointer(_))) if space == Space::Global => Ok(Some(pointer)),
            None | Some((_, TextType::Plain(Type::U64))) => self.coerce(term, Type::U64).map(Some),
            Some(_) => Ok(None),
        }
    }
}
