//! Copies a kernel through the simplifying builder, and simplifies its control flow on the way.

use super::carry::{Carries, Carry};
use super::graph::{Graph, Key};
use super::{Optimised, unroll};
use crate::analysis::facts::Facts;
use crate::analysis::index::{Def, Index, Side, target};
use crate::options::{Optimisation, Switches};
use crate::variant::Variant;
use wavejit_ir::*;

/// An `if` becomes selects when its arms and results are no more than this.
const MAX_SPECULATED: usize = 12;
/// The same for machine code's jumps over instructions that no lane would run, which have their selects already.
const MAX_UNSKIPPED: usize = 32;

/// Gives the new kernel, and whether its control flow or its jumps changed, so that another round may find more.
pub fn rewrite(old: &Kernel, variant: &Variant, switches: &Switches, is_first: bool) -> (Optimised, bool) {
    let graph = Graph::new(variant, switches);
    let index = Index::of(old);
    let mut rewriter = Rewriter {
        carries: Carries::choose(old, &index, &graph),
        old,
        index,
        graph,
        is_first,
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
    (Optimised { kernel, loose: Default::default(), tables: rewriter.graph.tables }, rewriter.reshaped)
}

/// One side of a construct of the new kernel.
#[derive(Clone, Default)]
struct Target {
    label: u32,
    carries: Vec<Carry>,
    jumps: Vec<Vec<Value>>,
}

struct Rewriter<'a> {
    old: &'a Kernel,
    index: Index,
    carries: Carries,
    graph: Graph<'a>,
    is_first: bool,
    reshaped: bool,
    renamed: Vec<Option<Value>>,
    /// By old label.
    targets: Vec<[Target; 2]>,
    labels: u32,
}

/// How the instructions copied so far are left: an old label with new values. `None` falls through.
type Left = Option<Exit>;

