//! The GPUs whose code runs, and their instruction sets.

/// An instruction set. The GPUs that share one run the same code in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    /// CDNA2: the MI200 series.
    Gfx90a,
    /// CDNA3: the MI300 series.
    Gfx942,
    /// RDNA3 and RDNA3.5.
    Gfx11,
    /// RDNA4.
    Gfx12,
}

impl Isa {
    /// Every one, the oldest first.
    pub const ALL: [Self; 4] = [Self::Gfx90a, Self::Gfx942, Self::Gfx11, Self::Gfx12];

    /// Whether it is one of the data-centre sets, which share their encodings.
    pub fn is_gfx9(self) -> bool {
        self <= Self::Gfx942
    }

    /// What messages and the manual call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx11 => "gfx11",
            Self::Gfx12 => "gfx12",
        }
    }
}

/// A GPU that code can be compiled for.
pub struct Processor {
    /// `EF_AMDGPU_MACH`: the low byte of `e_flags`.
    pub machine: u8,
    pub name: &'static str,
    pub isa: Isa,
}

impl Processor {
    const fn new(machine: u8, name: &'static str, isa: Isa) -> Self {
        Self { machine, name, isa }
    }
}

/// The processors whose code runs, the preferred one first.
pub const TARGETS: &[Processor] = &[
    Processor::new(0x4e, "gfx1201", Isa::Gfx12),
    Processor::new(0x48, "gfx1200", Isa::Gfx12),
    Processor::new(0x59, "gfx12-generic", Isa::Gfx12),
    Processor::new(0x4c, "gfx942", Isa::Gfx942),
    Processor::new(0x5f, "gfx9-4-generic", Isa::Gfx942),
    Processor::new(0x3f, "gfx90a", Isa::Gfx90a),
    Processor::new(0x41, "gfx1100", Isa::Gfx11),
    Processor::new(0x46, "gfx1101", Isa::Gfx11),
    Processor::new(0x47, "gfx1102", Isa::Gfx11),
    Processor::new(0x44, "gfx1103", Isa::Gfx11),
    Processor::new(0x43, "gfx1150", Isa::Gfx11),
    Processor::new(0x4a, "gfx1151", Isa::Gfx11),
    Processor::new(0x55, "gfx1152", Isa::Gfx11),
    Processor::new(0x58, "gfx1153", Isa::Gfx11),
    Processor::new(0x54, "gfx11-generic", Isa::Gfx11),
];
