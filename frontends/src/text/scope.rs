//! The names of one kernel: what each stands for, and where it is visible.

use super::lexer::{Kind, Parsed, Token, Tokens};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use wavejit_ir::limits::{MAX_DEPTH, MAX_INSTS};
use wavejit_ir::{ArrayId, Builder, Cell, Type, Value, Var};

/// The type of a variable. A pointer is a `u64` to the IR.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextType {
    Plain(Type),
    Pointer(Cell),
}

impl TextType {
    pub fn in_ir(self) -> Type {
        if let Self::Plain(ty) = self {
            ty
        } else {
            Type::U64
        }
    }
}

impl fmt::Display for TextType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(ty) => ty.fmt(f),
            Self::Pointer(cell) => write!(f, "*{cell}"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Binding {
    /// A variable that is assigned once. Most are, and SSA construction need not see them.
    Fixed(Value, TextType),
    Mutable(Var, TextType),
    Array(ArrayId, Cell),
    /// A parameter with no value of its own: nothing mentions it, or it is only bytes of the
    /// argument block.
    Opaque,
}

impl Binding {
    pub fn variable_type(self) -> Option<TextType> {
        if let Self::Fixed(_, ty) | Self::Mutable(_, ty) = self {
            Some(ty)
        } else {
            None
        }
    }
}

/// How often a word occurs in the kernel, and how often as if it were being assigned.
#[derive(Clone, Copy, Default)]
struct Uses {
    mentions: u32,
    assignments: u32,
}

pub struct Scope<'a> {
    uses: FxHashMap<&'a str, Uses>,
    visible: FxHashMap<&'a str, Binding>,
    /// The visible names, in the order of their declarations.
    declared: Vec<&'a str>,
}

impl<'a> Scope<'a> {
    /// Surveys the kernel whose parameter list starts at `tokens`.
    pub fn new(mut tokens: Tokens<'a>) -> Self {
        let mut uses = FxHashMap::<_, Uses>::default();
        let mut depth = 0;

        // Past a limit the parser stops too, so the rest does not matter.
        while depth <= MAX_DEPTH + 1 && uses.len() <= 2 * MAX_INSTS {
            let token = tokens.take();
            match (token.kind, token.text) {
                (Kind::Word, word) => {
                    let uses = uses.entry(word).or_default();
                    uses.mentions += 1;
                    uses.assignments += u32::from(matches!(tokens.peek().text, "=" | ":"));
                }
                (_, "{") => depth += 1,
                (_, "}") if depth > 1 => depth -= 1,
                (Kind::End, _) | (_, "}") => break,
                _ => {}
            }
        }
        Self {
            uses,
            visible: FxHashMap::default(),
            declared: Vec::new(),
        }
    }

    /// Whether `name` occurs anywhere but in its declaration.
    pub fn is_used(&self, name: &str) -> bool {
        self.uses.get(name).is_none_or(|uses| uses.mentions > 1)
    }

    pub fn get(&self, name: &str) -> Option<Binding> {
        self.visible.get(name).copied()
    }

    pub fn find(&self, name: Token) -> Parsed<Binding> {
        if let Some(binding) = self.get(name.text) {
            return Ok(binding);
        }
        if self.assignments(name.text) == 0 {
            return name.refuse(format!("nothing is named {name}"));
        }
        name.refuse(format!(
            "{name} is not visible here; a variable lasts from its first assignment to the end of \
             the braces around that, so assign it earlier or further out"
        ))
    }

    /// How often `name` looks assigned, anywhere in the kernel.
    fn assignments(&self, name: &str) -> u32 {
        self.uses.get(name).map_or(0, |uses| uses.assignments)
    }

    pub fn declare(&mut self, name: Token<'a>, binding: Binding) -> Parsed<()> {
        let Entry::Vacant(entry) = self.visible.entry(name.text) else {
            return name.refuse(format!("{name} is already declared; choose another name"));
        };
        entry.insert(binding);
        self.declared.push(name.text);
        Ok(())
    }

    pub fn declare_variable(
        &mut self,
        b: &mut Builder,
        name: Token<'a>,
        value: Value,
        ty: TextType,
    ) -> Parsed<()> {
        if self.assignments(name.text) == 1 {
            return self.declare(name, Binding::Fixed(value, ty));
        }
        self.declare(name, Binding::Mutable(b.local_var(value), ty))
    }

    /// A mark to give to [`Scope::forget_since`].
    pub fn mark(&self) -> usize {
        self.declared.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for name in self.declared.drain(mark..) {
            self.visible.remove(name);
        }
    }
}