impl Rewriter<'_> {
    fn value(&self, old: Value) -> Value {
        self.renamed[old.index()].expect("the verifier lets only visible values be used")
    }

    fn values(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.value(value)).collect()
    }

    fn rename(&mut self, old: &[Value], new: &[Value]) {
        old.iter().zip(new).for_each(|(old, &new)| self.renamed[old.index()] = Some(new));
    }

    fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    fn may_reshape(&mut self, optimisation: Optimisation) -> bool {
        let allowed = self.graph.switches.take(optimisation);
        self.reshaped |= allowed;
        allowed
    }

    /// Copies a region's instructions into the current one.
    fn inline(&mut self, region: &Region) -> Exit {
        region.insts.iter().find_map(|inst| self.inst(inst)).unwrap_or_else(|| {
            let mut exit = region.exit.clone();
            exit.args_mut().iter_mut().for_each(|arg| *arg = self.value(*arg));
            exit
        })
    }

    fn region(&mut self, region: &Region) -> Box<Region> {
        let scope = self.graph.enter();
        let exit = self.inline(region);
        let exit = self.jump(exit);
        self.graph.leave(scope, exit)
    }

    /// Turns a way out that names an old label into one of the new kernel.
    fn jump(&mut self, exit: Exit) -> Exit {
        let Some((old, side)) = target(&exit) else { return exit };
        let args = self.carried(old, side, exit.args());
        let target = &mut self.targets[old.index()][side as usize];
        target.jumps.push(args.clone());
        if side == Side::End {
            Exit::Break(Label(target.label), args)
        } else {
            Exit::Continue(Label(target.label), args)
        }
    }

    fn carried(&mut self, old: Label, side: Side, args: &[Value]) -> Vec<Value> {
        let graph = &mut self.graph;
        let carry = |carry: &Carry| match *carry {
            Carry::Plain(at) => args[at],
            Carry::Narrow(at, Type::Bool) => graph.op_with(Op::Ne, Type::U64, args[at], 0),
            Carry::Narrow(at, _) => graph.op(Op::ToU32, Type::U64, &[args[at]]),
            Carry::Pair(low, high) => graph.op(Op::Pack, Type::U32, &[args[low], args[high]]),
            Carry::LaneBit(at) => graph.lane_bit(args[at]),
        };
        self.targets[old.index()][side as usize].carries.iter().map(carry).collect()
    }

    fn open(&mut self, old: Label) -> Label {
        let label = self.new_label();
        self.targets[old.index()] = [Side::End, Side::Head].map(|side| Target {
            label: label.0,
            carries: self.carries.at(&self.index, old, side),
            jumps: Vec::new(),
        });
        label
    }

    /// The type of each value that the new jumps to a target carry.
    fn carried_types(&self, old: Label, side: Side) -> Vec<Type> {
        let phis = &self.index.join(old, side).phis;
        let type_of = |carry: &Carry| match *carry {
            Carry::Plain(at) => self.old.type_of(phis[at]),
            Carry::Narrow(_, ty) => ty,
            Carry::Pair(..) => Type::U64,
            Carry::LaneBit(_) => Type::Bool,
        };
        self.targets[old.index()][side as usize].carries.iter().map(type_of).collect()
    }

    /// Gives the old phis of a target their meaning, from the values that the new one receives.
    fn receive(&mut self, old: Label, side: Side, received: &[Value]) {
        let phis = &self.index.join(old, side).phis;
        let carries = &self.targets[old.index()][side as usize].carries;
        self.reshaped |=
            carries.len() != phis.len() || carries.iter().any(|carry| !matches!(carry, Carry::Plain(_)));
        for &phi in phis {
            self.renamed[phi.index()] =
                self.carries.copy_of(phi).and_then(|source| self.renamed[source.index()]);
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
                Carry::LaneBit(at) => _ = self.graph.remember(Key::LaneBit(self.value(phis[at])), value),
            }
        }
    }

    /// Adds a construct whose regions are done. `first_inside` is the first value made within it.
    fn close(&mut self, inst: &Inst, old: Label, kind: InstKind, first_inside: usize) -> Left {
        let jumps = std::mem::take(&mut self.targets[old.index()][Side::End as usize].jumps);
        let (mut results, mut received) = (Vec::new(), Vec::new());
        for (position, ty) in self.carried_types(old, Side::End).into_iter().enumerate() {
            let incoming = jumps.iter().map(|args| args[position]);
            let facts = incoming.clone().map(|arg| self.graph.facts(arg)).reduce(Facts::join);
            let result = self.graph.new_value(ty, Def::Opaque, facts.unwrap_or(Facts::any(ty)));
            let is_outside = |arg: Value| arg.index() < first_inside || self.graph.is_pooled(arg);
            let same = incoming
                .clone()
                .next()
                .filter(|&first| is_outside(first) && incoming.clone().all(|arg| arg == first));
            results.push(result);
            received
                .push(same.filter(|_| self.graph.switches.take(Optimisation::Simplify)).unwrap_or(result));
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
    fn dissolved(&mut self, inst: &Inst, exit: Exit) -> Left {
        match exit {
            Exit::Break(label, args) if Some(label) == inst.kind.label() => {
                self.rename(&inst.results, &args);
                None
            }
            other => Some(other),
        }
    }

    /// Whether only the ends of a construct's own regions jump to its end.
    fn is_left_only_at_ends(&self, inst: &Inst, label: Label) -> bool {
        let at_ends =
            inst.kind.regions().filter(|region| target(&region.exit) == Some((label, Side::End))).count();
        self.index.join(label, Side::End).jumps.len() == at_ends
    }

    fn inst(&mut self, inst: &Inst) -> Left {
        self.graph.loc = inst.loc;
        let first_inside = self.graph.types.len();
        match &inst.kind {
            InstKind::If { label, cond, then, otherwise } => {
                self.branch(inst, *label, *cond, [then, otherwise])
            }
            InstKind::Block { label, body } => {
                if self.is_left_only_at_ends(inst, *label) && self.may_reshape(Optimisation::Flatten) {
                    let exit = self.inline(body);
                    return self.dissolved(inst, exit);
                }
                let kind = InstKind::Block { label: self.open(*label), body: self.region(body) };
                self.close(inst, *label, kind, first_inside)
            }
            InstKind::Loop { label, params, init, body } => self.repeat(inst, *label, params, init, body),
            _ => {
                self.renamed_result(inst);
                None
            }
        }
    }

    fn repeat(&mut self, inst: &Inst, old: Label, params: &[Value], init: &[Value], body: &Region) -> Left {
        let mut init = self.values(init);
        let outside = |value: Value| self.graph.bits(self.renamed[value.index()]?);
        let constants = init.iter().map(|&value| self.graph.bits(value)).collect();
        if !self.is_first
            && self.graph.switches.allows(Optimisation::Simplify)
            && unroll::is_worthwhile(old, params, constants, body, outside)
            && self.may_reshape(Optimisation::Unroll)
        {
            loop {
                self.rename(params, &init);
                match self.inline(body) {
                    Exit::Continue(label, args) if label == old => init = args,
                    exit => return self.dissolved(inst, exit),
                }
            }
        }
        let label = self.open(old);
        let init = self.carried(old, Side::Head, &init);
        let first_inside = self.graph.types.len();
        let types = self.carried_types(old, Side::Head).into_iter();
        let params: Vec<_> = types.map(|ty| self.graph.new_value(ty, Def::Opaque, Facts::any(ty))).collect();
        let scope = self.graph.enter();
        self.receive(old, Side::Head, &params);
        let exit = self.inline(body);
        let exit = self.jump(exit);
        let body = self.graph.leave(scope, exit);
        self.close(inst, old, InstKind::Loop { label, params, init, body }, first_inside)
    }

    fn branch(&mut self, inst: &Inst, old: Label, cond: Value, arms: [&Region; 2]) -> Left {
        let cond = self.value(cond);
        let ends = arms.map(|arm| target(&arm.exit) == Some((old, Side::End)));
        if self.is_left_only_at_ends(inst, old) {
            if let Some(bits) = self.graph.bits(cond).filter(|_| self.may_reshape(Optimisation::Simplify)) {
                let exit = self.inline(arms[usize::from(bits == 0)]);
                return self.dissolved(inst, exit);
            }
            if ends == [true; 2] && self.is_cheap(inst, cond, arms) && self.may_reshape(Optimisation::Flatten)
            {
                let [yes, no] = arms.map(|arm| self.inline(arm));
                for ((&result, &yes), &no) in inst.results.iter().zip(yes.args()).zip(no.args()) {
                    let selected =
                        self.graph.expanded(Op::Select, self.old.type_of(result), &[cond, yes, no]);
                    self.rename(&[result], &[selected]);
                }
                return None;
            }
            // When one arm leaves for good, the other need not be nested, and its values keep their shapes. The
            // second arm may go first only if it does nothing that the first could notice.
            let is_bare_jump = |arm: &Region| arm.insts.is_empty() && target(&arm.exit).is_some();
            let has_work = |arm: usize| !arms[arm].insts.is_empty() || !ends[arm] || !inst.results.is_empty();
            let stays = [0, 1].into_iter().find(|&arm| {
                !ends[1 - arm] && has_work(arm) && if arm == 0 { is_bare_jump(arms[1]) } else { true }
            });
            if let Some(stays) = stays.filter(|_| self.may_reshape(Optimisation::Flatten)) {
                let label = self.new_label();
                let mut regions = [self.region(arms[1 - stays]), empty_region(label)];
                regions.rotate_left(1 - stays);
                let [then, otherwise] = regions;
                self.graph.push(InstKind::If { label, cond, then, otherwise }, &[]);
                let exit = self.inline(arms[stays]);
                return self.dissolved(inst, exit);
            }
        }
        let first_inside = self.graph.types.len();
        let label = self.open(old);
        let [then, otherwise] = arms.map(|arm| self.region(arm));
        self.close(inst, old, InstKind::If { label, cond, then, otherwise }, first_inside)
    }

    fn is_cheap(&self, inst: &Inst, cond: Value, arms: [&Region; 2]) -> bool {
        let insts = arms.iter().flat_map(|arm| &arm.insts);
        let is_plain = |inst: &Inst| match inst.kind {
            InstKind::Pure { op, .. } => {
                !math::is_approximate(op) && !matches!(op, Op::Div | Op::Rem | Op::Sqrt)
            }
            _ => false,
        };
        let is_skip = self.old.whole_waves && matches!(self.graph.def(cond), Def::Wave(WaveOp::Any, _));
        insts.clone().count() + inst.results.len() <= if is_skip { MAX_UNSKIPPED } else { MAX_SPECULATED }
            && insts.clone().all(is_plain)
    }

    fn renamed_result(&mut self, inst: &Inst) {
        let mut kind = inst.kind.clone();
        kind.each_operand_mut(|operand| *operand = self.value(*operand));
        let result = self.simple(kind, inst.results.first().map(|&result| self.old.type_of(result)));
        self.rename(&inst.results, result.as_slice());
    }

    fn simple(&mut self, kind: InstKind, result: Option<Type>) -> Option<Value> {
        let graph = &mut self.graph;
        // Memory holds 16-bit floats as their bits.
        let conversions = |cell| match cell {
            Cell::F16 => Some((Op::FromF16, Op::ToF16)),
            Cell::Bf16 => Some((Op::FromBf16, Op::ToBf16)),
            _ => None,
        };
        match kind {
            InstKind::Const(bits) => Some(graph.constant(result?, bits)),
            InstKind::Pure { op, ty, args } if self.is_first => Some(self.expanded(op, ty, &args)),
            InstKind::Pure { op, ty, args } => Some(graph.op(op, ty, &args)),
            InstKind::Query(query) if self.is_first => Some(graph.answer(query, self.old.whole_waves)),
            InstKind::Query(query) => Some(graph.query(query)),
            InstKind::Wave { op, ty, args } => Some(graph.wave(op, ty, &args)),
            InstKind::Load(access) if let Some((widen, _)) = conversions(access.cell) => {
                let bits =
                    self.simple(InstKind::Load(Access { cell: Cell::U16, ..access }), Some(Type::U32))?;
                Some(self.graph.expanded(widen, Type::U32, &[bits]))
            }
            InstKind::Store(access, value) if let Some((_, narrow)) = conversions(access.cell) => {
                let bits = graph.expanded(narrow, Type::F32, &[value]);
                self.simple(InstKind::Store(Access { cell: Cell::U16, ..access }, bits), None)
            }
            InstKind::Load(access) => Some(graph.argument(self.old, &access).unwrap_or_else(|| {
                graph.define(kind, access.cell.value_type(), Def::Opaque, Facts::of_load(access.cell))
            })),
            _ => {
                let value = result.map(|ty| graph.new_value(ty, Def::Opaque, Facts::any(ty)));
                graph.push(kind, value.as_slice());
                value
            }
        }
    }

    /// As [`Graph::expanded`], with a branch to the library function for arguments past a recipe's limit.
    fn expanded(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let near = self.graph.expanded(op, ty, args);
        let Some(limit) = math::is_approximate(op).then(|| math::recipe_limit(op, ty)).flatten() else {
            return near;
        };
        let label = self.new_label();
        let graph = &mut self.graph;
        let magnitude = graph.op(Op::Abs, ty, args);
        let cond = graph.op_with(Op::Gt, ty, magnitude, ty.float_bits(limit));
        let scope = graph.enter();
        let far = graph.op(op, ty, args);
        let then = graph.leave(scope, Exit::Break(label, vec![far]));
        let otherwise = Box::new(Region { insts: Vec::new(), exit: Exit::Break(label, vec![near]) });
        graph.define(InstKind::If { label, cond, then, otherwise }, ty, Def::Opaque, Facts::any(ty))
    }
}

fn empty_region(label: Label) -> Box<Region> {
    Box::new(Region { insts: Vec::new(), exit: Exit::Break(label, Vec::new()) })
}
