//! Notes which registers the meaning of one instruction reads and writes.

use crate::amdgpu::instruction::Code;
use std::cell::RefCell;

/// Registers in the order of their first use.
#[derive(Default)]
pub struct Registers {
    /// Those whose value from before the instruction is read.
    pub read: Vec<Code>,
    pub written: Vec<Code>,
}

/// A record of registers, which is kept only within [`Touched::during`].
#[derive(Default)]
pub struct Touched(RefCell<Option<Registers>>);

impl Touched {
    /// What `lift` gives, and the registers that it uses.
    pub fn during<T>(&self, lift: impl FnOnce() -> T) -> (T, Registers) {
        self.0.replace(Some(Registers::default()));
        (lift(), self.0.take().unwrap_or_default())
    }

    pub(super) fn read(&self, code: Code) {
        if let Some(Registers { read, written }) = &mut *self.0.borrow_mut()
            && !read.contains(&code)
            && !written.contains(&code)
        {
            read.push(code);
        }
    }

    pub(super) fn write(&self, code: Code) {
        if let Some(Registers { written, .. }) = &mut *self.0.borrow_mut()
            && !written.contains(&code)
        {
            written.push(code);
        }
    }
}
