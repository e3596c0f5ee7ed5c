//! What the listing in `tests/amdgpu` does not show of the decoder. The dwords are `llvm-mc`'s.

use crate::amdgpu::instruction::{Instruction, NULL, V0};
use crate::amdgpu::{Isa, Refusal};

fn decode(dwords: &[u32]) -> Result<Instruction, Refusal> {
    let code: Vec<_> = dwords
        .iter()
        .flat_map(|dword| dword.to_le_bytes())
        .collect();
    Ok(super::decode(&code)?.first.instruction)
}

#[test]
fn cache_bits_become_a_scope() {
    for (dwords, scope) in [
        // global_load_b32 v1, v[2:3], off
        ([0xdc52_0000, 0x017c_0002], 0),
        // global_load_b32 v1, v[2:3], off glc
        ([0xdc52_4000, 0x017c_0002], 2),
        // global_load_b32 v1, v[2:3], off glc dlc
        ([0xdc52_6000, 0x017c_0002], 3),
        // global_store_b32 v[2:3], v1, off dlc
        ([0xdc6a_2000, 0x007c_0102], 3),
        // global_store_b32 v[2:3], v1, off glc slc dlc
        ([0xdc6a_e000, 0x007c_0102], 0),
        // buffer_load_b32 v1, off, s[4:7], 0 glc
        ([0xe050_4000, 0x8001_0100], 2),
        // buffer_load_b32 v1, off, s[4:7], 0 slc dlc
        ([0xe050_3000, 0x8001_0100], 0),
    ] {
        assert_eq!(decode(&dwords).unwrap().scope, scope, "{dwords:x?}");
    }
}

#[test]
fn a_buffer_address_has_an_index_and_then_an_offset() {
    // buffer_atomic_add_u32 v1, v[2:3], s[4:7], 0 idxen offen glc
    let atomic = decode(&[0xe0d4_4000, 0x80c1_0102]).unwrap();
    assert_eq!(
        (atomic.record, atomic.src),
        (V0 + 2, [V0 + 3, V0 + 1, NULL])
    );
    assert_eq!((atomic.base, atomic.scalar_offset), (4, NULL));
    assert!(atomic.returns);
}

#[test]
fn flags_that_change_what_an_access_does_are_refused() {
    // ds_load_b32 v1, v2 gds
    let global_share = decode(&[0xd8da_0000, 0x0100_0002]);
    assert!(global_share.is_err_and(|why| why.contains("`gds`")));

    // buffer_load_b32 v[1:2], off, s[4:7], 0 tfe
    let with_status = decode(&[0xe050_0000, 0x8021_0100]);
    assert!(with_status.is_err_and(|why| why.contains("`tfe`")));
}

#[test]
fn the_tables_have_what_llvm_knows() {
    let known = include_str!("../../../../tests/amdgpu/known-to-llvm-gfx11.txt");
    let mut names: Vec<_> = Isa::Gfx11.entries().map(|entry| entry.name).collect();
    names.sort_unstable();
    assert_eq!(names, Vec::from_iter(known.lines()));
}
