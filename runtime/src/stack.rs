//! Gives a kernel with a dynamic stack another size of stack.

use crate::Executable;
use std::sync::Arc;
use wavejit_ir::limits::MAX_PRIVATE_BYTES;
use wavejit_ir::{Kernel, Sharing};

impl Executable {
    /// A copy whose stack has `bytes`, rounded up to whole dwords. Gives nothing if this one serves.
    pub fn with_stack_bytes(&self, bytes: u32) -> Result<Option<Self>, String> {
        let Some(old_bytes) = self.kernel().signature.stack_bytes else {
            return Ok(None);
        };
        let new_bytes = bytes.checked_next_multiple_of(4).unwrap_or(u32::MAX);
        if new_bytes == old_bytes {
            return Ok(None);
        }

        // Machine code has one private array of its own, and its stack grows towards the end of that.
        let mut kernel = Kernel::clone(self.kernel());
        let mut arrays = (kernel.arrays.iter_mut()).filter(|array| !array.is_call_record());
        let Some(private) = arrays.find(|array| array.sharing == Sharing::Private) else {
            return Ok(None);
        };
        let fixed_bytes = private.bytes - old_bytes;
        if new_bytes > MAX_PRIVATE_BYTES - fixed_bytes {
            return Err(format!(
                "a stack of {bytes} bytes, with its fixed {fixed_bytes} bytes of private memory, is past \
                 the limit of {MAX_PRIVATE_BYTES} for a work-item"
            ));
        }
        private.bytes = fixed_bytes + new_bytes;
        kernel.signature.stack_bytes = Some(new_bytes);

        // The descriptor's address stays the handle of the original, so queues give the copy another.
        let mut copy = Self::new(Arc::new(kernel), &self.engine);
        copy.origin.clone_from(&self.origin);
        copy.printer.clone_from(&self.printer);
        Ok(Some(copy))
    }
}
