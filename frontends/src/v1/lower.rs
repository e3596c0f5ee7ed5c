//! Turns a document into a kernel.
//!
//! A register is a `u64` variable, with a flag that says whether the lane has written it. A read
//! tests the flag only if the register is not *known* there, that is, written or tested on every
//! path that leads there. Flags that nothing tests vanish when the builder makes SSA.

use super::document::{Document, Effect, Register, Statement};
use std::sync::Arc;
use wavejit_ir::limits::MAX_KERNARG_BYTES;
use wavejit_ir::*;

pub fn kernel(document: Document, source: Arc<Source>) -> Result<Kernel, VerifyError> {
    let Document {
        name,
        params,
        group_bytes,
        registers: names,
        body,
    } = document;
    let mut b = Builder::new(name);

    // The reference ignores the layout, so one that no launch could use must not stop a launch with
    // raw bytes.
    let end = params
        .iter()
        .map(|param| param.offset.saturating_add(param.size))
        .max()
        .unwrap_or(0);
    if end <= MAX_KERNARG_BYTES {
        b.signature = Signature {
            params,
            kernarg_bytes: end,
            ..Signature::default()
        };
    }
    b.array(Array {
        name: "group".into(),
        sharing: Sharing::Group,
        element: Cell::U8,
        bytes: group_bytes,
        extent: Extent::AtLeast,
    });

    let state = |name| RegisterState {
        name,
        bits: b.var(Type::U64),
        written: b.var(Type::Bool),
        known: false,
    };
    let registers = names.into_iter().map(state).collect();
    let mut lowering = Lowering {
        b,
        registers,
        known_order: Vec::new(),
    };
    for statement in &body {
        if matches!(statement.effect, Effect::Ret) {
            break;
        }
        lowering.statement(statement);
    }
    lowering.b.finish(source)
}

struct RegisterState {
    name: String,
    bits: Var,
    /// The flag that says, at run time, whether the lane has written it.
    written: Var,
    /// Whether every lane that gets to the statement being lowered has written it.
    known: bool,
}

struct Lowering {
    b: Builder,
    registers: Vec<RegisterState>,
    /// The known registers, in the order in which they became so.
    known_order: Vec<Register>,
}

impl Lowering {
    fn statement(&mut self, statement: &Statement) {
        if self.b.is_past_limits() {
            return;
        }
        let span = Some(statement.span.clone());
        self.b.at(Place {
            operation: statement.name.into(),
            span,
            ..Place::default()
        });

        match statement.effect {
            Effect::Const { dst, cell, value } => {
                let ty = cell.value_type();
                let extended = ty.int_value(value as u64 & ty.mask()) as u64;
                let value = self.b.constant(Type::U64, extended);
                self.write(dst, value);
            }
            Effect::Query { dst, query } => {
                let value = self.b.query(query);
                self.write(dst, value);
            }
            Effect::Binary {
                dst,
                op,
                operands,
                cell,
            } => {
                self.require(&operands, None);
                let operands = operands.map(|register| self.read(register));
                let value = if matches!(op, Op::Eq | Op::Ne) {
                    let operands = operands.map(|value| self.narrow(value, cell));
                    self.b.op(op, cell.value_type(), &operands)
                } else {
                    let whole = self.b.op(op, Type::U64, &operands);
                    self.narrow(whole, cell)
                };
                self.write(dst, value);
            }
            Effect::Kernarg { dst, offset, cell } => {
                let value = self.b.load_kernarg(cell, offset);
                self.write(dst, value);
            }
            Effect::Load { addr, .. } => {
                self.require(&[addr], Some(&statement.effect));
                self.access(&statement.effect);
            }
            Effect::Store { operands, .. } | Effect::AtomicAdd { operands, .. } => {
                self.require(&operands, Some(&statement.effect));
                self.access(&statement.effect);
            }
            Effect::If {
                cond,
                ref then,
                ref otherwise,
            } => self.lower_if(cond, then, otherwise),
            Effect::While { cond, ref body } => self.lower_while(cond, body),
            Effect::Barrier => self.b.barrier(Barrier::Whole),
            // Inside `if` or `while` it does nothing.
            Effect::Ret => {}
        }
    }

    fn lower_if(&mut self, cond: Register, then: &[Statement], otherwise: &[Statement]) {
        self.require(&[cond], None);
        let taken = self.compare_with_zero(Op::Ne, cond);

        self.b.begin_if(taken);
        let mut known_in_then = self.region(then);
        self.b.otherwise();
        let known_in_otherwise = self.region(otherwise);
        self.b.end();

        // What became known in both arms is known after them.
        known_in_then.sort_unstable();
        for register in known_in_otherwise {
            if known_in_then.binary_search(&register).is_ok() {
                self.mark_known(register);
            }
        }
    }

    fn lower_while(&mut self, cond: Register, body: &[Statement]) {
        self.require(&[cond], None);
        let label = self.b.begin_loop();

        let done = self.compare_with_zero(Op::Eq, cond);
        self.b.begin_if(done);
        self.b.break_to(label);
        self.b.end();

        self.region(body);
        self.b.end();
    }

    /// Lowers statements that may not run. Forgets, and gives, the registers that became known in
    /// them.
    fn region(&mut self, statements: &[Statement]) -> Vec<Register> {
        let before = self.known_order.len();
        for statement in statements {
            self.statement(statement);
        }

        let newly_known = self.known_order.split_off(before);
        for &register in &newly_known {
            self.registers[register].known = false;
        }
        newly_known
    }

