//! Straight-line vector code whose values have no registers yet.
//!
//! Each value is defined once. One that is in memory to begin with needs no instruction: the
//! allocator loads it when it is first needed, or has its user read it from there.

use super::forms::{Form, Fused};
use super::pool::Pool;
use iced_x86::Register;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use wavejit_ir::Space;
use wavejit_routines::Width;

/// The bytes of the shortest vector.
pub const QUAD: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The kind of register that a value needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Vector,
    /// One of AVX-512's, with a bit for each lane.
    Mask,
}

/// An offset in the context or in the wave's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// The register that points to one of those.
    pub area: Register,
    pub offset: i32,
}

/// What an address counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Register(Register),
    /// The pointer that is kept there.
    Stored(Field),
    /// The start of the code, before which the constants lie.
    Pool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Base,
    pub offset: i32,
}

impl Address {
    pub fn plus(self, bytes: impl Into<i64>) -> Self {
        Self {
            offset: self.offset + bytes.into() as i32,
            ..self
        }
    }
}

impl From<Field> for Address {
    fn from(field: Field) -> Self {
        Self {
            base: Base::Register(field.area),
            offset: field.offset,
        }
    }
}

/// A copy of a value in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stored {
    pub address: Address,
    /// Memory has just this many bytes, 4 or 8, which are repeated in every lane.
    pub broadcast: Option<u32>,
    pub lasts: Lasts,
}

/// How long memory goes on holding a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lasts {
    Always,
    /// Until a [`Step::Save`] to that address.
    UntilSaved,
    /// Until a [`Step::Settle`] that names this space, or none. Another thread may change global
    /// memory at any time, so from there a value is read only once.
    UntilSettled(Option<Space>),
}

#[derive(Clone, Copy)]
pub struct ValueInfo {
    pub class: Class,
    pub stored: Option<Stored>,
    /// Its bits, if it is the same constant in every qword.
    pub constant: Option<u64>,
}

/// A number beside a value is the bytes of the register that the instruction names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand {
    Def(Value, u32),
    Use(Value, u32),
    /// A use that may be read from memory, as the form allows.
    Last(Value, u32),
    /// The instruction reads `old` from this register, and leaves `new` there.
    Update {
        old: Value,
        new: Value,
    },
    Memory(Address),
    /// The address plus `rax` times this scale.
    Indexed(Address, u32),
    General(Register),
    Immediate(u8),
}

/// The other ways in which an instruction's operands may be arranged.
#[derive(Clone, Copy)]
pub enum Freedom {
    /// Only as its form allows.
    Plain,
    /// It is in the form 231, and has these.
    Fused(&'static Fused),
    /// In any order, with the truth table in its immediate changed to match.
    Ternary,
}

#[derive(Clone)]
pub struct Inst {
    pub form: Form,
    pub operands: SmallVec<[Operand; 4]>,
    /// The lanes that it writes, or in a blend those that take the second operand.
    pub mask: Option<Value>,
    pub freedom: Freedom,
}

#[derive(Clone)]
pub enum Step {
    Inst(Inst),
    /// A function of each bit of up to three values, which `logic` turns into instructions. Bit `n`
    /// of the table is the result where input `i` is bit `i` of `n`.
    Logic {
        dst: Value,
        inputs: SmallVec<[Value; 3]>,
        table: u8,
    },
    /// From here on, memory holds this value for as long as its [`Lasts`] says.
    Fetch(Value),
    /// Stores a vector to its slot.
    Save(Value, Address),
    /// Memory is about to change: this space, or without one, any.
    Settle(Option<Space>),
}

impl Inst {
    pub fn new(form: Form, operands: &[Operand]) -> Self {
        Self {
            form,
            operands: operands.into(),
            mask: None,
            freedom: Freedom::Plain,
        }
    }

    pub fn each_use(&self, mut visit: impl FnMut(Value)) {
        for operand in &self.operands {
            if let Operand::Use(value, _)
            | Operand::Last(value, _)
            | Operand::Update { old: value, .. } = *operand
            {
                visit(value);
            }
        }
        self.mask.into_iter().for_each(visit);
    }
}

impl Step {
    /// The value that it computes. A step with none is there for its effect.
    pub fn def(&self) -> Option<Value> {
        match self {
            Self::Inst(inst) => match inst.operands[0] {
                Operand::Def(value, _) | Operand::Update { new: value, .. } => Some(value),
                _ => None,
            },
            Self::Logic { dst, .. } | Self::Fetch(dst) => Some(*dst),
            Self::Save(..) | Self::Settle(_) => None,
        }
    }

