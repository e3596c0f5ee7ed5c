//! A plan as text, for people to read.
//!
//! | Text | Meaning |
//! |---|---|
//! | `r7`, `s3`, `b5` | A register, a slot, a block. A constant register shows as its value |
//! | `{r7, r8} step 1` | A scalar for each run, and the step from each lane to the next |
//! | `bits(r7)` | A mask, as a boolean in each lane |
//! | `global[r7 + 16 + lane * 4]` | The host address of each lane's element |
//! | `; c2` | The check that vouches for an access. The checks are listed after the blocks |
//! | `r7@context+256` | Where a variable is kept, if that is in memory |

use super::*;
use std::fmt::{self, Display};
use wavejit_ir::{AccessKind, AtomicOp, Space};

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// Small numbers read best in decimal, and masks and the bits of floats in hexadecimal.
fn number(bits: u128) -> String {
    if bits < 0xffff {
        bits.to_string()
    } else {
        format!("{bits:#x}")
    }
}

fn space_name(space: Space) -> String {
    match space {
        Space::Global => "global".into(),
        Space::Kernarg => "kernarg".into(),
        Space::Array(array) => format!("array{}", array.0),
    }
}

fn home_suffix(home: Home) -> String {
    match home {
        Home::Context(offset) => format!("@context+{offset}"),
        Home::Frame(offset) => format!("@frame+{offset}"),
        Home::Local | Home::Function | Home::Const(_) => String::new(),
    }
}

fn atomic_name(op: AtomicOp) -> &'static str {
    match op {
        AtomicOp::Apply(op) => op.info().name,
        AtomicOp::Swap => "swap",
        AtomicOp::CompareSwap => "compare_swap",
    }
}

/// The comment that names a pointer's check.
fn check_note(pointer: &Pointer) -> String {
    match pointer.origin {
        Origin::Checked { check, .. } => format!("  ; c{}", check.0),
        Origin::Slot(_) | Origin::Runner => String::new(),
    }
}

impl Display for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "b{}", self.0)
    }
}

impl Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "s{}", self.0)
    }
}

/// Turns the parts of one plan into text.
pub(super) struct Printer<'a>(pub &'a Plan);

