//! Copies a kernel through the [`Simplifier`], and lets rewrites replace instructions on the way.
//!
//! Two kernels are in play. *Old* values and labels are those of the kernel being read, and *new*
//! ones those of the copy. A region may be copied several times, as in unrolling; an old value then
//! stands for its latest copy.

use super::carry::{Carries, Carry};
use super::facts::Facts;
use super::simplifier::{Choice, Simplifier};
use super::{Context, Optimised, expand};
use crate::analysis::index::{Def, Index, Side, goes_to_end, target};
use crate::analysis::loops::Loop;
use crate::analysis::range::ValueRange;
use crate::options::Optimisation;
use rustc_hash::FxHashMap;
use wavejit_ir::{
    Args, Exit, Inst, InstKind, Kernel, Label, Op, Prune, Region, Type, Value, WaveOp, prune,
};

/// Is offered each old instruction. It either adds nothing and gives `None`, or adds what replaces
/// the instruction and renames its results.
pub type Rewrite<'a> = &'a dyn Fn(&mut Rewriter, &Inst) -> Option<Next>;

/// Where lanes go after an instruction has been copied.
pub enum Next {
    /// To the next instruction.
    FallThrough,
    /// Out of the region, whose other instructions are dead. The exit has an old label and new
    /// values.
    Leave(Exit),
}

pub struct Rewritten {
    pub optimised: Optimised,
    /// Whether control flow or what jumps carry has changed, so that another copy may find more.
    pub changed_structure: bool,
}

/// Copies `old`. The first of `rewrites` that takes an instruction replaces it.
pub(super) fn rewrite(old: &Kernel, context: Context, rewrites: &[Rewrite]) -> Rewritten {
    let index = Index::of(old);
    let mut rewriter = Rewriter {
        old,
        carries: Carries::choose(old, &index, context),
        index,
        out: Simplifier::new(old, context),
        rewrites,
        facts: Facts::default(),
        renamed: vec![None; old.types.len()],
        joins: vec![Default::default(); old.labels as usize],
        labels: 0,
        changed_structure: false,
    };
    let mut body = *rewriter.region(&old.body);
    body.insts.splice(..0, rewriter.out.prologue);

    let mut kernel = Kernel {
        name: old.name.clone(),
        signature: old.signature.clone(),
        arrays: old.arrays.clone(),
        traps: old.traps.clone(),
        whole_waves: old.whole_waves,
        body,
        types: rewriter.out.types,
        labels: rewriter.labels,
        places: old.places.clone(),
        source: old.source.clone(),
    };
    prune(&mut kernel, Prune::Everything);
    Rewritten {
        optimised: Optimised {
            kernel,
            variant: *context.variant,
            unblended: Default::default(),
            unseen_when_idle: Default::default(),
            tables: rewriter.out.tables,
        },
        changed_structure: rewriter.changed_structure,
    }
}

/// One side of a construct of the new kernel.
#[derive(Clone, Default)]
struct NewJoin {
    label: u32,
    carries: Vec<Carry>,
    /// The values of each jump so far.
    jumps: Vec<Vec<Value>>,
}

/// The arms of an `if` from whose ends, and from nowhere else, lanes reach its end.
#[derive(Clone, Copy)]
enum Arms {
    /// With its condition.
    Both(Value),
    One {
        cond: Value,
        holds: bool,
    },
}

impl Arms {
    fn of(kind: &InstKind, jumps_to_end: usize) -> Option<Self> {
        let &InstKind::If {
            label,
            cond,
            ref then,
            ref otherwise,
        } = kind
        else {
            return None;
        };
        match (
            goes_to_end(then, label),
            goes_to_end(otherwise, label),
            jumps_to_end,
        ) {
            (true, true, 2) => Some(Self::Both(cond)),
            (true, false, 1) => Some(Self::One { cond, holds: true }),
            (false, true, 1) => Some(Self::One { cond, holds: false }),
            _ => None,
        }
    }
}

pub struct Rewriter<'a> {
    pub old: &'a Kernel,
    /// The index of the old kernel.
    pub index: Index,
    /// The new kernel.
    pub out: Simplifier<'a>,
    rewrites: &'a [Rewrite<'a>],
    carries: Carries,
    facts: Facts,
    /// By old value.
    renamed: Vec<Option<Value>>,
    /// By old label and [`Side`].
    joins: Vec<[NewJoin; 2]>,
    labels: u32,
    changed_structure: bool,
}