    pub fn each_use(&self, mut visit: impl FnMut(Value)) {
        match self {
            Self::Inst(inst) => inst.each_use(visit),
            Self::Logic { inputs, .. } => inputs.iter().copied().for_each(visit),
            Self::Save(value, _) => visit(*value),
            Self::Fetch(_) | Self::Settle(_) => {}
        }
    }

    pub fn rename_uses(&mut self, new_name: impl Fn(Value) -> Value) {
        let rename = |value: &mut Value| *value = new_name(*value);
        match self {
            Self::Inst(inst) => {
                for operand in &mut inst.operands {
                    if let Operand::Use(value, _)
                    | Operand::Last(value, _)
                    | Operand::Update { old: value, .. } = operand
                    {
                        rename(value);
                    }
                }
                inst.mask.iter_mut().for_each(rename);
            }
            Self::Logic { inputs, .. } => inputs.iter_mut().for_each(rename),
            Self::Save(value, _) => rename(value),
            Self::Fetch(_) | Self::Settle(_) => {}
        }
    }
}

/// The code of one unit, ready to be given registers.
pub struct Instructions {
    pub width: Width,
    pub steps: Vec<Step>,
    pub values: Vec<ValueInfo>,
    /// The first byte of the context that its scalars leave free.
    pub scratch_end: i32,
}

/// The code of one unit, as it is built.
pub struct Code<'a> {
    pub width: Width,
    /// The size of a vector.
    pub bytes: u32,
    pub steps: Vec<Step>,
    pub values: Vec<ValueInfo>,
    pool: &'a mut Pool,
    /// The values whose memory never changes.
    lasting: FxHashMap<(Stored, bool), Value>,
}

impl<'a> Code<'a> {
    pub fn new(width: Width, pool: &'a mut Pool) -> Self {
        Self {
            width,
            bytes: width.bytes(),
            steps: Vec::new(),
            values: Vec::new(),
            pool,
            lasting: FxHashMap::default(),
        }
    }

    pub fn is_avx512(&self) -> bool {
        self.width == Width::Avx512
    }

    /// The dwords in a vector.
    pub fn lanes(&self) -> u32 {
        self.bytes / 4
    }

    /// The class of booleans. With AVX2 each is a dword of ones or of zeros.
    pub fn boolean_class(&self) -> Class {
        if self.is_avx512() {
            Class::Mask
        } else {
            Class::Vector
        }
    }

    pub fn info(&self, value: Value) -> ValueInfo {
        self.values[value.index()]
    }

    pub fn new_value(&mut self, class: Class) -> Value {
        self.values.push(ValueInfo {
            class,
            stored: None,
            constant: None,
        });
        Value(self.values.len() as u32 - 1)
    }

    /// The value that memory holds now.
    pub fn fetch(&mut self, class: Class, stored: Stored) -> Value {
        let key = (stored, class == Class::Mask);
        if stored.lasts == Lasts::Always
            && let Some(&known) = self.lasting.get(&key)
        {
            return known;
        }

        let value = self.new_value(class);
        self.values[value.index()].stored = Some(stored);
        if stored.lasts == Lasts::Always {
            self.lasting.insert(key, value);
        } else {
            self.steps.push(Step::Fetch(value));
        }
        value
    }

    /// A value in memory that never changes.
    pub fn lasting(&mut self, class: Class, address: Address, broadcast: Option<u32>) -> Value {
        let stored = Stored {
            address,
            broadcast,
            lasts: Lasts::Always,
        };
        self.fetch(class, stored)
    }

    /// The same `size` bytes, 4 or 8, throughout a vector.
    pub fn splat(&mut self, size: u32, bits: u64) -> Value {
        let low = bits & u64::from(u32::MAX);
        let qword = if size == 4 { low << 32 | low } else { bits };

        // An instruction of AVX2 can read only a whole vector.
        let value = if self.is_avx512() {
            let address = self.pool.place(&bits.to_le_bytes()[..size as usize]);
            self.lasting(Class::Vector, address, Some(size))
        } else {
            self.dwords(|lane| (qword >> (32 * (lane % 2))) as u32)
        };
        self.values[value.index()].constant = Some(qword);
        value
    }

