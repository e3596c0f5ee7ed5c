//! Puts the accesses that have twins into both arms of an `if`.
//!
//! Accesses that follow each other form a *group*, and share one `if`. They keep their order. The
//! arithmetic between them goes before the `if` where they need it, and otherwise after it, so only
//! the accesses themselves are compiled twice.

use super::Speculator;
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{Access, AccessKind, Exit, Inst, InstKind, Label, Op, Region, Value};

/// The more accesses share a test, the more often it fails.
const MAX_ACCESSES: usize = 32;
/// A group looks this many instructions past its last access for another.
const MAX_GAP: usize = 64;

/// All that decides whether an access is worth making both ways.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AddressKey {
    base: Option<Value>,
    index: Option<Value>,
    scale: u32,
}

impl AddressKey {
    pub fn of(inst: &Inst) -> Option<Self> {
        let (access, _) = plain_access(inst)?;
        Some(Self {
            base: access.base,
            index: access.index.map(|(index, _)| index),
            scale: access.scale,
        })
    }

    pub fn values(self) -> impl Iterator<Item = Value> {
        self.base.into_iter().chain(self.index)
    }
}

/// The access of a load or a store that is not atomic.
pub fn plain_access(inst: &Inst) -> Option<(&Access, AccessKind)> {
    let is_plain = |(access, kind): &(&Access, AccessKind)| {
        access.sync.is_none() && *kind != AccessKind::Update
    };
    inst.kind.access().filter(is_plain)
}

fn uses_any(inst: &Inst, values: &FxHashSet<Value>) -> bool {
    let mut uses = false;
    inst.kind
        .each_operand(|operand| uses |= values.contains(&operand));
    uses
}

impl Speculator<'_> {
    pub(super) fn with_branches(&mut self, insts: Vec<Inst>) -> Vec<Inst> {
        let mut out = Vec::with_capacity(insts.len());
        let mut rest = insts.into_iter();
        while let Some(first) = rest.as_slice().first() {
            if self.is_wanted(first) {
                let length = self.group_length(rest.as_slice());
                self.branch(rest.by_ref().take(length).collect(), &mut out);
            } else {
                out.extend(rest.next());
            }
        }
        out
    }

    fn is_wanted(&self, inst: &Inst) -> bool {
        AddressKey::of(inst).is_some_and(|key| self.wanted.addresses.contains(&key))
    }

    /// The number of instructions in the group that starts with the first of `insts`.
    fn group_length(&self, insts: &[Inst]) -> usize {
        // What the group's loads give, and what is made from that.
        let mut loaded = FxHashSet::default();
        let (mut length, mut accesses) = (0, 0);
        let mut follows_group = true;

        for (position, inst) in insts.iter().enumerate() {
            let needs_load = uses_any(inst, &loaded);
            let is_access = plain_access(inst).is_some();
            let may_join = is_access && !needs_load && accesses < MAX_ACCESSES;
            if position > length + MAX_GAP || !(may_join || inst.kind.is_removable()) {
                break;
            }

            if is_access {
                accesses += 1;
                follows_group = self.is_wanted(inst);
            }
            let is_pack = matches!(inst.kind, InstKind::Pure { op: Op::Pack, .. });
            if follows_group && (is_access || is_pack) {
                length = position + 1;
            }
            if is_access || needs_load {
                loaded.extend(inst.results.iter().copied());
            }
        }
        length
    }

    /// Appends a group's `if`, between the instructions that go before it and after it.
    fn branch(&mut self, group: Vec<Inst>, out: &mut Vec<Inst>) {
        // Halves are joined where they are loaded, since the lowering may then load them as one.
        let (mut inside, mut arithmetic) = (Vec::new(), Vec::new());
        let mut loaded = FxHashSet::default();
        for inst in group {
            let joins_halves = matches!(&inst.kind, InstKind::Pure { op: Op::Pack, args, .. }
                if args.iter().all(|half| loaded.contains(half)));
            if inst.kind.is_removable() && !joins_halves {
                arithmetic.push(inst);
            } else {
                loaded.extend(inst.results.iter().copied());
                inside.push(inst);
            }
        }

        let wanted = inside.iter().filter(|inst| self.is_wanted(inst));
        let addresses = wanted
            .filter_map(AddressKey::of)
            .flat_map(AddressKey::values);
        let twins: Vec<_> = addresses.map(|value| self.twin(value)).collect();
        let flags = || twins.iter().filter_map(|twin| twin.flag);

        let mut needed: FxHashSet<Value> = flags().collect();
        needed.extend(twins.iter().map(|twin| twin.value));
        for inst in &inside {
            inst.kind.each_operand(|operand| _ = needed.insert(operand));
        }
        let is_needed = |inst: &Inst, needed: &FxHashSet<Value>| {
            inst.results.iter().any(|v| needed.contains(v))
        };
        for inst in arithmetic.iter().rev() {
            if is_needed(inst, &needed) {
                inst.kind.each_operand(|operand| _ = needed.insert(operand));
            }
        }
        let (before, after): (Vec<_>, Vec<_>) = arithmetic
            .into_iter()
            .partition(|inst| is_needed(inst, &needed));

        out.extend(before);
        let cond = self.all_of(flags()).expect("a wanted address needs a test");
        self.editor.flush(out);

        let label = Label(self.labels);
        self.labels += 1;
        let [then, otherwise] = [true, false].map(|by_twins| self.arm(&inside, label, by_twins));
        out.push(Inst {
            kind: InstKind::If {
                label,
                cond,
                then,
                otherwise,
            },
            results: inside
                .iter()
                .flat_map(|inst| inst.results.clone())
                .collect(),
            loc: inside[0].loc,
        });
        out.extend(after);
    }

    /// A copy of `insts` that gives all their results to the `if`.
    fn arm(&mut self, insts: &[Inst], label: Label, by_twins: bool) -> Box<Region> {
        let mut copies = FxHashMap::default();
        let mut results = Vec::new();
        let mut insts = insts.to_vec();
        for inst in &mut insts {
            if by_twins
                && self.is_wanted(inst)
                && let InstKind::Load(access) | InstKind::Store(access, _) = &mut inst.kind
            {
                let index = access.index.as_mut().map(|(index, _)| index);
                for value in access.base.as_mut().into_iter().chain(index) {
                    *value = self.twin(*value).value;
                }
            }

            inst.kind.each_operand_mut(|operand| {
                *operand = copies.get(operand).copied().unwrap_or(*operand);
            });
            for result in &mut inst.results {
                let copy = self.editor.new_value(self.editor.type_of(*result));
                copies.insert(*result, copy);
                results.push(copy);
                *result = copy;
            }
        }
        let exit = Exit::Break(label, results);
        Box::new(Region { insts, exit })
    }
}
