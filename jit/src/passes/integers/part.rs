//! Parts the 64-bit phis that only carry two unrelated words.
//!
//! ```text
//! loop(both) {                          loop(low, high) {
//!   a = to_u32 both
//!   b = high both
//!   continue(pack (a + 1), b * 2)         continue(low + 1, high * 2)
//! }                                     }
//! ```
//!
//! `carry` joins two phis as soon as anything packs them, so that the rules can see through. Often
//! that use then goes, as when only the low half of its result is read. What is left costs shuffles
//! at every jump, and a half that nobody reads keeps alive all that it is made from.
//!
//! Phis that are given to each other form a *family*, which is parted as a whole or not at all.

use super::editor::{Editor, has_op};
use super::webs::{EXTRACT, LOOP_WEIGHT, MAX_DEPTH, PACK, root};
use crate::analysis::index::{Def, Index, Side, target};
use crate::options::Optimisation;
use crate::passes::{Context, Optimised};
use rustc_hash::FxHashMap;
use wavejit_ir::{Exit, InstKind, Op, Prune, Region, Type::*, Value, prune};

/// What it costs to read a parted phi whole. That may also hide the shape of an address.
const WHOLE_USE: i64 = 2 * PACK;

pub fn run(optimised: &mut Optimised, context: Context) -> bool {
    let kernel = &mut optimised.kernel;
    if !has_op(kernel, |op, _| op == Op::Pack) || !context.switches.allows(Optimisation::Pairs) {
        return false;
    }

    let index = Index::of(kernel);
    let mut wide_phis = index.phis.clone();
    wide_phis.retain(|&phi| kernel.type_of(phi).bits() == 64);
    let parted = worth_parting(&kernel.body, &index, wide_phis, kernel.types.len());
    if parted.is_empty() || !context.switches.take(Optimisation::Pairs) {
        return false;
    }

    let mut parter = Parter {
        index: &index,
        editor: Editor::new(kernel),
        halves: FxHashMap::default(),
        replacements: (0..kernel.types.len() as u32).map(Value).collect(),
    };
    for phi in parted {
        let halves = [(); 2].map(|()| parter.editor.new_value(U32));
        parter.halves.insert(phi, halves);
        if optimised.unblended.contains(&phi) {
            optimised.unblended.extend(halves);
        }
    }

    parter.region(&mut kernel.body, &[]);
    parter.editor.finish(kernel);
    prune(kernel, Prune::Everything);
    true
}

/// The phis of the families that cost less in halves.
fn worth_parting(body: &Region, index: &Index, mut phis: Vec<Value>, values: usize) -> Vec<Value> {
    let mut gains = Gains {
        index,
        by_value: vec![0; values],
    };
    gains.region(body, 0);

    let mut parents: Vec<usize> = (0..values).collect();
    for &phi in &phis {
        for arg in index.incoming(phi) {
            if let Def::Phi(..) = index.def(arg) {
                let family = root(&mut parents, phi.index());
                parents[family] = root(&mut parents, arg.index());
            }
        }
    }

    let mut by_family = vec![0; values];
    for phi in &phis {
        by_family[root(&mut parents, phi.index())] += gains.by_value[phi.index()];
    }
    phis.retain(|phi| by_family[root(&mut parents, phi.index())] > 0);
    phis
}

/// Adds up what parting each value would save, if it is a 64-bit phi.
struct Gains<'a> {
    index: &'a Index,
    by_value: Vec<i64>,
}

impl Gains<'_> {
    fn region(&mut self, region: &Region, loops: u32) {
        let weight = LOOP_WEIGHT.pow(loops.min(MAX_DEPTH));
        for inst in &region.insts {
            let mut loops_inside = loops;
            match &inst.kind {
                InstKind::Loop { params, init, .. } => {
                    self.jump(params, init, weight);
                    loops_inside += 1;
                }
                InstKind::Pure {
                    op: Op::ToU32 | Op::High,
                    ty: U64,
                    args,
                } => self.by_value[args[0].index()] += EXTRACT * weight,
                kind => {
                    kind.each_operand(|whole| self.by_value[whole.index()] -= WHOLE_USE * weight)
                }
            }
            for inner in inst.kind.regions() {
                self.region(inner, loops_inside);
            }
        }

        match target(&region.exit) {
            Some((label, side)) => {
                let phis = &self.index.join(label, side).phis;
                self.jump(phis, region.exit.args(), weight);
            }
            None => {
                for whole in region.exit.args() {
                    self.by_value[whole.index()] -= WHOLE_USE;
                }
            }
        }
    }

    fn jump(&mut self, phis: &[Value], args: &[Value], weight: i64) {
        for (phi, &arg) in phis.iter().zip(args) {
            let gain = match self.index.def(arg) {
                Def::Pure(Op::Pack, ..) => PACK,
                Def::Const(_) | Def::Phi(..) => 0,
                _ => -2 * EXTRACT,
            };
            self.by_value[phi.index()] += gain * weight;
        }
    }
}

