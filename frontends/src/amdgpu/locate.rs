//! Where instructions lie in a code object's file, for the fuzzer, which changes them there.

use super::CodeObject;
use std::ops::Range;

impl CodeObject {
    /// The size of the instruction that `code` starts with, if it is one for this object's target.
    pub fn instruction_size(&self, code: &[u8]) -> Option<usize> {
        self.image
            .isa
            .decode(code)
            .ok()
            .map(|decoded| decoded.size as usize)
    }

    /// The bytes of the file that hold the instruction at `offset` in the image.
    pub fn instruction_in_file(&self, offset: u64) -> Option<Range<usize>> {
        let code = self.image.code(offset.try_into().ok()?)?;
        let start = code.as_ptr().addr() - self.image.file().as_ptr().addr();
        Some(start..start + self.instruction_size(code)?)
    }
}
