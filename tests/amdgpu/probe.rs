//! Runs a few instructions on given registers, through `sources/probe.S`.

use wavejit::{Device, Grid, Result};
use wavejit_frontends::amdgpu::Isa;

const SLOT_FILLER: [u8; 4] = 0xbf83_004d_u32.to_le_bytes();

/// Dwords of a lane's record: the memory cell, and its copies in group memory and in scratch.
pub const CELL: usize = 16;
pub const GROUP_CELL: usize = 20;
pub const PRIVATE_CELL: usize = 24;
/// The record of the scalars, and the dwords that follow the SGPRs there.
pub const SCALARS: usize = 32;
pub const SCC: usize = 16;
pub const EXEC: usize = 17;
pub const VCC: usize = 18;

/// A record per lane, then the scalars'.
pub type Wave = [[u32; 32]; 33];

/// All lanes active, and everything else 0.
pub fn blank() -> Wave {
    let mut wave = [[0; 32]; 33];
    wave[SCALARS][EXEC] = u32::MAX;
    wave
}

pub fn run(device: &Device, code: &[u32], waves: &[Wave]) -> Result<Vec<Wave>> {
    run_lanes(32, device, code, waves)
}

/// As [`run`], in waves of 32 or of 64. The latter have only VGPRs and SGPRs.
pub fn run_lanes(lanes: usize, device: &Device, code: &[u32], waves: &[Wave]) -> Result<Vec<Wave>> {
    let objects: [&[u8]; 2] = [
        include_bytes!("objects/probe.hsaco"),
        include_bytes!("objects/probe64.hsaco"),
    ];
    run_in(objects[lanes / 64], lanes, device, code, waves)
}

/// As [`run_lanes`] in waves of 64, through `sources/probe-older.S`.
pub fn run_older(isa: Isa, device: &Device, code: &[u32], waves: &[Wave]) -> Result<Vec<Wave>> {
    let object: &[u8] = match isa {
        Isa::Gfx90a => include_bytes!("objects/probe-gfx90a.hsaco"),
        Isa::Gfx942 => include_bytes!("objects/probe-gfx942.hsaco"),
        Isa::Gfx11 => include_bytes!("objects/probe-gfx1151.hsaco"),
        Isa::Gfx12 => panic!("gfx12 has probes of its own"),
    };
    run_in(object, 64, device, code, waves)
}

/// `sources/probe-cells.S`, for [`run_in`] with 32 lanes.
pub fn with_cells(isa: Isa) -> &'static [u8] {
    match isa {
        Isa::Gfx90a => include_bytes!("objects/probe-cells-gfx90a.hsaco"),
        Isa::Gfx942 => include_bytes!("objects/probe-cells-gfx942.hsaco"),
        Isa::Gfx11 => include_bytes!("objects/probe-cells-gfx1151.hsaco"),
        Isa::Gfx12 => include_bytes!("objects/probe.hsaco"),
    }
}

/// The record and the dword that hold a lane's VGPR.
pub fn register(lane: usize, number: usize) -> (usize, usize) {
    (lane % 32, lane / 32 * 16 + number)
}

/// As [`run`], for code that reads no VGPRs but v4 to v15, writes none but v4 to v7, and leaves memory alone.
pub fn run_light(device: &Device, code: &[u32], waves: &[Wave]) -> Result<Vec<Wave>> {
    run_in(
        include_bytes!("objects/probe-light.hsaco"),
        32,
        device,
        code,
        waves,
    )
}

/// As [`run_lanes`], in a probe that the caller may have changed.
pub fn run_in(
    object: &[u8],
    lanes: usize,
    device: &Device,
    code: &[u32],
    waves: &[Wave],
) -> Result<Vec<Wave>> {
    let mut object = object.to_vec();
    let slot = object
        .as_chunks_mut()
        .0
        .iter_mut()
        .filter(|dword| **dword == SLOT_FILLER);
    assert_eq!(
        slot.zip(code)
            .map(|(dword, code)| *dword = code.to_le_bytes())
            .count(),
        code.len()
    );
    let state = device.upload(waves.as_flattened().as_flattened())?;
    device
        .load_bytes("probe", object)?
        .only_kernel()?
        .launch(Grid::groups(waves.len(), lanes), (&state,))?;
    Ok(state.read()?.as_chunks().0.as_chunks().0.to_vec())
}