/// Adds the halves beside each parted phi, and has everything read those. Pruning takes the phi.
struct Parter<'a> {
    index: &'a Index,
    editor: Editor,
    /// The new phis for each old one.
    halves: FxHashMap<Value, [Value; 2]>,
    /// By old value, what to read in its place.
    replacements: Vec<Value>,
}

impl Parter<'_> {
    /// `params` are the old values that the region starts with.
    fn region(&mut self, region: &mut Region, params: &[Value]) {
        let old_insts = std::mem::take(&mut region.insts);
        self.rebuild(params);

        for mut inst in old_insts {
            self.editor.loc = inst.loc;
            if let InstKind::Pure { op, ty: U64, args } = &inst.kind
                && matches!(op, Op::ToU32 | Op::High)
                && let Some(halves) = self.halves.get(&args[0])
            {
                self.replacements[inst.results[0].index()] = halves[usize::from(*op == Op::High)];
                continue;
            }

            let (mut old_params, mut new_args) = (Vec::new(), Vec::new());
            if let InstKind::Loop { params, init, .. } = &mut inst.kind {
                old_params.clone_from(params);
                new_args = self.new_args(params, init);
                params.extend(self.new_phis(&old_params));
            }
            inst.kind
                .each_operand_mut(|operand| *operand = self.replacements[operand.index()]);
            if let InstKind::Loop { init, .. } = &mut inst.kind {
                init.extend(new_args);
            }
            self.editor.flush(&mut region.insts);

            for inner in inst.kind.regions_mut() {
                self.region(inner, &old_params);
            }
            if let Some(label) = inst.kind.label() {
                let results = &self.index.join(label, Side::End).phis;
                inst.results.extend(self.new_phis(results));
                self.rebuild(results);
            }
            region.insts.push(inst);
        }

        self.exit(&mut region.exit);
        self.editor.flush(&mut region.insts);
    }

    fn exit(&mut self, exit: &mut Exit) {
        let new_args = target(exit).map_or(Vec::new(), |(label, side)| {
            self.new_args(&self.index.join(label, side).phis, exit.args())
        });
        for arg in exit.args_mut() {
            *arg = self.replacements[arg.index()];
        }
        if let Exit::Break(_, args) | Exit::Continue(_, args) = exit {
            args.extend(new_args);
        }
    }

    /// Packs the parted ones among these phis, for whatever reads them whole.
    fn rebuild(&mut self, phis: &[Value]) {
        for phi in phis {
            if let Some(halves) = self.halves.get(phi) {
                self.replacements[phi.index()] = self.editor.op(Op::Pack, U32, halves);
            }
        }
    }

    fn new_phis(&self, phis: &[Value]) -> Vec<Value> {
        let halves = phis.iter().filter_map(|phi| self.halves.get(phi));
        halves.flatten().copied().collect()
    }

    /// What a jump gives the new phis, from the old values that it gives the old ones.
    fn new_args(&mut self, phis: &[Value], args: &[Value]) -> Vec<Value> {
        let mut new_args = Vec::new();
        for (phi, &arg) in phis.iter().zip(args) {
            if self.halves.contains_key(phi) {
                new_args.extend(self.halves_of(arg));
            }
        }
        new_args
    }

    fn halves_of(&mut self, whole: Value) -> [Value; 2] {
        match self.index.def(whole) {
            Def::Phi(..) => self.halves[&whole],
            Def::Const(bits) => {
                [bits & U32.mask(), bits >> 32].map(|half| self.editor.constant(U32, half))
            }
            Def::Pure(Op::Pack, _, [low, high, _]) => {
                [low, high].map(|half| self.replacements[half.index()])
            }
            _ => [Op::ToU32, Op::High].map(|op| self.editor.op(op, U64, &[whole])),
        }
    }
}
