//! Copies a kernel through the simplifying builder, and simplifies its control flow on the way.

use super::Optimised;
use super::carry::{Carries, Carry};
use super::graph::{Graph, Key};
use super::jam::Jam;
use crate::analysis::index::{Def, Index, Side, goes_to_end, target};
use crate::analysis::range::ValueRange;
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use rustc_hash::FxHashMap;
use wavejit_ir::*;

/// What a round does beside simplifying.
#[derive(Clone, Copy)]
pub enum Round<'a> {
    /// Specialises and expands.
    First,
    Later,
    /// Joins the rounds of these loops.
    Jamming(&'a FxHashMap<Label, Jam>),
}

/// Gives the new kernel, and whether its control flow or its jumps changed, so that another round may find more.
pub fn rewrite(
    old: &Kernel,
    variant: &Variant,
    switches: &Switches,
    round: Round,
) -> (Optimised, bool) {
    let graph = Graph::new(variant, switches);
    let index = Index::of(old);
    let mut rewriter = Rewriter {
        carries: Carries::choose(old, &index, &graph),
        old,
        index,
        graph,
        round,
        reshaped: false,
        renamed: vec![None; old.types.len()],
        targets: vec![Default::default(); old.labels as usize],
        labels: 0,
    };
    let mut body = *rewriter.region(&old.body);
    body.insts.splice(..0, rewriter.graph.pool);
    let kernel = Kernel {
        name: old.name.clone(),
        signature: old.signature.clone(),
        arrays: old.arrays.clone(),
        traps: old.traps.clone(),
        whole_waves: old.whole_waves,
        body,
        types: rewriter.graph.types,
        labels: rewriter.labels,
        places: old.places.clone(),
        source: old.source.clone(),
    };
    (
        Optimised {
            kernel,
            unblended: Default::default(),
            tables: rewriter.graph.tables,
        },
        rewriter.reshaped,
    )
}

/// One side of a construct of the new kernel.
#[derive(Clone, Default)]
struct Target {
    label: u32,
    carries: Vec<Carry>,
    jumps: Vec<Vec<Value>>,
}

pub struct Rewriter<'a> {
    pub old: &'a Kernel,
    pub index: Index,
    carries: Carries,
    pub graph: Graph<'a>,
    pub round: Round<'a>,
    reshaped: bool,
    pub renamed: Vec<Option<Value>>,
    /// By old label.
    targets: Vec<[Target; 2]>,
    labels: u32,
}

/// How the instructions copied so far are left: an old label with new values. `None` falls through.
pub type Left = Option<Exit>;

