//! Reads a kernel's statements and control flow into the builder, in one pass and without
//! recursion.

use super::lexer::{Kind, Parsed, Token, Tokens};
use super::scope::{Binding, Scope, TextType};
use super::words::{MATRIX_PRODUCT, TRAP_KINDS};
use wavejit_ir::limits::{MAX_DEPTH, MAX_INSTS};
use wavejit_ir::{Builder, Label, Place, TrapKind, Type};

pub const CONTROL_WORDS: [&str; 7] = ["if", "loop", "block", "break", "continue", "return", "trap"];

/// The words that start a declaration.
const DECLARATION_WORDS: [&str; 6] = [
    "group",
    "private",
    "require",
    "unstable_hidden",
    "unstable_image",
    "unstable_data",
];

/// What a pair of braces holds.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Then,
    Else,
    /// An `else` whose whole body is the `if` after it, and which ends with that.
    ElseIf,
    Block,
    Loop,
}

/// A construct whose closing brace is still to come.
struct Open<'a> {
    part: Part,
    keyword: Token<'a>,
    name: Option<&'a str>,
    label: Label,
    scope_mark: usize,
}

pub struct Parser<'a, 't> {
    pub tokens: &'t mut Tokens<'a>,
    pub b: Builder,
    pub scope: Scope<'a>,
    /// The declarations so far that a kernel may have only once.
    pub stated: Vec<&'a str>,
    open: Vec<Open<'a>>,
}

impl<'a, 't> Parser<'a, 't> {
    /// Reads from a kernel's parameter list to its closing brace.
    pub fn kernel(tokens: &'t mut Tokens<'a>, name: String) -> Parsed<Builder> {
        let scope = Scope::new(*tokens);
        let mut parser = Self {
            tokens,
            b: Builder::new(name),
            scope,
            stated: Vec::new(),
            open: Vec::new(),
        };
        parser.parameters()?;
        parser.body()?;
        Ok(parser.b)
    }

    /// Reads from the kernel's opening brace to its closing one.
    fn body(&mut self) -> Parsed<()> {
        self.tokens.skip_lines();
        let brace = self.tokens.peek();
        self.tokens.expect("{")?;

        loop {
            self.tokens.skip_lines();
            let token = self.tokens.peek();
            if token.kind == Kind::End {
                let unclosed = self.open.last().map_or(brace, |open| open.keyword);
                return unclosed.refuse(format!(
                    "the file ends before the `}}` that closes this {unclosed}"
                ));
            }

            if self.tokens.eat("}") {
                match self.open.pop() {
                    Some(open) => self.close(open)?,
                    None => return Ok(()),
                }
            } else {
                self.statement()?;
            }

            if self.b.is_past_limits() {
                return token.refuse(format!("the kernel has more than {MAX_INSTS} operations"));
            }
        }
    }

    /// Says that the instructions that follow come from the rest of this statement.
    pub fn locate(&mut self, operation: &'static str) {
        let span = Some(self.tokens.rest_of_statement());
        self.b.at(Place {
            operation: operation.into(),
            span,
            ..Place::default()
        });
    }

    fn statement(&mut self) -> Parsed<()> {
        let first = self.tokens.peek();

        // No keyword is reserved, so a word before `=` or `:` is a name whatever it spells.
        if matches!(self.tokens.peek_second().text, "=" | ":") {
            let name = self.tokens.name()?;
            let annotated = self.tokens.eat(":");
            if annotated && matches!(self.tokens.peek().text, "if" | "loop" | "block") {
                return self.begin(Some(name));
            }
            self.assignment(name, annotated)?;
            return self.end_of_statement();
        }

        if !self.open.is_empty() && DECLARATION_WORDS.contains(&first.text) {
            return first
                .refuse("a declaration cannot be inside `if`, `loop` or `block`; move it out");
        }

        match first.text {
            "if" | "loop" | "block" => return self.begin(None),
            "break" | "continue" | "return" | "trap" => return self.jump(),
            "else" => {
                return first.refuse("`else` belongs on the line of the `}` that ends its `if`");
            }
            "group" | "private" => self.array()?,
            "require" => self.requirement()?,
            "unstable_hidden" => self.hidden()?,
            "unstable_image" => self.image()?,
            "unstable_data" => self.data()?,
            MATRIX_PRODUCT => self.matrix_product()?,
            _ => self.effect()?,
        }
        self.end_of_statement()
    }

    fn end_of_statement(&self) -> Parsed<()> {
        if self.tokens.peek().ends_statement() {
            Ok(())
        } else {
            self.tokens.end_of_line()
        }
    }

