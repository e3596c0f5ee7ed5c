//! Compares each routine with its definition, on addresses of every shape that it tells apart.

use super::*;

const LANES: usize = 32;

// The layout of the context in these tests.
const INDICES: usize = 0;
const VALUES: [usize; 2] = [256, 512];
const ARRAY: usize = 1024;
const CONTEXT_BYTES: usize = 4096;

#[derive(Clone)]
#[repr(align(64))]
struct Context([u8; CONTEXT_BYTES]);

extern "C" fn refuse(_: &Site, _: Wave, _: u64, _: u64) -> bool {
    true
}

fn place(offset: usize) -> Place {
    Place {
        in_frame: false,
        offset: offset as u32,
    }
}

fn random_site(random: &mut fastrand::Rng, len: u32) -> Site {
    use Cell::*;
    let shapes = [
        (U8, 1),
        (I8, 1),
        (U16, 2),
        (I16, 2),
        (U32, 4),
        (U32, 8),
        (U32, 16),
        (U64, 8),
        (U64, 16),
    ];
    let (cell, size) = random.choice(shapes).unwrap();
    let index_type = random.choice([Type::U32, Type::I32, Type::U64]).unwrap();
    let scales = [1, size, size, 12, 40_000];

    Site {
        memory: Memory::Context {
            offset: ARRAY as u32,
            len,
        },
        indices: place(INDICES),
        index_type,
        scale: match index_type {
            Type::U64 => 1,
            _ => random.choice(scales).unwrap(),
        },
        cell,
        size,
        values: VALUES.map(place),
        lanes: LANES as u32,
        exact: refuse,
        number: 0,
    }
}

fn random_indices(random: &mut fastrand::Rng, site: &Site, len: u32) -> Vec<u64> {
    let step = u64::from(site.size.div_ceil(site.scale));
    let count = u64::from(len / site.scale) + 1;
    let (first, flip) = (random.u64(..count), random.u64(..32));

    let shape = random.u32(..6);
    let (group, gap) = (2 << random.u32(..3), random.u64(..9));
    let index_of = |lane: u64| match shape {
        0 => first,
        1 => first / 4 + lane * step,
        2 => (lane ^ flip) * step,
        3 => lane.wrapping_sub(flip),
        4 => first / 8 + (lane % group + lane / group * gap) * step,
        _ => random.u64(..count),
    };
    let mut indices: Vec<u64> = (0..LANES as u64).map(index_of).collect();

    // This one may wrap into the array if it is taken in too few bits.
    if random.u32(..4) == 0 {
        indices[random.usize(..LANES)] ^= 1 << random.u32(26..34);
    }
    indices
}

/// Makes the access as the kernel defines it. Says whether some lane is out of bounds.
fn by_definition(
    site: &Site,
    context: &mut Context,
    offsets: &[(usize, u64)],
    writes: bool,
) -> bool {
    let Memory::Context { len, .. } = site.memory else {
        unreachable!()
    };
    let (size, cell) = (site.size as usize, site.cell.size() as usize);
    if offsets
        .iter()
        .any(|&(_, offset)| u128::from(offset) + size as u128 > len.into())
    {
        return true;
    }

    for at in (0..size).step_by(cell) {
        for &(lane, offset) in offsets {
            let element = ARRAY + offset as usize + at;
            let value = VALUES[at / 8] + lane * size.clamp(4, 8) + at % 8;
            if writes {
                context.0.copy_within(value..value + cell, element);
            } else {
                let mut raw = [0; 8];
                raw[..cell].copy_from_slice(&context.0[element..element + cell]);
                let bits = site.cell.widen(u64::from_le_bytes(raw)).to_le_bytes();
                context.0[value..value + cell.max(4)].copy_from_slice(&bits[..cell.max(4)]);
            }
        }
    }
    false
}

