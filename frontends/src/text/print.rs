//! Prints any kernel as text that reads back with the same behaviour.
//!
//! Constants become literals and loads of parameters become their names. Text is strictly typed
//! where the IR only cares for widths, so bit casts are added. What a jump carries is assigned to
//! variables that are declared before its construct; as the jump follows at once, no other lane or
//! statement sees the change.

mod header;
mod matrix;
mod operation;

use super::declaration::variable_of;
use super::lexer::quote;
use super::literal;
use super::scope::TextType;
use super::words::TRAP_KINDS;
use header::Names;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use wavejit_ir::*;

/// Deeper nesting is not indented further, so that the text stays linear in the size of the kernel.
const MAX_INDENT: usize = 32;

/// The text of a file that holds `kernel` alone.
pub fn print(kernel: &Kernel) -> String {
    let names = Names::of(kernel);
    let mut params = FxHashMap::default();
    for (param, name) in kernel.signature.params.iter().zip(&names.params) {
        if let Some((ty, cell)) = variable_of(param.kind) {
            let variable = Shown::Variable(name.as_str().into(), ty);
            params.insert((param.offset.into(), cell), variable);
        }
    }

    let mut printer = Printer {
        kernel,
        out: header::header(kernel, &names),
        params,
        arrays: &names.arrays,
        shown: vec![Shown::Constant(0); kernel.types.len()],
        labels: vec![None; kernel.labels as usize],
        open: Vec::new(),
        variables: 0,
        loc: Loc::default(),
    };
    printer.number_labels(&kernel.body, None, &mut 0);
    printer.region(&kernel.body);
    printer.out + "}\n"
}

/// How a value appears as an operand.
#[derive(Clone)]
enum Shown {
    Constant(u64),
    Variable(Rc<str>, TextType),
}

/// Text that can follow `=`.
struct Expression {
    text: String,
    /// Whether it can be an operand too: it is a name or a literal, and not a cast.
    is_operand: bool,
}

impl Expression {
    fn operand(text: String) -> Self {
        Self {
            text,
            is_operand: true,
        }
    }

    /// The bits of `operand` as a `ty`.
    fn cast(operand: &str, ty: Type) -> Self {
        let op = if ty.is_float() {
            Op::AsFloat
        } else if ty.is_signed() {
            Op::AsSigned
        } else {
            Op::AsUnsigned
        };
        Self {
            text: format!("{} {operand}", op.info().name),
            is_operand: false,
        }
    }
}

struct Printer<'a> {
    kernel: &'a Kernel,
    out: String,
    /// The parameter that a load of a cell at an offset reads.
    params: FxHashMap<(u64, Cell), Shown>,
    arrays: &'a [String],
    shown: Vec<Shown>,
    /// The number of each label that some jump must name.
    labels: Vec<Option<u32>>,
    /// The enclosing constructs, outermost first.
    open: Vec<&'a Inst>,
    /// How many variables have been named.
    variables: u32,
    /// The machine instruction that was named last.
    loc: Loc,
}

/// Whether `exit` is what reaching the closing brace of `construct`, or else of the kernel, does
/// anyway.
fn falls_through(exit: &Exit, construct: Option<&Inst>) -> bool {
    let Some(construct) = construct else {
        return *exit == Exit::Return;
    };
    match (&construct.kind, exit) {
        (InstKind::Loop { label, .. }, Exit::Continue(target, _)) => target == label,
        (InstKind::If { label, .. } | InstKind::Block { label, .. }, Exit::Break(target, _)) => {
            target == label
        }
        _ => false,
    }
}

impl<'a> Printer<'a> {
    /// Numbers the labels that some printed jump names.
    fn number_labels(&mut self, region: &Region, construct: Option<&Inst>, count: &mut u32) {
        for inst in &region.insts {
            for inner in inst.kind.regions() {
                self.number_labels(inner, Some(inst), count);
            }
        }

        if let Exit::Break(label, _) | Exit::Continue(label, _) = region.exit
            && !falls_through(&region.exit, construct)
            && self.labels[label.index()].is_none()
        {
            self.labels[label.index()] = Some(*count);
            *count += 1;
        }
    }

