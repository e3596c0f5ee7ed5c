//! Which accesses conflict: those of which at least one writes and at most one is atomic.

use crate::stamp::NEVER;
use wavejit_ir::AccessKind;
use wavejit_ir::instrument::Touch;

/// Accesses that conflict with the same others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Class {
    Write,
    AtomicWrite,
    Read,
    AtomicRead,
}

impl Class {
    /// Every class.
    pub const ALL: [Self; 4] = [Self::Write, Self::AtomicWrite, Self::Read, Self::AtomicRead];

    pub(crate) fn of(touch: &Touch) -> Self {
        match (touch.kind, touch.sync) {
            (AccessKind::Read, None) => Self::Read,
            (AccessKind::Read, Some(_)) => Self::AtomicRead,
            (_, None) => Self::Write,
            (_, Some(_)) => Self::AtomicWrite,
        }
    }

    /// The shadow's plane for the first stamp of this class. The next plane is for the second.
    #[inline(always)]
    pub const fn first_plane(self) -> usize {
        2 * self as usize
    }

    /// A bit for each of its two planes.
    #[inline(always)]
    pub const fn planes(self) -> u8 {
        0b11 << self.first_plane()
    }

    /// A bit for each plane of the classes that conflict with this one.
    #[inline(always)]
    pub fn conflicting_planes(self) -> u8 {
        const WRITE: u8 = Class::Write.planes();
        const ATOMIC_WRITE: u8 = Class::AtomicWrite.planes();
        const READ: u8 = Class::Read.planes();
        const ATOMIC_READ: u8 = Class::AtomicRead.planes();
        match self {
            Self::Write => WRITE | ATOMIC_WRITE | READ | ATOMIC_READ,
            Self::AtomicWrite => WRITE | READ,
            Self::Read => WRITE | ATOMIC_WRITE,
            Self::AtomicRead => WRITE,
        }
    }
}

/// The time of each class's latest access to some memory.
#[derive(Clone, Copy)]
pub struct Latest([u32; Class::ALL.len()]);

impl Default for Latest {
    fn default() -> Self {
        Self([NEVER; Class::ALL.len()])
    }
}

impl Latest {
    #[inline(always)]
    pub fn get(&self, class: Class) -> u32 {
        self.0[class as usize]
    }

    #[inline(always)]
    pub fn set(&mut self, class: Class, time: u32) {
        self.0[class as usize] = time;
    }
}
