//! Adds the instructions that compute tags, which are `u64`s.
//!
//! A construct hands tags on as further results and parameters. Those of private memory are in an array
//! of their own, with one for each aligned dword.

use super::flow::{Flow, TAG_BYTES_PER_BYTE};
use super::rule::{Dword, Rule};
use crate::variables::Variables;
use crate::*;
use rustc_hash::FxHashMap;

const TAG: Type = Type::U64;

/// Whoever looks at tags. Its methods write their own instructions.
pub trait Client {
    /// Comes before an access, with the tag of its pointer.
    fn access(&mut self, writer: &mut Writer<'_>, access: Access, kind: AccessKind, tag: Value);

    /// Comes before a subtraction, with the tags of its operands.
    fn difference(&mut self, writer: &mut Writer<'_>, tags: [Value; 2]);
}

/// Gives each origin's pointers its entry of `of_origins` as their tag, and shows the tags to `client`.
pub fn add(
    kernel: &mut Kernel,
    variables: &Variables,
    of_origins: &[u64],
    client: &mut dyn Client,
) {
    let Some(flow) = Flow::of(kernel, variables) else {
        return;
    };
    let memory = flow.private.map(|private| {
        kernel.arrays.push(Array {
            name: "private_tags".into(),
            bytes: TAG_BYTES_PER_BYTE * kernel.array(private).bytes,
            ..kernel.array(private).clone()
        });
        ArrayId(kernel.arrays.len() as u32 - 1)
    });

    let dwords = 2 * kernel.types.len();
    let insts = std::mem::take(&mut kernel.body.insts);
    let mut writer = Writer::new(kernel, Loc::default());
    let mut tagger = Tagger {
        flow: &flow,
        of_origins,
        client,
        memory,
        none: writer.constant(TAG, 0),
        tags: vec![None; dwords],
        carried: FxHashMap::default(),
        tested_load: None,
    };
    tagger.insts(&mut writer, insts);
    kernel.body.insts = writer.insts;
}

/// The tags that the jumps to one label carry.
struct Carried {
    /// For each: the position of its value among the results, and which dword of that result it is for.
    by_break: Vec<(usize, Dword)>,
    /// The same, among the parameters.
    by_continue: Vec<(usize, Dword)>,
}

struct Tagger<'a> {
    flow: &'a Flow,
    of_origins: &'a [u64],
    client: &'a mut dyn Client,
    /// The array for the tags of private memory.
    memory: Option<ArrayId>,
    /// The constant 0.
    none: Value,
    /// That of each dword.
    tags: Vec<Option<Value>>,
    carried: FxHashMap<Label, Carried>,
    /// The machine instruction whose first load has been tested. Its others may be the compiler's widening.
    tested_load: Option<Loc>,
}

impl Tagger<'_> {
    fn tag(&self, dword: Dword) -> Value {
        self.tags[dword.index()].unwrap_or(self.none)
    }

    fn insts(&mut self, writer: &mut Writer<'_>, insts: Vec<Inst>) {
        for inst in insts {
            writer.loc = inst.loc;
            match inst.kind.label() {
                Some(label) => self.construct(writer, inst, label),
                None => self.operation(writer, inst),
            }
        }
    }

    fn construct(&mut self, writer: &mut Writer<'_>, mut inst: Inst, label: Label) {
        let (by_break, results) = self.declare(writer, &inst.results);
        inst.results.extend(results);

        let mut by_continue = Vec::new();
        if let InstKind::Loop { params, init, .. } = &mut inst.kind {
            let tags;
            (by_continue, tags) = self.declare(writer, params);
            params.extend(tags);
            self.carry(&by_continue, init);
        }
        let carried = Carried {
            by_break,
            by_continue,
        };
        self.carried.insert(label, carried);

        let outer = std::mem::take(&mut writer.insts);
        for region in inst.kind.regions_mut() {
            self.insts(writer, std::mem::take(&mut region.insts));
            region.insts = std::mem::take(&mut writer.insts);
            match &mut region.exit {
                Exit::Break(label, args) => self.carry(&self.carried[label].by_break, args),
                Exit::Continue(label, args) => self.carry(&self.carried[label].by_continue, args),
                Exit::Return | Exit::Trap(..) => {}
            }
        }
        writer.insts = outer;
        writer.insts.push(inst);
    }

    /// Makes the tags that a construct's results or parameters need, and says what each is for.
    fn declare(
        &mut self,
        writer: &mut Writer<'_>,
        values: &[Value],
    ) -> (Vec<(usize, Dword)>, Vec<Value>) {
        let mut purposes = Vec::new();
        let mut tags = Vec::new();
        for (position, &value) in values.iter().enumerate() {
            for dword in self.needed(writer, value) {
                let tag = writer.kernel.new_value(TAG);
                self.tags[dword.index()] = Some(tag);
                purposes.push((position, dword));
                tags.push(tag);
            }
        }
        (purposes, tags)
    }

    fn needed(&self, writer: &Writer<'_>, value: Value) -> Vec<Dword> {
        let dwords = Dword::all(writer.kernel, value);
        dwords.filter(|&dword| self.flow.is_needed(dword)).collect()
    }

    /// Appends to the arguments of a jump the tags that it carries.
    fn carry(&self, purposes: &[(usize, Dword)], args: &mut Vec<Value>) {
        for &(position, dword) in purposes {
            args.push(self.tag(dword.of(args[position])));
        }
    }