    fn line(&mut self, text: &str) {
        for _ in 0..=self.open.len().min(MAX_INDENT) {
            self.out.push_str("  ");
        }
        self.out.push_str(text);
        self.out.push('\n');
    }

    fn fresh(&mut self) -> String {
        self.variables += 1;
        format!("v{}", self.variables - 1)
    }

    /// Assigns `expression` to a new variable.
    fn temporary(&mut self, expression: &str) -> String {
        let name = self.fresh();
        self.line(&format!("{name} = {expression}"));
        name
    }

    /// What gives `value` as a `ty`.
    fn expression(&mut self, value: Value, ty: Type) -> Expression {
        match self.shown[value.index()].clone() {
            Shown::Constant(bits) => match literal::spell(bits, ty) {
                Some(literal) => Expression::operand(literal),
                None => Expression::cast(&format!("{bits:#x}:{}", ty.unsigned()), ty),
            },
            Shown::Variable(name, actual) if actual == TextType::Plain(ty) => {
                Expression::operand(name.to_string())
            }
            // Only `as_unsigned` takes a pointer.
            Shown::Variable(name, TextType::Pointer(_)) if ty != Type::U64 => {
                let address = self.temporary(&format!("as_unsigned {name}"));
                Expression::cast(&address, ty)
            }
            Shown::Variable(name, _) => Expression::cast(&name, ty),
        }
    }

    fn operand(&mut self, value: Value, ty: Type) -> String {
        let expression = self.expression(value, ty);
        if expression.is_operand {
            expression.text
        } else {
            self.temporary(&expression.text)
        }
    }

    fn constant(&self, value: Value) -> Option<u64> {
        if let Shown::Constant(bits) = self.shown[value.index()] {
            Some(bits)
        } else {
            None
        }
    }

    /// An operand that shows its type even if it is a literal.
    fn typed_operand(&mut self, value: Value, ty: Type) -> String {
        let is_bare = ty != Type::Bool
            && self
                .constant(value)
                .and_then(|bits| literal::spell(bits, ty))
                .is_some();
        let operand = self.operand(value, ty);
        if is_bare {
            format!("{operand}:{ty}")
        } else {
            operand
        }
    }

    fn region(&mut self, region: &'a Region) {
        for inst in &region.insts {
            if inst.kind.label().is_some() {
                self.construct(inst)
            } else {
                self.simple(inst)
            }
        }
        self.exit(&region.exit);
    }

    /// Names the machine instruction that the next lines come from.
    fn annotate(&mut self, loc: Loc) {
        let place = self.kernel.place(loc);
        if let Some(offset) = place.offset
            && loc != self.loc
        {
            self.loc = loc;
            let operation = place.operation.escape_default();
            self.line(&format!("// {offset:#x} {operation}"));
        }
    }

    /// How a result is shown if it needs no statement: it is a constant, or a parameter.
    fn without_statement(&self, kind: &InstKind) -> Option<Shown> {
        match kind {
            InstKind::Const(bits) => Some(Shown::Constant(*bits)),
            InstKind::Load(access) => {
                if access.space != Space::Kernarg || access.index.is_some() || access.sync.is_some()
                {
                    return None;
                }
                let offset = self.constant(access.base?)?;
                self.params.get(&(offset, access.cell)).cloned()
            }
            _ => None,
        }
    }

    /// Prints an instruction that is not a construct.
    fn simple(&mut self, inst: &Inst) {
        if let Some(shown) = self.without_statement(&inst.kind) {
            self.shown[inst.results[0].index()] = shown;
            return;
        }

        self.annotate(inst.loc);
        if let InstKind::Matrix { product, args } = &inst.kind {
            return self.matrix(product, args, &inst.results);
        }

        let text = self.operation(&inst.kind);
        match operation::result_type(&inst.kind) {
            None => self.line(&text),
            Some(ty) => {
                let name = self.temporary(&text);
                self.shown[inst.results[0].index()] =
                    Shown::Variable(name.into(), TextType::Plain(ty));
            }
        }
    }

