//! Reads one operation and checks the types of its operands.

use super::body::{CONTROL_WORDS, Parser};
use super::lexer::{Kind, Parsed, Token};
use super::literal;
use super::scope::{Binding, TextType};
use super::words::{self, AXES, Verb};
use smallvec::SmallVec;
use wavejit_ir::{Args, Op, OpInfo, Operand, Type, Value};

/// An operand as it was written.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub token: Token<'a>,
    /// Absent for a bare literal, which takes the type that its place needs.
    pub typed: Option<(Value, TextType)>,
}

impl<'a> Parser<'a, '_> {
    pub fn term(&mut self) -> Parsed<Term<'a>> {
        let token = self.tokens.take();
        let typed = match token.kind {
            Kind::Literal if self.tokens.eat(":") => {
                let ty = self.ty()?;
                Some((
                    self.b.constant(ty, literal::bits(token, ty)?),
                    TextType::Plain(ty),
                ))
            }
            Kind::Literal if matches!(token.text, "true" | "false") => Some((
                self.b.constant(Type::Bool, (token.text == "true").into()),
                TextType::Plain(Type::Bool),
            )),
            Kind::Literal => None,
            Kind::Word => match self.scope.find(token)? {
                Binding::Fixed(value, ty) => Some((value, ty)),
                Binding::Mutable(var, ty) => Some((self.b.get(var), ty)),
                Binding::Array(..) => {
                    return token.refuse(format!("{token} is an array; `load` an element of it"));
                }
                Binding::Opaque => {
                    return token.refuse(format!("{token} has no type; `load` it from `@kernarg`"));
                }
            },
            _ => return token.unexpected("a variable or a literal"),
        };
        Ok(Term { token, typed })
    }

    pub fn coerce(&mut self, Term { token, typed }: Term, ty: Type) -> Parsed<Value> {
        let hint = match typed {
            None => return Ok(self.b.constant(ty, literal::bits(token, ty)?)),
            Some((value, actual)) if actual == TextType::Plain(ty) => return Ok(value),
            Some((_, TextType::Pointer(_))) => {
                "`load` an element of it, or take its address with `as_unsigned`".into()
            }
            Some(_) if ty == Type::Bool => "compare it, as in `c = ne a, 0`".into(),
            Some(_) => format!("convert it with `to_{ty}`"),
        };
        let actual = typed.map_or(TextType::Plain(ty), |typed| typed.1);
        token.refuse(format!(
            "{token} has type {actual} where {ty} is needed; {hint}"
        ))
    }

    /// An operand whose type is known in advance.
    pub fn value(&mut self, ty: Type) -> Parsed<Value> {
        let term = self.term()?;
        self.coerce(term, ty)
    }

    /// What follows `=`. `wanted` is the variable's type, if it has one yet.
    pub fn expression(&mut self, wanted: Option<TextType>) -> Parsed<(Value, TextType)> {
        let (token, second) = (self.tokens.peek(), self.tokens.peek_second());
        let is_verb = Verb::find(stem(token)).is_some();
        let is_copy = match self.scope.get(token.text) {
            Some(_) => !is_verb || second.ends_statement(),
            None => token.kind != Kind::Word || !is_verb && second.ends_statement(),
        };
        if !is_copy {
            let verb = self.verb()?;
            if matches!(verb, Verb::Store { .. } | Verb::Fence | Verb::Barrier(_)) {
                return token.refuse(format!("`{}` has no result to assign", verb.name()));
            }
            let value = self
                .operation(token, verb, wanted)?
                .expect("the other operations have a result");
            return Ok((value, TextType::Plain(self.b.type_of(value))));
        }
        if second.text == "[" {
            return token.refuse("an element is read with `load`, as in `v = load x[i]`");
        }
        self.locate("copy");
        let term = self.term()?;
        match (term.typed, wanted) {
            (Some(typed), _) => Ok(typed),
            (None, Some(wanted)) => Ok((
                self.coerce(term, wanted.in_ir())?,
                TextType::Plain(wanted.in_ir()),
            )),
            (None, None) => token.refuse(format!(
                "the type of {token} is unknown; state one, as in `n: u32 = 0`"
            )),
        }
    }

    /// An operation that is a statement by itself.
    pub fn effect(&mut self) -> Parsed<()> {
        let token = self.tokens.peek();
        if self.scope.get(token.text).is_some() && self.tokens.peek_second().text == "[" {
            return token.refuse("an element is written with `store`, as in `store x[i], v`");
        }
        match self.verb()? {
            Verb::Pure(_) | Verb::Wave(_) | Verb::Query(_) | Verb::Load { .. } => {
                token.refuse(format!(
                    "the result of {token} must be assigned, as in `r = {} ...`",
                    stem(token)
                ))
            }
            verb => self.operation(token, verb, None).map(drop),
        }
    }

    fn verb(&mut self) -> Parsed<Verb> {
        let token = self.tokens.peek();
        if token.kind != Kind::Word {
            return token.unexpected("a statement");
        }
        let Some((name, verb)) = Verb::find(stem(token)) else {
            let hint = nearest(stem(token))
                .map_or(String::new(), |name| format!("; did you mean `{name}`?"));
            return token.refuse(format!("there is no operation {token}{hint}"));
        };
        self.locate(name);
        self.tokens.take();
        Ok(verb)
    }

    fn operation(
        &mut self,
        token: Token,
        verb: Verb,
        wanted: Option<TextType>,
    ) -> Parsed<Option<Value>> {
        let modifiers = super::access::modifiers(token, verb)?;
        Ok(match verb {
            Verb::Pure(op) => {
                let (ty, args) = self.operands(token, op.info(), wanted)?;
                Some(self.b.op(op, ty, &args))
            }
            Verb::Wave(op) => {
                let (ty, args) = self.operands(token, op.info(), wanted)?;
                Some(self.b.wave(op, ty, &args))
            }
            Verb::Query(query) => {
                let axis = query
                    .dimension()
                    .map(|_| self.tokens.choice("a dimension", AXES))
                    .transpose()?;
                Some(self.b.query(words::along(query, axis.unwrap_or(0))))
            }
            Verb::Barrier(barrier) => {
                self.b.barrier(barrier);
                None
            }
            Verb::Fence => {
                modifiers
                    .sync
                    .into_iter()
                    .for_each(|sync| self.b.fence(sync));
                None
            }
            Verb::Load { .. } | Verb::Store { .. } | Verb::Atomic(_) => {
                self.memory(token, verb, modifiers)?
            }
        })
    }

    /// The operands of a row of a table, and the type that it works on.
    fn operands(
        &mut self,
        verb: Token,
        info: &OpInfo,
        wanted: Option<TextType>,
    ) -> Parsed<(Type, Args)> {
        let mut terms = SmallVec::<[Term; 3]>::new();
        let count = info.operands.len();
        let miscounted = || {
            format!(
                "{verb} takes {count} operand{}",
                if count == 1 { "" } else { "s" }
            )
        };
        while terms.len() < count {
            if self.tokens.peek().ends_statement() {
                return verb.refuse(format!("{}, but has {}", miscounted(), terms.len()));
            } else if !terms.is_empty() {
                self.tokens.expect(",")?;
            }
            terms.push(self.term()?);
        }
        if self.tokens.peek().text == "," {
            return self
                .tokens
                .peek()
                .refuse(format!("{}, but has more", miscounted()));
        }
        if let (true, Some((_, ty @ TextType::Pointer(_)))) =
            (info.name == Op::AsUnsigned.info().name, &mut terms[0].typed)
        {
            *ty = TextType::Plain(Type::U64);
        }
        let mut deciding = terms
            .iter()
            .zip(info.operands)
            .filter(|(_, operand)| **operand == Operand::Same);
        let stated = deciding.find_map(|(term, _)| Some((term.token, term.typed?.1)));
        let assigned = wanted
            .filter(|_| info.result == Operand::Same)
            .map(|ty| (verb, ty));
        let ty = match (info.class, stated.or(assigned)) {
            (wavejit_ir::Class::Only(ty), _) => ty,
            (class, Some((_, ty))) if class.contains(ty.in_ir()) => ty.in_ir(),
            (class, Some((token, ty))) => {
                let types: Vec<_> = class.types().map(Type::name).collect();
                return token.refuse(format!(
                    "{verb} does not work on {ty}, only on {}",
                    types.join(", ")
                ));
            }
            (_, None) => {
                return verb.refuse(format!(
                    "no operand of {verb} has a type; give a literal one, as in `1:u32`"
                ));
            }
        };
        let args = terms
            .into_iter()
            .zip(info.operands)
            .map(|(term, operand)| self.coerce(term, operand.resolve(ty)));
        Ok((ty, args.collect::<Parsed<_>>()?))
    }
}

/// A word without its modifiers.
fn stem<'a>(token: Token<'a>) -> &'a str {
    token
        .text
        .split_once('.')
        .map_or(token.text, |(stem, _)| stem)
}

/// The operation that `word` is most likely a slip for.
fn nearest(word: &str) -> Option<&'static str> {
    // What is left of two words without their shared start and end; this is linear in a word of any length.
    let difference = |name: &&str| {
        let shared = |pair: &(u8, u8)| pair.0.eq_ignore_ascii_case(&pair.1);
        let start = word.bytes().zip(name.bytes()).take_while(shared).count();
        let end = word
            .bytes()
            .skip(start)
            .rev()
            .zip(name.bytes().skip(start).rev())
            .take_while(shared)
            .count();
        word.len().max(name.len()) - start - end
    };
    let names = words::operation_names()
        .chain(CONTROL_WORDS)
        .filter(|&name| name != word);
    names
        .min_by_key(difference)
        .filter(|name| difference(name) <= word.len().div_ceil(3))
}