    fn operation(&mut self, writer: &mut Writer<'_>, inst: Inst) {
        self.test_access(writer, &inst);
        if let Some(operands) = self.flow.pointer_difference(&inst.kind) {
            let tags = operands.map(|operand| self.tag(operand));
            self.client.difference(writer, tags);
        }

        // The instruction comes before its tags, so that it is the one to fault.
        writer.insts.push(inst.clone());
        self.store_tags(writer, &inst.kind);
        for &result in &inst.results {
            for dword in self.needed(writer, result) {
                self.tags[dword.index()] = self.compute(writer, &inst.kind, dword);
            }
        }
    }

    fn test_access(&mut self, writer: &mut Writer<'_>, inst: &Inst) {
        if let Some((access, kind)) = inst.kind.access()
            && let Some(pointer) = self.flow.tested_pointer(access)
            && self.tested_load != Some(inst.loc)
        {
            let tag = self.tag(pointer);
            self.client.access(writer, *access, kind, tag);
            self.tested_load = (kind == AccessKind::Read).then_some(inst.loc);
        }
    }

    /// Every write to private memory replaces the tags there, or a stale one would pass to another pointer.
    fn store_tags(&self, writer: &mut Writer<'_>, kind: &InstKind) {
        let (access, value) = match *kind {
            InstKind::Store(access, value) => (access, Some(value)),
            InstKind::Atomic { access, .. } => (access, None),
            _ => return,
        };
        let size = access.cell.size();
        for is_high in [false, true].into_iter().take(size.div_ceil(4) as usize) {
            if let Some(place) = self.place_of_tag(writer, &access, is_high) {
                let whole = value.filter(|_| size >= 4);
                let tag = whole.map_or(self.none, |value| self.tag(Dword { value, is_high }));
                writer.effect(InstKind::Store(place, tag));
            }
        }
    }

    /// Where the tag is kept for one dword of an access, if memory there has tags.
    fn place_of_tag(
        &self,
        writer: &mut Writer<'_>,
        access: &Access,
        is_high: bool,
    ) -> Option<Access> {
        if access.space != Space::Array(self.flow.private?) {
            return None;
        }

        // Machine code reaches private memory by an offset in bytes alone.
        let (offset, _) = access.index?;
        let mut index = writer.op_with(Op::Shr, Type::U32, offset, 2);
        if is_high {
            index = writer.op_with(Op::Add, Type::U32, index, 1);
        }
        let tags = Space::Array(self.memory?);
        Some(Access::element(tags, Cell::U64, None, index, Type::U32))
    }

    /// The tag for one dword of the result of `kind`.
    fn compute(&self, writer: &mut Writer<'_>, kind: &InstKind, dword: Dword) -> Option<Value> {
        if let Some(&origin) = self.flow.seeds.get(&dword.value) {
            return Some(writer.constant(TAG, self.of_origins[origin]));
        }
        if let InstKind::Load(access) = kind {
            let place = self.place_of_tag(writer, access, dword.is_high)?;
            return Some(writer.define(TAG, InstKind::Load(place)));
        }
        let rule = self.flow.rule(kind, dword)?;
        Some(self.apply(writer, rule))
    }

    fn apply(&self, writer: &mut Writer<'_>, rule: Rule) -> Value {
        let none = self.none;
        let select = |writer: &mut Writer<'_>, cond, then, otherwise| {
            writer.op(Op::Select, TAG, &[cond, then, otherwise])
        };

        match rule {
            Rule::Copy(source) => self.tag(source),
            Rule::Sum(first, second) => match (self.tag(first), self.tag(second)) {
                (only, other) | (other, only) if other == none => only,
                (first, second) => {
                    let first_has_none = writer.op(Op::Eq, TAG, &[first, none]);
                    let second_has_none = writer.op(Op::Eq, TAG, &[second, none]);
                    let first_alone = select(writer, second_has_none, first, none);
                    select(writer, first_has_none, second, first_alone)
                }
            },
            Rule::Difference(first, second) => {
                // The high dword of an offset is 0 or -1.
                let high = bits_of(writer, second);
                let next = writer.op_with(Op::Add, Type::U32, high, 1);
                let is_offset = writer.op_with(Op::Le, Type::U32, next, 1);
                select(writer, is_offset, self.tag(first), none)
            }
            Rule::Select {
                cond,
                then,
                otherwise,
            } => select(writer, cond, self.tag(then), self.tag(otherwise)),
            Rule::Shift { count, by_0, by_32 } => {
                let is_0 = writer.op_with(Op::Eq, Type::U32, count, 0);
                let is_32 = writer.op_with(Op::Eq, Type::U32, count, 32);
                let by_32 = by_32.map_or(none, |source| self.tag(source));
                let moved = select(writer, is_32, by_32, none);
                select(writer, is_0, self.tag(by_0), moved)
            }
            Rule::ReadLane { source, lane } => {
                writer.wave(WaveOp::ReadLane, TAG, &[self.tag(source), lane])
            }
        }
    }
}

/// A dword of an integer, as a `u32`.
fn bits_of(writer: &mut Writer<'_>, dword: Dword) -> Value {
    let ty = writer.kernel.type_of(dword.value);
    if dword.is_high {
        let whole = writer.op(Op::ToU64, ty, &[dword.value]);
        writer.op(Op::High, Type::U64, &[whole])
    } else {
        writer.op(Op::ToU32, ty, &[dword.value])
    }
}
