//! Bitwise logic, which is kept as truth tables until the uses of each value are known.
//!
//! ```text
//! t = a xor b                           r = vpternlogd a, b, c, 0x96
//! r = t xor c
//! ```
//!
//! A step takes over the one that makes an input for it alone, if the two together are one
//! instruction. With AVX-512, any function of three vectors is.

use super::code::{Class, Code, Freedom, Inst, Operand, Step, Value};
use super::forms::{self, Form};
use smallvec::{SmallVec, smallvec};

/// The truth tables of a step's inputs themselves. Others are made from these by Rust's operators.
pub const A: u8 = 0xaa;
pub const B: u8 = 0xcc;
pub const C: u8 = 0xf0;

type Inputs = SmallVec<[Value; 3]>;

/// The table of a function, when each of its inputs has the table given.
pub fn compose(table: u8, inputs: [u8; 3]) -> u8 {
    let in_case = |case: u8| {
        let [a, b, c] = inputs.map(|input| input >> case & 1);
        (table >> (a | b << 1 | c << 2) & 1) << case
    };
    (0..u8::BITS as u8).map(in_case).sum()
}

impl Code<'_> {
    /// A function of vectors, or of masks. Only AVX-512's vectors can have any function.
    pub fn logic(&mut self, table: u8, inputs: &[Value]) -> Value {
        let dst = self.new_value(self.info(inputs[0]).class);
        let inputs = inputs.into();
        self.steps.push(Step::Logic { dst, inputs, table });
        dst
    }

    /// The bits of `yes` where `chooser` has ones, and those of `no` elsewhere.
    pub fn choose_bits(&mut self, chooser: Value, yes: Value, no: Value) -> Value {
        if self.is_avx512() && self.info(chooser).class == Class::Vector {
            return self.logic(A & B | !A & C, &[chooser, yes, no]);
        }
        let from_yes = self.logic(A & B, &[chooser, yes]);
        let from_no = self.logic(!A & B, &[chooser, no]);
        self.logic(A | B, &[from_yes, from_no])
    }

    /// Joins the steps of logic, and turns them into instructions.
    pub fn select_logic(&mut self) {
        let uses = self.prune();
        let mut makers: Vec<Option<(Inputs, u8)>> = vec![None; self.values.len()];

        for position in 0..self.steps.len() {
            let Step::Logic { dst, inputs, table } = &self.steps[position] else {
                continue;
            };
            let (dst, own_inputs) = (*dst, inputs.clone());
            let mut function = (own_inputs.clone(), *table);

            for input in own_inputs {
                if uses[input.index()] == 1
                    && let Some(maker) = &makers[input.index()]
                    && let Some(joined) = substitute(&function, input, maker)
                    && self.instruction_for(dst, &joined.0, joined.1).is_some()
                {
                    function = joined;
                }
            }

            let inst = self.instruction_for(dst, &function.0, function.1);
            self.steps[position] = Step::Inst(inst.expect("each step of logic has an instruction"));
            makers[dst.index()] = Some(function);
        }
        self.prune();
    }

    fn instruction_for(&mut self, dst: Value, inputs: &[Value], table: u8) -> Option<Inst> {
        const NOT: u8 = !A;
        const AND: u8 = A & B;
        const OR: u8 = A | B;
        const XOR: u8 = A ^ B;
        const XOR_NOT: u8 = A ^ !B;
        const ONLY_FIRST: u8 = A & !B;
        const ONLY_SECOND: u8 = !A & B;

        let is_mask = self.info(dst).class == Class::Mask;
        let either = |of_masks: Form, of_vectors: Form| if is_mask { of_masks } else { of_vectors };
        let and_not = either(forms::MASK_AND_NOT, forms::AND_NOT);

        let (form, sources): (Form, Inputs) = match (table, inputs) {
            (NOT, &[a]) if is_mask => (forms::MASK_NOT, smallvec![a]),
            (NOT, &[a]) => (forms::XOR, smallvec![a, self.splat(4, u64::MAX)]),
            (AND, &[a, b]) => (either(forms::MASK_AND, forms::AND), smallvec![a, b]),
            (OR, &[a, b]) => (either(forms::MASK_OR, forms::OR), smallvec![a, b]),
            (XOR, &[a, b]) => (either(forms::MASK_XOR, forms::XOR), smallvec![a, b]),
            (XOR_NOT, &[a, b]) if is_mask => (forms::MASK_XOR_NOT, smallvec![a, b]),
            (ONLY_SECOND, &[a, b]) | (ONLY_FIRST, &[b, a]) => (and_not, smallvec![a, b]),
            _ if self.is_avx512() && !is_mask => return Some(self.ternary(dst, inputs, table)),
            _ => return None,
        };

        let mut inst = Inst::new(form, &[Operand::Def(dst, self.bytes)]);
        if let [first, _] = sources[..] {
            inst.operands.push(Operand::Use(first, self.bytes));
        }
        let last = sources[sources.len() - 1];
        inst.operands.push(Operand::Last(last, self.bytes));
        Some(inst)
    }

    /// The instruction's first operand is the high bit of its table's index.
    fn ternary(&self, new: Value, inputs: &[Value], table: u8) -> Inst {
        let [a, b, c] = crate::analysis::index::padded(inputs);
        let operands = [
            Operand::Update { old: c, new },
            Operand::Use(b, self.bytes),
            Operand::Last(a, self.bytes),
            Operand::Immediate(table),
        ];
        Inst {
            freedom: Freedom::Ternary,
            ..Inst::new(forms::TERNARY, &operands)
        }
    }
}

/// `outer` with `inner` in the place of its input `replaced`, if that leaves at most three.
fn substitute(outer: &(Inputs, u8), replaced: Value, inner: &(Inputs, u8)) -> Option<(Inputs, u8)> {
    let mut inputs = Inputs::new();
    let mut table_of = |value: Value| {
        if !inputs.contains(&value) {
            inputs.push(value);
        }
        let position = inputs.iter().position(|&input| input == value)?;
        [A, B, C].get(position).copied()
    };

    let mut tables = [0; 3];
    for (table, &input) in tables.iter_mut().zip(&inner.0) {
        *table = table_of(input)?;
    }
    let inner_table = compose(inner.1, tables);

    for (table, &input) in tables.iter_mut().zip(&outer.0) {
        *table = if input == replaced {
            inner_table
        } else {
            table_of(input)?
        };
    }
    Some((inputs, compose(outer.1, tables)))
}