#[test]
fn every_routine_does_what_its_site_says_and_touches_nothing_else() {
    let widths = [Width::Avx2, Width::Avx512];
    let extensions: Vec<_> = widths.into_iter().filter_map(Extension::detect).collect();

    let mut refused = 0;
    for seed in 0..20_000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let len = random.choice([0, 3, 130, 1023, 2048, 2048]).unwrap();
        let site = random_site(random, len);
        let (writes, base) = (
            random.bool(),
            random.choice([0, 0, 2, 512, u64::MAX - 7]).unwrap(),
        );
        let some = u64::from(random.u32(..));
        let mask = random
            .choice([u32::MAX.into(), some, some & some >> 3 & some >> 7])
            .unwrap();

        let mut before = Context([0; _]);
        random.fill(&mut before.0);
        let index_bytes = site.index_type.bits() as usize / 8;
        let mut offsets = Vec::new();
        for (lane, index) in random_indices(random, &site, len).into_iter().enumerate() {
            let slot = &mut before.0[INDICES + lane * index_bytes..][..index_bytes];
            slot.copy_from_slice(&index.to_le_bytes()[..index_bytes]);

            let index = site.index_type.int_value(index & site.index_type.mask()) as u64;
            if mask >> lane & 1 != 0 {
                offsets.push((
                    lane,
                    base.wrapping_add(index.wrapping_mul(site.scale.into())),
                ));
            }
        }

        let mut expected = before.clone();
        let is_outside = by_definition(&site, &mut expected, &offsets, writes);
        refused += u32::from(is_outside);

        for &extension in &extensions {
            let mut actual = before.clone();
            let context = actual.0.as_mut_ptr();
            let wave = Wave {
                context,
                frame: context,
            };
            // SAFETY: the site's slots and its array lie inside this context.
            let stops = unsafe { site.entry(extension, writes)(&site, wave, base, mask) };

            assert_eq!(stops, is_outside, "seed {seed}");
            let end = ARRAY + len as usize;
            assert!(actual.0[end..] == before.0[end..], "seed {seed}");
            if !is_outside {
                assert!(actual.0[ARRAY..] == expected.0[ARRAY..], "seed {seed}");
                let bytes = site.size.clamp(4, 8) as usize;
                for (slot, &(lane, _)) in VALUES
                    .iter()
                    .flat_map(|slot| offsets.iter().map(move |lane| (slot, lane)))
                {
                    let value = slot + lane * bytes..slot + (lane + 1) * bytes;
                    assert_eq!(actual.0[value.clone()], expected.0[value], "seed {seed}");
                }
            }
        }
    }
    assert!((4_000..16_000).contains(&refused), "{refused} are refused");
}

#[test]
fn a_scatter_spares_the_bytes_that_may_only_be_read() {
    const START: u64 = 0x1000;
    const READ_ONLY: u64 = 128;
    const FIELDS: usize = 768;

    let extensions = [Width::Avx2, Width::Avx512].map(Extension::detect);
    for extension in extensions.into_iter().flatten() {
        for (skipped, mask) in [(0, 1), (0, u32::MAX), (READ_ONLY, 1), (READ_ONLY, u32::MAX)] {
            let mut image = [0u8; 256];
            let host = image.as_mut_ptr().expose_provenance() as u64;
            let slot = SlotBounds {
                start: START,
                host,
                readable: 256,
                writable: 256 - READ_ONLY,
                writable_start: START + READ_ONLY,
                writable_host: host + READ_ONLY,
            };
            let window = Window {
                slots: (&raw const slot).expose_provenance() as u64,
                slot_bits: WINDOW_BITS,
            };

            // Each lane stores ones in its own dword. The table has just this window.
            let mut context = Context([0; _]);
            context.0[VALUES[0]..][..4 * LANES].fill(1);
            for lane in 0..LANES {
                context.0[INDICES + 4 * lane] = lane as u8;
            }
            let table = (&raw const window).expose_provenance();
            context.0[FIELDS..][..8].copy_from_slice(&table.to_le_bytes());

            let site = Site {
                memory: Memory::Global {
                    windows: FIELDS as u32,
                    last_window: FIELDS as u32 + 8,
                    prefetches: false,
                },
                indices: place(INDICES),
                index_type: Type::U32,
                scale: 4,
                cell: Cell::U32,
                size: 4,
                values: VALUES.map(place),
                lanes: LANES as u32,
                exact: refuse,
                number: 0,
            };
            let context = context.0.as_mut_ptr();
            let wave = Wave {
                context,
                frame: context,
            };
            // SAFETY: the site's slots lie inside this context, and its table describes `image`.
            let stops =
                unsafe { site.entry(extension, true)(&site, wave, START + skipped, mask.into()) };

            let mut expected = [0; 256];
            if skipped == READ_ONLY {
                expected[READ_ONLY as usize..][..4 * mask.count_ones() as usize].fill(1);
            }
            assert_eq!((stops, image), (skipped == 0, expected));
        }
    }
}