impl Printer<'_> {
    pub fn reg(&self, reg: Reg) -> String {
        let info = self.0.reg(reg);
        match (reg, info.home) {
            (Reg::CONTEXT, _) => "context".into(),
            (Reg::FRAME, _) => "frame".into(),
            (Reg::FRAME_BYTES, _) => "frame_bytes".into(),
            (_, Home::Const(bits)) => number(bits),
            // No step defines an input, so its home is shown wherever it is used.
            (_, home) if info.is_input => format!("r{}{}", reg.0, home_suffix(home)),
            _ => format!("r{}", reg.0),
        }
    }

    fn regs(&self, regs: &[Reg]) -> String {
        list(regs.iter().map(|&reg| self.reg(reg)))
    }

    fn reg_def(&self, reg: Reg) -> String {
        let info = self.0.reg(reg);
        if info.is_input {
            return self.reg(reg);
        }
        self.reg(reg) + &home_suffix(info.home)
    }

    fn slot_def(&self, slot: Slot) -> String {
        format!("{slot}{}", home_suffix(self.0.slot(slot).home))
    }

    fn runs(&self, runs: &[Reg]) -> String {
        match runs {
            &[only] => self.reg(only),
            _ => format!("{{{}}}", self.regs(runs)),
        }
    }

    fn lanes(&self, lanes: &Lanes) -> String {
        match *lanes {
            Lanes::Slot(slot) if self.0.slot(slot).is_input => self.slot_def(slot),
            Lanes::Slot(slot) => slot.to_string(),
            Lanes::Runs(ref runs, 0) => self.runs(runs),
            Lanes::Runs(ref runs, stride) => {
                format!("{{{}}} step {}", self.regs(runs), number(stride.into()))
            }
            Lanes::Bits(mask) => format!("bits({})", self.reg(mask)),
        }
    }

    fn operands(&self, operands: &[Lanes]) -> String {
        list(operands.iter().map(|operand| self.lanes(operand)))
    }

    fn address(&self, pointer: &Pointer, pattern: Pattern) -> String {
        let memory = match pointer.origin {
            Origin::Checked { space, .. } => space_name(space),
            Origin::Slot(slot) => slot.to_string(),
            Origin::Runner => "runner".into(),
        };
        let mut sum = self.runs(&pointer.runs);
        if pointer.offset != 0 {
            sum += &format!(" + {}", pointer.offset);
        }
        match pattern {
            Pattern::Broadcast => {}
            Pattern::Strided(stride) => sum += &format!(" + lane * {stride}"),
            Pattern::Indexed { indices, scale, .. } => sum += &format!(" + {indices} * {scale}"),
        }
        format!("{memory}[{sum}]")
    }

    /// A load or a store by one scalar. `rest` follows the address.
    fn scalar_access(&self, name: String, pointer: &Pointer, rest: &[Reg]) -> String {
        let mut parts = vec![self.address(pointer, Pattern::Broadcast)];
        parts.extend(rest.iter().map(|&reg| self.reg(reg)));
        format!("{name} {}{}", list(parts), check_note(pointer))
    }

    fn lane_access(&self, name: &str, access: &LaneAccess, values: &[Lanes]) -> String {
        let mut parts = vec![self.address(&access.pointer, access.pattern)];
        parts.extend(values.iter().map(|value| self.lanes(value)));
        if let Some(mask) = access.mask {
            parts.push(format!("mask {}", self.reg(mask)));
        }
        let note = check_note(&access.pointer);
        format!("{name}.{} {}{note}", access.cell, list(parts))
    }

    fn lane_op(&self, lane_op: &LaneOp) -> String {
        let operands = self.operands(lane_op.operands());
        let load = |from: &LaneAccess| match from.pattern {
            Pattern::Indexed { .. } => self.lane_access("gather", from, &[]),
            _ if from.prefetch.is_some() => self.lane_access("load_and_prefetch", from, &[]),
            _ => self.lane_access("load", from, &[]),
        };
        match lane_op {
            LaneOp::Pure { dst, op, ty, .. } => {
                let name = op.info().name;
                format!("{} = {name}.{ty} {operands}", self.slot_def(*dst))
            }
            LaneOp::Move { dst, .. } => format!("{} = {operands}", self.slot_def(*dst)),
            LaneOp::Load { dst, from } => format!("{} = {}", self.slot_def(*dst), load(from)),
            LaneOp::WideLoad { dsts, from } => {
                let dsts = list(dsts.iter().map(|&dst| self.slot_def(dst)));
                format!("{dsts} = {}", load(from))
            }
            LaneOp::Store { to, .. } | LaneOp::WideStore { to, .. } => match to.pattern {
                Pattern::Strided(_) => self.lane_access("store", to, lane_op.operands()),
                _ => self.lane_access("scatter", to, lane_op.operands()),
            },
            LaneOp::Ballot { dst, src } => format!("{} = ballot {src}", self.reg_def(*dst)),
            LaneOp::Reduce { dst, op, ty, .. } => {
                let name = op.info().name;
                format!("{} = reduce_{name}.{ty} {operands}", self.reg_def(*dst))
            }
        }
    }

    fn call(&self, call: &Call) -> String {
        let service = match call.service {
            Service::Poll => "poll".into(),
            Service::Access(ref access) => {
                let verb = match (access.op, access.kind) {
                    (Some(op), _) => atomic_name(op),
                    (None, AccessKind::Read) => "load",
                    (None, _) => "store",
                };
                let space = space_name(access.space());
                let name = match (access.by_routine, access.kind) {
                    (None, _) => format!("exact_{verb}"),
                    (Some(_), AccessKind::Read) => "gather".into(),
                    (Some(_), _) => "scatter".into(),
                };
                let parts = match access.later_parts.len() {
                    0 => String::new(),
                    later => format!("x{}", later + 1),
                };
                format!("{name}.{}{parts} {space}", access.location.cell)
            }
            Service::Library(op, ty) => format!("{}.{ty}", op.info().name),
            Service::Matrix(ref matrix) => return format!("call {}", matrix.text()),
            Service::Trap(trap) => format!("trap {trap}"),
            Service::MaskedAtBarrier => "masked_at_barrier".into(),
            Service::DifferentBarrier => "different_barrier".into(),
            Service::Probe { site, .. } => format!("probe {site}"),
        };

        let mut text = String::new();
        if let Some(unless) = call.unless {
            text += &format!("unless {}: ", self.reg(unless));
        }
        if let Some(output) = call.output {
            let outputs = std::iter::once(output).chain(call.second_output);
            text += &format!("{} = ", list(outputs.map(|slot| self.slot_def(slot))));
        }
        let operands = self.operands(&call.operands);
        text += &format!("call {service}({operands}), mask {}", self.reg(call.mask));
        for redirect in &call.redirects {
            let (dst, fast) = (self.reg_def(redirect.dst), self.reg(redirect.fast));
            let offset = redirect.output_offset;
            text += &format!("\n        {dst} = {fast}, or after the call its output + {offset}");
        }
        text
    }

    pub fn step(&self, step: &Step) -> String {
        let define = |dst: &Reg, value: String| format!("{} = {value}", self.reg_def(*dst));
        match step {
            Step::Pure { dst, op, ty, args } => {
                let args = self.regs(&args[..op.info().operands.len()]);
                define(dst, format!("{}.{ty} {args}", op.info().name))
            }
            Step::Move { dst, src } => define(dst, self.reg(*src)),
            Step::Load { dst, cell, from } => {
                define(dst, self.scalar_access(format!("load.{cell}"), from, &[]))
            }
            Step::Store { cell, to, src } => {
                self.scalar_access(format!("store.{cell}"), to, &[*src])
            }
            Step::Atomic {
                dst,
                cell,
                at,
                atomic,
            } => {
                let (verb, values) = match *atomic {
                    Atomic::Load => ("load", Vec::new()),
                    Atomic::Store(value) => ("store", vec![value]),
                    Atomic::Update {
                        op,
                        value,
                        expected,
                    } => {
                        let values = std::iter::once(value).chain(expected);
                        (atomic_name(op), values.collect())
                    }
                };
                let name = format!("atomic_{verb}.{cell}");
                define(dst, self.scalar_access(name, at, &values))
            }
            Step::Fence => "fence".into(),
            Step::Extract { dst, slot, lane } => {
                define(dst, format!("{slot}[{}]", self.reg(*lane)))
            }
            Step::Insert { slot, lane, src } => {
                format!("{slot}[{}] = {}", self.reg(*lane), self.reg(*src))
            }
            Step::Address { dst, slot } => define(dst, format!("address {slot}")),
            Step::Shuffle { dst, src, sources } => {
                format!("{} = shuffle {src}, {sources}", self.slot_def(*dst))
            }
            Step::Permute { dst, src, sources } => {
                format!("{} = permute {src}, {sources:?}", self.slot_def(*dst))
            }
            Step::Matrix(matrix) => matrix.text(),
            Step::Declare(slot) => format!("declare {}", self.slot_def(*slot)),
            Step::Call(call) => self.call(call),
            Step::Lane(op) => self.lane_op(op),
            Step::Stretch(ops) => {
                let mut text = "stretch {".to_string();
                for op in ops {
                    text += &format!("\n        {}", self.lane_op(op));
                }
                text + "\n    }"
            }
        }
    }

    pub fn exit(&self, exit: &Exit) -> String {
        match exit {
            Exit::Jump(to) => format!("jump {to}"),
            Exit::Branch(cond, yes, no) => format!("branch {}, {yes}, {no}", self.reg(*cond)),
            Exit::Switch(position, targets) => {
                let targets = list(targets.iter().map(BlockId::to_string));
                format!("switch {}, {targets}", self.reg(*position))
            }
            Exit::Return => "return".into(),
        }
    }

    fn block_heading(&self, id: BlockId) -> String {
        let block = self.0.block(id);
        let mut notes = Vec::new();
        match id {
            BlockId::LAUNCH_PREAMBLE => notes.push("once per launch".into()),
            BlockId::WORKGROUP_PREAMBLE => notes.push("once per workgroup".into()),
            _ => {}
        }
        if block.part != 0 {
            notes.push(format!("function {}", block.part));
        }
        if block.depth != 0 {
            notes.push(format!("loop depth {}", block.depth));
        }
        if block.resumes {
            notes.push("after a barrier".into());
        }
        if block.cold {
            notes.push("cold".into());
        }

        if notes.is_empty() {
            format!("{id}:")
        } else {
            format!("{id}:  ; {}", list(notes))
        }
    }

    fn check(&self, check: &Check) -> String {
        let less = |a: Reg, b: Reg| format!("{} < {}", self.reg(a), self.reg(b));
        let tests = match &check.evidence {
            Evidence::Range { greatest, len } => {
                format!("proven, {greatest} + {} <= {len}", check.size)
            }
            Evidence::Runs { tests, .. } => {
                let tests = list(tests.iter().map(|test| less(test.offset, test.limit)));
                format!("if {}, which tests {tests}", self.reg(check.passes))
            }
            Evidence::ActiveLanes { tests } => {
                let tests = list(tests.iter().map(|test| less(test.offset, test.limit)));
                format!(
                    "if {}, which tests the active lanes: {tests}",
                    self.reg(check.passes)
                )
            }
            Evidence::Clamped { .. } | Evidence::Table { .. } => {
                "proven for the active lanes, and clamped".into()
            }
            Evidence::Part(whole) => format!("a part of c{}", whole.0),
            Evidence::Indices { greatest, count } => {
                let test = less(*greatest, *count);
                format!("if {}, which tests {test}", self.reg(check.passes))
            }
        };
        let verb = if check.writes { "write" } else { "read" };
        let address = self.address(&check.pointer, check.pattern);
        format!("{verb} {} bytes at {address}: {tests}", check.size)
    }
}

