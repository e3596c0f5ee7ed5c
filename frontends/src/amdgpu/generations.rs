//! Leads from an instruction set to the generation that has its encodings and starts its waves.

use super::decoded::Decoded;
use super::encoding::{Entry, Opcodes};
use super::meanings::{self, Support};
use super::wave::WaveState;
use super::{Descriptor, Isa, KernelMetadata, Refusal, gfx9, gfx11, gfx12};

impl Isa {
    /// Decodes the instruction that `code` starts with.
    pub(super) fn decode(self, code: &[u8]) -> Result<Decoded, Refusal> {
        match self {
            Self::Gfx90a | Self::Gfx942 => gfx9::decode(self, code),
            Self::Gfx11 => gfx11::decode(code),
            Self::Gfx12 => gfx12::decode(code),
        }
    }

    /// The tables of opcodes, in which each instruction stands once.
    pub(super) fn tables(self) -> &'static [&'static Opcodes] {
        match self {
            Self::Gfx90a | Self::Gfx942 => gfx9::TABLES,
            Self::Gfx11 => gfx11::TABLES,
            Self::Gfx12 => gfx12::TABLES,
        }
    }

    /// Refuses a descriptor that contradicts the metadata, or asks for what is not supported.
    pub(super) fn check_descriptor(
        self,
        descriptor: &Descriptor,
        metadata: &KernelMetadata,
    ) -> Result<(), Refusal> {
        match self {
            Self::Gfx90a | Self::Gfx942 => gfx9::check_descriptor(self, descriptor, metadata),
            Self::Gfx11 => gfx11::check_descriptor(descriptor, metadata),
            Self::Gfx12 => gfx12::check_descriptor(descriptor, metadata),
        }
    }

    /// The state in which a kernel starts. [`WaveState::new`] explains `variable_mode`.
    pub(super) fn start_wave(
        self,
        descriptor: &Descriptor,
        metadata: &KernelMetadata,
        variable_mode: i64,
    ) -> WaveState {
        match self {
            Self::Gfx90a | Self::Gfx942 => {
                gfx9::start_wave(self, descriptor, metadata, variable_mode)
            }
            Self::Gfx11 => gfx11::start_wave(descriptor, metadata, variable_mode),
            Self::Gfx12 => gfx12::start_wave(descriptor, metadata, variable_mode),
        }
    }

    pub(super) fn entries(self) -> impl Iterator<Item = &'static Entry> {
        let entries = self.tables().iter().flat_map(|table| table.entries);
        entries.filter(move |entry| entry.is_in(self))
    }

    /// The name of the meaning of each of its [`instructions`](Self::instructions), in their order.
    pub fn meanings(self) -> impl Iterator<Item = &'static str> {
        self.entries().map(|entry| entry.meaning)
    }

    /// Every instruction that its decoder knows.
    pub fn instructions(self) -> impl Iterator<Item = (&'static str, Support)> {
        self.entries()
            .map(|entry| match meanings::find(entry.meaning) {
                Some(row) => (entry.name, row.support()),
                None => (entry.name, Support::Unsupported),
            })
    }
}
