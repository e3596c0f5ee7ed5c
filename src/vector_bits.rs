//! Settles the width of the JIT's vectors. One that was asked for is given or refused, never replaced.

use crate::{Error, ErrorKind, Result};
use std::ffi::OsStr;
use wavejit_jit::{Target, VectorBits};

/// Chooses the width wherever nothing else does.
pub const VARIABLE: &str = "WAVEJIT_VECTOR_BITS";

/// The width that `setting` asks for, or else the one that [`VARIABLE`] does, if either does.
pub fn chosen(setting: Option<u32>, target: Target) -> Result<Option<VectorBits>> {
    let widest = Widest {
        of_host: VectorBits::widest(Target::Host),
        of_target: VectorBits::widest(target),
    };
    let variable = std::env::var_os(VARIABLE).filter(|value| !value.is_empty());
    let chosen = match (setting, variable) {
        (Some(bits), _) => widest.admit(bits),
        (None, Some(value)) => widest.admit_variable(&value),
        (None, None) => return Ok(None),
    };
    chosen
        .map(Some)
        .map_err(|why| Error::new(ErrorKind::Usage, why))
}

/// The limits on the width.
struct Widest {
    of_host: VectorBits,
    of_target: VectorBits,
}

impl Widest {
    fn admit(&self, bits: u32) -> Result<VectorBits, String> {
        let Some(size) = VectorBits::new(bits) else {
            return Err(format!("vectors have 128, 256 or 512 bits, not {bits}"));
        };
        if size <= self.of_target {
            return Ok(size);
        }

        let needed = match size {
            VectorBits::Bits512 => "AVX-512 (F, BW, CD, DQ and VL)",
            _ => "AVX2, FMA, F16C and BMI",
        };
        let culprit = if size > self.of_host {
            "this machine"
        } else {
            "the chosen target"
        };
        Err(format!(
            "{bits}-bit vectors need {needed}, which {culprit} lacks; the widest here have {} bits",
            self.of_target.get()
        ))
    }

    fn admit_variable(&self, value: &OsStr) -> Result<VectorBits, String> {
        let admitted = match value.to_str().and_then(|text| text.parse().ok()) {
            Some(bits) => self.admit(bits),
            None => Err("vectors have 128, 256 or 512 bits".into()),
        };
        admitted.map_err(|why| format!("{VARIABLE} is {value:?}, but {why}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_width_that_the_machine_lacks_is_refused_with_the_cause() {
        let machine = |widest| Widest {
            of_host: widest,
            of_target: widest,
        };
        let (with_sse, with_avx2) = (machine(VectorBits::Bits128), machine(VectorBits::Bits256));

        assert_eq!(with_avx2.admit(256), Ok(VectorBits::Bits256));
        assert_eq!(
            with_avx2.admit(512).unwrap_err(),
            "512-bit vectors need AVX-512 (F, BW, CD, DQ and VL), which this machine lacks; \
             the widest here have 256 bits"
        );
        assert_eq!(
            with_sse.admit_variable("256".as_ref()).unwrap_err(),
            "WAVEJIT_VECTOR_BITS is \"256\", but 256-bit vectors need AVX2, FMA, F16C and BMI, \
             which this machine lacks; the widest here have 128 bits"
        );
    }
}