impl Plan {
    /// Whether some access relies on each check.
    fn checks_in_use(&self) -> Vec<bool> {
        let mut is_used = vec![false; self.checks.len()];
        for step in self.steps() {
            for access in step.accesses() {
                if let Origin::Checked { check, .. } = access.pointer.origin {
                    is_used[check.0 as usize] = true;
                    if let Evidence::Part(whole) = self.check(check).evidence {
                        is_used[whole.0 as usize] = true;
                    }
                }
            }
        }
        is_used
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let printer = Printer(self);
        writeln!(
            f,
            "; {} lanes in runs of {}; {} bytes of context, and {} for each wave's frame",
            self.variant.lanes(),
            self.variant.run_lanes(),
            self.context_bytes,
            self.frame_bytes,
        )?;
        for table in &self.tables {
            writeln!(f, "; context+{} holds {:?}", table.offset, table.lanes)?;
        }

        for &id in &self.order {
            writeln!(f, "{}", printer.block_heading(id))?;
            for step in &self.block(id).steps {
                writeln!(f, "    {}", printer.step(step))?;
            }
            writeln!(f, "    {}", printer.exit(&self.block(id).exit))?;
        }

        for (number, is_used) in self.checks_in_use().into_iter().enumerate() {
            if is_used {
                writeln!(f, "c{number}: {}", printer.check(&self.checks[number]))?;
            }
        }
        Ok(())
    }
}
