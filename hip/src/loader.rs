//! Which of HIP's major versions the process asked for.

/// 5, 6 or 7; 6 if unknown.
pub fn major_version() -> u32 {
    6
}