    fn access(&mut self, effect: &Effect) {
        if let Some((dst, value)) = self.touch_memory(effect) {
            self.write(dst, value);
        }
    }

    /// Makes the access alone, and gives the register that it should write and the value.
    fn touch_memory(&mut self, effect: &Effect) -> Option<(Register, Value)> {
        match *effect {
            Effect::Load {
                dst,
                space,
                addr,
                cell,
            } => {
                let address = self.read(addr);
                Some((dst, self.b.load(Access::at(space, cell, address))))
            }
            Effect::Store {
                space,
                operands,
                cell,
            } => {
                let [address, value] = operands.map(|register| self.read(register));
                let value = self.narrow(value, cell);
                self.b.store(Access::at(space, cell, address), value);
                None
            }
            Effect::AtomicAdd {
                dst,
                operands,
                space,
                sync,
            } => {
                let [address, value] = operands.map(|register| self.read(register));
                let value = self.narrow(value, Cell::I32);
                let access = Access {
                    sync: Some(sync),
                    ..Access::at(space, Cell::I32, address)
                };
                let old = self.b.atomic(access, AtomicOp::Apply(Op::Add), value, None);
                Some((dst, old))
            }
            _ => None,
        }
    }

    /// Faults unless every active lane has written `registers`. The reference takes one lane at a
    /// time through a whole operation, so the lanes before the first that fails still make their
    /// `access`, and may fault first.
    fn require(&mut self, registers: &[Register], access: Option<&Effect>) {
        let mut unknown: Vec<_> = registers
            .iter()
            .copied()
            .filter(|&r| !self.registers[r].known)
            .collect();
        unknown.dedup();
        let Some((&last, earlier)) = unknown.split_last() else {
            return;
        };

        let flags: Vec<_> = unknown
            .iter()
            .map(|&r| self.b.get(self.registers[r].written))
            .collect();
        let written = if let [only] = flags[..] {
            only
        } else {
            self.b.op(Op::And, Type::Bool, &flags)
        };
        let fails = self.b.op(Op::Not, Type::Bool, &[written]);
        if let Some(access) = access {
            self.access_before_first_failure(access, fails);
        }

        // Of two registers, the fault names the first that the first failing lane has not written.
        self.b.begin_if(fails);
        for (&register, &flag) in earlier.iter().zip(&flags) {
            let flag = self.b.op(Op::ToU32, Type::Bool, &[flag]);
            let in_first_lane = self.b.wave(WaveOp::ReadFirst, Type::U32, &[flag]);
            self.begin_if_zero(in_first_lane);
            self.trap(register);
            self.b.end();
        }
        self.trap(last);
        self.b.end();

        for register in unknown {
            self.mark_known(register);
        }
    }

    /// If some lane `fails`, makes the access in the lanes before it.
    fn access_before_first_failure(&mut self, access: &Effect, fails: Value) {
        let some_fail = self.b.wave(WaveOp::Any, Type::Bool, &[fails]);
        self.b.begin_if(some_fail);

        let count = self.b.op(Op::ToU32, Type::Bool, &[fails]);
        let failures_so_far = self.b.wave(WaveOp::PrefixSumInclusive, Type::U32, &[count]);
        self.begin_if_zero(failures_so_far);
        self.touch_memory(access);
        self.b.end();

        self.b.end();
    }

    fn begin_if_zero(&mut self, value: Value) {
        let zero = self.b.constant(Type::U32, 0);
        let is_zero = self.b.op(Op::Eq, Type::U32, &[value, zero]);
        self.b.begin_if(is_zero);
    }

    fn trap(&mut self, register: Register) {
        let message = format!(
            "register `{}` is read before it is written",
            self.registers[register].name
        );
        self.b.trap(TrapKind::UndefinedRegister, message);
    }

    fn mark_known(&mut self, register: Register) {
        self.registers[register].known = true;
        self.known_order.push(register);
    }

    fn read(&mut self, register: Register) -> Value {
        self.b.get(self.registers[register].bits)
    }

    /// Extends `value` to 64 bits, as its type says, into `register`.
    fn write(&mut self, register: Register, value: Value) {
        let value = match self.b.type_of(value) {
            Type::I32 => self.b.op(Op::ToI64, Type::I32, &[value]),
            ty @ (Type::U32 | Type::Bool) => self.b.op(Op::ToU64, ty, &[value]),
            _ => value,
        };
        self.b.set(self.registers[register].bits, value);
        if !self.registers[register].known {
            let yes = self.b.constant(Type::Bool, 1);
            self.b.set(self.registers[register].written, yes);
            self.mark_known(register);
        }
    }

    fn narrow(&mut self, value: Value, cell: Cell) -> Value {
        match cell {
            Cell::I32 => self.b.op(Op::ToI32, Type::U64, &[value]),
            Cell::U32 => self.b.op(Op::ToU32, Type::U64, &[value]),
            _ => value,
        }
    }

    fn compare_with_zero(&mut self, op: Op, register: Register) -> Value {
        let (value, zero) = (self.read(register), self.b.constant(Type::U64, 0));
        self.b.op(op, Type::U64, &[value, zero])
    }
}
