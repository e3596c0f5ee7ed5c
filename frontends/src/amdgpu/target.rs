//! The GPUs whose code runs, their instruction sets, and which code suits which GPU.

use super::Refusal;
use std::fmt;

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
#[derive(Debug, PartialEq, Eq)]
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

    /// Whether it stands for every GPU of its instruction set.
    fn is_generic(&self) -> bool {
        self.name.ends_with("-generic")
    }

    /// Whether code for it runs on `gpu`. The GPUs of gfx12 have the very same instructions.
    fn serves(&self, gpu: &Self) -> bool {
        self == gpu || self.isa == gpu.isa && (self.is_generic() || self.isa == Isa::Gfx12)
    }
}

/// The processors whose code runs, the preferred one first. Those of one set stand together.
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

/// A setting of the data-centre GPUs that code can be compiled for.
struct Feature {
    name: &'static str,
    /// Where `e_flags` has its two bits.
    shift: u32,
    /// Whether cards usually have it on.
    usual: bool,
}

/// In the order in which a target's name has them.
const FEATURES: [Feature; 2] = [
    Feature {
        name: "sramecc",
        shift: 10,
        usual: true,
    },
    Feature {
        name: "xnack",
        shift: 8,
        usual: false,
    },
];

/// A processor and its features, such as `gfx942:sramecc+:xnack-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetId {
    pub(super) processor: &'static Processor,
    /// Whether each of [`FEATURES`] is on. One that is not stated may be either.
    features: [Option<bool>; 2],
}

impl TargetId {
    /// Whether its registers have ECC. Where that is not stated, it is as on the usual card.
    pub(super) fn has_sramecc(self) -> bool {
        let ([sramecc, _], [stated, _]) = (&FEATURES, self.features);
        self.processor.isa.is_gfx9() && stated.unwrap_or(sramecc.usual)
    }

    /// Reads a name as compilers spell it.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let Some(processor) = TARGETS.iter().find(|known| known.name == name) else {
            return Err(format!("`{name}` is not one of {}", processor_names()));
        };

        let mut features = [None; 2];
        for part in parts {
            if !processor.isa.is_gfx9() {
                return Err(format!("{name} has no features, so leave `:{part}` out"));
            }
            let stated = FEATURES
                .iter()
                .zip(&mut features)
                .find_map(|(known, setting)| {
                    let sign = part.strip_prefix(known.name)?;
                    matches!(sign, "+" | "-").then_some((setting, sign == "+"))
                });
            match stated {
                Some((setting @ None, is_on)) => *setting = Some(is_on),
                Some(_) => return Err(format!("`{text}` states a feature twice")),
                None => {
                    return Err(format!(
                        "`{part}` is not one of sramecc+, sramecc-, xnack+, xnack-"
                    ));
                }
            }
        }
        Ok(Self {
            processor,
            features,
        })
    }

    /// What an ELF header's `e_flags` state, if that processor's code runs.
    pub(super) fn of_flags(flags: u32) -> Option<Self> {
        const OFF: u32 = 2;
        const ON: u32 = 3;

        let processor = TARGETS.iter().find(|known| known.machine == flags as u8)?;
        let features = FEATURES.map(|feature| match flags >> feature.shift & 3 {
            bits @ (OFF | ON) if processor.isa.is_gfx9() => Some(bits == ON),
            _ => None,
        });
        Some(Self {
            processor,
            features,
        })
    }

    /// Whether code for this target runs on `gpu`.
    pub(super) fn serves(self, gpu: Self) -> bool {
        let mut pairs = self.features.into_iter().zip(gpu.features);
        let conflicts = pairs.any(|pair| matches!(pair, (Some(ours), Some(its)) if ours != its));
        self.processor.serves(gpu.processor) && !conflicts
    }

    /// Orders targets that serve `gpu`, or any GPU, the best first.
    pub(super) fn rank(self, gpu: Option<Self>) -> impl Ord + use<> {
        let is_stand_in = gpu.is_some_and(|gpu| gpu.processor != self.processor);
        let position = TARGETS.iter().position(|known| known == self.processor);
        let unusual = FEATURES
            .iter()
            .zip(self.features)
            .filter(|(feature, setting)| *setting == Some(!feature.usual));
        (is_stand_in, position, unusual.count())
    }

    /// A real GPU that this target serves: itself, unless it is generic.
    pub(super) fn example(self) -> Self {
        let first = TARGETS.iter().find(|gpu| gpu.isa == self.processor.isa);
        match first {
            Some(processor) if self.processor.is_generic() => Self { processor, ..self },
            _ => self,
        }
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor.name)?;
        for (feature, setting) in FEATURES.iter().zip(self.features) {
            if let Some(is_on) = setting {
                write!(f, ":{}{}", feature.name, if is_on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

pub(super) fn processor_names() -> String {
    Vec::from_iter(TARGETS.iter().map(|processor| processor.name)).join(", ")
}