    /// `NAME = EXPRESSION` after the name or, if `annotated`, `NAME: TYPE = EXPRESSION` after the
    /// colon.
    fn assignment(&mut self, name: Token<'a>, annotated: bool) -> Parsed<()> {
        let earlier = self.scope.get(name.text);
        let wanted = match earlier {
            None if annotated => Some(self.text_type()?),
            None => None,
            Some(Binding::Mutable(_, ty)) if !annotated => Some(ty),
            Some(Binding::Mutable(..)) => {
                return name.refuse(format!(
                    "{name} is already declared; assign to it without a type"
                ));
            }
            Some(_) => {
                return name.refuse(format!(
                    "{name} is not a variable, so it cannot be assigned"
                ));
            }
        };

        self.tokens.expect("=")?;
        let (value, ty) = self.expression(wanted)?;
        if let Some(wanted) = wanted
            && wanted != ty
        {
            return name.refuse(format!(
                "{name} has type {wanted}, but is assigned a value of type {ty}"
            ));
        }

        if let Some(Binding::Mutable(var, _)) = earlier {
            self.b.set(var, value);
            return Ok(());
        }
        self.scope.declare_variable(&mut self.b, name, value, ty)
    }

    fn text_type(&mut self) -> Parsed<TextType> {
        if self.tokens.eat("*") {
            self.cell().map(TextType::Pointer)
        } else {
            self.ty().map(TextType::Plain)
        }
    }

    /// Opens an `if`, a `loop` or a `block`, which `name` labels.
    fn begin(&mut self, name: Option<Token<'a>>) -> Parsed<()> {
        let keyword = self.tokens.peek();
        if self.open.len() == MAX_DEPTH {
            return keyword.refuse(format!("control flow nests more than {MAX_DEPTH} deep"));
        }
        if let Some(name) = name
            && self.open.iter().any(|open| open.name == Some(name.text))
        {
            return name.refuse(format!(
                "an enclosing construct already has the label {name}"
            ));
        }

        let (word, part) = match keyword.text {
            "if" => ("if", Part::Then),
            "loop" => ("loop", Part::Loop),
            _ => ("block", Part::Block),
        };
        self.locate(word);
        self.tokens.take();
        let label = match part {
            Part::Then => {
                let condition = self.value(Type::Bool)?;
                self.b.begin_if(condition)
            }
            Part::Loop => self.b.begin_loop(),
            _ => self.b.begin_block(),
        };

        let name = name.map(|name| name.text);
        self.open.push(Open {
            part,
            keyword,
            name,
            label,
            scope_mark: self.scope.mark(),
        });
        self.tokens.expect("{")
    }

    /// Goes on after the closing brace of `open`.
    fn close(&mut self, open: Open<'a>) -> Parsed<()> {
        self.scope.forget_since(open.scope_mark);

        let keyword = self.tokens.peek();
        if open.part == Part::Then && self.tokens.eat("else") {
            self.b.otherwise();
            if self.tokens.peek().text == "if" {
                self.open.push(Open {
                    part: Part::ElseIf,
                    keyword,
                    ..open
                });
                return self.begin(None);
            }
            self.open.push(Open {
                part: Part::Else,
                keyword,
                ..open
            });
            return self.tokens.expect("{");
        }

        // One brace ends a whole chain of `else if`.
        self.b.end();
        while self.open.pop_if(|open| open.part == Part::ElseIf).is_some() {
            self.b.end();
        }
        self.end_of_statement()
    }

    /// `break`, `continue`, `return` or `trap`, which must be the last statement in its braces.
    fn jump(&mut self) -> Parsed<()> {
        if self.tokens.peek().text == "trap" {
            self.locate("trap");
        }
        let keyword = self.tokens.take();
        match keyword.text {
            "return" => self.b.ret(),
            "trap" => self.trap()?,
            "break" => {
                let label = self.target(keyword)?;
                self.b.break_to(label);
            }
            _ => {
                let label = self.target(keyword)?;
                self.b.continue_to(label);
            }
        }

        self.end_of_statement()?;
        self.tokens.skip_lines();
        let next = self.tokens.peek();
        if !next.ends_statement() {
            return next.refuse(format!("this can never run, because it follows {keyword}"));
        }
        Ok(())
    }

    fn trap(&mut self) -> Parsed<()> {
        let kind = match self.tokens.peek().kind {
            Kind::Word => self
                .tokens
                .choice("a message in quotes, or a kind of fault", TRAP_KINDS)?,
            _ => TrapKind::Trap,
        };
        let message = if self.tokens.peek().kind == Kind::String {
            self.tokens.string()?
        } else {
            String::new()
        };
        self.b.trap(kind, message);
        Ok(())
    }

    /// Where a `break` or a `continue` goes: to the construct that it names, or else the innermost
    /// loop.
    fn target(&mut self, keyword: Token) -> Parsed<Label> {
        let mut enclosing = self.open.iter().rev();
        if self.tokens.peek().ends_statement() {
            return match enclosing.find(|open| open.part == Part::Loop) {
                Some(open) => Ok(open.label),
                None => {
                    keyword.refuse(format!("{keyword} without a label must be inside a `loop`"))
                }
            };
        }
        let name = self.tokens.name()?;
        match enclosing.find(|open| open.name == Some(name.text)) {
            Some(open) if open.part == Part::Loop || keyword.text == "break" => Ok(open.label),
            Some(_) => name.refuse(format!("{name} is not a `loop`, so it cannot be continued")),
            None => name.refuse(format!("no enclosing construct has the label {name}")),
        }
    }
}
