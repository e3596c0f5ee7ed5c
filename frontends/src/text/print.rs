//! Prints any kernel as text that reads back with the same behaviour.
//!
//! Constants become literals and loads of parameters become their names. Text is strictly typed where the IR
//! only cares for widths, so bit casts are added. What a jump carries is assigned to variables that are
//! declared before its construct; as the jump follows at once, no other lane or statement sees the change.

mod header;

use super::declaration::variable_of;
use super::lexer::quote;
use super::literal;
use super::scope::TextType;
use super::words::{
    self, ALIGNED, AXES, KERNARG, ORDERS, PADDED, SCOPES, TRAP_KINDS, Verb, word_for,
};
use header::Names;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use wavejit_ir::*;

/// Deeper nesting is not indented further, so that the text stays linear in the size of the kernel.
const MAX_INDENT: usize = 32;

/// The text of a file that holds `kernel` alone.
pub fn print(kernel: &Kernel) -> String {
    let names = Names::of(kernel);
    let named_params = kernel
        .signature
        .params
        .iter()
        .zip(&names.params)
        .filter_map(|(param, name)| {
            let (ty, cell) = variable_of(param.kind)?;
            Some((
                (param.offset.into(), cell),
                Shown::Variable(name.as_str().into(), ty),
            ))
        });
    let mut printer = Printer {
        kernel,
        out: header::header(kernel, &names),
        params: named_params.collect(),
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

struct Printer<'a> {
    kernel: &'a Kernel,
    out: String,
    /// The parameter that a load of a cell at an offset reads.
    params: FxHashMap<(u64, Cell), Shown>,
    arrays: &'a [String],
    shown: Vec<Shown>,
    /// The number of each label that some jump must name.
    labels: Vec<Option<u32>>,
    open: Vec<&'a Inst>,
    variables: u32,
    loc: Loc,
}

/// Whether `exit` is what reaching the closing brace of `construct`, or else of the kernel, does anyway.
fn falls_through(exit: &Exit, construct: Option<&Inst>) -> bool {
    match (exit, construct.map(|inst| &inst.kind)) {
        (Exit::Continue(target, _), Some(InstKind::Loop { label, .. }))
        | (
            Exit::Break(target, _),
            Some(InstKind::If { label, .. } | InstKind::Block { label, .. }),
        ) => target == label,
        (exit, construct) => *exit == Exit::Return && construct.is_none(),
    }
}

impl<'a> Printer<'a> {
    fn number_labels(&mut self, region: &Region, construct: Option<&Inst>, count: &mut u32) {
        for inst in &region.insts {
            inst.kind
                .regions()
                .for_each(|inner| self.number_labels(inner, Some(inst), count));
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
        self.out.extend(
            std::iter::repeat_n("  ", 1 + self.open.len().min(MAX_INDENT)).chain([text, "\n"]),
        );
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

    /// What can follow `=` to give `value` as a `ty`, and whether that can be an operand too.
    fn expression(&mut self, value: Value, ty: Type) -> (String, bool) {
        let cast = [(ty.is_float(), Op::AsFloat), (ty.is_signed(), Op::AsSigned)];
        let cast = cast
            .into_iter()
            .find(|row| row.0)
            .map_or(Op::AsUnsigned, |row| row.1)
            .info()
            .name;
        match self.shown[value.index()].clone() {
            Shown::Constant(bits) => match literal::spell(bits, ty) {
                Some(literal) => (literal, true),
                None => (format!("{cast} {bits:#x}:{}", ty.unsigned()), false),
            },
            Shown::Variable(name, actual) if actual == TextType::Plain(ty) => {
                (name.to_string(), true)
            }
            Shown::Variable(name, TextType::Pointer(_)) if ty != Type::U64 => (
                format!("{cast} {}", self.temporary(&format!("as_unsigned {name}"))),
                false,
            ),
            Shown::Variable(name, _) => (format!("{cast} {name}"), false),
        }
    }

    fn operand(&mut self, value: Value, ty: Type) -> String {
        match self.expression(value, ty) {
            (operand, true) => operand,
            (expression, false) => self.temporary(&expression),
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
        if let Some(offset) = place
            .offset
            .filter(|_| std::mem::replace(&mut self.loc, loc) != loc)
        {
            self.line(&format!(
                "// {offset:#x} {}",
                place.operation.escape_default()
            ));
        }
    }

    fn simple(&mut self, inst: &Inst) {
        let known = match inst.kind {
            InstKind::Const(bits) => Some(Shown::Constant(bits)),
            InstKind::Load(
                access @ Access {
                    space: Space::Kernarg,
                    base: Some(base),
                    index: None,
                    sync: None,
                    ..
                },
            ) => self
                .constant(base)
                .and_then(|offset| self.params.get(&(offset, access.cell)).cloned()),
            _ => None,
        };
        if let Some(known) = known {
            self.shown[inst.results[0].index()] = known;
            return;
        }
        self.annotate(inst.loc);
        match self.operation(&inst.kind) {
            (text, None) => self.line(&text),
            (text, Some(ty)) => {
                let name = self.temporary(&text);
                self.shown[inst.results[0].index()] =
                    Shown::Variable(name.into(), TextType::Plain(ty));
            }
        }
    }

    /// The text of an instruction that is neither a constant nor a construct, and the type of its result.
    fn operation(&mut self, kind: &InstKind) -> (String, Option<Type>) {
        match *kind {
            InstKind::Pure { op, ty, ref args } => self.row(Verb::Pure(op), op.info(), ty, args),
            InstKind::Wave { op, ty, ref args } => self.row(Verb::Wave(op), op.info(), ty, args),
            InstKind::Query(query) => {
                let axis = query
                    .dimension()
                    .map_or(String::new(), |d| format!(" {}", word_for(AXES, d)));
                (
                    format!("{}{axis}", Verb::Query(words::along(query, 0)).name()),
                    Some(query.result_type()),
                )
            }
            InstKind::Load(access) => self.memory(
                Verb::Load {
                    atomic: access.sync.is_some(),
                },
                access,
                [None; 2],
            ),
            InstKind::Store(access, value) => (
                self.memory(
                    Verb::Store {
                        atomic: access.sync.is_some(),
                    },
                    access,
                    [None, Some(value)],
                )
                .0,
                None,
            ),
            InstKind::Atomic {
                access,
                op,
                value,
                expected,
            } => self.memory(Verb::Atomic(op), access, [expected, Some(value)]),
            InstKind::Fence(sync) => (with_modifiers(Verb::Fence, Some(sync)), None),
            InstKind::Barrier(barrier) => (Verb::Barrier(barrier).name().into(), None),
            InstKind::Probe { site, .. } => (format!("// probe {site}"), None),
            InstKind::Const(_)
            | InstKind::If { .. }
            | InstKind::Block { .. }
            | InstKind::Loop { .. } => {
                unreachable!("the callers print constants and constructs")
            }
        }
    }

    fn row(
        &mut self,
        verb: Verb,
        info: &OpInfo,
        ty: Type,
        args: &[Value],
    ) -> (String, Option<Type>) {
        let operands = || args.iter().copied().zip(info.operands.iter().copied());
        let mut untyped = operands()
            .all(|(arg, operand)| operand != Operand::Same || self.constant(arg).is_some());
        let operands = operands().map(|(arg, operand)| {
            if operand == Operand::Same && std::mem::take(&mut untyped) {
                self.typed_operand(arg, ty)
            } else {
                self.operand(arg, operand.resolve(ty))
            }
        });
        (
            format!(
                "{} {}",
                verb.name(),
                operands.collect::<Vec<_>>().join(", ")
            ),
            Some(info.result.resolve(ty)),
        )
    }

    fn memory(
        &mut self,
        verb: Verb,
        access: Access,
        values: [Option<Value>; 2],
    ) -> (String, Option<Type>) {
        let mut text = with_modifiers(verb, access.sync);
        for (is_set, word) in [(access.padded, PADDED), (access.aligned, ALIGNED)] {
            if is_set {
                text = format!("{text}.{word}");
            }
        }
        text = format!("{text} {}", self.address(access));

        let ty = access.cell.value_type();
        for value in values.into_iter().flatten() {
            text = format!("{text}, {}", self.operand(value, ty));
        }
        (text, Some(ty))
    }

    fn address(&mut self, access: Access) -> String {
        let (mut parts, mut element) = (Vec::new(), None);
        match access.space {
            Space::Global => {}
            Space::Kernarg => parts.push(KERNARG.to_owned()),
            Space::Array(id) => {
                parts.push(self.arrays[id.0 as usize].clone());
                element =
                    Some(header::element(self.kernel.array(id))).filter(|_| access.base.is_none());
            }
        }
        match access.base.map(|base| (base, &self.shown[base.index()])) {
            Some((_, Shown::Variable(name, TextType::Pointer(cell))))
                if access.space == Space::Global =>
            {
                parts.push(name.to_string());
                element = Some(*cell);
            }
            Some((base, _)) => parts.push(self.operand(base, Type::U64)),
            None => {}
        }
        if let Some((index, ty)) = access.index {
            let text = if ty == Type::U32 {
                self.operand(index, ty)
            } else {
                self.typed_operand(index, ty)
            };
            if element == Some(access.cell) && access.scale == access.cell.size() {
                return format!("{}[{text}]", parts[0]);
            }
            // Without its scale, a leading literal or `u64` would be read as the base.
            let is_plain = access.scale == 1 && ty != Type::U64 && self.constant(index).is_none();
            parts.push(if is_plain {
                text
            } else {
                format!("{text} * {}", access.scale)
            });
        }
        format!(
            "[{}]:{}",
            if parts.is_empty() {
                "0".into()
            } else {
                parts.join(" + ")
            },
            access.cell
        )
    }

    /// Declares the variable that jumps assign `target` through.
    fn declare(&mut self, target: Value, initial: Option<Value>) {
        let ty = self.kernel.type_of(target);
        let initial = initial
            .map(|value| self.expression(value, ty).0)
            .or_else(|| literal::spell(0, ty));
        let name = self.fresh();
        self.line(&format!("{name}: {ty} = {}", initial.unwrap_or_default()));
        self.shown[target.index()] = Shown::Variable(name.into(), TextType::Plain(ty));
    }

    fn construct(&mut self, inst: &'a Inst) {
        self.open_construct(inst);
        for (position, region) in inst.kind.regions().enumerate() {
            if position > 0 {
                if region.insts.is_empty()
                    && region.exit.args().is_empty()
                    && falls_through(&region.exit, Some(inst))
                {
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
        inst.results
            .iter()
            .for_each(|&result| self.declare(result, None));
        let head = match &inst.kind {
            InstKind::If { cond, .. } => format!("if {}", self.operand(*cond, Type::Bool)),
            InstKind::Loop { params, init, .. } => {
                params
                    .iter()
                    .zip(init)
                    .for_each(|(&param, &init)| self.declare(param, Some(init)));
                "loop".into()
            }
            _ => "block".into(),
        };
        match inst
            .kind
            .label()
            .and_then(|label| self.labels[label.index()])
        {
            Some(number) => self.line(&format!("l{number}: {head} {{")),
            None => self.line(&format!("{head} {{")),
        }
    }

    fn exit(&mut self, exit: &Exit) {
        let text = match *exit {
            Exit::Return => "return".into(),
            Exit::Trap(index, loc) => {
                self.annotate(loc);
                let Trap { kind, message } = &self.kernel.traps[index as usize];
                let kind = TRAP_KINDS
                    .iter()
                    .find(|row| row.1 == *kind)
                    .map(|row| row.0.to_owned());
                let words = [
                    Some("trap".into()),
                    kind,
                    (!message.is_empty()).then(|| quote(message)),
                ];
                words.into_iter().flatten().collect::<Vec<_>>().join(" ")
            }
            Exit::Break(label, ref args) | Exit::Continue(label, ref args) => {
                let target = self
                    .open
                    .iter()
                    .rev()
                    .find(|inst| inst.kind.label() == Some(label));
                let target: &Inst = target.expect("a verified jump goes to an enclosing construct");
                let (word, targets) = match (exit, &target.kind) {
                    (Exit::Continue(..), InstKind::Loop { params, .. }) => {
                        ("continue", &params[..])
                    }
                    _ => ("break", &target.results[..]),
                };
                self.assign_at_once(targets, args);
                format!("{word} l{}", self.labels[label.index()].unwrap_or_default())
            }
        };
        if !falls_through(exit, self.open.last().copied()) {
            self.line(&text);
        }
    }

    /// Assigns in parallel: an argument that an earlier assignment would overwrite is copied first.
    fn assign_at_once(&mut self, targets: &[Value], args: &[Value]) {
        let (mut overwritten, mut lines) = (FxHashSet::default(), Vec::new());
        for (&target, &arg) in targets
            .iter()
            .zip(args)
            .filter(|(target, arg)| target != arg)
        {
            let ty = self.kernel.type_of(target);
            let mut value = self.expression(arg, ty).0;
            if overwritten.contains(&arg) {
                value = self.temporary(&value);
            }
            overwritten.insert(target);
            lines.push(format!("{} = {value}", self.operand(target, ty)));
        }
        lines.iter().for_each(|line| self.line(line));
    }
}

fn with_modifiers(verb: Verb, sync: Option<Sync>) -> String {
    let mut words = vec![verb.name()];
    if let Some((sync, default)) = sync.zip(verb.default_sync()) {
        words.extend((sync.order != default.order).then(|| word_for(ORDERS, sync.order)));
        words.extend((sync.scope != default.scope).then(|| word_for(SCOPES, sync.scope)));
    }
    words.join(".")
}
