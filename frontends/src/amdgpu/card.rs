//! The cards that a program can be shown: one for each processor that is not generic.

use super::{Refusal, TargetId};

/// One of the four vector units of a multiprocessor.
#[derive(Debug)]
pub struct Simd {
    /// The lanes of a wave, unless its kernel asks for others.
    pub wave_size: u32,
    /// The 32-bit vector registers of each of those lanes.
    pub registers: u32,
    /// A wave of that size gets its registers in multiples of this many.
    pub register_granule: u32,
}

/// Accumulation registers come from the same file as the others.
const CDNA: Simd = Simd {
    wave_size: 64,
    registers: 512,
    register_granule: 8,
};
const LARGE: Simd = Simd {
    wave_size: 32,
    registers: 1536,
    register_granule: 24,
};
const SMALL: Simd = Simd {
    wave_size: 32,
    registers: 1024,
    register_granule: 16,
};

/// What HIP says of a device.
#[derive(Debug)]
pub struct Card {
    /// Its processor, as compilers spell it.
    pub name: &'static str,
    /// What it is sold as.
    pub product: &'static str,
    /// The first part of its compute capability.
    pub major: i32,
    /// The second part.
    pub minor: i32,
    /// Its vector units.
    pub simd: Simd,
    /// As HIP counts: compute units on gfx9, and workgroup processors, of two each, after it.
    pub multiprocessors: u32,
    /// Its memory. For a GPU that shares the host's, this is a typical amount.
    pub memory_bytes: u64,
    /// The width of that memory's bus.
    pub memory_bus_bits: i32,
    /// Its second-level cache.
    pub l2_bytes: i32,
    /// Its highest clock rate.
    pub clock_khz: i32,
}

macro_rules! cards {
    ($($name:literal $product:literal $major:literal $minor:literal $simd:ident $count:literal
       $memory_gib:literal $bus:literal $l2_mib:literal $mhz:literal;)*) => {
        &[$(Card {
            name: $name,
            product: $product,
            major: $major,
            minor: $minor,
            simd: $simd,
            multiprocessors: $count,
            memory_bytes: $memory_gib << 30,
            memory_bus_bits: $bus,
            l2_bytes: $l2_mib << 20,
            clock_khz: $mhz * 1000,
        }),*]
    };
}

/// The columns are [`Card`]'s fields, with memory in GiB, the cache in MiB and the clock in MHz.
///
/// Programs fill every multiprocessor with workgroups and let those wait for each other, and only 512
/// can. So no card shows more than 64 multiprocessors: the MI300X is one of the eight devices that its
/// CPX mode makes of it, and the MI210 shows half of its 104.
const CARDS: &[Card] = cards! {
    "gfx1201" "AMD Radeon RX 9070 XT"  12 0 LARGE  32  16  256 8 2970;
    "gfx1200" "AMD Radeon RX 9060 XT"  12 0 LARGE  16  16  128 4 3130;
    "gfx942"  "AMD Instinct MI300X"     9 4 CDNA   38  24 8192 4 2100;
    "gfx90a"  "AMD Instinct MI210"      9 0 CDNA   52  64 4096 8 1700;
    "gfx1100" "AMD Radeon RX 7900 XTX" 11 0 LARGE  48  24  384 6 2500;
    "gfx1101" "AMD Radeon RX 7800 XT"  11 0 LARGE  30  16  256 4 2430;
    "gfx1102" "AMD Radeon RX 7600"     11 0 SMALL  16   8  128 2 2655;
    "gfx1103" "AMD Radeon 780M"        11 0 SMALL   6  16  128 2 2700;
    "gfx1150" "AMD Radeon 890M"        11 5 SMALL   8  16  128 2 2900;
    "gfx1151" "AMD Radeon 8060S"       11 5 LARGE  20  64  256 2 2900;
    "gfx1152" "AMD Radeon 860M"        11 5 SMALL   4  16  128 1 3000;
    "gfx1153" "AMD Radeon 820M"        11 5 SMALL   1  16  128 1 2800;
};

impl Card {
    /// The one that a program sees unless another is chosen.
    pub const DEFAULT: &str = CARDS[0].name;

    /// The names of them all.
    pub fn names() -> String {
        Vec::from_iter(CARDS.iter().map(|card| card.name)).join(", ")
    }

    /// The card that `name` stands for, and its target with any features that `name` states.
    pub fn find(name: &str) -> Result<(&'static Self, TargetId), Refusal> {
        let processor = name.split(':').next();
        let Some(card) = CARDS.iter().find(|card| Some(card.name) == processor) else {
            return Err(format!("must be one of {}", Self::names()));
        };
        let target = TargetId::parse(name).map_err(|why| format!("must be a target: {why}"))?;
        Ok((card, target))
    }

    /// The 32-bit vector registers of a multiprocessor.
    pub fn multiprocessor_registers(&self) -> u32 {
        4 * self.simd.registers * self.simd.wave_size
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::amdgpu::target::TARGETS;

    #[test]
    fn a_full_card_holds_no_more_workgroups_than_can_wait() {
        // A multiprocessor holds eight workgroups of 256.
        assert!(CARDS.iter().all(|card| card.multiprocessors * 8 <= 512));
    }

    #[test]
    fn every_target_serves_a_card() {
        for processor in TARGETS {
            let target = TargetId::parse(processor.name).unwrap();
            let (card, gpu) = Card::find(&target.example().to_string()).unwrap();
            assert!(target.serves(gpu), "{target}");
            assert_eq!(card.simd.wave_size == 64, processor.isa.is_gfx9());
        }
    }
}
