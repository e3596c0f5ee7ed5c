//! A whole kernel, and where its instructions came from.

use crate::calls::Caller;
use crate::{Array, ArrayId, Label, Region, Sharing, Signature, Source, Space, Trap, Type, Value};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// An index into [`Kernel::places`]. The default is a place about which nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loc(pub u32);

/// Where an instruction came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The operation as the user knows it: `load`, `store_global`, `global_load_b32`.
    pub operation: Cow<'static, str>,
    /// Its bytes in [`Source::text`].
    pub span: Option<Range<u32>>,
    /// The address of a machine instruction in its code object.
    pub offset: Option<u64>,
    /// The calls that lead to that instruction, innermost first. Those that the compiler inlined are
    /// not among them.
    pub callers: Arc<[Caller]>,
}

impl Place {
    /// Whether its function is reached by real calls, which only a run can tell.
    pub fn has_unknown_callers(&self) -> bool {
        self.callers.last() == Some(&Caller::Unknown)
    }

    /// Puts `real_calls`, innermost first, in the place of those.
    pub fn fill_in_callers(&mut self, real_calls: &[Caller]) {
        if let [inlined @ .., Caller::Unknown] = &*self.callers {
            self.callers = [inlined, real_calls].concat().into();
        }
    }
}

/// A kernel that [`crate::verify()`] has accepted.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its name.
    pub name: String,
    /// Its arguments, and the launches that it allows.
    pub signature: Signature,
    /// Its group and private arrays.
    pub arrays: Vec<Array>,
    /// The faults that it can raise by itself.
    pub traps: Vec<Trap>,
    /// Whether it is a program for a whole wave, as machine code is: the lanes of a partial wave
    /// that have no work-item run too, and it relies on lockstep to order the accesses within a
    /// wave.
    pub whole_waves: bool,
    /// Its instructions.
    pub body: Region,
    /// The type of each value.
    pub types: Vec<Type>,
    /// The number of labels.
    pub labels: u32,
    /// What each [`Loc`] stands for.
    pub places: Arc<[Place]>,
    /// The file that the places point into.
    pub source: Arc<Source>,
}

impl Kernel {
    /// The type that `value` was defined with.
    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    /// The array `id`.
    pub fn array(&self, id: ArrayId) -> &Array {
        &self.arrays[id.0 as usize]
    }

    /// Whether each lane has a `space` of its own.
    pub fn is_private(&self, space: Space) -> bool {
        matches!(space, Space::Array(array) if self.array(array).sharing == Sharing::Private)
    }

    /// The place `loc`.
    pub fn place(&self, loc: Loc) -> &Place {
        &self.places[loc.0 as usize]
    }

    /// A value that nothing defines yet.
    pub fn new_value(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value(self.types.len() as u32 - 1)
    }

    /// A label that nothing uses yet.
    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }
}