impl Rewriter<'_> {
    /// The new value for an old one.
    pub fn value(&self, old: Value) -> Value {
        let new = self.renamed[old.index()].expect("the verifier lets only visible values be used");
        self.facts.simplest(&self.out, new)
    }

    pub fn values(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.value(value)).collect()
    }

    /// The bits of an old value, if it has been copied and has become a constant.
    pub fn constant(&self, old: Value) -> Option<u64> {
        self.out.bits(self.renamed[old.index()]?)
    }

    /// What an instruction does, with new operands.
    pub fn renamed_kind(&self, inst: &Inst) -> InstKind {
        let mut kind = inst.kind.clone();
        kind.each_operand_mut(|operand| *operand = self.value(*operand));
        kind
    }

    pub fn rename(&mut self, old: &[Value], new: &[Value]) {
        for (old, &new) in old.iter().zip(new) {
            self.renamed[old.index()] = Some(new);
        }
    }

    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// Asks an optimisation's switch just before it changes control flow, and notes that it has.
    pub fn may_restructure(&mut self, optimisation: Optimisation) -> bool {
        let is_allowed = self.out.switches.take(optimisation);
        self.changed_structure |= is_allowed;
        is_allowed
    }

    /// Copies a region as a new one.
    pub fn region(&mut self, region: &Region) -> Box<Region> {
        self.new_region(|rewriter| rewriter.inline(region))
    }

    /// Copies an arm of an `if`, whose lanes all have one value of its new condition.
    pub fn arm(&mut self, region: &Region, cond: Value, holds: bool) -> Box<Region> {
        self.new_region(|rewriter| {
            rewriter.assume(cond, holds);
            rewriter.inline(region)
        })
    }

    /// Notes the value of a new boolean in all the lanes that run the rest of the current region.
    pub fn assume(&mut self, flag: Value, holds: bool) {
        if self.out.switches.allows(Optimisation::Simplify) {
            self.facts.assume(&mut self.out, flag, holds);
        }
    }

    /// Makes a new region of what `fill` adds. That gives the exit, with an old label and new
    /// values.
    pub fn new_region(&mut self, fill: impl FnOnce(&mut Self) -> Exit) -> Box<Region> {
        let enclosing = self.out.enter();
        let facts = self.facts.len();
        let exit = fill(self);
        let exit = self.jump(exit);
        self.facts.truncate(facts);
        self.out.leave(enclosing, exit)
    }

    /// Copies a region's instructions into the current one. Gives its exit, with an old label and
    /// new values.
    pub fn inline(&mut self, region: &Region) -> Exit {
        self.inline_without(region, &[])
    }

    /// The same, leaving out the instructions at some positions.
    pub fn inline_without(&mut self, region: &Region, left_out: &[usize]) -> Exit {
        for (position, inst) in region.insts.iter().enumerate() {
            if !left_out.contains(&position)
                && let Next::Leave(exit) = self.inst(inst)
            {
                return exit;
            }
        }

        let mut exit = region.exit.clone();
        for arg in exit.args_mut() {
            *arg = self.value(*arg);
        }
        exit
    }

    /// Goes on after a construct whose contents were inlined, and ended with `exit`.
    pub fn after_inlined(&mut self, construct: &Inst, exit: Exit) -> Next {
        match exit {
            Exit::Break(label, args) if Some(label) == construct.kind.label() => {
                self.rename(&construct.results, &args);
                Next::FallThrough
            }
            further => Next::Leave(further),
        }
    }

    /// Copies one instruction, or lets a rewrite replace it.
    pub fn inst(&mut self, inst: &Inst) -> Next {
        self.out.loc = inst.loc;
        for rewrite in self.rewrites {
            if let Some(next) = rewrite(self, inst) {
                return next;
            }
        }

        if let Some(lp) = Loop::of(inst) {
            self.copy_loop(lp, |rewriter| rewriter.inline(lp.body))
        } else if let InstKind::If { .. } = inst.kind {
            self.copy_if(inst, Self::inline)
        } else if let InstKind::Block { label, body } = &inst.kind {
            self.copy_block(inst, *label, body)
        } else {
            self.copy_simple(inst);
            Next::FallThrough
        }
    }

    fn copy_simple(&mut self, inst: &Inst) {
        let result_type = inst.results.first().map(|&old| self.old.type_of(old));
        let result = match (self.renamed_kind(inst), result_type) {
            (InstKind::Const(bits), Some(ty)) => self.out.constant(ty, bits),
            (InstKind::Pure { op, ty, args }, _) => self.out.op(op, ty, &args),
            (InstKind::Query(query), _) => self.out.query(query),
            (InstKind::Wave { op, ty, args }, _) => self.out.wave(op, ty, &args),
            (InstKind::Load(access), _) => self.out.load(access),
            (kind, _) => {
                let types = inst.results.iter().map(|&old| self.old.type_of(old));
                let results: Args = types.map(|ty| self.out.new_unknown(ty)).collect();
                self.out.push(kind, &results);
                return self.rename(&inst.results, &results);
            }
        };
        self.rename(&inst.results, &[result]);
    }

    fn copy_block(&mut self, inst: &Inst, old: Label, body: &Region) -> Next {
        let first_inside = self.out.types.len();
        let kind = InstKind::Block {
            label: self.open(old),
            body: self.region(body),
        };
        self.close(inst, old, kind, first_inside)
    }

    /// Copies an `if`, with what `fill` adds for each old arm. See [`Self::new_region`].
    pub fn copy_if(&mut self, inst: &Inst, fill: impl Fn(&mut Self, &Region) -> Exit) -> Next {
        let InstKind::If {
            label: old,
            cond,
            then,
            otherwise,
        } = &inst.kind
        else {
            unreachable!("only an `if` is given")
        };
        let cond = self.value(*cond);
        self.keep_exits_bare(inst, cond);

        let first_inside = self.out.types.len();
        let label = self.open(*old);
        let [then, otherwise] = [(then, true), (otherwise, false)].map(|(arm, holds)| {
            self.new_region(|rewriter| {
                rewriter.assume(cond, holds);
                fill(rewriter, arm)
            })
        });
        let kind = InstKind::If {
            label,
            cond,
            then,
            otherwise,
        };
        self.close(inst, *old, kind, first_inside)
    }

    /// Works out in front of an `if not any(mask) { break }` what its jump carries. `unmask` knows
    /// a loop's test only if the jump is all that the arm does.
    fn keep_exits_bare(&mut self, branch: &Inst, cond: Value) {
        let vote = match self.out.def(cond) {
            Def::Pure(Op::Not, _, [vote, ..]) => vote,
            _ => cond,
        };
        if !matches!(self.out.def(vote), Def::Wave(WaveOp::Any, _)) {
            return;
        }
        for arm in branch.kind.regions() {
            if let Exit::Break(label, args) = &arm.exit
                && arm.insts.is_empty()
                && Some(*label) != branch.kind.label()
            {
                self.carried(*label, Side::End, &self.values(args));
            }
        }
    }

    /// Copies a loop, with what `fill` adds as its body. See [`Self::new_region`].
    pub fn copy_loop(&mut self, lp: Loop, fill: impl FnOnce(&mut Self) -> Exit) -> Next {
        let label = self.open(lp.label);
        let init = self.carried(lp.label, Side::Head, &self.values(lp.init));

        let first_inside = self.out.types.len();
        let phis = &self.index.join(lp.label, Side::Head).phis;
        let carries = &self.joins[lp.label.index()][Side::Head as usize].carries;
        let types = carries.iter().map(|carry| carry.ty(self.old, phis));
        let params: Vec<_> = types.map(|ty| self.out.new_unknown(ty)).collect();

        let body = self.new_region(|rewriter| {
            rewriter.receive(lp.label, Side::Head, &params);
            fill(rewriter)
        });
        let kind = InstKind::Loop {
            label,
            params,
            init,
            body,
        };
        self.close(lp.inst, lp.label, kind, first_inside)
    }

    /// Starts the copy of a construct, and gives its new label.
    fn open(&mut self, old: Label) -> Label {
        let label = self.new_label();
        self.joins[old.index()] = [Side::End, Side::Head].map(|side| NewJoin {
            label: label.0,
            carries: self.carries.at(&self.index, old, side),
            jumps: Vec::new(),
        });
        label
    }

    /// Adds a construct whose regions are done. `first_inside` is the number of the first value
    /// made within it.
    fn close(&mut self, inst: &Inst, old: Label, kind: InstKind, first_inside: usize) -> Next {
        let join = &mut self.joins[old.index()][Side::End as usize];
        let jumps = std::mem::take(&mut join.jumps);

        let carries = join.carries.clone();
        let arms = Arms::of(&kind, jumps.len());
        self.out.loc = inst.loc;

        let mut results = Vec::new();
        let mut received = Vec::new();
        let mut first_with: FxHashMap<Args, usize> = FxHashMap::default();
        for (position, carry) in carries.iter().enumerate() {
            let ty = carry.ty(self.old, &inst.results);
            let mut incoming = jumps.iter().map(|args| args[position]);
            let ranges = incoming.clone().map(|arg| self.out.range(arg));
            let range = ranges.reduce(ValueRange::join);
            let range = range.unwrap_or(ValueRange::any(ty));
            let result = self.out.new_value(ty, Def::Opaque, range);
            results.push(result);
            if ty == Type::Bool {
                let choice = Choice {
                    first_inside,
                    label: Label(self.joins[old.index()][Side::End as usize].label),
                    incoming: incoming.clone().collect(),
                };
                self.out.choices.insert(result, choice);
            }

            let twin = *first_with
                .entry(incoming.clone().collect())
                .or_insert(position);

            // If every jump carries one value from outside, later code may as well use that.
            if let Some(first) = incoming.next()
                && (first.index() < first_inside || self.out.is_in_prologue(first))
                && incoming.all(|arg| arg == first)
                && self.out.switches.take(Optimisation::Simplify)
            {
                received.push(first);
            } else if twin != position
                && !jumps.is_empty()
                && self.out.switches.take(Optimisation::Simplify)
            {
                received.push(received[twin]);
            } else if let Some(Arms::Both(cond)) = arms
                && ty == Type::Bool
                && let choice = [cond, jumps[0][position], jumps[1][position]]
                && let Some(logic) = self.as_logic(choice, first_inside)
            {
                received.push(logic);
            } else {
                received.push(result);
            }
        }
        self.out.push(kind, &results);
        if let Some(Arms::One { cond, holds }) = arms {
            self.assume(cond, holds);
        }

        if jumps.is_empty() {
            // No lane gets here, so any exit will do.
            return Next::Leave(Exit::Return);
        }
        self.receive(old, Side::End, &received);
        Next::FallThrough
    }

    /// A boolean result of an `if` as logic on its condition, if one arm gives a constant and the
    /// other a value from outside. That is how compilers gather masks.
    fn as_logic(&mut self, choice: [Value; 3], first_inside: usize) -> Option<Value> {
        let [_, arms @ ..] = choice;
        let is_constant = |arm: &Value| self.out.bits(*arm).is_some();
        let is_outside = |arm: &Value| arm.index() < first_inside || is_constant(arm);
        let applies = arms.iter().any(is_constant) && arms.iter().all(is_outside);
        (applies && self.out.switches.take(Optimisation::Simplify))
            .then(|| expand::select(&mut self.out, Type::Bool, choice))
    }

    /// Turns an exit with an old label into one of the new kernel.
    fn jump(&mut self, exit: Exit) -> Exit {
        let Some((old, side)) = target(&exit) else {
            return exit;
        };
        let args = self.carried(old, side, exit.args());
        let join = &mut self.joins[old.index()][side as usize];
        join.jumps.push(args.clone());
        match side {
            Side::End => Exit::Break(Label(join.label), args),
            Side::Head => Exit::Continue(Label(join.label), args),
        }
    }

    /// What a new jump carries, given a new value for each old phi of its target.
    fn carried(&mut self, old: Label, side: Side, args: &[Value]) -> Vec<Value> {
        let carries = &self.joins[old.index()][side as usize].carries;
        let sent = carries.iter().map(|carry| carry.send(&mut self.out, args));
        sent.collect()
    }

    /// Renames the old phis of a target, given the values that the new one receives.
    fn receive(&mut self, old: Label, side: Side, received: &[Value]) {
        let phis = &self.index.join(old, side).phis;
        let carries = &self.joins[old.index()][side as usize].carries;
        let is_plain = |carry: &Carry| matches!(carry, Carry::Plain(_));
        self.changed_structure |= carries.len() != phis.len() || !carries.iter().all(is_plain);

        for &phi in phis {
            let source = self.carries.copy_of(phi);
            self.renamed[phi.index()] = source.and_then(|source| self.renamed[source.index()]);
        }
        for (carry, &value) in carries.iter().zip(received) {
            carry.receive(&mut self.out, value, phis, &mut self.renamed);
        }
    }
}

/// A region that does nothing but jump to the end of the construct `label`.
pub fn bare_break(label: Label, args: Vec<Value>) -> Box<Region> {
    Box::new(Region {
        insts: Vec::new(),
        exit: Exit::Break(label, args),
    })
}