    /// A vector with a constant for each dword.
    pub fn dwords(&mut self, dword: impl Fn(u32) -> u32) -> Value {
        let dwords = (0..self.lanes()).map(dword);
        let bytes: SmallVec<[u8; 64]> = dwords.flat_map(u32::to_le_bytes).collect();
        let address = self.pool.place(&bytes);
        self.lasting(Class::Vector, address, None)
    }

    /// The boolean that holds in the lanes of these bits.
    pub fn constant_mask(&mut self, bits: u32) -> Value {
        if !self.is_avx512() {
            return self.dwords(|lane| (bits >> lane & 1).wrapping_neg());
        }
        let address = self.pool.place(&(bits as u16).to_le_bytes());
        self.lasting(Class::Mask, address, None)
    }

    pub fn push(&mut self, form: Form, operands: &[Operand]) {
        self.steps.push(Step::Inst(Inst::new(form, operands)));
    }

    /// Adds an instruction whose result takes a register of `bytes` bytes.
    pub fn define(&mut self, form: Form, class: Class, bytes: u32, sources: &[Operand]) -> Value {
        let value = self.new_value(class);
        let mut inst = Inst::new(form, sources);
        inst.operands.insert(0, Operand::Def(value, bytes));
        self.steps.push(Step::Inst(inst));
        value
    }

    /// Adds an instruction on whole vectors or masks.
    pub fn general(&mut self, form: Form, class: Class, args: &[Value], imm: Option<u8>) -> Value {
        let mut sources: SmallVec<[Operand; 4]> = smallvec![];
        if let [others @ .., last] = args {
            sources.extend(others.iter().map(|&arg| Operand::Use(arg, self.bytes)));
            sources.push(Operand::Last(*last, self.bytes));
        }
        sources.extend(imm.map(Operand::Immediate));
        self.define(form, class, self.bytes, &sources)
    }

    /// An instruction that gives a vector.
    pub fn op(&mut self, form: Form, args: &[Value]) -> Value {
        self.general(form, Class::Vector, args, None)
    }

    /// The same, with an immediate.
    pub fn op_with(&mut self, form: Form, args: &[Value], immediate: u8) -> Value {
        self.general(form, Class::Vector, args, Some(immediate))
    }

    /// An instruction that overwrites the first of its three operands.
    pub fn update(
        &mut self,
        form: Form,
        [old, second, third]: [Value; 3],
        freedom: Freedom,
    ) -> Value {
        let new = self.new_value(Class::Vector);
        let operands = [
            Operand::Update { old, new },
            Operand::Use(second, self.bytes),
            Operand::Last(third, self.bytes),
        ];
        self.steps.push(Step::Inst(Inst {
            freedom,
            ..Inst::new(form, &operands)
        }));
        new
    }

    /// Gives the last instruction a mask.
    pub fn mask_last(&mut self, mask: Value) {
        if let Some(Step::Inst(inst)) = self.steps.last_mut() {
            inst.mask = Some(mask);
        }
    }

    /// Drops the saves to these addresses that a later one overwrites. Nothing may read them through
    /// a pointer.
    pub fn keep_last_saves(&mut self, addresses: impl Iterator<Item = Address>) {
        let mut is_saved_later: FxHashMap<_, _> = addresses.map(|each| (each, false)).collect();
        self.steps.reverse();
        self.steps.retain(|step| match step {
            Step::Save(_, address) => {
                let is_saved_later = is_saved_later.get_mut(address);
                is_saved_later.is_none_or(|later| !std::mem::replace(later, true))
            }
            _ => true,
        });
        self.steps.reverse();
    }

    /// Drops the steps whose results nothing uses. Gives the number of uses of each value.
    pub fn prune(&mut self) -> Vec<u32> {
        let mut uses = vec![0; self.values.len()];
        let mut is_needed = vec![true; self.steps.len()];
        for (step, is_needed) in self.steps.iter().zip(&mut is_needed).rev() {
            *is_needed = step.def().is_none_or(|value| uses[value.index()] > 0);
            if *is_needed {
                step.each_use(|value| uses[value.index()] += 1);
            }
        }

        let mut is_needed = is_needed.into_iter();
        self.steps.retain(|_| is_needed.next() == Some(true));
        uses
    }
}