impl Rewriter<'_> {
    pub fn is_first(&self) -> bool {
        matches!(self.round, Round::First)
    }

    pub fn value(&self, old: Value) -> Value {
        self.renamed[old.index()].expect("the verifier lets only visible values be used")
    }

    pub fn values(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.value(value)).collect()
    }

    pub fn rename(&mut self, old: &[Value], new: &[Value]) {
        old.iter()
            .zip(new)
            .for_each(|(old, &new)| self.renamed[old.index()] = Some(new));
    }

    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn may_reshape(&mut self, optimisation: Optimisation) -> bool {
        let allowed = self.graph.switches.take(optimisation);
        self.reshaped |= allowed;
        allowed
    }

    /// Copies a region's instructions into the current one.
    pub fn inline(&mut self, region: &Region) -> Exit {
        self.inline_without(region, &[])
    }

    /// The same, leaving out the instructions at some positions.
    pub fn inline_without(&mut self, region: &Region, left_out: &[usize]) -> Exit {
        let mut insts = region
            .insts
            .iter()
            .enumerate()
            .filter(|(position, _)| !left_out.contains(position));
        insts
            .find_map(|(_, inst)| self.inst(inst))
            .unwrap_or_else(|| {
                let mut exit = region.exit.clone();
                exit.args_mut()
                    .iter_mut()
                    .for_each(|arg| *arg = self.value(*arg));
                exit
            })
    }

    pub fn region(&mut self, region: &Region) -> Box<Region> {
        let scope = self.graph.enter();
        let exit = self.inline(region);
        let exit = self.jump(exit);
        self.graph.leave(scope, exit)
    }

    /// Turns a way out that names an old label into one of the new kernel.
    pub fn jump(&mut self, exit: Exit) -> Exit {
        let Some((old, side)) = target(&exit) else {
            return exit;
        };
        let args = self.carried(old, side, exit.args());
        let target = &mut self.targets[old.index()][side as usize];
        target.jumps.push(args.clone());
        if side == Side::End {
            Exit::Break(Label(target.label), args)
        } else {
            Exit::Continue(Label(target.label), args)
        }
    }

    pub fn carried(&mut self, old: Label, side: Side, args: &[Value]) -> Vec<Value> {
        let graph = &mut self.graph;
        let carry = |carry: &Carry| match *carry {
            Carry::Plain(at) => args[at],
            Carry::Narrow(at, Type::Bool) => graph.op_with(Op::Ne, Type::U64, args[at], 0),
            Carry::Narrow(at, _) => graph.op(Op::ToU32, Type::U64, &[args[at]]),
            Carry::Pair(low, high) => graph.op(Op::Pack, Type::U32, &[args[low], args[high]]),
            Carry::LaneBit(at) => graph.lane_bit(args[at]),
        };
        self.targets[old.index()][side as usize]
            .carries
            .iter()
            .map(carry)
            .collect()
    }

    pub fn open(&mut self, old: Label) -> Label {
        let label = self.new_label();
        self.targets[old.index()] = [Side::End, Side::Head].map(|side| Target {
            label: label.0,
            carries: self.carries.at(&self.index, old, side),
            jumps: Vec::new(),
        });
        label
    }

    /// The type of each value that the new jumps to a target carry.
    pub fn carried_types(&self, old: Label, side: Side) -> Vec<Type> {
        let phis = &self.index.join(old, side).phis;
        let type_of = |carry: &Carry| match *carry {
            Carry::Plain(at) => self.old.type_of(phis[at]),
            Carry::Narrow(_, ty) => ty,
            Carry::Pair(..) => Type::U64,
            Carry::LaneBit(_) => Type::Bool,
        };
        self.targets[old.index()][side as usize]
            .carries
            .iter()
            .map(type_of)
            .collect()
    }

    /// Gives the old phis of a target their meaning, from the values that the new one receives.
    pub fn receive(&mut self, old: Label, side: Side, received: &[Value]) {
        let phis = &self.index.join(old, side).phis;
        let carries = &self.targets[old.index()][side as usize].carries;
        self.reshaped |= carries.len() != phis.len()
            || carries
                .iter()
                .any(|carry| !matches!(carry, Carry::Plain(_)));
        for &phi in phis {
            self.renamed[phi.index()] = self
                .carries
                .copy_of(phi)
                .and_then(|source| self.renamed[source.index()]);
        }
        for (&carry, &value) in carries.iter().zip(received) {
            let mut define = |at: usize, new| self.renamed[phis[at].index()] = Some(new);
            match carry {
                Carry::Plain(at) => define(at, value),
                Carry::Narrow(at, ty) => define(at, self.graph.op(Op::ToU64, ty, &[value])),
                Carry::Pair(low, high) => {
                    define(low, self.graph.op(Op::ToU32, Type::U64, &[value]));
                    define(high, self.graph.op(Op::High, Type::U64, &[value]));
                }
                Carry::LaneBit(at) => {
                    _ = self
                        .graph
                        .remember(Key::LaneBit(self.value(phis[at])), value)
                }
            }
        }
    }

    /// Adds a construct whose regions are done. `first_inside` is the first value made within it.
    pub fn close(&mut self, inst: &Inst, old: Label, kind: InstKind, first_inside: usize) -> Left {
        let jumps = std::mem::take(&mut self.targets[old.index()][Side::End as usize].jumps);
        let (mut results, mut received) = (Vec::new(), Vec::new());
        for (position, ty) in self.carried_types(old, Side::End).into_iter().enumerate() {
            let incoming = jumps.iter().map(|args| args[position]);
            let facts = incoming
                .clone()
                .map(|arg| self.graph.range(arg))
                .reduce(ValueRange::join);
            let result =
                self.graph
                    .new_value(ty, Def::Opaque, facts.unwrap_or(ValueRange::any(ty)));
            let is_outside = |arg: Value| arg.index() < first_inside || self.graph.is_pooled(arg);
            let same = incoming
                .clone()
                .next()
                .filter(|&first| is_outside(first) && incoming.clone().all(|arg| arg == first));
            results.push(result);
            received.push(
                same.filter(|_| self.graph.switches.take(Optimisation::Simplify))
                    .unwrap_or(result),
            );
        }
        self.graph.loc = inst.loc;
        self.graph.push(kind, &results);
        if jumps.is_empty() {
            // No lane gets here, so any exit will do.
            return Some(Exit::Return);
        }
        self.receive(old, Side::End, &received);
        None
    }

    /// Goes on after a construct that was dissolved into the current region.
    pub fn dissolved(&mut self, inst: &Inst, exit: Exit) -> Left {
        match exit {
            Exit::Break(label, args) if Some(label) == inst.kind.label() => {
                self.rename(&inst.results, &args);
                None
            }
            other => Some(other),
        }
    }

    /// Whether only the ends of a construct's own regions jump to its end.
    pub fn is_left_only_at_ends(&self, inst: &Inst, label: Label) -> bool {
        let at_ends = inst
            .kind
            .regions()
            .filter(|region| goes_to_end(region, label))
            .count();
        self.index.join(label, Side::End).jumps.len() == at_ends
    }

    pub fn inst(&mut self, inst: &Inst) -> Left {
        self.graph.loc = inst.loc;
        let first_inside = self.graph.types.len();
        match &inst.kind {
            InstKind::If {
                label,
                cond,
                then,
                otherwise,
            } => self.branch(inst, *label, *cond, [then, otherwise]),
            InstKind::Block { label, body } => {
                if self.is_left_only_at_ends(inst, *label)
                    && self.may_reshape(Optimisation::Flatten)
                {
                    let exit = self.inline(body);
                    return self.dissolved(inst, exit);
                }
                let kind = InstKind::Block {
                    label: self.open(*label),
                    body: self.region(body),
                };
                self.close(inst, *label, kind, first_inside)
            }
            InstKind::Loop {
                label,
                params,
                init,
                body,
            } => self.repeat(inst, *label, params, init, body),
            _ => {
                self.renamed_result(inst);
                None
            }
        }
    }

    fn renamed_result(&mut self, inst: &Inst) {
        let mut kind = inst.kind.clone();
        kind.each_operand_mut(|operand| *operand = self.value(*operand));
        let result = self.simple(
            kind,
            inst.results.first().map(|&result| self.old.type_of(result)),
        );
        self.rename(&inst.results, result.as_slice());
    }

    fn simple(&mut self, kind: InstKind, result: Option<Type>) -> Option<Value> {
        let (is_first, graph) = (self.is_first(), &mut self.graph);
        // Memory holds 16-bit floats as their bits.
        let conversions = |cell| match cell {
            Cell::F16 => Some((Op::FromF16, Op::ToF16)),
            Cell::Bf16 => Some((Op::FromBf16, Op::ToBf16)),
            _ => None,
        };
        match kind {
            InstKind::Const(bits) => Some(graph.constant(result?, bits)),
            InstKind::Pure { op, ty, args } if is_first => Some(self.expanded(op, ty, &args)),
            InstKind::Pure { op, ty, args } => Some(graph.op(op, ty, &args)),
            InstKind::Query(query) if is_first => Some(graph.answer(query, self.old.whole_waves)),
            InstKind::Query(query) => Some(graph.query(query)),
            InstKind::Wave { op, ty, args } => Some(graph.wave(op, ty, &args)),
            InstKind::Load(access) if let Some((widen, _)) = conversions(access.cell) => {
                let bits = self.simple(
                    InstKind::Load(Access {
                        cell: Cell::U16,
                        ..access
                    }),
                    Some(Type::U32),
                )?;
                Some(self.graph.expanded(widen, Type::U32, &[bits]))
            }
            InstKind::Store(access, value) if let Some((_, narrow)) = conversions(access.cell) => {
                let bits = graph.expanded(narrow, Type::F32, &[value]);
                self.simple(
                    InstKind::Store(
                        Access {
                            cell: Cell::U16,
                            ..access
                        },
                        bits,
                    ),
                    None,
                )
            }
            InstKind::Load(access) => {
                Some(graph.argument(self.old, &access).unwrap_or_else(|| {
                    graph.define(
                        kind,
                        access.cell.value_type(),
                        Def::Opaque,
                        ValueRange::of_load(access.cell),
                    )
                }))
            }
            _ => {
                let value = result.map(|ty| graph.new_value(ty, Def::Opaque, ValueRange::any(ty)));
                graph.push(kind, value.as_slice());
                value
            }
        }
    }

    /// As [`Graph::expanded`], with a branch to the library function for arguments past a recipe's limit.
    fn expanded(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let near = self.graph.expanded(op, ty, args);
        let Some(limit) = math::is_approximate(op)
            .then(|| math::recipe_limit(op, ty))
            .flatten()
        else {
            return near;
        };
        let label = self.new_label();
        let graph = &mut self.graph;
        let magnitude = graph.op(Op::Abs, ty, args);
        let cond = graph.op_with(Op::Gt, ty, magnitude, ty.float_bits(limit));
        let scope = graph.enter();
        let far = graph.op(op, ty, args);
        let then = graph.leave(scope, Exit::Break(label, vec![far]));
        let otherwise = Box::new(Region {
            insts: Vec::new(),
            exit: Exit::Break(label, vec![near]),
        });
        graph.define(
            InstKind::If {
                label,
                cond,
                then,
                otherwise,
            },
            ty,
            Def::Opaque,
            ValueRange::any(ty),
        )
    }
}

pub fn empty_region(label: Label) -> Box<Region> {
    Box::new(Region {
        insts: Vec::new(),
        exit: Exit::Break(label, Vec::new()),
    })
}
