//! Reads one operation and checks the types of its operands.

use super::body::{CONTROL_WORDS, Parser};
use super::lexer::{Kind, Parsed, Token};
use super::literal;
use super::scope::{Binding, TextType};
use super::words::{self, AXES, Verb};
use smallvec::SmallVec;
use wavejit_ir::{Args, Class, Op, OpInfo, Operand, Type, Value};

/// An operation has at most three operands.
type Terms<'a> = SmallVec<[Term<'a>; 3]>;

/// An operand as it was written.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub token: Token<'a>,
    /// Absent for a bare literal, which takes the type that its place needs.
    pub typed: Option<(Value, TextType)>,
}

impl<'a> Parser<'a, '_> {
    /// Reads one operand.
    pub fn term(&mut self) -> Parsed<Term<'a>> {
        let token = self.tokens.take();
        let typed = match token.kind {
            Kind::Literal if self.tokens.eat(":") => {
                let ty = self.ty()?;
                Some((self.literal(token, ty)?, TextType::Plain(ty)))
            }
            Kind::Literal if matches!(token.text, "true" | "false") => Some((
                self.literal(token, Type::Bool)?,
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

    fn literal(&mut self, token: Token, ty: Type) -> Parsed<Value> {
        Ok(self.b.constant(ty, literal::bits(token, ty)?))
    }

    /// An operand as a `ty`. A bare literal takes that type; nothing else is converted.
    pub fn coerce(&mut self, Term { token, typed }: Term, ty: Type) -> Parsed<Value> {
        let Some((value, actual)) = typed else {
            return self.literal(token, ty);
        };
        if actual == TextType::Plain(ty) {
            return Ok(value);
        }

        let hint = match actual {
            TextType::Pointer(_) => {
                "`load` an element of it, or take its address with `as_unsigned`".into()
            }
            TextType::Plain(_) if ty == Type::Bool => "compare it, as in `c = ne a, 0`".into(),
            TextType::Plain(_) => format!("convert it with `to_{ty}`"),
        };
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
        if self.is_at_copy() {
            return self.copy(wanted);
        }

        let token = self.tokens.peek();
        let verb = self.verb()?;
        if matches!(verb, Verb::Store { .. } | Verb::Fence | Verb::Barrier(_)) {
            return token.refuse(format!("`{}` has no result to assign", verb.name()));
        }
        let value = self
            .operation(token, verb, wanted)?
            .expect("the other operations have a result");
        Ok((value, TextType::Plain(self.b.type_of(value))))
    }

    /// Whether the expression that starts here is a lone operand, and not an operation.
    fn is_at_copy(&self) -> bool {
        let token = self.tokens.peek();
        if token.kind != Kind::Word {
            return true;
        }

        let stands_alone = self.tokens.peek_second().ends_statement();
        let is_declared = self.scope.get(token.text).is_some();
        if Verb::find(stem(token)).is_some() {
            // A variable wins over an operation of the same name, unless operands follow.
            is_declared && stands_alone
        } else {
            // For an unknown word, this only picks the error: no such name, or no such operation.
            is_declared || stands_alone
        }
    }

    fn copy(&mut self, wanted: Option<TextType>) -> Parsed<(Value, TextType)> {
        let token = self.tokens.peek();
        if self.tokens.peek_second().text == "[" {
            return token.refuse("an element is read with `load`, as in `v = load x[i]`");
        }

        self.locate("copy");
        if let Some(typed) = self.term()?.typed {
            return Ok(typed);
        }
        let Some(wanted) = wanted else {
            return token.refuse(format!(
                "the type of {token} is unknown; state one, as in `n: u32 = 0`"
            ));
        };
        let ty = wanted.in_ir();
        Ok((self.literal(token, ty)?, TextType::Plain(ty)))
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
                let dimension = match query.dimension() {
                    Some(_) => self.tokens.choice("a dimension", AXES)?,
                    None => 0,
                };
                Some(self.b.query(words::along(query, dimension)))
            }
            Verb::Barrier(barrier) => {
                self.b.barrier(barrier);
                None
            }
            Verb::Fence => {
                if let Some(sync) = modifiers.sync {
                    self.b.fence(sync);
                }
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
        let mut terms = self.terms(verb, info.operands.len())?;

        // This is the one operation that takes a pointer, whose address it gives.
        if info.name == Op::AsUnsigned.info().name
            && let Some((_, ty @ TextType::Pointer(_))) = &mut terms[0].typed
        {
            *ty = TextType::Plain(Type::U64);
        }

        let ty = working_type(verb, info, &terms, wanted)?;
        let mut args = Args::new();
        for (term, operand) in terms.into_iter().zip(info.operands) {
            args.push(self.coerce(term, operand.resolve(ty))?);
        }
        Ok((ty, args))
    }

    /// Exactly `count` operands, with commas between them.
    fn terms(&mut self, verb: Token, count: usize) -> Parsed<Terms<'a>> {
        let plural = if count == 1 { "" } else { "s" };
        let mut terms = Terms::new();
        for found in 0..count {
            if self.tokens.peek().ends_statement() {
                return verb.refuse(format!(
                    "{verb} takes {count} operand{plural}, but has {found}"
                ));
            }
            if found > 0 {
                self.tokens.expect(",")?;
            }
            terms.push(self.term()?);
        }

        let next = self.tokens.peek();
        if next.text == "," {
            return next.refuse(format!(
                "{verb} takes {count} operand{plural}, but has more"
            ));
        }
        Ok(terms)
    }
}

/// The type that an operation works on. The first operand that shows it decides; failing that, the
/// variable that is assigned does.
fn working_type(
    verb: Token,
    info: &OpInfo,
    terms: &[Term],
    wanted: Option<TextType>,
) -> Parsed<Type> {
    if let Class::Only(ty) = info.class {
        return Ok(ty);
    }

    let accept = |blamed: Token, ty: TextType| {
        if info.class.contains(ty.in_ir()) {
            return Ok(ty.in_ir());
        }
        let types: Vec<_> = info.class.types().map(Type::name).collect();
        blamed.refuse(format!(
            "{verb} does not work on {ty}, only on {}",
            types.join(", ")
        ))
    };

    for (term, &operand) in terms.iter().zip(info.operands) {
        if operand == Operand::Same
            && let Some((_, ty)) = term.typed
        {
            return accept(term.token, ty);
        }
    }
    if info.result == Operand::Same
        && let Some(ty) = wanted
    {
        return accept(verb, ty);
    }
    verb.refuse(format!(
        "no operand of {verb} has a type; give a literal one, as in `1:u32`"
    ))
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
    let names = words::operation_names()
        .chain(CONTROL_WORDS)
        .filter(|&name| name != word);
    let best = names.min_by_key(|name| difference(word, name))?;
    let is_close = difference(word, best) <= word.len().div_ceil(3);
    is_close.then_some(best)
}

/// What is left of the longer of two words without their shared start and end. Unlike edit
/// distance, this is linear in a word of any length.
fn difference(a: &str, b: &str) -> usize {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let same = |(x, y): &(&u8, &u8)| x.eq_ignore_ascii_case(y);

    let shared_start = a.iter().zip(b).take_while(same).count();
    let (a, b) = (&a[shared_start..], &b[shared_start..]);
    let shared_end = a.iter().rev().zip(b.iter().rev()).take_while(same).count();
    a.len().max(b.len()) - shared_end
}