    /// Declares the variable that jumps assign `target` through.
    fn declare(&mut self, target: Value, initial: Option<Value>) {
        let ty = self.kernel.type_of(target);
        let initial = match initial {
            Some(value) => self.expression(value, ty).text,
            None => literal::spell(0, ty).unwrap_or_default(),
        };

        let name = self.fresh();
        self.line(&format!("{name}: {ty} = {initial}"));
        self.shown[target.index()] = Shown::Variable(name.into(), TextType::Plain(ty));
    }

    fn construct(&mut self, inst: &'a Inst) {
        self.open_construct(inst);
        for (position, region) in inst.kind.regions().enumerate() {
            let is_else = position > 0;
            if is_else {
                let does_nothing = region.insts.is_empty()
                    && region.exit.args().is_empty()
                    && falls_through(&region.exit, Some(inst));
                if does_nothing {
                    break;
                }
                self.line("} else {");
            }
            self.open.push(inst);
            self.region(region);
            self.open.pop();
        }
        self.line("}");
    }

    fn open_construct(&mut self, inst: &Inst) {
        self.annotate(inst.loc);
        for &result in &inst.results {
            self.declare(result, None);
        }

        let head = match &inst.kind {
            InstKind::If { cond, .. } => format!("if {}", self.operand(*cond, Type::Bool)),
            InstKind::Loop { params, init, .. } => {
                for (&param, &initial) in params.iter().zip(init) {
                    self.declare(param, Some(initial));
                }
                "loop".into()
            }
            _ => "block".into(),
        };

        let number = inst
            .kind
            .label()
            .and_then(|label| self.labels[label.index()]);
        match number {
            Some(number) => self.line(&format!("l{number}: {head} {{")),
            None => self.line(&format!("{head} {{")),
        }
    }

    fn exit(&mut self, exit: &Exit) {
        let text = match *exit {
            Exit::Return => "return".into(),
            Exit::Trap(index, loc) => {
                self.annotate(loc);
                trap_statement(&self.kernel.traps[index as usize])
            }
            Exit::Break(label, ref args) | Exit::Continue(label, ref args) => {
                let target: &Inst = self
                    .open
                    .iter()
                    .rfind(|inst| inst.kind.label() == Some(label))
                    .expect("a verified jump goes to an enclosing construct");
                let number = self.labels[label.index()].unwrap_or_default();

                if let (Exit::Continue(..), InstKind::Loop { params, .. }) = (exit, &target.kind) {
                    self.assign_at_once(params, args);
                    format!("continue l{number}")
                } else {
                    self.assign_at_once(&target.results, args);
                    format!("break l{number}")
                }
            }
        };

        if !falls_through(exit, self.open.last().copied()) {
            self.line(&text);
        }
    }

    /// Assigns in parallel: an argument that an earlier assignment would overwrite is copied first.
    fn assign_at_once(&mut self, targets: &[Value], args: &[Value]) {
        let mut overwritten = FxHashSet::default();
        let mut assignments = Vec::new();
        for (&target, &arg) in targets.iter().zip(args) {
            if target == arg {
                continue;
            }
            let ty = self.kernel.type_of(target);
            let mut value = self.expression(arg, ty).text;
            if overwritten.contains(&arg) {
                value = self.temporary(&value);
            }
            overwritten.insert(target);
            assignments.push(format!("{} = {value}", self.operand(target, ty)));
        }

        // The copies have been printed by now, so they come before every assignment.
        for assignment in &assignments {
            self.line(assignment);
        }
    }
}

fn trap_statement(trap: &Trap) -> String {
    let mut text = String::from("trap");
    // The plain kind has no word.
    if let Some((word, _)) = TRAP_KINDS.iter().find(|(_, kind)| *kind == trap.kind) {
        text = format!("{text} {word}");
    }
    if !trap.message.is_empty() {
        text = format!("{text} {}", quote(&trap.message));
    }
    text
}
